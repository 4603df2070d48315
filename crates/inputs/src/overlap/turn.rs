//! The line of a run, and one test's turn in it: hears of each call, and has attempts undone before the call goes on.
//!
//! No other lock is taken while the book's is held. A thread of rlit may hold any lock while it waits in a call.

use super::book::{Book, Doomed, Entrant, Setback, Setbacks, Stage};
use super::claims::{Claims, Surroundings, is_of_kernel};
use super::records::Conduct;
use super::things::Users;
use crate::record::Record;
use crate::recorder::Recorder;
use crate::state::State;
use crate::tracker::is_of_rlit;
use parking_lot::{Condvar, Mutex, MutexGuard};
use rlit_os::{self as os, Action, Call, Observer, Tree};
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// The tests of a run, by their places in the order of a serial one.
pub struct Line {
    book: Mutex<Book>,
    /// Tells that undoing has begun or is over.
    changed: Condvar,
    around: Surroundings,
}

impl Line {
    pub fn new(entrants: Vec<Entrant>, around: Surroundings) -> Arc<Line> {
        Arc::new(Line { book: Mutex::new(Book::new(entrants)), changed: Condvar::new(), around })
    }

    /// The book, once nothing is being undone.
    fn settled(&self) -> MutexGuard<'_, Book> {
        let mut book = self.book.lock();
        self.changed.wait_while(&mut book, |book| book.is_undoing);
        book
    }

    /// Starts to undo attempts. That takes a thread, since their processes end only while their listeners answer.
    fn undo(self: &Arc<Self>, book: &mut MutexGuard<'_, Book>, setbacks: Setbacks) {
        let (doomed, line) = (book.take_back(setbacks), self.clone());
        let work = move || {
            let trees = || doomed.iter().flat_map(|it| &it.trees);
            trees().for_each(Tree::cancel);
            let mut stuck = Vec::from_iter(trees().map(stop));
            stuck.extend(trees().flat_map(Tree::heirs).map(|heir| stop(&heir)));
            let undone = Vec::from_iter(doomed.into_iter().map(|Doomed { log, .. }| log.undo()));
            let mut book = line.book.lock();
            book.fault = book.fault.take().or(stuck.into_iter().chain(undone).find_map(Result::err));
            book.is_undoing = false;
            line.changed.notify_all();
        };
        match std::thread::Builder::new().spawn(work) {
            Ok(_) => book.is_undoing = true,
            Err(error) => book.fault = Some(format!("cannot start a thread: {error}")),
        }
        self.changed.notify_all();
    }

    /// `None` if the test has had its attempt, or must wait for one that is to run again.
    pub fn begin(self: &Arc<Self>, place: usize) -> Option<Turn> {
        let mut book = self.settled();
        let slot = book.begin(place).then(|| &mut book.slots[place])?;
        let (is_undone, is_unobserved) = (slot.attempt.is_undone.clone(), slot.entrant.is_unobserved);
        let (setback, life) = (slot.setback.take(), Arc::new(()));
        drop(book);
        let turn = Turn { line: self.clone(), place, is_undone, is_unobserved, life, setback };
        if is_unobserved {
            turn.claim(|_| Claims { unbounded: Some("was not observed".into()), ..Claims::default() });
        }
        Some(turn)
    }

    /// The place of the first test whose attempt is not final.
    pub fn front(&self) -> usize {
        self.book.lock().front
    }

    /// The places that are still to run, each with whether it must lead.
    pub fn waiting(&self) -> Vec<(usize, bool)> {
        let book = self.settled();
        let waiting = book.slots.iter().enumerate().filter(|(_, slot)| slot.stage == Stage::Waiting);
        waiting.map(|(place, slot)| (place, slot.entrant.in_turn)).collect()
    }

    /// Whether the test's last attempt was undone.
    pub fn was_undone(&self, place: usize) -> bool {
        self.settled().slots[place].setback.is_some()
    }

    /// For each final place: what its test did, if it ran, and whether others ran beside it.
    pub fn conduct(&self) -> Vec<Option<(Conduct, bool)>> {
        let book = self.settled();
        let conduct = book.slots[..book.front].iter().map(|slot| match &slot.disturbance {
            Some(why) => Some((slot.attempt.conduct.clone().disturbed(why), false)),
            None => slot.attempt.has_run.then(|| (slot.attempt.conduct.clone(), slot.attempt.had_company)),
        });
        conduct.collect()
    }

    /// The things on which tests conflicted, by name.
    pub fn conflicts(&self) -> Vec<(String, Users<usize>)> {
        self.settled().conflicts()
    }

    /// Why an attempt could not be undone, if one could not. Later verdicts then need not be those of a serial run.
    pub fn fault(&self) -> Option<String> {
        self.settled().fault.clone()
    }
}

fn stop(tree: &Tree) -> Result<(), String> {
    tree.cancel();
    tree.end().unkillable.first().map_or(Ok(()), |pid| Err(format!("process {pid} cannot be killed")))
}

/// One attempt at one test. Clones are handles to the same.
#[derive(Clone)]
pub struct Turn {
    line: Arc<Line>,
    pub place: usize,
    is_undone: Arc<AtomicBool>,
    is_unobserved: bool,
    /// Each listener has a share in this for as long as it has a process to hear.
    life: Arc<()>,
    /// Why the attempt before this one was undone.
    pub setback: Option<Setback>,
}

impl Turn {
    pub fn is_undone(&self) -> bool {
        self.is_undone.load(Ordering::SeqCst)
    }

