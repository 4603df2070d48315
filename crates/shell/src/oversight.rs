//! Decides which commands are watched or wrapped, and rewrites a shell script so that its commands are too.
//!
//! The internal shell watches its own commands. A POSIX shell tells rlit nothing, so each command of interest in
//! its script is started through `rlit --tool observe`, which adds what it saw to a journal (see `observer`).

use super::evidence::Site;
use super::journal::Journal;
use super::prefixes::{Expectation, Prefixes, mentions_run};
use super::programs::{HostTools, Role};
use super::read::posix;
use super::watch::{Patterns, Search};
use super::{Abort, paths};
use rlit_os as os;
use serde::{Deserialize, Serialize};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const RUN_WITHOUT_COMMAND: &str = "Error: '%{run}' has no command to run";

/// Commands that a POSIX shell carries out itself, so that no other program can start them.
pub const SHELL_BUILTINS: &str = ". } alias bg bind break builtin caller case command compgen complete continue coproc \
    declare dirs disown done enable esac eval exit fg fi for function getopts hash help history jobs kill let local \
    logout mapfile read readarray readonly return select set shift shopt source suspend times trap type typeset \
    unalias unset wait";

/// How the commands of one test are overseen.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Oversight {
    pub patterns: Patterns,
    pub host_tools: Arc<HostTools>,
    /// Every program that is no host tool is a device program, also without `%{run}`.
    pub all_on_device: bool,
    /// Every program that is no host tool can skip the test with exit status 77, also without `%{run}`.
    pub all_may_skip: bool,
    /// The words that go directly before each device program.
    pub wrapper: Vec<String>,
    /// The words that go at the end of each command under `%{run}`.
    pub arguments: Vec<String>,
    /// The stem of the test's temporary files.
    pub scratch: String,
}

/// How one command is overseen.
pub struct Overseen {
    pub prefixes: Prefixes,
    pub site: Site,
    /// The position of the script, if the command is an `sh -c` whose own commands are to be overseen.
    pub script: Option<usize>,
    /// The wrapper goes before its program.
    pub is_wrapped: bool,
    /// The arguments go after its own.
    pub takes_arguments: bool,
}

impl Overseen {
    /// Refuses a `%{run}` with no program. Also refuses a missing program behind a launcher or wrapper under `not`,
    /// which would take their complaint for the expected failure. `path` is the value of `PATH`.
    pub fn check_program(&self, words: &[&str], path: Option<&OsStr>, cwd: &Path) -> Result<(), Abort> {
        let Some(name) = words.get(self.prefixes.program) else {
            return if self.prefixes.under_run { Err(Abort::Error(RUN_WITHOUT_COMMAND.into())) } else { Ok(()) };
        };
        let is_missing = || match name.contains(std::path::is_separator) {
            true => !cwd.join(name).exists(),
            // A launcher may have a `PATH` of its own.
            false => {
                !self.prefixes.has_launcher() && paths::search(name.as_ref(), path, cwd, os::is_executable).is_none()
            }
        };
        if self.site.launched && self.site.expects != Expectation::Success && is_missing() {
            return Err(Abort::Error(format!("'{name}': command not found")));
        }
        Ok(())
    }
}

impl Oversight {
    /// Whether a command or script with this text needs a closer look. Most tests have none that does.
    pub fn concerns(&self, text: &str) -> bool {
        self.all_on_device || self.all_may_skip || self.patterns.skip.is_some() || mentions_run(text)
    }

    /// `is_redirected` says that the command's output goes into a pipe or a file.
    pub fn examine(&self, words: &[&str], prefixes: Prefixes, is_redirected: bool) -> Overseen {
        let program = &words[prefixes.program..];
        let mut role = self.host_tools.role(program);
        let script = posix::script_position(program).filter(|&at| self.must_look_inside(program[at]));
        let has_run_inside = program.iter().any(|word| mentions_run(word));
        // A `%{run}` in the argument of another interpreter can only be judged by that interpreter's result.
        let under_run = prefixes.under_run || (has_run_inside && script.is_none() && role == Role::Program);
        let on_device = under_run || (self.all_on_device && role == Role::Program);
        let may_skip = under_run || (self.all_may_skip && role == Role::Program);
        let is_wrapped = !self.wrapper.is_empty() && on_device && !has_run_inside;
        // `echo 'no memory' > expected` writes the test's own text, and reports nothing.
        let writes_own_text = role == Role::Printer
            && is_redirected
            && !under_run
            && self.patterns.skips(program[1..].join(" ").replace("\\n", "\n").as_bytes());
        if script.is_some() || writes_own_text {
            role = Role::Utility;
        }
        let launched = is_wrapped || prefixes.has_launcher();
        let site =
            Site { role, under_run, may_skip, on_device, launched, expects: prefixes.expects, ..Site::default() };
        let takes_arguments = prefixes.under_run && !has_run_inside;
        Overseen { prefixes, site, script: script.map(|at| prefixes.program + at), is_wrapped, takes_arguments }
    }

