//! HIP of ROCm 5, 6 or 7, loaded at run time.
#![allow(unsafe_code)]

use super::calls::{Answer, Calls, Properties};
use crate::card::Failure;
use crate::child;
use crate::runtime::library::{self, Library, fetch, fetch_text, versioned_folders};
use std::ffi::{CStr, OsString, c_char, c_int, c_uint};
use std::path::{Path, PathBuf};

const ATTRIBUTE_INTEGRATED: c_int = 16;
const ATTRIBUTE_WARP_SIZE: c_int = 87;

/// `compiler` is the backend's, if it is not the `hipcc` on rlit's own `PATH`.
///
/// The user's variables come first, then the compiler's own installation: a distribution's library is often older.
pub fn load(compiler: Option<&Path>) -> Result<impl Calls + use<>, Failure> {
    let names = if cfg!(windows) {
        ["amdhip64_7.dll", "amdhip64_6.dll", "amdhip64.dll"].as_slice()
    } else {
        &["libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5", "libamdhip64.so"]
    };
    let named = ["ROCM_PATH", "HIP_PATH"].into_iter().filter_map(std::env::var_os).filter(|root| !root.is_empty());
    let compiler = compiler.map(Path::to_owned).or_else(|| which::which("hipcc").ok());
    let roots = named.map(PathBuf::from).chain(compiler.into_iter().flat_map(installation_roots));
    let folders = roots.flat_map(|root| ["lib", "lib64", "hip/lib", "bin"].map(|below| root.join(below)));
    let mut last = vec![PathBuf::from("/opt/rocm/lib")];
    last.extend(versioned_folders("/opt/rocm-*/lib"));
    Library::find(names, library::search_path().into_iter().chain(folders), last).map(Loaded)
}

/// The folders in which a compiler's ROCm may be installed. The tools beside it run only if the caller gets that far.
fn installation_roots(compiler: PathBuf) -> impl Iterator<Item = PathBuf> {
    let places = [compiler.exists().then(|| rlit_os::real_path(&compiler)), Some(compiler.clone())];
    let prefixes = places.iter().flatten().filter_map(|place| place.ancestors().nth(2));
    // A distribution's compiler goes with the library that the system's loader finds.
    let prefixes: Vec<&Path> = prefixes.filter(|prefix| !["/", "/usr"].map(Path::new).contains(prefix)).collect();
    let mut roots: Vec<PathBuf> = prefixes.iter().map(|prefix| prefix.to_path_buf()).collect();
    for prefix in &prefixes {
        // pip puts a small `hipcc` in the environment's `bin`, and ROCm itself among the Python packages.
        let prefix = glob::Pattern::escape(&prefix.to_string_lossy());
        roots.extend(versioned_folders(&format!("{prefix}/lib/python3*/*-packages/_rocm_sdk_core")));
        roots.extend(versioned_folders(&format!("{prefix}/Lib/site-packages/_rocm_sdk_core")));
    }
    let tools: &[(&str, &[&str])] =
        if prefixes.is_empty() { &[] } else { &[("hipconfig", &["--path"]), ("rocm-sdk", &["path", "--root"])] };
    let ask = move |(tool, arguments): &(&str, &[&str])| {
        let mut argv = vec![OsString::from(which::which(compiler.with_file_name(tool)).ok()?)];
        argv.extend(arguments.iter().map(OsString::from));
        let answer = child::query(tool, &argv, &rlit_os::own_variables().collect()).ok()?;
        Some(PathBuf::from(String::from_utf8_lossy(&answer.stdout).trim())).filter(|root| root.is_absolute())
    };
    roots.into_iter().chain(tools.iter().filter_map(ask))
}

/// Byte offsets in `hipDeviceProp_t`. The name is at 0.
struct Layout {
    total: usize,
    warp_size: usize,
    integrated: usize,
    /// Domain, bus and device.
    pci: [usize; 3],
    arch: usize,
}

const ROCM_6: Layout = Layout { total: 288, warp_size: 308, integrated: 396, pci: [592, 584, 588], arch: 1160 };

const ROCM_5: Layout = Layout { total: 256, warp_size: 276, integrated: 652, pci: [364, 368, 372], arch: 396 };

/// Room for any version of `hipDeviceProp_t`.
#[repr(C, align(8))]
struct RawProperties([u8; 4096]);

impl Default for RawProperties {
    fn default() -> RawProperties {
        RawProperties([0; 4096])
    }
}

impl RawProperties {
    fn bytes<const N: usize>(&self, at: usize) -> [u8; N] {
        std::array::from_fn(|i| self.0[at + i])
    }

    /// Reads the fields by the layout in which the arch starts with `gfx`, or else by the expected one.
    fn read(&self, expected: &Layout) -> Properties {
        let mut layouts = [expected, &ROCM_6, &ROCM_5].into_iter();
        let layout = layouts.find(|layout| self.0[layout.arch..].starts_with(b"gfx")).unwrap_or(expected);
        let number = |at| u32::from_ne_bytes(self.bytes(at));
        Properties {
            name: library::text(&self.bytes::<256>(0)),
            target_id: library::text(&self.bytes::<256>(layout.arch)),
            total: u64::from_ne_bytes(self.bytes(layout.total)),
            warp_size: number(layout.warp_size),
            integrated: number(layout.integrated) == 1,
            pci: layout.pci.map(number),
        }
    }
}

