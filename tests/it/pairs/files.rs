//! Writes a trial's suites, and builds the two programs that they run.

use super::plan::{Entry, Format, Link, PASSES, SKIPS, Shape, Step, Suite, Trace, Trial};
use crate::support::{Answer, Dir, need, project};
use std::fmt::Write;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

/// The name of the GoogleTest program in each suite.
pub const PROGRAM: &str = "program";

/// Both programs link HIP's runtime. The fake one takes the place of the empty stub when they run.
const BUILD: &str = r#"
    mkdir stub; cc -shared -x c /dev/null -o stub/libamdhip64.so
    hip='-s -ldl -Lstub -Wl,--no-as-needed -lamdhip64'
    cc -DWITH_MAIN "$SOURCES/steps.c" -o act $hip
    cc -c "$SOURCES/steps.c"
    c++ -std=c++17 "$SOURCES/cases.cpp" steps.o -o cases -lgtest -pthread $hip"#;

/// The folder with `act` and `cases`. It is named by their sources, and so shared between runs.
pub fn build_programs() -> PathBuf {
    need("googletest");
    let sources = project("tests/it/pairs");
    let mut hasher = DefaultHasher::new();
    (BUILD, include_str!("steps.c"), include_str!("cases.cpp")).hash(&mut hasher);
    let parent = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let folder = parent.join(format!("pairs-{:x}", hasher.finish()));
    if !folder.exists() {
        std::fs::create_dir_all(parent).unwrap();
        let draft = tempfile::tempdir_in(parent).unwrap();
        let shell = |line| {
            Answer::of(Command::new("sh").args(["-ec", line]).env("SOURCES", &sources).current_dir(draft.path()))
        };
        shell(BUILD).exits(0);
        // Another run may have got there first, with the same files.
        let _ = std::fs::rename(draft.path(), &folder);
    }
    folder
}

/// The step as `steps.c` reads it.
fn words(step: Step) -> String {
    let name = |trace: Trace, number: u8| format!("{trace:?}{number}").to_lowercase();
    match step {
        Step::End(outcome) => format!("end {outcome}"),
        Step::Crash => "crash".into(),
        Step::Leak => "leak".into(),
        Step::Leave(trace, number) => format!("leave {}", name(trace, number)),
        Step::Need(trace, number) => format!("need {}", name(trace, number)),
        Step::Mind(trace, number) => format!("mind {}", name(trace, number)),
        Step::FailOnce(message) => format!("fail-once {message}"),
        Step::TwoCards { with, without } => format!("two-cards {with} {without}"),
        Step::Hold { gib, with_room, without } => format!("hold {gib} {with_room} {without}"),
        Step::WriteLate(milliseconds) => format!("write-late {milliseconds}"),
    }
}

/// The name of a step's file, which is also that of its GoogleTest case.
pub fn case_name(entry: &Entry, step: usize) -> String {
    format!("{}.c{step}", entry.name)
}

/// Whether a RUN line with this step has `%{run}`, in a suite with a backend.
pub fn is_device_program(step: Step) -> bool {
    matches!(step, Step::TwoCards { .. } | Step::Hold { .. } | Step::FailOnce(_) | Step::End(SKIPS))
}

/// Writes the steps that are edited, as they are before or after that.
pub fn write_edited_steps(dir: &Dir, trial: &Trial, is_before: bool) {
    for suite in &trial.suites {
        let Some((entry, position)) = suite.edited else { continue };
        let entry = &suite.entries[entry];
        let step = if is_before { Step::End(PASSES) } else { entry.steps[position] };
        dir.write(&format!("{}/steps/{}", suite.name, case_name(entry, position)), words(step));
    }
}

fn test_file(trial: &Trial, entry: &Entry, act: &Path) -> String {
    let run = if trial.has_backend && is_device_program(entry.steps[0]) { "%{run} " } else { "" };
    let mut text = format!("RUN: {run}'{}' %S {}", act.display(), case_name(entry, 0));
    if let Step::WriteLate(_) = entry.steps[0] {
        text += " | FileCheck %s\nCHECK: early\nCHECK-NOT: too late";
    }
    text + if entry.must_fail { "\nXFAIL: *\n" } else { "\n" }
}

fn tree_file(suite: &Suite, folder: &Path, act: &Path) -> String {
    let (folder, act) = (folder.display(), act.display());
    let mut text = String::new();
    for entry in &suite.entries {
        let (name, first) = (&entry.name, case_name(entry, 0));
        let program = format!("[[{folder}/{PROGRAM}]] --gtest_filter");
        let (command, properties) = match entry.shape {
            Shape::Plain => {
                (format!("[[{act}]] [[{folder}]] {first}"), "SKIP_RETURN_CODE 77 FAIL_REGULAR_EXPRESSION [[too late]]")
            }
            Shape::OneCase => (
                format!("{program}={first} --gtest_also_run_disabled_tests"),
                r"SKIP_REGULAR_EXPRESSION [=[\[  SKIPPED \]]=]",
            ),
            Shape::Cases => (format!("{program}={name}.*"), ""),
        };
        let _ = writeln!(text, "add_test({name} {command})");
        let mut set = |name: &str, properties: &str| {
            let _ = writeln!(text, "set_tests_properties({name} PROPERTIES {properties})");
        };
        set(name, &format!("WILL_FAIL {} {properties}", entry.must_fail));
        match entry.follows.map(|(link, other)| (link, &suite.entries[other].name)) {
            Some((Link::Depends, other)) => set(name, &format!("DEPENDS {other}")),
            Some((Link::Fixture, other)) => {
                set(other, &format!("FIXTURES_SETUP {other}"));
                set(name, &format!("FIXTURES_REQUIRED {other}"));
            }
            None => {}
        }
    }
    text
}

/// Writes each suite into a folder of its name. The peer's copy differs only in having no TOML.
pub fn write_suites(dir: &Dir, trial: &Trial, programs: &Path, is_for_peer: bool) {
    let act = programs.join("act");
    for suite in &trial.suites {
        let name = &suite.name;
        let write = |file: &str, text: String| _ = dir.write(&format!("{name}/{file}"), text);
        let mut cases = String::new();
        for entry in &suite.entries {
            for (position, &step) in entry.steps.iter().enumerate() {
                write(&format!("steps/{}", case_name(entry, position)), words(step));
                cases.extend((entry.shape != Shape::Plain).then(|| case_name(entry, position) + "\n"));
            }
            if trial.has_run_lines() {
                write(&format!("{}.test", entry.name), test_file(trial, entry, &act));
            }
        }
        if !cases.is_empty() {
            write("cases", cases);
            std::os::unix::fs::symlink(programs.join("cases"), dir.path(name).join(PROGRAM)).unwrap();
        }
        let backend = if trial.has_backend { "[backends.hip]\n" } else { "" };
        match trial.format {
            Format::Tree => write("CTestTestfile.cmake", tree_file(suite, &dir.path(name), &act)),
            Format::Program => {
                write("lit.cfg.toml", format!("name = '{name}'\n[googletest]\nsuffix = '{PROGRAM}'\n{backend}"));
            }
            Format::Toml if !is_for_peer => {
                write("lit.cfg.toml", format!("name = '{name}'\nsuffixes = ['.test']\n{backend}"));
            }
            Format::Toml | Format::Python => {
                let run = if trial.has_backend { "config.substitutions.append(('%{run}', ''))\n" } else { "" };
                let format = "import lit.formats\nconfig.test_format = lit.formats.ShTest()";
                write("lit.cfg.py", format!("{format}\nconfig.name = '{name}'\nconfig.suffixes = ['.test']\n{run}"));
            }
        }
    }
}
