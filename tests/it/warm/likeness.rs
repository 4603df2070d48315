//! A warm command is what it would be if it started anew.

use super::{SHELLS, build, run, starts, suite, test, was_any_warm};
use crate::support::{Answer, Dir};
use std::collections::BTreeSet;
use std::process::Stdio;
use std::time::Duration;

#[needs("cc", "ptrace")]
#[test]
fn a_fork_has_its_own_arguments_folder_descriptors_limits_and_signals() {
    for shell in SHELLS {
        let dir = suite(shell, &[]);
        test(&dir, "in/m", &["%tool describe 'a b' '' -x > %S/../described"]);
        // bash has an order of its own for the variables.
        let described = || BTreeSet::from_iter(dir.read("described").lines().map(str::to_owned));
        run(&dir, &[]).exits(0);
        assert_eq!(starts(&dir, "describe"), ["warm"], "{shell}");
        let warm = described();
        run(&dir, &["--no-warm"]).exits(0);
        assert!(!was_any_warm(&dir));
        assert_eq!(warm, described(), "{shell}");
        assert!(warm.contains("own id 1, leader 0, clocks 1"), "{warm:?}");
    }
}

#[needs("cc", "ptrace")]
#[test]
fn a_script_that_runs_without_bash_does_what_bash_does() {
    let dir = suite(SHELLS[1], &[]);
    let lines = [
        ("%tool print a\"b c\"'$d' '' x=1,2 > %t", true),
        ("%tool print a 2>&1 > %t | %tool read >> %t", true),
        ("%tool print 2 >%t 2>&1 && %tool print b 2>>%t", true),
        ("%tool read <%s >%t", true),
        ("not %tool fail > %t && not not --crash %tool > %t", true),
        ("%tool print $PWD ~ *.none {a,b} a\\ b > %t", false),
        ("%tool print a 1>%t", false),
        ("A=1 %tool fail || %tool print b &> %t", false),
        ("echo a > %t; %tool", false),
    ];
    for (number, (line, _)) in lines.iter().enumerate() {
        test(&dir, &format!("m{number}"), &[line]);
    }
    test(&dir, "n0", &["%tool fail | %tool"]);
    test(&dir, "n1", &["%tool && %tool crash", "%tool print never"]);
    test(&dir, "n2", &["not %tool < missing"]);
    let outputs = || Vec::from_iter((0..lines.len()).map(|it| dir.read(&format!("Output/m{it}.test.tmp"))));
    let (warm, written) = (run(&dir, &[]), outputs());
    for (number, (line, is_plain)) in lines.iter().enumerate() {
        assert_eq!(dir.path(&format!("Output/m{number}.test.script")).exists(), !is_plain, "{line}");
    }
    assert_eq!((warm.verdicts(), written), (run(&dir, &["--no-warm"]).verdicts(), outputs()));
    warm.gives("m4.test", "PASS").gives("n0.test", "FAIL").never_says("warm");
}

#[needs("cc", "ptrace")]
#[test]
fn two_runs_in_one_test_differ_in_their_addresses() {
    for shell in SHELLS {
        let dir = suite(shell, &[]);
        for number in 0..6 {
            test(
                &dir,
                &format!("m{number}"),
                &["%tool address > %t.1", "%tool address > %t.2", "not cmp -s %t.1 %t.2"],
            );
        }
        run(&dir, &[]).exits(0).never_says("warm");
        assert_eq!(starts(&dir, "address")[10..], ["warm", "warm"]);
    }
}

#[needs("cc", "ptrace")]
#[test]
fn crashes_timeouts_and_leaks_are_seen() {
    let dir = suite("", &[]);
    (0..4).for_each(|number| test(&dir, &format!("m{number}"), &["not --crash %tool crash"]));
    test(&dir, "n", &["%tool leak"]);
    test(&dir, "zz", &["%tool hang"]);
    dir.write("rules.toml", "[[rule]]\ntests = \"zz.test\"\ntimeout = 2\n");
    let answer = run(&dir, &["--rules", "rules.toml"]);
    answer.gives("m3.test", "PASS").gives("zz.test", "TIMEOUT").says("n.test").says("tool leak");
    assert_eq!([&starts(&dir, "crash")[3], &starts(&dir, "leak")[0], &starts(&dir, "hang")[0]], ["warm"; 3]);
}

