//! Packs requests for leases onto cards.
//!
//! Requests are served in task order. The first that does not fit has an opening kept for it, and later ones may pass
//! it only if they do not delay that, so none starves. Requests of about one size share a shelf, and only the front of
//! each shelf is looked at, so a decision costs the same however long the queue is. A request that other programs
//! leave no room for is set aside, where it is in nobody's way.

use super::card::{Card, Load, Opening, View};
use super::ids::{CardId, PoolId, TaskId};
use rlit_base::units::Bytes;
use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

/// The most workers that stand by for one card: enough to cover the head starts in a short compile.
const STANDBY: usize = 8;
const SHOWN: usize = 64;

/// The cards that suit some tests, and how many of them each takes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Pool {
    pub cards: Vec<CardId>,
    pub count: usize,
}

/// A request for a lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Demand {
    pub pool: PoolId,
    /// On each card, with the process's own cost.
    pub memory: Bytes,
    /// The most tests that may be on its card; 1 to have it alone.
    pub limit: u32,
    /// How long the lease is expected to last.
    pub duration: Option<Duration>,
    /// For at most this long after its start, no other test starts on its cards.
    pub head_start: Duration,
    /// It goes after all that are not deferred.
    pub deferred: bool,
}

impl Demand {
    pub fn load(&self) -> Load {
        Load { memory: self.memory, tests: 1, limit: self.limit }
    }

    fn ends(&self, now: Duration) -> Option<Duration> {
        self.duration.map(|duration| now.saturating_add(duration))
    }

    /// Sizes on one shelf differ by at most an eighth.
    fn shelf(&self) -> Shelf {
        let mib = self.memory.0 >> 20;
        let shift = (mib | 1).ilog2().saturating_sub(3);
        (self.pool, self.limit, mib >> shift << shift)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// Other programs left only this much, on this card, for the whole wait.
    Short { card: CardId, available: Bytes },
    /// Too few of its cards are left.
    Lost,
}

type Shelf = (PoolId, u32, u64);
/// `deferred`, then the task.
type Rank = (bool, TaskId);
type Answer = Result<Vec<CardId>, Refusal>;

/// The requests of a pool that other programs leave no room for.
#[derive(Default)]
struct Aside {
    requests: BTreeMap<(Bytes, TaskId), Demand>,
    /// When the first was set aside. Later ones share its wait, if they would not have fitted either.
    since: Option<Duration>,
}

/// Room on a card that is held back for a task that waits.
#[derive(Clone, Copy, Debug)]
pub struct HeldBack {
    pub task: TaskId,
    pub card: CardId,
    pub load: Load,
    opening: Opening,
}

pub struct Packer {
    cards: Vec<Card>,
    pools: Vec<Pool>,
    patience: Duration,
    shelves: HashMap<Shelf, BTreeMap<Rank, Demand>>,
    /// The first request of each shelf.
    fronts: BTreeMap<Rank, Demand>,
    aside: Vec<Aside>,
    leases: HashMap<TaskId, (Vec<CardId>, Load)>,
    waiting: usize,
    /// Some tests can use cards beyond their leases, so a deferred request is alone only if every card is empty.
    pub tests_roam: bool,
    /// The deferred task that has every card to itself.
    sole: Option<TaskId>,
    held_back: Vec<HeldBack>,
    /// What the last search found, until something changes. Time alone counts only at `alarm` and through `observe`.
    found: Option<Option<(TaskId, Demand, Answer)>>,
    alarm: Option<Duration>,
    /// How many requests all searches have looked at.
    #[cfg(test)]
    pub examined: std::cell::Cell<u64>,
}

impl Packer {
    /// `patience` is how long to wait for memory that other programs hold.
    pub fn new(totals: &[Bytes], pools: Vec<Pool>, patience: Duration) -> Packer {
        Packer {
            cards: totals.iter().copied().map(Card::new).collect(),
            aside: pools.iter().map(|_| Aside::default()).collect(),
            pools,
            patience,
            shelves: HashMap::new(),
            fronts: BTreeMap::new(),
            leases: HashMap::new(),
            waiting: 0,
            tests_roam: false,
            sole: None,
            held_back: Vec::new(),
            found: None,
            alarm: None,
            #[cfg(test)]
            examined: Default::default(),
        }
    }

    pub fn request(&mut self, task: TaskId, demand: Demand) {
        self.waiting += 1;
        self.shelve(task, demand);
    }

    pub fn release(&mut self, task: TaskId) {
        for card in self.leases.remove(&task).unwrap_or_default().0 {
            self.cards[card].release(task);
        }
        self.sole.take_if(|sole| *sole == task);
        self.found = None;
    }

