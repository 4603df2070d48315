//! The built-in FileCheck as a tool: which release it stands in for, and how it reports a limit of its own.

use super::Context;
use crate::paths;
use regex::Regex;
use rlit_base::diag::Location;
use rlit_base::dialect::Dialect;
use rlit_filecheck as filecheck;
use rlit_os::{self as os, Env};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

const OPTIONS: &str = "FILECHECK_OPTS";

/// Holds the major version of LLVM to follow, or the path of a real FileCheck to ask for it.
pub const VERSION: &str = "RLIT_FILECHECK_VERSION";

/// Names the file that FileCheck creates when it reaches a limit of rlit's. `not` would accept its exit status.
pub const LIMIT_FLAG: &str = "RLIT_FILECHECK_LIMIT_FLAG";

pub const OVER_LIMIT: &str = "the built-in FileCheck reached a limit of its own, so the check was not made";

/// The value of `LIMIT_FLAG` for the test whose temporary files begin with `scratch`.
pub fn limit_flag(scratch: &Path) -> PathBuf {
    paths::with_ending(scratch, ".rlit-limit")
}

/// The value of `VERSION` for a FileCheck that a test calls as `name`. `None` means the newest.
pub fn original(name: &str, env: &Env, dialect: Dialect) -> Option<OsString> {
    let path = env.get(OsStr::new("PATH")).map(OsString::as_os_str);
    let real = || paths::search(name.as_ref(), path, Path::new(""), os::is_executable).map(OsString::from);
    env.get(OsStr::new(VERSION)).cloned().or_else(|| match dialect {
        Dialect::Lit(major) => real().or(Some(major.to_string().into())),
        // A TOML suite's verdicts must not depend on what happens to be on `PATH`.
        Dialect::Toml => Path::new(name).is_absolute().then(real).flatten(),
    })
}

/// `original` is a value of `VERSION`.
fn major_version(original: &OsStr) -> Option<u32> {
    original.to_str().and_then(|number| number.parse().ok()).or_else(|| {
        let argv = [original.to_owned(), "--version".into()];
        let answer = os::run_with_limit(&argv, &os::own_variables().collect(), None, Duration::from_secs(30), 4096);
        let text = String::from_utf8_lossy(&answer.ok()?.stdout).into_owned();
        text.split_once("LLVM version ")?.1.split('.').next()?.parse().ok()
    })
}

pub fn run(context: &mut Context<'_>) -> i32 {
    let variable = context.variable;
    let options = variable(OPTIONS);
    let version = LazyLock::new(|| variable(VERSION).and_then(|it| major_version(&it)).unwrap_or(filecheck::NEWEST));
    let outcome = filecheck::run(filecheck::Invocation {
        args: context.args,
        extra_options: options.as_deref().map(OsStr::to_string_lossy).as_deref(),
        version: &|| *version,
        read_file: &|name| context.files.with(name, std::fs::read),
        stdin: context.stdin,
        stdout: context.stdout,
        stderr: context.stderr,
        stderr_is_terminal: context.stderr_is_terminal,
        stopped: context.stopped,
    });
    match outcome.over_limit.then(|| variable(LIMIT_FLAG)).flatten().map(std::fs::File::create) {
        // The program `not` accepts no status 126.
        Some(Err(_)) => 126,
        _ => outcome.status,
    }
}

/// The check line that FileCheck's first error in `stderr` is about.
pub fn blamed_check(stderr: &[u8], cwd: &Path) -> Option<Location> {
    static ERROR: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)^(.+):([0-9]+):[0-9]+: error: [A-Za-z0-9_{}-]+: ").expect("the pattern is valid")
    });
    let text = String::from_utf8_lossy(stderr);
    let found = ERROR.captures(&text)?;
    let (file, line) = (cwd.join(&found[1]), found[2].parse().ok()?);
    file.is_file().then_some(Location { file, line })
}
