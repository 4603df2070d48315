//! One card: what holds it, what fits beside that, and when a request that does not fit will.

use super::ids::TaskId;
use rlit_base::units::Bytes;
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use std::time::Duration;

/// What an H200's driver spends on starting a process. It stands in until a start has been measured.
pub const TYPICAL_START: Duration = Duration::from_millis(240);

/// What some tests take of a card, together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Load {
    pub memory: Bytes,
    pub tests: u32,
    /// The most tests that any of them will have on the card, itself included.
    pub limit: u32,
}

impl Default for Load {
    fn default() -> Load {
        Load::memory(Bytes::ZERO)
    }
}

impl Load {
    /// Memory that belongs to no lease.
    pub fn memory(memory: Bytes) -> Load {
        Load { memory, tests: 0, limit: u32::MAX }
    }
}

impl std::ops::Add for Load {
    type Output = Load;

    fn add(self, other: Load) -> Load {
        Load {
            memory: self.memory + other.memory,
            tests: self.tests.saturating_add(other.tests),
            limit: self.limit.min(other.limit),
        }
    }
}

/// What is on a card besides this run's leases.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct View {
    /// Held by other programs, which may never give it back.
    pub outside: Bytes,
    /// Other programs have the whole card, so that not even a test that reserves nothing fits.
    pub closed: bool,
    /// Our own tests hide how much of `outside` is still held.
    pub uncertain: bool,
    /// What ends by itself: the leases of other runs, and whatever tests use beyond their leases.
    pub others: Load,
    /// How long the driver takes to set up a process, if that has been measured.
    pub start_cost: Option<Duration>,
}

/// When something leaves a card, as far as is known. Of those with no known end, the oldest is expected first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Departure {
    At(Duration),
    Others,
    Began(Duration),
}

struct Hold {
    task: TaskId,
    load: Load,
    departure: Departure,
}

/// The room that a waiting request will have on a card, which later requests must leave alone.
#[derive(Clone, Copy, Debug)]
pub struct Opening {
    /// The last departure that it waits for.
    pub after: Departure,
    /// The request, with all that may stay.
    load: Load,
}

pub struct Card {
    total: Bytes,
    pub retired: bool,
    view: View,
    /// By departure.
    holds: Vec<Hold>,
    /// `holds` and `view.others`.
    load: Load,
    /// The task that started last, and when its head start ends.
    newest: Option<(TaskId, Duration)>,
    /// Amounts that were once available, each with the last time it was: falling amounts, rising times.
    highs: VecDeque<(Bytes, Duration)>,
}

impl Card {
    pub fn new(total: Bytes) -> Card {
        Card {
            total,
            retired: false,
            view: View::default(),
            holds: Vec::new(),
            load: Load::default(),
            newest: None,
            highs: VecDeque::new(),
        }
    }

    /// What other programs leave.
    pub fn available(&self) -> Bytes {
        self.total.saturating_sub(self.view.outside)
    }

    /// Whether other programs leave the card to a test of this size.
    pub fn could_hold(&self, memory: Bytes) -> bool {
        memory <= self.available() && !self.view.closed
    }

    /// What no lease has taken of that.
    pub fn room(&self) -> Bytes {
        self.available().saturating_sub(self.load.memory)
    }

    pub fn tests(&self) -> u32 {
        self.load.tests
    }

    pub fn is_uncertain(&self) -> bool {
        self.view.uncertain
    }

    /// `memory` is how far back [`Card::last_had`] must see.
    pub fn observe(&mut self, view: View, now: Duration, memory: Duration) {
        let had = self.available();
        while self.highs.back().is_some_and(|high| high.0 <= had) {
            self.highs.pop_back();
        }
        self.highs.push_back((had, now));
        let forgotten = now.saturating_sub(memory);
        while self.highs.front().is_some_and(|high| high.1 < forgotten) {
            self.highs.pop_front();
        }
        self.view = view;
        self.recount();
    }

    /// When other programs last left this much: `Duration::MAX` if they do now, and zero if too long ago.
    pub fn last_had(&self, memory: Bytes) -> Duration {
        if self.could_hold(memory) {
            return Duration::MAX;
        }
        let enough = self.highs.partition_point(|high| high.0 >= memory.max(Bytes(1)));
        enough.checked_sub(1).map_or(Duration::ZERO, |last| self.highs[last].1)
    }

    fn bears(&self, load: Load) -> bool {
        self.could_hold(load.memory) && load.tests <= load.limit
    }

    pub fn fits(&self, load: Load) -> bool {
        !self.retired && self.bears(self.load + load)
    }

    /// Whether a test that fits now would not delay `opening`: it is gone by then, or there is room for both.
    pub fn spares(&self, opening: &Opening, load: Load, ends: Option<Duration>) -> bool {
        matches!((ends, opening.after), (Some(ends), Departure::At(then)) if ends <= then)
            || self.bears(opening.load + load)
    }

    /// `None` if no departure would make room.
    pub fn opening(&self, mut load: Load) -> Option<Opening> {
        if self.retired || !self.bears(load) {
            return None;
        }
        let timed = (self.holds).partition_point(|hold| hold.departure < Departure::Others);
        let (timed, untimed) = self.holds.split_at(timed);
        let parts = |hold: &Hold| (hold.load, hold.departure);
        let present =
            (timed.iter().map(parts)).chain([(self.view.others, Departure::Others)]).chain(untimed.iter().map(parts));
        for (staying, after) in present.rev() {
            if !self.bears(load + staying) {
                return Some(Opening { after, load });
            }
            load = load + staying;
        }
        let after = Departure::At(Duration::ZERO);
        Some(Opening { after, load })
    }

    pub fn hold(&mut self, task: TaskId, load: Load, now: Duration, ends: Option<Duration>) {
        let departure = ends.map_or(Departure::Began(now), Departure::At);
        let place = (self.holds).partition_point(|hold| hold.departure <= departure);
        let hold = Hold { task, load, departure };
        self.holds.insert(place, hold);
        self.load = self.load + load;
    }

    /// Gives `task` a head start of at most `longest`: nothing else starts until that is over or the task ends.
    /// It is a little shorter than the driver needs for one process, so that the driver is never idle.
    pub fn close(&mut self, task: TaskId, now: Duration, longest: Duration) {
        let gap = self.view.start_cost.unwrap_or(TYPICAL_START) * 3 / 4;
        self.newest = Some((task, now + gap.min(longest)));
    }

    pub fn closed_until(&self, now: Duration) -> Option<Duration> {
        self.newest.map(|(_, until)| until).filter(|&until| until > now)
    }

    pub fn release(&mut self, task: TaskId) {
        self.newest.take_if(|newest| newest.0 == task);
        self.holds.retain(|hold| hold.task != task);
        self.recount();
    }

    fn recount(&mut self) {
        self.load = (self.holds.iter()).fold(self.view.others, |sum, hold| sum + hold.load);
    }
}
