//! Which cards a leased test sees.

use crate::device::Device;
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
}
