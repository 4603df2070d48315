//! Runs a test's RUN lines, pausing where its lease begins and ends.

use super::folders::{self, Folders};
use super::uses_external_shell;
use super::work::{Commands, PlannedLine};
use crate::device::Device;
use crate::diag::Location;
use crate::format::{Context, Execution, LEASE_VARIABLE, Member, Observer, Progress, Work};
use crate::os::Stop;
use crate::outcome::{Attempt, Reason, Verdict};
use crate::shell::{self, Command, Ending, Shell};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

impl Work for Commands {
    fn start<'a>(&'a self, context: Context<'a>) -> Box<dyn Execution + 'a> {
        Box::new(Lines { commands: self, context, running: None, next: 0, is_mid_line: false })
    }

    fn commands(&self, member: Member<'_>, devices: &[Arc<Device>]) -> String {
        let run = member.instance.target.as_ref().map(|target| target.run_prefix(devices)).unwrap_or_default();
        let folder = member.instance.test.exec_path().with_file_name("");
        let scratch_folder = member.instance.scratch().with_file_name("");
        let word = |path: &Path| shell::quote(&path.to_string_lossy()).into_owned();
        let verdict =
            self.built_reason.as_ref().map(|it| format!("# verdict: UNSUPPORTED if it builds: {}\n", it.text));
        let mut text =
            verdict.unwrap_or_default() + &format!("mkdir -p {} && cd {}\n", word(&scratch_folder), word(&folder));
        for line in &self.lines {
            let command = line.command(&run);
            text +=
                &format!("# {}{}\n{}\n", command.origin, if line.is_run { "" } else { " (left out)" }, command.text);
        }
        text
    }
}

struct Lines<'a> {
    commands: &'a Commands,
    context: Context<'a>,
    /// Set up by the first stage.
    running: Option<Running>,
    /// The position of the line that comes next.
    next: usize,
    /// That line has begun, and paused before a command that needs the lease.
    is_mid_line: bool,
}

struct Running {
    shell: Shell,
    folders: Folders,
}

impl Execution for Lines<'_> {
    fn advance(&mut self, devices: &[Arc<Device>], observer: &mut dyn Observer) -> Progress {
        let mut running = match self.running.take().map_or_else(|| self.set_up(), Ok) {
            Ok(running) => running,
            Err(log) => {
                observer.ended(0, Attempt::new(Verdict::Unresolved, log));
                return Progress::Finished;
            }
        };
        let attempt = match self.run_stage(&mut running, devices) {
            Stage::Paused(progress) => {
                self.running = Some(running);
                return progress;
            }
            Stage::Ended(ending, line) => self.conclude(running.shell, &ending, line),
            Stage::Refused(log) => Attempt::new(Verdict::Unresolved, log),
        };
        observer.ended(0, attempt);
        Progress::Finished
    }

    fn into_log(self: Box<Self>) -> Vec<u8> {
        self.running.map(|running| running.shell.into_log(&Ending::Success)).unwrap_or_default()
    }
}

/// How a stage ended.
enum Stage {
    Paused(Progress),
    /// With the number of the line that ended the test early.
    Ended(Ending, Option<u32>),
    /// The test is UNRESOLVED, with this log.
    Refused(String),
}

