//! Cuts a stream that arrives in chunks into lines, in bounded memory.

/// A longer line is handed over in pieces.
const LONGEST_LINE: usize = 1 << 20;

/// The end of a long line is held back, so that a framework's mark at its end is never cut in two.
const HELD_BACK: usize = 64 << 10;

#[derive(Default)]
pub struct Lines {
    unfinished: Vec<u8>,
}

impl Lines {
    /// Calls `each` with every line that `chunk` completes, including its line ending.
    pub fn push(&mut self, mut chunk: &[u8], mut each: impl FnMut(&[u8])) {
        while let Some(end) = memchr::memchr(b'\n', chunk) {
            let (line, rest) = chunk.split_at(end + 1);
            if self.unfinished.is_empty() {
                each(line);
            } else {
                self.unfinished.extend_from_slice(line);
                each(&self.unfinished);
                self.unfinished.clear();
            }
            chunk = rest;
        }
        self.unfinished.extend_from_slice(chunk);
        if self.unfinished.len() > LONGEST_LINE {
            let piece = self.unfinished.len() - HELD_BACK;
            each(&self.unfinished[..piece]);
            self.unfinished.drain(..piece);
        }
    }

    /// What follows the last line ending.
    pub fn take_rest(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.unfinished)
    }
}
