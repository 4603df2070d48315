//! Tests that hang, fork and outlive their welcome, and runs that are cut short.

use super::{Table, rlit_after, test_file};
use crate::support::{Answer, Dir, need, wait_until};
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

/// Notes its id in the file that it is given, then sleeps through SIGTERM.
const STUBBORN: &str = "#!/bin/sh\ntrap '' TERM HUP\necho $$ > $1.new && mv $1.new $1\nexec sleep 300\n";

/// Starts one such process of each kind, and waits until all have begun.
const FAMILY: &str = "#!/bin/sh\n\
    exec > /dev/null 2>&1\n\
    ./stubborn $1-child &\n\
    setsid ./stubborn $1-session &\n\
    (env -i PATH=$PATH setsid ./stubborn $1-daemon &)\n\
    until test -e $1-child -a -e $1-session -a -e $1-daemon; do sleep 0.01; done\n";

fn suite(config: &str) -> Dir {
    let dir = Dir::suite(config);
    dir.script("stubborn", STUBBORN).script("family", FAMILY);
    dir
}

fn pid(dir: &Dir, name: &str) -> String {
    wait_until(name, || dir.path(name).exists());
    dir.read(name).trim().to_owned()
}

fn family(dir: &Dir, name: &str) -> [String; 3] {
    ["child", "session", "daemon"].map(|kind| pid(dir, &format!("{name}-{kind}")))
}

fn is_alive(pid: &String) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

