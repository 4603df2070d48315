//! Runs one test in a Python worker, through the suite's own format.

use super::planning;
use super::{Action, Context, Execution, Format, Instance, Member, Work, in_one_stage};
use crate::config::python::{Bridge, Event, PythonTest, Worker};
use crate::device::Device;
use crate::os::{self, Stop};
use crate::outcome::{Attempt, CustomCode, TestResult, Verdict};
use crate::plan::{Hardware, Planner};
use crate::script::Expr;
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::RecvTimeoutError;
use std::time::{Duration, Instant};

/// How often a wait for the worker looks at whether the test was stopped.
const TICK: Duration = Duration::from_millis(50);

/// How long a worker has to hand back its log after a timeout has ended its commands.
const LAST_WORDS: Duration = Duration::from_secs(2);

/// A `lit.Test.Result`.
#[derive(Deserialize)]
struct Reported {
    code: String,
    label: String,
    is_failure: bool,
    output: String,
    elapsed: f64,
    metrics: serde_json::Map<String, Value>,
    micro: Vec<(String, Reported)>,
    /// By their paths in the suite.
    #[serde(default)]
    cases: Vec<(String, Reported)>,
}

/// A test that the suite's own Python format runs.
pub struct PythonFormat(Arc<Request>);

struct Request(PythonTest);

impl PythonFormat {
    pub fn new(test: PythonTest) -> PythonFormat {
        PythonFormat(Arc::new(Request(test)))
    }
}

impl Format for PythonFormat {
    fn has_directives(&self) -> bool {
        self.0.0.has_directives
    }

    fn plan(&self, instance: &mut Instance, planner: &Planner) -> anyhow::Result<()> {
        if let Some(action) = planning::switched_off(instance) {
            instance.action = action;
            return Ok(());
        }
        // Faults are for the format to report, which may have its own idea of a directive.
        let script = instance.script().unwrap_or_default();
        let implied = planning::asks_for_implied_target(instance, &script, planner);
        planning::settle(instance, &script, implied, planner, |mut candidate| {
            if let Some(action) = candidate.unsupported_by_flag() {
                return Ok(action.into());
            }
            // The format reads the test's own lines and lit's flags, but knows nothing of rules or of the config.
            let from_elsewhere = |condition: &&crate::script::Condition| condition.line.is_none();
            let mut added = planning::Candidate::new(candidate.instance, &script, candidate.features.target, planner);
            added.conditions.requires.retain(from_elsewhere);
            added.conditions.unsupported.retain(from_elsewhere);
            candidate.features.open_ended = true;
            let own = Some(&candidate).filter(|it| it.features.target.is_some());
            let mut closed = own.into_iter().chain([&added]).filter(|it| !it.gate().is_open(it.features));
            if let Some(refusal) = closed.find_map(|it| it.gate().refusal(it.features)) {
                return Ok(refusal.into());
            }
            let mut job = candidate.job_in_one_stage(self.0.clone(), planner.options.pin_all);
            let rules = &candidate.instance.rules;
            let mut xfail = rules.iter().flat_map(|rule| &rule.xfail);
            job.expect_failure = xfail.any(|condition| added.features.value(&condition.expr) == Some(true));
            job.retries = rules.last(|rule| rule.retries).unwrap_or(0);
            Ok(Action::Run(job).into())
        })
    }
}

impl Work for Request {
    fn start<'a>(&'a self, context: Context<'a>) -> Box<dyn Execution + 'a> {
        in_one_stage(move |devices, observer| observer.ended(0, run(&self.0, &context, devices)))
    }

    fn commands(&self, _: Member<'_>, _: &[Arc<Device>]) -> String {
        String::new()
    }
}

/// The value here of a comparison, `no-device` or `gpu-exclusive`, for a format that reads the directives itself.
fn answer(instance: &Instance, atom: &str) -> Result<bool, String> {
    let hardware = Hardware::of(instance.target.as_deref());
    let expr = Expr::parse(atom, instance.test.config().gpu_mem_unit)?;
    expr.evaluate(&|atom| hardware.answer(atom)).ok_or_else(|| format!("'{atom}' is not about a device"))
}

