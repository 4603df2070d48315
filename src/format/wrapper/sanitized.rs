//! Runs a test or a batch under a sanitizer, and reports each finding with the test or case that it belongs to.
//!
//! The tool reports on a process, not on a case. So the results of a batch are held until its logs have been read. If
//! those have a finding, the batch runs again in parts, until a process has only the one case.

use super::report::{self, Finding, Kind};
use super::{Sanitizer, Wrapper};
use crate::format::{Context, Execution, Observer, Progress, in_one_stage};
use rlit_device::Device;
use rlit_os::{BoundedOutput, Stop, Tree};
use rlit_verdict::{Attempt, Verdict};
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

/// How many parts a batch with a finding is cut into.
const PARTS: usize = 4;
/// How much is read of one process's log. The first finding is near its start.
const MOST_READ: u64 = 4 << 20;
/// How much of the tool's reports a test's log shows.
const MOST_SHOWN: usize = 16 << 10;

pub fn start<'a>(context: Context<'a>, wrapper: &'a Wrapper, sanitizer: Sanitizer) -> Box<dyn Execution + 'a> {
    let tool = Tool { context, wrapper, sanitizer };
    if tool.context.members.len() > 1 {
        return in_one_stage(move |devices, observer| {
            _ = tool.run_part(0..tool.context.members.len(), devices, observer)
        });
    }
    match tool.start(0..1) {
        Ok(single) => Box::new(single),
        Err(error) => in_one_stage(move |_, observer| observer.ended(0, no_folder(&error))),
    }
}

fn no_folder(error: &io::Error) -> Attempt {
    Attempt::new(Verdict::Unresolved, format!("cannot create a folder for the sanitizer's reports: {error}\n"))
}

struct Tool<'a> {
    context: Context<'a>,
    wrapper: &'a Wrapper,
    sanitizer: Sanitizer,
}

impl<'a> Tool<'a> {
    fn start(&self, members: Range<usize>) -> io::Result<Sanitized<'a>> {
        let logs = tempfile::Builder::new().prefix("rlit-sanitizer-").tempdir()?;
        let context = Context {
            members: self.context.members[members.clone()].to_vec(),
            options: self.context.options,
            tree: self.context.tree.clone(),
            recorder: self.context.recorder.clone(),
            wrapper: self.wrapper.sanitizer_words(self.sanitizer, logs.path()),
        };
        let execution = context.first().job.work.start(context);
        Ok(Sanitized {
            execution,
            logs,
            sanitizer: self.sanitizer,
            first: members.start,
            held: Held::default(),
            tree: self.context.tree.clone(),
        })
    }

    fn is_cancelled(&self) -> bool {
        self.context.tree.stopped() == Some(Stop::Cancelled)
    }

    /// Gives the observer the results of these members of a batch. Returns whether they had a finding.
    fn run_part(&self, members: Range<usize>, devices: &[Arc<Device>], observer: &mut dyn Observer) -> bool {
        let mut part = match self.start(members.clone()) {
            Ok(part) => part,
            Err(error) => {
                members.for_each(|member| observer.ended(member, no_folder(&error)));
                return false;
            }
        };
        // Only a new limit clears the timeout of an earlier part.
        self.context.tree.set_time_limit(Some(Duration::from_secs(3600)));
        self.context.tree.set_time_limit(self.context.members[members.start].job.time_limit());
        while part.run_stage(devices, observer) != Progress::Finished {}
        let report = match part.read_report() {
            Some(report) if members.len() > 1 && report.finding.kind != Kind::ToolFailure => report,
            report => {
                part.deliver(report.as_ref(), observer);
                return report.is_some();
            }
        };
        let (size, mut was_traced) = (members.len().div_ceil(PARTS), false);
        for start in members.clone().step_by(size) {
            if self.is_cancelled() {
                return true;
            }
            self.context.tree.end();
            was_traced |= self.run_part(start..members.end.min(start + size), devices, observer);
        }
        if !was_traced && !self.is_cancelled() {
            let paths: Vec<_> = self.context.members[members].iter().map(|it| &*it.instance.test.path).collect();
            let log =
                format!("The finding did not come back when these ran in smaller groups:\n{}\n", paths.join("\n"));
            let mut attempt = Attempt::new(Verdict::Fail, log);
            report.add_to(&mut attempt);
            observer.failed_outside(&format!("{} (and the cases that shared its process)", paths[0]), attempt);
        }
        true
    }
}

/// One execution under the tool.
struct Sanitized<'a> {
    execution: Box<dyn Execution + 'a>,
    logs: tempfile::TempDir,
    sanitizer: Sanitizer,
    /// The position of its first member in the whole batch.
    first: usize,
    held: Held,
    tree: Tree,
}

/// What an execution has reported, until the tool's logs have been read.
#[derive(Default)]
struct Held {
    attempts: Vec<(usize, Attempt)>,
    outside: Vec<(String, Attempt)>,
}

