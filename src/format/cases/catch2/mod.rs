//! Catch2, versions 2 and 3: starting a program for some of its cases.

mod list;
mod names;
mod reader;
mod xml;

use super::adapter::{Adapter, Mishap, Request, Start};
use super::listing::{CaseId, Command, Listing, ListingError};
use std::ffi::OsString;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

/// Up to this many specs are quick to match. Catch2 compares each with every case.
const FEW_SPECS: usize = 100;

/// A process that follows a crash gets at most this many specs, so that the next crash does not have them all matched again.
const MOST_SPECS_AGAIN: usize = 500;

/// About what the specs for a part of a large program cost Catch2, for each case that the program has.
const MATCHING_TIME: Duration = Duration::from_micros(100);

/// Under Bazel, these narrow the cases. They have narrowed the listing, and must not apply to a part of it again.
const NARROWING_VARIABLES: [&str; 3] = ["TESTBRIDGE_TEST_ONLY", "TEST_SHARD_INDEX", "TEST_TOTAL_SHARDS"];

const SEED_FLAG: &str = "--rng-seed";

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

/// Where the command has this flag, followed by a value.
fn position_of(flag: &str, command: &Command) -> Option<usize> {
    command.argv.windows(2).position(|pair| pair[0] == flag)
}

fn argument(bytes: Vec<u8>) -> OsString {
    #[cfg(unix)]
    return std::os::unix::ffi::OsStringExt::from_vec(bytes);
    #[cfg(not(unix))]
    return String::from_utf8_lossy(&bytes).into_owned().into();
}

impl Catch2 {
    /// The specs that select `cases`, and whether some of them are prefixes.
    fn specs(&self, listing: &Listing, cases: &[CaseId]) -> (Vec<Vec<u8>>, bool) {
        let name = |case: &CaseId| &*listing.case(*case).name;
        let may_shorten = cases.len() > FEW_SPECS && self.allows_prefixes.load(Ordering::Relaxed);
        let (plain, odd): (Vec<_>, Vec<_>) = cases.iter().partition(|case| !names::has_escapes(name(case)));
        let (prefixes, named) = if may_shorten { listing.prefixes(&plain, usize::MAX) } else { (Vec::new(), plain) };
        let of_names = named.iter().chain(&odd).flat_map(|case| names::specs(name(case)));
        let specs = prefixes.iter().map(|prefix| names::spec(prefix.as_bytes(), true)).chain(of_names);
        (specs.collect(), !prefixes.is_empty())
    }
}

impl Adapter for Catch2 {
    fn arguments_for(&self, listing: &Listing, case: CaseId) -> Vec<OsString> {
        vec![argument(names::specs(&listing.case(case).name).join(&b','))]
    }

    fn prepare(&self, request: Request<'_>) -> io::Result<Start> {
        let Request { listing, scratch, .. } = request;
        let mut command = request.command.with(["--reporter", "xml", "--durations", "yes"]);
        let is_visible = |case: &CaseId| !listing.case(*case).hidden;
        let (mut cases, mut if_others_run) = (request.cases.to_vec(), None);
        if cases.iter().all(is_visible) && cases.len() == listing.ids().filter(is_visible).count() {
            command = command.with(&self.selectors);
        } else {
            let (mut specs, mut has_prefixes) = self.specs(listing, &cases);
            if request.is_restart && specs.len() > MOST_SPECS_AGAIN {
                cases.sort_by_key(|&case| &listing.case(case).name);
                cases.truncate(MOST_SPECS_AGAIN);
                (specs, has_prefixes) = self.specs(listing, &cases);
            }
            command.env.retain(|name, _| NARROWING_VARIABLES.iter().all(|it| name != it));
            if_others_run = has_prefixes.then_some(Mishap::PrefixesMatchMore);
            // The file has a spec on each line. In an argument, a comma keeps a spec from narrowing the one before it.
            let (long, short): (Vec<_>, Vec<_>) = specs.into_iter().partition(|spec| spec.contains(&b'\n'));
            let lines = short.iter().flat_map(|spec| [b"\"", &spec[..], b"\"\n"].concat());
            let file = scratch.join("cases");
            std::fs::write(&file, Vec::from_iter(lines))?;
            command = command
                .with([OsString::from("--input-file"), file.into()])
                .with(long.iter().map(|spec| argument([b",", &spec[..]].concat())));
        }
        let reader = Box::new(reader::Catch2Reader::new(request.output_limit));
        Ok(Start { command, cases, if_others_run, socket: None, reader })
    }

    fn avoid(&self, mishap: Mishap) {
        self.allows_prefixes.fetch_and(mishap != Mishap::PrefixesMatchMore, Ordering::Relaxed);
    }

    fn choose_seed(&self, command: &Command, offered: Option<u64>) -> Option<u64> {
        let is_number = |at: usize| command.argv[at + 1].to_str().is_some_and(|seed| seed.parse::<u64>().is_ok());
        // Catch2's seeds have 32 bits.
        offered.map(|seed| seed % (1 << 32)).filter(|_| !position_of(SEED_FLAG, command).is_some_and(is_number))
    }

    fn seeded(&self, mut command: Command, seed: u64) -> Command {
        if let Some(at) = position_of(SEED_FLAG, &command) {
            command.argv.drain(at..at + 2);
        }
        command.with([SEED_FLAG, &seed.to_string()])
    }

    fn time_to_select(&self, listing: &Listing) -> Duration {
        MATCHING_TIME * listing.order().len() as u32
    }

    fn flags_to_show_output(&self) -> Option<&'static [&'static str]> {
        Some(&["--reporter", "console"])
    }
}
