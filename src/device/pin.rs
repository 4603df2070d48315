//! The environment variables that confine a program to its devices, or hide them all.
//!
//! A child's value replaces its parent's, and lit drops these variables from a test's environment. So a pin is worked
//! out through the user's own lists, and states everything that the runtime needs.

use super::probe::Card;
use super::{Device, Runtime, variable};
use std::sync::Arc;

pub const ROCR: &str = "ROCR_VISIBLE_DEVICES";
pub const HIP: &str = "HIP_VISIBLE_DEVICES";
pub const CUDA: &str = "CUDA_VISIBLE_DEVICES";
pub const AMD_OPENCL: &str = "GPU_DEVICE_ORDINAL";
pub const SYCL: &str = "ONEAPI_DEVICE_SELECTOR";
pub const OLD_SYCL: &str = "SYCL_DEVICE_FILTER";
pub const LEVEL_ZERO: &str = "ZE_AFFINITY_MASK";
pub const ADAPTIVE_CPP: &str = "ACPP_VISIBILITY_MASK";
pub const OFFLOAD: &str = "OMP_TARGET_OFFLOAD";

/// The variables that HIP obeys.
pub const AMD_VARIABLES: [&str; 3] = [ROCR, HIP, CUDA];

/// The variables with which users, Slurm and container runtimes hide devices.
pub const VISIBILITY_VARIABLES: [&str; 9] =
    [ROCR, HIP, CUDA, "CUDA_DEVICE_ORDER", AMD_OPENCL, SYCL, OLD_SYCL, LEVEL_ZERO, ADAPTIVE_CPP];

/// What one device gives to a variable, which matters when a test has several.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    /// The first device's value stands.
    Whole(String),
    /// An item of a list.
    Item(String),
    /// Its place among the test's devices, once a lower layer has hidden the others.
    Place,
}

