//! AMD's two layers of visibility variables.
//!
//! ROCr filters first, for everything that is built on it, and HIP's indices count within the result. Narrowing ROCr's
//! list therefore binds OpenMP and OpenCL too. A HIP that does not sit on ROCr, as on Windows, has only its own list.

use crate::pin::{self, AMD_OPENCL, ARCH_VARIABLES, CUDA, HIP, Lookup, NO_DEVICES, Pin, ROCR, Value};

/// The variables that HIP obeys. It reads CUDA's only when its own is unset.
pub const VARIABLES: [&str; 3] = [ROCR, HIP, CUDA];

/// The item of HIP's list that stands for a device.
fn hip_item(ordinal: u32, user: Lookup) -> String {
    pin::item(pin::hip_list(user), ordinal as usize).unwrap_or_else(|| ordinal.to_string())
}

/// What ROCr calls a HIP device before any list applies: its index among all usable cards, or its UUID.
pub fn rocr_item(ordinal: u32, user: Lookup) -> String {
    let in_hip = hip_item(ordinal, user);
    in_hip.parse().ok().and_then(|position| pin::item(user(ROCR), position)).unwrap_or(in_hip)
}

/// The index that an item of ROCr's list stands for. ROCr reads it as C does, so `010` is 8.
pub fn rocr_index(item: &str) -> Option<usize> {
    let item = item.trim_start_matches('+').to_ascii_lowercase();
    match item.strip_prefix("0x") {
        Some(digits) => usize::from_str_radix(digits, 16).ok(),
        None => usize::from_str_radix(&item, if item.starts_with('0') { 8 } else { 10 }).ok(),
    }
}

/// What a pin depends on, besides the user's variables.
#[derive(Clone, Copy, Default)]
pub struct Target<'a> {
    pub ordinal: u32,
    /// What ROCr calls the card, if that is known. The ordinal may not tell: HIP leaves out a card that it cannot set up.
    pub in_rocr: Option<&'a str>,
    pub through_rocr: bool,
    /// The machine may have NVIDIA cards too, so CUDA's variable is not just another name for HIP's.
    pub beside_nvidia: bool,
}

pub fn pin(target: Target, user: Lookup) -> Pin {
    let inherited = Vec::from_iter(ARCH_VARIABLES.iter().map(String::as_str).chain([ROCR]));
    let pin = Pin::default().inheriting(&inherited, user);
    let (pin, in_hip) = if target.through_rocr {
        let in_rocr = target.in_rocr.map_or_else(|| rocr_item(target.ordinal, user), String::from);
        (pin.with(ROCR, Value::Item(in_rocr)).with(HIP, Value::Place).with(AMD_OPENCL, Value::Place), Value::Place)
    } else {
        let in_hip = Value::Item(hip_item(target.ordinal, user));
        (pin.with(HIP, in_hip.clone()), in_hip)
    };
    // Some programs refuse to start if HIP's and CUDA's variables are both set and differ.
    match user(CUDA) {
        None => pin,
        Some(_) if target.beside_nvidia => pin.whole(CUDA, NO_DEVICES),
        Some(_) => pin.with(CUDA, in_hip),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pinned(user: &[(&str, &str)], ordinals: &[u32], target: Target) -> String {
        pin::describe(user, ordinals, |ordinal, user| pin(Target { ordinal, ..target }, user))
    }

    #[test]
    fn a_pin_goes_through_both_of_the_users_lists() {
        let pin = |user, ordinals| pinned(user, ordinals, Target { through_rocr: true, ..Target::default() });
        assert_eq!(pin(&[], &[2]), "HIP=0 ROCR=2");
        assert_eq!(pin(&[(ROCR, "4,5,7"), (HIP, "2,2,0")], &[1]), "HIP=0 ROCR=4");
        assert_eq!(pin(&[(ROCR, "4,5,7"), (HIP, "2,0")], &[0, 1]), "HIP=0,1 ROCR=7,4");
        assert_eq!(pin(&[(CUDA, "1")], &[0]), "CUDA=0 HIP=0 ROCR=1");
        assert_eq!(pin(&[(HIP, "GPU-ab,1")], &[0]), "HIP=0 ROCR=GPU-ab");
        assert_eq!(pin(&[(HIP, "\"3,1\"")], &[0, 1]), "HIP=0,1 ROCR=3,1");
        assert_eq!(pin(&[(HIP, ""), (CUDA, "2")], &[0]), "CUDA=0 HIP=0 ROCR=2");
    }

    #[test]
    fn rocrs_indices_have_any_base() {
        let indices = ["0", "10", "+2", "010", "0xA", "GPU-ab"].map(rocr_index);
        assert_eq!(indices, [Some(0), Some(10), Some(2), Some(8), Some(10), None]);
    }

    #[test]
    fn without_rocr_the_users_first_list_is_kept() {
        assert_eq!(pinned(&[(ROCR, "4,5,7"), (HIP, "2,0")], &[1], Target::default()), "HIP=0 ROCR=4,5,7");
    }

    #[test]
    fn a_pin_never_reveals_an_nvidia_card_that_the_user_hid() {
        let target = Target { through_rocr: true, beside_nvidia: true, ..Target::default() };
        assert_eq!(pinned(&[(HIP, "1"), (CUDA, "2")], &[0], target), "CUDA=-1 HIP=0 ROCR=1");
    }
}
