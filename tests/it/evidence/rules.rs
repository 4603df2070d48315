//! The rule keys `quarantine`, `fails-with` and `lock`.

use super::*;

const RULES: &str = "--rules=rules.toml";

#[needs("lit23", "googletest", "ctest")]
#[test]
fn a_quarantined_failure_is_reported_and_leaves_the_run_green() {
    for format in FORMATS {
        let suite = Suite::new(format, &[("a", "false"), ("b", "test -z \"$BREAKS\"")]);
        suite.dir.write("rules.toml", suite.rule("a", "quarantine = true\nreason = 'bug 7'"));
        suite
            .rlit(&[RULES, "--max-failures=1", "-j1"])
            .exits(0)
            .says("Quarantined, so not counted")
            .says("failed: bug 7");
        assert_eq!(suite.codes(), "FAIL PASS", "{format:?}");
        if format != Shards {
            suite.rlit(&[RULES, "--env=BREAKS=1"]).exits(1);
        }
    }
}

#[test]
fn no_verdict_of_a_quarantined_test_is_red_in_a_run_a_merge_or_a_report() {
    let dir = Dir::suite(
        "[[rule]]\ntests = '*'\nquarantine = true\ntimeout = 1\n[[rule]]\ntests = 'out*'\nquarantine = false",
    );
    dir.write("fail.test", "RUN: echo wrong sum; false\n").write("timeout.test", "RUN: sleep 300\n");
    dir.write("xpass.test", "XFAIL: *\nRUN: true\n").write("unresolved.test", "");
    dir.write("flaky.test", "ALLOW_RETRIES: 1\nRUN: sh -c 'test -e %t || { touch %t; exit 1; }'\n");
    dir.rlit(&["-j5", "--fail-on-flaky", "--max-skipped=0", "-o", "r.json", "."])
        .exits(0)
        .gives("timeout.test", "TIMEOUT");
    let reports = ["--xunit-xml-output=r.xml", "--resultdb-output=db.json", "--html=r.html", "-o", "merged.json"];
    let mut merge = dir.command(&[&reports[..], &["--fail-on-flaky", "--merge", "r.json"]].concat());
    let merged = Answer::of(merge.env("GITHUB_ACTIONS", "true").env("GITHUB_STEP_SUMMARY", dir.path("summary.md")));
    merged.exits(0).says("::warning file=fail.test").never_says("::error");
    for (file, has) in [
        ("r.xml", r#"tests="5" failures="0" skipped="4""#),
        ("r.xml", r#"<skipped message="quarantined: FAIL"><![CDATA[Exit Code: 1"#),
        ("r.html", r#""label":"Timed Out In Quarantine""#),
        ("summary.md", "only quarantined tests failed"),
        ("merged.json", r#""quarantined": true"#),
    ] {
        assert!(dir.read(file).contains(has), "no {has} in {file}");
    }
    assert!(!dir.read("db.json").contains(r#""expected": false"#) && !dir.read("r.xml").contains("<failure"));

    // The same failure counts in a job that does not quarantine it, whichever file comes first.
    dir.write("rules.toml", "[[rule]]\ntests = '*'\nquarantine = false");
    dir.rlit(&[RULES, "-o", "strict.json", "fail.test"]).exits(1);
    dir.rlit(&["--merge", "r.json", "strict.json"]).exits(1);
    dir.rlit(&["--merge", "strict.json", "r.json"]).exits(1);
}

#[needs("lit23", "googletest", "ctest")]
#[test]
fn only_the_failure_that_a_rule_describes_is_expected() {
    let tests =
        [("a", "echo off by $((1 + 1)) ulp; false"), ("b", "kill -SEGV $$"), ("c", "echo off by $((1 + 1)) ulp")];
    for format in FORMATS {
        let suite = Suite::new(format, &tests);
        suite.dir.write("rules.toml", suite.rule("*", "xfail = true\nfails-with = 'off by \\d ulp'"));
        if format == Shards {
            suite.rlit(&[RULES, "--no-gtest-sharding"]).exits(1);
            assert_eq!(suite.codes(), "XFAIL FAIL PASS");
            continue;
        }
        suite.rlit(&[RULES, "-v"]).exits(1).says("does not match the rule's fails-with");
        assert_eq!(suite.codes(), "XFAIL FAIL XPASS", "{format:?}");
    }
}

#[needs("lit23", "googletest", "ctest")]
#[test]
fn a_known_hang_is_expected_and_another_is_not() {
    std::thread::scope(|scope| {
        for format in [Lines, PythonConfig, Cases, CTest] {
            let suite = Suite::new(format, &[("a", "sleep 300"), ("b", "sleep 300")]);
            let rule =
                |test, pattern| suite.rule(test, &format!("xfail = true\ntimeout = 1\nfails-with = '{pattern}'"));
            suite.dir.write("rules.toml", rule("a", "Reached timeout") + &rule("b", "wrong rounding"));
            scope.spawn(move || {
                suite.rlit(&[RULES]).exits(1);
                assert_eq!(suite.codes(), "XFAIL TIMEOUT", "{format:?}");
            });
        }
    });
}

#[test]
fn fails_with_narrows_its_own_rule_alone_and_a_bad_one_is_refused() {
    let suite = Suite::new(Lines, &[("a", "false")]);
    let narrow = suite.rule("a", "xfail = true\nfails-with = 'another fault'");
    for (rules, flag, code) in [
        (narrow.clone(), "-v", "FAIL"),
        (narrow.clone(), "--xfail=a.test", "XFAIL"),
        (narrow.clone() + &suite.rule("a", "xfail = true"), "-v", "XFAIL"),
        (narrow + &suite.rule("a", "xfail = true\nfails-with = 'Exit Code: 1$'"), "-v", "XFAIL"),
        (suite.rule("a", "xfail = 'absent'\nfails-with = 'Exit'"), "-v", "FAIL"),
        (suite.rule("a", "xfail = true\nfails-with = 'Exit'"), "--xfail-not=a.test", "FAIL"),
    ] {
        suite.dir.write("rules.toml", rules);
        suite.rlit(&[RULES, flag]).gives("a.test", code);
    }
    for (keys, complaint) in [
        ("fails-with = 'x'", "rules.toml:3:14: fails-with narrows the rule's xfail, and it has none"),
        ("fails-with = '('\nxfail = true", "rules.toml:3:14: regex parse error"),
        ("fails-with = 'x*'\nxfail = true", "narrows nothing"),
    ] {
        suite.dir.write("rules.toml", suite.rule("a", keys));
        suite.rlit(&[RULES]).exits(2).says(complaint);
    }
}

#[needs("lit23", "googletest", "ctest")]
#[test]
fn tests_with_one_lock_never_run_at_once_and_others_do() {
    let alone = "mkdir $ROOT/held && sleep 0.1 && rmdir $ROOT/held";
    for format in FORMATS {
        let suite = Suite::new(format, &[("a", alone), ("b", alone), ("c", alone)]);
        suite.dir.write("rules.toml", suite.rule("*", "lock = 'port'") + &suite.rule("a", "lock = ['port', 'disk']"));
        suite.rlit(&[RULES, "-j4"]).exits(0);
        suite.rlit(&[RULES, "--explain"]).says("the lock disk, the lock port\n");
    }
    let meets = |own, other| format!("touch $ROOT/{own}; {}", wait_for(other));
    let suite = Suite::new(Lines, &[("a", &meets("x", "y")), ("b", &meets("y", "x"))]);
    suite.dir.write("rules.toml", suite.rule("a", "lock = 'port'") + &suite.rule("b", "lock = 'disk'"));
    suite.rlit(&[RULES, "-j2", "--timeout=60"]).exits(0);
}
