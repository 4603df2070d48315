//! The cards as they are now: reads their memory, and shares our leases with other runs.

use super::books::{Books, Tenure};
use super::health::Health;
use super::layout::Layout;
use super::ledger::{self, Ledger};
use super::lock;
use crate::device::{Device, Monitor, Reading};
use crate::diag;
use crate::schedule::Packer;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// How old a reading may be when a test starts on it. A card with tests of ours on it is being sampled anyway, and
/// its driver can be slow to answer.
const FRESH: Duration = Duration::from_millis(5);
const FRESH_WHILE_SAMPLED: Duration = Duration::from_millis(250);
/// Failed readings in a row after which a card is not read again.
const MOST_ERRORS: u32 = 2;

#[derive(Default)]
struct Gauge {
    read_at: Option<Instant>,
    errors: u32,
}

struct Desk {
    books: Books,
    ledger: Option<Ledger>,
}

/// The order of locks is a card's `reading`, then `desk`, then the ledger's, then the scheduler's.
pub struct Cards {
    devices: Vec<Arc<Device>>,
    pub monitor: Monitor,
    pub health: Health,
    /// Held while the card is read, so that readings are digested in order.
    reading: Vec<Mutex<()>>,
    gauges: Mutex<Vec<Gauge>>,
    desk: Mutex<Desk>,
}

fn warn_unshared(error: &std::io::Error) {
    diag::warn(format_args!(
        "cannot share leases through {}: {error}; other rlit runs will count as other programs \
         (RLIT_LEASE_DIR names another folder)",
        ledger::folder().display()
    ));
}

impl Cards {
    pub fn new(layout: &Layout<'_>) -> Cards {
        let devices = layout.cards.clone();
        let shared = devices.iter().any(|device| device.total.is_some());
        let open = || Ledger::open(&ledger::folder()).inspect_err(warn_unshared).ok();
        Cards {
            monitor: Monitor::default(),
            health: Health::new(&devices, &layout.pools),
            reading: devices.iter().map(|_| Mutex::default()).collect(),
            gauges: Mutex::new(devices.iter().map(|_| Gauge::default()).collect()),
            desk: Mutex::new(Desk { books: Books::new(&devices), ledger: shared.then(open).flatten() }),
            devices,
        }
    }

    /// Calls `change` with the books up to date and other runs kept out, and then shows them what it did.
    pub fn with_books<T>(&self, change: impl FnOnce(&mut Books) -> T) -> T {
        let Desk { books, ledger } = &mut *lock(&self.desk);
        let Some(open) = ledger else {
            return change(books);
        };
        let _turn = open.lock();
        books.set_peers(open.peers());
        let changed = change(books);
        if let Err(error) = open.write(books.page()) {
            warn_unshared(&error);
            books.set_peers(Vec::new());
            *ledger = None;
        }
        changed
    }

    pub fn inform(&self, books: &Books, packer: &mut Packer, now: Duration) {
        for card in 0..self.devices.len() {
            packer.observe(card, books.view(card), now);
            packer.set_retired(card, self.health.is_out(card));
        }
    }

    /// The cards that our tests are on.
    pub fn held(&self) -> Vec<usize> {
        let desk = lock(&self.desk);
        (0..self.devices.len()).filter(|&card| desk.books.is_held(card)).collect()
    }

    /// Reads the cards whose figures are too old to start a test on.
    pub fn refresh(&self) {
        let held = self.held();
        for card in 0..self.devices.len() {
            let sampled = held.contains(&card);
            self.read(card, if sampled { FRESH_WHILE_SAMPLED } else { FRESH });
        }
    }

    /// Reads a card, unless that was done within `age` before this call.
    pub fn read(&self, card: usize, age: Duration) {
        let device = &self.devices[card];
        let asked = Instant::now();
        let needless = || {
            let gauge = &lock(&self.gauges)[card];
            let fresh = gauge.read_at.is_some_and(|at| asked.duration_since(at) < age);
            fresh || gauge.errors >= MOST_ERRORS || self.health.is_out(card)
        };
        if device.total.is_none() || needless() {
            return;
        }
        let _turn = lock(&self.reading[card]);
        if needless() {
            return;
        }
        let reading = self.monitor.read(device);
        let errors = match reading {
            Ok(_) => 0,
            Err(_) => lock(&self.gauges)[card].errors + 1,
        };
        match reading {
            Ok(reading) => self.digest(card, reading),
            Err(why) => self.unreadable(card, &why, errors),
        }
        let read_at = Some(Instant::now());
        lock(&self.gauges)[card] = Gauge { read_at, errors };
    }

    fn digest(&self, card: usize, mut reading: Reading) {
        let integrated = self.devices[card].integrated;
        let host = integrated.then(crate::os::available_memory).flatten();
        reading.free = reading.free.into_iter().chain(host).min();
        self.with_books(|books| {
            books.host_memory = host.or(books.host_memory);
            books.digest(card, &reading);
        });
    }

    fn unreadable(&self, card: usize, why: &str, errors: u32) {
        self.health.probe(card, &self.monitor);
        // Figures that can no longer change would keep tests waiting for ever.
        self.digest(card, Reading::default());
        if errors == MOST_ERRORS && !self.health.is_out(card) {
            diag::warn(format_args!(
                "cannot read the free memory of {}: {why}; its tests are packed by their claims alone",
                self.devices[card].label
            ));
        }
    }

    /// Ends a lease whose processes have been ended. With `stuck`, some would not die, and its memory stays taken.
    pub fn release(&self, task: usize, stuck: bool) -> Tenure {
        let mut tenure = self.with_books(|books| books.release(task, stuck));
        if tenure.neighbours.is_empty() {
            for &card in &tenure.cards {
                self.read(card, Duration::ZERO);
            }
            lock(&self.desk).books.settle_alone(&mut tenure);
        }
        tenure
    }
}
