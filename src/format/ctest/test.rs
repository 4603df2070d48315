//! Makes tests of entries: one for each, or one for each case of an entry that `--by-case` splits.

use super::batch::EntryCase;
use super::by_case::{self, Division};
use super::choice::Choice;
use super::entry::Entry;
use super::links::Links;
use super::plan::EntryTest;
use super::relations::{self, EntryId};
use crate::config::{self, Folder};
use crate::format::Test;
use crate::plan::Dependency;
use anyhow::Result;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

/// The tests of `entries`, each with whether ctest's flags choose its entry. `at_once` is the tree's parallel level.
pub fn of_entries(
    entries: &[Arc<Entry>],
    choice: &Choice,
    at_once: usize,
    folder: &Arc<Folder>,
    options: &config::Options,
) -> Result<Vec<(Test, bool)>> {
    // What failed here must not change how the shards are dealt, so `--rerun-failed` narrows the run later.
    let chosen = match options.ctest.choice.rerun_failed {
        true => choice.numbers.iter().map(Option::is_some).collect(),
        false => choice.wanted.clone(),
    };
    let relations = relations::of(entries);
    let mut namer = Namer::default();
    let entry_paths = namer.paths(entries.iter().map(|entry| entry.name.clone()).collect());
    let mut divisions = Vec::new();
    if options.ctest.by_case {
        let named = named_as_a_whole(&entry_paths, &folder.suite.name, options)?;
        divisions = by_case::divide(entries, &relations, &chosen, &named, &options.hiding(&[]));
    }
    let parts = |(position, path): (usize, &Arc<str>)| match divisions.get(position) {
        Some(Division::Split(listed, cases)) => {
            let paths = namer.paths(cases.iter().map(|&id| by_case::case_path(path, listed, id)).collect());
            let case = |&id| Some(EntryCase { listed: listed.clone(), id, split_from: Some(path.clone()) });
            paths.into_iter().zip(cases.iter().map(case)).collect()
        }
        Some(&Division::OneCase(ref listed, id)) => {
            vec![(path.clone(), Some(EntryCase { listed: listed.clone(), id, split_from: None }))]
        }
        Some(Division::Whole(_)) | None => vec![(path.clone(), None)],
    };
    let parts: Vec<Vec<_>> = entry_paths.iter().enumerate().map(parts).collect();

    let (mut tests, ranks) = (Vec::new(), ranks(entries));
    for (position, (entry, relations)) in entries.iter().zip(&relations).enumerate() {
        let paths = |id: &EntryId| parts[id.0].iter().map(|(path, _)| path.clone());
        let dependency = |(id, &must_pass): (&EntryId, _)| Dependency { path: entry_paths[id.0].clone(), must_pass };
        let links = Arc::new(Links {
            path: entry_paths[position].clone(),
            rank: ranks[position],
            number: choice.numbers[position].unwrap_or(0),
            is_rerun: choice.wanted[position],
            at_once,
            after: relations.after.iter().map(dependency).collect(),
            is_awaited: relations.is_awaited,
            companions: relations.companions.iter().filter(|id| choice.wanted[id.0]).flat_map(paths).collect(),
            shard_key: entry_paths[relations.first_linked.map_or(position, |id| id.0)].clone(),
        });
        let why_whole = match divisions.get(position) {
            Some(Division::Whole(why)) => Some(rlit_base::text::shared(why.lines().next().unwrap_or(why))),
            _ => None,
        };
        for (path, case) in parts[position].iter().cloned() {
            let tags = case.iter().flat_map(|case| &case.listed.program.case(case.id).labels);
            let labels = entry.properties.labels.iter().chain(tags).cloned().collect();
            let format =
                EntryTest { entry: entry.clone(), links: links.clone(), case, why_whole: why_whole.clone(), labels };
            tests
                .push((Test { folder: folder.clone(), path, group: None, format: Arc::new(format) }, chosen[position]));
        }
    }
    Ok(tests)
}

/// The [`Links::rank`] of each entry.
fn ranks(entries: &[Arc<Entry>]) -> Vec<usize> {
    // Adding zero turns -0 into 0, which would otherwise sort apart.
    let cost = |position: usize| entries[position].properties.cost + 0.0;
    let mut sorted = Vec::from_iter(0..entries.len());
    sorted.sort_by(|&a, &b| cost(b).total_cmp(&cost(a)));
    let mut ranks = vec![0; entries.len()];
    sorted.into_iter().enumerate().for_each(|(rank, position)| ranks[position] = rank);
    ranks
}

/// Whether a flag or a rule says of each entry how it should end. That is a claim about the entry, not about each case.
fn named_as_a_whole(paths: &[Arc<str>], suite: &str, options: &config::Options) -> Result<Vec<bool>> {
    let mut expecting_failure = Vec::new();
    for file in &options.ctest.rule_files {
        expecting_failure.extend(config::read_rules(file, options)?.into_iter().filter(|rule| !rule.xfail.is_empty()));
    }
    let rules = config::Rules::default().with(expecting_failure);
    let mut names = HashSet::new();
    for name in &options.ctest.named {
        let name = name.strip_prefix(suite).and_then(|rest| rest.strip_prefix(" :: ")).unwrap_or(name);
        let without_target = name.rsplit_once(" [").filter(|_| name.ends_with(']')).map(|(path, _)| path);
        names.extend([name].into_iter().chain(without_target));
    }
    Ok(paths.iter().map(|path| names.contains(&**path) || !rules.matching(path, None).is_empty()).collect())
}

/// Gives each test a path of its own. CTest lets different folders use one name, so a repeated one becomes `NAME #2`.
#[derive(Default)]
struct Namer {
    taken: HashSet<Arc<str>>,
    last_numbers: HashMap<String, usize>,
}

impl Namer {
    fn paths(&mut self, names: Vec<String>) -> Vec<Arc<str>> {
        let mut claim = |name: &str| Some(Arc::<str>::from(name)).filter(|path| self.taken.insert(path.clone()));
        // First uses go first, so that a numbered name never takes the place of a real one.
        let first_uses: Vec<_> = names.iter().map(|name| claim(name)).collect();
        let mut numbered = |name: String| {
            let number = self.last_numbers.entry(name.clone()).or_insert(1);
            loop {
                *number += 1;
                if let Some(path) = claim(&format!("{name} #{number}")) {
                    return path;
                }
            }
        };
        first_uses.into_iter().zip(names).map(|(path, name)| path.unwrap_or_else(|| numbered(name))).collect()
    }
}
