//! What the name of an arch says: its vendor, its target features, and which devices can run its code.

use rlit_device::{Kind, Vendor};

/// AMD's portable code, which the runtime compiles for any of its GPUs.
const AMD_PORTABLE: &str = "amdgcnspirv";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Family {
    Amd,
    Nvidia,
    IntelGpu,
    /// A CPU's, or one that rlit does not know.
    Other,
}

impl Family {
    pub fn of(arch: &str) -> Family {
        if arch.starts_with("gfx") || arch == AMD_PORTABLE {
            Family::Amd
        } else if arch.starts_with("sm_") || arch.starts_with("compute_") {
            Family::Nvidia
        } else if arch.starts_with("intel_gpu_") {
            Family::IntelGpu
        } else {
            Family::Other
        }
    }

    pub fn vendor(self) -> Option<Vendor> {
        match self {
            Family::Amd => Some(Vendor::Amd),
            Family::Nvidia => Some(Vendor::Nvidia),
            Family::IntelGpu => Some(Vendor::Intel),
            Family::Other => None,
        }
    }

    pub fn kind(self) -> Kind {
        if self == Family::Other { Kind::Cpu } else { Kind::Gpu }
    }
}

/// The arch that a device would report for this one: `gfx90a` for `gfx90a:xnack+`, `sm_90` for `sm_90a`.
pub fn processor(arch: &str) -> &str {
    match Family::of(arch) {
        Family::Amd => arch.split(':').next().unwrap_or(arch),
        Family::Nvidia => arch.trim_end_matches(['a', 'f']),
        _ => arch,
    }
}

/// The target features of an AMD arch: `xnack+` for `gfx90a:xnack+`.
pub fn features(arch: &str) -> impl Iterator<Item = &str> {
    arch.split(':').skip(1).filter(move |_| Family::of(arch) == Family::Amd)
}

/// The processors that one of AMD's generic targets stands for, as LLVM's AMDGPU guide lists them.
fn members(generic: &str) -> &'static [&'static str] {
    match generic {
        "gfx9-generic" => &["gfx900", "gfx902", "gfx904", "gfx906", "gfx909", "gfx90c"],
        "gfx9-4-generic" => &["gfx942", "gfx950"],
        "gfx10-1-generic" => &["gfx1010", "gfx1011", "gfx1012", "gfx1013"],
        "gfx10-3-generic" => &["gfx1030", "gfx1031", "gfx1032", "gfx1033", "gfx1034", "gfx1035", "gfx1036"],
        "gfx11-generic" => &["gfx1100", "gfx1101", "gfx1102", "gfx1103", "gfx1150", "gfx1151", "gfx1152", "gfx1153"],
        "gfx12-generic" => &["gfx1200", "gfx1201"],
        _ => &[],
    }
}

/// Whether code for `arch` is meant for a device that reports `device_arch`. Target features are not looked at.
pub fn covers(arch: &str, device_arch: &str) -> bool {
    let processor = processor(arch);
    processor == device_arch
        || members(processor).contains(&device_arch)
        || (processor == AMD_PORTABLE && Family::of(device_arch) == Family::Amd)
}

/// What an arch is called in labels, folders and archives, given the lists in which the user has named archs.
///
/// That is its processor, unless a list has two forms of that processor. The features are then spelt in words, as in
/// `gfx90a-xnack-on`, because `+` and `-` would become the same in a folder's name.
pub fn short_name(arch: &str, lists: &[&[String]]) -> String {
    let has_two_forms = |list: &&[String]| {
        let mut forms = list.iter().filter(|other| processor(other) == processor(arch));
        forms.next().is_some_and(|first| forms.any(|other| other != first))
    };
    if !lists.iter().any(has_two_forms) {
        return processor(arch).into();
    }
    let word = |part: &str| match (part.strip_suffix('+'), part.strip_suffix('-')) {
        (Some(feature), _) => format!("{feature}-on"),
        (_, Some(feature)) => format!("{feature}-off"),
        _ => part.into(),
    };
    arch.split(':').map(word).collect::<Vec<_>>().join("-")
}
