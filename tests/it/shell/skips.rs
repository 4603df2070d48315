//! Skips that a program decides on: exit status 77 under `%{run}`, and `skip-patterns`.

use super::Table;
use crate::support::{Answer, Dir};

/// `%run` stands for `%{run}` without its backend.
const RUN: &str = "[substitutions]\n'%run' = 'env RLIT_TARGET=host'";

#[test]
fn status_77_skips_wherever_the_program_stands() {
    let table = Table::new(
        r#"
        SKIPPED  %run sh -c 'echo plain; exit 77' ;; false
        SKIPPED  not %run sh -c 'exit 77'
        SKIPPED  not --crash %run sh -c 'exit 77'
        SKIPPED  %run sh -c 'exit 77' || true
        SKIPPED  %run sh -c 'echo into a check; exit 77' | FileCheck %s ;; @CHECK: done
        SKIPPED  true | %run sh -c 'echo into a program; exit 77' | grep -q done
        SKIPPED  %run sh -c 'echo into a file; exit 77' > f
        SKIPPED  %run sh -c 'echo SKIP: busy >&2; echo noise; exit 77'
        FAIL     sh -c 'exit 77'
        FAIL     %run sh -c 'exit 78'
        PASS     not --crash %run sh -c 'kill -SEGV $$'
        PASS     %run echo a | count 1 ;; %run seq 100000 | tail -n 1 ;; %run echo a
        "#,
    );
    let answer = table.run(RUN, &[]);
    for message in ["plain", "into a check", "into a program", "into a file", "SKIP: busy"] {
        answer.says(&format!("# note: skipped: {message}\n"));
    }
    table.run(&format!("shell = 'external'\n{RUN}"), &[]).says("# note: skipped: plain\n");
}

#[test]
fn a_pattern_matches_only_what_a_program_printed() {
    let everywhere = r#"
        SKIPPED  sh -c 'echo "x: no memory" >&2; exit 1'
        SKIPPED  printf 'no %%s' memory
        SKIPPED  echo no memory ;; false
        PASS     true no memory
        FAIL     false no memory
        FAIL     echo other | FileCheck %s ;; @CHECK: no memory
        PASS     cat %s | FileCheck %s ;; @CHECK: no memory
        FAIL     sh -c 'echo "a.c:1:2: error: bad"; echo "  1 | no memory"; exit 1'
    "#;
    let internal = r#"
        SKIPPED  printf 'no %%s\nbye\n' memory | FileCheck %s ;; @CHECK: done
        SKIPPED  printf 'no %%s' memory | grep -q done
        SKIPPED  printf 'no %%s' memory > f
        PASS     echo no memory > f ;; printf x >> f
    "#;
    let config = "skip-patterns = ['no memory$']";
    Table::new(&[everywhere, internal].concat()).run(config, &[]).says("# note: skipped: x: no memory\n");
    Table::new(everywhere).run(&format!("shell = 'external'\n{config}"), &[]);
}

/// Runs the table in both shells, in a suite with the host backend. `backend` is added to that backend's keys.
/// `%S/../say TEXT STATUS` prints and exits, and dies by a signal if the status is the signal's name.
#[track_caller]
fn in_both_shells(backend: &str, table: &str) -> Answer {
    let table = Table::new(&table.replace("%say", "%S/../say"));
    let run = |shell| {
        let dir = Dir::suite(&format!("shell = '{shell}'\nskip-patterns = ['no memory']\n[backends.host]\n{backend}"));
        dir.script("say", "#!/bin/sh\nprintf \"$1\\n\"\ncase $2 in [A-Z]*) ulimit -c 0; kill -$2 $$;; esac\nexit $2\n");
        table.write(dir.write("expected", "no memory\n"));
        let mut answer = Answer::of(dir.command(&["-a", "-j4", "--timeout=120", "."]).env("PATH", "/usr/bin:/bin"));
        answer.stdout = answer.stdout.replace(" [host]", "");
        table.agrees_with(&answer);
        answer
    };
    run("internal");
    run("external")
}

