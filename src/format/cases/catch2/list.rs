//! Lists the cases of a Catch2 program with their tags.

use super::{names, position_of, xml};
use crate::format::cases::listing::{Command, Listing, ListingError};
use memchr::memmem;
use rlit_os::Captured;
use std::ffi::OsString;
use std::time::Duration;

/// Version 3 lists in XML when asked to.
const XML_START: &str = "<MatchingTests";
/// Version 2 lists in text whatever the reporter, under one of these headings.
const HEADINGS: [&[u8]; 2] = [b"Matching test cases:", b"All available test cases:"];

pub fn list(command: &Command, selectors: &[OsString], limit: Option<Duration>) -> Result<Listing, ListingError> {
    // Hidden cases are listed only if a spec matches them.
    let everything = [OsString::from("*")];
    let mut command = command.clone().with(if selectors.is_empty() { &everything } else { selectors });
    match position_of("--order", &command) {
        Some(at) => command.argv[at + 1] = "decl".into(),
        None => command = command.with(["--order", "decl"]),
    }
    let is_whole = |captured: &Captured| match memmem::find(&captured.stdout, XML_START.as_bytes()) {
        Some(_) => captured.status == 0,
        // The status of version 2 is the number of cases.
        None => captured.status >= 0 && text_entries(&captured.stdout).is_some(),
    };
    let flag = "--list-tests";
    let text = command.clone().with([flag, "--reporter", "xml"]).list(flag, limit, is_whole)?;
    let cases = match String::from_utf8_lossy(&text).split_once(XML_START) {
        Some((_, xml)) => xml_cases(xml),
        None => {
            let entries = text_entries(&text).unwrap_or_default();
            let flag = "--list-test-names-only";
            let names = match entries.iter().any(|entry| entry.pieces.len() > 1) {
                true => command.with([flag]).list(flag, limit, |captured| captured.status >= 0)?,
                false => Vec::new(),
            };
            with_exact_names(entries, &names).map_err(ListingError::because)?
        }
    };
    let mut listing = Listing::default();
    for (name, tags) in cases {
        let tags: Vec<&str> = tags.split(['[', ']']).filter(|tag| !tag.is_empty()).collect();
        let is_hiding = |tag: &str| tag == "." || tag == "!hide";
        let hidden = selectors.is_empty() && tags.iter().copied().any(is_hiding);
        listing.push(
            &name,
            tags.into_iter().filter(|tag| !is_hiding(tag)).map(rlit_base::text::shared).collect(),
            hidden,
        );
    }
    Ok(listing)
}

/// The name and the tags of each case.
fn xml_cases(xml: &str) -> Vec<(String, String)> {
    let field = |case, name| xml::content(case, name).unwrap_or_default();
    let of_case = |case| (names::printable(field(case, "Name").as_bytes()), field(case, "Tags").into_owned());
    xml.split("<TestCase>").skip(1).map(of_case).collect()
}

/// A case in the listing of version 2, which wraps long lines.
struct Entry<'a> {
    /// The lines of its name.
    pieces: Vec<&'a [u8]>,
    tags: String,
}

/// `None` if the listing lacks its heading, or has not as many cases as its last line says.
fn text_entries(text: &[u8]) -> Option<Vec<Entry<'_>>> {
    let lines = text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii_end);
    let lines = lines.skip_while(|line| !HEADINGS.iter().any(|heading| line.ends_with(heading))).skip(1);
    let mut entries: Vec<Entry<'_>> = Vec::new();
    for line in lines.filter(|line| !line.is_empty()) {
        let content = line.trim_ascii_start();
        match (line.iter().take_while(|&&byte| byte == b' ').count(), entries.last_mut()) {
            (0, _) if memmem::find(line, b" test case").is_some() => {
                return line.starts_with(format!("{} ", entries.len()).as_bytes()).then_some(entries);
            }
            (2 | 3, _) => entries.push(Entry { pieces: vec![content], tags: String::new() }),
            (6.., Some(Entry { tags, .. })) if content.starts_with(b"[") || !tags.is_empty() => {
                // A line is broken after punctuation if possible, and else at a space, which is dropped.
                tags.extend((tags.ends_with(char::is_alphanumeric) && !content.starts_with(b"[")).then_some(' '));
                tags.push_str(&rlit_base::text::from_bytes(content));
            }
            (4.., Some(entry)) => entry.pieces.push(content),
            _ => {}
        }
    }
    None
}

/// Finds each wrapped name in the list of names alone, which the program may surround with other text.
fn with_exact_names(entries: Vec<Entry<'_>>, mut names: &[u8]) -> Result<Vec<(String, String)>, String> {
    let exact = |Entry { pieces, tags }: Entry<'_>| {
        if let [name] = pieces[..] {
            return Ok((names::printable(name), tags));
        }
        // Wrapping drops blanks, and adds a hyphen where it cuts a word.
        let start = pieces[0].strip_suffix(b"-").unwrap_or(pieces[0]);
        let is_letter = |byte: &u8| *byte != b'-' && !byte.is_ascii_whitespace();
        let whole_from = |from: usize| {
            let mut letters = names.iter().enumerate().skip(from).filter(|(_, byte)| is_letter(byte));
            let mut wanted = pieces.iter().copied().flatten().filter(|byte| is_letter(byte));
            let last = wanted.try_fold(from, |_, want| letters.next().filter(|(_, it)| *it == want).map(|it| it.0))?;
            let end = last + 1 + names[last + 1..].iter().take_while(|byte| b"- ".contains(byte)).count();
            // A name that starts with `#` is listed in quotes.
            names.get(end).is_some_and(|byte| b"\"\r\n".contains(byte)).then_some(from..end)
        };
        let lacks = || format!("--list-test-names-only lacks the case '{}'", names::printable(&pieces.join(&b' ')));
        let found = memmem::find_iter(names, start).find_map(whole_from).ok_or_else(lacks)?;
        let name = names::printable(&names[found.clone()]);
        names = &names[found.end..];
        Ok((name, tags))
    };
    entries.into_iter().map(exact).collect()
}
