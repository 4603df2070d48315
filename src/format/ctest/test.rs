//! Makes tests of entries: one for each, or one for each case of an entry that `--by-case` splits.

use super::batch::EntryCase;
use super::by_case::{self, Division};
use super::entry::Entry;
use super::plan::{EntryTest, Links};
use super::relations::{self, EntryId, Relations};
use crate::config::Folder;
use crate::format::Test;
use crate::plan::Dependency;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

/// The tests of `entries`, each with whether its entry is `chosen`.
pub fn of_entries(entries: &[Arc<Entry>], chosen: &[bool], by_case: bool, folder: &Arc<Folder>) -> Vec<(Test, bool)> {
    let relations = relations::of(entries);
    let divisions = if by_case { by_case::divide(entries, &relations, chosen) } else { Vec::new() };
    let mut namer = Namer::default();
    let entry_paths = namer.paths(entries.iter().map(|entry| entry.name.clone()).collect());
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

    let mut tests = Vec::new();
    for (position, entry) in entries.iter().enumerate() {
        let links = Arc::new(links(&entry_paths[position], &relations[position], &parts));
        let why_whole = match divisions.get(position) {
            Some(Division::Whole(why)) => Some(crate::text::shared(why.lines().next().unwrap_or(why))),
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
    tests
}

/// `parts` has the tests of each entry.
fn links(path: &Arc<str>, relations: &Relations, parts: &[Vec<(Arc<str>, Option<EntryCase>)>]) -> Links {
    let paths = |id: &EntryId| parts[id.0].iter().map(|(path, _)| path.clone());
    let dependencies = |(id, &must_pass)| paths(id).map(move |path| Dependency { path, must_pass });
    Links {
        path: path.clone(),
        after: relations.after.iter().flat_map(dependencies).collect(),
        is_awaited: relations.is_awaited,
        companions: relations.companions.iter().flat_map(paths).collect(),
        shard_key: relations.first_linked.as_ref().and_then(|id| paths(id).next()),
    }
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
