//! The tools that tests need. A test names its own with `#[needs(...)]`, and is ignored when one is missing.

#[path = "../../../crates/needs/src/tools.rs"]
mod tools;

use std::cell::Cell;
use std::path::PathBuf;

// Naming these variables makes Cargo build the tests again when one changes.
const _: [Option<&str>; 3] = [option_env!("PATH"), option_env!("CI"), option_env!("RLIT_TEST_LITS")];

/// The README asks for these, so no test has to name them.
const ALWAYS_THERE: [&str; 2] = ["cc", "c++"];

thread_local! {
    static DECLARED: Cell<&'static [&'static str]> = const { Cell::new(&[]) };
}

/// `#[needs]` calls this at the start of its test.
#[track_caller]
pub fn declare_needs(names: &'static [&'static str]) {
    DECLARED.set(names);
    for name in names {
        need(name);
    }
}

/// Where a tool is. A test that gets here without the tool fails. So does one that has not declared it, since that test
/// would fail on a machine that lacks the tool.
#[track_caller]
pub fn need(name: &str) -> PathBuf {
    // The threads that a test starts have no name, and do not know what it declared.
    if std::thread::current().name().is_some() && !ALWAYS_THERE.contains(&name) {
        assert!(DECLARED.get().contains(&name), "this test must name {name:?} in its #[needs(...)]");
    }
    match &tools::FOUND[name] {
        Some(path) => path.clone(),
        None => panic!(
            "{name} is missing (.ci/install sets it up). Unless CI is set, a test with #[needs({name:?})] is ignored"
        ),
    }
}

/// The Python of an environment that holds this major version of lit; `lit` lies beside it.
#[track_caller]
pub fn need_lit(major: u32) -> PathBuf {
    need(&format!("lit{major}"))
}

#[test]
fn the_tools_are_those_that_were_there_when_the_tests_were_built() {
    assert_eq!(
        missing_when_built!(),
        tools::missing(),
        "other tools are missing now than when the tests were built; run `touch tests/it/main.rs` and test again"
    );
}
