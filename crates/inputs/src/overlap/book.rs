//! Who has used what, who leads, and who must go back. It does no I/O but for keeping what a call will change.

use super::claims::{Claims, Reader};
use super::records::Conduct;
use super::things::{Mode, Thing, Users};
use super::undo::Log;
use indexmap::IndexMap;
use rlit_os::Tree;
use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

/// The most that is kept of the files which tests have changed ahead of their turn.
const MOST_KEPT: u64 = 512 << 20;

/// What is known of a test before the run.
#[derive(Clone, Debug, Default)]
pub struct Entrant {
    /// The places that must end before it begins.
    pub after: Vec<usize>,
    /// It begins only when it leads.
    pub in_turn: bool,
    pub is_unobserved: bool,
}

/// Why an attempt was undone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Setback {
    /// It and the test at this earlier place used one thing, which is named.
    Conflict(usize, String),
    /// The test at this earlier place was undone, or may conflict with any other.
    Follows(usize),
    /// It was about to do something out of turn, in words that continue "it ...".
    Own(String),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stage {
    #[default]
    Waiting,
    Running,
    Ended,
}

#[derive(Default)]
pub struct Slot {
    pub entrant: Entrant,
    /// The places that name this one in their [`Entrant::after`].
    followers: Vec<usize>,
    pub stage: Stage,
    pub setback: Option<Setback>,
    /// What disturbed an attempt, this or an earlier one.
    pub disturbance: Option<String>,
    pub attempt: Attempt,
}

#[derive(Default)]
pub struct Attempt {
    pub is_undone: Arc<AtomicBool>,
    pub reader: Reader,
    pub trees: Vec<Tree>,
    pub conduct: Conduct,
    pub had_company: bool,
    /// It did not just get its verdict from another test's failure.
    pub has_run: bool,
    log: Log,
    /// Places in [`Book::things`].
    uses: Vec<(usize, Mode)>,
}

/// An attempt whose processes are still to be ended, and whose changes are still to be undone.
pub struct Doomed {
    pub trees: Vec<Tree>,
    pub log: Log,
}

#[derive(Default)]
pub struct Book {
    pub slots: Vec<Slot>,
    /// The place of the leader. All before it are final.
    pub front: usize,
    things: IndexMap<Thing, Users<usize>>,
    running: HashSet<usize>,
    /// The leader may conflict with any other test, so none begins.
    is_closed: bool,
    /// The tests that have left a process running, each with a handle that lasts as long.
    servers: Vec<(usize, Weak<()>)>,
    kept_bytes: u64,
    pub is_undoing: bool,
    /// The first change that could not be undone.
    pub fault: Option<String>,
}

/// By place.
pub type Setbacks = BTreeMap<usize, Setback>;

impl Book {
    pub fn new(entrants: Vec<Entrant>) -> Book {
        let mut slots = Vec::from_iter(entrants.into_iter().map(|entrant| Slot { entrant, ..Slot::default() }));
        for place in 0..slots.len() {
            slots[place].entrant.after.clone().into_iter().for_each(|earlier| slots[earlier].followers.push(place));
        }
        Book { slots, ..Book::default() }
    }

    /// Begins an attempt, unless the test has had its own or must wait for one that is to run again.
    pub fn begin(&mut self, place: usize) -> bool {
        let Slot { entrant, stage, .. } = &self.slots[place];
        let may_lead_only = entrant.in_turn || self.is_closed;
        let is_due = entrant.after.iter().all(|&earlier| self.slots[earlier].stage == Stage::Ended);
        if *stage != Stage::Waiting || !is_due || (may_lead_only && place != self.front) {
            return false;
        }
        self.running.iter().for_each(|&other| self.slots[other].attempt.had_company = true);
        let slot = &mut self.slots[place];
        (slot.stage, slot.attempt.had_company) = (Stage::Running, !self.running.is_empty());
        self.running.insert(place);
        true
    }

