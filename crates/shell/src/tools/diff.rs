//! lit's `diff`: context format unless told otherwise, and status 1 for every kind of trouble.

use super::{Complaint, Context};
use crate::{getopt, paths, read};
use similar::{Algorithm, DiffOp, DiffTag};
use std::borrow::Cow;
use std::collections::BTreeSet;
use std::io::{self, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// After this long the listing of differences stops being minimal. The verdict never depends on it.
const PATIENCE: Duration = Duration::from_secs(1);

struct Settings {
    unified: bool,
    context_lines: usize,
    /// What stands between the words of a line when white space is ignored.
    blank: Option<&'static str>,
    strips_cr: bool,
    /// Lines that begin with a match are left out.
    ignored: Option<fancy_regex::Regex>,
}

pub fn run(context: &mut Context<'_>) -> Result<i32, Complaint> {
    let refuse = |message: String| Complaint(1, message);
    let parsed = getopt::parse(context.args, "wbuI:U:r", Some(("strip-trailing-cr", '\r')))
        .map_err(|cause| refuse(format!("Unsupported: 'diff': {cause}")))?;
    let lines = parsed.value('U').unwrap_or("3");
    let ignored = parsed.value('I').map(rlit_base::pyregex::compile);
    let settings = Settings {
        unified: parsed.has('u') || parsed.has('U'),
        context_lines: lines.parse::<u32>().map_err(|_| refuse(format!("Error: invalid '-U' argument: {lines}")))?
            as usize,
        blank: parsed.has('w').then_some("").or(parsed.has('b').then_some(" ")),
        strips_cr: parsed.has('\r'),
        ignored: ignored.transpose().map_err(|cause| refuse(format!("Error: invalid '-I' argument: {cause}")))?,
    };
    let [old, new] = &parsed.operands[..] else {
        return Err(refuse("Error: missing or extra operand".into()));
    };
    let is_stdin = |name: &Path| name.as_os_str() == "-";
    if parsed.has('r') && (is_stdin(old) || is_stdin(new)) {
        return Err(refuse("Error: cannot recursively compare '-'".into()));
    }
    let cwd = std::path::absolute(context.files.cwd.join(".")).unwrap_or_default();
    let names = [old, new].map(|name| if is_stdin(name) { name.to_owned() } else { paths::operand(name, &cwd) });
    let compare = if parsed.has('r') { Settings::compare_trees } else { Settings::compare_files };
    let differ = compare(&settings, &names, context);
    differ.map(i32::from).map_err(|error| refuse(format!("Error: 'diff' command failed, {error}")))
}

fn naming(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

impl Settings {
    fn compare_trees(&self, paths: &[PathBuf; 2], context: &mut Context<'_>) -> io::Result<bool> {
        let [old, new] = paths;
        match (old.is_dir(), new.is_dir()) {
            (false, false) => return self.compare_files(paths, context),
            (true, true) => {}
            _ => {
                let kind = |path: &Path| match path.metadata().map_err(naming(path))? {
                    found if found.is_dir() => io::Result::Ok("directory"),
                    found if found.len() == 0 => Ok("regular empty file"),
                    _ => Ok("regular file"),
                };
                let (a, b) = (kind(old)?, kind(new)?);
                writeln!(context.stdout, "File {} is a {a} while file {} is a {b}", old.display(), new.display())?;
                return Ok(true);
            }
        }
        let list = |folder: &Path| -> io::Result<BTreeSet<_>> {
            let entries = context.files.with(folder, std::fs::read_dir).map_err(naming(folder))?;
            entries.map(|entry| Ok(entry?.file_name())).collect()
        };
        let (in_old, in_new) = (list(old)?, list(new)?);
        let mut differ = false;
        for name in in_old.union(&in_new) {
            if in_old.contains(name) && in_new.contains(name) {
                differ |= self.compare_trees(&[old.join(name), new.join(name)], context)?;
            } else {
                let folder = if in_old.contains(name) { old } else { new };
                writeln!(context.stdout, "Only in {}: {}", folder.display(), name.display())?;
                differ = true;
            }
        }
        Ok(differ)
    }

    fn compare_files(&self, paths: &[PathBuf; 2], context: &mut Context<'_>) -> io::Result<bool> {
        let old = context.read(&paths[0]).map_err(naming(&paths[0]))?;
        let new = context.read(&paths[1]).map_err(naming(&paths[1]))?;
        if old == new {
            return Ok(false);
        }
        let texts = str::from_utf8(&old).ok().zip(str::from_utf8(&new).ok());
        let (old, new) = match texts {
            Some((old, new)) => (self.text_lines(old), self.text_lines(new)),
            // The options that loosen the comparison are only for text.
            None => (binary_lines(&old), binary_lines(&new)),
        };
        if texts.is_some() && old == new {
            return Ok(false);
        }
        let changes =
            similar::capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(Instant::now() + PATIENCE));
        let unified = self.unified || texts.is_none();
        let mut out = io::BufWriter::new(&mut *context.stdout);
        let (a, b) = if unified { ("---", "+++") } else { ("***", "---") };
        writeln!(out, "{a} {}\n{b} {}", paths[0].display(), paths[1].display())?;
        for changes in similar::group_diff_ops(changes, self.context_lines) {
            let hunk = Hunk { changes: &changes, lines: [&old, &new] };
            if unified { hunk.write_unified(&mut out) } else { hunk.write_context(&mut out) }?;
        }
        out.flush().map(|()| true)
    }

    fn text_lines<'a>(&self, text: &'a str) -> Vec<Cow<'a, str>> {
        let is_ignored = |line: &str| {
            self.ignored.as_ref().is_some_and(|it| matches!(it.find(line), Ok(Some(found)) if found.start() == 0))
        };
        let simplify = |line: &'a str| match (self.blank, line.strip_suffix("\r\n")) {
            (Some(blank), _) => {
                let words: Vec<_> = line.split(read::is_space).filter(|word| !word.is_empty()).collect();
                Cow::Owned(words.join(blank) + "\n")
            }
            (None, Some(rest)) if self.strips_cr => Cow::Owned(format!("{rest}\n")),
            _ => Cow::Borrowed(line),
        };
        text.split_inclusive('\n').filter(|line| !is_ignored(line)).map(simplify).collect()
    }
}

