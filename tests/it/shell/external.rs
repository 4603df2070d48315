//! The external shell.

use super::Table;

#[test]
fn the_lines_are_one_bash_script() {
    let table = Table::new(
        r#"
        PASS  A=1 ;; test $A = 1 ;; for i in 1 2; do echo $i; done | count 2
        PASS  sleep 300 & PID=$! ;; kill $PID
        FAIL  false | true
        FAIL  false ;; true
        PASS  false; true
        FAIL  if
        PASS  ! read line
        PASS  echo a | FileCheck %s ;; not --crash sh -c 'kill -SEGV $$' ;; @CHECK: a
        FAIL  not sh -c 'kill -SEGV $$'
        PASS  echo x > f ;; test %{readfile:f} = x
        FAIL  true %{readfile:f}
        FAIL  echo out; sh -c 'kill -ABRT $$'
        "#,
    );
    let answer = table.run("shell = 'external'", &[]);
    answer.says("Exit Code: 134\n\nCommand Output (stdout):\n--\nout\n\n--\nCommand Output (stderr):\n--\n");
    answer.says("false | true # RUN: at line 1\n").says("+ false\n").says("exit status 134 stands for SIGABRT");
}

#[test]
fn pipefail_can_be_turned_off() {
    Table::new("PASS false | true").run("shell = 'external'\npipefail = false", &[]);
}
