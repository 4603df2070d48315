//! The calls that rlit makes to HIP. `loaded` finds them at run time, and `linked` takes them from `hip-sys`.

use std::ffi::c_int;

/// What a call gave, or the status that it failed with. `None` if the library lacks the call.
pub type Answer<T> = Option<Result<T, c_int>>;

/// The fields of `hipDeviceProp_t` that rlit reads.
#[derive(Default)]
pub struct Properties {
    pub name: String,
    /// `gfx90a:sramecc+:xnack-`.
    pub target_id: String,
    pub total: u64,
    pub warp_size: u32,
    pub integrated: bool,
    /// Domain, bus and device.
    pub pci: [u32; 3],
}

/// Calls that return an `Option` are not essential, and their failure is not reported.
pub trait Calls {
    fn init(&self) -> Answer<()>;
    fn device_count(&self) -> Answer<c_int>;
    fn properties(&self, device: c_int) -> Answer<Properties>;
    fn set_device(&self, device: c_int) -> Answer<()>;
    /// The free and total memory of the device that was last set.
    fn memory(&self) -> Answer<(usize, usize)>;
    fn name(&self, device: c_int) -> Option<String>;
    fn pci(&self, device: c_int) -> Option<String>;
    fn uuid(&self, device: c_int) -> Option<[u8; 16]>;
    fn total(&self, device: c_int) -> Option<usize>;
    fn warp_size(&self, device: c_int) -> Option<c_int>;
    fn integrated(&self, device: c_int) -> Option<c_int>;
    fn error_name(&self, status: c_int) -> Option<String>;
    /// Whether the library is known to sit on ROCr.
    fn has_rocr(&self) -> bool;
}
