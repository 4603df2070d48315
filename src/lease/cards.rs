//! The cards as they are now: reads their memory, grants leases, and shows those to other runs.

use super::capacity;
use super::clock::Clock;
use super::health::Health;
use super::observed::Observed;
use super::shared::{Peers, SharedFolder};
use super::table::{LATE_FREEING, Table};
use crate::plan::{DeviceNeed, Sight};
use parking_lot::Mutex;
use rlit_base::diag;
use rlit_base::units::Bytes;
use rlit_device::{Device, Monitor, Reading};
use rlit_os::Tree;
use rlit_schedule::{CardId, Load, Packer, Pool, TaskId};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

/// How old a reading may be when a test starts on it. A card with tests of ours on it is being sampled anyway, and
/// its driver can be slow to answer.
const FRESH: Duration = Duration::from_millis(5);
const FRESH_WHILE_SAMPLED: Duration = Duration::from_millis(250);
/// Failed readings in a row after which a card is not read again.
const MOST_ERRORS: u32 = 2;
/// How long the cards are watched for the memory that a test says it lacked, and the pause between those readings.
const SHORTAGE_WATCH: Duration = Duration::from_millis(300);
const REREAD: Duration = Duration::from_millis(10);
/// How long before the end of a test its failed allocation may have been, with no reading in between.
const BLIND_SPOT: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Default)]
struct LastReading {
    at: Option<Duration>,
    errors_in_a_row: u32,
}

/// The lease table, with the folder through which other runs see it.
struct SharedTable {
    table: Table,
    folder: Option<(SharedFolder, PathBuf)>,
}

/// The order of locks is a card's `reading`, then `shared`, then the folder's, then the scheduler's.
pub struct Cards {
    /// By [`CardId`]: the device through which each card is watched.
    pub devices: Vec<Arc<Device>>,
    pub health: Health,
    pub clock: Arc<dyn Clock>,
    monitor: Monitor,
    /// Held while the card is read, so that readings are digested in order.
    reading: Vec<Mutex<()>>,
    last_readings: Mutex<Vec<LastReading>>,
    shared: Mutex<SharedTable>,
}

fn warn_unshared(folder: &std::path::Path, error: &std::io::Error) {
    diag::warn(format_args!(
        "cannot share leases through {}: {error}; other rlit runs will count as other programs \
         (RLIT_LEASE_DIR names another folder)",
        folder.display()
    ));
}

impl Cards {
    /// With no `folder`, other runs count as other programs.
    pub fn new(devices: Vec<Arc<Device>>, pools: &[Pool], folder: Option<PathBuf>, clock: Arc<dyn Clock>) -> Cards {
        let open =
            |path: PathBuf| Some((SharedFolder::open(&path).inspect_err(|it| warn_unshared(&path, it)).ok()?, path));
        let folder = folder.filter(|_| devices.iter().any(|device| device.total.is_some())).and_then(open);
        Cards {
            monitor: Monitor::default(),
            health: Health::new(&devices, pools, clock.clone()),
            reading: devices.iter().map(|_| Mutex::default()).collect(),
            last_readings: Mutex::new(vec![LastReading::default(); devices.len()]),
            shared: Mutex::new(SharedTable { table: Table::new(&devices, clock.clone()), folder }),
            devices,
            clock,
        }
    }

    pub fn ids(&self) -> impl Iterator<Item = CardId> + use<> {
        (0..self.devices.len()).map(CardId)
    }

    /// Calls `change` with the table up to date and other runs kept out, and then shows them what it did.
    pub fn update_table<T>(&self, change: impl FnOnce(&mut Table) -> T) -> T {
        let SharedTable { table, folder } = &mut *self.shared.lock();
        let Some((open, path)) = folder else {
            return change(table);
        };
        let _turn = open.lock();
        table.set_peers(open.peers(self.clock.wall_ms()));
        let changed = change(table);
        if let Err(error) = open.write(table.page()) {
            warn_unshared(path, &error);
            table.set_peers(Peers::default());
            *folder = None;
        }
        changed
    }

    /// Calls `look` with the table as it is, at no cost in files. Other runs learn nothing of it.
    pub fn with_table<T>(&self, look: impl FnOnce(&mut Table) -> T) -> T {
        look(&mut self.shared.lock().table)
    }