    /// A script counts as one program, unless it has a `%{run}` or shows the output of a compiler or text tool.
    fn must_look_inside(&self, script: &str) -> bool {
        let shows_files = |command: &posix::Command| {
            let words = command.texts();
            !command.is_redirected && self.host_tools.role(&words[Prefixes::of(&words).program..]) == Role::Reader
        };
        mentions_run(script) || posix::commands(script, false).iter().any(shows_files)
    }

    /// What to look for in the output of the command with these `words`, which runs in `cwd`.
    pub fn search(&self, site: Site, words: &[&str], cwd: &Path) -> Arc<Search> {
        let paths = words.iter().filter(|word| Path::new(word).is_absolute()).map(|word| word.to_string());
        let paths = paths.chain([cwd.to_string_lossy().into_owned(), self.scratch.clone()]).collect();
        Arc::new(Search { site, patterns: self.patterns.clone(), paths })
    }

    /// Instruments `script`, which is that of the `sh -c` in `command`, to report to a new journal at `path`.
    pub fn open_script(&self, command: &Overseen, script: &str, path: PathBuf) -> Result<(String, Journal), Abort> {
        let inside = Oversight {
            all_on_device: self.all_on_device || command.site.under_run,
            wrapper: if command.is_wrapped { Vec::new() } else { self.wrapper.clone() },
            ..self.clone()
        };
        let journal = Journal::create(path, &inside)?;
        Ok((inside.instrument(script, script, false, &journal)?, journal))
    }

    /// `script` with the observer before each program of interest.
    ///
    /// `context` is all the text that the same shell runs, in which functions may be defined.
    pub fn instrument(&self, script: &str, context: &str, pipefail: bool, journal: &Journal) -> Result<String, Abort> {
        let mut insertions = Vec::new();
        for command in posix::commands(script, pipefail) {
            let words = command.texts();
            let prefixes = Prefixes::of(&words);
            let Overseen { mut site, script: inner, .. } = self.examine(&words, prefixes, command.is_redirected);
            if prefixes.program == words.len() && prefixes.under_run {
                return Err(Abort::Error(RUN_WITHOUT_COMMAND.into()));
            }
            let is_watched = site.on_device || site.may_skip || inner.is_some() || self.patterns.skip.is_some();
            if !is_watched || !(prefixes.under_run || can_be_observed(&words[prefixes.program..], site, inner, context))
            {
                continue;
            }
            site.place = command.place;
            site.may_go_on = command.may_go_on || command.negated;
            site.expects = if command.negated { site.expects.negated() } else { site.expects };
            let request = Request { site, launcher: prefixes.program - prefixes.launcher }.encode();
            let observer = format!("{} {request}", journal.observer_command());
            insertions.push((command.words[prefixes.launcher].start, observer));
        }
        insertions.sort();
        let (mut text, mut copied) = (String::new(), 0);
        for (at, observer) in insertions {
            text.extend([&script[copied..at], &observer, " "]);
            copied = at;
        }
        Ok(text + &script[copied..])
    }
}

/// Whether the observer has a reason to start `program`, and can do so as the shell would.
fn can_be_observed(program: &[&str], site: Site, script: Option<usize>, context: &str) -> bool {
    let Some(&name) = program.first() else { return false };
    match site.role {
        // The program `echo` differs from a shell's own in its escapes, and `printf -v` sets a variable.
        Role::Printer => !program.iter().any(|word| *word == "-v" || (name == "echo" && word.contains('\\'))),
        Role::Program => {
            !SHELL_BUILTINS.split_ascii_whitespace().any(|builtin| builtin == name) && !may_be_function(name, context)
        }
        Role::Reader | Role::Utility => script.is_some(),
    }
}

fn may_be_function(name: &str, context: &str) -> bool {
    if name.contains(['/', '$']) {
        return false;
    }
    let is_defined = [format!("{name}()"), format!("{name} ()"), format!("function {name}")];
    let loads_file =
        |line: &str| posix::commands(line, false).iter().any(|it| matches!(&*it.words[0].text, "." | "source"));
    is_defined.iter().any(|definition| context.contains(definition))
        || (which::which(name).is_err() && context.lines().any(loads_file))
}

/// What the observer is told about its command, which is an argument of its own.
pub struct Request {
    pub site: Site,
    /// How many of the command's words are the launcher.
    pub launcher: usize,
}

impl Request {
    /// Numbers joined by dots, which need no quotes and keep the shell's trace short.
    fn encode(&self) -> String {
        let Site { place: (pipeline, position), expects, under_run, may_go_on, .. } = self.site;
        let numbers = [pipeline, position, self.launcher, expects as usize, under_run.into(), may_go_on.into()];
        numbers.map(|number| number.to_string()).join(".")
    }

    /// Fills in only what the command's own words do not show.
    pub fn decode(text: &str) -> Option<Request> {
        use Expectation::{Crash, Failure, Success};
        let numbers: Vec<usize> = text.split('.').map(|number| number.parse().ok()).collect::<Option<_>>()?;
        let [pipeline, position, launcher, expects, under_run, may_go_on] = numbers[..] else { return None };
        let site = Site {
            place: (pipeline, position),
            expects: *[Success, Failure, Crash].get(expects)?,
            under_run: under_run == 1,
            may_go_on: may_go_on == 1,
            ..Site::default()
        };
        Some(Request { site, launcher })
    }
}
