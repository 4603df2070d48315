//! Guards against a green run in which nothing ran.

use crate::backend::{Machine, Spec, Target};
use crate::format::Instance;
use crate::report::{Guard, Run};
use rlit_base::text::count;
use rlit_device::{Kind, Runtime};
use rlit_verdict::{TestResult, Verdict};
use std::collections::BTreeMap;
use std::sync::Arc;

/// The guards that the command line sets.
#[derive(Clone, Copy)]
pub struct Guards {
    pub require_device: bool,
    pub max_skipped: Option<usize>,
    pub min_run: Option<usize>,
    pub fail_on_flaky: bool,
}

impl Guards {
    /// Records in the run which of the guards that count tests have tripped.
    /// In a merged run, each replaces what the same guard said in any one job.
    pub fn judge(&self, run: &mut Run) {
        let verdicts = [
            (Guard::MaxSkipped, self.max_skipped.map(|most| max_skipped(run, most))),
            (Guard::MinRun, self.min_run.map(|least| min_run(run, least))),
            (Guard::FailOnFlaky, self.fail_on_flaky.then(|| flaky(run))),
        ];
        for (guard, verdict) in verdicts {
            match verdict {
                Some(Some(why)) => _ = run.info.tripped.insert(guard, why),
                // A file of failures alone does not show the skips and the flaky passes that tripped its job's guards.
                Some(None) if run.info.failures_only => {}
                Some(None) => _ = run.info.tripped.remove(&guard),
                None => {}
            }
        }
    }

    /// As [`Guards::judge`], for tests that ran here. Unless `--max-skipped` is given, none may have gone without a card.
    pub fn judge_own(&self, run: &mut Run) {
        self.judge(run);
        let notes = counted(run).filter_map(|result| result.notes.as_ref());
        let left = notes.filter(|notes| notes.waited_in_vain).count();
        if left > 0 && self.max_skipped.is_none() {
            let why = format!("{} waited in vain for a device; --max-skipped N allows N skips", count(left, "test"));
            run.info.tripped.insert(Guard::MaxSkipped, why);
        }
    }
}

/// The results that can trip a guard.
fn counted(run: &Run) -> impl Iterator<Item = &TestResult> {
    run.results.iter().filter(|result| !result.is_quarantined())
}

/// `--max-skipped`. UNSUPPORTED does not count: it is the same in every run on this target.
fn max_skipped(run: &Run, most: usize) -> Option<String> {
    let verdicts = counted(run).map(|result| result.verdict());
    let skipped = verdicts.filter(|v| matches!(v, Verdict::Skipped(_))).count();
    let tests = count(skipped, "test");
    (skipped > most).then(|| format!("{tests} skipped, and --max-skipped allows {most}"))
}

fn flaky(run: &Run) -> Option<String> {
    let flaky = counted(run).filter(|result| *result.verdict() == Verdict::FlakyPass).count();
    (flaky > 0)
        .then(|| format!("{} passed only on a later attempt, and --fail-on-flaky is given", count(flaky, "test")))
}

/// `--min-run`. Builds count in a build-only run, since building is all that it is for.
fn min_run(run: &Run, least: usize) -> Option<String> {
    let was_built = |result| run.info.build_only && super::was_only_built(result);
    let ran = run.results.iter().filter(|result| super::ran(result.verdict()) || was_built(result)).count();
    let tests = count(ran, "test");
    (ran < least).then(|| format!("{tests} ran, and --min-run asks for {least}"))
}

/// `--require-device`: says why it trips, if it does. With `--backend`, each backend needs a device. Without it any will do, but
/// in a suite for HIP or CUDA it must be a GPU, so that a CPU device cannot hide a lost card. Nor may an emulator.
pub fn require_device(selected: &[Instance], machine: &Machine, each: bool) -> Option<String> {
    let mut backends: BTreeMap<Arc<str>, Vec<Arc<Target>>> = BTreeMap::new();
    for target in targets(selected, machine) {
        if target.runtime != Runtime::Host {
            backends.entry(target.backend.clone()).or_default().push(target);
        }
    }
    if backends.is_empty() {
        return (!selected.is_empty()).then(|| "--require-device: no backend that uses a device is selected".into());
    }

    let is_real = |targets: &[Arc<Target>]| targets.iter().any(|target| target.emulator().is_none());
    if !each && backends.values().any(|targets| is_real(targets)) {
        backends.retain(|_, targets| is_real(targets));
    }
    let mut all = backends.values().flatten();
    let gpu_needed = !each && all.any(|target| matches!(target.runtime, Runtime::Hip | Runtime::Cuda));
    let lacking: Vec<String> = backends
        .iter()
        .filter(|(_, targets)| {
            let mut devices = targets.iter().flat_map(|target| &target.devices);
            !devices.any(|device| !gpu_needed || device.kind == Kind::Gpu)
        })
        .map(|(backend, targets)| {
            let cause = targets.iter().find_map(|target| target.no_device.as_deref());
            format!("\n  {backend}: {}", cause.unwrap_or("only a CPU device"))
        })
        .collect();
    let tripped = if each { !lacking.is_empty() } else { lacking.len() == backends.len() };
    tripped.then(|| format!("--require-device: no device for{}", lacking.concat()))
}

/// The targets of the tests. A shard may hold none that uses a device: then those of their configs.
fn targets(selected: &[Instance], machine: &Machine) -> Vec<Arc<Target>> {
    let used: Vec<_> = selected.iter().filter_map(|i| i.target.clone()).collect();
    let Some(first) = selected.first() else {
        return used;
    };
    if used.iter().any(|target| target.runtime != Runtime::Host) {
        return used;
    }
    let config = &first.test.suite().root;
    if config.backends.is_empty() {
        return machine.implied_targets();
    }
    let specs: Vec<&Spec> = config.backends.iter().map(|spec| &**spec).collect();
    machine.targets(&specs, &config.env).concat()
}
