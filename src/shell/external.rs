//! The external shell: all of a test's lines as one bash script.

use super::skip::{self, Tap, Watch};
use super::tools::{self, Tool};
use super::{Abort, BuiltinTools, Command, RUN_MARKER, Shell, call, paths, quote};
use crate::os::{self, Env};
use std::convert::Infallible;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{fs, io};

/// The tool that runs a command under `%{run}` and makes a file if it exits with 77, which bash would not tell us.
pub const SKIP_REPORTER: &str = "report-skip";

/// Runs `command` in place of this process, and creates `flag` if it asks for a skip.
pub fn report_skip(flag: &OsStr, command: &[OsString]) -> Option<i32> {
    let (program, args) = command.split_first()?;
    let status = std::process::Command::new(program).args(args).status();
    let status = status.map_or(127, os::status_number);
    // Without the flag, `not` could turn the skip into a pass; it does not accept status 127.
    if status == skip::STATUS && fs::write(flag, "").is_err() {
        return Some(127);
    }
    if status < 0 {
        os::die_by_signal(-status);
    }
    Some(status)
}

impl Shell {
    pub(super) fn run_script(&mut self, commands: &[Command], wrapper: &[OsString]) -> Result<i32, Abort> {
        let script = paths::with_ending(&self.options.scratch, ".script");
        let flag = paths::with_ending(&self.options.scratch, ".rlit-skip");
        let rlit = std::env::current_exe().map_err(|error| Abort::broken("cannot find rlit's own program", &error))?;
        let mut env = Env::clone(&self.options.env);
        let links = self.link_tools(&rlit, &mut env)?;
        let texts = commands.iter().map(|it| self.for_bash(&it.text, &rlit, &flag, links.as_deref()));
        let lines: Vec<_> = commands.iter().zip(texts).map(|(it, text)| self.traced(it, &text)).collect();
        fs::write(&script, format!("{}{}\n", self.preamble(), lines.join(" &&\n")))
            .map_err(|error| Abort::broken(format_args!("cannot write {}", script.display()), &error))?;
        let _ = fs::remove_file(&flag);

        let paths = [std::env::var_os("PATH"), env.get(OsStr::new("PATH")).cloned()];
        let find_bash =
            |path: &Option<OsString>| paths::search("bash".as_ref(), path.as_deref(), Path::new(""), os::is_executable);
        let bash = paths.iter().find_map(find_bash).unwrap_or("/bin/sh".into());
        let argv = [wrapper, &[bash.into(), script.into()]].concat();
        let (status, seen) = (self.run_bash(&argv, &env))
            .map_err(|error| Abort::broken(format_args!("cannot start {}", argv[0].display()), &error))?;
        let asked = fs::remove_file(&flag).is_ok();
        skip::reason(&seen, asked).map_or(Ok(status), |message| Err(Abort::Skipped(message)))
    }

    fn run_bash(&mut self, argv: &[OsString], env: &Env) -> io::Result<(i32, Vec<skip::Seen>)> {
        let taps = ["stdout", "stderr"].map(|stream| Tap {
            sink: self.log.script_block(stream),
            watch: Some(Watch::new(self.options.skip_patterns.clone())),
        });
        let (status, taps) = self.options.tree.run_into(argv, env, Some(&self.options.cwd), taps)?;
        let finish = |tap: Tap<os::Kept>| (tap.sink.finish(), tap.watch.map(Watch::finish).unwrap_or_default());
        let (mut texts, seen): (Vec<_>, Vec<_>) = taps.into_iter().map(finish).unzip();
        if status != 0 {
            self.failed_check = tools::blamed_check(&texts[1].text, &self.options.cwd);
        }
        // bash reports death by signal N as 128 + N.
        let signal = if status < 0 { status.wrapping_neg() } else { status - 128 };
        if (1..32).contains(&signal) && self.options.tree.stopped().is_none() {
            let remark = format!("# note: exit status {status} stands for {}\n", os::signal_name(signal));
            texts[1].text.extend(remark.as_bytes());
        }
        self.log.script(&texts[0], &texts[1]);
        Ok((status, seen))
    }

