//! Which attempts may use warm tools. `crates/warm` decides which of their programs are warm, and forks those.

mod explain;

pub use explain::Explainer;

use crate::executable::Linkage;
use crate::format::{Context, Instance};
use crate::lease::history::{self, Warmth};
use crate::select::times::Times;
use crate::tasks::{Options, history_name};
use parking_lot::Mutex;
use rlit_os::{self as os, Env};
use rlit_verdict::{Attempt, Sharing, Trial, Way};
use rlit_warm::{Pool, Settings, Visit};
use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

/// The parents may hold this much for each worker, and as much again. lit takes more for each of its processes.
const MEMORY_PER_WORKER: u64 = 14 << 20;
/// A test that takes longer gains next to nothing, and would lose much by running twice.
const LONGEST_TEST: f64 = 2.0;
/// Warm attempts that failed may cost the run this much, and one part in [`WASTE_SHARE`] of its tests' time, beyond
/// what warmth has saved. After that, tests start anew until the balance is restored.
const WASTE_ALLOWED: Duration = Duration::from_secs(1);
const WASTE_SHARE: u32 = 100;

/// Why a program must start anew, whatever its start-up does.
fn objection(program: &Path, env: &Env) -> Option<&'static str> {
    let linkage = Linkage::of(program, env);
    if linkage.uses_a_device() {
        return Some("it is a device program");
    }
    linkage.is_instrumented().then_some("it is sanitized or profiled")
}

/// What decides whether a test may be warm, before any has run.
struct Rules<'a> {
    /// Why no test of the run is warm.
    for_all: Option<&'static str>,
    /// How many tests have nothing of their own against it.
    tests: usize,
    times: Times<'a>,
    /// By exec root.
    past: HashMap<&'a Path, Warmth>,
}

/// Why `instance` starts anew in any run.
fn against(instance: &Instance) -> Option<&'static str> {
    let Some(job) = instance.job() else { return Some("it does not run") };
    let is_off = !instance.rules.last(|rule| rule.warm).unwrap_or(!instance.test.config().starts_anew);
    let reasons = [
        (is_off, "it has warm = false"),
        (job.expect_failure, "it is expected to fail"),
        (job.devices().is_some(), "it uses a device"),
        (instance.test.config().per_test_coverage, "it is profiled"),
    ];
    job.work.against_warmth().or_else(|| reasons.into_iter().find_map(|(holds, why)| holds.then_some(why)))
}

impl<'a> Rules<'a> {
    fn new(instances: &'a [Instance], options: &Options) -> Rules<'a> {
        let candidates = || instances.iter().filter(|instance| against(instance).is_none());
        let (tests, execute) = (candidates().count(), &options.execute);
        let finds_a_cause = options.timetable.is_some() || execute.wrapper.is_some() || !execute.valgrind.is_empty();
        let reasons = [
            (finds_a_cause, "the run looks for a cause"),
            (!options.warm, "of --no-warm"),
            (options.stress.is_some(), "of --stress"),
            (options.overlaps && candidates().any(|it| it.test.format.links().is_some()), "of -j auto"),
            (execute.update_tests, "of --update-tests"),
            (execute.no_execute, "of --no-execute"),
            (!rlit_warm::IS_SUPPORTED, "warm tools need Linux on x86-64"),
        ];
        let for_all = reasons.into_iter().find_map(|(holds, why)| holds.then_some(why));
        let suites = || candidates().filter(|_| for_all.is_none() && Pool::may_pay(tests)).map(|it| it.test.suite());
        let mut past = HashMap::new();
        suites()
            .for_each(|suite| _ = past.entry(&*suite.exec_root).or_insert_with(|| history::warmth(&suite.exec_root)));
        Rules { for_all, tests, times: Times::read_quietly(suites()), past }
    }

    /// Why the programs of `instance` start anew, in words that follow "because".
    fn against(&self, instance: &Instance) -> Option<&'static str> {
        self.for_all.or_else(|| against(instance)).or_else(|| {
            let (seconds, past) = (self.times.of(instance), self.past.get(&*instance.test.suite().exec_root));
            let failing = past.map(|past| &past.failing_tests).filter(|tests| !tests.is_empty());
            let reasons = [
                (
                    failing.is_some_and(|it| it.contains(&history_name(instance).to_string())),
                    "it fails only with warm tools",
                ),
                (seconds < 0.0, "it failed when it last ran"),
                (seconds > LONGEST_TEST, "it takes too long to gain anything"),
            ];
            reasons.into_iter().find_map(|(holds, why)| holds.then_some(why))
        })
    }
}