/// The verdict is the format's, with the XFAIL lines that it read already applied.
fn run(test: &PythonTest, context: &Context<'_>, devices: &[Arc<Device>]) -> Attempt {
    let bridge = &test.bridge;
    let worker = match bridge.hire() {
        Ok(worker) => worker,
        Err(cause) => return unresolved(format!("cannot start a Python worker: {cause:#}")),
    };
    let host = context.tree.host(worker.pid);
    let added: BTreeMap<_, _> = context.variables(devices).into_iter().collect();
    let address = test.address(&context.first().instance.test.path);
    bridge.tell(&worker, &json!({ "test": address, "added": added }));
    let answer = wait(bridge, &worker, context);
    let stop = context.tree.stopped();

    // This ends the test's processes, which can be found only while the worker lives and is theirs.
    drop(host);
    match answer {
        Ok(_) => bridge.rest(worker),
        Err(_) => bridge.dismiss(worker, LAST_WORDS),
    }
    let attempt = answer.map_or_else(unresolved, |reported| reported.into_attempt(context));
    match stop {
        None => attempt,
        Some(_) if attempt.verdict == Verdict::Timeout => attempt,
        Some(Stop::TimedOut) => {
            let seconds = context.first().job.timeout_seconds.map_or(0, u32::from);
            let heading = format!("Timeout: Reached timeout of {seconds} seconds\n");
            Attempt::new(Verdict::Timeout, [heading.as_bytes(), &attempt.output].concat())
        }
        Some(Stop::Cancelled) => Attempt::new(Verdict::Skipped("the run was stopped".into()), ""),
    }
}

fn unresolved(cause: String) -> Attempt {
    Attempt::new(Verdict::Unresolved, cause + "\n")
}

/// Serves the worker until it has a result. The error says why there is none.
fn wait(bridge: &Bridge, worker: &Worker, context: &Context<'_>) -> Result<Reported, String> {
    let mut timed_out_at = None;
    loop {
        match worker.events.recv_timeout(TICK) {
            Ok(Event::Reply(value)) => {
                let cause = |error| format!("cannot read the test format's result: {error}");
                return serde_json::from_value(value).map_err(cause);
            }
            Ok(Event::Ask(atom)) => bridge.tell(worker, &answer(context.first().instance, &atom)),
            Ok(Event::Again(())) if context.tree.stopped().is_none() => {
                let limit = context.first().job.time_limit();
                (context.tree).set_deadline(limit.and_then(|limit| Instant::now().checked_add(limit)));
            }
            Ok(Event::Ended(status)) if status < 0 => {
                let signal = os::signal_name(-status);
                return Err(format!("the Python worker that ran this test died of {signal}"));
            }
            Ok(Event::Ended(status)) => {
                return Err(format!("the Python worker that ran this test exited with status {status}"));
            }
            Ok(Event::Error(cause)) => return Err(cause),
            Err(RecvTimeoutError::Disconnected) => {
                return Err("the Python that loaded the config has ended".into());
            }
            Ok(_) | Err(RecvTimeoutError::Timeout) => {}
        }
        let gave_up = context.tree.stopped().is_some_and(|stop| {
            stop == Stop::Cancelled || timed_out_at.get_or_insert_with(Instant::now).elapsed() > LAST_WORDS
        });
        if gave_up {
            return Err("the test format did not return, so its Python worker was ended".into());
        }
    }
}

impl Reported {
    fn into_attempt(self, context: &Context<'_>) -> Attempt {
        let first_line = self.output.lines().map(str::trim).find(|line| !line.is_empty());
        let reason = first_line.unwrap_or("the test format gave no reason");
        let verdict = Verdict::from_code(&self.code, reason.into()).unwrap_or_else(|| {
            Verdict::Custom(Arc::new(CustomCode { name: self.code, label: self.label, is_failure: self.is_failure }))
        });
        let mut attempt = Attempt::new(verdict, self.output);
        attempt.elapsed = Duration::try_from_secs_f64(self.elapsed).unwrap_or_default();
        if !(self.metrics.is_empty() && self.micro.is_empty() && self.cases.is_empty()) {
            let own_path = &context.first().instance.test.path;
            let inner = |(path, reported): (String, Reported)| -> TestResult {
                let mut result = context.first().instance.result(reported.into_attempt(context));
                result.name.path = path.into();
                result
            };
            let micro = (self.micro.into_iter()).map(|(key, it)| (format!("{own_path}:{key}"), it));
            let extra = attempt.extra_mut();
            extra.metrics = self.metrics;
            extra.micro = micro.map(inner).collect();
            extra.cases = self.cases.into_iter().map(inner).collect();
        }
        attempt
    }
}
