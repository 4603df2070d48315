//! The built-in `FileCheck`, `not`, `count` and `split-file`, and `--update-tests`.

use super::{PYTHON_CONFIG, Table, lit, rlit_with, test_file};
use crate::support::{Answer, Dir, RLIT, need, need_lit};

/// LLVM's own tools give the same verdicts.
const TOOLS: &str = r#"
    PASS  echo a | FileCheck %s ;; @CHECK: a
    FAIL  echo b | FileCheck %s ;; @CHECK: a
    PASS  echo a > f ;; cat f | FileCheck %s ;; FileCheck --input-file f %s ;; FileCheck %s < f ;; @CHECK: a
    PASS  mkdir d ;; cd d ;; echo a > f ;; FileCheck --input-file=f ../t.test ;; @CHECK: a
    PASS  echo a | FileCheck --input-file /dev/stdin %s ;; echo a | cat /dev/stdin | count 1 ;; @CHECK: a
    PASS  echo b | not FileCheck %s 2>&1 | FileCheck --check-prefix E %s ;; @CHECK: a ;; @E: expected string not found
    PASS  echo b | not FileCheck %s 2> f ;; grep 'not found' f ;; @CHECK: a
    PASS  echo A | env FILECHECK_OPTS=--ignore-case FileCheck %s ;; @CHECK: a
    PASS  seq 200000 | cat | sort -n | cat | FileCheck %s ;; @CHECK: 200000
    PASS  seq 3 | count 3 ;; printf x | count 0 ;; true | count none
    FAIL  seq 3 | count 2
    PASS  not count 3x ;; not count
    PASS  not --crash sh -c 'kill -SEGV $$' 2>&1 | grep 'error: Segmentation fault'
    FAIL  not --crash false
    FAIL  not --crash true
    FAIL  not --crash nothing
    PASS  not not --crash false ;; env A=1 not --crash env B=2 sh -c 'test $A$B$LLVM_DISABLE_SYMBOLIZATION = 121 && kill $$'
    FAIL  not --crash FileCheck missing
    PASS  split-file %s d ;; count 1 < d/a ;; grep -x y d/e/b ;; @//--- a ;; @x ;; @#--- e/b ;; @y
    PASS  touch d ;; split-file --leading-lines %s d ;; count 5 < d/a ;; @;--- a ;; @x
    PASS  umask 077 ;; split-file - d < %s ;; ls -l d/a | grep -e -rw------- ;; @#--- a
    FAIL  split-file %s d
    FAIL  split-file %s d ;; @#--- a ;; @#--- a
    FAIL  split-file %s d ;; @#---  a
"#;

#[test]
fn the_tools_need_no_llvm() {
    let answer = Table::new(TOOLS).run("[env]\nPATH = '/usr/bin:/bin'", &[]);
    answer.says("Expected 2 lines, got 3.").says("'#--- a' occurs more than once");
}

#[needs("FileCheck-19")]
#[test]
fn llvms_tools_agree() {
    let filecheck = need("FileCheck-19").canonicalize().unwrap();
    let folder = filecheck.parent().unwrap().to_str().unwrap();
    Table::new(TOOLS).run("", &["--builtin-tools=never", "--path", folder]);
}

#[test]
fn the_mode_says_which_names_are_built_in() {
    for shell in ["internal", "external"] {
        let dir = Dir::suite(&format!("shell = '{shell}'"));
        dir.script("bin/count", "#!/bin/sh\nexit 9\n").script("bin/not", "#!/bin/sh\nexit 9\n");
        dir.write("bare.test", test_file("true | env A=1 count 0"));
        dir.write("path.test", test_file("true | %S/bin/count 0"));
        dir.write("nested.test", test_file("true | %S/bin/not env A=1 %S/bin/count 1"));
        dir.write("data.test", test_file("echo x > %S/count ;; grep x %S/count"));
        let bin = dir.path("bin");
        for (mode, bare, path) in [("auto", "FAIL", "FAIL"), ("always", "PASS", "PASS"), ("never", "FAIL", "FAIL")] {
            let answer = dir.rlit(&["-a", ".", "--path", bin.to_str().unwrap(), "--builtin-tools", mode]);
            answer
                .gives("bare.test", bare)
                .gives("path.test", path)
                .gives("nested.test", path)
                .gives("data.test", "PASS");
        }
    }
}

#[needs("lit23")]
#[test]
fn a_suites_own_program_is_never_replaced() {
    let python = need_lit(23);
    let lines = [
        "echo a | FileCheck %s ;; @CHECK: a",
        "true | env A=1 count 0",
        "split-file %s %t ;; @#--- a",
        "not --crash sh -c 'kill -ABRT $$'",
        "env RLIT_TARGET=host %S/../bin/not false",
    ];
    let table = Table::new(&lines.map(|line| format!("FAIL {line}\n")).concat());
    for format in ["ShTest()", "ShTest(True, force_execute_external=True)"] {
        let dir = Dir::new();
        let path = format!("config.environment['PATH'] = '{}:/usr/bin:/bin'\n", dir.path("bin").display());
        table.write(dir.write("lit.cfg", PYTHON_CONFIG.replace("ShTest()", format) + &path));
        for script in ["FileCheck", "not", "split-file"] {
            dir.script(&format!("bin/{script}"), "#!/bin/sh\nexit 1\n");
        }
        std::fs::copy("/bin/false", dir.path("bin/count")).unwrap();
        table.agrees_with(&lit(&dir, &python, &["-a", "."]));
        table.agrees_with(&rlit_with(&dir, &python, &["-a", "."]));
    }
}

