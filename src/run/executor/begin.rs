//! How a task begins: its `setup`, the tests that need not or cannot run, and its turn under `-j auto`.

use super::{Executor, Underway};
use crate::format::ctest::FAILED_FIXTURE;
use crate::review::advice::Advice;
use crate::review::overlap::Admission;
use crate::review::{Pending, Reviewer};
use crate::tasks::Task;
use rlit_base::diag::Level;
use rlit_inputs::overlap::{Setback, Turn};
use rlit_os::Tree;
use rlit_schedule::{TaskId, WorkerId};

impl<'a> Executor<'a> {
    /// Starts a task. A `setup` runs here and now, and tests whose set-up has failed get their verdict.
    pub fn begin(&self, task: TaskId, worker: WorkerId) -> Underway<'a> {
        let Reviewer { tasks, options, results, .. } = &self.reviewer;
        let Some((turn, mut waiting)) = self.admit(task) else {
            return Underway { task, waiting: Vec::new(), round: None, recording: None, turn: None };
        };
        if let Task::SetUp(position) = tasks.list[task] {
            let tree = Tree::default();
            self.stop.cancelling(worker, &tree, || tasks.set_ups.set_up(position as usize, &tree, &options.execute));
        }
        if let Some(first) = waiting.first().map(|test| test.entry) {
            results.catch_up(first.id);
            let failed =
                tasks.dependencies(first.instance).find(|&(id, must_pass)| must_pass && results.has_failed(id));
            let failed =
                failed.map(|(id, _)| format!("{FAILED_FIXTURE} {}, which failed.\n", tasks.instances[id.0].name()));
            if let Some(log) = tasks.set_ups.failure_for(first.instance).or(failed.as_deref()) {
                waiting.drain(..).for_each(|test| self.reviewer.finish_without_running(test, log));
            }
        }
        let recording = self.reviewer.observing.and_then(|observing| {
            waiting.retain(|test| {
                let cached = observing.cached_result(test.entry.id, test.entry.member(), turn.as_ref());
                cached.map(|result| results.finish(test.entry.id, result)).is_none()
            });
            Some(observing.record(waiting.first()?.entry.instance))
        });
        Underway { task, waiting, round: None, recording, turn }
    }

    /// The task's tests, and its turn if it has to take one. `None` if it does not run in this pass.
    fn admit(&self, task: TaskId) -> Option<(Option<Turn>, Vec<Pending<'a>>)> {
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
