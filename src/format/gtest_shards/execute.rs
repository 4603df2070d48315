//! Runs one shard of a GoogleTest program.
//!
//! The first process is started as lit starts it. If it dies it leaves no results file, and lit then loses every case of
//! the shard. Here the case that was running takes the blame, and those that it kept from running go on as a batch.

use super::list::{Part, Shard};
use crate::executable::Framework;
use crate::format::cases::adapter::{CaseRun, Conclusion, Event, Mishap, State};
use crate::format::cases::attempt::{Ending, Judge, log_of};
use crate::format::cases::googletest::results::Results;
use crate::format::cases::googletest::{GoogleTestReader, SHARD_VARIABLES};
use crate::format::cases::socket::EventSocket;
use crate::format::cases::{Batch, Command, Program, Wanted, find, process};
use crate::format::{Context, Observer};
use crate::os::{Env, Stop};
use crate::outcome::{Attempt, TestResult, Verdict};
use crate::symptom::Symptoms;
use indexmap::IndexMap;
use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::Path;

const SEED_VARIABLE: &str = "GTEST_RANDOM_SEED";

pub fn run(shard: &Shard, context: &Context<'_>, env: Env) -> Attempt {
    if let Part::Unlisted(cause) = &shard.part {
        return Attempt::new(Verdict::Fail, format!("{cause}\n"));
    }
    if context.options.no_execute {
        return Attempt::new(Verdict::Pass, "");
    }
    let file = &shard.program.file;
    let command = Command { argv: [&context.before_program()[..], &file.argv].concat(), env, cwd: None };
    let judge = Judge(context.first().instance.test.config());
    let run = ShardRun { shard, context, judge, command, log: Vec::new(), cases: Vec::new(), fault: None };
    run.finish().unwrap_or_else(|error| {
        Attempt::new(Verdict::Unresolved, format!("cannot run {}: {error}\n", file.path.display()))
    })
}

/// The shard's first process, after it ended.
struct Process {
    ending: Ending,
    /// As the stream and the console showed them, in order.
    runs: Vec<CaseRun>,
    conclusion: Conclusion,
    results: Option<Results>,
}

struct ShardRun<'a> {
    shard: &'a Shard,
    context: &'a Context<'a>,
    judge: Judge<'a>,
    command: Command,
    log: Vec<u8>,
    cases: Vec<TestResult>,
    /// A failure that is no case's, such as a leak found at exit, with its symptoms.
    fault: Option<(Verdict, Symptoms)>,
}

