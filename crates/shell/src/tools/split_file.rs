//! LLVM's `split-file`: writes the parts of a file that follow lines such as `//--- name` into a folder.

use super::{Complaint, Context};
use std::collections::HashSet;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::{fs, io};

const USAGE: &str = "USAGE: split-file [--leading-lines | --no-leading-lines] FILE DIRECTORY

Writes each part of FILE that follows a line '//--- NAME' or '#--- NAME' to DIRECTORY/NAME.
With --leading-lines, each part keeps its line numbers.
";

pub struct Part {
    pub name: String,
    /// The separator's line, counted from 1, and its text.
    line: usize,
    separator: String,
    pub body: Range<usize>,
}

impl Part {
    pub fn path_in(&self, folder: &Path) -> PathBuf {
        folder.join(self.name.trim_start_matches(std::path::is_separator))
    }
}

/// A separator is `--- ` after `//` or after any one character.
pub fn parts(text: &[u8]) -> Vec<Part> {
    let (mut parts, mut end) = (Vec::<Part>::new(), 0);
    for (number, line) in (1..).zip(text.split_inclusive(|byte| *byte == b'\n')) {
        let start = end;
        end += line.len();
        let line = line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(line);
        let after_comment = line.strip_prefix(b"//").or(line.get(1..));
        let Some(name) = after_comment.and_then(|rest| rest.strip_prefix(b"--- ")) else {
            continue;
        };
        if let Some(last) = parts.last_mut() {
            last.body.end = start;
        }
        let [name, separator] = [name, line].map(|bytes| String::from_utf8_lossy(bytes).into_owned());
        parts.push(Part { name, line: number, separator, body: end..text.len() });
    }
    parts
}

fn fatal(cause: impl std::fmt::Display) -> Complaint {
    Complaint(1, format!("split-file: error: {cause}"))
}

pub fn run(context: &mut Context<'_>) -> Result<i32, Complaint> {
    let (mut operands, mut keeps_lines) = (Vec::new(), false);
    let mut args = context.args.iter();
    while let Some(arg) = args.next() {
        match &*arg.to_string_lossy() {
            "--leading-lines" => keeps_lines = true,
            "--no-leading-lines" => {}
            "--help" | "-h" => {
                return context.stdout.write_all(USAGE.as_bytes()).map(|()| 0).map_err(fatal);
            }
            "--" => operands.extend(args.by_ref().map(Path::new)),
            option if option.len() > 1 && option.starts_with('-') => {
                return Err(Complaint(1, format!("split-file: Unknown command line argument '{option}'.")));
            }
            _ => operands.push(Path::new(arg)),
        }
    }
    let (input, folder) = match operands[..] {
        [] => return Err(fatal("input filename is not specified")),
        [input, folder] if !folder.as_os_str().is_empty() => (input, folder),
        [_] | [_, _] => return Err(fatal("output directory is not specified")),
        _ => {
            return Err(Complaint(1, "split-file: Too many positional arguments specified!".into()));
        }
    };
    let about = |path: &Path, error: io::Error| fatal(format_args!("{}: {error}", path.display()));
    let text = context.read(input).map_err(|error| about(input, error))?;
    context.files.with(folder, make_way).map_err(|error| about(folder, error))?;
    let parts = parts(&text);
    check_names(&parts, input)?;
    let has_crlf = memchr::memchr(b'\r', &text).is_some_and(|at| text.get(at + 1) == Some(&b'\n'));
    let newline: &[u8] = if has_crlf { b"\r\n" } else { b"\n" };
    for part in parts {
        let path = part.path_in(folder);
        let content = [&newline.repeat(if keeps_lines { part.line } else { 0 }), &text[part.body]].concat();
        let write = |path: PathBuf| {
            path.parent().map(fs::create_dir_all).transpose()?;
            if fs::metadata(&path).is_ok_and(|found| rlit_os::is_stream(&found)) {
                return Err(io::Error::other("output cannot be a special file"));
            }
            fs::write(path, content)
        };
        context.files.with(&path, write).map_err(|error| about(&path, error))?;
    }
    Ok(0)
}

/// Removes a file that has the folder's name.
fn make_way(folder: PathBuf) -> io::Result<()> {
    match fs::metadata(&folder) {
        Ok(found) if found.is_file() => fs::remove_file(folder),
        Ok(found) if !found.is_dir() => Err(io::Error::other("output cannot be a special file")),
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
        _ => Ok(()),
    }
}

fn check_names(parts: &[Part], input: &Path) -> Result<(), Complaint> {
    if parts.is_empty() {
        return Err(fatal(format_args!("{}: no part separator was found", input.display())));
    }
    let mut names = HashSet::new();
    let fault = |part: &'_ Part| {
        let cause = match part.name.trim_ascii() {
            _ if part.name.is_empty() => "empty part name".into(),
            trimmed if trimmed != part.name => "part name cannot have leading or trailing space".into(),
            _ if !names.insert(part.name.clone()) => {
                format!("'{}' occurs more than once", part.separator)
            }
            _ => return None,
        };
        Some(format!("{}:{}: error: {cause}", input.display(), part.line))
    };
    let faults: Vec<_> = parts.iter().filter_map(fault).collect();
    if faults.is_empty() { Ok(()) } else { Err(Complaint(1, faults.join("\n"))) }
}
