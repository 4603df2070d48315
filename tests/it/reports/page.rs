//! The `--html` page, used in a real browser.

use super::browser::Browser;
use super::{ODD_NAME, odd_suite};
use crate::support::{Dir, project};
use serde_json::Value;

const NAMES: &str = "#rows .name";

#[track_caller]
fn assert_no_incident(browser: &Browser) {
    assert_eq!(browser.incidents, Vec::<Value>::new());
}

#[needs("chromium")]
#[test]
fn names_and_output_stay_text() {
    let dir = odd_suite();
    dir.rlit(&["--html", "r.html", "."]).exits(1);
    let mut page = Browser::open(&dir, "r.html");

    assert_eq!(page.texts(NAMES), [ODD_NAME.replace('\x01', "␁")]);
    let log = page.text("#details pre");
    for part in [
        "</script><!--<script>document.title='run'</script>",
        "<b id=injected>bold</b> \"quoted\" ]]␁> ]]> ␀\u{fffd}",
        "🎉 end",
    ] {
        assert!(log.contains(part), "no {part} in {log}");
    }
    assert_eq!(page.texts("#injected, img").len(), 0);
    assert_eq!(page.eval("document.title"), "1 test failed: s");
    assert_no_incident(&page);
}

#[needs("chromium")]
#[test]
fn the_grid_filters_and_the_timeline_lead_to_each_result() {
    let dir = Dir::new();
    let sample = project("tests/fixtures/results/v1.json");
    dir.rlit(&["--html", "r.html", "--merge", sample.to_str().unwrap()]).exits(1);
    let mut page = Browser::open(&dir, "r.html");

    assert_eq!(page.texts("#columns div"), ["Test", "hip:gfx90a", "host"]);
    let all = ["bench.test", "scan.hip", "reduce.hip", "busy.hip", "add.hip", "huge.hip"];
    assert_eq!(page.texts(NAMES), all);

    page.click("#codes .flaky");
    assert_eq!(page.texts(NAMES), ["reduce.hip"]);
    page.click("#rows .flaky");
    assert_eq!(page.texts("#details .badge"), ["FAIL", "FLAKYPASS"]);
    let details = page.text("#details");
    assert!(details.contains("out of memory") && details.contains("peak 6 GiB"), "{details}");
    page.click("#codes .flaky");

    page.click("#reasons .skipped");
    assert_eq!(page.texts(NAMES), ["busy.hip"]);
    page.click("#reasons .skipped");

    page.click("#nowhere");
    assert_eq!(page.texts(NAMES), ["busy.hip", "huge.hip"]);
    page.click("#nowhere");

    page.choose("#target", 2);
    assert_eq!(page.texts(NAMES), ["bench.test", "add.hip"]);
    page.choose("#target", 0);
    page.choose("#order", 2);
    assert_eq!(page.texts(NAMES)[0], "add.hip");

    for (text, names) in [("200 gib", &["huge.hip"][..]), ("MISMATCH scan", &["scan.hip"]), ("zzz", &[])] {
        page.search(text);
        assert_eq!(page.texts(NAMES), names);
    }

    // Of 8 GiB and 10 s, add.hip holds the lowest 4 GiB until 6 s, and scan.hip the next 3 GiB from 1 s to 3 s.
    assert!(page.text("#cards h3").contains("at most 7 GiB of 8 GiB held"));
    let over_scan = (0.25, 0.3);
    page.mouse("mouseMoved", "canvas", over_scan);
    assert!(page.text("#tip").contains("3 GiB reserved on hip:0"));
    page.click_at("canvas", over_scan);
    assert_eq!(page.text("#details h2"), "demo :: gpu :: scan.hip [hip:gfx90a]");
    page.mouse("mousePressed", "canvas", (0.85, 0.5));
    page.mouse("mouseReleased", "canvas", (0.99, 0.5));
    page.click_at("canvas", over_scan);
    assert_eq!(page.text("#details h2"), "demo :: gpu :: reduce.hip [hip:gfx90a]");
    assert_no_incident(&page);
}

#[needs("chromium")]
#[test]
fn a_hundred_thousand_results_need_few_elements() {
    let dir = Dir::new();
    let test = |n| format!(r#"{{"name": "s :: t{n:06}.test", "code": "PASS", "output": "a long log"}}"#);
    let tests: Vec<_> = (0..100_000).map(test).collect();
    dir.write("r.json", format!(r#"{{"tests": [{}]}}"#, tests.join(",")));
    dir.rlit(&["--html", "r.html", "--merge", "r.json"]).exits(0);
    assert!(dir.read("r.html").len() < 4 << 20);
    let mut page = Browser::open(&dir, "r.html");

    assert_eq!(page.text("#shown"), "100,000 tests");
    page.eval("document.querySelector('#grid').scrollTop = 1e9");
    page.settle();
    assert_eq!(page.texts(NAMES).last().unwrap(), "t099999.test");
    assert!(page.eval("document.querySelectorAll('*').length").as_u64().unwrap() < 1000);
    page.search("t05432");
    assert_eq!(page.text("#shown"), "10 of 100,000 tests");
    assert_no_incident(&page);
}
