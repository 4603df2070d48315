//! `last`, and the files of failed attempts.

use super::*;
use crate::support::Running;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

/// Everything in the store, which must be for its owner alone.
fn stored(dir: &Dir) -> Vec<PathBuf> {
    let all = walkdir::WalkDir::new(dir.path("../state/rlit")).sort_by_file_name().into_iter().map(Result::unwrap);
    let check = |entry: &walkdir::DirEntry| {
        assert_eq!(entry.path().metadata().unwrap().permissions().mode() & 0o77, 0, "{entry:?}")
    };
    all.inspect(check).map(walkdir::DirEntry::into_path).collect()
}

/// The contents of the kept files with this name, in the order of their attempts.
fn kept(dir: &Dir, name: &str) -> Vec<String> {
    stored(dir).iter().filter(|path| path.ends_with(name)).map(|path| std::fs::read_to_string(path).unwrap()).collect()
}

/// A test that writes its run's number to `out.txt` where it starts, and fails in the runs that `failing` lists.
fn failing_in(failing: &str) -> String {
    let folder = "case $PWD in */work) ;; *) cd $ROOT;; esac";
    format!("{}; {folder}; echo run $n | tee out.txt; case ' {failing} ' in *\" $n \"*) exit 1; esac", count_runs("a"))
}

#[needs("lit23", "googletest", "ctest")]
#[test]
fn a_rare_failure_of_a_plain_run_can_be_read_and_looked_into() {
    for format in FORMATS {
        let suite = Suite::new(format, &[("a", &failing_in("1 2 9")), ("b", "true")]);
        suite.rlit(&[]).exits(1);
        suite.dir.rlit(&["--merge", "last", "-v"]).exits(1).says("run 1\n").says("Files of failed attempts:\n");
        assert_eq!(
            (suite.codes().as_str(), kept(&suite.dir, "out.txt")),
            ("FAIL PASS", vec!["run 1\n".into()]),
            "{format:?}"
        );
        assert!(kept(&suite.dir, "rlit.log")[0].contains("run 1\n"));
        if format == Shards {
            continue;
        }
        // Neither is given a path, and neither takes the place of the run.
        let again = |flag| Answer::of(suite.dir.command(&[flag, "last"]).env("RLIT_PYTHON", need_lit(23)));
        again("--replay").exits(1).says("It failed again");
        again("--bisect").says("It fails at random, alone: 1 of 20").says("run 1: trying it alone");
        suite.rlit(&["--compare=last", "--timings=last"]).exits(0).says(&format!("{}: FAIL -> PASS", suite.name("a")));
        assert_eq!(suite.codes(), "PASS PASS");
    }
}

#[test]
fn a_search_goes_on_for_a_failure_that_shows_one_time_in_fifty() {
    let suite = Suite::new(Lines, &[("a", &failing_in("1 51"))]);
    suite.rlit(&[]).exits(1);
    suite.rlit(&["--bisect=last"]).exits(1).says("It fails at random, alone: 1 of 49 runs (2%)");
}

#[needs("lit23", "googletest", "ctest")]
#[test]
fn the_files_of_each_failed_attempt_are_kept_before_the_next_starts() {
    for format in FORMATS {
        let suite = Suite::new(format, &[("a", &failing_in("1 2"))]);
        suite.rlit(&["--retries=3"]).exits(0);
        assert_eq!(kept(&suite.dir, "out.txt"), ["run 1\n", "run 2\n"], "{format:?}");

        let suite = Suite::new(format, &[("a", &failing_in("3 5"))]);
        suite.rlit(&["--stress=30", "--max-failures=1"]).exits(1);
        assert_eq!((suite.runs_of("a"), kept(&suite.dir, "out.txt")), (3, vec!["run 3\n".into()]), "{format:?}");
    }
}

#[test]
fn scratch_files_are_kept_within_limits_and_those_of_other_tests_are_not() {
    let dir = Dir::suite("");
    dir.write("a.test", "RUN: mkdir -p %t.dir && echo own > %t.dir/f && truncate -s 1G %t.big\nRUN: false\n");
    dir.write("b.test", "RUN: echo other > %t\n").write("c.test", "XFAIL: *\nRUN: echo known > %t; false\n");
    dir.rlit(&["--stress=12", "-v", "."]).exits(1).says("-a.test (").never_says("-c.test");
    assert!(kept(&dir, "rlit.log")[0].contains("not kept: 1 file"));
    assert_eq!(kept(&dir, "a.test.tmp.dir/f"), ["own\n"; 10]);
    assert_eq!([kept(&dir, "a.test.tmp.big"), kept(&dir, "b.test.tmp"), kept(&dir, "c.test.tmp")].concat(), [""; 0]);
}

