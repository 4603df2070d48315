//! The vendors' lists of visible cards, for programs that may see more cards than they have leased.

use super::names::Vendor;
use super::pin::{self, AMD_OPENCL, CUDA, HIP, LEVEL_ZERO, NO_DEVICES, OLD_SYCL, ROCR, SYCL, Variables};
use super::runtime::Runtime;
use super::system::variable;
use super::view::{Device, pinning};
use std::sync::Arc;

/// AMD's and NVIDIA's lists. Each both hides cards and sets their order.
const LISTS: [&str; 4] = [ROCR, HIP, CUDA, AMD_OPENCL];

impl Device {
    /// Whether a variable with this value, or with none, says which of the cards like this one a program uses.
    pub fn is_chosen_by(&self, name: &str, value: Option<&str>) -> bool {
        match (name, self.vendor) {
            // A selector with no number picks only a kind of device.
            (SYCL | OLD_SYCL, _) => value.is_some_and(|value| value.contains(|c: char| c.is_ascii_digit())),
            (_, Vendor::Amd) => LISTS.contains(&name),
            (_, Vendor::Nvidia) => name == CUDA,
            (_, Vendor::Intel) => name == LEVEL_ZERO,
            _ => false,
        }
    }

    /// What the user's list of visible cards calls this card. `None` if the user has set no list.
    pub fn users_name(&self) -> Option<String> {
        let origin = self.access.origin.as_ref()?;
        let list = match origin.runtime {
            Runtime::Hip => pin::hip_list(&variable).or_else(|| variable(ROCR)),
            Runtime::Cuda => variable(CUDA),
            _ => None,
        };
        pin::item(list, origin.card.ordinal as usize)
    }
}

/// The variables under which a program sees `devices` in this order. It has leased the first `leased` of them.
///
/// As little as possible is set, since programs read these lists too, and scripts replace them for their children.
/// With `replaces_own`, the test has set a list itself, which must not stay in force.
pub fn reordering(devices: &[Arc<Device>], leased: usize, replaces_own: bool) -> Variables {
    let is_list = |name: &str| LISTS.contains(&name);
    let mut variables = pinning(&devices[..leased]);
    variables.retain(|(name, _)| !is_list(name));
    let keeps_its_place = |(place, device): (u32, &Arc<Device>)| device.probed().is_some_and(|it| it.ordinal == place);
    if !replaces_own && (0..).zip(devices).all(keeps_its_place) {
        return variables;
    }
    let has_inner_list = replaces_own || [HIP, CUDA, AMD_OPENCL].into_iter().any(|name| variable(name).is_some());
    let is_needed = |name: &str, value: &str| match name {
        // On an AMD card, this would hide NVIDIA's.
        CUDA => value != NO_DEVICES,
        _ => has_inner_list || !devices[0].access.pin.is_place(name),
    };
    variables.extend(pinning(devices).into_iter().filter(|(name, value)| is_list(name) && is_needed(name, value)));
    variables
}

/// The changes to the user's variables after which the index of each of the `visible` cards names that card both in a
/// program's calls and in a list that a launcher sets. `None` if that would take showing a card that the user has hidden.
pub fn common_numbering(visible: &[Arc<Device>]) -> Option<Vec<(&'static str, Option<String>)>> {
    if visible.iter().all(|device| device.users_name().is_none_or(|name| name == device.index.to_string())) {
        return Some(Vec::new());
    }
    // HIP's list counts within ROCr's, so ROCr's can do all the hiding.
    let in_rocr = pinning(visible).into_iter().find(|(name, _)| name == ROCR).map(|(_, list)| list);
    let inner = [HIP, CUDA, AMD_OPENCL].map(|name| (name, None));
    visible[0].access.pin.is_place(HIP).then(|| inner.into_iter().chain([(ROCR, in_rocr)]).collect())
}
