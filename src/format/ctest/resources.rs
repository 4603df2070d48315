//! Meets an entry's `RESOURCE_GROUPS`, and writes the `CTEST_RESOURCE_GROUP_*` variables.
//!
//! The scheduler chooses an entry's cards. The ids that the entry is told count within those cards, since they are all
//! that it sees. With no spec file, slots limit nothing. With one, slots are counted here, and an entry that has its
//! lease may still have to wait for them.

use super::properties::ResourceGroup;
use super::spec::{self, Requirement, Resource, Spec};
use crate::device::Device;
use crate::os::Tree;
use crate::plan::Lock;
use parking_lot::{Condvar, Mutex};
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
    /// False if the spec file's ids are not those of the leased cards. The entry must then see every card.
    pub allows_pinning: bool,
}

/// A resource that an entry may be given.
struct Offer {
    resource: Resource,
    /// What the entry is told.
    shown_id: String,
}

type Offers<'a> = BTreeMap<&'a str, Vec<Offer>>;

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

    /// The cards of `pool` that the spec file lists with enough slots for some requirement; all, if there is no file.
    pub fn usable_cards(&self, groups: &[ResourceGroup], pool: &[Arc<Device>]) -> Vec<Arc<Device>> {
        let Some(spec) = self.spec().filter(|_| gpus_wanted(groups) > 0) else {
            return pool.to_vec();
        };
        let suits = |device: &Device, wanted: &Requirement| {
            let id = device.index.to_string();
            is_gpu(&wanted.kind)
                && spec.resources(&wanted.kind).iter().any(|it| it.id == id && it.slots >= wanted.slots)
        };
        pool.iter().filter(|device| requirements(groups).any(|wanted| suits(device, wanted))).cloned().collect()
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

    /// Waits for the slots that `groups` ask for, on the `pinned` cards if it can. The error says what is lacking.
    pub fn acquire(&self, groups: &[ResourceGroup], pinned: &[Arc<Device>], tree: &Tree) -> Result<Grant<'_>, String> {
        let mut grant = self.offer_nothing();
        let Some((offers, allows_pinning)) = self.offers(groups, pinned)? else {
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
                let key = (wanted.kind.clone(), offer.resource.id.clone());
                *used.entry(key.clone()).or_default() += wanted.slots;
                grant.held.push((key, wanted.slots));
            }
        }
        drop(used);
        (grant.variables, grant.allows_pinning) = (variables(groups, &chosen), allows_pinning);
        Ok(grant)
    }

    /// What [`Resources::acquire`] would give on an idle machine. It holds no slots.
    pub fn preview(&self, groups: &[ResourceGroup], pinned: &[Arc<Device>]) -> Result<Grant<'_>, String> {
        let mut grant = self.offer_nothing();
        if let Some((offers, allows_pinning)) = self.offers(groups, pinned)? {
            let chosen = choose(groups, &offers, &HashMap::new())?;
            (grant.variables, grant.allows_pinning) = (variables(groups, &chosen), allows_pinning);
        }
        Ok(grant)
    }

    fn offer_nothing(&self) -> Grant<'_> {
        Grant { resources: self, held: Vec::new(), variables: Vec::new(), allows_pinning: true }
    }

    /// What the entry may be given, and whether that agrees with pinning it.
    /// `None` if it gets no variables, as under CTest with no spec file.
    fn offers<'a>(
        &self,
        groups: &'a [ResourceGroup],
        pinned: &[Arc<Device>],
    ) -> Result<Option<(Offers<'a>, bool)>, String> {
        let for_each_kind = |offers: &dyn Fn(&str) -> Vec<Offer>| -> Offers<'a> {
            requirements(groups).map(|it| (it.kind.as_str(), offers(&it.kind))).collect()
        };
        let Some(spec) = self.spec() else {
            let all_are_gpus = !groups.is_empty() && requirements(groups).all(|it| is_gpu(&it.kind));
            let unlimited = |place: usize| Offer {
                resource: Resource { id: place.to_string(), slots: u64::MAX },
                shown_id: place.to_string(),
            };
            let offers = for_each_kind(&|_| (0..pinned.len()).map(unlimited).collect());
            return Ok((all_are_gpus && !pinned.is_empty()).then_some((offers, true)));
        };
        let as_written = |kind: &str| {
            spec.resources(kind).iter().map(|it| Offer { resource: it.clone(), shown_id: it.id.clone() }).collect()
        };
        let among_pinned = |resource: &Resource| {
            let place = pinned.iter().position(|device| device.index.to_string() == resource.id)?;
            Some(Offer { resource: resource.clone(), shown_id: place.to_string() })
        };
        let on_cards = for_each_kind(&|kind| match is_gpu(kind) {
            true => spec.resources(kind).iter().filter_map(among_pinned).collect(),
            false => as_written(kind),
        });
        if choose(groups, &on_cards, &HashMap::new()).is_ok() {
            return Ok(Some((on_cards, true)));
        }
        let anywhere = for_each_kind(&as_written);
        choose(groups, &anywhere, &HashMap::new())?;
        Ok(Some((anywhere, false)))
    }
}

/// One offer for each requirement, in order. The error names the type that is short.
fn choose<'a>(
    groups: &[ResourceGroup],
    offers: &'a Offers<'_>,
    used: &HashMap<(String, String), u64>,
) -> Result<Vec<&'a Offer>, String> {
    let mut places = HashMap::new();
    for (&kind, offers) in offers {
        let in_use = |offer: &Offer| used.get(&(kind.to_owned(), offer.resource.id.clone())).copied().unwrap_or(0);
        let free: Vec<_> = offers.iter().map(|offer| offer.resource.slots.saturating_sub(in_use(offer))).collect();
        let wanted = slots_wanted(groups, kind);
        let short = || format!("it asks for {wanted:?} slots of {kind}, and the resource spec file has {free:?}");
        let found = spec::place(&wanted, &free).ok_or_else(short)?;
        places.insert(kind, found.into_iter().map(|place| &offers[place]));
    }
    Ok(requirements(groups).filter_map(|it| places.get_mut(it.kind.as_str())?.next()).collect())
}

fn variables(groups: &[ResourceGroup], chosen: &[&Offer]) -> Vec<(String, String)> {
    let mut variables = vec![(COUNT_VARIABLE.to_owned(), groups.len().to_string())];
    let mut chosen = chosen.iter();
    for (number, group) in groups.iter().enumerate() {
        let mut by_kind: BTreeMap<&str, Vec<String>> = BTreeMap::new();
        for (wanted, offer) in group.requirements.iter().zip(&mut chosen) {
            by_kind.entry(&wanted.kind).or_default().push(format!("id:{},slots:{}", offer.shown_id, wanted.slots));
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
