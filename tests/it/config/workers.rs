//! Formats and patches that only Python can run.

use super::{PASS, all_pass, as_lit_does, python_suite, rlit_with};
use crate::support::{Dir, need_lit};

/// A suite whose format is a subclass of `ShTest` with these methods. lit needs it in a module.
fn with_format(methods: &str) -> Dir {
    let dir = python_suite("sys.path.insert(0, os.path.dirname(__file__))\nimport own\nconfig.test_format = own.Own()");
    let start = "import os, time, lit.formats\nfrom lit import Test\nclass Own(lit.formats.ShTest):";
    dir.write("own.py", format!("{start}{methods}\n"));
    dir
}

const PLAIN: &str = "
    def execute(self, test, lit_config):
        test.config.substitutions.append(('%own', test.path_in_suite[-1]))
        return super().execute(test, lit_config)";

#[needs("lit15", "lit23")]
#[test]
fn a_subclass_is_never_taken_for_shtest() {
    let dir = with_format(PLAIN);
    dir.write("a.test", "RUN: test %own = a.test\n")
        .write("b.test", "RUN: test %own = b.test\n")
        .write("fail.test", "RUN: false\n")
        .write("listed.test", "RUN: false\n")
        .write("unlisted.test", "XFAIL: *\nRUN: false\n")
        .write("xpass.test", "XFAIL: *\nRUN: true\n")
        .write("needs.test", "REQUIRES: absent\nRUN: false\n");
    for major in [15, 23] {
        let python = need_lit(major);
        let args = ["-j1", "--xfail=listed.test", "--xfail-not=s :: unlisted.test", "."];
        let answer = as_lit_does(&dir, &python, &args);
        answer.gives("b.test", "PASS").gives("listed.test", "XFAIL").gives("unlisted.test", "FAIL");
        assert_eq!(answer.stderr.matches("because the format Own has its own execute()").count(), 1);
    }
}

#[needs("lit23")]
#[test]
fn a_patch_to_lit_holds_for_every_test() {
    let python = need_lit(23);
    let dir = python_suite("");
    let patch =
        "import lit.TestRunner\nlit.TestRunner.executeShTest = lambda *_, Test=lit.Test: (Test.FAIL, 'patched')";
    dir.write("a.test", PASS).write("sub/lit.local.cfg", patch);
    as_lit_does(&dir, &python, &["."]).gives("a.test", "FAIL").says("replaces lit.TestRunner.executeShTest");
}

#[needs("lit23")]
#[test]
fn a_format_has_its_own_tests_codes_and_metrics() {
    let python = need_lit(23);
    let dir = with_format(
        "
    def getTestsInDirectory(self, suite, path, lit_config, config):
        for name in () if path else ('made-up', 'odd'):
            test = Test.Test(suite, (name,), config)
            test.size = len(name)
            yield test
    def execute(self, test, lit_config):
        result = Test.Result(NOEXE if test.size == 3 else Test.PASS, 'the log')
        result.addMetric('size', Test.IntMetricValue(test.size))
        result.addMetric('broken', Test.RealMetricValue(float('nan')))
        result.addMicroResult('part', Test.Result(Test.PASS, elapsed=2.0))
        return result
NOEXE = Test.ResultCode('NOEXE', 'Executable Missing', True)",
    );
    // This format does not look at it.
    dir.write("lit.local.cfg", "config.unsupported = True");
    let answer = as_lit_does(&dir, &python, &["."]);
    answer.exits(1).gives("made-up", "PASS").gives("odd", "NOEXE").says("Executable Missing");
    rlit_with(&dir, &python, &["-o", "out.json", "."]);
    let results = dir.json("out.json");
    let named = |name: &str| results["tests"].as_array().unwrap().iter().find(|test| test["name"] == name).unwrap();
    assert_eq!(named("s :: made-up")["metrics"]["size"], 7);
    assert_eq!(named("s :: odd:part")["elapsed"], 2.0);
}

