//! What a config gives the programs that its tests run.

use super::PASS;
use crate::support::{Answer, Dir, project};

#[test]
fn a_test_program_gets_the_callers_variables_but_for_those_that_the_config_changes() {
    let dir = Dir::new();
    dir.write("lit.cfg.toml", "env = { GONE = false, SET = 'own' }\n[folders.unit.googletest]\nsuffix = 'Tests'\n");
    dir.write("unit/file", "");
    dir.script("unit/DemoTests", "#!/bin/sh\necho \"$OMP_NUM_THREADS,$MINE,${GONE-gone},$SET\" > \"$0.saw\"\n");
    let variables = [("OMP_NUM_THREADS", "1"), ("MINE", "2"), ("GONE", "3"), ("SET", "4")];
    Answer::of(dir.command(&["--show-tests", "."]).envs(variables));
    assert_eq!(dir.read("unit/DemoTests.saw"), "1,2,gone,own\n");
}

#[needs("cc", "gdb")]
#[test]
fn the_manuals_debugger_keeps_the_verdict_of_the_program() {
    let manual = std::fs::read_to_string(project("docs/config.md")).unwrap();
    let run = manual.lines().find(|line| line.starts_with("run = ") && line.contains("rocgdb")).unwrap();
    let dir = Dir::suite(&format!("[backends.host]\nsuffixes = ['.test']\n{}", run.replace("rocgdb", "gdb")));
    let tests = [
        ("passes", "%{run} sh -c 'exit 0'", "PASS"),
        ("fails", "%{run} sh -c 'exit 3'", "FAIL"),
        ("inverted", "not %{run} sh -c 'exit 3'", "PASS"),
        ("crashes", "%{run} sh %S/crash.sh", "FAIL"),
        ("inverted-crash", "not %{run} sh %S/crash.sh", "FAIL"),
        ("expected-crash", "not --crash %{run} sh %S/crash.sh", "PASS"),
    ];
    dir.write("crash.sh", "kill -SEGV $$");
    for (name, command, _) in tests {
        dir.write(&format!("{name}.test"), format!("RUN: {command}"));
    }
    let answer = dir.rlit(&["-v", "."]);
    for (name, _, code) in tests {
        answer.gives(&format!("{name}.test [host]"), code);
    }
}

#[test]
fn a_config_reads_the_same_in_latin_1_and_with_any_line_ends() {
    for line_end in ["\n", "\r\n", "\r"] {
        for bytes in super::encodings(&format!("name = \"µµ\"{line_end}suffixes = ['.test']{line_end}")) {
            let dir = Dir::new();
            dir.write("lit.cfg.toml", bytes).write("a.test", PASS).rlit(&["."]).exits(0).says("PASS: µµ :: a.test");
        }
    }
}
