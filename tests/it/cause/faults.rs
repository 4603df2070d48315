//! A device fault has one culprit, and the tests that it takes down pass.

use super::*;
use crate::support::fake_hip::FakeHip;
use crate::support::setting;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Fault {
    /// Every process on the card is aborted.
    Crash,
    /// The card serves nobody while the culprit runs.
    Hang,
    /// Every process on every card is aborted, and the driver is locked for a moment.
    Reset,
}

/// Runs a suite in which the test `c` causes `fault` each time that it runs, and checks every verdict.
/// Returns how many other tests it took down.
fn inject(kind: Kind, fault: Fault, seed: u64) -> usize {
    let mut random = fastrand::Rng::with_seed(seed);
    let (cards, bystanders) = (random.usize(1..=2), random.usize(2..=4));
    let names: Vec<_> = ["a", "b", "d", "e"].into_iter().take(bystanders).collect();
    // The first time, the culprit waits until the others are on their cards, and they stay until it has struck.
    let all_there = Vec::from_iter(names.iter().map(|name| format!("[ -s $STATE/{name} ]"))).join(" && ");
    let strike = match fault {
        Fault::Crash => "hold 1M 0 crash; status=$?; touch $STATE/struck; exit $status",
        Fault::Hang => "hold 1M 0 > $STATE/card; echo $$ > $STATE/hung; touch $STATE/struck; sleep 600",
        Fault::Reset => {
            "(sleep 0.1; echo 2 > $STATE/r; mv $STATE/r $STATE/../fake-hip/reset; touch $STATE/struck) & hold 1M 60"
        }
    };
    let bystander = |name: &str| {
        let on_hung_card =
            format!("cmp -s $STATE/card $STATE/{name} && ps -o stat= -p $(cat $STATE/hung) | grep -qv Z");
        let hang =
            if fault == Fault::Hang { format!("; if {on_hung_card}; then sleep 600; fi") } else { String::new() };
        format!("hold 1M @$STATE/struck > $STATE/{name} || exit 1{hang}")
    };
    let mut tests: Vec<_> = names.iter().map(|name| (name.to_string(), bystander(name))).collect();
    tests.push((
        "c".into(),
        format!("{}; {strike}", wait_until(&format!("[ -e $STATE/struck ] || {{ {all_there}; }}"))),
    ));
    // Cases come after each of those in its program.
    let later = tests.iter().map(|(name, _)| (format!("{name}2"), "hold 1M 0".to_owned()));
    tests.extend(Vec::from_iter(later.filter(|_| kind == Kind::Cases)));
    let dir = suite(kind, true, &Vec::from_iter(tests.iter().map(|(name, command)| (&**name, command))));
    let hip = FakeHip::new(&dir, &vec!["gfx90a:64G"; cards]);
    let timeout = if fault == Fault::Hang { "--timeout=5" } else { "--timeout=100" };
    let answer = hip.rlit(&[".", "-j16", "-v", timeout, &format!("--seed={seed}"), "-o", "../out.json"]);

    let context = format!("{kind:?}, {fault:?}, seed {seed}:\n{}", answer.text());
    let mut results = results(&dir, "../out.json");
    assert_eq!(results.len(), tests.len(), "{context}");
    let culprit = results.remove("c").unwrap();
    assert_eq!(culprit["code"], if fault == Fault::Hang { "TIMEOUT" } else { "FAIL" }, "{context}");
    results.retain(|_, test| test["code"] != "PASS");
    for (name, test) in &results {
        assert_eq!(test["code"], "FLAKYPASS", "{name}, {context}");
        // A later case can only have met the reset that followed the fault.
        assert!(culprits(test) == ["c"] || (name.ends_with('2') && fault == Fault::Reset), "{name}, {context}");
        assert_ne!(test["attempts"][0]["code"], "PASS", "{name}, {context}");
    }
    results.len()
}

#[needs("ctest", "googletest")]
#[test]
fn a_crash_has_one_culprit() {
    KINDS.into_iter().for_each(|kind| _ = inject(kind, Fault::Crash, 1));
}

#[needs("googletest")]
#[test]
fn a_case_that_starts_during_a_reset_is_run_again() {
    let resets = "echo 2 > $STATE/r; mv $STATE/r $STATE/../fake-hip/reset; hold 1M 0";
    // The first case's process outlives it, so the next ones run while rlit is still waiting for the driver.
    let dir = suite(Kind::Cases, true, &[("a1", resets), ("a2", "hold 1M 0"), ("a3", "hold 1M 0")]);
    let answer = FakeHip::new(&dir, &["gfx90a:8G"]).rlit(&[".", "-j1", "-v", "-o", "../out.json"]);
    let failed = results(&dir, "../out.json").into_iter().filter(|(_, test)| test["code"] == "FAIL");
    assert_eq!(Vec::from_iter(failed.map(|(name, _)| name)), ["a1"], "{}", answer.text());
}

#[needs("ctest", "googletest")]
#[test]
fn a_hang_has_one_culprit() {
    std::thread::scope(|scope| {
        KINDS.into_iter().for_each(|kind| _ = scope.spawn(move || inject(kind, Fault::Hang, 1)))
    });
}

#[needs("ctest", "googletest")]
#[test]
fn a_reset_has_one_culprit() {
    KINDS.into_iter().for_each(|kind| _ = inject(kind, Fault::Reset, 1));
}

/// `RLIT_TEST_FAULTS=1000` injects that many, from the seed `RLIT_TEST_SEED`. Hangs take long, so they are rarer.
#[needs("ctest", "googletest")]
#[test]
fn no_innocent_test_fails_over_many_faults() {
    let (first, faults) = (setting("RLIT_TEST_SEED", 2), setting("RLIT_TEST_FAULTS", 6));
    let taken_down = |seed: u64| {
        let fault = match seed % 20 {
            0 => Fault::Hang,
            1..=4 => Fault::Reset,
            _ => Fault::Crash,
        };
        inject(KINDS[seed as usize % 3], fault, seed)
    };
    let taken_down: usize = (first..first + faults).map(taken_down).sum();
    println!("{faults} faults took down {taken_down} innocent tests");
    assert!(taken_down > 0);
}
