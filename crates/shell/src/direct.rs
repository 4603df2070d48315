//! Runs a script for the external shell without bash, so that its programs can be warm.
//!
//! That is done only if bash would do nothing but start programs: no word is expanded, no command is a builtin, and
//! there are only pipes, plain redirections and `&&`. It counts as a shortcut, so bash itself confirms any failure.

use super::oversight::SHELL_BUILTINS;
use super::tools::{Not, Tool};
use super::{Shell, paths, quote};
use rlit_os::{self as os, Access, BoundedOutput, Env, Launch, Limits, Member, Outlet, Pump, Resource};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Keywords, and the builtins that the observer may replace but that are not quite the programs of their names.
const ALSO_BUILT_IN: &str = ": cd compopt do echo elif else export false if in popd printf pushd pwd test then time \
    true ulimit umask until while";

/// The starts of the variables that change what bash does.
const SETTINGS_OF_BASH: [&str; 6] = ["BASH", "SHELLOPTS", "POSIXLY_CORRECT", "POSIX_PEDANTIC", "EXECIGNORE", "PS4"];

#[derive(Debug, Default, PartialEq)]
struct Call {
    words: Vec<String>,
    /// In their order, each with the descriptor that it sets.
    redirections: Vec<(usize, Source)>,
}

#[derive(Debug, PartialEq)]
enum Source {
    File(Access, String),
    Descriptor(usize),
}

type Pipeline = Vec<Call>;

/// A script that needs no shell: for each line, what it says of itself and its pipelines.
pub struct Plain(Vec<(String, Vec<Pipeline>)>);

/// Takes a word from the start of `rest`. `None` if there is none, or if bash might change it.
fn take_word(rest: &mut &str) -> Option<String> {
    let (mut word, length) = (String::new(), rest.len());
    while let Some(first) = rest.chars().next().filter(|first| !" \t|&<>".contains(*first)) {
        let after = &rest[first.len_utf8()..];
        *rest = match first {
            '\'' | '"' => {
                let (text, after) = after.split_once(first)?;
                (first == '\'' || !text.contains(['$', '`', '\\'])).then(|| word.push_str(text))?;
                after
            }
            _ => (first.is_ascii_alphanumeric() || "_+=,.:/@%-".contains(first))
                .then(|| word.push(first))
                .and(Some(after))?,
        };
    }
    // Digits directly before a redirection name a descriptor.
    let is_descriptor = rest.starts_with(['<', '>']) && word.bytes().all(|byte| byte.is_ascii_digit());
    (rest.len() < length && !is_descriptor).then_some(word)
}

fn take(rest: &mut &str, start: &str) -> bool {
    *rest = rest.trim_start_matches([' ', '\t']);
    rest.strip_prefix(start).map(|after| *rest = after).is_some()
}

fn take_call(rest: &mut &str) -> Option<Call> {
    use Access::{Append, Read, Truncate};
    let operators = [("2>>", 2, Append), ("2>", 2, Truncate), (">>", 1, Append), (">", 1, Truncate), ("<", 0, Read)];
    let mut call = Call::default();
    while take(rest, "") && !rest.is_empty() && !rest.starts_with(['|', '&']) {
        if take(rest, "2>&1") {
            (rest.is_empty() || rest.starts_with([' ', '\t', '|'])).then_some(())?;
            call.redirections.push((2, Source::Descriptor(1)));
        } else if let Some((_, number, access)) = operators.into_iter().find(|it| take(rest, it.0)) {
            take(rest, "");
            // These mean another thing in each process, or to bash.
            let is_special = |path: &str| path != "/dev/null" && (path.contains("/dev/") || path.contains("/proc/"));
            call.redirections.push((number, Source::File(access, take_word(rest).filter(|it| !is_special(it))?)));
        } else {
            call.words.push(take_word(rest)?);
        }
    }
    let name = call.words.first()?;
    let mut builtins = SHELL_BUILTINS.split_ascii_whitespace().chain(ALSO_BUILT_IN.split_ascii_whitespace());
    let is_program =
        !name.is_empty() && !name.contains('=') && !name.starts_with('%') && !builtins.any(|it| it == name);
    is_program.then_some(call)
}

