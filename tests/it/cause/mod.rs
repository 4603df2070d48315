//! From a failure to its cause, for files with RUN lines, GoogleTest cases and CTest entries.

mod bisect;
mod faults;
mod leftovers;
mod outside;
mod replay;
mod shell;
pub mod wrappers;

use crate::support::{Answer, Dir, need, project};
use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Files,
    Cases,
    Entries,
}

const KINDS: [Kind; 3] = [Kind::Files, Kind::Cases, Kind::Entries];

/// `scripted_cases.cpp`, built once. It is named by its source, and so shared between runs.
fn scripted_cases() -> &'static Path {
    static PROGRAM: OnceLock<PathBuf> = OnceLock::new();
    need("googletest");
    PROGRAM.get_or_init(|| {
        let (source, folder) = (project("tests/it/cause/scripted_cases.cpp"), Path::new(env!("CARGO_TARGET_TMPDIR")));
        let mut hasher = DefaultHasher::new();
        std::fs::read(&source).unwrap().hash(&mut hasher);
        let program = folder.join(format!("scripted-cases-{:x}", hasher.finish()));
        if !program.exists() {
            std::fs::create_dir_all(folder).unwrap();
            let draft = program.with_extension(std::process::id().to_string());
            let mut compile = std::process::Command::new("c++");
            Answer::of(compile.arg(source).args(["-lgtest", "-pthread", "-o"]).arg(&draft)).exits(0);
            std::fs::rename(draft, &program).unwrap();
        }
        program
    })
}

/// A suite in which each test is a shell command. With `on_cards`, each needs 1 GiB of a HIP card.
///
/// The cases whose names start with the same letter are one program. `$STATE` is a folder outside the suite.
fn suite<T: AsRef<str>>(kind: Kind, on_cards: bool, tests: &[(&str, T)]) -> Dir {
    let dir = Dir::new();
    dir.write("../state/.keep", "");
    let state = dir.root().with_file_name("state").display().to_string();
    let tests = tests.iter().map(|(name, command)| (*name, command.as_ref().replace("$STATE", &state)));
    let cards = if on_cards { "[backends.hip]\n[[rule]]\ntests = [\"*\"]\nrequires = \"gpu-mem>=1GiB\"\n" } else { "" };
    match kind {
        Kind::Files => {
            dir.write("lit.cfg.toml", format!("name = \"s\"\nsuffixes = [\".test\"]\n{cards}"));
            for (name, command) in tests {
                let run = if on_cards { "%{run} " } else { "" };
                let line = if command == ":" && !on_cards { ":".into() } else { format!("{run}sh %S/{name}.sh") };
                dir.write(&format!("{name}.test"), format!("RUN: {line}\n")).write(&format!("{name}.sh"), command);
            }
        }
        Kind::Cases => {
            dir.write("lit.cfg.toml", format!("name = \"s\"\n[googletest]\nsuffix = \"-test\"\n{cards}"));
            let mut programs: BTreeMap<_, String> = BTreeMap::new();
            tests
                .for_each(|(name, command)| *programs.entry(&name[..1]).or_default() += &format!("{name} {command}\n"));
            for (letter, cases) in programs {
                std::os::unix::fs::symlink(scripted_cases(), dir.path(&format!("{letter}-test"))).unwrap();
                dir.write(&format!("{letter}-test.cases"), cases);
            }
        }
        Kind::Entries => {
            need("ctest");
            let entries = tests.map(|(name, command)| format!("add_test({name} sh -c [=[{command}]=])\n"));
            dir.write("CTestTestfile.cmake", String::from_iter(entries));
        }
    }
    dir
}

/// The name that [`suite`] was given for the test with this full name.
fn short(name: &str) -> String {
    let path = name.split(" [").next().unwrap().rsplit([' ', '/']).next().unwrap();
    path.trim_end_matches(".test").to_owned()
}

/// The tests of a results file, by their short names.
fn results(dir: &Dir, file: &str) -> BTreeMap<String, serde_json::Value> {
    let tests = dir.json(file)["tests"].as_array().unwrap().clone();
    tests.into_iter().map(|test| (short(test["name"].as_str().unwrap()), test)).collect()
}

fn culprits(test: &serde_json::Value) -> Vec<String> {
    test["culprits"].as_array().into_iter().flatten().map(|name| short(name.as_str().unwrap())).collect()
}

/// A command that waits until `condition` holds, for a minute at most.
fn wait_until(condition: &str) -> String {
    format!("n=0; until {condition} || [ $n = 3000 ]; do n=$((n+1)); sleep 0.02; done")
}

/// A command that waits for `condition` in the run that [`record`] makes, so that this run fails on a machine of any
/// speed. In later runs it only pauses, and it is up to rlit to make the tests meet.
fn meet(condition: &str, seconds: f64) -> String {
    format!("if [ -e $STATE/in-ci ]; then {}; else sleep {seconds}; fi", wait_until(condition))
}

/// The command of a test that does harm while it runs.
fn harms_beside(mark: &str) -> String {
    format!("touch $STATE/{mark}; {}; rm $STATE/{mark}", meet("[ -e $STATE/looked ]", 0.3))
}

/// The command of a test that fails beside all the tests that [`harms_beside`] gives for `marks`.
fn fails_beside(marks: &[&str]) -> String {
    let all = Vec::from_iter(marks.iter().map(|mark| format!("[ -e $STATE/{mark} ]"))).join(" && ");
    format!("{}; {all}; harmed=$?; touch $STATE/looked; [ $harmed != 0 ]", meet(&format!("{{ {all}; }}"), 0.1))
}

/// A command that succeeds half of the time, and never in the run that [`record`] makes.
const LUCK: &str = "{ [ ! -e $STATE/in-ci ] && [ $(od -An -N1 -tu1 /dev/urandom) -lt 128 ]; }";

/// Makes the failing run whose results file is `../ci.json`.
fn record(dir: &Dir, rlit: impl Fn(&[&str]) -> Answer, flags: &[&str]) {
    dir.write("../state/in-ci", "");
    rlit(&[&[".", "--order=lexical", "-o", "../ci.json"], flags].concat()).exits(1);
    std::fs::remove_file(dir.path("../state/in-ci")).unwrap();
}
