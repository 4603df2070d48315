//! The threads of a run: the workers, the timer of `--max-time`, and the sampler that watches the cards.

use super::dispatcher::{Assignment, Dispatcher, Grant, Questions};
use super::executor::{Executor, Step, Underway};
use super::load;
use crate::event::Event;
use crate::lease::{InTheWay, Lease, capacity};
use crate::review::Reviewer;
use crate::review::stop::Cause;
use rlit_base::diag;
use rlit_base::text;
use rlit_os as os;
use rlit_schedule::{CardId, Demand, TaskId, WorkerId};
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::{Duration, SystemTime};

/// As much as the main thread has, which is a worker too.
const STACK: usize = 8 << 20;
/// The pause between samples of the cards. A slow driver gets a longer one, up to the limit.
const PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);
/// The pause in a run with batches, whose cases may hold their memory for only a few milliseconds.
const PAUSE_FOR_CASES: Duration = Duration::from_millis(3);
/// How long every device test must have been waiting before the user is told why.
const SILENCE: Duration = Duration::from_secs(1);
/// How often a progress display hears of the cards.
const SHOW_EVERY: Duration = Duration::from_millis(200);

impl<'a> Questions<Underway<'a>> for Executor<'a> {
    fn is_stopped(&self) -> bool {
        self.stop.cause().is_some()
    }

    fn name(&self, task: TaskId) -> Arc<str> {
        self.reviewer.tasks.name(task)
    }

    fn can_proceed(&self, underway: &Underway<'a>) -> bool {
        Executor::can_proceed(self, underway)
    }
}

/// Returns when every task has ended, or the run has been stopped.
pub fn run<'a>(dispatcher: &Dispatcher<'_, Underway<'a>>, executor: &Executor<'a>, workers: usize) {
    std::thread::scope(|scope| {
        // Dropping these, as this thread leaves the scope, ends the timer and the sampler.
        let ((_timing, timer), (_sampling, sampler)) = (channel::<()>(), channel::<()>());
        let options = executor.reviewer.options;
        let until_stop = options.stop_at.map(|at| at.duration_since(SystemTime::now()).unwrap_or_default());
        let limits = [options.max_time.zip(Some(Cause::MaxTime)), until_stop.zip(Some(Cause::StopTime))];
        if let Some((limit, cause)) = limits.into_iter().flatten().min_by_key(|(limit, _)| *limit) {
            scope.spawn(move || {
                if os::recv_timeout(&timer, limit) == Err(RecvTimeoutError::Timeout) {
                    executor.stop.raise(cause);
                }
            });
        }
        if !executor.reviewer.cards.devices.is_empty() {
            scope.spawn(move || sample(dispatcher, executor, &sampler));
        }
        for worker in 1..workers {
            let thread = std::thread::Builder::new().stack_size(STACK);
            if let Err(error) = thread.spawn_scoped(scope, move || serve(dispatcher, executor, WorkerId(worker))) {
                diag::warn(format_args!(
                    "going on with {}: cannot start another: {error}",
                    text::count(worker, "worker")
                ));
                break;
            }
        }
        serve(dispatcher, executor, WorkerId(0));
    });
}

/// Calls its function when it is dropped, also by a panic.
struct OnExit<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnExit<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}

fn serve<'a>(dispatcher: &Dispatcher<'_, Underway<'a>>, executor: &Executor<'a>, worker: WorkerId) {
    let _wake_the_others = OnExit(|| {
        if std::thread::panicking() {
            executor.stop.raise(Cause::Interrupt);
        }
        dispatcher.wake_all();
    });
    let released = |task| dispatcher.released(task);
    let start_line = executor.reviewer.tasks.start_line.as_ref();
    loop {
        // If the output is blocked, the worker waits here, where it holds no lease.
        executor.reviewer.results.events.wait_for_room(&|| executor.is_stopped());
        let is_over = || executor.is_stopped() || dispatcher.is_done();
        load::wait_for_room(worker, executor.reviewer.options.max_load, is_over);
        let Some(Assignment { task, paused, grant }) = dispatcher.next(executor) else { return };
        let wait_for_start = || start_line.inspect(|line| line.wait(task, || executor.is_stopped()));
        let mut underway = paused.unwrap_or_else(|| {
            start_line.inspect(|line| line.task_began());
            executor.begin(task, worker)
        });
        if start_line.is_some() && executor.reviewer.tasks.reservations(task).next().is_none() {
            wait_for_start();
        }
        log_grant(executor, task, &grant);
        let mut lease = None;
        match grant {
            Grant::Start => {}
            Grant::Lease(cards) => lease = Some(Lease::new(executor.reviewer.cards, task, cards, &released)),
            Grant::Refusal(refusal) => executor.refuse(&mut underway, refusal),
            Grant::Proceed => executor.proceed(&mut underway),
        }
        match executor.drive(&mut underway, lease, worker) {
            Step::Finished => {
                start_line.inspect(|line| line.task_ended(task));
                dispatcher.finish(task);
            }
            Step::WantsLease(demand) => {
                log::debug!(target: "lease", "{} asks for {}", executor.name(task), demand.memory);
                wait_for_start();
                dispatcher.request(task, underway, demand);
            }
            Step::AwaitsOthers => dispatcher.set_aside(task, underway),
        }
    }
}

