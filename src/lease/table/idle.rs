//! The device memory of workers that wait for their next batch.
//!
//! No lease covers it, and no test waits for it: the workers are ended when a lease needs their room.

use super::Table;
use crate::lease::{NOISE, capacity};
use rlit_base::units::Bytes;
use rlit_os as os;
use rlit_schedule::{CardId, Load, TaskId};

/// How they appear among the tests that ran beside another.
const NAME: &str = "idle workers";

/// The idle workers that must end.
pub enum InTheWay {
    /// Those that have these processes.
    These(Vec<u32>),
    /// The driver does not say which processes hold the memory.
    All,
}

impl Table {
    fn idle_on(&self, card: CardId) -> impl Iterator<Item = (u32, Bytes)> {
        self.accounts[card].of_residents.iter().copied().filter(|&(pid, _)| os::resident_is_idle(pid) == Some(true))
    }

    /// What idle workers hold of a card, or may hold if the driver does not tell processes apart.
    fn held_by_idle(&self, card: CardId) -> Bytes {
        let account = &self.accounts[card];
        match account.traced || !account.of_residents.is_empty() {
            true => self.idle_on(card).fold(Bytes::ZERO, |sum, (_, held)| sum + held),
            false => account.usage.outside,
        }
    }

    /// Whether idle workers may hold memory that passes for other programs', so that a test could wait for it in vain.
    pub fn may_hide_idle_workers(&self) -> bool {
        let hides = |it: &super::Account| !it.traced && it.of_residents.is_empty() && it.usage.outside > NOISE;
        self.accounts.iter().any(hides)
    }

    pub fn is_alone(&self, task: TaskId) -> bool {
        self.holds.get(&task).is_some_and(|hold| hold.observed.load.limit == 1)
    }

    /// Makes idle workers the company of a task, so that a shortage of memory beside them is tried again without them.
    pub fn meet_idle_workers(&mut self, task: TaskId) {
        let Some(hold) = self.holds.get(&task) else { return };
        let held = |card: usize| (hold.observed.is_on(CardId(card)), self.held_by_idle(CardId(card)));
        let held = Vec::from_iter((0..self.accounts.len()).map(held).filter(|(_, held)| *held > NOISE));
        let Some(hold) = self.holds.get_mut(&task) else { return };
        held.into_iter().for_each(|(is_on, held)| hold.observed.meet(&NAME.into(), Load::memory(held), is_on));
    }

    /// The idle workers that leave the task less than its lease has promised it.
    pub fn idle_in_the_way(&self, task: TaskId) -> Option<InTheWay> {
        let observed = &self.holds.get(&task)?.observed;
        let (is_alone, mut pids) = (observed.load.limit == 1, Vec::new());
        // A test that is to be alone may use a card that it has not leased.
        for card in (0..self.accounts.len()).map(CardId).filter(|&card| is_alone || observed.is_on(card)) {
            let (account, held) = (&self.accounts[card], self.held_by_idle(card));
            let mut idle = Vec::from_iter(self.idle_on(card));
            if idle.is_empty() && is_alone && held > NOISE {
                return Some(InTheWay::All);
            }
            let promised = self.reserved(card).unwrap_or_default() + account.usage.outside + account.of_servers;
            let mut lacking = if is_alone { held } else { (promised + held).saturating_sub(capacity(&account.device)) };
            idle.sort_by_key(|&(_, held)| held);
            while let Some((pid, held)) = idle.pop().filter(|_| lacking > Bytes::ZERO) {
                lacking = lacking.saturating_sub(held);
                pids.push(pid);
            }
        }
        (!pids.is_empty()).then_some(InTheWay::These(pids))
    }
}
