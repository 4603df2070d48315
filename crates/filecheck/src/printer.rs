//! Messages in the form of a compiler's: place, severity, text, the source line and a caret.

use super::source::{Fault, Source};
use std::io::Write;
use std::ops::Range;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Severity {
    Error,
    Remark,
    Note,
}

/// The parameters of a terminal's colour sequence.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Style(&'static str);

impl Style {
    pub const BOLD: Style = Style("1");
    pub const GREY: Style = Style("0;1;30");
    pub const RED: Style = Style("0;1;31");
    pub const GREEN: Style = Style("0;1;32");
    pub const BLUE: Style = Style("0;1;34");
    pub const MAGENTA: Style = Style("0;1;35");
    pub const CYAN: Style = Style("0;1;36");
    pub const ON_CYAN: Style = Style("0;1;46");
}

/// Collects output and writes it in large pieces. A stream that cannot be written does not change the verdict.
pub struct Printer<'a> {
    /// One of the messages was about a limit of rlit's own.
    pub over_limit: bool,
    stream: &'a mut dyn Write,
    buffer: Vec<u8>,
    pub colour: bool,
}

impl<'a> Printer<'a> {
    pub fn new(stream: &'a mut dyn Write, colour: bool) -> Printer<'a> {
        Printer { over_limit: false, stream, buffer: Vec::new(), colour }
    }

    pub fn plain(&mut self, text: impl AsRef<[u8]>) {
        self.buffer.extend_from_slice(text.as_ref());
        if self.buffer.len() > 1 << 16 {
            self.flush();
        }
    }

    pub fn styled(&mut self, style: Style, text: impl AsRef<[u8]>) {
        if self.colour {
            self.plain(format!("\x1b[{}m", style.0));
        }
        self.plain(text);
        if self.colour {
            self.plain("\x1b[0m");
        }
    }

    pub fn fault(&mut self, source: &Source, fault: &Fault<'_>) {
        self.over_limit |= fault.is_limit();
        let at = source.offset(fault.at);
        self.message(source, at..at, Severity::Error, &fault.message);
    }

    /// Points at the start of `range`, and underlines as much of it as lies on that line.
    pub fn message(&mut self, source: &Source, range: Range<usize>, severity: Severity, text: &str) {
        let (before, after) = source.text.split_at(range.start);
        let start = memchr::memrchr2(b'\n', b'\r', before).map_or(0, |end| end + 1);
        let end = range.start + memchr::memchr2(b'\n', b'\r', after).unwrap_or(after.len());
        let (number, column) = (source.line(range.start), range.start - start);
        self.styled(Style::BOLD, format!("{}:{number}:{}: ", source.name, column + 1));
        match severity {
            Severity::Error => self.styled(Style::RED, "error: "),
            Severity::Remark => self.styled(Style::BLUE, "remark: "),
            Severity::Note => self.styled(Style::GREY, "note: "),
        }
        self.styled(Style::BOLD, text);
        self.plain("\n");

        let line = &source.text[start..end];
        self.plain(expand_tabs(line, line));
        self.plain("\n");
        // Under other text the caret could stand in the wrong column.
        if line.is_ascii() {
            let mut marks = vec![b' '; column];
            marks.push(b'^');
            marks.resize(marks.len().max(range.end.min(end) - start), b'~');
            self.styled(Style::GREEN, expand_tabs(&marks, line));
            self.plain("\n");
        }
    }

    fn flush(&mut self) {
        if !self.buffer.is_empty() {
            _ = self.stream.write_all(&self.buffer);
            _ = self.stream.flush();
            self.buffer.clear();
        }
    }
}

impl Drop for Printer<'_> {
    fn drop(&mut self) {
        self.flush();
    }
}

/// Widens each byte of `text` that stands above or below a tab of `line` to the next tab stop.
fn expand_tabs(text: &[u8], line: &[u8]) -> Vec<u8> {
    let mut wide = Vec::with_capacity(text.len());
    for (column, &byte) in text.iter().enumerate() {
        let byte = if byte == b'\t' { b' ' } else { byte };
        wide.push(byte);
        if line.get(column) == Some(&b'\t') {
            wide.resize(wide.len().next_multiple_of(8), byte);
        }
    }
    wide
}
