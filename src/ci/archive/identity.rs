//! Which build in an archive is an instance's own.

use super::format::{Build, Roots};
use crate::ci::spec_of;
use crate::format::Instance;
use rlit_device::{HOST_ARCH, PORTABLE_ARCH, Runtime};
use std::path::{Path, PathBuf};

/// The backend and processor that an instance is compiled for: `sm_90` also where the compiler was told `sm_90a`.
pub fn compiled_for(instance: &Instance) -> (&str, &str) {
    let Some(target) = instance.target.as_ref().filter(|_| instance.named) else {
        return ("host", HOST_ARCH);
    };
    let processor = target.features.iter().find_map(|name| name.strip_prefix("arch-"));
    (&target.backend, processor.unwrap_or(&target.arch))
}

/// The arch as the compiler is told it, if that says more than the processor: `gfx90a:xnack+`.
pub fn variant(instance: &Instance) -> Option<&str> {
    let target = instance.target.as_ref().filter(|_| instance.named)?;
    Some(&*target.arch).filter(|arch| *arch != compiled_for(instance).1)
}

/// The archs whose builds an instance can run, the best first. Some programs compile their kernels as they start.
pub fn runnable_archs(instance: &Instance) -> impl Iterator<Item = &str> {
    let portable = spec_of(instance).and_then(|spec| match spec.runtime {
        Runtime::Sycl => Some(PORTABLE_ARCH),
        Runtime::OpenCl => Some(HOST_ARCH),
        _ => None,
    });
    [compiled_for(instance).1].into_iter().chain(portable)
}

pub fn roots(instance: &Instance) -> Roots {
    let suite = instance.test.suite();
    let text = |path: &Path| path.to_string_lossy().into_owned();
    Roots { config: text(&suite.config_file), source: text(&suite.source_root), exec: text(&suite.exec_root) }
}

/// How well a build of the instance's suite name, path and backend suits it; higher is better. `None` if it does not.
///
/// Several suites may have one name, and all may have moved since the build. The one that is meant is the one whose
/// folders end in the most names that the instance's folders end in.
pub fn fit(instance: &Instance, own: &Roots, build: &Build) -> Option<impl Ord + Copy + use<>> {
    let arch_rank = runnable_archs(instance).position(|arch| arch == build.arch)?;
    let same_variant = build.variant.as_deref() == variant(instance);
    // An instance that asks for no variant can run any. Version 1 did not record them.
    if !same_variant && variant(instance).is_some() && build.roots.is_some() && arch_rank == 0 {
        return None;
    }
    let shared_ending =
        |a: &str, b: &str| Path::new(a).iter().rev().zip(Path::new(b).iter().rev()).take_while(|(a, b)| a == b).count();
    let likeness = build.roots.as_ref().map_or(0, |theirs| {
        shared_ending(&own.config, &theirs.config)
            + shared_ending(&own.source, &theirs.source)
            + shared_ending(&own.exec, &theirs.exec)
    });
    Some((likeness, std::cmp::Reverse(arch_rank), same_variant))
}

/// Where a build is kept when there is no `--archive`. Unlike `%t`, it does not depend on the target's label.
pub fn kept_at(instance: &Instance, arch: &str) -> PathBuf {
    let test = instance.test.exec_path();
    let (backend, _) = compiled_for(instance);
    let spell = |c: char| match c {
        '-' | '_' => "-".to_owned(),
        _ if c.is_ascii_alphanumeric() => c.to_string(),
        _ => format!("_{:x}", u32::from(c)),
    };
    let target: String = format!("{backend}-{arch}").chars().map(spell).collect();
    test.with_file_name("Output").join("builds").join(format!("{}.{target}.tar.gz", instance.file_name()))
}