/// The warm tools of one run.
pub struct Warm<'a> {
    rules: Rules<'a>,
    pool: Option<Arc<Pool>>,
    records_history: bool,
    account: Mutex<Account<'a>>,
}

#[derive(Default)]
struct Account<'a> {
    /// What warmth has saved, and a share of the time of the tests.
    credit: Duration,
    /// The time of the warm attempts that had to be made again.
    waste: Duration,
    /// The tests that have turned out to fail only with warm tools.
    failing: Vec<&'a Instance>,
}

/// What one attempt has to do with warm tools.
#[derive(Default)]
pub struct Attendance {
    visit: Option<Arc<Visit>>,
    /// There may be parents while it runs.
    meets_parents: bool,
}

impl<'a> Warm<'a> {
    pub fn new(instances: &'a [Instance], options: &Options) -> Warm<'a> {
        let rules = Rules::new(instances, options);
        let pool = (rules.for_all.is_none() && Pool::may_pay(rules.tests)).then(|| {
            let spare = os::host_memory().map_or(u64::MAX, |memory| memory.available.0 / 8);
            let known = rules.past.values().flat_map(|past| past.programs.keys().map(Into::into)).collect();
            let memory = MEMORY_PER_WORKER.saturating_mul(options.workers as u64 + 1).min(spare);
            Pool::new(Settings { tests: rules.tests, memory, known, objection })
        });
        Warm { rules, pool, records_history: options.record_history, account: Mutex::default() }
    }

    /// Lets the attempt of `context` use warm tools if it is its test's first, or is to repeat a failure with them.
    pub fn attend(&self, context: &Context<'_>, trial: &Trial) -> Attendance {
        let Some(pool) = self.pool.as_ref().filter(|_| context.members.len() == 1) else {
            return Attendance::default();
        };
        let (instance, is_repeat) =
            (context.first().instance, trial.was_warm() && trial.rerun().way == Way::SameShortcut);
        if trial.is_new() && against(instance).is_none() {
            pool.count_test();
        }
        let pays = || self.account.lock().pays();
        let is_wanted = is_repeat || (trial.is_new() && self.rules.against(instance).is_none() && pays());
        let visit = is_wanted.then(|| Visit::new(pool, is_repeat));
        visit.iter().for_each(|visit| context.tree.set_starter(visit.clone()));
        Attendance { visit, meets_parents: !pool.is_closed() }
    }

    /// Marks an attempt that failed with warm tools, and says whether it counts at all. It does not if a parent kept it
    /// from writing a program's file. There are then no more parents, and the attempt must be made again.
    pub fn admit(&self, attendance: &Attendance, attempt: &mut Attempt) -> bool {
        let Some(pool) = &self.pool else { return true };
        let (has_failed, account) = (attempt.verdict().is_failure(), &mut *self.account.lock());
        account.credit += attempt.elapsed / WASTE_SHARE;
        let met_a_busy_file = || memchr::memmem::find(&attempt.output, b"ext file busy").is_some();
        if attendance.meets_parents && met_a_busy_file() && pool.has_had_parents() {
            pool.close();
            return false;
        }
        match attendance.visit.as_ref().filter(|visit| visit.took_shortcut()) {
            Some(_) if has_failed => {
                attempt.extra_mut().sharing = Sharing::Warm;
                account.waste += attempt.elapsed;
            }
            visit => account.credit += visit.map(|visit| visit.saved()).unwrap_or_default(),
        }
        true
    }

    /// Has later runs start the programs of `instance` anew.
    pub fn avoid(&self, instance: &'a Instance) {
        self.account.lock().failing.push(instance);
    }

    /// Ends the parents, and adds what was learned to the history.
    pub fn close(self) {
        let Some(pool) = self.pool else { return };
        pool.close();
        let (learned, failing) = (pool.learned(), self.account.into_inner().failing);
        for (root, before) in self.rules.past.into_iter().filter(|_| self.records_history) {
            let change = |warmth: &mut Warmth| {
                for (program, cost) in learned.iter().filter_map(|(program, cost)| Some((program.to_str()?, cost))) {
                    match cost {
                        Some(cost) => _ = warmth.programs.entry(program.to_owned()).or_insert(cost.as_micros() as u64),
                        None => _ = warmth.programs.remove(program),
                    }
                }
                let own = failing.iter().filter(|instance| instance.test.suite().exec_root == root);
                warmth.failing_tests.extend(own.map(|instance| history_name(instance).to_string()));
            };
            let mut after = before.clone();
            change(&mut after);
            if after != before {
                history::save_warmth(root, change);
            }
        }
    }
}

impl Account<'_> {
    fn pays(&self) -> bool {
        self.waste <= self.credit + WASTE_ALLOWED
    }
}