#[needs("cc", "ptrace")]
#[test]
fn no_parent_outlives_a_killed_rlit() {
    let dir = suite("", &[]);
    test(&dir, "m", &["%tool hang"]);
    dir.write("starts", "");
    let running = || {
        let processes = std::fs::read_dir("/proc").unwrap().flatten();
        processes.filter(|it| it.path().join("exe").read_link().is_ok_and(|it| it == dir.path("tool"))).count()
    };
    let eventually = |holds: &dyn Fn() -> bool| {
        assert!((0..6000).any(|_| holds() || (std::thread::sleep(Duration::from_millis(20)), false).1));
    };
    let mut rlit = dir.command(&["-j1", "--order=lexical", "."]).stdout(Stdio::null()).spawn().unwrap();
    eventually(&|| starts(&dir, "hang") == ["warm"]);
    assert_eq!(running(), 2);
    rlit.kill().unwrap();
    rlit.wait().unwrap();
    eventually(&|| running() == 0);
}

/// A suite whose tool gets its version from `libversion.so`.
fn with_library() -> Dir {
    let dir = suite("", &[]);
    build(&dir, "libversion.so", &["-DLIBRARY", "-shared", "-fPIC"]);
    build(&dir, "next.so", &["-DLIBRARY", "-shared", "-fPIC", "-DVERSION=2"]);
    build(&dir, "tool", &["-Wl,--no-as-needed,-rpath,$ORIGIN/first:$ORIGIN", "-L.", "-lversion"]);
    dir
}

#[needs("cc", "ptrace")]
#[test]
fn a_rebuilt_program_or_library_is_noticed_before_the_next_command() {
    let changes = [
        "mv %S/next %tool",
        "cp %S/next %tool",
        "cp %S/next.so %S/libversion.so",
        "mkdir %S/first && cp %S/next.so %S/first/libversion.so",
    ];
    for change in changes {
        let dir = with_library();
        build(&dir, "next", &["-DVERSION=2"]);
        test(&dir, "m", &["%tool version | grep 1"]);
        test(&dir, "n", &[change]);
        test(&dir, "o", &["%tool version | grep 2"]);
        run(&dir, &[]).exits(0).never_says("warm");
        assert_eq!(starts(&dir, "version"), ["warm", "anew"], "{change}");
    }
}

#[needs("cc", "ptrace")]
#[test]
fn the_cache_knows_what_a_fork_read_and_what_its_parent_loaded() {
    let dir = with_library();
    // A file that every test appends to would keep them all out of the cache.
    std::os::unix::fs::symlink("/dev/null", dir.path("starts")).unwrap();
    dir.write("data", "one");
    test(&dir, "m", &["%tool read %S/data | grep one"]);
    test(&dir, "n", &["%tool version | grep 1"]);
    let run = || {
        let mut command = dir.command(&["-j1", "--order=lexical", "--cache", "../cache", "."]);
        Answer::of(command.env("RLIT_LOG", "warm=trace"))
    };
    assert!(run().exits(0).stderr.matches("tool is forked").count() > 10);
    dir.rlit(&["--explain", "--cache", "../cache", "m.test", "n.test"])
        .says("passed before")
        .never_says("runs, because");
    dir.write("data", "two");
    run().gives("m.test", "FAIL").gives("n.test", "PASS");
    std::fs::rename(dir.path("next.so"), dir.path("libversion.so")).unwrap();
    run().gives("n.test", "FAIL");
}

#[needs("cc", "ptrace", "ctest")]
#[test]
fn the_entries_of_a_ctest_tree_are_warm() {
    let dir = Dir::new();
    build(&dir, "tool", &[]);
    let entry = |name: String, task| format!("add_test({name} {:?} {task})\n", dir.path("tool"));
    let mut entries: String = (0..9).map(|number| entry(format!("a{number}"), "print")).collect();
    entries += &(entry("b".into(), "fail") + "set_tests_properties(b PROPERTIES WILL_FAIL ON)\n");
    dir.write("CTestTestfile.cmake", entries + &entry("c".into(), "fail-warm"));
    dir.rlit(&["."]).exits(0).says("it fails only with warm tools");
    assert_eq!((&*starts(&dir, "print")[8], starts(&dir, "fail")), ("warm", vec!["anew".to_owned()]));
}

#[needs("cc", "ptrace", "lit23")]
#[test]
fn a_variable_that_names_the_test_does_not_keep_a_python_suite_from_being_warm() {
    let dir = suite("", &[]);
    std::fs::remove_file(dir.path("lit.cfg.toml")).unwrap();
    let config = "import lit.formats\nconfig.name = 's'\nconfig.suffixes = ['.test']\n\
                  config.test_format = lit.formats.ShTest()\n";
    dir.write("lit.cfg.py", config);
    test(&dir, "m", &["%tool describe | grep -a 'LIT_CURRENT_TESTCASE=s :: m.test'"]);
    let python = crate::support::need("lit23");
    run(&dir, &["--python", python.to_str().unwrap()]).exits(0);
    assert_eq!(starts(&dir, "describe"), ["warm"]);
    dir.write("lit.cfg.py", format!("{config}config.warm = False\n"));
    run(&dir, &["--python", python.to_str().unwrap()]).exits(0);
    assert!(!was_any_warm(&dir));
}
