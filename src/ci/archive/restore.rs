//! `--mode run-only`: finding each instance's build, making sure that it is current, and putting it in place.

use super::format::{Archive, Build, Unbuilt};
use super::identity::{self, compiled_for, kept_at, runnable_archs};
use super::outputs::{self, Outputs};
use super::portable;
use super::sources::Sources;
use crate::config::Suite;
use crate::format::{Action, Instance, Part};
use anyhow::{Context, bail};
use rlit_base::diag;
use rlit_verdict::{Attempt, Verdict};
use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

/// How many problems a refusal lists.
const LISTED: usize = 10;

/// Where a build is: its archive's position among those given, and its own in that archive.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Place {
    archive: usize,
    build: usize,
}

/// The builds of all the archives.
struct Index<'a> {
    archives: &'a [Archive],
    /// By suite, path and backend.
    places: HashMap<[&'a str; 3], Vec<Place>>,
    /// By backend.
    archs: HashMap<&'a str, BTreeSet<&'a str>>,
}

/// Nothing is written unless every instance has a current build, or a record of why it has none.
pub fn restore(selected: &mut [Instance], given: &[PathBuf]) -> anyhow::Result<()> {
    let mut instances: Vec<_> =
        selected.iter_mut().filter(|it| it.job().is_some_and(|job| job.part == Part::Run)).collect();
    let archives = open(&instances, given)?;
    let index = Index::new(&archives);
    let places = index.find_all(&instances).map_err(|problems| refusal(problems, given))?;

    let mut outputs = Outputs::default();
    let mut wanted = vec![HashMap::<usize, Vec<PathBuf>>::new(); archives.len()];
    let (mut in_the_way, mut contents) = (BTreeSet::new(), HashMap::new());
    for (instance, place) in instances.iter_mut().zip(places) {
        let build = index.build(place);
        if let Some(unbuilt) = &build.unbuilt {
            instance.action = without_build(instance, unbuilt);
            continue;
        }
        let folder = outputs::folder(instance);
        for (name, hash) in &build.files {
            if *contents.entry(folder.join(name)).or_insert(hash) != hash {
                let path = folder.join(name);
                bail!("two builds differ in {}: give each test its own output, and build again", path.display());
            }
        }
        in_the_way.extend(outputs.of(instance));
        // A link left under one of these names would lead the files out of the folder.
        let tops = build.files.keys().filter_map(|name| Path::new(name).iter().next());
        in_the_way.extend(tops.map(|top| folder.join(top)));
        wanted[place.archive].entry(place.build).or_default().push(folder);
    }
    in_the_way.iter().try_for_each(|path| outputs::remove(path))?;
    for (archive, wanted) in archives.iter().zip(&wanted) {
        archive.unpack(wanted).with_context(|| format!("cannot unpack {}", archive.path.display()))?;
    }
    Ok(())
}

/// The archives that were given, or else those that a build-only run left in the exec root.
fn open(instances: &[&mut Instance], given: &[PathBuf]) -> anyhow::Result<Vec<Archive>> {
    let kept = instances.iter().flat_map(|instance| runnable_archs(instance).map(|arch| kept_at(instance, arch)));
    let paths: BTreeSet<PathBuf> = match given {
        [] => kept.filter(|path| path.exists()).collect(),
        given => given.iter().cloned().collect(),
    };
    let archives = paths.iter().map(|path| Archive::open(path)).collect::<anyhow::Result<Vec<_>>>()?;
    if let Some(old) = archives.iter().find(|archive| archive.version == 1) {
        diag::note(format!(
            "{} has format version 1. It cannot prove that the build commands, the variables and the flags with a path \
             are unchanged, nor that each build wrote only files of its own. Build again to have that checked",
            old.path.display()
        ));
    }
    Ok(archives)
}

fn refusal(problems: BTreeSet<String>, given: &[PathBuf]) -> anyhow::Error {
    let place = match given {
        [] => "what --mode build-only left in the exec root (no --archive was given)".into(),
        given => Vec::from_iter(given.iter().map(|p| p.to_string_lossy())).join(", "),
    };
    let more = problems.len().saturating_sub(LISTED);
    let more = (more > 0).then(|| format!("and {more} more"));
    let lines = Vec::from_iter(problems.into_iter().take(LISTED).chain(more));
    anyhow::anyhow!("cannot run from {place}:\n  {}\nRun --mode build-only again.", lines.join("\n  "))
}

