//! The leases on each card, ours and other runs', with what each test was seen to use.

use super::layout::capacity;
use super::ledger::{self, Lease, Page, Wish};
use super::usage::{Holder, Usage, used_by};
use crate::device::{Device, Reading};
use crate::os::Tree;
use crate::schedule::{Kept, Load, View};
use crate::units::Bytes;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

const MOST_NEIGHBOURS: usize = 64;
/// Growth in other programs' use that is no more than a desktop's noise.
pub const NOISE: Bytes = Bytes::mib(64);
const WISH_RENEWAL_MS: u64 = 1000;
const WISH_LIFE_MS: u64 = 5000;

/// One lease, from its start to its end.
#[derive(Clone, Debug, Default)]
pub struct Tenure {
    pub cards: Vec<usize>,
    pub from: Duration,
    pub until: Duration,
    pub load: Load,
    pub free_at_start: Option<Bytes>,
    /// What other programs held at the start.
    pub outside: Bytes,
    pub peak: Option<Bytes>,
    /// The most that it and its neighbours used, if its own share could not be told.
    pub at_most: Option<Bytes>,
    pub neighbours: BTreeSet<Arc<str>>,
    /// Another program took memory meanwhile.
    pub intruded: bool,
}

impl Tenure {
    fn meet(&mut self, neighbour: &Arc<str>) {
        if self.neighbours.len() < MOST_NEIGHBOURS {
            self.neighbours.insert(neighbour.clone());
        }
    }
}

struct Hold {
    name: Arc<str>,
    tree: Tree,
    tenure: Tenure,
}

struct Account {
    device: Arc<Device>,
    usage: Usage,
    /// The task of each process in the last reading.
    owners: HashMap<u32, Option<usize>>,
    /// The driver has named a process of ours, so its ids are ours.
    traced: bool,
    /// Left reserved for processes that would not die.
    stuck: Bytes,
    /// A card that admits one process has another program's.
    taken: bool,
}

pub struct Books {
    accounts: Vec<Account>,
    holds: BTreeMap<usize, Hold>,
    peers: Vec<Page>,
    endings: u64,
    wish: Option<Wish>,
    /// The tasks that the wish is for.
    wishing: Vec<usize>,
    /// Available on the host, if a card shares it.
    pub host_memory: Option<Bytes>,
}

fn milliseconds() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}

impl Books {
    pub fn new(cards: &[Arc<Device>]) -> Books {
        let account = |device: &Arc<Device>| Account {
            device: device.clone(),
            usage: Usage::default(),
            owners: HashMap::new(),
            traced: false,
            stuck: Bytes::ZERO,
            taken: false,
        };
        Books {
            accounts: cards.iter().map(account).collect(),
            holds: BTreeMap::new(),
            peers: Vec::new(),
            endings: 0,
            wish: None,
            wishing: Vec::new(),
            host_memory: None,
        }
    }

    pub fn is_held(&self, card: usize) -> bool {
        self.holds_on(card).next().is_some()
    }

    fn holds_on(&self, card: usize) -> impl Iterator<Item = (&usize, &Hold)> {
        (self.holds.iter()).filter(move |(_, hold)| hold.tenure.cards.contains(&card))
    }

    fn peers_on(&self, card: usize) -> impl Iterator<Item = &Lease> {
        let leases = self.peers.iter().flat_map(|page| &page.leases);
        leases.filter(move |lease| lease.card == self.accounts[card].device.card)
    }

    /// A CPU device is nothing for runs to share out.
    fn own_leases(&self, card: usize) -> impl Iterator<Item = Lease> {
        let account = &self.accounts[card];
        let holds = self.holds_on(card).filter(|_| account.device.total.is_some());
        holds.map(move |(&task, hold)| {
            let owned = account.owners.iter().filter(|(_, owner)| **owner == Some(task));
            let mut pids: Vec<u32> = owned.map(|(&pid, _)| pid).collect();
            pids.sort_unstable();
            Lease {
                card: account.device.card.clone(),
                test: hold.name.clone(),
                load: hold.tenure.load,
                pids: account.traced.then_some(pids),
            }
        })
    }

    pub fn page(&self) -> Page {
        let cards = 0..self.accounts.len();
        Page {
            version: ledger::VERSION,
            pid: std::process::id(),
            endings: self.endings,
            leases: cards.flat_map(|card| self.own_leases(card)).collect(),
            wish: self.wish.clone(),
        }
    }

    pub fn set_peers(&mut self, peers: Vec<Page>) {
        self.peers = peers;
        for page in &self.peers {
            for lease in &page.leases {
                let name = format!("{} (rlit process {})", lease.test, page.pid).into();
                let same = |&card: &usize| self.accounts[card].device.card == lease.card;
                for hold in self.holds.values_mut() {
                    if hold.tenure.cards.iter().any(same) {
                        hold.tenure.meet(&name);
                    }
                }
            }
        }
    }

