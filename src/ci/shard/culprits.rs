//! Keeps a test that is known to fail because of others in one shard with them. Apart, it would pass with nothing mended.

use super::{Key, key};
use crate::format::Instance;
use crate::report::Run;
use rlit_verdict::TestName;
use std::collections::{BTreeMap, HashMap};

/// Moves the tests that the `culprits` in `run` link, by any chain, to the shard of the first of them.
pub fn join_their_victims(run: &Run, instances: &[&Instance], owners: &mut HashMap<Key, u32>) {
    let victims = run.results.iter().filter_map(|result| Some((&result.name, &result.notes.as_ref()?.culprits)));
    let victims = Vec::from_iter(victims.filter(|(_, culprits)| !culprits.is_empty()));
    if victims.is_empty() {
        return;
    }
    // The machines need not have the recorded targets, so names are compared without them.
    let plain = |name: &TestName| format!("{} :: {}", name.suite, name.path);
    let plain_names: HashMap<_, _> = run.results.iter().map(|it| (it.name.to_string(), plain(&it.name))).collect();
    let keys: HashMap<_, _> = instances.iter().map(|instance| (plain(&instance.name()), key(instance))).collect();
    let mut links: BTreeMap<&Key, Vec<&Key>> = BTreeMap::new();
    for (victim, culprits) in victims {
        let Some(victim) = keys.get(&plain(victim)) else { continue };
        for culprit in culprits.iter().filter_map(|name| keys.get(plain_names.get(&**name)?)) {
            links.entry(victim).or_default().push(culprit);
            links.entry(culprit).or_default().push(victim);
        }
    }
    while let Some((first, mut pending)) = links.pop_first() {
        while let Some(reached) = pending.pop() {
            owners.insert(reached.clone(), owners[first]);
            pending.extend(links.remove(reached).into_iter().flatten());
        }
    }
}
