//! Weighs what the commands of a pipeline or script did and said: is the test skipped, and which symptoms count?
//!
//! Both shells use these rules. A script is one command of the pipeline that starts it, so they apply at each level.

use super::prefixes::Expectation;
use super::programs::Role;
use rlit_base::symptom::Symptoms;
use rlit_os::KILLED;
use serde::{Deserialize, Serialize};

/// The exit status with which a program under `%{run}` skips its test.
pub const SKIP_STATUS: i32 = 77;

/// The status of a program that SIGPIPE killed.
pub const BROKEN_PIPE: i32 = -13;

/// The status of a program that SIGTERM killed.
const TERMINATED: i32 = -15;

/// What is known about a command before it runs.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Site {
    /// The number of its pipeline within the line, and its position in that pipeline.
    pub place: (usize, usize),
    pub role: Role,
    pub under_run: bool,
    /// Its exit status 77 skips the test.
    pub may_skip: bool,
    /// Its program is a device program, so its symptoms are wanted.
    pub on_device: bool,
    /// A launcher or a wrapper starts the program, and the exit status is theirs.
    pub launched: bool,
    pub expects: Expectation,
    /// The script may go on after this command fails, so a later command may be what fails it.
    pub may_go_on: bool,
}

impl Site {
    /// The program's own status, given the one that came back. Launchers report death by signal N as 128 + N.
    pub fn own_status(&self, status: i32) -> i32 {
        if self.launched && (129..160).contains(&status) { 128 - status } else { status }
    }

    /// Whether the launcher timed out (124), broke (125), could not start the program (126 and 127), or was killed.
    fn launcher_failed(&self, status: i32) -> bool {
        self.launched && matches!(status, 124..=127 | KILLED | TERMINATED)
    }
}

/// What one command, or a group of commands, has shown.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Findings {
    /// The reason to skip the test.
    pub skip: Option<String>,
    /// A status that fails the test, whatever the rest of the line does.
    pub fatal: Option<i32>,
    /// The symptoms of the program that failed or skipped. `None` if that was no device program.
    pub symptoms: Option<Symptoms>,
    /// The symptoms of the device programs whose failure was accepted. `None` if there was no such program.
    pub tolerated: Option<Symptoms>,
    /// A device program said that it was out of memory, and succeeded. It may have left its work undone.
    pub succeeded_short_of_memory: bool,
}

impl Findings {
    /// The findings of a shell, joined with those of the commands `inside` its script.
    pub fn around(self, inside: Option<Findings>) -> Findings {
        let Some(inside) = inside else { return self };
        Findings {
            skip: inside.skip.or(self.skip),
            symptoms: inside.symptoms.or(self.symptoms),
            succeeded_short_of_memory: inside.succeeded_short_of_memory || self.succeeded_short_of_memory,
            ..inside
        }
    }

    /// Adds what still matters of commands after which the test went on.
    pub fn carry_over(&mut self, earlier: &Findings) {
        self.tolerate(earlier.tolerated);
        self.succeeded_short_of_memory |= earlier.succeeded_short_of_memory;
    }

    pub fn tolerate(&mut self, symptoms: Option<Symptoms>) {
        if let Some(symptoms) = symptoms {
            *self.tolerated.get_or_insert_default() |= symptoms;
        }
    }
}

/// One command that has run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Observation {
    pub site: Site,
    /// The program's own status, before any negation.
    pub status: i32,
    pub findings: Findings,
}

impl Observation {
    /// Whether the program failed, and the command did not ask for that kind of failure.
    fn failed(&self) -> bool {
        match self.site.expects {
            Expectation::Success => self.status != 0,
            Expectation::Failure => self.status < 0,
            Expectation::Crash => self.status > 0,
        }
    }

    /// Whether the program failed by a signal, or hung until its launcher gave up. A shell reports 128 + N.
    fn crashed(&self) -> bool {
        let is_abnormal =
            self.status < 0 || (129..160).contains(&self.status) || self.site.launcher_failed(self.status);
        self.failed() && is_abnormal && !self.lost_its_reader()
    }

    fn lost_its_reader(&self) -> bool {
        self.status == BROKEN_PIPE || self.status == 128 - BROKEN_PIPE
    }
}

/// Sums up `commands`, which are in the order in which they ended. `has_failed` says that together they failed.
pub fn weigh(commands: &[Observation], has_failed: bool) -> Findings {
    let mut sum = Findings { fatal: commands.iter().find_map(fatal_status), ..Findings::default() };
    let skipper = commands.iter().position(|it| it.findings.skip.is_some());
    if let Some(skipper) = skipper.filter(|_| sum.fatal.is_none()) {
        sum.fatal = failure_despite_skip(commands, skipper);
        sum.skip = commands[skipper].findings.skip.clone().filter(|_| sum.fatal.is_none());
    }
    // In a pipeline, the first failure explains those after it.
    let culprits = (0..commands.len()).filter(|&at| commands[at].failed() && !commands[at].site.may_go_on);
    let culprit = culprits.min_by_key(|&at| commands[at].site.place).filter(|_| has_failed || sum.fatal.is_some());
    let decisive = if sum.skip.is_some() { skipper } else { culprit };
    for (at, command) in commands.iter().enumerate() {
        sum.carry_over(&command.findings);
        if Some(at) == decisive {
            sum.symptoms = command.findings.symptoms;
        } else {
            sum.tolerate(command.findings.symptoms);
        }
    }
    sum
}

/// `not` must not take a launcher's own failure for that of the program.
fn fatal_status(command: &Observation) -> Option<i32> {
    let is_masked = command.site.expects != Expectation::Success && command.site.launcher_failed(command.status);
    command.findings.fatal.or(is_masked.then_some(command.status))
}

/// The status of a failure that the skip does not explain: a crash, or a failure earlier in the same pipeline.
fn failure_despite_skip(commands: &[Observation], skipper: usize) -> Option<i32> {
    let (pipeline, position) = commands[skipper].site.place;
    let stands = |(at, other): &(usize, &Observation)| {
        let is_beside = other.site.place.0 == pipeline;
        let is_upstream = is_beside && other.site.place.1 < position && other.findings.skip.is_none();
        (other.crashed() && (is_beside || *at > skipper)) || (is_upstream && other.failed() && !other.lost_its_reader())
    };
    commands.iter().enumerate().find(stands).map(|(_, other)| other.status)
}
