//! Connects the stages of a pipeline and runs them.
//!
//! Programs are spawned and watched by one pump on the test's own thread, which also runs a built-in tool
//! at the end of the pipeline. A thread is started only for what must act in the middle of a stream:
//! an earlier tool, the program `not`, and the watch on a program whose output goes into a pipe.

use super::Options;
use super::log::Log;
use super::redirect::Route;
use super::stage::{Program, Stage};
use super::tools;
use super::watch::{Tap, Watch};
use rlit_os::{self as os, BoundedOutput, Excerpt, Member, Outlet, Pump, Tree, Unread};
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::sync::Arc;
use std::thread::{self, Scope, ScopedJoinHandle};
use std::time::Duration;

/// As in lit, a program may go on printing after its reader has ended. Unlike in lit, not for ever.
const UNREAD_ALLOWANCE: u64 = 16 << 30;

/// What the next stage reads, unless it has a file.
enum Feed {
    Bytes(Vec<u8>),
    Pipe(File),
}

/// What became of one stage.
#[derive(Default)]
pub struct Report {
    /// The program's own.
    pub status: i32,
    pub stdout: Excerpt,
    pub stderr: Excerpt,
    pub watches: Vec<Watch>,
}

/// What a thread brings back.
enum ThreadResult {
    Status(io::Result<i32>),
    Watched(io::Result<Option<Box<Watch>>>),
}

#[derive(Clone, Copy)]
enum Stream {
    Out,
    Err,
}

struct Wiring<'scope, 'env> {
    scope: &'scope Scope<'scope, 'env>,
    tree: &'env Tree,
    log: &'env mut Log,
    pump: Pump<'env, Tap<BoundedOutput>>,
    /// Whose each of the pump's outlets is.
    outlets: Vec<(usize, Stream)>,
    programs: Vec<(usize, Member)>,
    threads: Vec<(usize, ScopedJoinHandle<'scope, ThreadResult>)>,
    reports: Vec<Report>,
}

/// A stage's files, taken from it so that they close as soon as it has started.
struct Ends {
    stdin: Option<File>,
    stdout: Route,
    stderr: Route,
}

type Failure = (usize, io::Error);

/// Runs the stages to their end. A failure is that of rlit to run the stage at that position.
pub fn run(stages: &mut [Stage<'_>], options: &Options, log: &mut Log) -> Result<Vec<Report>, Failure> {
    let take_ends = |stage: &mut Stage<'_>| Ends {
        stdin: stage.streams.stdin.take(),
        stdout: std::mem::replace(&mut stage.streams.stdout, Route::Onward),
        stderr: std::mem::replace(&mut stage.streams.stderr, Route::Log),
    };
    let ends = stages.iter_mut().map(take_ends).collect();
    let stages = &*stages;
    thread::scope(|scope| {
        let wiring = Wiring {
            scope,
            tree: &options.tree,
            log,
            pump: Pump::new(&options.tree),
            outlets: Vec::new(),
            programs: Vec::new(),
            threads: Vec::new(),
            reports: stages.iter().map(|_| Report::default()).collect(),
        };
        wiring.run(stages, ends)
    })
}

impl<'scope, 'env> Wiring<'scope, 'env> {
    fn run(mut self, stages: &'env [Stage<'env>], ends: Vec<Ends>) -> Result<Vec<Report>, Failure> {
        let members: Vec<_> = stages.iter().map(|_| self.pump.member()).collect();
        let mut feed = Feed::Bytes(Vec::new());
        for (index, (stage, ends)) in stages.iter().zip(ends).enumerate() {
            let next = members.get(index + 1).copied();
            let hands_over = stage.is_quick && stages.get(index + 1).is_some_and(Stage::is_inside);
            let started = if stage.is_inside() && (next.is_none() || hands_over) {
                self.run_here(index, stage, ends, feed, hands_over)
            } else {
                self.start(index, stage, ends, feed, members[index], next)
            };
            match started {
                Ok(onward) => feed = onward,
                Err(error) => {
                    if self.tree.stopped().is_none() {
                        self.tree.end();
                    }
                    return self.finish(Some((index, error)));
                }
            }
        }
        self.finish(None)
    }

