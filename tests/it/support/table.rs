//! Many small tests with their verdicts, run as one suite.

use super::{Answer, Dir};

/// A test file with these commands; ` ;; ` starts a new line, and a line that begins with `@` is plain text.
pub fn test_file(commands: &str) -> String {
    let line = |line: &str| match line.strip_prefix('@') {
        Some(text) => format!("{text}\n"),
        None => format!("RUN: {line}\n"),
    };
    commands.split(" ;; ").map(line).collect()
}

/// Tests written one a line: the verdict, then the commands. Each gets a folder of its own.
pub struct Table(pub Vec<(String, String)>);

impl Table {
    pub fn new(text: &str) -> Table {
        let rows = text.lines().filter_map(|row| row.trim().split_once(' '));
        Table(rows.map(|(code, commands)| (code.into(), commands.trim().into())).collect())
    }

    pub fn write(&self, dir: &Dir) {
        for (number, (_, commands)) in self.0.iter().enumerate() {
            dir.write(&format!("{number}/t.test"), test_file(commands));
        }
    }

    #[track_caller]
    pub fn agrees_with(&self, answer: &Answer) {
        let verdicts = answer.verdicts();
        let wrong = self.0.iter().enumerate().filter_map(|(number, (code, commands))| {
            let found = verdicts.get(&format!("{number}/t.test"));
            (found != Some(code)).then(|| format!("{number}: {found:?}, not {code}: {commands}\n"))
        });
        let wrong: String = wrong.collect();
        assert!(wrong.is_empty(), "{}\n{wrong}", answer.text());
    }

    /// Runs the tests under a TOML config, and checks their verdicts.
    #[track_caller]
    pub fn run(&self, config: &str, flags: &[&str]) -> Answer {
        let dir = Dir::suite(config);
        self.write(&dir);
        let answer = dir.rlit(&[&["-a", "-j4", "--timeout=120", "."], flags].concat());
        self.agrees_with(&answer);
        answer
    }
}
