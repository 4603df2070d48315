//! One member of a pipeline: which program it is, where it runs, and what its status means.

use super::call::{self, Call};
use super::evidence::Site;
use super::journal::Journal;
use super::prefixes::Prefixes;
use super::read::syntax::Word;
use super::redirect::{Route, Streams};
use super::tools::{self, Context, Files, Not, Tool, cat, filecheck};
use super::watch::Search;
use super::{Abort, Shell, paths};
use rlit_base::dialect::Dialect;
use rlit_os::{self as os, Env, Launch, Limits, Outlet, Pump, Resource, Tree};
use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Metadata};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tempfile::TempPath;

/// A tool that needs all of its input at once gets a process of its own beyond this size,
/// so that one test's output cannot use up the memory of the whole run.
const LARGEST_INPUT: u64 = 16 << 20;

/// `cat` hands this much to another built-in tool in memory.
const LARGEST_HANDOVER: u64 = 1 << 20;

pub enum Program {
    External(PathBuf),
    Tool(Tool),
    /// The built-in `not` has no program to run; with its message.
    Missing(String),
    /// `env` with no command, which prints the variables.
    Variables,
}

pub struct Stage<'a> {
    pub call: Call<'a>,
    pub streams: Streams,
    pub program: Program,
    /// The tool that it is, whether that runs in this process or another.
    pub tool: Option<Tool>,
    pub argv: Vec<OsString>,
    env: Arc<Env>,
    cwd: PathBuf,
    limits: Limits,
    dialect: Dialect,
    /// The file that the built-in FileCheck creates if it reaches a limit.
    pub limit_flag: Option<PathBuf>,
    /// It prints until it is broken off, and has no other way to fail.
    pub is_endless: bool,
    /// It is a `cat` of small files.
    pub is_quick: bool,
    /// What to look for in its output, unless the command is of no interest.
    pub search: Option<Arc<Search>>,
    /// Where the commands of its script report, if it is an `sh -c` that rlit looks into.
    pub journal: Option<Journal>,
    /// Removed with the stage.
    _null_files: Vec<TempPath>,
}

/// Windows has no `/dev/null`. As in lit, each argument that holds that text gets the name of an empty file in its place.
fn replace_null_device(argv: &mut [OsString]) -> io::Result<Vec<TempPath>> {
    let mut files = Vec::new();
    for argument in argv.iter_mut().skip(1).filter(|_| cfg!(windows)) {
        if let Some(text) = argument.to_str().filter(|text| text.contains("/dev/null")) {
            let file = tempfile::NamedTempFile::new()?.into_temp_path();
            *argument = text.replace("/dev/null", &file.to_string_lossy()).into();
            files.push(file);
        }
    }
    Ok(files)
}

/// Puts the wrapper and the observers that `call` needs into its words, and says how to watch it.
fn oversee(
    call: &mut Call<'_>,
    position: usize,
    is_redirected: bool,
    shell: &Shell,
) -> Result<(Option<Arc<Search>>, Option<Journal>), Abort> {
    let oversight = &shell.oversight;
    if !call.source.words.iter().any(|word| oversight.concerns(&word.text)) {
        call.take_wrappers(shell, false);
        return Ok((None, None));
    }
    let words = call.source.texts();
    let command = oversight.examine(&words, Prefixes::of(&words), is_redirected);
    let env = call.env.as_deref().unwrap_or(&shell.options.env);
    command.check_program(&words, env.get(OsStr::new("PATH")).map(OsString::as_os_str), &shell.options.cwd)?;
    call.take_wrappers(shell, command.site.on_device);
    // `call` has lost its prefixes, so a word's position is counted from the end.
    let locate = |call: &Call<'_>, at: usize| call.words.len().saturating_sub(words.len() - at);
    let mut journal = None;
    if let Some(at) = command.script.map(|at| locate(call, at)) {
        let path = paths::with_ending(&shell.options.scratch, &format!(".{position}.rlit-journal"));
        let (text, opened) = oversight.open_script(&command, &call.words[at].text, path)?;
        (call.words[at], journal) = (Word { text, is_glob: false }, Some(opened));
    }
    if command.is_wrapped && call.lookup(shell).tool(call.name()).is_none() {
        let program = call.words.split_off(locate(call, command.prefixes.program));
        call.words.extend(oversight.wrapper.iter().map(|text| Word { text: text.clone(), is_glob: false }));
        call.words.extend(program);
    }
    if command.takes_arguments {
        call.words.extend(oversight.arguments.iter().map(|text| Word { text: text.clone(), is_glob: false }));
    }
    let site = Site { place: (0, position), ..command.site };
    Ok((Some(oversight.search(site, &words, &shell.options.cwd)), journal))
}

