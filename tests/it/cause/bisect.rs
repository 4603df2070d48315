//! `--bisect` through the real binary. The search itself is tested in `src/cause/search.rs`.

use super::*;
use crate::support::fake_hip::FakeHip;
use crate::support::setting;

const BISECT: [&str; 5] = [".", "--bisect", "../ci.json", "-o", "../out.json"];

/// Runs the command that `--bisect` printed.
fn run_printed(mut shell: std::process::Command, bisected: &Answer) -> Answer {
    let command = bisected.stdout.split("To see it fail:\n").nth(1).and_then(|rest| rest.lines().next());
    let command = command.unwrap_or_else(|| panic!("no command in:\n{}", bisected.text()));
    Answer::of(shell.args(["-c", &command.replacen("rlit", crate::support::RLIT, 1)]))
}

#[needs("ctest", "googletest")]
#[test]
fn a_test_that_ran_before_is_named_with_a_command_that_shows_it() {
    for kind in KINDS {
        let tests =
            [("a", "true"), ("b", "touch $STATE/harm"), ("c", "true"), ("d", "true"), ("e", "! rm $STATE/harm")];
        let dir = suite(kind, false, &tests);
        record(&dir, |args| dir.rlit(args), &["-j1"]);
        let answer = dir.rlit(&BISECT);
        answer.exits(1).says("only with others: in 10 of 10 runs").says("(before it)");
        assert_eq!(culprits(&results(&dir, "../out.json")["e"]), ["b"], "{kind:?}");
        run_printed(dir.program("sh"), &answer).exits(1).says("had 1 test before it");
    }
}

#[needs("googletest")]
#[test]
fn a_case_of_the_same_process_is_named() {
    let tests = [("a1", "true"), ("a2", "export HARM"), ("a3", "true"), ("a4", "test -z \"$HARM\""), ("a5", "true")];
    let dir = suite(Kind::Cases, true, &tests);
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    record(&dir, |args| hip.rlit(args), &["-j1"]);
    let answer = hip.rlit(&BISECT);
    answer.says("(before it, in the same process, on hip:0)");
    assert_eq!(culprits(&results(&dir, "../out.json")["a4"]), ["a2"]);
    run_printed(hip.program("sh"), &answer).exits(1);
}

#[test]
fn a_test_beside_it_on_another_card_is_named() {
    let bystander = meet("[ -e $STATE/looked ]", 0.0);
    let tests = [("a", harms_beside("a")), ("b", bystander), ("c", fails_beside(&["a"]))];
    let dir = suite(Kind::Files, true, &tests);
    let hip = FakeHip::new(&dir, &["gfx90a:8G"; 3]);
    record(&dir, |args| hip.rlit(args), &["-j3"]);
    hip.rlit(&BISECT).says("a.test [hip:gfx90a] (beside it, on hip:");
    assert_eq!(culprits(&results(&dir, "../out.json")["c"]), ["a"]);
}

#[test]
fn a_test_that_fails_by_itself_or_no_longer_has_no_culprit() {
    let tests = [
        ("a", "true"),
        ("always", "false"),
        ("once", "[ ! -e $STATE/in-ci ]"),
        ("often", "echo >> $STATE/n; [ $(($(wc -l < $STATE/n) % 4)) != 1 ]"),
    ];
    let dir = suite(Kind::Files, false, &tests);
    record(&dir, |args| dir.rlit(args), &["-j1"]);
    let answer = dir.rlit(&BISECT);
    answer.says("It always fails, even alone: 20 of 20").says("It fails at random, alone: 5 of 20 runs (25%)");
    answer.says("Culprit not found: it passes alone, and passed 30 times").gives("once.test", "PASS");
    assert!(results(&dir, "../out.json").values().all(|test| culprits(test).is_empty()));
}

