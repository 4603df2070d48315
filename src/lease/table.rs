//! The lease table: the leases on each card, ours and other runs', with what each test was seen to use.

mod idle;
mod other_runs;

pub use idle::InTheWay;

use super::clock::Clock;
use super::observed::Observed;
use super::shared::{Peers, SharedLease, WaitingFor};
use super::usage::{Holder, Usage, used_by};
use super::{NOISE, capacity};
use rlit_base::units::Bytes;
use rlit_device::{Device, Reading};
use rlit_os::Tree;
use rlit_schedule::{CardId, Load, TaskId, View};
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

/// How long a driver that frees memory late may take over it.
pub const LATE_FREEING: Duration = Duration::from_secs(1);
/// How many of the tests that last left a card are remembered for the logs of later ones.
const RECENT: usize = 3;
/// No process sets itself up on a card, takes memory and leaves in less time than this.
const BRIEFEST_VISIT: Duration = Duration::from_millis(50);

struct Hold {
    name: Arc<str>,
    /// The test's processes, once it has some.
    tree: Option<Tree>,
    /// When the lease began, until its process has been seen on the card.
    starting_since: Option<Duration>,
    /// When its card was last read, or else when the lease began.
    watched_at: Duration,
    /// The longest that it has gone without a reading.
    longest_gap: Duration,
    observed: Observed,
}

impl Hold {
    fn end_gap(&mut self, now: Duration) {
        self.longest_gap = self.longest_gap.max(now.saturating_sub(self.watched_at));
        self.watched_at = now;
    }
}

/// What is known of one card.
struct Account {
    device: Arc<Device>,
    usage: Usage,
    /// The task of each process in the last reading.
    owners: HashMap<u32, Option<TaskId>>,
    /// What the processes of each task held at the last reading.
    of_tasks: HashMap<TaskId, Bytes>,
    /// The GPU driver reports pids from our pid namespace, so memory can be attributed to each test.
    traced: bool,
    /// The processes of the last reading that earlier tests left running on purpose, and what they hold.
    servers: HashSet<u32>,
    of_servers: Bytes,
    /// What each process of a worker that outlives its leases held at the last reading. It is not part of `of_servers`.
    of_residents: Vec<(u32, Bytes)>,
    /// Left reserved for processes that would not die.
    stuck: Bytes,
    /// The card admits one process at a time, and another program has it.
    taken: bool,
    /// The count of ended leases at the last reading, and when that count last changed.
    last_ending: (u64, Option<Duration>),
    readings: u64,
    /// The shortest time from a lease's start until its process was set up on the card.
    start_cost: Option<Duration>,
    starts: u32,
    recent: VecDeque<Arc<str>>,
    /// The last few leases that may have come and gone between two readings, and when they ended.
    unmeasured_exits: VecDeque<(TaskId, Duration)>,
}

impl Account {
    /// What all processes held at the last reading.
    fn in_use(&self) -> Bytes {
        self.usage.free.map(|free| capacity(&self.device).saturating_sub(free)).unwrap_or_default()
    }
}

pub struct Table {
    clock: Arc<dyn Clock>,
    accounts: Vec<Account>,
    holds: BTreeMap<TaskId, Hold>,
    /// What ended tests have left running for later ones, as a CTest entry may.
    left_running: Vec<Tree>,
    peers: Peers,
    /// How many leases of this run have ended.
    endings: u64,
    /// The room that this run asks others to leave free, and the tasks that it is for.
    waiting_for: Option<WaitingFor>,
    waiting: Vec<TaskId>,
    /// Available on the host, if a card shares it.
    pub host_memory: Option<Bytes>,
}

impl Table {
    pub fn new(cards: &[Arc<Device>], clock: Arc<dyn Clock>) -> Table {
        let account = |device: &Arc<Device>| Account {
            device: device.clone(),
            usage: Usage::default(),
            owners: HashMap::new(),
            of_tasks: HashMap::new(),
            traced: false,
            servers: HashSet::new(),
            of_servers: Bytes::ZERO,
            of_residents: Vec::new(),
            stuck: Bytes::ZERO,
            taken: false,
            last_ending: (0, None),
            readings: 0,
            start_cost: None,
            starts: 0,
            recent: VecDeque::new(),
            unmeasured_exits: VecDeque::new(),
        };
        Table {
            clock,
            accounts: cards.iter().map(account).collect(),
            holds: BTreeMap::new(),
            left_running: Vec::new(),
            peers: Peers::default(),
            endings: 0,
            waiting_for: None,
            waiting: Vec::new(),
            host_memory: None,
        }
    }

