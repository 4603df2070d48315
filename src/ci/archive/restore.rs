//! `--mode run-only`: finding each instance's build, making sure that it is current, and putting it in place.

use super::format::{Archive, Build, Unbuilt};
use super::outputs::{self, Outputs};
use super::sources::Sources;
use super::{compiled_for, kept_at, portable_flags, runnable_archs};
use crate::format::{Action, Instance, Part};
use crate::outcome::Verdict;
use anyhow::{Context, bail};
use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

/// How many problems a refusal lists.
const LISTED: usize = 10;

#[derive(Default)]
struct Index<'a> {
    /// By suite and path: an archive's position, and the build's within it.
    places: HashMap<(&'a str, &'a str), Vec<(usize, usize)>>,
    /// By backend.
    archs: HashMap<&'a str, BTreeSet<&'a str>>,
}

/// Nothing is written unless every instance has a current build, or a record of why it has none.
pub fn restore(selected: &mut [Instance], given: &[PathBuf]) -> anyhow::Result<()> {
    let prebuilt = |instance: &&mut Instance| matches!(&instance.action, Action::Run(job) if job.part == Part::Run);
    let instances: Vec<&mut Instance> = selected.iter_mut().filter(prebuilt).collect();
    let paths: BTreeSet<PathBuf> = match given {
        [] => instances
            .iter()
            .flat_map(|instance| runnable_archs(instance).map(|arch| kept_at(instance, arch)))
            .filter(|path| path.exists())
            .collect(),
        given => given.iter().cloned().collect(),
    };
    let archives = paths.iter().map(|path| Archive::open(path));
    let archives = archives.collect::<anyhow::Result<Vec<_>>>()?;
    let mut index = Index::default();
    for (position, archive) in archives.iter().enumerate() {
        for (number, build) in archive.builds.iter().enumerate() {
            index.archs.entry(&build.backend).or_default().insert(&build.arch);
            index.places.entry((&build.suite, &build.path)).or_default().push((position, number));
        }
    }

    let (mut sources, mut outputs) = (Sources::default(), Outputs::default());
    let mut wanted = vec![HashMap::<usize, Vec<PathBuf>>::new(); archives.len()];
    let (mut problems, mut in_the_way) = (BTreeSet::new(), Vec::new());
    for instance in instances {
        let (position, number) = match find(instance, &archives, &index, &mut sources) {
            Ok(place) => place,
            Err(problem) => {
                problems.insert(problem);
                continue;
            }
        };
        let build = &archives[position].builds[number];
        if let Some(unbuilt) = &build.unbuilt {
            instance.action = without_build(instance, unbuilt);
            continue;
        }
        let folder = outputs::folder(instance);
        in_the_way.extend(outputs.of(instance));
        // A link left under one of these names would lead the files out of the folder.
        let tops = build.files.keys().filter_map(|name| Path::new(name).iter().next());
        in_the_way.extend(tops.map(|top| folder.join(top)));
        wanted[position].entry(number).or_default().push(folder);
    }
    if !problems.is_empty() {
        let place = match given {
            [] => "what --mode build-only left in the exec root (no --archive was given)".into(),
            given => Vec::from_iter(given.iter().map(|p| p.to_string_lossy())).join(", "),
        };
        let more = problems.len().saturating_sub(LISTED);
        let more = (more > 0).then(|| format!("and {more} more"));
        let lines = Vec::from_iter(problems.into_iter().take(LISTED).chain(more));
        bail!("cannot run from {place}:\n  {}\nRun --mode build-only again.", lines.join("\n  "));
    }

    in_the_way.iter().try_for_each(|path| outputs::remove(path))?;
    for (archive, wanted) in archives.iter().zip(&wanted) {
        let unpacked = archive.unpack(wanted);
        unpacked.with_context(|| format!("cannot unpack {}", archive.path.display()))?;
    }
    Ok(())
}

/// The place of the instance's build, or what is wrong.
fn find(
    instance: &Instance,
    archives: &[Archive],
    index: &Index<'_>,
    sources: &mut Sources,
) -> Result<(usize, usize), String> {
    let (suite, path) = (&*instance.test.suite().name, &*instance.test.path);
    let (backend, arch) = compiled_for(instance);
    let mut problem = None;
    let places = || index.places.get(&(suite, path)).into_iter().flatten();
    let candidates = runnable_archs(instance).flat_map(|arch| places().map(move |place| (arch, place)));
    for (arch, &(position, number)) in candidates {
        let build = &archives[position].builds[number];
        if build.backend == backend && build.arch == arch {
            match check_current(instance, build, sources) {
                Ok(()) => return Ok((position, number)),
                Err(change) => problem = Some(format!("{suite} :: {path}: {change}")),
            }
        }
    }
    Err(problem.unwrap_or_else(|| {
        let built = index.archs.get(backend).cloned().unwrap_or_default();
        if runnable_archs(instance).any(|arch| built.contains(arch)) {
            return format!("{} was not built", instance.name());
        }
        let but = if built.is_empty() { "" } else { ", only for " };
        let others = Vec::from_iter(built).join(", ");
        format!("nothing was built for {backend} arch {arch}{but}{others}")
    }))
}

fn check_current(instance: &Instance, build: &Build, sources: &mut Sources) -> Result<(), String> {
    for (name, hash) in &build.sources {
        match sources.hash(&instance.test.suite().source_root.join(name)) {
            Some(now) if now == *hash => {}
            Some(_) => return Err(format!("the source {name} has changed since the build")),
            // A runner may be given the suite alone, without the headers and tools beside it.
            None if name.starts_with("../") => {}
            None => {
                return Err(format!("the source {name} has changed since the build: it is gone"));
            }
        }
    }
    let flags = portable_flags(instance);
    if flags != build.flags {
        let (was, is) = (build.flags.join(" "), flags.join(" "));
        return Err(format!("its flags have changed since the build, from '{was}' to '{is}'"));
    }
    Ok(())
}

/// A test whose build failed gets the verdict that a whole run would give it.
fn without_build(instance: &Instance, Unbuilt { code, log }: &Unbuilt) -> Action {
    let expected = matches!(&instance.action, Action::Run(job) if job.expect_failure);
    let verdict = match &**code {
        "FAIL" | "XFAIL" if expected => Verdict::XFail,
        "FAIL" | "XFAIL" => Verdict::Fail,
        "TIMEOUT" => Verdict::Timeout,
        _ => Verdict::Unresolved,
    };
    let log = format!("Not built: in the build-only run it was {code}.\n{log}");
    Action::Decided(verdict, log.into())
}
