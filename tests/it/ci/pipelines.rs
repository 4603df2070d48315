//! The workflows of `docs/ci.md`, carried out for each format with the settings that the page gives for it.

use super::services::{Outcome, Service, parse};
use super::{KERNEL, hip_suite, words};
use crate::formats::suites::{Format, TESTS, googletest_program, write_script};
use crate::support::{Dir, project};
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::sync::LazyLock;

type Workflow = (Value, Vec<String>);

fn example(name: &str) -> Workflow {
    parse(&std::fs::read_to_string(project("examples").join(name)).unwrap())
}

static GITHUB: LazyLock<Workflow> = LazyLock::new(|| example("github/matrix.yml"));
static GITHUB_IN_TWO_STAGES: LazyLock<Workflow> = LazyLock::new(|| example("github/build-then-run.yml"));
static GITLAB: LazyLock<Workflow> = LazyLock::new(|| example("gitlab/gitlab-ci.yml"));

/// The variables in the row of the page's table that starts so.
fn settings(row: &str) -> Value {
    let page = std::fs::read_to_string(project("docs/ci.md")).unwrap();
    let row = page.lines().find(|line| line.starts_with(&format!("| {row}"))).unwrap();
    let cells = Vec::from_iter(row.split('|').map(|cell| cell.trim().trim_matches('`')));
    json!({ "RLIT_PREPARE": cells[2], "RLIT_TESTS": cells[3] })
}

/// Runs a whole pipeline, and checks that it ends as `is_green` says, and that its merge needs each of its jobs.
/// Returns the jobs, with the merge last.
fn carry_out(
    on_github: bool,
    two_stage: bool,
    checkout: &dyn Fn(&Dir),
    mut variables: Value,
    is_green: bool,
) -> Vec<Outcome> {
    if two_stage && !on_github {
        variables["RLIT_TESTS"] = json!(format!("--two-stage {}", variables["RLIT_TESTS"].as_str().unwrap()));
    }
    let mut service = Service { checkout, variables, done: Vec::new() };
    let (pipeline, keys) = match (on_github, two_stage) {
        (true, true) => GITHUB_IN_TWO_STAGES.clone(),
        (true, false) => GITHUB.clone(),
        (false, _) => {
            service.gitlab(&GITLAB.0, &GITLAB.1);
            let plan = service.done.pop().unwrap();
            assert!(plan.is_green, "{}", plan.log);
            let included = GITLAB.0["gpu-tests"]["trigger"]["include"][0]["artifact"].as_str().unwrap();
            parse(std::str::from_utf8(&plan.artifacts["plan"][included]).unwrap())
        }
    };
    let run = |service: &mut Service<'_>, keys: &[String]| match on_github {
        true => service.github(&pipeline, keys),
        false => service.gitlab(&pipeline, keys),
    };
    run(&mut service, &keys);
    let merge = service.done.pop().unwrap();
    let logs =
        String::from_iter(service.done.iter().chain([&merge]).map(|job| format!("== {}\n{}", job.name, job.log)));
    assert_eq!(merge.is_green, is_green, "{logs}");
    assert!(!is_green || service.done.iter().all(|job| job.is_green), "{logs}");
    assert!(!logs.contains("warning") && !logs.contains("rlit: error"), "{logs}");

    // The first job only plans, or fetches the timings.
    for dropped in (1..service.done.len()).filter(|_| is_green) {
        let job = service.done.remove(dropped);
        run(&mut service, &keys[keys.len() - 1..]);
        let without = service.done.pop().unwrap();
        assert!(!without.is_green && without.log.contains("is missing"), "without {}: {}", job.name, without.log);
        service.done.insert(dropped, job);
    }
    service.done.into_iter().skip(1).chain([merge]).collect()
}

/// Each result on the merged page as `COLUMN CODE PATH`.
fn page(jobs: &[Outcome]) -> BTreeSet<String> {
    let page = jobs.last().unwrap().artifacts.values().find_map(|files| files.get("rlit.html")).unwrap();
    let page = std::str::from_utf8(page).unwrap();
    let run: Value =
        serde_json::from_str(page.split_once("id=\"run\">").unwrap().1.split_once("</script>").unwrap().0).unwrap();
    let listed = |table: &str, place: &Value| &run["about"][table][place.as_u64().unwrap() as usize];
    let describe = |result: &Value| {
        let parts = [listed("words", &result[2]), &listed("codes", &result[4][0][0])["name"], &result[1]];
        parts.map(|part| part.as_str().unwrap()).join(" ")
    };
    run["results"].as_array().unwrap().iter().map(describe).collect()
}

/// A suite for two archs, whose compiler works only where there is no card if `builds_elsewhere`.
fn run_lines(dir: &Dir, builds_elsewhere: bool, second: &str) {
    let suite = hip_suite("archs = ['gfx90a', 'gfx1100']");
    let guard = if builds_elsewhere { "! test -s ../fake-hip/cards || exit 1\n" } else { "" };
    dir.write("lit.cfg.toml", suite.read("suite/lit.cfg.toml"));
    dir.write("compile.sh", format!("{guard}{}", suite.read("suite/compile.sh")));
    dir.write("a.hip", KERNEL).write("b.hip", format!("{second}{KERNEL}")).write("plain.test", "RUN: true\n");
}