    /// Tells the scheduler what is on each card besides our leases, and which cards can have no lease.
    pub fn inform(&self, table: &Table, packer: &mut Packer) {
        let now = self.clock.now();
        for card in self.ids() {
            let mut view = table.view(card);
            if self.health.is_resetting(card) {
                view.others = view.others + Load { tests: 1, limit: 1, ..Load::default() };
            }
            packer.observe(card, view, now);
            packer.set_retired(card, self.health.is_out(card));
        }
    }

    /// The cards that our tests are on.
    pub fn held(&self) -> Vec<CardId> {
        self.with_table(|table| self.ids().filter(|&card| table.is_held(card)).collect())
    }

    /// Reads the cards whose figures are too old to start a test on.
    pub fn refresh(&self) {
        let held = self.held();
        for card in self.ids() {
            self.read(card, if held.contains(&card) { FRESH_WHILE_SAMPLED } else { FRESH });
        }
    }

    pub fn read_now(&self, cards: &[CardId]) {
        cards.iter().for_each(|&card| self.read(card, Duration::ZERO));
    }

    /// Reads a card, unless a reading began within `age` before this call.
    fn read(&self, card: CardId, age: Duration) {
        let called = self.clock.now();
        let is_needless = || {
            let last = self.last_readings.lock()[card];
            let is_fresh = last.at.is_some_and(|at| at + age > called);
            let is_unreadable = last.errors_in_a_row >= MOST_ERRORS || self.health.is_resetting(card);
            is_fresh || is_unreadable || self.health.is_out(card)
        };
        if self.devices[card].total.is_none() || is_needless() {
            return;
        }
        let _turn = self.reading[card].lock();
        if is_needless() {
            return;
        }
        let asked = self.clock.now();
        let errors_in_a_row = match self.monitor.read(&self.devices[card]) {
            Ok(reading) => {
                self.health.answered(card, asked);
                self.digest(card, reading);
                0
            }
            Err(why) => self.unreadable(card, &why, asked),
        };
        self.last_readings.lock()[card] = LastReading { at: Some(asked), errors_in_a_row };
    }

    fn digest(&self, card: CardId, reading: Reading) {
        let host = self.devices[card].shares_host_memory.then(rlit_os::available_memory).flatten();
        self.update_table(|table| {
            table.host_memory = host.or(table.host_memory);
            table.digest(card, &reading);
        });
    }

    /// Returns how many readings in a row have now failed. One that fell into a reset of the driver does not count.
    fn unreadable(&self, card: CardId, why: &str, asked: Duration) -> u32 {
        self.probe(card);
        // Figures that can no longer change would keep tests waiting for ever.
        self.digest(card, Reading::default());
        if self.health.during(&[card], asked, asked) == super::Condition::WasReset {
            return 0;
        }
        let errors = self.last_readings.lock()[card].errors_in_a_row + 1;
        if errors == MOST_ERRORS && !self.health.is_out(card) {
            diag::warn(format_args!(
                "cannot read the free memory of {}: {why}; its tests are packed by their claims alone",
                self.devices[card].label
            ));
        }
        errors
    }

    /// Starts a new process on the card, to see whether it still works.
    pub fn probe(&self, card: CardId) {
        self.health.probe(card, &|device| self.monitor.liveness(device));
    }

    /// Completes the observation of an ended lease that had its cards to itself. Whatever other program it shared them
    /// with is still there, and if there is none, all the memory that came and went was its own.
    pub fn settle_alone(&self, observed: &mut Observed) {
        let frees_late = observed.cards.iter().any(|&card| self.devices[card].frees_memory_late());
        let deadline = self.clock.now() + if frees_late { LATE_FREEING } else { Duration::ZERO };
        loop {
            self.read_now(&observed.cards);
            observed.intruded = self.with_table(|table| table.grew_during(observed));
            if !observed.intruded || self.clock.now() >= deadline {
                break;
            }
            self.clock.sleep(REREAD);
        }
        if !observed.intruded {
            observed.peak = observed.peak.or(observed.at_most.take());
        }
    }

    fn id_of(&self, device: &Device) -> Option<CardId> {
        self.ids().find(|&card| self.devices[card].card == device.card)
    }

