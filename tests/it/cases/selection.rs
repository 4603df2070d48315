//! Everything that takes a test takes a case, and no program vanishes.

use super::programs::{add_catch2, add_googletest, assert_verdicts, googletest, take_names};
use crate::support::{Answer, Dir};

const CASES: &str = "A.one; A.two fail; P/B.three/0; A.DISABLED_four";

#[needs("googletest")]
#[test]
fn filters_and_lists_of_failures_take_cases() {
    let dir = googletest("plain", "", CASES);
    assert_verdicts(dir.rlit(&[".", "--filter-out", "A/two"]).exits(0), "A/one=PASS P/B/three/0=PASS");
    assert_eq!(take_names(&dir), ["A.one", "P/B.three/0"]);
    for name in ["A.two", "./DemoTests/A/two", "s :: ./DemoTests/A/two", "./DemoTests"] {
        assert_verdicts(dir.rlit(&[".", "--xfail", name]).exits(0), "A/one=PASS A/two=XFAIL P/B/three/0=PASS");
    }
    dir.rlit(&[".", "--show-tests"]).says("s :: ./DemoTests/P/B/three/0").never_says("DISABLED");
}

#[needs("googletest")]
#[test]
fn a_printed_name_is_a_path() {
    let dir = googletest("plain", "", CASES);
    let absolute = dir.path("DemoTests/A/one").display().to_string();
    for name in ["s :: ./DemoTests/A/one", "./DemoTests/A/one", "DemoTests/A.one", &absolute] {
        assert_verdicts(dir.rlit(&[name]).exits(0), "A/one=PASS");
    }
    assert_verdicts(&dir.rlit(&["DemoTests/A"]), "A/one=PASS A/two=FAIL");
    assert_verdicts(&dir.rlit(&["DemoTests/A/DISABLED_four", "DemoTests/A/one"]), "A/DISABLED_four=PASS A/one=PASS");
    dir.rlit(&["DemoTests/A/onr"]).exits(2).says("A/one");
}

#[test]
fn a_printed_name_of_a_file_is_a_path_too() {
    let dir = Dir::suite("[backends.host]\n[backends.other]\nruntime = 'host'");
    dir.write("sub/a.test", "RUN: %{run} true\n").write("b.test", "RUN: true\n");
    assert_verdicts(&dir.rlit(&["s :: b.test", "s :: sub/a.test [other]"]), "b.test=PASS sub/a.test [other]=PASS");
    assert_verdicts(&dir.rlit(&["sub/a.test [host]"]), "sub/a.test [host]=PASS");
    assert_verdicts(&dir.rlit(&["s :: sub/a.test"]), "sub/a.test [host]=PASS sub/a.test [other]=PASS");
    dir.rlit(&["t :: b.test"]).exits(2);
}

#[needs("googletest")]
#[test]
fn a_program_in_a_subfolder_has_one_name_however_it_is_reached() {
    let dir = Dir::new();
    dir.write("lit.cfg.toml", "name = 's'\n[googletest]\nsuffix = 'Tests'\nsubdirs = ['.', 'bin']\n");
    add_googletest(&dir, "plain", "bin/DemoTests", "A.one");
    for input in [".", "bin", "bin/DemoTests", "s :: bin/DemoTests/A/one"] {
        assert_verdicts(&dir.rlit(&[input]), "bin/DemoTests/A/one=PASS");
    }
}

#[needs("googletest")]
#[test]
fn only_failed_cases_run_again_and_a_filtered_run_forgets_none() {
    let dir = googletest("plain", "", CASES);
    dir.rlit(&["."]).exits(1);
    Answer::of(dir.command(&["."]).env("GTEST_FILTER", "A.one")).exits(0);
    take_names(&dir);
    dir.rlit(&[".", "--rerun-failed"]).exits(1);
    assert_eq!(take_names(&dir), ["A.two"]);
}

#[needs("googletest")]
#[test]
fn inherited_filters_and_shards_narrow_once() {
    let cases: Vec<_> = (0..12).map(|n| format!("{}.c{n:02}", ["A", "B"][n / 9])).collect();
    let dir = googletest("plain", "", &cases.join(";"));
    for (index, rlit_shard) in [("0", "1/2"), ("0", "2/2"), ("1", "1/2"), ("1", "2/2")] {
        let variables = [("GTEST_FILTER", "A.*"), ("GTEST_TOTAL_SHARDS", "2"), ("GTEST_SHARD_INDEX", index)];
        Answer::of(dir.command(&[".", "--shard", rlit_shard]).envs(variables)).exits(0);
    }
    assert_eq!(take_names(&dir), cases[..9]);
    Answer::of(dir.command(&["."]).env("GTEST_FILTER", "a.*")).exits(2).says("GTEST_FILTER=a.* matches no case");
    Answer::of(dir.command(&["."]).env("GTEST_SHARD_INDEX", "1")).exits(1).says("GTEST_TOTAL_SHARDS is not set");
}

#[needs("googletest")]
#[test]
fn a_program_with_no_cases_does_not_vanish() {
    let dir = googletest("plain", "", "A.one");
    add_googletest(&dir, "plain", "EmptyTests", "!loud");
    assert_verdicts(dir.rlit(&["."]).exits(0).says("EmptyTests' lists no cases"), "./EmptyTests=SKIPPED A/one=PASS");
    add_googletest(&dir, "plain", "BrokenTests", "!cannot-list no data file");
    dir.rlit(&["."]).exits(1).says("no data file").gives("./BrokenTests/failed_to_discover_tests_from_gtest", "FAIL");
}

#[needs("googletest")]
#[test]
fn two_programs_keep_their_names_apart_without_sharding() {
    let dir = googletest("plain", "", "A.one");
    add_googletest(&dir, "plain", "OtherTests", "A.one fail");
    assert_verdicts(&dir.rlit(&[".", "--no-gtest-sharding"]), "./OtherTests/A/one=FAIL A/one=PASS");
}

#[needs("catch2-3", "googletest")]
#[test]
fn init_recognises_test_programs_and_their_runtime() {
    let dir = Dir::new();
    add_googletest(&dir, "hip", "blas-test", "A.one");
    add_catch2(&dir, 3, "unit-test");
    dir.rlit(&["--init"]).exits(0).never_says("hello");
    let config = dir.read("lit.cfg.toml");
    assert!(
        config.contains("suffixes = [\"-test\"]\n[googletest]\n[catch2]\n") && config.ends_with("\n[backends.hip]\n")
    );
    let hip = crate::support::fake_hip::FakeHip::new(&dir, &["gfx90a:8G"]);
    hip.rlit(&[".", "--show-tests"]).exits(0).says("./blas-test/A/one").says("./unit-test/passes");
}
