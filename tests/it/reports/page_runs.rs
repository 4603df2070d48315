//! The `--html` page of real runs: the command to copy, a stopped run, and logs that name other tests.

use super::browser::Browser;
use super::{ODD_NAME, odd_suite};
use crate::support::fake_hip::FakeHip;
use crate::support::{Answer, Dir};
use serde_json::Value;

#[needs("chromium")]
#[test]
fn the_command_to_copy_runs_that_test_again_from_where_the_run_began() {
    let dir = odd_suite();
    let config = dir.read("lit.cfg.toml") + "teardown = [\"false\"]\n[env]\nWORD = \"${param:word}\"\n";
    dir.write("lit.cfg.toml", config).write("other.test", "RUN: true\n").write("../else where/.keep", "");
    let from_elsewhere =
        |mut command: std::process::Command| Answer::of(command.current_dir(dir.path("../else where")));
    from_elsewhere(dir.command(&["../work", "-Dword=it's", "--filter=test", "--shard=1/1", "-o", "r.json"])).exits(1);
    dir.rlit(&["--merge", "../else where/r.json", "--html", "r.html"]).exits(1);
    let mut page = Browser::open(&dir, "r.html");
    for (search, count) in [("onerror", 1), ("teardown", 2)] {
        page.search(search);
        page.click("#copy");
        let line = page.eval("String(getSelection())");
        assert_eq!(page.text("#copy"), "Copied");
        let mut shell = dir.program("sh");
        shell.args(["-c", line.as_str().unwrap()]);
        let answer = from_elsewhere(shell);
        answer.exits(1).says(&format!("FAIL: s :: {}", &ODD_NAME[..20])).says(&format!(" of {count})"));
    }
    assert!(!dir.path("../else where/r.html").exists());
    assert_eq!(page.incidents, Vec::<Value>::new());
}

#[needs("chromium")]
#[test]
fn a_stopped_run_says_so_and_shows_the_log_so_far() {
    let dir = Dir::suite("");
    dir.write("a.test", "RUN: true\n").write("b.test", "RUN: sh %S/b.sh\n").write("c.test", "RUN: true\n");
    dir.write("b.sh", "echo half way; exec sleep 300");
    dir.rlit(&[".", "-j1", "--order=lexical", "--max-time=5", "--html=r.html", "-o", "r.json"]);
    dir.rlit(&["--merge", "r.json", "--html=merged.html"]);
    let mut page = Browser::open(&dir, "r.html");
    for file in ["r.html", "merged.html"] {
        page.visit(&format!("file://{}", dir.path(file).display()));
        let outcome = page.text("#outcome:not(.pass)");
        assert!(outcome.contains("Incomplete: the run reached --max-time before the end of 2 tests"), "{outcome}");
        assert_eq!(page.text("#selected"), "s :: b.test");
        assert!(page.text("#details pre").contains("half way"));
    }
}

#[needs("chromium")]
#[test]
fn a_search_for_a_test_does_not_find_those_that_ran_after_it() {
    let dir = Dir::suite("[backends.hip]");
    dir.write("earlier.test", "RUN: %{run} true\n").write("later.test", "RUN: %{run} false\n");
    let answer = FakeHip::new(&dir, &["gfx90a:8G"]).rlit(&[".", "-j1", "--order=lexical", "--html=r.html"]);
    answer.exits(1);
    let mut page = Browser::open(&dir, "r.html");
    assert!(page.text("#details pre").contains("earlier.test"));
    page.search("earlier.test");
    assert_eq!(page.texts("#rows .name"), ["earlier.test"]);
    assert!(page.text("#selected").contains("earlier.test") && page.address().contains("test=s+%3A%3A+earlier"));
}
