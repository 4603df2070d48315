//! What a report implements in order to be fed.

use super::Run;
use super::logs::{Logs, Wanted};
use crate::event::Event;
use std::time::{Duration, Instant};

/// One consumer of a run. Most need only [`Sink::finish`].
///
/// The methods that are called during the run are called on the reporter's thread, so they may block.
pub trait Sink: Send {
    /// Whether it uses the events other than `Finished` and `Abandoned`.
    fn wants_progress(&self) -> bool {
        false
    }

    /// Which logs must be kept until [`Sink::finish`].
    fn wanted_logs(&self) -> Wanted {
        Wanted::None
    }

    /// Takes an event, and the time at which it was sent.
    fn event(&mut self, _event: &Event, _sent: Instant) {}

    /// Called after each batch of events. Returns how soon to call it again even if no event comes.
    fn refresh(&mut self) -> Option<Duration> {
        None
    }

    /// No more tests will run. May be called more than once.
    fn end_progress(&mut self) {}

    /// Reports the whole run. For a merged run, this is the only call.
    fn finish(&mut self, run: &Run, logs: &Logs);
}
