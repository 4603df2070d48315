//! GoogleTest: listing a program's cases, and starting it for some of them.

mod console;
mod list;
mod reader;
pub mod results;
mod select;

pub use reader::GoogleTestReader;

use super::adapter::{Adapter, Mishap, Request, Start};
use super::listing::{CaseId, Command, Listing, ListingError};
use super::socket::EventSocket;
use parking_lot::Mutex;
use select::Selection;
use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::io;
use std::time::Duration;

pub const FILTER_VARIABLE: &str = "GTEST_FILTER";
pub const SHARD_VARIABLES: [&str; 2] = ["GTEST_SHARD_INDEX", "GTEST_TOTAL_SHARDS"];
pub const SEED_VARIABLE: &str = "GTEST_RANDOM_SEED";
/// The message of a skip that gives none.
pub const SILENT_SKIP: &str = "GTEST_SKIP";
const RUN_DISABLED: &str = "--gtest_also_run_disabled_tests";

/// A longer filter goes into a flag file, since systems limit the size of a command.
const LONGEST_ARGUMENT: usize = 8000;

struct GoogleTest {
    /// The arguments that narrowed the listing.
    selectors: Vec<OsString>,
    /// The program's path, for a warning.
    name: String,
    mishaps: Mutex<Vec<Mishap>>,
}

pub(super) fn list(
    command: &Command,
    selectors: &[OsString],
    limit: Option<Duration>,
) -> Result<(Listing, Box<dyn Adapter>), ListingError> {
    let (index, total) = inherited_shard(command).map_err(ListingError::because)?;
    let names = list::names(without_shards(command.clone()).with(selectors), limit)?;
    let runs_disabled = runs_disabled(command);
    let (mut listing, mut runnable) = (Listing::default(), 0);
    for name in names {
        let is_runnable = runs_disabled || !is_disabled(&name);
        listing.push(&name, Vec::new(), !is_runnable || runnable % total != index);
        runnable += usize::from(is_runnable);
    }
    // A prefix could match the cases that a filter kept out of the listing.
    let is_narrowed = !selectors.is_empty() || command.variable(FILTER_VARIABLE).is_some();
    let mishaps = Mutex::new(Vec::from_iter(is_narrowed.then_some(Mishap::PrefixesMatchMore)));
    Ok((listing, Box::new(GoogleTest { selectors: selectors.to_vec(), name: command.line(), mishaps })))
}

/// Whether GoogleTest runs a case of this name only when asked to.
fn is_disabled(name: &str) -> bool {
    name.split(['.', '/']).any(|part| part.starts_with("DISABLED_"))
}

fn runs_disabled(command: &Command) -> bool {
    let is_flag = |word: &OsString| word == RUN_DISABLED || *word == *format!("{RUN_DISABLED}=1");
    command.variable("GTEST_ALSO_RUN_DISABLED_TESTS").is_some_and(|value| value != "0")
        || command.argv.iter().any(is_flag)
}

/// The index and the number of shards that the environment asks for. With neither, the only shard of one.
fn inherited_shard(command: &Command) -> Result<(usize, usize), String> {
    let [index, total] = SHARD_VARIABLES.map(|name| command.variable(name));
    let number = |text: Option<&str>| text?.parse::<usize>().ok();
    match (number(index), number(total)) {
        (Some(index), Some(total)) if index < total => Ok((index, total)),
        _ if index.is_none() && total.is_none() => Ok((0, 1)),
        _ => Err(format!(
            "GTEST_SHARD_INDEX is {} and GTEST_TOTAL_SHARDS is {}, but they must be numbers, the first below the second",
            index.unwrap_or("not set"),
            total.unwrap_or("not set")
        )),
    }
}

fn without_shards(mut command: Command) -> Command {
    for name in SHARD_VARIABLES {
        command.env.remove(OsStr::new(name));
    }
    command
}

impl Adapter for GoogleTest {
    fn arguments_for(&self, listing: &Listing, case: CaseId) -> Vec<OsString> {
        let name = &listing.case(case).name;
        let filter = format!("--gtest_filter={}", select::pattern(name));
        [filter].into_iter().chain(is_disabled(name).then(|| RUN_DISABLED.to_owned())).map(OsString::from).collect()
    }

