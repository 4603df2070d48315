//! What the keys of one TOML file do.

use super::{PASS, all_pass, expands, has_variable};
use crate::support::{Answer, Dir};

#[test]
fn strings_take_variables_parameters_and_folders() {
    let dir = Dir::suite(
        r#"
        params.level = 1
        params.mode = "slow"
        [substitutions]
        "%a" = "${env:RLIT_A}-${env:RLIT_UNSET:-none}"
        "%b" = "${param:level}-${param:mode}-${param:other:-${env:RLIT_A}}"
        "%c" = "${dir:config}/x"
        "%e" = "$${env:RLIT_A} ${HOME} ${x:-y}"
        "#,
    );
    dir.write("a.test", expands("%a", "one-none"))
        .write("b.test", expands("%b", "1-fast-one"))
        .write("c.test", expands("%c", dir.path("x").to_str().unwrap()))
        .write("d.test", expands("%e", "${env:RLIT_A} ${HOME} ${x:-y}"));
    let mut command = dir.command(&["-v", "-Dmode=fast", "."]);
    all_pass(&Answer::of(command.env("RLIT_A", "one")), 4);
}

#[test]
fn substitutions_go_longest_first_and_may_use_each_other() {
    let dir = Dir::suite(
        r#"
        [substitutions]
        "%greet" = "hello"
        "%greeting" = "good day"
        "%x" = "%{a-longer-name}!"
        "%{a-longer-name}" = "old"
        "a.b" = "dot"
        "#,
    );
    dir.write("a.test", expands("%greet %greeting", "hello good day"))
        .write("b.test", expands("%x", "old!"))
        .write("c.test", "REDEFINE: %{a-longer-name} = new\n".to_owned() + &expands("%x", "new!"))
        .write("d.test", "RUN: test a.b = dot\nRUN: test axb != dot\n");
    all_pass(&dir.rlit(&["-v", "."]), 4);
}

