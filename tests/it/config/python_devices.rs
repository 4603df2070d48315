//! Leases under Python configs: where they begin, which cards they show, and which failures they excuse.

use super::{STAGED, all_pass, suite_with_formats};
use crate::support::fake_hip::FakeHip;
use crate::support::{Answer, Dir, need_lit};
use std::path::Path;

/// Makes `%{run}` plain text under lit's own `ShTest`.
const PLAIN: &str = "config.substitutions.append(('%{run}', 'env'))\n";

/// A format that starts each line of a test as a process of its own, with a copy of the environment taken beforehand.
const OWN_PROCESSES: &str = "
import subprocess
class Own(lit.formats.ShTest):
    def execute(self, test, lit_config, subprocess=subprocess, Test=lit.Test):
        env, folder = dict(test.config.environment), test.suite.source_root
        for line in open(test.getSourcePath()).read().replace('%S', folder).splitlines():
            if line.startswith('RUN:'):
                words = line.replace('%{run}', '').split()[1:]
                done = subprocess.run(words, env=env, capture_output=True, text=True)
                if done.returncode:
                    return Test.FAIL, done.stdout + done.stderr
        return Test.PASS, ''
config.test_format = Own()
";

/// Changes lit's shell, which must then run the commands itself.
const PATCHED_SHELL: &str = "
import lit.TestRunner
lit.TestRunner.expand_glob_expressions = lambda *args, own=lit.TestRunner.expand_glob_expressions: own(*args)
";

fn suite(config: &str) -> Dir {
    suite_with_formats(&format!("config.gpu_process_cost = '0'\nconfig.host_tools = ['mycc']\n{config}"))
}

fn run(hip: &FakeHip<'_>, python: &Path, args: &[&str]) -> Answer {
    Answer::of(hip.command(args).args(["-v", "--timeout=100", "."]).env("RLIT_PYTHON", python))
}

/// No compile ends until all three have begun, which cannot happen if a test holds the only card while it compiles.
#[needs("lit15", "lit18", "lit22", "lit23")]
#[test]
fn tests_that_fill_the_card_compile_side_by_side() {
    let (one_line, two_lines) = (" && ", "\nRUN: ");
    for (major, config, joint) in [
        (23, PLAIN, one_line),
        (15, STAGED, one_line),
        (18, STAGED, two_lines),
        (22, STAGED, one_line),
        (23, STAGED, one_line),
        (23, OWN_PROCESSES, two_lines),
    ] {
        let python = need_lit(major);
        let dir = suite(config);
        let meet = "#!/bin/sh\ncd \"$(dirname \"$0\")\"; touch began-$1\n\
                    until test -e began-a -a -e began-b -a -e began-c; do sleep 0.02; done\n";
        dir.script("mycc", meet).script("pinned", "#!/bin/sh\ntest -n \"$RLIT_LEASED_BYTES\" && exec hold 6G 0.1\n");
        for name in ["a", "b", "c"] {
            let text = format!("REQUIRES: gpu-mem>=6G\nRUN: %S/mycc {name}{joint}%{{run}} %S/pinned\n");
            dir.write(&format!("{name}.test"), text);
        }
        let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
        all_pass(&run(&hip, &python, &["-j3"]), 3);
        let allocations = hip.allocations();
        assert!(allocations.len() == 3 && allocations.iter().all(|it| it.fitted), "{allocations:?}");
    }
}

