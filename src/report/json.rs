//! What the JSON reports share: streaming, and an encoding that any reader gets right.

use serde::{Serialize, Serializer};
use std::io::{self, Write};

/// The version of lit whose formats ours extend, which its readers take as the schema's.
pub const LIT_VERSION: [u32; 3] = [23, 1, 8];

/// An array whose items are made as it is written, so that no report is ever whole in memory.
pub struct Streamed<F>(pub F);

impl<F: Fn() -> I, I: Iterator<Item: Serialize>> Serialize for Streamed<F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0())
    }
}

/// Writes indented JSON in ASCII, as lit does: its readers often open files in the locale's encoding.
pub fn write(out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer_pretty(Escaped::new(out, |byte| !byte.is_ascii()), value)?;
    out.write_all(b"\n")
}

/// Turns chosen characters of serde_json's output into `\u` escapes.
/// They can stand only inside strings, which serde_json writes in pieces of whole characters.
pub struct Escaped<'a, F> {
    out: &'a mut dyn Write,
    starts_special: F,
}

impl<'a, F: Fn(u8) -> bool> Escaped<'a, F> {
    pub fn new(out: &'a mut dyn Write, starts_special: F) -> Self {
        Escaped { out, starts_special }
    }
}

impl<F: Fn(u8) -> bool> Write for Escaped<'_, F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Some(first) = bytes.iter().position(|&byte| (self.starts_special)(byte)) else {
            return self.out.write_all(bytes).map(|()| bytes.len());
        };
        self.out.write_all(&bytes[..first])?;
        for c in String::from_utf8_lossy(&bytes[first..]).chars() {
            let mut utf8 = [0; 4];
            let utf8 = c.encode_utf8(&mut utf8).as_bytes();
            if (self.starts_special)(utf8[0]) {
                for unit in c.encode_utf16(&mut [0; 2]) {
                    write!(self.out, "\\u{unit:04x}")?;
                }
            } else {
                self.out.write_all(utf8)?;
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
