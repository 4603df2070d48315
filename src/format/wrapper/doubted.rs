//! Marks the attempts that ran under `--run-under` or `--vg` as unproven, if the trial of that tool gave cause.

use super::trial::{self, Doubt};
use crate::device::Device;
use crate::format::{Context, Execution, Observer, Progress};
use crate::outcome::Attempt;
use std::ffi::OsString;
use std::sync::Arc;

pub fn start(context: Context<'_>) -> Box<dyn Execution + '_> {
    let doubt = try_tool(&context);
    let execution = context.first().job.work.start(context);
    match doubt {
        Some(doubt) => Box::new(Doubted { execution, doubt }),
        None => execution,
    }
}

fn try_tool(context: &Context<'_>) -> Option<Doubt> {
    let (tool, instance) = (context.before_program(), context.first().instance);
    // In a suite with backends, a test that has no target has no device program.
    if tool.is_empty() || (instance.target.is_none() && !instance.test.config().backends.is_empty()) {
        return None;
    }
    trial::once(&tool.join(" ".as_ref()).to_string_lossy(), |tree| {
        let (folder, env) = context.first().job.work.surroundings(context, &[]);
        let argv = [tool.clone(), trial::PROGRAM.map(OsString::from).into()].concat();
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
