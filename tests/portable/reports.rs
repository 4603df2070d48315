//! What a run hands on: annotations and archives.

use crate::support::{Answer, Dir};

#[test]
fn an_annotation_names_its_file_as_the_repository_does() {
    let dir = Dir::suite("");
    dir.write("d/a.test", "RUN: false");
    let mut command = dir.command(&["."]);
    command.env("GITHUB_ACTIONS", "true").env("GITHUB_WORKSPACE", dir.root());
    Answer::of(&mut command).exits(1).says("::error file=d/a.test,");
}

#[test]
fn an_archive_runs_in_another_folder() {
    let source = "// RUN: %{build} -o %t.out\n// RUN: %{run} not %t.out\nint main(void) { return 1; }\n";
    let [builder, runner] = [(); 2].map(|()| Dir::new());
    for dir in [&builder, &runner] {
        dir.write("lit.cfg.toml", "name = 's'\nsuffixes = ['.c']\n[backends.host]").write("d/a.c", source);
    }
    builder.rlit(&["-v", "--mode=build-only", "--archive=../a.tar.gz", "."]).exits(0);
    let archive = format!("--archive={}", builder.path("../a.tar.gz").display());
    runner.rlit(&["-v", "--mode=run-only", &archive, "."]).exits(0).gives("d/a.c [host]", "PASS");
}
