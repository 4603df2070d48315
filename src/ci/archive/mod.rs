//! Build here, run there: `--mode build-only` packs what it compiled, and `--mode run-only` unpacks it.
//!
//! A run-only test never uses files that merely lie in the exec root. Without `--archive`, each build
//! is packed into a small archive beside its files, and the same checks apply to that.

mod format;
mod outputs;
mod restore;
mod sources;

pub use restore::restore;

use crate::device::{HOST_ARCH, PORTABLE_ARCH, Runtime};
use crate::format::{Instance, Part};
use crate::outcome::{TestName, TestResult, Verdict};
use crate::report::Run;
use flate2::Compression;
use format::{Build, Unbuilt};
use outputs::Outputs;
use sources::Sources;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

/// The backend and processor that an instance is compiled for: `sm_90` also where the compiler was told `sm_90a`.
fn compiled_for(instance: &Instance) -> (&str, &str) {
    let Some(target) = instance.target.as_ref().filter(|_| instance.named) else {
        return ("host", HOST_ARCH);
    };
    let processor = target.features.iter().find_map(|name| name.strip_prefix("arch-"));
    (&target.backend, processor.unwrap_or(&target.arch))
}

/// The archs whose builds an instance can run, the best first. Some programs compile their kernels as they start.
fn runnable_archs(instance: &Instance) -> impl Iterator<Item = &str> {
    let portable = super::spec_of(instance).and_then(|spec| match spec.runtime {
        Runtime::Sycl => Some(PORTABLE_ARCH),
        Runtime::OpenCl => Some(HOST_ARCH),
        _ => None,
    });
    [compiled_for(instance).1].into_iter().chain(portable)
}

/// Paths are left out, since they differ from one machine to the next.
fn portable_flags(instance: &Instance) -> Vec<String> {
    let spec = super::spec_of(instance).into_iter();
    let flags = spec.flat_map(|spec| spec.flags.iter().chain(&spec.link_flags).chain(&spec.build));
    let words = flags.flat_map(|flag| flag.split_whitespace());
    words.filter(|word| !word.contains(['/', '\\'])).map(str::to_owned).collect()
}

/// Where a build is kept when there is no `--archive`. Unlike `%t`, it does not depend on the target's label.
fn kept_at(instance: &Instance, arch: &str) -> PathBuf {
    let test = instance.test.exec_path();
    let (backend, _) = compiled_for(instance);
    let target = format!("{backend}-{arch}").replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let name = test.file_name().unwrap_or_default().to_string_lossy();
    test.with_file_name("Output").join("builds").join(format!("{name}.{target}.tar.gz"))
}

/// What a build-only run is about to compile.
pub struct Pending {
    /// One for each selected instance, in order.
    builds: Vec<Build>,
    archive: Option<PathBuf>,
}

/// Removes what earlier runs left, and hashes the sources before a compiler reads them.
pub fn prepare(selected: &[Instance], archive: Option<&Path>) -> anyhow::Result<Pending> {
    // A path that cannot be written is refused before any compiling.
    if let Some(path) = archive.filter(|path| !path.is_file()) {
        format::write(path, &[], Compression::fast())?;
    }
    let (mut sources, mut outputs) = (Sources::default(), Outputs::default());
    let mut builds = Vec::new();
    for instance in selected {
        let (backend, arch) = compiled_for(instance);
        outputs::remove(&kept_at(instance, arch))?;
        if instance.job().is_some_and(|job| job.part == Part::Build) {
            outputs.of(instance).iter().try_for_each(|path| outputs::remove(path))?;
        }
        let build = Build {
            suite: instance.test.suite().name.to_string(),
            path: instance.test.path.to_string(),
            backend: backend.into(),
            arch: arch.into(),
            flags: portable_flags(instance),
            sources: sources.of(&instance.test, super::spec_of(instance)),
            unbuilt: None,
            files: Default::default(),
        };
        builds.push(build);
    }
    let archive = archive.map(Path::to_owned);
    Ok(Pending { builds, archive })
}

impl Pending {
    /// Packs the builds, and records why each of the others has none. Returns how many were built.
    pub fn pack(&self, selected: &[Instance], run: &Run) -> anyhow::Result<usize> {
        // Two suites may share a name, but not a folder too.
        let results: HashMap<(&TestName, &Path), &TestResult> =
            run.results.iter().map(|result| ((&result.name, &*result.source_root), result)).collect();
        let (mut outputs, mut packed, mut count) = (Outputs::default(), Vec::new(), 0);
        for (instance, build) in selected.iter().zip(&self.builds) {
            let name = instance.name();
            let Some(result) = results.get(&(&name, &*instance.test.suite().source_root)) else {
                continue;
            };
            let mut build = build.clone();
            if result.last.extra.as_ref().is_some_and(|extra| extra.built) {
                build.files = outputs.describe(instance)?;
                count += 1;
            } else {
                build.unbuilt = Some(unbuilt(result.verdict(), &result.last.output));
            }
            let kept = kept_at(instance, &build.arch);
            let entry = (build, outputs::folder(instance));
            match self.archive {
                Some(_) => packed.push(entry),
                None => format::write(&kept, &[entry], Compression::none())?,
            }
        }
        if let Some(path) = &self.archive {
            format::write(path, &packed, Compression::fast())?;
            let builds = crate::text::count(count, "build");
            crate::diag::note(format!("wrote {builds} to {}", path.display()));
        }
        Ok(count)
    }
}

fn unbuilt(verdict: &Verdict, log: &[u8]) -> Unbuilt {
    Unbuilt {
        code: verdict.code().into(),
        log: match verdict.reason() {
            Some(reason) => reason.text.to_string(),
            None => String::from_utf8_lossy(log).into_owned(),
        },
    }
}
