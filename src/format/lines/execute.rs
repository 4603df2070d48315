//! Runs a test's RUN lines, pausing where its lease begins and ends.

use super::folders::Folders;
use super::products::{Inside, Outside};
use super::uses_external_shell;
use super::work::{Commands, Split};
use crate::format::wrapper::trial;
use crate::format::{Context, Execution, LEASE_VARIABLE, Member, Observer, Part, Progress, Work};
use rlit_base::diag::Location;
use rlit_base::dialect::Dialect;
use rlit_device::Device;
use rlit_inputs::Recorder;
use rlit_os::Stop;
use rlit_shell::{self as shell, Command, Ending, Shell};
use rlit_verdict::{Attempt, Extra, Reason, Verdict};
use std::path::Path;
use std::sync::Arc;

impl Work for Commands {
    fn start<'a>(&'a self, context: Context<'a>) -> Box<dyn Execution + 'a> {
        let lines = Lines { commands: self, context, running: None, next: 0, is_mid_line: false, doubt: None };
        Box::new(Lines { doubt: lines.doubt_about_launcher(), ..lines })
    }

    fn against_warmth(&self) -> Option<&'static str> {
        None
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
        for (position, line) in self.lines.iter().enumerate() {
            let (command, remark) = match self.command(position, &run) {
                Some(command) => (command, if line.is_run { "" } else { " (only what changes the shell)" }),
                None => (line.command(&run), " (left out)"),
            };
            text += &format!("# {}{remark}\n{}\n", command.origin, command.text);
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
    /// Why nothing that comes through the backend's launcher can be believed.
    doubt: Option<Arc<str>>,
}

struct Running {
    shell: Shell,
    folders: Folders,
}

impl Execution for Lines<'_> {
    fn advance(&mut self, devices: &[Arc<Device>], observer: &mut dyn Observer) -> Progress {
        let mut running = match self.running.take().map_or_else(|| self.set_up(&self.context), Ok) {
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

    /// Tries the backend's `run` and `emulator`, if the test uses them.
    fn doubt_about_launcher(&self) -> Option<Arc<str>> {
        let instance = self.context.first().instance;
        let target = instance.backend_target().filter(|_| self.marks_device_commands())?;
        let doubt = trial::once(&trial::launcher_of(instance)?, |tree| {
            let Context { members, options, .. } = &self.context;
            let context = Context { members: members.clone(), options, tree, recorder: None, wrapper: Vec::new() };
            let mut shell = self.set_up(&context).ok()?.shell;
            let program = trial::PROGRAM.map(shell::quote).join(" ");
            let command = Command { origin: "trial".into(), text: format!("{} {program}", target.run_prefix(&[])) };
            let ending = match uses_external_shell(&instance.test) {
                true => shell.run_external(&[command], &[]),
                false => shell.run(&command),
            };
            let (status, output, _) = shell.into_parts(&ending);
            matches!(ending, Ending::Success | Ending::Failure(_)).then_some((status, output))
        });
        doubt.filter(|doubt| doubt.holds_for(instance)).map(|doubt| doubt.reason)
    }

    /// Makes the test's folders and its shell. The error is the log of an UNRESOLVED test.
    fn set_up(&self, context: &Context<'_>) -> Result<Running, String> {
        let (Member { instance, job }, options) = (context.first(), context.options);
        let config = instance.test.config();
        let folders = Folders::of_test(instance, &options.temporary)?;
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
            tree: context.tree.clone(),
        });
        context.variables(&[]).iter().for_each(|(name, value)| shell.set_variable(name, value));
        shell.set_out_of_memory_patterns(config.out_of_memory_patterns.clone());
        if !config.host_tools.is_empty() {
            shell.set_host_tools(Arc::new(shell::HostTools::new(config.host_tools.iter().cloned())));
        }
        context.wrap_programs(&mut shell);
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
        if let Some(split) = self.commands.split.as_deref().filter(|_| job.part == Part::Build) {
            return self.build_for_packing(running, split);
        }
        if uses_external_shell(&instance.test) {
            let commands = (0..lines.len()).filter_map(|position| self.command(position, &run, &running.folders));
            let commands: Vec<_> = commands.collect();
            if let Some(may_skip) = &self.commands.may_skip {
                let host_tools = &instance.test.config().host_tools;
                running.shell.set_programs_may_skip(may_skip.include_all_programs(&commands, host_tools));
            }
            return Stage::Ended(running.shell.run_external(&commands, &self.context.options.valgrind), None);
        }
        let last_leased =
            lines.iter().rposition(|line| line.is_run && line.uses_device()).filter(|_| !devices.is_empty());
        for (position, line) in lines.iter().enumerate().skip(self.next) {
            let Some(command) = self.command(position, &run, &running.folders) else { continue };
            self.next = position;
            if line.uses_device() && awaits_lease {
                return Stage::Paused(Progress::WantsDevice);
            }
            if last_leased.is_some_and(|last| position > last) {
                return Stage::Paused(Progress::DoneWithDevice);
            }
            let number = line.line.number;
            running.shell.set_programs_may_skip(self.commands.may_skip.as_ref().is_some_and(|it| it.include(&command)));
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
        }
        Stage::Ended(Ending::Success, None)
    }