fn start(dir: &Dir, args: &[&str]) -> Child {
    dir.command(args).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn signal(child: &Child, name: &str) {
    let line = format!("kill -{name} {}", child.id());
    assert!(Command::new("sh").args(["-c", &line]).status().unwrap().success());
}

#[test]
fn a_timeout_ends_the_whole_tree_and_keeps_the_output() {
    for shell in ["internal", "external"] {
        let dir = suite(&format!("shell = '{shell}'"));
        dir.write("a.test", test_file("not sh -c './family a; echo so-$((1+1))-far; sleep 300' ;; touch later"));
        let answer = dir.rlit(&["-v", "--timeout=4", "."]);
        answer
            .exits(1)
            .gives("a.test", "TIMEOUT")
            .says("so-2-far")
            .says("Exit Code: -9\nTimeout: Reached timeout of 4 seconds");
        assert!(!family(&dir, "a").iter().any(is_alive));
        assert!(!dir.path("later").exists());
    }
}

#[test]
fn a_timeout_also_ends_what_is_built_in() {
    let table = Table::new(
        "TIMEOUT not count 0 < /dev/zero\n\
         TIMEOUT sleep 300 | cat | not FileCheck %s ;; @CHECK: a\n\
         TIMEOUT mkfifo f ;; not cat f\n\
         TIMEOUT mkfifo f ;; echo a > f\n\
         TIMEOUT mkfifo f ;; true < f\n\
         TIMEOUT seq 100000 > f ;; cat f | sleep 300\n\
         TIMEOUT not --crash sleep 300\n\
         TIMEOUT truncate -s 1T f ;; cat f > /dev/null ;; rm f",
    );
    table.run("", &["-j8", "--timeout=1"]);
}

#[test]
fn a_leak_is_ended_and_charged_to_its_own_test() {
    let dir = suite("");
    dir.write("a.test", test_file("./family a ;; sh -c 'until test -e b-daemon; do sleep 0.01; done'"));
    dir.write("b.test", test_file("./family b | count 0 ;; sh -c 'kill -0 $(cat b-daemon)'"));
    dir.write("c.test", test_file("./family c | sort"));
    // Its neighbours' leaks come and go while it runs.
    dir.write(
        "clean.test",
        test_file("sh -c 'until test -e a-daemon && ! kill -0 $(cat a-daemon); do sleep 0.05; done'"),
    );
    let answer = dir.rlit(&["-a", "-j4", "--timeout=100", "."]);
    answer.exits(0);
    for test in ["a", "b", "c"] {
        for pid in family(&dir, test) {
            assert!(!is_alive(&pid));
            answer.says(&format!("{test}.test: process {pid} ("));
        }
    }
    answer.never_says("clean.test: process");
}

#[test]
fn a_test_may_run_a_daemon_and_see_it_go() {
    let dir = suite("");
    let commands = "sh -c 'setsid ./stubborn d > /dev/null 2>&1 & until test -e d; do sleep 0.01; done' ;; \
        sh -c 'kill -9 $(cat d); while kill -0 $(cat d); do sleep 0.01; done'";
    dir.write("a.test", test_file(commands));
    dir.rlit(&["-a", "--timeout=60", "."]).exits(0).never_says("outlived");
}

#[test]
fn a_daemon_is_found_where_limits_cannot_mark_it() {
    let dir = suite("");
    let daemon = "sh -c 'setsid ./stubborn d > /dev/null 2>&1 & until test -e d; do sleep 0.01; done'";
    dir.write("a.test", test_file(&format!("printenv RLIT_PROCESS_TREE ;; env -i printenv | count 0 ;; {daemon}")));
    let answer = rlit_after(&dir, "ulimit -x 100", &["-v", "."]);
    answer.exits(0).says(&format!("a.test: process {} (", pid(&dir, "d")));
    assert!(!is_alive(&pid(&dir, "d")));
}

#[test]
fn a_test_that_kills_its_process_group_harms_no_other() {
    let table = Table::new("FAIL sh -c 'kill -9 0'\nPASS sleep 0.3\nPASS true");
    table.run("", &[]).exits(1);
}

#[test]
fn a_signal_ends_the_tests_and_the_reports_are_written() {
    for name in ["INT", "TERM", "HUP"] {
        let dir = suite("");
        dir.write("a.test", test_file("true"));
        dir.write("b.test", test_file("not sh -c './family b; sleep 300'"));
        dir.write("c.test", test_file("touch started"));
        let rlit = start(&dir, &["-j1", "--order=lexical", "--xunit-xml-output=r.xml", "."]);
        let family = family(&dir, "b");
        signal(&rlit, name);
        let answer = Answer::from(rlit.wait_with_output().unwrap());
        assert!(answer.status.is_some_and(|status| status != 0), "{answer:?}");
        assert!(!family.iter().any(is_alive) && !dir.path("started").exists());
        let report = dir.read("r.xml");
        let report = roxmltree::Document::parse(&report).unwrap();
        assert_eq!(report.descendants().filter(|node| node.has_tag_name("skipped")).count(), 2);
    }
}

#[test]
fn ctrl_z_stops_the_tests_and_their_clocks() {
    use std::os::unix::process::CommandExt;
    const LIMIT: Duration = Duration::from_secs(6);
    let is_stopped = |pid: &String| std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap().contains(") T ");
    let dir = suite("");
    dir.write("a.test", test_file("mkfifo go ;; sh -c './family a; read line < go'"));
    let mut command = dir.command(&[&format!("--timeout={}", LIMIT.as_secs()), "."]);
    // A shell gives each job a process group; without one, the system ignores Ctrl-Z.
    let rlit = command.process_group(0).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let everyone = [&family(&dir, "a")[..], &[rlit.id().to_string()]].concat();
    for pause in [Duration::ZERO, LIMIT] {
        signal(&rlit, "TSTP");
        wait_until("all have stopped", || everyone.iter().all(is_stopped));
        std::thread::sleep(pause);
        signal(&rlit, "CONT");
        wait_until("all go on", || !everyone.iter().any(is_stopped));
    }
    dir.write("go", "\n");
    Answer::from(rlit.wait_with_output().unwrap()).exits(0).gives("a.test", "PASS");
}

#[test]
fn the_tests_die_with_a_killed_rlit_and_the_next_run_works() {
    let dir = suite("");
    dir.write("a.test", test_file("sh -c 'test -e quick || { ./family a; ./stubborn direct; }'")).write("quick", "");
    dir.rlit(&["-o", "r.json", "."]).exits(0);
    let report = dir.read("r.json");

    std::fs::remove_file(dir.path("quick")).unwrap();
    let mut rlit = start(&dir, &["-o", "r.json", "."]);
    let processes = [&family(&dir, "a")[..], &[pid(&dir, "direct")]].concat();
    rlit.kill().unwrap();
    rlit.wait_with_output().unwrap();
    wait_until("all have died", || !processes.iter().any(is_alive));
    assert_eq!(dir.read("r.json"), report);
    dir.write("quick", "").rlit(&["."]).exits(0).never_says("warning");
}

#[test]
fn the_failure_limit_ends_running_tests() {
    let dir = suite("");
    dir.write("a.test", test_file("sh -c 'until test -e b -a -e c; do sleep 0.01; done; exit 1'"));
    dir.write("b.test", test_file("./stubborn b")).write("c.test", test_file("./stubborn c | count 0"));
    dir.rlit(&["-j3", "--max-failures=1", "."]).exits(1).gives("a.test", "FAIL");
    assert!(!is_alive(&pid(&dir, "b")) && !is_alive(&pid(&dir, "c")));
}

/// With no argument it is the test's program. With that program's id it is a debugger that holds it at its exit,
/// where SIGKILL cannot finish it, as a driver would.
const STUCK: &str = r#"
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <unistd.h>
int main(int argc, char **argv) {
  if (argc == 1) {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    FILE *file = fopen("stuck.new", "w");
    fprintf(file, "%d", getpid());
    fclose(file);
    rename("stuck.new", "stuck.pid");
    return sleep(300);
  }
  puts(ptrace(PTRACE_SEIZE, atoi(argv[1]), 0, PTRACE_O_TRACEEXIT) ? "refused" : "holding");
  fflush(stdout);
  return getchar();
}
"#;

/// Starts rlit on a test whose program cannot be killed until the returned debugger's input is closed.
fn start_stuck(dir: &Dir, args: &[&str]) -> (Child, Child) {
    need("ptrace");
    let compiler = need("cc");
    dir.write("stuck.c", STUCK).write("a.test", test_file("./stuck | count 0"));
    Answer::of(dir.program(compiler).args(["stuck.c", "-o", "stuck"])).exits(0);
    let mut rlit = start(dir, args);
    let mut debugger = dir.program(dir.path("stuck"));
    debugger.arg(pid(dir, "stuck.pid")).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut debugger = debugger.spawn().unwrap();
    let said = BufReader::new(debugger.stdout.take().unwrap()).lines().next();
    if said.unwrap().unwrap() != "holding" {
        rlit.kill().and_then(|()| rlit.wait()).and_then(|_| debugger.wait()).unwrap();
        panic!("ptrace was refused");
    }
    (rlit, debugger)
}

#[needs("cc", "ptrace")]
#[test]
fn an_unkillable_process_is_named_and_the_run_ends() {
    let dir = Dir::suite("");
    dir.write("b.test", test_file("true"));
    let (rlit, mut debugger) = start_stuck(&dir, &["-j1", "--order=lexical", "--timeout=4", "."]);
    let answer = Answer::from(rlit.wait_with_output().unwrap());
    debugger.wait().unwrap();
    answer.exits(1).gives("a.test", "TIMEOUT").gives("b.test", "PASS");
    answer.says(&format!("process {} cannot be killed", pid(&dir, "stuck.pid")));
}

#[needs("cc", "ptrace")]
#[test]
fn a_second_signal_does_not_wait() {
    let dir = Dir::suite("");
    let (mut rlit, mut debugger) = start_stuck(&dir, &["-o", "r.json", "."]);
    while rlit.try_wait().unwrap().is_none() {
        signal(&rlit, "TERM");
        std::thread::sleep(Duration::from_millis(50));
    }
    debugger.wait().unwrap();
    Answer::from(rlit.wait_with_output().unwrap()).exits(128 + 15);
    assert!(!dir.path("r.json").exists());
}
