//! Which cards an entry leases, which it sees, and what its resource groups call them.
//!
//! An entry that is told ids may pass one to the runtime or copy it into a visibility variable. Both work only if the
//! cards keep their numbers, so such an entry's variables are left alone. Any other entry has its leased cards first.

use super::entry::{Changes, Entry};
use super::resources;
use crate::backend::Target;
use crate::format::Member;
use crate::format::planning::Candidate;
use crate::plan::{DeviceNeed, Refusal, Sight, TestVariables};
use rlit_device::{self as device, Device};
use std::sync::Arc;

/// How many cards the entry could use, going by its resource groups or its MPI ranks.
fn gpus_wanted(entry: &Entry) -> u32 {
    let wanted = match resources::gpus_wanted(&entry.properties.resource_groups) {
        0 => entry.mpi_ranks(),
        of_groups => of_groups,
    };
    u32::try_from(wanted).unwrap_or(u32::MAX)
}

/// The id of a card in a spec file that has these `ids`: its index, unless the ids fit the user's list of cards better.
fn numbering(ids: &[String], target: &Target) -> fn(&Device) -> String {
    let by_index: fn(&Device) -> String = |device| device.index.to_string();
    let by_list: fn(&Device) -> String = |device| device.users_name().unwrap_or_default();
    let matches = |id_of: fn(&Device) -> String| target.visible.iter().filter(|it| ids.contains(&id_of(it))).count();
    if matches(by_list) > matches(by_index) { by_list } else { by_index }
}

/// Sets which cards the entry sees, and how many it leases from which. The error says why it cannot run on this target.
pub fn choose(entry: &Entry, candidate: &Candidate<'_>, need: &mut DeviceNeed) -> Result<(), Refusal> {
    let Some(target) = candidate.features.target else { return Ok(()) };
    let (instance, groups) = (candidate.instance, &entry.properties.resource_groups);
    let changes = entry.environment_changes().unwrap_or_default();
    let own = TestVariables { of_config: &entry.tree.env, of_entry: Some(&changes), of_rules: instance.rules.env() };
    need.sight = Sight::Reordered(target.allowed.clone());
    need.follow_choice(own, candidate.features)?;
    if !own.choice(&need.pool[0]).is_empty() {
        return Ok(());
    }

    let given = Sight::Given(target.allowed.clone());
    let mut is_anywhere = entry.properties.generated_spec_file.is_some();
    match entry.tree.resources.gpu_ids(groups).filter(|_| !groups.is_empty()) {
        Some(ids) => {
            let id_of = numbering(&ids, target);
            let suits = |device: &&Arc<Device>| entry.tree.resources.has_slots_on(groups, &id_of(device));
            let mut usable: Vec<_> = need.pool.iter().filter(suits).cloned().collect();
            if usable.is_empty() {
                usable = target.allowed.iter().filter(suits).cloned().collect();
                if instance.named && !usable.is_empty() {
                    return Err(Refusal::because(format!("the resource spec file has no slots on {}", target.label)));
                }
            }
            if usable.len() >= need.count as usize {
                (need.pool, need.sight) = (usable.into(), given.clone());
            } else {
                // Its ids may stand for cards in a way that rlit does not know.
                is_anywhere |= !instance.named;
            }
        }
        None if resources::all_are_gpus(groups) && device::common_numbering(&target.visible).is_some() => {
            need.sight = given.clone();
        }
        None => {}
    }
    need.count = need.count.max(gpus_wanted(entry).min(need.pool.len() as u32));
    if is_anywhere {
        (need.count, need.sight) = (need.pool.len() as u32, given);
    }
    Ok(())
}

/// An entry with the cards that it has leased for one attempt.
pub struct Placed<'a> {
    entry: &'a Entry,
    target: &'a Target,
    need: &'a DeviceNeed,
    leased: &'a [Arc<Device>],
    own: TestVariables<'a>,
}

impl<'a> Placed<'a> {
    /// `changes` are the entry's own. `None` if it has no lease.
    pub fn new(entry: &'a Entry, member: Member<'a>, leased: &'a [Arc<Device>], changes: &'a Changes) -> Option<Self> {
        let own = TestVariables { of_entry: Some(changes), ..member.own_variables() };
        let (target, need) = member.instance.target.as_deref().zip(member.job.devices())?;
        (!leased.is_empty()).then_some(Placed { entry, target, need, leased, own })
    }

    fn sets_its_own_list(&self) -> bool {
        !self.own.choice(&self.leased[0]).is_empty()
    }

    fn listed_ids(&self) -> Option<Vec<String>> {
        self.entry.tree.resources.gpu_ids(&self.entry.properties.resource_groups)
    }

    /// With no spec file, whether rlit makes up ids for the entry.
    fn gets_made_up_ids(&self) -> bool {
        let is_given = matches!(self.need.sight, Sight::Given(_));
        is_given && resources::all_are_gpus(&self.entry.properties.resource_groups) && self.listed_ids().is_none()
    }

    /// The sets of ids that its groups may be given, best first. With none, any of the spec file's will do.
    pub fn id_sets(&self) -> Vec<Vec<String>> {
        let listed = self.listed_ids();
        if self.sets_its_own_list() || !(listed.is_some() || self.gets_made_up_ids()) {
            return Vec::new();
        }
        let mut listed = listed.unwrap_or_default();
        let id_of = numbering(&listed, self.target);
        let ids = |cards: &[Arc<Device>]| Vec::from_iter(cards.iter().map(|device| id_of(device)));
        let (allowed, visible) = (ids(&self.target.allowed), ids(&self.target.visible));
        listed.retain(|id| allowed.contains(id) || !visible.contains(id));
        vec![ids(self.leased), allowed, listed]
    }

    /// What rlit changes in the entry's variables. `hiding` hides the cards that `--device` leaves out.
    pub fn changes(&self, hiding: &[(String, String)]) -> Changes {
        let listed = self.listed_ids().unwrap_or_default();
        let id_of = numbering(&listed, self.target);
        let keeps_numbers = match self.sets_its_own_list() {
            true => matches!(self.need.sight, Sight::Given(_)),
            false if self.gets_made_up_ids() => {
                let changes = device::common_numbering(&self.target.visible).into_iter().flatten();
                return changes.map(|(name, value)| (name.into(), value.map(Into::into))).collect();
            }
            false => {
                self.entry.properties.generated_spec_file.is_some()
                    || self.target.visible.iter().any(|device| listed.contains(&id_of(device)))
            }
        };
        if keeps_numbers {
            return Changes::new();
        }
        let placing = self.need.sight.placing(self.target, self.leased, self.own);
        hiding.iter().chain(&placing).map(|(name, value)| (name.into(), Some(value.into()))).collect()
    }
}
