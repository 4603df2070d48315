//! Which tasks must end before which.

use super::Options;
use super::batches::Unsplit;
use super::{Task, Tasks};
use crate::format::ctest::NodeId;
use indexmap::IndexSet;
use rlit_schedule::TaskId;
use std::collections::HashMap;

impl Tasks<'_> {
    /// Has each task wait for those of the CTest entries that it depends on.
    pub(super) fn order_by_dependencies(&mut self) {
        let graph = &self.graph;
        let mut tasks_of: HashMap<NodeId, IndexSet<TaskId>> = HashMap::new();
        for task in self.ids() {
            for node in self.entries(task).iter().filter_map(|entry| graph.node_of(entry.instance)) {
                tasks_of.entry(node).or_default().insert(task);
            }
        }
        // An entry that does not run, such as a disabled one, still stands between those before and after it.
        for node in graph.nodes().filter(|&node| graph.links(node).is_awaited && graph.awaited(node).next().is_some()) {
            tasks_of.entry(node).or_insert_with(|| {
                self.list.push(Task::Tests(0..0));
                [TaskId(self.list.len() - 1)].into()
            });
        }
        for (&node, tasks) in tasks_of.iter().filter(|(node, _)| !graph.links(**node).after.is_empty()) {
            let earlier = || graph.awaited(node).filter_map(|(earlier, _)| tasks_of.get(&earlier)).flatten();
            tasks.iter().for_each(|&task| self.after.entry(task).or_default().extend(earlier()));
        }
    }

    /// Has the tasks of the serial trees run one after another, and likewise those of each program that is not split.
    pub(super) fn line_up(&mut self, options: &Options) {
        let unsplit = Unsplit::of(&self.entries, options.splits_programs);
        let mut lines: HashMap<_, Vec<_>> = HashMap::new();
        for task in self.ids() {
            let (Task::Tests(places), Some(first)) = (&self.list[task], self.entries(task).first()) else { continue };
            if self.place(task).is_some() {
                continue;
            } else if first.is_serial() {
                lines.entry(None).or_default().push((None, places.start, task));
            } else if let Some(program) = unsplit.program_of(first) {
                let case = first.instance.test.format.case_id().filter(|_| options.reorder);
                lines.entry(Some(program)).or_default().push((case, places.start, task));
            }
        }
        for mut line in lines.into_values() {
            line.sort_unstable();
            line.windows(2).for_each(|pair| self.after.entry(pair[1].2).or_default().push(pair[0].2));
        }
    }
}
