//! Random trees that mix all the properties, run by ctest and by rlit.
//!
//! Besides the verdicts, each entry writes down what it was given and which of the entries that it waits for had ended,
//! and those notes must be equal too. `RLIT_SEED` and `RLIT_CASES` ask for another tree or a larger one.

use super::{compare, configure_with, recent_ctest};
use crate::support::{Answer, Dir, need};
use fastrand::Rng;
use std::fmt::Write;
use std::path::Path;

/// `probe NAME ENDING OUTPUT LOCKS AWAITED ARGUMENT...`
const PROBE: &str = r#"#!/bin/sh
name=$1 ending=$2 output=$3 locks=$4 awaited=$5
shift 5
if [ "$ending" = hang ]; then echo waiting; exec sleep 90; fi
for lock in $locks; do mkdir "$NOTES/lock-$lock" || exit 99; done
{
    pwd
    printf '<%s>' "$0" "$@" "${A-unset}" "${B-unset}" "${CMAKE_CONFIG_TYPE-}" "${CTEST_RESOURCE_GROUP_COUNT-}"
    printf '<%s>' "${CTEST_RESOURCE_GROUP_0-}" "${CTEST_RESOURCE_GROUP_0_CHIPS-}" "${CTEST_RESOURCE_GROUP_1_PORTS-}"
    for other in $awaited; do [ ! -e "$NOTES/$other" ] || echo "after $other"; done
} >"$NOTES/$name"
printf "$output"
for lock in $locks; do rmdir "$NOTES/lock-$lock"; done
if [ "$ending" = crash ]; then kill -KILL $$; fi
exit "$ending"
"#;

const SPEC: &str = r#"{"version": {"major": 1, "minor": 0},
    "local": [{"chips": [{"id": "c_0", "slots": 4}], "ports": [{"id": "7", "slots": 2}]}]}"#;

/// Entries are linked only within a block of this many, and only to earlier ones, so that there is no cycle.
const BLOCK: usize = 12;

fn pick<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[rng.usize(..choices.len())]
}

fn several(rng: &mut Rng, most: usize, choices: &[&str], separator: &str) -> String {
    Vec::from_iter((0..rng.usize(1..=most)).map(|_| pick(rng, choices))).join(separator)
}

fn expressions(rng: &mut Rng) -> String {
    let pieces = [
        "a", "a", "b", "b", "d", "1", ".", ".*", "^", "$", "\n", "\r", "a+", "b?", "(a|b)", "(ab)*", "|", "[ab]",
        "[^a]", "[]a]", "[a-d]", "[\\d]", "\\d", "\\.", "{1}", "é", "Label", "*", "(", "(a*)*",
    ];
    Vec::from_iter((0..rng.usize(1..=2)).map(|_| several(rng, 3, &pieces, ""))).join(";")
}

fn output(rng: &mut Rng) -> String {
    let tagged = "<CTestLabel>x</CTestLabel>";
    several(
        rng,
        6,
        &["a", "a", "b", "ab", "d", "1", ".", "]", "{1}", "\\n", "\\r\\n", "\\r", "\\000", "é", "\\351", tagged],
        "",
    )
}

/// The properties that do not link an entry to others.
fn own_properties(rng: &mut Rng) -> Vec<(&'static str, String)> {
    let modifications = [
        "A=set:x:y",
        "A=reset:",
        "B=string_append:s",
        "A=string_prepend:p",
        "B=path_list_append:/l",
        "A=path_list_prepend:/f",
        "B=cmake_list_append:c",
        "A=cmake_list_prepend:k",
        "B=reset:",
    ];
    let last_modification = pick(rng, &["", "", "", "", ";A=unset:", ";B=unset:", ";A=unknown:1"]);
    let all = [
        (4, "PASS_REGULAR_EXPRESSION", expressions(rng)),
        (5, "FAIL_REGULAR_EXPRESSION", expressions(rng)),
        (8, "SKIP_REGULAR_EXPRESSION", expressions(rng)),
        (5, "SKIP_RETURN_CODE", pick(rng, &["0", "1", "77", "300"]).into()),
        (4, "WILL_FAIL", pick(rng, &["ON", "1", "true", "OFF"]).into()),
        (12, "DISABLED", pick(rng, &["ON", "OFF"]).into()),
        (3, "ENVIRONMENT", several(rng, 3, &["A=1", "A=", "A", "B=x=y", "B=p\\;q", "B=two words"], ";")),
        (3, "ENVIRONMENT_MODIFICATION", several(rng, 3, &modifications, ";") + last_modification),
        (
            5,
            "WORKING_DIRECTORY",
            pick(rng, &["@ROOT@/other folder", "@ROOT@/other folder", "@ROOT@", "@ROOT@/gone"]).into(),
        ),
        (10, "REQUIRED_FILES", several(rng, 2, &["@ROOT@/probe", "probe", "absent"], ";")),
        (
            8,
            "RESOURCE_GROUPS",
            pick(rng, &["chips:2", "2,chips:1,ports:1", "chips:1,chips:3", "chips:5", "tapes:1"]).into(),
        ),
        (6, "PROCESSORS", pick(rng, &["2", "3", "64"]).into()),
        (20, "RUN_SERIAL", "ON".into()),
        (6, "COST", pick(rng, &["1", "20.5"]).into()),
        (3, "LABELS", several(rng, 2, &["fast", "slow", "gpu"], ";")),
        (10, "MEASUREMENT", "speed=1".into()),
        (10, "OWN_PROPERTY", "1".into()),
    ];
    all.into_iter().filter(|(one_in, ..)| rng.usize(..one_in) == 0).map(|(_, name, value)| (name, value)).collect()
}

