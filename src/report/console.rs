//! The one writer of standard output: buffered, in step with the progress bar and with standard error.
//!
//! A write after a pause goes out at once. Writes in quick succession are gathered,
//! and a background thread sees to it that none waits longer than [`PATIENCE`].

use super::bar::Bar;
use super::github;
use crate::diag;
use crate::outcome::TestResult;
use std::borrow::Cow;
use std::io::{self, IsTerminal, Write};
use std::sync::{LazyLock, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_millis(25);
const BUFFER: usize = 64 << 10;

#[derive(Clone, Copy)]
pub enum Colour {
    Red = 31,
    Green = 32,
    Yellow = 33,
    Cyan = 36,
}

/// `text` in colour, if standard output shows colour.
pub fn paint(text: &str, colour: Colour) -> Cow<'_, str> {
    static ON: LazyLock<bool> = LazyLock::new(|| {
        let set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
        let forced = set("CLICOLOR_FORCE") && std::env::var("CLICOLOR_FORCE").as_deref() != Ok("0");
        !set("NO_COLOR") && (forced || is_terminal())
    });
    if *ON { format!("\x1b[1;{}m{text}\x1b[0m", colour as u8).into() } else { text.into() }
}

/// Whether standard output is a terminal that can move its cursor.
pub fn is_terminal() -> bool {
    io::stdout().is_terminal() && std::env::var("TERM").is_ok_and(|term| term != "dumb")
}

/// Writes to standard output at once. A closed stream is not an error.
pub fn print(text: &str) {
    write(text);
    flush();
}

/// Writes to standard output soon. Text from tests is safe here: see [`github::defuse`].
pub fn write(text: &str) {
    write_verbatim(&github::defuse(text));
}

/// Writes text that is meant as a command to the CI runner.
pub fn write_verbatim(text: &str) {
    let mut console = lock();
    let was_empty = console.pending.is_empty();
    console.pending.extend_from_slice(text.as_bytes());
    let rested = console.flushed.is_none_or(|at| at.elapsed() >= PATIENCE);
    if rested || console.pending.len() >= BUFFER || (was_empty && !wake_ticker()) {
        console.flush();
    }
}

pub fn flush() {
    lock().flush();
}

/// From now on, diagnostics keep their place among the result lines and stay clear of the bar.
pub fn carry_diagnostics() {
    diag::route(|text| {
        let mut console = lock();
        console.flush();
        console.above_bar(|| drop(io::stderr().write_all(github::defuse(text).as_bytes())));
    });
}

/// Shows `bar` below whatever is printed, until [`end_bar`].
pub fn start_bar(bar: Bar) {
    let mut console = lock();
    console.flush();
    console.bar.insert(bar).draw();
    wake_ticker();
}

pub fn advance_bar(result: &TestResult) {
    if let Some(bar) = &mut lock().bar {
        bar.advance(result);
    }
}

pub fn end_bar() {
    if let Some(bar) = lock().bar.take() {
        bar.erase();
    }
}

struct Console {
    pending: Vec<u8>,
    flushed: Option<Instant>,
    closed: bool,
    bar: Option<Bar>,
}

fn lock() -> MutexGuard<'static, Console> {
    static CONSOLE: Mutex<Console> =
        Mutex::new(Console { pending: Vec::new(), flushed: None, closed: false, bar: None });
    CONSOLE.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Console {
    fn above_bar<T>(&self, write: impl FnOnce() -> T) -> T {
        self.bar.iter().for_each(Bar::erase);
        let written = write();
        self.bar.iter().for_each(Bar::draw);
        written
    }

    fn flush(&mut self) {
        if self.pending.is_empty() {
            return;
        }
        if !self.closed
            && let Err(error) = self.above_bar(|| write_patiently(&self.pending))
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
        self.flushed = Some(Instant::now());
    }
}

/// Some CI agents hand us a pipe that does not block; a full one is no reason to lose text.
pub fn write_patiently(mut bytes: &[u8]) -> io::Result<()> {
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
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => thread::sleep(PATIENCE),
            Err(error) => return Err(error),
        }
    }
}

/// Asks for a flush soon. False if the thread that does it cannot be started.
fn wake_ticker() -> bool {
    static TICKER: OnceLock<Option<Thread>> = OnceLock::new();
    let ticker = TICKER.get_or_init(|| {
        let started = thread::Builder::new().name("console".into()).spawn(tick);
        started.ok().map(|handle| handle.thread().clone())
    });
    ticker.as_ref().map(Thread::unpark).is_some()
}

fn tick() {
    loop {
        thread::sleep(PATIENCE);
        let mut console = lock();
        console.flush();
        match &mut console.bar {
            Some(bar) => bar.refresh(),
            None => {
                drop(console);
                thread::park();
            }
        }
    }
}
