//! AMD's kernel driver as files: its device node, and who holds how much of a card.

use super::probe::{Card, Failure};
use crate::units::Bytes;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

const NODE: &str = "/dev/kfd";

pub fn has_node() -> bool {
    Path::new(NODE).exists()
}

/// Whether the driver is there and this user may use it.
pub fn check_node() -> Result<(), Failure> {
    match fs::File::options().read(true).write(true).open(NODE) {
        Ok(_) => Ok(()),
        Err(_) if !cfg!(target_os = "linux") => Ok(()),
        Err(error) if error.kind() == ErrorKind::NotFound => {
            Err(Failure::Absent(format!("HIP sees no device, and {NODE} is missing")))
        }
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            Err(Failure::Broken(format!("no permission to open {NODE}: join the group that owns it")))
        }
        Err(error) => Err(Failure::Broken(format!("cannot open {NODE}: {error}"))),
    }
}

fn root() -> PathBuf {
    std::env::var_os("RLIT_KFD_ROOT").map_or("/sys/class/kfd/kfd".into(), PathBuf::from)
}

fn number(file: PathBuf) -> Option<u64> {
    fs::read_to_string(file).ok()?.trim().parse().ok()
}

/// The driver's number for the card at this PCI id, if only one is there.
fn gpu_id(pci: &str) -> Option<u64> {
    let nodes = fs::read_dir(root().join("topology/nodes")).ok()?;
    let mut ids = nodes.flatten().filter_map(|node| {
        let properties = fs::read_to_string(node.path().join("properties")).ok()?;
        let value = |key: &str| -> Option<u32> {
            let mut lines = properties.lines().filter_map(|line| line.split_once(' '));
            lines.find(|(name, _)| *name == key)?.1.trim().parse().ok()
        };
        let (domain, at) = (value("domain").unwrap_or(0), value("location_id")?);
        let address = format!("{domain:04x}:{:02x}:{:02x}.{}", at >> 8, at >> 3 & 31, at & 7);
        number(node.path().join("gpu_id")).filter(|&id| id != 0 && address == pci)
    });
    ids.next().filter(|_| ids.next().is_none())
}

/// The processes that hold memory on the card.
pub fn processes(card: &Card) -> Option<Vec<(u32, Bytes)>> {
    let file = format!("vram_{}", gpu_id(card.pci.as_deref()?)?);
    let entries = fs::read_dir(root().join("proc")).ok()?.flatten();
    let uses = entries.filter_map(|entry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        let used = number(entry.path().join(&file)).filter(|&used| used > 0)?;
        Some((pid, Bytes(used)))
    });
    Some(uses.collect())
}

/// HIP's figure of free memory, lowered to the driver's: early ROCm 5 counts only the asking process.
pub fn free_memory(card: &Card, by_hip: Bytes) -> Bytes {
    let by_driver = || {
        let folder = Path::new("/sys/bus/pci/devices").join(card.pci.as_ref()?);
        let total = number(folder.join("mem_info_vram_total"))?;
        // On an APU or a partitioned card the driver describes other memory than HIP does.
        let same_memory = total.abs_diff(card.total?.0) < total / 50;
        let used = number(folder.join("mem_info_vram_used")).filter(|_| same_memory)?;
        Some(Bytes(total.saturating_sub(used)))
    };
    by_driver().map_or(by_hip, |free| free.min(by_hip))
}
