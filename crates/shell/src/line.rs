//! Runs one line of the internal shell, pipeline by pipeline. A line can pause before it uses a device.

use super::builtins::Builtin;
use super::call::Call;
use super::read::syntax::{self, Joint, Simple};
use super::stage::Stage;
use super::{Abort, Command, Ending, Shell};
use rlit_base::dialect::Dialect;

/// A line that is under way.
pub struct Remainder {
    /// The pipelines that are still to come.
    pipelines: std::vec::IntoIter<(Joint, Vec<Simple>)>,
    /// The status of the last pipeline that ran.
    status: i32,
}

impl Shell {
    /// Runs one line in the internal shell.
    pub fn run(&mut self, command: &Command) -> Ending {
        self.begin(command).unwrap_or_else(|| self.resume())
    }

    /// Runs a line up to its first pipeline that may use a device, and returns `None` if it has paused there.
    /// Nothing is running then, and [`Shell::resume`] runs the rest.
    pub fn run_until_device(&mut self, command: &Command) -> Option<Ending> {
        self.begin(command).or_else(|| self.proceed(true))
    }

    /// Runs the rest of the line that has paused.
    pub fn resume(&mut self) -> Ending {
        self.proceed(false).expect("a line pauses only when asked to")
    }

    /// Makes `command` the line that is under way. Returns an ending if it cannot run at all.
    fn begin(&mut self, command: &Command) -> Option<Ending> {
        self.accept_last_failure();
        let line = match syntax::parse(&command.text, self.options.dialect) {
            Ok(line) => line,
            Err(cause) => {
                self.log.syntax_error(command, &cause);
                return Some(Ending::Failure(1));
            }
        };
        self.log.line(command);
        if line.iter().any(|(joint, _)| *joint == Joint::Background) {
            let cause = "the internal shell cannot run a command in the background; use sh -c '... &'";
            return Some(self.abort(Abort::Broken(cause.into())));
        }
        self.paused = Some(Remainder { pipelines: line.into_iter(), status: 0 });
        None
    }

    fn proceed(&mut self, pause_for_device: bool) -> Option<Ending> {
        let mut line = self.paused.take().expect("a line is under way");
        while let Some((joint, pipeline)) = line.pipelines.as_slice().first() {
            let runs = match joint {
                Joint::And => line.status == 0,
                Joint::Or => line.status != 0,
                Joint::Then | Joint::Background => true,
            };
            if runs && self.options.tree.stopped().is_none() {
                let needs_device = |command: &Simple| self.oversight.host_tools.needs_device(&command.texts());
                if pause_for_device && pipeline.iter().any(needs_device) {
                    self.paused = Some(line);
                    return None;
                }
                match self.run_pipeline(pipeline) {
                    Ok(status) => line.status = status,
                    Err(abort) => return Some(self.abort(abort)),
                }
            }
            line.pipelines.next();
        }
        Some(self.conclude(line.status))
    }

    fn run_pipeline(&mut self, commands: &[Simple]) -> Result<i32, Abort> {
        self.accept_last_failure();
        self.ran_a_command = true;
        let mut stages = Vec::new();
        for command in commands {
            let mut plan = || {
                let call = Call::new(command, self)?;
                if call.words.is_empty() && !call.under_run && self.options.dialect != Dialect::Toml {
                    return self.run_bare_env_as_lit(&call, commands.len() > 1).map(Some);
                }
                if let Some(builtin) = Builtin::of(&call, commands.len() > 1, self.options.dialect)? {
                    return self.run_builtin(builtin, &call).map(Some);
                }
                stages.push(Stage::new(call, stages.len(), commands.len(), self)?);
                Ok(None)
            };
            match plan() {
                Ok(None) => {}
                Ok(Some(status)) => return Ok(status),
                Err(abort) => return Err(self.blame(command, abort)),
            }
        }
        self.run_stages(stages)
    }
}
