//! `--replay` and `--seed`.

use super::*;
use crate::support::fake_hip::FakeHip;

#[needs("ctest", "googletest")]
#[test]
fn a_failure_runs_after_the_same_tests_and_no_later_one() {
    for kind in KINDS {
        let log = |name: &str| format!("echo {name} >> $STATE/log");
        let victim = format!("{}; ! rm $STATE/harm", log("c"));
        let tests = [("a", log("a") + "; touch $STATE/harm"), ("b", log("b")), ("c", victim), ("d", log("d"))];
        let dir = suite(kind, false, &tests);
        record(&dir, |args| dir.rlit(args), &["-j1"]);
        dir.write("../state/log", "");
        let answer = dir.rlit(&[".", "--replay", "../ci.json", "-j8", "--retries=2", "-o", "../out.json"]);
        answer
            .exits(1)
            .says("had 2 tests before it and 0 beside it")
            .says("It failed again")
            .never_says("Not the same");
        assert_eq!(dir.read("../state/log"), "a\nb\nc\n", "{kind:?}");
        assert_eq!(Vec::from_iter(results(&dir, "../out.json").keys()), ["c"]);
    }
}

#[needs("ctest", "googletest")]
#[test]
fn tests_overlap_again_with_one_worker() {
    for kind in KINDS {
        let dir = suite(kind, false, &[("a", harms_beside("a")), ("b", fails_beside(&["a"]))]);
        record(&dir, |args| dir.rlit(args), &["-j2"]);
        dir.rlit(&[".", "--replay", "../ci.json", "-j1", "--stress=20"])
            .exits(1)
            .says("0 tests before it and 1 beside");
    }
}

#[test]
fn a_slow_build_does_not_keep_tests_from_meeting_on_their_cards() {
    let dir = Dir::suite("timeout = 60\n[backends.hip]");
    let meets = |own: &str, other: &str| format!("touch {own}; {}", wait_until(&format!("[ -e {other} ]")));
    dir.write("a.sh", meets("a", "b")).write("a.test", "RUN: sh %S/build.sh\nRUN: %{run} sh %S/a.sh\n");
    dir.write("b.sh", format!("test -e built || exit 0\n{}; exit 1", meets("b", "a"))).write("build.sh", "");
    dir.write("b.test", "RUN: %{run} sh %S/b.sh\n").write("built", "");
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    record(&dir, |args| hip.rlit(args), &["-j2"]);
    ["a", "b", "built"].iter().for_each(|file| std::fs::remove_file(dir.path(file)).unwrap());
    dir.write("build.sh", "sleep 1.5; touch built");
    hip.rlit(&[".", "--replay", "../ci.json"]).exits(1).says("It failed again, in run 1");
}

#[needs("googletest")]
#[test]
fn cases_share_a_process_again_and_only_those_that_did() {
    let tests = [("a1", "export HARM"), ("a2", "true"), ("a3", "test -z \"$HARM\"")];
    let dir = suite(Kind::Cases, false, &tests);
    record(&dir, |args| dir.rlit(args), &["-j1"]);
    dir.rlit(&[".", "--replay", "../ci.json", "-j3"]).exits(1);
    dir.rlit(&[".", "--replay", "../ci.json", "--only-with", "a-test/all/a2"]).exits(2).says("no such test");
    let name = results(&dir, "../ci.json")["a2"]["name"].as_str().unwrap().to_owned();
    dir.rlit(&[".", "--replay", "../ci.json", "--only-with", &name]).exits(0).says("It did not fail in 1 run.");

    let mut file = dir.json("../ci.json");
    file["tests"].as_array_mut().unwrap().iter_mut().zip([1, 0, 0]).for_each(|(test, it)| test["worker"] = it.into());
    dir.write("../apart.json", file.to_string());
    dir.rlit(&[".", "--replay", "../apart.json"]).exits(0);
}

#[test]
fn a_rerun_alone_and_what_it_taught_do_not_hide_a_shortage() {
    let hog = "hold 6G @$STATE/looked > $STATE/held; rm $STATE/looked $STATE/held";
    let wait = wait_until("[ -s $STATE/held ] || [ -e $STATE/in-ci -a -e $STATE/tried ]");
    // The shortage must last until rlit has read the card, or it would be no excuse.
    let measured = "HOLD_ON=none hold 0 measured";
    let victim = format!("{wait}; hold 6G 0; status=$?; {measured}; touch $STATE/looked $STATE/tried; exit $status");
    let dir = suite(Kind::Files, true, &[("a", hog.into()), ("b", victim)]);
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    dir.write("../state/in-ci", "");
    hip.rlit(&[".", "-j2", "-o", "../ci.json"]).gives("b.test [hip:gfx90a]", "FLAKYPASS");
    ["in-ci", "looked"].iter().for_each(|file| std::fs::remove_file(dir.path(&format!("../state/{file}"))).unwrap());
    let history = dir.read(".rlit_history.json");
    hip.rlit(&[".", "--replay", "../ci.json", "-v"])
        .exits(1)
        .gives("b.test [hip:gfx90a]", "FAIL")
        .says("out of memory");
    assert_eq!(dir.read(".rlit_history.json"), history);
}