    pub fn observe(&mut self, card: CardId, view: View, now: Duration) {
        self.cards[card].observe(view, now, self.patience);
        self.found = None;
    }

    /// A retired card gets no more leases.
    pub fn set_retired(&mut self, card: CardId, retired: bool) {
        self.cards[card].retired = retired;
        self.found = None;
    }

    /// What a task's lease takes of each of its cards.
    pub fn load_of(&self, task: TaskId) -> Load {
        self.leases.get(&task).map(|lease| lease.1).unwrap_or_default()
    }

    /// The waiting requests that are next in line, for showing to the user.
    pub fn first_waiting(&self) -> impl Iterator<Item = (TaskId, Demand)> {
        let aside = self.aside.iter().flat_map(|aside| &aside.requests).map(|(&(_, task), &demand)| (task, demand));
        let shelved = self.shelves.values().flatten().map(|(&(_, task), &demand)| (task, demand));
        aside.take(SHOWN).chain(shelved.take(SHOWN))
    }

    pub fn has_waiting(&self) -> bool {
        self.waiting > 0
    }

    /// As of the last call of [`Packer::can_decide`].
    pub fn held_back(&self) -> &[HeldBack] {
        &self.held_back
    }

    /// When to ask again even if nothing happens, as of the last call of [`Packer::can_decide`].
    pub fn alarm(&self) -> Option<Duration> {
        self.alarm
    }

    /// Whether some request can be granted or refused.
    pub fn can_decide(&mut self, now: Duration) -> bool {
        if self.found.is_none() || self.alarm.is_some_and(|alarm| alarm <= now) {
            self.found = Some(self.search(now));
        }
        matches!(self.found, Some(Some(_)))
    }

    /// How many workers should stay free, since requests that fit wait only for a head start to end.
    pub(super) fn standby(&self, now: Duration) -> usize {
        if self.waiting == 0 {
            return 0;
        }
        let closed = self.cards.iter().filter(|card| card.closed_until(now).is_some()).count();
        let is_due = closed > 0 && self.fronts.values().any(|demand| self.place(demand, now, true).is_some());
        if is_due { self.waiting.min(STANDBY * closed) } else { 0 }
    }

    /// Answers the request that [`Packer::can_decide`] found.
    pub(super) fn decide(&mut self, now: Duration) -> Option<(TaskId, Answer)> {
        let (task, demand, answer) = self.found.take()??;
        self.waiting -= 1;
        match &answer {
            Ok(cards) => {
                self.unshelve(task, demand);
                for &card in cards {
                    self.cards[card].hold(task, demand.load(), now, demand.ends(now));
                    self.cards[card].close(task, now, demand.head_start);
                }
                self.sole = (self.tests_roam && demand.deferred).then_some(task);
                self.leases.insert(task, (cards.clone(), demand.load()));
            }
            Err(_) => {
                (self.aside[demand.pool].requests).remove(&(demand.memory, task));
            }
        }
        Some((task, answer))
    }

    fn shelve(&mut self, task: TaskId, demand: Demand) {
        let rank = (demand.deferred, task);
        let shelf = self.shelves.entry(demand.shelf()).or_default();
        let front = shelf.keys().next().copied();
        shelf.insert(rank, demand);
        if front.is_none_or(|front| rank < front) {
            if let Some(front) = front {
                self.fronts.remove(&front);
            }
            self.fronts.insert(rank, demand);
            self.found = None;
        }
    }

    fn unshelve(&mut self, task: TaskId, demand: Demand) {
        let rank = (demand.deferred, task);
        let shelf = self.shelves.entry(demand.shelf()).or_default();
        shelf.remove(&rank);
        self.fronts.remove(&rank);
        if let Some((&rank, &front)) = shelf.first_key_value() {
            self.fronts.insert(rank, front);
        }
    }

    fn search(&mut self, now: Duration) -> Option<(TaskId, Demand, Answer)> {
        self.held_back.clear();
        let opens = self.cards.iter().filter_map(|card| card.closed_until(now));
        self.alarm = opens.min().filter(|_| self.waiting > 0);
        if self.waiting == 0 {
            return None;
        }
        self.sort_out(now);
        let mut pools = (0..self.pools.len()).map(PoolId);
        (pools.find_map(|pool| self.overdue(pool, now))).or_else(|| self.first_fit(now))
    }

    /// The live card of a pool that is `count`th best by `key`: the one that decides whether a request can be met.
    fn deciding<K: Ord>(&self, pool: PoolId, key: impl Fn(&Card) -> K) -> Option<(K, CardId)> {
        let Pool { cards, count } = &self.pools[pool];
        let live = cards.iter().filter(|&&card| !self.cards[card].retired);
        let mut keys: Vec<_> = live.map(|&card| (key(&self.cards[card]), card)).collect();
        let place = keys.len().checked_sub(*count)?;
        keys.sort_unstable();
        Some(keys.swap_remove(place))
    }

