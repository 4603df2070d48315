//! Which cards a leased test sees.

use crate::backend::Target;
use rlit_device::{Device, VISIBILITY_VARIABLES, Variables};
use rlit_os::Env;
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

    pub(super) fn get(&self, name: &str) -> Option<String> {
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
