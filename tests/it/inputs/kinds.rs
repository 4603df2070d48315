//! Each way in which a test can depend on the world, and each way in which it only seems to.

use super::{CACHE, Run, cached, explain, sh};
use crate::support::{Dir, RLIT};

/// A suite whose one test is the shell script `script`, after `setup` has run in it.
fn suite(setup: &str, script: &str) -> Dir {
    let dir = Dir::suite("");
    dir.write("script.sh", script).write("a.test", "RUN: sh -e script.sh");
    sh(&dir, setup);
    dir
}

/// The test passes and is cached. After `edit`, it runs and fails.
#[track_caller]
fn fails_after(dir: &Dir, edit: &str) {
    let script = dir.read("script.sh");
    let first = cached(dir, &[]);
    assert_eq!(first.codes["a.test"], "PASS", "{script}\n{}", first.answer.text());
    let second = cached(dir, &[]);
    assert_eq!(second.cached, ["a.test"], "{script}\n{}", second.answer.text());
    sh(dir, edit);
    assert_eq!(cached(dir, &[]).codes["a.test"], "FAIL", "{script}, after {edit}");
}

/// Compiles `body` as the `main` of `./program`.
fn compile(dir: &Dir, body: &str) {
    let headers = ["errno", "fcntl", "sys/socket", "sys/stat", "sys/syscall", "sys/un", "sys/xattr", "unistd", "utime"];
    let includes = headers.map(|name| format!("#include <{name}.h>\n")).concat();
    dir.write("program.c", format!("#define _GNU_SOURCE\n{includes}int main(void) {{ {body} }}"));
    sh(dir, "cc program.c -o program");
}

