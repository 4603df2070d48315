//! Shows what a test's programs print while they still run.

use std::io::{self, Write};
use std::sync::Arc;

/// A longer line is shown in pieces.
const LONGEST_LINE: usize = 16 << 10;

/// Takes whole lines, of which the last may lack its ending, and the name of the case that printed them if that is
/// known. It must never wait for a reader, since the test may hold a card.
pub type Audience = Arc<dyn Fn(Option<&str>, &[u8]) + Send + Sync>;

/// Passes one stream on to an [`Audience`], in whole lines. A last line with no ending is passed on by the drop.
pub struct Echo {
    audience: Audience,
    case: Option<String>,
    unfinished: Vec<u8>,
}

impl Echo {
    pub(super) fn new(audience: Audience) -> Echo {
        Echo { audience, case: None, unfinished: Vec::new() }
    }

    pub fn push(&mut self, chunk: &[u8]) {
        // A progress display ends its lines with CR alone. A CR at the very end may still get its LF.
        let searched = chunk.strip_suffix(b"\r").unwrap_or(chunk);
        let (lines, rest) = chunk.split_at(memchr::memrchr2(b'\n', b'\r', searched).map_or(0, |end| end + 1));
        if !lines.is_empty() {
            self.unfinished.extend_from_slice(lines);
            self.end_line();
        }
        self.unfinished.extend_from_slice(rest);
        if self.unfinished.len() > LONGEST_LINE {
            self.end_line();
        }
    }

    /// Says which case of a test program prints from now on.
    pub fn set_case(&mut self, case: &str) {
        self.end_line();
        self.case = Some(case.to_owned());
    }

    fn end_line(&mut self) {
        if !self.unfinished.is_empty() {
            (self.audience)(self.case.as_deref(), &self.unfinished);
            self.unfinished.clear();
        }
    }
}

impl Drop for Echo {
    fn drop(&mut self) {
        self.end_line();
    }
}

impl Write for Echo {
    fn write(&mut self, chunk: &[u8]) -> io::Result<usize> {
        self.push(chunk);
        Ok(chunk.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