impl Lines<'_> {
    /// Whether `%{run}` marks the commands that use the device. It then pins those alone.
    fn marks_device_commands(&self) -> bool {
        self.commands.lines.iter().any(|line| line.is_run && line.uses_device())
    }

    /// Makes the test's folders and its shell. The error is the log of an UNRESOLVED test.
    fn set_up(&self) -> Result<Running, String> {
        let (Member { instance, job }, options) = (self.context.first(), self.context.options);
        let config = instance.test.config();
        let folders = Folders::create(instance, &options.temporary)?;
        if self.commands.is_packed {
            folders::clear_products(&folders.scratch)
                .map_err(|error| format!("cannot clear {}.tmp: {error}", folders.scratch.display()))?;
        }
        let mut shell = Shell::new(shell::Options {
            cwd: folders.cwd.clone(),
            env: config.env.clone(),
            pipefail: config.pipefail,
            dialect: instance.test.suite().dialect,
            builtin_tools: options.builtin_tools,
            output_limit: options.output_limit,
            scratch: folders.scratch.clone(),
            timeout: job.time_limit().map(|limit| limit.as_secs()),
            skip_patterns: config.skip_patterns.clone(),
            update_test: options.update_tests.then(|| instance.test.source_path()),
            tree: self.context.tree.clone(),
        });
        self.context.variables(&[]).iter().for_each(|(name, value)| shell.set_variable(name, value));
        shell.set_out_of_memory_patterns(config.out_of_memory_patterns.clone());
        if !config.host_tools.is_empty() {
            shell.set_host_tools(Arc::new(shell::HostTools::new(config.host_tools.iter().cloned())));
        }
        if job.devices().is_some() && !self.marks_device_commands() {
            shell.set_all_programs_on_device();
        }
        Ok(Running { shell, folders })
    }

    fn run_stage(&mut self, running: &mut Running, devices: &[Arc<Device>]) -> Stage {
        let Member { instance, job } = self.context.first();
        let target = instance.backend_target();
        let run = target.map(|target| target.run_prefix(devices)).unwrap_or_default();
        let is_marked = self.marks_device_commands();
        if job.devices().is_some() {
            // An rlit that the test starts is inside the lease only while there is one.
            running.shell.set_variable(LEASE_VARIABLE, "");
            let pinning = if is_marked { vec![self.context.lease_variable()] } else { self.context.variables(devices) };
            pinning
                .iter()
                .filter(|_| !devices.is_empty())
                .for_each(|(name, value)| running.shell.set_variable(name, value));
        }
        let awaits_lease = job.devices().is_some() && devices.is_empty();
        let lines = &self.commands.lines;
        if uses_external_shell(&instance.test) {
            let positions = (0..lines.len()).filter(|&position| lines[position].is_run);
            let commands: Vec<_> = positions.map(|position| self.command(position, &run, &running.folders)).collect();
            return Stage::Ended(running.shell.run_external(&commands, &self.context.options.valgrind), None);
        }
        let last_leased =
            lines.iter().rposition(|line| line.is_run && line.uses_device()).filter(|_| !devices.is_empty());
        let first_run = lines.iter().position(|line| line.uses_device()).unwrap_or(lines.len());
        for (position, line) in lines.iter().enumerate().skip(self.next).filter(|(_, line)| line.is_run) {
            self.next = position;
            if line.uses_device() && awaits_lease {
                return Stage::Paused(Progress::WantsDevice);
            }
            if last_leased.is_some_and(|last| position > last) {
                return Stage::Paused(Progress::DoneWithDevice);
            }
            let number = line.line.number;
            let builds_late = self.commands.is_packed && position > first_run;
            let before = builds_late.then(|| folders::stamps(&running.folders.scratch));
            let command = self.command(position, &run, &running.folders);
            let ending = if std::mem::take(&mut self.is_mid_line) {
                running.shell.resume()
            } else if awaits_lease && !is_marked {
                let Some(ending) = running.shell.run_until_device(&command) else {
                    self.is_mid_line = true;
                    return Stage::Paused(Progress::WantsDevice);
                };
                ending
            } else {
                running.shell.run(&command)
            };
            if ending != Ending::Success {
                return Stage::Ended(ending, number);
            }
            if let Some(log) = before.and_then(|before| self.overwritten(&before, &running.folders.scratch, number)) {
                return Stage::Refused(log);
            }
        }
        Stage::Ended(Ending::Success, None)
    }

    fn command(&self, position: usize, run: &str, folders: &Folders) -> Command {
        let test = &self.context.first().instance.test;
        let Command { origin, text } = self.commands.lines[position].command(run);
        let mut text = folders.relocate(text);
        if test.config().per_test_coverage {
            let stem = Path::new(&*test.path).file_stem().unwrap_or_default().to_string_lossy();
            let profile = match test.suite().dialect.since(23) {
                true => format!("LLVM_PROFILE_FILE={}-%p-%m{position}.profraw", test.path.replace('/', "_")),
                false => format!("LLVM_PROFILE_FILE={stem}{position}.profraw"),
            };
            let needs_quotes = profile.contains([' ', '\'', '"', ';', '&', '|']);
            let word = if needs_quotes { shell::quote(&profile) } else { (&profile).into() };
            text = format!("export {word}{}{text}", if text.is_empty() { "" } else { "; " });
        }
        Command { origin, text }
    }

    /// A run-only run would give the first `%{run}` line the second build's file, and could pass wrongly.
    fn overwritten(&self, before: &BTreeMap<PathBuf, SystemTime>, scratch: &Path, line: Option<u32>) -> Option<String> {
        let after = folders::stamps(scratch);
        let (file, _) = before.iter().find(|(file, stamp)| after.get(*file) != Some(stamp))?;
        let cause = format!(
            "this line builds over {}, which an earlier %{{run}} line may need; give each build its own output to use --mode",
            file.display()
        );
        Some(crate::script::Error { line, cause }.describe(&self.context.first().instance.test.source_path()))
    }

    fn conclude(&self, shell: Shell, ending: &Ending, line: Option<u32>) -> Attempt {
        let built = self.commands.built_reason.as_deref().filter(|_| *ending == Ending::Success);
        let verdict = match ending {
            Ending::Success => built.cloned().map_or(Verdict::Pass, Verdict::Unsupported),
            Ending::Failure(_) | Ending::Updated => Verdict::Fail,
            Ending::Skipped(message) => Verdict::Skipped(Reason { text: message.as_str().into(), line }),
            Ending::Broken => Verdict::Unresolved,
            Ending::Stopped(Stop::TimedOut) => Verdict::Timeout,
            Ending::Stopped(Stop::Cancelled) => Verdict::Skipped("the run was stopped".into()),
        };
        let run_line = || line.map(|line| Location { file: self.context.first().instance.test.source_path(), line });
        let failed_at = verdict.is_failure().then(|| shell.failed_check().or_else(run_line)).flatten();
        let tolerated_failure = shell.tolerated_a_failure();
        let symptoms = if verdict == Verdict::Pass { shell.tolerated_symptoms() } else { shell.symptoms() };
        let mut attempt = Attempt::new(verdict, shell.into_log(ending));
        if symptoms.any() || tolerated_failure {
            (attempt.extra_mut().symptoms, attempt.extra_mut().tolerated_failure) = (symptoms, tolerated_failure);
        }
        if failed_at.is_some() {
            attempt.extra_mut().failed_at = failed_at;
            attempt.extra_mut().updated = *ending == Ending::Updated;
        }
        if built.is_some() {
            attempt.extra_mut().built = true;
        }
        attempt
    }
}
