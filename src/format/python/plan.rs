//! Decides what rlit can decide without the format: the test's need, its rules, and whether the machine suits it.

use super::work::{FormatConditions, PlannedTest};
use crate::config::Rule;
use crate::config::python::PythonTest;
use crate::format::planning::{self, Candidate};
use crate::format::skipping::SkippingLines;
use crate::format::{Action, Instance, Job};
use crate::plan::{Features, Minimum, Planner, Refusal};
use rlit_base::diag;
use rlit_script::Condition;
use std::sync::{Arc, Once};

pub fn plan(test: &Arc<PythonTest>, instance: &mut Instance, planner: &Planner) -> anyhow::Result<()> {
    if let Some(action) = planning::switched_off(instance) {
        instance.action = action;
        return Ok(());
    }
    // A fault in the directives is for the format to report, since it may have its own idea of them.
    let script = instance.script().unwrap_or_default();
    let asks_about_device = planning::asks_for_implied_target(instance, &script, planner);
    let hides_cards = test.builds_only && asks_about_device;
    if test.builds_only && instance.named {
        // It needs no card, even for an arch that this machine lacks.
        instance.action = decide(test, Candidate::new(instance, &script, instance.target.as_deref(), planner), true);
        return Ok(());
    }
    planning::settle(instance, &script, asks_about_device && !test.builds_only, planner, |candidate| {
        Ok(decide(test, candidate, hides_cards).into())
    })
}

fn decide(test: &Arc<PythonTest>, mut whole: Candidate<'_>, hides_cards: bool) -> Action {
    if test.builds_only {
        whole.features.hardware = None;
    }
    let (added, for_format) = added_conditions(test, &whole);
    // The format may define features of its own, so a name that the config lacks is unknown.
    whole.features.open_ended = true;
    let features = whole.features;
    // The format decides the test's own conditions. rlit refuses a device test first, so that it does not wait for a card.
    let own = features.target.is_some().then_some(&whole);
    let closed = own.into_iter().chain([&added]).find(|it| !it.gate().is_open(it.features));
    let refusal = closed.and_then(|it| it.gate().refusal(it.features));
    if let Some(action) = added.left_out_by_flag().or(refusal.map(Action::from)) {
        return action;
    }
    if features.hardware.is_none() && !test.builds_only {
        return Refusal::because("asks about the device, and its format cannot be split: left to --mode run-only")
            .into();
    }

    let minimum = Minimum::of(whole.gate(), &[], features);
    let is_pinned = features.planner.options.pin_all || whole.instance.named;
    let is_leased = !test.builds_only && (minimum.asks_for_device() || is_pinned);
    let devices = minimum.on_devices(features, !test.runs_scripts).filter(|_| is_leased);
    let may_skip = SkippingLines::of(whole.script, minimum.asks_for_device());
    let work = PlannedTest { test: test.clone(), for_format, may_skip, hides_cards };
    let mut need = minimum.need(devices);
    if let Some(lock) = whole.instance.lock_on_own_files() {
        need.get_or_insert_default().locks.push(lock);
    }
    Action::Run(Job {
        need,
        // The format makes the attempts that the test or its config allows, and applies the test's XFAIL lines.
        retries: whole.instance.rules.last(|rule| rule.retries).unwrap_or(0),
        expect_failure: added.expects_failure(),
        known_failures: added.known_failures(),
        ..whole.job(Arc::new(work))
    })
}

/// The conditions that come from rules and TOML files, of which the format knows nothing. A format that runs scripts
/// is given those that rlit cannot decide. The candidate has the rest.
fn added_conditions<'a>(test: &PythonTest, whole: &Candidate<'a>) -> (Candidate<'a>, FormatConditions) {
    let mut added = Candidate::new(whole.instance, whole.script, whole.features.target, whole.features.planner);
    added.features = whole.features;
    let open_ended = whole.features.with_open_end();
    let own = whole.script.conditions().filter(|condition| condition.line.is_some());
    let own: Vec<_> = own.map(std::ptr::from_ref).collect();
    // The format would expect any failure, whatever `fails-with` says.
    let stays = |condition: &Condition| {
        static SAID: Once = Once::new();
        let is_its_own = |rule: &&Rule| rule.xfail.iter().any(|it| std::ptr::eq(it, condition));
        let narrowing = whole.instance.rules.iter().filter(|rule| rule.fails_with.is_some()).find(is_its_own);
        let warning = "only the Python format can decide this xfail, which then cannot have fails-with: it is left out";
        narrowing.inspect(|rule| SAID.call_once(|| diag::emit(diag::Level::Warning, Some(&rule.at), warning))).is_some()
    };
    let share_out = |conditions: &mut Vec<&Condition>| {
        conditions.retain(|&condition| !own.contains(&std::ptr::from_ref(condition)));
        let is_for_format = |it: &mut &Condition| test.runs_scripts && open_ended.meets(it).is_none() && !stays(it);
        conditions.extract_if(.., is_for_format).map(|condition| text_for_format(condition, open_ended)).collect()
    };
    let for_format = FormatConditions {
        requires: share_out(&mut added.conditions.requires),
        unsupported: share_out(&mut added.conditions.unsupported),
        xfail: share_out(&mut added.conditions.xfail),
    };
    (added, for_format)
}

/// A rule's condition with `true` in place of each feature of the device, which the format does not know.
fn text_for_format(condition: &Condition, features: Features<'_>) -> String {
    let known: Vec<_> = condition.expr.atoms().into_iter().filter(|it| features.is_of_implied_device(it)).collect();
    let is_separator = |c: char| c.is_whitespace() || "&|!()".contains(c);
    // A pattern may hold separators of its own.
    let patterns = known.iter().filter(|atom| atom.name().is_none());
    let text = patterns.fold(condition.text.clone(), |text, atom| text.replace(&atom.text, "true"));
    let replaced = |piece: &str| {
        let (word, separator) = piece.split_at(piece.trim_end_matches(is_separator).len());
        [if known.iter().any(|atom| atom.text == word) { "true" } else { word }, separator].concat()
    };
    text.split_inclusive(is_separator).map(replaced).collect()
}
