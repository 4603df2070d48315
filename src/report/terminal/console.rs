//! The one writer of standard output. It buffers text, keeps it in order with standard error, and keeps a footer
//! (the status of the run) below everything else.
//!
//! The footer's lines never wrap, and the cursor rests at the start of the first. So the footer can be erased without
//! knowing the terminal's size, also after a resize or the echo of Ctrl-C.

use crate::report::workflow_commands::defuse;
pub use anstyle::AnsiColor as Colour;
use parking_lot::Mutex;
use rlit_verdict::Verdict;
use std::borrow::Cow;
use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::sync::LazyLock;
use std::time::Duration;

/// Buffered text is written once there is this much.
const BUFFER: usize = 64 << 10;
/// How long to wait before writing again to a full pipe that does not block.
const RETRY: Duration = Duration::from_millis(25);

const ERASE_BELOW: &str = "\r\x1b[J";
const WRAP_OFF: &str = "\x1b[?7l";
const WRAP_ON: &str = "\x1b[?7h";

pub fn colour_of(verdict: &Verdict) -> Colour {
    match verdict {
        _ if verdict.is_failure() => Colour::Red,
        Verdict::FlakyPass | Verdict::Skipped(_) => Colour::Yellow,
        Verdict::Unsupported(_) | Verdict::Excluded => Colour::Cyan,
        _ => Colour::Green,
    }
}

/// `text` in colour, if standard output shows colour.
pub fn paint(text: &str, colour: Colour) -> Cow<'_, str> {
    static ON: LazyLock<bool> = LazyLock::new(|| {
        let set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
        let forced = set("CLICOLOR_FORCE") && std::env::var("CLICOLOR_FORCE").as_deref() != Ok("0");
        !set("NO_COLOR") && (forced || is_terminal())
    });
    let style = colour.on_default().bold();
    if *ON { format!("{style}{text}{style:#}").into() } else { text.into() }
}

/// Whether standard output is a terminal that can move its cursor.
pub fn is_terminal() -> bool {
    io::stdout().is_terminal() && std::env::var("TERM").is_ok_and(|term| term != "dumb")
}

/// Writes plain text to standard output at once. A closed stream is not an error.
pub fn print(text: &str) {
    write(&rlit_base::diag::printable(text));
    flush();
}

/// Adds text to the buffer. It may hold text from tests, which is kept from commanding a CI runner.
pub fn write(text: &str) {
    write_verbatim(&defuse(text));
}

/// Adds text that is meant as a command to the CI runner.
pub fn write_verbatim(text: &str) {
    let mut console = CONSOLE.lock();
    console.pending.push_str(text);
    if console.pending.len() >= BUFFER {
        console.flush();
    }
}

pub fn flush() {
    CONSOLE.lock().flush();
}

/// Writes to standard error, after what is buffered for standard output and above the footer.
pub fn write_error(text: &str) {
    let mut console = CONSOLE.lock();
    let footer = std::mem::take(&mut console.footer);
    console.flush();
    console.copy(text);
    if !console.is_silent || text.contains("error: ") {
        let _ = io::stderr().write_all(defuse(text).as_bytes());
    }
    console.footer = footer;
}

pub fn redirect(is_silent: bool, copy: Option<File>) {
    let mut console = CONSOLE.lock();
    (console.is_silent, console.copy) = (is_silent, copy);
}

/// From the next flush on, shows `lines` below everything else. They must fit on the screen. None removes the footer.
pub fn set_footer(lines: &[String]) {
    CONSOLE.lock().footer = match lines.len() {
        0 => String::new(),
        1 => format!("{WRAP_OFF}{}{WRAP_ON}\r", lines[0]),
        // The last code moves the cursor up to the first line.
        count => format!("{WRAP_OFF}{}{WRAP_ON}\r\x1b[{}A", lines.join("\n"), count - 1),
    };
}

/// Keeps the footer off the screen while `suspend` runs, so that the shell's prompt does not land on it after Ctrl-Z.
pub fn without_footer(suspend: &dyn Fn()) {
    // Blocked output holds the lock, and must not keep Ctrl-Z from working.
    let mut console = CONSOLE.try_lock_for(Duration::from_millis(200));
    if let Some(console) = console.as_mut().filter(|console| !console.drawn.is_empty()) {
        console.drawn.clear();
        let _ = write_patiently(ERASE_BELOW.as_bytes());
    }
    suspend();
}

struct Console {
    pending: String,
    /// The text and codes that draw the footer.
    footer: String,
    /// The footer that is on the screen now.
    drawn: String,
    /// A write failed, so later text is dropped.
    closed: bool,
    /// Only errors are printed.
    is_silent: bool,
    /// Gets the text of both streams, without colours or the footer.
    copy: Option<File>,
}

static CONSOLE: Mutex<Console> = Mutex::new(Console {
    pending: String::new(),
    footer: String::new(),
    drawn: String::new(),
    closed: false,
    is_silent: false,
    copy: None,
});

impl Console {
    fn copy(&mut self, text: &str) {
        let Some(file) = &mut self.copy else { return };
        if let Err(error) = file.write_all(anstream::adapter::strip_str(text).to_string().as_bytes()) {
            self.copy = None;
            let _ = writeln!(io::stderr(), "rlit: warning: cannot write the file of --output-log: {error}");
        }
    }

    fn flush(&mut self) {
        let text = std::mem::take(&mut self.pending);
        self.copy(&text);
        if self.is_silent {
            return;
        }
        self.pending = text;
        if self.pending.is_empty() && self.footer == self.drawn {
            return;
        }
        if !self.drawn.is_empty() {
            self.pending.insert_str(0, ERASE_BELOW);
        }
        self.pending.push_str(&self.footer);
        self.drawn.clone_from(&self.footer);
        if !self.closed
            && let Err(error) = write_patiently(self.pending.as_bytes())
        {
            self.closed = true;
            // A reader that left, such as `head`, has all that it wants.
            if error.kind() != io::ErrorKind::BrokenPipe {
                let message = format!("rlit: warning: cannot write to standard output: {error}\n");
                let _ = io::stderr().write_all(message.as_bytes());
            }
        }
        self.pending.clear();
        self.pending.shrink_to(2 * BUFFER);
    }
}

/// Writes all of `bytes`, also to the non-blocking pipes that some CI agents give their jobs.
fn write_patiently(mut bytes: &[u8]) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    loop {
        let step = match bytes {
            [] => stdout.flush().map(|()| 0),
            _ => stdout.write(bytes),
        };
        match step {
            Ok(0) => return Ok(()),
            Ok(written) => bytes = &bytes[written..],
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => std::thread::sleep(RETRY),
            Err(error) => return Err(error),
        }
    }
}
