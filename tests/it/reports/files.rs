//! The report files: what they add to lit's, and that they stay valid whatever tests print.

use super::{ODD_NAME, each_verdict, entry, in_order, odd_suite};
use crate::support::{Dir, fake_hip::FakeHip, project};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

const ALL_FILES: [&str; 4] =
    ["-o=r.json", "--xunit-xml-output=r.xml", "--resultdb-output=db.json", "--time-trace-output=trace.json"];

#[test]
fn the_results_file_has_reasons_and_every_attempt() {
    let dir = each_verdict();
    dir.rlit(&["-o", "r.json", "--filter-out=xpass", "."]).exits(1);
    let results = dir.json("r.json");

    let unsupported = entry(&results, "unsupported.test");
    assert!(unsupported["reason"].as_str().unwrap().contains("moon-base"));
    assert_eq!(unsupported["reason_line"], 2);
    let passed = entry(&results, " pass.test");
    for (key, value) in [("reason", json!(null)), ("backend", json!("host")), ("device", json!(null))] {
        assert_eq!(passed.get(key), Some(&value));
    }
    assert_eq!(entry(&results, "/fail.test")["failed_at"]["line"], 2);

    let attempts = entry(&results, "flaky.test")["attempts"].as_array().unwrap();
    let codes: Vec<_> = attempts.iter().map(|attempt| &attempt["code"]).collect();
    assert_eq!(codes, ["FAIL", "FLAKYPASS"]);
    assert!(attempts[0]["output"].as_str().unwrap().contains("first try"));

    assert_eq!(results["tests"].as_array().unwrap().len(), 6);
    assert_eq!(results["rlit"]["excluded"][0]["name"], "s :: xpass.test");
}

