//! What `DEPENDS` and fixtures say about which entries run before, along with and on the same machine as which.

use super::entry::Entry;
use super::properties::Properties;
use indexmap::IndexMap;
use std::collections::HashMap;
use std::sync::Arc;

/// An entry's position in its tree's listing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct EntryId(pub usize);

#[derive(Default)]
pub struct Relations {
    /// The entries that must end first, in the listed order, each with whether it must also pass.
    pub after: IndexMap<EntryId, bool>,
    /// The set-up and clean-up entries of the fixtures that it requires.
    pub companions: Vec<EntryId>,
    /// The first of the entries that it is linked to, by any chain. `None` if it is linked to none.
    pub first_linked: Option<EntryId>,
    /// Another entry waits for it.
    pub is_awaited: bool,
}

/// The relations of each entry, in the order of `entries`.
pub fn of(entries: &[Arc<Entry>]) -> Vec<Relations> {
    let with_ids = || entries.iter().enumerate().map(|(position, entry)| (EntryId(position), entry));
    // Names may repeat in different folders. `DEPENDS` then means the first.
    let by_name: HashMap<&str, EntryId> = with_ids().rev().map(|(id, entry)| (entry.name.as_str(), id)).collect();
    let by_fixture = |fixtures: fn(&Properties) -> &Vec<String>| {
        let mut found: HashMap<&str, Vec<EntryId>> = HashMap::new();
        for (id, entry) in with_ids() {
            fixtures(&entry.properties).iter().for_each(|fixture| found.entry(fixture).or_default().push(id));
        }
        found
    };
    let (setups, cleanups) = (by_fixture(|it| &it.fixtures_setup), by_fixture(|it| &it.fixtures_cleanup));
    let users = by_fixture(|it| &it.fixtures_required);

    let relate = |(id, entry): (EntryId, &Arc<Entry>)| {
        let properties = &entry.properties;
        let members = |of: &HashMap<&str, Vec<EntryId>>, fixtures: &[String]| -> Vec<EntryId> {
            fixtures.iter().filter_map(|fixture| of.get(fixture.as_str())).flatten().copied().collect()
        };
        let required = if properties.disabled { &[][..] } else { &properties.fixtures_required };
        let named = properties.depends.iter().filter_map(|name| by_name.get(name.as_str()).copied());
        let cleaned = [&setups, &users].into_iter().flat_map(|of| members(of, &properties.fixtures_cleanup));
        let mut after: IndexMap<_, _> =
            named.chain(cleaned.filter(|&other| other != id)).map(|it| (it, false)).collect();
        after
            .extend(members(&setups, required).into_iter().map(|setup| (setup, !entries[setup.0].properties.disabled)));
        after.sort_unstable_keys();
        let companions = [members(&setups, required), members(&cleanups, required)].concat();
        Relations { after, companions, ..Relations::default() }
    };
    let mut relations: Vec<_> = with_ids().map(relate).collect();
    link(&mut relations);
    relations
}

/// Fills in `first_linked` and `is_awaited`.
fn link(relations: &mut [Relations]) {
    let mut neighbours = vec![Vec::new(); relations.len()];
    for waiter in 0..relations.len() {
        for EntryId(awaited) in Vec::from_iter(relations[waiter].after.keys().copied()) {
            relations[awaited].is_awaited = true;
            neighbours[waiter].push(awaited);
            neighbours[awaited].push(waiter);
        }
    }
    for first in 0..relations.len() {
        let mut pending = std::mem::take(&mut neighbours[first]);
        while let Some(reached) = pending.pop() {
            relations[reached].first_linked = Some(EntryId(first));
            pending.append(&mut neighbours[reached]);
        }
    }
}
