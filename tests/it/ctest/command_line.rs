//! Command lines that were written for ctest, and pairs of modes.

use super::{entry, tree};
use crate::support::{CONFIG, Dir};

#[needs("ctest")]
#[test]
fn verbose_flags_run_the_tests_and_show_their_output() {
    let dir = tree(&entry("t", "echo $((6 * 7))nd", ""));
    for flag in ["-V", "-VV", "--verbose", "--extra-verbose"] {
        dir.rlit(&[flag]).exits(0).gives("t", "PASS").says("42nd");
    }
    dir.rlit(&["--output-on-failure"]).exits(0).never_says("42nd");
    let matrix = dir.rlit(&["--output-on-failure", "--emit-matrix", "github"]);
    matrix.exits(0).says("-v ").never_says("--verbose");

    let elsewhere = Dir::new();
    elsewhere.rlit(&["-V", dir.root().to_str().unwrap()]).exits(0).says("42nd");
    elsewhere.rlit(&["-V"]).exits(0).says(env!("CARGO_PKG_VERSION"));
    elsewhere.rlit(&["-V", "no-such-tree"]).exits(2);
}

#[needs("ctest")]
#[test]
fn what_rlit_lacks_is_refused_by_name() {
    let dir = tree(&entry("t", "touch ran", ""));
    let lines = "-D Experimental,-D NightlyTest,-D A:STRING=b,-D CTEST_X=1,-S a.cmake,-SP a.cmake,-T Test,-M Nightly,\
        --build-and-test . .,--out-of-date";
    for line in lines.split(',') {
        let words = Vec::from_iter(line.split(' '));
        dir.rlit(&words).exits(2).says(&format!("ctest's {} ", words[0]));
    }
    dir.rlit(&["-DExperimental", "."]).exits(2).says("-D Experimental");
    assert!(!dir.path("ran").exists());
    dir.rlit(&["-D", "output_limit=99", "--param", "Experimental"]).exits(0);
}

#[needs("ctest")]
#[test]
fn a_lit_suite_in_a_build_tree_keeps_the_flags_of_lit() {
    let dir = tree("");
    dir.write("suite/CTestTestfile.cmake", "")
        .write("suite/lit.cfg.toml", CONFIG)
        .write("suite/a.test", "RUN: echo hi\n");
    dir.rlit(&["-D", "Experimental", "--verbose", "--", "suite"]).exits(0).never_says("echo hi");
    dir.rlit(&["-j0", "suite"]).exits(2).says("above 0");
    dir.rlit(&["suite", "-j"]).exits(2);
}

#[test]
fn two_modes_are_an_error() {
    let dir = Dir::suite("");
    dir.write("a.test", "RUN: true\n");
    let modes = "--init --show-devices --check-devices --explain --lint --watch --show-suites --show-tests \
        --show-used-features --convert --generate=man --emit-matrix=github --slurm --merge=a.json --replay=a.json \
        --bisect=a.json --shell";
    let modes = Vec::from_iter(modes.split(' '));
    for (position, &first) in modes.iter().enumerate() {
        for &second in modes[position + 1..].iter().filter(|&&it| (first, it) != ("--show-suites", "--show-tests")) {
            dir.rlit(&[".", first, second]).exits(2).says("cannot be used with");
        }
    }
    dir.rlit(&[".", "--lint", "--compare", "a.json"]).exits(2).says("cannot be used with");
    dir.rlit(&[".", "--show-suites", "--show-tests"]).exits(0).says("Test Suites").says("Available Tests");
}

#[needs("ctest")]
#[test]
fn a_flaky_pass_is_red_when_asked_also_in_a_merge() {
    let dir = tree(&entry("t", "rm tried || ! touch tried", ""));
    dir.rlit(&["--retries=1", "-o", "a.json"]).exits(0).gives("t", "FLAKYPASS");
    dir.rlit(&["--retries=1", "--fail-on-flaky"]).exits(1).gives("t", "FLAKYPASS");
    dir.rlit(&["--merge", "a.json"]).exits(0);
    dir.rlit(&["--merge", "a.json", "--fail-on-flaky"]).exits(1);
    dir.rlit(&["--emit-matrix", "github", "--fail-on-flaky"]).exits(0).says("--fail-on-flaky");
}
