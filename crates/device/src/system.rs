//! rlit's own environment, and the files through which drivers describe themselves.

use std::path::PathBuf;

/// One of rlit's own environment variables.
pub fn variable(name: &str) -> Option<String> {
    std::env::var_os(name).map(|value| value.to_string_lossy().into_owned())
}

/// `A=1 and B=`, for those among `names` that the user has set.
pub fn settings(names: &[&str]) -> String {
    let set = names.iter().filter_map(|name| Some(format!("{name}={}", variable(name)?)));
    set.collect::<Vec<_>>().join(" and ")
}

/// Where an absolute path under `/dev` or `/sys` really is: `RLIT_SYSTEM_ROOT` can move both.
pub fn path(absolute: &str) -> PathBuf {
    let mut path = std::env::var_os("RLIT_SYSTEM_ROOT").unwrap_or_default();
    path.push(absolute);
    path.into()
}

/// The folder in which a driver that is not the kernel's keeps its files: the one that holds `RLIT_KFD_ROOT`.
pub fn driver_folder() -> Option<PathBuf> {
    Some(std::path::Path::new(&std::env::var_os("RLIT_KFD_ROOT")?).parent()?.to_owned())
}

/// Opens a device node as a runtime would, and closes it again.
pub fn try_node(absolute: &str) -> std::io::Result<()> {
    std::fs::File::options().read(true).write(true).open(path(absolute)).map(drop)
}

/// The node that every user of NVIDIA's driver opens.
pub const NVIDIA_NODE: &str = "/dev/nvidiactl";