#[test]
fn what_is_kept_equals_the_results_file_but_for_the_logs_of_untroubled_tests() {
    let dir = Dir::suite("[[rule]]\ntests = 'pass 1*'\nlabels = 'quick'");
    for number in 0..300 {
        dir.write(&format!("un/{number}.test"), format!("REQUIRES: absent-{number}\nRUN: true\n"));
    }
    for name in ["pass 1", "pass é", "left out", "x :: y"] {
        dir.write(&format!("{name}.test"), "RUN: echo not-kept\n");
    }
    dir.write("fail.test", "RUN: echo kept; false\n").write("xfail.test", "XFAIL: *\nRUN: false\n");
    dir.rlit(&["--filter-out=left", "-o", "../own.json", "."]).exits(1);
    let merged = |file| {
        dir.rlit(&["--merge", file, "-o", "../merged.json"]).exits(1);
        let mut results = dir.json("../merged.json");
        for test in results["tests"].as_array_mut().unwrap() {
            test["job"].take();
            (test["code"] != "FAIL").then(|| test["output"].take());
            for time in ["started", "elapsed"] {
                test[time] = ((test[time].as_f64().unwrap() * 1e3).round() as u64).into();
            }
        }
        [results["tests"].take(), results["rlit"]["excluded"].take(), results["rlit"]["suites"].take()]
    };
    assert_eq!(merged("../own.json"), merged("last"));
    assert!(!dir.read("../merged.json").contains("not-kept"));
}

#[test]
fn last_is_the_last_run_of_these_tests_or_from_this_folder() {
    let dir = Dir::new();
    dir.rlit(&["--merge", "last"]).exits(2).says("no run from this folder, or of these tests, has been kept");
    for (suite, line) in [("one", "test ${param:fails:-no} = no"), ("two", "true")] {
        dir.write(
            &format!("{suite}/lit.cfg.toml"),
            format!("name = '{suite}'\nsuffixes = ['.test']\n[substitutions]\n'%line' = '{line}'\n"),
        );
        dir.write(&format!("{suite}/a.test"), "RUN: %line\n");
    }
    dir.rlit(&["one", "-Dfails=yes"]).exits(1);
    dir.rlit(&["two"]).exits(0);
    dir.rlit(&["--merge", "last", "-a"]).exits(0).says("PASS: two");
    dir.rlit(&["one", "--replay=last"]).exits(1).says("as in that run: --param=fails=yes");
    Answer::of(dir.command(&["--replay=last"]).current_dir(dir.path("one"))).exits(1).says("It failed again");
    dir.rlit(&["two", "--emit-matrix=github", "--timings=last"]).exits(2).says("depends on this machine");

    // A run that could not start must not leave the one before it to stand for it.
    dir.write("two/lit.cfg.toml", "name =");
    dir.rlit(&["two"]).exits(2);
    dir.rlit(&["--merge", "last"]).exits(1).says("it ended in error");
}

#[test]
fn runs_at_once_leave_one_whole_result_and_a_torn_one_is_refused() {
    let suite = Suite::new(Lines, &[("a", "seq $LINES; false")]);
    let start = |lines| Running::start(suite.command(&[&format!("--env=LINES={lines}")]));
    [900, 1, 500, 30, 700, 2].map(start).into_iter().for_each(|run| _ = run.finish().exits(1));
    assert_eq!((suite.codes().as_str(), kept(&suite.dir, "rlit.log").len()), ("FAIL", 6));
    let file = stored(&suite.dir).into_iter().find(|path| path.to_string_lossy().contains("/results-")).unwrap();
    let whole = std::fs::read(&file).unwrap();
    std::fs::write(&file, &whole[..whole.iter().position(|byte| *byte == 0xff).unwrap() + 50]).unwrap();
    suite.dir.rlit(&["--merge", "last"]).exits(2).says("not kept whole");
}

#[test]
fn the_oldest_entries_go_and_a_home_that_cannot_be_written_is_done_without() {
    let suite = Suite::new(Lines, &[("a", "false")]);
    suite.dir.write("../state/rlit/notes", "the user's");
    for number in 0..120 {
        suite.dir.write(&format!("../state/rlit/failures-{number}/log"), "");
    }
    suite.rlit(&[]).exits(1);
    assert_eq!(suite.dir.path("../state/rlit").read_dir().unwrap().count(), 101);
    assert_eq!((suite.codes().as_str(), suite.dir.read("../state/rlit/notes").as_str()), ("FAIL", "the user's"));

    let homeless = |args: &[&str]| {
        let mut command = suite.dir.command(args);
        Answer::of(command.env_remove("XDG_STATE_HOME").env("HOME", "/dev/null").env("TMPDIR", suite.dir.path("..")))
    };
    homeless(&["."]).exits(1).never_says("warning");
    homeless(&["--merge", "last"]).exits(1).says("a.test");
}

#[test]
fn results_kept_in_version_1_open_whole() {
    let dir = Dir::new();
    let sample = include_bytes!("../../fixtures/last/v1");
    let here = format!(r#""folder":{}"#, serde_json::json!(dir.root()));
    let origin = regex::bytes::Regex::new(r#""folder":"/suite""#).unwrap();
    dir.write("../state/rlit/results-sample", origin.replace(sample, regex::bytes::NoExpand(here.as_bytes())));
    let merged = dir.rlit(&["--merge", "last", "-v", "-o", "all.json"]);
    merged.exits(1).says("| wrong sum").says("Missing required feature(s): nothing");
    let results = dir.json("all.json");
    let shown = |test: &serde_json::Value| format!("{} {}", test["name"], test["code"]).replace('"', "");
    let mut codes = Vec::from_iter(results["tests"].as_array().unwrap().iter().map(shown));
    codes.sort();
    assert_eq!(codes, ["s :: a.test PASS", "s :: b.test PASS", "s :: c.test FAIL", "s :: d.test UNSUPPORTED"]);
}
