//! Which of a test's lines build and which run, for `--mode`, and whether the test can be cut in two at all.
//!
//! Building is every line before the first `%{run}`, and each later line that compiles. Such a late build moves ahead of
//! the lines that run before it, which is sound only if it does not depend on them. `products` checks the rest as the
//! build goes: that it writes over nothing, and that all it makes can be packed.

use super::named_paths::{paths_in, resolve};
use crate::format::Part;
use crate::plan::Mode;
use rlit_script::{Error, Line};
use rlit_shell::{Section, Separator, sections};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// Stands for `%{run}`. It is a Unicode noncharacter, which no test holds.
const RUN: &str = "\u{FDEF}";
/// Commands that change the shell itself, so that later lines depend on them.
const STATE_COMMANDS: &str =
    "cd pushd popd export unset ulimit umask set shopt source . alias declare readonly typeset trap function";
/// Words that start or continue a compound command of bash.
const KEYWORDS: &str = "if then elif else for while until do case { !";
/// Programs that write no file.
const READERS: &str = "FileCheck count diff cmp grep test [ cat head tail wc ls echo printf true false :";

fn is_in(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

/// For each line, whether it builds.
pub fn builds(lines: &[Line]) -> Vec<bool> {
    let first_run = lines.iter().position(Line::runs).unwrap_or(lines.len());
    let builds = |(position, line): (usize, &Line)| position < first_run || (line.compiles() && !line.runs());
    lines.iter().enumerate().map(builds).collect()
}

/// For each line, whether a job of this part runs it. With no device and no `--mode`, a test stops at its first `%{run}`.
pub fn lines_in(part: Part, mode: Mode, lines: &[Line]) -> Vec<bool> {
    let first_run = || lines.iter().position(Line::runs).unwrap_or(lines.len());
    match (part, mode) {
        (Part::Whole, _) => vec![true; lines.len()],
        (Part::Build, Mode::BuildOnly) => builds(lines),
        (Part::Build, _) => [vec![true; first_run()], vec![false; lines.len() - first_run()]].concat(),
        (Part::Run, _) => builds(lines).into_iter().map(|builds| !builds).collect(),
    }
}

/// A test that can be built on one machine and run on another.
#[derive(Default)]
pub struct Halves {
    /// For each line, its commands that change the shell. The half that leaves the line out still runs these.
    pub state: Vec<String>,
    /// Every path that a line may name, and of those, the ones that a line which builds may name.
    pub named: BTreeSet<PathBuf>,
    pub named_by_build: BTreeSet<PathBuf>,
    /// The paths named by the lines that run ahead of a build, each with its line's position.
    pub used_early: Vec<(usize, PathBuf)>,
}

/// `cwd` is where the test starts, and `output` is `%T`. The error says why the test cannot be cut.
pub fn halves(lines: &[Line], cwd: &Path, output: &Path) -> Result<Halves, Error> {
    let builds = builds(lines);
    let last_build = builds.iter().rposition(|&builds| builds).unwrap_or(0);
    let mut halves = Halves::default();
    let mut place = Place { cwd: cwd.to_owned(), stack: Vec::new(), output };
    // What the lines that run may have written so far.
    let mut written = BTreeSet::<PathBuf>::new();
    for (position, (line, &builds)) in lines.iter().zip(&builds).enumerate() {
        let refuse = |why: String| Error { line: line.number, cause: format!("--mode cannot split this test: {why}") };
        let text = line.text(RUN);
        let commands = sections(&text);
        let precedes_a_build = !builds && position < last_build;
        halves.state.push(if builds || precedes_a_build {
            state_of(&commands).map_err(refuse)?
        } else {
            String::new()
        });
        for command in &commands {
            if place.follow(command) {
                continue;
            }
            let named: Vec<_> = command.words.iter().flat_map(|word| place.paths(word)).collect();
            if builds {
                let mut arguments = command.words[1..].iter().flat_map(|word| place.own_paths(word));
                if let Some(path) = arguments.find(|path| overlaps(&written, path)) {
                    let why = "which an earlier line that runs may change; move this build before the first %{run}";
                    return Err(refuse(format!(
                        "this line builds with {}, {why}, or use another name",
                        path.display()
                    )));
                }
                halves.named_by_build.extend(named.iter().cloned());
            } else if precedes_a_build {
                halves.used_early.extend(named.iter().map(|path| (position, path.clone())));
                written.extend(may_write(command, line.runs(), &place).map_err(refuse)?);
            }
            halves.named.extend(named);
        }
    }
    Ok(halves)
}

/// Whether one of `paths` is `path`, a folder above it, or something inside it.
fn overlaps(paths: &BTreeSet<PathBuf>, path: &Path) -> bool {
    let next = paths.range(path.to_owned()..).next();
    next.is_some_and(|next| next.starts_with(path)) || path.ancestors().any(|above| paths.contains(above))
}

fn changes_state(command: &Section<'_>) -> bool {
    let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let assigns = |word: &String| word.split_once('=').is_some_and(|(name, _)| is_name(name.trim_end_matches('+')));
    let words = &command.words[command.words.iter().take_while(|word| is_in(KEYWORDS, word)).count()..];
    match words {
        _ if command.then == Separator::Pipe => false,
        [first, ..] if is_in(STATE_COMMANDS, first) => true,
        // A function's definition, `NAME=$(...)`, or assignments with no program after them.
        [_, open, close, ..] if open == "(" && close == ")" => true,
        [first, open, ..] if assigns(first) && (open == "(" || open == "`") => true,
        _ => !words.is_empty() && words.iter().all(assigns),
    }
}

/// The commands of a line that both halves need, as one line.
fn state_of(commands: &[Section<'_>]) -> Result<String, String> {
    if commands.iter().any(|command| command.then == Separator::Background) {
        return Err("this line starts a program in the background, which would not be there in the other half".into());
    }
    let state: Vec<_> = commands.iter().filter(|command| changes_state(command)).collect();
    let is_compound =
        |command: &Section<'_>| command.words.iter().any(|word| word == "{") || is_in(KEYWORDS, &command.words[0]);
    let branches =
        |command: &Section<'_>| is_compound(command) || (command.then == Separator::Or && !changes_state(command));
    if !state.is_empty() && (commands.iter().any(branches) || state.iter().any(|command| command.text.contains(RUN))) {
        return Err("this line changes the shell in a way that the other half cannot repeat".into());
    }
    Ok(Vec::from_iter(state.iter().map(|command| command.text)).join(" && "))
}

/// The paths that a command may write, where it stands between the first `%{run}` and a later build.
/// It is refused if it may write something that the build could read without naming it.
fn may_write(command: &Section<'_>, line_runs: bool, place: &Place<'_>) -> Result<Vec<PathBuf>, String> {
    let refusal = || {
        "this line may prepare a later build, which would be made without it; move both before the first %{run}"
            .to_owned()
    };
    let mut written: Vec<_> = command.redirected_to().map(|target| resolve(&place.cwd, Path::new(target))).collect();
    if written.iter().any(|path| !path.starts_with(place.output)) {
        return Err(refusal());
    }
    let is_wrapper = |word: &&String| is_in("not env --crash", word) || *word == RUN;
    let mut words = command.words.iter().skip_while(is_wrapper);
    let program = words.next().and_then(|word| Path::new(word).file_stem()?.to_str()).unwrap_or(":");
    if changes_state(command) || is_in(READERS, program) || program.starts_with("FileCheck-") {
        return Ok(written);
    }
    if !line_runs {
        return Err(refusal());
    }
    written.extend(words.flat_map(|word| place.own_paths(word)));
    Ok(written)
}

/// Where the test's shell is, as far as its `cd` commands tell.
struct Place<'a> {
    cwd: PathBuf,
    stack: Vec<PathBuf>,
    output: &'a Path,
}

impl Place<'_> {
    /// Returns whether the command was one that changes the folder.
    fn follow(&mut self, command: &Section<'_>) -> bool {
        match &command.words[..] {
            [verb, folder, ..] if verb == "cd" || verb == "pushd" => {
                self.stack.extend((verb == "pushd").then(|| self.cwd.clone()));
                self.cwd = resolve(&self.cwd, Path::new(folder));
            }
            [verb, ..] if verb == "popd" => self.cwd = self.stack.pop().unwrap_or_else(|| self.cwd.clone()),
            _ => return false,
        }
        true
    }

    fn paths(&self, word: &str) -> impl Iterator<Item = PathBuf> {
        paths_in(word, self.output).into_iter().map(|path| resolve(&self.cwd, &path))
    }

    /// Only those that a test is likely to write: relative ones, and those in `%T`.
    fn own_paths(&self, word: &str) -> impl Iterator<Item = PathBuf> {
        let is_value = |path: &PathBuf| path.to_str().is_some_and(|text| text.parse::<f64>().is_ok());
        let paths = paths_in(word, self.output).into_iter().filter(move |path| !is_value(path));
        paths.filter(|path| path.is_relative() || path.starts_with(self.output)).map(|path| resolve(&self.cwd, &path))
    }
}
