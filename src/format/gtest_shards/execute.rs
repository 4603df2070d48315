//! Runs one shard of a GoogleTest program.
//!
//! A process that dies leaves no results file, and lit then loses every case of the shard. Here the
//! case that was running takes the blame, and those that it kept from running get a new process.

use super::list::{Part, Shard};
use super::records::{self, Case, State};
use crate::format::Context;
use crate::os::{self, Env, Stop};
use crate::outcome::{Attempt, TestResult, Verdict};
use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fmt::Write;
use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// How much of one process's console is kept.
const CONSOLE_BYTES: usize = 8 << 20;

/// The most names in one `GTEST_FILTER`: systems limit the size of a variable.
const FILTER_NAMES: usize = 128;

pub fn run(shard: &Shard, context: &Context<'_>, env: &Env) -> Attempt {
    if let Part::Unlisted(cause) = &shard.part {
        return Attempt::new(Verdict::Fail, format!("{cause}\n"));
    }
    if context.options.no_execute {
        return Attempt::new(Verdict::Pass, "");
    }
    let run = ShardRun {
        shard,
        context,
        env,
        argv: [&context.options.valgrind[..], &shard.program.argv].concat(),
        log: String::new(),
        cases: Vec::new(),
        seen: HashSet::new(),
        fault: None,
    };
    run.finish().unwrap_or_else(|error| {
        let program = shard.program.path.display();
        let log = format!("cannot run {program}: {error}\n");
        Attempt::new(Verdict::Unresolved, log)
    })
}

/// One process of the program, after it ended.
struct Process {
    status: i32,
    stopped: Option<Stop>,
    console: String,
    /// From the results file if there is a whole one, else from the console.
    cases: Vec<Case>,
    results: PathBuf,
    wrote_results: bool,
    seed: Option<u64>,
}

impl Process {
    fn verdict(&self) -> Verdict {
        match self.stopped {
            Some(Stop::TimedOut) => Verdict::Timeout,
            _ => Verdict::Fail,
        }
    }
}

struct ShardRun<'a> {
    shard: &'a Shard,
    context: &'a Context<'a>,
    env: &'a Env,
    argv: Vec<OsString>,
    log: String,
    cases: Vec<TestResult>,
    /// The cases taken from processes that died.
    seen: HashSet<String>,
    /// A failure that is no case's, such as a leak found at exit.
    fault: Option<Verdict>,
}