#[needs("lit23")]
#[test]
fn whatever_starts_the_program_it_has_its_leased_card_first() {
    let python = need_lit(23);
    let starting = |call: &str| {
        format!(
            "class Own(lit.formats.ShTest):\n    def execute(self, test, _, os=os, Test=lit.Test):\n        \
             env = dict(os.environ)\n        return Test.FAIL if {call} else Test.PASS, ''\nconfig.test_format = Own()"
        )
    };
    for (config, stage) in [
        (STAGED.to_owned(), "-Dtest-mode=run-only"),
        (format!("{STAGED}{PATCHED_SHELL}"), "-Da=b"),
        (starting("os.system('hold 6G 0.1')"), "-Da=b"),
        (starting("os.waitpid(os.posix_spawnp('hold', ['hold', '6G', '0.1'], env), 0)[1]"), "-Da=b"),
        (starting("os.spawnvpe(os.P_WAIT, 'hold', ['hold', '6G', '0.1'], env)"), "-Da=b"),
    ] {
        let dir = suite(&format!("config.environment['HOLD_ON'] = os.environ['HOLD_ON'] = '0'\n{config}"));
        for name in ["a", "b", "c"] {
            dir.write(&format!("{name}.test"), "REQUIRES: gpu-mem>=6G\nRUN: %{run} hold 6G 0.1\n");
        }
        let hip = FakeHip::new(&dir, &["gfx90a:8G", "gfx90a:8G"]);
        all_pass(&run(&hip, &python, &["-j3", stage]), 3);
        let allocations = hip.allocations();
        assert!(allocations.len() == 3 && allocations.iter().all(|it| it.fitted), "{config}\n{allocations:?}");
    }
}

#[needs("lit23")]
#[test]
fn only_the_failing_programs_own_words_earn_a_rerun() {
    let python = need_lit(23);
    for config in [PLAIN, STAGED, OWN_PROCESSES, &format!("{STAGED}{PATCHED_SHELL}")] {
        let dir = suite(&format!("config.out_of_memory_patterns = ['pool is dry']\n{config}"));
        let wait = |file: &str| format!("until test -e {file}; do sleep 0.02; done");
        let root = dir.root().display();
        // `a` holds the card until `b` and `c` have failed once. Both would pass if they ran again.
        let hog = format!("hold 6G @done > holding &\n{}; {}; touch done; wait", wait("b-failed"), wait("c-failed"));
        let crowded = "until test -s holding; do sleep 0.02; done\n\
                       hold 6G 0 2>/dev/null || { echo the pool is dry; HOLD_ON=none hold 0 measured; touch b-failed; exit 1; }";
        let other = "until test -s holding; do sleep 0.02; done\n\
                     test -e c-failed || { HOLD_ON=none hold 0 measured; touch c-failed; exit 1; }";
        for (name, body) in [("a", &*hog), ("b", crowded), ("c", other)] {
            dir.script(name, &format!("#!/bin/sh\ncd '{root}'\n{body}\n"));
            let text = format!(
                "REQUIRES: gpu-mem>=1G\nRUN: echo out of memory\nRUN: %{{run}} %S/{name} hipErrorOutOfMemory\n"
            );
            dir.write(&format!("{name}.test"), text);
        }
        let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
        run(&hip, &python, &["-j3"]).gives("a.test", "PASS").gives("b.test", "FLAKYPASS").gives("c.test", "FAIL");
    }
}

#[needs("lit22")]
#[test]
fn status_77_skips_on_a_marked_line_or_in_a_device_test() {
    let python = need_lit(22);
    for config in [PLAIN, &format!("{PLAIN}config.test_format = lit.formats.ShTest(True)"), STAGED] {
        let dir = suite(config);
        dir.script("decline", "#!/bin/sh\nexit 77\n")
            .write("marked.test", "RUN: %{run} %S/decline\n")
            .write("device.test", "REQUIRES: gpu-mem>=1G\nRUN: true && %S/decline\n")
            .write("other-line.test", "REQUIRES: gpu-mem>=1G\nRUN: %S/decline\nRUN: %{run} true\n")
            .write("host.test", "RUN: %S/decline\n");
        let answer = run(&FakeHip::new(&dir, &["gfx90a:8G"]), &python, &["--device=hip:0"]);
        answer.gives("marked.test", "SKIPPED").gives("device.test", "SKIPPED");
        answer.gives("other-line.test", "FAIL").gives("host.test", "FAIL");
    }
}

