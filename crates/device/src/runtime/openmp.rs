//! OpenMP offload: the cards of HIP and CUDA, and the CPU devices of LLVM's offload runtime.
//!
//! That runtime brings up only the devices that a registered program has code for (so LLVM 19's own lister prints
//! nothing). The probe therefore registers an empty image for this machine's processor, and then asks for the count.
#![allow(unsafe_code)]

use super::library::{self, Library};
use super::{DeviceRuntime, Search, Source, Variant, hip};
use crate::card::{Card, Failure, Report};
use crate::names::{HOST_ARCH, Kind, Vendor};
use crate::pin::{CUDA, HIP, NO_DEVICES, OFFLOAD, Pin, ROCR};
use crate::runtime::Runtime;
use crate::view::Device;
use std::ffi::c_int;
use std::io::Read;
use std::path::Path;

pub struct OpenMp;

impl DeviceRuntime for OpenMp {
    fn devices(&self, search: &Search) -> Result<Vec<Device>, Failure> {
        // OpenMP calls ROCr directly, so HIP's own list would not bind it.
        let mut devices: Vec<_> = search.borrow_gpus().into_iter().map(hip::pinned_through_rocr).collect();
        // The runtime numbers GPUs before its CPU devices, so those are counted and used with every GPU hidden.
        let hidden: &[&str] = if devices.is_empty() { &[] } else { &[ROCR, HIP, CUDA] };
        if devices.is_empty() || search.source.variant == Variant::WithCpu {
            let mut settings = search.source.settings.clone();
            settings.extend(hidden.iter().map(|&name| (name.into(), NO_DEVICES.into())));
            let source = Source { settings, ..search.source.clone() };
            let cards = match (Search { source: &source, ..*search }).cards() {
                Err(Failure::Broken(why)) if !devices.is_empty() => {
                    rlit_base::diag::warn(format!("{why}; going on with no CPU device"));
                    Vec::new()
                }
                Err(_) if !devices.is_empty() => Vec::new(),
                cards => cards?,
            };
            for card in cards {
                let pin = hidden.iter().fold(Pin::default(), |pin, name| pin.whole(name, NO_DEVICES));
                let device = Device::new(Runtime::OpenMp, &card, &[], card.ordinal);
                devices.push(device.pinned(|_| pin.whole("OMP_DEFAULT_DEVICE", card.ordinal)));
            }
        }
        Ok(search.adopt(devices.into_iter().map(|device| device.pinned(|pin| pin.whole(OFFLOAD, "MANDATORY")))))
    }

    fn probe(&self, library_folder: Option<&Path>) -> Result<Report, Failure> {
        probe_cpu_devices(library_folder)
    }

    fn hiding(&self) -> &'static [(&'static str, &'static str)] {
        &[(OFFLOAD, "DISABLED")]
    }
}

/// `__tgt_device_image`.
#[repr(C)]
struct Image {
    code: [*const u8; 2],
    entries: [*const u8; 2],
}

/// `__tgt_bin_desc`.
#[repr(C)]
struct Program {
    count: i32,
    images: *const Image,
    entries: [*const u8; 2],
}

#[repr(align(8))]
struct ElfHeader([u8; 64]);

/// rlit's own ELF header, which names this processor, with no segments or sections.
fn empty_image() -> std::io::Result<ElfHeader> {
    let mut header = ElfHeader([0; 64]);
    std::fs::File::open(rlit_os::own_program()?)?.read_exact(&mut header.0)?;
    for table in [32..48, 56..58, 60..64] {
        header.0[table].fill(0);
    }
    Ok(header)
}

/// `toolchain` is the compiler's library folder, if there is a compiler.
fn probe_cpu_devices(toolchain: Option<&Path>) -> Result<Report, Failure> {
    let first: Vec<_> = toolchain.map(Path::to_owned).into_iter().chain(library::search_path()).collect();
    let last = library::versioned_folders("/usr/lib/llvm-*/lib");
    let runtime = Library::find(&["libomptarget.so"], first, last)?;
    let header = empty_image().map_err(|error| Failure::Broken(format!("cannot read rlit's own file: {error}")))?;
    // The runtime keeps pointers to all three.
    let code = Box::leak(Box::new(header)).0.as_ptr_range();
    let entries = [code.end; 2];
    let images = Box::leak(Box::new(Image { code: [code.start, code.end], entries }));
    let program = Box::leak(Box::new(Program { count: 1, images, entries }));
    // SAFETY: the types and structs are the ABI that clang emits calls to; the data lives to the end of the process.
    let count = unsafe {
        let register = runtime.function::<unsafe extern "C" fn(*mut Program)>("__tgt_register_lib");
        let count = runtime.function::<unsafe extern "C" fn() -> c_int>("omp_get_num_devices");
        register.zip(count).map_or(0, |(register, count)| {
            register(program);
            count()
        })
    };
    let cards = (0..count.clamp(0, 1024) as u32).map(|ordinal| Card {
        ordinal,
        kind: Kind::Cpu,
        name: "LLVM host offload device".into(),
        vendor: Vendor::Llvm,
        arch: Some(HOST_ARCH.into()),
        ..Card::default()
    });
    Ok(Report { cards: cards.collect(), ..Report::default() })
}
