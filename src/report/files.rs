//! The report files: which formats there are, and getting each safely onto the disk.

use super::logs::{Logs, Wanted};
use super::sink::Sink;
use super::view::View;
use super::{Options, Run, html, resultdb, results, trace, xunit};
use anyhow::Context;
use rlit_base::diag;
use rlit_os as os;
use std::io;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Json,
    Xunit,
    ResultDb,
    Trace,
    Html,
}

impl Format {
    fn logs(self) -> Wanted {
        match self {
            Format::Json | Format::ResultDb => Wanted::All,
            Format::Xunit | Format::Html => Wanted::Troubled,
            Format::Trace => Wanted::None,
        }
    }

    fn write(self, view: &View<'_>, out: &mut dyn io::Write) -> io::Result<()> {
        match self {
            Format::Json => results::write(view, out),
            Format::Xunit => xunit::write(view, out),
            Format::ResultDb => resultdb::write(view, out),
            Format::Trace => trace::write(view, out),
            Format::Html => html::write(view, out),
        }
    }
}

/// Fails if a report could not be written where it is meant to go. Only the folder of ctest's JUnit file is made.
pub fn check_files(options: &Options) -> anyhow::Result<()> {
    for (_, path) in &options.files {
        check(path).with_context(|| cannot_write(path))?;
    }
    if let Some(path) = &options.ctest.junit {
        make_folder_for(path).and_then(|()| check(path)).with_context(|| cannot_write(path))?;
    }
    Ok(())
}

/// ctest makes the folders of the files that its flags name.
pub fn make_folder_for(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), std::fs::create_dir_all)
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write the report {}", path.display())
}

fn check(path: &Path) -> io::Result<()> {
    match path.metadata() {
        Ok(found) if found.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
        Ok(found) if found.is_file() => std::fs::File::options().append(true).open(path).map(drop),
        // Opening a pipe would wait for its reader, and closing it would send that reader away.
        Ok(_) => Ok(()),
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
        Err(_) => {
            let folder = path.parent().filter(|folder| *folder != Path::new(""));
            let folder = folder.unwrap_or(Path::new("."));
            folder.metadata()?;
            // Only the kind of error is kept: the name of the temporary file would puzzle the user.
            tempfile::tempfile_in(folder).map(drop).map_err(|error| error.kind().into())
        }
    }
}

/// Writes the report files of a run that printed nothing, such as one that could not start.
pub fn write_files(options: &Options, run: &Run) {
    Files::new(options).finish(run, &Logs::default());
}

/// Writes the report files that the user asked for.
pub struct Files {
    options: Options,
}

impl Files {
    pub fn new(options: &Options) -> Files {
        Files { options: options.clone() }
    }
}

impl Sink for Files {
    fn wanted_logs(&self) -> Wanted {
        self.options.files.iter().map(|(format, _)| format.logs()).max().unwrap_or_default()
    }

    fn finish(&mut self, run: &Run, logs: &Logs) {
        let options = &self.options;
        if options.files.is_empty() {
            return;
        }
        let view = View::new(run, logs, options.failures_only);
        for (format, path) in &options.files {
            let path = if options.unique_file_names { unused_name(path) } else { path.clone() };
            if let Err(error) = os::write_atomically(&path, |out| format.write(&view, out)) {
                let message = format_args!("{}: {error}", cannot_write(&path));
                diag::emit(diag::Level::Error, None, message);
            }
        }
    }
}

/// `results.k3v9x0qa.xml` for `results.xml`.
fn unused_name(path: &Path) -> PathBuf {
    loop {
        let mut name = path.file_stem().unwrap_or_default().to_owned();
        name.push(".");
        name.push((0..8).map(|_| fastrand::digit(36)).collect::<String>());
        if let Some(extension) = path.extension() {
            name.push(".");
            name.push(extension);
        }
        let candidate = path.with_file_name(name);
        if !candidate.exists() {
            return candidate;
        }
    }
}
