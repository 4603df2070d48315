//! What rlit prints and the files that it writes.

mod browser;
mod faults;
mod files;
mod github;
mod like_lit;
mod notes;
mod page;
mod page_filters;
mod page_runs;
mod page_use;
mod screen;
mod terminal;
mod watching;

use crate::support::Dir;

/// One worker and a fixed order, so that the text of a run is the same each time.
const IN_ORDER: [&str; 3] = ["-j1", "--order=lexical", "."];

/// A file name with everything in it that some format gives a meaning.
const ODD_NAME: &str = "<img src=x onerror=alert(1)>\"'&amp;\u{1}é,%0A]]>.test";

/// Output likewise, with bytes that are not UTF-8.
const ODD_OUTPUT: &[u8] = b"</script><!--<script>document.title='run'</script>\n\
    <b id=injected>bold</b> \"quoted\" ]]\x01> ]]> \x00\x1b[1m\xff\xef\xbf\xbf \xf0\x9f\x8e\x89 end\n";

/// A test for each verdict that a RUN line can reach quickly.
fn add_each_verdict(dir: &Dir) {
    dir.write("pass.test", "RUN: echo all well\n")
        .write("sub.dir/fail.test", "RUN: true\nRUN: echo going down && false\n")
        .write("xfail.test", "XFAIL: *\nRUN: false\n")
        .write("xpass.test", "XFAIL: *\nRUN: true\n")
        .write("unresolved.test", "no commands\n")
        .write("unsupported.test", "RUN: false\nREQUIRES: moon-base\n")
        .write(
            "flaky.test",
            "ALLOW_RETRIES: 2\n\
             RUN: sh -c 'if test -e %t.seen; then rm %t.seen; else touch %t.seen; echo first $0; exit 1; fi' try\n",
        );
}

fn each_verdict() -> Dir {
    let dir = Dir::suite("");
    add_each_verdict(&dir);
    dir
}

/// A suite whose one test has [`ODD_NAME`], prints [`ODD_OUTPUT`] and fails.
fn odd_suite() -> Dir {
    let dir = Dir::suite("");
    dir.write("output.bin", ODD_OUTPUT).write(ODD_NAME, "RUN: cat %S/output.bin\nRUN: false\n");
    dir
}

fn in_order<'a>(flags: &[&'a str]) -> Vec<&'a str> {
    [flags, &IN_ORDER].concat()
}

/// The entry of a results file whose name ends with `name`.
#[track_caller]
fn entry<'a>(results: &'a serde_json::Value, name: &str) -> &'a serde_json::Value {
    let mut tests = results["tests"].as_array().unwrap().iter();
    let found = tests.find(|test| test["name"].as_str().unwrap().ends_with(name));
    found.unwrap_or_else(|| panic!("no {name} in {results:#}"))
}
