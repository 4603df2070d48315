//! Leases: which test holds what of each card, in this run and in the others on the machine.
//!
//! [`Cards`] is the way in. It grants a [`Lease`], which is recorded once, in the lease `table`, and ends when it is
//! dropped. `usage` tells tests' memory from other programs', `shared` shows our leases to other runs, `health` takes
//! failed cards out of use, and `history` and `reservation` turn what was measured into the next run's requests.

mod cards;
mod clock;
mod health;
pub mod history;
mod observed;
mod own_file;
mod reservation;
mod shared;
mod table;
mod usage;

pub use cards::{Cards, Lease};
pub use clock::{Clock, RunClock};
pub use health::Condition;
pub use observed::Observed;
pub use reservation::{Basis, Reservation};
pub use shared::folder as shared_folder;
pub use table::InTheWay;

#[cfg(test)]
pub use clock::ManualClock;

use rlit_base::units::Bytes;
use rlit_device::Device;

/// A change in a card's memory that is no more than a desktop's noise.
pub const NOISE: Bytes = Bytes::mib(64);

/// What a device can hold. A CPU device has no memory of its own to run out of.
pub fn capacity(device: &Device) -> Bytes {
    device.total.unwrap_or(Bytes(u64::MAX))
}
