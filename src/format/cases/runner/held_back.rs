//! Recovers the output that a framework was holding back when its process died.

use super::super::adapter::CaseRun;
use super::super::attempt::Ending;
use super::{Runner, START_COSTS_ALLOWED};
use crate::format::Observer;
use rlit_os::BoundedOutput;
use std::time::Duration;

/// A case that hung is given only this long, beyond its start, to print again what it had printed.
const TIME_TO_PRINT: Duration = Duration::from_secs(1);

impl<O: Observer> Runner<'_, O> {
    /// Runs the case of an unfinished `run` once more, with its output shown at once. If the process ends as the first
    /// did, the output becomes the run's. Otherwise it is returned, for the log alone.
    pub(super) fn recover_output(&self, member: usize, run: &mut CaseRun, ending: Ending) -> Vec<u8> {
        let (program, wanted, context) = (self.batch.program, &self.batch.wanted[member], self.batch.context);
        let Some(flags) = program.adapter.flags_to_show_output().filter(|_| !self.batch.is_cancelled()) else {
            return Vec::new();
        };
        let command =
            self.command.clone().with(flags).with(program.adapter.arguments_for(&program.listing, wanted.case));
        let to_start = program.start_cost * START_COSTS_ALLOWED;
        let limit = ending.exceeded.map(|limit| limit.min(TIME_TO_PRINT)).or(wanted.time_limit);
        context.tree.end();
        self.start_clock(limit.map(|limit| limit + to_start));
        let sink = BoundedOutput::new(context.options.output_limit, None);
        let inspector = context.tree.set_inspector(None);
        let ran = context.tree.run_into(&command.argv, &command.env, command.cwd.as_deref(), [sink]);
        context.tree.set_inspector(inspector);
        let Ok((status, sinks)) = ran else { return Vec::new() };
        let output = sinks.into_iter().flat_map(|sink| sink.finish().text);
        if status == ending.status {
            run.output.extend(b"The case was run again, to show its std::cout and std::cerr:\n");
            run.output.extend(output);
            return Vec::new();
        }
        let heading = "Its std::cout and std::cerr were lost. It did not end so when it was run again, and printed:\n";
        heading.bytes().chain(output).collect()
    }
}
