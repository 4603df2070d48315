//! A command with its prefixes taken off: `env`, `not`, `not --crash` and `!`.

use super::prefixes::sets_marker;
use super::read::syntax::{Simple, Word};
use super::tools::{Lookup, Not};
use super::{Abort, Shell, paths};
use rlit_base::dialect::Dialect;
use rlit_os::Env;
use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

/// The most that one `%{readfile:}` may bring into a line.
const LARGEST_READFILE: u64 = 16 << 20;

pub struct Call<'a> {
    pub source: &'a Simple,
    /// The program and its arguments.
    pub words: VecDeque<Word>,
    /// The environment, if an `env` prefix made one.
    pub env: Option<Arc<Env>>,
    /// The prefix sets `RUN_MARKER`.
    pub under_run: bool,
    /// The negations that the shell does itself, `not` and `!`.
    negations: Vec<Word>,
    /// lit leaves `not --crash` to the program `not`.
    pub expects_crash: bool,
    /// Calls of the program `not` that rlit stands in for, outermost first.
    pub wrappers: Vec<Not>,
    fails_on_signal: bool,
}

impl<'a> Call<'a> {
    /// `words` is empty if the command is an `env` with no program.
    pub fn new(source: &'a Simple, shell: &Shell) -> Result<Call<'a>, Abort> {
        let mut call = Call::with_prefixes(source, shell)?;
        if let Some(name) = call.words.front_mut().filter(|name| name.is_glob) {
            let first = paths::expand(name, &shell.options.cwd).swap_remove(0);
            (name.text, name.is_glob) = (first.to_string_lossy().into_owned(), false);
        }
        Ok(call)
    }

    fn with_prefixes(source: &'a Simple, shell: &Shell) -> Result<Call<'a>, Abort> {
        let dialect = shell.options.dialect;
        let mut call = Call {
            source,
            words: source.words.iter().cloned().collect(),
            env: None,
            under_run: false,
            negations: Vec::new(),
            expects_crash: false,
            wrappers: Vec::new(),
            fails_on_signal: false,
        };
        if dialect.since(22) {
            for word in call.words.iter_mut().filter(|word| !word.is_glob) {
                insert_files(&mut word.text, &shell.options.cwd)?;
            }
        }
        while let Some(prefix) = call.take_if(|name| matches!(name, "env" | "not" | "!")) {
            if prefix.text == "env" {
                call.take_settings(shell, dialect);
                continue;
            }
            let crash = call.take_if(|flag| prefix.text == "not" && flag == "--crash");
            if call.words.is_empty() {
                return Err(Abort::Error(format!("Error: '{}' requires a subcommand", prefix.text)));
            }
            call.expects_crash |= crash.is_some();
            call.negations.extend([prefix].into_iter().chain(crash));
        }
        // To lit on Windows, a crash is a failure like any other.
        let sees_crashes = dialect.since(22) && (cfg!(unix) || dialect == Dialect::Toml);
        call.fails_on_signal = sees_crashes && matches!(&call.negations[..], [only] if only.text == "not");
        Ok(call)
    }

    fn take_if(&mut self, wanted: impl Fn(&str) -> bool) -> Option<Word> {
        wanted(&self.words.front()?.text).then(|| self.words.pop_front())?
    }

    /// Takes the arguments of one `env`.
    fn take_settings(&mut self, shell: &Shell, dialect: Dialect) {
        let env = Arc::make_mut(self.env.get_or_insert_with(|| shell.options.env.clone()));
        let settings = self.words.iter().map(|word| word.text.as_str());
        let taken = apply_settings(env, settings, dialect);
        self.under_run |= self.words.drain(..taken).any(|word| sets_marker(&word.text));
    }

    pub fn name(&self) -> &str {
        self.words.front().map_or("", |word| &word.text)
    }

    /// Where the command's program is looked for. After `env -i`, that is still the test's `PATH`.
    pub fn lookup<'s>(&'s self, shell: &'s Shell) -> Lookup<'s> {
        let (options, name) = (&shell.options, OsStr::new("PATH"));
        let path = self.env.as_ref().and_then(|env| env.get(name)).or(options.env.get(name));
        Lookup { mode: options.builtin_tools, path: path.map(OsString::as_os_str), cwd: &options.cwd }
    }

    /// The words, with globs expanded.
    pub fn argv(&self, cwd: &Path) -> Vec<OsString> {
        self.words.iter().flat_map(|word| paths::expand(word, cwd)).collect()
    }

    /// Goes on through the programs `not` and `env`, as far as rlit can do their work itself.
    /// `is_watched` says that the program's own status is needed, which a real `not` would hide.
    pub fn take_wrappers(&mut self, shell: &Shell, is_watched: bool) {
        if self.expects_crash {
            for word in std::mem::take(&mut self.negations).into_iter().rev() {
                self.words.push_front(word);
            }
        }
        while self.lookup(shell).is_not(self.name(), is_watched) {
            self.words.pop_front();
            let crash = self.take_if(|flag| flag == "--crash").is_some();
            self.wrappers.push(Not { crash });
            if crash {
                let env = Arc::make_mut(self.env.get_or_insert_with(|| shell.options.env.clone()));
                for name in Not::CRASH_VARIABLES {
                    env.entry(name.into()).or_insert_with(|| "1".into());
                }
            }
            while self.is_simple_env() {
                self.words.pop_front();
                self.take_settings(shell, Dialect::Toml);
            }
        }
    }

    /// Whether the words are a call of the program `env` that uses only what the prefix knows.
    fn is_simple_env(&self) -> bool {
        let mut rest = self.words.iter().skip(1).map(|word| word.text.as_str());
        while let Some(word) = rest.next().filter(|_| self.name() == "env") {
            match word {
                "-u" => drop(rest.next()),
                "-i" => {}
                _ if word.starts_with('-') => break,
                _ if word.contains('=') => {}
                _ => return true,
            }
        }
        false
    }

    /// The status after the shell's own negations.
    pub fn negate(&self, status: i32) -> i32 {
        match self.negations.len() {
            0 => status,
            1 if self.fails_on_signal => i32::from(status <= 0),
            count if count % 2 == 1 => i32::from(status == 0),
            _ => i32::from(status != 0),
        }
    }
}

/// What `env` prints when it has no command.
pub fn list_variables(env: &Env) -> String {
    env.iter().map(|(name, value)| format!("{}={}\n", name.display(), value.display())).collect()
}

/// Applies the `K=V`, `-u K` and `-i` that `words` begin with, and says how many words they were.
pub fn apply_settings<'w>(env: &mut Env, words: impl Iterator<Item = &'w str>, dialect: Dialect) -> usize {
    let mut unsetting = false;
    let apply = |word: &&str| {
        match (*word, word.split_once('=')) {
            ("-u", _) => unsetting = true,
            ("-i", _) if dialect.since(22) => env.clear(),
            _ if std::mem::take(&mut unsetting) => rlit_os::set_variable(env, word, None),
            (_, Some((name, value))) => rlit_os::set_variable(env, name, Some(value.into())),
            (_, None) => return false,
        }
        true
    };
    words.take_while(apply).count()
}

/// `text` with each `%{readfile:PATH}` replaced by what `replacement` gives for the path.
pub fn replace_readfiles<E>(
    mut text: &str,
    mut replacement: impl FnMut(&str) -> Result<String, E>,
) -> Result<String, E> {
    let mut done = String::new();
    while let Some((before, rest)) = text.split_once("%{readfile:")
        && let Some((path, after)) = rest.split_once('}')
    {
        done.extend([before, &replacement(path)?]);
        text = after;
    }
    Ok(done + text)
}

fn insert_files(word: &mut String, cwd: &Path) -> Result<(), Abort> {
    let read = |path: &Path| {
        // Opening a named pipe could block beyond the test's time limit.
        if rlit_os::is_stream(&path.metadata()?) {
            return Err(io::Error::other("not a plain file"));
        }
        let mut file = std::fs::File::open(path)?.take(LARGEST_READFILE + 1);
        let text = io::read_to_string(&mut file)?;
        if file.limit() == 0 {
            return Err(io::Error::other("larger than the limit of 16 MiB for a line"));
        }
        Ok(rlit_base::text::with_lf_line_ends(&text))
    };
    if word.contains("%{") {
        *word = replace_readfiles(word, |name| {
            let path = cwd.join(name);
            read(&path).map_err(|error| match error.kind() {
                io::ErrorKind::NotFound => {
                    Abort::Error(format!("File specified in readfile substitution does not exist: {}", path.display()))
                }
                _ => Abort::broken(format_args!("cannot use {} in %{{readfile:}}", path.display()), &error),
            })
        })?;
    }
    Ok(())
}
