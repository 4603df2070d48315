//! Annotations and the job summary on GitHub Actions.

use super::{each_verdict, in_order, odd_suite};
use crate::support::{Answer, Dir};

fn on_github(dir: &Dir, args: &[&str]) -> Answer {
    let mut command = dir.command(args);
    command.env("GITHUB_ACTIONS", "true");
    command.env("GITHUB_WORKSPACE", dir.root().parent().unwrap());
    Answer::of(command.env("GITHUB_STEP_SUMMARY", dir.path("summary.md")))
}

/// The lines that the runner would take for commands.
fn commands(answer: &Answer) -> Vec<String> {
    let obeyed = |line: &&str| line.trim_start().starts_with("::") || line.contains("##[");
    let text = answer.text();
    text.split(['\n', '\r']).filter(obeyed).map(str::to_owned).collect()
}

#[test]
fn a_failure_is_annotated_at_its_run_or_check_line() {
    let dir = each_verdict();
    dir.write("check.test", "RUN: echo one | FileCheck %s\n\nCHECK: one\nCHECK: two\n");
    let answer = on_github(&dir, &in_order(&["--filter=check|/fail|flaky| pass"]));
    let found = commands(answer.exits(1));
    let expected = [
        ("::error file=work/check.test,line=4,title=FAIL%3A s %3A%3A check.test::", "expected string not found"),
        ("::error file=work/sub.dir/fail.test,line=2,", "%0A# | going down%0A"),
        ("::warning file=work/flaky.test,line=2,title=FLAKYPASS", "first try"),
    ];
    assert_eq!(found.len(), expected.len(), "{found:#?}");
    for (line, (start, part)) in found.iter().zip(expected) {
        assert!(line.starts_with(start) && line.contains(part), "{line}");
    }
    assert_eq!(commands(&dir.rlit(&["."])), [""; 0]);
}

#[test]
fn tests_cannot_command_the_runner() {
    let dir = Dir::suite("");
    let output = "::add-mask::a\n\u{a0} ::notice::b\nc\r::stop-commands::d\ne ##[group]f ###[error]g\n:::error::h\n";
    dir.write("output.txt", output).write("a\n::notice::name ##[debug].test", "RUN: cat %S/output.txt\nRUN: false\n");
    let answer = on_github(&dir, &["-a", "."]);
    answer.says("stop-commands");
    let found = commands(&answer);
    assert_eq!(found.len(), 1, "{found:#?}");
    let start = "::error file=work/a%0A%3A%3Anotice%3A%3Aname ";
    assert!(found[0].starts_with(start) && !found[0].contains("##["), "{found:#?}");
}

#[test]
fn the_job_summary_is_appended_with_counts_logs_and_reasons() {
    let dir = each_verdict();
    dir.write("summary.md", "from an earlier command\n");
    on_github(&dir, &["."]);
    let summary = dir.read("summary.md");
    assert!(summary.starts_with("from an earlier command\n"));
    for part in ["3 tests failed", "<td>Passed With Retry</td>", "going down", "moon-base"] {
        assert!(summary.contains(part), "no {part} in {summary}");
    }
}

#[test]
fn text_from_tests_stays_text_in_the_job_summary() {
    let dir = odd_suite();
    dir.write("log.test", "RUN: cat %S/output.bin && false\n");
    on_github(&dir, &["."]);
    let summary = dir.read("summary.md");
    // Each is one line of well-formed HTML, in which Markdown is not read.
    let blocks: Vec<_> = summary.lines().filter(|line| line.starts_with("<details>")).collect();
    assert_eq!(blocks.len(), 2, "{summary}");
    let mut text = String::new();
    for block in blocks {
        let block = roxmltree::Document::parse(block).unwrap();
        assert_eq!(block.descendants().filter(|node| node.is_element()).count(), 4);
        text.extend(block.descendants().filter(|node| node.is_text()).filter_map(|node| node.text()));
    }
    assert!(text.contains("<img src=x") && text.contains("<b id=injected>"), "{text}");
}

#[test]
fn a_job_in_which_nothing_ran_is_flagged() {
    let dir = each_verdict();
    on_github(&dir, &["unsupported.test"]).says("::warning title=rlit::NO TEST RAN");
    assert!(dir.read("summary.md").contains("NO TEST RAN"));
}

#[test]
fn an_incomplete_run_is_not_shown_as_green() {
    let dir = each_verdict();
    dir.rlit(&["--shard=1/2", "-o", "r.json", "pass.test", "xfail.test"]).exits(0);
    on_github(&dir, &["--merge", "r.json"]).exits(1);
    let summary = dir.read("summary.md");
    assert!(summary.contains(":x:") && summary.contains("shard 2/2"), "{summary}");
}

#[test]
fn a_tripped_guard_is_not_shown_as_green() {
    let dir = each_verdict();
    on_github(&dir, &["--min-run=5", "--html=r.html", "pass.test"]).exits(1);
    let summary = dir.read("summary.md");
    assert!(summary.contains(":x:") && summary.contains("--min-run"), "{summary}");
    assert!(dir.read("r.html").contains("--min-run"));
}

#[test]
fn failures_beyond_those_that_a_step_shows_are_counted() {
    for (failures, more) in [(10, None), (11, Some("1 more failed test:")), (60, Some("50 more failed tests:"))] {
        let dir = Dir::new();
        let test =
            |n| serde_json::json!({ "name": format!("s :: {n}"), "code": if n == 0 { "FLAKYPASS" } else { "FAIL" } });
        dir.write("r.json", serde_json::json!({ "tests": Vec::from_iter((0..=failures).map(test)) }).to_string());
        let found = commands(&on_github(&dir, &["--merge", "r.json"]));
        let of_kind = |start| Vec::from_iter(found.iter().filter(|line| line.starts_with(start)));
        assert_eq!((of_kind("::error").len(), of_kind("::warning").len()), (10, 1));
        assert_eq!(of_kind("::notice").len(), more.iter().len());
        assert!(more.is_none_or(|more| of_kind("::notice")[0].contains(more)), "{found:#?}");
    }
}

#[test]
fn a_stopped_run_is_not_shown_as_green() {
    let dir = Dir::suite("");
    dir.write("a.test", "RUN: sleep 300\n").write("b.test", "RUN: true\n");
    on_github(&dir, &["--max-time=1", "."]);
    let summary = dir.read("summary.md");
    assert!(summary.contains("the run is incomplete") && summary.contains("--max-time"), "{summary}");
}