    fn prepare(&self, request: Request<'_>) -> io::Result<Start> {
        let Request { listing, cases, scratch, .. } = request;
        let mishaps = self.mishaps.lock().clone();
        let cases = if mishaps.contains(&Mishap::NoProgressShown) { &cases[..1] } else { cases };
        let mut command = without_shards(request.command);
        if cases.iter().any(|&case| is_disabled(&listing.case(case).name)) {
            command = command.with([RUN_DISABLED]);
        }
        let runs_disabled = runs_disabled(&command);
        let is_runnable = |case: &CaseId| runs_disabled || !is_disabled(&listing.case(*case).name);
        let runnable: Vec<CaseId> = listing.order().iter().copied().filter(is_runnable).collect();

        let (mut cases, mut if_others_run) = (cases.to_vec(), None);
        match select::choose(listing, &runnable, &cases, &mishaps, request.start_cost) {
            Selection::Everything => command = command.with(&self.selectors),
            Selection::Shard { index, total } => {
                command = command.with(&self.selectors);
                let values = [index, total].map(|number| number.to_string().into());
                command.env.extend(SHARD_VARIABLES.map(OsString::from).into_iter().zip(values));
                cases = Vec::from_iter(runnable.into_iter().skip(index).step_by(total).collect::<HashSet<_>>());
            }
            Selection::Filter { filter, count, if_wrong } => {
                cases.truncate(count);
                let mut argument = OsString::from(format!("--gtest_filter={filter}"));
                if argument.len() > LONGEST_ARGUMENT {
                    std::fs::write(scratch.join("flags"), argument.as_encoded_bytes())?;
                    argument = joined("--gtest_flagfile=", scratch.join("flags"));
                }
                command = command.with([argument]);
                if_others_run = if_wrong;
            }
        }
        let results = scratch.join("results.json");
        let socket = (!mishaps.contains(&Mishap::SocketUnreachable)).then(EventSocket::open).flatten();
        command = command
            .with([joined("--gtest_output=json:", &results)])
            .with(socket.iter().map(|socket| format!("--gtest_stream_result_to={}", socket.address)));
        // With this set, GoogleTest would call the cases after a failure skipped.
        command.env.remove(OsStr::new("GTEST_FAIL_FAST"));
        let reader = Box::new(GoogleTestReader::new(socket.is_some(), results, request.output_limit));
        Ok(Start { command, cases, if_others_run, socket, reader })
    }

    /// A program without GoogleTest's printer would not say which seed it had picked.
    fn choose_seed(&self, command: &Command, offered: Option<u64>) -> Option<u64> {
        let given = command.variable(SEED_VARIABLE).and_then(|seed| seed.parse().ok()).filter(|&seed| seed != 0);
        let shuffles = command.variable("GTEST_SHUFFLE").is_some_and(|value| value != "0");
        shuffles.then(|| valid_seed(given.or(offered).unwrap_or_else(|| fastrand::u32(..).into())))
    }

    fn seeded(&self, command: Command, seed: u64) -> Command {
        command.with(["--gtest_shuffle".to_owned(), format!("--gtest_random_seed={}", valid_seed(seed))])
    }

    fn avoid(&self, mishap: Mishap) {
        let mut mishaps = self.mishaps.lock();
        if mishaps.contains(&mishap) {
            return;
        }
        mishaps.push(mishap);
        if mishap == Mishap::FilterIgnored {
            rlit_base::diag::warn(format_args!(
                "{} overrides --gtest_filter, so its cases are picked with GoogleTest's shard variables, \
                 which can take a process for each case",
                self.name
            ));
        }
    }
}

/// GoogleTest takes seeds from 1 to 99,999. Those stay as they are.
pub fn valid_seed(seed: u64) -> u64 {
    seed.wrapping_sub(1) % 99_999 + 1
}

fn joined(flag: &str, value: impl AsRef<OsStr>) -> OsString {
    OsString::from_iter([OsStr::new(flag), value.as_ref()])
}