    /// Grants a call its claims, or says who must be undone first. If that includes `place`, the call must not happen.
    pub fn claim(&mut self, place: usize, claims: Claims) -> Result<(), Setbacks> {
        let Claims { uses, changes, mut lasting, unbounded } = claims;
        let own = |setback| Err(Setbacks::from([(place, setback)]));
        let (is_ahead, is_final) = (place > self.front, place < self.front);
        if let Some(why) = unbounded.as_ref().or(lasting.as_ref()).filter(|_| is_ahead) {
            return own(Setback::Own(why.clone()));
        }
        let mut setbacks = Setbacks::new();
        if unbounded.is_some() && !is_final {
            self.is_closed = true;
            let has_begun = |later: &usize| self.slots[*later].stage != Stage::Waiting;
            setbacks.extend((place + 1..self.slots.len()).filter(has_begun).map(|it| (it, Setback::Follows(place))));
        }
        let mut fresh = Vec::new();
        for (thing, mode) in uses {
            let entry = self.things.entry(thing);
            let at = entry.index();
            entry.or_default();
            let (thing, users) = self.things.get_index(at).expect("it was just entered");
            // A server is answerable for what it does whenever it does it, and not only the first time.
            if users.of(mode).contains(&place) && !is_final {
                continue;
            }
            for rivals in users.rivals(mode).filter(|rivals| !rivals.is_empty()) {
                let servers = self.servers.iter().filter(|(_, life)| life.strong_count() > 0).map(|(server, _)| server);
                let mut at_work = self.running.iter().chain(servers);
                if let Some(&rival) = at_work.find(|&&it| is_ahead && it < place && rivals.contains(&it)) {
                    return own(Setback::Conflict(rival, thing.to_string()));
                }
                for &later in rivals.range(place.max(self.front) + 1..) {
                    setbacks.entry(later).or_insert_with(|| Setback::Conflict(place, thing.to_string()));
                }
            }
            fresh.push((at, mode));
        }
        if !setbacks.is_empty() {
            return Err(setbacks);
        }

        let attempt = &mut self.slots[place].attempt;
        for change in changes.into_iter().filter(|_| !is_final) {
            let before = attempt.log.bytes;
            let kept = attempt.log.keep(change, MOST_KEPT.saturating_sub(self.kept_bytes));
            self.kept_bytes += attempt.log.bytes - before;
            match kept {
                Err(why) if is_ahead => return own(Setback::Own(why)),
                kept => lasting = lasting.or(kept.err()),
            }
        }
        attempt.uses.extend(fresh.into_iter().filter(|&(at, mode)| self.things[at].of_mut(mode).insert(place)));
        let conduct = &mut attempt.conduct;
        (conduct.in_turn, conduct.alone) = (conduct.in_turn.take().or(lasting), conduct.alone.take().or(unbounded));
        Ok(())
    }

    /// Takes back these attempts, and each later one that rests on them. Returns them in the order for undoing.
    pub fn take_back(&mut self, mut setbacks: Setbacks) -> Vec<Doomed> {
        let mut doomed = Vec::new();
        while let Some((place, setback)) = setbacks.pop_first() {
            let slot = &mut self.slots[place];
            (slot.stage, slot.setback, slot.entrant.in_turn) = (Stage::Waiting, Some(setback), true);
            let Attempt { is_undone, trees, log, uses, .. } = std::mem::take(&mut slot.attempt);
            is_undone.store(true, Ordering::SeqCst);
            self.running.remove(&place);
            self.servers.retain(|(server, _)| *server != place);
            self.kept_bytes -= log.bytes;
            self.is_closed &= place != self.front;

            let mut later = self.slots[place].followers.clone();
            for (at, mode) in uses {
                self.things[at].of_mut(mode).remove(&place);
                later.extend(self.things[at].rivals(mode).flat_map(|rivals| rivals.range(place + 1..)));
            }
            for later in later.into_iter().filter(|&it| self.slots[it].stage != Stage::Waiting) {
                setbacks.entry(later).or_insert(Setback::Follows(place));
            }
            doomed.push(Doomed { trees, log });
        }
        doomed.reverse();
        doomed
    }

    /// The attempt is over. `server` lasts as long as a process that it has left.
    pub fn end(&mut self, place: usize, server: Option<Weak<()>>) {
        self.running.remove(&place);
        self.is_closed &= place != self.front;
        let slot = &mut self.slots[place];
        (slot.stage, slot.attempt.conduct.leaves_a_process) = (Stage::Ended, server.is_some());
        self.servers.retain(|(_, life)| life.strong_count() > 0);
        self.servers.extend(server.map(|life| (place, life)));
        while let Some(Slot { stage: Stage::Ended, attempt, .. }) = self.slots.get_mut(self.front) {
            self.kept_bytes -= std::mem::take(&mut attempt.log).bytes;
            (attempt.trees, attempt.uses) = Default::default();
            if !attempt.conduct.leaves_a_process {
                attempt.reader = Reader::default();
            }
            self.front += 1;
        }
    }

    /// The things on which tests conflict. Of those that the same tests use in the same ways, one stands for all.
    pub fn conflicts(&self) -> Vec<(String, Users<usize>)> {
        let mut seen = HashSet::new();
        let distinct = self.things.iter().filter(|(_, users)| users.is_contended() && seen.insert(*users));
        distinct.map(|(thing, users)| (thing.to_string(), users.clone())).collect()
    }
}
