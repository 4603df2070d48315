//! A search clears what its tests create, and nothing that the user does meanwhile.

use super::*;
use crate::support::Running;

#[needs("ctest")]
#[test]
fn files_that_the_user_saves_during_a_trial_are_left_alone() {
    for (kind, flag) in [(Kind::Files, "--bisect"), (Kind::Files, "--replay"), (Kind::Entries, "--bisect")] {
        let litter = "mkdir -p made; touch made/own x.draft; mv x.draft renamed; [ ! -e old ] || mv old older";
        let pause = wait_until("[ -e $STATE/saved ]");
        let test = format!("[ -e $STATE/in-ci ] || {{ {litter}; touch $STATE/began; {pause}; }}; false");
        let dir = suite(kind, false, &[("a", test)]);
        record(&dir, |args| dir.rlit(args), &[]);
        dir.write("old", "mine");
        let running = Running::start(dir.command(&[".", flag, "../ci.json"]));
        crate::support::wait_until("the test runs", || dir.path("../state/began").exists());
        let saved = ["notes.txt", "new/b.txt", "Output/notes.txt", "made/notes.txt", "../state/saved"];
        saved.iter().for_each(|name| _ = dir.write(name, "mine"));
        running.finish().exits(1);
        for name in saved.into_iter().chain(["older"]) {
            assert!(dir.path(name).exists() && dir.read(name) == "mine", "{name}, {kind:?} {flag}");
        }
        for name in ["made/own", "renamed"] {
            let was_moved = dir.path(&format!("Output/left-behind/{name}")).exists();
            assert_eq!(was_moved, cfg!(target_os = "linux"), "{name}, {kind:?} {flag}");
        }
    }
}

#[test]
fn a_test_that_cannot_be_observed_gets_its_own_verdict() {
    // Only one observer can watch a process, so this run warns if the replay is watching it.
    let inner = format!("{} --cache=$STATE/cache $STATE/inner 2>&1", crate::support::RLIT);
    let test = format!("[ ! -e $STATE/in-ci ] && ! {inner} | grep 'already observes'");
    let dir = suite(Kind::Files, false, &[("a", test)]);
    dir.write("../state/inner/lit.cfg.toml", crate::support::CONFIG).write("../state/inner/b.test", "RUN: true\n");
    record(&dir, |args| dir.rlit(args), &[]);
    dir.rlit(&[".", "--replay", "../ci.json", "-v"]).exits(0);
}
