//! The log of a test.

use super::{PYTHON_CONFIG, Table, lit, rlit_with, test_file};
use crate::support::{Dir, need_lit};

#[needs("lit23")]
#[test]
fn it_is_lits_log_byte_for_byte() {
    let python = need_lit(23);
    let dir = Dir::new();
    dir.write("lit.cfg", PYTHON_CONFIG);
    let commands = [
        "echo hi && true ;; %if no %{ x %} ;; ! sh -c 'echo \"it is\" >&2; exit 2' | tr a b ;; printf '\\033[1ma\\nb\\033[0m\\nc'",
        "sh -c 'echo kept; exit 3' > f",
        "true ;; false",
        "not nothing \"a'b\" ''",
        "cd a b",
    ];
    for (number, commands) in commands.iter().enumerate() {
        dir.write(&format!("{number}.test"), test_file(commands));
    }
    let [theirs, ours] = [lit, rlit_with].map(|driver| {
        driver(&dir, &python, &[".", "--order=lexical", "-j1", "-o", "log.json"]).exits(1);
        let tests = dir.json("log.json")["tests"].as_array().unwrap().clone();
        tests.iter().map(|test| test["output"].as_str().unwrap()).collect::<String>()
    });
    assert_eq!(ours, theirs);
}

#[test]
fn it_names_the_signal_and_the_cause() {
    let table = Table::new(
        "FAIL sh -c 'kill -SEGV $$'\n\
         PASS not --crash sh -c 'kill -ABRT $$'\n\
         UNRESOLVED true > no/f\n\
         UNRESOLVED true \"open",
    );
    let answer = table.run("", &[]);
    answer.says("Exit Code: -11\n").says("exit status: -11\n# note: command was killed by SIGSEGV\n");
    answer.says("killed by SIGABRT").says("no/f for '>': No such file");
    answer.says("# shell parser error on RUN: at line 1: true \"open\n# note: a \" quote is not closed");
}

#[test]
fn long_output_keeps_its_ends_and_is_whole_in_a_file() {
    let dir = Dir::suite("");
    dir.write("a.test", test_file("seq 100000 ;; sh -c 'seq 5 50000; exit 1' > f"));
    let answer = dir.rlit(&["-v", "-Doutput_limit=40", "."]);
    answer.says("# | 1\n# | 2\n").says("# | 100000\n# `---data was truncated (40/588895)").never_says("# | 500\n");
    answer.says(&format!("the whole is in {} ...", dir.path("f").display())).says("# | 50000\n");
    let (_, rest) = answer.stdout.split_once("... 588855 bytes cut; the whole is in ").unwrap();
    let whole = std::fs::read_to_string(rest.split_once(" ...").unwrap().0).unwrap();
    assert_eq!(whole, (1..=100_000).map(|n| format!("{n}\n")).collect::<String>());
}
