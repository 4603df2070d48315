//! Failures that are no test's own: a program's as it exits, and a teardown's.

use super::*;

const REPLAY: [&str; 3] = [".", "--replay", "../ci.json"];
const BISECT: [&str; 5] = [".", "--bisect", "../ci.json", "-o", "../out.json"];

fn only_culprits(dir: &Dir) -> Vec<String> {
    let results = results(dir, "../out.json");
    assert_eq!(results.len(), 1);
    results.values().flat_map(culprits).collect()
}

#[needs("googletest")]
#[test]
fn a_leak_at_exit_is_run_again_and_traced_to_its_case() {
    for (leaking, flags) in [("a2", &["-j1"][..]), ("a3", &["-j1"]), ("a1", &["-j1", "--no-gtest-sharding"])] {
        let tests = ["a1", "a2", "a3", "b1"].map(|name| (name, if name == leaking { "export LEAK" } else { "true" }));
        let dir = suite(Kind::Cases, false, &tests);
        record(&dir, |args| dir.rlit(args), flags);
        dir.rlit(&[&REPLAY[..], flags].concat()).exits(1).says("It failed again").gives("./a-test", "FAIL");
        dir.rlit(&[&REPLAY[..], flags, &["--filter=/a-test$"]].concat()).exits(1).gives("./a-test", "FAIL");
        dir.rlit(&[&BISECT[..], flags].concat()).exits(1);
        assert_eq!(only_culprits(&dir), [leaking]);

        dir.write("a-test.cases", "a1 true\na2 true\na3 true\n");
        dir.rlit(&[&REPLAY[..], flags].concat()).exits(0).gives("./a-test", "PASS");
    }
}

#[needs("googletest")]
#[test]
fn a_program_that_is_gone_is_not_taken_for_mended() {
    let dir = suite(Kind::Cases, false, &[("a1", "export LEAK"), ("b1", "true")]);
    record(&dir, |args| dir.rlit(args), &["-j1"]);
    std::fs::remove_file(dir.path("a-test")).unwrap();
    dir.rlit(&REPLAY).exits(1).gives("./a-test", "UNRESOLVED").says("none of the tests that led to it");
}

#[test]
fn a_teardown_is_run_again_and_blamed_on_a_test_only_if_one_is_at_fault() {
    for (teardown, expected) in [("not rm ../state/harm", &["b"][..]), ("false", &[])] {
        let tests = [("a", "true"), ("b", "touch $STATE/harm"), ("c", "true")];
        let dir = suite(Kind::Files, false, &tests);
        let config = dir.read("lit.cfg.toml");
        dir.write("lit.cfg.toml", format!("{config}teardown = [\"{teardown}\"]\n"));
        record(&dir, |args| dir.rlit(args), &["-j1"]);
        dir.rlit(&REPLAY).exits(1).says("(teardown) came after s :: c.test").says("It failed again");
        dir.rlit(&BISECT).exits(1);
        assert_eq!(only_culprits(&dir), expected);

        dir.write("lit.cfg.toml", format!("{config}teardown = [\"true\"]\n"));
        dir.rlit(&REPLAY).exits(0).says("It did not fail");
    }
}
