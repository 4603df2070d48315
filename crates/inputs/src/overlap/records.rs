//! What the history keeps of how tests behaved beside each other. It only orders a run: no verdict rests on it.

use super::things::{Mode, Users};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashSet};

/// For this many runs a test stays alone after something that may have been chance. Then it is tried in company again.
const RUNS_AFTER_FAILURE: u32 = 3;
const RUNS_UNOBSERVED: u32 = 10;

/// What one test did when it last ran. The reasons continue "it ...".
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Conduct {
    /// A digest of its command. The record holds only while that is the same.
    pub command: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub failed: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub leaves_a_process: bool,
    /// Why it waits for all the tests before it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub in_turn: Option<String>,
    /// Why it runs with nothing beside it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub alone: Option<String>,
    /// For how many more runs `alone` holds, whatever the test is seen to do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runs_alone: Option<u32>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_unobserved: bool,
}

impl Conduct {
    pub(super) fn disturbed(self, why: &str) -> Conduct {
        let alone = Some(format!("{why}, so it is not observed"));
        Conduct { alone, runs_alone: Some(RUNS_UNOBSERVED), is_unobserved: true, ..self }
    }

    /// The record of a test that had the record `before`, and has now done this.
    pub fn after(self, before: Option<&Conduct>, had_company: bool) -> Conduct {
        let Some(before) = before.filter(|_| self.runs_alone.is_none()) else { return self };
        // A test that fails alone too has nothing to gain from being alone.
        let runs_left = before.runs_alone.filter(|&runs| runs > 1 && (before.is_unobserved || !self.failed));
        if self.failed && had_company && !before.failed {
            let alone = Some("failed beside other entries, and had passed before".to_owned());
            Conduct { alone, runs_alone: Some(RUNS_AFTER_FAILURE), ..self }
        } else if let Some(runs) = runs_left {
            Conduct {
                alone: before.alone.clone(),
                runs_alone: Some(runs - 1),
                is_unobserved: before.is_unobserved,
                ..self
            }
        } else {
            self
        }
    }
}

/// The records of one suite. Tests are named by their paths.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Records {
    pub tests: BTreeMap<String, Conduct>,
    /// By the name of what the tests share.
    pub conflicts: BTreeMap<String, Users<String>>,
}

impl Records {
    pub fn is_empty(&self) -> bool {
        self.tests.is_empty()
    }

    /// Adds what a run saw. A conflict stays until the command of one of its tests changes.
    pub fn add(&mut self, seen: Records) {
        let is_changed = |name: &String| {
            seen.tests.get(name).zip(self.tests.get(name)).is_some_and(|(new, old)| new.command != old.command)
        };
        for users in self.conflicts.values_mut() {
            Mode::ALL.into_iter().for_each(|mode| users.of_mut(mode).retain(|name| !is_changed(name)));
        }
        self.tests.extend(seen.tests);
        for (thing, users) in seen.conflicts {
            let known = self.conflicts.entry(thing).or_default();
            users.iter().for_each(|(name, mode)| _ = known.of_mut(mode).insert(name.clone()));
        }
        // Files with random names would otherwise pile up.
        let mut distinct = HashSet::new();
        self.conflicts.retain(|_, users| users.is_contended() && distinct.insert(users.clone()));
    }
}
