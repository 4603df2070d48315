//! A pin: the environment variables that confine a program to one device.
//!
//! A child's value replaces its parent's, and lit drops these variables from a test's environment. So a pin is worked
//! out through the user's own lists, and states everything that the runtime needs.

use std::sync::LazyLock;

pub const ROCR: &str = "ROCR_VISIBLE_DEVICES";
pub const HIP: &str = "HIP_VISIBLE_DEVICES";
pub const CUDA: &str = "CUDA_VISIBLE_DEVICES";
pub const AMD_OPENCL: &str = "GPU_DEVICE_ORDINAL";
pub const SYCL: &str = "ONEAPI_DEVICE_SELECTOR";
pub const OLD_SYCL: &str = "SYCL_DEVICE_FILTER";
pub const LEVEL_ZERO: &str = "ZE_AFFINITY_MASK";
pub const ADAPTIVE_CPP: &str = "ACPP_VISIBILITY_MASK";
pub const OFFLOAD: &str = "OMP_TARGET_OFFLOAD";

/// The variables with which users, Slurm and container runtimes hide devices.
pub const VISIBILITY_VARIABLES: [&str; 9] =
    [ROCR, HIP, CUDA, "CUDA_DEVICE_ORDER", AMD_OPENCL, SYCL, OLD_SYCL, LEVEL_ZERO, ADAPTIVE_CPP];

/// The variables that change which arch ROCr takes a card for, or the features of that arch. A program must have the
/// values that the probe had, or it is built for one arch and run as another.
pub static ARCH_VARIABLES: LazyLock<Vec<String>> = LazyLock::new(|| {
    // Each processor, card and partition is a node of the driver, and can have an override of its own.
    const MOST_NODES: u32 = 128;
    let of_nodes = (0..MOST_NODES).map(|node| format!("HSA_OVERRIDE_GFX_VERSION_{node}"));
    ["HSA_OVERRIDE_GFX_VERSION", "HSA_XNACK", "HSA_ENABLE_SRAMECC"]
        .map(String::from)
        .into_iter()
        .chain(of_nodes)
        .collect()
});

/// A list of no devices. An empty one would do too, but Windows cannot hold an empty variable.
pub const NO_DEVICES: &str = "-1";

/// Environment variables to set, in order.
pub type Variables = Vec<(String, String)>;

/// Reads one of the user's variables.
pub type Lookup<'a> = &'a dyn Fn(&str) -> Option<String>;

/// What one device contributes to a variable. The cases differ only when a test has several devices.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    /// The whole value, which is taken from the test's first device.
    Whole(String),
    /// One item of a list.
    Item(String),
    /// The device's place among the test's devices, for a list that applies after another has hidden the rest.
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

    /// Whether the variable only counts the cards that another has left.
    pub fn is_place(&self, name: &str) -> bool {
        self.0.iter().any(|(other, value)| *other == name && *value == Value::Place)
    }

    /// What this device contributes to a variable, as the test's device number `place`.
    pub fn text(&self, name: &str, place: usize) -> Option<String> {
        let (_, value) = self.0.iter().find(|(other, _)| *other == name)?;
        Some(match value {
            Value::Whole(text) | Value::Item(text) => text.clone(),
            Value::Place => place.to_string(),
        })
    }
}

/// The list by which HIP chose the cards that it sees: its own variable, else CUDA's, without any quotes around it.
///
/// An empty list does not count. HIP 5 ignores it, and under one HIP 6 has no card to ask about.
pub fn hip_list(user: Lookup) -> Option<String> {
    let unquoted = |list: String| {
        let inside = list.trim_matches(' ').strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
        inside.unwrap_or(&list).to_owned()
    };
    [HIP, CUDA].into_iter().filter_map(user).map(unquoted).find(|list| !list.is_empty())
}

/// The item at `position` of a list of devices. As in HIP, repeats do not count.
pub fn item(list: Option<String>, position: usize) -> Option<String> {
    let list = list?;
    let items: indexmap::IndexSet<&str> = list.split(',').map(str::trim).collect();
    items.get_index(position).map(|&item| item.to_owned())
}

/// What goes between the items of a variable's list.
pub fn separator(name: &str) -> &'static str {
    if name == SYCL { ";" } else { "," }
}

/// The variables that leave a program the devices of all these pins.
pub fn join(pins: &[&Pin]) -> Variables {
    let Some(first) = pins.first() else {
        return Vec::new();
    };
    let joined = first.0.iter().map(|(name, value)| {
        let count = if matches!(value, Value::Whole(_)) { 1 } else { pins.len() };
        let parts: Vec<_> = pins[..count].iter().enumerate().filter_map(|(place, pin)| pin.text(name, place)).collect();
        (name.to_string(), parts.join(separator(name)))
    });
    joined.collect()
}

/// `HIP=0 ROCR=2`: what `make` gives for these cards when the user has set `user`.
#[cfg(test)]
pub fn describe(user: &[(&str, &str)], ordinals: &[u32], make: impl Fn(u32, Lookup) -> Pin) -> String {
    let lookup = |name: &str| user.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string());
    let pins: Vec<_> = ordinals.iter().map(|&ordinal| make(ordinal, &lookup)).collect();
    let mut set: Vec<_> = join(&pins.iter().collect::<Vec<_>>())
        .iter()
        .filter(|(name, _)| name != AMD_OPENCL)
        .map(|(name, value)| format!("{}={value}", name.trim_end_matches("_VISIBLE_DEVICES")))
        .collect();
    set.sort();
    set.join(" ")
}
