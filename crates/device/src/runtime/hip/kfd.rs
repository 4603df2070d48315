//! AMD's kernel driver (KFD) as files: its device nodes, its list of cards, and who holds how much of each.
//!
//! The visibility variables do not affect these files, so they also describe the cards that are hidden from rlit.

use crate::card::{Card, Failure, pci_slot};
use crate::{child, system};
use rlit_base::units::Bytes;
use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;

pub const NODE: &str = "/dev/kfd";

/// What ROCr 5.2 takes of every card that it sees as it starts, in rlit's own probes too. A process that holds just this
/// does not use the card, and the block counts as free: a test's cost per process covers many of them.
const FIRST_BLOCK: Bytes = Bytes::mib(2);

pub fn has_node() -> bool {
    system::path(NODE).exists()
}

/// Whether the driver is there and admits this process.
///
/// A reset of any card locks the node for the whole machine. Opening it then fails, or on newer kernels blocks.
pub fn check_node() -> Result<(), Failure> {
    if !cfg!(target_os = "linux") {
        return Ok(());
    }
    let (sender, opened) = std::sync::mpsc::channel();
    std::thread::spawn(move || sender.send(system::try_node(NODE)));
    let resetting = |how| Failure::Resetting(format!("{NODE} is locked, as it is during a GPU reset: {how}"));
    match opened.recv_timeout(child::time_limit().mul_f64(0.75)) {
        Ok(Ok(())) => Ok(()),
        Ok(Err(error)) => Err(match error.kind() {
            ErrorKind::NotFound => Failure::Absent(format!("HIP sees no device, and {NODE} is missing")),
            ErrorKind::PermissionDenied => {
                Failure::Broken(format!("no permission to open {NODE}: join the group that owns it"))
            }
            // A driver with no card refuses too, and waiting would not change that.
            _ if gpus().is_empty() => Failure::Broken(format!("cannot open {NODE}: {error}")),
            _ => resetting(error.to_string()),
        }),
        Err(_) => Err(resetting("opening it blocks".into())),
    }
}

fn root() -> PathBuf {
    std::env::var_os("RLIT_KFD_ROOT").map_or_else(|| system::path("/sys/class/kfd/kfd"), PathBuf::from)
}

fn number(file: PathBuf) -> Option<u64> {
    fs::read_to_string(file).ok()?.trim().parse().ok()
}

/// A card or partition in the driver's topology.
pub struct Gpu {
    pub id: u64,
    /// For a partition, the PCI function is the partition's number.
    pub pci: String,
    /// The number from which the runtime makes the card's UUID.
    pub unique_id: Option<u64>,
    /// The PCI id of the card's model.
    pub model: Option<u64>,
    /// How many compute dies it has.
    pub dies: Option<u64>,
    /// `gfx90a`, whatever `HSA_OVERRIDE_GFX_VERSION` says.
    pub arch: Option<String>,
    /// Why ROCr cannot open its render node, and so leaves it out.
    pub unreachable: Option<String>,
    /// ROCr passes over a node that is missing or that a cgroup forbids. Any other fault stops it on every card.
    pub stops_rocr: bool,
}

/// The driver's cards, in the order in which ROCr numbers those that it can reach.
pub fn gpus() -> Vec<Gpu> {
    let entries = fs::read_dir(root().join("topology/nodes")).into_iter().flatten().flatten();
    let mut folders: Vec<(u32, PathBuf)> =
        entries.filter_map(|entry| Some((entry.file_name().to_str()?.parse().ok()?, entry.path()))).collect();
    folders.sort();
    let gpu = |(_, folder): (u32, PathBuf)| {
        let properties = fs::read_to_string(folder.join("properties")).ok()?;
        let value = |key: &str| -> Option<u64> {
            let mut lines = properties.lines().filter_map(|line| line.split_once(' '));
            lines.find(|(name, _)| *name == key)?.1.trim().parse().ok()
        };
        let (domain, at) = (value("domain").unwrap_or(0), value("location_id")?);
        let pci = format!("{domain:04x}:{:02x}:{:02x}.{}", at >> 8 & 255, at >> 3 & 31, at & 7);
        let fault = value("drm_render_minor").and_then(|minor| render_node_fault(minor, &pci));
        let arch = |version| format!("gfx{}{:x}{:x}", version / 10000, version / 100 % 100, version % 100);
        Some(Gpu {
            // A CPU has the id 0.
            id: number(folder.join("gpu_id")).filter(|&id| id != 0)?,
            unique_id: value("unique_id"),
            model: value("device_id"),
            dies: value("num_xcc"),
            arch: value("gfx_target_version").filter(|&version| version != 0).map(arch),
            stops_rocr: fault.as_ref().is_some_and(|(_, stops_rocr)| *stops_rocr),
            unreachable: fault.map(|(why, _)| why),
            pci,
        })
    };
    folders.into_iter().filter_map(gpu).collect()
}

/// Why the node cannot be opened, and whether that stops ROCr.
fn render_node_fault(minor: u64, pci: &str) -> Option<(String, bool)> {
    const EPERM: i32 = 1;
    let node = format!("/dev/dri/renderD{minor}");
    let error = system::try_node(&node).err()?;
    let cause = match error.kind() {
        ErrorKind::NotFound => "is missing: a container must be given it as well as /dev/kfd".into(),
        ErrorKind::PermissionDenied => "may not be opened: join the group that owns it".into(),
        _ => format!("cannot be opened: {error}"),
    };
    let stops_rocr = error.kind() != ErrorKind::NotFound && error.raw_os_error() != Some(EPERM);
    Some((format!("the AMD card at {pci} needs {node}, which {cause}"), stops_rocr))
}

/// The processes that use the card.
pub fn processes(card: &Card) -> Option<Vec<(u32, Bytes)>> {
    Some(holders(card)?.into_iter().filter(|(_, held)| *held != FIRST_BLOCK).collect())
}

/// The processes that hold memory on the card.
fn holders(card: &Card) -> Option<Vec<(u32, Bytes)>> {
    let file = format!("vram_{}", card.kernel_id?);
    let entries = fs::read_dir(root().join("proc")).ok()?.flatten();
    let uses = entries.filter_map(|entry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        let used = number(entry.path().join(&file)).filter(|&used| used > 0)?;
        Some((pid, Bytes(used)))
    });
    Some(uses.collect())
}

/// The `total` or `used` video memory of the whole card, whatever its partitions.
pub fn video_memory(card: &Card, figure: &str) -> Option<Bytes> {
    let slot = pci_slot(card.pci.as_deref()?);
    number(system::path(&format!("/sys/bus/pci/devices/{slot}.0/mem_info_vram_{figure}"))).map(Bytes)
}

/// HIP's figure of free memory, lowered to the driver's: early ROCm 5 counts only the asking process.
pub fn free_memory(card: &Card, by_hip: Bytes) -> Bytes {
    let by_driver = || {
        let total = video_memory(card, "total")?;
        // On an APU or a partitioned card the driver describes other memory than HIP does.
        let same_memory = total.0.abs_diff((card.total? + card.reserved.unwrap_or_default()).0) < total.0 / 50;
        let first_blocks = holders(card).into_iter().flatten().filter(|(_, held)| *held == FIRST_BLOCK);
        let used = video_memory(card, "used").filter(|_| same_memory)?;
        Some(total.saturating_sub(first_blocks.fold(used, |used, (_, held)| used.saturating_sub(held))))
    };
    by_driver().map_or(by_hip, |free| free.min(by_hip))
}
