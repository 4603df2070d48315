//! Serves a worker while its format runs one test, and pauses where the test first needs its lease.

use super::evidence::Evidence;
use super::protocol::{Answer, FormatResult, Order, ScriptResult};
use super::script::RunningScript;
use super::work::PlannedTest;
use super::worker::BusyWorker;
use crate::config::python::Event;
use crate::format::{CacheSettings, Context, Execution, LEASE_VARIABLE, Member, Observer, Progress, Work};
use crate::plan::Hardware;
use rlit_base::diag::Location;
use rlit_device::{self as device, Device, Runtime};
use rlit_os::Stop;
use rlit_script::Expr;
use rlit_shell::{Ending, HostTools};
use rlit_verdict::{Attempt, Reason, Verdict};
use std::collections::BTreeMap;
use std::sync::Arc;

impl Work for PlannedTest {
    fn start<'a>(&'a self, context: Context<'a>) -> Box<dyn Execution + 'a> {
        Box::new(InWorker {
            planned: self,
            context,
            worker: None,
            request: None,
            awaits_pinning: false,
            pinning: Vec::new(),
            scripts: 0,
            evidence: Evidence::default(),
            decided: None,
        })
    }

    fn commands(&self, _: Member<'_>, _: &[Arc<Device>]) -> String {
        "# The suite's Python format prepares the commands when the test runs. -a shows them.\n".into()
    }

    /// The format may use any parameter or variable that the Python was started with.
    fn cache_settings(&self) -> Result<CacheSettings, &'static str> {
        let conditions = serde_json::to_string(&self.for_format).unwrap_or_default();
        let others = format!("{} {conditions}", self.test.bridge.settings);
        Ok(CacheSettings { variables: rlit_os::own_variables().collect(), others })
    }

    fn waits_with_a_process(&self) -> bool {
        self.test.runs_scripts
    }
}

struct InWorker<'a> {
    planned: &'a PlannedTest,
    context: Context<'a>,
    /// Taken by the first stage.
    worker: Option<BusyWorker<'a>>,
    /// What the worker is waiting for.
    request: Option<Request>,
    /// No program may use a device yet: the lease is still to come, or the cards are still to be hidden.
    awaits_pinning: bool,
    /// The variables that came after the test had started, and that its programs must have.
    pinning: Vec<(String, String)>,
    /// How many scripts have begun.
    scripts: u32,
    evidence: Evidence,
    /// How the test ended, with its log, if rlit stopped the format because lit has no way to say that.
    decided: Option<(Verdict, Vec<u8>)>,
}

enum Request {
    Script(Box<RunningScript>),
    /// The worker is to start something itself that may use a device.
    OwnProcess,
}

impl Execution for InWorker<'_> {
    fn advance(&mut self, devices: &[Arc<Device>], observer: &mut dyn Observer) -> Progress {
        let outcome = match self.worker {
            None => self.start_test(devices),
            Some(_) => {
                self.lease_began(devices);
                Ok(())
            }
        };
        let Some(outcome) = outcome.and_then(|()| self.serve()).transpose() else {
            return Progress::WantsDevice;
        };
        observer.ended(0, self.conclude(outcome));
        Progress::Finished
    }

    fn into_log(self: Box<Self>) -> Vec<u8> {
        match self.request {
            Some(Request::Script(script)) => script.shell.into_log(&Ending::Success),
            _ => Vec::new(),
        }
    }
}

