//! Reads what a program prints for a reason to skip its test.

use super::redirect::Written;
use regex::bytes::{Regex, RegexSet};
use std::io::{self, Seek, SeekFrom, Write};
use std::sync::{Arc, LazyLock};

/// The exit status with which a program under `%{run}` skips its test.
pub const STATUS: i32 = 77;

/// A line that is longer than this is searched in pieces.
const LONGEST_LINE: usize = 1 << 16;

/// How much of a line becomes the reason.
const LONGEST_MESSAGE: usize = 300;

/// A line that quotes the test instead of reporting anything: a compiler's excerpt of the source,
/// or the external shell's trace.
static QUOTATION: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?-u)^ *\d+ \| |^\++ |# (RUN: at line \d+|preamble command line)$|^RUN: at line \d+: ";
    Regex::new(pattern).expect("the pattern is valid")
});

/// The head of a diagnostic, after which FileCheck and compilers repeat a line of the test.
static DIAGNOSTIC: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u):\d+:\d+: (error|warning|note|remark): ").expect("the pattern is valid"));

/// What was seen in one stream.
#[derive(Default)]
pub struct Seen {
    /// The first line that a skip pattern matched.
    pub matched: Option<String>,
    /// The last line that is neither blank nor a quotation.
    pub last: Option<String>,
}

pub struct Watch {
    patterns: Option<Arc<RegexSet>>,
    /// The line that is still coming.
    pending: Vec<u8>,
    follows_diagnostic: bool,
    seen: Seen,
}

impl Watch {
    pub fn new(patterns: Option<Arc<RegexSet>>) -> Watch {
        Watch { patterns, pending: Vec::new(), follows_diagnostic: false, seen: Seen::default() }
    }

    pub fn feed(&mut self, chunk: &[u8]) {
        let mut pending = std::mem::take(&mut self.pending);
        pending.extend_from_slice(chunk);
        if let Some(last) = memchr::memrchr(b'\n', chunk) {
            let end = pending.len() - chunk.len() + last;
            self.scan(&pending[..end]);
            pending.drain(..=end);
        } else if pending.len() > LONGEST_LINE {
            self.scan(&pending);
            pending.drain(..pending.len() - LONGEST_MESSAGE);
        }
        self.pending = pending;
    }

    /// Takes whole lines, without the last newline.
    fn scan(&mut self, lines: &[u8]) {
        let last = |text: &[u8]| memchr::memrchr(b'\n', text).map_or(0, |at| at + 1);
        let mut from_last = lines.trim_ascii_end().rsplit(|byte| *byte == b'\n');
        if let Some(line) = from_last.find(|it| !it.trim_ascii().is_empty() && !QUOTATION.is_match(it)) {
            self.seen.last = Some(message(line));
        }
        let Some(patterns) = self.patterns.as_ref().filter(|_| self.seen.matched.is_none()) else {
            return;
        };
        let is_diagnostic = |line: &[u8]| line.contains(&b':') && DIAGNOSTIC.is_match(line);
        // The patterns are multi-line, so one search rules out a whole chunk.
        if patterns.is_match(lines) {
            for line in lines.split(|byte| *byte == b'\n') {
                if patterns.is_match(line) && !self.follows_diagnostic && !QUOTATION.is_match(line) {
                    self.seen.matched = Some(message(line));
                    return;
                }
                self.follows_diagnostic = is_diagnostic(line);
            }
        }
        self.follows_diagnostic = is_diagnostic(&lines[last(lines)..]);
    }

    pub fn finish(mut self) -> Seen {
        let pending = std::mem::take(&mut self.pending);
        if !pending.is_empty() {
            self.scan(&pending);
        }
        self.seen
    }

    /// Reads what a command added to a file.
    pub fn read(mut self, written: &Written) -> io::Result<Seen> {
        let mut file = std::fs::File::open(&written.path)?;
        // A leaked process may still be writing.
        let length = file.metadata()?.len().saturating_sub(written.start);
        file.seek(SeekFrom::Start(written.start))?;
        io::copy(&mut io::Read::take(file, length), &mut self)?;
        Ok(self.finish())
    }
}

impl Write for Watch {
    fn write(&mut self, chunk: &[u8]) -> io::Result<usize> {
        self.feed(chunk);
        Ok(chunk.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Passes a stream on to `sink`, and shows it to the watch on the way.
pub struct Tap<W> {
    pub sink: W,
    pub watch: Option<Watch>,
}

impl<W: Write> Write for Tap<W> {
    fn write(&mut self, chunk: &[u8]) -> io::Result<usize> {
        if let Some(watch) = &mut self.watch {
            watch.feed(chunk);
        }
        self.sink.write_all(chunk).map(|()| chunk.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.sink.flush()
    }
}

fn message(line: &[u8]) -> String {
    let line = line.trim_ascii();
    let text = String::from_utf8_lossy(&line[..line.len().min(LONGEST_MESSAGE)]);
    text.replace(char::is_control, " ")
}

/// Why a program's test is skipped, if it is. `asked` says that it exited with `STATUS` under `%{run}`.
pub fn reason(streams: &[Seen], asked: bool) -> Option<String> {
    let matched = streams.iter().find_map(|seen| seen.matched.clone());
    matched.or_else(|| {
        // A runtime's own noise may be the last thing on one of the streams.
        let lines = streams.iter().filter_map(|seen| seen.last.clone());
        let best = lines.min_by_key(|line| !line.to_lowercase().contains("skip"));
        asked.then(|| best.unwrap_or(format!("the program exited with status {STATUS}")))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_is_found_however_the_output_is_split() {
        let patterns = regex::bytes::RegexSetBuilder::new(["no memory$"]).multi_line(true).build();
        let patterns = Arc::new(patterns.unwrap());
        let text = b"a.c:1:2: error: CHECK: not found\n// CHECK: no memory\n  7 | no memory\n+ echo no memory\n\
            no memory left\nhip: no memory\nbye\n\n";
        for size in 1..text.len() {
            let mut watch = Watch::new(Some(patterns.clone()));
            text.chunks(size).for_each(|chunk| watch.feed(chunk));
            let seen = watch.finish();
            assert_eq!(seen.matched.as_deref(), Some("hip: no memory"), "{size}");
            assert_eq!(seen.last.as_deref(), Some("bye"), "{size}");
        }
    }
}
