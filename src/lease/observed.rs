//! What rlit saw of a card while one test, or one case of a batch, ran on it.

use rlit_base::units::Bytes;
use rlit_schedule::{CardId, Load};
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

/// The most names that are kept in each list of other tests.
const MOST_NAMES: usize = 64;

/// The most that others had of a card.
#[derive(Clone, Copy, Debug, Default)]
pub struct Taken {
    pub seen: Bytes,
    /// By any one lease.
    pub reserved: Bytes,
}

impl Taken {
    pub fn see(&mut self, used: Bytes) {
        self.seen = self.seen.max(used);
    }

    pub fn include(&mut self, other: Taken) {
        self.see(other.seen);
        self.reserved = self.reserved.max(other.reserved);
    }

    /// Every lease reserves `process_cost`, even if its test never uses the card. So that much is no evidence.
    pub fn evident(self, process_cost: Bytes) -> Bytes {
        if self.reserved > process_cost { self.seen.max(self.reserved) } else { self.seen }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Observed {
    /// The cards that it leased.
    pub cards: Vec<CardId>,
    /// The cards that its processes were seen on, leased or not.
    pub used: BTreeSet<CardId>,
    /// The cards on which it may have lacked memory without leaving a trace: see `Cards::widen`.
    pub in_sight: Vec<CardId>,
    pub from: Duration,
    pub until: Duration,
    /// What the lease reserved on each card.
    pub load: Load,
    pub free_at_start: Option<Bytes>,
    /// What other programs held at the start.
    pub outside: Bytes,
    /// The most that the test's own processes were seen to use.
    pub peak: Option<Bytes>,
    /// The most that it and its neighbours used, if its own share could not be told.
    pub at_most: Option<Bytes>,
    /// What anything else had of its card.
    pub by_others: Taken,
    /// The same for the cards that it was not on.
    pub on_other_cards: Taken,
    /// Another program took memory meanwhile.
    pub intruded: bool,
    /// The tests that shared a card with it.
    pub beside: BTreeSet<Arc<str>>,
    /// The tests that ran on other cards meanwhile.
    pub elsewhere: BTreeSet<Arc<str>>,
    /// The tests that last left its cards before it began, newest first.
    pub before: Vec<Arc<str>>,
}

impl Observed {
    /// Whether it has leased the card, or was seen on it.
    pub fn is_on(&self, card: CardId) -> bool {
        self.cards.contains(&card) || self.used.contains(&card)
    }

    pub fn shares_a_card_with(&self, other: &Observed) -> bool {
        self.cards.iter().chain(&self.used).any(|&card| other.is_on(card))
    }

    pub fn had_company(&self) -> bool {
        self.intruded || !self.beside.is_empty()
    }

    /// What others had of its own cards, or of the rest.
    pub(super) fn taken(&mut self, on_same_card: bool) -> &mut Taken {
        if on_same_card { &mut self.by_others } else { &mut self.on_other_cards }
    }

    /// Notes a test that runs at the same time.
    pub(super) fn meet(&mut self, name: &Arc<str>, load: Load, on_same_card: bool) {
        let taken = self.taken(on_same_card);
        // A load with tests in it is what a lease reserved. One without is memory that was measured.
        let most = if load.tests > 0 { &mut taken.reserved } else { &mut taken.seen };
        *most = load.memory.max(*most);
        let names = if on_same_card { &mut self.beside } else { &mut self.elsewhere };
        if names.len() < MOST_NAMES {
            names.insert(name.clone());
        }
        if self.beside.contains(name) {
            self.elsewhere.remove(name);
        }
    }
}