    /// `None` if this job runs nothing of the line.
    fn command(&self, position: usize, run: &str, folders: &Folders) -> Option<Command> {
        let test = &self.context.first().instance.test;
        let Command { origin, text } = self.commands.command(position, run)?;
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
        Some(Command { origin, text })
    }

    /// Runs the lines that build under `--mode build-only`, and refuses the test if its files would mislead a later run.
    fn build_for_packing(&self, Running { shell, folders }: &mut Running, split: &Split) -> Stage {
        let (test, lines) = (&self.context.first().instance.test, &self.commands.lines);
        let refuse = |line, cause| Stage::Refused(rlit_script::Error { line, cause }.describe(&test.source_path()));
        if let Some(folder) = &folders.unwritable {
            return refuse(None, format!("{} cannot be written, so nothing could be packed", folder.display()));
        }
        let (named, output) = (&split.halves.named, folders.scratch.parent().unwrap_or(&folders.scratch));
        let outside = Recorder::overlook(self.context.recorder.as_ref(), || Outside::record(named, output));
        let first_run = lines.iter().position(|line| line.uses_device()).unwrap_or(lines.len());
        let command = |position| self.command(position, "", folders);
        for (position, line) in lines.iter().enumerate() {
            let Some(own) = command(position) else { continue };
            let builds_late = line.is_run && position > first_run;
            let before = builds_late.then(|| Inside::record(&split.halves, position, output));
            let (ending, number) = if uses_external_shell(test) {
                // The first lines are one script. Each later build is a script of its own, so that it can be watched.
                let earlier: Vec<_> = if builds_late {
                    (0..position).filter_map(|earlier| self.commands.state(earlier)).collect()
                } else if position + 1 == first_run {
                    (0..position).filter_map(command).collect()
                } else {
                    continue;
                };
                let script = Vec::from_iter(earlier.into_iter().chain([own]));
                (shell.run_external(&script, &self.context.options.valgrind), None)
            } else {
                (shell.run(&own), line.line.number)
            };
            if ending != Ending::Success {
                return Stage::Ended(ending, number);
            }
            if let Some(cause) = before.and_then(|before| before.objection()) {
                return refuse(line.line.number, cause);
            }
        }
        let objection = Recorder::overlook(self.context.recorder.as_ref(), || outside.objection());
        objection.map_or(Stage::Ended(Ending::Success, None), |cause| refuse(None, cause))
    }

    fn conclude(&self, shell: Shell, ending: &Ending, line: Option<u32>) -> Attempt {
        let built = self.commands.built_reason.as_deref().filter(|_| *ending == Ending::Success);
        let Member { instance, job } = self.context.first();
        // Under a Python config, lit's PASS must stand.
        let did_nothing =
            !shell.ran_a_command() && job.part == Part::Whole && instance.test.suite().dialect == Dialect::Toml;
        let verdict = match ending {
            Ending::Success if did_nothing => {
                Verdict::Unsupported("no command ran: every RUN line is empty here".into())
            }
            Ending::Success => built.cloned().map_or(Verdict::Pass, Verdict::Unsupported),
            Ending::Failure(_) | Ending::Updated => Verdict::Fail,
            Ending::Skipped(message) => Verdict::Skipped(Reason { text: message.as_str().into(), line }),
            Ending::Broken => Verdict::Unresolved,
            Ending::Stopped(Stop::TimedOut) => Verdict::Timeout,
            Ending::Stopped(Stop::Cancelled) => Verdict::Skipped("the run was stopped".into()),
        };
        let run_line = || line.map(|line| Location { file: self.context.first().instance.test.source_path(), line });
        let failed_at = verdict.is_failure().then(|| shell.failed_check().or_else(run_line)).flatten();
        let mut symptoms = if verdict == Verdict::Pass { shell.tolerated_symptoms() } else { shell.symptoms() };
        // Without a lease, a pass that speaks of memory has not met a crowded card.
        symptoms.out_of_memory &= verdict != Verdict::Pass || job.devices().is_some();
        let extra = Extra {
            symptoms,
            tolerated_failure: shell.tolerated_a_failure(),
            updated: failed_at.is_some() && *ending == Ending::Updated,
            failed_at,
            built: built.is_some(),
            unproven: self.doubt.clone(),
            ..Extra::default()
        };
        Attempt::new(verdict, shell.into_log(ending)).with_extra(extra)
    }
}