impl<'a> Index<'a> {
    fn new(archives: &'a [Archive]) -> Index<'a> {
        let mut index = Index { archives, places: HashMap::new(), archs: HashMap::new() };
        for (archive, Archive { builds, .. }) in archives.iter().enumerate() {
            for (build, Build { suite, path, backend, arch, .. }) in builds.iter().enumerate() {
                index.archs.entry(backend).or_default().insert(arch);
                index.places.entry([suite, path, backend]).or_default().push(Place { archive, build });
            }
        }
        index
    }

    fn build(&self, place: Place) -> &'a Build {
        &self.archives[place.archive].builds[place.build]
    }

    /// The place of each instance's build, or all that is wrong.
    fn find_all(&self, instances: &[&mut Instance]) -> Result<Vec<Place>, BTreeSet<String>> {
        let (mut sources, mut places, mut problems) = (Sources::default(), Vec::new(), BTreeSet::new());
        let mut users: HashMap<Place, &Suite> = HashMap::new();
        for instance in instances {
            let suite = instance.test.suite();
            match self.find(instance, &mut sources) {
                Ok(place) if std::ptr::eq(*users.entry(place).or_insert(suite), suite) => places.push(place),
                Ok(_) => {
                    _ = problems.insert(format!("{} is in two suites, and was built for only one", instance.name()))
                }
                Err(problem) => _ = problems.insert(problem),
            }
        }
        if problems.is_empty() { Ok(places) } else { Err(problems) }
    }

    fn find(&self, instance: &Instance, sources: &mut Sources) -> Result<Place, String> {
        let (suite, path) = (&*instance.test.suite().name, &*instance.test.path);
        let roots = identity::roots(instance);
        let named = self.places.get(&[suite, path, compiled_for(instance).0]).into_iter().flatten();
        let fits: Vec<_> =
            named.filter_map(|&place| Some((identity::fit(instance, &roots, self.build(place))?, place))).collect();
        let best = fits.iter().map(|(fit, _)| *fit).max().ok_or_else(|| self.why_absent(instance))?;

        let (mut current, mut change) = (Vec::new(), String::new());
        for &(_, place) in fits.iter().filter(|(fit, _)| *fit == best) {
            match check_current(instance, self.build(place), sources) {
                Ok(()) => current.push(place),
                Err(what) => change = what,
            }
        }
        let (&first, others) = current.split_first().ok_or_else(|| format!("{suite} :: {path}: {change}"))?;
        // Two archives may hold the same build, but two entries of one archive are different builds.
        let is_rival =
            |&other: &Place| other.archive == first.archive || self.build(other).variant != self.build(first).variant;
        if others.iter().any(is_rival) {
            let advice = "give each suite its own name, or choose the variant with --arch";
            return Err(format!("{} fits several builds: {advice}", instance.name()));
        }
        Ok(first)
    }

    fn why_absent(&self, instance: &Instance) -> String {
        let (backend, arch) = compiled_for(instance);
        let built = self.archs.get(backend).cloned().unwrap_or_default();
        if runnable_archs(instance).any(|arch| built.contains(arch)) {
            let variant = identity::variant(instance).map(|variant| format!(" for {variant}"));
            return format!("{} was not built{}", instance.name(), variant.unwrap_or_default());
        }
        let but = if built.is_empty() { "" } else { ", only for " };
        format!("nothing was built for {backend} arch {arch}{but}{}", Vec::from_iter(built).join(", "))
    }
}

fn check_current(instance: &Instance, build: &Build, sources: &mut Sources) -> Result<(), String> {
    sources.check(build, instance)?;
    portable::check(instance, build)
}

/// A test whose build failed gets the verdict that a whole run would give it.
fn without_build(instance: &Instance, Unbuilt { code, log }: &Unbuilt) -> Action {
    let verdict = match Verdict::from_code(code, "".into()) {
        Some(Verdict::Fail | Verdict::XFail) => Verdict::Fail,
        Some(Verdict::Timeout) => Verdict::Timeout,
        _ => Verdict::Unresolved,
    };
    let expected = instance.job().map(|job| job.decide_at_once(Attempt::new(verdict.clone(), log.as_bytes())));
    Action::Decided(
        expected.map_or(verdict, |ruling| ruling.last.verdict().clone()),
        format!("Not built: in the build-only run it was {code}.\n{log}").into(),
    )
}
