//! Which cards a test leases if it names its own, or was seen to use more than it asks for.

use super::features::Features;
use super::gate::Refusal;
use super::need::DeviceNeed;
use super::sight::{Sight, TestVariables};
use rlit_device::Device;
use std::sync::Arc;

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
        let is_held_to_pool = is_confined || features.planner.options.each_device || features.planner.options.each_arch;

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
