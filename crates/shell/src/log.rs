//! A test's log, in lit's form and of bounded size.

use super::read::syntax::Simple;
use super::redirect::Written;
use super::{Command, Ending, Options, paths, quote};
use rlit_os::{self as os, BoundedOutput, Echo, Excerpt, Stop};
use std::path::PathBuf;

/// How much of a whole log is kept, unless one block may be larger.
const KEPT_IN_ALL: usize = 2 << 20;

/// What one command did.
pub struct Entry<'a> {
    pub command: &'a Simple,
    /// After negation.
    pub status: i32,
    /// What killed the program, whatever became of its status.
    pub signal: Option<i32>,
    pub timed_out: bool,
    pub stdout: Excerpt,
    pub stderr: Excerpt,
    /// The files that the pipeline's output was sent to.
    pub written: &'a [Written],
}

impl Entry<'_> {
    pub fn new(command: &Simple, status: i32) -> Entry<'_> {
        Entry {
            command,
            status,
            signal: None,
            timed_out: false,
            stdout: Excerpt::default(),
            stderr: Excerpt::default(),
            written: &[],
        }
    }

    pub fn fail(&mut self, message: &str) {
        self.status = 1;
        self.stderr.text.extend(message.as_bytes());
    }
}

pub struct Log {
    stdout: BoundedOutput,
    /// Only the external shell has this.
    stderr: Vec<u8>,
    scratch: PathBuf,
    block_size: usize,
    /// Blocks handed out so far, to name their files apart.
    blocks: usize,
    timeout: Option<u64>,
    last_failure: i32,
    /// Set under `--live`.
    echo: Option<Echo>,
}

impl Log {
    pub fn new(options: &Options) -> Log {
        let size = options.output_limit.saturating_mul(16).max(KEPT_IN_ALL);
        Log {
            stdout: BoundedOutput::new(size, Some(paths::with_ending(&options.scratch, ".rlit-log"))),
            scratch: options.scratch.clone(),
            block_size: options.output_limit,
            timeout: options.timeout.filter(|seconds| *seconds > 0),
            echo: options.tree.echo(),
            ..Log::unlimited()
        }
    }

    pub fn unlimited() -> Log {
        Log {
            stdout: BoundedOutput::new(usize::MAX, None),
            stderr: Vec::new(),
            scratch: PathBuf::new(),
            block_size: usize::MAX,
            blocks: 0,
            timeout: None,
            last_failure: 1,
            echo: None,
        }
    }

    /// A collector for one stream of one command.
    pub fn block(&mut self, stream: &str) -> BoundedOutput {
        self.collector(stream, self.block_size)
    }

    /// A collector for a stream whose whole is not worth a file.
    pub fn leftover_block(&self) -> BoundedOutput {
        BoundedOutput::new(self.block_size, None)
    }

    /// A collector for one stream of a whole script.
    pub fn script_block(&mut self, stream: &str) -> BoundedOutput {
        self.collector(stream, self.block_size.max(KEPT_IN_ALL / 4))
    }

    fn collector(&mut self, stream: &str, size: usize) -> BoundedOutput {
        self.blocks += 1;
        let ending = format!(".{}.rlit-{stream}", self.blocks);
        BoundedOutput::new(size, Some(paths::with_ending(&self.scratch, &ending)))
    }

    fn write(&mut self, parts: &[&str]) {
        parts.iter().for_each(|part| self.stdout.push(part.as_bytes()));
    }

    /// Shows at once what rlit itself has printed for the test. The output of programs is echoed as it is read.
    pub fn echo(&mut self, texts: &[&[u8]]) {
        let Some(echo) = &mut self.echo else { return };
        for text in texts.iter().filter(|text| !text.is_empty()) {
            echo.push(text.strip_suffix(b"\n").unwrap_or(text));
            echo.push(b"\n");
        }
    }

    pub fn line(&mut self, command: &Command) {
        if self.echo.is_some() {
            self.echo(&[format!("# {}: {}", command.origin, command.text.trim_start()).as_bytes()]);
        }
        match command.text.trim_start() {
            "" => self.write(&["# ", &command.origin, " has no command after substitutions\n"]),
            text => self.write(&["# ", &command.origin, "\n", text, "\n"]),
        }
    }

    pub fn syntax_error(&mut self, command: &Command, cause: &str) {
        let text = command.text.trim_start().replace('\n', "\n# ");
        self.write(&["# shell parser error on ", &command.origin, ": ", &text, "\n"]);
        self.remark("note", cause);
    }

