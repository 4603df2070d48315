//! Skips that a program decides on: exit status 77 under `%{run}`, and `skip-patterns`.

use super::Table;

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
