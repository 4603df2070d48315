//! The assumptions that `--check-devices` tests on one device, in the order of a process's life.

use super::program::{Process, Program};
use crate::backend::target::Target;
use rlit_base::symptom::Symptoms;
use rlit_base::units::Bytes;
use rlit_device::{Device, Monitor, Reading};
use rlit_os::{self as os, Env};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

/// How long the readings may take to show an allocation, or its end.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Ok,
    /// rlit copes with this, but knows less than it could.
    Note,
    Mismatch,
}

/// One line of the report.
pub struct Finding {
    pub outcome: Outcome,
    subject: &'static str,
    text: String,
}

impl Finding {
    fn ok(subject: &'static str, text: String) -> Finding {
        Finding { outcome: Outcome::Ok, subject, text }
    }

    fn note(subject: &'static str, text: String) -> Finding {
        Finding { outcome: Outcome::Note, subject, text }
    }

    pub fn mismatch(subject: &'static str, text: String) -> Finding {
        Finding { outcome: Outcome::Mismatch, subject, text }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let outcome = match self.outcome {
            Outcome::Ok => "ok",
            Outcome::Note => "note",
            Outcome::Mismatch => "MISMATCH",
        };
        write!(f, "  {outcome:8}  {:10}  {}", self.subject, self.text.replace('\n', "\n    "))
    }
}

pub fn run(program: &Program, target: &Target, device: &Arc<Device>, env: &Env, monitor: &Monitor) -> Vec<Finding> {
    let pinning = target.pinning(std::slice::from_ref(device));
    let mut env = env.clone();
    env.extend(pinning.iter().map(|(name, value)| (name.into(), value.into())));
    let pinning = pinning.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" ");
    let built = Finding::ok("build", program.compiler.display().to_string());
    let mut check = Check { device, monitor, findings: vec![built] };
    if let Err(why) = check.all(program, &env, &pinning) {
        check.findings.push(Finding::mismatch("program", why));
    }
    check.findings
}

struct Check<'a> {
    device: &'a Device,
    monitor: &'a Monitor,
    findings: Vec<Finding>,
}

/// A reading that has a figure of free memory.
struct Memory {
    free: Bytes,
    processes: Option<Vec<(u32, Bytes)>>,
}

impl Memory {
    fn used_by(&self, pid: u32) -> Bytes {
        self.processes.iter().flatten().find(|(other, _)| *other == pid).map_or(Bytes::ZERO, |(_, used)| *used)
    }
}

/// Whether `seen` is at least nine tenths of `block`. Other programs, and the runtime's own pools, blur the figures.
fn is_about(seen: Bytes, block: Bytes) -> bool {
    seen.0 >= block.0 / 10 * 9
}

