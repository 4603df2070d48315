//! Runs one shard of a GoogleTest program.
//!
//! The first process is started as lit starts it. If it dies it leaves no results file, and lit then loses every case of
//! the shard. Here the case that was running takes the blame, and those that it kept from running go on as a batch.

use super::list::{Part, Shard};
use crate::executable::Framework;
use crate::format::Context;
use crate::format::cases::adapter::{CaseRun, Conclusion, Event, Mishap, State};
use crate::format::cases::attempt::{Ending, Judge, log_of};
use crate::format::cases::batch::Collector;
use crate::format::cases::googletest::results::Results;
use crate::format::cases::googletest::{GoogleTestReader, SEED_VARIABLE, SHARD_VARIABLES, valid_seed};
use crate::format::cases::socket::EventSocket;
use crate::format::cases::{Batch, Command, Program, Wanted, find, process};
use indexmap::{IndexMap, IndexSet};
use rlit_os::{Env, Stop};
use rlit_verdict::{Attempt, Verdict};
use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::Path;

/// What became of a shard.
#[derive(Default)]
pub struct Outcome {
    /// The shell command that started its first process.
    pub script: String,
    /// By their names in GoogleTest.
    pub cases: Vec<(String, Attempt)>,
    /// The failures that are no case's, such as a leak found at exit.
    pub outside: Vec<Attempt>,
    /// Its process died, and the program would not say which cases it has.
    pub has_lost_cases: bool,
    /// Set if the cases were shuffled.
    pub seed: Option<u64>,
}

pub fn run(shard: &Shard, context: &Context<'_>, env: Env) -> io::Result<Outcome> {
    let command = Command { argv: [&context.before_program()[..], &shard.program.file.argv].concat(), env, cwd: None };
    let judge = Judge(context.first().instance.test.config());
    ShardRun { shard, context, judge, command, outcome: Outcome::default() }.finish()
}

/// The shard's first process, after it ended.
struct Process {
    ending: Ending,
    /// The names of the cases, in the order in which they began.
    order: IndexSet<String>,
    /// As the stream and the console showed them.
    runs: Vec<CaseRun>,
    conclusion: Conclusion,
    results: Option<Results>,
    seed: Option<u64>,
}

struct ShardRun<'a> {
    shard: &'a Shard,
    context: &'a Context<'a>,
    judge: Judge<'a>,
    command: Command,
    outcome: Outcome,
}

