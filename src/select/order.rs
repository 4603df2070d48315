//! Order, filters and lit's shards.

use super::Instance;
use super::times::Times;
use std::cmp::Ordering;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Order {
    /// By full name
    Lexical,
    Random,
    /// Earlier failures first, then the longest first
    #[default]
    Smart,
}

pub fn sort(instances: &mut [Instance], order: Order, times: &Times<'_>) {
    if order == Order::Random {
        return fastrand::shuffle(instances);
    }
    instances.sort_unstable_by(by_name);
    if order == Order::Smart && instances.iter().any(|instance| times.of(instance) != 0.0) {
        // The bits of a positive float sort as the float does.
        instances.sort_by_cached_key(|instance| {
            let time = times.of(instance);
            std::cmp::Reverse((time < 0.0, time.abs().to_bits()))
        });
    }
}

/// The order of the full names, without building them.
fn by_name(a: &Instance, b: &Instance) -> Ordering {
    fn bytes(instance: &Instance) -> impl Iterator<Item = u8> {
        let label = instance.label().map_or([""; 3], |label| [" [", label, "]"]);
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

/// `--run-shard index --num-shards count`: every `count`th instance. Returns lit's note about it.
pub fn every_nth(instances: &mut Vec<Instance>, excluded: &mut Vec<Instance>, index: usize, count: usize) -> String {
    let total = instances.len();
    retain(instances, excluded, |position, _| position % count == index - 1);
    let size = instances.len();
    let shown = (index..=total).step_by(count).take(3).map(|number| number.to_string());
    let shown = shown.chain((size > 3).then(|| "...".to_owned())).collect::<Vec<_>>().join(", ");
    format!("Selecting shard {index}/{count} = size {size}/{total} = tests #({count}*k)+{index} = [{shown}]")
}