#[test]
fn another_machine_gets_the_same_cards_and_is_told_what_differs() {
    let on_card = |name: &str, command: String| format!("hold 1M 0 > $STATE/{name}.card; {command}");
    let tests = [("a", on_card("a", harms_beside("a"))), ("b", on_card("b", fails_beside(&["a"])))];
    let dir = suite(Kind::Files, true, &tests);
    let hip = FakeHip::new(&dir, &["gfx90a:8G"; 2]);
    record(&dir, |args| hip.rlit(args), &["-j2"]);
    let mut file = dir.json("../ci.json");
    file["tests"].as_array_mut().unwrap().iter_mut().for_each(|test| test["lease"]["devices"][0] = "hip:1".into());
    dir.write("../one-card.json", file.to_string());
    hip.rlit(&[".", "--replay", "../one-card.json"]).never_says("hip:1 was");
    assert_eq!(["a", "b"].map(|it| dir.read(&format!("../state/{it}.card"))), ["holding 1M on card 1\n"; 2]);

    let hip = FakeHip::new(&dir, &["gfx1100:16G"]);
    let answer = hip.rlit(&[".", "--replay", "../ci.json", "--stress=20"]);
    answer.gives("b.test [hip:gfx1100]", "FAIL").says("(gfx90a, 8 GiB); its tests run on hip:0").says("were two cards");
    answer.says("this machine lacks its target");
    std::fs::remove_file(dir.path("a.test")).unwrap();
    hip.rlit(&[".", "--replay", "../ci.json"]).exits(0).says("cannot run here: s :: a.test [hip:gfx90a]");
    hip.rlit(&[".", "--replay", "../ci.json", "--device=none"]).exits(1).says("It could not be run again");
}

#[needs("ctest")]
#[test]
fn tests_that_can_no_longer_overlap_still_run_and_are_named() {
    let dir = suite(Kind::Entries, false, &[("a", harms_beside("a")), ("b", fails_beside(&["a"]))]);
    record(&dir, |args| dir.rlit(args), &["-j2"]);
    let file = dir.read("CTestTestfile.cmake") + "set_tests_properties(a b PROPERTIES RESOURCE_LOCK one)\n";
    dir.write("CTestTestfile.cmake", file);
    dir.rlit(&[".", "--replay", "../ci.json", "--stress=1"]).exits(0).says("never overlapped with it: ctest :: a");
}

#[test]
fn files_that_cannot_be_replayed_say_so() {
    let dir = suite(Kind::Files, false, &[("a", "true"), ("b", "false")]);
    dir.rlit(&[".", "--replay", "none.json"]).exits(2).says("cannot read the results file none.json");
    dir.rlit(&["a.test", "-o", "../green.json"]).exits(0);
    dir.rlit(&[".", "--replay", "../green.json"]).exits(0).says("has no failure");
    record(&dir, |args| dir.rlit(args), &["--report-failures-only"]);
    dir.rlit(&["--replay", "../ci.json"]).exits(1).says("lacks the tests that passed");
    dir.rlit(&["a.test", "--replay", "../ci.json"]).exits(1).gives("b.test", "UNRESOLVED");
    dir.rlit(&[".", "--replay", "../ci.json", "--filter=a.test"]).exits(2).says("the filters leave none");
    dir.rlit(&[".", "--bisect", "../ci.json", "-o", "../ci.json"]).exits(2).says("would write over");
}

#[test]
fn a_random_order_is_printed_recorded_and_repeated_by_its_seed() {
    let names = ["a", "b", "c", "d", "e", "f", "g", "h"];
    let dir = suite(Kind::Files, false, &names.map(|name| (name, format!("echo {name} >> $STATE/log"))));
    let order = |flags: &[&str]| {
        dir.write("../state/log", "");
        let answer = dir.rlit(&[&[".", "-j1", "-o", "../out.json"], flags].concat());
        let seed = dir.json("../out.json")["rlit"]["run"]["seed"].to_string();
        answer.says(&format!("--seed {seed}"));
        (seed, dir.read("../state/log"))
    };
    let first = order(&["--order=random"]);
    assert_eq!(order(&["--seed", &first.0]), first);
    assert_ne!(order(&["--seed=1"]).1, order(&["--seed=2"]).1);
}
