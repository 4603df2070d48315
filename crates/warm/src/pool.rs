//! Decides which programs are kept warm, and by how many parents.

use crate::key::Key;
use crate::parent::Parent;
use crate::{Refusal, never};
use parking_lot::Mutex;
use rlit_os::{Env, Launch, Limits, Signals};
use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Weak};
use std::time::Duration;

/// A parent is started once this many commands could have used it. Examining a program costs about two starts.
const DEMAND: u32 = 3;
/// With fewer tests to come, a new parent would not pay.
const LEAST_TESTS_LEFT: usize = 4;
/// A start-up that takes less CPU time is not much dearer than a fork.
const LEAST_START_COST: Duration = Duration::from_micros(1500);
/// On a busy machine any start-up may take that long. So one that also writes less memory must take three times as long.
const LITTLE_MEMORY: u64 = 400 << 10;
/// A parent may make room for another once the run has gone this many commands without it.
const IDLE_COMMANDS: u64 = 100;
/// A program that changes this often, or whose forks fail, is given up.
const MOST_RETIREMENTS: u32 = 3;
/// How long a command waits for its parent to start. Its test cannot be stopped meanwhile.
const PATIENCE: Duration = Duration::from_secs(2);

/// Says why a program, in an environment, must start anew whatever its start-up does.
pub type Objection = fn(&Path, &Env) -> Option<&'static str>;

pub struct Settings {
    /// How many tests the run has that may use the pool.
    pub tests: usize,
    /// How many bytes the parents may hold together. One parent may exceed it.
    pub memory: u64,
    /// The programs that paid in an earlier run.
    pub known: Vec<PathBuf>,
    pub objection: Objection,
}

/// The parents of one run. They end with it.
pub struct Pool {
    state: Mutex<State>,
    /// Reaches the thread that starts the parents. They and their forks are its children, and are killed when it ends.
    keeper: Sender<Order>,
    memory: u64,
    objection: Objection,
    hasher: RandomState,
}

#[derive(Default)]
struct State {
    programs: HashMap<PathBuf, Program>,
    kept: Vec<Kept>,
    tests_left: usize,
    /// Counts commands, and numbers the parents.
    clock: u64,
    is_closed: bool,
}

#[derive(Default)]
struct Program {
    /// How many tests have used it.
    tests: u32,
    is_known: bool,
    refusal: Option<String>,
    /// The CPU time of its start-up, and the memory of a parent, once it has been found to pay.
    costs: Option<(Duration, u64)>,
    /// The hashes of the keys whose start-up was compared with a second one.
    compared: HashSet<u64>,
    /// How many commands have lacked a parent, by the hash of their key and the number of parents that they had used.
    demand: HashMap<(u64, usize), u32>,
    is_starting: bool,
    /// How often its parents had to end.
    retirements: u32,
}

/// A parent, and the number by which a test remembers that it has used it.
#[derive(Clone)]
pub(crate) struct Handle {
    pub number: u64,
    pub parent: Arc<Parent>,
}

struct Kept {
    handle: Handle,
    program: PathBuf,
    key: Key,
    last_used: u64,
}

struct Order {
    program: PathBuf,
    key: Key,
    compares: bool,
    /// The parent joins the pool, and does not serve just one command.
    is_kept: bool,
    answer: Sender<Result<Handle, Refusal>>,
}

impl Pool {
    /// Whether a run of so many tests can gain anything here.
    pub fn may_pay(tests: usize) -> bool {
        tests >= DEMAND as usize + LEAST_TESTS_LEFT
    }

    /// Call it on a thread whose calls are not observed, since the parents inherit that.
    pub fn new(settings: Settings) -> Arc<Pool> {
        let Settings { tests, memory, known, objection } = settings;
        let programs = known.into_iter().map(|path| (path, Program { is_known: true, ..Program::default() })).collect();
        let state = Mutex::new(State { programs, tests_left: tests, ..State::default() });
        let (keeper, orders) = channel();
        let pool = Arc::new(Pool { state, keeper, memory, objection, hasher: RandomState::new() });
        let weak = Arc::downgrade(&pool);
        if std::thread::Builder::new().spawn(move || keep(&weak, orders)).is_err() {
            pool.close();
        }
        pool
    }

