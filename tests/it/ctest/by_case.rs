//! `--by-case`, on real GoogleTest and Catch2 programs that CMake registers.

use super::{compare, entry};
use crate::support::{Answer, Dir, need};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::OnceLock;

/// Each case adds its name and its process to the file `ran`. `Order.second` fails after `Order.first` in one process.
const GOOGLETEST: &str = r#"
#include <gtest/gtest.h>
#include <fstream>
#include <unistd.h>
static bool dirty, leaked;
static std::string argument;
struct Noter : testing::EmptyTestEventListener {
  void OnTestStart(const testing::TestInfo &test) override {
    std::ofstream("ran", std::ios::app) << test.test_suite_name() << '.' << test.name() << ' ' << getpid() << '\n';
  }
};
struct Many : testing::TestWithParam<int> {};
TEST_P(Many, passes) {}
INSTANTIATE_TEST_SUITE_P(Some, Many, testing::Range(0, 30));
TEST(Bad, fails) { FAIL(); }
TEST(Bad, crashes) { raise(SIGKILL); }
TEST(Other, skips) { GTEST_SKIP(); }
TEST(Other, DISABLED_off) { FAIL(); }
TEST(Order, first) { EXPECT_FALSE(dirty); dirty = true; }
TEST(Order, second) { EXPECT_FALSE(dirty); dirty = true; }
TEST(Exit, leaks) { leaked = true; }
TEST(Own, argument) { EXPECT_EQ(argument, "mine"); }
TEST(Own, variable) { EXPECT_STREQ(getenv("MODE"), "own"); }
int main(int argc, char **argv) {
  testing::InitGoogleTest(&argc, argv);
  argument = argc > 1 ? argv[1] : "";
  testing::UnitTest::GetInstance()->listeners().Append(new Noter);
  int status = RUN_ALL_TESTS();
  return leaked ? 23 : status;
}
"#;

const CATCH2: &str = r#"
#define CATCH_CONFIG_MAIN
#include <catch2/catch.hpp>
#include <fstream>
#include <unistd.h>
static void note(const char *name) { std::ofstream("ran", std::ios::app) << name << ' ' << getpid() << '\n'; }
TEST_CASE("plain", "[fast]") { note("plain"); }
TEST_CASE("with a comma, and [brackets]", "[fast]") { note("comma"); }
TEST_CASE("fails") { note("fails"); CHECK(1 == 2); }
TEST_CASE("hidden", "[.][fast]") { note("hidden"); }
"#;

/// Compiles `source`, or reuses the program of an earlier run of these tests.
pub fn program(name: &str, source: &str, flags: &[&str]) -> PathBuf {
    let compiler = need("c++");
    let hash = blake3::hash(source.as_bytes()).to_hex();
    let program = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(format!("by-case-{name}-{}", &hash[..8]));
    if !program.exists() {
        let (dir, draft) = (Dir::new(), program.with_extension("draft"));
        dir.write("main.cpp", source);
        Answer::of(dir.program(compiler).args(["main.cpp", "-o"]).arg(&draft).args(flags)).exits(0);
        std::fs::rename(draft, &program).unwrap();
    }
    program
}

pub fn googletest_program() -> &'static PathBuf {
    static PROGRAM: OnceLock<PathBuf> = OnceLock::new();
    PROGRAM.get_or_init(|| program("GoogleTest", GOOGLETEST, &["-lgtest", "-pthread"]))
}

/// A tree in which `@PROGRAM@` stands for the GoogleTest program.
pub fn googletest_tree(text: &str) -> Dir {
    let program = googletest_program();
    super::tree(&text.replace("@PROGRAM@", &format!("[[{}]]", program.display())))
}

/// An entry as `gtest_discover_tests` writes it.
pub fn one_case(name: &str) -> String {
    format!(
        "add_test({name} @PROGRAM@ --gtest_filter={name} --gtest_also_run_disabled_tests)\n\
         set_tests_properties({name} PROPERTIES SKIP_REGULAR_EXPRESSION [=[\\[  SKIPPED \\]]=])\n"
    )
}

pub fn thirty_cases() -> String {
    (0..30).map(|number| one_case(&format!("Some/Many.passes/{number}"))).collect()
}

/// The processes in which each case ran.
pub fn runs(dir: &Dir, file: &str) -> BTreeMap<String, Vec<String>> {
    let mut runs: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for (case, process) in dir.read(file).lines().filter_map(|line| line.split_once(' ')) {
        runs.entry(case.to_owned()).or_default().push(process.to_owned());
    }
    std::fs::remove_file(dir.path(file)).unwrap();
    runs
}

pub fn process_count(runs: &BTreeMap<String, Vec<String>>) -> usize {
    std::collections::BTreeSet::from_iter(runs.values().flatten()).len()
}

fn agrees_with_ctest(dir: &Dir) {
    let ctest = need("ctest");
    compare(dir, &ctest, &["--rlit", &format!("{} --by-case", crate::support::RLIT), "--", ".", "-j1"]).exits(0);
}

#[needs("ctest", "googletest")]
#[test]
fn entries_of_one_case_share_processes_only_when_asked() {
    let dir = googletest_tree(&thirty_cases());
    assert_eq!(dir.rlit(&["-j1", "."]).exits(0).verdicts().len(), 30);
    assert_eq!(process_count(&runs(&dir, "ran")), 30);
    dir.write("rules.toml", "[[rule]]\ntests = ['Some/Many.passes/7']\nisolate = true\n");
    let answer = dir.rlit(&["-j1", "--by-case", "--rules", "rules.toml", "."]);
    assert_eq!(answer.exits(0).gives("Some/Many.passes/3", "PASS").verdicts().len(), 30);
    let runs = runs(&dir, "ran");
    assert!(runs.values().all(|processes| processes.len() == 1) && process_count(&runs) < 10, "{runs:?}");
    assert_eq!(runs.values().filter(|it| **it == runs["Some/Many.passes/7"]).count(), 1);
}

