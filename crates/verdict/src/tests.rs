//! The verdict function against the rules of `docs/verdicts.md`.
//!
//! An attempt is written as its code and its circumstances, joined by `+`: `FAIL+oom+crowded`.

use super::*;

const CARD: Bytes = Bytes::gib(80);

#[derive(Clone, Debug)]
struct Step {
    text: String,
    attempt: Attempt,
    readings: Readings,
}

impl Step {
    fn new(text: &str) -> Step {
        let mut words = text.split('+');
        let mut attempt = Attempt::new(Verdict::from_code(words.next().unwrap(), "why".into()).unwrap(), "");
        let mut readings = Readings::default();
        let memory = |company| Some(Memory { card_size: CARD, company, peak: Some(Bytes::gib(1)) });
        for word in words.filter(|word| !word.is_empty()) {
            let facts = attempt.extra_mut();
            match word {
                "oom" => facts.symptoms.out_of_memory = true,
                "nodevice" => facts.symptoms.no_device = true,
                "fault" => facts.symptoms.device_fault = true,
                "tolerated" => facts.tolerated_failure = true,
                "unproven" => facts.unproven = Some("the wrapper started nothing".into()),
                "checker" => facts.checker_found_errors = true,
                "nogpu" => facts.lacked_device = Some("no GPU".into()),
                "mayfail" => facts.may_fail = true,
                "known" => facts.is_known_failure = true,
                "culprit" => facts.culprits = vec!["another".into()],
                "cut" => facts.cut_off = Some("stopped".into()),
                "updated" => facts.updated = true,
                "batch" => facts.sharing = Sharing::Shortcut,
                "race" => facts.sharing = Sharing::ShortcutWithRace,
                "apart" => facts.sharing = Sharing::OutOfOrder,
                "lost" => readings.card = Condition::Lost,
                "reset" => readings.card = Condition::WasReset,
                "hanging" => readings.card = Condition::Hanging,
                "alone" => readings.memory = memory(Company::Nobody),
                "idle" => readings.memory = memory(Company::Took(Bytes::ZERO)),
                "squeezed" => readings.memory = memory(Company::Squeezed),
                "roomy" => readings.memory = memory(Company::Took(Bytes::gib(1))),
                "crowded" => readings.memory = memory(Company::Took(Bytes::gib(70))),
                "only" => (readings.had_neighbours, readings.others_failed) = (true, Some(false)),
                "together" => (readings.had_neighbours, readings.others_failed) = (true, Some(true)),
                "blamed" => readings.has_culprit = Some(true),
                "stopped" => readings.last_chance = Some(LastChance::RunStopped),
                "nocard" => readings.last_chance = Some(LastChance::NoCard),
                other => panic!("{other}"),
            }
        }
        Step { text: text.to_owned(), attempt, readings }
    }

    fn has(&self, words: &[&str]) -> bool {
        self.text.split('+').any(|word| words.contains(&word))
    }

    /// Answers any question as the run loop would: a reset takes others down, and nobody else is to blame.
    fn take(&self, trial: Trial) -> Result<Ruling, Trial> {
        let (mut decision, mut readings) = (decide(trial, self.attempt.clone(), self.readings), self.readings);
        loop {
            match decision {
                Decision::Final(ruling) => return Ok(ruling),
                Decision::Again(trial) => return Err(trial),
                Decision::Ask(question, trial, attempt) => {
                    let before = match question {
                        Question::DidOthersFail { card_failed } => readings.others_failed.replace(card_failed),
                        Question::IsThereACulprit => readings.has_culprit.replace(false),
                    };
                    assert_eq!(before, None, "{question:?} was answered already");
                    decision = decide(trial, attempt, readings);
                }
            }
        }
    }
}

fn expected(words: &str) -> Expected {
    let has = |word| words.split(' ').any(|it| it == word);
    Expected {
        failure: has("xfail"),
        known_failure: has("narrowed"),
        stops_at_failure: has("first"),
        own_retries: has("allow").into(),
        asked_retries: has("retries").into(),
        rounds: has("stress").then_some(2),
        repeat: [
            ("until-fail", Repeat::UntilFail(3)),
            ("until-pass", Repeat::UntilPass(3)),
            ("after-timeout", Repeat::AfterTimeout(3)),
        ]
        .into_iter()
        .find_map(|(word, repeat)| has(word).then_some(repeat)),
        is_case: has("case"),
        skips_alone: has("skipper"),
        is_replay: has("replay"),
    }
}

