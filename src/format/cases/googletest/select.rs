//! How to make a GoogleTest program run a given set of its cases and no others.

use crate::format::cases::adapter::Mishap;
use crate::format::cases::listing::{CaseId, Listing};
use std::collections::HashSet;
use std::time::Duration;

/// Up to this many names are quick to match in any version. Before 1.12, each is compared with every case.
const FEW_NAMES: usize = 500;

/// Every version compares each pattern that has a wildcard with every case.
const MOST_PREFIXES: usize = 256;

/// GoogleTest copies its filter for every case that it runs. Up to this length, that costs little.
const SHORT_FILTER: f64 = 256e3;

/// About how fast it copies.
const BYTES_PER_SECOND: f64 = 5e9;

#[derive(Debug, PartialEq, Eq)]
pub enum Selection {
    /// The cases are all that the program runs anyway.
    Everything,
    Filter {
        filter: String,
        /// How many of the wanted cases it selects, from the first on.
        count: usize,
        /// What it means if the program runs other cases. `None` if the filter itself may match some.
        if_wrong: Option<Mishap>,
    },
    /// Every `total`th case from `index` on. These are some of the wanted cases, and include the first.
    Shard { index: usize, total: usize },
}

/// `runnable` are the cases that the program runs when it is given no filter, in its order.
pub fn choose(
    listing: &Listing,
    runnable: &[CaseId],
    wanted: &[CaseId],
    mishaps: &[Mishap],
    start_cost: Duration,
) -> Selection {
    let is_wanted: HashSet<CaseId> = wanted.iter().copied().collect();
    if runnable.iter().all(|case| is_wanted.contains(case)) {
        return Selection::Everything;
    }
    if mishaps.contains(&Mishap::FilterIgnored) {
        let position = runnable.iter().position(|case| *case == wanted[0]).unwrap_or(0);
        let is_all_wanted =
            |total: &usize| runnable.iter().skip(position % total).step_by(*total).all(|it| is_wanted.contains(it));
        let total = (2..runnable.len()).find(is_all_wanted).unwrap_or(runnable.len());
        return Selection::Shard { index: position % total, total };
    }
    let (mut filter, mut if_wrong) = filter_for(listing, wanted, mishaps);
    // A process takes only as many cases as make the copying cost about as much as one more start.
    let copying = (filter.len() * wanted.len()) as f64 / BYTES_PER_SECOND;
    let share = (start_cost.as_secs_f64() / copying).sqrt().max(SHORT_FILTER / filter.len() as f64);
    let count = ((wanted.len() as f64 * share) as usize).clamp(1, wanted.len());
    if count < wanted.len() {
        (filter, if_wrong) = filter_for(listing, &wanted[..count], mishaps);
    }
    Selection::Filter { filter, count, if_wrong }
}

fn filter_for(listing: &Listing, wanted: &[CaseId], mishaps: &[Mishap]) -> (String, Option<Mishap>) {
    let (prefixes, cases) = match wanted.len() > FEW_NAMES && !mishaps.contains(&Mishap::PrefixesMatchMore) {
        true => listing.prefixes(wanted, MOST_PREFIXES),
        false => (Vec::new(), wanted.to_vec()),
    };
    let names = || cases.iter().map(|&case| &*listing.case(case).name);
    let is_exact = !names().chain(prefixes.iter().copied()).any(|text| text.contains(SPECIAL));
    let mishap = if prefixes.is_empty() { Mishap::FilterIgnored } else { Mishap::PrefixesMatchMore };
    let patterns: Vec<String> =
        prefixes.iter().map(|prefix| pattern(prefix) + "*").chain(names().map(pattern)).collect();
    (patterns.join(":"), is_exact.then_some(mishap))
}

/// The characters that mean something in a filter, which has no way to escape them, and the one that stands for a
/// byte that is not UTF-8.
const SPECIAL: [char; 5] = [':', '-', '*', '?', char::REPLACEMENT_CHARACTER];

/// A pattern that matches `name`, and as little else as possible.
pub fn pattern(name: &str) -> String {
    name.replace(SPECIAL, "?")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choice(names: &[String], wanted: impl Fn(usize) -> bool, mishaps: &[Mishap]) -> Selection {
        let mut listing = Listing::default();
        names.iter().for_each(|name| listing.push(name, Vec::new(), false));
        let wanted: Vec<_> = listing.ids().enumerate().filter(|(at, _)| wanted(*at)).map(|(_, id)| id).collect();
        choose(&listing, listing.order(), &wanted, mishaps, Duration::from_millis(10))
    }

    #[test]
    fn a_long_run_of_neighbours_needs_few_patterns() {
        let names: Vec<_> = (0..20_000).map(|n| format!("S{}.c{n}", n / 1000)).collect();
        let Selection::Filter { filter, .. } = choice(&names, |at| at > 0, &[]) else { panic!("expected a filter") };
        assert!(filter.split(':').count() < 100, "{filter}");
        assert_eq!(choice(&names, |_| true, &[]), Selection::Everything);
    }

    #[test]
    fn scattered_cases_are_split_over_processes_rather_than_make_one_huge_filter() {
        let names: Vec<_> = (0..100_000).map(|n| format!("Suite.case{n}")).collect();
        let Selection::Filter { filter, count, .. } = choice(&names, |at| at % 2 == 0, &[]) else {
            panic!("expected a filter")
        };
        assert_eq!(filter.split(':').count(), count);
        assert!((200_000..300_000).contains(&filter.len()), "{}", filter.len());
    }

    #[test]
    fn a_program_with_its_own_filter_gets_the_largest_shard_of_wanted_cases() {
        let names: Vec<_> = (0..10).map(|n| format!("S.c{n}")).collect();
        let shard = |wanted: fn(usize) -> bool| choice(&names, wanted, &[Mishap::FilterIgnored]);
        assert_eq!(shard(|at| at % 2 == 1), Selection::Shard { index: 1, total: 2 });
        assert_eq!(shard(|at| at > 2), Selection::Shard { index: 3, total: 4 });
        assert_eq!(shard(|at| at == 0), Selection::Shard { index: 0, total: 10 });
    }
}