impl<'a> Stage<'a> {
    /// The stage at `position` in a pipeline of `length` commands.
    pub fn new(mut call: Call<'a>, position: usize, length: usize, shell: &mut Shell) -> Result<Stage<'a>, Abort> {
        let streams = Streams::open(&call.source.redirections, shell)?;
        let mut limits = shell.limits.clone();
        if call.env.is_some() && !call.under_run {
            // lit loses them under `env`.
            limits.resources.clear();
        }
        let is_bare_env = call.words.is_empty();
        let is_redirected = position + 1 < length || !matches!(streams.stdout, Route::Onward);
        let (search, journal) = oversee(&mut call, position, is_redirected, shell)?;
        let options = &shell.options;
        let mut argv = call.argv(&options.cwd);
        let null_files = replace_null_device(&mut argv);
        let mut stage = Stage {
            _null_files: null_files.map_err(|error| Abort::broken("cannot make a file for /dev/null", &error))?,
            streams,
            program: Program::Missing(String::new()),
            tool: match call.name() {
                "cat" if call.wrappers.is_empty() => Some(Tool::Cat),
                "diff" if call.wrappers.is_empty() => Some(Tool::Diff),
                name => call.lookup(shell).tool(name),
            },
            argv,
            env: call.env.clone().unwrap_or_else(|| options.env.clone()),
            cwd: options.cwd.clone(),
            limits,
            dialect: options.dialect,
            limit_flag: None,
            is_endless: Path::new(call.name()).ends_with("yes"),
            is_quick: false,
            search,
            journal,
            call,
        };
        stage.limit_flag = (stage.tool == Some(Tool::FileCheck)).then(|| filecheck::limit_flag(&options.scratch));
        let names_no_file = || stage.argv[1..].iter().all(|arg| arg.as_encoded_bytes().starts_with(b"-"));
        if stage.tool == Some(Tool::Cat) && !options.dialect.since(22) && names_no_file() {
            // Until then, lit's `cat` read its standard input only as `/dev/stdin`.
            let null = File::open(os::NULL_DEVICE);
            stage.streams.stdin = Some(null.map_err(|error| Abort::broken(os::NULL_DEVICE, &error))?);
        }
        let path = OsStr::new("PATH");
        let path = stage.env.get(path).or(options.env.get(path)).map(OsString::as_os_str);
        stage.program = match stage.tool {
            Some(tool) => stage.place(tool)?,
            None if is_bare_env => Program::Variables,
            None if stage.call.wrappers.is_empty() => {
                let name = stage.call.name();
                let found = paths::find_program(name.as_ref(), path, &stage.cwd);
                Program::External(found.ok_or_else(|| Abort::Error(format!("'{name}': command not found")))?)
            }
            None => match Not::find(stage.call.name(), path, &stage.cwd) {
                Ok(program) => Program::External(program),
                Err(message) => Program::Missing(message),
            },
        };
        // No program could start in a missing folder, so no tool may, and `not` must not hide it.
        fs::metadata(stage.cwd.join(".")).map_err(|error| stage.cannot_start(&error))?;
        Ok(stage)
    }

    /// A tool runs in this process unless it might block, is limited, or needs much memory.
    fn place(&mut self, tool: Tool) -> Result<Program, Abort> {
        let mut is_apart = self.streams.may_block
            || !self.limits.resources.is_empty()
            || (self.limits.umask.is_some() && tool == Tool::SplitFile);
        let mut files: Vec<Metadata> = Vec::new();
        for arg in &self.argv[1..] {
            let arg = arg.to_string_lossy();
            let name = match arg.strip_prefix('-') {
                Some(option) => option.split_once('=').map_or("", |(_, value)| value),
                None => &arg,
            };
            // These mean another thing in each process.
            is_apart |= ["/dev/std", "/dev/fd/", "/proc/self/"].iter().any(|it| name.starts_with(it));
            files.extend((!name.is_empty()).then(|| fs::metadata(self.cwd.join(name)).ok()).flatten());
            self.is_endless |= tool == Tool::Cat && matches!(name, "/dev/zero" | "/dev/random" | "/dev/urandom");
        }
        self.is_quick = tool == Tool::Cat
            && !files.is_empty()
            && self.streams.stdin.is_none()
            && files.iter().map(Metadata::len).sum::<u64>() <= LARGEST_HANDOVER;
        files.extend(self.streams.stdin.as_ref().and_then(|file| file.metadata().ok()));
        let holds_input = tool.holds_input() || (tool == Tool::Cat && cat::reads_text(self.dialect));
        is_apart |= files.iter().any(|found| {
            os::is_stream(found)
                || (holds_input && found.len() > LARGEST_INPUT)
                || (tool == Tool::Diff && found.is_dir())
        });
        if !is_apart {
            return Ok(Program::Tool(tool));
        }
        Ok(Program::External(os::own_program().map_err(|error| self.cannot_start(&error))?))
    }

    pub fn cannot_start(&self, error: &io::Error) -> Abort {
        let program = match &self.program {
            Program::External(path) if self.tool.is_none() => path,
            _ => Path::new(self.call.name()),
        };
        let is_ours = !matches!(self.program, Program::External(_)) && self.cwd.is_dir();
        if is_ours || os::is_exhaustion(error) || error.kind() == io::ErrorKind::InvalidInput {
            return Abort::broken(format_args!("cannot run {}", program.display()), error);
        }
        let hint = if self.cwd.is_dir() { String::new() } else { format!(": no folder {}", self.cwd.display()) };
        Abort::Error(format!("Could not create process ({}) due to {error}{hint}", program.display()))
    }

    /// An environment variable, as a built-in tool sees it.
    fn tool_variable(&self, name: &str) -> Option<OsString> {
        match name {
            filecheck::VERSION => filecheck::original(self.call.name(), &self.env, self.dialect),
            filecheck::LIMIT_FLAG => self.limit_flag.clone().map(OsString::from),
            cat::AS_TEXT => cat::reads_text(self.dialect).then(|| "1".into()),
            _ => self.env.get(OsStr::new(name)).cloned(),
        }
    }

    /// Starts `program` as `member`. For a tool, that is another rlit.
    pub fn spawn<S: Write>(
        &self,
        program: &Path,
        streams: [&File; 3],
        pump: &mut Pump<'_, S>,
        member: os::Member,
    ) -> io::Result<()> {
        let as_tool = self.tool.map(|tool| {
            let start = ["rlit", "--tool", tool.name()].map(OsString::from);
            [&start, &self.argv[1..]].concat()
        });
        let mut limits = self.limits.clone();
        if self.call.wrappers.iter().any(|not| not.crash) {
            limits.resources.insert(Resource::CoreSize, Some(0));
        }
        let mut env = self.env.clone();
        let own_variables: &[&str] = match self.tool {
            Some(Tool::FileCheck) => &[filecheck::VERSION, filecheck::LIMIT_FLAG],
            Some(Tool::Cat) => &[cat::AS_TEXT],
            _ => &[],
        };
        for name in own_variables {
            Arc::make_mut(&mut env).extend(self.tool_variable(name).map(|value| (name.into(), value)));
        }
        let launch = Launch {
            program,
            argv: as_tool.as_ref().unwrap_or(&self.argv),
            env: &env,
            cwd: Some(&self.cwd),
            streams: streams.map(Some),
            limits: &limits,
        };
        pump.spawn(member, &launch)
    }

    /// Runs the program as the program `not` would, and returns the program's own status.
    pub fn run_under_not(&self, program: &Path, streams: [&File; 3], tree: &Tree) -> io::Result<i32> {
        let mut pump = Pump::<io::Sink>::new(tree);
        let member = pump.member();
        let status = match self.spawn(program, streams, &mut pump, member) {
            Ok(()) => {
                pump.run();
                pump.status(member)
            }
            Err(error) if os::is_exhaustion(&error) => return Err(error),
            Err(error) => Not::status_of_unstarted(&error),
        };
        if let Some(complaint) = Not::complaint(status) {
            // If nobody reads it any more, nobody misses it.
            let _ = pump.stream(streams[2]).write_all(complaint.as_bytes());
        }
        Ok(status)
    }

    /// Runs a stage that needs no program. An error means that rlit ran short of something.
    pub fn run_inside(
        &self,
        stdin: &mut dyn Read,
        may_be_large: bool,
        stdout: &mut dyn Write,
        stderr: &mut dyn Write,
        tree: &Tree,
    ) -> io::Result<i32> {
        let tool = match &self.program {
            Program::Tool(tool) => *tool,
            // To `not`, this is the same as a program that succeeds.
            Program::Missing(message) => return stderr.write_all(message.as_bytes()).map(|()| 0),
            Program::Variables => {
                return match stdout.write_all(call::list_variables(&self.env).as_bytes()) {
                    Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error),
                    _ => Ok(0),
                };
            }
            Program::External(_) => unreachable!("a program is spawned"),
        };
        let mut start = Vec::new();
        if tool.holds_input() && may_be_large {
            stdin.take(LARGEST_INPUT + 1).read_to_end(&mut start)?;
        }
        let stdin = &mut start.chain(stdin);
        if start.len() as u64 > LARGEST_INPUT {
            return self.hand_over(stdin, stdout, stderr, tree);
        }
        let files = Files::new(&self.cwd);
        let status = tool.run(&mut Context {
            args: &self.argv[1..],
            variable: &|name| self.tool_variable(name),
            files: &files,
            stdin,
            stdout,
            stderr,
            stderr_is_terminal: false,
            stopped: &|| tree.stopped().is_some(),
        });
        files.shortage().map_or(Ok(status), Err)
    }

