//! Which cards an entry leases, and which it sees.

use super::entry::Entry;
use super::resources;
use crate::plan::DeviceNeed;

/// How many cards the entry could use, going by its resource groups or its MPI ranks.
fn gpus_wanted(entry: &Entry) -> u32 {
    let wanted = match resources::gpus_wanted(&entry.properties.resource_groups) {
        0 => entry.mpi_ranks(),
        of_groups => of_groups,
    };
    u32::try_from(wanted).unwrap_or(u32::MAX)
}

/// Sets how many cards the entry leases, and from which. Returns whether it is pinned to them.
///
/// An entry that picks cards by their numbers on the machine must see them all, and so it leases them all.
pub fn choose_cards(entry: &Entry, need: &mut DeviceNeed) -> bool {
    let usable = entry.tree.resources.usable_cards(&entry.properties.resource_groups, &need.pool);
    let counts_cards = entry.properties.generated_spec_file.is_some();
    if entry.chooses_its_cards() || counts_cards || usable.len() < need.count as usize {
        need.count = need.pool.len() as u32;
        return false;
    }
    need.count = need.count.max(gpus_wanted(entry).min(usable.len() as u32));
    if usable.len() < need.pool.len() {
        need.pool = usable.into();
    }
    true
}
