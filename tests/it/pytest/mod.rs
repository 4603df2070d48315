//! pytest suites, under the oldest and the newest pytest that rlit supports.

mod devices;
mod features;
mod generated;
mod workers;

use crate::support::{Answer, Dir, need};
use std::process::Command;

/// A `conftest.py` that notes each process, and a fixture with which a case notes where it runs.
const NOTING: &str = r#"
import os, pytest
def note(file, *words):
    with open(os.path.join(os.path.dirname(__file__), file), "a") as log:
        log.write(" ".join(map(str, words)) + "\n")
note("starts", os.getpid())
@pytest.fixture(autouse=True)
def noted(request, worker_id):
    note("runs", request.node.name, os.getpid(), worker_id)
"#;

/// A folder with these files, which is its own `rootdir`.
fn project(files: &[(&str, &str)]) -> Dir {
    let dir = Dir::new();
    dir.write("pytest.ini", "[pytest]\n").write("conftest.py", NOTING);
    files.iter().for_each(|(name, text)| _ = dir.write(name, format!("import ctypes, os, pytest, time\n{text}")));
    dir
}

/// Puts this pytest first on the command's `PATH`.
fn with_pytest(tool: &str, mut command: Command) -> Answer {
    let path = command.get_envs().find(|(name, _)| *name == "PATH").and_then(|(_, path)| Some(path?.to_owned()));
    let path = path.or_else(|| std::env::var_os("PATH")).unwrap();
    let folders = [need(tool).with_file_name("")].into_iter().chain(std::env::split_paths(&path));
    command.env("PATH", std::env::join_paths(folders).unwrap()).env_remove("PYTEST_ADDOPTS");
    Answer::of(&mut command)
}

/// rlit with the newest pytest. `line` has a space between two arguments.
fn rlit(dir: &Dir, line: &str) -> Answer {
    with_pytest("pytest", dir.command(&Vec::from_iter(line.split(' '))))
}

/// The words of each line that [`NOTING`] has written in `file` since the last call.
fn take_notes(dir: &Dir, file: &str) -> Vec<Vec<String>> {
    let text = std::fs::read_to_string(dir.path(file)).unwrap_or_default();
    dir.write(file, "");
    text.lines().map(|line| line.split(' ').map(str::to_owned).collect()).collect()
}

/// The names of the cases that did not pass, with their verdicts.
fn not_passed(answer: &Answer) -> Vec<String> {
    let others = answer.verdicts().into_iter().filter(|(_, code)| code != "PASS");
    others.map(|(name, code)| format!("{code} {}", name.rsplit("::").next().unwrap())).collect()
}
