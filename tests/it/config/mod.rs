//! Configs, TOML and Python, and the discovery of tests.

mod convert;
mod discovery;
mod errors;
mod layers;
#[cfg(unix)]
mod programs;
mod python;
#[cfg(target_os = "linux")]
mod python_devices;
#[cfg(unix)]
mod python_settings;
mod settings;
mod workers;

use crate::support::{Answer, Dir};
use std::path::Path;

const PASS: &str = "RUN: true\n";

/// The start of a Python config for a suite named `s` of `.test` files.
const SH_TEST: &str = "import lit.formats
config.name = 's'
config.suffixes = ['.test']
config.test_format = lit.formats.ShTest()
";

fn python_suite(config: &str) -> Dir {
    let dir = Dir::new();
    dir.write("lit.cfg.py", format!("{SH_TEST}{config}\n"));
    dir
}

/// The line of a config that gives it a format like SYCL's, for a suite from [`suite_with_formats`].
const STAGED: &str = "config.test_format = staged_format.Staged()\n";

/// A Python suite that passes its whole environment on, and whose config can use [`STAGED`].
fn suite_with_formats(config: &str) -> Dir {
    let start =
        "sys.path.insert(0, os.path.dirname(__file__))\nimport staged_format\nconfig.environment.update(os.environ)";
    let dir = python_suite(&format!("{start}\n{config}"));
    dir.write("staged_format.py", include_str!("staged_format.py"));
    dir
}

/// A test that passes if `text` is `expected` after substitution.
fn expands(text: &str, expected: &str) -> String {
    format!("RUN: test \"{text}\" = '{}'\n", expected.replace('%', "%%"))
}

/// A test that passes if the variable has this value.
fn has_variable(name: &str, value: &str) -> String {
    format!("RUN: sh -c 'test \"${{{name}-unset}}\" = \"{value}\"'\n")
}

/// `text` as UTF-8 with a byte-order mark, as Latin-1, and as UTF-16.
fn encodings(text: &str) -> [Vec<u8>; 3] {
    let marked = format!("\u{feff}{text}");
    let utf16 = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    [marked.into_bytes(), text.chars().map(|c| c as u8).collect(), utf16]
}

/// The sorted names that `--show-tests` printed.
fn listed(answer: &Answer) -> Vec<&str> {
    let names = answer.stdout.lines().filter_map(|line| line.strip_prefix("  "));
    let mut names: Vec<_> = names.collect();
    names.sort();
    names
}

#[track_caller]
fn all_pass(answer: &Answer, count: usize) {
    let codes: Vec<_> = answer.exits(0).verdicts().into_values().collect();
    assert_eq!(codes, vec!["PASS"; count], "\n{}", answer.text());
}

fn rlit_with(dir: &Dir, python: &Path, args: &[&str]) -> Answer {
    Answer::of(dir.command(args).env("RLIT_PYTHON", python))
}

/// Runs both drivers, checks that they agree, and returns rlit's answer.
#[track_caller]
fn as_lit_does(dir: &Dir, python: &Path, args: &[&str]) -> Answer {
    let lit = Answer::of(dir.program(python.with_file_name("lit")).args(args));
    let rlit = rlit_with(dir, python, args);
    assert_eq!(
        (rlit.verdicts(), rlit.status),
        (lit.verdicts(), lit.status),
        "\nrlit:\n{}\nlit:\n{}",
        rlit.text(),
        lit.text()
    );
    rlit
}