    /// Sets aside the requests that other programs leave no room for, and brings back those that now have it.
    fn sort_out(&mut self, now: Duration) {
        let open_room = |card: &Card| card.could_hold(Bytes::ZERO).then(|| card.available());
        let available: Vec<_> = (0..self.pools.len())
            .map(|pool| self.deciding(PoolId(pool), open_room).and_then(|found| found.0))
            .collect();
        for (pool, &available) in available.iter().enumerate() {
            while let Some(smallest) = self.aside[pool].requests.first_entry()
                && Some(smallest.key().0) <= available
            {
                let ((_, task), demand) = smallest.remove_entry();
                self.shelve(task, demand);
            }
        }
        let too_large = |demand: &Demand| Some(demand.memory) > available[demand.pool];
        while let Some((&(_, task), &demand)) = self.fronts.iter().find(|front| too_large(front.1)) {
            self.unshelve(task, demand);
            let aside = &mut self.aside[demand.pool];
            aside.requests.insert((demand.memory, task), demand);
            aside.since.get_or_insert(now);
        }
    }

    /// The largest request set aside is the one that has been short of memory for longest.
    fn overdue(&self, pool: PoolId, now: Duration) -> Option<(TaskId, Demand, Answer)> {
        let aside = &self.aside[pool];
        let (&(memory, task), &demand) = aside.requests.last_key_value()?;
        let Some((available, card)) = self.deciding(pool, Card::available) else {
            return Some((task, demand, Err(Refusal::Lost)));
        };
        let (last_had, _) = self.deciding(pool, |card| card.last_had(memory))?;
        let waited = now.saturating_sub(last_had.max(aside.since?));
        let mut cards = self.pools[pool].cards.iter();
        let certain = cards.all(|&card| !self.cards[card].is_uncertain());
        let refusal = Refusal::Short { card, available };
        (waited >= self.patience && certain).then_some((task, demand, Err(refusal)))
    }

    fn first_fit(&mut self, now: Duration) -> Option<(TaskId, Demand, Answer)> {
        let most_room = self.cards.iter().map(Card::room).max()?;
        let mut passed_over = vec![false; self.pools.len()];
        for (&(_, task), &demand) in &self.fronts {
            #[cfg(test)]
            self.examined.set(self.examined.get() + 1);
            if demand.memory <= most_room
                && let Some(cards) = self.place(&demand, now, false)
            {
                return Some((task, demand, Ok(cards)));
            }
            if !std::mem::replace(&mut passed_over[demand.pool], true) {
                let held_back = self.keep_room(task, &demand);
                self.held_back.extend(held_back);
            }
        }
        None
    }

    /// The cards with the fewest tests, since tests on one card slow each other; of those, the fullest.
    fn place(&self, demand: &Demand, now: Duration, even_closed: bool) -> Option<Vec<CardId>> {
        let is_busy = |card: &Card| !card.retired && card.tests() > 0;
        if self.sole.is_some() || (self.tests_roam && demand.deferred && self.cards.iter().any(is_busy)) {
            return None;
        }
        let pool = &self.pools[demand.pool];
        let (load, ends) = (demand.load(), demand.ends(now));
        let open = |&index: &CardId| {
            let card = &self.cards[index];
            let mut held_back = self.held_back.iter().filter(|held_back| held_back.card == index);
            (even_closed || card.closed_until(now).is_none())
                && card.fits(load)
                && held_back.all(|held_back| card.spares(&held_back.opening, load, ends))
        };
        let mut cards: Vec<CardId> = pool.cards.iter().copied().filter(open).collect();
        if cards.len() < pool.count {
            return None;
        }
        cards.sort_by_key(|&card| (self.cards[card].tests(), self.cards[card].room()));
        cards.truncate(pool.count);
        cards.sort_unstable();
        Some(cards)
    }

    /// The earliest openings for a request. It gets none while an earlier request waits for any of its cards.
    fn keep_room(&self, task: TaskId, demand: &Demand) -> Vec<HeldBack> {
        let pool = &self.pools[demand.pool];
        if self.held_back.iter().any(|held_back| pool.cards.contains(&held_back.card)) {
            return Vec::new();
        }
        let load = demand.load();
        let keep = |&card: &CardId| Some(HeldBack { task, card, load, opening: self.cards[card].opening(load)? });
        let mut held_back: Vec<HeldBack> = pool.cards.iter().filter_map(keep).collect();
        held_back.sort_by_key(|held_back| held_back.opening.after);
        held_back.truncate(pool.count);
        held_back
    }
}
