//! Every flag's section in `--help`, and the modes in which it does something.

/// A set of modes, with one bit for each.
pub type Modes = u16;

/// A plain run, and `--watch` and `--emit-matrix`, which pass their flags on to plain runs.
pub const RUN: Modes = 1;
pub const SLURM: Modes = 1 << 1;
pub const MERGE: Modes = 1 << 2;
pub const REPLAY: Modes = 1 << 3;
pub const BISECT: Modes = 1 << 4;
pub const SHELL: Modes = 1 << 5;
pub const EXPLAIN: Modes = 1 << 6;
pub const LINT: Modes = 1 << 7;
/// `--show-suites`, `--show-tests` and `--show-used-features`.
pub const LIST: Modes = 1 << 8;
/// `--show-devices` and `--check-devices`.
pub const DEVICES: Modes = 1 << 9;
pub const CONVERT: Modes = 1 << 10;
/// `--init` and `--generate`, which read no config.
pub const TEMPLATE: Modes = 1 << 11;

/// `-N`, `--print-labels` and `--list-presets`.
pub const ASK_CTEST: Modes = 1 << 15;

const ALL: Modes = Modes::MAX;
/// For a mode's own flags, which are an error in any other mode.
const OWN: Modes = ALL;
const RUNS: Modes = RUN | SLURM;
const CAUSE: Modes = REPLAY | BISECT;
const REPORTS: Modes = RUNS | CAUSE | MERGE;
const LEASES: Modes = RUNS | CAUSE | SHELL;
const PLANS: Modes = LEASES | EXPLAIN;
const DISCOVERS: Modes = PLANS | LINT | LIST;
/// The modes that load configs. A flag that a Python config can read from `lit_config` may matter in any of them.
const LOADS: Modes = DISCOVERS | DEVICES | CONVERT;

