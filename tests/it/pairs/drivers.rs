//! Runs a trial under its peer or under rlit, each in a folder and on a fake machine of its own.

use super::files::{PROGRAM, write_edited_steps, write_suites};
use super::plan::{CARD_GIB, Earlier, Format, Shortcut, Trial};
use crate::support::fake_hip::FakeHip;
use crate::support::{Answer, Dir};
use regex::Regex;
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

pub struct Tools {
    pub rlit: PathBuf,
    /// The Python beside which lit lies.
    pub python: PathBuf,
    pub installed_ctest: PathBuf,
    pub recent_ctest: PathBuf,
    /// The folder of `build_programs`.
    pub programs: PathBuf,
}

impl Tools {
    fn ctest(&self, trial: &Trial) -> &Path {
        if trial.has_installed_ctest { &self.installed_ctest } else { &self.recent_ctest }
    }
}

/// A result line, in rlit's codes.
#[derive(Debug)]
pub struct Line {
    pub suite: String,
    /// An entry's name, a case's as `e1.c0`, or `PROGRAM` for a failure outside any case.
    pub test: String,
    pub code: String,
}

#[derive(Default)]
pub struct Report {
    pub is_red: bool,
    pub lines: Vec<Line>,
    pub cached_passes: usize,
    /// Each command line, and what it printed.
    pub transcript: String,
}

struct Machine<'a> {
    dir: &'a Dir,
    hip: FakeHip<'a>,
    trial: &'a Trial,
    tools: &'a Tools,
    report: Report,
}

impl<'a> Machine<'a> {
    fn new(dir: &'a Dir, cards: usize, trial: &'a Trial, tools: &'a Tools) -> Machine<'a> {
        let hip = FakeHip::new(dir, &vec![format!("gfx90a:{CARD_GIB}G").as_str(); cards]);
        if trial.format == Format::Tree {
            dir.write("s0/CMakeCache.txt", format!("CMAKE_CTEST_COMMAND:INTERNAL={}\n", tools.ctest(trial).display()));
        }
        Machine { dir, hip, trial, tools, report: Report::default() }
    }

    /// Runs a driver on suites in which no test has left anything. The servers that its tests start end afterwards.
    fn run(&mut self, program: &Path, args: &[&str]) -> Answer {
        for suite in &self.trial.suites {
            let state = self.dir.path(&suite.name).join("state");
            let _ = fs::remove_dir_all(&state);
            fs::create_dir(state).unwrap();
        }
        let running = fs::File::create(self.dir.path("../running")).unwrap();
        running.lock().unwrap();
        let mut command = self.hip.program("timeout");
        command.arg("300").arg(program).args(args);
        command.env("RLIT_PYTHON", &self.tools.python).env_remove("CTEST_PARALLEL_LEVEL");
        let answer = Answer::of(&mut command);
        running.unlock().unwrap();
        let (program, args) = (program.display(), args.join(" "));
        self.report.transcript += &format!("$ {program} {args}\n{}exit: {:?}\n\n", answer.text(), answer.status);
        self.report.is_red = answer.status != Some(0);
        answer
    }

    fn add_line(&mut self, suite: &str, test: &str, code: &str) {
        self.report.lines.push(Line { suite: suite.into(), test: test.into(), code: code.into() });
    }

    fn read_results(&mut self) {
        static NAME: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\b(e\d+)(?:/(c\d+))?\b").unwrap());
        let text = fs::read(self.dir.path("../results.json")).unwrap_or_default();
        let results: serde_json::Value = serde_json::from_slice(&text).unwrap_or_default();
        for result in results["tests"].as_array().into_iter().flatten() {
            let (suite, name) = result["name"].as_str().unwrap().split_once(" :: ").unwrap();
            let test = NAME.captures(name).map_or(PROGRAM.into(), |found| match found.get(2) {
                Some(case) if self.trial.format == Format::Program => format!("{}.{}", &found[1], case.as_str()),
                _ => found[1].to_owned(),
            });
            let suite = if self.trial.has_run_lines() { suite } else { "s0" };
            self.add_line(suite, &test, result["code"].as_str().unwrap());
            self.report.cached_passes += usize::from(result["cached"] == true);
        }
    }

    fn suite_names(&self) -> Vec<&'a str> {
        self.trial.suites.iter().map(|suite| suite.name.as_str()).collect()
    }

    fn run_lit(&mut self) {
        let args = [&["-v", "-j1", "--order=lexical", "-o", "../results.json"][..], &self.suite_names()].concat();
        self.run(&self.tools.python.with_file_name("lit"), &args);
        self.read_results();
    }

