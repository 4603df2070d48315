//! lit's `cat`.

use super::{Complaint, Context, copy};
use crate::getopt;
use rlit_base::dialect::Dialect;
use std::fs::File;
use std::io::{self, Read, Write};

/// A variable that is set if [`reads_text`] holds. It also reaches a `cat` that has a process of its own.
pub const AS_TEXT: &str = "RLIT_CAT_AS_TEXT";

/// Whether this lit's `cat` turns CRLF and CR into LF, in each file that is valid UTF-8.
pub fn reads_text(dialect: Dialect) -> bool {
    dialect.since(19) && !dialect.since(23)
}

pub fn run(context: &mut Context<'_>) -> Result<i32, Complaint> {
    let parsed = getopt::parse(context.args, "v", Some(("show-nonprinting", 'v')))
        .map_err(|cause| Complaint(1, format!("Unsupported: 'cat':  {cause}")))?;
    let failed = |name: &dyn std::fmt::Display, error: io::Error| Complaint(1, format!("cat: {name}: {error}"));
    // As in lit, `-v` is only for files, and `-` is a file like any other.
    if parsed.operands.is_empty() {
        copy(context.stdin, context.stdout, context.stopped).map_err(|error| failed(&"standard input", error))?;
    }
    let as_text = (context.variable)(AS_TEXT).is_some();
    for name in &parsed.operands {
        let copied =
            context.files.with(name, File::open).and_then(|file| contents(file, as_text)).and_then(|mut file| {
                match parsed.has('v') {
                    true => copy(&mut file, &mut Visible(context.stdout), context.stopped),
                    false => copy(&mut file, context.stdout, context.stopped),
                }
            });
        match copied {
            // A device such as `/dev/zero` has no end but the reader's.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe && name.starts_with("/dev") => {
                break;
            }
            copied => copied.map_err(|error| failed(&name.display(), error))?,
        }
    }
    Ok(0)
}

/// A pipe or a device may never end, so it is never read as text.
fn contents(file: File, as_text: bool) -> io::Result<Box<dyn Read>> {
    let as_text = as_text && file.metadata()?.is_file();
    let mut file = super::as_it_is_now(file)?;
    if !as_text {
        return Ok(Box::new(file));
    }
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    if let Ok(text) = str::from_utf8(&bytes) {
        bytes = rlit_base::text::with_lf_line_ends(text).into_bytes();
    }
    Ok(Box::new(io::Cursor::new(bytes)))
}

/// Writes control characters as `^X`, and bytes above 127 as `M-X`.
struct Visible<'a>(&'a mut dyn Write);

impl Write for Visible<'_> {
    fn write(&mut self, chunk: &[u8]) -> io::Result<usize> {
        let mut shown = Vec::with_capacity(chunk.len());
        for &byte in chunk {
            if !byte.is_ascii() {
                shown.extend(b"M-");
            }
            match byte & 0x7f {
                low if low.is_ascii_control() && !matches!(byte, b'\t' | b'\n') => shown.extend([b'^', low ^ 0x40]),
                low => shown.push(low),
            }
        }
        self.0.write_all(&shown).map(|()| chunk.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
