//! The devices of this machine: which exist, how much memory they have free, and how to confine a program to one.
//!
//! `runtime/` holds what is particular to each vendor library. `inventory` and `monitor` use it through one trait.
//! The other files are the types that all of them share.

mod card;
mod child;
mod emulator;
mod filter;
mod inventory;
mod lists;
mod monitor;
mod names;
mod pin;
mod runtime;
mod system;
mod view;

pub use card::Reading;
pub use emulator::Emulator;
pub use filter::Filter;
pub use inventory::Inventory;
pub use lists::{common_numbering, reordering};
pub use monitor::{Liveness, Monitor};
pub use names::{HOST_ARCH, Kind, PORTABLE_ARCH, UNKNOWN_ARCH, Vendor};
pub use pin::{ARCH_VARIABLES, Lookup, VISIBILITY_VARIABLES, Variables};
#[cfg(fuzzing)]
pub use runtime::exercise_sycl_ls;
pub use runtime::{Runtime, Source, Variant, child_main, hiding, narrowing};
pub use system::driver_folder;
pub use view::{Device, Found, pinning};
