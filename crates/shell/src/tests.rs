//! What the internal shell tells the run loop: symptoms, pauses and wrappers.

use super::*;

const RUN: &str = "env RLIT_TARGET=hip";

/// A shell in a folder that has `./say TEXT STATUS`, and `./full`, which runs out of memory.
fn shell() -> (Shell, tempfile::TempDir) {
    let dir = tempfile::tempdir().unwrap();
    let mut shell = Shell::new(Options {
        cwd: dir.path().into(),
        env: Arc::new([("PATH".into(), "/usr/bin:/bin".into())].into()),
        pipefail: true,
        dialect: Dialect::Toml,
        builtin_tools: BuiltinTools::Auto,
        output_limit: 100,
        scratch: dir.path().join("a.test"),
        timeout: None,
        skip_patterns: None,
        update_test: None,
        tree: Tree::default(),
    });
    for setup in [
        r#"echo -e '#!/bin/sh\necho "$1"; exit $2' > say"#,
        r"echo -e '#!/bin/sh\nseq 30000; echo out of memory; seq 30000; exit 1' > full",
        "chmod +x say full && echo 'CHECK: out of memory!' > checks",
    ] {
        assert_eq!(shell.run(&command(setup)), Ending::Success);
    }
    (shell, dir)
}

fn command(text: &str) -> Command {
    Command { origin: "RUN: at line 1".into(), text: text.replace("%run", RUN) }
}

#[test]
fn only_the_failing_programs_own_output_is_evidence() {
    // The line, whether it ends out of memory, and whether a shortage was tolerated on the way.
    for (line, ends_short, tolerated) in [
        ("%run ./full", true, false),
        ("%run ./full > file", true, false),
        ("%run ./full | FileCheck checks", true, false),
        ("not --crash %run ./full", true, false),
        ("%run ./say 'needs more free memory' 77", true, false),
        ("%run ./say 'out of memory' 0 | FileCheck checks", false, true),
        ("%run ./say wrong 1 | FileCheck checks", false, false),
        ("%run ./say wrong 1 out of memory", false, false),
        ("%run cat checks missing", false, false),
        ("./full", false, false),
        ("not %run ./full | FileCheck checks", false, true),
        ("%run not ./full && %run false", false, true),
        ("%run ./full || false", false, true),
        ("false | %run ./full", false, true),
    ] {
        let (mut shell, _dir) = shell();
        assert_ne!(shell.run(&command(line)), Ending::Success, "{line}");
        let found = (shell.symptoms().out_of_memory, shell.tolerated_symptoms().out_of_memory);
        assert_eq!(found, (ends_short, tolerated), "{line}");
    }
}

#[test]
fn a_device_program_that_succeeds_can_be_short_of_memory() {
    for (line, is_short) in [
        ("%run ./say 'Out of memory' 0", true),
        ("%run ./say 'Out of memory' 0 > file && %run true", true),
        ("%run ./say 'Out of memory' 0 | count 1", true),
        ("%run ./say hipErrorIllegalAddress 0", false),
        ("./say 'Out of memory' 0", false),
        ("%run cat checks", false),
    ] {
        let (mut shell, _dir) = shell();
        assert_eq!([line, "true"].map(|line| shell.run(&command(line))), [Ending::Success, Ending::Success]);
        assert_eq!(shell.tolerated_symptoms(), Symptoms { out_of_memory: is_short, ..Symptoms::default() }, "{line}");
        assert!(!shell.tolerated_a_failure(), "{line}");
    }
}

#[test]
fn a_device_test_with_no_run_has_symptoms_in_the_configs_words() {
    let (mut shell, _dir) = shell();
    shell.set_all_programs_on_device();
    shell.set_out_of_memory_patterns(Some(RegexSet::new(["pool is empty"]).unwrap().into()));
    assert_eq!(shell.run(&command("not grep -q absent checks")), Ending::Success);
    assert!(!shell.tolerated_a_failure());
    assert_eq!(shell.run(&command("not ./say wrong 1")), Ending::Success);
    assert!(shell.tolerated_a_failure() && !shell.tolerated_symptoms().any());
    assert_eq!(shell.run(&command("./say 'the pool is empty' 3")), Ending::Failure(3));
    assert!(shell.symptoms().out_of_memory);
}

#[test]
fn a_line_pauses_before_its_first_device_program_and_goes_on_pinned() {
    let (mut shell, dir) = shell();
    assert_eq!(shell.run_until_device(&command("touch a || ./say never 1")), Some(Ending::Success));
    assert_eq!(shell.run_until_device(&command("touch b && sh -c 'echo $CARD' > c && touch d")), None);
    assert!(dir.path().join("b").exists() && !dir.path().join("c").exists());
    shell.set_variable("CARD", "3");
    assert_eq!(std::thread::spawn(move || shell.resume()).join().unwrap(), Ending::Success);
    assert_eq!(std::fs::read_to_string(dir.path().join("c")).unwrap(), "3\n");
    assert!(dir.path().join("d").exists());
}

#[test]
fn the_wrapper_goes_directly_before_each_device_program() {
    let (mut shell, dir) = shell();
    shell.set_wrapper(["sh", "-c", r#"echo "$A $*" >> wrapped; exec "$@""#, "sh"].map(String::from).into());
    let launched = join_run(&format!("{RUN} timeout 60"), " not ./say c 1");
    for line in ["./say a 0", "not %run env A=1 ./say b 1 | count 1", &launched] {
        assert_eq!(shell.run(&command(line)), Ending::Success, "{line}");
    }
    assert_eq!(shell.run(&command("not %run ./missing")), Ending::Failure(127));
    shell.set_all_programs_on_device();
    assert_eq!(shell.run(&command("./say d 0 | grep d")), Ending::Success);
    let wrapped = std::fs::read_to_string(dir.path().join("wrapped")).unwrap();
    assert_eq!(wrapped, "1 ./say b 1\n ./say c 1\n ./say d 0\n");
}
