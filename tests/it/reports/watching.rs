//! What someone sees who watches a run on a terminal, or stops it.

use super::each_verdict;
use super::screen::Screen;
use crate::support::Dir;
use crate::support::fake_hip::FakeHip;

/// A command that ends once the file `go` is in the suite.
const UNTIL_GO: &str = "until test -e %S/go; do sleep 0.05; done";

/// The time limit ends a test that would otherwise wait for ever because rlit never showed what was expected.
fn start(dir: &Dir, flags: &str) -> Screen {
    Screen::run(|script| dir.program(script), &format!(r#""$RLIT" --timeout=60 --order=lexical {flags} ."#))
}

#[needs("script")]
#[test]
fn the_status_names_running_and_waiting_tests_and_each_cards_memory() {
    let dir = Dir::suite("[backends.hip]");
    for name in ["a.test", "b.test"] {
        dir.write(name, "REQUIRES: gpu-mem>=20G\nRUN: %{run} hold 20G @%S/go\n");
    }
    let hip = FakeHip::new(&dir, &["gfx90a:32G"]);
    let mut screen = Screen::run(|script| hip.program(script), r#""$RLIT" --timeout=60 -j2 ."#);
    screen.wait_for(&[
        r"^  0% \[-+\] 0/2 ",
        r"^  running  \d:\d\d  s :: [ab].test \[hip:gfx90a\]  on hip:0$",
        r"^  waiting  \d:\d\d  s :: [ab].test \[hip:gfx90a\]  for .*20.* GiB",
        r"^  hip:0  20.* GiB used, 20.* GiB reserved, of 32 GiB$",
    ]);
    dir.write("go", "");
    screen.finish();
    let left = screen.text();
    assert!(left.contains("(2 of 2)") && left.contains("Passed: 2"), "{left}");
    assert!(["% [", "running", "waiting", "reserved"].iter().all(|status| !left.contains(status)), "{left}");
}

#[needs("script")]
#[test]
fn a_test_far_slower_than_its_history_gets_one_notice() {
    let dir = Dir::suite("");
    dir.write("a.test", format!("RUN: sh -c '{UNTIL_GO}'\n")).write("go", "");
    dir.rlit(&["."]).exits(0);
    std::fs::remove_file(dir.path("go")).unwrap();
    let mut screen = start(&dir, "");
    screen.wait_for(&[r"^Slow: s :: a.test has run for [\d.]+s, and usually takes", r"^  running .* \(usually "]);
    dir.write("go", "");
    screen.finish();
    assert_eq!(screen.text().matches("Slow:").count(), 1, "{}", screen.text());
}

#[needs("script")]
#[test]
fn ctrl_c_shows_the_output_of_a_hung_test_apart_from_those_that_never_began() {
    let dir = Dir::suite("");
    dir.write("a.test", format!("RUN: sh -c 'echo $0 ready; echo > %S/fifo; {UNTIL_GO}' kernel\n"));
    dir.write("b.test", "RUN: true\n");
    assert!(dir.program("mkfifo").arg("fifo").status().unwrap().success());
    let mut screen = start(&dir, "-j1");
    screen.wait_for(&["^  running .* s :: a.test$"]);
    dir.read("fifo");
    screen.type_keys("\x03");
    screen.finish();
    screen.wait_for(&[
        r"^Stopped while running \(1\):\n  after [\d.]+s: s :: a.test$",
        r"^    \| # \| kernel ready$",
        r"^  1 skipped: the run was interrupted\n +b.test$",
    ]);
}

#[needs("script")]
#[test]
fn ctrl_z_clears_the_status_for_the_shell_and_fg_brings_it_back() {
    let dir = Dir::suite("");
    dir.write("a.test", format!("RUN: sh -c '{UNTIL_GO}'\n"));
    let line = r#"sh -mc '"$RLIT" --timeout=60 .; echo prompt; read line; fg'"#;
    let mut screen = Screen::run(|script| dir.program(script), line);
    screen.wait_for(&["^  running .* s :: a.test$"]);
    screen.type_keys("\x1a");
    screen.wait_for(&["^prompt"]);
    assert!(!screen.text().contains("a.test"), "{}", screen.text());
    screen.type_keys("\n");
    screen.wait_for(&["^  running .* s :: a.test$"]);
    dir.write("go", "");
    assert!(screen.finish().contains("(1 of 1)"));
}

#[needs("script")]
#[test]
fn a_failure_with_no_log_brings_a_hint_on_a_terminal_only() {
    let dir = each_verdict();
    for (flags, hinted) in [("", true), ("-v", false), ("-q", false), ("--filter=flaky", false)] {
        let mut screen = start(&dir, flags);
        assert_eq!(screen.finish().contains("Add -v"), hinted, "{flags}");
    }
    dir.rlit(&["."]).exits(1).never_says("Add -v");
}

#[needs("script")]
#[test]
fn escape_bytes_in_a_name_are_shown_as_text() {
    let dir = Dir::suite("");
    let name = "a\x1b]0;title\x07\x1b[2J\u{9b}.test";
    dir.write(name, "REQUIRES: gpu-men\nRUN: true\n").write(&format!("b{name}"), "RUN: echo '%s'\nRUN: false\n");
    for flags in ["-a --time-tests --show-unsupported", "-r --stress=2", "--show-tests", "--lint"] {
        let mut screen = start(&dir, flags);
        let sent = screen.finish();
        assert!(sent.contains("a␛]0;title␇␛[2J\u{fffd}.test"), "{flags}: {sent:?}");
        assert!(["\x1b]", "\x07", "\x1b[2J", "\u{9b}"].iter().all(|raw| !sent.contains(raw)), "{flags}: {sent:?}");
    }
}
