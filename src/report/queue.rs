//! The queue between the threads of a run and the reporter's thread.
//!
//! Sending never waits, so output that nobody reads cannot keep a test on its device. Memory stays bounded because
//! workers call [`Sender::wait_for_room`] between tests.
//!
//! Waking a thread costs about as much as a trivial test. So the reporter's thread rests for [`REST`] after each
//! batch, and senders wake it only when it has been idle for longer than that, or when the queue is half full.
//! Senders then fill the other half while it works.

use super::backlog::{Backlog, Part};
use crate::event::{Event, LiveOutput};
use parking_lot::{Condvar, Mutex};
use rlit_os as os;
use rlit_verdict::TestResult;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The queue counts as full when its messages take this many bytes.
const CAPACITY: usize = 1 << 20;
/// The longest that a message waits for the reporter's thread, if the output is not blocked.
const REST: Duration = Duration::from_millis(25);
/// How often a worker that waits for room checks whether the run was stopped.
const STOP_CHECK: Duration = Duration::from_millis(100);

pub enum Message {
    Event(Event, Instant),
    /// A result that goes into the reports but has no event, such as that of an excluded test.
    Record(TestResult),
    /// Text for standard error.
    Diagnostic(String),
    /// Output of tests, which lies in the backlog.
    Live(Part),
    EndProgress,
}

impl Message {
    /// Roughly the memory that the message holds.
    fn size(&self) -> usize {
        match self {
            Message::Event(Event::Finished(_, result) | Event::Abandoned(_, result) | Event::Unplanned(result), _) => {
                size_of_result(result)
            }
            Message::Record(result) => size_of_result(result),
            Message::Diagnostic(text) => size_of::<Message>() + text.len(),
            // It takes no memory, but while it waits no further test should start.
            Message::Live(Part::Lines(length)) => *length as usize,
            Message::Event(..) | Message::Live(_) | Message::EndProgress => size_of::<Message>(),
        }
    }
}

fn size_of_result(result: &TestResult) -> usize {
    let mut size = size_of::<Message>();
    for attempt in result.attempts() {
        size += attempt.output.capacity();
        if let Some(extra) = &attempt.extra {
            size += extra.cases.iter().chain(&extra.micro).map(size_of_result).sum::<usize>();
        }
    }
    size
}

#[derive(Default)]
struct State {
    messages: Vec<Message>,
    /// The size of `messages`, plus that of the batch which the receiver is working on.
    size: usize,
    /// The receiver found no message after its rest, and now waits to be woken.
    receiver_idle: bool,
    /// The receiver is to stop once it has taken every message.
    closing: bool,
    /// The receiver has stopped.
    closed: bool,
}

impl State {
    fn is_full(&self) -> bool {
        self.size >= CAPACITY && !self.closed
    }

    fn is_half_full(&self) -> bool {
        self.size >= CAPACITY / 2
    }
}

#[derive(Default)]
struct Queue {
    state: Mutex<State>,
    wakes_receiver: Condvar,
    wakes_workers: Condvar,
}

pub fn channel(wants_progress: bool) -> (Sender, Receiver) {
    let queue = Arc::<Queue>::default();
    (Sender { queue: queue.clone(), wants_progress, backlog: None }, Receiver { queue, batch_size: 0 })
}

/// Sends events to the reports, from any thread. Cheap to clone.
#[derive(Clone)]
pub struct Sender {
    queue: Arc<Queue>,
    wants_progress: bool,
    /// Set under `--live`.
    pub(super) backlog: Option<Arc<Backlog>>,
}

impl Sender {
    /// Never waits for output. Events are reported in the order in which they were sent.
    pub fn send(&self, event: Event) {
        // Readings keep coming while the workers wait for room, and the next one replaces this one anyway.
        if matches!(event, Event::Memory { .. }) && !self.has_room() {
            return;
        }
        self.push(Message::Event(event, os::now()));
    }

    /// Whether any report uses the events other than `Finished` and `Abandoned`. If not, they need not be sent.
    pub fn wants_progress(&self) -> bool {
        self.wants_progress
    }

    pub fn live_output(&self) -> Option<LiveOutput> {
        let (backlog, sender) = (self.backlog.clone()?, self.clone());
        Some(Arc::new(move |test, lines| backlog.add(test, lines, |part| _ = sender.push(Message::Live(part)))))
    }

