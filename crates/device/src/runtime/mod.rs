//! The vendor libraries through which devices are seen, each behind the trait `DeviceRuntime`.
//!
//! To add one, name it in `name.rs`, implement the trait in a file here, and add it to `of`.

mod cuda;
mod hip;
mod host;
mod library;
mod name;
mod opencl;
mod openmp;
mod sycl;

pub use name::Runtime;
#[cfg(fuzzing)]
pub use sycl::exercise as exercise_sycl_ls;

use super::card::{Card, Failure, Reading, Report};
use super::child;
use super::emulator::Emulator;
use super::pin::{CUDA, HIP, NO_DEVICES, ROCR, Variables};
use super::view::{Device, Found, Origin};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub(super) fn of(runtime: Runtime) -> &'static dyn DeviceRuntime {
    match runtime {
        Runtime::Hip => &hip::Hip,
        Runtime::Cuda => &cuda::Cuda,
        Runtime::Sycl => &sycl::Sycl,
        Runtime::OpenMp => &openmp::OpenMp,
        Runtime::OpenCl => &opencl::OpenCl,
        Runtime::Host => &host::Host,
    }
}

pub(super) type MemoryReader = Box<dyn Fn(&Card) -> Result<Reading, String>>;

/// What rlit needs from a runtime. Only `probe` and `memory_reader` may load its library: they run in a child process.
pub(super) trait DeviceRuntime {
    /// The runtime's devices, each with its pin.
    fn devices(&self, search: &Search) -> Result<Vec<Device>, Failure>;

    /// Asks the library about its cards, on behalf of `Search::cards`. `path` is `Source::path`.
    fn probe(&self, _path: Option<&Path>) -> Result<Report, Failure> {
        Ok(Report::default())
    }

    /// Starts the library for live readings of those cards for which `probe` gave a figure of free memory.
    fn memory_reader(&self, _path: Option<&Path>) -> Result<MemoryReader, String> {
        Ok(Box::new(|_| Ok(Reading::default())))
    }

    /// The variables that hide those of the runtime's devices that AMD's and NVIDIA's variables do not reach.
    fn hiding(&self) -> &'static [(&'static str, &'static str)] {
        &[]
    }

    /// The variables that leave a program only `kept` of `all` the runtime's devices, as far as it can hide any itself.
    fn narrowing(&self, _all: &[Arc<Device>], _kept: &[Arc<Device>]) -> Variables {
        Vec::new()
    }

    /// The variables that ask for an arch feature such as `xnack+`.
    fn settings_for(&self, _feature: &str) -> Variables {
        Vec::new()
    }
}

/// Whom to ask for devices: a runtime, and what a backend's toolchain says about it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Source {
    pub runtime: Runtime,
    pub variant: Variant,
    /// A part of the toolchain: HIP's compiler, the folder of OpenMP's library, or `sycl-ls`.
    pub path: Option<PathBuf>,
    /// Variables to probe with, on top of rlit's environment.
    pub settings: Variables,
    /// Further variables for a second try, if the first finds no device.
    pub fallback: Variables,
    pub emulator: Option<Arc<Emulator>>,
}

/// Which implementation of a runtime a toolchain uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Variant {
    Usual,
    /// HIP with `HIP_PLATFORM=nvidia`, whose programs are CUDA programs.
    OnCuda,
    AdaptiveCpp,
    /// OpenMP with its CPU devices, which are otherwise listed only where there is no GPU.
    WithCpu,
}

impl Source {
    pub fn of(runtime: Runtime) -> Source {
        Source {
            runtime,
            variant: Variant::Usual,
            path: None,
            settings: Vec::new(),
            fallback: Vec::new(),
            emulator: None,
        }
    }

    /// Asks again where a device was found, with other `settings`.
    pub(super) fn of_origin(origin: &Origin, settings: Variables) -> Source {
        Source { path: origin.path.clone(), settings, emulator: origin.emulator.clone(), ..Source::of(origin.runtime) }
    }
}

/// What a runtime can use while it lists its devices.
pub(super) struct Search<'a> {
    pub source: &'a Source,
    pub inventory: &'a (dyn Fn(&Source) -> Found + Sync),
    pub note_unreachable: &'a (dyn Fn(String) + Sync),
}

