//! Which files a test depends on, and whether they have changed.
//!
//! A [`Recorder`] observes work and gives a [`Record`] of what it used. `--cache` keeps such records in a [`Store`];
//! `--watch`, build archives and the compiler launcher use them too. [`overlap`] observes tests that run side by side.

mod fallback;
mod habits;
mod helper;
mod interpreter;
mod machine;
mod misses;
pub mod overlap;
mod record;
mod recorder;
mod recording;
mod roots;
mod scope;
mod sources;
mod state;
mod store;
mod temporary;
#[cfg(all(test, target_os = "linux"))]
mod tests;
mod tracker;
mod uses;

pub use fallback::{assumed_places, can_observe, sources_under};
pub use helper::HelperRecorder;
pub use machine::{describes_the_moment, has_standard_input, surroundings};
pub use misses::summarize_misses;
pub use record::{Input, Record};
pub use recorder::Recorder;
pub use recording::Recording;
pub use rlit_os::real_path;
pub use roots::Roots;
pub use scope::Scope;
pub use sources::Sources;
pub use state::{Digest, State, listing};
pub use store::{Key, Pass, Settings, Store};