fn entry(rng: &mut Rng, number: usize) -> String {
    let (block, place) = (number / BLOCK, number % BLOCK);
    let mut properties = own_properties(rng);
    let mut awaited = Vec::new();
    // Each block has two fixtures. The second is set up by an entry that may need the first.
    let fixture = |which: usize| format!("f{block}-{which}");
    match place {
        0 | 1 => properties.push(("FIXTURES_SETUP", fixture(0))),
        2 => properties.push(("FIXTURES_SETUP", fixture(1))),
        _ if place == BLOCK - 1 => properties.push(("FIXTURES_CLEANUP", format!("{};{}", fixture(0), fixture(1)))),
        _ => {}
    }
    if place == BLOCK - 1 {
        awaited.extend(number - place..number - place + 3);
    } else if place >= 2 && rng.usize(..3) == 0 {
        let which = if place == 2 { 0 } else { rng.usize(..2) };
        properties.push(("FIXTURES_REQUIRED", fixture(which)));
        awaited.push(number - place + 2 * which);
    }
    if place > 0 && rng.usize(..4) == 0 {
        let other = number - rng.usize(1..=place);
        properties.push(("DEPENDS", format!("t{other};no such test")));
        awaited.push(other);
    }
    let locks = pick(rng, &["", "", "", "x", "y", "x y"]);
    properties.extend((!locks.is_empty()).then(|| ("RESOURCE_LOCK", locks.replace(' ', ";"))));
    let mut ending = pick(rng, &["0", "0", "0", "0", "0", "0", "0", "0", "1", "77", "crash"]);
    if rng.usize(..40) == 0 {
        ending = "hang";
        properties.push(if rng.bool() {
            ("TIMEOUT", "0.1".into())
        } else {
            ("TIMEOUT_AFTER_MATCH", "0.1;wait".into())
        });
    }

    let usual = "@ROOT@/probe";
    let program = match rng.usize(..8) {
        0 => pick(rng, &["probe", "./probe", "@ROOT@/configured", "@ROOT@/not built", "NOT_AVAILABLE"]),
        _ => usual,
    };
    let awaited = Vec::from_iter(awaited.iter().map(|other| format!("t{other}"))).join(" ");
    let (name, output) = (format!("t{number}"), output(rng));
    let mut text = String::from("add_test(");
    for word in
        [&name, program, &name, ending, &output, locks, &awaited, pick(rng, &["", "a;b", "${x} \"q\" \\", "[", "é"])]
    {
        let _ = write!(text, " [==[{word}]==]");
    }
    let _ = write!(text, ")\nset_tests_properties({name} PROPERTIES");
    for (property, value) in properties {
        // CMake drops a newline that directly follows the bracket.
        let _ = write!(text, " {property} [==[\n{value}]==]");
    }
    text + ")\n"
}

fn agrees_with(ctest: &Path) {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let (seed, count) = (setting("RLIT_SEED", 1), setting("RLIT_CASES", 120));
    let mut rng = Rng::with_seed(seed as u64);
    let dir = Dir::new();
    configure_with(&dir, ctest);
    dir.script("probe", PROBE).script("Fast/configured", PROBE).script("Release/configured", PROBE);
    dir.write("other folder/file", "").write("spec.json", SPEC);
    let mut files = [String::from("set(ENV{NOTES} @ROOT@/notes)\n"), String::new()];
    (0..count).for_each(|number| files[usize::from(number > count / 2)] += &entry(&mut rng, number));
    let root = dir.root().to_str().unwrap();
    dir.write("CTestTestfile.cmake", files[0].replace("@ROOT@", root) + "subdirs(sub)\n");
    dir.write("sub/CTestTestfile.cmake", files[1].replace("@ROOT@", root));
    dir.write("CTestCustom.cmake", "set(CTEST_CUSTOM_TESTS_IGNORE t4 t13)");

    let spec = dir.path("spec.json");
    let with_resources = ["-C", "Fast", "--resource-spec-file", spec.to_str().unwrap()];
    for flags in [&[][..], &with_resources, &["-R", "[579]$", "-LE", "slow"]] {
        let reset = "rm -rf earlier; [ ! -e notes ] || mv notes earlier; mkdir notes";
        let answer = compare(&dir, ctest, &[&["--reset", reset, "--", ".", "-j4"], flags].concat());
        println!("seed {seed}, {flags:?}: {}", answer.stdout.lines().last().unwrap_or_default());
        answer.exits(0).says(" PASS").says(" FAIL");
        assert!(std::fs::read_dir(dir.path("notes")).unwrap().count() > count / 8);
        Answer::of(dir.program("diff").args(["-ru", "earlier", "notes"])).exits(0);
    }
}

#[needs("ctest", "python3")]
#[test]
fn a_random_tree_runs_as_under_the_installed_ctest() {
    agrees_with(&need("ctest"));
}

#[needs("ctest-4", "python3")]
#[test]
fn a_random_tree_runs_as_under_a_recent_ctest() {
    agrees_with(&recent_ctest());
}

#[needs("ctest", "python3")]
#[test]
fn the_tool_reports_a_planted_difference() {
    let ctest = need("ctest");
    let dir = Dir::new();
    dir.write("CTestTestfile.cmake", "add_test(same true)\nadd_test([[first run only]] mkdir made)\n");
    let answer = compare(&dir, &ctest, &["--", "."]);
    answer.exits(1).says("ctest :: first run only: ctest PASS, rlit FAIL").says("1 of 2 verdicts differ");
}
