//! Launchers: the programs through which an entry starts its own, such as `cmake -E env`, a script or an emulator.
//!
//! A launcher is always run, and never imitated. It is *transparent* if it is certain to start the program once, with
//! the arguments that it is given, and to fail exactly when the program does. `--by-case` sees through only those.

mod scripts;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// Programs whose options are followed by a command, which they run as it is.
const RUNNERS: [&str; 8] = ["box64", "nice", "numactl", "sde", "sde64", "setarch", "stdbuf", "taskset"];
const SHELLS: [&str; 3] = ["sh", "bash", "dash"];

/// A variable that a launcher sets, or with `None` removes.
pub type Setting<'a> = (&'a str, Option<&'a str>);

/// A command whose launchers are all transparent.
#[derive(Debug, PartialEq, Eq)]
pub struct Opened {
    /// Starts the program by way of its launchers. Further words become the program's arguments.
    pub start: Vec<OsString>,
    pub program: PathBuf,
    pub arguments: Vec<String>,
    /// The program gets its arguments as a CMake list, which has no way to hold `;`, `\` or a lone bracket.
    pub takes_a_list: bool,
}

fn name_of(word: &str) -> &str {
    let name = Path::new(word).file_name().and_then(|name| name.to_str()).unwrap_or(word);
    name.strip_suffix(".exe").unwrap_or(name)
}

/// If `words` start with `env` or `cmake -E env`: the command that it runs. What it changes is added to `settings`.
fn after_env<'a>(words: &'a [String], settings: &mut Vec<Setting<'a>>) -> Option<&'a [String]> {
    let mut rest = match words {
        [cmake, flag, tool, rest @ ..] if name_of(cmake) == "cmake" && flag == "-E" && tool == "env" => rest,
        [env, rest @ ..] if name_of(env) == "env" => rest,
        _ => return None,
    };
    loop {
        let (setting, after) = match rest {
            [flag, name, after @ ..] if flag == "-u" => ((name.as_str(), None), after),
            // The value is known only for `set`. The other operations extend one, which no card's list is given by.
            [flag, change, after @ ..] if flag == "--modify" => {
                let (name, operation) = change.split_once('=')?;
                match operation.split_once(':')? {
                    ("set", value) => ((name, Some(value)), after),
                    ("unset", _) => ((name, None), after),
                    _ if rlit_device::VISIBILITY_VARIABLES.contains(&name) => return None,
                    (_, value) => ((name, Some(value)), after),
                }
            }
            [flag, after @ ..] if flag == "--" => return Some(after),
            [flag, after @ ..] if flag.starts_with('-') => ((flag.strip_prefix("--unset=")?, None), after),
            [word, after @ ..] if word.contains('=') => (word.split_once('=').map(|(a, b)| (a, Some(b)))?, after),
            _ => return Some(rest),
        };
        settings.push(setting);
        rest = after;
    }
}

/// What the `env` launchers at the start of a command do to the variables that choose cards.
pub fn card_settings(mut words: &[String]) -> Vec<Setting<'_>> {
    let (mut settings, mut certain) = (Vec::new(), 0);
    while let Some(rest) = after_env(words, &mut settings) {
        (words, certain) = (rest, settings.len());
    }
    settings.truncate(certain);
    settings.retain(|(name, _)| rlit_device::VISIBILITY_VARIABLES.contains(name));
    settings
}

/// The words of a command, with those that it hands to a launcher in a CMake list or a shell line.
pub fn all_words(command: &[String]) -> Vec<String> {
    let (mut words, mut previous) = (Vec::new(), "");
    for word in command {
        let definition = word.strip_prefix("-D").or((previous == "-D").then_some(word));
        match definition.and_then(|it| it.split_once('=')) {
            Some((_, list)) => words.extend(list.split([';', ' ']).map(str::to_owned)),
            None if previous == "-c" => words.extend(shlex::split(word).unwrap_or_default()),
            None => words.push(word.clone()),
        }
        previous = word;
    }
    words
}

/// Finds the program in a command that starts in `folder`. `locate` finds the file that a word names, and `is_program`
/// tells a test program. The error says why the command cannot be seen through.
pub fn open(
    command: &[String],
    folder: &Path,
    locate: &dyn Fn(&str) -> Option<PathBuf>,
    is_program: &mut dyn FnMut(&Path) -> bool,
) -> Result<Opened, String> {
    const NOT_A_TEST_PROGRAM: &str = "its program is not a GoogleTest or Catch2 program";
    let (mut rest, mut settings) = (command, Vec::new());
    loop {
        let Some((word, after)) = rest.split_first() else { return Err(NOT_A_TEST_PROGRAM.into()) };
        let (name, file) = (name_of(word), locate(word).ok_or(NOT_A_TEST_PROGRAM)?);
        if let Some((name, _)) = settings.iter().find(|(name, _): &&Setting<'_>| scripts::is_for_framework(name)) {
            return Err(format!("its launcher sets {name}"));
        }
        let start = |length: usize| command[..command.len() - length].iter().map(OsString::from).collect();
        let is_emulator = name.starts_with("qemu-") && !name.starts_with("qemu-system");
        rest = if let Some(rest) = after_env(rest, &mut settings) {
            rest
        } else if name == "cmake" {
            let script = scripts::of_cmake(after, folder)?;
            let program = locate(&script.program).filter(|it| is_program(it)).ok_or(NOT_A_TEST_PROGRAM)?;
            let launchers = &command[..command.len() - rest.len()];
            let cmake = if launchers.is_empty() { file.to_string_lossy().into_owned() } else { word.clone() };
            let start = script.start(&[launchers, &[cmake]].concat());
            return Ok(Opened { start, program, arguments: script.arguments, takes_a_list: true });
        } else if is_emulator || RUNNERS.contains(&name) {
            let starts_command = |word: &String| locate(word).is_some_and(|it| it.is_file() && word.contains('/'));
            &after[after.iter().position(starts_command).ok_or(NOT_A_TEST_PROGRAM)?..]
        } else if let ([script, rest @ ..], true) = (after, SHELLS.contains(&name)) {
            scripts::check_shell(&folder.join(script))?;
            rest
        } else if scripts::is_shell_script(&file) {
            scripts::check_shell(&file)?;
            after
        } else if is_program(&file) {
            return Ok(Opened {
                start: start(after.len()),
                program: file,
                arguments: after.to_vec(),
                takes_a_list: false,
            });
        } else {
            return Err(NOT_A_TEST_PROGRAM.into());
        };
    }
}
