//! A machine on paper that drives the scheduler, and checks every decision against its own books.

use super::*;
use crate::units::Bytes;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

pub const PATIENCE: Duration = Duration::from_secs(60);

pub fn seconds(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds)
}

#[derive(Clone, Debug, Default)]
pub struct Test {
    pub group: Option<usize>,
    /// Before the lease, or all of a test that needs none.
    pub build: Duration,
    pub demand: Option<Demand>,
    /// How long the lease really lasts, once the test has its context.
    pub hold: Duration,
}

impl Test {
    /// A test on pool 0 whose duration the scheduler knows.
    pub fn timed(memory: Bytes, hold: Duration) -> Test {
        let demand = Demand {
            pool: 0,
            memory,
            limit: u32::MAX,
            duration: Some(hold),
            head_start: Duration::ZERO,
            deferred: false,
        };
        Test { demand: Some(demand), hold, ..Test::default() }
    }

    pub fn with(mut self, change: impl FnOnce(&mut Demand)) -> Test {
        change(self.demand.as_mut().unwrap());
        self
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Event {
    /// From now on, other programs hold this much of a card.
    Outside(usize, Bytes),
    Retire(usize),
    Built(usize),
    HasContext(usize),
    Exiting(usize),
    Ran(usize),
    Tick,
}

#[derive(Clone, Debug, Default)]
pub struct Machine {
    pub totals: Vec<Bytes>,
    pub pools: Vec<Pool>,
    pub groups: Vec<u32>,
    pub workers: usize,
    /// What the driver spends on making a context, and on ending it. It shares itself evenly among such jobs.
    pub context: (Duration, Duration),
    pub events: Vec<(Duration, Event)>,
}

#[derive(Clone, Debug, Default)]
pub struct Fate {
    pub leased: Option<(Duration, Vec<usize>)>,
    pub refused: Option<Refusal>,
    pub ended: Option<Duration>,
}

pub struct Outcome {
    pub fates: Vec<Fate>,
    pub elapsed: Duration,
    /// Requests looked at, for each test.
    pub effort: f64,
}

impl Machine {
    /// One pool of identical cards.
    pub fn new(cards: usize, total: Bytes, workers: usize) -> Machine {
        let pool = Pool { cards: (0..cards).collect(), count: 1 };
        Machine { totals: vec![total; cards], pools: vec![pool], workers, ..Machine::default() }
    }

    /// Runs the tests in the order that a real run gives them.
    pub fn run_reordered(&self, tests: &[Test]) -> Outcome {
        let sized = |test: &Test| (test.demand.unwrap(), self.totals[0]);
        let sized: Vec<_> = tests.iter().map(sized).collect();
        let order = order(&sized, &self.pools, self.workers).into_iter();
        let tests: Vec<_> = order.map(|place| tests[place].clone()).collect();
        self.run(&tests)
    }

    pub fn run(&self, tests: &[Test]) -> Outcome {
        let task =
            |test: &Test| Task { group: test.group, first: test.demand.filter(|_| test.build.is_zero()).map(Box::new) };
        let packer = Packer::new(&self.totals, self.pools.clone(), PATIENCE);
        let mut run = Run {
            machine: self,
            tests,
            scheduler: Scheduler::new(tests.iter().map(task).collect(), &self.groups, packer),
            now: Duration::ZERO,
            events: self.events.iter().copied().map(Reverse).collect(),
            busy: 0,
            driver: Vec::new(),
            outside: vec![Some(Bytes::ZERO); self.totals.len()],
            on_card: vec![Vec::new(); self.totals.len()],
            in_group: vec![Vec::new(); self.groups.len()],
            fates: vec![Fate::default(); tests.len()],
        };
        let mut idle_ticks = 0;
        loop {
            while let Some(&Reverse((at, event))) = run.events.peek()
                && at <= run.now
            {
                run.events.pop();
                run.happen(event);
            }
            if run.dispatch() {
                break;
            }
            idle_ticks = if run.busy == 0 { idle_ticks + 1 } else { 0 };
            assert!(idle_ticks < 1000, "stuck");
            if run.busy == 0 {
                run.after(seconds(1.0), Event::Tick);
            }
            run.pass_time();
        }
        assert!(run.fates.iter().all(|fate| fate.ended.is_some()));
        Outcome {
            fates: run.fates,
            elapsed: run.now,
            effort: run.scheduler.packer.examined.get() as f64 / tests.len() as f64,
        }
    }
}

struct Run<'a> {
    machine: &'a Machine,
    tests: &'a [Test],
    scheduler: Scheduler,
    now: Duration,
    events: BinaryHeap<Reverse<(Duration, Event)>>,
    busy: usize,
    /// The work left in each of the driver's jobs, and what follows it.
    driver: Vec<(Duration, Event)>,
    /// `None` once the card is retired.
    outside: Vec<Option<Bytes>>,
    on_card: Vec<Vec<usize>>,
    in_group: Vec<Vec<usize>>,
    fates: Vec<Fate>,
}

impl Run<'_> {
    fn after(&mut self, delay: Duration, event: Event) {
        self.events.push(Reverse((self.now + delay, event)));
    }

