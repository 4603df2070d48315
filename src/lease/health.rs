//! Takes out of use a card that has died or that hangs every test, and waits out a reset of the driver.

use super::clock::Clock;
use parking_lot::Mutex;
use rlit_base::diag;
use rlit_device::{Device, Liveness};
use rlit_schedule::{CardId, Pool, PoolId};
pub use rlit_verdict::Condition;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

/// Failures in a row, with no sign of a device error, after which the card is probed all the same.
const FAILURES: u32 = 3;
/// Timeouts in a row after which a card is suspected of hanging its tests.
const TIMEOUTS: usize = 2;
/// How long a reset of the driver may last before its cards count as lost, and how often it is asked meanwhile.
const LONGEST_RESET: Duration = Duration::from_secs(120);
/// How long all cards may be absent before they count as lost. Not every driver shows that it is being reset.
const LONGEST_SILENCE: Duration = Duration::from_secs(10);
const RESET_POLL: Duration = Duration::from_millis(250);

#[derive(Clone, Default)]
struct Record {
    /// Why it is gone for good.
    lost: Option<String>,
    /// Out of use for its timeouts, until one of those tests hangs elsewhere too.
    hanging: bool,
    /// It gets no lease until its driver's reset is over.
    resetting: bool,
    reset_ended: Option<Duration>,
    /// When it was last known to work.
    last_alive: Duration,
    /// When a new process last began that could use it.
    last_probe: Option<Duration>,
    /// Since its last pass.
    failures: u32,
    /// When each lease began that has timed out since its last pass.
    timeouts: Vec<Duration>,
    last_pass: Option<Duration>,
}

impl Record {
    fn is_out(&self) -> bool {
        self.lost.is_some() || self.hanging
    }
}

pub struct Health {
    cards: Vec<Arc<Device>>,
    pools: Vec<Pool>,
    clock: Arc<dyn Clock>,
    records: Mutex<Vec<Record>>,
    /// Held during a probe, so that a dead card is probed once and a reset is waited out once.
    probing: Mutex<()>,
    run_stopped: AtomicBool,
}

impl Health {
    pub fn new(cards: &[Arc<Device>], pools: &[Pool], clock: Arc<dyn Clock>) -> Health {
        Health {
            cards: cards.to_vec(),
            pools: pools.to_vec(),
            clock,
            records: Mutex::new(vec![Record::default(); cards.len()]),
            probing: Mutex::default(),
            run_stopped: AtomicBool::new(false),
        }
    }

    /// Ends any wait for a reset.
    pub fn stop(&self) {
        self.run_stopped.store(true, Ordering::Relaxed);
    }

    pub fn is_out(&self, card: CardId) -> bool {
        self.records.lock()[card].is_out()
    }

    pub fn is_resetting(&self, card: CardId) -> bool {
        self.records.lock()[card].resetting
    }

    /// The card answered a question that was asked at this time.
    pub fn answered(&self, card: CardId, asked: Duration) {
        self.records.lock()[card].last_alive = asked;
    }

    /// Whether a process that began after this time has found the card working.
    pub fn was_probed_after(&self, card: CardId, time: Duration) -> bool {
        self.records.lock()[card].last_probe >= Some(time)
    }

    /// The worst that became of these cards during a lease. Readings come from a process that has had the card for long,
    /// and can go on when no new one gets it. So they do not speak for the card against a test that `had_trouble`.
    pub fn during_test(&self, cards: &[CardId], from: Duration, until: Duration, had_trouble: bool) -> Condition {
        let records = self.records.lock();
        let condition = |record: &Record| {
            let last_alive = if had_trouble { record.last_probe } else { Some(record.last_alive) };
            match record {
                Record { lost: Some(_), .. } if last_alive < Some(until) => Condition::Lost,
                Record { reset_ended: Some(ended), .. } if from < *ended => Condition::WasReset,
                Record { hanging: true, .. } => Condition::Hanging,
                _ => Condition::Sound,
            }
        };
        cards.iter().map(|&card| condition(&records[card])).max().unwrap_or(Condition::Sound)
    }

    /// The same, for a reading of rlit's own.
    pub fn during(&self, cards: &[CardId], from: Duration, until: Duration) -> Condition {
        self.during_test(cards, from, until, false)
    }

    /// Why a pool has too few cards.
    pub fn losses(&self, pool: PoolId) -> String {
        let records = self.records.lock();
        let loss =
            |&card: &CardId| Some(format!("{} was lost: {}", self.cards[card].label, records[card].lost.as_ref()?));
        let losses: Vec<_> = self.pools[pool].cards.iter().filter_map(loss).collect();
        format!("too few devices are left: {}", losses.join("; "))
    }

