use super::{KERNEL, ODD, codes, hip_suite, shell_line, words};
use crate::support::fake_hip::FakeHip;
use crate::support::{Answer, Dir, need, project};
use serde_json::{Value, json};

const CARDS: [&str; 2] = ["gfx90a:8G", "gfx1100:16G"];

/// A suite in a folder named [`ODD`], and the verdicts of one whole run of it in `whole.json`.
fn suite() -> Dir {
    let dir = hip_suite(
        "archs = [\"gfx90a\", \"gfx1100\"]\nrunners = { gfx90a = [\"big: 'one'\"] }\n\
         [backends.cuda]\narchs = [\"sm_90\"]\nsuffixes = [\".cu\"]\n\
         [env]\nWORD = \"${param:word}\"",
    );
    dir.write("suite/a.hip", KERNEL);
    dir.write("suite/large.hip", format!("REQUIRES: gpu-mem>=12G\n{KERNEL}"));
    dir.write("suite/fails.hip", "RUN: %{run} test %{arch} = gfx90a\n");
    dir.write("suite/word", format!("{ODD}\n"));
    dir.write("suite/plain.test", "RUN: printenv WORD | diff - %S/word\n");
    std::fs::rename(dir.path("suite"), dir.path(ODD)).unwrap();
    let whole = FakeHip::new(&dir, &CARDS).rlit(&[ODD, "-D", &format!("word={ODD}"), "-o", "whole.json"]);
    whole.exits(1).gives("plain.test", "PASS").gives("a.hip [hip:gfx90a]", "PASS");
    dir
}

fn emit(dir: &Dir, system: &str) -> String {
    let word = format!("-Dword={ODD}");
    let answer = dir.rlit(&["--emit-matrix", system, "--shards", "2", "--require-device", &word, ODD]);
    answer.exits(0).stdout.clone()
}

/// Runs a job's line on a machine that has only the card that its text names.
fn run_job(dir: &Dir, line: &str) -> Answer {
    let named = |card: &&str| line.contains(&format!("--arch={}", card.split(':').next().unwrap()));
    let cards = Vec::from_iter(CARDS.into_iter().filter(named));
    Answer::of(&mut shell_line(FakeHip::new(dir, &cards).program("sh"), line))
}

fn github_jobs(text: &str) -> Vec<Value> {
    assert_eq!(text.lines().count(), 1);
    serde_json::from_str::<Value>(text).unwrap()["include"].as_array().unwrap().clone()
}

#[test]
fn githubs_jobs_merge_to_the_verdicts_of_one_run() {
    let dir = suite();
    let jobs = github_jobs(&emit(&dir, "github"));
    let labels = Vec::from_iter(jobs.iter().map(|job| json!([job["name"], job["runner"]])));
    let expected = json!([
        ["hip-gfx1100-1-of-2", ["hip", "gfx1100"]],
        ["hip-gfx1100-2-of-2", ["hip", "gfx1100"]],
        ["hip-gfx90a-1-of-2", ["big: 'one'"]],
        ["hip-gfx90a-2-of-2", ["big: 'one'"]],
        ["host", ["ubuntu-latest"]],
    ]);
    assert_eq!(json!(labels), expected);

    let mut instances = 0;
    for (number, job) in jobs.iter().enumerate() {
        run_job(&dir, &format!("rlit -o {number}.json {}", job["args"].as_str().unwrap()));
        instances += codes(&dir, &format!("{number}.json")).len();
    }
    let answer = dir.rlit(&words("--merge 0.json 1.json 2.json 3.json 4.json -o all.json --ignore-fail"));
    answer.exits(0).never_says("duplicate").never_says("Excluded");
    assert_eq!(codes(&dir, "all.json"), codes(&dir, "whole.json"));
    assert_eq!(instances, codes(&dir, "whole.json").len());
    assert!(!dir.path("hit").exists());

    let answer = dir.rlit(&words("--merge 0.json 2.json 3.json --ignore-fail"));
    answer.exits(1).says("job host is missing").says("shard 2/2 of job hip-gfx1100 is missing");
}