    /// Puts a folder with the built-in tools at the front of `PATH`, and returns it.
    fn link_tools(&self, rlit: &Path, env: &mut Env) -> Result<Option<PathBuf>, Abort> {
        if self.options.builtin_tools == BuiltinTools::Never {
            return Ok(None);
        }
        let folder = self.options.scratch.with_file_name(".rlit-tools");
        let link = |tool: &Tool| os::link_program(rlit, &folder.join(tool.name()));
        fs::create_dir_all(&folder)
            .and_then(|()| Tool::OF_LLVM.iter().try_for_each(link))
            .map_err(|error| Abort::broken(format_args!("cannot link the tools into {}", folder.display()), &error))?;
        let path = env.entry("PATH".into()).or_insert_with(|| "/bin:/usr/bin".into());
        // A folder with a colon in its name cannot be on PATH; the real tools may still be.
        if let Ok(joined) = std::env::join_paths([folder.clone()].into_iter().chain(std::env::split_paths(path))) {
            *path = joined;
        }
        Ok(Some(folder))
    }

    /// Rewrites what bash cannot do alone: `%{readfile:}`, skips, and paths that stand for built-in tools.
    fn for_bash(&self, text: &str, rlit: &Path, flag: &Path, links: Option<&Path>) -> String {
        let word = |path: &Path| quote(&path.to_string_lossy()).into_owned();
        let mut text = text.trim_start().to_owned();
        if self.options.dialect.since(22) {
            let mut checks = String::new();
            let Ok(replaced) = call::replace_readfiles(&text, |path| {
                checks += &format!(" && test -e {}", quote(path));
                Ok::<_, Infallible>(format!("$(cat {})", quote(path)))
            });
            text = replaced + &checks;
        }
        if let Some(links) = links.filter(|_| self.options.builtin_tools == BuiltinTools::Always) {
            text = redirect_tools(&text, |tool| word(&links.join(tool)));
        }
        let run = format!("env {RUN_MARKER}=");
        text.replace(&run, &format!("{} --tool {SKIP_REPORTER} {} {run}", word(rlit), word(flag)))
    }

    fn preamble(&self) -> String {
        let mut text = String::from(if self.options.pipefail { "set -o pipefail;" } else { "" });
        // macOS drops these when it starts a shell.
        for (name, value) in self.options.env.iter() {
            if let Some(name) = name.to_str().filter(|name| name.starts_with("DYLD_")) {
                text += &format!("export {name}={};", quote(&value.to_string_lossy()));
            }
        }
        text + "set -x;"
    }

    /// One line of the script: it says where it came from, then runs `text`.
    fn traced(&self, command: &Command, text: &str) -> String {
        let (origin, original) = (&command.origin, command.text.trim_start());
        let header = match original {
            "" => format!("{origin} has no command after substitutions"),
            _ if self.options.dialect.since(21) => format!("{original} # {origin}"),
            _ => format!("{origin}: {original}"),
        };
        let header =
            format!("{{ set +x; }} 2>/dev/null; printf '%s\\n' {} >&2; {{ set -x; }} 2>/dev/null", quote(&header));
        match text {
            "" => format!("{{ {header}; }}"),
            // The inner braces keep a `&` in the line from taking the header into the background.
            _ => format!("{{ {header}; {{ {text}; }}; }}"),
        }
    }
}

/// Replaces each absolute path of one of LLVM's tools, where it is a program and not a file of the test.
fn redirect_tools(text: &str, link: impl Fn(&str) -> String) -> String {
    static PATH: LazyLock<regex::Regex> =
        LazyLock::new(|| regex::Regex::new(r#"'/[^']*'|"/[^"]*"|[^ \t|;&()<>'"]+"#).expect("the pattern is valid"));
    let replace = |found: &regex::Captures<'_>| {
        let (word, before) = (&found[0], text[..found.get_match().start()].trim_end());
        let path = word.trim_matches(['\'', '"']);
        let starts_command = before.is_empty() || before.ends_with(['|', ';', '&', '(']);
        let is_program = || starts_command || fs::metadata(path).is_ok_and(|it| os::is_executable(&it));
        match Tool::of(path, BuiltinTools::Always) {
            Some(tool)
                if path.starts_with('/')
                    && !before.ends_with(['>', '<'])
                    && !before.ends_with("-o")
                    && is_program() =>
            {
                link(tool.name())
            }
            _ => word.to_owned(),
        }
    };
    PATH.replace_all(text, replace).into_owned()
}