    /// Asks whether a card works, and takes it out if it is gone. If its driver is being reset, this waits for the end.
    pub fn probe(&self, card: CardId, ask: &dyn Fn(&Device) -> Liveness) {
        let _turn = self.probing.lock();
        if self.records.lock()[card].lost.is_some() {
            return;
        }
        let (device, asked) = (&self.cards[card], self.clock.now());
        let liveness = match ask(device) {
            Liveness::Resetting(why) => {
                let label = &device.label;
                diag::warn(format_args!("the driver of {label} is being reset, and its tests wait for that: {why}"));
                self.wait_for_driver(device, ask)
            }
            Liveness::Lost(why) if self.is_driver_silent(card, ask) => {
                let (label, seconds) = (&device.label, LONGEST_SILENCE.as_secs());
                diag::note(format_args!("{label} does not answer, and tests wait up to {seconds} s for it: {why}"));
                self.wait_for_driver(device, ask)
            }
            Liveness::Alive => return self.records.lock()[card].last_probe = Some(asked),
            // The other cards may have come back only this moment.
            Liveness::Lost(_) => ask(device),
        };
        let why = match liveness {
            Liveness::Lost(why) => why,
            Liveness::Resetting(why) if !self.run_stopped.load(Ordering::Relaxed) => {
                format!("its driver was still being reset after {} s: {why}", LONGEST_RESET.as_secs())
            }
            _ => return,
        };
        diag::warn(format_args!("{} is lost and gets no more tests: {why}", device.label));
        let mut records = self.records.lock();
        records[card].lost = Some(why);
        // A card under suspicion is better than none.
        if !self.suffice(&records) {
            records.iter_mut().for_each(|record| record.hanging = false);
        }
    }

    /// Whether no other card of this one's driver answers either, and none was waited for in vain already.
    fn is_driver_silent(&self, card: CardId, ask: &dyn Fn(&Device) -> Liveness) -> bool {
        let siblings = self.cards.iter().enumerate();
        let mut siblings = siblings.filter(|(id, other)| *id != card.0 && other.shares_driver_with(&self.cards[card]));
        let was_waited_for = |record: &Record| record.lost.is_some() && record.reset_ended.is_some();
        !siblings.any(|(id, other)| {
            let was_waited_for = was_waited_for(&self.records.lock()[id]);
            was_waited_for || ask(other) == Liveness::Alive
        })
    }

    /// A reset of one card locks every card of its driver, so all of those get no leases until it is over.
    fn wait_for_driver(&self, device: &Device, ask: &dyn Fn(&Device) -> Liveness) -> Liveness {
        let for_locked_cards = |change: &dyn Fn(&mut Record)| {
            let mut records = self.records.lock();
            let locked = records.iter_mut().zip(&self.cards).filter(|(_, other)| other.shares_driver_with(device));
            locked.for_each(|(record, _)| change(record));
        };
        for_locked_cards(&|record| record.resetting = true);
        let began = self.clock.now();
        let liveness = loop {
            self.clock.sleep(RESET_POLL);
            let liveness = ask(device);
            let patience = match liveness {
                Liveness::Alive => Duration::ZERO,
                Liveness::Resetting(_) => LONGEST_RESET,
                Liveness::Lost(_) => LONGEST_SILENCE,
            };
            if self.clock.now() >= began + patience || self.run_stopped.load(Ordering::Relaxed) {
                break liveness;
            }
        };
        let now = self.clock.now();
        for_locked_cards(&|record| (record.resetting, record.reset_ended) = (false, Some(now)));
        liveness
    }

    /// Whether every pool can serve its tests.
    fn suffice(&self, records: &[Record]) -> bool {
        let usable = |pool: &Pool| pool.cards.iter().filter(|card| !records[card.0].is_out()).count();
        self.pools.iter().all(|pool| usable(pool) >= pool.count)
    }

    pub fn passed(&self, card: CardId, at: Duration) {
        let record = &mut self.records.lock()[card];
        record.failures = 0;
        record.timeouts.clear();
        record.last_pass = Some(at);
    }

    /// Counts a failure, and says whether the card is due a probe: after 3 in a row, then 6, 12 and so on.
    pub fn failed(&self, card: CardId) -> bool {
        let record = &mut self.records.lock()[card];
        record.failures += 1;
        record.failures.is_multiple_of(FAILURES) && (record.failures / FAILURES).is_power_of_two()
    }

