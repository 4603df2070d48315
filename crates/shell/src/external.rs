//! The external shell: all of a test's lines as one bash script.

use super::direct::{Plain, Runner};
use super::evidence::{self, Observation};
use super::journal::Journal;
use super::tools::{Lookup, Tool, filecheck};
use super::{Abort, BuiltinTools, Command, Shell, call, paths, quote};
use rlit_os::{self as os, Env};
use std::convert::Infallible;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{fs, io};

impl Shell {
    pub(super) fn run_script(&mut self, commands: &[Command], wrapper: &[OsString]) -> Result<i32, Abort> {
        let script = paths::with_ending(&self.options.scratch, ".script");
        let rlit = std::env::current_exe().map_err(|error| Abort::broken("cannot find rlit's own program", &error))?;
        let mut env = Env::clone(&self.options.env);
        let limit_flag = filecheck::limit_flag(&self.options.scratch);
        let _ = fs::remove_file(&limit_flag);
        let links = self.link_tools(&rlit, &mut env)?;
        let all_text = commands.iter().map(|it| it.text.as_str()).collect::<Vec<_>>().join("\n");
        let create_journal =
            || Journal::create(paths::with_ending(&self.options.scratch, ".rlit-journal"), &self.oversight);
        let journal = self.oversight.concerns(&all_text).then(create_journal).transpose()?;
        let mut lines = Vec::new();
        for command in commands {
            let mut text = self.for_bash(&command.text, links.as_deref());
            if let Some(journal) = &journal {
                let instrumented = self.oversight.instrument(&text, &all_text, self.options.pipefail, journal);
                text = instrumented.inspect_err(|abort| self.log.remark(&command.origin, &abort.to_string()))?;
            }
            lines.push(self.traced(command, &text, journal.as_ref()));
        }

        let paths = [std::env::var_os("PATH"), env.get(OsStr::new("PATH")).cloned()];
        let find_bash =
            |path: &Option<OsString>| paths::search("bash".as_ref(), path.as_deref(), Path::new(""), os::is_executable);
        let bash = paths.iter().find_map(find_bash).or_else(|| cfg!(unix).then(|| "/bin/sh".into()));
        let bash = bash.ok_or_else(|| Abort::Broken("the external shell needs bash, which is not on PATH".into()))?;
        let has_starter = self.options.tree.starter().is_some() && journal.is_none() && wrapper.is_empty();
        let texts = commands.iter().map(|it| (self.header(it), self.for_bash(&it.text, links.as_deref())));
        let plain = (has_starter && bash.ends_with("bash")).then(|| Plain::of(texts, &env)).flatten();
        let runner = |plain| (Runner { shell: self, bash: &bash, env: env.clone(), links: links.as_deref() }, plain);
        let plain = plain.map(runner).filter(|(runner, plain)| runner.may_gain(plain)).map(|(_, plain)| plain);
        if plain.is_none() {
            fs::write(&script, format!("{}{}\n", self.preamble(), lines.join(" &&\n")))
                .map_err(|error| Abort::broken(format_args!("cannot write {}", script.display()), &error))?;
        }
        let argv = [wrapper, &[bash.into(), script.into()]].concat();
        self.ran_a_command |= !all_text.trim().is_empty();
        let status = (self.run_bash(&argv, &env, plain, links.as_deref()))
            .map_err(|error| Abort::broken(format_args!("cannot start {}", argv[0].display()), &error))?;
        if fs::remove_file(&limit_flag).is_ok() {
            return Err(Abort::Broken(filecheck::OVER_LIMIT.into()));
        }
        if let Some(journal) = journal {
            let script = Observation { status, findings: journal.findings(status)?, ..Observation::default() };
            self.record(evidence::weigh(&[script], status != 0))?;
        }
        Ok(status)
    }