    fn pass_time(&mut self) {
        let sharing = self.driver.len() as u32;
        let soonest = self.driver.iter().map(|job| self.now + job.0 * sharing).min();
        let alarm = self.scheduler.packer.alarm().filter(|&alarm| alarm > self.now);
        let event = self.events.peek().map(|event| event.0.0);
        let then = [soonest, alarm, event].into_iter().flatten().min().unwrap();
        let done = (then - self.now).checked_div(sharing).unwrap_or_default();
        self.now = then;
        for (left, next) in std::mem::take(&mut self.driver) {
            self.after_driver(left - done, next);
        }
    }

    fn after_driver(&mut self, work: Duration, event: Event) {
        match work.is_zero() {
            true => self.after(Duration::ZERO, event),
            false => self.driver.push((work, event)),
        }
    }

    fn happen(&mut self, event: Event) {
        match event {
            Event::Outside(card, held) => {
                self.outside[card] = self.outside[card].and(Some(held));
                self.observe();
            }
            Event::Retire(card) => {
                self.outside[card] = None;
                self.scheduler.packer.set_retired(card, true);
            }
            Event::Built(task) => {
                self.busy -= 1;
                match self.tests[task].demand {
                    Some(demand) => self.scheduler.packer.request(task, demand),
                    None => self.end(task),
                }
            }
            Event::HasContext(task) => self.after(self.tests[task].hold, Event::Exiting(task)),
            Event::Exiting(task) => self.after_driver(self.machine.context.1, Event::Ran(task)),
            Event::Ran(task) => {
                self.busy -= 1;
                for &card in &self.fates[task].leased.as_ref().unwrap().1 {
                    self.on_card[card].retain(|&other| other != task);
                }
                self.scheduler.packer.release(task);
                self.end(task);
            }
            Event::Tick => self.observe(),
        }
    }

    fn observe(&mut self) {
        for (card, outside) in self.outside.iter().enumerate() {
            let view = View { outside: outside.unwrap_or_default(), ..View::default() };
            self.scheduler.packer.observe(card, view, self.now);
        }
    }

    /// Gives work to the free workers, and says whether the run is over.
    fn dispatch(&mut self) -> bool {
        while self.busy < self.machine.workers {
            match self.scheduler.next(self.now, true, self.machine.workers - self.busy - 1) {
                Decision::Start(task) => {
                    self.begin(task);
                    self.after(self.tests[task].build, Event::Built(task));
                }
                Decision::Lease(task, cards) => self.lease(task, cards),
                Decision::Refuse(task, refusal) => {
                    self.fates[task].refused = Some(refusal);
                    self.end(task);
                }
                Decision::Look => panic!("the cards were observed"),
                Decision::Wait => break,
                Decision::Done => return true,
            }
        }
        false
    }

    fn begin(&mut self, task: usize) {
        self.busy += 1;
        if let Some(group) = self.tests[task].group
            && !self.in_group[group].contains(&task)
        {
            self.in_group[group].push(task);
            assert!(self.in_group[group].len() <= self.machine.groups[group] as usize);
        }
    }

    fn lease(&mut self, task: usize, cards: Vec<usize>) {
        self.begin(task);
        let demand = |task: &usize| self.tests[*task].demand.unwrap();
        let pool = &self.machine.pools[demand(&task).pool];
        assert_eq!(cards.len(), pool.count);
        for &card in &cards {
            assert!(pool.cards.contains(&card) && !self.on_card[card].contains(&task));
            self.on_card[card].push(task);
            let mut used = self.outside[card].expect("a retired card was leased");
            for present in self.on_card[card].iter().map(demand) {
                used = used + present.memory;
                assert!(self.on_card[card].len() <= present.limit as usize);
            }
            assert!(used <= self.machine.totals[card], "overfilled");
        }
        assert!(self.fates[task].leased.replace((self.now, cards)).is_none());
        self.after_driver(self.machine.context.0, Event::HasContext(task));
    }

    fn end(&mut self, task: usize) {
        let before = self.fates[task].ended.replace(self.now);
        assert!(before.is_none(), "two verdicts");
        if let Some(group) = self.tests[task].group {
            self.in_group[group].retain(|&other| other != task);
        }
        self.scheduler.finish(task);
    }
}
