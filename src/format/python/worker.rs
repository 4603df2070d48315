//! A Python worker, for as long as it works on one test.

use crate::config::python::{Bridge, Event, Worker};
use crate::format::Context;
use rlit_os::{self as os, Stop, Tree};
use std::sync::mpsc::RecvTimeoutError;
use std::time::{Duration, Instant};

/// How often a wait for the worker checks whether the test was stopped.
const TICK: Duration = Duration::from_millis(50);

/// How long a format has to return its log after a timeout has ended its commands.
const GRACE: Duration = Duration::from_secs(2);

/// Dropping it ends the test's processes, and the worker too unless that has finished the test.
pub struct BusyWorker<'a> {
    bridge: &'a Bridge,
    /// Taken out on drop.
    worker: Option<Worker>,
    /// The guard from [`Tree::host`], which makes the worker's processes the test's.
    host: Option<Box<dyn Send>>,
    tree: Tree,
    /// `--cache` or `--watch` records what it reads.
    is_observed: bool,
    has_finished: bool,
    timed_out_at: Option<Instant>,
}

impl<'a> BusyWorker<'a> {
    pub fn take(bridge: &'a Bridge, context: &Context<'_>) -> Result<BusyWorker<'a>, String> {
        let worker = bridge.take_worker().map_err(|cause| format!("cannot start a Python worker: {cause:#}"))?;
        let recorders = bridge.recorder.as_ref().zip(context.recorder.as_ref());
        recorders.inspect(|(helper, test)| helper.assign(worker.pid, test));
        Ok(BusyWorker {
            bridge,
            host: Some(Box::new(context.tree.host(worker.pid))),
            worker: Some(worker),
            tree: context.tree.clone(),
            is_observed: recorders.is_some(),
            has_finished: false,
            timed_out_at: None,
        })
    }

    fn worker(&self) -> &Worker {
        self.worker.as_ref().expect("the worker is there until the drop")
    }

    pub fn tell(&self, message: &impl serde::Serialize) {
        self.bridge.tell(self.worker(), message);
    }

    /// Waits for what the worker says next. The error says why the test will get no result from it.
    pub fn listen(&mut self) -> Result<Event, String> {
        loop {
            let is_too_late = self.tree.stopped().is_some_and(|stop| {
                stop == Stop::Cancelled || self.timed_out_at.get_or_insert_with(Instant::now).elapsed() > GRACE
            });
            return match self.worker().events.recv_timeout(TICK) {
                Ok(Event::Reply(result)) => {
                    self.has_finished = true;
                    Ok(Event::Reply(result))
                }
                _ if is_too_late => Err("the test format did not return, so its Python worker was ended".into()),
                Ok(Event::Ended(status)) if status < 0 => {
                    Err(format!("the Python worker that ran this test died of {}", os::signal_name(-status)))
                }
                Ok(Event::Ended(status)) => {
                    Err(format!("the Python worker that ran this test exited with status {status}"))
                }
                Ok(Event::Error(cause)) => Err(cause),
                Ok(event) => Ok(event),
                Err(RecvTimeoutError::Disconnected) => Err("the Python that loaded the config has ended".into()),
                Err(RecvTimeoutError::Timeout) => continue,
            };
        }
    }
}

impl Drop for BusyWorker<'_> {
    fn drop(&mut self) {
        // The test's processes can be found only while the worker lives, so they are ended first.
        self.host = None;
        let Some(worker) = self.worker.take() else { return };
        let pid = worker.pid;
        // An observed worker serves one test, since it would not read again what it had imported for an earlier one.
        if self.has_finished && !self.is_observed {
            self.bridge.keep_idle(worker);
        } else {
            self.bridge.end_worker(worker, GRACE);
        }
        if let Some(recorder) = self.bridge.recorder.as_ref().filter(|_| self.is_observed) {
            recorder.release(pid);
        }
    }
}
