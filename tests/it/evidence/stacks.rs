//! The stacks of a test that runs out of time.

use super::*;

/// Builds `hangs`, which never returns from `wait_for_the_kernel`, and `libhangs.so` with the same function.
fn build_hanging(dir: &Dir) {
    dir.write("hangs.c", "#include <unistd.h>\nvoid wait_for_the_kernel(void) { for (;;) pause(); }\nint main(void) { wait_for_the_kernel(); }\n");
    for flags in [&["-o", "hangs"][..], &["-shared", "-fPIC", "-o", "libhangs.so"]] {
        Answer::of(dir.program(need("cc")).arg("hangs.c").args(flags)).exits(0);
    }
}

/// The run's answer, and the log of the test that timed out. `tool` is empty for rlit's own choice.
fn time_out(suite: &Suite, tool: &str, args: &[&str]) -> (Answer, String) {
    let mut command = suite.command(&[&["--timeout=2", "-o", "out.json"], args].concat());
    let answer = Answer::of(command.env("RLIT_STACK_TOOL", tool).env("DEBUGINFOD_URLS", "unused"));
    answer.exits(1);
    let results = suite.dir.json("out.json");
    let timed_out = results["tests"].as_array().unwrap().iter().find(|test| test["code"] == "TIMEOUT");
    let log = timed_out.unwrap_or_else(|| panic!("{results}"))["output"].as_str().unwrap().to_owned();
    (answer, log)
}

#[needs("cc", "eu-stack", "ptrace", "lit23", "googletest", "ctest")]
#[test]
fn a_hang_in_a_c_call_shows_the_function_in_every_format() {
    let programs = Dir::new();
    build_hanging(&programs);
    let hangs = programs.path("hangs").display().to_string();
    std::thread::scope(|scope| {
        for format in FORMATS {
            let suite = Suite::new(format, &[("a", &format!("{hangs}; true")), ("b", "true")]);
            scope.spawn(move || {
                let (answer, log) = time_out(&suite, "", &[]);
                assert_eq!(log.matches("wait_for_the_kernel").count(), 1, "{format:?}: {log}");
                answer.says("Timed Out: 1").says("Passed   : 1");
            });
        }
    });
}

#[needs("cc", "gdb", "lldb-19", "ptrace")]
#[test]
fn debuggers_give_stacks_too() {
    let suite = Suite::new(Lines, &[("a", "exec $ROOT/hangs")]);
    build_hanging(&suite.dir);
    for tool in ["gdb", "lldb-19"] {
        let log = time_out(&suite, tool, &[]).1;
        assert!(log.contains("wait_for_the_kernel") || log.contains("it took too long"), "{log}");
    }
}

#[needs("cc", "eu-stack", "py-spy", "ptrace", "lit23")]
#[test]
fn a_python_format_that_hangs_in_a_c_call_shows_both_stacks() {
    let suite = Suite::new(PythonWorker, &[("a", "true")]);
    build_hanging(&suite.dir);
    let call =
        format!("__import__('ctypes').CDLL('{}').wait_for_the_kernel()", suite.dir.path("libhangs.so").display());
    suite.dir.write("own.py", OWN_FORMAT.replace("words = [", &format!("{call}; words = [")));
    let log = time_out(&suite, "", &[]).1;
    assert!(log.contains("execute (own.py:4)") && log.contains("wait_for_the_kernel"), "{log}");
}

#[needs("googletest")]
#[test]
fn a_tool_gets_no_symbol_server_and_cannot_give_the_test_more_time() {
    // The test could end as soon as the tool has begun.
    let suite = Suite::new(Cases, &[("a", &format!("{}; touch $ROOT/went-on", wait_for("looked")))]);
    let looked = suite.dir.path("looked").display().to_string();
    suite.dir.script("gdb", &format!("#!/bin/sh\ntouch {looked}; sleep 0.3; echo \"#0 urls=[$DEBUGINFOD_URLS] $*\"\n"));
    let log = time_out(&suite, suite.dir.path("gdb").to_str().unwrap(), &[]).1;
    assert!(log.contains("#0 urls=[] ") && log.contains("set debuginfod enabled off"), "{log}");
    assert!(!suite.dir.path("went-on").exists());
}

#[test]
fn a_tool_that_hangs_fails_or_is_missing_is_named_in_the_log() {
    std::thread::scope(|scope| {
        for (tool, said) in [
            (Some("sleep 300"), "tool gave no stack: it took too long"),
            (Some("echo 'ptrace: Operation not permitted.' >&2; exit 1"), "tool gave no stack: ptrace: Operation not"),
            (None, "No tool for native stacks is on PATH"),
        ] {
            let suite = Suite::new(Lines, &[("a", "exec sleep 300")]);
            tool.inspect(|script| _ = suite.dir.script("tool", &format!("#!/bin/sh\n{script}\n")));
            scope.spawn(move || {
                let log = time_out(&suite, suite.dir.path("tool").to_str().unwrap(), &[]).1;
                assert!(log.contains(said) && log.contains(": sleep 300\n"), "{log}");
            });
        }
    });
}

#[needs("ctest", "ctest-4")]
#[test]
fn an_entry_still_gets_its_timeout_signal() {
    let suite =
        Suite::new(CTest, &[("a", "trap 'echo cleaned up $((6 * 7)); exit' TERM; while :; do sleep 0.05; done")]);
    let properties = "set_tests_properties(a PROPERTIES TIMEOUT_SIGNAL_NAME SIGTERM TIMEOUT_SIGNAL_GRACE_PERIOD 30)\n";
    suite.dir.write("CTestTestfile.cmake", suite.dir.read("CTestTestfile.cmake") + properties);
    suite.dir.write("CMakeCache.txt", format!("CMAKE_CTEST_COMMAND:INTERNAL={}\n", need("ctest-4").display()));
    let log = time_out(&suite, "true", &[]).1;
    assert!(log.contains("cleaned up 42") && log.contains("Stacks at the time limit"), "{log}");
}