#[test]
fn ordered_substitutions_keep_their_order_and_take_regexes() {
    let dir = Dir::suite(
        r#"
        substitute = [
            { key = "%greet", value = "hello" },
            { key = "%greeting", value = "never" },
            { regex = '(?<!-)%twice\((\w+)\)', value = '\1\1' },
        ]
        "#,
    );
    let front = r#"substitute = [{ key = "%greet", value = "%greet there", position = "first" }]"#;
    dir.write("a.test", expands("%greeting %twice(ab)", "helloing abab"))
        .write("front/lit.local.cfg.toml", front)
        .write("front/b.test", expands("%greet", "hello there"))
        .write("over/lit.local.cfg.toml", r#"substitutions."%greet" = "hi""#)
        .write("over/c.test", expands("%greet", "hi"));
    all_pass(&dir.rlit(&["-v", "."]), 3);
}

#[test]
fn a_tool_gives_a_substitution_and_a_feature() {
    let dir = Dir::suite(
        r#"
        [tools]
        shell = ["no-such-shell", "sh"]
        absent = "no-such-program"
        mine = { dirs = ["my bin"], args = ["a b"], word = true }
        "#,
    );
    dir.script("my bin/mine", "#!/bin/sh\ntest \"$1\" = 'a b'\n")
        .write("a.test", "REQUIRES: shell, mine\nRUN: %{shell} -c true\n")
        .write("b.test", "REQUIRES: absent\nRUN: false\n")
        .write("c.test", "RUN: mine && %{mine}\nRUN: echo x-mine mine.c | grep -x 'x-mine mine.c'\n");
    let answer = dir.rlit(&["-v", "."]);
    answer.gives("a.test", "PASS").gives("b.test", "UNSUPPORTED").gives("c.test", "PASS");
}

#[test]
fn the_environment_is_what_the_config_says() {
    let dir = Dir::suite(
        r#"
        pass-env = ["MY_*"]
        [env]
        SET = 4
        HOME = false
        KEPT = { default = "no" }
        FALLBACK = { default = "yes" }
        PATH = { prepend = ["bin"] }
        "#,
    );
    let expected = [
        ("SET", "4"),
        ("HOME", "unset"),
        ("KEPT", "outer"),
        ("FALLBACK", "yes"),
        ("MY_OWN", "outer"),
        ("STRAY", "unset"),
        ("ROCM_PATH", "outer"),
        ("CUDA_VISIBLE_DEVICES", ""),
    ];
    for (name, value) in expected {
        dir.write(&format!("{name}.test"), has_variable(name, value));
    }
    dir.script("bin/own", "#!/bin/sh\n").write("sub/path.test", "RUN: own\n");
    let outer = ["HOME", "KEPT", "MY_OWN", "STRAY", "ROCM_PATH"].map(|name| (name, "outer"));
    let mut command = dir.command(&["-v", "."]);
    all_pass(&Answer::of(command.envs(outer).env("CUDA_VISIBLE_DEVICES", "")), 9);
}

#[test]
fn conditions_look_at_features_values_versions_and_files() {
    let cases = [
        (r#"if = "base && !other""#, true),
        (r#"unless = "base""#, false),
        (r#"if = { value = "${param:v}", at-least = "12.9", below = "13" }"#, true),
        (r#"if = { value = "${param:v}", below = "12.10.0" }"#, false),
        (r#"if = { value = "${param:v}", equals = "12.1" }"#, false),
        (r#"if = { value = "${param:v}", matches = '^12\.' }"#, true),
        (r#"if = { value = "${param:switch:-OFF}" }"#, false),
        (r#"if = { exists = "lit.cfg.toml", platform = "unix" }"#, cfg!(unix)),
        (r#"if = { exists = "nothing", features = "base" }"#, false),
    ];
    let blocks =
        (cases.iter().enumerate()).map(|(index, (test, _))| format!("[[when]]\n{test}\nfeatures = [\"f{index}\"]\n"));
    let dir = Dir::suite(&format!("features = [\"base\"]\n{}", blocks.collect::<String>()));
    for index in 0..cases.len() {
        dir.write(&format!("{index}.test"), format!("REQUIRES: f{index}\n{PASS}"));
    }
    let answer = dir.rlit(&["-Dv=12.10", "."]);
    for (index, (_, holds)) in cases.iter().enumerate() {
        answer.gives(&format!("{index}.test"), if *holds { "PASS" } else { "UNSUPPORTED" });
    }
    answer.never_says("warning");
}

#[test]
fn a_query_gives_a_value_and_features() {
    let dir = Dir::suite(
        r#"
        env.VERSION = "${query:version}"
        substitutions."%other" = "${query:other}"
        queries.version = { command = "./tool --version", regex = 'version (\S+)' }
        queries.aspects = { command = ["./tool"], regex = '^aspect (\w+)$', feature = "has-$1" }
        queries.other = { command = "no-such-program", default = "none" }
        "#,
    );
    dir.script("tool", "#!/bin/sh\nprintf 'version 7.2\\naspect fp16\\naspect fp64\\n'\n")
        .write("a.test", has_variable("VERSION", "7.2"))
        .write("b.test", "REQUIRES: has-fp16, has-fp64\n".to_owned() + &expands("%other", "none"));
    all_pass(&dir.rlit(&["-v", "."]), 2);
}

#[test]
fn a_probe_runs_only_when_a_test_asks() {
    let dir = Dir::suite("[probes]\nyes = 'test -e %S/lit.cfg.toml'\nno = 'false'\nunused = 'touch %S/ran'");
    dir.write("sub/a.test", format!("REQUIRES: yes\n{PASS}")).write("sub/b.test", format!("REQUIRES: no\n{PASS}"));
    dir.rlit(&["."]).gives("sub/a.test", "PASS").gives("sub/b.test", "UNSUPPORTED");
    assert!(!dir.path("ran").exists());
}

#[test]
fn shell_keys_change_how_lines_run() {
    let dir = Dir::suite("");
    let flaky = "RUN: sh -c 'test -e %t.seen || { touch %t.seen; exit 1; }'\n";
    let cases = [
        ("pipefail", "pipefail = false", "RUN: false | true\n", "PASS"),
        ("default", "", "RUN: false | true\n", "FAIL"),
        ("shell", "shell = 'external'", "RUN: test $((1 + 1)) = 2\n", "PASS"),
        ("preamble", "preamble = ['export A=1']", "RUN: printenv A\n", "PASS"),
        ("retries", "retries = '${param:n:-1}'", flaky, "FLAKYPASS"),
        ("timeout", "timeout = 1", "RUN: sleep 100\n", "TIMEOUT"),
        ("limit", "features = ['f']\nlimit-to-features = ['f']", PASS, "UNSUPPORTED"),
        (
            "recursion",
            "recursion-limit = 3\nsubstitute = [{ key = '%a', value = 'true' }, { key = '%b', value = '%a' }]",
            "RUN: %b\n",
            "PASS",
        ),
    ];
    for (name, config, test, _) in cases {
        dir.write(&format!("{name}/lit.local.cfg.toml"), config).write(&format!("{name}/a.test"), test);
    }
    let answer = dir.rlit(&["-v", "-j8", "."]);
    for (name, _, _, code) in cases {
        answer.gives(&format!("{name}/a.test"), code);
    }
}

#[test]
fn a_group_of_one_never_overlaps() {
    let dir = Dir::suite("parallelism-group = 'one'\nparallelism-groups.one = 1");
    for index in 0..8 {
        let test = "RUN: sh -c 'mkdir %S/lock && sleep 0.02 && rmdir %S/lock'\n";
        dir.write(&format!("{index}.test"), test);
    }
    all_pass(&dir.rlit(&["-v", "-j8", "."]), 8);
}

#[test]
fn any_ordinary_encoding_gives_the_same_suite() {
    let text = "# caf\u{e9}\r\nname = \"caf\u{e9}\"\r\nsuffixes = [\".test\"]";
    for bytes in super::encodings(text) {
        let dir = Dir::new();
        dir.write("it's h\u{e9}re/lit.cfg.toml", bytes).write("it's h\u{e9}re/a.test", PASS);
        dir.rlit(&["it's h\u{e9}re"]).exits(0).says("PASS: caf\u{e9} :: a.test");
    }
}

#[test]
fn every_key_of_the_schema_is_described() {
    let answer = Dir::new().rlit(&["--generate", "schema"]);
    let schema: serde_json::Value = serde_json::from_str(&answer.exits(0).stdout).unwrap();
    assert_eq!(schema["additionalProperties"], false);
    let tables = schema["definitions"].as_object().unwrap().values().chain([&schema]);
    let keys: Vec<_> = tables.filter_map(|table| table["properties"].as_object()).flatten().collect();
    assert!(keys.len() > 60);
    for (key, described) in keys {
        assert!(described["description"].is_string(), "{key} has no description");
    }
}

#[test]
fn the_manuals_examples_load() {
    let manual = std::fs::read_to_string(crate::support::project("docs/config.md")).unwrap();
    let blocks = manual.split("```toml\n").skip(1).filter_map(|rest| rest.split("```").next());
    for block in blocks.filter(|block| !block.contains("extends")) {
        let dir = Dir::new();
        dir.write("lit.cfg.toml", block).write("test-suite/a.test", PASS).write("slow/a.test", PASS);
        let answer = dir.rlit(&["--show-tests", "."]);
        assert!(!answer.stderr.contains("lit.cfg.toml:"), "{block}\n{}", answer.text());
    }
}