/// Lines with `\xNN` for each byte that is not UTF-8.
fn binary_lines(bytes: &[u8]) -> Vec<Cow<'_, str>> {
    let show = |chunk: std::str::Utf8Chunk<'_>| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii());
    let lines = bytes.split_inclusive(|byte| *byte == b'\n');
    lines.map(|line| Cow::Owned(line.utf8_chunks().map(show).collect())).collect()
}

/// Changes that lie close together, with the lines around them. Side 0 is the old file.
struct Hunk<'a> {
    changes: &'a [DiffOp],
    lines: [&'a [Cow<'a, str>]; 2],
}

fn range(change: &DiffOp, side: usize) -> Range<usize> {
    if side == 0 { change.old_range() } else { change.new_range() }
}

impl Hunk<'_> {
    /// The lines of one side as a header names them: by their count in the unified format, else by the last.
    fn span(&self, side: usize, unified: bool) -> String {
        let start = self.changes.first().map_or(0, |change| range(change, side).start);
        let count: usize = self.changes.iter().map(|change| range(change, side).len()).sum();
        match (count, unified) {
            (0, true) => format!("{start},0"),
            (0 | 1, _) => (start + count).to_string(),
            (_, true) => format!("{},{count}", start + 1),
            (_, false) => format!("{},{}", start + 1, start + count),
        }
    }

    fn write_lines(&self, out: &mut dyn Write, mark: &str, change: &DiffOp, side: usize) -> io::Result<()> {
        self.lines[side][range(change, side)].iter().try_for_each(|line| write!(out, "{mark}{line}"))
    }

    fn write_unified(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "@@ -{} +{} @@", self.span(0, true), self.span(1, true))?;
        self.changes.iter().try_for_each(|change| match change.tag() {
            DiffTag::Equal => self.write_lines(out, " ", change, 0),
            _ => self.write_lines(out, "-", change, 0).and_then(|()| self.write_lines(out, "+", change, 1)),
        })
    }

    fn write_context(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "***************")?;
        for (side, rule, own) in [(0, "***", "- "), (1, "---", "+ ")] {
            writeln!(out, "{rule} {} {rule}{}", self.span(side, false), &rule[..1])?;
            let shows = |change: &DiffOp| change.tag() != DiffTag::Equal && !range(change, side).is_empty();
            if !self.changes.iter().any(shows) {
                continue;
            }
            for change in self.changes {
                let mark = match change.tag() {
                    DiffTag::Equal => "  ",
                    DiffTag::Replace => "! ",
                    DiffTag::Delete | DiffTag::Insert => own,
                };
                self.write_lines(out, mark, change, side)?;
            }
        }
        Ok(())
    }
}