#[needs("check-jsonschema")]
#[test]
fn gitlabs_pipeline_fits_its_schema_and_merges_to_the_verdicts_of_one_run() {
    let checker = need("check-jsonschema");
    let dir = suite();
    dir.write("jobs.yml", emit(&dir, "gitlab")).write("bad.yml", "job:\n  script: 1\n");
    let check = |file: std::path::PathBuf| {
        Answer::of(dir.program(&checker).args(["--builtin-schema", "vendor.gitlab-ci"]).arg(file))
    };
    check(dir.path("jobs.yml")).exits(0);
    check(project("examples/gitlab/gitlab-ci.yml")).exits(0);
    check(dir.path("bad.yml")).exits(1);

    // The checker's own Python has a YAML parser.
    let python = checker.canonicalize().unwrap().with_file_name("python");
    let script = "import json, ruamel.yaml\n\
        jobs = ruamel.yaml.YAML(typ='safe').load(open('jobs.yml')).values()\n\
        parts = [job[key] for job in jobs for key in ['script', 'after_script'] if key in job]\n\
        print(json.dumps(['\\n'.join(part) for part in parts]))";
    let scripts = Answer::of(dir.program(python).args(["-c", script]));
    for script in serde_json::from_str::<Vec<String>>(&scripts.exits(0).stdout).unwrap() {
        run_job(&dir, &script).never_says("rlit: error");
    }
    assert_eq!(codes(&dir, "rlit.json"), codes(&dir, "whole.json"));
    assert!(dir.read("jobs.yml").starts_with("workflow:\n  rules:") && dir.read("jobs.yml").contains("--timings="));
    assert_eq!(dir.read("rlit-timings.json"), dir.read("rlit.json"));
    assert!(dir.path("rlit.xml").exists() && !dir.path("hit").exists());
}

#[test]
fn a_suite_with_no_backends_or_archs_is_not_split_by_them() {
    let jobs = |dir: &Dir, line| {
        let jobs = github_jobs(&dir.rlit(&words(line)).exits(0).stdout);
        Vec::from_iter(jobs.iter().map(|job| job["args"].as_str().unwrap().to_owned()))
    };
    let plain = Dir::suite("");
    plain.write("a.test", "REQUIRES: gpu-mem>=1G\nRUN: true\n");
    assert_eq!(
        jobs(&plain, ". -sv --emit-matrix github --timeout 9"),
        ["--succinct --verbose --timeout=9 --matrix-job=all --matrix-jobs=all ."]
    );
    let hip = hip_suite("");
    hip.write("suite/a.hip", KERNEL).write("suite/b.test", "RUN: true\n");
    assert_eq!(
        jobs(&hip, "suite --emit-matrix github --filter a.hip"),
        ["--filter=a.hip --backend=hip --matrix-job=hip --matrix-jobs=hip suite"]
    );
}

/// The name and the runner of each job.
fn runners(dir: &Dir, line: &str) -> Value {
    let jobs = github_jobs(&dir.rlit(&words(line)).exits(0).stdout);
    jobs.iter().map(|job| json!([job["name"], job["runner"]])).collect()
}

#[test]
fn tests_that_ask_for_much_go_to_their_own_runners_and_none_is_lost() {
    let dir = hip_suite(
        "archs = [\"gfx90a\"]\n[backends.hip.runners]\n\"*\" = [\"small\"]\n\"gpu-mem>=12G\" = [\"large\"]\n\
         \"gfx90a && gpu-mem>=40G\" = [\"huge\"]\n\"gpu-count>=2\" = [\"two\"]\n\
         [[rule]]\ntests = [\"ruled.hip\"]\nrequires = \"gpu-mem>=20G\"",
    );
    let tests = [
        ("plain", ""),
        ("tiny", "UNSUPPORTED: gpu-mem>=40G"),
        ("ruled", ""),
        ("large", "UNSUPPORTED: gpu-mem<12G"),
        ("huge", "REQUIRES: gpu-mem>=64G"),
        ("pair", "REQUIRES: gpu-count>=2"),
    ];
    for (name, condition) in tests {
        dir.write(&format!("suite/{name}.hip"), format!("{condition}\n{KERNEL}"));
    }
    let mut ran = Vec::new();
    for job in github_jobs(&dir.rlit(&words("suite --emit-matrix github")).exits(0).stdout) {
        let runner = job["runner"][0].as_str().unwrap();
        let cards: &[&str] = match runner {
            "small" => &["gfx90a:8G"],
            "large" => &["gfx90a:24G"],
            "huge" => &["gfx90a:80G"],
            _ => &["gfx90a:8G", "gfx90a:8G"],
        };
        let line = format!("rlit -o {runner}.json {}", job["args"].as_str().unwrap());
        let answer = Answer::of(&mut shell_line(FakeHip::new(&dir, cards).program("sh"), &line));
        ran.push(format!("{runner} {}", answer.exits(0).verdicts().len()));
    }
    assert_eq!(ran, ["small 2", "huge 1", "two 1", "large 2"]);
    dir.rlit(&words("--merge small.json large.json huge.json two.json --min-run 6")).exits(0);
    dir.rlit(&words("--merge small.json large.json two.json")).exits(1).says("job hip-gfx90a-gpu-mem-40G is missing");

    dir.write("suite/lit.cfg.toml", dir.read("suite/lit.cfg.toml").replace("gpu-count", "gpu-cuont"));
    dir.rlit(&words("suite --emit-matrix github")).exits(2).says("gpu-cuont>=2");
}

