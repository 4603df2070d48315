//! The host tests of `test-suite/`, compiled by the platform's own compiler.

use crate::support::{Answer, Dir, project};

#[test]
fn every_host_test_passes() {
    let dir = Dir::new();
    let files = ["lit.cfg.toml", "test-suite/host", "test-suite/openmp"]
        .into_iter()
        .flat_map(|top| walkdir::WalkDir::new(project(top)));
    for file in files.map(|entry| entry.unwrap().into_path()).filter(|path| path.is_file()) {
        dir.write(file.strip_prefix(project("")).unwrap().to_str().unwrap(), std::fs::read(&file).unwrap());
    }
    let mut command = dir.command(&["-v", "--backend=host", "--min-run=16", "test-suite"]);
    if cfg!(windows) {
        // These use OpenMP 4.5, and the GCC that runs under Wine knows only 4.0.
        command.arg("--filter-out=openmp/(declare-target|dependences|device-memory)");
    }
    let answer = Answer::of(&mut command);
    assert!(answer.exits(0).verdicts().values().all(|code| code == "PASS"), "{}", answer.text());
}

#[test]
fn the_suite_that_init_writes_passes() {
    let dir = Dir::new();
    dir.rlit(&["--init"]).exits(0);
    dir.rlit(&["-v", "--backend=host", "--min-run=1", "."]).exits(0);
}
