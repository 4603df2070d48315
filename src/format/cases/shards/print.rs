//! Shows a shard's cases as lit does: under one result while the run lasts, and each on its own in the reports.

use super::run::Outcome;
use crate::format::Member;
use rlit_base::symptom::Symptoms;
use rlit_verdict::{Attempt, Verdict, decide_at_once};

/// The shard's own attempt, which holds those of its cases. Their names start with `case_prefix`.
pub fn as_lit(outcome: Outcome, case_prefix: &str, Member { instance, job }: Member<'_>) -> Attempt {
    let Outcome { script, cases, outside, has_lost_cases, seed } = outcome;
    let seeded = |mut attempt: Attempt| {
        attempt.extra_mut().seed = seed;
        attempt
    };
    let attempts = || cases.iter().map(|(_, attempt)| attempt);
    let failed = || attempts().filter(|attempt| attempt.verdict().is_failure());
    let failures = || outside.first().into_iter().chain(failed());
    let worst = [Verdict::Timeout, Verdict::Fail, Verdict::Unresolved]
        .into_iter()
        .find(|verdict| failures().any(|failure| failure.verdict() == verdict));
    let mut log = format!("Script(shard):\n--\n{script}\n--\n\n").into_bytes();
    log.extend(outside.iter().chain(failed()).flat_map(|attempt| &attempt.output));
    let mut whole = seeded(worst.map_or_else(|| Attempt::new(Verdict::Pass, ""), |worst| Attempt::new(worst, log)));
    if has_lost_cases {
        return whole;
    }

    // The shard stays among its cases where it has a failure of its own to show, or an unexpected pass.
    let is_unexpected_pass = job.expect_failure && *whole.verdict() == Verdict::Pass;
    let own = outside.first().map(|failure| failure.verdict().clone()).or(is_unexpected_pass.then_some(Verdict::Pass));
    let own = own.map(|verdict| seeded(Attempt::new(verdict, whole.output.clone())));
    let own = own.map(|own| instance.ruled(job.decide_at_once(own)));

    let extra = whole.extra_mut();
    let out_of_memory = attempts().any(|attempt| attempt.symptoms().out_of_memory);
    // An excuse for one case must not cover another's failure.
    let shared = failures().map(Attempt::symptoms).reduce(in_common);
    extra.symptoms = shared.unwrap_or(Symptoms { out_of_memory, ..Symptoms::default() });
    extra.culprits = failed().filter_map(|it| it.extra.as_ref()).flat_map(|extra| extra.culprits.clone()).collect();
    let result_of = |(name, mut attempt): (String, Attempt)| {
        if attempt.verdict().is_failure() {
            attempt = seeded(attempt);
        } else {
            attempt.output = Vec::new();
        }
        let has_failed = attempt.verdict().is_failure();
        let mut result =
            instance.ruled(if has_failed { job.decide_at_once(attempt) } else { decide_at_once(attempt, false) });
        result.name.path = format!("{case_prefix}{}", name.replacen('.', "/", 1)).into();
        result
    };
    (extra.cases, extra.replaced) = (cases.into_iter().map(result_of).chain(own).collect(), true);
    whole
}

fn in_common(a: Symptoms, b: Symptoms) -> Symptoms {
    Symptoms {
        out_of_memory: a.out_of_memory && b.out_of_memory,
        no_device: a.no_device && b.no_device,
        device_fault: a.device_fault && b.device_fault,
    }
}
