//! Runs a pipeline, logs what each stage did, and works out its status.

use super::log::Entry;
use super::skip::{self, Watch};
use super::stage::{Program, Stage};
use super::tools::{self, Tool};
use super::wiring::{self, Report};
use super::{Abort, Shell};
use crate::os::{self, Excerpt, Stop};

const BROKEN_PIPE: i32 = -13;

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

    /// Logs each stage, and gives the pipeline's status.
    fn account(&mut self, stages: &[Stage<'_>], reports: Vec<Report>) -> Result<i32, Abort> {
        let stop = self.options.tree.stopped();
        let (mut status, mut skip) = (0, None);
        for (stage, mut report) in stages.iter().zip(reports) {
            if stage.is_endless && report.status == BROKEN_PIPE {
                (report.status, report.stdout) = (0, Excerpt::default());
            }
            let asked = stage.call.under_run && report.status == skip::STATUS;
            if stage.is_watched(&self.options.skip_patterns) && (asked || self.options.skip_patterns.is_some()) {
                let read = |file| Watch::new(self.options.skip_patterns.clone()).read(file).ok();
                report.seen.extend(stage.streams.written.iter().filter_map(read));
                skip = skip.or(skip::reason(&report.seen, asked));
            }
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
            if entry.status != 0 && stage.is_named(Tool::FileCheck) {
                self.failed_check = tools::blamed_check(&entry.stderr.text, &self.options.cwd);
            }
            if let Some(updater) = self.updater.as_mut().filter(|_| stop.is_none() && skip.is_none())
                && let Some(remark) = updater.observe(stage, entry.status, &self.options.cwd)
            {
                self.log.remark("note", &remark);
            }
            if entry.status != 0 || !self.options.pipefail {
                status = entry.status;
            }
        }
        skip.map_or(Ok(status), |message| Err(Abort::Skipped(message)))
    }
}
