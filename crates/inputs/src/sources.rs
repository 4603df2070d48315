//! What the tests of a run have read, for `--watch` and for build archives.

use super::record::{Input, Record};
use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::sync::Arc;

/// By the id of each test that ran or was cached.
pub struct Sources<Id> {
    tests: HashMap<Id, usize>,
    tasks: Vec<TaskSources<Id>>,
    /// Under `--stress`, the tests of which several copies could run at once, given scratch files of their own.
    pub self_contained: HashSet<Id>,
}

/// Of one test, or of the cases that shared a process.
pub struct TaskSources<Id> {
    pub tests: Vec<Id>,
    /// Without those that the tests wrote themselves.
    pub inputs: Arc<[Input]>,
    /// The files that they wrote, as they left them.
    pub outputs: Vec<Input>,
    /// They did more than files can show, such as leaving a server running or talking to one.
    pub is_entangled: bool,
}

impl<Id> Default for Sources<Id> {
    fn default() -> Self {
        Sources { tests: HashMap::new(), tasks: Vec::new(), self_contained: HashSet::new() }
    }
}

impl<Id: Copy + Eq + Hash> Sources<Id> {
    pub fn add(&mut self, tests: impl IntoIterator<Item = Id>, inputs: Vec<Input>, record: &Record) {
        let tests = Vec::from_iter(tests);
        self.tests.extend(tests.iter().map(|test| (*test, self.tasks.len())));
        let (outputs, is_entangled) = (record.outputs.clone(), record.objection_to_storing().is_some());
        self.tasks.push(TaskSources { tests, inputs: inputs.into(), outputs, is_entangled });
    }

    pub fn get(&self, test: &Id) -> Option<&Arc<[Input]>> {
        self.tests.get(test).map(|task| &self.tasks[*task].inputs)
    }

    pub fn tasks(&self) -> &[TaskSources<Id>] {
        &self.tasks
    }
}
