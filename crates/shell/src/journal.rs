//! The file through which the observers of one script report to the process that started the script.
//!
//! Its first line holds the observers' settings. Each later line is an `Observation`, or is empty where the external
//! shell began a new RUN line. It lasts only as long as the script, so the same rlit writes and reads it.

use super::evidence::{self, Findings, Observation};
use super::{Abort, paths, quote};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

/// The name of the tool that starts and watches a command in a script.
pub const OBSERVER: &str = "observe";

/// The file is removed with this value.
pub struct Journal {
    path: PathBuf,
    rlit: PathBuf,
}

impl Journal {
    pub fn create(path: PathBuf, settings: &impl Serialize) -> Result<Journal, Abort> {
        let start = || {
            let _ = fs::remove_file(stop_flag(&path));
            write_line(&File::create(&path)?, settings)?;
            std::env::current_exe()
        };
        let rlit = start().map_err(|error| Abort::broken(format_args!("cannot write {}", path.display()), &error))?;
        Ok(Journal { path, rlit })
    }

    /// The shell command that starts an observer which reports here.
    pub fn observer_command(&self) -> String {
        format!("{} --tool {OBSERVER} {}", word(&self.rlit), word(&self.path))
    }

    /// The shell commands to run before each RUN line. They end the script if an earlier line skipped the test.
    pub fn line_start(&self) -> String {
        format!("if [ -e {} ]; then exit 1; fi; echo >>{}", word(&stop_flag(&self.path)), word(&self.path))
    }

    /// What the script's commands have shown, given the script's `status`.
    pub fn findings(&self, status: i32) -> Result<Findings, Abort> {
        let broken = |error| Abort::broken(format_args!("cannot read {}", self.path.display()), &error);
        let mut commands: Vec<Observation> = Vec::new();
        let mut earlier_lines = 0;
        for line in fs::read_to_string(&self.path).map_err(broken)?.lines().skip(1) {
            match line {
                "" => earlier_lines = commands.len(),
                _ => commands.push(serde_json::from_str(line).map_err(|error| broken(error.into()))?),
            }
        }
        // The script went on after those lines, so it accepted whatever failed in them.
        let (earlier, last) = commands.split_at(earlier_lines);
        let (earlier, mut last) = (evidence::weigh(earlier, false), evidence::weigh(last, status != 0));
        if earlier.skip.is_some() || earlier.fatal.is_some() {
            return Ok(earlier);
        }
        last.carry_over(&earlier);
        Ok(last)
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        let _ = fs::remove_file(stop_flag(&self.path));
        let _ = fs::remove_file(&self.path);
    }
}

pub fn read_settings<T: DeserializeOwned>(path: &Path) -> io::Result<T> {
    let mut line = String::new();
    BufReader::new(File::open(path)?).read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}

pub fn append(path: &Path, command: &Observation) -> io::Result<()> {
    write_line(&File::options().append(true).open(path)?, command)?;
    let findings = evidence::weigh(std::slice::from_ref(command), false);
    if findings.skip.is_some() || findings.fatal.is_some() {
        File::create(stop_flag(path))?;
    }
    Ok(())
}

/// One write, so that the lines of observers that end together do not mix.
fn write_line(mut file: &File, value: &impl Serialize) -> io::Result<()> {
    file.write_all(format!("{}\n", serde_json::to_string(value)?).as_bytes())
}

/// A file whose existence tells the script that the test's verdict is settled.
fn stop_flag(journal: &Path) -> PathBuf {
    paths::with_ending(journal, "-stop")
}

fn word(path: &Path) -> String {
    quote(&path.to_string_lossy()).into_owned()
}
