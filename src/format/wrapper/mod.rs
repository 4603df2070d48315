//! The tool that `--run-under` or `--sanitize` puts before every device program.
//!
//! A format only adds [`Context::wrapper`] to its commands. Under a sanitizer, `sanitized` stands between the run loop
//! and the format, and turns what `report` reads in the tool's logs into failures.

mod report;
mod sanitized;
pub(super) mod tool;

pub use tool::{Sanitizer, Wrapper};

use super::{Action, Context, Execution, Instance, Options};
use crate::device::Vendor;
use crate::diag;
use std::num::NonZeroU32;

/// Lengthens the time limits of planned instances to suit the run's wrapper, and warns if that cannot check them.
pub fn adapt(instances: &mut [Instance], options: &Options) {
    let Some(wrapper) = &options.wrapper else { return };
    for instance in instances.iter_mut() {
        if let Action::Run(job) = &mut instance.action {
            let longer = |seconds: NonZeroU32| NonZeroU32::new(seconds.get().saturating_mul(wrapper.time_factor()));
            job.timeout_seconds = job.timeout_seconds.and_then(longer);
        }
    }
    let mut devices = instances.iter().filter_map(|instance| instance.job()?.devices()).flat_map(|need| &*need.pool);
    if let Some(other) = devices.find(|it| it.vendor != Vendor::Nvidia).filter(|_| wrapper.sanitizer.is_some()) {
        diag::warn(format_args!("--sanitize checks only NVIDIA cards, so a pass on {} proves nothing", other.label));
    }
}

/// Prepares one attempt at the members of `context`, under the run's wrapper if it has one.
pub fn start(mut context: Context<'_>) -> Box<dyn Execution + '_> {
    // A target with no device runs no device program, and the sanitizer cannot start one where there is no driver.
    let lacks_device = context.first().instance.target.as_ref().is_some_and(|target| target.no_device.is_some());
    let wrapper = context.options.wrapper.as_ref().filter(|_| !(lacks_device && context.first().instance.named));
    if let Some((wrapper, sanitizer)) = wrapper.and_then(|wrapper| Some((wrapper, wrapper.sanitizer?))) {
        return sanitized::start(context, wrapper, sanitizer);
    }
    context.wrapper = wrapper.map(|wrapper| wrapper.words.clone()).unwrap_or_default();
    context.first().job.work.start(context)
}