#[test]
fn files_that_a_culprit_leaves_behind_do_not_reach_the_next_trial() {
    for harm in ["$TMPDIR/harm", "Output/harm", "harm"] {
        let (culprit, victim) = (format!("touch {harm}"), format!("[ ! -e {harm} ]"));
        let tests = [("a", "true"), ("b", &culprit), ("c", "true"), ("d", &victim)];
        let dir = suite(Kind::Files, false, &tests);
        record(&dir, |args| dir.rlit(args), &["-j1"]);
        let _ = std::fs::remove_file(dir.path(harm));
        dir.write("Output/earlier", "");
        let answer = dir.rlit(&BISECT);
        assert_eq!(culprits(&results(&dir, "../out.json")["d"]), ["b"], "{}", answer.text());
        assert_eq!(dir.path("Output/left-behind/harm").exists(), harm == "harm");
        assert!(dir.path("Output/earlier").exists());
    }
}

#[test]
fn state_that_cannot_be_cleared_gives_no_culprit_until_a_setup_clears_it() {
    let tests = [("a", "touch $STATE/harm"), ("b", "true"), ("c", "[ ! -e $STATE/harm ]")];
    let dir = suite(Kind::Files, false, &tests);
    record(&dir, |args| dir.rlit(args), &["-j1"]);
    std::fs::remove_file(dir.path("../state/harm")).unwrap();
    dir.rlit(&BISECT).says("Culprit not found").says("leaves something behind");
    assert!(culprits(&results(&dir, "../out.json")["c"]).is_empty());
    dir.write("lit.cfg.toml", dir.read("lit.cfg.toml") + "setup = [\"rm -f ../state/harm\"]\n");
    dir.rlit(&BISECT);
    assert_eq!(culprits(&results(&dir, "../out.json")["c"]), ["a"]);
}

/// Plants one culprit or two, before or beside a test that then fails always or half of the time, as the bits of `seed`
/// say. Returns whether they were named, and how many runs it took. It panics if an innocent test is named.
fn bisect_generated(seed: u64) -> (bool, u64) {
    let (pair, beside, half) = (seed & 1 != 0, seed & 2 != 0, seed & 4 != 0);
    let mut random = fastrand::Rng::with_seed(seed);
    let victim = random.usize(100..200);
    let names: Vec<String> = (0..200).map(|number| format!("t{number:03}")).collect();
    let mut planted = random.choose_multiple(names[..victim].iter().map(String::as_str), 1 + usize::from(pair));
    planted.sort_unstable();
    let harmed = Vec::from_iter(planted.iter().map(|name| format!("[ -e $TMPDIR/{name} ]"))).join(" && ");
    let fails = if beside { fails_beside(&planted) } else { format!("! {{ {harmed}; }}") };
    let command = |name: &str| match planted.contains(&name) {
        true if beside => harms_beside(name),
        true => format!("touch $TMPDIR/{name}"),
        false if name == names[victim] && half => format!("{fails} || {LUCK}"),
        false if name == names[victim] => fails.clone(),
        false => ":".to_owned(),
    };
    let dir = suite(Kind::Files, false, &Vec::from_iter(names.iter().map(|name| (&**name, command(name)))));
    record(&dir, |args| dir.rlit(args), &[if beside { "-j4" } else { "-j1" }]);
    let answer = dir.rlit(&BISECT);
    let named = culprits(&results(&dir, "../out.json")[&names[victim]]);
    assert!(named.iter().all(|name| planted.contains(&&**name)), "seed {seed}, {planted:?}:\n{}", answer.text());
    let runs = answer.stdout.split("The search took ").nth(1).unwrap().split(' ').next().unwrap();
    (named.len() == planted.len(), runs.parse().unwrap())
}

/// `RLIT_TEST_BISECTS=500` runs that many suites, from the seed `RLIT_TEST_SEED`.
#[test]
fn planted_culprits_are_named_in_generated_suites() {
    let (first, suites) = (setting("RLIT_TEST_SEED", 4), setting("RLIT_TEST_BISECTS", 2));
    let outcomes: Vec<_> = (first..first + suites).map(bisect_generated).collect();
    let found = outcomes.iter().filter(|(found, _)| *found).count() as u64;
    let runs: Vec<_> = outcomes.iter().map(|(_, runs)| *runs).collect();
    println!("named in {found} of {suites} suites, in these numbers of runs: {runs:?}");
    assert!(found * 100 >= suites * 95, "named in {found} of {suites} suites");
}