impl Check<'_> {
    /// The error says why the remaining steps cannot be taken.
    fn all(&mut self, program: &Program, env: &Env, pinning: &str) -> Result<(), String> {
        let idle = self.read()?;
        let started = os::now();
        let mut process = Process::start(program, env)?;
        self.findings.push(self.pinning(&process.answer()?, pinning)?);
        match process.ask("kernel")?.as_str() {
            "kernel 42" => self.findings.push(Finding::ok("kernel", "ran and gave the right result".into())),
            other => return Err(format!("its kernel should give 42, and the answer is '{other}'")),
        }
        let (start_up, running) = (os::since(started), self.read()?);
        self.findings.push(self.cost(idle.free.saturating_sub(running.free), start_up));

        let block = Bytes::mib(512).min(Bytes(running.free.0 / 4));
        match process.ask(&format!("take {}", block.0))?.as_str() {
            "taken" => {}
            other => return Err(format!("it cannot take {block} of the {} that are free: {other}", running.free)),
        }
        let (holding, shows) = self.read_until(|now| is_about(running.free.saturating_sub(now.free), block))?;
        let text = format!("taking {block} lowered the free memory by {}", running.free.saturating_sub(holding.free));
        self.findings.push(if shows { Finding::ok("readings", text) } else { Finding::mismatch("readings", text) });
        self.findings.push(charge(&process, block, &running, &holding));

        let too_much = Bytes(self.device.total.unwrap_or_default().0 * 4);
        self.findings.push(shortage(too_much, &process.ask(&format!("take {}", too_much.0))?));

        drop(process);
        let ended = os::now();
        let (after, is_back) = self.read_until(|now| idle.free.saturating_sub(now.free).0 <= block.0 / 4)?;
        self.findings.push(match is_back {
            true => {
                Finding::ok("release", format!("the memory was back {:.2?} after the process ended", os::since(ended)))
            }
            false => {
                let missing = idle.free.saturating_sub(after.free);
                Finding::mismatch("release", format!("{missing} are still taken {PATIENCE:?} after the process ended"))
            }
        });
        Ok(())
    }

    fn read(&self) -> Result<Memory, String> {
        let Reading { free, processes } = self.monitor.read(self.device)?;
        Ok(Memory { free: free.ok_or("the runtime does not tell the card's free memory")?, processes })
    }

    /// The first reading for which `holds`, or else the last one taken; and which of the two it is.
    fn read_until(&self, holds: impl Fn(&Memory) -> bool) -> Result<(Memory, bool), String> {
        let began = os::now();
        loop {
            let memory = self.read()?;
            if holds(&memory) || os::since(began) > PATIENCE {
                let held = holds(&memory);
                return Ok((memory, held));
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    /// `answer` is `devices COUNT ADDRESS`.
    fn pinning(&self, answer: &str, pinning: &str) -> Result<Finding, String> {
        let seen = answer.strip_prefix("devices ").and_then(|rest| rest.split_once(' '));
        let (count, address) = seen.ok_or_else(|| format!("under {pinning} it {answer}"))?;
        let address = address.to_lowercase();
        // Up to ROCm 6.1, HIP gives every partition the PCI function 0.
        let is_card =
            |pci: &str| pci == address || pci.split_once('.').is_some_and(|(slot, _)| address == format!("{slot}.0"));
        Ok(if count != "1" {
            Finding::mismatch("pinning", format!("the program sees {count} devices under {pinning}"))
        } else if !self.device.pci().is_none_or(is_card) {
            Finding::mismatch("pinning", format!("the program sees another card, at {address}, under {pinning}"))
        } else {
            Finding::ok("pinning", format!("the program sees only this card under {pinning}"))
        })
    }

    fn cost(&self, memory: Bytes, start_up: Duration) -> Finding {
        let assumed = self.device.process_cost;
        let text = format!("a process takes {memory} and {start_up:.2?} to start; rlit reserves {assumed} for it");
        match memory > assumed {
            true => Finding::note("cost", format!("{text}, so set gpu-process-cost in your config")),
            false => Finding::ok("cost", text),
        }
    }
}

/// Whether the driver lists the block under the process that took it.
fn charge(process: &Process, block: Bytes, before: &Memory, after: &Memory) -> Finding {
    const BLIND: &str = "so a test's memory is learned only when it runs alone";
    let Some(processes) = &after.processes else {
        return Finding::note("process", format!("the driver does not list processes, {BLIND}"));
    };
    let grew = processes.iter().filter(|(pid, used)| is_about(used.saturating_sub(before.used_by(*pid)), block));
    let grew: Vec<u32> = grew.map(|(pid, _)| *pid).collect();
    // A sandbox can list all of its processes under the id 1.
    let is_local = |pid: u32| pid > 1 && std::path::Path::new("/proc").join(pid.to_string()).exists();
    match grew.first() {
        _ if grew.iter().any(|&pid| process.has_pid(pid)) => {
            Finding::ok("process", format!("the {block} are charged to it"))
        }
        Some(&pid) if is_local(pid) => {
            Finding::mismatch("process", format!("the {block} are charged to process {pid}, which did not take them"))
        }
        Some(_) => Finding::note("process", format!("the driver's process ids are not this container's, {BLIND}")),
        None if processes.is_empty() => Finding::note("process", format!("the driver lists no process, {BLIND}")),
        None => Finding::mismatch("process", format!("the {block} are charged to no process")),
    }
}

fn shortage(asked: Bytes, answer: &str) -> Finding {
    match answer.strip_prefix("failed ") {
        Some(words) if Symptoms::in_output(words.as_bytes(), None).out_of_memory => {
            Finding::ok("shortage", format!("asking for {asked} gives '{words}'"))
        }
        Some(words) => Finding::mismatch(
            "shortage",
            format!("asking for {asked} gives '{words}', which rlit does not take for one"),
        ),
        None => Finding::mismatch("shortage", format!("asking for {asked} succeeds")),
    }
}
