//! One suite of one format, the runs that a trial makes on it, and the cells that those fill.

use super::suites::{Format, TESTS};
use crate::support::fake_hip::FakeHip;
use crate::support::{Answer, Dir, RLIT, need};
use serde_json::Value;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::process::Command;

/// What a test does to fail once, and then pass.
pub const FLAKY: &str = r#"! mkdir "$here/$name.failed" 2>/dev/null"#;
pub const HANG: &str = "sleep 120";

/// The flags that messages call by ctest's short names.
const SHORT_NAMES: &str = "build-config=-C tests-regex=-R exclude-regex=-E label-regex=-L label-exclude=-LE union=-U \
    tests-information=-I failover=-F fixture-exclude-any=-FA fixture-exclude-setup=-FS fixture-exclude-cleanup=-FC";

pub struct Bench {
    pub format: Format,
    pub dir: Dir,
    pub filled: RefCell<Vec<String>>,
    pub faults: RefCell<Vec<String>>,
}

impl Bench {
    pub fn new(format: Format) -> Bench {
        let dir = Dir::new();
        format.write(&dir);
        dir.write("../apart/empty", "");
        Bench { format, dir, filled: RefCell::default(), faults: RefCell::default() }
    }

    /// Gives a test a shell script, whose status is the test's.
    pub fn does(&self, test: &str, script: &str) -> &Bench {
        self.dir.write(&format!("does/{test}"), script);
        self
    }

    /// Writes `r.toml`, with a rule for the tests whose names hold each word. `;` parts a rule's keys.
    pub fn rules(&self, rules: &[(&str, &str)]) -> &Bench {
        let rule =
            |(word, keys): &(&str, &str)| format!("[[rule]]\ntests = ['*{word}*']\n{}\n", keys.replace("; ", "\n"));
        self.dir.write("r.toml", String::from_iter(rules.iter().map(rule)));
        self
    }

    /// The words of `line`. `@alpha` stands for the path of that test.
    fn words(&self, line: &str) -> Vec<String> {
        let line =
            TESTS.iter().fold(line.to_owned(), |line, test| line.replace(&format!("@{test}"), &self.format.path(test)));
        shlex::split(&line).unwrap()
    }

    /// rlit with the words of `line`, or `program` with those, on a machine that has the cards of `hip`.
    /// The programs in `../bin` come first on its `PATH`.
    pub fn command(&self, hip: Option<&FakeHip<'_>>, program: Option<&str>, line: &str) -> Command {
        let program = program.unwrap_or(RLIT);
        let mut command = hip.map_or_else(|| FakeHip::new(&self.dir, &[]).program(program), |hip| hip.program(program));
        let path = command.get_envs().find(|(name, _)| *name == "PATH").unwrap().1.unwrap().to_owned();
        let first = [self.dir.path("../bin"), need("ctest-4").with_file_name(""), need("pytest").with_file_name("")];
        command.env("PATH", std::env::join_paths(first.into_iter().chain(std::env::split_paths(&path))).unwrap());
        command.args(self.words(line)).env("RLIT_PYTHON", self.format.python());
        command
    }

    pub fn rlit(&self, line: &str) -> Run<'_> {
        self.start(line, &mut self.command(None, None, line))
    }

    /// Runs the suite with these flags, and reads its results.
    pub fn test(&self, flags: &str) -> Run<'_> {
        self.rlit(&format!("{flags} --output=out.json ."))
    }

    pub fn test_on(&self, hip: &FakeHip<'_>, flags: &str) -> Run<'_> {
        let line = format!("{flags} --output=out.json .");
        self.start(&line, &mut self.command(Some(hip), None, &line))
    }

    /// Runs a command that gives rlit the flags in `line`.
    pub fn start(&self, line: &str, command: &mut Command) -> Run<'_> {
        self.observe(line, || Answer::of(command))
    }

    pub fn observe(&self, line: &str, run: impl FnOnce() -> Answer) -> Run<'_> {
        let _ = (std::fs::remove_dir_all(self.dir.path("starts")), std::fs::remove_file(self.dir.path("out.json")));
        self.dir.write("starts/order", "");
        let answer = run();
        let notes = self.dir.path("starts").read_dir().unwrap().flatten().map(|file| file.path());
        let notes =
            notes.map(|path| (path.file_stem().unwrap().display().to_string(), std::fs::read_to_string(path).unwrap()));
        let results = if self.dir.path("out.json").exists() { self.dir.json("out.json") } else { Value::Null };
        Run { bench: self, line: line.to_owned(), answer, results, notes: notes.collect(), is_shown: Cell::new(false) }
    }

    pub fn holds(&self, file: &str, text: &str) -> bool {
        self.dir.path(file).exists() && self.dir.read(file).contains(text)
    }
}

