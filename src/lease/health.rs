//! Takes out of use a card that has died, or that hangs every test while others work.

use super::books::Tenure;
use super::lock;
use crate::device::{Device, Monitor};
use crate::diag;
use crate::outcome::{Attempt, Verdict};
use crate::schedule::Pool;
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// Failures in a row, with no message of a device error, after which the card is probed all the same.
const FAILURES: u32 = 3;
const TIMEOUTS: u32 = 2;

#[derive(Clone, Default)]
struct Condition {
    /// Why it is gone for good.
    lost: Option<String>,
    /// Taken out for its timeouts, until one of those tests hangs elsewhere too.
    suspended: bool,
    /// Since its last pass.
    failures: u32,
    /// When each lease began that has timed out since then.
    timeouts: Vec<Duration>,
    last_pass: Option<Duration>,
}

impl Condition {
    fn is_out(&self) -> bool {
        self.lost.is_some() || self.suspended
    }
}

pub struct Health {
    cards: Vec<Arc<Device>>,
    pools: Vec<Pool>,
    conditions: Mutex<Vec<Condition>>,
    /// One probe at a time, so that a dead card is probed once.
    probing: Mutex<()>,
}

impl Health {
    pub fn new(cards: &[Arc<Device>], pools: &[Pool]) -> Health {
        Health {
            cards: cards.to_vec(),
            pools: pools.to_vec(),
            conditions: Mutex::new(vec![Condition::default(); cards.len()]),
            probing: Mutex::default(),
        }
    }

    pub fn is_out(&self, card: usize) -> bool {
        lock(&self.conditions)[card].is_out()
    }

    /// Why a pool has too few cards.
    pub fn losses(&self, pool: usize) -> String {
        let conditions = lock(&self.conditions);
        let loss = |&card: &usize| {
            let why = conditions[card].lost.as_ref()?;
            Some(format!("{} was lost: {why}", self.cards[card].label))
        };
        let losses: Vec<_> = self.pools[pool].cards.iter().filter_map(loss).collect();
        format!("too few devices are left: {}", losses.join("; "))
    }

    /// Probes a card afresh, and takes it out if it is gone.
    pub fn probe(&self, card: usize, monitor: &Monitor) {
        let _turn = lock(&self.probing);
        if lock(&self.conditions)[card].lost.is_some() {
            return;
        }
        let device = &self.cards[card];
        if let Err(why) = monitor.check_alive(device) {
            diag::warn(format_args!("{} is lost and gets no more tests: {why}", device.label));
            let mut conditions = lock(&self.conditions);
            conditions[card].lost = Some(why);
            // A card under suspicion is better than none.
            if !self.suffice(&conditions) {
                conditions.iter_mut().for_each(|condition| condition.suspended = false);
            }
        }
    }

    /// Whether every pool can serve its tests.
    fn suffice(&self, conditions: &[Condition]) -> bool {
        self.pools
            .iter()
            .all(|pool| pool.cards.iter().filter(|&&card| !conditions[card].is_out()).count() >= pool.count)
    }

    /// Takes note of an attempt, and says whether it failed on a card that is out.
    pub fn blames_card(&self, attempt: &Attempt, tenure: &Tenure, monitor: &Monitor) -> bool {
        let cards = &tenure.cards;
        let timed_out = match attempt.verdict {
            Verdict::Timeout => true,
            Verdict::Fail | Verdict::XFail => false,
            Verdict::Pass => {
                cards.iter().for_each(|&card| self.passed(card, tenure.until));
                return false;
            }
            _ => return false,
        };
        let faulted = super::advice::mentions(attempt, crate::symptom::mentions_device_error);
        for &card in cards {
            let failures = {
                let condition = &mut lock(&self.conditions)[card];
                condition.failures += 1;
                condition.failures
            };
            let streak = failures % FAILURES == 0 && (failures / FAILURES).is_power_of_two();
            if faulted || timed_out || streak {
                self.probe(card, monitor);
            }
            if timed_out && cards.len() == 1 {
                self.timed_out(card, tenure.from);
            }
        }
        let conditions = lock(&self.conditions);
        let to_blame = |card: &Condition| card.lost.is_some() || card.suspended && timed_out;
        cards.iter().any(|&card| to_blame(&conditions[card]))
    }

    fn passed(&self, card: usize, at: Duration) {
        let condition = &mut lock(&self.conditions)[card];
        condition.failures = 0;
        condition.timeouts.clear();
        condition.last_pass = Some(at);
    }

    fn timed_out(&self, card: usize, began: Duration) {
        let mut conditions = lock(&self.conditions);
        conditions[card].timeouts.push(began);
        let condition = &conditions[card];
        let since = condition.timeouts.iter().copied().min();
        // A pass on this card while those tests hung would show that it works.
        let hangs = condition.timeouts.len() >= TIMEOUTS as usize && condition.last_pass < since;
        let pools = self.pools.iter().filter(|pool| pool.cards.contains(&card));
        let mut siblings = pools.flat_map(|pool| &pool.cards);
        let others_work = siblings.any(|&other| other != card && conditions[other].last_pass.is_some());
        if hangs && others_work && !condition.is_out() {
            conditions[card].suspended = true;
            conditions[card].suspended = self.suffice(&conditions);
            if conditions[card].suspended {
                diag::warn(format_args!(
                    "{} gets no more tests: {TIMEOUTS} in a row timed out on it, while other devices work",
                    self.cards[card].label
                ));
            }
        }
    }

    /// A test that timed out on this card did so on another too, so the card was not the cause.
    pub fn acquit(&self, card: usize) {
        let condition = &mut lock(&self.conditions)[card];
        condition.timeouts.clear();
        if std::mem::take(&mut condition.suspended) {
            let label = &self.cards[card].label;
            diag::note(format_args!("{label} is back in use: its test timed out elsewhere too"));
        }
    }
}
