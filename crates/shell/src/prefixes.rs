//! Finds the program among a command's words: after `env`, `not`, `!` and the backend's launcher.
//!
//! `%{run}` expands to `env RLIT_TARGET=... PINNING`, followed by the words of the backend's `run` key, if it has one.
//! Those words are the launcher.

use super::read::syntax;
use regex::Regex;
use rlit_base::dialect::Dialect;
use serde::{Deserialize, Serialize};
use std::sync::LazyLock;

/// A command whose `env` prefix sets this variable is "under `%{run}`": its program is a device program.
pub const RUN_MARKER: &str = "RLIT_TARGET";

/// Set beside `RUN_MARKER` to the number of words that the launcher has.
const LAUNCHER_LENGTH: &str = "RLIT_LAUNCHER_WORDS";

/// The result of its program that makes a command succeed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Expectation {
    #[default]
    Success,
    /// Under `not` or `!`.
    Failure,
    /// Under `not --crash`.
    Crash,
}

impl Expectation {
    pub fn negated(self) -> Expectation {
        if self == Expectation::Success { Expectation::Failure } else { Expectation::Success }
    }
}

/// What stands before a command's program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Prefixes {
    /// The position of the launcher's first word. With no launcher it equals `program`.
    pub launcher: usize,
    /// The position of the program. It is the number of words if the command has no program.
    pub program: usize,
    pub under_run: bool,
    pub expects: Expectation,
}

impl Prefixes {
    pub fn of(words: &[&str]) -> Prefixes {
        let mut prefixes = Prefixes::default();
        let mut launcher_length = prefixes.skip(words);
        // `%{run}` may follow a program that starts it, as in `mpirun -n 2 %{run} prog`.
        let later_run = (prefixes.program..words.len()).find(|&at| starts_run(&words[at..]));
        if let Some(start) = later_run.filter(|_| !prefixes.under_run) {
            prefixes.program = start;
            launcher_length = prefixes.skip(words);
        }
        prefixes.launcher = prefixes.program;
        prefixes.program = prefixes.program.saturating_add(launcher_length).min(words.len());
        while prefixes.has_launcher() && words.get(prefixes.program) == Some(&"env") {
            prefixes.program += 1 + count_settings(&words[prefixes.program + 1..]);
        }
        prefixes
    }

    /// Moves `program` past each `env`, `not` and `!`. Returns the launcher's length, if one of them gave it.
    fn skip(&mut self, words: &[&str]) -> usize {
        let mut launcher_length = 0;
        while let Some((name, rest)) = words[self.program..].split_first() {
            match base_name(name) {
                "env" => {
                    let (settings, after) = rest.split_at(count_settings(rest));
                    self.under_run |= settings.iter().any(|word| sets_marker(word));
                    let length = settings.iter().find_map(|word| value_of(LAUNCHER_LENGTH, word)?.parse().ok());
                    launcher_length = length.unwrap_or(launcher_length);
                    if after.first().is_some_and(|word| word.starts_with('-')) {
                        // An option that only the program `env` knows.
                        break;
                    }
                    self.program += 1 + settings.len();
                }
                "not" if rest.first() == Some(&"--crash") => {
                    self.expects = Expectation::Crash;
                    self.program += 2;
                }
                "not" | "!" => {
                    self.expects = self.expects.negated();
                    self.program += 1;
                }
                _ => break,
            }
        }
        launcher_length
    }

    pub fn has_launcher(&self) -> bool {
        self.launcher < self.program
    }
}

/// A program's name without its folder and `.exe`.
pub fn base_name(program: &str) -> &str {
    let name = program.rsplit(std::path::is_separator).next().unwrap_or(program);
    name.strip_suffix(".exe").unwrap_or(name)
}

/// How many of `words`, which follow an `env`, are `K=V`, `-u K` or `-i`.
fn count_settings(words: &[&str]) -> usize {
    let mut count = 0;
    loop {
        match words[count..] {
            ["-u", _, ..] => count += 2,
            [word, ..] if word == "-i" || (word.contains('=') && !word.starts_with('-')) => count += 1,
            _ => return count,
        }
    }
}

fn value_of<'a>(variable: &str, setting: &'a str) -> Option<&'a str> {
    setting.strip_prefix(variable)?.strip_prefix('=')
}

