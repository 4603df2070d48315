//! The jobs as a child pipeline for GitLab.

use super::jobs::{Job, Request};

/// Where the jobs leave their results.
const RESULTS: &str = "rlit-results";
/// The merged results of the last pipeline, which GitLab's cache keeps.
const TIMINGS: &str = "rlit-timings.json";

/// Without rules of its own, a child pipeline has no jobs when its parent is for a merge request.
const START: &str = "workflow:
  rules:
    - when: always

stages: [prepare, test, report]
";

/// The jobs, a later one that merges their results, and an earlier one that fetches the timings unless the user has some.
pub fn pipeline(jobs: &[Job], request: &Request) -> String {
    let remembers = !request.has_timings && !request.build_only;
    let cache =
        |policy: &str| format!("  cache:\n    key: rlit-timings\n    paths: [{TIMINGS}]\n    policy: {policy}\n");
    let mut text = START.to_owned();
    // Shards must all read the same file, and a cache may differ between runners. An artifact does not.
    if remembers {
        text += &format!(
            "
rlit-timings:
  stage: prepare
{}  script:
    - {}
  artifacts:
    paths: [{TIMINGS}]
",
            cache("pull"),
            scalar(&format!(r#"test -s {TIMINGS} || echo '{{"tests": []}}' > {TIMINGS}"#))
        );
    }
    for job in jobs {
        let file = format!("{RESULTS}/{}.json", job.name);
        let timings = if remembers { format!(" --timings={TIMINGS}") } else { String::new() };
        let command = scalar(&format!("rlit -o {file}{timings} {}", job.args));
        text += &format!("\n{}:\n  stage: test\n", scalar(&format!("rlit-{}", job.name)));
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
    text += &format!(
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
    );
    if remembers {
        text += &format!("  after_script:\n    - cp rlit.json {TIMINGS}\n{}    when: always\n", cache("push"));
    }
    text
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
