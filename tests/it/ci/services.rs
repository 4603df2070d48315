//! Stand-ins for GitHub Actions and GitLab. They carry out a pipeline from its text, each job in a clean folder, on a
//! machine that has a card only if the job's labels name an arch. They know only what rlit's pipelines use.

use super::shell_line;
use crate::support::fake_hip::FakeHip;
use crate::support::{Answer, Dir, need, need_lit};
use serde_json::{Value, json};
use std::collections::BTreeMap;

/// Files, by their paths in a job's folder.
pub type Files = BTreeMap<String, Vec<u8>>;

/// What one job did.
pub struct Outcome {
    pub name: String,
    pub has_card: bool,
    pub is_green: bool,
    pub log: String,
    /// By the artifact's name.
    pub artifacts: BTreeMap<String, Files>,
}

pub struct Service<'a> {
    pub checkout: &'a dyn Fn(&Dir),
    /// The pipeline's own variables.
    pub variables: Value,
    pub done: Vec<Outcome>,
}

/// YAML as JSON, and the keys of its jobs in their order.
pub fn parse(yaml: &str) -> (Value, Vec<String>) {
    // The checker's own Python has a YAML parser.
    let python = need("check-jsonschema").canonicalize().unwrap().with_file_name("python");
    let script = "import json, ruamel.yaml\nall = ruamel.yaml.YAML(typ='safe').load(open('in.yml'))\n\
        print(json.dumps([all, list(all.get('jobs', all))]))";
    let dir = Dir::new();
    serde_json::from_str(&Answer::of(dir.write("in.yml", yaml).program(python).args(["-c", script])).exits(0).stdout)
        .unwrap()
}

/// A string, or each string of a list.
fn texts(value: &Value) -> Vec<&str> {
    value.as_array().map_or(Vec::from_iter(value.as_str()), |list| list.iter().flat_map(Value::as_str).collect())
}

struct Runner {
    dir: Dir,
    cards: Vec<String>,
    variables: Value,
    outcome: Outcome,
}

impl Runner {
    fn new(name: &str, labels: &Value, variables: &Value) -> Runner {
        let cards =
            Vec::from_iter(texts(labels).iter().filter(|it| it.starts_with("gfx")).map(|it| format!("{it}:8G")));
        let (name, has_card) = (name.to_owned(), !cards.is_empty());
        let outcome = Outcome { name, has_card, is_green: true, log: String::new(), artifacts: BTreeMap::new() };
        Runner { dir: Dir::new(), cards, variables: variables.clone(), outcome }
    }

    fn run(&mut self, script: &str) {
        let hip = FakeHip::new(&self.dir, &Vec::from_iter(self.cards.iter().map(String::as_str)));
        // rlit and lit are installed already.
        let mut shell = shell_line(hip.program("bash"), &format!("pipx() {{ :; }}; pip() {{ :; }}\n{script}"));
        shell.envs(self.variables.as_object().unwrap().iter().map(|(name, value)| (name, value.as_str().unwrap())));
        let answer = Answer::of(shell.env("RLIT_PYTHON", need_lit(23)).env("GITHUB_OUTPUT", "../output"));
        self.outcome.is_green &= answer.status == Some(0);
        self.outcome.log += &answer.text();
    }

    fn upload(&mut self, name: &str, patterns: &[&str]) {
        let paths = patterns.iter().flat_map(|it| glob::glob(self.dir.path(it).to_str().unwrap()).unwrap().flatten());
        let name_of = |path: &std::path::Path| path.strip_prefix(self.dir.root()).unwrap().display().to_string();
        let files = paths.map(|path| (name_of(&path), std::fs::read(&path).unwrap())).collect();
        self.outcome.artifacts.insert(name.to_owned(), files);
    }

    fn download<'a>(&self, artifacts: impl Iterator<Item = &'a Files>, folder: &str) {
        artifacts.flatten().for_each(|(name, bytes)| _ = self.dir.write(&format!("{folder}/{name}"), bytes));
    }
}

/// The value of one of GitHub's expressions.
fn evaluate(expression: &str, context: &Value) -> Value {
    if let Some((left, right)) = expression.split_once(" && ") {
        return json!(
            [left, right].iter().all(|side| !matches!(evaluate(side, context), Value::Null | Value::Bool(false)))
        );
    }
    if let Some((left, right)) = expression.split_once(" == ") {
        return json!(evaluate(left, context) == right.trim_matches('\''));
    }
    let look_up = |root: &Value, path: &str| {
        path.split('.').filter(|key| !key.is_empty()).fold(root.clone(), |it, key| it[key].clone())
    };
    match expression.strip_prefix("fromJSON(").and_then(|rest| rest.split_once(')')) {
        Some((inner, path)) => {
            look_up(&serde_json::from_str(evaluate(inner, context).as_str().unwrap()).unwrap(), path)
        }
        None if expression == "!cancelled()" => json!(true),
        None => look_up(context, expression),
    }
}

