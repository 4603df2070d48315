//! Looks at an attempt's cards when it has ended: what the verdict function is told of them, and what is learned.

use crate::lease::{Cards, NOISE, Observed, Reservation};
use rlit_base::units::Bytes;
use rlit_schedule::{CardId, TaskId};
use rlit_verdict::Measurement;
use rlit_verdict::{Attempt, CROWD, Company, Condition, Expected, Memory, Verdict};
use std::time::Duration;

/// What the leases of one test have shown so far.
#[derive(Default)]
pub struct Seen {
    pub measured: Option<Measurement>,
    /// What other programs left of its card when it ran out of memory there.
    pub too_little: Option<Bytes>,
    /// The cards that were taken out of use when it timed out on them.
    hung_on: Vec<CardId>,
}

/// One attempt that held a lease.
pub struct Ended<'e> {
    pub cards: &'e Cards,
    pub task: TaskId,
    pub attempt: &'e Attempt,
    pub expected: Expected,
}

impl Seen {
    /// Tells device health how the attempt went, probes its cards if there is cause, and says what became of them.
    pub fn examine_cards(
        &mut self,
        ended: &Ended<'_>,
        observed: &Observed,
        lease_start: Option<Duration>,
    ) -> Condition {
        let Ended { cards, attempt, expected, .. } = *ended;
        let (health, symptoms) = (&cards.health, attempt.symptoms());
        let (timed_out, has_symptom) =
            (*attempt.verdict() == Verdict::Timeout, symptoms.device_fault || symptoms.no_device);
        let accepted_a_failure = attempt.accepted_a_failure(expected.failure);
        let went_badly =
            attempt.verdict().is_failure() || accepted_a_failure || matches!(attempt.verdict(), Verdict::Skipped(_));
        for &card in &observed.cards {
            let is_due = went_badly && health.failed(card);
            // A probe starts a process, which would cost a batch far more than its cases do.
            let is_doubted = is_due || timed_out || has_symptom || (accepted_a_failure && !expected.is_case);
            if is_doubted && !health.was_probed_after(card, observed.until) {
                cards.probe(card);
            } else if accepted_a_failure {
                cards.read_now(&[card]);
            }
            if timed_out && observed.cards.len() == 1 {
                health.timed_out(card, observed.from);
            } else if *attempt.verdict() == Verdict::Pass {
                health.passed(card, observed.until);
            }
        }
        // A batch's process goes on while rlit waits out a reset, so a later case may have run long before it is heard of.
        let from = lease_start.filter(|_| has_symptom).unwrap_or(observed.from);
        let condition = health.during_test(&observed.cards, from, observed.until, went_badly || has_symptom);
        if timed_out {
            self.hung_on.drain(..).for_each(|card| health.acquit(card));
            self.hung_on.extend(observed.cards.iter().filter(|_| condition == Condition::Hanging));
        }
        condition
    }

    /// Notes what the test took, and finds who had the memory that it may have lacked.
    pub fn weigh_memory(
        &mut self,
        ended: &Ended<'_>,
        reservation: &Reservation<'_>,
        observed: &mut Observed,
    ) -> Option<Memory> {
        let Ended { cards, task, attempt, expected } = *ended;
        let is_skipped = matches!(attempt.verdict(), Verdict::Skipped(_));
        let is_short = reservation.has_memory() && attempt.symptoms().out_of_memory;
        if is_short || attempt.symptoms().device_fault {
            cards.widen(reservation.need, observed);
        }
        let pooled = attempt.extra.as_ref().and_then(|extra| extra.pooled);
        observed.peak = observed.peak.max(pooled.map(|pooled| pooled + reservation.process_cost));
        let had_company = observed.had_company();
        let convincing = if expected.is_case { NOISE + NOISE } else { Bytes(reservation.card_size.0 / CROWD) };
        let taken = |observed: &Observed| observed.by_others.evident(reservation.process_cost);
        if is_short && had_company && taken(observed) < convincing {
            cards.look_for_shortage(task, observed, convincing);
        }
        let left = reservation.card_size.saturating_sub(observed.outside);
        let company = match had_company {
            true if taken(observed) > NOISE => Company::Took(taken(observed)),
            true => Company::Took(Bytes::ZERO),
            // With no declaration, running short is how a test shows that it needs more than other programs leave.
            false if reservation.need.memory.is_none() && left < observed.outside => Company::Squeezed,
            false => Company::Nobody,
        };
        if is_short && company == Company::Squeezed {
            self.too_little.get_or_insert(left);
        }
        // A program that was refused its memory has not shown how much it takes.
        let was_denied = is_short && company != Company::Nobody;
        let peak = self.measured.take().and_then(|earlier| earlier.peak).max(observed.peak.filter(|_| !was_denied));
        self.measured = Some(Measurement {
            held: observed.until.saturating_sub(observed.from),
            declared: reservation.need.memory,
            cost: reservation.process_cost,
            peak,
            at_most: observed.at_most.filter(|_| !was_denied),
            crowded: !is_short && !is_skipped && self.too_little.is_none(),
            exhausted: is_short && company == Company::Nobody && observed.load.limit == 1,
            skips_alone: (!is_skipped || !had_company).then_some(is_skipped && expected.is_case),
            cards: cards.used_by(reservation.need, observed),
            ..Measurement::default()
        });
        reservation.has_memory().then_some(Memory { card_size: reservation.card_size, company, peak })
    }
}
