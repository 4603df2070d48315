//! lit's `cat`.

use super::{Complaint, Context, copy};
use crate::shell::getopt;
use std::fs::File;
use std::io::{self, Write};

pub fn run(context: &mut Context<'_>) -> Result<i32, Complaint> {
    let parsed = getopt::parse(context.args, "v", Some(("show-nonprinting", 'v')))
        .map_err(|cause| Complaint(1, format!("Unsupported: 'cat':  {cause}")))?;
    let failed = |name: &dyn std::fmt::Display, error: io::Error| Complaint(1, format!("cat: {name}: {error}"));
    // As in lit, `-v` is only for files, and `-` is a file like any other.
    if parsed.operands.is_empty() {
        copy(context.stdin, context.stdout, context.stopped).map_err(|error| failed(&"standard input", error))?;
    }
    for name in &parsed.operands {
        let copied =
            context.files.with(name, File::open).and_then(super::as_it_is_now).and_then(|mut file| {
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
