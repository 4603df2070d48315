//! Which tests a task runs when it begins, and its turn under `-j auto`.

use super::{Executor, Underway};
use crate::review::advice::Advice;
use crate::review::overlap::Admission;
use crate::review::{Pending, Reviewer};
use rlit_base::diag::Level;
use rlit_inputs::overlap::{Setback, Turn};
use rlit_schedule::TaskId;

impl<'a> Executor<'a> {
    /// The task's tests, and its turn if it has to take one. `None` if it does not run in this pass.
    pub(super) fn admit(&self, task: TaskId) -> Option<(Option<Turn>, Vec<Pending<'a>>)> {
        let Reviewer { tasks, options, results, .. } = &self.reviewer;
        let entries = || tasks.entries_to_run(task, |id| results.time_of(id)).into_iter();
        let tests = || Vec::from_iter(entries().map(|entry| Pending::new(entry, options)));
        let Some(overlap) = results.overlap else { return Some((None, tests())) };
        match overlap.admit(task) {
            Admission::Free => Some((None, tests())),
            Admission::NotNow => None,
            Admission::Turn(turn, mut undone) => {
                let mut tests = tests();
                tests.iter_mut().for_each(|test| test.recall(undone.remove(&test.entry.id).unwrap_or_default()));
                if let Some(setback) = turn.setback.as_ref().filter(|it| !matches!(it, Setback::Follows(_))) {
                    let (instance, text) = (tests[0].entry.instance, overlap.explain(setback));
                    results.findings.lock().advice.push(Advice { level: Level::Note, instance, text });
                }
                Some((Some(turn), tests))
            }
        }
    }
}

impl Underway<'_> {
    /// Whether `-j auto` has ended the task, because it must come after another.
    pub(super) fn is_undone(&self) -> bool {
        self.turn.as_ref().is_some_and(Turn::is_undone)
    }
}
