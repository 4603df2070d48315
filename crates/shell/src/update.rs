//! `--update-tests`: a failing `diff` overwrites its expected file with the actual one.

use super::stage::Stage;
use super::tools::{Tool, split_file};
use rlit_os::{self as os, real_path};
use std::path::{Path, PathBuf};
use std::{fs, io};

pub struct Updater {
    test: PathBuf,
    /// The folders that `split-file` has filled from the test's own file.
    split_into: Vec<PathBuf>,
    has_updated: bool,
}

impl Updater {
    pub fn new(test: PathBuf) -> Updater {
        Updater { test: real_path(&test), split_into: Vec::new(), has_updated: false }
    }

    pub fn has_updated(&self) -> bool {
        self.has_updated
    }

    /// Looks at a command that has run, and says what it did about it.
    pub fn observe(&mut self, stage: &Stage<'_>, status: i32, cwd: &Path) -> Option<String> {
        let is_operand = |arg: &&std::ffi::OsString| !arg.as_encoded_bytes().starts_with(b"-");
        let operands: Vec<_> = stage.argv.iter().skip(1).filter(is_operand).map(|it| cwd.join(it)).collect();
        let [a, b] = &operands[..] else { return None };
        if stage.is_named(Tool::SplitFile) && real_path(a) == self.test {
            self.split_into.push(real_path(b));
        }
        if status == 0 || stage.call.source.words[0].text != "diff" {
            return None;
        }
        let Some((actual, expected)) = self.roles(a, b) else {
            let (a, b) = (a.display(), b.display());
            return Some(format!("update-diff-test: could not deduce source and target from {a} and {b}"));
        };
        let result = self.copy(actual, expected);
        self.has_updated |= result.is_ok();
        Some(match result {
            Ok(target) => format!("update-diff-test: copied {} to {target}", actual.display()),
            Err(error) => {
                format!("update-diff-test: could not copy {} to {}: {error}", actual.display(), expected.display())
            }
        })
    }

    /// The actual file and the expected one, by the first clue that holds for just one of them.
    fn roles<'a>(&self, a: &'a Path, b: &'a Path) -> Option<(&'a Path, &'a Path)> {
        let source = fs::read(&self.test).unwrap_or_default();
        // What the two paths share says nothing, though a temporary folder may be called `.tmp1234`.
        let shared = a.components().zip(b.components()).take_while(|(a, b)| a == b).count();
        let clues = |path: &Path| {
            let own: PathBuf = path.components().skip(shared).collect();
            let name = own.to_string_lossy();
            [self.part(&source, path).is_some(), name.ends_with(".expected"), !name.contains(".tmp")]
        };
        let (a_is_expected, _) = clues(a).into_iter().zip(clues(b)).find(|(a, b)| a != b)?;
        Some(if a_is_expected { (b, a) } else { (a, b) })
    }

    /// The part of the test that `file` was split from.
    fn part(&self, source: &[u8], file: &Path) -> Option<split_file::Part> {
        let file = real_path(file);
        let is_origin = |part: &split_file::Part| self.split_into.iter().any(|it| real_path(&part.path_in(it)) == file);
        split_file::parts(source).into_iter().find(is_origin)
    }

    /// Returns what was overwritten.
    fn copy(&self, actual: &Path, expected: &Path) -> io::Result<String> {
        let (mut text, source) = (fs::read(actual)?, fs::read(&self.test)?);
        let Some(part) = self.part(&source, expected) else {
            os::write_atomically(expected, |out| out.write_all(&text))?;
            return Ok(expected.display().to_string());
        };
        let (before, after) = (&source[..part.body.start], &source[part.body.end..]);
        // The next separator must stay at the start of its line, and this one must end.
        if !after.is_empty() && !text.is_empty() && !text.ends_with(b"\n") {
            text.push(b'\n');
        }
        let gap: &[u8] = if before.ends_with(b"\n") { b"" } else { b"\n" };
        os::write_atomically(&self.test, |out| out.write_all(&[before, gap, &text, after].concat()))?;
        Ok(format!("slice {} in {}", part.name, self.test.display()))
    }
}
