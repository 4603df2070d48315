//! The jobs as a child pipeline for GitLab.

use super::jobs::Job;
use super::request::Request;
use indexmap::IndexMap;
use serde::Serialize;
use serde_json::{Value, json};

/// Where the jobs leave their results.
const RESULTS: &str = "rlit-results";
/// The merged results of the last pipeline, which GitLab's cache keeps.
const TIMINGS: &str = "rlit-timings.json";
const TIMINGS_JOB: &str = "rlit-timings";
/// Runs the command, if the parent pipeline has one, that builds the test programs or installs what they need.
const PREPARE: &str = r#"eval "${RLIT_PREPARE-}""#;

#[derive(Serialize)]
struct Pipeline {
    workflow: Value,
    stages: Vec<&'static str>,
    #[serde(flatten)]
    jobs: IndexMap<String, Step>,
}

/// A job in GitLab's terms.
#[derive(Default, Serialize)]
struct Step {
    stage: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    when: Option<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tags: Vec<String>,
    /// The jobs whose artifacts it gets; by default, all those of earlier stages.
    #[serde(skip_serializing_if = "Option::is_none")]
    dependencies: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache: Option<Value>,
    script: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    after_script: Vec<String>,
    artifacts: Value,
}

/// The jobs, a later one that merges their results, and an earlier one that fetches the timings unless the user has some.
pub fn pipeline(jobs: &[Job], request: &Request) -> anyhow::Result<String> {
    let remembers = !request.has_timings && !request.build_only;
    let mut steps = IndexMap::new();
    // Shards must all read the same file, and a cache may differ between runners. An artifact does not.
    steps.extend(remembers.then(|| (TIMINGS_JOB.to_owned(), fetch_timings())));
    steps.extend(jobs.iter().map(|job| (full_name(&job.name), step(job, remembers, request))));
    steps.insert(full_name("merge"), merge(remembers, request));
    let pipeline = Pipeline {
        // Without rules of its own, a child pipeline has no jobs when its parent is for a merge request.
        workflow: json!({ "rules": [{ "when": "always" }] }),
        stages: ["prepare", "build", "test", "report"]
            .into_iter()
            .filter(|&it| it != "build" || request.two_stage)
            .collect(),
        jobs: steps,
    };
    // A folded command line could not be pasted into a shell.
    Ok(serde_saphyr::to_string_with_options(&pipeline, serde_saphyr::ser_options! { prefer_block_scalars: false })?)
}

fn full_name(job: &str) -> String {
    format!("rlit-{job}")
}

fn fetch_timings() -> Step {
    Step {
        stage: "prepare",
        cache: Some(json!({ "key": TIMINGS_JOB, "paths": [TIMINGS], "policy": "pull" })),
        script: vec![format!(r#"test -s {TIMINGS} || echo '{{"tests": []}}' > {TIMINGS}"#)],
        artifacts: json!({ "paths": [TIMINGS] }),
        ..Step::default()
    }
}

fn step(job: &Job, remembers: bool, request: &Request) -> Step {
    let file = format!("{RESULTS}/{}.json", job.name);
    let timings = if remembers { format!(" --timings={TIMINGS}") } else { String::new() };
    let is_in_second_stage = request.two_stage && !job.is_in_first_stage;
    let earlier = remembers.then(|| TIMINGS_JOB.to_owned()).into_iter();
    let kept = Vec::from_iter([&file].into_iter().chain(&job.archive));
    Step {
        stage: if job.is_in_first_stage { "build" } else { "test" },
        // One test that does not compile fails its build job, and the others must still run.
        when: is_in_second_stage.then_some("always"),
        tags: job.runner.clone(),
        dependencies: is_in_second_stage.then(|| earlier.chain(job.builders.iter().map(|it| full_name(it))).collect()),
        script: vec![PREPARE.into(), format!("mkdir -p {RESULTS}"), format!("rlit -o {file}{timings} {}", job.args)],
        artifacts: json!({ "when": "always", "paths": kept }),
        ..Step::default()
    }
}

fn merge(remembers: bool, request: &Request) -> Step {
    let mode = if request.build_only { " --mode=build-only" } else { "" };
    let reports = "-o rlit.json --xunit-xml-output rlit.xml --html rlit.html";
    Step {
        stage: "report",
        when: Some("always"),
        cache: remembers.then(|| json!({ "key": TIMINGS_JOB, "paths": [TIMINGS], "policy": "push", "when": "always" })),
        script: vec![format!("rlit --merge {RESULTS}/*.json{mode} -v {reports}")],
        after_script: Vec::from_iter(remembers.then(|| format!("cp rlit.json {TIMINGS}"))),
        artifacts: json!({ "when": "always", "paths": ["rlit.json", "rlit.html"], "reports": { "junit": "rlit.xml" } }),
        ..Step::default()
    }
}