    /// Does `work`, which starts its programs in `tree`. `recorder` hears of its calls too.
    pub fn observe<T: Send>(&self, tree: &Tree, recorder: Option<Recorder>, work: impl FnOnce() -> T + Send) -> T {
        let mut book = self.line.book.lock();
        let is_undone = self.is_undone();
        let attempt = &mut book.slots[self.place].attempt;
        attempt.trees.extend((!is_undone).then(|| tree.clone()));
        attempt.has_run = !is_undone;
        drop(book);
        if is_undone {
            tree.cancel();
        }
        let also = recorder.map(|recorder| recorder.observer());
        if self.is_unobserved {
            also.inspect(|also| also.before(0, Call::Opaque("was not observed")));
            return work();
        }
        let (turn, is_inspected) = (self.clone(), tree.inspection_flag());
        os::observe(Arc::new(Listener { turn, also, is_inspected, heard: Mutex::default() }), work)
    }

    /// For a test that need not run, because it has passed with this record.
    pub fn assume(&self, record: &Record) {
        self.line.book.lock().slots[self.place].attempt.has_run = true;
        for input in record.inputs.iter().chain(&record.outputs) {
            let action = if matches!(input.state, State::Listing(_)) { Action::List } else { Action::Probe };
            self.hear(0, &Call::File { action, path: input.path.clone(), follow: false, is_private: false });
        }
    }

    fn hear(&self, thread: u32, call: &Call) {
        self.claim(|book| book.slots[self.place].attempt.reader.read(&self.line.around, thread, call));
    }

    /// Returns when the claims are granted, or this attempt is undone.
    fn claim(&self, read: impl Fn(&mut Book) -> Claims) {
        let mut book = self.line.book.lock();
        loop {
            self.line.changed.wait_while(&mut book, |book| book.is_undoing && !self.is_undone());
            if self.is_undone() {
                return;
            }
            let claims = read(&mut book);
            let Err(setbacks) = book.claim(self.place, claims) else { return };
            // Undoing changes what the call will find, so it is read again.
            book.slots[self.place].attempt.reader.forget_folders();
            self.line.undo(&mut book, setbacks);
        }
    }

    /// Ends the attempt. If observing disturbed it, it is undone and the next is not observed, unless it passed and
    /// has done something lasting.
    pub fn end(self, has_failed: bool) {
        let trees = self.line.book.lock().slots[self.place].attempt.trees.clone();
        let server = trees.iter().any(|tree| !tree.heirs().is_empty()).then(|| Arc::downgrade(&self.life));
        let mut book = self.line.settled();
        if self.is_undone() {
            return;
        }
        let slot = &mut book.slots[self.place];
        slot.attempt.conduct.failed = has_failed;
        let can_be_undone = slot.attempt.conduct.in_turn.is_none() && slot.attempt.conduct.alone.is_none();
        match slot.disturbance.clone().filter(|_| !self.is_unobserved && (has_failed || can_be_undone)) {
            Some(why) => {
                slot.entrant.is_unobserved = true;
                self.line.undo(&mut book, Setbacks::from([(self.place, Setback::Own(why))]));
            }
            None => book.end(self.place, server),
        }
    }
}

struct Listener {
    turn: Turn,
    also: Option<Arc<dyn Observer>>,
    /// Set while a debugger takes the stacks of a test that has timed out.
    is_inspected: Arc<AtomicBool>,
    heard: Mutex<Heard>,
}

#[derive(Default)]
struct Heard {
    /// By thread.
    of_rlit: HashMap<u32, bool>,
    has_started_a_program: bool,
    was_inspected: bool,
}

impl Listener {
    fn is_of_rlit(&self, thread: u32) -> bool {
        *self.heard.lock().of_rlit.entry(thread).or_insert_with(|| is_of_rlit(thread))
    }

    fn disturbed(&self, why: &str) {
        let mut book = self.turn.line.book.lock();
        let slot = &mut book.slots[self.turn.place];
        if !self.turn.is_undone() && slot.stage == Stage::Running {
            slot.disturbance.get_or_insert_with(|| why.to_owned());
        }
    }
}

impl Observer for Listener {
    fn before(&self, thread: u32, call: Call) {
        // What rlit does because a test has failed must never have that failure undone.
        match &call {
            _ if self.is_inspected.load(Ordering::SeqCst) => self.heard.lock().was_inspected = true,
            Call::Disturbed(_) if self.heard.lock().was_inspected => {}
            Call::Disturbed(why) => self.disturbed(why),
            Call::Observe => self.disturbed("tried to observe system calls itself"),
            Call::HostName | Call::Network => {}
            _ if !self.is_of_rlit(thread) => {
                self.heard.lock().has_started_a_program |= matches!(call, Call::File { action: Action::Run, .. });
                self.turn.hear(thread, &call);
            }
            // rlit listens for the results of cases, and first looks for the test's program, folder and required files.
            Call::BindPort(0) => self.turn.hear(thread, &call),
            _ if self.heard.lock().has_started_a_program => {}
            Call::File { action: Action::Probe | Action::Stat, path, .. } if !is_of_kernel(path) => {
                self.turn.hear(thread, &call);
            }
            _ => {}
        }
        self.also.iter().for_each(|also| also.before(thread, call.clone()));
    }

    fn allows(&self, thread: u32) -> bool {
        !self.turn.is_undone() || self.is_of_rlit(thread)
    }

    fn began(&self, is_running: Box<dyn Fn() -> bool + Send>) {
        if let Some(also) = &self.also {
            also.began(is_running);
        }
    }
}
