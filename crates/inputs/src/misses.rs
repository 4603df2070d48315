//! What a run says about the tests that it did not take from the cache.

use indexmap::IndexMap;
use rlit_base::text;

/// A count, and the commonest of `reasons`, one for each test. Reasons that differ only in a path count as one.
pub fn summarize_misses<'a>(reasons: impl Iterator<Item = &'a str>) -> Option<String> {
    let mut kinds: IndexMap<Vec<&str>, (usize, &str)> = IndexMap::new();
    for reason in reasons {
        kinds.entry(reason.split(' ').filter(|word| !word.contains('/')).collect()).or_insert((0, reason)).0 += 1;
    }
    let total: usize = kinds.values().map(|(count, _)| count).sum();
    let (count, reason) = kinds.values().rev().max_by_key(|(count, _)| count)?;
    Some(match total {
        1 => format!("1 test was not cached, because {reason}"),
        _ => format!(
            "{} were not cached; the commonest reason, for {count} of them: {reason}",
            text::count(total, "test")
        ),
    })
}