    pub fn is_held(&self, card: CardId) -> bool {
        self.holds_on(card).next().is_some()
    }

    fn holds_on(&self, card: CardId) -> impl Iterator<Item = (&TaskId, &Hold)> {
        self.holds.iter().filter(move |(_, hold)| hold.observed.is_on(card))
    }

    /// What all runs have reserved on a card. `None` if it has no lease.
    pub fn reserved(&self, card: CardId) -> Option<Bytes> {
        let ours =
            self.holds.values().filter(|hold| hold.observed.cards.contains(&card)).map(|hold| hold.observed.load);
        Some(ours.chain(self.peers_on(card).map(|lease| lease.load)).reduce(|sum, load| sum + load)?.memory)
    }

    pub fn free(&self, card: CardId) -> Option<Bytes> {
        self.accounts[card].usage.free
    }

    /// How many leases the card has had, and the measured cost of starting a process on it.
    pub fn starts(&self, card: CardId) -> (u32, Option<Duration>) {
        (self.accounts[card].starts, self.accounts[card].start_cost)
    }

    /// The processes that the driver listed at the last reading.
    pub fn processes(&self, card: CardId) -> impl Iterator<Item = u32> {
        self.accounts[card].owners.keys().copied()
    }

    /// Takes in a new reading of a card.
    pub fn digest(&mut self, card: CardId, reading: &Reading) {
        self.find_owners(card, reading);
        self.note_users(card, reading);
        // Another run lists a process only once it has seen it, which we may do first.
        let as_seen = |lease: &SharedLease| {
            let present = |pids: &Vec<u32>| pids.iter().any(|pid| self.accounts[card].owners.contains_key(pid));
            SharedLease { pids: lease.pids.clone().filter(present), ..lease.clone() }
        };
        let leases: Vec<_> = self.own_leases(card).chain(self.peers_on(card).map(as_seen)).collect();
        let mut holders: Vec<_> =
            leases.iter().map(|lease| Holder { reserved: lease.load.memory, pids: lease.pids.as_deref() }).collect();
        let servers = Vec::from_iter(self.accounts[card].servers.iter().copied());
        let of_servers = used_by(reading, |pid| servers.contains(&pid));
        holders.extend((!servers.is_empty()).then_some(Holder { reserved: of_servers, pids: Some(&servers) }));
        let endings = self.peers.pages.iter().fold(self.endings, |sum, page| sum.wrapping_add(page.endings));
        let (account, now) = (&mut self.accounts[card], self.clock.now());
        if account.last_ending.0 != endings {
            account.last_ending = (endings, (account.readings > 0).then_some(now));
        }
        account.readings += 1;
        let is_freeing =
            account.device.frees_memory_late() && account.last_ending.1.is_some_and(|at| now < at + LATE_FREEING);
        let endings = if is_freeing { !account.readings } else { endings };
        account.usage.digest(capacity(&account.device), reading, &holders, endings);
        let residents = reading.processes.iter().flatten().filter(|(pid, _)| rlit_os::resident_is_idle(*pid).is_some());
        account.of_residents = residents.copied().collect();
        let is_resident = |pid| account.of_residents.iter().any(|(resident, _)| *resident == pid);
        account.of_servers = used_by(reading, |pid| servers.contains(&pid) && !is_resident(pid));
        account.taken = account.device.single_process && leases.is_empty() && account.owners.len() > servers.len();

        let unknown = account.usage.untraced.saturating_sub(account.usage.outside);
        let in_use = account.in_use();
        account.of_tasks.clear();
        let seen = |used: Bytes| Some(used).filter(|&used| used > Bytes::ZERO);
        for (&task, hold) in &mut self.holds {
            if !hold.observed.is_on(card) {
                hold.observed.on_other_cards.see(in_use);
                continue;
            }
            hold.end_gap(now);
            let observed = &mut hold.observed;
            let used = used_by(reading, |pid| account.owners[&pid] == Some(task));
            account.of_tasks.insert(task, used);
            observed.peak = observed.peak.max(seen(used));
            observed.at_most = observed.at_most.max(seen(unknown)).filter(|_| !account.traced);
            observed.by_others.see(in_use.saturating_sub(used));
            if let Some(since) = hold.starting_since.take_if(|_| used.0 > account.device.process_cost.0 / 2) {
                account.start_cost = account.start_cost.into_iter().chain([now.saturating_sub(since)]).min();
            }
        }
    }

