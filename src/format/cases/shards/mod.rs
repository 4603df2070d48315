//! lit's own `GoogleTest` format, which cuts each program into numbered shards and prints a result line for each.
//!
//! `run` gives each case of a shard its attempt, as any batch does, and `print` folds those into lit's form.

mod list;
mod print;
mod run;

use super::googletest::SHARD_VARIABLES;
use crate::config::TestPrograms;
use crate::format::planning::{self, Candidate};
use crate::format::{
    Action, CacheSettings, Context, Execution, Format, Instance, Member, Place, Test, Work, in_one_stage,
};
use crate::plan::Planner;
use list::{Part, Shard};
use rlit_base::diag;
use rlit_device::Device;
use rlit_verdict::{Attempt, Verdict};
use std::sync::{Arc, Once};

/// The shards of the programs in a folder, or of the one program that was named.
pub fn list(place: &Place<'_>, settings: &TestPrograms) -> Vec<Test> {
    let test = |shard: Shard| Test {
        folder: place.folder.clone(),
        path: shard.path().into(),
        group: None,
        format: Arc::new(shard),
    };
    list::shards(place, settings).into_iter().map(test).collect()
}

impl Format for Shard {
    /// A program stays whole, since how it is cut depends on the machine's cores.
    fn shard_key(&self, _: &Test) -> Arc<str> {
        self.program.file.name.as_str().into()
    }

    /// As in lit, a shard that is left out is not a test in any report.
    fn is_reported_when_excluded(&self) -> bool {
        false
    }

    fn plan(&self, instance: &mut Instance, planner: &Planner) -> anyhow::Result<()> {
        let script = instance.script().unwrap_or_default();
        let implied = planning::asks_for_implied_target(instance, &script, planner);
        planning::settle(instance, &script, implied, planner, |candidate| {
            if let Some(refusal) =
                candidate.gate().refusal(candidate.features).filter(|_| !candidate.gate().is_open(candidate.features))
            {
                return Ok(refusal.into());
            }
            warn_of_idle_settings(&candidate);
            let mut job = candidate.job_in_one_stage(Arc::new(self.clone()), planner.options.pin_all);
            // lit does not retry a shard, so only a rule can ask for that.
            job.retries = candidate.instance.rules.last(|rule| rule.retries).unwrap_or(0);
            Ok(Action::Run(job).into())
        })
    }
}

/// lit runs a shard whole whatever these say, and so does rlit.
fn warn_of_idle_settings(candidate: &Candidate<'_>) {
    static WARNINGS: [Once; 3] = [const { Once::new() }; 3];
    let settings = [
        ("--unsupported", candidate.unsupported_by_flag().is_some()),
        ("--exclude-xfail", candidate.features.planner.options.exclude_xfail && candidate.expects_failure()),
        ("a rule's isolate", candidate.instance.rules.last(|rule| rule.isolate) == Some(true)),
    ];
    for ((setting, _), once) in settings.into_iter().zip(&WARNINGS).filter(|((_, applies), _)| *applies) {
        let name = candidate.instance.name();
        once.call_once(|| diag::warn(format!("{setting} has no effect on a shard of lit's GoogleTest format: {name}")));
    }
}

impl Work for Shard {
    fn start<'a>(&'a self, context: Context<'a>) -> Box<dyn Execution + 'a> {
        in_one_stage(move |devices, observer| {
            let attempt = match &self.part {
                Part::Unlisted(cause) => Attempt::new(Verdict::Fail, format!("{cause}\n")),
                _ if context.options.no_execute => Attempt::new(Verdict::Pass, ""),
                _ => match run::run(self, &context, context.environment(devices)) {
                    Ok(outcome) => print::as_lit(outcome, &self.program.case_prefix, context.first()),
                    Err(error) => {
                        let path = self.program.file.path.display();
                        Attempt::new(Verdict::Unresolved, format!("cannot run {path}: {error}\n"))
                    }
                },
            };
            observer.ended(0, attempt)
        })
    }

    fn cache_settings(&self) -> Result<CacheSettings, &'static str> {
        let inherited = SHARD_VARIABLES.iter().filter_map(|name| Some((name.into(), std::env::var_os(name)?)));
        match self.part {
            _ if self.program.shuffle => Err("its cases run in a random order"),
            Part::Unlisted(_) => Err("its program cannot list its cases"),
            _ => Ok(CacheSettings { variables: inherited.collect(), others: String::new() }),
        }
    }

    fn commands(&self, Member { instance, .. }: Member<'_>, _: &[Arc<Device>]) -> String {
        let line = self.program.file.command(instance.test.config()).line();
        match self.part {
            Part::Every { index, count } => format!("GTEST_TOTAL_SHARDS={count} GTEST_SHARD_INDEX={index} {line}\n"),
            Part::Whole | Part::Unlisted(_) => format!("{line}\n"),
        }
    }
}