    pub fn digest(&mut self, card: usize, reading: &Reading) {
        let known = std::mem::take(&mut self.accounts[card].owners);
        let owner = |pid: u32| match known.get(&pid) {
            // A Python worker outlives a lease, and may be the next test's.
            Some(&owner) if owner.is_none_or(|task| self.holds.contains_key(&task)) => owner,
            _ => (self.holds_on(card).find(|(_, hold)| hold.tree.owns(pid))).map(|found| *found.0),
        };
        let processes = reading.processes.iter().flatten();
        let owners: HashMap<_, _> = processes.map(|&(pid, _)| (pid, owner(pid))).collect();
        let account = &mut self.accounts[card];
        account.traced |= owners.values().any(Option::is_some);
        account.traced &= reading.processes.is_some();
        account.owners = owners;

        // Another run lists a process only once it has seen it, which we may do first.
        let as_seen = |lease: &Lease| {
            let present = |pids: &Vec<u32>| pids.iter().any(|pid| self.accounts[card].owners.contains_key(pid));
            Lease { pids: lease.pids.clone().filter(present), ..lease.clone() }
        };
        let leases: Vec<_> = self.own_leases(card).chain(self.peers_on(card).map(as_seen)).collect();
        let holders: Vec<_> =
            (leases.iter()).map(|lease| Holder { reserved: lease.load.memory, pids: lease.pids.as_deref() }).collect();
        let endings = (self.peers.iter()).fold(self.endings, |sum, page| sum.wrapping_add(page.endings));
        let account = &mut self.accounts[card];
        (account.usage).digest(capacity(&account.device), reading, &holders, endings);
        account.taken = account.device.single_process && leases.is_empty() && !account.owners.is_empty();

        let unknown = account.usage.untraced.saturating_sub(account.usage.outside);
        let seen = |used: Bytes| Some(used).filter(|&used| used > Bytes::ZERO);
        for (&task, Hold { tenure, .. }) in &mut self.holds {
            if tenure.cards.contains(&card) {
                let used = used_by(reading, |pid| account.owners[&pid] == Some(task));
                tenure.peak = tenure.peak.max(seen(used));
                tenure.at_most = tenure.at_most.max(seen(unknown)).filter(|_| !account.traced);
            }
        }
    }

    pub fn view(&self, card: usize) -> View {
        let account = &self.accounts[card];
        let mut view = account.usage.view();
        view.outside = match account.taken {
            true => capacity(&account.device),
            false => view.outside.max(account.stuck),
        };
        let loads = self.peers_on(card).map(|lease| lease.load).chain(self.wished(card));
        view.others = loads.fold(view.others, |sum, load| sum + load);
        if let Some(promised) = self.promised_of_host(card) {
            view.others = view.others + Load::memory(promised);
            view.uncertain = true;
        }
        view
    }

    /// What the runs that have waited longer than we have want of a card.
    fn wished(&self, card: usize) -> impl Iterator<Item = Load> {
        let now = milliseconds();
        let ours = (self.wish.as_ref().map_or(u64::MAX, |wish| wish.since), std::process::id());
        let wishes = self.peers.iter().filter_map(move |page| {
            let wish = page.wish.as_ref()?;
            let live = wish.renewed.abs_diff(now) < WISH_LIFE_MS;
            (live && (wish.since, page.pid) < ours).then_some(&wish.loads)
        });
        let same = move |wished: &&(Arc<str>, Load)| wished.0 == self.accounts[card].device.card;
        wishes.flatten().filter(same).map(|wished| wished.1)
    }

    /// How much of an APU's free memory is promised to tests on other APUs, which draw on the same host memory.
    /// `None` if there are no such tests.
    fn promised_of_host(&self, card: usize) -> Option<Bytes> {
        let shares = |card: &usize| self.accounts[*card].device.integrated;
        let host = self.host_memory.filter(|_| shares(&card))?;
        let unspent = |other: usize| {
            let ours = self.holds_on(other).map(|(_, hold)| hold.tenure.load);
            let all = ours.chain(self.peers_on(other).map(|lease| lease.load));
            let reserved = all.reduce(|sum, load| sum + load)?.memory;
            Some(reserved.saturating_sub(self.accounts[other].usage.spent))
        };
        let others = (0..self.accounts.len()).filter(|other| *other != card && shares(other));
        let promised = others.filter_map(unspent).reduce(|sum, more| sum + more)?;
        let beyond_card = host.saturating_sub(self.accounts[card].usage.free?);
        Some(promised.saturating_sub(beyond_card))
    }

    /// Who keeps our tests off a card, if anyone may.
    pub fn obstacles(&self, card: usize) -> Vec<String> {
        let label = &self.accounts[card].device.label;
        let outside = self.view(card).outside;
        let programs = (outside > NOISE).then(|| format!("other programs hold {outside} of {label}"));
        let runs = self.peers.iter().filter_map(|page| {
            let here = |lease: &&Lease| lease.card == self.accounts[card].device.card;
            let loads = page.leases.iter().filter(here).map(|lease| lease.load);
            let held = loads.reduce(|sum, load| sum + load)?.memory;
            Some(format!("rlit process {} holds {held} of {label}", page.pid))
        });
        programs.into_iter().chain(runs).collect()
    }