    /// Starts `program` as far as `main`, and gives the CPU time that warmth saves each command, or why it is refused.
    pub fn examine(program: &Path, env: &Env, objection: Objection) -> Result<Duration, String> {
        let key = Key::new(program.as_os_str(), env, &Limits::default(), Signals::Inherited);
        match start(program, &key, true, objection) {
            Ok(parent) => Ok(parent.start_cost),
            Err(Refusal::Never(why)) => Err(why.into_owned()),
            Err(Refusal::NotYet) => Err("one of its files has only just been written".into()),
        }
    }

    /// Each program that was examined, with the CPU time of its start-up if it paid.
    pub fn learned(&self) -> Vec<(PathBuf, Option<Duration>)> {
        let state = self.state.lock();
        let examined = state.programs.iter().filter(|(_, it)| it.costs.is_some() || it.refusal.is_some());
        examined.map(|(path, it)| (path.clone(), it.costs.filter(|_| it.refusal.is_none()).map(|it| it.0))).collect()
    }

    pub fn is_closed(&self) -> bool {
        self.state.lock().is_closed
    }

    /// Whether a parent may have run at some time, and so have kept its program's file from being written.
    pub fn has_had_parents(&self) -> bool {
        self.state.lock().programs.values().any(|it| it.costs.is_some() || it.is_starting)
    }

    /// Ends the parents. Every later command starts anew.
    pub fn close(&self) {
        let mut state = self.state.lock();
        state.is_closed = true;
        state.kept.drain(..).for_each(|kept| kept.handle.parent.end());
    }

    /// A test has begun, whether or not it uses the pool.
    pub fn count_test(&self) {
        let mut state = self.state.lock();
        state.tests_left = state.tests_left.saturating_sub(1);
    }

    /// Whether `program` has a parent or may get one now. `is_new` counts a further test that uses it.
    pub(crate) fn may_serve(&self, path: &Path, is_new: bool) -> bool {
        let state = &mut *self.state.lock();
        if !state.programs.contains_key(path) {
            state.programs.insert(path.to_owned(), Program::default());
        }
        let Some(program) = state.programs.get_mut(path) else { return false };
        program.tests += u32::from(is_new);
        let is_due = (program.is_known || program.tests >= DEMAND) && state.tests_left >= LEAST_TESTS_LEFT;
        !state.is_closed && program.refusal.is_none() && (is_due || program.costs.is_some())
    }

    /// A parent for `launch` that is not among the `used` ones.
    pub(crate) fn parent_for(&self, launch: &Launch<'_>, signals: Signals, used: &[u64]) -> Option<Handle> {
        let mut guard = self.state.lock();
        let state = &mut *guard;
        state.clock += 1;
        let fits = |kept: &&mut Kept| kept.program == launch.program && kept.key.fits(launch, signals);
        let (spent, free): (Vec<_>, Vec<_>) =
            state.kept.iter_mut().filter(fits).partition(|kept| used.contains(&kept.handle.number));
        let rank = spent.len();
        if let Some(kept) = free.into_iter().min_by_key(|kept| kept.handle.parent.is_busy()) {
            kept.last_used = state.clock;
            return Some(kept.handle.clone());
        }

        let key = Key::new(launch.argv.first()?, launch.env, launch.limits, signals);
        let (hash, program) = (self.hasher.hash_one(&key), state.programs.get_mut(launch.program)?);
        let is_first = program.costs.is_none() && program.demand.is_empty();
        let demand = program.demand.entry((hash, rank)).or_default();
        *demand += 1;
        if (*demand < DEMAND && !is_first) || program.is_starting || state.tests_left < LEAST_TESTS_LEFT {
            return None;
        }
        let (compares, memory) = (!program.compared.contains(&hash), program.costs.map_or(0, |costs| costs.1));
        if !state.make_room(memory, self.memory) {
            return None;
        }
        let program = state.programs.get_mut(launch.program)?;
        program.demand.insert((hash, rank), 0);
        program.is_starting = true;
        drop(guard);
        self.order(launch.program, key, compares, true).recv_timeout(PATIENCE).ok()?.ok()
    }