impl Search<'_> {
    /// Runs the runtime's `probe` in a child, and returns at least one card.
    fn cards(&self) -> Result<Vec<Card>, Failure> {
        let Source { runtime, path, settings, emulator, .. } = self.source;
        // A run that starts during a GPU reset must not take that for a machine with no device.
        let began = rlit_os::now();
        let report = loop {
            match child::probe(*runtime, path.as_deref(), emulator.as_deref(), settings, &[]) {
                Err(Failure::Resetting(_)) if rlit_os::since(began) < child::time_limit() => {
                    std::thread::sleep(Duration::from_millis(250))
                }
                answer => break answer?,
            }
        };
        report.unreachable.into_iter().for_each(self.note_unreachable);
        if !report.cards.is_empty() {
            for fault in &report.faults {
                rlit_base::diag::warn(format!("a device is left out: {fault}"));
            }
            Ok(report.cards)
        } else if report.faults.is_empty() {
            Err(Failure::Absent(format!("the {} runtime has no device", runtime.name())))
        } else {
            Err(Failure::Broken(report.faults.join("; ")))
        }
    }

    /// The device for one of `all` the cards that `cards` returned. It has no pin yet.
    fn device(&self, card: &Card, all: &[Card], index: u32) -> Device {
        let Source { runtime, path, settings, emulator, .. } = self.source.clone();
        let mut device = Device::new(runtime, card, all, index);
        device.access.origin = Some(Origin { runtime, path, settings, emulator, card: card.clone() });
        device
    }

    /// Another runtime's devices, or why it has none.
    fn try_borrow(&self, runtime: Runtime) -> Result<Vec<Device>, String> {
        let Source { settings, emulator, .. } = self.source.clone();
        let source = Source { settings, emulator, ..Source::of(runtime) };
        Ok((self.inventory)(&source)?.iter().map(|device| Device::clone(device)).collect())
    }

    fn borrow(&self, runtime: Runtime) -> Vec<Device> {
        self.try_borrow(runtime).unwrap_or_default()
    }

    /// HIP's cards, then CUDA's. The two are probed at the same time.
    fn borrow_gpus(&self) -> Vec<Device> {
        std::thread::scope(|scope| {
            scope.spawn(|| self.borrow(Runtime::Cuda));
            [self.borrow(Runtime::Hip), self.borrow(Runtime::Cuda)].concat()
        })
    }

    /// Numbers devices, some of them borrowed, as this runtime's.
    fn adopt(&self, devices: impl IntoIterator<Item = Device>) -> Vec<Device> {
        (0..).zip(devices).map(|(index, device)| device.renumbered(self.source.runtime, index)).collect()
    }
}

/// The variables under which a program finds no GPU, and no other device of these runtimes.
pub fn hiding(runtimes: &[Runtime]) -> Variables {
    const GPUS: [(&str, &str); 3] = [(ROCR, NO_DEVICES), (HIP, NO_DEVICES), (CUDA, NO_DEVICES)];
    let all: indexmap::IndexSet<_> = GPUS.iter().chain(runtimes.iter().flat_map(|&it| of(it).hiding())).collect();
    all.iter().map(|&&(name, value)| (name.into(), value.into())).collect()
}

/// The variables that leave a program only `kept` of `all` the devices of a runtime. A pin can be set on top of them.
pub fn narrowing(runtime: Runtime, all: &[Arc<Device>], kept: &[Arc<Device>]) -> Variables {
    of(runtime).narrowing(all, kept)
}

/// The monitor child: answers each card on its input with a reading, until the input ends.
fn serve_readings(runtime: Runtime, path: Option<&Path>) -> std::io::Result<()> {
    rlit_os::silence_stderr();
    let reader = of(runtime).memory_reader(path);
    for line in std::io::stdin().lines() {
        let card = serde_json::from_str(&line?)?;
        child::write_answer(&reader.as_ref().map_err(String::clone).and_then(|read| read(&card)))?;
    }
    Ok(())
}

/// Acts as a probe or monitor child and exits, if these arguments (without the program's name) ask for one.
pub fn child_main(args: &[OsString]) -> Option<i32> {
    let [flag, runtime, rest @ ..] = args else {
        return None;
    };
    let (runtime, path) = (Runtime::from_name(runtime.to_str()?)?, rest.first().map(Path::new));
    let sent = match flag.to_str()? {
        child::PROBE_FLAG => child::write_answer(&of(runtime).probe(path)),
        child::MONITOR_FLAG => serve_readings(runtime, path),
        _ => return None,
    };
    library::exit_at_once(i32::from(sent.is_err()))
}
