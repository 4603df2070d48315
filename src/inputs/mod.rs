//! Which files a test depends on, and whether they have changed.
//!
//! A [`Recorder`] observes work and gives a [`Record`] of what it used. `--cache` keeps such records in a [`Store`];
//! `--watch`, build archives and the compiler launcher use them too.

mod fallback;
mod gpus;
mod helper;
mod interpreter;
mod record;
mod recorder;
mod roots;
mod scope;
mod state;
mod store;
#[cfg(all(test, target_os = "linux"))]
mod tests;
mod uses;

pub use fallback::{assumed_places, can_observe, sources_under};
pub use helper::HelperRecorder;
pub use record::{Input, Record};
pub use recorder::Recorder;
pub use roots::Roots;
pub use scope::{Scope, real_path};
pub use state::{Digest, State, listing};
pub use store::{Key, Pass, Settings, Store};
