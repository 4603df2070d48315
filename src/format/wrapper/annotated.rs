//! Adds to each attempt's log what its format does not know: its wrapper, and the stacks that were taken at a timeout.

use crate::format::{Execution, Observer, Progress};
use rlit_device::Device;
use rlit_os::Tree;
use rlit_verdict::Attempt;
use std::sync::Arc;

pub struct Annotated<'a> {
    pub execution: Box<dyn Execution + 'a>,
    pub tree: Tree,
    /// From [`super::additions`].
    pub additions: Vec<String>,
}

impl Execution for Annotated<'_> {
    fn advance(&mut self, devices: &[Arc<Device>], observer: &mut dyn Observer) -> Progress {
        self.execution.advance(devices, &mut Annotator { observer, tree: &self.tree, additions: &self.additions })
    }

    fn into_log(self: Box<Self>) -> Vec<u8> {
        self.execution.into_log()
    }
}

struct Annotator<'m> {
    observer: &'m mut dyn Observer,
    tree: &'m Tree,
    additions: &'m [String],
}

impl Annotator<'_> {
    fn annotate(&self, mut attempt: Attempt) -> Attempt {
        if !attempt.output.is_empty() {
            self.additions.iter().for_each(|text| attempt.append(&format!("note: {text}")));
        }
        if let Some(stacks) = attempt.verdict().is_failure().then(|| self.tree.take_inspection()).flatten() {
            attempt.append(&stacks);
        }
        attempt
    }
}

impl Observer for Annotator<'_> {
    fn began(&mut self, member: usize) {
        self.observer.began(member);
    }

    fn ended(&mut self, member: usize, attempt: Attempt) {
        self.observer.ended(member, self.annotate(attempt));
    }

    fn failed_outside(&mut self, path: &str, attempt: Attempt) {
        self.observer.failed_outside(path, self.annotate(attempt));
    }
}
