//! What happens during a run. The run loop sends these, and every report is a consumer of them.

use rlit_base::units::Bytes;
use rlit_verdict::{TestName, TestResult};
use std::sync::Arc;
use std::time::Duration;

/// An instance's position among those selected for the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct InstanceId(pub usize);

/// Every selected instance is queued when the run starts, and gets exactly one `Finished` or `Abandoned`.
/// The other events are sent only if a report asks for progress.
#[derive(Debug)]
pub enum Event {
    /// The instance cannot start, or go on, until it has what `wants` says: "20 GiB on hip:0".
    Waiting {
        id: InstanceId,
        name: TestName,
        wants: Arc<str>,
    },
    /// The instance's commands start, or go on after a wait. `devices` are the leased ones, as in `hip:0`.
    Started {
        id: InstanceId,
        name: TestName,
        devices: Vec<Arc<str>>,
        usual_time: Option<Duration>,
    },
    /// An attempt ended without deciding the verdict, and the instance is queued again.
    Retried {
        id: InstanceId,
    },
    /// A new reading of one card.
    Memory {
        device: Arc<str>,
        total: Bytes,
        used: Option<Bytes>,
        reserved: Bytes,
    },
    /// A result that belongs to no selected instance, such as that of a test program which failed outside any case.
    Unplanned(TestResult),
    Finished(InstanceId, TestResult),
    /// The run stopped before this instance ended. It is SKIPPED, and as in lit it has no result line.
    /// If it had begun, its last attempt holds its output so far.
    Abandoned(InstanceId, TestResult),
}

/// Prints lines of a test's output, each marked with the given name of the test. It never waits for a reader.
pub type LiveOutput = Arc<dyn Fn(&str, &[u8]) + Send + Sync>;

/// Where a run sends its events. Any thread may call these.
pub trait Events: Sync {
    /// Never waits for output. Events are reported in the order in which they are sent.
    fn send(&self, event: Event);

    /// Whether any report shows more than results.
    fn wants_progress(&self) -> bool;

    /// Set under `--live`.
    fn live_output(&self) -> Option<LiveOutput> {
        None
    }

    /// Waits while too many events are queued, as when the output is blocked, unless `give_up` says to stop.
    fn wait_for_room(&self, give_up: &dyn Fn() -> bool);
}
