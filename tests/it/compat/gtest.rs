//! A real GoogleTest program in lit's own `GoogleTest` format, under both drivers.

use super::{column, compare, lit, rlit};
use crate::support::{Answer, Dir, need, need_lit};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::LazyLock;

/// `TROUBLE` chooses what goes wrong, so that the program is compiled only once.
const SOURCE: &str = r#"
#include <csignal>
#include <cstdlib>
#include <gtest/gtest.h>
#include <unistd.h>

static bool asked(const std::string &name) {
  const char *trouble = getenv("TROUBLE");
  return trouble && std::string(trouble).find(name) != std::string::npos;
}

static bool spoiled;

TEST(Basic, Passes) {
  for (int i = 0; asked("flood") && i < 10000; i++) puts(std::string(1023, 'x').c_str());
  spoiled = asked("spoil");
  ASSERT_FALSE(spoiled) << "hipErrorIllegalAddress";
}
TEST(Basic, Fails) { puts("said by the case"); EXPECT_EQ(2 + 2, asked("none") ? 4 : 5); }
TEST(Basic, DISABLED_Off) { FAIL(); }
TEST(Basic, Crashes) { if (asked("crash")) { fputs("last words\n", stderr); raise(SIGSEGV); } }
TEST(Basic, Skips) { GTEST_SKIP() << "needs two cards"; }
TEST(Basic, Exits) { if (asked("exit")) exit(0); }
TEST(Basic, Hangs) { if (asked("hang")) pause(); }
TEST(Basic, Last) { ASSERT_FALSE(spoiled) << "hipErrorIllegalAddress"; }

struct Fixture : testing::Test {
  static void SetUpTestSuite() { if (asked("setup")) abort(); }
};
TEST_F(Fixture, Uses) {}

struct Even : testing::TestWithParam<int> {};
TEST_P(Even, Divides) { EXPECT_EQ(GetParam() % 2, 0); }
INSTANTIATE_TEST_SUITE_P(Small, Even, testing::Values(2, 4));

template <class T> struct Typed : testing::Test {};
TYPED_TEST_SUITE(Typed, testing::Types<int>);
TYPED_TEST(Typed, Exists) {}

TEST(AbortDeathTest, Dies) { EXPECT_DEATH(abort(), ""); }

struct Card : testing::Environment {
  void SetUp() override { if (asked("global")) GTEST_SKIP() << "an old card"; }
};

int main(int argc, char **argv) {
  testing::InitGoogleTest(&argc, argv);
  if (asked("list")) return 3;
  testing::AddGlobalTestEnvironment(new Card);
  auto &listeners = testing::UnitTest::GetInstance()->listeners();
  if (asked("quiet")) delete listeners.Release(listeners.default_result_printer());
  int status = RUN_ALL_TESTS();
  return asked("leak") && !testing::GTEST_FLAG(list_tests) ? 23 : status;
}
"#;

const CASES: [&str; 12] = [
    "AbortDeathTest/Dies",
    "Basic/Crashes",
    "Basic/Exits",
    "Basic/Fails",
    "Basic/Hangs",
    "Basic/Last",
    "Basic/Passes",
    "Basic/Skips",
    "Fixture/Uses",
    "Small/Even/Divides/0",
    "Small/Even/Divides/1",
    "Typed/0/Exists",
];

static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
    let dir = Dir::new();
    dir.write("program.cpp", SOURCE);
    let compile = |args: &[&str]| Answer::of(dir.program("c++").args(args));
    let program = format!("{}/gtest-program", env!("CARGO_TARGET_TMPDIR"));
    compile(&["-std=c++17", "program.cpp", "-o", &program, "-lgtest", "-pthread"]).exits(0);
    program.into()
});

/// A suite with a Python config and the program as `unit/bin/DemoTests`.
fn python_suite(trouble: &str) -> Dir {
    need("googletest");
    let dir = Dir::new();
    let config = format!(
        "import lit.formats
config.name = 's'
config.test_format = lit.formats.GoogleTest('bin', 'Tests')
config.environment['TROUBLE'] = '{trouble}'"
    );
    dir.write("lit.cfg.py", config).write("unit/bin/notes.txt", "not a program");
    std::os::unix::fs::symlink(&*PROGRAM, dir.path("unit/bin/DemoTests")).unwrap();
    dir
}

/// The same, if there is a lit to read its config.
fn suite(trouble: &str) -> Dir {
    need_lit(23);
    python_suite(trouble)
}

fn run(dir: &Dir, args: &[&str]) -> Answer {
    rlit(dir, &need_lit(23), args)
}

/// Runs rlit and gives its answer, with each verdict but PASS by the end of its name.
fn exceptions(dir: &Dir, args: &[&str]) -> (Answer, Vec<String>) {
    let answer = run(dir, &[&[".", "-v", "-o", "out.json"], args].concat());
    let mut codes: BTreeMap<_, _> = column(dir, "out.json", "code");
    // A results file may leave out skipped tests, as lit's does.
    codes.retain(|name, _| !name.ends_with("/Skips"));
    for case in CASES.iter().filter(|case| !case.ends_with("/Skips")) {
        let present = codes.keys().any(|name| name.ends_with(case));
        assert!(present, "no {case} in {codes:?}\n{}", answer.text());
    }
    let unusual = codes.iter().filter(|(_, code)| *code != "PASS");
    let lines = unusual.map(|(name, code)| format!("{code} {}", name.rsplit('/').next().unwrap()));
    (answer, lines.collect())
}

