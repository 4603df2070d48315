//! What becomes of the tests of a task that gets no lease.

use super::{Executor, Underway};
use crate::lease::Basis;
use crate::review::{Reviewer, advice};
use rlit_schedule::Refusal;

impl<'a> Executor<'a> {
    /// The scheduler has given up on the task's lease. The tests that it was too small for are SKIPPED.
    pub fn refuse(&self, underway: &mut Underway<'a>, refusal: Refusal) {
        let Reviewer { tasks, options, cards, results, .. } = &self.reviewer;
        let mut paused = underway.round.take().map(|round| self.give_up(underway, round));
        for mut test in std::mem::take(&mut underway.waiting) {
            let Some((reservation, asked)) = test.entry.reservation.as_deref().zip(test.demand()) else { continue };
            let reason = match refusal {
                _ if test.undecided.is_some() => None,
                Refusal::Lost => {
                    let losses = cards.health.losses(asked.pool);
                    Some(results.findings.lock().fault.insert(losses).clone())
                }
                // Another case of the batch was the large one.
                Refusal::Short { available, .. } if asked.memory <= available && available > Default::default() => None,
                // A rough bound is no reason to skip a test.
                Refusal::Short { .. } if reservation.basis == Basis::Bounded && !test.rerun().alone => {
                    test.ignores_bound = true;
                    None
                }
                Refusal::Short { card, available } => {
                    let basis = test.too_little().map_or(reservation.basis, Basis::MoreThan);
                    let need = advice::need(basis, reservation.process_cost, asked.memory, available);
                    Some(advice::shortage(
                        need,
                        &tasks.devices(test.entry.instance, &[card])[0],
                        available,
                        options.device_wait,
                    ))
                }
            };
            let Some(reason) = reason else {
                underway.waiting.push(test);
                continue;
            };
            let mut attempt = paused.take().unwrap_or_else(|| self.reviewer.not_begun());
            attempt.append(&reason);
            attempt.extra_mut().cut_off = Some(reason.into());
            self.reviewer.finish_without_card(test, attempt);
        }
    }
}
