//! A test that has begun and has no verdict yet: its current attempt, and what its leases have shown.

use super::advice;
use super::books::{NOISE, Tenure};
use super::cards::Cards;
use super::driver::Driver;
use super::execute::{Execution, Progress};
use super::history::Sighting;
use super::layout::Claim;
use super::trial::{Excuse, Trial};
use crate::os::Tree;
use crate::outcome::{Attempt, Verdict};
use crate::schedule::Demand;
use crate::units::Bytes;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

struct Underway<'a> {
    execution: Execution<'a>,
    started: Duration,
    worker: usize,
}

pub struct Active<'a> {
    pub task: usize,
    pub trial: Trial,
    /// What it asks for at its next lease.
    pub demand: Option<Demand>,
    /// This and the next three belong to the current attempt.
    pub tree: Tree,
    underway: Option<Underway<'a>>,
    pub tenure: Option<Tenure>,
    pub leftovers: Vec<String>,
    pub seen: Option<Sighting>,
    /// What other programs left of its card when it ran out of memory there.
    pub too_little: Option<Bytes>,
    /// The cards that it left after a timeout.
    hung_on: Vec<usize>,
}

/// A panic in a stage is that test's fault alone.
fn contained(stage: impl FnOnce() -> Progress) -> Progress {
    catch_unwind(AssertUnwindSafe(stage)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied());
        let log = format!("internal error in rlit: {}\n", text.unwrap_or("a panic"));
        Progress::Finished(Attempt::new(Verdict::Unresolved, log))
    })
}

fn lacked_memory(attempt: &Attempt) -> bool {
    match &attempt.verdict {
        Verdict::Fail | Verdict::XFail => advice::mentions(attempt, crate::symptom::mentions_out_of_memory),
        // A test that looks at free memory first may skip itself because of ours. "No managed memory" is not that.
        Verdict::Skipped(reason) => {
            let text = reason.text.to_lowercase();
            let amounts = ["enough", "insufficient", "free", "out of"];
            text.contains("memory") && amounts.iter().any(|word| text.contains(word))
        }
        _ => false,
    }
}

impl<'a> Active<'a> {
    pub fn new(driver: &Driver<'a>, task: usize) -> Active<'a> {
        let entry = &driver.layout.entries[task];
        Active {
            task,
            trial: Trial::new(entry.job, driver.options),
            demand: entry.claim.as_ref().map(|claim| claim.demand),
            tree: Tree::default(),
            underway: None,
            tenure: None,
            leftovers: Vec::new(),
            seen: None,
            too_little: None,
            hung_on: Vec::new(),
        }
    }

    /// Runs the next stage of the attempt, or the first of a new one.
    pub fn advance(&mut self, driver: &Driver<'a>, cards: &[usize], worker: usize) -> Progress {
        let entry = &driver.layout.entries[self.task];
        let options = &driver.options.execute;
        let underway = self.underway.get_or_insert_with(|| Underway {
            execution: Execution::new(entry.instance, entry.job, options, self.tree.clone()),
            started: driver.now(),
            worker,
        });
        let devices = driver.layout.devices(entry, cards);
        let stage = || contained(|| underway.execution.advance(&devices));
        let mut progress = driver.halt.over(worker, &self.tree, stage);
        if let Progress::Finished(attempt) = &mut progress {
            (attempt.started, attempt.worker) = (underway.started, underway.worker as u32);
            self.underway = None;
        }
        progress
    }

    /// Ends the attempt's processes, and says whether some would not die.
    pub fn end_tree(&mut self) -> bool {
        let left = self.tree.end();
        for line in advice::leftovers(&left) {
            if !self.leftovers.contains(&line) {
                self.leftovers.push(line);
            }
        }
        !left.unkillable.is_empty()
    }

    /// Ends an attempt that is paused or has not begun.
    pub fn give_up(&mut self, verdict: Verdict, now: Duration) -> Attempt {
        self.end_tree();
        let reason = verdict.reason().map(|reason| reason.text.clone());
        let (mut attempt, started, worker) = match self.underway.take() {
            Some(was) => (was.execution.abandon(verdict), was.started, was.worker),
            None => (Attempt::new(verdict, ""), now, 0),
        };
        (attempt.started, attempt.worker) = (started, worker as u32);
        advice::append(&mut attempt, &reason.unwrap_or_default());
        attempt
    }

    /// Whether the attempt failed on a card that is now out of use.
    pub fn blames_card(&mut self, cards: &Cards, attempt: &mut Attempt, tenure: &Tenure) -> bool {
        let out = cards.health.blames_card(attempt, tenure, &cards.monitor);
        if attempt.verdict == Verdict::Timeout {
            for card in self.hung_on.drain(..) {
                cards.health.acquit(card);
            }
            self.hung_on.extend(tenure.cards.iter().filter(|_| out));
        }
        if out {
            advice::append(attempt, "note: its device has been taken out of use");
        }
        out
    }

    /// Notes what the lease showed, and finds whether others took the memory that the attempt lacked.
    pub fn weigh_memory(&mut self, claim: &Claim<'_>, attempt: &mut Attempt, tenure: &Tenure) -> Option<Excuse> {
        let short = claim.has_memory() && lacked_memory(attempt);
        let shared = tenure.intruded || !tenure.neighbours.is_empty();
        // With no declaration, failing is how a test shows that it needs more than other programs leave.
        let left = claim.total.saturating_sub(tenure.outside);
        let squeezed = claim.need.memory.is_none() && left < tenure.outside;
        let exhausted = short && !shared && !squeezed && tenure.load.limit == 1;
        let seen = self.seen.get_or_insert_default();
        *seen = Sighting {
            held: tenure.until.saturating_sub(tenure.from),
            declared: claim.need.memory,
            cost: claim.cost,
            peak: seen.peak.max(tenure.peak),
            at_most: tenure.at_most,
            crowded: self.trial.alone && !short && self.too_little.is_none(),
            exhausted,
            failed: false,
        };
        if exhausted && self.trial.alone {
            let note = "note: it ran out of memory alone too, so other tests are not the cause";
            advice::append(attempt, note);
        }
        if short && !shared && squeezed && attempt.verdict == Verdict::Fail {
            self.too_little = Some(left);
            return Some(Excuse::Squeezed);
        }
        (short && shared).then_some(Excuse::Crowded)
    }

    /// What the next attempt asks for.
    pub fn next_demand(&self, claim: &Claim<'_>) -> Demand {
        match self.too_little {
            Some(had) => Demand { memory: (had + NOISE).min(claim.total), ..claim.alone() },
            None if self.trial.alone => claim.alone(),
            None => claim.demand,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_is_unresolved_with_its_message() {
        let Progress::Finished(attempt) = contained(|| panic!("{} went wrong", "this".to_owned())) else {
            panic!("it did not finish");
        };
        assert_eq!(attempt.verdict, Verdict::Unresolved);
        assert!(attempt.output.ends_with(b"this went wrong\n"));
    }

    #[test]
    fn only_a_skip_about_an_amount_is_a_lack_of_memory() {
        let lacks = |text: &str| lacked_memory(&Attempt::new(Verdict::Skipped(text.into()), ""));
        assert!(lacks("Not enough device memory") && lacks("needs 8 GiB of memory; 1 GiB is free"));
        assert!(!lacks("no managed memory") && !lacks("not enough devices"));
    }
}