/// The pipelines of a line, which `&&` joins.
fn parse(line: &str) -> Option<Vec<Pipeline>> {
    let (rest, mut pipelines) = (&mut &*line, Vec::new());
    while !line.is_empty() && (pipelines.is_empty() || take(rest, "&&")) {
        let mut pipeline = vec![take_call(rest)?];
        while take(rest, "|") {
            pipeline.push(take_call(rest)?);
        }
        pipelines.push(pipeline);
    }
    (rest.is_empty() && !line.contains(['\n', '\0'])).then_some(pipelines)
}

/// Whether the external shell's `line` can run without bash.
pub fn is_plain(line: &str) -> bool {
    parse(line.trim_start()).is_some()
}

impl Plain {
    /// `lines` are pairs of a header and a text.
    pub fn of(lines: impl Iterator<Item = (String, String)>, env: &Env) -> Option<Plain> {
        let is_setting =
            |name: &OsString| SETTINGS_OF_BASH.iter().any(|it| name.as_encoded_bytes().starts_with(it.as_bytes()));
        if env.keys().any(is_setting) || !env.contains_key(OsStr::new("PATH")) {
            return None;
        }
        lines.map(|(header, text)| Some((header, parse(&text)?))).collect::<Option<_>>().map(Plain)
    }

    fn calls(&self) -> impl Iterator<Item = &Call> {
        self.0.iter().flat_map(|(_, pipelines)| pipelines).flatten()
    }
}

/// Does for one script what bash would.
pub struct Runner<'a> {
    pub shell: &'a Shell,
    pub bash: &'a Path,
    pub env: Env,
    /// The folder of the built-in tools.
    pub links: Option<&'a Path>,
}

