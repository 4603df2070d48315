//! Which tests `--cache` skips, and what `--explain` says about the others.

use super::{CACHE, Run, cached, explain, sh};
use crate::support::fake_hip::FakeHip;
use crate::support::{Answer, Dir, RLIT, need};

#[test]
fn built_in_commands_are_observed_in_both_shells() {
    for shell in ["internal", "external"] {
        let dir = Dir::suite(&format!("shell = '{shell}'"));
        dir.write("check.test", "RUN: echo one | FileCheck %S/in/check").write("in/check", "CHECK: one");
        dir.write("redirect.test", "RUN: count 1 < %S/in/line").write("in/line", "a\n");
        dir.write("glob.test", "RUN: cat %S/in/parts/* | count 1").write("in/parts/a", "a\n");
        dir.write("absent.test", "RUN: not cat %S/in/absent");
        dir.write("own.test", "RUN: rm -rf %t && mkdir -p %t && echo a >> %t/a && cp %t/a %t/b && diff %t/a %t/b");
        cached(&dir, &[]).ran(&["absent.test", "check.test", "glob.test", "own.test", "redirect.test"]).exits(0);
        cached(&dir, &[]).ran(&[]).exits(0).gives("own.test", "PASS").says("5 ").says("cache");
        for (test, edit, cause, undo) in [
            ("check.test", "sed -i s/one/two/ in/check", "in/check changed", "sed -i s/two/one/ in/check"),
            ("redirect.test", "mv in/line in/away", "in/line is gone", "mv in/away in/line"),
            ("glob.test", "echo > in/parts/b", "in/parts changed", "rm in/parts/b"),
            ("absent.test", "touch in/absent", "in/absent is new", "rm in/absent"),
        ] {
            sh(&dir, edit);
            explain(&dir, &[]).says(cause);
            for _ in 0..2 {
                cached(&dir, &[]).ran(&[test]).exits(1);
            }
            sh(&dir, undo);
            cached(&dir, &[]).ran(&[]);
        }
    }
}

#[test]
fn settings_count_and_are_named() {
    let dir = Dir::suite("[env]\nMODE = '${param:mode:-a}'\n[substitutions]\n'%word' = '${param:word:-a}'");
    dir.write("a.test", "RUN: echo %word");
    explain(&dir, &[]).says("cache: runs, because the cache has no pass of it");
    cached(&dir, &[]).ran(&["a.test"]);
    explain(&dir, &[]).says("cache: passed before");
    for (flag, cause) in [
        ("-Dmode=b", "the variable MODE changed"),
        ("-Dword=b", "a command changed"),
        ("--timeout=100", "the time limit changed"),
        ("--xfail=a.test", "it is expected to fail"),
    ] {
        explain(&dir, &[flag]).says(cause);
        cached(&dir, &[flag]).ran(&["a.test"]);
    }
    cached(&dir, &[]).ran(&[]);
    Run::of({
        let mut command = dir.command(&["."]);
        command.env("RLIT_CACHE", "../cache");
        command
    })
    .ran(&[]);
}

#[test]
fn another_device_model_runs_the_test_again() {
    let dir = Dir::suite("[backends.hip]");
    dir.write("a.test", "RUN: true\nRUN: %{run} true");
    let on = |cards: &[&str]| Run::of(FakeHip::new(&dir, cards).command(&[CACHE, "."]));
    on(&["gfx90a:8G"]).ran(&["a.test [hip:gfx90a]"]).exits(0);
    on(&["gfx90a:8G"]).ran(&[]);
    FakeHip::new(&dir, &["gfx90a:16G"]).rlit(&[CACHE, "--explain", "."]).says("the device changed");
    on(&["gfx90a:16G"]).ran(&["a.test [hip:gfx90a]"]);
}

