//! What a process did outside its cases, and what becomes of the cases that it did not get to.

use super::super::adapter::{Conclusion, Mishap};
use super::super::attempt::{Ending, says_no_device};
use super::super::batch::Batch;
use super::{Runner, Watch};
use crate::format::Observer;
use rlit_os::BoundedOutput;
use rlit_verdict::{Attempt, Verdict};

/// Every case that never began gets a copy of the program's output, so the copy is cut to this size.
const SHARED_OUTPUT_LIMIT: usize = 4 << 10;

impl<O: Observer> Runner<'_, O> {
    pub(super) fn conclude(&mut self, watch: &Watch, mut conclusion: Conclusion, ending: Ending) {
        let Batch { program, wanted, .. } = self.batch;
        let mut members: Vec<usize> = watch.members.values().copied().collect();
        members.sort_unstable();
        for &member in &members {
            // Not all the cases of its name got to run. Those that did cannot vouch for the others.
            match self.members[member].copies.take().map(|copies| copies.1) {
                Some(worst) if worst.verdict().is_failure() => self.report(member, worst),
                Some(_) if !watch.died_in_case => {
                    let log = "Several cases have this name, and not all of them ran.\n";
                    self.report(member, Attempt::new(Verdict::Unresolved, log));
                }
                _ => {}
            }
        }
        members.retain(|member| !self.members[*member].is_reported && !watch.unclear.contains(member));
        if let Some(mishap) = conclusion.mishap {
            program.adapter.avoid(mishap);
            if !members.is_empty() && (mishap != Mishap::NoProgressShown || watch.members.len() > 1) {
                if mishap == Mishap::NoProgressShown && ending.status != 0 {
                    let remark = format!("The program failed, and none of its cases did alone.\n{}", ending.describe());
                    self.unexplained = Some(self.outside_attempt(ending.verdict(), &conclusion.output, &remark));
                }
                return;
            }
        }

        // With no device, a tear-down that fails for want of one is excused as the cases are.
        let lacks_device = wanted.iter().any(|it| it.no_device.is_some())
            && conclusion.failures.as_ref().is_some_and(|it| says_no_device(it));
        let has_failure = watch.has_failure || lacks_device;
        let is_explained = watch.died_in_case
            || (has_failure
                && conclusion.failure_statuses.as_ref().map_or(ending.status > 0, |it| it.contains(&ending.status)))
            || conclusion.harmless_status == Some(ending.status)
            || (ending.status == 0 && conclusion.completed);
        let is_doomed = |member: &usize| {
            let name = &program.case(wanted[*member].case).name;
            conclusion.died_in_suite.as_ref().is_some_and(|prefix| name.starts_with(prefix))
        };
        let has_doomed = members.iter().any(is_doomed);
        members.retain(|member| !has_doomed || is_doomed(member));
        // A new process is worth starting only if this one got somewhere and was cut short.
        let is_dead_end = watch.ended == 0 || (conclusion.completed && !watch.died_in_case) || has_doomed;
        // The cases that never began show the failure, unless they are skipped.
        let is_shown_by_cases = is_dead_end && !members.is_empty() && conclusion.skipped_all.is_none();
        if ((conclusion.failures.is_some() && !lacks_device) || !is_explained) && !is_shown_by_cases {
            let remark = format!("The program failed outside its cases.\n{}", ending.describe());
            self.report_outside(ending.verdict(), &conclusion.output, &remark);
        }
        if !is_dead_end {
            return;
        }
        let mut excerpt = BoundedOutput::new(if members.len() > 1 { SHARED_OUTPUT_LIMIT } else { usize::MAX }, None);
        excerpt.push(&conclusion.output);
        conclusion.output = excerpt.finish().text;
        for member in members {
            match self.members[member].unclear.take() {
                Some(first) => self.report_run(member, *first, None),
                None => {
                    let line = program.command_for(&self.command, wanted[member].case);
                    self.report(member, self.judge.never_began(&conclusion, ending, &wanted[member], &line));
                }
            }
        }
    }

    /// The process could not be started.
    pub(super) fn give_up(&mut self, group: &[usize], error: &std::io::Error) {
        if self.batch.is_cancelled() {
            return;
        }
        let log = format!("cannot run {}: {error}\n", self.batch.command.line());
        for &member in group {
            if !self.members[member].is_reported {
                self.report(member, Attempt::new(Verdict::Unresolved, log.clone()));
            }
        }
    }

    /// Shows where the process stood, if it ran out of time in this attempt or before that could begin.
    /// A process may leave a great many cases unbegun, so only the first gets the stacks.
    pub(super) fn add_stacks(&mut self, attempt: &mut Attempt) {
        if let Some(stacks) =
            self.stacks.take_if(|_| matches!(attempt.verdict(), Verdict::Timeout | Verdict::Unresolved))
        {
            attempt.append(&stacks);
        }
    }
}