#[needs("googletest", "lit15", "lit18", "lit23")]
#[test]
fn names_and_verdicts_are_those_of_lit() {
    for (major, trouble, flags) in [
        (15, "", &[][..]),
        (18, "", &["--no-gtest-sharding"]),
        (23, "", &["--order=random"]),
        (23, "none leak", &[]),
        (23, "list", &[]),
        (23, "", &["--no-execute"]),
        (23, "", &["--filter", "DemoTests/0/"]),
        (23, "", &["--no-gtest-sharding", "--xfail=unit/bin/DemoTests"]),
    ] {
        let (python, dir) = (need_lit(major), python_suite(trouble));
        compare(&dir, &python, &[&["--", "."], flags].concat()).exits(0);
    }
}

#[needs("googletest", "lit23")]
#[test]
fn shards_are_listed_as_by_lit() {
    let (python, dir) = (need_lit(23), python_suite(""));
    let [theirs, ours] = [lit, rlit].map(|driver| driver(&dir, &python, &[".", "--show-tests"]));
    assert_eq!(ours.says("s :: unit/bin/DemoTests/0/").stdout, theirs.stdout);
}

#[needs("googletest", "lit23")]
#[test]
fn a_skip_has_its_message_and_a_failure_its_output() {
    let dir = suite("");
    let (answer, unusual) = exceptions(&dir, &["--show-skipped"]);
    assert_eq!(unusual, ["FAIL Fails"]);
    answer
        .exits(1)
        .says("s :: unit/bin/DemoTests/Basic/Skips")
        .says("needs two cards")
        .says("DemoTests --gtest_filter=Basic.Fails\n--\nsaid by the case")
        .never_says("DISABLED_Off");
}

#[needs("googletest", "lit23")]
#[test]
fn a_crash_is_charged_to_its_case_and_the_rest_still_run() {
    let dir = suite("flood crash exit");
    for flags in [&[][..], &["--no-gtest-sharding"], &["--order=random"]] {
        let (answer, unusual) = exceptions(&dir, flags);
        assert_eq!(unusual, ["FAIL Crashes", "FAIL Exits", "FAIL Fails"]);
        answer.exits(1).says("last words").says("killed by SIGSEGV");
    }
}

#[needs("googletest", "lit23")]
#[test]
fn a_timeout_is_charged_to_its_case_and_the_rest_still_run() {
    let dir = suite("none hang quiet");
    let (answer, unusual) = exceptions(&dir, &["--no-gtest-sharding", "--timeout=5"]);
    assert_eq!(unusual, ["TIMEOUT Hangs"]);
    answer.exits(1).says("Reached timeout of 5 seconds");
}

#[needs("googletest", "lit23")]
#[test]
fn a_crash_between_cases_fails_the_program_and_the_cases_it_dooms() {
    let dir = suite("none setup");
    let (answer, unusual) = exceptions(&dir, &["--no-gtest-sharding"]);
    assert_eq!(unusual, ["UNRESOLVED Uses", "FAIL DemoTests"]);
    answer.exits(1).says("killed by SIGABRT");
}

#[needs("googletest", "lit23")]
#[test]
fn a_failing_status_fails_the_run_though_every_case_passed() {
    let dir = suite("none leak");
    let (answer, unusual) = exceptions(&dir, &["--no-gtest-sharding"]);
    assert_eq!(unusual, ["FAIL DemoTests"]);
    answer.exits(1).says("exit: 23");
}

#[needs("googletest", "lit23")]
#[test]
fn a_file_that_cannot_list_its_cases_is_a_failing_test() {
    let dir = suite("none");
    dir.write("unit/bin/StrayTests", "not a program");
    run(&dir, &["."])
        .exits(1)
        .gives("unit/bin/StrayTests/failed_to_discover_tests_from_gtest", "FAIL")
        .says("unable to discover google-tests");
}

#[needs("googletest", "lit23")]
#[test]
fn the_cases_after_a_spoiled_context_run_in_a_new_process() {
    let dir = suite("none spoil");
    assert_eq!(exceptions(&dir, &["--no-gtest-sharding"]).1, ["FAIL Passes"]);
}

#[needs("googletest", "lit23")]
#[test]
fn a_skip_in_a_global_environment_passes_no_case() {
    let dir = suite("global");
    run(&dir, &[".", "--show-skipped"]).exits(0).says("an old card").never_says("Passed");
}

#[needs("googletest", "lit23")]
#[test]
fn a_filter_that_matches_nothing_gets_a_warning() {
    let dir = suite("none");
    dir.write("lit.cfg.py", dir.read("lit.cfg.py") + "\nconfig.environment['GTEST_FILTER'] = 'basic.*'");
    run(&dir, &["."]).says("GTEST_FILTER=basic.* matches no case of unit/bin/DemoTests");
}
