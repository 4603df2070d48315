//! The memory limits of rlit's cgroup and of those above it, in cgroup v1 and v2.

use crate::HostMemory;
use rlit_base::units::Bytes;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// What one version of cgroups calls its figures.
struct Names {
    limit: &'static str,
    usage: &'static str,
    /// The rows of `memory.stat` for file caches, which count as usage but are dropped on demand.
    caches: [&'static str; 2],
}

const VERSIONS: [Names; 2] = [
    Names {
        limit: "memory.limit_in_bytes",
        usage: "memory.usage_in_bytes",
        caches: ["total_active_file", "total_inactive_file"],
    },
    Names { limit: "memory.max", usage: "memory.current", caches: ["active_file", "inactive_file"] },
];

/// The folders of rlit's memory cgroup and of its ancestors.
static FOLDERS: LazyLock<Vec<PathBuf>> = LazyLock::new(|| find_folders().unwrap_or_default());

fn find_folders() -> Option<Vec<PathBuf>> {
    let myself = procfs::process::Process::myself().ok()?;
    let (groups, mut folders) = (myself.cgroups().ok()?.0, Vec::new());
    for mount in myself.mountinfo().ok()? {
        let group = groups.iter().find(|group| match mount.fs_type.as_str() {
            "cgroup" => mount.super_options.contains_key("memory") && group.controllers.iter().any(|it| it == "memory"),
            "cgroup2" => group.hierarchy == 0,
            _ => false,
        });
        // A container mounts only its own part of the hierarchy.
        if let Some(below) = group.and_then(|group| Path::new(&group.pathname).strip_prefix(&mount.root).ok()) {
            folders.extend(below.ancestors().map(|part| mount.mount_point.join(part)));
        }
    }
    Some(folders)
}

/// The memory of the cgroup in `folder`, if it has a limit.
fn memory_of(folder: &Path, names: &Names) -> Option<HostMemory> {
    let number = |name| fs::read_to_string(folder.join(name)).ok()?.trim().parse::<u64>().ok();
    let (limit, usage) = (number(names.limit)?, number(names.usage).unwrap_or(0));
    let statistics = fs::read_to_string(folder.join("memory.stat")).unwrap_or_default();
    let rows = statistics.lines().filter_map(|line| line.split_once(' '));
    let caches: u64 =
        rows.filter(|row| names.caches.contains(&row.0)).filter_map(|row| row.1.parse::<u64>().ok()).sum();
    Some(HostMemory { total: Bytes(limit), available: Bytes(limit.saturating_sub(usage.saturating_sub(caches))) })
}

fn limit_by(folders: &[PathBuf], machine: HostMemory) -> HostMemory {
    let groups = folders.iter().flat_map(|folder| VERSIONS.iter().filter_map(|names| memory_of(folder, names)));
    groups.fold(machine, |least, group| HostMemory {
        total: least.total.min(group.total),
        available: least.available.min(group.available),
    })
}

/// Lowers the machine's figures to those of the tightest cgroup that rlit is in.
pub fn limit(machine: HostMemory) -> HostMemory {
    limit_by(&FOLDERS, machine)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_group_decides_and_caches_count_as_available() {
        let memory = |total, available| HostMemory { total: Bytes(total), available: Bytes(available) };
        for names in &VERSIONS {
            let root = tempfile::tempdir().unwrap();
            let group = |name: &str, limit: &str, usage: &str| {
                let folder = root.path().join(name);
                fs::create_dir(&folder).unwrap();
                fs::write(folder.join(names.limit), limit).unwrap();
                fs::write(folder.join(names.usage), usage).unwrap();
                let [active, inactive] = names.caches;
                fs::write(folder.join("memory.stat"), format!("anon 7\n{active} 10\n{inactive} 20\n")).unwrap();
                folder
            };
            let folders = [group("a", "max\n", "50\n"), group("b", "400\n", "100\n"), group("c", "600\n", "530\n")];
            assert_eq!(limit_by(&folders[..1], memory(1000, 900)), memory(1000, 900));
            assert_eq!(limit_by(&folders[..2], memory(1000, 900)), memory(400, 330));
            assert_eq!(limit_by(&folders, memory(1000, 900)), memory(400, 100));
            assert_eq!(limit_by(&folders, memory(300, 60)), memory(300, 60));
        }
    }
}