    fn finish(mut self, failure: Option<Failure>) -> Result<Vec<Report>, Failure> {
        self.pump.run();
        for (index, member) in self.programs {
            self.reports[index].status = self.pump.status(member);
        }
        for ((index, stream), tap) in self.outlets.into_iter().zip(self.pump.into_sinks()) {
            let (report, excerpt) = (&mut self.reports[index], tap.sink.finish());
            report.watches.extend(tap.watch);
            match stream {
                _ if excerpt.text.is_empty() => {}
                Stream::Out => report.stdout = excerpt,
                Stream::Err => report.stderr = excerpt,
            }
        }
        let mut failures = Vec::from_iter(failure);
        for (index, thread) in self.threads {
            match thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)) {
                ThreadResult::Status(Ok(status)) => self.reports[index].status = status,
                ThreadResult::Watched(Ok(watch)) => self.reports[index].watches.extend(watch.map(|boxed| *boxed)),
                ThreadResult::Status(Err(error)) | ThreadResult::Watched(Err(error)) => failures.push((index, error)),
            }
        }
        if self.tree.stopped().is_none() {
            return failures.into_iter().next().map_or(Ok(self.reports), Err);
        }
        // The output so far is wanted all the more.
        for (index, _) in failures {
            self.reports[index].status = os::KILLED;
        }
        Ok(self.reports)
    }

    /// Runs a tool on this thread. What it prints goes into the log, or with `hands_over` into memory.
    fn run_here(
        &mut self,
        index: usize,
        stage: &Stage<'_>,
        ends: Ends,
        feed: Feed,
        hands_over: bool,
    ) -> io::Result<Feed> {
        let (mut bytes, mut stdout, mut stderr) = (Vec::new(), self.log.block("stdout"), self.log.block("stderr"));
        let onward: &mut dyn Write = if hands_over { &mut bytes } else { &mut stdout };
        let status = run_tool(stage, ends, feed, &mut self.pump, onward, &mut stderr, self.tree);
        let report = &mut self.reports[index];
        (report.stdout, report.stderr) = (stdout.finish(), stderr.finish());
        self.log.echo(&[&report.stdout.text, &report.stderr.text]);
        report.status = status?;
        Ok(Feed::Bytes(bytes))
    }

    /// Starts a stage as a program or a thread, and gives what the `next` one reads.
    fn start(
        &mut self,
        index: usize,
        stage: &'env Stage<'env>,
        ends: Ends,
        feed: Feed,
        member: Member,
        next: Option<Member>,
    ) -> io::Result<Feed> {
        let goes_onward = matches!(ends.stdout, Route::Onward) || matches!(ends.stderr, Route::Onward);
        let (onward, next_feed) = match next.filter(|_| goes_onward) {
            Some(next) => {
                let (read, write) = self.link(index, stage, member, next)?;
                (write, Feed::Pipe(read))
            }
            None => (self.logged(index, stage, member, Stream::Out, true)?, Feed::Bytes(Vec::new())),
        };
        // lit waits for the end of every stream but this one of a command that is not the last.
        let log = self.logged(index, stage, member, Stream::Err, next.is_none())?;
        let tree = self.tree;
        let Program::External(program) = &stage.program else {
            os::set_nonblocking(&onward, true)?;
            os::set_nonblocking(&log, true)?;
            self.on_thread(index, member, move || {
                let [mut a, mut b, mut c] = [(); 3].map(|()| Pump::<io::Sink>::new(tree));
                ThreadResult::Status(run_tool(
                    stage,
                    ends,
                    feed,
                    &mut a,
                    &mut b.stream(&onward),
                    &mut c.stream(&log),
                    tree,
                ))
            })?;
            return Ok(next_feed);
        };
        let stdin = match (ends.stdin, feed) {
            (Some(file), _) | (None, Feed::Pipe(file)) => file,
            (None, Feed::Bytes(_)) => os::pipe()?.0,
        };
        let (onward, log) = (Arc::new(onward), Arc::new(log));
        let [stdout, stderr] = [ends.stdout, ends.stderr].map(|route| match route {
            Route::Onward => onward.clone(),
            Route::Log => log.clone(),
            Route::File(file) => file,
        });
        if stage.call.wrappers.is_empty() {
            stage.spawn(program, [&stdin, &stdout, &stderr], &mut self.pump, member)?;
            self.programs.push((index, member));
        } else {
            let run = move || ThreadResult::Status(stage.run_under_not(program, [&stdin, &stdout, &stderr], tree));
            self.on_thread(index, member, run)?;
        }
        Ok(next_feed)
    }

    fn on_thread(
        &mut self,
        index: usize,
        member: Member,
        work: impl FnOnce() -> ThreadResult + Send + 'scope,
    ) -> io::Result<()> {
        let running = self.pump.on_thread(member)?;
        let thread = thread::Builder::new().stack_size(8 << 20).spawn_scoped(self.scope, move || {
            let _running = running;
            work()
        })?;
        self.threads.push((index, thread));
        Ok(())
    }

    /// A pipe into the log.
    fn logged(
        &mut self,
        index: usize,
        stage: &Stage<'_>,
        member: Member,
        stream: Stream,
        is_awaited: bool,
    ) -> io::Result<File> {
        let (read, write) = os::pipe()?;
        let sink = self.log.block(match stream {
            Stream::Out => "stdout",
            Stream::Err => "stderr",
        });
        let outlet = Outlet::new(read, member, Tap { sink, watch: stage.output_search().map(Watch::new) });
        let outlet = outlet.with_echo(self.tree.echo());
        self.pump.add(if is_awaited { outlet } else { outlet.with_patience(Duration::ZERO) });
        self.outlets.push((index, stream));
        Ok(write)
    }

    /// A pipe from one stage to the next. If the writer is watched, the data passes through a thread.
    fn link(&mut self, index: usize, stage: &Stage<'_>, writer: Member, reader: Member) -> io::Result<(File, File)> {
        let Some(watch) = stage.output_search().map(Watch::new) else {
            return self.pipe(index, stage, writer, reader);
        };
        let (relay, tree) = (self.pump.member(), self.tree);
        let (input, write) = self.pipe(index, stage, writer, relay)?;
        let (read, output) = self.pipe(index, stage, relay, reader)?;
        os::set_nonblocking(&output, true)?;
        self.on_thread(index, relay, move || {
            let [mut a, mut b] = [(); 2].map(|()| Pump::<io::Sink>::new(tree));
            let mut tap = Tap { sink: b.stream(&output), watch: Some(watch) };
            ThreadResult::Watched(match tools::copy(&mut a.stream(&input), &mut tap, &|| false) {
                Err(error) if error.kind() != io::ErrorKind::BrokenPipe && tree.stopped().is_none() => Err(error),
                _ => Ok(tap.watch.map(Box::new)),
            })
        })?;
        Ok((read, write))
    }

    /// What the reader leaves unread is logged as the writer's output, as in lit.
    fn pipe(&mut self, index: usize, stage: &Stage<'_>, writer: Member, reader: Member) -> io::Result<(File, File)> {
        let (read, write) = os::pipe()?;
        let allowance = if stage.is_endless { 0 } else { UNREAD_ALLOWANCE };
        let tap = Tap { sink: self.log.leftover_block(), watch: None };
        self.pump.add(Outlet::new(read.try_clone()?, writer, tap).after(Unread { reader, allowance }));
        self.outlets.push((index, Stream::Out));
        Ok((read, write))
    }
}

