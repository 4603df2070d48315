//! Which cards a leased test sees, and which it leases if it chooses its own.

use super::features::Features;
use super::gate::Refusal;
use super::need::DeviceNeed;
use crate::backend::Target;
use crate::device::{Device, VISIBILITY_VARIABLES, Variables};
use crate::os::Env;
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::sync::Arc;

/// How a test's variables follow from its lease.
#[derive(Clone, Debug, Default)]
pub enum Sight {
    /// It was written for rlit, and sees only its leased cards.
    #[default]
    Leased,
    /// It sees all these cards, its leased ones first. The list starts with the cards of its pool.
    Reordered(Arc<[Arc<Device>]>),
    /// It chooses among these cards by itself, so its variables stay as they were given.
    Given(Arc<[Arc<Device>]>),
}

impl Sight {
    /// The cards that the test can use whether or not it has leased them.
    pub fn cards(&self) -> &[Arc<Device>] {
        match self {
            Sight::Leased => &[],
            Sight::Reordered(cards) | Sight::Given(cards) => cards,
        }
    }

    /// [`Sight::cards`] as a reordered test numbers them.
    pub fn in_order(&self, is_leased: impl Fn(&Device) -> bool) -> Vec<Arc<Device>> {
        let mut cards = self.cards().to_vec();
        cards.sort_by_key(|device| !is_leased(device));
        cards
    }

    /// The variables that put a test on the cards that it has `leased`.
    pub fn placing(&self, target: &Target, leased: &[Arc<Device>], own: TestVariables<'_>) -> Variables {
        match self {
            _ if leased.is_empty() => Vec::new(),
            Sight::Leased => target.pinning(leased),
            Sight::Given(_) => Vec::new(),
            Sight::Reordered(_) => {
                let order = self.in_order(|device| leased.iter().any(|it| it.card == device.card));
                let mut variables = target.reordering(&order, leased.len(), !own.choice(&leased[0]).is_empty());
                variables.retain(|(name, value)| leased[0].is_chosen_by(name, Some(value)) || !own.sets(name));
                variables
            }
        }
    }
}

/// A test's environment before rlit adds to it.
#[derive(Clone, Copy)]
pub struct TestVariables<'a> {
    pub of_config: &'a Env,
    /// What a CTest entry sets, and with `None` removes.
    pub of_entry: Option<&'a BTreeMap<OsString, Option<OsString>>>,
    pub of_rules: &'a [(String, String)],
}

impl TestVariables<'_> {
    fn changed(&self, name: &str) -> Option<Option<&OsStr>> {
        let of_rule = self.of_rules.iter().rfind(|(other, _)| other == name).map(|(_, value)| Some(value.as_ref()));
        of_rule.or_else(|| Some(self.of_entry?.get(OsStr::new(name))?.as_deref()))
    }

    fn get(&self, name: &str) -> Option<String> {
        let value = self.changed(name).unwrap_or_else(|| Some(self.of_config.get(OsStr::new(name))?));
        Some(value?.to_string_lossy().into_owned())
    }

    /// Whether the variable has its value from the test's config, entry or rules, and not from rlit's caller.
    pub fn sets(&self, name: &str) -> bool {
        let is_new = |value: &OsString| std::env::var_os(name).as_ref() != Some(value);
        self.changed(name).is_some() || self.of_config.get(OsStr::new(name)).is_some_and(is_new)
    }

    /// The settings by which the test chooses among cards like `device`, such as `HIP_VISIBLE_DEVICES=1`.
    pub fn choice(&self, device: &Device) -> Vec<String> {
        let setting = |name: &str| {
            let value = self.get(name);
            let text = || value.as_ref().map_or(format!("no {name}"), |value| format!("{name}={value}"));
            device.is_chosen_by(name, value.as_deref()).then(text)
        };
        VISIBILITY_VARIABLES.into_iter().filter(|name| self.sets(name)).filter_map(setting).collect()
    }
}

/// The cards of `cards` that are also among `others`.
fn among(cards: &[Arc<Device>], others: &[Arc<Device>]) -> Vec<Arc<Device>> {
    cards.iter().filter(|device| others.iter().any(|other| other.card == device.card)).cloned().collect()
}

impl DeviceNeed {
    /// If the test's `own` variables name cards, makes those the cards that it leases and sees.
    /// Returns whether it still needs a lease, or why it cannot run on this target.
    pub fn follow_choice(&mut self, own: TestVariables<'_>, features: Features<'_>) -> Result<bool, Refusal> {
        let Some(target) = features.target else { return Ok(true) };
        let is_confined = !features.folder.config.backends.is_empty();
        let choice = own.choice(&self.pool[0]);
        if choice.is_empty() {
            return Ok(true);
        }
        let seen = features.planner.machine.cards_seen(&self.pool[0], &|name| own.get(name));
        let is_seen = |device: &&Arc<Device>| seen.as_ref().is_none_or(|seen| seen.contains(&device.card));
        let named: Vec<_> = target.allowed.iter().filter(is_seen).cloned().collect();
        let (in_pool, sees_none) = (among(&self.pool, &named), seen.as_ref().is_some_and(|seen| seen.is_empty()));
        let sees_more = seen.as_ref().map_or(target.visible.len(), |seen| seen.len()) > named.len();
        let breaks_filter = sees_more && features.planner.machine.has_filter();
        let refusal = |what: &str| Refusal::because(format!("it sets {}, which {what}", choice.join(" and ")));
        let is_held_to_pool = is_confined || features.planner.options.each_device;

        if sees_none && is_confined {
            return Ok(false);
        } else if is_held_to_pool && !sees_none && in_pool.len() < self.count as usize {
            return Err(refusal(&format!("leaves too few cards of {}", target.label)));
        } else if breaks_filter && named.is_empty() {
            return Err(refusal("names only cards that --device leaves out"));
        }
        if is_confined {
            self.pool = in_pool.into();
        } else if named.is_empty() {
            self.sight = Sight::Given(Arc::default());
        } else if is_held_to_pool && (named.len() > 1 || breaks_filter) {
            self.sight = Sight::Reordered(named.into());
        } else {
            (self.count, self.pool) = (named.len() as u32, named.into());
            let sight = if breaks_filter { Sight::Reordered } else { Sight::Given };
            self.sight = sight(self.pool.clone());
        }
        Ok(true)
    }

    /// The cards to lease from, and how many of them, for a test that was seen to use the first `used` that it sees.
    pub fn covering(&self, used: u32) -> (Vec<Arc<Device>>, usize) {
        let count = (used as usize).min(self.sight.cards().len()).max(self.count.max(1) as usize);
        let cards = self.sight.in_order(|device| self.pool.iter().any(|it| it.card == device.card));
        (if count > self.pool.len() { cards.into_iter().take(count).collect() } else { self.pool.to_vec() }, count)
    }
}