struct Loaded(Library);

impl Loaded {
    /// What a call of the form `f(T* out, int device)` gives.
    ///
    /// # Safety
    /// The function of this name must have that form.
    unsafe fn value<T: Default>(&self, name: &str, device: c_int) -> Answer<T> {
        // SAFETY: by the caller's promise.
        unsafe {
            let call = self.0.function::<unsafe extern "C" fn(*mut T, c_int) -> c_int>(name)?;
            Some(fetch(|out| call(out, device)))
        }
    }

    fn text(&self, name: &str, device: c_int) -> Option<String> {
        // SAFETY: both calls that come here have this type, and get a buffer with its true length.
        unsafe {
            let call = self.0.function::<unsafe extern "C" fn(*mut u8, c_int, c_int) -> c_int>(name)?;
            fetch_text(|buffer, length| call(buffer, length, device))
        }
    }

    fn attribute(&self, attribute: c_int, device: c_int) -> Option<c_int> {
        // SAFETY: the type is that of hip_runtime_api.h.
        unsafe {
            let call =
                self.0.function::<unsafe extern "C" fn(*mut c_int, c_int, c_int) -> c_int>("hipDeviceGetAttribute")?;
            fetch(|out| call(out, attribute, device)).ok()
        }
    }
}

impl Calls for Loaded {
    fn init(&self) -> Answer<()> {
        // SAFETY: the type is that of hip_runtime_api.h.
        unsafe {
            let call = self.0.function::<unsafe extern "C" fn(c_uint) -> c_int>("hipInit")?;
            Some(fetch(|_| call(0)))
        }
    }

    fn device_count(&self) -> Answer<c_int> {
        // SAFETY: the type is that of hip_runtime_api.h.
        unsafe {
            let call = self.0.function::<unsafe extern "C" fn(*mut c_int) -> c_int>("hipGetDeviceCount")?;
            Some(fetch(|out| call(out)))
        }
    }

    fn properties(&self, device: c_int) -> Answer<Properties> {
        // In ROCm 6 the plain symbol still fills the old layout.
        let calls = [
            ("hipGetDevicePropertiesR0600", &ROCM_6),
            ("hipGetDeviceProperties", &ROCM_5),
            ("hipGetDevicePropertiesR0000", &ROCM_5),
        ];
        calls.into_iter().find_map(|(name, layout)| {
            // SAFETY: each has that form, and the buffer is larger than any version of the struct.
            let raw = unsafe { self.value::<RawProperties>(name, device) }?;
            Some(raw.map(|raw| raw.read(layout)))
        })
    }

    fn set_device(&self, device: c_int) -> Answer<()> {
        // SAFETY: the type is that of hip_runtime_api.h.
        unsafe {
            let call = self.0.function::<unsafe extern "C" fn(c_int) -> c_int>("hipSetDevice")?;
            Some(fetch(|_| call(device)))
        }
    }

    fn memory(&self) -> Answer<(usize, usize)> {
        let mut total = 0;
        // SAFETY: the type is that of hip_runtime_api.h, and the pointers are to live values.
        let free = unsafe {
            let call = self.0.function::<unsafe extern "C" fn(*mut usize, *mut usize) -> c_int>("hipMemGetInfo")?;
            fetch(|free| call(free, &mut total))
        };
        Some(free.map(|free| (free, total)))
    }

    fn name(&self, device: c_int) -> Option<String> {
        self.text("hipDeviceGetName", device)
    }

    fn pci(&self, device: c_int) -> Option<String> {
        self.text("hipDeviceGetPCIBusId", device)
    }

    fn uuid(&self, device: c_int) -> Option<[u8; 16]> {
        // SAFETY: the call has that form, with this type.
        unsafe { self.value("hipDeviceGetUuid", device) }?.ok()
    }

    fn total(&self, device: c_int) -> Option<usize> {
        // SAFETY: the call has that form, with this type.
        unsafe { self.value("hipDeviceTotalMem", device) }?.ok()
    }

    fn warp_size(&self, device: c_int) -> Option<c_int> {
        self.attribute(ATTRIBUTE_WARP_SIZE, device)
    }

    fn integrated(&self, device: c_int) -> Option<c_int> {
        self.attribute(ATTRIBUTE_INTEGRATED, device)
    }

    fn error_name(&self, status: c_int) -> Option<String> {
        // SAFETY: the type is that of hip_runtime_api.h, and the result is null or a static string.
        unsafe {
            let name = self.0.function::<unsafe extern "C" fn(c_int) -> *const c_char>("hipGetErrorName")?(status);
            (!name.is_null()).then(|| CStr::from_ptr(name).to_string_lossy().into_owned())
        }
    }

    fn has_rocr(&self) -> bool {
        // SAFETY: the function is only looked up, never called.
        unsafe { self.0.function::<*const ()>("hsa_init") }.is_some()
    }
}