/// Runs a stage that needs no program, with its redirections. `pump` is kept going while it reads.
fn run_tool<S: Write>(
    stage: &Stage<'_>,
    ends: Ends,
    feed: Feed,
    pump: &mut Pump<'_, S>,
    onward: &mut dyn Write,
    log: &mut dyn Write,
    tree: &Tree,
) -> io::Result<i32> {
    let mut stdin: Box<dyn Read> = match (&ends.stdin, &feed) {
        (Some(file), _) => Box::new(tools::as_it_is_now(file)?),
        (None, Feed::Bytes(bytes)) => Box::new(&bytes[..]),
        (None, Feed::Pipe(pipe)) => Box::new(pump.stream(pipe)),
    };
    let mut stdout: Box<dyn Write> = match &ends.stdout {
        Route::File(file) => Box::new(&**file),
        _ => Box::new(&mut *onward),
    };
    let may_be_large = ends.stdin.is_none() && matches!(feed, Feed::Pipe(_));
    if let Route::Log = ends.stderr {
        return stage.run_inside(&mut stdin, may_be_large, &mut stdout, log, tree);
    }
    // It may be bound for the same place as the other stream, so it waits its turn.
    let mut stderr = tempfile::spooled_tempfile(4 << 20);
    let status = stage.run_inside(&mut stdin, may_be_large, &mut stdout, &mut stderr, tree)?;
    drop(stdout);
    stderr.rewind()?;
    match &ends.stderr {
        Route::File(file) => io::copy(&mut stderr, &mut &**file)?,
        _ => io::copy(&mut stderr, onward)?,
    };
    Ok(status)
}