#[needs("lit23")]
#[test]
fn a_failure_that_a_dead_card_caused_is_not_accepted() {
    let python = need_lit(23);
    for (directive, prefix) in [("", "not "), ("XFAIL: *\n", "")] {
        let dir = suite(STAGED);
        let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
        dir.script("die", &format!("#!/bin/sh\ntouch '{}'\nexec hold 1G 0\n", hip.file("dead-0").display()));
        dir.write("a.test", format!("REQUIRES: gpu-mem>=1G\n{directive}RUN: {prefix}%{{run}} %S/die\n"));
        let answer = run(&hip, &python, &[]);
        assert_ne!(answer.status, Some(0), "{}", answer.text());
        answer.gives("a.test", "SKIPPED").says("hip:0 was lost");
    }
}

#[needs("lit23")]
#[test]
fn tests_that_wait_for_a_card_hold_a_bounded_number_of_workers() {
    let python = need_lit(23);
    let noting = "
class Noting(staged_format.Staged):
    def execute(self, test, lit_config, os=os, base=staged_format.Staged):
        open(os.path.join(test.suite.source_root, f'worker-{os.getpid()}'), 'w').close()
        return base.execute(self, test, lit_config)
config.test_format = Noting()";
    let dir = suite(noting);
    for index in 0..24 {
        dir.write(&format!("{index}.test"), "REQUIRES: gpu-mem>=6G\nRUN: true\nRUN: %{run} hold 6G 0.1\n");
    }
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    all_pass(&run(&hip, &python, &["-j2"]), 24);
    let names = dir.root().read_dir().unwrap().map(|entry| entry.unwrap().file_name());
    let workers = names.filter(|name| name.to_string_lossy().starts_with("worker-")).count();
    assert!((1..=8).contains(&workers), "{workers} workers");
}

#[needs("lit18", "lit23")]
#[test]
fn a_build_only_stage_builds_device_tests_with_no_card_and_no_lease() {
    for major in [18, 23] {
        let python = need_lit(major);
        let dir = suite(STAGED);
        let lines = "RUN: echo built > %t\nRUN: %{run} grep built %t\nRUN: %{run} hold 1G 0\n";
        dir.write("memory.test", format!("REQUIRES: gpu-mem>=6G\n{lines}"))
            .write("device.test", format!("UNSUPPORTED: no-device\n{lines}"))
            .write("by-rule.test", lines)
            .write("windows.test", format!("REQUIRES: gpu-mem>=6G, windows\n{lines}"))
            .write("rules.toml", "[[rule]]\ntests = ['by-rule.test']\nrequires = 'gpu-count>=1'");
        for (cards, stage) in [(&[][..], "-Dtest-mode=build-only"), (&["gfx90a:8G"], "-Dtest-mode=run-only")] {
            let answer = run(&FakeHip::new(&dir, cards), &python, &[stage, "--rules=rules.toml"]);
            answer.gives("memory.test", "PASS").gives("device.test", "PASS").gives("by-rule.test", "PASS");
            answer.gives("windows.test", "UNSUPPORTED");
        }

        // Another program fills the card, so a lease would never come. A build line must not reach the card instead.
        dir.write("stray.test", "REQUIRES: gpu-mem>=6G\nRUN: not hold 1M 0\n");
        let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
        let _outsider = hip.outsider(0, "7G");
        run(&hip, &python, &["-Dtest-mode=build-only"]).gives("memory.test", "PASS").gives("stray.test", "PASS");
    }
}

