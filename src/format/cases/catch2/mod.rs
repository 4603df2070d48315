//! Catch2, versions 2 and 3: starting a program for some of its cases.

mod list;
mod reader;
mod xml;

use super::adapter::{Adapter, Mishap, Request, Start};
use super::listing::{CaseId, Command, Listing, ListingError};
use std::ffi::OsString;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

/// Up to this many names are quick to match. Catch2 compares each with every case.
const FEW_NAMES: usize = 100;

struct Catch2 {
    /// The test specs that narrowed the listing.
    selectors: Vec<OsString>,
    /// False if the listing may lack cases that a prefix would match.
    allows_prefixes: AtomicBool,
}

pub(super) fn list(
    command: &Command,
    selectors: &[OsString],
    limit: Option<Duration>,
) -> Result<(Listing, Box<dyn Adapter>), ListingError> {
    let adapter = Catch2 { selectors: selectors.to_vec(), allows_prefixes: AtomicBool::new(selectors.is_empty()) };
    Ok((list::list(command, selectors, limit)?, Box::new(adapter)))
}

/// Escapes what has a meaning in a test spec.
fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for c in text.chars() {
        escaped.extend(matches!(c, '\\' | ',' | '[' | ']' | '"' | '~').then_some('\\'));
        escaped.push(c);
    }
    escaped
}

/// The test spec for the names that start with `text`, or else for the name `text`.
///
/// A star at either end of a spec is a wildcard, and cannot be escaped. One more star takes that role, so that the
/// name's own is matched as it is. A leading `exclude:` would negate the spec, and a leading `-` make it an option.
fn spec(text: &str, is_prefix: bool) -> String {
    let before = if text.starts_with(['*', '-']) || text.starts_with("exclude:") { "*" } else { "" };
    let after = if is_prefix || text.ends_with('*') { "*" } else { "" };
    format!("{before}{}{after}", escape(text))
}

impl Adapter for Catch2 {
    fn arguments_for(&self, listing: &Listing, case: CaseId) -> Vec<String> {
        vec![spec(&listing.case(case).name, false)]
    }

    fn prepare(&self, request: Request<'_>) -> io::Result<Start> {
        let Request { listing, cases, scratch, .. } = request;
        let mut command = request.command.with(["--reporter", "xml", "--durations", "yes", "--order", "decl"]);
        let is_visible = |case: &CaseId| !listing.case(*case).hidden;
        let mut if_others_run = None;
        if cases.iter().all(is_visible) && cases.len() == listing.ids().filter(is_visible).count() {
            command = command.with(&self.selectors);
        } else {
            let (prefixes, named) = match cases.len() > FEW_NAMES && self.allows_prefixes.load(Ordering::Relaxed) {
                true => listing.prefixes(cases, usize::MAX),
                false => (Vec::new(), cases.to_vec()),
            };
            if_others_run = (!prefixes.is_empty()).then_some(Mishap::PrefixesMatchMore);
            let names = named.iter().map(|&case| spec(&listing.case(case).name, false));
            let specs = prefixes.iter().map(|prefix| spec(prefix, true)).chain(names);
            let file = scratch.join("cases");
            std::fs::write(&file, specs.map(|spec| format!("\"{spec}\"\n")).collect::<String>())?;
            command = command.with([OsString::from("--input-file"), file.into()]);
        }
        let reader = Box::new(reader::Catch2Reader::new(request.output_limit));
        Ok(Start { command, cases: cases.to_vec(), if_others_run, socket: None, reader })
    }

    fn avoid(&self, mishap: Mishap) {
        self.allows_prefixes.fetch_and(mishap != Mishap::PrefixesMatchMore, Ordering::Relaxed);
    }
}