    /// For a test that says it ran out of memory: makes the tests on every card that it sees its company, since an
    /// allocation that fails on a card that it has not leased leaves no trace there.
    pub fn widen(&self, need: &DeviceNeed, observed: &mut Observed) {
        let in_sight: Vec<_> = need.sight.cards().iter().filter_map(|device| self.id_of(device)).collect();
        if !observed.elsewhere.is_empty() && in_sight.iter().any(|&card| !observed.is_on(card)) {
            observed.beside.append(&mut observed.elsewhere);
            observed.by_others.include(observed.on_other_cards);
            observed.in_sight = in_sight;
        }
    }

    /// How many cards a test must lease to cover those that it was seen on. 0 if it was seen on none.
    pub fn used_by(&self, need: &DeviceNeed, observed: &Observed) -> u32 {
        let is_leased = |device: &Device| self.id_of(device).is_some_and(|card| observed.cards.contains(&card));
        let is_used = |device: &Arc<Device>| self.id_of(device).is_some_and(|card| observed.used.contains(&card));
        let cards = need.sight.in_order(is_leased);
        let count = match need.sight {
            // It goes by the cards' own numbers, which no choice of fewer cards would cover.
            Sight::Given(_) if cards.iter().any(|device| is_used(device) && !is_leased(device)) => cards.len(),
            Sight::Given(_) => observed.used.len(),
            _ => cards.iter().rposition(is_used).map_or(0, |place| place + 1),
        };
        count as u32
    }

    /// For a test that says it ran out of memory beside others: watches for a moment, until those are seen to hold
    /// a `convincing` amount. Sampling can miss an allocation that came just before the failure.
    pub fn look_for_shortage(&self, task: TaskId, observed: &mut Observed, convincing: Bytes) {
        let deadline = self.clock.now() + SHORTAGE_WATCH;
        let cards: Vec<_> =
            self.ids().filter(|&card| observed.is_on(card) || observed.in_sight.contains(&card)).collect();
        loop {
            self.read_now(&cards);
            // Readings cannot contradict the test if there are none, or if a neighbour came and went between two.
            let in_use = |table: &Table, card: CardId| {
                let is_seen =
                    !table.left_unmeasured(card, task, observed.until.saturating_sub(BLIND_SPOT).max(observed.from));
                capacity(&self.devices[card]).saturating_sub(table.free(card).filter(|_| is_seen).unwrap_or_default())
            };
            let most = self.with_table(|table| cards.iter().map(|&card| in_use(table, card)).max());
            observed.by_others.see(most.unwrap_or_default());
            if observed.by_others.seen >= convincing || self.clock.now() >= deadline {
                return;
            }
            self.clock.sleep(REREAD);
        }
    }
}

/// A task's hold on its cards. Dropping it ends the lease.
pub struct Lease<'a> {
    cards: &'a Cards,
    task: TaskId,
    pub on: Vec<CardId>,
    /// Tells the scheduler. `None` once the lease has ended.
    on_release: Option<&'a (dyn Fn(TaskId) + Sync)>,
}

impl<'a> Lease<'a> {
    /// The guard of a lease that [`Table::grant`] has just recorded.
    pub fn new(cards: &'a Cards, task: TaskId, on: Vec<CardId>, on_release: &'a (dyn Fn(TaskId) + Sync)) -> Lease<'a> {
        Lease { cards, task, on, on_release: Some(on_release) }
    }

    /// From now on, the device memory of these processes is charged to the lease.
    pub fn attach(&self, tree: &Tree) {
        self.cards.with_table(|table| table.attach(self.task, tree.clone()));
    }

    /// Every process that was on the lease's cards at the last reading, whoever owns it.
    pub fn processes_on_cards(&self) -> Vec<u32> {
        self.cards.with_table(|table| self.on.iter().flat_map(|&card| table.processes(card)).collect())
    }

    /// What was seen since the lease began, or since the last call.
    pub fn take_observed(&self) -> Observed {
        self.cards.with_table(|table| table.take_observed(self.task))
    }

    /// Ends the lease once its processes have been ended. With `stuck`, some would not die.
    pub fn release(mut self, stuck: bool) -> Observed {
        self.end(stuck)
    }

    fn end(&mut self, stuck: bool) -> Observed {
        let Some(on_release) = self.on_release.take() else { return Observed::default() };
        let mut observed = self.cards.update_table(|table| table.release(self.task, stuck));
        if observed.beside.is_empty() {
            self.cards.settle_alone(&mut observed);
        }
        on_release(self.task);
        observed
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        self.end(false);
    }
}
