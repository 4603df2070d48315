//! How a test program is started, and the cases that it says it has.

use crate::executable::Linkage;
use indexmap::IndexMap;
use rlit_device::Runtime;
use rlit_os::{self as os, Captured, Env};
use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

/// A listing is kept whole up to this size, and refused beyond it.
const LARGEST_LISTING: usize = 1 << 30;

/// A prefix replaces names only if it stands for at least this many.
const LEAST_NAMES_IN_PREFIX: usize = 8;

/// Everything that starts a test program, but for the arguments that choose cases and reports.
#[derive(Clone)]
pub struct Command {
    /// Any wrapper, the program, and its own arguments.
    pub argv: Vec<OsString>,
    pub env: Env,
    pub cwd: Option<PathBuf>,
}

impl Command {
    pub fn with(mut self, arguments: impl IntoIterator<Item = impl Into<OsString>>) -> Command {
        self.argv.extend(arguments.into_iter().map(Into::into));
        self
    }

    pub(super) fn variable(&self, name: &str) -> Option<&str> {
        self.env.get(OsStr::new(name))?.to_str()
    }

    /// The words of the command, quoted for a shell.
    pub fn line(&self) -> String {
        let is_printable = |text: &&str| !text.contains(char::is_control);
        let quote = |word: &OsString| match word.to_str().filter(is_printable) {
            Some(text) => rlit_shell::quote(text).into_owned(),
            // A log shows only printable text, so the shell must make the other bytes.
            None => {
                let spell = |&byte: &u8| match byte {
                    b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' | b' ' | b'/' | b'.' => char::from(byte).to_string(),
                    _ => format!("\\{byte:03o}"),
                };
                format!("\"$(printf '{}')\"", String::from_iter(word.as_encoded_bytes().iter().map(spell)))
            }
        };
        self.argv.iter().map(quote).collect::<Vec<_>>().join(" ")
    }

    /// Whether one of its words is a program that links or embeds a device runtime.
    pub fn links_a_device_runtime(&self) -> bool {
        let mut linkages = self.argv.iter().map(|word| Linkage::of(word.as_ref(), &self.env));
        linkages.any(|linkage| Runtime::ALL.into_iter().any(|runtime| linkage.uses(runtime)))
    }

    /// Runs a command that lists cases by means of `flag`. It has failed unless `succeeded` accepts what it gave.
    pub fn list(
        &self,
        flag: &str,
        limit: Option<Duration>,
        succeeded: impl Fn(&Captured) -> bool,
    ) -> Result<Vec<u8>, ListingError> {
        let tree = os::Tree::default();
        tree.set_time_limit(limit);
        let captured = tree.capture(&self.argv, &self.env, self.cwd.as_deref(), LARGEST_LISTING);
        let captured = captured.map_err(|error| ListingError::because(format!("it cannot be started: {error}")))?;
        let ending = match captured.status {
            _ if tree.stopped().is_some() => "did not end in time".to_owned(),
            _ if captured.stdout.len() > LARGEST_LISTING => "printed more than 1 GiB".to_owned(),
            _ if succeeded(&captured) => return Ok(captured.stdout),
            0 => "gave no list".to_owned(),
            status => format!("ended with status {status}"),
        };
        let mut output = os::BoundedOutput::new(64 << 10, None);
        output.push(&captured.stdout);
        output.push(&captured.stderr);
        Err(ListingError { cause: format!("{flag} {ending}"), output: Some(output.finish().text) })
    }
}

/// Why a program's cases are not known.
#[derive(Debug)]
pub struct ListingError {
    cause: String,
    /// What the program printed, if it ran.
    pub output: Option<Vec<u8>>,
}

impl ListingError {
    pub(super) fn because(cause: String) -> ListingError {
        ListingError { cause, output: None }
    }
}

impl fmt::Display for ListingError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)?;
        let Some(output) = &self.output else { return Ok(()) };
        write!(f, ". Process output: {}", String::from_utf8_lossy(output).trim_end())
    }
}

/// A case's place in its program's listing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct CaseId(u32);

pub struct Case {
    /// As its framework spells it, such as `Suite.Case`.
    pub name: Arc<str>,
    pub labels: Vec<Arc<str>>,
    /// It runs only when it is named: it is disabled, hidden, or left to another shard by GoogleTest's variables.
    pub hidden: bool,
    /// How many cases of the program have this name. They cannot be told apart, and count as one test.
    pub(super) copies: u32,
}

#[derive(Default)]
pub struct Listing {
    cases: IndexMap<Arc<str>, Case>,
    /// Every line of the listing in order. A name that several cases have appears as often.
    order: Vec<CaseId>,
    /// The cases by name in lower case, since Catch2 matches without regard to case.
    sorted: OnceLock<Vec<(Box<str>, CaseId)>>,
}

