//! Random command lines and presets, given word for word to ctest and to rlit.
//!
//! Both must start the same entries as often and with the same variables and arguments, and give the same verdicts,
//! lists, JUnit file and log of failures. `RLIT_SEED` and `RLIT_CASES` ask for other lines or more.

use super::random_lines::{Line, Maker, NAMES};
use super::{configure_with, entry};
use crate::support::{Answer, Dir, RLIT, need, setting};
use regex::Regex;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

/// `probe ID ENDING... -- ARGUMENT...` notes what it was given, and ends its n-th run in the n-th way.
const PROBE: &str = r#"id=$1
shift
while read -r other _; do [ "$other" != "$id" ] || [ "$2" = -- ] || shift; done <"$NOTES"
ending=$1
while [ "$1" != -- ]; do shift; done
given="${A-unset}|${B-unset}|$CMAKE_CONFIG_TYPE|$CTEST_INTERACTIVE_DEBUG_MODE|$DASHBOARD_TEST_FROM_CTEST"
echo "$id $given|$CTEST_RESOURCE_GROUP_0_CHIPS|$*" >>"$NOTES"
printf 'a <b> & é\r\nline of \033 %s' "$id"
[ "$ending" != crash ] || kill -KILL $$
exit "$ending"
"#;

const SPEC: &str = r#"{"version": {"major": 1, "minor": 0}, "local": [{"chips": [{"id": "c0", "slots": 2}]}]}"#;
const FAILURES: &str = "build/Testing/Temporary/LastTestsFailed.log";
const CHECKPOINT: &str = "build/Testing/Temporary/CTestCheckpoint.txt";
const JUNIT_FILES: [&str; 2] = ["build/junit.xml", "build/reports/junit.xml"];
const LOG: &str = "logs/out.txt";

/// Writes a tree of [`NAMES`], with a second `twin` at its end.
fn write_tree(dir: &Dir, maker: &mut Maker, may_disable: bool) {
    let fixtures = [
        ("start", "FIXTURES_SETUP db FIXTURES_REQUIRED disk"),
        ("stop", "FIXTURES_CLEANUP db"),
        ("disk", "FIXTURES_SETUP disk"),
        ("query", "FIXTURES_REQUIRED db"),
        ("mul", "FIXTURES_REQUIRED disk"),
    ];
    let probe = dir.path("probe");
    let mut text = format!("set(ENV{{NOTES}} {})\n", dir.path("notes").display());
    for (id, name) in NAMES.into_iter().enumerate() {
        let endings =
            maker.pick(&["0", "0", "0", "0", "0", "0", "1", "1 0", "1 1 0", "0 1", "0 0 1", "77", "1 77", "crash 0"]);
        let program = if maker.one_in(25) { "not-built" } else { "/bin/sh" };
        let labels = maker.pick(&["fast", "slow", "fast;gpu", "gpu;slow"]);
        let labels = if maker.one_in(4) { String::new() } else { format!("LABELS \"{labels}\"") };
        let fixture = fixtures.iter().find(|it| it.0 == name).map_or("", |it| it.1);
        let rare = ["DISABLED ON", "RESOURCE_GROUPS chips:2", "RESOURCE_GROUPS chips:3", "REQUIRED_FILES absent"];
        let rare = if maker.one_in(5) { maker.pick(&rare[usize::from(!may_disable)..]) } else { "" };
        text += &format!("add_test([[{name}]] {program} {} {id} {endings} --)\n", probe.display());
        text += &format!("set_tests_properties([[{name}]] PROPERTIES SKIP_RETURN_CODE 77 {labels} {fixture} {rare})\n");
    }
    dir.write("build/CTestTestfile.cmake", text + &entry("ignored", "false", "COST 0") + "subdirs(below)\n");
    let twin = format!("add_test(twin /bin/sh {} 10 {} --)\n", probe.display(), maker.pick(&[0, 1]));
    dir.write("build/below/CTestTestfile.cmake", twin + "set_directory_properties(PROPERTIES LABELS below)\n");
}

/// All that a driver did and said which the other must equal.
#[derive(Debug, Default, PartialEq)]
struct Outcome {
    is_green: bool,
    verdicts: Vec<(String, String)>,
    started: Vec<String>,
    failures: Option<String>,
    junit: Vec<String>,
    has_log: bool,
    list: Option<String>,
}