#[test]
fn jobs_that_only_build_ask_for_no_gpu() {
    for (build, runner) in [("", "ubuntu-latest"), (", build = [\"rocm-image\"]", "rocm-image")] {
        let dir = hip_suite(&format!("archs = [\"gfx90a\"]\nrunners = {{ \"*\" = [\"gpu\"]{build} }}"));
        dir.write("suite/a.hip", KERNEL);
        assert_eq!(
            runners(&dir, "suite --emit-matrix github --mode build-only"),
            json!([["build-hip-gfx90a", [runner]]])
        );
        assert_eq!(runners(&dir, "suite --emit-matrix github --mode run-only"), json!([["hip-gfx90a", ["gpu"]]]));
    }
}

#[test]
fn backend_and_arch_label_the_runners_of_a_suite_with_no_backends() {
    let dir = Dir::suite("");
    dir.write("a.test", "RUN: true\n");
    assert_eq!(
        runners(&dir, ". --emit-matrix github --backend cuda --arch sm_90"),
        json!([["cuda-sm_90", ["cuda", "sm_90"]]])
    );
    assert_eq!(
        runners(&dir, ". --emit-matrix github --arch gfx90a,sm_90"),
        json!([["hip-gfx90a", ["hip", "gfx90a"]], ["cuda-sm_90", ["cuda", "sm_90"]]])
    );
    assert_eq!(
        runners(&dir, ". --emit-matrix github --backend hip,host"),
        json!([["hip", ["hip"]], ["host", ["ubuntu-latest"]]])
    );
}

#[needs("actionlint")]
#[test]
fn the_example_workflows_pass_actionlint() {
    let actionlint = need("actionlint");
    let files = ["matrix", "build-then-run"].map(|name| project(&format!("examples/github/{name}.yml")));
    Answer::of(Dir::new().program(actionlint).args(files)).exits(0);
}

#[test]
fn the_manual_shows_the_example_files_and_its_commands_run() {
    let manual = std::fs::read_to_string(project("docs/ci.md")).unwrap();
    let blocks = |language: &str| {
        let rests = manual.split(&format!("```{language}\n")).skip(1).map(str::to_owned).collect::<Vec<_>>();
        rests.into_iter().map(|rest| rest.split("```").next().unwrap().to_owned())
    };
    let examples = ["github/matrix.yml", "gitlab/gitlab-ci.yml"];
    let examples = examples.map(|name| std::fs::read_to_string(project("examples").join(name)).unwrap());
    assert_eq!(Vec::from_iter(blocks("yaml")), examples);

    let dir = hip_suite("");
    dir.write("suite/a.hip", KERNEL).write("suite/b.hip", KERNEL);
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    for block in blocks("sh").filter(|block| !block.contains("--slurm")) {
        Answer::of(shell_line(hip.program("sh"), &block).current_dir(dir.path("suite"))).exits(0);
    }
    dir.write("suite/lit.cfg.toml", blocks("toml").next().unwrap());
    dir.rlit(&words("suite --emit-matrix github")).exits(0).says("mi250").says("radeon");
}
