//! `--emit-matrix`: the CI jobs that between them run every instance once.

use super::arguments::quote;
use super::{shard, spec_of};
use crate::device::Runtime;
use crate::format::Instance;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet, HashSet};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// JSON for `strategy.matrix`
    Github,
    /// A child pipeline in YAML
    Gitlab,
}

/// What the command line gives the jobs.
pub struct Request {
    /// For every job.
    pub options: Vec<String>,
    pub paths: Vec<String>,
    /// `--backend` and `--arch` as given, for the job of a suite that declares no backends.
    pub selection: Vec<String>,
    /// `--arch`, which stands in for the declared archs.
    pub archs: Vec<String>,
    /// At most this many shards for each kind of machine.
    pub shards: u32,
    /// Passed on to the jobs that use a device.
    pub require_device: bool,
}

/// GitHub refuses a larger matrix.
const MOST_GITHUB_JOBS: usize = 256;
/// Where GitLab's jobs leave their results.
const RESULTS: &str = "rlit-results";

#[derive(Serialize)]
struct Job {
    name: String,
    backend: String,
    arch: String,
    runner: Vec<String>,
    /// For a POSIX shell.
    args: String,
}

/// The work for one kind of machine.
struct Group<'a> {
    name: String,
    backend: &'a str,
    arch: &'a str,
    runner: Vec<String>,
    options: Vec<String>,
    tests: usize,
}

/// `instances` are planned as for a build-only run: one for each test and declared arch.
pub fn emit(format: Format, instances: &[Instance], request: &Request) -> anyhow::Result<String> {
    let mut jobs = jobs(&groups(instances, request)?, request);
    anyhow::ensure!(!jobs.is_empty(), "no test is selected, so there is no job");
    match format {
        Format::Gitlab => Ok(pipeline(&jobs)),
        Format::Github => {
            anyhow::ensure!(
                jobs.len() <= MOST_GITHUB_JOBS,
                "the matrix has {} jobs, and GitHub takes {MOST_GITHUB_JOBS}: lower --shards",
                jobs.len()
            );
            for job in jobs.iter_mut().filter(|job| job.runner.is_empty()) {
                job.runner.push("ubuntu-latest".into());
            }
            Ok(format!("{}\n", serde_json::json!({ "include": jobs })))
        }
    }
}

fn groups<'a>(instances: &'a [Instance], request: &Request) -> anyhow::Result<Vec<Group<'a>>> {
    let count =
        |members: &[&Instance]| HashSet::<_>::from_iter(members.iter().map(|instance| shard::key(instance))).len();
    let guard = |uses_device: bool| (uses_device && request.require_device).then(|| "--require-device".to_owned());
    let declares = |instance: &Instance| !instance.test.config().backends.is_empty();
    if !instances.is_empty() && !instances.iter().any(declares) {
        return Ok(vec![Group {
            name: "all".into(),
            backend: "",
            arch: "",
            runner: Vec::new(),
            options: request.selection.iter().cloned().chain(guard(true)).collect(),
            tests: count(&Vec::from_iter(instances)),
        }]);
    }

    let mut by_backend: BTreeMap<&str, Vec<&Instance>> = BTreeMap::new();
    for instance in instances {
        anyhow::ensure!(
            declares(instance) || instance.target.is_none(),
            "{} asks about devices but its config declares no backends, while others here do: \
             declare them, or emit a matrix for each suite",
            instance.name()
        );
        let backend = spec_of(instance).map_or("host", |spec| &spec.name);
        by_backend.entry(backend).or_default().push(instance);
    }

    let mut groups = Vec::new();
    for (backend, members) in by_backend {
        let specs = || members.iter().filter_map(|instance| spec_of(instance));
        let uses_device = specs().any(|spec| spec.runtime != Runtime::Host);
        let mut archs: BTreeSet<&str> = members
            .iter()
            .filter_map(|instance| {
                let (arch, spec) = (&instance.target.as_ref()?.arch, spec_of(instance)?);
                (spec.archs.contains(arch) || request.archs.contains(arch)).then_some(&**arch)
            })
            .collect();
        // With no arch named, the job runs on whatever its runner has.
        if archs.is_empty() || !uses_device {
            archs = BTreeSet::from([""]);
        }
        for arch in archs {
            let words = || [backend, arch].into_iter().filter(|word| !word.is_empty());
            let declared = |key: &str| {
                let mut runners = specs().flat_map(|spec| &spec.runners);
                runners.find(|(name, _)| name == key).map(|(_, labels)| labels.clone())
            };
            let usual = || Vec::from_iter(words().filter(|_| uses_device).map(str::to_owned));
            let flags = ["--backend", "--arch"].into_iter().zip(words());
            let flags = flags.map(|(flag, word)| format!("{flag}={word}"));
            groups.push(Group {
                name: Vec::from_iter(words()).join("-"),
                backend,
                arch,
                runner: declared(arch).or_else(|| declared("*")).unwrap_or_else(usual),
                options: flags.chain(guard(uses_device)).collect(),
                tests: count(&members),
            });
        }
    }
    Ok(groups)
}

fn jobs(groups: &[Group<'_>], request: &Request) -> Vec<Job> {
    // Names are also those of files and artifacts. The odd character that goes may make two alike.
    let mut names: Vec<String> = Vec::new();
    for group in groups {
        let odd = |c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c);
        let mut name = group.name.replace(odd, "_");
        while name == "merge" || names.contains(&name) {
            name.push('_');
        }
        names.push(name);
    }

    let mut jobs = Vec::new();
    for (group, name) in groups.iter().zip(&names) {
        let count = group.tests.min(request.shards as usize);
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

/// The jobs, and a later one that merges their results.
fn pipeline(jobs: &[Job]) -> String {
    let mut text = String::from("stages: [test, report]\n");
    for job in jobs {
        let file = format!("{RESULTS}/{}.json", job.name);
        let name = scalar(&format!("rlit-{}", job.name));
        let command = scalar(&format!("rlit -o {file} {}", job.args));
        text += &format!("\n{name}:\n  stage: test\n");
        if !job.runner.is_empty() {
            let tags = Vec::from_iter(job.runner.iter().map(|tag| scalar(tag)));
            text += &format!("  tags: [{}]\n", tags.join(", "));
        }
        text += &format!(
            "  script:
    - mkdir -p {RESULTS}
    - {command}
  artifacts:
    when: always
    paths: [{file}]
"
        );
    }
    text + &format!(
        "
rlit-merge:
  stage: report
  when: always
  script:
    - rlit --merge {RESULTS}/*.json -v -o rlit.json --xunit-xml-output rlit.xml --html rlit.html
  artifacts:
    when: always
    paths: [rlit.json, rlit.html]
    reports:
      junit: rlit.xml
"
    )
}

/// A YAML string in ASCII. JSON's quoting would not do: it leaves characters that YAML forbids or folds.
fn scalar(text: &str) -> String {
    let escaped = text.chars().map(|c| match c {
        '"' | '\\' => format!("\\{c}"),
        ' '..='~' => c.to_string(),
        _ => format!("\\U{:08x}", u32::from(c)),
    });
    format!("\"{}\"", escaped.collect::<String>())
}
