//! Watches devices during a run: live memory readings, and whether a card still works.

use super::card::{Card, Failure, Reading};
use super::child;
use super::emulator::Emulator;
use super::names::Kind;
use super::pin;
use super::runtime::Runtime;
use super::view::{Device, Origin};
use parking_lot::Mutex;
use rlit_os::Tree;
use std::collections::HashMap;
use std::io::{self, BufRead, Read, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

type Answer = Result<Reading, String>;

/// What a fresh probe says about a card.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Liveness {
    Alive,
    /// The driver admits no process on any of its cards for now. Ask again later.
    Resetting(String),
    Lost(String),
}

/// A long-lived child that has one runtime loaded, and answers each card that it is sent with a reading.
struct Helper {
    tree: Tree,
    input: io::PipeWriter,
    answers: Receiver<Answer>,
}

impl Helper {
    fn start(origin: &Origin) -> io::Result<Helper> {
        let tree = Tree::default();
        let (argv, mut env) =
            child::command(child::MONITOR_FLAG, origin.runtime, origin.path.as_deref(), origin.emulator.as_deref())?;
        env.extend(origin.settings.iter().map(|(name, value)| (name.into(), value.into())));
        let pipes = tree.converse(&argv, &env, None)?;
        let (sender, answers) = mpsc::channel();
        let mut output = io::BufReader::new(pipes.output);
        let helper = Helper { tree, input: pipes.input, answers };
        // A thread of its own lets a read be given up, and drains the runtime's noise between readings.
        std::thread::Builder::new().spawn(move || {
            let mut line = Vec::new();
            while let Ok(1..) = output.by_ref().take(1 << 20).read_until(b'\n', &mut line) {
                if let Some(answer) = child::read_answer(&line) {
                    let _ = sender.send(answer);
                }
                line.clear();
            }
        })?;
        Ok(helper)
    }

    /// The outer error means that the helper has crashed or hung.
    fn ask(&mut self, card: &Card) -> Result<Answer, String> {
        let ended = || "the memory query crashed".to_owned();
        let request = serde_json::to_string(card).map_err(|error| error.to_string())? + "\n";
        self.input.write_all(request.as_bytes()).map_err(|_| ended())?;
        rlit_os::recv_timeout(&self.answers, child::time_limit()).map_err(|error| match error {
            RecvTimeoutError::Timeout => child::hang("the memory query"),
            RecvTimeoutError::Disconnected => ended(),
        })
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        self.tree.cancel();
        self.tree.end();
    }
}

/// One runtime's helper, and the cards that crashed or hung an earlier one.
#[derive(Default)]
struct Watch {
    helper: Option<Helper>,
    /// Until when a card is not read, and why. Otherwise a card that hangs would hold up every other card's reading.
    resting: HashMap<Arc<str>, (Instant, String)>,
}

/// A runtime, with the part of a toolchain, the variables and the emulator that lead to its library.
type Library = (Runtime, Option<PathBuf>, pin::Variables, Option<Arc<Emulator>>);

/// Reads live memory cheaply and often, through helper processes that start on first use and have a time limit.
#[derive(Default)]
pub struct Monitor {
    watches: Mutex<HashMap<Library, Arc<Mutex<Watch>>>>,
}

impl Monitor {
    /// A device whose runtime does not tell its free memory gives an empty reading.
    pub fn read(&self, device: &Device) -> Result<Reading, String> {
        let Some(origin) = device.access.origin.as_ref().filter(|origin| origin.card.free.is_some()) else {
            return Ok(Reading::default());
        };
        let library = (origin.runtime, origin.path.clone(), origin.settings.clone(), origin.emulator.clone());
        let watch = Arc::clone(self.watches.lock().entry(library).or_default());
        let mut watch = watch.lock();
        if let Some((_, why)) = watch.resting.get(&device.card).filter(|(until, _)| Instant::now() < *until) {
            return Err(why.clone());
        }
        let mut helper = match watch.helper.take() {
            Some(helper) => helper,
            None => Helper::start(origin).map_err(|error| format!("the memory query could not be started: {error}"))?,
        };
        let asked = Instant::now();
        let answer = helper.ask(&origin.card).inspect_err(|why| {
            let until = Instant::now() + Duration::from_secs(1) + asked.elapsed() * 20;
            watch.resting.insert(device.card.clone(), (until, why.clone()));
        })?;
        // A helper is dropped after an error too: a runtime that has seen a reset never recovers in that process.
        let mut reading = answer?;
        watch.helper = Some(helper);
        reading.free = reading.free.map(|free| origin.card.usable(free));
        Ok(reading)
    }

    /// Probes the card afresh, in a new process that is pinned as a test would be.
    pub fn liveness(&self, device: &Device) -> Liveness {
        let Some(origin) = device.access.origin.as_ref().filter(|_| device.kind == Kind::Gpu) else {
            return Liveness::Alive;
        };
        let pinning = [origin.settings.clone(), pin::join(&[&device.access.pin])].concat();
        let report =
            match child::probe(origin.runtime, origin.path.as_deref(), origin.emulator.as_deref(), &pinning, &[]) {
                Ok(report) => report,
                Err(Failure::Resetting(why)) => return Liveness::Resetting(why),
                Err(Failure::Absent(why) | Failure::Broken(why)) => return Liveness::Lost(why),
            };
        let before = &origin.card;
        match report.cards.iter().find(|card| card.uuid == before.uuid && card.pci == before.pci) {
            Some(card) if card.free.is_none() && before.free.is_some() => {
                Liveness::Lost("it no longer tells its free memory".into())
            }
            Some(_) => Liveness::Alive,
            None if report.faults.is_empty() => Liveness::Lost("the runtime no longer lists it".into()),
            None => Liveness::Lost(report.faults.join("; ")),
        }
    }
}
