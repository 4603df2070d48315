//! Seeing what a test does and keeping what it left, in every format.

mod given;
mod kept;
mod live;
mod rounds;
mod rules;
mod stacks;

use crate::cases::programs::{add_googletest, googletest};
use crate::support::{Answer, Dir, need, need_lit};
use std::process::Command;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Format {
    Lines,
    Bash,
    PythonConfig,
    /// A Python format that starts the test's program itself.
    PythonWorker,
    Cases,
    Shards,
    CTest,
}

use Format::*;

const FORMATS: [Format; 7] = [Lines, Bash, PythonConfig, PythonWorker, Cases, Shards, CTest];

const OWN_FORMAT: &str = "import lit.formats, lit.Test, subprocess
class Own(lit.formats.ShTest):
    def execute(self, test, lit_config):
        words = [test.getSourcePath().replace('.test', '.sh')]
        ran = subprocess.run(words, capture_output=True, text=True, env=test.config.environment)
        return lit.Test.FAIL if ran.returncode else lit.Test.PASS, ran.stdout + ran.stderr
";

/// A suite whose tests each run a shell script. In a script, `$ROOT` is the suite's folder.
struct Suite {
    dir: Dir,
    format: Format,
}

impl Suite {
    fn new(format: Format, tests: &[(&str, &str)]) -> Suite {
        let python = |body: &str| {
            let dir = Dir::new();
            let start = "import lit.formats\nsys.path.insert(0, os.path.dirname(__file__))\nconfig.name = 's'";
            dir.write("lit.cfg.py", format!("{start}\nconfig.suffixes = ['.test']\n{body}\n"))
                .write("own.py", OWN_FORMAT);
            dir
        };
        let dir = match format {
            Lines => Dir::suite(""),
            Bash => Dir::suite("shell = 'external'"),
            PythonConfig => python("config.test_format = lit.formats.ShTest()"),
            PythonWorker => python("import own\nconfig.test_format = own.Own()"),
            Shards => python("config.test_format = lit.formats.GoogleTest('.', 'Tests')"),
            Cases => googletest("plain", "", ""),
            CTest => Dir::new(),
        };
        let root = dir.root().display();
        for (name, script) in tests {
            dir.script(&format!("{name}.sh"), &format!("#!/bin/sh\nROOT={root}\n{script}\n"));
            dir.write(&format!("{name}.test"), format!("RUN: %S/{name}.sh\n"));
        }
        let each = |line: &dyn Fn(&str) -> String| Vec::from_iter(tests.iter().map(|(name, _)| line(name)));
        let cases = each(&|name| format!("A.{name} run {root}/{name}.sh"));
        match format {
            Cases => _ = dir.write("DemoTests.cases", cases.join("\n") + "\n"),
            Shards => add_googletest(&dir, "plain", "DemoTests", &cases.join(";")),
            CTest => {
                need("ctest");
                dir.write("CTestTestfile.cmake", each(&|name| format!("add_test({name} {root}/{name}.sh)\n")).concat());
            }
            _ => {}
        }
        Suite { dir, format }
    }

    /// The full name of a test in the summary.
    fn name(&self, test: &str) -> String {
        match self.format {
            Cases | Shards => format!("s :: ./DemoTests/A/{test}"),
            CTest => format!("ctest :: {test}"),
            _ => format!("s :: {test}.test"),
        }
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = self.dir.command(&[args, &["."]].concat());
        if matches!(self.format, PythonConfig | PythonWorker | Shards) {
            command.env("RLIT_PYTHON", need_lit(23));
        }
        command
    }

    /// The results of `--merge last`.
    fn last(&self) -> Vec<serde_json::Value> {
        self.dir.rlit(&["--merge", "last", "-o", "../last.json"]);
        self.dir.json("../last.json")["tests"].as_array().unwrap().clone()
    }

    /// The code of each test in the last run, in the order of their names.
    fn codes(&self) -> String {
        Vec::from_iter(self.last().iter().map(|test| test["code"].as_str().unwrap())).join(" ")
    }

    fn runs_of(&self, test: &str) -> usize {
        self.dir.read(&format!("../{test}.runs")).len()
    }

    /// A rule for `--rules=rules.toml`. The rules of lit's GoogleTest format are for whole shards.
    fn rule(&self, test: &str, keys: &str) -> String {
        let glob = if self.format == Shards || test == "*" {
            "*".into()
        } else {
            self.name(test).split_once(" :: ").unwrap().1.to_owned()
        };
        format!("[[rule]]\ntests = '{glob}'\n{keys}\n")
    }

    fn rlit(&self, args: &[&str]) -> Answer {
        println!("{:?}: {args:?}", self.format);
        Answer::of(&mut self.command(args))
    }
}

/// A shell command that counts the runs of `test` in `$n`, outside any folder whose files are kept.
fn count_runs(test: &str) -> String {
    format!("echo >> $ROOT/../{test}.runs; n=$(wc -l < $ROOT/../{test}.runs)")
}

/// A shell command that returns once the suite's folder has `file`.
fn wait_for(file: &str) -> String {
    format!("until [ -e $ROOT/{file} ]; do sleep 0.02; done")
}
