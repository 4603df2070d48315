//! Lists the cases of a Catch2 program with their tags.

use super::xml;
use crate::format::cases::listing::{Command, Listing, ListingError};
use crate::os::Captured;
use std::ffi::OsString;
use std::time::Duration;

/// Version 3 lists in XML when asked to.
const XML_START: &str = "<MatchingTests";
/// Version 2 lists in text whatever the reporter, under one of these headings.
const HEADINGS: [&str; 2] = ["Matching test cases:", "All available test cases:"];

pub fn list(command: &Command, selectors: &[OsString], limit: Option<Duration>) -> Result<Listing, ListingError> {
    // Hidden cases are listed only if a spec matches them.
    let everything = [OsString::from("*")];
    let command =
        command.clone().with(if selectors.is_empty() { &everything } else { selectors }).with(["--order", "decl"]);
    let is_whole = |captured: &Captured| {
        let text = String::from_utf8_lossy(&captured.stdout);
        match text.contains(XML_START) {
            true => captured.status == 0,
            // The status of version 2 is the number of cases.
            false => captured.status >= 0 && text_entries(&text).is_some(),
        }
    };
    let flag = "--list-tests";
    let text = command.clone().with([flag, "--reporter", "xml"]).list(flag, limit, is_whole)?;
    let cases = match text.split_once(XML_START) {
        Some((_, xml)) => xml_cases(xml),
        None => {
            let entries = text_entries(&text).unwrap_or_default();
            let flag = "--list-test-names-only";
            let names = command.with([flag]).list(flag, limit, |captured| captured.status >= 0)?;
            with_exact_names(entries, &names).map_err(ListingError::because)?
        }
    };
    let mut listing = Listing::default();
    for (name, tags) in cases {
        let tags: Vec<&str> = tags.split(['[', ']']).filter(|tag| !tag.is_empty()).collect();
        let is_hiding = |tag: &str| tag == "." || tag == "!hide";
        let hidden = selectors.is_empty() && tags.iter().copied().any(is_hiding);
        listing.push(
            name.trim(),
            tags.into_iter().filter(|tag| !is_hiding(tag)).map(crate::text::shared).collect(),
            hidden,
        );
    }
    Ok(listing)
}

/// The name and the tags of each case.
fn xml_cases(xml: &str) -> Vec<(String, String)> {
    let field = |case, name| xml::content(case, name).unwrap_or_default().into_owned();
    xml.split("<TestCase>").skip(1).map(|case| (field(case, "Name"), field(case, "Tags"))).collect()
}

/// The names and tags in version 2's listing, or `None` if it lacks its heading or its closing count.
/// Long lines are wrapped there, so the names are only approximate.
fn text_entries(text: &str) -> Option<Vec<(String, String)>> {
    let mut lines = text.lines().skip_while(|line| !HEADINGS.iter().any(|heading| line.ends_with(heading))).skip(1);
    let mut entries: Vec<(String, String)> = Vec::new();
    loop {
        let line = lines.next()?;
        match (line.len() - line.trim_start_matches(' ').len(), entries.last_mut()) {
            (0, _) if line.contains(" test case") => return Some(entries),
            (2 | 3, _) => entries.push((line.trim().to_owned(), String::new())),
            (4 | 5, Some((name, _))) => name.push_str(line.trim()),
            (6.., Some((_, tags))) => {
                // A line is broken after punctuation if possible, and else at a space, which is dropped.
                tags.extend((tags.ends_with(char::is_alphanumeric) && !line.trim().starts_with('[')).then_some(' '));
                tags.push_str(line.trim());
            }
            _ => {}
        }
    }
}

/// Replaces each wrapped name with its line in the list of names alone, which the program may surround with other text.
fn with_exact_names(entries: Vec<(String, String)>, names: &str) -> Result<Vec<(String, String)>, String> {
    // Wrapping drops spaces and adds hyphens. A name that starts with `#` is listed in quotes.
    let letters = |text: &str| text.replace([' ', '\t', '-'], "");
    let mut lines = names.lines().map(|line| {
        line.strip_prefix('"').filter(|it| it.starts_with('#')).and_then(|it| it.strip_suffix('"')).unwrap_or(line)
    });
    let exact = |(wrapped, tags): (String, String)| {
        let wanted = letters(&wrapped);
        let name = lines.find(|line| letters(line) == wanted);
        Ok((name.ok_or_else(|| format!("--list-test-names-only lacks the case '{wrapped}'"))?.to_owned(), tags))
    };
    entries.into_iter().map(exact).collect()
}
