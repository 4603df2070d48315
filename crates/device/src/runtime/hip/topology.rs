//! Completes HIP's description of a card from the kernel driver's: its identity, its limits, and whose memory it uses.

use super::kfd::{self, Gpu};
use super::visibility;
use crate::card::{Behaviour, Card, pci_slot};
use crate::system::variable;

/// The PCI model id of the MI300A, an APU that HIP reports as integrated only from ROCm 6.2.
const MI300A: u64 = 0x74a0;

pub fn complete(card: &mut Card, gpus: &[Gpu]) {
    let position = position_of(card, gpus);
    if let Some(position) = position {
        card.pci = Some(gpus[position].pci.clone());
        card.kernel_id = Some(gpus[position].id);
        card.kernel_place = Some(gpus[..position].iter().filter(|gpu| gpu.unreachable.is_none()).count());
        card.id = Some(identity(card, position, gpus));
    }
    let gpu = position.map(|position| &gpus[position]);
    let is_mi300a = gpu.is_some_and(|gpu| gpu.model == Some(MI300A));
    card.shares_host_memory = is_mi300a || uses_host_memory(card);
    card.integrated |= card.shares_host_memory;
    let process_limit = Some(address_spaces(card, gpu));
    card.behaviour = Behaviour { process_limit, frees_memory_late: true, ..Behaviour::default() };
}

/// Which of the driver's cards this is.
///
/// Up to ROCm 6.1, HIP gives every partition of a card the PCI function 0. The card's place in ROCr's list tells them
/// apart. It is not used first, because places shift when a card drops off the bus.
fn position_of(card: &Card, gpus: &[Gpu]) -> Option<usize> {
    let pci = card.pci.as_deref()?;
    let reachable: Vec<usize> = (0..gpus.len()).filter(|&n| gpus[n].unreachable.is_none()).collect();
    let in_slot: Vec<usize> = reachable.iter().copied().filter(|&n| pci_slot(&gpus[n].pci) == pci_slot(pci)).collect();
    let only = |test: &dyn Fn(&Gpu) -> bool| {
        let mut matching = in_slot.iter().copied().filter(|&n| test(&gpus[n]));
        matching.next().filter(|_| matching.next().is_none())
    };
    let by_place = || {
        let place = visibility::rocr_index(&visibility::rocr_item(card.ordinal, &variable))?;
        reachable.get(place).copied().filter(|position| in_slot.contains(position))
    };
    only(&|_| true)
        .or_else(|| only(&|gpu| gpu.pci == pci && !pci.ends_with(".0")))
        .or_else(|| only(&|gpu| gpu.unique_id.is_some_and(|id| card.uuid == Some(format!("GPU-{id:016x}")))))
        .or_else(by_place)
}

/// The first of UUID, PCI address and position that no other card of the machine has, hidden ones included.
///
/// Lease pages name cards by this id, so for a card with a UUID or an address of its own it must never change.
fn identity(card: &Card, position: usize, gpus: &[Gpu]) -> String {
    let own = &gpus[position];
    let others = || gpus.iter().filter(|other| other.id != own.id);
    let shares_uuid = others().any(|other| match own.unique_id {
        Some(_) => other.unique_id == own.unique_id,
        None => pci_slot(&other.pci) == pci_slot(&own.pci),
    });
    match &card.uuid {
        Some(uuid) if !shares_uuid => uuid.clone(),
        _ if others().all(|other| other.pci != own.pci) => own.pci.clone(),
        _ => format!("hip-{position}"),
    }
}

/// An APU allocates from the larger of its firmware carve-out, which the host cannot use, and a share of the host's
/// memory. HIP's total is that larger one, and the driver's video memory is the carve-out.
fn uses_host_memory(card: &Card) -> bool {
    match kfd::video_memory(card, "total").zip(card.total) {
        Some((carve_out, total)) => carve_out.0 < total.0 / 10 * 9,
        None => card.integrated,
    }
}

/// How many processes the hardware can hold at once. With more, the driver swaps them, which is slow and has hung cards.
fn address_spaces(card: &Card, gpu: Option<&Gpu>) -> u32 {
    let arch = card.arch.as_deref().unwrap_or_default();
    let has_several_dies = arch.starts_with("gfx94") || arch.starts_with("gfx95");
    if has_several_dies && gpu.is_some_and(|gpu| gpu.dies == Some(1)) {
        // CPX mode, in which each die is a partition and two of them split a set of address spaces.
        6
    } else if has_several_dies || ["gfx908", "gfx90a"].contains(&arch) {
        13
    } else {
        // A card that can drive a display keeps half of its 16 for graphics.
        8
    }
}