    fn run_ctest(&mut self) {
        static LINE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"Test +#\d+: (e\d+) [ .*]+(\w+)").unwrap());
        let answer = self.run(self.tools.ctest(self.trial), &["--test-dir", "s0"]);
        for found in LINE.captures_iter(&answer.stdout) {
            let code = match &found[2] {
                "Passed" => "PASS",
                "Skipped" => "SKIPPED",
                "Not" => "UNRESOLVED",
                _ => "FAIL",
            };
            self.add_line("s0", &found[1], code);
        }
    }

    fn run_program(&mut self) {
        let answer = self.run(&self.dir.path("s0").join(PROGRAM), &[]);
        for case in answer.stdout.lines().filter_map(|line| line.strip_prefix("[ RUN      ] ")) {
            let ends = [("      OK", "PASS"), (" SKIPPED", "SKIPPED")];
            let end = ends.iter().find(|(word, _)| answer.stdout.contains(&format!("[ {word} ] {case} (")));
            self.add_line("s0", case, end.map_or("FAIL", |(_, code)| code));
        }
        if self.report.is_red && self.report.lines.iter().all(|line| line.code != "FAIL") {
            self.add_line("s0", PROGRAM, "FAIL");
        }
    }

    fn run_rlit(&mut self, shard: &[&str], by_case: bool, rerun_failed: bool) {
        let trial = self.trial;
        let jobs = format!("-j{}", trial.jobs);
        // With a backend, the RUN lines that have no `%{run}` belong to the host, which `--device` would leave out.
        let host = (trial.has_backend && trial.has_run_lines()).then(|| "host".into());
        let devices = Vec::from_iter(trial.devices.iter().map(|card| format!("hip:{card}")).chain(host)).join(",");
        let flags = [
            (true, vec!["-v"]),
            // lit itself is serial only when told so.
            (trial.has_run_lines(), vec!["--order=lexical"]),
            (trial.has_run_lines() && !trial.has(Shortcut::Jobs), vec!["-j1"]),
            (trial.has(Shortcut::Jobs), vec![&jobs]),
            (by_case, vec!["--by-case"]),
            (trial.has(Shortcut::Cache), vec!["--cache", "../cache"]),
            (rerun_failed, vec!["--rerun-failed"]),
            (trial.has(Shortcut::Device), vec!["--device", &devices]),
            (true, self.suite_names()),
        ];
        let args = Vec::from_iter(flags.into_iter().filter(|(is_given, _)| *is_given).flat_map(|(_, words)| words));
        let _ = fs::remove_file(self.dir.path("../results.json"));
        self.run(&self.tools.rlit, &[&args[..], shard, &["-o", "../results.json"]].concat());
    }

    /// Writes the suites, and makes the runs that come before the one that is judged, and then that one.
    fn run_rlit_in_turn(&mut self, shard: &[&str]) {
        let (dir, trial) = (self.dir, self.trial);
        write_suites(dir, trial, &self.tools.programs, false);
        let (by_case, rerun_failed) = (trial.has(Shortcut::ByCase), trial.has(Shortcut::RerunFailed));
        match trial.earlier {
            _ if !rerun_failed && (trial.has(Shortcut::Cache) || trial.has(Shortcut::History)) => {
                write_edited_steps(dir, trial, true);
                self.run_rlit(shard, by_case, false);
                write_edited_steps(dir, trial, false);
            }
            _ if !rerun_failed => {}
            Earlier::Nothing => {}
            Earlier::SameRun => self.run_rlit(shard, by_case, false),
            Earlier::OtherDivision => self.run_rlit(shard, !by_case, false),
            Earlier::DamagedRun => {
                let sources = files_in(dir);
                self.run_rlit(shard, by_case, false);
                files_in(dir).difference(&sources).for_each(|record| fs::write(record, "damaged").unwrap());
            }
        }
        if trial.has(Shortcut::History) && (rerun_failed || trial.has(Shortcut::Cache)) {
            self.run_rlit(shard, by_case, rerun_failed);
        }
        self.run_rlit(shard, by_case, rerun_failed);
    }
}

/// The peer gets as many cards as rlit may show to a test: under `[backends]` that is the leased one.
pub fn peer(dir: &Dir, trial: &Trial, tools: &Tools) -> Report {
    write_suites(dir, trial, &tools.programs, true);
    let allowed = if trial.has(Shortcut::Device) { trial.devices.len() } else { trial.cards };
    let mut machine = Machine::new(dir, if trial.has_backend { allowed.min(1) } else { allowed }, trial, tools);
    match trial.format {
        Format::Python | Format::Toml => machine.run_lit(),
        Format::Tree => machine.run_ctest(),
        Format::Program => machine.run_program(),
    }
    machine.report
}

fn files_in(dir: &Dir) -> BTreeSet<PathBuf> {
    let all = walkdir::WalkDir::new(dir.root()).into_iter().flatten();
    all.filter(|it| it.file_type().is_file()).map(|it| it.into_path()).collect()
}

/// The report is that of the last run. As in CI, each shard has a machine and a checkout of its own.
pub fn rlit(dir: &Dir, trial: &Trial, tools: &Tools) -> Report {
    let mut machine = Machine::new(dir, trial.cards, trial, tools);
    if trial.has(Shortcut::Shard) {
        let other_dir = Dir::new();
        let mut other = Machine::new(&other_dir, trial.cards, trial, tools);
        machine.run_rlit_in_turn(&["--shard", "1/2"]);
        other.run_rlit_in_turn(&["--shard", "2/2"]);
        // A shard that wrote no results makes the merge fail.
        let _ = fs::rename(dir.path("../results.json"), dir.path("../1.json"));
        let _ = fs::rename(other_dir.path("../results.json"), dir.path("../2.json"));
        machine.report.transcript += &other.report.transcript;
        machine.run(&tools.rlit, &["--merge", "../1.json", "../2.json", "-o", "../results.json"]);
    } else {
        machine.run_rlit_in_turn(&[]);
    }
    machine.read_results();
    machine.report
}
