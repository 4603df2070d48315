//! `--shell`: the user's shell takes the place of one test's commands.
//!
//! It goes through the run loop like the test itself, so it has the test's lease, set-up and fixtures.

use super::trial::Collected;
use crate::format::{Action, Context, Execution, Instance, Job, Member, Work, in_one_stage};
use crate::run;
use anyhow::{Context as _, Result, anyhow, bail};
use rlit_base::diag;
use rlit_device::Device;
use rlit_os::{self as os, Env};
use rlit_shell::BuiltinTools;
use rlit_verdict::{Attempt, Verdict};
use std::ffi::OsStr;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

/// What a shell needs of the user's environment, unless the test sets it.
const USERS_VARIABLES: [&str; 6] = ["TERM", "HOME", "USER", "LANG", "DISPLAY", "EDITOR"];
/// How soon the shell is ended once the run has been stopped.
const TICK: Duration = Duration::from_millis(50);

struct ShellWork {
    /// As it was planned.
    test: Instance,
    job: Job,
    /// The shell's exit status, or why it could not start.
    status: OnceLock<Result<u8>>,
}

/// Opens a shell for the first of `instances`; the others are its fixtures. Returns the shell's exit status.
pub fn open_shell(instances: &mut [Instance], options: run::Options) -> Result<u8> {
    let (test, name) = (instances[0].clone(), instances[0].name());
    let job = match &mut instances[0].action {
        Action::Run(job) => job,
        Action::Decided(verdict, log) => {
            let why = verdict.reason().map_or(&**log, |reason| &reason.text);
            bail!("--shell: {name} is {} here: {}", verdict.code(), why.trim_end());
        }
    };
    let work = Arc::new(ShellWork { test, job: job.clone(), status: OnceLock::new() });
    (job.work, job.timeout_seconds, job.retries, job.expect_failure) = (work.clone(), None, 0, false);
    job.known_failures = None;
    if let Some(need) = job.need.as_mut().and_then(|need| need.devices.as_mut()) {
        need.from_start = true;
    }
    let timetable = Some(crate::tasks::timetable::Timetable::default());
    let options = run::Options { workers: 1, retries: 0, stress: None, repeat: None, timetable, ..options };
    let collected = Collected::default();
    run::Run::prepare(instances, &options)?.run(&collected);
    match (work.status.get(), collected.0.lock().get(&name)) {
        (Some(Ok(status)), _) => Ok(*status),
        (Some(Err(error)), _) => Err(anyhow!("--shell: {error:#}")),
        (None, Some(result)) => bail!("--shell: {}", String::from_utf8_lossy(&result.last.output).trim_end()),
        (None, None) => bail!("--shell: the run was stopped before the shell could start"),
    }
}

impl Work for ShellWork {
    fn start<'a>(&'a self, mut context: Context<'a>) -> Box<dyn Execution + 'a> {
        context.members = vec![Member { instance: &self.test, job: &self.job }];
        in_one_stage(move |devices, observer| {
            self.status.get_or_init(|| self.run(&context, devices));
            observer.ended(0, Attempt::new(Verdict::Pass, ""));
        })
    }

    fn commands(&self, _: Member<'_>, devices: &[Arc<Device>]) -> String {
        self.job.work.commands(Member { instance: &self.test, job: &self.job }, devices)
    }
}

impl ShellWork {
    fn run(&self, context: &Context<'_>, devices: &[Arc<Device>]) -> Result<u8> {
        let (folder, mut env) = self.job.work.surroundings(context, devices);
        if self.test.test.format.has_directives() {
            let scratch = self.test.scratch().with_file_name("");
            std::fs::create_dir_all(&scratch).with_context(|| format!("cannot create {}", scratch.display()))?;
        }
        let (own, commands) = (tempfile::tempdir()?, self.commands(context.first(), devices));
        let (script, history) = (own.path().join("commands.sh"), own.path().join("history"));
        std::fs::write(&script, &commands)?;
        std::fs::write(&history, String::from_iter(commands.split_inclusive('\n').filter(|it| !it.starts_with('#'))))?;
        env.extend([("RLIT_COMMANDS".into(), script.into()), ("HISTFILE".into(), history.into())]);
        for (name, value) in USERS_VARIABLES.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))) {
            env.entry(name.into()).or_insert(value);
        }
        if context.options.builtin_tools != BuiltinTools::Never {
            add_tools(&own.path().join("bin"), &mut env)?;
        }

        let cards = Vec::from_iter(devices.iter().map(|device| &*device.label)).join(" and ");
        let lease = if cards.is_empty() { cards } else { format!(", holding its lease on {cards}") };
        diag::print(&format!(
            "A shell for {}{lease}. Leave it with exit.\nThe test's commands are in $RLIT_COMMANDS:\n\n{commands}\n",
            self.test.name()
        ));
        let default = if cfg!(windows) { "cmd" } else { "/bin/sh" };
        let program = std::env::var_os("SHELL").filter(|it| !it.is_empty()).unwrap_or(default.into());
        // It is started outside the test's process tree, since it must stay in the terminal's foreground.
        let started = std::process::Command::new(&program).current_dir(&folder).env_clear().envs(&env).spawn();
        let mut shell =
            started.with_context(|| format!("cannot start {} in {}", program.display(), folder.display()))?;
        loop {
            if let Some(status) = shell.try_wait()? {
                return Ok(status.code().map_or(1, |code| code as u8));
            } else if context.tree.stopped().is_some() {
                shell.kill()?;
            }
            std::thread::sleep(TICK);
        }
    }
}

/// Links the built-in tools into `folder`, and puts that at the front of `PATH`.
fn add_tools(folder: &Path, env: &mut Env) -> Result<()> {
    std::fs::create_dir(folder)?;
    for tool in ["FileCheck", "not", "count", "split-file"] {
        os::link_program(&std::env::current_exe()?, &folder.join(tool))?;
    }
    let path = env.get(OsStr::new("PATH")).cloned().unwrap_or_default();
    env.insert(
        "PATH".into(),
        std::env::join_paths([folder.to_owned()].into_iter().chain(std::env::split_paths(&path)))?,
    );
    Ok(())
}