#[test]
fn the_header_and_the_files_name_the_card() {
    let dir = Dir::suite("[backends.hip]");
    dir.write("a.test", "REQUIRES: gpu-mem>=3G\nRUN: %{run} hold 3G 0\n");
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    let answer = hip.rlit(&in_order(&ALL_FILES));
    let header = answer.exits(0).stdout.lines().nth(1).unwrap();
    assert!(header.contains("gfx90a") && header.contains("8 GiB"), "{header}");

    let results = dir.json("r.json");
    let test = entry(&results, "a.test [hip:gfx90a]");
    assert_eq!([&test["backend"], &test["device"]], ["hip", "hip:0"]);
    assert!(test["lease"]["reserved_bytes"].as_u64() >= Some(3 << 30), "{test}");
    assert_eq!(results["rlit"]["run"]["devices"][0]["total_bytes"], 8u64 << 30);
    assert!(dir.read("r.xml").contains(r#"name="a.test [hip:gfx90a]""#));
    assert_eq!(dir.json("trace.json")["traceEvents"][0]["args"]["device"], "hip:0");
}

#[test]
fn a_skip_and_its_reason_reach_every_file() {
    let dir = Dir::suite("skip-patterns = ['tide is out']");
    dir.write("a.test", "RUN: sh -c 'echo the tide is $0; exit 1' out\n");
    let answer = dir.rlit(&in_order(&[&ALL_FILES[..], &["--html=r.html"]].concat()));
    answer.gives("a.test", "SKIPPED");
    let results = dir.json("r.json");
    let reason = entry(&results, "a.test")["reason"].as_str().unwrap();
    assert!(reason.contains("tide is out"), "{reason}");
    answer.says(&format!("1 skipped: {reason}"));
    for file in ["r.xml", "db.json", "trace.json", "r.html"] {
        assert!(dir.read(file).contains("tide is out"), "{file}");
    }
}

#[test]
fn a_flaky_pass_is_a_pass_that_keeps_its_failure() {
    let dir = each_verdict();
    dir.rlit(&[&ALL_FILES[..], &["flaky.test"]].concat()).exits(0);
    let xml = dir.read("r.xml");
    let xml = roxmltree::Document::parse(&xml).unwrap();
    let named = |tag| xml.descendants().find(|node| node.has_tag_name(tag));
    assert!(named("failure").is_none() && named("flakyFailure").is_some());
    assert!(named("stackTrace").unwrap().text().unwrap().contains("first try"));

    let db = dir.json("db.json");
    assert_eq!([&db["tests"][0]["status"], &db["tests"][1]["status"]], ["FAIL", "PASS"]);
    let trace = dir.json("trace.json");
    let number = |event: usize, key: &str| trace["traceEvents"][event][key].as_u64().unwrap();
    assert!(number(0, "ts") + number(0, "dur") <= number(1, "ts"), "{trace}");
}

#[test]
fn any_name_and_output_leave_the_files_valid() {
    let dir = odd_suite();
    dir.rlit(&in_order(&ALL_FILES)).exits(1);
    let name = format!("s :: {ODD_NAME}");

    assert!(dir.read("r.json").is_ascii());
    let results = dir.json("r.json");
    let log = entry(&results, &name)["output"].as_str().unwrap();
    assert!(log.contains("]]\x01> ]]> \0\x1b[1m\u{fffd}\u{ffff} 🎉 end"), "{log:?}");

    let xml = dir.read("r.xml");
    let xml = roxmltree::Document::parse(&xml).unwrap();
    let failure = xml.descendants().find(|node| node.has_tag_name("failure")).unwrap();
    assert!(failure.text().unwrap().contains("\"quoted\" ]]> ]]> [1m\u{fffd} 🎉 end"));
    let case = failure.parent().unwrap();
    assert_eq!(case.attribute("name").unwrap(), ODD_NAME.replace('\x01', "␁"));

    let db = &dir.json("db.json")["tests"][0];
    let artifact = db["artifacts"]["artifact-content-in-request"]["contents"].as_str().unwrap();
    assert_eq!(BASE64_STANDARD.decode(artifact).unwrap(), log.as_bytes());
    assert_eq!(dir.json("trace.json")["traceEvents"][0]["name"], name);
}

#[test]
fn failures_only_trims_every_file() {
    let dir = each_verdict();
    let flags = [&ALL_FILES[..], &["--html=r.html", "--report-failures-only"]].concat();
    dir.rlit(&in_order(&flags)).says("Total Discovered Tests: 7");
    for file in ["r.json", "r.xml", "db.json", "trace.json", "r.html"] {
        let text = dir.read(file);
        assert!(text.contains("xpass.test") && !text.contains("flaky.test"), "{file}");
    }
    assert_eq!(dir.json("r.json")["rlit"]["run"]["failures_only"], true);
}

#[test]
fn unique_names_overwrite_nothing() {
    let dir = each_verdict();
    dir.write("out/r.json", "mine");
    for _ in 0..2 {
        dir.rlit(&["--use-unique-output-file-name", "-o", "out/r.json", "pass.test"]).exits(0);
    }
    assert_eq!(dir.read("out/r.json"), "mine");
    let pattern = format!("{}/r.*.json", dir.path("out").display());
    assert_eq!(glob::glob(&pattern).unwrap().count(), 2);
}

#[test]
fn logs_beyond_what_memory_holds_arrive_whole() {
    let dir = Dir::suite("");
    dir.write("big.txt", format!("{}\n", "x".repeat(99)).repeat(2000));
    for n in 0..100 {
        let end = ["true", "false"][n % 2];
        dir.write(&format!("{n}.test"), format!("RUN: cat %S/big.txt\nRUN: echo number {n}. && {end}\n"));
    }
    dir.rlit(&["-Doutput_limit=300000", "-o", "r.json", "."]).exits(1);
    let results = dir.json("r.json");
    for n in 0..100 {
        let log = entry(&results, &format!(" {n}.test"))["output"].as_str().unwrap();
        assert!(log.len() > 200_000 && log.contains(&format!("# | number {n}.")), "{n}");
    }
}

#[test]
fn long_logs_are_cut_until_gitlab_takes_the_xml() {
    let dir = Dir::new();
    let log = format!("the start {} the end", "x".repeat(1 << 20));
    let test = |n| format!(r#"{{"name": "s :: {n}", "code": "FAIL", "output": "{log}"}}"#);
    let tests: Vec<_> = (0..30).map(test).collect();
    dir.write("r.json", format!(r#"{{"tests": [{}]}}"#, tests.join(",")));
    dir.rlit(&["--xunit-xml-output=r.xml", "--merge", "r.json"]).exits(1);
    let xml = dir.read("r.xml");
    assert!(xml.len() < 30_000_000);
    for part in ["the start", "bytes left out", "the end"] {
        assert_eq!(xml.matches(part).count(), 30, "{part}");
    }
}

#[test]
fn a_results_file_of_a_later_format_or_a_damaged_one_is_refused() {
    let dir = Dir::new();
    let sample = std::fs::read_to_string(project("tests/fixtures/results/v1.json")).unwrap();
    dir.write("later.json", r#"{"rlit": {"version": 99}, "tests": {}}"#)
        .write("cut.json", &sample[..sample.len() / 2])
        .write("other.json", "{}");
    dir.rlit(&["--merge", "later.json"]).exits(2).says("format version 99");
    for file in ["cut.json", "other.json"] {
        dir.rlit(&["--merge", file]).exits(2).says(file).says("damaged");
    }
}