/// The long names of some flags, and the modes that use them.
type Row = (&'static str, Modes);

const CTEST: &str = "Run a CTest tree";

/// The sections of `--help`, in order.
const SECTIONS: &[(&str, &[Row])] = &[
    (
        "Choose tests",
        &[
            ("filter filter-out label label-out", PLANS | MERGE),
            ("rerun-failed filter-failed changed-tests", PLANS),
            ("max-tests", RUNS | EXPLAIN),
            ("allow-empty-runs", RUNS | EXPLAIN | MERGE),
        ],
    ),
    (
        "Run tests",
        &[
            ("threads", RUNS | CAUSE | EXPLAIN),
            ("timeout", LOADS),
            ("env test-arg", DISCOVERS),
            ("max-time", LEASES),
            ("max-failures", RUNS),
            ("order shuffle", LOADS),
            ("seed", PLANS),
            ("builtin-tools", PLANS | LINT),
            ("no-warm", PLANS),
            ("path no-execute update-tests per-test-coverage gtest-sharding no-gtest-sharding", LOADS),
            ("skip-test-time-recording incremental", RUNS),
        ],
    ),
    (
        "Choose and check devices",
        &[
            ("backend device each-device", DISCOVERS | DEVICES),
            ("device-wait", LEASES),
            ("show-devices json check-devices", OWN),
        ],
    ),
    ("Run only what changed", &[("watch", OWN), ("cache", RUNS | EXPLAIN), ("cache-size write-inputs", RUNS)]),
    (
        "Choose what is printed",
        &[
            ("verbose show-all succinct test-output print-result-after", REPORTS),
            ("live", RUN),
            ("quiet diagnostic-level", ALL),
            ("progress-bar no-progress-bar min-output-interval", RUN | CAUSE),
            ("terse-summary no-terse-summary relative-paths time-tests show-excluded show-skipped", REPORTS),
            ("show-unsupported show-pass show-flakypass show-fixed show-xfail show-code", REPORTS),
        ],
    ),
    (
        "Write reports",
        &[
            ("output html xunit-xml-output resultdb-output time-trace-output", REPORTS),
            ("report-failures-only use-unique-output-file-name", REPORTS),
        ],
    ),
    (
        "Handle known failures and flaky tests",
        &[
            ("rules xfail xfail-not unsupported unsupported-not", DISCOVERS),
            ("exclude-xfail", PLANS),
            ("retries", RUNS),
            ("max-retries-per-test", LOADS),
            ("stress", RUNS | REPLAY | EXPLAIN),
        ],
    ),
    (
        "Find the cause of a failure",
        &[
            ("replay bisect only-with shell", OWN),
            ("run-under sanitize", RUNS | CAUSE | EXPLAIN),
            ("vg vg-leak vg-arg", LOADS),
        ],
    ),
    ("Look at tests without running them", &[("explain lint show-tests show-suites show-used-features", OWN)]),
    ("Set up a suite", &[("init convert", OWN), ("param config-prefix python debug", LOADS)]),
    (
        CTEST,
        &[
            ("ctest test-dir build-config", DISCOVERS | DEVICES),
            ("preset presets-file", DISCOVERS | DEVICES),
            ("list-presets show-only print-labels", OWN),
            ("tests-regex exclude-regex label-regex label-exclude by-case resource-spec-file", DISCOVERS),
            ("tests-information union tests-from-file exclude-from-file failover no-tests", DISCOVERS),
            ("fixture-exclude-any fixture-exclude-setup fixture-exclude-cleanup", DISCOVERS),
            ("repeat stop-on-failure stop-time test-load", RUNS),
            ("schedule-random-seed interactive-debug-mode overwrite entry-timeout", PLANS),
            ("silent output-log", ALL),
            ("output-junit", REPORTS),
            ("test-output-size-passed test-output-size-failed test-output-truncation", RUNS | CAUSE),
        ],
    ),
    ("Run a pytest suite", &[("pytest", DISCOVERS)]),
    (
        "Judge a run in CI",
        &[
            ("require-device", RUNS),
            ("min-run max-skipped fail-on-flaky compare", RUNS | MERGE),
            ("ignore-fail", REPORTS),
        ],
    ),
    (
        "Spread a run over machines",
        &[
            ("shard timings num-shards run-shard", RUNS | EXPLAIN),
            ("mode", PLANS | MERGE),
            ("arch", DISCOVERS | DEVICES),
            ("archive", LEASES),
            ("emit-matrix two-stage slurm sbatch shards merge", OWN),
            ("matrix-job matrix-jobs matrix-id", RUNS),
            ("matrix-route", PLANS),
        ],
    ),
    ("Other", &[("generate tool help version", OWN)]),
];

pub struct Entry {
    pub long: &'static str,
    pub section: &'static str,
    pub modes: Modes,
}

/// Every flag, in the order of `--help`.
pub fn entries() -> impl Iterator<Item = Entry> {
    let rows = SECTIONS.iter().flat_map(|&(section, rows)| rows.iter().map(move |&row| (section, row)));
    rows.flat_map(|(section, (flags, modes))| flags.split(' ').map(move |long| Entry { long, section, modes }))
}

/// Whether ctest has this flag, under any name.
pub fn is_of_ctest(long: &str) -> bool {
    let is_shared =
        "threads timeout verbose live succinct shuffle rerun-failed test-arg".split(' ').any(|it| it == long);
    is_shared || (long != "by-case" && entries().any(|entry| entry.long == long && entry.section == CTEST))
}

#[cfg(test)]
mod tests {
    use super::*;
    use clap::CommandFactory;

    #[test]
    fn every_flag_is_in_one_row() {
        let mut command = crate::cli::flags::Flags::command();
        command.build();
        let flags = command.get_arguments().filter(|arg| !arg.is_positional());
        for long in flags.map(|arg| arg.get_long().expect("every flag has a long name")) {
            let rows = entries().filter(|entry| entry.long == long).count();
            assert_eq!(rows, 1, "--{long} must be in one row of SECTIONS");
        }
    }

    #[test]
    fn a_plain_run_uses_every_flag() {
        assert_eq!(Vec::from_iter(entries().filter(|it| it.modes & RUN == 0).map(|it| it.long)), [""; 0]);
    }
}
