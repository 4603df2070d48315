//! What a test can learn about the machine and about itself, apart from files.
//!
//! The GPUs are an input of every test that opens a GPU's device file. That covers tests that rlit does not know to use
//! a GPU, such as those of a Python config with no backends.

use super::state::Digest;
use std::fs;
use std::path::Path;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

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

pub fn host_name() -> Digest {
    Digest::of([gethostname::gethostname().as_encoded_bytes()])
}

/// What every test inherits or runs on, by names that a user understands.
pub fn surroundings() -> &'static [(&'static str, String)] {
    static ALL: LazyLock<Vec<(&str, String)>> = LazyLock::new(|| {
        let text = |path| fs::read_to_string(path).unwrap_or_default();
        let lines = |text: &str, starts: &[&str]| -> String {
            starts.iter().filter_map(|start| text.lines().find(|line| line.starts_with(start))).collect()
        };
        let (status, limits) = (text("/proc/self/status"), text("/proc/self/limits"));
        // These two follow from the exact size of the memory, in which machines of one model differ.
        let is_chosen = |line: &&str| !line.starts_with("Max processes") && !line.starts_with("Max pending signals");
        let model = lines(&text("/proc/cpuinfo"), &["model name", "flags", "CPU part", "Features"]);
        vec![
            ("the umask", lines(&status, &["Umask:"])),
            ("the user, its groups or its privileges", lines(&status, &["Uid:", "Gid:", "Groups:", "CapEff:"])),
            ("a resource limit", limits.lines().filter(is_chosen).collect()),
            ("the CPU or the number of cores", format!("{model} {}", rlit_os::usable_cores())),
            ("the kernel", text("/proc/sys/kernel/osrelease")),
        ]
    });
    &ALL
}

/// Whether what the kernel shows at `path` may differ between runs with the same [`surroundings`] and GPUs, other than
/// by chance. The exceptions are also what basic tools read of their own accord.
pub fn describes_the_moment(path: &[u8]) -> bool {
    #[rustfmt::skip]
    const STEADY: [&str; 27] = [
        "/dev/fd", "/dev/full", "/dev/log", "/dev/null", "/dev/pt", "/dev/random", "/dev/shm", "/dev/std", "/dev/tty",
        "/dev/urandom", "/dev/zero", "/proc/$", "/proc/cpuinfo", "/proc/filesystems", "/proc/mounts", "/proc/self",
        "/proc/sys/crypto", "/proc/sys/kernel/ngroups_max", "/proc/sys/kernel/osrelease", "/proc/sys/kernel/random",
        "/proc/sys/vm/overcommit_memory", "/proc/thread-self", "/sys/devices/system/cpu/online",
        "/sys/devices/system/cpu/possible", "/sys/fs/cgroup", "/sys/fs/selinux", "/sys/kernel/mm/transparent_hugepage",
    ];
    let starts_with_any = |starts: &[&str]| starts.iter().any(|start| path.starts_with(start.as_bytes()));
    let is_of_a_process = path.strip_prefix(b"/proc/").and_then(|rest| rest.first()).is_some_and(u8::is_ascii_digit);
    starts_with_any(&["/proc/", "/sys/", "/dev/"])
        && !(starts_with_any(&STEADY) || starts_with_any(&DEVICE_FILES) || is_of_a_process)
}

/// Whether data has been seen waiting on rlit's standard input, which CTest entries inherit. Reading it is not observed.
pub fn has_standard_input() -> bool {
    static WAS_SEEN: AtomicBool = AtomicBool::new(false);
    #[cfg(unix)]
    if !std::io::IsTerminal::is_terminal(&std::io::stdin()) {
        WAS_SEEN.fetch_or(rustix::io::ioctl_fionread(std::io::stdin()).is_ok_and(|bytes| bytes > 0), Ordering::Relaxed);
    }
    WAS_SEEN.load(Ordering::Relaxed)
}