    /// Whether [`Sender::wait_for_room`] would return at once.
    pub fn has_room(&self) -> bool {
        !self.queue.state.lock().is_full()
    }

    /// Waits while too much is queued, or until `stopped` returns true.
    /// Call it before starting a new test, while holding no lease and no lock.
    pub fn wait_for_room(&self, stopped: impl Fn() -> bool) {
        while !self.has_room() && !stopped() {
            let mut state = self.queue.state.lock();
            if state.is_full() {
                self.queue.wakes_workers.wait_for(&mut state, STOP_CHECK);
            }
        }
    }

    /// Returns false, and drops the message, if the receiver has stopped.
    pub(super) fn push(&self, message: Message) -> bool {
        let size = message.size();
        let mut state = self.queue.state.lock();
        if state.closed {
            return false;
        }
        match (state.messages.last_mut(), message) {
            (Some(Message::Live(Part::Lines(earlier))), Message::Live(Part::Lines(more))) => *earlier += more,
            (_, message) => state.messages.push(message),
        }
        state.size += size;
        if std::mem::take(&mut state.receiver_idle) || state.is_half_full() {
            self.queue.wakes_receiver.notify_one();
        }
        true
    }

    /// Lets the receiver stop once it has taken every message.
    pub(super) fn close(&self) {
        self.queue.state.lock().closing = true;
        self.queue.wakes_receiver.notify_one();
    }
}

pub struct Receiver {
    queue: Arc<Queue>,
    /// The size of the batch that was handed out last.
    batch_size: usize,
}

impl Receiver {
    /// Waits for messages, for at most `timeout`, and moves them into the empty `batch`.
    /// Returns false once the queue is closed and empty.
    pub fn receive(&mut self, batch: &mut Vec<Message>, timeout: Option<Duration>) -> bool {
        let Queue { state, wakes_receiver, wakes_workers } = &*self.queue;
        let mut state = state.lock();
        state.size -= self.batch_size;
        wakes_workers.notify_all();
        if self.batch_size > 0 && !state.closing && !state.is_half_full() {
            wakes_receiver.wait_for(&mut state, REST);
        }
        if state.messages.is_empty() && !state.closing {
            state.receiver_idle = true;
            match timeout {
                Some(timeout) => drop(wakes_receiver.wait_for(&mut state, timeout)),
                None => wakes_receiver.wait(&mut state),
            }
            state.receiver_idle = false;
        }
        std::mem::swap(batch, &mut state.messages);
        self.batch_size = state.size;
        state.closed = state.closing && batch.is_empty();
        !state.closed
    }
}

/// If a report panics, the workers must not wait for room for ever.
impl Drop for Receiver {
    fn drop(&mut self) {
        self.queue.state.lock().closed = true;
        self.queue.wakes_workers.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rlit_base::units::Bytes;

    fn fill(sender: &Sender) {
        assert!(sender.push(Message::Diagnostic("x".repeat(CAPACITY))));
    }

    #[test]
    fn room_comes_back_only_when_the_batch_has_been_handled() {
        let (sender, mut receiver) = channel(false);
        fill(&sender);
        fill(&sender);
        let mut batch = Vec::new();
        assert!(receiver.receive(&mut batch, None));
        assert_eq!((batch.len(), sender.has_room()), (2, false));
        batch.clear();
        std::thread::scope(|scope| {
            scope.spawn(|| sender.wait_for_room(|| false));
            receiver.receive(&mut batch, Some(Duration::ZERO));
        });
        assert!(sender.has_room());
    }

    #[test]
    fn a_stopped_run_or_a_lost_receiver_ends_the_wait() {
        let (sender, receiver) = channel(false);
        fill(&sender);
        sender.wait_for_room(|| true);
        assert!(!sender.has_room());
        drop(receiver);
        sender.wait_for_room(|| false);
        assert!(!sender.push(Message::EndProgress));
    }

    #[test]
    fn closing_loses_no_message_and_memory_readings_do_not_pile_up() {
        let (sender, mut receiver) = channel(true);
        let reading = || Event::Memory { device: "hip:0".into(), total: Bytes(1), used: None, reserved: Bytes(0) };
        sender.send(reading());
        fill(&sender);
        sender.send(reading());
        sender.close();
        assert!(sender.push(Message::EndProgress));
        let (mut batch, mut received) = (Vec::new(), 0);
        while receiver.receive(&mut batch, None) {
            received += std::mem::take(&mut batch).len();
        }
        assert_eq!(received, 3);
    }
}
