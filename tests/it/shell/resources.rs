//! Memory, descriptors and disk: tests that use much of them, and machines that have little.
//!
//! The full flood is `RLIT_FLOOD_BYTES=10000000000 cargo test --release --test it shell::resources -- --nocapture`.

use super::{Table, rlit_after, setting, test_file};
use crate::support::{Answer, Dir};
use std::process::Stdio;

#[test]
fn a_flood_of_output_takes_little_memory_and_none_of_it_is_lost_in_a_pipe() {
    let size = setting("RLIT_FLOOD_BYTES", 250_000_000);
    let flood = format!("head -c {size} /dev/zero");
    let dir = Dir::suite("skip-patterns = ['no memory']");
    let commands = format!(
        "{flood} ;; {flood} | cat | wc -c | grep -x {size} ;; {flood} | count 0 ;; {flood} | true ;; \
         sh -c 'head -c 20000000 /dev/zero; echo end' | FileCheck %s ;; \
         sh -c 'grep VmHWM /proc/$PPID/status > peak; printf \"\\001\\377]]>\"; exit 1' ;; @CHECK: end"
    );
    dir.write("a.test", test_file(&commands));
    let answer = dir.rlit(&["-o", "r.json", "--xunit-xml-output=r.xml", "."]);
    answer.gives("a.test", "FAIL");
    let peak: u64 = dir.read("peak").split_whitespace().nth(1).unwrap().parse().unwrap();
    eprintln!("rlit's peak was {peak} KiB");
    assert!(peak < 200 << 10, "{peak} KiB");
    let report = dir.json("r.json");
    assert!(report["tests"][0]["output"].as_str().unwrap().contains(&format!("truncated (10240/{size})")));
    assert!(roxmltree::Document::parse(&dir.read("r.xml")).is_ok());
}

#[test]
fn a_tool_with_a_large_input_still_judges_all_of_it() {
    let large = "sh -c 'head -c 17000000 /dev/zero; echo end'";
    let rows = format!(
        "FAIL {large} | FileCheck %s ;; @CHECK-NOT: end\n\
         PASS {large} > f ;; {large} | diff f - ;; FileCheck %s < f ;; rm f ;; @CHECK: end"
    );
    Table::new(&rows).run("", &[]);
}

#[test]
fn a_test_that_reads_its_input_finds_the_end() {
    let dir = Dir::suite("");
    dir.write("a.test", test_file("sort ;; cat | count 0 ;; cat /dev/stdin ;; sort < /dev/stdin"));
    let mut rlit =
        dir.command(&["-v", "--timeout=60", "."]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let _open = rlit.stdin.take();
    Answer::from(rlit.wait_with_output().unwrap()).exits(0);
}

#[test]
fn a_script_runs_at_once_and_no_descriptor_leaks() {
    let commands = "echo '#!/bin/sh' > x ;; chmod +x x ;; echo 'ls /proc/self/fd' >> x ;; sh -c ./x | count 4 ;; \
        cat x > y ;; sh -c 'chmod +x y; ./y' ;; split-file %s d ;; sh -c 'chmod +x d/z; d/z' ;; @#--- z ;; @#!/bin/sh";
    let table = Table::new(&format!("PASS {commands}\n").repeat(128));
    let dir = Dir::suite("");
    table.write(&dir);
    // rlit's own inheritance must not reach the tests either.
    table.agrees_with(&rlit_after(&dir, "exec 7< /dev/null", &["-v", "-j64", "."]));
}

#[test]
fn few_descriptors_mean_fewer_tests_at_once() {
    let table = Table::new(&"PASS seq 3 | sort | count 3\nFAIL not cat %s\n".repeat(20));
    let dir = Dir::suite("");
    table.write(&dir);
    table.agrees_with(rlit_after(&dir, "ulimit -n 48", &["-v", "-j64", "."]).says("too few file descriptors"));
}

#[test]
fn running_out_of_descriptors_is_not_a_failure_that_not_accepts() {
    let dir = Dir::suite("");
    dir.write("a.test", test_file(&["not false"; 30].join(" | ")));
    let answer = rlit_after(&dir, "ulimit -n 48", &["-v", "."]);
    answer.gives("a.test", "UNRESOLVED").says("Too many open files").says("ulimit");
}

#[test]
fn programs_keep_the_descriptor_limit_that_rlit_was_given() {
    let dir = Dir::suite("");
    dir.write("a.test", test_file("sh -c 'test $(ulimit -n) = 40'"));
    rlit_after(&dir, "ulimit -S -n 40", &["-v", "."]).exits(0);
}

#[test]
fn a_full_disk_gives_a_message_and_no_false_pass() {
    let table = Table::new(
        "UNRESOLVED not echo a > /dev/full\n\
         FAIL cat %s > /dev/full\n\
         PASS seq 100000\n\
         FAIL cat %S/../large > f\n\
         FAIL split-file %S/../large d",
    );
    let dir = Dir::suite("");
    table.write(dir.write("large", format!("#--- a\n{}", "x".repeat(100_000))));
    // To rlit, a limit on the size of files is a disk that fills up.
    let answer = rlit_after(&dir, "ulimit -f 64", &["-a", "-Doutput_limit=200", "."]);
    table.agrees_with(answer.says("No space left on device").says("bytes cut; could not write"));
}

#[test]
fn an_ignored_sigchld_does_not_lose_a_status() {
    let table = Table::new("PASS true\nFAIL false\nFAIL not true");
    let dir = Dir::suite("");
    table.write(&dir);
    table.agrees_with(&rlit_after(&dir, "trap '' CHLD", &["."]));
}
