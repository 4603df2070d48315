//! Gets back the device memory of idle workers when a test needs it.

use super::Executor;
use crate::lease::{InTheWay, Lease};
use rlit_os as os;
use rlit_schedule::TaskId;
use rlit_verdict::{Attempt, Verdict};

impl Executor<'_> {
    /// Ends the idle workers that hold what `lease` has been promised. A worker that serves the lease is not idle.
    pub(super) fn make_room(&self, task: TaskId, lease: &Lease<'_>) {
        let cards = self.reviewer.cards;
        let in_the_way = || cards.with_table(|table| table.idle_in_the_way(task));
        if !os::has_idle_residents() {
            return;
        }
        // Ending a worker is costly, and the last reading may be from before one freed its pool or took its context.
        if in_the_way().is_some() || cards.with_table(|table| table.is_alone(task)) {
            cards.read_now(&lease.on);
        }
        if let Some(workers) = in_the_way() {
            self.dismiss(&workers);
        }
    }

    pub fn dismiss(&self, workers: &InTheWay) {
        let is_one = |worker: &os::Resident| match workers {
            InTheWay::These(pids) => pids.iter().any(|&pid| worker.owns(pid)),
            InTheWay::All => true,
        };
        log::debug!(target: "lease", "idle workers are ended, for their device memory");
        self.reviewer.tasks.crews.iter().for_each(|(_, crew)| crew.dismiss(&is_one));
        self.reviewer.cards.read_now(&Vec::from_iter(self.reviewer.cards.ids()));
    }

    /// Counts idle workers among the company of an attempt that may have lacked their memory.
    pub(super) fn meet_idle_workers(&self, task: TaskId, lease: &Lease<'_>, attempt: &Attempt) {
        let may_have_lacked = attempt.symptoms().out_of_memory || matches!(attempt.verdict(), Verdict::Skipped(_));
        if may_have_lacked && os::has_idle_residents() {
            if attempt.symptoms().out_of_memory {
                self.reviewer.cards.read_now(&lease.on);
            }
            self.reviewer.cards.with_table(|table| table.meet_idle_workers(task));
        }
    }
}
