//! A machine on paper that drives the scheduler, and checks every decision against its own records.

use super::*;
use rlit_base::units::Bytes;
use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

pub const PATIENCE: Duration = Duration::from_secs(60);

pub fn seconds(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds)
}

#[derive(Clone, Debug, Default)]
pub struct Test {
    pub group: Option<usize>,
    pub host: HostDemand,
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
            pool: PoolId(0),
            memory,
            limit: u32::MAX,
            duration: Some(hold),
            head_start: Duration::ZERO,
            deferred: false,
        };
        Test { demand: Some(demand), hold, ..Test::default() }
    }

    fn host_demand(&self) -> HostDemand {
        let mut host = self.host.clone();
        host.shares.extend(self.group.map(|group| (ResourceId(group), 1)));
        host
    }

    pub fn with(mut self, change: impl FnOnce(&mut Demand)) -> Test {
        change(self.demand.as_mut().unwrap());
        self
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Event {
    /// From now on, other programs hold this much of a card.
    Outside(CardId, Bytes),
    Retire(CardId),
    Built(TaskId),
    HasContext(TaskId),
    Exiting(TaskId),
    Ran(TaskId),
    Tick,
}

#[derive(Clone, Debug, Default)]
pub struct Machine {
    pub totals: Vec<Bytes>,
    pub pools: Vec<Pool>,
    /// The capacity of each resource. A parallelism group is a resource of which each test takes 1.
    pub groups: Vec<u64>,
    pub workers: usize,
    /// What the driver spends on making a context, and on ending it. It shares itself evenly among such jobs.
    pub context: (Duration, Duration),
    /// What the run has measured of that. It bounds each head start.
    pub measured_start: Option<Duration>,
    pub events: Vec<(Duration, Event)>,
}

#[derive(Clone, Debug, Default)]
pub struct Fate {
    pub leased: Option<(Duration, Vec<CardId>)>,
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
        let pool = Pool { cards: (0..cards).map(CardId).collect(), count: 1 };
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
        let numbered = || tests.iter().enumerate().map(|(task, test)| (TaskId(task), test));
        let tasks = Tasks {
            count: tests.len(),
            host: numbered().map(|(task, test)| (task, test.host_demand())).collect(),
            first_lease: numbered()
                .filter_map(|(task, it)| Some((task, it.demand.filter(|_| it.build.is_zero())?)))
                .collect(),
            capacities: self.groups.clone(),
        };
        let packer = Packer::new(&self.totals, self.pools.clone(), PATIENCE);
        let mut run = Run {
            machine: self,
            tests,
            scheduler: Scheduler::new(tasks, self.workers, packer).unwrap(),
            now: Duration::ZERO,
            events: self.events.iter().copied().map(Reverse).collect(),
            busy: 0,
            driver: Vec::new(),
            outside: vec![Some(Bytes::ZERO); self.totals.len()],
            on_card: vec![Vec::new(); self.totals.len()],
            underway: BTreeSet::new(),
            running: BTreeSet::new(),
            fates: vec![Fate::default(); tests.len()],
        };
        run.observe();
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
    on_card: Vec<Vec<TaskId>>,
    underway: BTreeSet<TaskId>,
    running: BTreeSet<TaskId>,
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
                match self.tests[task.0].demand {
                    Some(demand) => {
                        self.running.remove(&task);
                        self.scheduler.request(task, demand)
                    }
                    None => self.end(task),
                }
            }
            Event::HasContext(task) => self.after(self.tests[task.0].hold, Event::Exiting(task)),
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
            let view = View {
                outside: outside.unwrap_or_default(),
                start_cost: self.machine.measured_start,
                ..View::default()
            };
            self.scheduler.packer.observe(CardId(card), view, self.now);
        }
    }

    /// Gives work to the free workers, and says whether the run is over.
    fn dispatch(&mut self) -> bool {
        while self.busy < self.machine.workers {
            match self.scheduler.next(self.now, true, self.machine.workers - self.busy - 1) {
                Decision::Start(task) => {
                    self.begin(task);
                    self.after(self.tests[task.0].build, Event::Built(task));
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

    fn begin(&mut self, task: TaskId) {
        self.busy += 1;
        self.running.insert(task);
        let cores = |task: &TaskId| self.tests[task.0].host.cores.clamp(1, self.machine.workers);
        assert!(self.running.iter().map(cores).sum::<usize>() <= self.machine.workers, "too many cores");
        let host = self.tests[task.0].host_demand();
        assert!(host.after.iter().all(|&earlier| self.fates[earlier].ended.is_some()), "began too soon");
        self.underway.insert(task);
        for (resource, _) in host.shares {
            let capacity = self.machine.groups[resource];
            let shares = self.underway.iter().flat_map(|other| self.tests[other.0].host_demand().shares);
            let taken: u64 = shares.filter(|share| share.0 == resource).map(|share| share.1.min(capacity)).sum();
            assert!(taken <= capacity, "a resource is overfilled");
        }
    }

    fn lease(&mut self, task: TaskId, cards: Vec<CardId>) {
        self.begin(task);
        let demand = |task: &TaskId| self.tests[task.0].demand.unwrap();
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

    fn end(&mut self, task: TaskId) {
        let before = self.fates[task].ended.replace(self.now);
        assert!(before.is_none(), "two verdicts");
        self.underway.remove(&task);
        self.running.remove(&task);
        self.scheduler.finish(task);
    }
}