/// Every way to pick one word from each list.
fn combinations(lists: &[&[&str]], separator: &str) -> Vec<String> {
    let extend = |all: Vec<String>, list: &&[&str]| {
        all.iter().flat_map(|start| list.iter().map(move |word| format!("{start}{separator}{word}"))).collect()
    };
    lists[1..].iter().fold(lists[0].iter().map(|word| word.to_string()).collect(), extend)
}

#[test]
fn these_attempts_give_these_verdicts() {
    for (asked, attempts, verdict) in [
        ("", "FAIL", "FAIL"),
        ("allow", "FAIL PASS", "FLAKYPASS"),
        ("allow", "FAIL+updated PASS", "FIXED"),
        ("allow", "FAIL FAIL", "FAIL"),
        ("allow", "TIMEOUT", "TIMEOUT"),
        ("retries", "TIMEOUT PASS", "FLAKYPASS"),
        ("retries", "UNRESOLVED", "UNRESOLVED"),
        ("retries", "FAIL SKIPPED", "FAIL"),
        ("retries", "FAIL FAIL+nogpu", "FAIL"),
        ("until-fail", "PASS PASS PASS", "PASS"),
        ("until-fail", "PASS FAIL", "FAIL"),
        ("until-fail allow", "FAIL", "FAIL"),
        ("until-fail", "PASS SKIPPED", "SKIPPED"),
        ("until-fail xfail", "FAIL PASS", "XPASS"),
        ("until-pass", "FAIL TIMEOUT PASS", "FLAKYPASS"),
        ("until-pass", "FAIL FAIL FAIL", "FAIL"),
        ("until-pass", "FAIL SKIPPED", "SKIPPED"),
        ("until-pass", "UNRESOLVED", "UNRESOLVED"),
        ("after-timeout", "TIMEOUT PASS", "FLAKYPASS"),
        ("after-timeout", "TIMEOUT FAIL", "FAIL"),
        ("after-timeout", "TIMEOUT TIMEOUT TIMEOUT", "TIMEOUT"),
        ("xfail", "FAIL", "XFAIL"),
        ("xfail retries", "PASS", "XPASS"),
        ("xfail", "TIMEOUT", "TIMEOUT"),
        ("xfail allow", "FAIL PASS", "FLAKYPASS"),
        ("xfail allow", "FAIL SKIPPED", "XFAIL"),
        ("", "FAIL+mayfail", "XFAIL"),
        ("", "PASS+mayfail", "PASS"),
        ("stress", "PASS PASS", "PASS"),
        ("stress retries", "FAIL PASS", "FAIL"),
        ("stress", "TIMEOUT SKIPPED", "TIMEOUT"),
        ("stress", "UNSUPPORTED", "UNSUPPORTED"),
        ("stress xfail", "FAIL FAIL", "XFAIL"),
        ("stress xfail", "PASS FAIL", "XPASS"),
        ("stress first", "FAIL", "FAIL"),
        ("stress first", "PASS TIMEOUT", "TIMEOUT"),
        ("stress first xfail", "FAIL FAIL", "XFAIL"),
        ("stress first xfail", "PASS", "XPASS"),
        // `fails-with`.
        ("narrowed", "FAIL+known", "XFAIL"),
        ("narrowed", "TIMEOUT+known", "XFAIL"),
        ("narrowed", "FAIL", "FAIL"),
        ("narrowed", "TIMEOUT", "TIMEOUT"),
        ("narrowed", "UNRESOLVED+known", "UNRESOLVED"),
        ("narrowed", "FAIL+known+checker", "FAIL"),
        ("narrowed", "TIMEOUT+known+unproven", "TIMEOUT"),
        ("narrowed retries", "PASS", "XPASS"),
        ("narrowed retries", "FAIL", "FAIL"),
        ("narrowed stress", "FAIL FAIL+known", "FAIL"),
        ("narrowed stress", "FAIL+known PASS", "XPASS"),
        ("narrowed", "FAIL+known+lost FAIL+known", "XFAIL"),
        ("narrowed", "FAIL+known+oom+crowded PASS+alone", "XPASS"),
        ("xfail", "TIMEOUT+known", "XFAIL"),
        // Evidence that the test ran.
        ("", "PASS+unproven", "UNRESOLVED"),
        ("xfail", "FAIL+unproven", "UNRESOLVED"),
        ("", "PASS+checker", "FAIL"),
        ("", "FAIL+nogpu", "UNSUPPORTED"),
        ("", "PASS+tolerated+lost FAIL+cut+nocard", "SKIPPED"),
        ("", "PASS+tolerated+reset PASS", "FLAKYPASS"),
        ("", "PASS+reset", "PASS"),
        // Memory.
        ("", "FAIL+oom+crowded PASS+alone", "FLAKYPASS"),
        ("", "FAIL+oom+crowded FAIL+oom+crowded", "FAIL"),
        ("", "FAIL+oom+crowded SKIPPED", "FAIL"),
        ("", "FAIL+oom+crowded FAIL+cut+stopped", "FAIL"),
        ("", "FAIL+crowded", "FAIL"),
        ("", "FAIL+oom+idle", "FAIL"),
        ("case", "FAIL+oom+idle", "FAIL"),
        ("xfail", "FAIL+oom+idle PASS+alone", "XPASS"),
        ("case", "PASS+oom+idle FAIL+alone", "FAIL"),
        ("", "SKIPPED+oom+idle FAIL+alone", "FAIL"),
        ("", "FAIL+oom+roomy PASS+alone", "FAIL"),
        ("case", "FAIL+oom+roomy PASS+alone", "FLAKYPASS"),
        ("", "PASS+oom+crowded PASS+alone", "PASS"),
        ("", "PASS+oom+crowded FAIL+alone", "FAIL"),
        ("", "PASS+oom+alone", "PASS"),
        ("", "FAIL+oom+squeezed FAIL+cut+nocard", "SKIPPED"),
        ("stress", "FAIL+oom+squeezed FAIL+cut+nocard", "FAIL"),
        ("stress", "FAIL+oom+crowded PASS PASS", "FLAKYPASS"),
        ("xfail", "FAIL+oom+crowded PASS+alone", "XPASS"),
        ("case", "SKIPPED+idle FAIL+alone", "FAIL"),
        ("case skipper", "SKIPPED+crowded", "SKIPPED"),
        ("replay", "FAIL+oom+crowded", "FAIL"),
        // Cards that fail.
        ("", "FAIL+fault+lost PASS", "FLAKYPASS"),
        ("", "FAIL+lost", "FAIL"),
        ("", "FAIL+fault+lost FAIL+fault+lost FAIL+fault+lost FAIL+fault+lost", "FAIL"),
        ("", "FAIL+fault+only", "FAIL"),
        ("", "FAIL+fault+together PASS+blamed", "FLAKYPASS"),
        ("", "FAIL+fault+together PASS", "FAIL"),
        ("", "TIMEOUT+hanging PASS", "FLAKYPASS"),
        ("", "FAIL+fault+together+culprit", "FAIL"),
        // Batches.
        ("", "FAIL+batch FAIL+apart", "FAIL"),
        ("", "FAIL+batch PASS+apart PASS+batch", "FAIL"),
        ("", "FAIL+batch PASS+apart FAIL+batch PASS", "PASS"),
        ("", "FAIL+batch PASS+apart FAIL+batch FAIL", "FAIL"),
        ("", "FAIL+batch PASS FAIL+batch", "PASS"),
        ("", "FAIL+batch PASS FAIL+batch+oom", "FAIL"),
        ("", "FAIL+batch PASS PASS+race", "PASS"),
        ("", "FAIL+batch SKIPPED FAIL+batch", "SKIPPED"),
        ("", "FAIL+batch PASS PASS+cut+stopped", "FAIL"),
        ("", "TIMEOUT+batch TIMEOUT+apart", "TIMEOUT"),
        ("xfail", "FAIL+batch PASS FAIL+batch", "XPASS"),
        ("retries", "FAIL+batch PASS+apart PASS+batch PASS", "FLAKYPASS"),
        ("stress", "FAIL+batch PASS+apart PASS+batch PASS+batch", "FAIL"),
    ] {
        let mut state = Err(Trial::new(expected(asked)));
        for word in attempts.split(' ') {
            state = Step::new(word).take(state.expect_err(&format!("{asked}: {attempts} ended before {word}")));
        }
        let ruling = state.unwrap_or_else(|_| panic!("{asked}: {attempts} wants another attempt"));
        assert_eq!(ruling.last.verdict.code(), verdict, "{asked}: {attempts}");
    }
}

