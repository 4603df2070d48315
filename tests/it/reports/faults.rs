//! Reports on a bad day: nobody reads standard output, or the disk has no room.

use super::{each_verdict, entry, in_order};
use crate::support::{Answer, Dir};
use std::process::Stdio;

#[test]
fn a_closed_standard_output_loses_no_report() {
    let dir = each_verdict();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let answer = Answer::of(dir.command(&["-a", "-o", "r.json", "."]).stdout(writer));
    assert_eq!((answer.status, &*answer.stderr), (Some(1), ""));
    assert_eq!(dir.json("r.json")["tests"].as_array().unwrap().len(), 7);
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_standard_output_is_mentioned_once() {
    let dir = each_verdict();
    let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
    let answer = Answer::of(dir.command(&["-o", "r.json", "pass.test"]).stdout(full));
    let mentions = answer.exits(0).stderr.matches("cannot write to standard output");
    assert_eq!(mentions.count(), 1, "{answer:?}");
    assert_eq!(entry(&dir.json("r.json"), "pass.test")["code"], "PASS");
}

#[test]
fn a_report_that_cannot_be_finished_fails_the_run_and_spares_the_old_one() {
    let dir = each_verdict();
    dir.write("r.html", "the old page");
    // A limit on file size stands in for a full disk: the page is over it and the XML under.
    let line = r#"trap '' XFSZ; ulimit -f 8; exec "$0" --html r.html --xunit-xml-output r.xml pass.test"#;
    let answer = Answer::of(dir.program("sh").args(["-c", line, crate::support::RLIT]));
    answer.exits(2).says("cannot write the report r.html");
    assert_eq!(dir.read("r.html"), "the old page");
    assert!(dir.read("r.xml").ends_with("</testsuites>\n"));
}

#[test]
fn a_report_with_nowhere_to_go_stops_the_run_before_any_test() {
    let dir = Dir::suite("");
    dir.write("a.test", "RUN: touch %S/ran\n").write("folder/file", "");
    for path in ["absent/r.json", "folder", "folder/file/r.json"] {
        let answer = dir.rlit(&["-o", path, "."]);
        answer.exits(2).says(&format!("cannot write the report {path}"));
    }
    assert!(!dir.path("ran").exists());
}

#[test]
fn tests_go_on_while_nobody_reads_the_output() {
    let dir = Dir::suite("");
    // The first log is far larger than a pipe.
    dir.write("long.txt", "a line of a long log\n".repeat(50_000));
    dir.write("a.test", "RUN: cat %S/long.txt\n");
    dir.write("c.test", "RUN: sh -c 'echo reached > %S/fifo'\n");
    assert!(dir.program("mkfifo").arg("fifo").status().unwrap().success());
    let rlit = dir.command(&in_order(&["-a"])).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    assert_eq!(dir.read("fifo"), "reached\n");
    let output = String::from_utf8(rlit.wait_with_output().unwrap().stdout).unwrap();
    let results: Vec<_> = output.lines().filter(|line| line.starts_with("PASS: ")).collect();
    assert_eq!(results, ["PASS: s :: a.test (1 of 2)", "PASS: s :: c.test (2 of 2)"]);
}
