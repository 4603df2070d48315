//! Live memory readings during a run, from one long-lived child for each runtime.

use super::hip::Hip;
use super::inventory::usable;
use super::nvml::Nvml;
use super::probe::{self, Card};
use super::{Device, Kind, Runtime, kfd, pin};
use crate::os::Tree;
use crate::units::Bytes;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::io::{self, BufRead, Read, Write};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

pub(super) const FLAG: &str = "--internal-monitor";

/// A card's memory at one moment.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Reading {
    pub free: Option<Bytes>,
    /// Process id and use, where the driver tells. An id may belong to another pid namespace.
    pub processes: Option<Vec<(u32, Bytes)>>,
}

type Answer = Result<Reading, String>;

/// The child's side: answers each card that it is sent, until its input ends.
pub(super) fn serve(runtime: Runtime) -> io::Result<()> {
    crate::os::silence_stderr();
    let read: Box<dyn Fn(&Card) -> Answer> = if runtime == Runtime::Hip {
        let hip = Hip::start();
        Box::new(move |card| {
            let hip = hip.as_ref().map_err(|failure| failure.text())?;
            let memory = hip.memory(card.ordinal)?;
            Ok(Reading { free: memory.map(|(free, _)| kfd::free_memory(card, free)), processes: kfd::processes(card) })
        })
    } else {
        let nvml = Nvml::start();
        Box::new(move |card| {
            let nvml = nvml.as_ref()?;
            Ok(Reading { free: Some(nvml.memory(card)?.free), processes: nvml.processes(card) })
        })
    };
    for line in io::stdin().lines() {
        probe::write_answer(&read(&serde_json::from_str(&line?)?))?;
    }
    Ok(())
}

struct Helper {
    tree: Tree,
    input: io::PipeWriter,
    answers: Receiver<Answer>,
}

impl Helper {
    fn start(runtime: Runtime) -> io::Result<Helper> {
        let tree = Tree::default();
        let argv = [crate::os::own_program()?.into(), FLAG.into(), runtime.name().into()];
        let pipes = tree.converse(&argv, &std::env::vars_os().collect(), None)?;
        let (sender, answers) = mpsc::channel();
        let mut output = io::BufReader::new(pipes.output);
        let helper = Helper { tree, input: pipes.input, answers };
        // A thread of its own lets a read be given up, and drains the runtime's noise between readings.
        std::thread::Builder::new().spawn(move || {
            let mut line = Vec::new();
            while let Ok(1..) = output.by_ref().take(1 << 20).read_until(b'\n', &mut line) {
                if let Some(answer) = probe::read_answer(&line) {
                    let _ = sender.send(answer);
                }
                line.clear();
            }
        })?;
        Ok(helper)
    }

    /// The outer error means that the helper is of no more use.
    fn ask(&mut self, card: &Card) -> Result<Answer, String> {
        let ended = || "the memory query crashed".to_owned();
        let request = serde_json::to_string(card).map_err(|error| error.to_string())? + "\n";
        self.input.write_all(request.as_bytes()).map_err(|_| ended())?;
        self.answers.recv_timeout(probe::time_limit()).map_err(|error| match error {
            RecvTimeoutError::Timeout => probe::hang("the memory query"),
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

/// One runtime's helper, and the cards that brought down an earlier one.
#[derive(Default)]
struct Watch {
    helper: Option<Helper>,
    /// Until when a card is left alone, so that one that hangs does not hold up every reading.
    resting: HashMap<Arc<str>, (Instant, String)>,
}

/// Reads live memory cheaply and often, through helper processes that start on first use and have a time limit.
#[derive(Default)]
pub struct Monitor {
    hip: Mutex<Watch>,
    cuda: Mutex<Watch>,
}

impl Monitor {
    /// A device whose runtime does not tell its free memory gives an empty reading.
    pub fn read(&self, device: &Device) -> Result<Reading, String> {
        let (runtime, card, watch) = match &device.access.origin {
            Some((_, card)) if card.free.is_none() => return Ok(Reading::default()),
            Some((Runtime::Hip, card)) => (Runtime::Hip, card, &self.hip),
            Some((Runtime::Cuda, card)) => (Runtime::Cuda, card, &self.cuda),
            _ => return Ok(Reading::default()),
        };
        let mut watch = watch.lock().unwrap_or_else(|poison| poison.into_inner());
        if let Some((_, why)) = watch.resting.get(&device.card).filter(|(until, _)| Instant::now() < *until) {
            return Err(why.clone());
        }
        let mut helper = match watch.helper.take() {
            Some(helper) => helper,
            None => {
                Helper::start(runtime).map_err(|error| format!("the memory query could not be started: {error}"))?
            }
        };
        let asked = Instant::now();
        let answer = helper.ask(card).inspect_err(|why| {
            let until = Instant::now() + Duration::from_secs(1) + asked.elapsed() * 20;
            watch.resting.insert(device.card.clone(), (until, why.clone()));
        })?;
        watch.helper = Some(helper);
        let mut reading = answer?;
        reading.free = reading.free.map(|free| usable(card, free));
        Ok(reading)
    }

    /// Probes the card afresh, in a new process, pinned as a test would be. The error says why it is gone.
    pub fn check_alive(&self, device: &Device) -> Result<(), String> {
        let Some((runtime, before)) = device.access.origin.as_ref().filter(|_| device.kind == Kind::Gpu) else {
            return Ok(());
        };
        let pinning = pin::pinning(&[Arc::new(device.clone())]);
        let report = probe::ask(*runtime, None, &pinning).map_err(|failure| failure.text().to_owned())?;
        let same = |card: &&Card| card.uuid == before.uuid && card.pci == before.pci;
        match report.cards.iter().find(same) {
            Some(card) if card.free.is_none() && before.free.is_some() => {
                Err("it no longer tells its free memory".into())
            }
            Some(_) => Ok(()),
            None if report.faults.is_empty() => Err("the runtime no longer lists it".into()),
            None => Err(report.faults.join("; ")),
        }
    }
}
