//! What stands around a test's programs: the tool of `--run-under` or `--sanitize`, and the conventions of its driver.
//!
//! A format only adds [`Context::wrapper`] to its commands. Under a sanitizer, `sanitized` stands between the run loop
//! and the format, and adds to each attempt what `report` reads in the tool's logs. Any other tool gets a `trial`.
//! Every format also gets the `stacks` of a test that runs out of time.

mod conventions;
mod doubted;
mod report;
mod sanitized;
mod stacks;
pub(super) mod tool;
pub(super) mod trial;

pub use tool::{Sanitizer, Wrapper};

use super::amending::Amending;
use super::{Action, Context, Execution, Instance, Options};
use crate::config::Format;
use anyhow::{Result, bail};
use rlit_base::diag;
use rlit_device::{Runtime, Vendor};
use std::num::NonZeroU32;

/// Lengthens the time limits of planned instances to suit the run's wrapper. It is an error if that cannot check them.
pub fn adapt(instances: &mut [Instance], options: &Options) -> Result<()> {
    check_arguments(instances)?;
    let Some(wrapper) = &options.wrapper else { return Ok(()) };
    for instance in instances.iter_mut() {
        if let Action::Run(job) = &mut instance.action {
            let longer = |seconds: NonZeroU32| NonZeroU32::new(seconds.get().saturating_mul(wrapper.time_factor()));
            job.timeout_seconds = job.timeout_seconds.and_then(longer);
        }
    }
    let mut devices = instances.iter().filter_map(|instance| instance.job()?.devices()).flat_map(|need| &*need.pool);
    if let Some(other) = devices.find(|it| it.vendor != Vendor::Nvidia).filter(|_| wrapper.sanitizer.is_some()) {
        bail!(
            "--sanitize checks only NVIDIA cards, and tests would run on {} ({}); \
             leave it out with --device or --backend, or name another tool with --run-under alone",
            other.label,
            other.name
        );
    }
    Ok(())
}

/// Refuses `--test-arg` where nothing says which of a test's commands is its program.
fn check_arguments(instances: &[Instance]) -> Result<()> {
    if instances.first().is_none_or(|first| first.rules.arguments().is_empty()) {
        return Ok(());
    }
    let (mut is_idle, mut runs_any) = (true, false);
    for instance in instances.iter().filter(|instance| instance.job().is_some()) {
        let config = instance.test.config();
        let has_lines = instance.test.format.has_directives();
        let why = match config.format {
            Format::Python => Some("its Python format makes the commands"),
            _ if has_lines && config.backends.is_empty() => {
                Some("it has no [backends], so no %{run} marks its program")
            }
            _ => None,
        };
        if let Some(why) = why {
            bail!("--test-arg cannot be given to {}: {why}; use --env or -D", instance.name());
        }
        is_idle &= has_lines && !instance.named;
        runs_any = true;
    }
    if is_idle && runs_any {
        diag::warn("--test-arg has no effect: no selected test has a %{run}");
    }
    Ok(())
}

/// What the command line adds to a test's commands, which its log and `--explain` do not otherwise show.
pub fn additions(instance: &Instance, options: &Options) -> Vec<String> {
    let quoted = |words: &[String]| Vec::from_iter(words.iter().map(|word| rlit_shell::quote(word))).join(" ");
    let wrapper = options.wrapper.iter().map(|wrapper| {
        let tool = wrapper.sanitizer.map(|it| format!(" --tool {}", it.name())).unwrap_or_default();
        format!("device programs run under: {}{tool}", quoted(&wrapper.words))
    });
    let arguments = instance.rules.arguments();
    let has_run = !arguments.is_empty() && instance.named && instance.test.format.has_directives();
    wrapper.chain(has_run.then(|| format!("each %{{run}} command also gets: {}", quoted(arguments)))).collect()
}

/// Prepares one attempt at the members of `context`, under the run's wrapper if it has one.
pub fn start(context: Context<'_>) -> Box<dyn Execution + '_> {
    let tree = context.tree.clone();
    tree.set_conventions(conventions::of(&context));
    tree.set_inspector(stacks::inspector());
    let additions = additions(context.first().instance, context.options);
    Box::new(Amending::new(start_under_tool(context), move |_, attempt| {
        if !attempt.output.is_empty() {
            additions.iter().for_each(|text| attempt.append(&format!("note: {text}")));
        }
        if let Some(stacks) = attempt.verdict().is_failure().then(|| tree.take_inspection()).flatten() {
            attempt.append(&stacks);
        }
    }))
}

fn start_under_tool(mut context: Context<'_>) -> Box<dyn Execution + '_> {
    let (instance, wrapper) = (context.first().instance, context.options.wrapper.as_ref());
    let Some((wrapper, sanitizer)) = wrapper.and_then(|wrapper| Some((wrapper, wrapper.sanitizer?))) else {
        context.wrapper = wrapper.map(|wrapper| wrapper.words.clone()).unwrap_or_default();
        return doubted::start(context);
    };
    // A test for a machine with no device has nothing to check, and the sanitizer cannot start where there is no driver.
    let target = instance.target.as_ref().filter(|_| instance.named);
    if target.is_some_and(|target| target.no_device.is_some() && target.runtime != Runtime::Host) {
        return doubted::start(context);
    }
    sanitized::start(context, wrapper, sanitizer)
}