pub struct Run<'a> {
    bench: &'a Bench,
    line: String,
    pub answer: Answer,
    /// What it wrote to `out.json`.
    pub results: Value,
    /// What `act.sh` noted of one start of each test, and under `order` of all starts.
    notes: BTreeMap<String, String>,
    /// Whether a fault has shown the run's output.
    is_shown: Cell<bool>,
}

impl Run<'_> {
    /// The tests that started, in order, with spaces between them.
    pub fn started(&self) -> String {
        Vec::from_iter(self.notes["order"].lines()).join(" ")
    }

    pub fn starts(&self, test: &str) -> usize {
        self.notes["order"].lines().filter(|line| *line == test).count()
    }

    /// A variable that a test had, or its `arguments` or its `process`.
    pub fn had(&self, test: &str, name: &str) -> Option<&str> {
        self.notes.get(test)?.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('='))
    }

    pub fn results_of(&self, test: &str) -> Vec<&Value> {
        let all = self.results["tests"].as_array().into_iter().flatten();
        all.filter(|result| result["name"].as_str().unwrap().contains(test)).collect()
    }

    pub fn result(&self, test: &str) -> &Value {
        self.results_of(test).first().unwrap_or(&&Value::Null)
    }

    pub fn gives(&self, test: &str, code: &str) -> bool {
        self.result(test)["code"] == code
    }

    pub fn says(&self, text: &str) -> bool {
        self.answer.text().contains(text)
    }

    pub fn exits(&self, status: i32) -> bool {
        self.answer.status == Some(status)
    }

    /// Whether a warning or an error names the flag or key of `row`.
    fn objects_to(&self, row: &str) -> bool {
        let short = SHORT_NAMES.split(' ').find_map(|pair| pair.strip_prefix(row)?.strip_prefix('='));
        let name = short.or(row.strip_prefix("rule.")).map_or(format!("--{row}"), str::to_owned);
        let names_it = |line: &&str| line.split(|c: char| !c.is_alphanumeric() && c != '-').any(|word| word == name);
        self.answer.stderr.lines().filter(names_it).any(|line| line.contains("warning: ") || line.contains("error: "))
    }

    /// Fills the cells of `rows`, of which `fault` says what is wrong.
    fn fill(&self, rows: &str, fault: impl Fn(&str) -> Option<&'static str>) -> &Self {
        for row in rows.split(' ') {
            let is_given = match row.strip_prefix("rule.") {
                Some(key) => self.line.contains("--rules=r.toml") && self.bench.holds("r.toml", &format!("\n{key} = ")),
                None => self.line.split([' ', '=']).any(|word| word.strip_prefix("--") == Some(row)),
            };
            if let Some(fault) = (!is_given).then_some("was not given").or_else(|| fault(row)) {
                let output = || format!(" in: rlit {}\n{}started: {}\n", self.line, self.answer.text(), self.started());
                let output = (!self.is_shown.replace(true)).then(output).unwrap_or_default();
                self.bench.faults.borrow_mut().push(format!("{row} {fault}{output}"));
            }
            self.bench.filled.borrow_mut().push(row.to_owned());
        }
        self
    }

    /// The flags and keys in `rows` have their effect, if `has_effect`.
    pub fn shows(&self, rows: &str, has_effect: bool) -> &Self {
        let is_called_idle = |row: &str| self.says(&format!("--{row} has no effect"));
        self.fill(rows, |row| (!has_effect || is_called_idle(row)).then_some("shows no effect"))
    }

    pub fn refuses(&self, rows: &str) -> &Self {
        self.fill(rows, |row| (!self.objects_to(row)).then_some("is not refused by name"))
    }

    /// For flags and keys that only some formats obey.
    pub fn shows_if(&self, is_obeyed: bool, rows: &str, has_effect: bool) -> &Self {
        if is_obeyed { self.shows(rows, has_effect) } else { self.refuses(rows) }
    }
}