/// The elements of a JUnit file, but for its times, and for rlit's own words on why an entry did not start.
fn junit(text: &str) -> Vec<String> {
    let document = roxmltree::Document::parse(text).unwrap();
    let describe = |node: roxmltree::Node<'_, '_>| {
        let attributes =
            node.attributes().map(|it| (it.name(), if it.name().starts_with("time") { "" } else { it.value() }));
        let why =
            node.parent().and_then(|case| case.children().find(|it| it.has_tag_name("skipped"))?.attribute("message"));
        let has_output = node.has_tag_name("system-out") && why.is_none_or(|why| why.starts_with("SKIP_"));
        format!("{} {:?} {:?}", node.tag_name().name(), Vec::from_iter(attributes), node.text().filter(|_| has_output))
    };
    // With no entry, rlit does not read the tree's name.
    if document.root_element().attribute("tests") == Some("0") {
        return vec!["no test".to_owned()];
    }
    document.descendants().filter(|node| node.is_element()).map(describe).collect()
}

fn run(dir: &Dir, program: &Path, line: &Line, state: &[(&str, String)]) -> (Outcome, Answer) {
    // `--schedule-random` makes up costs.
    static COST: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"\s*\{\s*"name" : "COST",[^}]*\},"#).unwrap());
    let start = if line.starts_in_tree { dir.path("build") } else { dir.root().to_owned() };
    for file in JUNIT_FILES.iter().chain(&[FAILURES, CHECKPOINT]).map(|name| dir.path(name)).chain([start.join(LOG)]) {
        let _ = std::fs::remove_file(file);
    }
    state.iter().for_each(|(name, content)| _ = dir.write(name, content));
    let mut command = dir.write("notes", "").program(program);
    command.current_dir(&start).env("PWD", &start).env("RLIT_DEVICE", "none").env_remove("A").env_remove("B");
    let answer = Answer::of(command.envs(line.variables.iter().copied()).args(&line.args));
    let read = |name: &str| dir.path(name).exists().then(|| dir.read(name));
    let mut started = Vec::from_iter(dir.read("notes").lines().map(str::to_owned));
    started.sort();
    let is_list = ["Total Tests: ", "\"backtraceGraph\"", "All Labels:", "No Labels Exist"]
        .iter()
        .any(|it| answer.stdout.contains(it));
    let outcome = Outcome {
        is_green: answer.status == Some(0),
        started,
        failures: read(FAILURES),
        junit: JUNIT_FILES
            .iter()
            .filter_map(|name| read(name))
            .filter(|_| !is_list)
            .flat_map(|it| junit(&it))
            .collect(),
        has_log: start.join(LOG).exists() && (answer.status == Some(0) || !dir.read("notes").is_empty()),
        // Under `-V` ctest says how it came by the list, before the list.
        list: is_list.then(|| {
            COST.replace_all(answer.stdout.rsplit("to meet fixture requirements\n").next().unwrap(), "").into_owned()
        }),
        verdicts: Vec::new(),
    };
    (outcome, answer)
}

/// The last verdict of each entry in ctest's output, in rlit's words.
pub fn verdicts_of_ctest(answer: &Answer) -> Vec<(String, String)> {
    const CODES: [(&str, &str); 7] = [
        ("Passed", "PASS"),
        ("Failed", "FAIL"),
        ("Exception", "FAIL"),
        ("Timeout", "TIMEOUT"),
        ("Skipped", "SKIPPED"),
        ("Not Run (Disabled)", "UNSUPPORTED"),
        ("Not Run", "UNRESOLVED"),
    ];
    static LINE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"Test +#(\d+): (.*?) \.{3,}(?:   |.*\*\*\*)(.*)").unwrap());
    let verdict = |found: regex::Captures<'_>| {
        let code = CODES.iter().find(|it| found[3].starts_with(it.0)).unwrap().1;
        (found[1].to_owned(), (found[2].to_owned(), code.to_owned()))
    };
    let mut verdicts =
        Vec::from_iter(BTreeMap::from_iter(LINE.captures_iter(&answer.stdout).map(verdict)).into_values());
    verdicts.sort();
    verdicts
}

pub fn verdicts_of_rlit(answer: &Answer) -> Vec<(String, String)> {
    let plain = |(name, code): (String, String)| (name.replace(" #2", ""), code.replace("FLAKY", ""));
    let mut verdicts = Vec::from_iter(answer.verdicts().into_iter().map(plain));
    verdicts.sort();
    verdicts
}

/// An old ctest can end a parallel run without the entries that wait for one which could not start.
fn has_lost_entries(said: &Answer, outcome: &Outcome) -> bool {
    static TOTAL: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\d+/(\d+) Test ").unwrap());
    let total = TOTAL.captures(&said.stdout).map(|found| found[1].parse::<usize>().unwrap());
    let has_not_run = outcome.verdicts.iter().any(|(_, code)| code == "UNRESOLVED" || code == "UNSUPPORTED");
    has_not_run && total.is_some_and(|total| outcome.verdicts.len() < total)
}