/// The stated rules, put in terms of the words alone. Returns the one that `ruling` breaks.
fn broken_rule(asked: Expected, steps: &[&Step], ruling: &Ruling) -> Option<&'static str> {
    let (verdict, code) = (&ruling.last.verdict, ruling.last.verdict.code());
    let any = |holds: &dyn Fn(&Step) -> bool| steps.iter().any(|step| holds(step));
    let failed =
        |it: &Step| !it.has(&["cut"]) && it.has(&["FAIL", "TIMEOUT", "UNRESOLVED", "XPASS", "checker", "unproven"]);
    let is_forgiven = |it: &Step| {
        let is_plain = it.has(&["FAIL", "checker"]) && (it.has(&["checker"]) || !it.has(&["unproven"]));
        (is_plain && (asked.failure || it.has(&["mayfail"])))
            || (it.has(&["known"]) && it.has(&["FAIL", "TIMEOUT"]) && !it.has(&["unproven", "checker"]))
            || (it.has(&["nogpu"]) && it.has(&["FAIL", "UNRESOLVED"]) && !it.has(&["unproven", "checker"]))
    };
    let card_agrees = |it: &Step| {
        (it.has(&["oom"]) && it.has(&["crowded", "roomy", "squeezed"]))
            || (it.has(&["fault", "TIMEOUT"]) && it.has(&["together"]))
            || (it.has(&["fault", "nodevice", "TIMEOUT", "unproven"]) && it.has(&["lost", "reset", "hanging"]))
    };
    let may_retry = asked.rounds.is_none() && asked.own_retries + asked.asked_retries > 0;
    let batch_failures = steps.iter().filter(|it| it.has(&["batch"]) && (failed(it) || it.has(&["XFAIL"]))).count();
    let batch_is_cause = batch_failures > 1 || (batch_failures == 1 && any(&|it| it.has(&["race"])));
    let is_pass = ["PASS", "FLAKYPASS", "FIXED"].contains(&code);
    let is_hidden = |it: &Step| failed(it) && !is_forgiven(it) && !card_agrees(it) && !batch_is_cause;
    let (first, expects_failure) = (steps[0], asked.failure || asked.known_failure);
    let gives_grounds = failed(first) && (may_retry || first.has(&["batch"]))
        || first.has(&["oom", "fault", "nodevice", "lost", "reset", "TIMEOUT"])
        || (first.has(&["SKIPPED"]) && asked.is_case)
        || (first.has(&["XFAIL"]) && first.has(&["batch"]));
    let rules = [
        ("every attempt is kept", ruling.earlier.len() + 1 == steps.len()),
        (
            "a pass needs an attempt that proves it",
            !is_pass || any(&|it| it.has(&["PASS"]) && !it.has(&["unproven", "checker", "cut", "lost"])),
        ),
        (
            "a failure is lost only for a stated cause",
            verdict.is_failure() || !any(&is_hidden) || (may_retry && (is_pass || code == "XFAIL")),
        ),
        (
            "a pass after a failure is FLAKYPASS unless a batch caused that",
            code != "PASS" || !any(&|it| failed(it) && !is_forgiven(it)) || batch_is_cause,
        ),
        ("a test that is expected to fail is never PASS", !(expects_failure && code == "PASS")),
        (
            "XFAIL needs an expectation",
            code != "XFAIL" || asked.failure || any(&|it| it.has(&["mayfail", "known", "XFAIL"])),
        ),
        (
            "a test that only ever passed on a sound card is not red",
            !verdict.is_failure() || expects_failure || any(&|it| failed(it) || it.has(&["lost", "reset"])),
        ),
        ("rlit runs nothing again without grounds", steps.len() == 1 || asked.rounds.is_some() || gives_grounds),
        (
            "a replay excuses nothing",
            !asked.is_replay || may_retry || steps.len() <= asked.rounds.unwrap_or(1) as usize,
        ),
        ("a pass that lacked memory in a crowd is tried alone", {
            let was_crowded =
                first.has(&["oom"]) && first.has(&["crowded"]) && !first.has(&["culprit", "stopped", "nocard"]);
            !(was_crowded && is_pass && steps.len() == 1) || asked.is_replay
        }),
    ];
    rules.into_iter().find(|(_, holds)| !holds).map(|(rule, _)| rule)
}