    fn run_bash(
        &mut self,
        argv: &[OsString],
        env: &Env,
        plain: Option<Plain>,
        links: Option<&Path>,
    ) -> io::Result<i32> {
        let blocks = ["stdout", "stderr"].map(|stream| self.log.script_block(stream));
        let runner =
            plain.map(|plain| (Runner { shell: self, bash: argv[0].as_ref(), env: env.clone(), links }, plain));
        let (status, blocks) = match runner {
            Some((runner, plain)) => runner.run(&plain, blocks)?,
            None => self.options.tree.run_into(argv, env, Some(&self.options.cwd), blocks)?,
        };
        let mut texts: Vec<_> = blocks.into_iter().map(|block| block.finish()).collect();
        if status != 0 {
            self.failed_check = filecheck::blamed_check(&texts[1].text, &self.options.cwd);
        }
        // bash reports death by signal N as 128 + N.
        let signal = if status < 0 { status.wrapping_neg() } else { status - 128 };
        if (1..32).contains(&signal) && self.options.tree.stopped().is_none() {
            let remark = format!("# note: exit status {status} stands for {}\n", os::signal_name(signal));
            texts[1].text.extend(remark.as_bytes());
        }
        self.log.script(&texts[0], &texts[1]);
        Ok(status)
    }

    /// Puts a folder with the built-in tools at the front of `PATH`, and returns it.
    fn link_tools(&self, rlit: &Path, env: &mut Env) -> Result<Option<PathBuf>, Abort> {
        if self.options.builtin_tools == BuiltinTools::Never {
            return Ok(None);
        }
        let path = env.get(OsStr::new("PATH")).map(OsString::as_os_str);
        let lookup = Lookup { mode: self.options.builtin_tools, path, cwd: &self.options.cwd };
        let (built_in, own): (Vec<_>, Vec<_>) =
            Tool::OF_LLVM.into_iter().partition(|it| lookup.tool(it.name()).is_some());
        // The tests of one folder may differ in their `PATH`, so each set of links has a folder of its own.
        let name = own.iter().fold(".rlit-tools".to_owned(), |name, tool| format!("{name}-but-{}", tool.name()));
        let folder = self.options.scratch.with_file_name(name);
        let link = |tool: &Tool| os::link_program(rlit, &folder.join(tool.name()));
        fs::create_dir_all(&folder)
            .and_then(|()| built_in.iter().try_for_each(link))
            .map_err(|error| Abort::broken(format_args!("cannot link the tools into {}", folder.display()), &error))?;
        let original = filecheck::original(Tool::FileCheck.name(), env, self.options.dialect);
        env.extend(original.map(|original| (filecheck::VERSION.into(), original)));
        env.insert(filecheck::LIMIT_FLAG.into(), filecheck::limit_flag(&self.options.scratch).into());
        let path = env.entry("PATH".into()).or_insert_with(|| "/bin:/usr/bin".into());
        // A folder with a colon in its name cannot be on PATH; the real tools may still be.
        if let Ok(joined) = std::env::join_paths([folder.clone()].into_iter().chain(std::env::split_paths(path))) {
            *path = joined;
        }
        Ok(Some(folder))
    }

    /// Rewrites what bash cannot do alone: `%{readfile:}`, and paths that stand for built-in tools.
    fn for_bash(&self, text: &str, links: Option<&Path>) -> String {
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
        text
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

    /// What a line of the script says of itself.
    fn header(&self, command: &Command) -> String {
        let (origin, original) = (&command.origin, command.text.trim_start());
        match original {
            "" => format!("{origin} has no command after substitutions"),
            _ if self.options.dialect.since(21) => format!("{original} # {origin}"),
            _ => format!("{origin}: {original}"),
        }
    }

    /// One line of the script: it says where it came from, then runs `text`.
    fn traced(&self, command: &Command, text: &str, journal: Option<&Journal>) -> String {
        let header = self.header(command);
        let line_start = journal.map(|journal| journal.line_start() + "; ").unwrap_or_default();
        let print_header = format!("printf '%s\\n' {} >&2", quote(&header));
        let header = format!("{{ set +x; }} 2>/dev/null; {line_start}{print_header}; {{ set -x; }} 2>/dev/null");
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
        match Tool::named(path, BuiltinTools::Always) {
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