    fn find_owners(&mut self, card: CardId, reading: &Reading) {
        let known = std::mem::take(&mut self.accounts[card].owners);
        let is_resident = |pid: u32| rlit_os::resident_is_idle(pid).is_some();
        // A pytest worker goes from one lease to another, and has none in between.
        let may_have_moved = |pid: u32| is_resident(pid) || self.accounts[card].servers.contains(&pid);
        let owner = |pid: u32| match known.get(&pid).filter(|_| !may_have_moved(pid)) {
            // A Python worker outlives a lease, and may be the next test's.
            Some(&owner) if owner.is_none_or(|task| self.holds.contains_key(&task)) => owner,
            _ => {
                let mut holds = self.holds.iter();
                holds.find(|(_, hold)| hold.tree.as_ref().is_some_and(|tree| tree.owns(pid))).map(|found| *found.0)
            }
        };
        let owners: HashMap<_, _> = reading.processes.iter().flatten().map(|&(pid, _)| (pid, owner(pid))).collect();
        let account = &mut self.accounts[card];
        let is_server = |pid: &u32| {
            let was_left = || account.servers.contains(pid) || self.left_running.iter().any(|it| it.owns(*pid));
            owners[pid].is_none() && (is_resident(*pid) || was_left())
        };
        account.servers = owners.keys().copied().filter(is_server).collect();
        account.traced |= owners.values().any(Option::is_some);
        account.traced &= reading.processes.is_some();
        account.owners = owners;
    }

    /// Notes which tests have a process on the card. One that has not leased it becomes company for those that are there.
    fn note_users(&mut self, card: CardId, reading: &Reading) {
        let owners = &self.accounts[card].owners;
        let users: BTreeSet<TaskId> = owners.values().flatten().copied().collect();
        for task in users {
            let Some(mut hold) = self.holds.remove(&task) else { continue };
            if !hold.observed.is_on(card) {
                let taken = Load::memory(used_by(reading, |pid| owners[&pid] == Some(task)));
                for other in self.holds.values_mut().filter(|other| other.observed.is_on(card)) {
                    other.observed.meet(&hold.name, taken, true);
                    hold.observed.meet(&other.name, other.observed.load, true);
                }
            }
            hold.observed.used.insert(card);
            self.holds.insert(task, hold);
        }
    }

    /// The card as the scheduler sees it: all that is on it besides this run's leases.
    pub fn view(&self, card: CardId) -> View {
        let account = &self.accounts[card];
        let mut view = View { start_cost: account.start_cost, ..account.usage.view() };
        let is_closed = account.taken || (self.peers.unreadable.is_some() && account.device.total.is_some());
        view.outside = if is_closed { capacity(&account.device) } else { view.outside.max(account.stuck) };
        let loads = self.peers_on(card).map(|lease| lease.load).chain(self.awaited_by_others(card));
        view.others = loads.fold(view.others, |sum, load| sum + load);
        // Under ctest, an entry runs whatever earlier ones have left on the card. That limits only how many share it.
        if self.is_held(card) {
            view.others = view.others + Load::memory(account.of_servers);
        }
        view.closed = is_closed;
        if let Some(promised) = self.promised_of_host(card) {
            view.others = view.others + Load::memory(promised);
            view.uncertain = true;
        }
        view
    }

    /// How much of an APU's free memory is promised to tests on other APUs, which draw on the same host memory.
    /// `None` if there are no such tests.
    fn promised_of_host(&self, card: CardId) -> Option<Bytes> {
        let shares = |card: &CardId| self.accounts[*card].device.shares_host_memory;
        let host = self.host_memory.filter(|_| shares(&card))?;
        let unspent = |other: CardId| Some(self.reserved(other)?.saturating_sub(self.accounts[other].usage.spent));
        let others = (0..self.accounts.len()).map(CardId).filter(|other| *other != card && shares(other));
        let promised = others.filter_map(unspent).reduce(|sum, more| sum + more)?;
        let beyond_card = host.saturating_sub(self.accounts[card].usage.free?);
        Some(promised.saturating_sub(beyond_card))
    }