    pub fn remark(&mut self, kind: &str, text: &str) {
        self.write(&["# ", kind, ": ", text, "\n"]);
    }

    pub fn entry(&mut self, entry: &Entry<'_>) {
        self.write(&["# executed command:"]);
        let mut leading = true;
        for word in &entry.command.words {
            leading &= word.text == "!";
            self.write(&[" ", &if leading { "!".into() } else { quote(&word.text) }]);
        }
        self.write(&["\n"]);
        if entry.status != 0 {
            self.last_failure = entry.status;
            for file in entry.written {
                let excerpt = Excerpt::of_file(&file.path, self.block_size).unwrap_or_default();
                self.frame(&format!("redirected output from '{}'", file.name), &excerpt);
            }
        }
        self.frame("command stdout", &entry.stdout);
        self.frame("command stderr", &entry.stderr);
        let is_silent = entry.stdout.is_blank() && entry.stderr.is_blank();
        if is_silent && (entry.status != 0 || self.timeout.is_some()) {
            self.remark("note", "command had no output on stdout or stderr");
        }
        if entry.status != 0 {
            let status = match entry.status {
                ..0 | 256.. if cfg!(windows) && entry.status != os::KILLED => format!("{:#x}", entry.status),
                status => status.to_string(),
            };
            self.remark("error", &format!("command failed with exit status: {status}"));
        }
        if entry.timed_out {
            self.remark("error", "command reached timeout: True");
        } else if let Some(signal) = entry.signal {
            self.remark("note", &format!("command was killed by {}", os::signal_name(signal)));
        }
    }

    /// Draws a box around `excerpt`, unless it is blank.
    fn frame(&mut self, title: &str, excerpt: &Excerpt) {
        const RESET: &str = "\x1b[0m";
        if excerpt.is_blank() {
            return;
        }
        self.write(&[&format!("# .---{title:-<26}\n")]);
        // A colour goes on in the next line, but must not paint the box.
        let mut colour = "";
        let reset = |colour: &str| if colour.is_empty() { "" } else { RESET };
        let text = String::from_utf8_lossy(&excerpt.text);
        for line in text.lines() {
            self.write(&[reset(colour), "# | ", colour, line, "\n"]);
            colour = match last_colour(line) {
                Some(RESET | "\x1b[m") => "",
                new => new.unwrap_or(colour),
            };
        }
        let footer = excerpt.cut_from.map_or(String::new(), |total| {
            format!("data was truncated ({}/{total}) (change limit with -D output_limit=N)", self.block_size)
        });
        self.write(&[reset(colour), &format!("# `---{footer:-<26}\n")]);
    }

    /// The two streams of an external script.
    pub fn script(&mut self, stdout: &Excerpt, stderr: &Excerpt) {
        self.write(&[&String::from_utf8_lossy(&stdout.text)]);
        self.stderr = String::from_utf8_lossy(&stderr.text).into_owned().into_bytes();
    }

    /// The exit status, standard output and standard error.
    pub fn into_parts(self, ending: &Ending) -> (i32, Vec<u8>, Vec<u8>) {
        let status = match ending {
            Ending::Success => 0,
            Ending::Failure(status) => *status,
            Ending::Updated => self.last_failure,
            Ending::Skipped(_) => super::evidence::SKIP_STATUS,
            Ending::Broken => 1,
            Ending::Stopped(_) => os::KILLED,
        };
        (status, self.stdout.finish().text, self.stderr)
    }

    pub fn finish(self, ending: &Ending) -> Vec<u8> {
        let timeout = self.timeout;
        let (status, stdout, stderr) = self.into_parts(ending);
        let mut log = format!("Exit Code: {status}\n").into_bytes();
        if let (Ending::Stopped(Stop::TimedOut), Some(seconds)) = (ending, timeout) {
            log.extend(format!("Timeout: Reached timeout of {seconds} seconds\n").as_bytes());
        }
        log.push(b'\n');
        for (name, text) in [("stdout", stdout), ("stderr", stderr)] {
            if !text.is_empty() {
                let parts = [b"Command Output (", name.as_bytes(), b"):\n--\n", &text, b"\n--\n"];
                parts.iter().for_each(|part| log.extend_from_slice(part));
            }
        }
        log
    }
}

/// The last escape sequence of `line`, if it sets a colour.
fn last_colour(line: &str) -> Option<&str> {
    let sequence = &line[line.rfind("\x1b[")?..];
    let end = 2 + sequence[2..].find(|c: char| !c.is_ascii_digit() && c != ';')?;
    (sequence[end..].starts_with('m') && end < 32).then(|| &sequence[..=end])
}