    /// Counts the timeout of a lease that began at this time.
    pub fn timed_out(&self, card: CardId, began: Duration) {
        let mut records = self.records.lock();
        records[card].timeouts.push(began);
        let record = &records[card];
        // A pass on this card while those tests hung would show that it works.
        let hangs = record.timeouts.len() >= TIMEOUTS && record.last_pass < record.timeouts.iter().copied().min();
        let pools = self.pools.iter().filter(|pool| pool.cards.contains(&card));
        let mut siblings = pools.flat_map(|pool| &pool.cards);
        let others_work = siblings.any(|&other| other != card && records[other].last_pass.is_some());
        if hangs && others_work && !record.is_out() {
            records[card].hanging = true;
            records[card].hanging = self.suffice(&records);
            if records[card].hanging {
                diag::warn(format_args!(
                    "{} gets no more tests: {TIMEOUTS} in a row timed out on it, while other devices work",
                    self.cards[card].label
                ));
            }
        }
    }

    /// A test that timed out on this card did so on another too, so the card was not the cause.
    pub fn acquit(&self, card: CardId) {
        let record = &mut self.records.lock()[card];
        record.timeouts.clear();
        if std::mem::take(&mut record.hanging) {
            diag::note(format_args!("{} is back in use: its test timed out elsewhere too", self.cards[card].label));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lease::ManualClock;
    use rlit_base::units::Bytes;

    const FIRST: CardId = CardId(0);
    const SECOND: CardId = CardId(1);

    fn seconds(count: u64) -> Duration {
        Duration::from_secs(count)
    }

    fn two_cards(needed_at_once: usize) -> Health {
        let cards = [0, 1].map(|index| Arc::new(Device::sample(index, Bytes::gib(8))));
        Health::new(
            &cards,
            &[Pool { cards: vec![FIRST, SECOND], count: needed_at_once }],
            Arc::new(ManualClock::default()),
        )
    }

    #[test]
    fn a_reset_pauses_every_card_of_the_driver_and_loses_none() {
        let health = two_cards(1);
        health.probe(FIRST, &|_| {
            assert_eq!(health.is_resetting(SECOND), !health.clock.now().is_zero());
            if health.clock.now() < seconds(100) { Liveness::Resetting("locked".into()) } else { Liveness::Alive }
        });
        assert!(!health.is_out(FIRST) && !health.is_resetting(SECOND));
        assert_eq!(health.during(&[SECOND], seconds(99), seconds(101)), Condition::WasReset);
        assert_eq!(health.during(&[SECOND], seconds(100), seconds(101)), Condition::Sound);
    }

    #[test]
    fn a_reset_that_never_ends_loses_the_card_after_two_minutes() {
        let health = two_cards(1);
        health.probe(FIRST, &|_| Liveness::Resetting("locked".into()));
        assert_eq!((health.is_out(FIRST), health.clock.now()), (true, LONGEST_RESET));
    }

    #[test]
    fn a_lease_that_ended_before_the_card_last_answered_did_not_lose_it() {
        let health = two_cards(1);
        health.answered(FIRST, seconds(5));
        health.probe(FIRST, &|it| if it.index == 0 { Liveness::Lost("gone".into()) } else { Liveness::Alive });
        assert_eq!(health.during(&[FIRST], seconds(1), seconds(4)), Condition::Sound);
        assert_eq!(health.during(&[FIRST], seconds(1), seconds(6)), Condition::Lost);
        assert_eq!(health.during_test(&[FIRST], seconds(1), seconds(4), true), Condition::Lost);
    }

    #[test]
    fn cards_that_are_all_absent_for_a_moment_are_not_lost() {
        let health = two_cards(1);
        health.probe(FIRST, &|_| {
            if health.clock.now() < seconds(4) { Liveness::Lost("gone".into()) } else { Liveness::Alive }
        });
        assert!(!health.is_out(FIRST));
        assert_eq!(health.during_test(&[SECOND], seconds(1), seconds(2), true), Condition::WasReset);
    }

    #[test]
    fn a_run_waits_once_for_absent_cards_and_not_at_all_while_one_answers() {
        let health = two_cards(1);
        [FIRST, SECOND].into_iter().for_each(|card| health.probe(card, &|_| Liveness::Lost("gone".into())));
        assert_eq!((health.is_out(FIRST), health.is_out(SECOND), health.clock.now()), (true, true, LONGEST_SILENCE));
        let health = two_cards(1);
        health.probe(FIRST, &|it| if it.index == 0 { Liveness::Lost("gone".into()) } else { Liveness::Alive });
        assert_eq!((health.is_out(FIRST), health.clock.now()), (true, Duration::ZERO));
    }

    #[test]
    fn two_timeouts_take_a_card_out_only_while_another_works_and_can_serve_alone() {
        for (needed_at_once, other_passed, is_out) in [(1, true, true), (1, false, false), (2, true, false)] {
            let health = two_cards(needed_at_once);
            if other_passed {
                health.passed(SECOND, seconds(1));
            }
            health.timed_out(FIRST, seconds(2));
            assert!(!health.is_out(FIRST));
            health.timed_out(FIRST, seconds(3));
            assert_eq!(health.is_out(FIRST), is_out);
        }
    }
}