#[needs("lit23")]
#[test]
fn a_worker_that_fails_costs_only_its_own_test() {
    let python = need_lit(23);
    let dir = with_format(
        "
    def execute(self, test, lit_config):
        print('noise')
        exec(open(test.getSourcePath()).read())
        return Test.PASS, ''",
    );
    dir.write("a.test", "os.kill(os.getpid(), 9)")
        .write("b.test", "os._exit(0)")
        .write("c.test", "raise SystemExit(0)")
        .write("d.test", "os.fork() or time.sleep(100); os._exit(3)")
        .write("e.test", "open(os.path.join(test.suite.exec_root, 'pids'), 'a').write(f'{os.getpid()} ')")
        .write("f.test", dir.read("e.test"));
    let answer = rlit_with(&dir, &python, &["-v", "-j1", "--order=lexical", "."]);
    let codes: Vec<_> = answer.verdicts().into_values().collect();
    assert_eq!(codes.join(" "), "UNRESOLVED UNRESOLVED UNRESOLVED UNRESOLVED PASS PASS");
    answer.says("died of SIGKILL").says("exited with status 3");
    let pids = dir.read("pids");
    let pids: Vec<_> = pids.split_whitespace().collect();
    assert_eq!(pids[0], pids[1], "a worker serves many tests");
}

#[needs("lit18")]
#[test]
#[cfg(target_os = "linux")]
fn a_timeout_ends_the_workers_tree_and_keeps_the_log() {
    let python = need_lit(18);
    let dir = with_format(
        "
    def execute(self, test, lit_config):
        while test.path_in_suite == ('spin.test',):
            time.sleep(1)
        return super().execute(test, lit_config)",
    );
    let hang = "RUN: echo so-far | tr a-z A-Z\nRUN: sh -c 'setsid sleep 100 & echo $! > %S/pid; sleep 100'\n";
    dir.write("hang.test", hang).write("spin.test", PASS);
    let answer = rlit_with(&dir, &python, &["-v", "-j2", "--timeout=3", "."]);
    answer.gives("hang.test", "TIMEOUT").gives("spin.test", "TIMEOUT").says("SO-FAR");
    let command = std::fs::read(format!("/proc/{}/cmdline", dir.read("pid").trim()));
    assert!(command.unwrap_or_default().is_empty());
}

#[needs("lit23")]
#[test]
fn device_directives_work_in_a_subclass() {
    let python = need_lit(23);
    let dir = with_format(PLAIN);
    dir.write("memory.test", "REQUIRES: gpu-mem >= 8 GiB\nRUN: false\n")
        .write("device.test", "UNSUPPORTED: no-device\nRUN: false\n")
        .write("either.test", "REQUIRES: gpu-count>=2 || no-device\nRUN: %if no-device %{ true %} %else %{ false %}\n")
        .write("unit.test", "REQUIRES: gpu-mem>=8XB\nRUN: true\n");
    let answer = rlit_with(&dir, &python, &["-v", "--device=none", "."]);
    answer.gives("memory.test", "UNSUPPORTED").gives("device.test", "UNSUPPORTED");
    answer.gives("either.test", "PASS").gives("unit.test", "UNRESOLVED").says("unknown unit");
}

#[needs("lit23")]
#[test]
fn a_local_toml_file_may_not_set_what_a_worker_cannot_see() {
    let python = need_lit(23);
    let dir = with_format(PLAIN);
    dir.write("a.test", PASS).write("lit.local.cfg.toml", "timeout = 100");
    all_pass(&rlit_with(&dir, &python, &["."]), 1);
    dir.write("lit.local.cfg.toml", "env.A = '1'");
    rlit_with(&dir, &python, &["."]).exits(2).says("this file may set only");
}

#[needs("lit23")]
#[test]
#[cfg(target_os = "linux")]
fn a_workers_test_is_leased_and_pinned_and_the_next_is_not() {
    let python = need_lit(23);
    let dir = with_format(PLAIN);
    let passed = "config.environment.update(os.environ)";
    dir.write("lit.cfg.py", dir.read("lit.cfg.py") + passed);
    for index in 0..4 {
        dir.write(&format!("{index}.test"), "REQUIRES: gpu-mem>=6G\nRUN: env HOLD_ON=0 hold 6G 0.2\n");
    }
    dir.write("large.test", "REQUIRES: gpu-mem>=9G\nRUN: false\n")
        .write("z.test", "RUN: env > %t\nRUN: not grep _VISIBLE_DEVICES %t\n");
    let hip = crate::support::fake_hip::FakeHip::new(&dir, &["gfx90a:8G", "gfx90a:8G"]);
    let answer = hip.rlit(&["-v", "-j4", "--python", python.to_str().unwrap(), "."]);
    answer.exits(0).gives("large.test", "UNSUPPORTED").gives("z.test", "PASS");
    let allocations = hip.allocations();
    assert!(allocations.len() == 4 && allocations.iter().all(|it| it.fitted), "{allocations:?}");
    assert!(allocations.iter().any(|it| it.card == 1), "{allocations:?}");
}