    /// Gives a tool whose input turned out large a process of its own.
    fn hand_over(
        &self,
        stdin: &mut dyn Read,
        stdout: &mut dyn Write,
        stderr: &mut dyn Write,
        tree: &Tree,
    ) -> io::Result<i32> {
        let mut pump = Pump::<&mut dyn Write>::new(tree);
        let member = pump.member();
        let ((input, feed), out, err) = (os::pipe()?, os::pipe()?, os::pipe()?);
        pump.add(Outlet::new(out.0, member, stdout));
        pump.add(Outlet::new(err.0, member, stderr));
        self.spawn(&os::own_program()?, [&input, &out.1, &err.1], &mut pump, member)?;
        drop((input, out.1, err.1));
        os::set_nonblocking(&feed, true)?;
        let fed = tools::copy(stdin, &mut pump.stream(&feed), &|| false);
        drop(feed);
        pump.run();
        // A tool may stop reading; it must not be judged on input that rlit failed to bring.
        match fed {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error),
            _ => Ok(pump.status(member)),
        }
    }

    /// The command's status, given that of its program.
    pub fn judge(&self, status: i32) -> i32 {
        let status = self.call.wrappers.iter().rfold(status, |status, not| not.judge(status));
        // lit sets limits through a launcher, which turns a signal into an ordinary status.
        let is_launched = !self.limits.resources.is_empty() && !self.call.under_run;
        self.call.negate(if is_launched { status & 0xff } else { status })
    }

    /// Whether the program's base name is that of `tool`, built in or not.
    pub fn is_named(&self, tool: Tool) -> bool {
        Path::new(self.call.name()).file_stem().is_some_and(|stem| stem == tool.name())
    }

    /// What to look for in its output, if anything there can matter.
    pub fn output_search(&self) -> Option<&Arc<Search>> {
        self.search.as_ref().filter(|search| search.needs_output() && self.tool.is_none())
    }

    /// Whether it runs in this process.
    pub fn is_inside(&self) -> bool {
        !matches!(self.program, Program::External(_))
    }
}
