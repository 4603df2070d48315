//! The reporter: a thread that feeds a run's events to every report, and keeps the results for the end.

use super::backlog::Backlog;
use super::collector::Collector;
use super::ctest::CTest;
use super::files::{Files, check_files, make_folder_for};
use super::github::GitHub;
use super::last::Keeper;
use super::logs::{Logs, Wanted};
use super::queue::{self, Message, Receiver, Sender};
use super::sink::Sink;
use super::terminal::{Terminal, console};
use super::{Command, Options, Run, RunInfo};
use anyhow::Context;
use parking_lot::Mutex;
use rlit_base::diag;
use rlit_verdict::TestResult;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Instant, SystemTime};

type Sinks = Vec<Box<dyn Sink>>;

/// Every report, in the order in which they finish.
fn sinks(options: &Options, terminal: Terminal) -> Sinks {
    // The results are kept first, since the terminal may block.
    let keeper = options.kept_as.clone().map(|origin| Box::new(Keeper(origin)) as Box<dyn Sink>);
    let asked_for: Sinks =
        vec![Box::new(terminal), Box::new(Files::new(options)), Box::new(CTest::new(options)), Box::new(GitHub)];
    keeper.into_iter().chain(asked_for).collect()
}

/// Reports a run while it goes on. Until it ends, `diag` messages are queued in order with the events.
pub struct Reporter {
    info: RunInfo,
    started: Instant,
    thread: Thread,
}

impl Reporter {
    /// Prints the header. Fails if a report file cannot be written, before any test is spent on it.
    pub fn start(options: Options, mut info: RunInfo) -> anyhow::Result<Reporter> {
        check_files(&options)?;
        info.started = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
        info.commands.extend(command(&options));
        let sinks = sinks(&options, Terminal::start(&options, &info));
        let mut wanted = sinks.iter().map(|sink| sink.wanted_logs()).max().unwrap_or_default();
        if options.failures_only {
            wanted = wanted.min(Wanted::Troubled);
        }
        let thread = Thread::start(sinks, Collector::new(info.discovered, wanted), options.live)?;
        Ok(Reporter { info, started: Instant::now(), thread })
    }

    /// Where the run loop sends its events.
    pub fn sender(&self) -> Sender {
        self.thread.sender.clone()
    }

    /// Adds a result that has no event and no result line, such as that of an excluded test.
    pub fn record(&self, result: TestResult) {
        self.thread.sender.push(Message::Record(result));
    }

    /// Ends the progress display, so that later messages start on a line of their own.
    pub fn end_progress(&self) {
        self.thread.sender.push(Message::EndProgress);
    }

    /// Waits for the queued events, lets `amend` add to the run, prints the summary and writes the files.
    /// A file that cannot be written is a `diag` error.
    /// Of the logs in the returned run, rely only on those of failures, which are excerpts if there were many.
    pub fn finish_with(mut self, amend: impl FnOnce(&mut Run)) -> Run {
        let elapsed = self.started.elapsed();
        let (mut sinks, Collector { results, logs }) = match self.thread.join() {
            Some(Ok(state)) => state,
            Some(Err(panic)) => std::panic::resume_unwind(panic),
            None => unreachable!("only this call and the drop join the thread"),
        };
        let mut run = Run { info: self.info, elapsed, results };
        amend(&mut run);
        sinks.iter_mut().for_each(|sink| sink.finish(&run, &logs));
        run
    }
}

/// The program is named as the user named it, since it need not be on `PATH`.
fn command(options: &Options) -> Option<Command> {
    if options.arguments.is_empty() {
        return None;
    }
    let program = std::env::args_os().next()?.into_string().ok()?;
    let folder = std::env::current_dir().ok()?.to_string_lossy().into_owned();
    Some(Command { job: None, folder, words: [&[program], &options.arguments[..]].concat() })
}

/// Reports a run that is already over, such as a merged one: the logs that were asked for, the summary and the files.
pub fn conclude(options: &Options, run: &Run) {
    diag::route(print_diagnostic);
    for mut sink in sinks(options, Terminal::replay(options, run)) {
        sink.finish(run, &Logs::default());
    }
}

/// ctest's `-Q` and `-O`: from now on, prints nothing but errors if `is_silent`, and copies all text to `file`.
pub fn redirect(is_silent: bool, file: Option<&std::path::Path>) -> anyhow::Result<()> {
    let create = |path| make_folder_for(path).and_then(|()| std::fs::File::create(path));
    let copy = file.map(|path| create(path).with_context(|| format!("cannot write the log {}", path.display())));
    console::redirect(is_silent, copy.transpose()?);
    diag::route(print_diagnostic);
    Ok(())
}

/// The queue of the run that is going on, if there is one.
static CURRENT_RUN: Mutex<Option<Sender>> = Mutex::new(None);

fn print_diagnostic(text: &str) {
    let sender = CURRENT_RUN.lock().clone();
    if !sender.is_some_and(|sender| sender.push(Message::Diagnostic(text.to_owned()))) {
        console::write_error(text);
    }
}

/// The reporter's thread. Dropping it prints what is still queued.
struct Thread {
    sender: Sender,
    handle: Option<JoinHandle<(Sinks, Collector)>>,
}

impl Thread {
    fn start(sinks: Sinks, collector: Collector, is_live: bool) -> anyhow::Result<Thread> {
        let (mut sender, receiver) = queue::channel(sinks.iter().any(|sink| sink.wants_progress()));
        sender.backlog = is_live.then(|| Arc::new(Backlog::new()));
        let backlog = sender.backlog.clone();
        let work = move || feed(receiver, sinks, collector, backlog.as_deref());
        let handle = thread::Builder::new().name("reporter".into()).spawn(work);
        let handle = handle.context("cannot start the thread that prints results")?;
        *CURRENT_RUN.lock() = Some(sender.clone());
        diag::route(print_diagnostic);
        Ok(Thread { sender, handle: Some(handle) })
    }

    fn join(&mut self) -> Option<thread::Result<(Sinks, Collector)>> {
        self.sender.close();
        self.handle.take().map(JoinHandle::join)
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        self.join();
    }
}

/// Hands each message to the sinks and then to the collector, until the queue is closed.
fn feed(
    mut receiver: Receiver,
    mut sinks: Sinks,
    mut collector: Collector,
    backlog: Option<&Backlog>,
) -> (Sinks, Collector) {
    let mut batch = Vec::new();
    loop {
        let timeout = sinks.iter_mut().filter_map(|sink| sink.refresh()).min();
        if !receiver.receive(&mut batch, timeout) {
            break;
        }
        for message in batch.drain(..) {
            match message {
                Message::Event(event, sent) => {
                    sinks.iter_mut().for_each(|sink| sink.event(&event, sent));
                    collector.take(event);
                }
                Message::Record(result) => collector.add(result),
                Message::Diagnostic(text) => console::write_error(&text),
                Message::Live(part) => backlog.iter().for_each(|backlog| backlog.print(part)),
                Message::EndProgress => sinks.iter_mut().for_each(|sink| sink.end_progress()),
            }
        }
    }
    sinks.iter_mut().for_each(|sink| sink.end_progress());
    collector.place_outside_failures();
    (sinks, collector)
}