impl<'a> InWorker<'a> {
    fn worker(&mut self) -> &mut BusyWorker<'a> {
        self.worker.as_mut().expect("the first stage takes a worker")
    }

    fn timeout(&self) -> u32 {
        self.context.first().job.timeout_seconds.map_or(0, u32::from)
    }

    fn start_test(&mut self, devices: &[Arc<Device>]) -> Result<(), String> {
        let (Member { instance, job }, planned) = (self.context.first(), self.planned);
        let awaits_lease = job.devices().is_some() && devices.is_empty();
        let mut variables: BTreeMap<_, _> = self.context.variables(devices).into_iter().collect();
        if awaits_lease {
            // An rlit that the test starts is inside the lease only once there is one.
            variables.insert(LEASE_VARIABLE.to_owned(), String::new());
        }
        self.awaits_pinning = awaits_lease || planned.hides_cards;
        let order = Order {
            test: planned.test.address(&instance.test.path),
            variables,
            conditions: &planned.for_format,
            timeout: self.timeout(),
            rule_sets_retries: instance.rules.last(|rule| rule.retries).is_some(),
            builds_only: planned.test.builds_only,
            watch_processes: job.devices().is_some() || planned.hides_cards || !self.context.wrapper.is_empty(),
            live: self.context.tree.echo().is_some(),
        };
        self.worker.insert(BusyWorker::take(&planned.test.bridge, &self.context)?).tell(&order);
        Ok(())
    }

    fn lease_began(&mut self, devices: &[Arc<Device>]) {
        self.pin(self.context.first().placing(devices).into_iter().chain([self.context.lease_variable()]).collect());
        self.restart_clock_of_later_script();
    }

    fn pin(&mut self, pinning: Vec<(String, String)>) {
        (self.pinning, self.awaits_pinning) = (pinning, false);
        if let Some(Request::Script(script)) = &mut self.request {
            self.pinning.iter().for_each(|(name, value)| script.shell.set_variable(name, value));
        }
    }

    /// Under lit the time limit is for one script, so each retry has the whole of it.
    fn restart_clock_of_later_script(&self) {
        if self.scripts > 1 && self.context.tree.stopped().is_none() {
            self.context.tree.set_time_limit(self.context.first().job.time_limit());
        }
    }

    /// Answers the worker until it has a result. `None` if the test has paused for its lease.
    fn serve(&mut self) -> Result<Option<FormatResult>, String> {
        loop {
            if let Some(request) = self.request.take() {
                self.request = self.carry_out(request);
            }
            if self.request.is_some() && self.planned.hides_cards {
                self.pin(device::hiding(&Runtime::ALL));
                continue;
            }
            if self.request.is_some() {
                return Ok(None);
            }
            let config = self.context.first().instance.test.config();
            match self.worker().listen()? {
                Event::Reply(result) => {
                    let cause = |error| format!("cannot read the test format's result: {error}");
                    return serde_json::from_value(result).map(Some).map_err(cause);
                }
                Event::Feature(name) => {
                    let value = self.measure(&name);
                    self.worker().tell(&value);
                }
                Event::Script(_) | Event::Process(_) if self.decided.is_some() => self.answer(None),
                Event::Script(script) => {
                    self.scripts += 1;
                    self.restart_clock_of_later_script();
                    let script = script.and_then(|script| RunningScript::new(*script, &self.context));
                    self.request = Some(script.map_or(Request::OwnProcess, |it| Request::Script(Box::new(it))));
                }
                Event::Process(words)
                    if words.is_empty() || HostTools::new(&config.host_tools).needs_device(&words) =>
                {
                    self.request = Some(Request::OwnProcess);
                }
                Event::Process(_) => self.answer(None),
                Event::Exited { words, failed, output } => {
                    self.evidence.process_ended(&words, failed, &output, config);
                }
                Event::Output(lines) => self.context.tree.echo().iter_mut().for_each(|it| it.push(lines.as_bytes())),
                _ => {}
            }
        }
    }

    /// Does what the worker waits for, and answers it. Gives the request back if it needs a device first.
    fn carry_out(&mut self, request: Request) -> Option<Request> {
        match request {
            Request::Script(mut script) => {
                let Some(ending) = script.proceed(self.awaits_pinning, &self.planned.may_skip, &self.context) else {
                    return Some(Request::Script(script));
                };
                let result = self.script_ended(*script, &ending);
                self.answer(result);
            }
            Request::OwnProcess if !self.context.wrapper.is_empty() => {
                let log = "The test format starts a program itself, so --run-under and --sanitize cannot wrap it.\n";
                self.decided = Some((Verdict::Unresolved, log.into()));
                self.answer(None);
            }
            Request::OwnProcess if self.awaits_pinning && self.context.tree.stopped().is_some() => {
                self.decided = Some((Verdict::Unresolved, "The test was stopped before it had a lease.\n".into()));
                self.answer(None);
            }
            Request::OwnProcess if self.awaits_pinning => return Some(request),
            Request::OwnProcess => self.answer(None),
        }
        None
    }

    fn answer(&self, ran: Option<ScriptResult>) {
        if let Some(worker) = &self.worker {
            worker.tell(&Answer { stop: self.decided.is_some(), pinning: &self.pinning, ran });
        }
    }

    /// The result for the format, unless the ending decides the test.
    fn script_ended(&mut self, script: RunningScript, ending: &Ending) -> Option<ScriptResult> {
        let line = script.last_line();
        let verdict = match ending {
            // After an earlier failure, a skip is one more failure, since it must not erase that.
            Ending::Skipped(message) if !self.evidence.has_failed_script => {
                Some(Verdict::Skipped(Reason { text: message.as_str().into(), line }))
            }
            Ending::Broken => Some(Verdict::Unresolved),
            _ => None,
        };
        let at = line.map(|line| Location { file: self.context.first().instance.test.source_path(), line });
        self.evidence.script_ended(&script.shell, ending, at);
        let Some(verdict) = verdict else { return Some(script.into_result(ending, self.timeout())) };
        self.decided = Some((verdict, script.shell.into_log(ending)));
        None
    }

    /// The value of a comparison, `no-device` or `gpu-exclusive`, for the format's expression parser.
    fn measure(&self, feature: &str) -> Result<bool, String> {
        let instance = self.context.first().instance;
        let mut hardware = Hardware::of(instance.target.as_deref().filter(|_| !self.planned.test.builds_only));
        // In a build-only stage the device is on another machine, so nothing is known to hold of it.
        hardware.no_device &= !self.planned.test.builds_only;
        let expr = Expr::parse(feature, instance.test.config().gpu_mem_unit)?;
        expr.evaluate(&|atom| hardware.answer(atom)).ok_or_else(|| format!("rlit does not measure '{feature}'"))
    }

    fn conclude(&mut self, outcome: Result<FormatResult, String>) -> Attempt {
        let (stop, decided) = (self.context.tree.stopped(), self.decided.take());
        self.worker = None;
        let timed_out = |log: &[u8]| {
            let heading = format!("Timeout: Reached timeout of {} seconds\n", self.timeout());
            Attempt::new(Verdict::Timeout, [heading.as_bytes(), log].concat())
        };
        let outcome = match decided {
            Some(decided) => Err(decided),
            None => outcome.map_err(|cause| (Verdict::Unresolved, (cause + "\n").into_bytes())),
        };
        let mut attempt = match (stop, outcome) {
            (Some(Stop::Cancelled), _) => return Attempt::new(Verdict::Skipped("the run was stopped".into()), ""),
            (Some(Stop::TimedOut), Ok(result)) if !result.is_timeout() => timed_out(result.output.as_bytes()),
            (Some(Stop::TimedOut), Err((_, log))) => timed_out(&log),
            (_, Ok(result)) => result.into_attempt(self.context.first().instance),
            (_, Err((verdict, log))) => Attempt::new(verdict, log),
        };
        self.evidence.add_to(&mut attempt);
        attempt
    }
}