#[needs("ctest", "googletest", "python3")]
#[test]
fn an_entry_that_fails_in_a_batch_gets_the_verdict_that_it_has_alone() {
    let special =
        ["Order.first", "Order.second", "Bad.fails", "Bad.crashes", "Other.skips", "No.such"].map(one_case).concat();
    let unmarked = "add_test(skip_unseen @PROGRAM@ --gtest_filter=Other.skips --gtest_also_run_disabled_tests)\n\
        add_test(disabled @PROGRAM@ --gtest_filter=Other.DISABLED_off)\n";
    let dir = googletest_tree(&(special + unmarked + &thirty_cases()));
    let answer = dir.rlit(&["-j1", "-a", "--order=lexical", "--by-case", "."]);
    answer.gives("Order.first", "PASS").gives("Order.second", "PASS").says("fails only in the batches");
    answer.gives("Bad.fails", "FAIL").gives("Bad.crashes", "FAIL").gives("Other.skips", "SKIPPED");
    agrees_with_ctest(&dir);
}

#[needs("ctest", "googletest")]
#[test]
fn a_failure_at_exit_is_traced_to_its_entry() {
    let dir = googletest_tree(&(one_case("Exit.leaks") + &thirty_cases()));
    let answer = dir.rlit(&["-j1", "--by-case", "."]);
    answer.exits(1).gives("Exit.leaks", "FAIL");
    assert_eq!(answer.verdicts().values().filter(|code| *code == "PASS").count(), 30);
}

#[needs("ctest", "googletest", "python3")]
#[test]
fn a_large_entry_is_split_and_keeps_its_filter_arguments_folder_and_variables() {
    let text = "add_test(big @PROGRAM@ --gtest_filter=Own.*:Bad.*:Other.*-Bad.fails mine)\n\
        set_tests_properties(big PROPERTIES ENVIRONMENT MODE=own WORKING_DIRECTORY sub LABELS heavy)\n\
        add_test(inverted @PROGRAM@ --gtest_filter=Own.*)\nset_tests_properties(inverted PROPERTIES WILL_FAIL ON)\n";
    let after = entry("after", "[ $(wc -l <sub/ran) -ge 4 ]", "DEPENDS big");
    let dir = googletest_tree(&(after + text));
    dir.write("sub/file", "");
    let verdicts = dir.rlit(&["-j2", "--by-case", "."]).exits(1).verdicts();
    let expected = [
        ("after", "PASS"),
        ("big/Bad/crashes", "FAIL"),
        ("big/Other/skips", "SKIPPED"),
        ("big/Own/argument", "PASS"),
        ("big/Own/variable", "PASS"),
        ("inverted", "PASS"),
    ];
    assert_eq!(verdicts, expected.map(|(name, code)| (name.to_owned(), code.to_owned())).into());
    runs(&dir, "sub/ran");
    dir.rlit(&["--by-case", "--label", "heavy", "ctest :: big/Own/variable"]).exits(0);
    assert_eq!(Vec::from_iter(runs(&dir, "sub/ran").into_keys()), ["Own.variable"]);
    dir.rlit(&["--by-case", "--xfail", "Bad.crashes", "-R", "big"]).exits(0).gives("big/Bad/crashes", "XFAIL");
    let answer = dir.rlit(&["--by-case", "--explain", "."]);
    answer.says("because it has the property WILL_FAIL").says("mine --gtest_filter=Own.argument");
    agrees_with_ctest(&dir);
}

#[needs("catch2-2", "ctest", "python3")]
#[test]
fn catch2_entries_are_batched_and_split() {
    let program = program("Catch2", CATCH2, &[]);
    let text = r"add_test(a @P@ plain)
        add_test(b @P@ [=[with a comma\, and \[brackets\]]=])
        add_test(c @P@ fails)
        add_test(d @P@ hidden)
        add_test(tagged @P@ [=[[fast]]=])
        add_test(all @P@ --order decl)";
    let dir = super::tree(&text.replace("@P@", &format!("[[{}]]", program.display())));
    dir.rlit(&["-j1", "--by-case", "-R", "^.$"])
        .gives("a", "PASS")
        .gives("b", "PASS")
        .gives("c", "FAIL")
        .gives("d", "PASS");
    let ran = runs(&dir, "ran");
    assert!(ran.len() == 4 && ran["plain"] == ran["comma"] && ran["fails"].len() == 2, "{ran:?}");
    let answer = dir.rlit(&["--by-case", "-R", "^..+$"]);
    answer
        .gives("tagged/hidden", "PASS")
        .gives("all/fails", "FAIL")
        .never_says("all/hidden")
        .never_says("tagged/fails");
    agrees_with_ctest(&dir);
}

#[needs("ctest", "googletest")]
#[test]
fn entries_share_a_leased_process_too() {
    let with_groups =
        |number| format!("set_tests_properties(Some/Many.passes/{number} PROPERTIES RESOURCE_GROUPS gpus:1)\n");
    let dir = googletest_tree(&(thirty_cases() + &(0..30).map(with_groups).collect::<String>()));
    let hip = crate::support::fake_hip::FakeHip::new(&dir, &["gfx90a:8G"]);
    assert_eq!(hip.rlit(&["-j2", "--by-case", "."]).exits(0).verdicts().len(), 30);
    assert!(process_count(&runs(&dir, "ran")) < 10);
    hip.rlit(&["--by-case", "--explain", "."])
        .says("CTEST_RESOURCE_GROUP_0_GPUS=id:0,slots:1")
        .says("shares a process");
}