    /// A parent for `launch` alone, if its program has been warm. It shares its addresses with no earlier command.
    pub(crate) fn new_parent_for(&self, launch: &Launch<'_>, signals: Signals) -> Option<Handle> {
        self.state.lock().programs.get(launch.program)?.costs?;
        let key = Key::new(launch.argv.first()?, launch.env, launch.limits, signals);
        self.order(launch.program, key, false, false).recv_timeout(PATIENCE).ok()?.ok()
    }

    fn order(&self, program: &Path, key: Key, compares: bool, is_kept: bool) -> Receiver<Result<Handle, Refusal>> {
        let (answer, answered) = channel();
        let _ = self.keeper.send(Order { program: program.to_owned(), key, compares, is_kept, answer });
        answered
    }

    /// Ends the parents of a program, because the one with this `number` is out of date or does not work.
    pub(crate) fn retire(&self, path: &Path, number: u64) {
        let State { kept, programs, .. } = &mut *self.state.lock();
        let is_kept = kept.iter().any(|kept| kept.handle.number == number);
        let Some(program) = programs.get_mut(path).filter(|_| is_kept) else { return };
        log::debug!(target: "warm", "the parents of {} are out of date, or do not work", path.display());
        kept.extract_if(.., |kept| kept.program == path).for_each(|kept| kept.handle.parent.end());
        program.compared.clear();
        program.retirements += 1;
        if program.retirements == MOST_RETIREMENTS {
            program.refusal = Some("its parents do not last".into());
        }
    }

    fn carry_out(&self, Order { program: path, key, compares, is_kept, answer }: Order) {
        let started = start(&path, &key, compares, self.objection);
        let state = &mut *self.state.lock();
        state.clock += 1;
        let started = started.map(|parent| Handle { number: state.clock, parent: Arc::new(parent) });
        let program = state.programs.entry(path.clone()).or_default();
        program.is_starting &= !is_kept;
        match started.as_ref().map_err(Clone::clone) {
            _ if !is_kept || state.is_closed => {}
            Ok(handle) => {
                let Parent { start_cost, memory, .. } = *handle.parent;
                log::debug!(target: "warm", "{} has a new parent: {start_cost:?}, {memory} bytes", path.display());
                program.costs = Some((start_cost, memory));
                program.compared.insert(self.hasher.hash_one(&key));
                state.kept.push(Kept { handle: handle.clone(), program: path, key, last_used: state.clock });
            }
            Err(Refusal::Never(why)) => {
                log::debug!(target: "warm", "{} starts anew, because {why}", path.display());
                program.refusal = Some(why.into_owned());
            }
            Err(Refusal::NotYet) => {}
        }
        let _ = answer.send(started);
    }
}

impl State {
    /// Ends idle parents until `wanted` more bytes are within `bound`, and says whether they are.
    fn make_room(&mut self, wanted: u64, bound: u64) -> bool {
        loop {
            let held: u64 = self.kept.iter().map(|kept| kept.handle.parent.memory).sum();
            let oldest = self.kept.iter().enumerate().min_by_key(|(_, kept)| kept.last_used);
            match oldest.filter(|_| held + wanted > bound) {
                Some((place, kept)) if kept.last_used + IDLE_COMMANDS < self.clock => drop(self.kept.remove(place)),
                Some(_) => return false,
                None => return true,
            }
        }
    }
}

fn keep(pool: &Weak<Pool>, orders: Receiver<Order>) {
    for order in orders {
        let Some(pool) = pool.upgrade() else { return };
        pool.carry_out(order);
    }
}

/// `compares` is set for the first parent of its kind, which is examined more closely.
fn start(program: &Path, key: &Key, compares: bool, objection: Objection) -> Result<Parent, Refusal> {
    if let Some(why) = compares.then(|| objection(program, &key.env)).flatten() {
        return never(why);
    }
    let parent = Parent::start(program, key, compares)?;
    if compares && parent.start_cost < LEAST_START_COST * if parent.memory < LITTLE_MEMORY { 3 } else { 1 } {
        return never("it starts about as quickly as it forks");
    }
    Ok(parent)
}
