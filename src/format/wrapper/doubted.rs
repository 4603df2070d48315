//! Marks the attempts that ran under a tool or a launcher as unproven, if the trial of that command gave cause.

use super::trial::{self, Doubt};
use crate::config::{Format, NativeFormat};
use crate::format::amending::Amending;
use crate::format::{Context, Execution};
use std::ffi::OsString;

pub fn start(context: Context<'_>) -> Box<dyn Execution + '_> {
    let doubt = try_launchers_of_cases(&context).or_else(|| try_tool(&context));
    let execution = context.first().job.work.start(context);
    let Some(doubt) = doubt else { return execution };
    Box::new(Amending::new(execution, move |member, attempt| {
        if member.is_some() && (doubt.covers_successes || attempt.accepted_a_failure(true)) {
            let extra = attempt.extra_mut();
            // A shard of lit's GoogleTest format must not be hidden behind its cases.
            (extra.unproven, extra.replaced) = (Some(doubt.reason.clone()), false);
        }
    }))
}

/// Tries the command of `--run-under` and `--vg`.
fn try_tool(context: &Context<'_>) -> Option<Doubt> {
    let instance = context.first().instance;
    // In a suite with backends, a test that has no target has no device program.
    let has_program = instance.target.is_some() || instance.test.config().backends.is_empty();
    try_words(context.before_program(), context).filter(|_| has_program)
}

/// Tries the backend's `run` and `emulator` and the config's `run-under` for a test program with cases. Its cases report for
/// themselves, but only its status tells of a failure at its exit.
fn try_launchers_of_cases(context: &Context<'_>) -> Option<Doubt> {
    let instance = context.first().instance;
    let Format::Native(NativeFormat::Cases(kinds)) = &instance.test.config().format else { return None };
    let launchers = trial::launcher_of(instance).as_deref().and_then(shlex::split).into_iter();
    let launchers = launchers.chain(kinds.iter().map(|(_, programs)| programs.run_under.clone()));
    let mut doubts = launchers.filter_map(|words| try_words(words.into_iter().map(Into::into).collect(), context));
    doubts.find(|doubt| doubt.holds_for(instance))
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