#[derive(Clone, Debug, Default)]
pub struct Pin(Vec<(&'static str, Value)>);

impl Pin {
    pub fn with(mut self, name: &'static str, value: Value) -> Pin {
        self.0.retain(|(other, _)| *other != name);
        self.0.push((name, value));
        self
    }

    pub fn whole(self, name: &'static str, value: impl ToString) -> Pin {
        self.with(name, Value::Whole(value.to_string()))
    }

    /// Carries over the user's values of these variables.
    pub fn inheriting(self, names: &[&'static str], user: Lookup) -> Pin {
        let set = names.iter().filter_map(|&name| Some((name, user(name)?)));
        set.fold(self, |pin, (name, value)| pin.whole(name, value))
    }

    fn get(&self, name: &str) -> Option<&Value> {
        let found = self.0.iter().find(|(other, _)| *other == name);
        found.map(|(_, value)| value)
    }
}

/// Reads one of the user's variables.
pub type Lookup<'a> = &'a dyn Fn(&str) -> Option<String>;

/// The item at `position` of a list of devices in which, as in HIP, repeats do not count.
fn item(list: Option<String>, position: usize) -> Option<String> {
    let list = list?;
    let items: indexmap::IndexSet<&str> = list.split(',').map(str::trim).collect();
    items.get_index(position).map(|&item| item.to_owned())
}

/// Pins an AMD card. `uuid` is given if it tells the card from the others.
///
/// ROCr filters first, for all that is built on it, and HIP's indices count within the result. Narrowing ROCr's list
/// therefore binds OpenMP and OpenCL too. A HIP that does not sit on ROCr has only its own list.
pub fn amd(card: &Card, uuid: Option<&str>, through_rocr: bool, user: Lookup) -> Pin {
    let pin =
        Pin::default().inheriting(&["HSA_OVERRIDE_GFX_VERSION", "HSA_XNACK"], user).inheriting(&AMD_VARIABLES, user);
    let listed = item(user(HIP).or_else(|| user(CUDA)), card.ordinal as usize);
    let in_hip = listed.unwrap_or_else(|| card.ordinal.to_string());
    if !through_rocr {
        return pin.with(HIP, Value::Item(in_hip));
    }
    let in_rocr = match in_hip.parse() {
        Ok(position) => item(user(ROCR), position)
            // Unlike an index, a UUID still names the card after another has dropped off the bus.
            .or_else(|| uuid.filter(|_| user(HIP).or(user(CUDA)).is_none()).map(String::from))
            .unwrap_or(in_hip),
        Err(_) => in_hip,
    };
    pin.with(ROCR, Value::Item(in_rocr)).with(HIP, Value::Place).with(AMD_OPENCL, Value::Place)
}

/// Pins an NVIDIA card. `uuid` is given if it tells the card from the others.
pub fn nvidia(card: &Card, uuid: Option<&str>, user: Lookup) -> Pin {
    if let Some(uuid) = uuid {
        return Pin::default().with(CUDA, Value::Item(uuid.into()));
    }
    let listed = item(user(CUDA), card.ordinal as usize);
    Pin::default()
        .inheriting(&["CUDA_DEVICE_ORDER"], user)
        .with(CUDA, Value::Item(listed.unwrap_or_else(|| card.ordinal.to_string())))
}

fn join(pins: &[&Pin]) -> Vec<(String, String)> {
    let Some(first) = pins.first() else {
        return Vec::new();
    };
    let joined = first.0.iter().map(|&(name, ref value)| {
        let part = |(place, pin): (usize, &&Pin)| match pin.get(name)? {
            Value::Whole(text) | Value::Item(text) => Some(text.clone()),
            Value::Place => Some(place.to_string()),
        };
        let count = if matches!(value, Value::Whole(_)) { 1 } else { pins.len() };
        let parts: Vec<_> = pins[..count].iter().enumerate().filter_map(part).collect();
        (name.to_owned(), parts.join(if name == SYCL { ";" } else { "," }))
    });
    joined.collect()
}

/// The variables that confine a program to `devices` and forbid a fallback to the CPU.
pub fn pinning(devices: &[Arc<Device>]) -> Vec<(String, String)> {
    join(&devices.iter().map(|device| &device.access.pin).collect::<Vec<_>>())
}

/// The variables under which a program finds no device of these runtimes.
pub fn hiding(runtimes: &[Runtime]) -> Vec<(String, String)> {
    // A list ends at its first bad item. An empty one would do too, but Windows cannot hold an empty variable.
    const GPUS: [(&str, &str); 3] = [(ROCR, "-1"), (HIP, "-1"), (CUDA, "-1")];
    let own = |runtime: &Runtime| match runtime {
        Runtime::Hip | Runtime::Cuda => [].as_slice(),
        Runtime::Sycl => &[(SYCL, "!*:*"), (ADAPTIVE_CPP, "omp")],
        Runtime::OpenMp | Runtime::Host => &[(OFFLOAD, "DISABLED")],
        Runtime::OpenCl => &[("OCL_ICD_VENDORS", "none"), ("OCL_ICD_FILENAMES", "none")],
    };
    let all: indexmap::IndexSet<_> = GPUS.iter().chain(runtimes.iter().flat_map(own)).collect();
    all.iter().map(|&&(name, value)| (name.into(), value.into())).collect()
}

/// `A=1 and B=`, of those among `names` that the user has set.
pub fn settings(names: &[&str]) -> String {
    let set = names.iter().filter_map(|name| Some(format!("{name}={}", variable(name)?)));
    set.collect::<Vec<_>>().join(" and ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pinned(user: &[(&str, &str)], ordinals: &[u32], make: impl Fn(&Card, Lookup) -> Pin) -> String {
        let lookup = |name: &str| user.iter().find(|(k, _)| *k == name).map(|(_, v)| v.to_string());
        let card = |&ordinal| Card { ordinal, ..Card::default() };
        let pins: Vec<_> = ordinals.iter().map(|ordinal| make(&card(ordinal), &lookup)).collect();
        let mut set: Vec<_> = join(&pins.iter().collect::<Vec<_>>())
            .iter()
            .filter(|(name, _)| name != AMD_OPENCL)
            .map(|(name, value)| format!("{}={value}", name.trim_end_matches("_VISIBLE_DEVICES")))
            .collect();
        set.sort();
        set.join(" ")
    }

    #[test]
    fn an_amd_pin_goes_through_both_of_the_users_lists() {
        let pin = |user, ordinals| pinned(user, ordinals, |card, user| amd(card, None, true, user));
        assert_eq!(pin(&[], &[2]), "HIP=0 ROCR=2");
        assert_eq!(pin(&[(ROCR, "4,5,7"), (HIP, "2,2,0")], &[1]), "HIP=0 ROCR=4");
        assert_eq!(pin(&[(ROCR, "4,5,7"), (HIP, "2,0")], &[0, 1]), "HIP=0,1 ROCR=7,4");
        assert_eq!(pin(&[(CUDA, "1")], &[0]), "CUDA=1 HIP=0 ROCR=1");
        assert_eq!(pin(&[(HIP, "GPU-ab,1")], &[0]), "HIP=0 ROCR=GPU-ab");
    }

    #[test]
    fn without_rocr_the_users_first_list_is_kept() {
        let user = [(ROCR, "4,5,7"), (HIP, "2,0")];
        let pin = pinned(&user, &[1], |card, user| amd(card, None, false, user));
        assert_eq!(pin, "HIP=0 ROCR=4,5,7");
    }

    #[test]
    fn an_nvidia_pin_never_leaves_the_users_list() {
        let user = [(CUDA, "3,1")];
        assert_eq!(pinned(&user, &[0], |card, user| nvidia(card, None, user)), "CUDA=3");
        assert_eq!(pinned(&user, &[0], |card, user| nvidia(card, Some("GPU-a"), user)), "CUDA=GPU-a");
    }
}