impl ShardRun<'_> {
    fn finish(mut self) -> io::Result<Attempt> {
        let scratch = tempfile::tempdir()?;
        let results_file = scratch.path().join("results.json");
        let mut first = self.start(&results_file, EventSocket::open())?;
        if first.conclusion.mishap == Some(Mishap::SocketUnreachable) {
            first = self.start(&results_file, None)?;
        }
        let seed = first.results.as_ref().and_then(|results| results.seed).filter(|_| self.shard.program.shuffle);
        let variables: IndexMap<_, _> =
            self.variables().into_iter().chain(seed.map(|seed| (SEED_VARIABLE, seed.to_string()))).collect();
        let settings: String = variables.iter().map(|(name, value)| format!("{name}={value} ")).collect();
        let (results, line) = (results_file.display(), self.command.line());
        self.log = format!("Script(shard):\n--\nGTEST_OUTPUT=json:{results} {settings}{line}\n--\n\n").into_bytes();

        // What follows a case that spoiled the device context says nothing about the later cases.
        let spoils = |run: &CaseRun| run.state == State::Failed && self.judge.may_spoil_context(&run.output);
        let spoiled_after = first.runs.iter().position(spoils).filter(|at| at + 1 < first.runs.len());
        if let Some(results) = first.results.take_if(|_| spoiled_after.is_none()) {
            self.record_whole(first, results);
            return Ok(self.into_attempt());
        }
        let Some(program) = self.list_own_cases() else {
            if let Some(results) = first.results.take() {
                self.record_whole(first, results);
                return Ok(self.into_attempt());
            }
            let shown = first.runs.iter().flat_map(|run| &run.output).copied();
            first.conclusion.output.extend(shown.collect::<Vec<_>>());
            self.blame_shard(&first, Some(&results_file));
            return Ok(Attempt::new(first.ending.verdict(), self.log));
        };
        first.runs.truncate(spoiled_after.map_or(usize::MAX, |at| at + 1));
        if spoiled_after.is_none() && first.runs.iter().all(|run| run.state != State::Unfinished) {
            self.blame_shard(&first, Some(&results_file));
        }
        let seen: HashSet<_> = first.runs.iter().filter_map(|run| program.find(&run.name)).collect();
        for run in first.runs {
            self.add(run, first.ending);
        }
        let rest = program.ids().filter(|id| !program.case(*id).hidden && !seen.contains(id));
        let time_limit = self.context.first().job.time_limit();
        self.run_rest(&program, &rest.map(|case| Wanted { case, time_limit, no_device: None }).collect::<Vec<_>>());
        Ok(self.into_attempt())
    }

    /// The variables that choose the shard's cases. As under lit, the caller's own win.
    fn variables(&self) -> Vec<(&'static str, String)> {
        let mut variables = vec![("GTEST_SHUFFLE", u8::from(self.shard.program.shuffle).to_string())];
        let is_seeded = self.shard.program.shuffle && !self.command.env.contains_key(OsStr::new(SEED_VARIABLE));
        // GoogleTest takes seeds from 1 to 99999.
        let seed = self.context.options.seed.filter(|_| is_seeded).map(|seed| seed % 99_999 + 1);
        variables.extend(seed.map(|seed| (SEED_VARIABLE, seed.to_string())));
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
        let ended = |event| if let Event::Ended(run) = event { Some(run) } else { None };
        let exceeded = self.context.first().job.time_limit().filter(|_| tree.stopped() == Some(Stop::TimedOut));
        Ok(Process {
            ending: Ending { status: exit.status, exceeded },
            runs: events.into_iter().chain(exit.last_events).filter_map(ended).collect(),
            conclusion: exit.conclusion,
            results: Results::read(results_file),
        })
    }

    /// The program's listing, in which the cases of other shards are hidden. `None` if the program will not say.
    fn list_own_cases(&self) -> Option<Program> {
        let is_cancelled = self.context.tree.stopped() == Some(Stop::Cancelled);
        self.context.tree.end();
        let limit = find::time_to_list(self.judge.0);
        (!is_cancelled).then(|| Program::list(Framework::GoogleTest, &self.shard_command(), &[], limit).ok())?
    }

    /// Takes the results of a process that got to its end. As under lit, its results file decides.
    fn record_whole(&mut self, mut process: Process, results: Results) {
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
            self.push_case(&name, Attempt::new(Verdict::Skipped(reason.into()), ""));
        }
        for name in results.unknown {
            self.push_case(&name, Attempt::new(Verdict::Unresolved, "unresolved test result\n"));
        }
        if !is_explained {
            self.blame_shard(&process, None);
        }
    }

    fn run_rest(&mut self, program: &Program, wanted: &[Wanted]) {
        #[derive(Default)]
        struct Collector {
            ended: Vec<(usize, Attempt)>,
            outside: Vec<Attempt>,
        }
        impl Observer for Collector {
            fn began(&mut self, _: usize) {}
            fn ended(&mut self, member: usize, attempt: Attempt) {
                self.ended.push((member, attempt));
            }
            fn failed_outside(&mut self, _: &str, attempt: Attempt) {
                self.outside.push(attempt);
            }
        }
        let mut collector = Collector::default();
        Batch { program, command: &self.command, wanted, context: self.context, outside_path: "" }.run(&mut collector);
        for (member, attempt) in collector.ended {
            self.push_case(&program.case(wanted[member].case).name, attempt);
        }
        for attempt in collector.outside {
            self.log.extend(attempt.output);
            self.fault.get_or_insert((attempt.verdict, Symptoms::default()));
        }
    }

    fn add(&mut self, run: CaseRun, ending: Ending) {
        let (name, elapsed) = (run.name.clone(), run.elapsed);
        let command = || format!("{} --gtest_filter={name}", self.command.line());
        let mut attempt = self.judge.of_run(run, None, Some(ending), command);
        attempt.elapsed = elapsed.unwrap_or_default();
        self.push_case(&name, attempt);
    }

    fn push_case(&mut self, name: &str, mut attempt: Attempt) {
        if attempt.verdict.is_failure() {
            self.log.extend_from_slice(&attempt.output);
        } else {
            attempt.output = Vec::new();
        }
        let mut result = self.context.first().instance.result(attempt);
        result.name.path = format!("{}{}", self.shard.program.case_prefix, name.replacen('.', "/", 1)).into();
        self.cases.push(result);
    }

    /// `missing` is the results file, if the process did not write it.
    fn blame_shard(&mut self, process: &Process, missing: Option<&Path>) {
        self.log.extend(log_of(&self.command.line(), &process.conclusion.output));
        self.log.extend(process.ending.describe().bytes());
        if let Some(file) = missing.filter(|_| process.ending.exceeded.is_none()) {
            self.log.extend(format!("shard JSON output does not exist: {}\n", file.display()).bytes());
        }
        let before_any_case = if process.runs.is_empty() { &process.conclusion.output[..] } else { &[] };
        let symptoms =
            if process.conclusion.completed { Symptoms::default() } else { self.judge.symptoms(before_any_case) };
        self.fault.get_or_insert((process.ending.verdict(), symptoms));
    }

    /// The symptoms that every failure shows. An excuse for one case must not cover another's failure.
    fn shared_symptoms(&self) -> Symptoms {
        let failed = self.cases.iter().filter(|case| case.verdict().is_failure());
        let of_cases = failed.map(|case| case.last.extra.as_ref().map(|extra| extra.symptoms).unwrap_or_default());
        let both = |a: Symptoms, b: Symptoms| Symptoms {
            out_of_memory: a.out_of_memory && b.out_of_memory,
            no_device: a.no_device && b.no_device,
            device_fault: a.device_fault && b.device_fault,
        };
        of_cases.chain(self.fault.iter().map(|(_, symptoms)| *symptoms)).reduce(both).unwrap_or_default()
    }

    fn into_attempt(mut self) -> Attempt {
        let symptoms = self.shared_symptoms();
        let fault = self.fault.map(|(verdict, _)| verdict);
        let verdicts: Vec<_> = fault.iter().chain(self.cases.iter().map(TestResult::verdict)).collect();
        let worst =
            [Verdict::Timeout, Verdict::Fail, Verdict::Unresolved].into_iter().find(|it| verdicts.contains(&it));
        let mut attempt = worst.map_or_else(|| Attempt::new(Verdict::Pass, ""), |worst| Attempt::new(worst, self.log));

        // The shard stays among its cases where it has a failure of its own to show.
        let member = self.context.first();
        let is_expected = member.job.expect_failure;
        let own = fault.or((is_expected && attempt.verdict == Verdict::Pass).then_some(Verdict::XPass));
        self.cases.extend(own.map(|verdict| member.instance.result(Attempt::new(verdict, attempt.output.clone()))));
        for case in self.cases.iter_mut().filter(|case| is_expected && case.last.verdict == Verdict::Fail) {
            case.last.verdict = Verdict::XFail;
        }
        let extra = attempt.extra_mut();
        (extra.cases, extra.replaced, extra.symptoms) = (self.cases, true, symptoms);
        attempt
    }
}
