//! Labels, rules' reasons, jobs, hosts, culprits and cached passes, in every report.

use super::browser::Browser;
use crate::support::{Answer, Dir};
use serde_json::{Value, json};

/// A folder with `r.json`, the results of one job.
fn noted_results() -> Dir {
    let tests = json!([
        { "name": "s :: cached.test", "code": "PASS", "cached": true },
        { "name": "s :: leak.test", "code": "PASS", "labels": ["nightly"] },
        { "name": "s :: known.test", "code": "XFAIL", "rule_reason": "wrong rounding <bug 4711>" },
        { "name": "s :: mended.test", "code": "XPASS", "rule_reason": "bug 12" },
        { "name": "s :: large.test", "code": "UNSUPPORTED", "reason": "needs 20 GiB", "rule_reason": "big buffers" },
        { "name": "s :: hurt.test", "code": "FAIL", "culprits": ["s :: leak.test"], "labels": ["nightly"] },
    ]);
    let run = json!({ "job": ["gfx90a", ["gfx90a"]], "host": "node7", "unmatched_rules": ["rules.toml:7: gone/*"] });
    let rlit = json!({ "version": 2, "run": run, "suites": {}, "codes": {}, "excluded": [] });
    let dir = Dir::new();
    dir.write("r.json", json!({ "tests": tests, "rlit": rlit }).to_string());
    dir
}

#[test]
fn the_summary_has_them_after_lits_counts() {
    let dir = noted_results();
    let answer = dir.rlit(&["--merge", "r.json"]);
    for part in [
        "\nOf the tests that passed, 1 came from the cache and 1 ran now.\n",
        "  1 unsupported: needs 20 GiB (big buffers)\n      large.test\n",
        "\nKnown failures:\n  1 expectedly failed: wrong rounding <bug 4711>\n      known.test\n",
        "\nKnown failures that now pass:\n  1 unexpectedly passed: bug 12\n      mended.test\n",
        "\nRules that match no test:\n  - rules.toml:7: gone/*\n",
        "  - s :: hurt.test (culprit: s :: leak.test; job: gfx90a; host: node7; label: nightly)\n",
    ] {
        answer.says(part);
    }
    dir.rlit(&["-q", "--merge", "r.json"]).says("bug 12").says("culprit").never_says("bug 4711");
}

#[test]
fn every_file_and_github_have_them() {
    let dir = noted_results();
    let files = ["--xunit-xml-output=r.xml", "--resultdb-output=db.json", "--time-trace-output=trace.json"];
    let mut command = dir.command(&[&files[..], &["--merge", "r.json"]].concat());
    command.env("GITHUB_ACTIONS", "true").env("GITHUB_STEP_SUMMARY", dir.path("summary.md"));
    Answer::of(&mut command).says("hurt.test::culprit: s :: leak.test%0Ajob: gfx90a%0Ahost: node7");
    for part in ["wrong rounding &lt;bug 4711&gt;", "that now pass", "big buffers", "gone/*", "1 came from the cache"] {
        assert!(dir.read("summary.md").contains(part), "no {part} in {}", dir.read("summary.md"));
    }

    let xml = dir.read("r.xml");
    let xml = roxmltree::Document::parse(&xml).unwrap();
    let first_note = |test: &str| {
        let case = xml.descendants().find(|node| node.attribute("name") == Some(test)).unwrap();
        case.children().find(|node| node.has_tag_name("system-out")).unwrap().text().unwrap().lines().next().unwrap()
    };
    assert_eq!(first_note("cached.test"), "cached: true");
    assert_eq!(first_note("leak.test"), "job: gfx90a");
    assert_eq!(first_note("known.test"), "rule: wrong rounding <bug 4711>");

    // In the order of names, known.test is third.
    assert_eq!(
        dir.json("db.json")["tests"][2]["tags"][0],
        json!({ "key": "rule", "value": "wrong rounding <bug 4711>" })
    );
    assert_eq!(dir.json("trace.json")["traceEvents"][2]["args"]["notes"][0], "rule: wrong rounding <bug 4711>");
}

#[needs("chromium")]
#[test]
fn the_page_has_them_and_leads_from_one_to_the_next() {
    let dir = noted_results();
    dir.rlit(&["--html", "r.html", "--merge", "r.json"]).exits(1);
    let mut page = Browser::open(&dir, "r.html");
    assert_eq!(
        page.texts("#notes p"),
        ["job gfx90a · host node7", "Made to fail by: s :: leak.test", "Labels: nightly"]
    );
    page.click("#notes .link");
    assert_eq!(page.text("#details h2"), "s :: leak.test");
    page.click("#notes .link");
    assert_eq!(page.texts("#rows .name"), ["hurt.test", "leak.test"]);
    page.back();

    assert_eq!(page.texts("#codes :is(.pass, .cached)"), ["1Expectedly Failed", "1Passed", "1Cached"]);
    assert_eq!(page.text("#rows .cached"), "PASScached");
    assert!(page.text("#reasons").ends_with("Rules that match no testrules.toml:7: gone/*"));
    page.click("#reasons .pass");
    assert_eq!(page.texts("#rows .name"), ["known.test"]);
    page.click("#rows button");
    assert!(page.text("#notes").contains("Rule: wrong rounding <bug 4711>"));
    assert_eq!(page.incidents, Vec::<Value>::new());
}

#[test]
fn remarks_are_grouped_in_the_summary_and_survive_a_merge() {
    let tests = json!([
        { "name": "s :: a", "code": "PASS", "remark": "it fails only in a batch" },
        { "name": "s :: b", "code": "PASS", "remark": "it fails only in a batch" },
        { "name": "s :: c", "code": "SKIPPED", "reason": "busy", "waited_in_vain": true },
        { "name": "s :: d", "code": "FAIL", "seed": 4000000000u32 },
        { "name": "s :: e", "code": "UNSUPPORTED", "reason": "needs 20 GiB", "rule_reason": "big buffers" },
    ]);
    let dir = Dir::new();
    dir.write("r.json", json!({ "tests": tests }).to_string());
    let answer = dir.rlit(&["--merge", "r.json", "-o", "all.json"]);
    answer.says("Remarks on verdicts:\n  2 passed: it fails only in a batch\n      a, b\n");
    answer.says("  s :: e: needs 20 GiB (big buffers)\n");
    for (place, key) in [(0, "remark"), (2, "waited_in_vain"), (3, "seed")] {
        assert_eq!(dir.json("all.json")["tests"][place][key], tests[place][key]);
    }
}
