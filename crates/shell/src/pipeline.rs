//! Runs a pipeline, logs what each stage did, and works out its status.

use super::evidence::{self, BROKEN_PIPE, Observation, Site};
use super::log::Entry;
use super::read::syntax::Simple;
use super::stage::{Program, Stage};
use super::tools::{Tool, filecheck};
use super::watch::Watch;
use super::wiring::{self, Report};
use super::{Abort, Shell};
use rlit_os::{self as os, Excerpt, Stop};

impl Shell {
    pub(super) fn run_stages(&mut self, mut stages: Vec<Stage<'_>>) -> Result<i32, Abort> {
        let has_programs = stages.iter().any(|stage| matches!(stage.program, Program::External(_)));
        if has_programs && std::mem::take(&mut self.wrote_files) {
            os::release_written_files();
        }
        let reports = wiring::run(&mut stages, &self.options, &mut self.log);
        self.wrote_files |= stages.iter().any(|it| it.tool == Some(Tool::SplitFile) || !it.streams.written.is_empty());
        match reports {
            Ok(reports) => self.account(&stages, reports),
            Err((index, error)) => Err(self.blame(stages[index].call.source, stages[index].cannot_start(&error))),
        }
    }

    /// Logs `command` as the cause of a shell error.
    pub(super) fn blame(&mut self, command: &Simple, abort: Abort) -> Abort {
        if let Abort::Error(message) = &abort {
            let mut entry = Entry::new(command, 127);
            entry.stderr = message.clone().into_bytes().into();
            self.log.entry(&entry);
        }
        abort
    }

    /// Logs each stage, and gives the pipeline's status.
    fn account(&mut self, stages: &[Stage<'_>], reports: Vec<Report>) -> Result<i32, Abort> {
        let stop = self.options.tree.stopped();
        let (mut status, mut observations) = (0, Vec::new());
        let is_overseen = stages.iter().any(|stage| stage.search.is_some());
        for (position, (stage, mut report)) in stages.iter().zip(reports).enumerate() {
            if stage.is_endless && report.status == BROKEN_PIPE {
                (report.status, report.stdout) = (0, Excerpt::default());
            }
            if is_overseen {
                observations.push(observe(stage, position, &mut report)?);
            }
            let is_skipped = observations.iter().any(|it: &Observation| it.findings.skip.is_some());
            let entry = Entry {
                command: stage.call.source,
                status: stage.judge(report.status),
                signal: report.status.checked_neg().filter(|signal| *signal > 0),
                timed_out: stop == Some(Stop::TimedOut),
                stdout: report.stdout,
                stderr: report.stderr,
                written: &stage.streams.written,
            };
            self.log.entry(&entry);
            if report.status > 1 && stage.limit_flag.as_ref().is_some_and(|flag| std::fs::remove_file(flag).is_ok()) {
                return Err(Abort::Broken(filecheck::OVER_LIMIT.into()));
            }
            if entry.status != 0 && stage.is_named(Tool::FileCheck) {
                self.failed_check = filecheck::blamed_check(&entry.stderr.text, &self.options.cwd);
            }
            if let Some(updater) = self.updater.as_mut().filter(|_| stop.is_none() && !is_skipped)
                && let Some(remark) = updater.observe(stage, entry.status, &self.options.cwd)
            {
                self.log.remark("note", &remark);
            }
            if entry.status != 0 || !self.options.pipefail {
                status = entry.status;
            }
        }
        self.record(evidence::weigh(&observations, status != 0))?;
        Ok(status)
    }
}

/// What the stage at `position` has shown. It also corrects the report's status for a launcher.
fn observe(stage: &Stage<'_>, position: usize, report: &mut Report) -> Result<Observation, Abort> {
    let Some(search) = &stage.search else {
        // Only whether the command failed matters.
        let site = Site { place: (0, position), ..Site::default() };
        return Ok(Observation { site, status: stage.judge(report.status), ..Observation::default() });
    };
    let status = search.site.own_status(report.status);
    report.status = status;
    let mut watches = std::mem::take(&mut report.watches);
    if stage.output_search().is_some() {
        let files = stage.streams.written.iter();
        watches.extend(files.filter_map(|file| Watch::new(search).feed_file(&file.path, file.start).ok()));
    }
    let inside = stage.journal.as_ref().map(|journal| journal.findings(status)).transpose()?;
    Ok(Observation { site: search.site, status, findings: search.findings(status, watches).around(inside) })
}
