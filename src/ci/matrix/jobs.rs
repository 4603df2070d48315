//! Divides the tests into jobs: by backend, by arch, by what they ask for, and then into shards.

use super::route::{Router, USUAL};
use crate::ci::arguments::quote;
use crate::ci::{shard, spec_of};
use crate::format::Instance;
use rlit_device::Runtime;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

/// The key of `runners` for the jobs of `--mode build-only`.
const BUILD: &str = "build";

/// What the command line gives the jobs.
pub struct Request {
    /// For every job.
    pub options: Vec<String>,
    pub paths: Vec<String>,
    /// `--backend`.
    pub backends: Vec<String>,
    /// `--arch`, which stands in for the declared archs.
    pub archs: Vec<String>,
    /// At most this many shards for each kind of machine.
    pub shards: u32,
    /// Passed on to the jobs that use a device.
    pub require_device: bool,
    pub build_only: bool,
    /// `options` name a `--timings` file.
    pub has_timings: bool,
}

#[derive(Serialize)]
pub struct Job {
    pub name: String,
    backend: String,
    arch: String,
    pub runner: Vec<String>,
    /// For a POSIX shell.
    pub args: String,
}

/// The work for one kind of machine.
struct Group<'a> {
    name: String,
    backend: &'a str,
    arch: &'a str,
    runner: Vec<String>,
    options: Vec<String>,
    most_shards: usize,
}

/// `instances` are named as for a build-only run: one for each test and declared arch.
pub fn jobs(instances: &[Instance], request: &Request) -> anyhow::Result<Vec<Job>> {
    let declares = |instance: &Instance| !instance.test.config().backends.is_empty();
    if !instances.iter().any(declares) {
        return Ok(in_shards(&[without_backends(instances, request)], request));
    }
    let mut by_backend: BTreeMap<&str, Vec<&Instance>> = BTreeMap::new();
    for instance in instances {
        anyhow::ensure!(
            declares(instance) || instance.target.is_none(),
            "{} asks about devices but its config declares no backends, while others here do: \
             declare them, or emit a matrix for each suite",
            instance.name()
        );
        by_backend.entry(spec_of(instance).map_or("host", |spec| &spec.name)).or_default().push(instance);
    }
    let mut groups = Vec::new();
    for (backend, members) in by_backend {
        groups.extend(of_backend(backend, &members, request)?);
    }
    Ok(in_shards(&groups, request))
}

/// Suites with no `[backends]`, such as CTest trees, have one group. `--backend` and `--arch` label its runners.
fn without_backends(instances: &[Instance], request: &Request) -> Group<'static> {
    let lists = [("--backend", &request.backends), ("--arch", &request.archs)];
    let options =
        lists.iter().filter(|(_, list)| !list.is_empty()).map(|(flag, list)| format!("{flag}={}", list.join(",")));
    let labels = request.backends.iter().filter(|name| *name != "host").chain(&request.archs);
    let runner = Vec::from_iter(labels.filter(|_| !request.build_only).cloned());
    Group {
        name: "all".into(),
        backend: "",
        arch: "",
        runner,
        options: options.chain(request.require_device.then(|| "--require-device".into())).collect(),
        most_shards: shard::most_shards(instances),
    }
}

fn of_backend<'a>(backend: &'a str, members: &[&'a Instance], request: &Request) -> anyhow::Result<Vec<Group<'a>>> {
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
    // With no arch named, the job runs on whatever its runner has.
    if archs.is_empty() || !uses_device {
        archs = BTreeSet::from([""]);
    }

    let (mut groups, mut router) = (Vec::new(), Router::default());
    for arch in archs {
        let mut routes: BTreeMap<&str, Vec<&Instance>> = BTreeMap::new();
        for &instance in members {
            let route = if request.build_only { USUAL } else { router.route(instance, arch)? };
            routes.entry(route).or_default().push(instance);
        }
        let words = || [backend, arch].into_iter().filter(|word| !word.is_empty());
        for (&route, instances) in &routes {
            let need = Some(route).filter(|route| *route != USUAL);
            let runner = if request.build_only && uses_device {
                labels(BUILD).unwrap_or_default()
            } else {
                let usual = || words().filter(|_| uses_device).map(str::to_owned).collect();
                need.into_iter().chain([arch, "*"]).find_map(labels).unwrap_or_else(usual)
            };
            let mut options = Vec::from_iter(
                ["--backend", "--arch"].iter().zip(words()).map(|(flag, word)| format!("{flag}={word}")),
            );
            options.extend((routes.len() > 1).then(|| format!("--matrix-route={route}")));
            options.extend((uses_device && request.require_device).then(|| "--require-device".into()));
            let name =
                Vec::from_iter(words().map(str::to_owned).chain(need.map(|need| short_name(need, arch)))).join("-");
            groups.push(Group {
                name,
                backend,
                arch,
                runner,
                options,
                most_shards: shard::most_shards(instances.iter().copied()),
            });
        }
    }
    Ok(groups)
}

/// `gpu-mem-40GiB` for `gfx90a && gpu-mem>=40GiB`, in a job whose name has that arch already.
fn short_name(need: &str, arch: &str) -> String {
    let words = need.split(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c));
    Vec::from_iter(words.filter(|word| !word.is_empty() && *word != arch)).join("-")
}

fn in_shards(groups: &[Group<'_>], request: &Request) -> Vec<Job> {
    // Names are also those of files and artifacts. Replacing odd characters may make two alike.
    let mut names: Vec<String> = Vec::new();
    for group in groups {
        let odd = |c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c);
        // The results of a matrix that builds are merged with those of the matrix that runs.
        let mut name = format!("{}{}", if request.build_only { "build-" } else { "" }, group.name.replace(odd, "_"));
        while ["merge", "timings"].contains(&&*name) || names.contains(&name) {
            name.push('_');
        }
        names.push(name);
    }

    let mut jobs = Vec::new();
    for (group, name) in groups.iter().zip(&names) {
        let count = group.most_shards.min(request.shards as usize);
        for index in 1..=count {
            let mut words = [&request.options[..], &group.options].concat();
            words.extend((count > 1).then(|| format!("--shard={index}/{count}")));
            words.push(format!("--matrix-job={name}"));
            words.push(format!("--matrix-jobs={}", names.join(",")));
            words.extend_from_slice(&request.paths);
            jobs.push(Job {
                name: match count {
                    1 => name.clone(),
                    _ => format!("{name}-{index}-of-{count}"),
                },
                backend: group.backend.into(),
                arch: group.arch.into(),
                runner: group.runner.clone(),
                args: quote(&words),
            });
        }
    }
    jobs
}