    pub fn grant(&mut self, task: TaskId, name: Arc<str>, cards: Vec<CardId>, load: Load) {
        if self.waiting.contains(&task) {
            self.wait_for(&[]);
        }
        cards.iter().for_each(|&card| self.accounts[card].starts += 1);
        let observed = self.observe_from_now(task, cards, load);
        for other in self.holds.values_mut() {
            other.observed.meet(&name, load, other.observed.shares_a_card_with(&observed));
        }
        let (starting_since, watched_at) = (Some(observed.from), observed.from);
        let hold = Hold { name, tree: None, starting_since, watched_at, longest_gap: Duration::ZERO, observed };
        self.holds.insert(task, hold);
        self.meet_peers();
    }

    fn observe_from_now(&self, task: TaskId, cards: Vec<CardId>, load: Load) -> Observed {
        let accounts = || cards.iter().map(|&card| &self.accounts[card]);
        let mut observed = Observed {
            from: self.clock.now(),
            load,
            free_at_start: accounts().filter_map(|account| account.usage.free).min(),
            outside: accounts().map(|account| account.usage.outside).max().unwrap_or_default(),
            before: accounts().flat_map(|account| account.recent.iter().cloned()).collect(),
            ..Observed::default()
        };
        observed.cards = cards;
        // A brief test can fail before the next reading, for want of what the last one showed.
        for (card, account) in self.accounts.iter().enumerate() {
            let taken = observed.taken(observed.is_on(CardId(card)));
            taken.see(account.in_use().saturating_sub(account.of_tasks.get(&task).copied().unwrap_or_default()));
        }
        for (_, other) in self.holds.iter().filter(|(other, _)| **other != task) {
            observed.meet(&other.name, other.observed.load, observed.shares_a_card_with(&other.observed));
        }
        observed
    }

    /// From now on, the processes of `tree` count as the task's.
    pub fn attach(&mut self, task: TaskId, tree: Tree) {
        self.holds.entry(task).and_modify(|hold| hold.tree = Some(tree));
    }

    /// What a lease has shown since it began, or since the last call. Each case of a batch gets its own part.
    pub fn take_observed(&mut self, task: TaskId) -> Observed {
        let Some(Hold { observed, .. }) = self.holds.get(&task) else { return Observed::default() };
        let next = self.observe_from_now(task, observed.cards.clone(), observed.load);
        let until = next.from;
        let taken = self.holds.get_mut(&task).map(|hold| std::mem::replace(&mut hold.observed, next));
        self.meet_peers();
        Observed { until, ..taken.unwrap_or_default() }
    }

    /// With `stuck`, some of the test's processes would not die, and their memory stays taken.
    pub fn release(&mut self, task: TaskId, stuck: bool) -> Observed {
        self.endings += 1;
        let Some(mut hold) = self.holds.remove(&task) else { return Observed::default() };
        hold.end_gap(self.clock.now());
        let Hold { name, observed, tree, longest_gap, .. } = hold;
        self.left_running.extend(tree.iter().flat_map(Tree::heirs));
        for &card in &observed.cards {
            let account = &mut self.accounts[card];
            account.recent.push_front(name.clone());
            account.recent.truncate(RECENT);
            if observed.peak.or(observed.at_most).is_none() && longest_gap >= BRIEFEST_VISIT {
                account.unmeasured_exits.push_front((task, self.clock.now()));
                account.unmeasured_exits.truncate(RECENT);
            }
            if stuck {
                account.stuck = account.stuck + observed.load.memory.max(observed.peak.unwrap_or_default());
            }
        }
        Observed { until: self.clock.now(), ..observed }
    }

    /// Whether a test other than `task` has left the card since then, and may have used it between two readings.
    pub fn left_unmeasured(&self, card: CardId, task: TaskId, since: Duration) -> bool {
        self.accounts[card].unmeasured_exits.iter().any(|&(other, at)| other != task && at >= since)
    }

    /// Whether a card of this ended lease holds more of no known owner than when the lease began.
    pub fn grew_during(&self, observed: &Observed) -> bool {
        observed.cards.iter().any(|&card| self.accounts[card].usage.untraced > observed.outside + NOISE)
    }
}

#[cfg(test)]
mod tests;
