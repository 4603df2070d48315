//! Meets an entry's `RESOURCE_GROUPS`, and writes the `CTEST_RESOURCE_GROUP_*` variables.
//!
//! The scheduler chooses an entry's cards, and `cards` says which ids stand for them. With no spec file, slots limit
//! nothing. With one, slots are counted here, and an entry that has its lease may still have to wait for them.

use super::properties::ResourceGroup;
use super::spec::{self, Requirement, Resource, Spec};
use crate::plan::Lock;
use parking_lot::{Condvar, Mutex};
use rlit_os::Tree;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

pub const COUNT_VARIABLE: &str = "CTEST_RESOURCE_GROUP_COUNT";

/// How often an entry that waits for slots looks at whether the run was stopped.
const TICK: Duration = Duration::from_millis(100);

/// The resources of one tree.
#[derive(Default)]
pub struct Resources {
    /// A given file's from the start, or a generated file's once its entry has run.
    spec: Mutex<Option<Arc<Spec>>>,
    /// The slots in use, by type and id.
    used: Mutex<HashMap<(String, String), u64>>,
    freed: Condvar,
}

/// What one run of an entry may use. Its slots are given back on drop.
pub struct Grant<'a> {
    resources: &'a Resources,
    held: Vec<((String, String), u64)>,
    pub variables: Vec<(String, String)>,
}

type Offers<'a> = BTreeMap<&'a str, Vec<Resource>>;

fn requirements(groups: &[ResourceGroup]) -> impl Iterator<Item = &Requirement> {
    groups.iter().flat_map(|group| &group.requirements)
}

fn slots_wanted(groups: &[ResourceGroup], kind: &str) -> Vec<u64> {
    requirements(groups).filter(|it| it.kind == kind).map(|it| it.slots).collect()
}

/// Whether a resource type stands for cards. Projects call it `gpus`, or name it after the arch, as in `gfx90a`.
fn is_gpu(kind: &str) -> bool {
    kind.contains("gpu") || kind.starts_with("gfx")
}

/// Whether there are groups, and they ask for nothing but cards.
pub fn all_are_gpus(groups: &[ResourceGroup]) -> bool {
    !groups.is_empty() && requirements(groups).all(|it| is_gpu(&it.kind))
}

/// How many cards the groups could use: one for each requirement.
pub fn gpus_wanted(groups: &[ResourceGroup]) -> usize {
    requirements(groups).filter(|it| is_gpu(&it.kind)).count()
}

impl Resources {
    pub fn set_spec(&self, spec: Spec) {
        *self.spec.lock() = Some(Arc::new(spec));
    }

    fn spec(&self) -> Option<Arc<Spec>> {
        self.spec.lock().clone()
    }

    /// The ids that the spec file has for the kinds of card that `groups` ask for. `None` if there is no file.
    pub fn gpu_ids(&self, groups: &[ResourceGroup]) -> Option<Vec<String>> {
        let spec = self.spec()?;
        let kinds: BTreeSet<_> = requirements(groups).map(|it| it.kind.as_str()).filter(|kind| is_gpu(kind)).collect();
        Some(kinds.into_iter().flat_map(|kind| spec.resources(kind)).map(|it| it.id.clone()).collect())
    }

    /// Whether the spec file gives the card with this id enough slots for some requirement of `groups`.
    pub fn has_slots_on(&self, groups: &[ResourceGroup], id: &str) -> bool {
        let Some(spec) = self.spec() else { return false };
        let mut wanted = requirements(groups).filter(|it| is_gpu(&it.kind));
        wanted.any(|wanted| spec.resources(&wanted.kind).iter().any(|it| it.id == id && it.slots >= wanted.slots))
    }

    /// Each type's slots as one lock, so that the scheduler seldom starts an entry that would wait for slots.
    pub fn locks(&self, groups: &[ResourceGroup]) -> Vec<Lock> {
        let Some(spec) = self.spec() else {
            return Vec::new();
        };
        let kinds: BTreeSet<_> = requirements(groups).map(|it| it.kind.as_str()).collect();
        let lock = |kind| Lock {
            name: format!("the resource {kind}").into(),
            amount: slots_wanted(groups, kind).into_iter().fold(0, u64::saturating_add),
            capacity: spec.resources(kind).iter().map(|it| it.slots).fold(0, u64::saturating_add),
        };
        kinds.into_iter().map(lock).filter(|lock| (1..=lock.capacity).contains(&lock.amount)).collect()
    }

