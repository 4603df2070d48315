//! `--convert`.

use super::{PASS, as_lit_does, expands, has_variable, python_suite, rlit_with};
use crate::support::{Answer, need_lit};

#[needs("lit18", "lit23")]
#[test]
fn the_converted_suite_gives_the_same_verdicts_with_no_python() {
    for major in [18, 23] {
        let python = need_lit(major);
        let dir = python_suite(
            r#"
from lit.TestingConfig import SubstituteCaptures
here = os.path.dirname(__file__)
config.test_source_root = os.path.join(here, "tests")
config.test_exec_root = os.path.join(here, "out")
config.excludes = ["Inputs"]
config.available_features |= {"a", "b"}
config.environment["PATH"] = os.path.join(here, "bin") + os.pathsep + config.environment["PATH"]
config.environment["ODD"] = "a ${env:X} b"
config.environment.pop("HOME", None)
config.parallelism_group = "few"
lit_config.parallelism_groups["few"] = 2
config.substitutions += [
    ("%greet", "%greet there"),
    ("%greet", "hello"),
    ("%here", here),
    (r"%twice\((\w+)\)", SubstituteCaptures(r"\1\1")),
    (r"%sl[a]sh", r"x\\y"),
]
"#,
        );
        let changed = "config.substitutions[1] = ('%greet', 'bye')
config.available_features.remove('b')
config.suffixes = ['.txt']
config.test_format = lit.formats.ShTest(preamble_commands=['export P=1'])";
        dir.script("bin/own", "#!/bin/sh\n")
            .write("tests/lit.local.cfg", "config.pipefail = False")
            .write("tests/a.test", expands("%greet %twice(ab)", "hello there abab") + "RUN: false | own\n")
            .write("tests/here.test", "RUN: test -e %here/bin/own\n")
            .write("tests/slash.test", "RUN: echo '%slash' | grep -x 'x.y'\n")
            .write("tests/env.test", has_variable("HOME", "unset") + "RUN: printenv ODD | grep -F '{env:X}'\n")
            .write("tests/fail.test", "RUN: false\n")
            .write("tests/Inputs/no.test", "")
            .write("tests/my dir/lit.local.cfg", format!("import lit.formats\n{changed}"))
            .write(
                "tests/my dir/a.txt",
                "REQUIRES: a && !b\nRUN: printenv P\n".to_owned() + &expands("%greet", "bye there"),
            )
            .write("tests/my dir/x/y/lit.local.cfg", "config.substitutions.insert(0, ('%greet', 'first'))")
            .write("tests/my dir/x/y/a.txt", expands("%greet", "first"))
            .write("tests/off/lit.local.cfg", "config.unsupported = True")
            .write("tests/off/a.test", PASS);
        let before = as_lit_does(&dir, &python, &["."]).verdicts();
        assert!(before.len() == 8 && before.values().filter(|code| *code == "PASS").count() >= 5, "{before:?}");

        // As the shell does for `> lit.cfg.toml`.
        dir.write("lit.cfg.toml", "");
        let converted = rlit_with(&dir, &python, &["--convert", "."]);
        converted.exits(0).never_says("ot converted").never_says(dir.root().to_str().unwrap());
        dir.write("lit.cfg.toml", &converted.stdout);
        let after = Answer::of(dir.command(&["-v", "."]).env("RLIT_PYTHON", "/no/python"));
        assert_eq!(after.never_says("warning").verdicts(), before, "{}\n{}", converted.stdout, after.text());
    }
}

#[needs("lit23")]
#[test]
fn what_toml_cannot_say_is_named_and_never_passes() {
    let python = need_lit(23);
    let dir = python_suite("config.parallelism_group = lambda test: None");
    let own = "import lit.formats\nconfig.test_format = lit.formats.ExecutableTest()";
    dir.write("a.test", PASS).write("own/lit.local.cfg", own).write("own/a.test", PASS);
    let converted = rlit_with(&dir, &python, &["--convert", "."]);
    for note in ["config.parallelism_group is a function", "in own, the format ExecutableTest"] {
        assert!(converted.stderr.contains(note) && converted.stdout.contains(note), "{}", converted.text());
    }
    dir.write("lit.cfg.toml", &converted.stdout);
    dir.rlit(&["."]).gives("a.test", "PASS").gives("own/a.test", "UNSUPPORTED");
}
