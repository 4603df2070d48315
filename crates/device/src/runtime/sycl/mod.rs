//! SYCL: the devices of DPC++ or of AdaptiveCpp.

mod listing;

#[cfg(fuzzing)]
pub use listing::exercise;

use super::{DeviceRuntime, Search, Variant};
use crate::card::{Card, Failure};
use crate::names::{Kind, PORTABLE_ARCH};
use crate::pin::{self, ADAPTIVE_CPP, OLD_SYCL, Pin, SYCL, Variables};
use crate::runtime::Runtime;
use crate::system::variable;
use crate::view::Device;
use indexmap::IndexSet;
use std::path::Path;
use std::sync::Arc;

const SELECT_NOTHING: &str = "!*:*";

pub struct Sycl;

impl DeviceRuntime for Sycl {
    fn devices(&self, search: &Search) -> Result<Vec<Device>, Failure> {
        match (search.source.variant, &search.source.path) {
            (Variant::AdaptiveCpp, _) => Ok(adaptive_cpp(search)),
            (_, Some(lister)) => dpcpp(search, lister),
            (_, None) => Err(Failure::Absent("sycl-ls was not found".into())),
        }
    }

    fn hiding(&self) -> &'static [(&'static str, &'static str)] {
        &[(SYCL, SELECT_NOTHING), (ADAPTIVE_CPP, "omp")]
    }

    /// Sets the selector that the devices' own pins use. The old one cannot select nothing, but can select the host.
    fn narrowing(&self, all: &[Arc<Device>], kept: &[Arc<Device>]) -> Variables {
        let selector = |(name, nothing): (&str, &str)| {
            all.first()?.access.pin.text(name, 0)?;
            let terms: IndexSet<_> = kept.iter().filter_map(|device| device.access.pin.text(name, 0)).collect();
            let value =
                if terms.is_empty() { nothing.into() } else { Vec::from_iter(terms).join(pin::separator(name)) };
            Some((name.to_owned(), value))
        };
        [(SYCL, SELECT_NOTHING), (OLD_SYCL, "host")].into_iter().filter_map(selector).collect()
    }
}

/// `sycl-ls` tells neither memory nor identity, so a GPU takes both from the runtime below SYCL.
fn dpcpp(search: &Search, lister: &Path) -> Result<Vec<Device>, Failure> {
    let listing = listing::list(lister, search.source.emulator.as_deref())?;
    let devices = (0..).zip(&listing.visible).map(|(place, entry)| {
        let by_number = |runtime| search.borrow(runtime).into_iter().find(|twin| twin.index == entry.index);
        let below = match (entry.kind, entry.backend.as_str()) {
            (Kind::Cpu, _) => None,
            (_, "hip") => by_number(Runtime::Hip),
            (_, "cuda") => by_number(Runtime::Cuda),
            _ => {
                let alike = |twin: &Device| twin.kind == Kind::Gpu && twin.name == entry.name;
                search.borrow(Runtime::OpenCl).into_iter().filter(alike).nth(entry.rank)
            }
        };
        let narrowed = below.is_some() && entry.is_native();
        let mut device = below.unwrap_or_else(|| Device::new(Runtime::Sycl, &entry.card(), &[], place));
        if !entry.is_native() {
            device.arch = PORTABLE_ARCH.into();
        }
        device.pinned(|pin| {
            let inherited = [pin::ROCR, pin::HIP, pin::CUDA, pin::LEVEL_ZERO];
            let pin = if narrowed { pin } else { Pin::default().inheriting(&inherited, &variable) };
            listing.select(pin, entry, narrowed)
        })
    });
    Ok(search.adopt(devices))
}

/// AdaptiveCpp has no lister with a stable format. It runs on the cards of HIP and CUDA, and always on the CPU.
fn adaptive_cpp(search: &Search) -> Vec<Device> {
    let mask = variable(ADAPTIVE_CPP);
    let mut devices = Vec::new();
    for gpu in search.borrow_gpus() {
        let backend = gpu.runtime.name();
        if mask.as_ref().is_none_or(|mask| mask.contains(backend)) {
            devices.push(gpu.pinned(|pin| pin.whole(ADAPTIVE_CPP, backend)));
        }
    }
    if devices.is_empty() {
        let card = Card { kind: Kind::Cpu, name: "AdaptiveCpp host device".into(), ..Card::default() };
        devices.push(Device::new(Runtime::Sycl, &card, &[], 0).pinned(|pin| pin.whole(ADAPTIVE_CPP, "omp")));
    }
    search.adopt(devices)
}