impl Sanitized<'_> {
    fn run_stage(&mut self, devices: &[Arc<Device>], observer: &mut dyn Observer) -> Progress {
        self.execution.advance(devices, &mut Holder { observer, first: self.first, held: &mut self.held })
    }

    fn read_report(&self) -> Option<Report> {
        let mut files: Vec<_> = self.logs.path().read_dir().into_iter().flatten().flatten().collect();
        files.retain(|file| file.path().extension().is_some_and(|extension| extension == "log"));
        files.sort_by_cached_key(|file| file.metadata().and_then(|metadata| metadata.modified()).ok());
        let read = |file: &std::fs::DirEntry| {
            let mut bytes = Vec::new();
            match std::fs::File::open(file.path()).and_then(|log| log.take(MOST_READ).read_to_end(&mut bytes)) {
                Ok(_) => String::from_utf8_lossy(&bytes).into_owned(),
                Err(error) => format!("========= Error: cannot read {}: {error}\n", file.path().display()),
            }
        };
        let in_logs = files.iter().map(read).filter_map(|text| Some((report::first_finding(&text)?, text)));
        let in_logs = in_logs.min_by_key(|(finding, _)| finding.kind);
        let in_output = || {
            let attempts = self.held.attempts.iter().map(|it| &it.1).chain(self.held.outside.iter().map(|it| &it.1));
            let outputs = attempts.map(|attempt| String::from_utf8_lossy(&attempt.output));
            // The internal shell's log puts a margin before each line of output.
            let mut texts = outputs.filter(|output| report::is_in_output(output)).map(|it| it.replace("\n# | ", "\n"));
            texts.find_map(|text| Some((report::first_finding(&text)?, String::new())))
        };
        let reported = in_logs.or_else(|| files.is_empty().then(in_output).flatten());
        let unfinished =
            self.unfinished().map(|finding| (finding, reported.clone().map(|it| it.1).unwrap_or_default()));
        let (finding, text) = reported.into_iter().chain(unfinished).min_by_key(|(finding, _)| finding.kind)?;
        Some(Report { sanitizer: self.sanitizer, finding, text })
    }

    /// What the statuses that the scripts around the tool have saved say against it.
    fn unfinished(&self) -> Option<Finding> {
        let has_timeout = self.held.attempts.iter().any(|(_, attempt)| *attempt.verdict() == Verdict::Timeout);
        let was_killed_by_rlit = has_timeout || self.tree.stopped().is_some();
        let status = |path: &Path| std::fs::read_to_string(path).ok()?.trim().parse().ok();
        let Ok(files) = self.logs.path().read_dir() else { return report::finding_in_statuses(None, None) };
        let files =
            files.flatten().map(|file| file.path()).filter(|path| path.extension().is_some_and(|it| it == "tool"));
        let statuses = files.map(|path| (status(&path), status(&path.with_extension("status"))));
        statuses
            .filter(|(tool, program)| !was_killed_by_rlit || (tool.is_some() && program.is_some()))
            .find_map(|(tool, program)| report::finding_in_statuses(tool, program))
    }

    /// Passes on what was held. A report goes with each attempt, and also explains how its process ended.
    fn deliver(&mut self, report: Option<&Report>, observer: &mut dyn Observer) {
        let Held { attempts, outside } = std::mem::take(&mut self.held);
        for (member, mut attempt) in attempts {
            report.inspect(|report| report.add_to(&mut attempt));
            observer.ended(member, attempt);
        }
        for (path, attempt) in outside.into_iter().filter(|_| report.is_none()) {
            observer.failed_outside(&path, attempt);
        }
    }
}

impl Execution for Sanitized<'_> {
    fn advance(&mut self, devices: &[Arc<Device>], observer: &mut dyn Observer) -> Progress {
        let progress = self.run_stage(devices, observer);
        if progress == Progress::Finished {
            self.deliver(self.read_report().as_ref(), observer);
        }
        progress
    }

    fn into_log(self: Box<Self>) -> Vec<u8> {
        self.execution.into_log()
    }
}

struct Holder<'h> {
    observer: &'h mut dyn Observer,
    first: usize,
    held: &'h mut Held,
}

impl Observer for Holder<'_> {
    fn began(&mut self, member: usize) {
        self.observer.began(self.first + member);
    }

    fn ended(&mut self, member: usize, attempt: Attempt) {
        self.held.attempts.push((self.first + member, attempt));
    }

    fn failed_outside(&mut self, path: &str, attempt: Attempt) {
        self.held.outside.push((path.to_owned(), attempt));
    }
}

/// A finding, with the log of the process that had it.
struct Report {
    sanitizer: Sanitizer,
    finding: Finding,
    text: String,
}

impl Report {
    fn add_to(&self, attempt: &mut Attempt) {
        let (tool, Finding { heading, at, kind }) = (self.sanitizer.name(), &self.finding);
        if *kind == Kind::ProcessDied && attempt.verdict().is_failure() {
            return;
        }
        let is_unchecked = matches!(kind, Kind::ToolFailure | Kind::Unfinished | Kind::ProcessDied);
        let unproven = is_unchecked.then(|| format!("{tool} could not check the program: {heading}"));
        let mut shown = BoundedOutput::new(MOST_SHOWN, None);
        shown.push(self.text.as_bytes());
        attempt.output.push(b'\n');
        attempt.output.extend(shown.finish().text);
        let remark = match (&unproven, at) {
            (Some(why), _) => format!("error: {why}\n"),
            (None, Some(at)) => format!("{at}: error: {tool}: {heading}\n"),
            (None, None) => format!("error: {tool}: {heading}\nnote: build with -lineinfo to get the file and line\n"),
        };
        attempt.output.extend(remark.bytes());
        let extra = attempt.extra_mut();
        extra.checker_found_errors |= !is_unchecked;
        extra.unproven = unproven.map(Into::into).or(extra.unproven.take());
        extra.failed_at = at.clone().or(extra.failed_at.take());
        // What the program said of its device came of the finding, and is no ground for an excuse.
        extra.symptoms = Default::default();
        // The shards of lit's GoogleTest format stand in the reports as their cases, which would hide the failure.
        extra.replaced = false;
    }
}