#[needs("FileCheck-19")]
#[test]
fn llvms_own_programs_are_replaced() {
    let real = need("FileCheck-19").canonicalize().unwrap();
    for shell in ["internal", "external"] {
        let dir = Dir::suite(&format!("shell = '{shell}'"));
        // Only the built-in tools answer so.
        let deep = format!("@CHECK: {{{{{}a{}}}}}", "(".repeat(300), ")".repeat(300));
        dir.write("a.test", test_file(&format!("echo a | FileCheck %s ;; {deep}")));
        dir.write(
            "b.test",
            test_file("not count 2>&1 | grep -x 'usage: count <.*' ;; split-file -h | grep 'Writes each'"),
        );
        let answer = dir.rlit(&["-a", ".", "--path", real.parent().unwrap().to_str().unwrap()]);
        answer.says("reached a limit of its own").gives("b.test", "PASS");
    }
}

#[test]
fn a_link_to_rlit_is_the_tool() {
    let dir = Dir::new();
    std::os::unix::fs::symlink(RLIT, dir.path("not")).unwrap();
    let not = |args: &[&str]| Answer::of(dir.program(dir.path("not")).args(args));
    not(&["false"]).exits(0);
    not(&["true"]).exits(1);
    not(&["nothing"]).exits(1).says("unable to find `nothing'");
    not(&["sh", "-c", "kill -ABRT $$"]).exits(1).says("Abort");
    not(&["--crash", "sh", "-c", "kill -ABRT $$"]).exits(0);
    dir.rlit(&["--tool", "count", "1"]).exits(1).says("Expected 1 lines, got 0.");
}

#[test]
fn update_tests_rewrites_what_was_expected() {
    let dir = Dir::suite("");
    dir.write("a.test", test_file("echo new > %t ;; diff %t %S/a.out")).write("a.out", "old\n");
    dir.write("b.test", test_file("echo new > b.out ;; diff -u b.expected b.out")).write("b.expected", "old\n");
    let split = |text: &str| {
        test_file(&format!(
            "split-file %s %t ;; printf new > %t/got ;; diff -b %t/want %t/got ;; @#--- want ;; @{text} ;; @#--- rest"
        ))
    };
    dir.write("c.test", split("old"));
    dir.write("d.test", test_file("diff d1 d2")).write("d1", "1\n").write("d2", "2\n");

    dir.rlit(&["."]).exits(1);
    assert_eq!(dir.read("a.out"), "old\n");
    dir.rlit(&["-a", "--update-tests", "."]).gives("d.test", "FAIL").says("could not deduce source and target");
    assert_eq!([dir.read("a.out"), dir.read("b.expected")], ["new\n"; 2]);
    assert_eq!(dir.read("c.test"), split("new"));
    assert_eq!(dir.read("d1") + &dir.read("d2"), "1\n2\n");
    dir.rlit(&["a.test", "b.test", "c.test"]).exits(0);
}

#[test]
fn a_limit_of_the_built_in_filecheck_is_no_failure_that_not_accepts() {
    let deep = format!("@CHECK: {{{{{}a{}}}}}", "(".repeat(300), ")".repeat(300));
    let table = Table::new(&format!(
        "UNRESOLVED echo a | not FileCheck %s ;; {deep}
         UNRESOLVED echo a | FileCheck %s --input-file=/dev/stdin || true ;; {deep}
         PASS       echo a | not FileCheck %s ;; @CHECK: {{{{(}}}}"
    ));
    for config in ["", "shell = 'external'"] {
        table.run(config, &[]).says("FileCheck reached a limit of its own");
    }
}

#[needs("FileCheck-19")]
#[test]
fn filecheck_follows_the_program_that_it_stands_in_for() {
    let real = crate::support::need("FileCheck-19");
    let real = real.canonicalize().unwrap();
    let rest = "%s --enable-var-scope ;; @CHECK-LABEL: f ;; @CHECK: [[#N:]] ;; @CHECK-LABEL: g ;; @CHECK: [[#N]]";
    let table = format!("PASS echo f 1 g 1 | {} {rest}\nFAIL echo f 1 g 1 | FileCheck {rest}", real.display());
    Table::new(&table).run("", &["--builtin-tools=always"]);
}

#[test]
fn lint_finds_unused_checks_and_a_program_without_run() {
    let dir = Dir::suite("[backends.hip]\nsuffixes = ['.test']");
    dir.write("a.test", "RUN: echo a\nCHECK: b\n").write("b.test", "RUN: %{build} -o %t\nRUN: %t\n");
    dir.write("c.test", "RUN: %{build} -o %t\nRUN: %{run} %t | FileCheck %s\nCHECK: b\n");
    let answer = dir.rlit(&["--lint", "."]);
    answer.exits(1).says("a.test:2").says("check nothing").says("b.test:2").says("without %{run}").never_says("c.test");
}

#[test]
fn lint_finds_nothing_in_the_projects_own_suite() {
    Dir::new().rlit(&["--lint", crate::support::project("test-suite").to_str().unwrap()]).exits(0);
}