#[needs("cc", "make")]
#[test]
fn times_count_for_a_test_that_asks_about_them() {
    let setup = "mkdir d; echo > src; echo > out; touch -d 2020-01-01 src d; touch -d 2021-01-01 out; \
                 printf 'out: src d\\n\\ttouch out\\n' > Makefile";
    for (script, edit) in [
        ("make -q", "touch src"),
        ("make -q", "touch d"),
        ("test out -nt src", "touch src"),
        ("[ d -ot out ]", "touch d"),
        ("env test out -nt src", "touch src"),
        ("find src -newer out | grep -c . | grep -x 0", "touch src"),
        ("ls -t src out | head -1 | grep out", "touch src"),
        ("stat -c %y src | grep 2020", "touch src"),
        ("cp -p src copy; test copy -ot out; rm copy", "touch src"),
    ] {
        fails_after(&suite(setup, script), edit);
    }
    let dir = suite(setup, "./program");
    compile(&dir, r#"struct stat s; return fstat(open("src", O_RDONLY), &s) || s.st_mtime > 1600000000;"#);
    fails_after(&dir, "touch src");

    let dir = suite("echo 'int x;' > a.c", "test -f a.c; cc -c a.c -o a.o; cp a.c b.c; diff a.c b.c; grep x a.c");
    cached(&dir, &[]).ran(&["a.test"]).exits(0);
    sh(&dir, "touch -d 2020-01-01 a.c script.sh");
    cached(&dir, &[]).ran(&[]);
}

#[test]
fn what_was_absent_and_the_folders_around_it_count() {
    for (script, edit) in [
        ("[ -e cfg ] || echo ok > cfg; grep ok cfg && rm cfg", "echo no > cfg"),
        ("mkdir lock; rmdir lock", "mkdir lock"),
        ("set -C; echo > lock; rm lock", "touch lock"),
        ("mkdir -m 700 ../lock; rmdir ../lock", "mkdir ../lock"),
        ("echo > x; rm x", "mkdir x"),
        ("echo > d/x; rm d/x", "rmdir d"),
        ("mkdir d/x; rmdir d/x", "rmdir d"),
        ("test -d .cache", "rmdir .cache"),
        ("test -d __pycache__", "rmdir __pycache__"),
        ("test ! -e e/.nv", "mkdir e/.nv"),
    ] {
        fails_after(&suite("mkdir d e .cache __pycache__", script), edit);
    }
}

#[test]
fn a_test_that_fails_on_its_own_leftovers_is_not_cached() {
    for line in [
        "sh -c 'test ! -e %t && echo > %t'",
        "sh -c 'mkdir %t'",
        "ln -s %s %t",
        "sh -c 'rm -f %t && mkdir %t'",
        "sh -c 'touch %t && test ! -s %t && echo >> %t'",
        "rm given",
    ] {
        let dir = Dir::suite("");
        dir.write("given", "").write("a.test", format!("RUN: {line}"));
        assert_eq!([0, 1].map(|_| cached(&dir, &[]).codes["a.test"].clone()), ["PASS", "FAIL"], "{line}");
    }
}

#[needs("root")]
#[test]
fn a_files_group_counts() {
    fails_after(&suite("echo > a", "test -G a"), "chgrp 12345 a");
}

#[test]
fn permissions_and_links_count() {
    let setup = "mkdir d; echo > a; ln a b; echo > c; chmod 755 d; chmod 644 a";
    for (script, edit) in [
        ("stat -c %a a | grep 644", "chmod g+w a"),
        ("stat -c %a d | grep 755", "chmod o-r d"),
        ("test ! -k .", "chmod +t ."),
        ("test a -ef b", "cp -p a new; mv new b"),
        ("stat -c %h c | grep 1", "ln c other"),
    ] {
        fails_after(&suite(setup, script), edit);
    }
    let dir = suite("", "umask | grep 22");
    let with_umask = |mask: &str| {
        let mut command = dir.program("sh");
        command.args(["-c", &format!("umask {mask}; exec \"$@\""), "sh", RLIT, CACHE, "."]);
        Run::of(command)
    };
    with_umask("022").ran(&["a.test"]).exits(0);
    with_umask("022").ran(&[]);
    with_umask("077").ran(&["a.test"]).exits(1).says("the umask changed");
}

#[needs("cc")]
#[test]
fn every_call_that_names_a_file_is_followed_or_stops_the_caching() {
    let send = r#"struct sockaddr_un to = {AF_UNIX, "f"}; int s = socket(AF_UNIX, SOCK_DGRAM, 0);"#;
    for call in [
        r#"struct statx s; statx(AT_FDCWD, "f", AT_EMPTY_PATH, STATX_MODE, &s);"#,
        r#"struct stat s; fstatat(open(".", O_RDONLY), "f", &s, AT_EMPTY_PATH);"#,
        r#"faccessat(AT_FDCWD, "f", F_OK, AT_EMPTY_PATH);"#,
        r#"lgetxattr("f", "user.a", 0, 0);"#,
        r#"listxattr("f", 0, 0);"#,
        r#"removexattr("f", "user.a");"#,
        r#"lchown("f", -1, -1);"#,
        r#"utime("f", 0);"#,
        r#"syscall(SYS_open_tree, AT_FDCWD, "f", 0);"#,
        r#"int id; struct file_handle h = {0}; name_to_handle_at(AT_FDCWD, "f", &h, &id, 0);"#,
        &format!(r#"{send} sendto(s, "x", 1, 0, (void *)&to, sizeof to);"#),
        &format!("{send} struct msghdr m = {{&to, sizeof to}}; sendmsg(s, &m, 0);"),
    ] {
        let dir = suite("echo > f", "./program");
        compile(&dir, &format!("errno = 0; {call} return errno == ENOENT;"));
        for _ in 0..2 {
            cached(&dir, &[]).answer.exits(0);
        }
        sh(&dir, "rm f");
        // A container may refuse a call before it looks at the path.
        assert_eq!(cached(&dir, &[]).ran(&["a.test"]).status, dir.rlit(&["."]).status, "{call}");
    }
}

#[needs("cc", "xattr")]
#[test]
fn a_files_extended_attributes_count() {
    let dir = suite("echo > f", "./program");
    compile(&dir, r#"return getxattr("f", "user.a", 0, 0) >= 0;"#);
    cached(&dir, &[]).ran(&["a.test"]).exits(0);
    cached(&dir, &[]).ran(&[]);
    rustix::fs::setxattr(dir.path("f"), "user.a", b"1", rustix::fs::XattrFlags::empty()).unwrap();
    cached(&dir, &[]).ran(&["a.test"]).exits(1).says("attributes of");
}

#[test]
fn files_that_a_test_removes_and_writes_itself_do_not_count() {
    for script in [
        "rm -f a.log; echo $$ > a.log; grep -q . a.log",
        "rm -rf out; mkdir out; echo $$ > out/$$; cat out/*",
        "mkdir -p out/deep; echo $$ > out/deep/log",
        "mkdir out; echo > out/a; ls out; rm -r out",
        "echo $$ > $(mktemp -d)/left",
    ] {
        let dir = suite("", script);
        cached(&dir, &[]).ran(&["a.test"]).exits(0);
        cached(&dir, &[]).ran(&[]).never_says("not cached");
        let mut from_elsewhere = dir.command(&["--cache=cache", "work"]);
        from_elsewhere.current_dir(dir.path(".."));
        Run::of(from_elsewhere).ran(&[]);
    }
}

#[test]
fn the_temporary_folder_is_shared_with_the_set_up_and_with_other_tests() {
    let dir = Dir::suite("");
    dir.write("a.test", "RUN: sh -c 'echo > $TMPDIR/shared'").write("b.test", "RUN: sh -c 'cat $TMPDIR/shared'");
    dir.write("c.test", "RUN: sh -c 'ls $TMPDIR | grep shared'");
    let run = |args: &[&str]| cached(&dir, &[&["-j1", "--order=lexical"], args].concat());
    run(&[]).ran(&["a.test", "b.test", "c.test"]).exits(0);
    run(&[]).ran(&["a.test"]).exits(0).says("it left $TMPDIR/shared for other tests");
    let alone = run(&["--filter-out=a.test"]);
    assert_eq!([&alone.codes["b.test"], &alone.codes["c.test"]], ["FAIL", "FAIL"]);
}

#[test]
fn the_run_counts_the_tests_that_were_not_cached_and_gives_the_commonest_reason() {
    let dir = Dir::suite("");
    for name in ["a", "b", "c"] {
        dir.write(&format!("{name}.test"), format!("RUN: cat {name}")).write(name, "");
    }
    dir.write("0.test", "RUN: cat /proc/uptime").write("1.test", "RUN: sh -c 'cd /proc; cat uptime'");
    cached(&dir, &[]).answer.exits(0);
    sh(&dir, "echo | tee a b c");
    explain(&dir, &[]).says("a command names a file in /proc").says("used /proc/uptime, which may differ");
    cached(&dir, &[]).answer.says("5 tests were not cached; the commonest reason, for 3 of them: /").says(" changed");
}