impl ShardRun<'_> {
    fn finish(mut self) -> io::Result<Outcome> {
        let scratch = tempfile::tempdir()?;
        let results_file = scratch.path().join("results.json");
        let mut first = self.start(&results_file, EventSocket::open())?;
        if first.conclusion.mishap == Some(Mishap::SocketUnreachable) {
            first = self.start(&results_file, None)?;
        }
        self.outcome.seed =
            first.results.as_ref().and_then(|results| results.seed).or(first.seed).or(self.seed_to_give());
        let seed = self.outcome.seed.filter(|_| self.shuffles()).map(|seed| (SEED_VARIABLE, seed.to_string()));
        let variables: IndexMap<_, _> = self.variables().into_iter().chain(seed).collect();
        let settings: String = variables.iter().map(|(name, value)| format!("{name}={value} ")).collect();
        let (results, line) = (results_file.display(), self.command.line());
        self.outcome.script = format!("GTEST_OUTPUT=json:{results} {settings}{line}");

        let is_whole = first.results.is_some();
        if let Some(results) = first.results.take() {
            self.record_whole(&mut first, results);
        }
        let listed = (!is_whole || self.may_have_victims(&first)).then(|| self.list_own_cases()).flatten();
        match listed {
            Some(program) => {
                if !is_whole {
                    self.record_cut_short(&mut first, &results_file);
                }
                self.go_on_as_batch(&program, &first.order);
            }
            None if is_whole => {}
            None => {
                let shown = first.runs.iter().flat_map(|run| &run.output).copied();
                first.conclusion.output.extend(shown.collect::<Vec<_>>());
                self.blame_shard(&first, Some(&results_file));
                self.outcome.has_lost_cases = true;
            }
        }
        Ok(self.outcome)
    }

    /// Whether a case may have failed because an earlier one had spoiled the device context.
    fn may_have_victims(&self, process: &Process) -> bool {
        let failed = || self.outcome.cases.iter().filter(|(_, attempt)| *attempt.verdict() == Verdict::Fail);
        failed().any(|(name, _)| process.order.get_index_of(name) > Some(0))
            && (failed().any(|(_, attempt)| attempt.symptoms().device_fault)
                || self.context.first().job.devices().is_some()
                || self.command.links_a_device_runtime())
    }

    /// A replay gives the shard the seed that it had.
    fn shuffles(&self) -> bool {
        self.shard.program.shuffle || self.context.first().instance.seed.is_some()
    }

    fn seed_to_give(&self) -> Option<u64> {
        let is_free = self.shard.program.shuffle && !self.command.env.contains_key(OsStr::new(SEED_VARIABLE));
        self.context.first().instance.seed.or(self.context.options.seed.filter(|_| is_free)).map(valid_seed)
    }

    /// The variables that choose the shard's cases. As under lit, the caller's own win.
    fn variables(&self) -> Vec<(&'static str, String)> {
        let mut variables = vec![("GTEST_SHUFFLE", u8::from(self.shuffles()).to_string())];
        variables.extend(self.seed_to_give().map(|seed| (SEED_VARIABLE, seed.to_string())));
        if let Part::Every { index, count } = self.shard.part {
            let given = |(name, own): (&'static str, usize)| (name, std::env::var(name).unwrap_or(own.to_string()));
            variables.extend(SHARD_VARIABLES.into_iter().zip([index, count]).rev().map(given));
        }
        variables
    }

    fn shard_command(&self) -> Command {
        let mut command = self.command.clone();
        command.env.extend(self.variables().into_iter().map(|(name, value)| (name.into(), value.into())));
        command
    }

    /// Settings go in the environment, since lit gives the program no arguments.
    fn start(&self, results_file: &Path, socket: Option<EventSocket>) -> io::Result<Process> {
        let (mut command, tree) = (self.shard_command(), &self.context.tree);
        command.env.insert("GTEST_OUTPUT".into(), OsString::from_iter(["json:".as_ref(), results_file.as_os_str()]));
        command.env.extend(socket.iter().map(|socket| ("GTEST_STREAM_RESULT_TO".into(), (&socket.address).into())));
        let reader =
            GoogleTestReader::new(socket.is_some(), results_file.to_owned(), self.context.options.output_limit);
        let mut events = Vec::new();
        let exit = process::run(&command, socket, Box::new(reader), tree, &mut |event| events.push(event))?;
        let exceeded = self.context.first().job.time_limit().filter(|_| tree.stopped() == Some(Stop::TimedOut));
        let mut process = Process {
            ending: Ending { status: exit.status, exceeded },
            order: IndexSet::new(),
            runs: Vec::new(),
            conclusion: exit.conclusion,
            results: Results::read(results_file),
            seed: None,
        };
        for event in events.into_iter().chain(exit.last_events) {
            match event {
                Event::Seed(seed) => process.seed = Some(seed),
                Event::Began(name) => _ = process.order.insert(name),
                Event::Ended(run) => process.runs.push(run),
            }
        }
        Ok(process)
    }

    /// The program's listing, in which the cases of other shards are hidden. `None` if the program will not say.
    fn list_own_cases(&self) -> Option<Program> {
        let is_cancelled = self.context.tree.stopped() == Some(Stop::Cancelled);
        self.context.tree.end();
        let limit = find::time_to_list(self.judge.0);
        (!is_cancelled).then(|| Program::list(Framework::GoogleTest, &self.shard_command(), &[], limit).ok())?
    }

    /// Takes the results of a process that got to its end. As under lit, its results file decides.
    fn record_whole(&mut self, process: &mut Process, results: Results) {
        let mut shown: HashMap<_, _> = process.runs.drain(..).map(|run| (run.name.clone(), run)).collect();
        let is_explained = process.ending.exceeded.is_none()
            && (process.ending.status == 0
                || (process.ending.status > 0 && results.runs.iter().any(|run| run.state == State::Failed)));
        for mut run in results.runs {
            if let Some(shown) = shown.remove(&run.name).filter(|shown| !shown.output.is_empty()) {
                // Old versions record no message for a skip.
                if let (State::Skipped(_), State::Skipped(_)) = (&run.state, &shown.state) {
                    run.state = shown.state;
                }
                run.output = shown.output;
            }
            self.add(run, process.ending);
        }
        let reason = process.conclusion.skipped_all.as_deref().unwrap_or("the program did not run this case");
        for name in results.never_began {
            self.outcome.cases.push((name, Attempt::new(Verdict::Skipped(reason.into()), "")));
        }
        for name in results.unknown {
            self.outcome.cases.push((name, Attempt::new(Verdict::Unresolved, "unresolved test result\n")));
        }
        if !is_explained {
            self.blame_shard(process, None);
        }
    }

    /// Takes what a process showed before it died. The shard itself fails unless it died in a case.
    fn record_cut_short(&mut self, process: &mut Process, results_file: &Path) {
        if process.runs.iter().all(|run| run.state != State::Unfinished) || process.conclusion.failures.is_some() {
            self.blame_shard(process, Some(results_file));
        }
        for run in process.runs.drain(..) {
            self.add(run, process.ending);
        }
    }

    /// Has a batch check the failures so far, and run the shard's cases that have no attempt yet.
    fn go_on_as_batch(&mut self, program: &Program, order: &IndexSet<String>) {
        let own: IndexSet<_> = program.ids().filter(|id| !program.case(*id).hidden).collect();
        let mut done = IndexMap::new();
        self.outcome.cases.sort_by_cached_key(|(name, _)| order.get_index_of(name));
        for (name, attempt) in std::mem::take(&mut self.outcome.cases) {
            match program.find(&name).and_then(|id| own.get_index_of(&id)).filter(|it| !done.contains_key(it)) {
                Some(member) => _ = done.insert(member, attempt),
                None => self.outcome.cases.push((name, attempt)),
            }
        }
        let time_limit = self.context.first().job.time_limit();
        let wanted = &Vec::from_iter(own.iter().map(|&case| Wanted { case, time_limit, no_device: None }));
        let batch = Batch { program, command: &self.command, wanted, context: self.context, outside_path: "" };
        let mut collector = Collector::default();
        batch.run_after(done.into_iter().collect(), self.outcome.seed, &mut collector);
        let named = |(member, attempt): (usize, _)| (program.case(own[member]).name.to_string(), attempt);
        self.outcome.cases.extend(collector.attempts.into_iter().map(named));
        self.outcome.outside.extend(collector.outside);
    }

    fn add(&mut self, run: CaseRun, ending: Ending) {
        let (name, elapsed) = (run.name.clone(), run.elapsed);
        let command = || format!("{} --gtest_filter={name}", self.command.line());
        let mut attempt = self.judge.of_run(run, None, Some(ending), command);
        attempt.elapsed = elapsed.unwrap_or_default();
        self.outcome.cases.push((name, attempt));
    }

    /// `missing` is the results file, if the process did not write it.
    fn blame_shard(&mut self, process: &Process, missing: Option<&Path>) {
        let Process { ending, conclusion, runs, .. } = process;
        let mut log = log_of(&self.command.line(), &conclusion.output);
        log.extend(ending.describe().bytes());
        if let Some(file) = missing.filter(|_| ending.exceeded.is_none()) {
            log.extend(format!("shard JSON output does not exist: {}\n", file.display()).bytes());
        }
        let before_any_case = if runs.is_empty() && !conclusion.completed { &conclusion.output[..] } else { &[] };
        self.outcome.outside.push(self.judge.attempt(ending.verdict(), log, before_any_case, None));
    }
}
