//! How cases are dealt to processes, and what the name of a split entry stands for.

use super::by_case::{googletest_program, googletest_tree, one_case, process_count, runs, thirty_cases};
use super::entry;
use crate::support::Dir;

/// The lines of the file `ran`, which is then removed. A `|` stands where the process changes.
fn sequence(dir: &Dir) -> String {
    let text = dir.read("ran");
    std::fs::remove_file(dir.path("ran")).unwrap();
    let lines = Vec::from_iter(text.lines().map(|line| line.split_once(' ').unwrap()));
    let processes =
        lines.chunk_by(|a, b| a.1 == b.1).map(|cases| Vec::from_iter(cases.iter().map(|it| it.0)).join(" "));
    Vec::from_iter(processes).join(" | ").replace("Some/Many.passes/", "")
}

#[needs("ctest", "googletest")]
#[test]
fn with_no_j_a_program_runs_as_one_process_whatever_its_times() {
    let program = googletest_program();
    let dir = Dir::new();
    dir.write("lit.cfg.toml", "name = 's'\n[googletest]\nsuffix = 'Tests'\n");
    std::fs::copy(program, dir.path("aTests")).unwrap();
    let times: String =
        (0..30).map(|number| format!("{}e+00 ./aTests/Some/Many/passes/{number}\n", number + 1)).collect();
    let run = |flags: &[&str]| {
        dir.write(".lit_test_times.txt", &times);
        let mut command = dir.command(&[&["--filter", "Many", "."], flags].concat());
        crate::support::Answer::of(command.env("LIT_MAX_WORKERS", "4")).exits(0);
    };
    for flags in [&[][..], &["-j1"]] {
        run(flags);
        assert_eq!(sequence(&dir), Vec::from_iter((0..30).map(|number| number.to_string())).join(" "));
    }
    run(&["-j4"]);
    assert_eq!(process_count(&runs(&dir, "ran")), 4);
}

#[needs("ctest", "googletest")]
#[test]
fn entries_of_a_serial_tree_share_a_process_only_in_their_listed_order() {
    let cases =
        |numbers: &[u8]| numbers.iter().map(|it| one_case(&format!("Some/Many.passes/{it}"))).collect::<String>();
    let text = cases(&[5, 6, 1, 2]) + &entry("between", "echo between 0 >>ran", "") + &cases(&[7, 9]);
    let dir = googletest_tree(&text);
    dir.rlit(&["--by-case"]).exits(0);
    assert_eq!(sequence(&dir), "5 6 | 1 2 | between | 7 9");
}

#[needs("ctest", "googletest")]
#[test]
fn entries_that_others_wait_for_are_batched_too() {
    let uses = |number| format!("set_tests_properties(Some/Many.passes/{number} PROPERTIES FIXTURES_REQUIRED f)\n");
    let one_each = thirty_cases() + &(0..30).map(uses).collect::<String>();
    let split = "add_test(big @PROGRAM@ --gtest_filter=Some/*)\n".to_owned();
    for (tests, properties) in [(one_each, "FIXTURES_CLEANUP f"), (split, "DEPENDS big")] {
        let dir = googletest_tree(&(entry("last", "[ $(wc -l <ran) = 30 ]", properties) + &tests));
        for (flag, most) in [("-j1", 1), ("-j2", 2)] {
            assert_eq!(dir.rlit(&["--by-case", flag]).exits(0).verdicts().len(), 31);
            assert!(process_count(&runs(&dir, "ran")) <= most);
        }
    }
}

#[needs("ctest", "googletest")]
#[test]
fn entries_with_variables_of_their_own_keep_them() {
    let with = |name: &str, mode: &str| {
        format!(
            "add_test({name} @PROGRAM@ --gtest_filter=Own.variable)\n\
             set_tests_properties({name} PROPERTIES ENVIRONMENT MODE={mode})\n"
        )
    };
    let dir = googletest_tree(&(with("right", "own") + &with("wrong", "other")));
    dir.rlit(&["--by-case"]).exits(1).gives("right", "PASS").gives("wrong", "FAIL");
}

#[needs("ctest", "googletest")]
#[test]
fn the_name_of_a_split_entry_covers_its_cases() {
    let text = "add_test(big @PROGRAM@ --gtest_filter=Own.* mine)\nset_tests_properties(big PROPERTIES ENVIRONMENT MODE=own)\n";
    let dir = googletest_tree(&(text.to_owned() + &entry("big/other", "true", "")));
    let cases = ["big/Own/argument", "big/Own/variable"];
    for flags in [&["--filter", "big$"][..], &["ctest :: big"], &["--filter-out", "other"]] {
        let answer = dir.rlit(&[&["--by-case"], flags].concat());
        assert_eq!(Vec::from_iter(answer.exits(0).verdicts().into_keys()), cases, "{flags:?}");
    }
    assert_eq!(dir.rlit(&["--by-case", "--filter-out", "big$"]).verdicts().len(), 1);
    assert_eq!(Vec::from_iter(dir.rlit(&["--by-case", "--shard", "1/2"]).verdicts().into_keys()), cases);
    dir.rlit(&["--by-case", "--unsupported", "big"]).exits(0).gives("big", "UNSUPPORTED");
    dir.rlit(&["--by-case", "--xfail", "ctest :: big"]).exits(1).gives("big", "XPASS");

    let with_rule = |rule: &str| {
        dir.write("rules.toml", format!("[[rule]]\nenv = {{ MODE = 'other' }}\n{rule}\n"));
        dir.rlit(&["--by-case", "--rules", "rules.toml"])
    };
    with_rule("tests = ['big']").exits(1).gives("big/Own/variable", "FAIL").never_says("matches no test");
    with_rule("tests = ['big']\nexcept = ['Own.variable']").exits(0);
    with_rule("tests = ['*']\nexcept = ['big']").exits(0);
    with_rule("tests = ['big']\nxfail = '*'").exits(0).gives("big", "XFAIL");
}
