//! Seeded suites of awkward tests, under pairs of rlit's shortcuts and under a serial peer: lit, ctest or the program.
//!
//! No test or run may be green under rlit where it is red under the peer. With no shortcut, each verdict must be the
//! peer's. `limits.rs` has the exceptions, which are counted apart. For a long run:
//! `RLIT_CASES=5000 cargo test --test it pairs:: -- --nocapture`.
//!
//! | variable | meaning |
//! |---|---|
//! | `RLIT_CASES` | the number of suites |
//! | `RLIT_SEED` | the first seed. With `RLIT_CASES=1`, only that one runs |
//! | `RLIT_AT_ONCE` | how many seeds are under way at once |
//! | `RLIT_TEST_BINARY` | another rlit to test |

mod drivers;
mod files;
mod judge;
mod limits;
mod plan;
mod slice;

use crate::support::{Dir, RLIT, need, need_lit, setting};
use drivers::{Report, Tools};
use judge::{Difference, Finding};
use plan::{Shortcut, Trial};
use slice::SLICE;
use std::collections::{BTreeMap, BTreeSet};
use std::mem::ManuallyDrop;
use std::sync::Mutex;

#[derive(Default)]
struct Tally {
    suites: BTreeMap<plan::Format, usize>,
    red_peers: usize,
    cached_passes: usize,
    /// How many suites have each difference.
    differences: BTreeMap<Difference, usize>,
}

impl Tally {
    fn add(&mut self, trial: &Trial, theirs: &Report, ours: &Report, findings: &[Vec<Finding>]) {
        *self.suites.entry(trial.format).or_default() += trial.suites.len();
        let failures = theirs.lines.iter().filter(|line| judge::is_failure(line));
        self.red_peers += BTreeSet::from_iter(failures.map(|line| &line.suite)).len();
        self.cached_passes += ours.cached_passes;
        for of_suite in findings {
            for difference in BTreeSet::from_iter(of_suite.iter().map(|(difference, _)| *difference)) {
                *self.differences.entry(difference).or_default() += 1;
            }
        }
    }

    fn count(&self, difference: Difference) -> usize {
        self.differences.get(&difference).copied().unwrap_or(0)
    }
}

fn describe(trial: &Trial) -> String {
    let Trial { seed, format, cards, shortcuts, earlier, .. } = trial;
    let backend = if trial.has_backend { " with a backend" } else { "" };
    let earlier = if trial.has(Shortcut::RerunFailed) { format!(" after {earlier:?}") } else { String::new() };
    format!("seed {seed}, {format:?}{backend}, {cards} cards, {shortcuts:?}{earlier}")
}

/// Prints each difference that no limit covers, and then keeps rlit's folder.
fn run(trial: &Trial, tools: &Tools, tally: &Mutex<Tally>) {
    let theirs = drivers::peer(&Dir::new(), trial, tools);
    let dir = Dir::new();
    let ours = drivers::rlit(&dir, trial, tools);
    let findings = judge::judge(trial, &theirs, &ours);
    let faults = findings.iter().flatten().filter(|(difference, _)| !matches!(difference, Difference::Within(_)));
    let text = String::from_iter(faults.map(|(fault, test)| format!("{fault:?}: {}: {test}\n", describe(trial))));
    if !text.is_empty() {
        let kept = ManuallyDrop::new(dir);
        kept.write("../transcript", format!("{}{}", theirs.transcript, ours.transcript));
        println!("{text}  seed {} is kept in {}", trial.seed, kept.root().parent().unwrap().display());
    }
    tally.lock().unwrap().add(trial, &theirs, &ours, &findings);
}

fn tools() -> Tools {
    need("FileCheck");
    need("timeout");
    let rlit = std::path::absolute(std::env::var_os("RLIT_TEST_BINARY").unwrap_or(RLIT.into())).unwrap();
    Tools {
        rlit,
        python: need_lit(23),
        installed_ctest: need("ctest"),
        recent_ctest: need("ctest-4"),
        programs: files::build_programs(),
    }
}

#[needs("ctest", "ctest-4", "FileCheck", "googletest", "lit23", "timeout")]
#[test]
fn no_pair_of_shortcuts_is_green_where_a_serial_peer_is_red() {
    let tools = tools();
    let wanted = setting("RLIT_CASES", SLICE);
    let trials = plan::trials(setting("RLIT_SEED", 1), wanted);
    let (trials, tally) = (Mutex::new(trials), Mutex::new(Tally::default()));
    let next = || trials.lock().unwrap().next();
    std::thread::scope(|scope| {
        for _ in 0..setting("RLIT_AT_ONCE", 6) {
            scope.spawn(|| std::iter::from_fn(next).for_each(|trial| run(&trial, &tools, &tally)));
        }
    });

    let tally = tally.into_inner().unwrap();
    let suites: usize = tally.suites.values().sum();
    let [green, other, red] =
        [Difference::WronglyGreen, Difference::OtherVerdict, Difference::WronglyRed].map(|it| tally.count(it));
    println!("{suites} suites {:?}, {} with a red peer", tally.suites, tally.red_peers);
    println!("{green} wrongly green, {red} wrongly red under a shortcut, {other} with another wrong verdict");
    for (difference, count) in &tally.differences {
        if let Difference::Within(limit) = difference {
            println!("{count} within the limit {limit:?}");
        }
    }
    assert_eq!((green, other), (0, 0), "the seeds are printed above");
    if wanted >= SLICE {
        // A driver that is always red, or that takes no shortcut, has not passed.
        assert!(red <= suites / 100, "too many suites are wrongly red");
        assert!(tally.cached_passes > 0, "nothing came from the cache");
        assert!((suites / 4..suites * 9 / 10).contains(&tally.red_peers), "the peers must be both red and green");
    }
}
