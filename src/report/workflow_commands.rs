//! GitHub Actions obeys commands in a job's output. This keeps the names and logs of tests from issuing any.

use regex::Regex;
use std::borrow::Cow;
use std::sync::LazyLock;

/// Whether rlit runs in a job of GitHub Actions.
pub fn on_github() -> bool {
    static ACTIVE: LazyLock<bool> =
        LazyLock::new(|| std::env::var_os("GITHUB_ACTIONS").is_some_and(|value| value == "true"));
    *ACTIVE
}

/// On GitHub Actions, puts a space into whatever the runner would obey: `::` that starts a line, and `##[` anywhere.
pub fn defuse(text: &str) -> Cow<'_, str> {
    // The runner ends lines at CR too, trims Unicode blanks, and may overlook invisible characters.
    static COMMAND: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"((?:^|[\r\n])[^!-~]*:)([^ -~\r\n]*:)|(#[^ -~\r\n]*#)([^ -~\r\n]*\[)";
        Regex::new(pattern).expect("the pattern is valid")
    });
    if on_github() { COMMAND.replace_all(text, "$1$3 $2$4") } else { text.into() }
}