    /// Waits for the slots that `groups` ask for, on the first of `id_sets` that has enough cards, or with no such
    /// set on any card. The error says what is lacking.
    pub fn acquire(&self, groups: &[ResourceGroup], id_sets: &[Vec<String>], tree: &Tree) -> Result<Grant<'_>, String> {
        let mut grant = self.offer_nothing();
        let Some(offers) = self.offers(groups, id_sets)? else {
            return Ok(grant);
        };
        let mut used = self.used.lock();
        let chosen = loop {
            if let Ok(chosen) = choose(groups, &offers, &used) {
                break chosen;
            } else if tree.stopped().is_some() {
                return Err("the run was stopped while the test waited for its resources".into());
            }
            self.freed.wait_for(&mut used, TICK);
        };
        if self.spec().is_some() {
            for (wanted, offer) in requirements(groups).zip(&chosen) {
                let key = (wanted.kind.clone(), offer.id.clone());
                *used.entry(key.clone()).or_default() += wanted.slots;
                grant.held.push((key, wanted.slots));
            }
        }
        drop(used);
        grant.variables = variables(groups, &chosen);
        Ok(grant)
    }

    /// What [`Resources::acquire`] would give on an idle machine. It holds no slots.
    pub fn preview(&self, groups: &[ResourceGroup], id_sets: &[Vec<String>]) -> Result<Grant<'_>, String> {
        let mut grant = self.offer_nothing();
        if let Some(offers) = self.offers(groups, id_sets)? {
            let chosen = choose(groups, &offers, &HashMap::new())?;
            grant.variables = variables(groups, &chosen);
        }
        Ok(grant)
    }

    fn offer_nothing(&self) -> Grant<'_> {
        Grant { resources: self, held: Vec::new(), variables: Vec::new() }
    }

    /// What the entry may be given. `None` if it gets no variables, as under CTest with no spec file.
    fn offers<'a>(&self, groups: &'a [ResourceGroup], id_sets: &[Vec<String>]) -> Result<Option<Offers<'a>>, String> {
        let for_each_kind = |offers: &dyn Fn(&str) -> Vec<Resource>| -> Offers<'a> {
            requirements(groups).map(|it| (it.kind.as_str(), offers(&it.kind))).collect()
        };
        let Some(spec) = self.spec() else {
            let unlimited = |id: &String| Resource { id: id.clone(), slots: u64::MAX };
            return Ok(id_sets.first().map(|ids| for_each_kind(&|_| ids.iter().map(unlimited).collect())));
        };
        let within = |ids: Option<&Vec<String>>| {
            let offers = for_each_kind(&|kind| {
                let is_offered = |it: &&Resource| !is_gpu(kind) || ids.is_none_or(|ids| ids.contains(&it.id));
                spec.resources(kind).iter().filter(is_offered).cloned().collect()
            });
            choose(groups, &offers, &HashMap::new())?;
            Ok::<_, String>(Some(offers))
        };
        let anywhere = within(None)?;
        match id_sets.iter().find_map(|ids| within(Some(ids)).ok()) {
            None if id_sets.is_empty() => Ok(anywhere),
            found => found.ok_or("the resource spec file has too few slots on the cards that --device leaves".into()),
        }
    }
}

/// One offer for each requirement, in order. The error names the type that is short.
fn choose<'a>(
    groups: &[ResourceGroup],
    offers: &'a Offers<'_>,
    used: &HashMap<(String, String), u64>,
) -> Result<Vec<&'a Resource>, String> {
    let mut places = HashMap::new();
    for (&kind, offers) in offers {
        let in_use = |offer: &Resource| used.get(&(kind.to_owned(), offer.id.clone())).copied().unwrap_or(0);
        let free: Vec<_> = offers.iter().map(|offer| offer.slots.saturating_sub(in_use(offer))).collect();
        let wanted = slots_wanted(groups, kind);
        let short = || format!("it asks for {wanted:?} slots of {kind}, and the resource spec file has {free:?}");
        let found = spec::place(&wanted, &free).ok_or_else(short)?;
        places.insert(kind, found.into_iter().map(|place| &offers[place]));
    }
    Ok(requirements(groups).filter_map(|it| places.get_mut(it.kind.as_str())?.next()).collect())
}

fn variables(groups: &[ResourceGroup], chosen: &[&Resource]) -> Vec<(String, String)> {
    let mut variables = vec![(COUNT_VARIABLE.to_owned(), groups.len().to_string())];
    let mut chosen = chosen.iter();
    for (number, group) in groups.iter().enumerate() {
        let mut by_kind: BTreeMap<&str, Vec<String>> = BTreeMap::new();
        for (wanted, offer) in group.requirements.iter().zip(&mut chosen) {
            by_kind.entry(&wanted.kind).or_default().push(format!("id:{},slots:{}", offer.id, wanted.slots));
        }
        let name = format!("CTEST_RESOURCE_GROUP_{number}");
        variables.push((name.clone(), Vec::from_iter(by_kind.keys().copied()).join(",")));
        variables
            .extend(by_kind.iter().map(|(kind, items)| (format!("{name}_{}", kind.to_uppercase()), items.join(";"))));
    }
    variables
}

impl Drop for Grant<'_> {
    fn drop(&mut self) {
        let mut used = self.resources.used.lock();
        for (key, slots) in self.held.drain(..) {
            *used.entry(key).or_default() -= slots;
        }
        self.resources.freed.notify_all();
    }
}