impl Runner<'_> {
    /// Whether any program of the script may be warm.
    pub fn may_gain(&self, script: &Plain) -> bool {
        let Some(starter) = self.shell.options.tree.starter() else { return false };
        let programs = script.calls().filter_map(|call| self.find(self.after_not(&call.words).1.first()?));
        let gains = programs.filter(|program| starter.may_start(program)).count() > 0;
        gains.then(|| starter.note_shortcut()).is_some()
    }

    /// Gives the script's status, and fills `blocks` with its output and its errors.
    pub fn run(mut self, script: &Plain, blocks: [BoundedOutput; 2]) -> io::Result<(i32, Vec<BoundedOutput>)> {
        self.set_variables_of_bash()?;
        let mut pump = Pump::new(&self.shell.options.tree);
        let (shell, mut streams) = (pump.member(), vec![Arc::new(os::pipe()?.0)]);
        for block in blocks {
            let (read, write) = os::pipe()?;
            pump.add(Outlet::new(read, shell, block).with_echo(self.shell.options.tree.echo()));
            streams.push(Arc::new(write));
        }
        let mut status = 0;
        for (header, pipelines) in &script.0 {
            if status == 0 {
                say(&mut pump, &streams[2], header);
            }
            for pipeline in pipelines {
                if status != 0 {
                    break;
                }
                status = self.run_pipeline(pipeline, &streams, &mut pump).unwrap_or_else(|error| {
                    say(&mut pump, &streams[2], &format!("error: {error}"));
                    127
                });
            }
        }
        drop(streams);
        pump.run();
        Ok((status, pump.into_sinks().collect()))
    }

    fn set_variables_of_bash(&mut self) -> io::Result<()> {
        let (cwd, env) = (self.shell.options.cwd.canonicalize()?, &mut self.env);
        let leads_to = |name: &str| Path::new(env.get(OsStr::new(name))?).canonicalize().ok();
        let (keeps_folder, keeps_old) =
            (leads_to("PWD").as_ref() == Some(&cwd), leads_to("OLDPWD").is_some_and(|it| it.is_dir()));
        let level = env.get(OsStr::new("SHLVL")).and_then(|it| it.to_str()?.parse::<u8>().ok()).unwrap_or(0);
        env.insert("SHLVL".into(), (u32::from(level) + 1).to_string().into());
        env.extend((!keeps_folder).then(|| ("PWD".into(), cwd.into())));
        env.retain(|name, _| name != "OLDPWD" || keeps_old);
        Ok(())
    }

    fn find(&self, name: &str) -> Option<PathBuf> {
        let (cwd, path) = (&self.shell.options.cwd, self.env.get(OsStr::new("PATH")).map(OsString::as_os_str));
        if name.contains('/') { Some(name.into()) } else { paths::search(name.as_ref(), path, cwd, os::is_executable) }
    }

    /// The built-in `not` that the words begin with, if they do, and the words after it.
    fn after_not<'w>(&self, words: &'w [String]) -> (Option<Not>, &'w [String]) {
        let is_built_in = |name: &str| self.links.is_some_and(|it| self.find(name) == Some(it.join(Tool::Not.name())));
        match words {
            [name, rest @ ..] if name.ends_with(Tool::Not.name()) && is_built_in(name) => match rest {
                [flag, rest @ ..] if flag == "--crash" => (Some(Not { crash: true }), rest),
                _ => (Some(Not { crash: false }), rest),
            },
            _ => (None, words),
        }
    }

    /// An error fails the script, whatever `not` or `pipefail` would make of it.
    fn run_pipeline(&self, calls: &[Call], outer: &[Arc<File>], pump: &mut Pump<'_, BoundedOutput>) -> io::Result<i32> {
        let traces =
            calls.iter().map(|call| format!("+ {}", Vec::from_iter(call.words.iter().map(|it| quote(it))).join(" ")));
        say(pump, &outer[2], &Vec::from_iter(traces).join("\n"));
        let (mut input, mut members) = (outer[0].clone(), Vec::new());
        for (position, call) in calls.iter().enumerate() {
            let mut streams = [input, outer[1].clone(), outer[2].clone()];
            input = outer[0].clone();
            if position + 1 < calls.len() {
                (input, streams[1]) = os::pipe().map(|(read, write)| (Arc::new(read), Arc::new(write)))?;
            }
            members.push(self.start(call, streams, pump)?);
        }
        // In order, since a reader sees the end of its input only when the `not` before it has had its say.
        let mut status = 0;
        for (member, not, errors) in members {
            let own = pump.wait_for_program(member);
            errors.zip(Not::complaint(own)).inspect(|(errors, text)| say(pump, errors, text.trim_end()));
            let own = not.map_or(if own < 0 { 128 - own } else { own }, |not| not.judge(own));
            status = if own != 0 || !self.shell.options.pipefail { own } else { status };
        }
        if calls
            .iter()
            .flat_map(|call| &call.redirections)
            .any(|it| matches!(it.1, Source::File(Access::Truncate | Access::Append, _)))
        {
            os::release_written_files();
        }
        Ok(status)
    }

    /// Also returns the `not` that stands before the program, and the stream for its complaint.
    fn start(
        &self,
        call: &Call,
        mut streams: [Arc<File>; 3],
        pump: &mut Pump<'_, BoundedOutput>,
    ) -> io::Result<(Member, Option<Not>, Option<Arc<File>>)> {
        let options = &self.shell.options;
        for (number, source) in &call.redirections {
            streams[*number] = match source {
                Source::Descriptor(other) => streams[*other].clone(),
                Source::File(access, path) => Arc::new(access.open(&options.cwd.join(path), &options.tree)?),
            };
        }
        let (not, words) = self.after_not(&call.words);
        let missing = || io::Error::other(format!("{}: command not found", call.words.join(" ")));
        let program = words.first().and_then(|name| self.find(name)).ok_or_else(missing)?;
        let (mut env, mut limits) = (self.env.clone(), Limits::default());
        env.insert("_".into(), if words[0].contains('/') { words[0].clone().into() } else { program.clone().into() });
        if not.is_some_and(|not| not.crash) {
            Not::CRASH_VARIABLES.into_iter().for_each(|name| _ = env.entry(name.into()).or_insert_with(|| "1".into()));
            limits.resources.insert(Resource::CoreSize, Some(0));
        }
        let (argv, member) = (Vec::from_iter(words.iter().map(OsString::from)), pump.member());
        let files = streams.each_ref().map(|file| Some(&**file));
        let launch = Launch {
            program: &program,
            argv: &argv,
            env: &env,
            cwd: Some(&options.cwd),
            streams: files,
            limits: &limits,
        };
        match pump.spawn(member, &launch) {
            // "Exec format error": bash runs a script that has no `#!` line itself.
            Err(error) if error.raw_os_error() == Some(8) => {
                let argv = [&[self.bash.into(), program.clone().into()], &argv[1..]].concat();
                pump.spawn(member, &Launch { program: self.bash, argv: &argv, ..launch })
            }
            started => started,
        }?;
        Ok((member, not, not.map(|_| streams[2].clone())))
    }
}

/// Adds a line to a stream that programs share, in pieces that a pipe with any room takes at once.
fn say(pump: &mut Pump<'_, BoundedOutput>, stream: &File, line: &str) {
    let _ = format!("{line}\n").as_bytes().chunks(512).try_for_each(|piece| pump.stream(stream).write_all(piece));
}
