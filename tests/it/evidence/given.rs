//! `--env` and `--test-arg`, and what is said of `--run-under`.

use super::*;

#[needs("lit23", "googletest", "ctest")]
#[test]
fn a_variable_reaches_every_test_and_a_replay() {
    for format in FORMATS {
        let suite = Suite::new(format, &[("a", r#"test "$SET/$PASSED" != "a=b c/secret""#)]);
        suite.dir.write("rules.toml", suite.rule("a", "env = { SET = 'of the rule' }"));
        let run = |args: &[&str]| Answer::of(suite.command(args).env("PASSED", "secret"));
        run(&[
            "--rules=rules.toml",
            "--env",
            "SET=early",
            "--env",
            "SET=a=b c",
            "--env=PASSED",
            "-v",
            "-o",
            "../r.json",
        ])
        .exits(1)
        .never_says("PASSED=secret");
        if format != Shards {
            run(&["--replay=last"]).exits(1).says("It failed again").says("--env=SET --env=PASSED");
            run(&["--replay=../r.json"]).exits(1).says("It failed again");
            run(&["--replay=last", "--env=SET=other"]).exits(0);
        }
    }
}

#[test]
fn the_variables_in_the_file_of_another_machine_are_only_named() {
    let suite = Suite::new(Lines, &[("a", "test -z \"$SET\"")]);
    suite.rlit(&["--env=SET=1", "-o", "r.json"]).exits(1);
    let mut results = suite.dir.json("r.json");
    results["rlit"]["run"]["host"] = "elsewhere".into();
    suite.dir.write("r.json", results.to_string());
    suite.rlit(&["--replay=r.json"]).exits(0).says("that run had --env=SET=1");
    suite.rlit(&["--replay=r.json", "--env=SET=1"]).exits(1).never_says("that run had");
}

#[test]
fn a_variable_with_no_name_or_no_value_is_reported_and_tmpdir_can_be_given() {
    let suite = Suite::new(Lines, &[("a", "test $TMPDIR = /given")]);
    suite.rlit(&["--env==1"]).exits(2).says("expected the name of a variable");
    suite.rlit(&["--env=NOT_SET_HERE", "--env=TMPDIR=/given"]).exits(0).says("--env NOT_SET_HERE has no effect");
}

const TAKES_TWO: &str = r#"test "$#/$1/$2" = "2/--size=3 4/*""#;
const TWO: [&str; 3] = ["--test-arg", "--size=3 4", "--test-arg=*"];

#[needs("lit23", "googletest", "ctest")]
#[test]
fn an_argument_reaches_every_test_program_or_is_refused() {
    for format in FORMATS {
        let suite = Suite::new(format, &[("a", TAKES_TWO)]);
        match format {
            Cases | Shards | CTest => suite.rlit(&TWO).exits(0),
            _ => suite.rlit(&TWO).exits(2).says("--test-arg cannot be given to s :: a.test"),
        };
    }
    for format in [Lines, Bash] {
        let suite = Suite::new(format, &[("a", &format!("echo $#; {TAKES_TWO}"))]);
        suite.dir.write("lit.cfg.toml", suite.dir.read("lit.cfg.toml") + "[backends.host]\n");
        let lines = ["%{run} %S/a.sh | FileCheck %s", "sh -c '%{run} %S/a.sh > %t'", "not %S/a.sh"];
        suite.dir.write("a.test", format!("CHECK: 2\nRUN: {}\n", lines.join("\nRUN: ")));
        suite.rlit(&[&TWO[..], &["-a"]].concat()).exits(0).says("also gets: '--size=3 4' '*'");
        suite.rlit(&[]).exits(1);
    }
}

#[needs("googletest", "ctest")]
#[test]
fn the_cache_tells_variables_and_arguments_apart() {
    for format in [Lines, Cases, CTest] {
        let suite = Suite::new(format, &[("a", r#"test -z "$BREAKS$1""#)]);
        if format == Lines {
            suite.dir.write("lit.cfg.toml", suite.dir.read("lit.cfg.toml") + "[backends.host]\n");
            suite.dir.write("a.test", "RUN: %{run} %S/a.sh\n");
        }
        for flag in ["--env=BREAKS=1", "--test-arg=1"] {
            suite.rlit(&["--cache=../cache"]).exits(0);
            suite.rlit(&["--cache=../cache", flag]).exits(1);
        }
    }
}

#[test]
fn jobs_are_given_both() {
    let dir = crate::scheduling::hip_suite("");
    dir.write("a.test", "RUN: %{run} true\n");
    dir.rlit(&["--emit-matrix=gitlab", "--arch=gfx90a", "--env=A=1", "--env=TOKEN", "--test-arg=-x", "."])
        .exits(0)
        .says("--env=A=1 --env=TOKEN --test-arg=-x")
        .never_says("warning");
}

#[needs("lit23", "googletest", "ctest")]
#[test]
fn a_wrapper_is_shown_in_the_log_and_by_explain() {
    for format in FORMATS.into_iter().filter(|format| *format != PythonWorker) {
        let suite = Suite::new(format, &[("a", "false")]);
        for flag in ["-v", "--explain"] {
            suite.rlit(&["--run-under=env 'A=b c'", flag]).says("device programs run under: /").says("/env 'A=b c'\n");
        }
    }
}