#[test]
fn a_skip_is_seen_under_not_inside_a_script_and_behind_a_launcher() {
    let table = r#"
        SKIPPED  %{run} not %say busy 77
        SKIPPED  %{run} not --crash %say busy 77
        SKIPPED  sh -c '%{run} %say busy 77'
        SKIPPED  not sh -c '%{run} %say busy 77'
        SKIPPED  bash -c 'x=$(! %{run} %say busy 77); true'
        SKIPPED  %{run} %say 'no memory' 0 | FileCheck %s ;; @CHECK: done
        SKIPPED  %{run} %say 'no memory' 1 > f ;; %{run} %say later SEGV
        SKIPPED  sh -c '%{run} %say "no memory" 0 > f'
        SKIPPED  %say 'no memory' 0 | count 5
        PASS     %{run} not %say wrong 1 ;; %{run} env A=1 not --crash %say wrong ABRT
        FAIL     %{run} not %say wrong SEGV
        FAIL     %{run} not %say right 0
        FAIL     not %{run} %t.never-built
        FAIL     ! %{run}
        FAIL     %{run} | FileCheck %s --allow-empty ;; @CHECK-NOT: anything
    "#;
    in_both_shells("", table);
    in_both_shells("run = 'timeout 60'", table);
}

#[test]
fn not_accepts_no_failure_of_the_launcher_itself() {
    in_both_shells("run = 'timeout 0.1'", "FAIL not %{run} sleep 100\nFAIL %{run} not no-such-program");
    let reports_signals = r#"run = '''sh -c '"$@"; exit $?' sh'''"#;
    in_both_shells(reports_signals, "FAIL %{run} not %say a SEGV\nPASS %{run} not --crash %say a SEGV");
}

#[test]
fn a_crash_after_a_skip_message_is_a_failure() {
    in_both_shells(
        "",
        r#"
        FAIL     %say 'no memory' SEGV
        FAIL     %{run} %say 'no memory' ABRT | count 1
        FAIL     not %{run} %say 'no memory' SEGV
        FAIL     %{run} %say 'no memory' SEGV || true
        FAIL     sh -c '%say "no memory" SEGV; exit $?'
        FAIL     sh -c '%{run} %say "no memory" 0; %{run} %say later SEGV'
        FAIL     %{run} %say wrong 1 | %{run} %say busy 77
        SKIPPED  not --crash %{run} %say 'no memory' ABRT
        "#,
    );
}

#[test]
fn the_tests_own_text_never_skips_it() {
    in_both_shells(
        "",
        r#"
        FAIL  %{run} echo wrong > f ;; diff f %S/../expected
        FAIL  echo wrong > f ;; sh -c 'diff f %S/../expected'
        FAIL  echo wrong > f ;; env -C . diff -u f %S/../expected
        FAIL  %{run} sh -c 'cat %S/../expected; false'
        FAIL  %{run} echo wrong | FileCheck %s -DX='no memory' ;; @CHECK: [[X]]
        FAIL  echo 'char *m = "no memory";' | cc -xc -S -o - - | FileCheck %s ;; @CHECK: absent
        FAIL  grep memory %s ;; false ;; @no memory
        FAIL  %{run} %say '%S/no memory.c: wrong sum' 1
        "#,
    );
}

#[test]
fn a_googletest_program_whose_cases_all_skipped_is_skipped() {
    let table = r#"
        SKIPPED  %{run} %say 'a.cc:3: Skipped\nneeds two cards\n[  PASSED  ] 0 tests.\n[  SKIPPED ] 1 test, listed below:' 0
        PASS     %{run} %say '[  PASSED  ] 10 tests.\n[  SKIPPED ] 1 test, listed below:' 0
        FAIL     %{run} %say '[  PASSED  ] 0 tests.\n[  SKIPPED ] 1 test, listed below:\n[  FAILED  ] 1 test' 1
    "#;
    in_both_shells("", table).says("skipped: needs two cards");
}

#[test]
fn watching_a_script_does_not_change_what_it_does() {
    let table = Table::new(
        r#"
        PASS  f() { test "$1" = 'a b'; } ;; f 'a b' ;; A=(x y) ;; printf -v B %%s "${A[1]}" ;; test $B = y
        PASS  case q in p|q) expr 1 + 1;; r) false;; esac | FileCheck %s ;; @CHECK: 2
        PASS  sh -c 'echo 1; echo 2 >&2; echo 3' 2>&1 | tr -d '\n' | FileCheck %s ;; @CHECK: 123
        PASS  E= ;; $E expr 1 ;; $E ;; [[ a && b ]] ;; echo in | perl -ne 'exit !/in/'
        PASS  sh -c 'exec sleep 300' & PID=$! ;; kill $PID
        "#,
    );
    table.run("shell = 'external'\nskip-patterns = ['no memory']", &[]);
}