fn log_grant(executor: &Executor<'_>, task: TaskId, grant: &Grant) {
    let Reviewer { tasks, cards, .. } = &executor.reviewer;
    match grant {
        Grant::Lease(on) => {
            let describe = |&card: &CardId| {
                let reserved = cards.with_table(|table| table.reserved(card)).unwrap_or_default();
                format!("{}, where {reserved} is now reserved", cards.devices[card].label)
            };
            log::debug!(target: "lease", "{} gets {}", tasks.name(task), Vec::from_iter(on.iter().map(describe)).join("; "));
        }
        Grant::Refusal(why) => log::debug!(target: "lease", "{} gets no card: {why:?}", tasks.name(task)),
        Grant::Start | Grant::Proceed => {}
    }
}

/// Watches the cards while tests hold or want them: for peaks, and for memory that others give back.
fn sample<'a>(dispatcher: &Dispatcher<'_, Underway<'a>>, executor: &Executor<'a>, run_is_over: &Receiver<()>) {
    let (tasks, cards) = (executor.reviewer.tasks, executor.reviewer.cards);
    let has_batches = !tasks.crews.is_empty() || tasks.ids().any(|task| tasks.entries(task).len() > 1);
    let (least_pause, slowness) = if has_batches { (PAUSE_FOR_CASES, 1) } else { (PAUSE, 4) };
    let mut pause = least_pause;
    let (mut last_progress, mut is_explained) = (cards.clock.now(), false);
    let mut display = Display { executor, shown_at: None, waits: HashMap::new() };
    while run_is_over.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
        let (began, is_waiting, held) = (cards.clock.now(), dispatcher.has_waiting(), cards.held());
        let shows = display.is_due(began);
        cards.read_now(&cards.ids().filter(|_| is_waiting || !held.is_empty()).collect::<Vec<_>>());
        pause = ((cards.clock.now() - began) * slowness).clamp(least_pause, LONGEST_PAUSE);
        let is_ready = dispatcher.reconsider(|waiting| display.show_waiting(waiting.filter(|_| shows)));
        if shows {
            display.show_memory();
        }
        let is_stuck = is_waiting && !is_ready && held.is_empty();
        if is_stuck && os::has_idle_residents() && cards.with_table(|table| table.may_hide_idle_workers()) {
            executor.dismiss(&InTheWay::All);
        }
        if !is_stuck {
            last_progress = began;
        } else if !is_explained && began - last_progress > SILENCE {
            let obstacles: indexmap::IndexSet<_> =
                cards.with_table(|table| cards.ids().flat_map(|it| table.obstacles(it)).collect());
            is_explained = !obstacles.is_empty();
            if is_explained {
                diag::note(format_args!("tests are waiting for a device: {}", Vec::from_iter(obstacles).join("; ")));
            }
        }
    }
}

/// Tells a progress display of the cards, and of the tests that wait for them.
struct Display<'d, 'a> {
    executor: &'d Executor<'a>,
    shown_at: Option<Duration>,
    /// The request that each task was last shown to wait for.
    waits: HashMap<TaskId, Demand>,
}

impl Display<'_, '_> {
    fn is_due(&mut self, now: Duration) -> bool {
        let is_due = self.executor.reviewer.results.events.wants_progress()
            && self.shown_at.is_none_or(|at| now > at + SHOW_EVERY);
        if is_due {
            self.shown_at = Some(now);
        }
        is_due
    }

    fn show_waiting(&mut self, waiting: impl Iterator<Item = (TaskId, Demand)>) {
        let (tasks, results) = (self.executor.reviewer.tasks, &self.executor.reviewer.results);
        for (task, demand) in waiting.filter(|(task, demand)| self.waits.insert(*task, *demand) != Some(*demand)) {
            let Some(entry) = tasks.entries(task).iter().find(|entry| !results.has_result(entry.id)) else { continue };
            let devices = tasks.devices(entry.instance, &tasks.pools[demand.pool].cards);
            let cards = Vec::from_iter(devices.iter().map(|device| &*device.label)).join(" or ");
            let wants = match demand {
                Demand { limit: 1, .. } => format!("{cards} to itself"),
                Demand { memory, .. } if memory.0 == 0 => format!("its turn on {cards}"),
                Demand { memory, .. } => format!("{memory} on {cards}"),
            };
            results.events.send(Event::Waiting { id: entry.id, name: entry.instance.name(), wants: wants.into() });
        }
    }

    fn show_memory(&self) {
        let cards = self.executor.reviewer.cards;
        for (card, device) in cards.ids().zip(&cards.devices).filter(|(_, device)| device.total.is_some()) {
            let (free, reserved) =
                cards.with_table(|table| (table.free(card), table.reserved(card).unwrap_or_default()));
            let (total, device) = (capacity(device), device.label.clone());
            let used = free.map(|free| total.saturating_sub(free));
            self.executor.reviewer.results.events.send(Event::Memory { device, total, used, reserved });
        }
    }
}