    /// Asks other runs to leave free what the scheduler keeps for our waiting tests.
    pub fn wish_for(&mut self, kept: &[Kept]) {
        let now = milliseconds();
        let (since, renewed) = match &self.wish {
            Some(wish) if wish.renewed.abs_diff(now) < WISH_RENEWAL_MS => (wish.since, wish.renewed),
            Some(wish) => (wish.since, now),
            None => (now, now),
        };
        let load = |kept: &Kept| (self.accounts[kept.card].device.card.clone(), kept.load);
        let loads: Vec<_> = kept.iter().map(load).collect();
        self.wish = (!loads.is_empty()).then_some(Wish { since, renewed, loads });
        self.wishing = kept.iter().map(|kept| kept.task).collect();
    }

    pub fn grant(&mut self, task: usize, name: Arc<str>, tree: Tree, mut tenure: Tenure) {
        if self.wishing.contains(&task) {
            self.wish_for(&[]);
        }
        let usages = || tenure.cards.iter().map(|&card| &self.accounts[card].usage);
        tenure.free_at_start = usages().filter_map(|usage| usage.free).min();
        tenure.outside = usages().map(|usage| usage.outside).max().unwrap_or_default();
        for other in self.holds.values_mut() {
            if other.tenure.cards.iter().any(|card| tenure.cards.contains(card)) {
                other.tenure.meet(&name);
                tenure.meet(&other.name);
            }
        }
        self.holds.insert(task, Hold { name, tree, tenure });
        let peers = std::mem::take(&mut self.peers);
        self.set_peers(peers);
    }

    pub fn release(&mut self, task: usize, stuck: bool) -> Tenure {
        self.endings += 1;
        let hold = self.holds.remove(&task);
        let tenure = hold.map(|hold| hold.tenure).unwrap_or_default();
        for &card in tenure.cards.iter().filter(|_| stuck) {
            let account = &mut self.accounts[card];
            account.stuck = account.stuck + tenure.load.memory.max(tenure.peak.unwrap_or_default());
        }
        tenure
    }

    /// For a test that had no neighbours, once its cards have been read without it: whatever else it shared them
    /// with is still there, and if nothing is, all that came and went was its own.
    pub fn settle_alone(&self, tenure: &mut Tenure) {
        let grew = |&card: &usize| self.accounts[card].usage.untraced > tenure.outside + NOISE;
        tenure.intruded = tenure.cards.iter().any(grew);
        if !tenure.intruded {
            tenure.peak = tenure.peak.or(tenure.at_most.take());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn books(cards: u32, change: fn(&mut Device)) -> Books {
        let card = |index| {
            let mut device = Device::sample(index, Bytes::gib(8));
            change(&mut device);
            Arc::new(device)
        };
        Books::new(&(0..cards).map(card).collect::<Vec<_>>())
    }

    fn reading(free: u64, processes: &[u32]) -> Reading {
        Reading {
            free: Some(Bytes::gib(free)),
            processes: Some(processes.iter().map(|&pid| (pid, Bytes::mib(1))).collect()),
        }
    }

    fn grant(books: &mut Books, gib: u64) {
        let tenure = Tenure { cards: vec![0], load: Load::memory(Bytes::gib(gib)), ..Tenure::default() };
        books.grant(0, "a".into(), Tree::default(), tenure);
    }

    #[test]
    fn host_memory_promised_on_one_apu_is_not_promised_on_another() {
        let mut books = books(2, |device| device.integrated = true);
        books.digest(1, &reading(8, &[]));
        grant(&mut books, 6);
        for (host, taken) in [(8, 6), (10, 4), (64, 0)] {
            books.host_memory = Some(Bytes::gib(host));
            assert_eq!(books.view(1).others.memory, Bytes::gib(taken));
        }
    }

    #[test]
    fn the_memory_of_a_process_that_will_not_die_stays_taken() {
        let mut books = books(1, |_| ());
        grant(&mut books, 6);
        books.release(0, true);
        books.digest(0, &reading(8, &[]));
        assert_eq!(books.view(0).outside, Bytes::gib(6));
    }

    #[test]
    fn a_process_that_another_run_has_yet_to_list_is_not_another_programs() {
        for listed in [vec![], vec![6]] {
            let mut books = books(1, |_| ());
            let (card, load) = (books.accounts[0].device.card.clone(), Load::memory(Bytes::gib(6)));
            let lease = Lease { card, test: "a".into(), load, pids: Some(listed) };
            books.set_peers(vec![Page { leases: vec![lease], ..Page::default() }]);
            books.digest(0, &reading(2, &[7]));
            assert_eq!((books.view(0).outside, books.view(0).others.memory), (Bytes::ZERO, Bytes::gib(6)));
        }
    }

    #[test]
    fn another_programs_process_takes_all_of_a_card_that_admits_one() {
        let mut books = books(1, |device| device.single_process = true);
        books.digest(0, &reading(7, &[1]));
        assert_eq!(books.view(0).outside, Bytes::gib(8));
        books.digest(0, &reading(8, &[]));
        assert_eq!(books.view(0).outside, Bytes::ZERO);
    }
}