fn expand(value: &Value, context: &Value) -> Value {
    let Some(text) = value.as_str() else { return value.clone() };
    let mut parts = text.split("${{ ");
    let mut expanded = parts.next().unwrap().to_owned();
    for (expression, rest) in parts.map(|part| part.split_once(" }}").unwrap()) {
        match evaluate(expression, context) {
            Value::String(word) => expanded += &(word + rest),
            other if expanded.is_empty() && rest.is_empty() => return other,
            _ => panic!("{expression} is not text"),
        }
    }
    json!(expanded)
}

/// Whether a job or step with this `if` runs. `is_green` says that nothing before it has failed.
fn is_run(condition: &Value, is_green: bool, context: &Value) -> bool {
    let ignores_failures = condition.as_str().is_some_and(|text| text.contains("!cancelled()"));
    (is_green || ignores_failures)
        && (condition.is_null() || !matches!(expand(condition, context), Value::Null | Value::Bool(false)))
}

impl Service<'_> {
    /// Runs the jobs of a GitHub workflow that have these keys.
    pub fn github(&mut self, workflow: &Value, keys: &[String]) {
        let mut context = json!({ "env": self.variables, "needs": {} });
        for (key, job) in keys.iter().map(|key| (key, &workflow["jobs"][key])) {
            let is_green = texts(&job["needs"]).iter().all(|need| context["needs"][need]["result"] == "success");
            if !is_run(&job["if"], is_green, &context) {
                continue;
            }
            context["needs"][key]["result"] = json!("success");
            let matrix = expand(&job["strategy"]["matrix"], &context);
            for entry in matrix["include"].as_array().unwrap_or(&vec![Value::Null]) {
                context["matrix"] = entry.clone();
                let name = expand(&job["name"], &context);
                let mut runner =
                    Runner::new(name.as_str().unwrap_or(key), &expand(&job["runs-on"], &context), &self.variables);
                for step in job["steps"].as_array().unwrap() {
                    if is_run(&step["if"], runner.outcome.is_green, &context) {
                        self.github_step(step, &mut runner, &mut context);
                    }
                }
                for (name, value) in job["outputs"].as_object().into_iter().flatten() {
                    context["needs"][key]["outputs"][name] = expand(value, &context);
                }
                if !runner.outcome.is_green {
                    context["needs"][key]["result"] = json!("failure");
                }
                self.done.push(runner.outcome);
            }
        }
    }

    fn github_step(&self, step: &Value, runner: &mut Runner, context: &mut Value) {
        let with = |key: &str| expand(&step["with"][key], context).as_str().map(str::to_owned);
        match step["uses"].as_str().map(|action| action.split_once('@').unwrap().0) {
            Some("actions/checkout") => (self.checkout)(&runner.dir),
            // The cache is empty, as in a first run.
            Some("actions/cache/restore" | "actions/cache/save") => {}
            Some("actions/upload-artifact") => runner.upload(&with("name").unwrap(), &[&with("path").unwrap()]),
            Some("actions/download-artifact") => {
                assert!(with("name").is_some() || step["with"]["merge-multiple"] == true);
                let pattern = glob::Pattern::new(&with("name").or(with("pattern")).unwrap()).unwrap();
                let named = self.done.iter().flat_map(|job| &job.artifacts).filter(|(name, _)| pattern.matches(name));
                runner.download(named.map(|(_, files)| files), &with("path").unwrap_or(".".into()));
            }
            Some(other) => panic!("{other} is not known here"),
            None => runner.run(expand(&step["run"], context).as_str().unwrap()),
        }
        if let (Some(id), Ok(output)) = (step["id"].as_str(), std::fs::read_to_string(runner.dir.path("../output"))) {
            let (name, value) = output.trim_end().split_once('=').unwrap();
            context["steps"][id]["outputs"][name] = json!(value);
        }
    }

    /// Runs the jobs of a GitLab pipeline that have these keys and a script, stage by stage.
    pub fn gitlab(&mut self, pipeline: &Value, keys: &[String]) {
        for stage in texts(&pipeline["stages"]) {
            let earlier = self.done.len();
            let is_green = self.done.iter().all(|job| job.is_green);
            for (key, job) in keys.iter().map(|key| (key, &pipeline[key])).filter(|(_, job)| job["stage"] == stage) {
                if job["script"].is_null() || !(is_green || job["when"] == "always") {
                    continue;
                }
                let mut runner = Runner::new(key, &job["tags"], &self.variables);
                (self.checkout)(&runner.dir);
                let is_wanted =
                    |it: &&Outcome| job["dependencies"].is_null() || texts(&job["dependencies"]).contains(&&*it.name);
                runner
                    .download(self.done[..earlier].iter().filter(is_wanted).flat_map(|it| it.artifacts.values()), ".");
                runner.run(&texts(&job["script"]).join("\n"));
                if runner.outcome.is_green || job["artifacts"]["when"] == "always" {
                    runner.upload(key, &texts(&job["artifacts"]["paths"]));
                }
                self.done.push(runner.outcome);
            }
        }
    }
}
