//! `--mode build-only`: recording what each build depends on, and packing what it made.

use super::format::{self, Build, Unbuilt};
use super::outputs::{self, Outputs};
use super::sources::Sources;
use super::{identity, portable};
use crate::ci::was_only_built;
use crate::event::InstanceId;
use crate::format::{Instance, Part};
use crate::report::Run;
use flate2::Compression;
use rlit_base::diag;
use rlit_base::text;
use rlit_verdict::{TestName, TestResult, Verdict};
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

/// What a build-only run is about to compile.
pub struct Pending {
    /// Each with the position of its instance among the selected ones.
    builds: Vec<(usize, Build)>,
    archive: Option<PathBuf>,
}

/// Removes what earlier runs left, and hashes each test's file before a compiler reads it.
pub fn prepare(selected: &[Instance], archive: Option<&Path>) -> anyhow::Result<Pending> {
    // A path that cannot be written is refused before any compiling.
    if let Some(path) = archive.filter(|path| !path.is_file()) {
        format::write(path, &[], Compression::fast())?;
    }
    let (mut sources, mut outputs) = (Sources::default(), Outputs::default());
    let mut builds = Vec::new();
    // A test that is not built here gets an entry too, since a runner may want to run it and must learn why it cannot.
    for (position, instance) in selected.iter().enumerate().filter(|(_, it)| it.test.format.has_directives()) {
        let (backend, arch) = identity::compiled_for(instance);
        outputs::remove(&identity::kept_at(instance, arch))?;
        let is_built = instance.job().is_some_and(|job| job.part == Part::Build);
        if is_built {
            outputs.of(instance).iter().try_for_each(|path| outputs::remove(path))?;
        }
        let mut build = Build {
            suite: instance.test.suite().name.to_string(),
            path: instance.test.path.to_string(),
            backend: backend.into(),
            arch: arch.into(),
            variant: identity::variant(instance).map(str::to_owned),
            roots: Some(identity::roots(instance)),
            commands: is_built.then(|| portable::commands(instance)),
            variables: portable::variables(instance),
            ..Build::default()
        };
        sources.add_planned(&mut build, instance);
        builds.push((position, build));
    }
    Ok(Pending { builds, archive: archive.map(Path::to_owned) })
}

impl Pending {
    /// Packs the builds, and records why each of the others has none.
    /// A test whose files cannot be packed is a fault of `run`, and UNRESOLVED under `--mode run-only`.
    pub fn pack(self, selected: &[Instance], observed: &crate::cache::Sources, run: &mut Run) -> anyhow::Result<()> {
        // Two suites may share a name, and variants of one suite share its folder too.
        let mut positions: HashMap<(TestName, PathBuf), Vec<usize>> = HashMap::new();
        for (position, result) in run.results.iter().enumerate().filter(|(_, it)| *it.verdict() != Verdict::Excluded) {
            positions.entry((result.name.clone(), result.source_root.to_path_buf())).or_default().push(position);
        }
        let mut sources = Sources::default();
        let contested = contested_files(selected);
        let (mut outputs, mut count, mut unpacked) = (Outputs::default(), 0, Vec::new());
        let mut archives: BTreeMap<PathBuf, Vec<(Build, PathBuf)>> = BTreeMap::new();
        archives.extend(self.archive.clone().map(|path| (path, Vec::new())));
        for (position, mut build) in self.builds {
            let instance = &selected[position];
            sources.add_observed(
                &mut build,
                instance,
                observed.get(&InstanceId(position)).map_or(&[], |inputs| inputs),
            );
            let key = (instance.name(), instance.test.suite().source_root.to_path_buf());
            let Some(own) = positions.get(&key) else { continue };
            let results = || own.iter().map(|&position| &run.results[position]);
            build.unbuilt = results().find(|result| !was_only_built(result)).map(unbuilt);
            if results().any(was_only_built) && build.unbuilt.is_some() {
                let log = "another suite with this name and these sources failed to build it; give each its own name";
                build.unbuilt = Some(Unbuilt { code: Verdict::Unresolved.code().into(), log: log.into() });
            }
            if build.unbuilt.is_none() {
                match contested
                    .get(&position)
                    .map_or_else(|| outputs.describe(instance), |why| Err(anyhow::anyhow!("{why}")))
                {
                    Ok(files) => (build.files, count) = (files, count + 1),
                    Err(error) => {
                        let log = format!("{error:#}");
                        diag::warn(format!("{}: {log}", instance.name()));
                        unpacked.push(instance.name());
                        build.unbuilt = Some(Unbuilt { code: Verdict::Unresolved.code().into(), log });
                    }
                }
            }
            let path = self.archive.clone().unwrap_or_else(|| identity::kept_at(instance, &build.arch));
            archives.entry(path).or_default().push((build, outputs::folder(instance)));
        }
        if let Some(example) = unpacked.first() {
            let fault = format!("{} could not be packed, such as {example}", text::count(unpacked.len(), "build"));
            diag::print(&format!("rlit: error: {fault}\n"));
            run.info.add_fault(&fault);
        }
        let level = if self.archive.is_some() { Compression::fast() } else { Compression::none() };
        archives.iter().try_for_each(|(path, builds)| format::write(path, builds, level))?;
        if let Some(path) = &self.archive {
            diag::note(format!("wrote {} to {}", text::count(count, "build"), path.display()));
        }
        Ok(())
    }
}

/// The instances whose builds name one file in `%T` as another's do, by position, each with its refusal.
/// The file would hold whichever build came last.
fn contested_files(selected: &[Instance]) -> HashMap<usize, String> {
    let mut claims: BTreeMap<&Path, Vec<usize>> = BTreeMap::new();
    for (position, instance) in selected.iter().enumerate() {
        let folder = outputs::folder(instance);
        let named = outputs::split_of(instance).into_iter().flat_map(|split| &split.halves.named_by_build);
        named.filter(|path| path.starts_with(&folder)).for_each(|path| claims.entry(path).or_default().push(position));
    }
    claims.retain(|path, claimants| claimants.len() > 1 && path.is_file());
    let why = |path: &Path| {
        format!("another test builds with {} too; give each its own output to use --mode", path.display())
    };
    claims.iter().flat_map(|(path, claimants)| claimants.iter().map(|&position| (position, why(path)))).collect()
}

fn unbuilt(result: &TestResult) -> Unbuilt {
    Unbuilt {
        code: result.verdict().code().into(),
        log: match result.verdict().reason() {
            Some(reason) => reason.text.to_string(),
            None => String::from_utf8_lossy(&result.last.output).into_owned(),
        },
    }
}
