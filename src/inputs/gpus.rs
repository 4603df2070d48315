//! The machine's GPUs and their kernel drivers, which are an input of every test that opens a GPU's device file.
//!
//! This covers tests that rlit does not know to use a GPU, such as those of a Python config with no backends.

use super::state::Digest;
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

/// How the paths of GPUs' device files start: NVIDIA's, AMD's, any vendor's render nodes, and WSL's.
const DEVICE_FILES: [&str; 4] = ["/dev/nvidia", "/dev/kfd", "/dev/dri", "/dev/dxg"];

const DRIVER_VERSIONS: [&str; 3] =
    ["/proc/sys/kernel/osrelease", "/proc/driver/nvidia/version", "/sys/module/amdgpu/version"];

/// The PCI classes of display controllers and of processing accelerators.
const GPU_CLASSES: [&str; 2] = ["0x03", "0x12"];

pub fn is_gpu_device_file(path: &Path) -> bool {
    DEVICE_FILES.iter().any(|start| path.as_os_str().as_encoded_bytes().starts_with(start.as_bytes()))
}

/// A digest of the GPUs' models, of whether this process is given any, and of the drivers' versions.
pub fn gpus_and_drivers() -> &'static Digest {
    static DIGEST: LazyLock<Digest> = LazyLock::new(|| {
        let text = |path: &Path| fs::read_to_string(path).unwrap_or_default();
        let devices = fs::read_dir("/sys/bus/pci/devices").into_iter().flatten().flatten().map(|entry| entry.path());
        let is_gpu = |device: &Path| GPU_CLASSES.iter().any(|class| text(&device.join("class")).starts_with(class));
        let model = |device: &Path| text(&device.join("vendor")) + &text(&device.join("device"));
        let mut parts: Vec<_> = devices.filter(|device| is_gpu(device)).map(|device| model(&device)).collect();
        parts.sort();
        parts.extend(DRIVER_VERSIONS.map(|path| text(Path::new(path))));
        parts.extend(["/dev/nvidiactl", "/dev/kfd", "/dev/dri"].map(|path| Path::new(path).exists().to_string()));
        Digest::of(parts)
    });
    &DIGEST
}
