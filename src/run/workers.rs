//! The threads of a run. Each worker asks the scheduler for its own next task, so no thread stands between two tests.

use super::active::Active;
use super::books::Tenure;
use super::driver::{Driver, Queue};
use super::lock;
use super::results::Why;
use crate::diag;
use crate::schedule::Decision;
use std::sync::PoisonError;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::{Duration, Instant};

/// As much as the main thread has, which is a worker too.
const STACK: usize = 8 << 20;
/// How soon an idle worker notices that the run was stopped.
const DOZE: Duration = Duration::from_millis(200);
/// The pause between samples of the cards. A slow driver gets a longer one.
const PAUSE: (Duration, Duration) = (Duration::from_millis(20), Duration::from_millis(200));
/// How long every device test must have been waiting before the user is told why.
const SILENCE: Duration = Duration::from_secs(1);

/// Returns when every task has ended, or the run has been stopped.
pub fn run(driver: &Driver<'_>) {
    let halt = driver.halt.clone();
    let interrupted = driver.interrupted.clone();
    crate::os::on_interrupt(move || {
        interrupted.get_or_init(|| ());
        halt.raise(Why::Interrupt);
    });
    std::thread::scope(|scope| {
        // Dropping these, as this thread leaves the scope, ends the two helpers.
        let ((_timing, timer), (_sampling, sampler)) = (channel::<()>(), channel::<()>());
        let spawn = || std::thread::Builder::new().stack_size(STACK);
        if let Some(limit) = driver.options.max_time {
            scope.spawn(move || {
                if timer.recv_timeout(limit) == Err(RecvTimeoutError::Timeout) {
                    driver.halt.raise(Why::MaxTime);
                }
            });
        }
        if !driver.layout.cards.is_empty() {
            scope.spawn(move || sample(driver, &sampler));
        }
        for worker in 1..driver.workers {
            if let Err(error) = spawn().spawn_scoped(scope, move || serve(driver, worker)) {
                let workers = crate::text::count(worker, "worker");
                diag::warn(format_args!("going on with {workers}: cannot start another: {error}"));
                break;
            }
        }
        serve(driver, 0);
    });
}

/// Wakes the other workers as one leaves, and stops them if it leaves by a panic.
struct Leaving<'d, 'a>(&'d Driver<'a>);

impl Drop for Leaving<'_, '_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.halt.raise(Why::Interrupt);
        }
        self.0.wake.notify_all();
    }
}

fn serve(driver: &Driver<'_>, worker: usize) {
    let _leaving = Leaving(driver);
    let mut queue = lock(&driver.queue);
    while driver.halt.why().is_none() {
        let idle = queue.idle;
        let mut decision = queue.scheduler.next(driver.now(), false, idle);
        if decision == Decision::Look {
            drop(queue);
            decision = look(driver);
            queue = lock(&driver.queue);
            if decision == Decision::Wait {
                continue;
            }
        }
        let (task, lease) = match decision {
            Decision::Done => break,
            Decision::Wait | Decision::Look => {
                queue.idle += 1;
                let alarm = queue.scheduler.packer.alarm();
                let doze = alarm.map_or(DOZE, |alarm| alarm.saturating_sub(driver.now()).min(DOZE));
                let woken = driver.wake.wait_timeout(queue, doze);
                queue = woken.unwrap_or_else(PoisonError::into_inner).0;
                queue.idle -= 1;
                continue;
            }
            Decision::Start(task) => (task, Ok(Vec::new())),
            Decision::Lease(task, cards) => (task, Ok(cards)),
            Decision::Refuse(task, refusal) => (task, Err(refusal)),
        };
        let active = queue.paused.remove(&task);
        // There may be work for more than one, and whoever is woken passes it on.
        if queue.idle > 0 {
            driver.wake.notify_one();
        }
        drop(queue);
        let active = active.unwrap_or_else(|| Active::new(driver, task));
        match lease {
            Ok(cards) => driver.drive(active, cards, worker),
            Err(refusal) => driver.refuse(active, refusal),
        }
        queue = lock(&driver.queue);
    }
}

/// Asks the scheduler on fresh figures, and enters a lease in the books before any other run can take its memory.
fn look(driver: &Driver<'_>) -> Decision {
    driver.cards.refresh();
    driver.cards.with_books(|books| {
        let Queue { scheduler, paused, idle, .. } = &mut *lock(&driver.queue);
        let now = driver.now();
        driver.cards.inform(books, &mut scheduler.packer, now);
        let decision = scheduler.next(now, true, *idle);
        if let Decision::Lease(task, cards) = &decision {
            let active = paused.entry(*task).or_insert_with(|| Active::new(driver, *task));
            let tenure = Tenure {
                cards: cards.clone(),
                from: now,
                load: active.demand.map(|demand| demand.load()).unwrap_or_default(),
                ..Tenure::default()
            };
            let name = driver.layout.entries[*task].instance.name().to_string();
            books.grant(*task, name.into(), active.tree.clone(), tenure);
        }
        if decision == Decision::Wait {
            books.wish_for(scheduler.packer.kept());
        }
        decision
    })
}

/// Watches the cards while tests hold or want them: for peaks, and for memory that others give back.
fn sample(driver: &Driver<'_>, over: &Receiver<()>) {
    let mut pause = PAUSE.0;
    let (mut last_progress, mut explained) = (Instant::now(), false);
    while over.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
        let began = Instant::now();
        let waiting = lock(&driver.queue).scheduler.packer.has_waiting();
        let held = driver.cards.held();
        let cards = 0..driver.layout.cards.len();
        for card in cards.clone().filter(|card| waiting || held.contains(card)) {
            driver.cards.read(card, Duration::ZERO);
        }
        pause = (began.elapsed() * 4).clamp(PAUSE.0, PAUSE.1);
        let obstacles = driver.cards.with_books(|books| {
            let packer = &mut lock(&driver.queue).scheduler.packer;
            driver.cards.inform(books, packer, driver.now());
            let ready = packer.can_decide(driver.now());
            if ready {
                driver.wake.notify_one();
            }
            // A test whose turn has come keeps its wish until a worker is free to take the lease.
            if !ready || !packer.kept().is_empty() {
                books.wish_for(packer.kept());
            }
            if ready || !waiting || !held.is_empty() {
                last_progress = began;
            }
            let due = !explained && last_progress.elapsed() > SILENCE;
            cards.filter(|_| due).flat_map(|card| books.obstacles(card)).collect::<Vec<_>>()
        });
        if !obstacles.is_empty() {
            explained = true;
            diag::note(format_args!("tests are waiting for a device: {}", obstacles.join("; ")));
        }
    }
}