/// Tries each of `next` after `steps`, and each of `later` after those. Returns how many verdicts it checked.
fn explore<'s>(
    asked: Expected,
    trial: &Trial,
    steps: &mut Vec<&'s Step>,
    next: &'s [Step],
    later: &'s [Step],
) -> usize {
    assert!(steps.len() < 20, "no end to {steps:?}");
    let mut checked = 0;
    for step in next {
        steps.push(step);
        checked += match step.take(trial.clone()) {
            Ok(ruling) => {
                let broken = broken_rule(asked, steps, &ruling);
                let story = || Vec::from_iter(steps.iter().map(|it| &it.text));
                assert_eq!(broken, None, "{asked:?}: {:?} gave {}", story(), ruling.last.verdict.code());
                1
            }
            Err(trial) => {
                assert_eq!(step.readings.last_chance, None, "{}", step.text);
                // From the fifth attempt on, the first two kinds are enough to reach every end.
                explore(asked, &trial, steps, if steps.len() < 4 { later } else { &later[..2] }, later)
            }
        };
        steps.pop();
    }
    checked
}

fn steps(texts: &[impl AsRef<str>]) -> Vec<Step> {
    texts.iter().map(|text| Step::new(text.as_ref())).collect()
}

#[test]
fn every_first_attempt_keeps_the_rules() {
    let first = steps(&combinations(
        &[
            &["PASS", "FAIL", "TIMEOUT", "UNRESOLVED", "SKIPPED", "UNSUPPORTED", "XFAIL", "XPASS"],
            &["", "oom", "nodevice", "fault"],
            &["", "tolerated", "unproven", "checker", "nogpu", "mayfail", "culprit", "cut+stopped", "stopped", "batch"],
            &["", "known"],
            &["", "lost", "reset", "hanging"],
            &["", "alone", "idle", "squeezed", "roomy", "crowded"],
            &["", "only", "together"],
        ],
        "+",
    ));
    let later = steps(&["PASS+alone", "FAIL+alone"]);
    for asked in ["", "xfail", "narrowed", "case", "case skipper", "replay"].map(expected) {
        assert!(explore(asked, &Trial::new(asked), &mut Vec::new(), &first, &later) > first.len() - 1);
    }
}

#[test]
fn every_run_of_attempts_keeps_the_rules() {
    let kinds = "PASS+alone FAIL+alone TIMEOUT SKIPPED+idle UNSUPPORTED PASS+oom+crowded FAIL+oom+crowded FAIL+oom+roomy \
        FAIL+oom+squeezed FAIL+fault+lost FAIL+fault+together PASS+tolerated+reset PASS+blamed FAIL+batch PASS+batch \
        FAIL+known TIMEOUT+known PASS+race PASS+apart PASS+cut+stopped PASS+cut+nocard";
    let kinds = steps(&Vec::from_iter(kinds.split(' ')));
    for asked in combinations(
        &[&["", "xfail", "narrowed"], &["", "allow", "retries", "stress", "stress first"], &["", "case", "replay"]],
        " ",
    ) {
        let asked = expected(&asked);
        assert!(explore(asked, &Trial::new(asked), &mut Vec::new(), &kinds, &kinds) >= kinds.len());
    }
}
