//! Order and filters.

use super::times::Times;
use crate::config::Order;
use crate::format::Instance;
use std::cmp::{Ordering, Reverse};
use std::collections::HashSet;
use std::sync::Arc;

/// A random order depends only on `seed` and on the names.
pub fn sort(instances: &mut [Instance], order: Order, seed: u64, times: &Times<'_>) {
    instances.sort_unstable_by(by_name);
    let has_weight = |instance: &Instance| times.of(instance) != 0.0 || instance.test.format.links().is_some();
    if order == Order::Random {
        fastrand::Rng::with_seed(seed).shuffle(instances);
    } else if order == Order::Smart && instances.iter().any(has_weight) {
        instances.sort_by_cached_key(|instance| {
            let (format, time) = (&instance.test.format, times.of(instance));
            let is_serial = format.links().is_some_and(|links| links.is_serial());
            // The bits of a positive float sort as the float does.
            let weight = Reverse((time < 0.0, format.cost().max(0.0).to_bits(), time.abs().to_bits()));
            // A serial tree takes long, so it goes first. No history moves its entries.
            ((!is_serial).then_some(weight), format.links().map(|links| (links.rank, format.case_id())))
        });
    }
}

/// The order of the full names, without building them.
fn by_name(a: &Instance, b: &Instance) -> Ordering {
    fn bytes(instance: &Instance) -> impl Iterator<Item = u8> {
        let label = instance.target_label().map_or([""; 3], |label| [" [", label, "]"]);
        [&instance.test.suite().name, " :: ", &instance.test.path].into_iter().chain(label).flat_map(str::bytes)
    }
    if !a.named && !b.named && std::ptr::eq(a.test.suite(), b.test.suite()) {
        a.test.path.cmp(&b.test.path)
    } else {
        bytes(a).cmp(bytes(b))
    }
}

/// Moves the instances that `keep` refuses, given their position, to `excluded`.
pub fn retain(
    instances: &mut Vec<Instance>,
    excluded: &mut Vec<Instance>,
    mut keep: impl FnMut(usize, &Instance) -> bool,
) {
    let mut positions = 0..;
    excluded.extend(instances.extract_if(.., |instance| !keep(positions.next().unwrap_or(0), instance)));
}

/// Brings back from `excluded` the tests that the selected ones cannot do without, such as their fixtures.
pub fn add_companions(selected: &mut Vec<Instance>, excluded: &mut Vec<Instance>) {
    let place = |instance: &Instance, path: &Arc<str>| (Arc::as_ptr(&instance.test.folder.suite), path.clone());
    let mut looked_at = 0;
    while looked_at < selected.len() {
        let wanted: HashSet<_> = selected[looked_at..]
            .iter()
            .flat_map(|it| it.test.format.companions().iter().map(move |path| place(it, path)))
            .collect();
        looked_at = selected.len();
        if !wanted.is_empty() {
            selected.extend(excluded.extract_if(.., |instance| wanted.contains(&place(instance, &instance.test.path))));
        }
    }
}
