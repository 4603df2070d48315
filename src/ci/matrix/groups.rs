//! Divides the tests among kinds of machine: by backend, by arch, by stage, and by what they ask for.

use super::request::Request;
use super::route::{Router, USUAL};
use crate::ci::{shard, slurm, spec_of};
use crate::format::Instance;
use crate::plan::Planner;
use anyhow::{Result, bail, ensure};
use indexmap::IndexSet;
use rlit_base::diag;
use rlit_device::{Emulator, Runtime};
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

/// The key of `runners` for the jobs that only build.
const BUILD: &str = "build";

/// What a group's jobs do with its tests.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// All that the command line asks for.
    Whole,
    /// The same, in the first of two stages, because the tests need no device.
    WholeOnHost,
    /// They build, in the first of two stages.
    Build,
    /// They run what the jobs of their backend and arch have built.
    Run,
}

/// The work for one kind of machine.
pub struct Group {
    pub name: String,
    pub backend: String,
    pub arch: String,
    pub role: Role,
    pub emulated: bool,
    pub runner: Vec<String>,
    pub options: Vec<String>,
    pub most_shards: usize,
}

impl Group {
    /// `backend` and `arch` are empty if the jobs leave them open. On a real device, they are also the runner's labels.
    fn new(
        backend: &str,
        arch: &str,
        role: Role,
        on_device: bool,
        instances: &[&Instance],
        request: &Request,
    ) -> Group {
        let named = || [("--backend", backend), ("--arch", arch)].into_iter().filter(|(_, word)| !word.is_empty());
        let words = Vec::from_iter(named().map(|(_, word)| word.to_owned()));
        let mut options = Vec::from_iter(named().map(|(flag, word)| format!("{flag}={word}")));
        let has_card = on_device && role != Role::Build && !request.build_only;
        options.extend((has_card && request.require_device).then(|| "--require-device".into()));
        let has_emulator = |instance: &&Instance| spec_of(instance).is_some_and(|spec| spec.emulator.is_some());
        let emulated = on_device && instances.iter().all(has_emulator);
        let name = if words.is_empty() { "all".into() } else { words.join("-") };
        Group {
            name: if emulated { Emulator::label(&name) } else { name },
            backend: backend.into(),
            arch: arch.into(),
            role,
            emulated,
            runner: if has_card && !emulated { words } else { Vec::new() },
            options,
            most_shards: shard::most_shards(instances.iter().copied()),
        }
    }
}

pub fn groups(instances: &[Instance], planner: &Planner, request: &Request) -> Result<Vec<Group>> {
    let suite = |instance: &Instance| Arc::as_ptr(&instance.test.folder.suite);
    let declaring = instances.iter().filter(|instance| !instance.test.config().backends.is_empty());
    let declaring: HashSet<_> = declaring.map(suite).collect();
    let wants_gpu = |it: &&Instance| slurm::may_use_gpu(it) && it.test.format.gpus_wanted(it, planner) > 0;
    let undeclared = instances.iter().filter(|instance| !declaring.contains(&suite(instance))).find(wants_gpu);

    let mut groups = Vec::new();
    if declaring.is_empty() {
        groups = without_backends(&Vec::from_iter(instances), planner, request);
        if undeclared.is_some() && groups[0].backend.is_empty() && !request.build_only {
            diag::note("the jobs ask for no runner with a GPU; to get a job for each kind of card, add --arch");
        }
    } else if let Some(instance) = undeclared {
        bail!(
            "{} may use a GPU but its suite declares no backends, while another here does: emit a matrix for each suite",
            instance.name()
        );
    } else {
        let mut by_backend: BTreeMap<&str, Vec<&Instance>> = BTreeMap::new();
        for instance in instances {
            by_backend.entry(spec_of(instance).map_or("host", |spec| &spec.name)).or_default().push(instance);
        }
        for (backend, members) in by_backend {
            groups.extend(of_backend(backend, &members, request)?);
        }
    }
    ensure!(
        !request.two_stage || groups.iter().any(|group| group.role == Role::Build),
        "--two-stage: these tests have nothing for rlit to build, which takes RUN lines under a backend with devices; \
         leave it out"
    );
    Ok(groups)
}

