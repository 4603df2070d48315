//! Cuts each group into shards, and gives each of those its name, its command line and its archives.

use super::groups::{Group, Role};
use super::request::Request;
use crate::ci::arguments::quote;
use anyhow::{Result, ensure};
use serde::Serialize;

const ARCHIVE_ENDING: &str = ".tar.gz";

#[derive(Serialize)]
pub struct Job {
    pub name: String,
    backend: String,
    arch: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    emulated: bool,
    pub runner: Vec<String>,
    /// For a POSIX shell.
    pub args: String,
    /// The archive that it writes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub archive: Option<String>,
    /// A glob for the archives that it reads.
    #[serde(skip_serializing_if = "Option::is_none")]
    archives: Option<String>,
    /// The names of the jobs that write those.
    #[serde(skip)]
    pub builders: Vec<String>,
    #[serde(skip)]
    pub is_in_first_stage: bool,
}

/// A group with the name by which a merge knows it, and the names of its shards.
struct Named {
    group: Group,
    name: String,
    shards: Vec<String>,
}

/// Names are also those of files and artifacts.
fn named(groups: Vec<Group>, request: &Request) -> Vec<Named> {
    let mut all: Vec<Named> = Vec::new();
    for group in groups {
        let odd = |c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c);
        // The results of the jobs that build are merged with those of the jobs that run.
        let start = if request.build_only || group.role == Role::Build { "build-" } else { "" };
        let mut name = format!("{start}{}", group.name.replace(odd, "_"));
        // Replacing odd characters may have made two alike.
        while ["merge", "timings"].contains(&&*name) || all.iter().any(|other| other.name == name) {
            name.push('_');
        }
        let shards = match group.most_shards.min(request.shards as usize) {
            1 => vec![name.clone()],
            count => (1..=count).map(|index| format!("{name}-{index}-of-{count}")).collect(),
        };
        all.push(Named { group, name, shards });
    }
    all
}

/// A digest of all that the jobs are told.
fn matrix_id(all: &[Named], request: &Request) -> String {
    let of_groups = Vec::from_iter(all.iter().map(|it| (&it.shards, &it.group.options)));
    let told = serde_json::json!([request.options, request.paths, of_groups]);
    blake3::hash(told.to_string().as_bytes()).to_hex()[..8].to_owned()
}

pub fn jobs(groups: Vec<Group>, request: &Request) -> Result<Vec<Job>> {
    let all = named(groups, request);
    let mut membership = vec![format!("--matrix-jobs={}", Vec::from_iter(all.iter().map(|it| &*it.name)).join(","))];
    membership.extend((all.len() > 1).then(|| format!("--matrix-id={}", matrix_id(&all, request))));

    let mut jobs = Vec::new();
    for Named { group, name, shards } in &all {
        // A test's shard may differ between the stages, so a job gets every archive of its arch.
        let builds_for_it = |other: &&Named| {
            (other.group.role, &other.group.backend, &other.group.arch) == (Role::Build, &group.backend, &group.arch)
        };
        let builder = all.iter().find(builds_for_it).filter(|_| group.role == Role::Run);
        let builders = builder.map(|builder| builder.shards.clone()).unwrap_or_default();
        for (index, shard) in (1..).zip(shards) {
            let written = (group.role == Role::Build).then(|| format!("{shard}{ARCHIVE_ENDING}"));
            let mut words = [&request.options[..], &group.options].concat();
            words.extend(written.iter().flat_map(|file| ["--mode=build-only".into(), format!("--archive={file}")]));
            words.extend(builder.map(|_| "--mode=run-only".into()));
            words.extend(builders.iter().map(|builder| format!("--archive={builder}{ARCHIVE_ENDING}")));
            words.extend((shards.len() > 1).then(|| format!("--shard={index}/{}", shards.len())));
            words.push(format!("--matrix-job={name}"));
            words.extend(membership.iter().chain(&request.paths).cloned());
            jobs.push(Job {
                name: shard.clone(),
                backend: group.backend.clone(),
                arch: group.arch.clone(),
                emulated: group.emulated,
                runner: group.runner.clone(),
                args: quote(&words),
                archive: written.or(request.archive.clone()),
                archives: builder.map(|builder| format!("{}*{ARCHIVE_ENDING}", builder.name)),
                builders: builders.clone(),
                is_in_first_stage: matches!(group.role, Role::Build | Role::WholeOnHost),
            });
        }
    }
    ensure!(
        request.archive.is_none() || jobs.len() == 1,
        "--archive would be written by each of {} jobs: in place of --mode and --archive give --two-stage, \
         which names each archive and hands it on",
        jobs.len()
    );
    Ok(jobs)
}