fn agrees_with(ctest: &Path) {
    let dir = Dir::new();
    let version = Answer::of(dir.program(ctest).arg("--version")).stdout;
    let mut numbers = version.trim_start_matches("ctest version ").split('.').map(|it| it.parse().unwrap());
    let (seed, version) = (setting("RLIT_SEED", 1), (numbers.next().unwrap(), numbers.next().unwrap()));
    configure_with(&dir, ctest);
    dir.write("probe", PROBE)
        .write("build/spec.json", SPEC)
        .write("build/numbers.txt", "2,9,2,3\n")
        .write("sub/file", "");
    dir.write("build/CTestCustom.cmake", "set(CTEST_CUSTOM_TESTS_IGNORE ignored)");
    dir.write("build/DartConfiguration.tcl", "Site: here\nBuildName: Linux-c++\n");
    let (mut differences, mut kinds) = (Vec::new(), BTreeMap::<&str, u32>::new());
    for case in seed..seed + setting("RLIT_CASES", 25) {
        let mut maker = Maker { rng: fastrand::Rng::with_seed(case), version, is_in_order: false };
        let line = maker.line();
        // rlit knows a disabled entry's verdict from the start, so it may give it before the failure that stops ctest.
        let may_stop = ["stop-on-failure", "stopOnFailure"].iter().any(|word| format!("{line:?}").contains(word));
        write_tree(&dir, &mut maker, !may_stop);
        // Where `-E` moves the numbers, ctest reruns other entries than those that failed, and rlit does not.
        let may_renumber = format!("{line:?}").contains("\"-E") || format!("{line:?}").contains("exclude");
        let failures = maker.pick(&["3:mul\n10:query\n", "11:twin\n", "4:two words\n5:twin\n6:é$x\n"]);
        let mut state = line.files.clone();
        state.extend((!may_renumber && !maker.one_in(6)).then(|| (FAILURES, failures.to_owned())));
        state.push((CHECKPOINT, "1\n2\n".to_owned()));

        let (mut theirs, said) = run(&dir, ctest, &line, &state);
        let (mut ours, answer) = run(&dir, RLIT.as_ref(), &line, &state);
        (theirs.verdicts, ours.verdicts) = (verdicts_of_ctest(&said), verdicts_of_rlit(&answer));
        let kind = match &theirs {
            _ if version < (3, 29) && has_lost_entries(&said, &theirs) => "left unfinished by ctest",
            Outcome { list: Some(_), .. } => "list",
            Outcome { verdicts, .. } if !verdicts.is_empty() => {
                if theirs.is_green {
                    "green"
                } else {
                    "red"
                }
            }
            _ if said.stdout.contains("Test project") => "no test",
            _ => "refused",
        };
        *kinds.entry(kind).or_default() += 1;
        // Unless it is told to ignore that, rlit makes an error of finding no test.
        if kind == "no test" && said.stderr.contains("No tests were found") {
            (theirs.is_green, theirs.junit, theirs.has_log) = (false, Vec::new(), false);
        }
        if kind == "left unfinished by ctest" {
            assert!(!ours.is_green && theirs.verdicts.iter().all(|it| ours.verdicts.contains(it)), "RLIT_SEED={case}");
        } else if theirs != ours {
            let [theirs, ours] = [theirs, ours].map(|outcome| format!("{outcome:#?}").replace(",\n        ", ", "));
            let only_in =
                |own: &str, other: &str| Vec::from_iter(own.lines().filter(|it| !other.contains(it))).join(" ");
            let (theirs, ours) = (only_in(&theirs, &ours), only_in(&ours, &theirs));
            let said = said.stderr + &answer.stderr;
            differences.push(format!("RLIT_SEED={case}: {line:?}\nctest: {theirs}\nrlit: {ours}\n{said}"));
        }
    }
    println!("ctest {version:?}: {kinds:?}");
    assert!(differences.is_empty(), "{} lines differ:\n{}", differences.len(), differences.join("\n"));
    assert!(kinds.contains_key("red") && kinds.len() > 1, "{kinds:?}");
}

#[needs("ctest-oldest")]
#[test]
fn random_lines_mean_what_they_do_to_the_oldest_ctest() {
    agrees_with(&need("ctest-oldest"));
}

#[needs("ctest-newest")]
#[test]
fn random_lines_mean_what_they_do_to_the_newest_ctest() {
    agrees_with(&need("ctest-newest"));
}

#[needs("ctest-4")]
#[test]
fn random_lines_mean_what_they_do_to_the_ctest_of_the_manual() {
    agrees_with(&need("ctest-4"));
}

#[needs("ctest")]
#[test]
fn random_lines_mean_what_they_do_to_the_installed_ctest() {
    agrees_with(&need("ctest"));
}
