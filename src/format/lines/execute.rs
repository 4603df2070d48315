//! Runs a test's RUN lines, pausing where its lease begins and ends.

use super::folders::{self, Folders};
use super::{Progress, Setting};
use crate::config::Format;
use crate::device::Device;
use crate::diag::Location;
use crate::os::Stop;
use crate::outcome::{Attempt, Reason, Verdict};
use crate::plan::Mode;
use crate::script::Line;
use crate::shell::{self, Command, Ending, Shell};
use std::path::PathBuf;
use std::sync::Arc;

pub(super) struct Lines {
    shell: Shell,
    scratch: PathBuf,
    lines: Vec<Line>,
    next: usize,
    /// From here on, a line compiles after a `%{run}` line that a build-only run leaves out.
    late_from: usize,
}

impl Lines {
    /// Expands and checks every line before any runs. The error is the log of an UNRESOLVED test.
    pub fn prepare(setting: &Setting<'_>, devices: &[Arc<Device>]) -> Result<Box<Lines>, String> {
        let Setting { instance, job, options, tree } = setting;
        let (config, planner) = (instance.test.config(), &options.planner);
        let Folders { cwd, scratch } = Folders::create(instance, &options.temporary)?;
        let mut lines = planner.lines(instance, scratch.clone())?;
        let dialect = instance.test.suite().dialect;
        if !is_external(setting) {
            let check = |line: &Line| {
                shell::check_syntax(&Command { origin: line.origin.clone(), text: line.text("env") }, dialect)
            };
            lines.iter().try_for_each(check)?;
        }
        let mut late_from = lines.len();
        if job.build_only.is_some() && planner.options.mode == Mode::BuildOnly {
            late_from = lines.iter().position(Line::runs).unwrap_or(late_from);
            folders::clear_products(&scratch)
                .map_err(|error| format!("cannot clear {}.tmp: {error}", scratch.display()))?;
        }
        if job.build_only.is_some() || job.prebuilt {
            let mut is_run = planner.is_run(job, &lines).into_iter();
            lines.retain(|_| is_run.next() == Some(true));
        }
        let mut shell = Shell::new(shell::Options {
            cwd,
            env: config.env.clone(),
            pipefail: config.pipefail,
            dialect,
            builtin_tools: planner.options.builtin_tools,
            output_limit: options.output_limit,
            scratch: scratch.clone(),
            timeout: setting.timeout(),
            skip_patterns: config.skip_patterns.clone(),
            update_test: options.update_tests.then(|| instance.test.source_path()),
            tree: tree.clone(),
        });
        let pinned = if lines.iter().any(Line::runs) { &[] } else { devices };
        setting.variables(pinned).iter().for_each(|(name, value)| shell.set_variable(name, value));
        Ok(Box::new(Lines { shell, scratch, lines, next: 0, late_from }))
    }

    /// Runs one stage. Hands itself back if it paused.
    pub fn run(mut self: Box<Self>, setting: &Setting<'_>, devices: &[Arc<Device>]) -> (Progress, Option<Box<Lines>>) {
        let target = setting.instance.target.as_ref().filter(|_| setting.instance.named);
        let run = target.map(|target| target.run_prefix(devices)).unwrap_or_default();
        if is_external(setting) {
            let commands: Vec<_> =
                (0..self.lines.len()).map(|position| self.command(position, &run, setting)).collect();
            let ending = self.shell.run_external(&commands, &setting.options.wrapper);
            return (Progress::Finished(self.finish(&ending, None, setting)), None);
        }
        let last_run = self.lines.iter().rposition(Line::runs).filter(|_| !devices.is_empty());
        while let Some(line) = self.lines.get(self.next) {
            if line.runs() && setting.job.lease.is_some() && devices.is_empty() {
                return (Progress::WantsDevice, Some(self));
            }
            if last_run.is_some_and(|last| self.next > last) {
                return (Progress::DoneWithDevice, Some(self));
            }
            let number = line.number;
            let before = (self.next >= self.late_from).then(|| folders::stamps(&self.scratch));
            let ending = self.shell.run(&self.command(self.next, &run, setting));
            if ending != Ending::Success {
                return (Progress::Finished(self.finish(&ending, number, setting)), None);
            }
            if let Some(log) = before.and_then(|before| self.overwritten(&before, number, setting)) {
                return (Progress::Finished(Attempt::new(Verdict::Unresolved, log)), None);
            }
            self.next += 1;
        }
        (Progress::Finished(self.finish(&Ending::Success, None, setting)), None)
    }

    fn command(&self, position: usize, run: &str, setting: &Setting<'_>) -> Command {
        let (line, test) = (&self.lines[position], &setting.instance.test);
        let mut text = line.text(run);
        if test.config().per_test_coverage {
            let stem = std::path::Path::new(&*test.path).file_stem().unwrap_or_default().to_string_lossy();
            let profile = match test.suite().dialect.since(23) {
                true => format!("LLVM_PROFILE_FILE={}-%p-%m{position}.profraw", test.path.replace('/', "_")),
                false => format!("LLVM_PROFILE_FILE={stem}{position}.profraw"),
            };
            let word = if profile.contains([' ', '\'', '"', ';', '&', '|']) {
                shell::quote(&profile)
            } else {
                (&profile).into()
            };
            text = format!("export {word}{}{text}", if text.is_empty() { "" } else { "; " });
        }
        Command { origin: line.origin.clone(), text }
    }

    /// A run-only run would give the first `%{run}` line the second build's file, and could pass wrongly.
    fn overwritten(
        &self,
        before: &std::collections::BTreeMap<PathBuf, std::time::SystemTime>,
        line: Option<u32>,
        setting: &Setting<'_>,
    ) -> Option<String> {
        let after = folders::stamps(&self.scratch);
        let (file, _) = before.iter().find(|(file, stamp)| after.get(*file) != Some(stamp))?;
        let cause = format!(
            "this line builds over {}, which an earlier %{{run}} line may need; give each build its own output to use --mode",
            file.display()
        );
        Some(crate::script::Error { line, cause }.describe(&setting.instance.test.source_path()))
    }

    fn finish(self, ending: &Ending, line: Option<u32>, setting: &Setting<'_>) -> Attempt {
        let verdict = match ending {
            Ending::Success => setting.job.build_only.clone().map_or(Verdict::Pass, Verdict::Unsupported),
            Ending::Failure(_) | Ending::Updated => Verdict::Fail,
            Ending::Skipped(message) => Verdict::Skipped(Reason { text: message.as_str().into(), line }),
            Ending::Broken => Verdict::Unresolved,
            Ending::Stopped(Stop::TimedOut) => Verdict::Timeout,
            Ending::Stopped(Stop::Cancelled) => Verdict::Skipped("the run was stopped".into()),
        };
        let run_line = || line.map(|line| Location { file: setting.instance.test.source_path(), line });
        let failed_at = verdict.is_failure().then(|| self.shell.failed_check().or_else(run_line)).flatten();
        let mut attempt = Attempt::new(verdict, self.shell.into_log(ending));
        if failed_at.is_some() {
            attempt.extra_mut().failed_at = failed_at;
            attempt.extra_mut().updated = *ending == Ending::Updated;
        }
        attempt
    }

    pub fn into_log(self) -> Vec<u8> {
        self.shell.into_log(&Ending::Success)
    }
}

fn is_external(setting: &Setting<'_>) -> bool {
    matches!(setting.instance.test.config().format, Format::Shell { external: true, .. })
}