#[needs("lit23")]
#[test]
fn a_wrapper_goes_before_each_device_program_or_the_test_is_unresolved() {
    let python = need_lit(23);
    for (config, code, wrapped) in [(STAGED, "PASS", "hold 1G 0\n"), (OWN_PROCESSES, "UNRESOLVED", "")] {
        let dir = suite(config);
        dir.script("wrap", &format!("#!/bin/sh\necho \"$@\" >> '{}'\nexec \"$@\"\n", dir.path("wrapped").display()));
        dir.write("wrapped", "").write("a.test", "REQUIRES: gpu-mem>=1G\nRUN: cat %S/wrap\nRUN: %{run} hold 1G 0\n");
        let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
        run(&hip, &python, &["--run-under", dir.path("wrap").to_str().unwrap()]).gives("a.test", code);
        assert_eq!(dir.read("wrapped").split_once("exit 42\n").unwrap().1, wrapped);
    }
}

#[needs("lit23")]
#[test]
fn a_leased_test_sees_every_card_unless_its_config_chooses() {
    let python = need_lit(23);
    for config in [PLAIN, STAGED, OWN_PROCESSES] {
        for (setting, args, cards) in [
            ("", &[][..], &[1, 0, 2][..]),
            ("", &["--device=!hip:2"], &[1, 0]),
            ("config.environment['HIP_VISIBLE_DEVICES'] = '2'", &[], &[2]),
            ("config.environment['CUDA_VISIBLE_DEVICES'] = '2,1'", &["--device=!hip:1"], &[2]),
        ] {
            let dir = suite(&format!("{setting}\n{config}"));
            dir.write("a.test", "REQUIRES: gpu-mem>=4G\nRUN: %{run} hold 1M 0\n");
            let hip = FakeHip::new(&dir, &["gfx90a:8G"; 3]);
            let _outsider = hip.outsider(0, "7G");
            all_pass(&run(&hip, &python, args), 1);
            assert_eq!(Vec::from_iter(hip.allocations()[1..].iter().map(|it| it.card)), cards, "{setting}\n{config}");
        }
    }
}

#[needs("lit23")]
#[test]
fn rules_see_the_card_and_directives_keep_lits_meaning() {
    let python = need_lit(23);
    for config in [PLAIN, STAGED] {
        let dir = suite(config);
        let rule = |name, text| format!("[[rule]]\ntests = ['{name}.test']\n{text}\n");
        let rules = [
            rule("arch", "requires = 'arch-gfx90a && !(other || arch-gfx1100)'"),
            rule("wrong", "requires = 'arch-gfx1100'"),
            rule("xfail", "xfail = 'vendor-amd'"),
        ];
        dir.write("rules.toml", rules.concat())
            .write("arch.test", "UNSUPPORTED: hip\nRUN: %{run} env HOLD_ON=0 hold 1G 0\n")
            .write("wrong.test", "RUN: true\n")
            .write("xfail.test", "RUN: false\n");
        let hip = FakeHip::new(&dir, &["gfx1036:512M:apu:vram=512M", "gfx90a:8G"]);
        let answer = run(&hip, &python, &["--rules=rules.toml"]);
        answer.gives("arch.test", "PASS").gives("wrong.test", "UNSUPPORTED").gives("xfail.test", "XFAIL");
    }
}

#[needs("lit23")]
#[test]
fn a_program_that_passes_without_its_memory_is_run_again() {
    let python = need_lit(23);
    for config in [PLAIN, STAGED, OWN_PROCESSES] {
        let dir = suite(config);
        let hog = "hold 6G @tried > holding";
        let modest = "until test -s holding; do sleep 0.02; done\n\
                      hold 6G 0 && touch worked; HOLD_ON=none hold 0 measured; touch tried";
        for (name, body) in [("a", hog), ("b", modest)] {
            dir.script(name, &format!("#!/bin/sh\ncd '{}'\n{body}\n", dir.root().display()));
            dir.write(&format!("{name}.test"), format!("REQUIRES: gpu-mem>=1G\nRUN: %{{run}} %S/{name}\n"));
        }
        run(&FakeHip::new(&dir, &["gfx90a:8G"]), &python, &["-j2"]).exits(0);
        assert!(dir.path("worked").exists(), "{config}");
    }
}