/// Suites with no `[backends]`, such as CTest trees, have a group for each target of `--arch`, or else of `--backend`.
fn without_backends(instances: &[&Instance], planner: &Planner, request: &Request) -> Vec<Group> {
    // With no build to tell the archs apart, a job that only builds is the same for all.
    let targets = if request.build_only { Vec::new() } else { planner.machine.targets_of_archs() };
    let mut kinds: IndexSet<_> = targets.iter().map(|target| (&*target.backend, &*target.arch)).collect();
    if kinds.is_empty() {
        kinds.extend(request.backends.iter().map(|backend| (&**backend, "")));
    }
    if kinds.is_empty() {
        kinds.insert(("", ""));
    }
    let group = |(backend, arch): (&str, &str)| {
        Group::new(backend, arch, Role::Whole, !backend.eq_ignore_ascii_case("host"), instances, request)
    };
    kinds.into_iter().map(group).collect()
}

fn of_backend<'a>(backend: &'a str, members: &[&'a Instance], request: &Request) -> Result<Vec<Group>> {
    let specs = || members.iter().filter_map(|instance| spec_of(instance));
    let uses_device = specs().any(|spec| spec.runtime != Runtime::Host);
    let labels = |key: &str| {
        specs().flat_map(|spec| &spec.runners).find(|(name, _)| name == key).map(|(_, labels)| labels.clone())
    };
    let named_arch = |instance: &&'a Instance| {
        let (arch, spec) = (&instance.target.as_ref()?.arch, spec_of(instance)?);
        (spec.archs.contains(arch) || request.archs.contains(arch)).then_some(&**arch)
    };
    let mut archs: BTreeSet<&str> = members.iter().filter_map(named_arch).collect();
    let role = match request.two_stage {
        true if !uses_device => Role::WholeOnHost,
        true if members.iter().any(|instance| instance.test.format.has_directives()) => Role::Run,
        _ => Role::Whole,
    };
    ensure!(
        role != Role::Run || !archs.is_empty(),
        "--two-stage: a machine with no card cannot tell what to build for: give [backends.{backend}] archs, or add --arch"
    );
    // With no arch named, the job runs on whatever its runner has.
    if archs.is_empty() || !uses_device {
        archs = BTreeSet::from([""]);
    }

    let (mut groups, mut router) = (Vec::new(), Router::default());
    for arch in archs {
        if role == Role::Run || (request.build_only && uses_device) {
            let role = if request.build_only { role } else { Role::Build };
            let runner = labels(BUILD).unwrap_or_default();
            groups.push(Group { runner, ..Group::new(backend, arch, role, true, members, request) });
            if request.build_only {
                continue;
            }
        }
        let mut routes: BTreeMap<&str, Vec<&Instance>> = BTreeMap::new();
        for &instance in members {
            routes.entry(router.route(instance, arch)?).or_default().push(instance);
        }
        for (&route, instances) in &routes {
            let mut group = Group::new(backend, arch, role, uses_device, instances, request);
            let need = Some(route).filter(|route| *route != USUAL);
            group.runner = need.into_iter().chain([arch, "*"]).find_map(labels).unwrap_or(group.runner);
            group.options.extend((routes.len() > 1).then(|| format!("--matrix-route={route}")));
            group.name.extend(need.map(|need| format!("-{}", short_name(need, arch))));
            groups.push(group);
        }
    }
    Ok(groups)
}

/// `gpu-mem-40GiB` for `gfx90a && gpu-mem>=40GiB`, in a job whose name has that arch already.
fn short_name(need: &str, arch: &str) -> String {
    let words = need.split(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c));
    Vec::from_iter(words.filter(|word| !word.is_empty() && *word != arch)).join("-")
}
