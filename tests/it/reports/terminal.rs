//! The terminal text that is rlit's own: reasons, warnings, colour, the bar, and when lines appear.

use super::screen::Screen;
use super::{each_verdict, in_order};
use crate::support::{Answer, Dir};
use std::io::{BufRead, BufReader};
use std::process::Stdio;

fn mostly_unsupported() -> Dir {
    let dir = Dir::suite("");
    for name in ["a", "b", "c", "d", "e"] {
        dir.write(&format!("{name}.test"), "RUN: true\nREQUIRES: moon-base\n");
    }
    dir.write("f.test", "REQUIRES: warp-drive\nRUN: true\n");
    dir.write("pass.test", "RUN: true\n");
    dir
}

#[test]
fn reasons_follow_the_counts_in_groups() {
    let answer = mostly_unsupported().rlit(&["."]);
    answer.exits(0).never_says("NO TEST RAN").says(
        "\nTotal Discovered Tests: 7\n  Unsupported: 6 (85.71%)\n  Passed     : 1 (14.29%)\n\
         \nWhy tests did not run:\n\
         \x20 5 unsupported: Missing required feature(s): moon-base\n\
         \x20     a.test:2, b.test:2, c.test:2 and 2 more\n\
         \x20 1 unsupported: Missing required feature(s): warp-drive\n\
         \x20     f.test:1\n",
    );
}

#[test]
fn quiet_drops_the_reasons_and_show_unsupported_gives_all() {
    let dir = mostly_unsupported();
    dir.rlit(&["-q", "."]).never_says("moon-base");
    dir.rlit(&["-q", "--show-unsupported", "."])
        .says("Unsupported Tests (6):\n  s :: a.test\n")
        .says("      d.test:2\n      e.test:2\n");
}

#[test]
fn a_flood_of_reasons_is_cut_short() {
    let dir = Dir::suite("");
    for n in 10..55 {
        dir.write(&format!("{n}.test"), format!("REQUIRES: thing{n}\nRUN: true\n"));
    }
    let answer = dir.rlit(&["."]);
    answer.says("thing49").never_says("thing50");
    answer.says("and 5 more tests for 5 other reasons");
    dir.rlit(&["--show-unsupported", "."]).says("thing54");
}

#[test]
fn a_run_in_which_nothing_ran_warns() {
    let answer = mostly_unsupported().rlit(&["--filter-out=pass", "."]);
    answer.exits(0);
    assert!(answer.stderr.contains("warning: NO TEST RAN: 6 tests selected"), "{answer:?}");
}

#[test]
fn a_run_that_was_only_to_build_does_not_warn() {
    let dir = Dir::suite("[backends.host]");
    dir.write("a.test", "RUN: echo building\nRUN: %{run} false\n");
    let answer = dir.rlit(&["--mode=build-only", "."]);
    answer.says("built, not run").never_says("NO TEST RAN");
}

#[test]
fn stress_prints_failure_rates() {
    let dir = each_verdict();
    dir.rlit(&["--stress=4", "flaky.test", "pass.test"]).exits(1).says(
        "\nFailure rates:\n  2 of 4 runs failed (50.0%): s :: flaky.test\n  0 of 4 runs failed (0.0%): s :: pass.test\n",
    );
}

#[test]
fn bad_values_are_refused() {
    let dir = each_verdict();
    for (flag, hint) in [
        ("--time-tests=0", "a positive number or 'all'"),
        ("--min-output-interval=-1", "0 or more"),
        ("--test-output=some", "failed-or-flaky"),
    ] {
        dir.rlit(&[flag, "."]).exits(2).says(hint);
    }
    // Without `=`, the word after --time-tests is a path.
    dir.rlit(&["--time-tests", "pass.test"]).says("Slowest Tests (1 of 1):");
}

#[test]
fn a_line_appears_while_a_later_test_still_runs() {
    let dir = Dir::suite("");
    for n in 0..20 {
        dir.write(&format!("a{n:02}.test"), "RUN: echo quick\n");
    }
    dir.write("z.test", "RUN: sh -c 'until test -e %S/seen; do sleep 0.02; done'\n");
    let mut command = dir.command(&in_order(&["--timeout=60"]));
    let mut rlit = command.stdout(Stdio::piped()).spawn().unwrap();
    for line in BufReader::new(rlit.stdout.take().unwrap()).lines() {
        if line.unwrap().ends_with("(20 of 21)") {
            dir.write("seen", "");
        }
    }
    assert!(rlit.wait().unwrap().success());
}

/// What rlit sends to a terminal.
fn on_terminal(dir: &Dir, line: &str) -> String {
    Screen::run(|script| dir.program(script), &format!("{line} -j1 --order=lexical .")).finish()
}

#[needs("script")]
#[test]
fn a_terminal_gets_colour_and_a_bar() {
    let dir = each_verdict();
    let (red, bar) = ("\x1b[1m\x1b[31mFAIL\x1b[0m: s :: sub.dir/fail.test", "0/7");
    for (line, coloured, with_bar) in [
        (r#""$RLIT""#, true, true),
        (r#""$RLIT" --no-progress-bar"#, true, false),
        (r#"NO_COLOR=1 "$RLIT" -s"#, false, true),
        (r#"TERM=dumb "$RLIT" -s"#, false, false),
    ] {
        let text = on_terminal(&dir, line);
        assert!(text.contains("Total Discovered Tests: 7"), "{line}: {text}");
        assert_eq!((text.contains(red), text.contains(bar)), (coloured, with_bar), "{line}: {text:?}");
    }
}

#[needs("script")]
#[test]
fn min_output_interval_holds_the_bar_still() {
    let dir = Dir::suite("");
    dir.write("a.test", "RUN: true\n").write("b.test", "RUN: sleep 0.3\n");
    let text = on_terminal(&dir, r#""$RLIT" --min-output-interval=600"#);
    assert!(text.contains("0/2") && !text.contains("1/2"), "{text:?}");
}

#[test]
fn a_pipe_gets_colour_only_on_request() {
    let dir = each_verdict();
    let mut command = dir.command(&["-v", "."]);
    Answer::of(command.env_remove("CLICOLOR_FORCE").env_remove("NO_COLOR")).never_says("\x1b");
    Answer::of(command.env("CLICOLOR_FORCE", "1")).says("\x1b[1m\x1b[32mPASS\x1b[0m: s :: pass.test");
}
