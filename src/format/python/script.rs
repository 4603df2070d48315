//! Runs one of a format's scripts in rlit's shell. It can pause before the first command that may use a device.

use super::protocol::ScriptResult;
use crate::config::python::FormatScript;
use crate::format::skipping::{SkippingLines, line_number};
use crate::format::{Context, Member};
use rlit_os::Stop;
use rlit_shell::{self as shell, Command, Ending, HostTools, Shell};
use std::sync::Arc;

/// How much of a command's output is kept where lit keeps all of it. A format may search the log.
const UNCUT_OUTPUT: usize = 64 << 20;

pub struct RunningScript {
    pub shell: Shell,
    commands: Vec<Command>,
    is_external: bool,
    /// The position of the command that comes next, or that ended the script.
    position: usize,
    /// That command has begun, and has paused.
    is_mid_line: bool,
}

impl RunningScript {
    /// `None` if the script is empty or malformed. lit's shell then reports that in its own way.
    pub fn new(script: FormatScript, context: &Context<'_>) -> Option<RunningScript> {
        let (Member { instance, job }, options) = (context.first(), context.options);
        let (config, dialect) = (instance.test.config(), instance.test.suite().dialect);
        let env = Arc::new(script.environment());
        let commands: Vec<_> = script.commands.into_iter().map(|(origin, text)| Command { origin, text }).collect();
        let is_malformed = |command| shell::check_syntax(command, dialect).is_err();
        if commands.is_empty() || (!script.external && commands.iter().any(is_malformed)) {
            return None;
        }
        let mut shell = Shell::new(shell::Options {
            cwd: script.cwd,
            env,
            pipefail: script.pipefail,
            dialect,
            builtin_tools: options.builtin_tools,
            output_limit: options.output_limit.max(if script.cuts_output { 0 } else { UNCUT_OUTPUT }),
            scratch: script.scratch,
            timeout: job.time_limit().map(|limit| limit.as_secs()),
            skip_patterns: config.skip_patterns.clone(),
            update_test: None,
            tree: context.tree.clone(),
        });
        shell.set_out_of_memory_patterns(config.out_of_memory_patterns.clone());
        shell.set_host_tools(Arc::new(HostTools::new(&config.host_tools)));
        if job.devices().is_some() {
            shell.set_all_programs_on_device();
        }
        context.wrap_programs(&mut shell);
        Some(RunningScript { shell, commands, is_external: script.external, position: 0, is_mid_line: false })
    }

    /// Runs the rest of the script. With `pause_for_device`, returns `None` before a command that may use a device.
    pub fn proceed(
        &mut self,
        pause_for_device: bool,
        may_skip: &SkippingLines,
        context: &Context<'_>,
    ) -> Option<Ending> {
        if self.is_external {
            // One bash runs all the lines, so it cannot pause, and cannot treat them differently.
            return (!pause_for_device).then(|| self.run_external(may_skip, context));
        }
        while let Some(command) = self.commands.get(self.position) {
            self.shell.set_programs_may_skip(may_skip.include(command));
            let ending = match (std::mem::take(&mut self.is_mid_line), pause_for_device) {
                (true, _) => Some(self.shell.resume()),
                (false, true) => self.shell.run_until_device(command),
                (false, false) => Some(self.shell.run(command)),
            };
            self.is_mid_line = ending.is_none();
            if ending != Some(Ending::Success) {
                return ending;
            }
            self.position += 1;
        }
        Some(Ending::Success)
    }

    fn run_external(&mut self, may_skip: &SkippingLines, context: &Context<'_>) -> Ending {
        let host_tools = &context.first().instance.test.config().host_tools;
        self.shell.set_programs_may_skip(may_skip.include_all_programs(&self.commands, host_tools));
        self.shell.run_external(&self.commands, &context.options.valgrind)
    }

    /// The number of the RUN line that ended the script early, if that is known.
    pub fn last_line(&self) -> Option<u32> {
        self.commands.get(self.position).filter(|_| !self.is_external).and_then(line_number)
    }

    /// `timeout` is the test's time limit in seconds.
    pub fn into_result(self, ending: &Ending, timeout: u32) -> ScriptResult {
        let (status, stdout, stderr) = self.shell.into_parts(ending);
        let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
        let timeout =
            (*ending == Ending::Stopped(Stop::TimedOut)).then(|| format!("Reached timeout of {timeout} seconds"));
        ScriptResult { stdout: text(stdout), stderr: text(stderr), status, timeout }
    }
}