#[needs("python3")]
#[test]
fn doubtful_passes_are_not_cached() {
    let python = need("python3");
    let dir = Dir::suite("[[rule]]\ntests = ['ruled.test']\ncache = false");
    dir.write("ruled.test", "RUN: true").write("plain.test", "RUN: true");
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap();
    for (name, code) in [
        ("client", format!("create_connection((\"127.0.0.1\", {}))", address.port())),
        ("server", "create_server((\"127.0.0.1\", 0))".to_owned()),
        ("local", "create_server(b\"\\0\" + str(getpid()).encode(), family=AF_UNIX)".to_owned()),
    ] {
        let code = format!("from socket import *; from os import getpid; {code}");
        dir.write(&format!("{name}.test"), format!("RUN: {} -I -c '{code}'", python.display()));
    }
    dir.write("retried.test", "ALLOW_RETRIES: 1\nRUN: sh -c 'rm %t || { touch %t; false; }'");
    for _ in 0..2 {
        cached(&dir, &[]).answer.exits(0);
    }
    cached(&dir, &[]).ran(&["client.test", "retried.test", "ruled.test", "server.test"]);
    explain(&dir, &[])
        .says(&format!("it connected to {address}"))
        .says("it opened a network socket")
        .says("a rule says cache = false");
}

#[test]
fn a_file_that_changes_while_the_test_runs_keeps_it_from_the_cache() {
    let dir = Dir::suite("");
    dir.write("data", "good").write("a.test", "RUN: grep good %S/data\nRUN: mkfifo %t\nRUN: cat %t");
    let mut rlit = dir.command(&[CACHE, "."]).stdout(std::process::Stdio::null()).spawn().unwrap();
    sh(&dir, "until test -p Output/a.test.tmp; do sleep 0.01; done; printf evil > data; echo > Output/a.test.tmp");
    assert!(rlit.wait().unwrap().success());
    explain(&dir, &[]).says("data, which changed meanwhile");
}

#[test]
fn runs_that_look_for_faults_ignore_the_cache() {
    let dir = Dir::suite("");
    dir.write("a.test", "RUN: true");
    cached(&dir, &["--no-execute"]).ran(&["a.test"]);
    cached(&dir, &[]).ran(&["a.test"]);
    cached(&dir, &["--stress=2"]).ran(&["a.test"]);
    cached(&dir, &[]).ran(&[]);
}

#[test]
fn a_nested_rlit_says_once_that_it_cannot_observe_and_runs_everything() {
    let dir = Dir::suite("excludes = ['inner']");
    dir.write("inner/lit.cfg.toml", "name = 'inner'\nsuffixes = ['.t']").write("inner/data", "good");
    dir.write("inner/a.t", "RUN: grep good %S/data").write("inner/b.t", "RUN: true");
    let lines = "CHECK: warning: cannot observe\nCHECK-NOT: warning\nCHECK: Passed: 2\nCHECK-NOT: cache";
    dir.write("a.test", format!("RUN: {RLIT} --cache %t %S/inner 2>&1 | FileCheck %s\n{lines}"));
    for _ in 0..2 {
        cached(&dir, &[]).answer.exits(0);
    }
    dir.write("inner/data", "evil");
    cached(&dir, &[]).ran(&["a.test"]).exits(1);
}

#[needs("setpriv")]
#[test]
fn a_user_without_privileges_can_observe() {
    let setpriv = need("setpriv");
    let dir = Dir::suite("");
    dir.write("a.test", "RUN: grep good %S/data").write("data", "good");
    let as_user = || {
        let mut command = dir.program(&setpriv);
        if rustix::process::geteuid().is_root() {
            command.args(["--bounding-set=-all", "--inh-caps=-all"]);
        }
        command.args([RLIT, CACHE, "."]);
        Run::of(command)
    };
    as_user().ran(&["a.test"]).never_says("warning");
    as_user().ran(&[]);
    Answer::of(dir.program("rm").arg("data")).exits(0);
    as_user().ran(&["a.test"]).exits(1);
}

#[test]
fn a_test_that_lists_the_temporary_folder_as_nvcc_does_is_cached() {
    let dir = Dir::suite("");
    dir.write("a.test", "RUN: sh -c 'ls \"$TMPDIR\"'");
    cached(&dir, &[]).ran(&["a.test"]);
    cached(&dir, &[]).ran(&[]);
}