impl ShardRun<'_> {
    fn finish(mut self) -> io::Result<Attempt> {
        let mut variables = self.variables(self.slice());
        let first = self.start(&variables)?;
        if let Some(seed) = first.seed.filter(|_| self.shard.program.shuffle) {
            variables.push(("GTEST_RANDOM_SEED", seed.to_string()));
        }
        let results = first.results.display();
        self.log = format!("Script(shard):\n--\nGTEST_OUTPUT=json:{results} ");
        for (name, value) in &variables {
            let _ = write!(self.log, "{name}={value} ");
        }
        let _ = writeln!(self.log, "{}\n--\n", self.command());
        let members = match first.wrote_results {
            true => Some(Vec::new()),
            false => self.members(),
        };
        let Some(members) = members else {
            self.blame_shard(&first);
            return Ok(Attempt::new(first.verdict(), self.log));
        };
        let mut batches = self.record(first, members);
        while let Some(batch) = batches.pop() {
            let mut variables = self.variables(None);
            variables.push(("GTEST_FILTER", batch.join(":")));
            self.restart_clock();
            let process = self.start(&variables)?;
            batches.extend(self.record(process, batch));
        }
        Ok(self.into_attempt())
    }

    /// The shard's index and the number of shards. As under lit, the caller's own win.
    fn slice(&self) -> Option<(usize, usize)> {
        let Part::Every { index, count } = self.shard.part else {
            return None;
        };
        let given = |name| std::env::var(name).ok()?.parse().ok();
        Some((given("GTEST_SHARD_INDEX").unwrap_or(index), given("GTEST_TOTAL_SHARDS").unwrap_or(count)))
    }

    fn variables(&self, slice: Option<(usize, usize)>) -> Vec<(&'static str, String)> {
        let shuffle = u8::from(self.shard.program.shuffle);
        let mut variables = vec![("GTEST_SHUFFLE", shuffle.to_string())];
        if let Some((index, count)) = slice {
            variables.push(("GTEST_TOTAL_SHARDS", count.to_string()));
            variables.push(("GTEST_SHARD_INDEX", index.to_string()));
        }
        variables
    }

    fn command(&self) -> String {
        let words = self.argv.iter().map(|word| word.to_string_lossy());
        let quoted = words.map(|word| crate::shell::quote(&word).into_owned());
        quoted.collect::<Vec<_>>().join(" ")
    }

    fn time_limit(&self) -> Option<u64> {
        self.context.first().job.time_limit().map(|limit| limit.as_secs())
    }

    /// Each further process has the whole time limit, and nothing of the last one beside it.
    fn restart_clock(&self) {
        let limit = self.time_limit().map(Duration::from_secs);
        self.context.tree.end();
        let deadline = limit.and_then(|limit| Instant::now().checked_add(limit));
        self.context.tree.set_deadline(deadline);
    }

    fn start(&self, variables: &[(&str, String)]) -> io::Result<Process> {
        let scratch = tempfile::tempdir()?;
        let results = scratch.path().join("results.json");
        let mut output = OsString::from("json:");
        output.push(&results);
        let mut env: Env = self.env.clone();
        env.insert("GTEST_OUTPUT".into(), output);
        env.extend(variables.iter().map(|(k, v)| (k.into(), v.into())));

        let tree = &self.context.tree;
        let ended = tree.capture_merged(&self.argv, &env, None, CONSOLE_BYTES)?;
        let console = String::from_utf8_lossy(&ended.stdout).into_owned();
        let shown = records::from_console(&console);
        let json = std::fs::read(&results).ok();
        let file = json.and_then(|json| records::from_file(&json, &shown).ok());
        let wrote_results = file.is_some();
        let (cases, seed) = file.unwrap_or((shown, None));
        Ok(Process { status: ended.status, stopped: tree.stopped(), console, cases, results, wrote_results, seed })
    }

    /// The cases of this shard, which GoogleTest deals out in the order of its listing.
    /// `None` if the program will not say.
    fn members(&self) -> Option<Vec<String>> {
        self.restart_clock();
        let (env, tree) = (self.env, &self.context.tree);
        let mut names = self.shard.program.cases(&[], env, tree).ok()?;
        let also_disabled = env.get(OsStr::new("GTEST_ALSO_RUN_DISABLED_TESTS"));
        if also_disabled.is_none_or(|value| value == "0") {
            names.retain(|name| !name.split(['.', '/']).any(|p| p.starts_with("DISABLED_")));
        }
        let (index, count) = self.slice().unwrap_or((0, 1));
        let members = names.into_iter().skip(index).step_by(count.max(1));
        Some(members.collect())
    }

    /// Takes the results of a process that was to run `wanted`. Returns the batches still to run, last first.
    fn record(&mut self, mut process: Process, mut wanted: Vec<String>) -> Vec<Vec<String>> {
        let mut cases = std::mem::take(&mut process.cases);
        // A program that sets its own filter runs the same cases again.
        cases.retain(|case| !self.seen.contains(&case.name));
        if let (false, [], [only]) = (process.wrote_results, &cases[..], &wanted[..]) {
            let output = process.console.clone();
            cases.push(Case { output, ..Case::new(only, State::Running) });
        }
        let any = |state| cases.iter().any(|case| case.state == state);
        let blamed = any(State::Running);
        let explained = match process.wrote_results {
            true => process.stopped.is_none() && (process.status == 0 || any(State::Failed)),
            false => blamed,
        };
        for case in &cases {
            self.add(case, &process);
        }
        if !explained {
            self.blame_shard(&process);
        }
        if process.wrote_results {
            return Vec::new();
        }
        self.seen.extend(cases.into_iter().map(|case| case.name));
        wanted.retain(|name| !self.seen.contains(name));
        if process.stopped.is_some() && !blamed {
            // It hung outside any case, and would most likely do so again for each.
            for name in &wanted {
                let reason = "the program timed out before this case began";
                let attempt = Attempt::new(Verdict::Skipped(reason.into()), "");
                self.push_case(name, attempt);
            }
            return Vec::new();
        }
        // With no case to blame, only running each alone can tell the good from the bad.
        let size = if blamed { FILTER_NAMES } else { 1 };
        wanted.chunks(size).rev().map(<[_]>::to_vec).collect()
    }

    fn add(&mut self, case: &Case, process: &Process) {
        let patterns = self.context.first().instance.test.config().skip_patterns.as_ref();
        let matches = |line: &&str| patterns.is_some_and(|set| set.is_match(line.as_bytes()));
        let (verdict, detail) = match (case.state, case.output.lines().find(matches)) {
            (State::Skipped, _) => (Verdict::Skipped(case.skip_message().into()), String::new()),
            (_, Some(line)) if process.stopped.is_none() => (Verdict::Skipped(line.trim().into()), String::new()),
            (State::Passed, _) => (Verdict::Pass, String::new()),
            (State::Failed, _) => (Verdict::Fail, case.messages.clone()),
            (State::Unknown, _) => (Verdict::Unresolved, "unresolved test result\n".to_owned()),
            (State::Running, _) => (process.verdict(), self.ending(process)),
        };
        let mut log = String::new();
        if verdict.is_failure() {
            let (command, name) = (self.command(), &case.name);
            log = format!("Script:\n--\n{command} --gtest_filter={name}\n--\n");
            if !case.output.is_empty() {
                let _ = writeln!(log, "{}\n", case.output.trim_end());
            }
            log += &detail;
            let _ = writeln!(self.log, "{log}");
        }
        let mut attempt = Attempt::new(verdict, log);
        attempt.elapsed = case.elapsed;
        self.push_case(&case.name, attempt);
    }

    fn push_case(&mut self, name: &str, attempt: Attempt) {
        let mut result = self.context.first().instance.result(attempt);
        let prefix = &self.shard.program.case_prefix;
        result.name.path = format!("{prefix}{}", name.replacen('.', "/", 1)).into();
        self.cases.push(result);
    }

    fn blame_shard(&mut self, process: &Process) {
        let ending = self.ending(process);
        let gap = if process.wrote_results { "\n" } else { "" };
        let _ = write!(self.log, "{gap}{}\n{ending}", process.console);
        if !process.wrote_results && process.stopped.is_none() {
            let results = process.results.display();
            let _ = writeln!(self.log, "shard JSON output does not exist: {results}");
        }
        self.fault.get_or_insert(process.verdict());
    }

    fn ending(&self, process: &Process) -> String {
        let cause = match (process.stopped, self.time_limit()) {
            (Some(Stop::TimedOut), Some(limit)) => format!("Reached timeout of {limit} seconds\n"),
            _ if process.status < 0 => format!("killed by {}\n", os::signal_name(-process.status)),
            _ => String::new(),
        };
        format!("--\nexit: {}\n--\n{cause}", process.status)
    }

    fn into_attempt(mut self) -> Attempt {
        let own = self.fault.iter();
        let verdicts: Vec<_> = own.chain(self.cases.iter().map(TestResult::verdict)).collect();
        let worst = [Verdict::Timeout, Verdict::Fail, Verdict::Unresolved]
            .into_iter()
            .find(|verdict| verdicts.contains(&verdict));
        let mut attempt = match worst {
            Some(verdict) => Attempt::new(verdict, self.log),
            None => Attempt::new(Verdict::Pass, ""),
        };

        // The shard stays among its cases where it has a failure of its own to show.
        let instance = self.context.first().instance;
        let expected = self.context.first().job.expect_failure;
        let own = match (self.fault, &attempt.verdict) {
            (None, Verdict::Pass) if expected => Some(Verdict::XPass),
            (fault, _) => fault,
        };
        let own = own.map(|verdict| Attempt::new(verdict, attempt.output.clone()));
        self.cases.extend(own.map(|own| instance.result(own)));
        for case in &mut self.cases {
            if expected && case.last.verdict == Verdict::Fail {
                case.last.verdict = Verdict::XFail;
            }
        }
        let extra = attempt.extra_mut();
        extra.cases = self.cases;
        extra.replaced = true;
        attempt
    }
}
