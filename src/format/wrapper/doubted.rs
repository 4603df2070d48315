//! Marks the attempts that ran under a tool or a launcher as unproven, if the trial of that command gave cause.

use super::trial::{self, Doubt};
use crate::config::{Format, NativeFormat};
use crate::format::{Context, Execution, Observer, Progress};
use rlit_device::Device;
use rlit_verdict::Attempt;
use std::ffi::OsString;
use std::sync::Arc;

pub fn start(context: Context<'_>) -> Box<dyn Execution + '_> {
    let doubt = try_launchers_of_cases(&context).or_else(|| try_tool(&context));
    let execution = context.first().job.work.start(context);
    match doubt {
        Some(doubt) => Box::new(Doubted { execution, doubt }),
        None => execution,
    }
}

/// Tries the command of `--run-under` and `--vg`.
fn try_tool(context: &Context<'_>) -> Option<Doubt> {
    let instance = context.first().instance;
    // In a suite with backends, a test that has no target has no device program.
    let has_program = instance.target.is_some() || instance.test.config().backends.is_empty();
    try_words(context.before_program(), context).filter(|_| has_program)
}

/// Tries the backend's `run` and the config's `run-under` for a test program with cases. Its cases report for
/// themselves, but only its status tells of a failure at its exit.
fn try_launchers_of_cases(context: &Context<'_>) -> Option<Doubt> {
    let instance = context.first().instance;
    let Format::Native(NativeFormat::Cases(kinds)) = &instance.test.config().format else { return None };
    let launchers = trial::launcher_of(instance).and_then(shlex::split).into_iter();
    let launchers = launchers.chain(kinds.iter().map(|(_, programs)| programs.run_under.clone()));
    let mut doubts = launchers.filter_map(|words| try_words(words.into_iter().map(Into::into).collect(), context));
    // A launcher may be an emulator, which cannot start a program of this machine.
    doubts.find(|doubt| doubt.covers_successes)
}

fn try_words(words: Vec<OsString>, context: &Context<'_>) -> Option<Doubt> {
    if words.is_empty() {
        return None;
    }
    trial::once(&words.join(" ".as_ref()).to_string_lossy(), |tree| {
        let (folder, env) = context.first().job.work.surroundings(context, &[]);
        let argv = [words.clone(), trial::PROGRAM.map(OsString::from).into()].concat();
        let ended = tree.capture(&argv, &env, Some(&*folder).filter(|it| it.is_dir()), 1 << 16).ok()?;
        Some((ended.status, [ended.stdout, ended.stderr].concat()))
    })
}

struct Doubted<'a> {
    execution: Box<dyn Execution + 'a>,
    doubt: Doubt,
}

impl Execution for Doubted<'_> {
    fn advance(&mut self, devices: &[Arc<Device>], observer: &mut dyn Observer) -> Progress {
        self.execution.advance(devices, &mut Marker { observer, doubt: &self.doubt })
    }

    fn into_log(self: Box<Self>) -> Vec<u8> {
        self.execution.into_log()
    }
}

struct Marker<'m> {
    observer: &'m mut dyn Observer,
    doubt: &'m Doubt,
}

impl Observer for Marker<'_> {
    fn began(&mut self, member: usize) {
        self.observer.began(member);
    }

    fn ended(&mut self, member: usize, mut attempt: Attempt) {
        if self.doubt.covers_successes || attempt.accepted_a_failure(true) {
            let extra = attempt.extra_mut();
            // A shard of lit's GoogleTest format must not be hidden behind its cases.
            (extra.unproven, extra.replaced) = (Some(self.doubt.reason.clone()), false);
        }
        self.observer.ended(member, attempt);
    }

    fn failed_outside(&mut self, path: &str, attempt: Attempt) {
        self.observer.failed_outside(path, attempt);
    }
}