impl Listing {
    pub fn push(&mut self, name: &str, labels: Vec<Arc<str>>, hidden: bool) {
        let name: Arc<str> = name.into();
        let entry = self.cases.entry(name.clone());
        self.order.push(CaseId(entry.index() as u32));
        let case = entry.or_insert(Case { name, labels: Vec::new(), hidden, copies: 0 });
        case.labels.extend(labels);
        case.hidden &= hidden;
        case.copies += 1;
    }

    pub fn ids(&self) -> impl Iterator<Item = CaseId> + use<> {
        (0..self.cases.len() as u32).map(CaseId)
    }

    pub fn case(&self, id: CaseId) -> &Case {
        &self.cases[id.0 as usize]
    }

    pub fn find(&self, name: &str) -> Option<CaseId> {
        self.cases.get_index_of(name).map(|index| CaseId(index as u32))
    }

    pub fn order(&self) -> &[CaseId] {
        &self.order
    }

    /// Shortens a list of cases: gives at most `most` prefixes that only `wanted` cases have, and the cases left over.
    ///
    /// Frameworks that compare every pattern with every case take quadratic time over a long list of names.
    pub fn prefixes(&self, wanted: &[CaseId], most: usize) -> (Vec<&str>, Vec<CaseId>) {
        let sorted = self.sorted.get_or_init(|| {
            let mut sorted: Vec<_> =
                self.ids().map(|id| (self.case(id).name.to_ascii_lowercase().into(), id)).collect();
            sorted.sort_unstable();
            sorted
        });
        let mut left: HashSet<CaseId> = wanted.iter().copied().collect();
        let mut wanted_before = vec![0];
        for (_, id) in sorted {
            wanted_before.push(wanted_before[wanted_before.len() - 1] + usize::from(left.contains(id)));
        }

        // Each range holds all the names that share some prefix. One that is only partly wanted is split further.
        let (mut ranges, mut found) = (Vec::new(), Vec::new());
        ranges.push(0..sorted.len());
        while let Some(range) = ranges.pop() {
            let count = wanted_before[range.end] - wanted_before[range.start];
            if count < LEAST_NAMES_IN_PREFIX {
                continue;
            }
            let names = &sorted[range.clone()];
            let shared = names[0].0.bytes().zip(names[names.len() - 1].0.bytes()).take_while(|(a, b)| a == b).count();
            let prefix = self.case(names[0].1).name.get(..shared);
            let all_have = |prefix: &&str| names.iter().all(|(_, id)| self.case(*id).name.starts_with(prefix));
            if let Some(prefix) = prefix.filter(|_| count == names.len()).filter(all_have) {
                found.push((prefix, names));
                continue;
            }
            let mut start = range.start;
            for part in names.chunk_by(|a, b| a.0.as_bytes().get(shared) == b.0.as_bytes().get(shared)) {
                ranges.extend((part.len() < names.len()).then(|| start..start + part.len()));
                start += part.len();
            }
        }
        found.sort_by_key(|(_, names)| std::cmp::Reverse(names.len()));
        found.truncate(most);
        for (_, id) in found.iter().flat_map(|(_, names)| *names) {
            left.remove(id);
        }
        let left_over = wanted.iter().copied().filter(|id| left.contains(id)).collect();
        (found.into_iter().map(|(prefix, _)| prefix).collect(), left_over)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prefixes_and_leftovers_select_exactly_the_wanted_cases() {
        let mut random = fastrand::Rng::with_seed(7);
        let mut shortened = 0;
        for _ in 0..200 {
            let mut listing = Listing::default();
            for number in 0..random.usize(..400) {
                listing.push(&format!("{}.c{number}", ["A", "a", "Ab", "é", "è"][number / 80]), Vec::new(), false);
            }
            let (from, gaps) = (random.usize(..200), random.u32(20..200));
            let wanted: Vec<_> = listing.ids().skip(from).filter(|_| random.u32(..gaps) > 0).collect();
            let (prefixes, left) = listing.prefixes(&wanted, 5);
            let is_selected = |id: &CaseId| {
                let name = listing.case(*id).name.to_ascii_lowercase();
                left.contains(id) || prefixes.iter().any(|prefix| name.starts_with(&prefix.to_ascii_lowercase()))
            };
            assert_eq!(listing.ids().filter(is_selected).collect::<Vec<_>>(), wanted);
            assert!(prefixes.len() <= 5);
            shortened += wanted.len() - left.len();
        }
        assert!(shortened > 1000, "{shortened}");
    }
}