pub fn sets_marker(word: &str) -> bool {
    value_of(RUN_MARKER, word).is_some()
}

fn starts_run(words: &[&str]) -> bool {
    matches!(words, ["env", setting, ..] if sets_marker(setting))
}

/// Whether an expanded `%{run}` is anywhere in `text`.
pub fn mentions_run(text: &str) -> bool {
    text.match_indices(RUN_MARKER).any(|(at, _)| sets_marker(&text[at..]))
}

/// Joins `run`, the expansion of `%{run}`, to the `rest` of its line.
///
/// A launcher cannot start a `not` that is built into rlit. So each `not` at the start of `rest` is moved
/// before the launcher, and the launcher's length is recorded, for [`Prefixes`] to find the program.
pub fn join_run(run: &str, rest: &str) -> String {
    static SETTINGS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"\A(?:\s*env\b(?:\s+(?:-u\s+\S+|-i\b|\w+=(?:'[^']*'|"[^"]*"|[^\s'";|&<>])*))*)*"#)
            .expect("the pattern is valid")
    });
    static NOT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\A\s+(?:(?:\S*/)?not(?:\s+--crash)?|!)\s").expect("the pattern is valid"));
    let launcher_length = launcher_length(run);
    if launcher_length == 0 {
        return format!("{run}{rest}");
    }
    let split_settings = |text| str::split_at(text, SETTINGS.find(text).map_or(0, |found| found.end()));
    let (pinning, launcher) = split_settings(run);
    let (mut negations, mut settings, mut rest) = (String::new(), String::new(), rest);
    while let (before, after) = split_settings(rest)
        && let Some(not) = NOT.find(after)
    {
        let not = not.as_str().trim_end();
        settings += before;
        negations += not;
        rest = &after[not.len()..];
    }
    format!("{pinning} {LAUNCHER_LENGTH}={launcher_length}{negations}{launcher}{settings}{rest}")
}

/// The number of words after the settings in `run`. It is 0 if they are more than a plain command.
fn launcher_length(run: &str) -> usize {
    let line = syntax::parse(run, Dialect::Toml).unwrap_or_default();
    let [(_, pipeline)] = &line[..] else { return 0 };
    let [command] = &pipeline[..] else { return 0 };
    let words = command.texts();
    let prefixes = Prefixes::of(&words);
    if prefixes.under_run && prefixes.expects == Expectation::Success { words.len() - prefixes.program } else { 0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The launcher, the program with its arguments, and what is expected of it.
    fn parts(line: &str) -> (String, String, Expectation) {
        let words: Vec<_> = line.split_whitespace().collect();
        let Prefixes { launcher, program, expects, .. } = Prefixes::of(&words);
        (words[launcher..program].join(" "), words[program..].join(" "), expects)
    }

    #[test]
    fn the_program_is_found_behind_any_prefixes() {
        let plain = |program: &str, expects| (String::new(), program.to_owned(), expects);
        assert_eq!(parts("echo not env"), plain("echo not env", Expectation::Success));
        assert_eq!(parts("env -u A B=1 /llvm/not env -i p x=1"), plain("p x=1", Expectation::Failure));
        assert_eq!(parts("not --crash mpirun -n 2 env RLIT_TARGET=a p"), plain("p", Expectation::Crash));
        assert_eq!(parts("env RLIT_TARGET=a"), plain("", Expectation::Success));
    }

    #[test]
    fn not_is_moved_before_a_launcher() {
        let run = "env RLIT_TARGET=a V='x y' env B=1 timeout 60";
        let joined = |rest| parts(&join_run(run, rest).replace("x y", "xy"));
        assert_eq!(joined(" p not q"), ("timeout 60".into(), "p not q".into(), Expectation::Success));
        assert_eq!(joined(" not p"), ("timeout 60".into(), "p".into(), Expectation::Failure));
        assert_eq!(joined(" env A=1 not --crash p"), ("timeout 60 env A=1".into(), "p".into(), Expectation::Crash));
        assert_eq!(joined(" envy not p"), ("timeout 60".into(), "envy not p".into(), Expectation::Success));
        assert_eq!(join_run("env RLIT_TARGET=a", " not p"), "env RLIT_TARGET=a not p");
    }
}