#[needs("check-jsonschema", "lit23")]
#[test]
fn run_lines_go_through_one_stage_and_through_two() {
    let expected =
        ["gfx1100 PASS a", "gfx1100 PASS b", "gfx90a PASS a", "gfx90a PASS b"].map(|it| format!("hip:{it}.hip"));
    let expected = BTreeSet::from_iter(expected.into_iter().chain(["host PASS plain.test".into()]));
    for (on_github, two_stage) in [(true, false), (true, true), (false, false), (false, true)] {
        let jobs = carry_out(on_github, two_stage, &|dir| run_lines(dir, two_stage, ""), settings("RUN lines"), true);
        assert_eq!(page(&jobs), expected);
        let builders = Vec::from_iter(jobs.iter().filter(|job| job.name.contains("build-")));
        assert_eq!(builders.len(), if two_stage { 4 } else { 0 });
        assert!(builders.iter().all(|job| !job.has_card));
    }
}

#[needs("check-jsonschema", "lit23")]
#[test]
fn a_test_that_does_not_compile_keeps_no_other_from_running() {
    for on_github in [true, false] {
        let jobs = carry_out(on_github, true, &|dir| run_lines(dir, true, "#error\n"), settings("RUN lines"), false);
        assert!(["hip:gfx90a PASS a.hip", "hip:gfx90a FAIL b.hip"].iter().all(|result| page(&jobs).contains(*result)));
    }
}

/// Carries out both services' pipelines for a suite in which `beta` is known to fail on one arch, and does.
fn on_two_archs(format: Format, row: &str, checkout: &dyn Fn(&Dir)) {
    let mut variables = settings(row);
    variables["RLIT_TESTS"] = json!(format!("--rules known.toml {}", variables["RLIT_TESTS"].as_str().unwrap()));
    let checkout = |dir: &Dir| {
        checkout(dir);
        dir.write("known.toml", "[[rule]]\ntests = ['*beta*']\nxfail = 'arch-gfx1100'\n");
        dir.write("does/beta", format!("! grep gfx1100 '{}'\n", dir.path("../fake-hip/cards").display()));
    };
    let code = |arch, test| if (arch, test) == ("gfx1100", "beta") { "XFAIL" } else { "PASS" };
    let on = |arch| TESTS.map(|test| format!("hip:{arch} {} {}", code(arch, test), format.path(test)));
    for on_github in [true, false] {
        let jobs = carry_out(on_github, false, &checkout, variables.clone(), true);
        assert_eq!(page(&jobs), BTreeSet::from_iter([on("gfx90a"), on("gfx1100")].concat()));
        assert_eq!(jobs.iter().filter(|job| job.has_card).count(), 4);
    }
}

/// A CMake project with no compiler, whose build folder gets what `act.sh` needs and the GoogleTest program.
fn cmake_project(dir: &Dir, rest: &str) {
    write_script(dir);
    let project = format!(
        "cmake_minimum_required(VERSION 3.20)\nproject(p NONE)\nfile(COPY act.sh starts does DESTINATION .)\n\
         file(CREATE_LINK {} ${{CMAKE_BINARY_DIR}}/Tests SYMBOLIC)\n{rest}",
        googletest_program().display()
    );
    dir.write("CMakeLists.txt", project);
}

#[needs("check-jsonschema", "lit23", "cmake", "make", "googletest")]
#[test]
fn a_googletest_program_gets_a_column_for_each_arch() {
    on_two_archs(Format::GoogleTest, "GoogleTest", &|dir| {
        cmake_project(dir, "");
        dir.write("lit.cfg.toml", "name = 's'\n[googletest]\nsuffix = 'Tests'\n");
    });
}

#[needs("check-jsonschema", "lit23", "cmake", "ctest", "make", "googletest")]
#[test]
fn a_ctest_tree_gets_a_column_for_each_arch() {
    let entries = TESTS.map(|test| format!("add_test({test} /bin/sh ./act.sh {test})\n")).concat();
    on_two_archs(Format::CTest, "a CTest tree", &|dir| cmake_project(dir, &format!("enable_testing()\n{entries}")));
}

#[needs("check-jsonschema", "lit23")]
#[test]
fn a_python_suite_gets_a_column_for_each_arch() {
    on_two_archs(Format::ShTest, "a Python config", &|dir| Format::ShTest.write(dir));
}

#[test]
fn jobs_that_build_never_share_an_archive_or_guess_an_arch() {
    let dir = hip_suite("");
    dir.write("suite/a.hip", KERNEL);
    let emit = |flags: &str| dir.rlit(&words(&format!("suite --emit-matrix gitlab {flags}")));
    emit("--two-stage").exits(2).says("give [backends.hip] archs, or add --arch");
    emit("--two-stage --arch gfx90a --mode run-only").exits(2).says("cannot be used with");
    emit("--mode build-only --archive a.tgz --arch gfx90a,gfx1100").exits(2).says("give --two-stage");
    emit("--mode build-only --archive a.tgz --arch gfx90a").exits(0).says("- a.tgz\n").says("*.json --mode=build-only");
}
