//! How a tree is found and named, and the flags that come from ctest.

use super::{entry, tree};
use crate::support::{Answer, CONFIG, Dir};

fn ran(answer: &Answer) -> Vec<String> {
    answer.verdicts().into_keys().collect()
}

fn labelled() -> String {
    let entries = [("add", "fast"), ("Add/large", "\"slow;gpu\""), ("sub", "\"fast;gpu\"")];
    entries.map(|(name, labels)| entry(name, "true", &format!("LABELS {labels}"))).concat()
}

#[needs("ctest")]
#[test]
fn a_lit_config_wins_unless_ctest_is_asked_for() {
    let dir = tree(&entry("entry", "true", ""));
    dir.write("lit.cfg.toml", CONFIG).write("a.test", "RUN: true").write("empty/file", "");
    assert_eq!(ran(&dir.rlit(&["."])), ["a.test"]);
    assert_eq!(ran(&dir.rlit(&["--ctest", "."])), ["entry"]);
    dir.rlit(&["-R", "a", "."]).says("-R has no effect on '.'");
    dir.rlit(&["--ctest", "empty"]).exits(2).says("has no CTestTestfile.cmake");
}

#[needs("ctest")]
#[test]
fn a_command_line_of_ctest_works() {
    let dir = tree(&(labelled() + &entry("broken", "echo the cause; false", "")));
    let cases: [(&[&str], &[&str]); 6] = [
        (&["-R", "^add"], &["add"]),
        (&["-E", "broken|large", "--parallel", "2"], &["add", "sub"]),
        (&["-L", "fast", "-L", "gpu"], &["sub"]),
        (&["-LE", "slow", "--exclude-regex", "o"], &["add", "sub"]),
        (&["--label", "slow"], &["Add/large"]),
        (&["--label-out", "gpu", "--filter-out", "broken"], &["add"]),
    ];
    for (flags, names) in cases {
        assert_eq!(ran(dir.rlit(flags).exits(0)), names, "{flags:?}");
    }
    dir.rlit(&["--output-on-failure", "--output-junit", "out.xml"]).exits(1).says("--\nthe cause\n--");
    assert!(dir.read("out.xml").contains("name=\"broken\""));
    assert_eq!(ran(&dir.rlit(&["--rerun-failed"])), ["broken"]);
    dir.rlit(&["-N"]).exits(0).says("Test #2: Add/large").never_says("PASS");
    dir.rlit(&["-R", "nothing"]).exits(2).says("leave none");
    dir.rlit(&["-R", "a**"]).exits(2).says("-R 'a**'");
}

#[needs("ctest")]
#[test]
fn a_printed_name_is_accepted_as_a_path() {
    let dir = Dir::new();
    dir.write("my build/CTestTestfile.cmake", labelled() + "subdirs(part)");
    dir.write("my build/part/CTestTestfile.cmake", entry("sub", "false", ""));
    assert_eq!(ran(&dir.rlit(&["my build/add", "my build/Add"])), ["Add/large", "add"]);
    assert_eq!(ran(&dir.rlit(&["--test-dir", "my build", "ctest :: Add/large"])), ["Add/large"]);
    dir.rlit(&["--test-dir", "my build"]).gives("sub", "PASS").gives("sub #2", "FAIL");
    dir.rlit(&["my build/part"]).gives("sub", "FAIL").never_says("add");
    dir.rlit(&["my build/ad"]).exits(2).says("no test named 'ad'");
    dir.rlit(&["ctest :: add"]).exits(2).says("--test-dir");
}

#[needs("cmake", "ninja")]
#[test]
fn a_tree_with_several_configurations_needs_one_chosen() {
    let dir = Dir::new();
    let project = "cmake_minimum_required(VERSION 3.20)\nproject(p NONE)\nenable_testing()\n\
        add_test(NAME is_release COMMAND test $<CONFIG> = Release)\n\
        add_test(NAME only_debug CONFIGURATIONS Debug COMMAND true)\n";
    dir.write("CMakeLists.txt", project);
    super::build(&dir, dir.root(), &["-G", "Ninja Multi-Config"]);
    assert_eq!(ran(dir.rlit(&["-C", "Release", "build"]).exits(0)), ["is_release"]);
    dir.rlit(&["--build-config", "Debug", "build"]).gives("is_release", "FAIL").gives("only_debug", "PASS");
    dir.rlit(&["-v", "build"]).exits(1).gives("is_release", "UNRESOLVED").says("as in -C Release");
}

#[needs("ctest")]
#[test]
fn a_broken_tree_is_an_error_with_its_place() {
    let dir = tree("add_test(a true)\nno_such_command()\n");
    dir.rlit(&["."]).exits(2).says("CTestTestfile.cmake:2").never_says("PASS");
    dir.write("CTestTestfile.cmake", "");
    dir.rlit(&["."]).exits(2).says("ctest lists none there");
    Answer::of(dir.command(&["."]).env("PATH", "/nowhere")).exits(2).says("ctest is not on PATH");
}

#[needs("ctest")]
#[test]
fn the_custom_file_ignores_tests_and_runs_commands_around_the_rest() {
    let dir = tree(&(entry("a", "[ -e '50%s done' -a ! -e after ]", "") + &entry("b", "false", "")));
    let custom = "set(CTEST_CUSTOM_TESTS_IGNORE b)\n\
        set(CTEST_CUSTOM_PRE_TEST [[touch \"50%s done\"]])\nset(CTEST_CUSTOM_POST_TEST \"touch after\")\n";
    dir.write("CTestCustom.cmake", custom);
    dir.rlit(&["--show-tests", "."]).exits(0);
    assert!(!dir.path("after").exists() && !dir.path("Testing").exists());
    assert_eq!(ran(dir.rlit(&["-v", "."]).exits(0)), ["a"]);
    assert!(dir.path("after").exists());
    dir.write("CTestCustom.cmake", "set(CTEST_CUSTOM_PRE_TEST false)");
    dir.rlit(&["."]).exits(1).gives("a", "UNRESOLVED");
}

#[needs("ctest")]
#[test]
fn the_custom_file_reads_relative_paths_and_sets_variables_of_several_lines() {
    let script = r#"[ "$TWO" = "$(printf 'a\nB=c;\265')" -a "${B-unset}" = unset -a "$SEEN" = yes ]"#;
    let dir = tree(&(entry("a", script, "") + &entry("b", "false", "") + "set(ENV{SEEN} $ENV{FOUND})"));
    dir.write("CTestCustom.cmake", "include(more.cmake)\nif(EXISTS more.cmake)\nset(ENV{FOUND} yes)\nendif()\n");
    dir.write("more.cmake", b"set(CTEST_CUSTOM_TESTS_IGNORE b)\nset(ENV{TWO} \"a\\nB=c;\xb5\")\n");
    assert_eq!(ran(dir.rlit(&["-v", "."]).exits(0)), ["a"]);
    Answer::of(&mut dir.program("ctest")).exits(0);
}

#[needs("ctest-4")]
#[test]
fn tests_that_ctest_discovers_keep_their_program_arguments_and_properties() {
    let ctest = super::recent_ctest();
    let dir = Dir::new();
    let text = "discover_tests(COMMAND sh driver µ DISCOVERY_ARGS list DISCOVERY_PROPERTIES ENVIRONMENT LAST=µ\n\
        DISCOVERY_MATCH \"^case (.*)$\" TEST_NAME [[t.\\1]] TEST_ARGS test \"\" [[\\1]]\n\
        TEST_PROPERTIES FAIL_REGULAR_EXPRESSION \"ran µ\")\n";
    let driver = "[ $1 = µ ] || exit 1\n[ $2 = list ] && printf 'case %s\\n' good bad é $LAST && exit\n\
        echo ran $4; [ $2 = test -a -z \"$3\" ] && [ $4 = good -o $4 = é -o $4 = µ ]\n";
    let latin_1 = |text: &str| Vec::from_iter(text.chars().map(|c| c as u8));
    for encode in [|text: &str| text.as_bytes().to_vec(), latin_1] {
        super::configure_with(dir.write("CTestTestfile.cmake", encode(text)).write("driver", encode(driver)), &ctest);
        let answer = dir.rlit(&["-v", "."]);
        answer.gives("t.good", "PASS").gives("t.bad", "FAIL").gives("t.é", "PASS").gives("t.µ", "FAIL");
    }
    dir.write("driver", "exit 1").rlit(&["."]).exits(2).says("cannot list the tests");
}

#[needs("ctest")]
#[test]
#[cfg(target_os = "linux")]
fn a_signal_during_the_listing_leaves_nothing_behind() {
    use crate::support::{Running, wait_until};
    let dir = tree("execute_process(COMMAND sh -c [[echo $$ > new; mv new pid; exec sleep 600]])");
    for signal in ["TERM", "INT"] {
        let temporary = Dir::new();
        let mut command = dir.command(&["."]);
        command.env("TMPDIR", temporary.root());
        let run = Running::start(command);
        wait_until("the program starts", || dir.path("pid").exists());
        run.signal(signal);
        run.finish().exits(130);
        assert!(!std::path::Path::new("/proc").join(dir.read("pid").trim()).exists());
        assert_eq!(std::fs::read_dir(temporary.root()).unwrap().count(), 0);
        std::fs::remove_file(dir.path("pid")).unwrap();
    }
}

#[needs("ctest")]
#[test]
#[cfg(target_os = "linux")]
fn a_program_that_the_listing_runs_sees_only_the_allowed_cards() {
    let listing = "execute_process(COMMAND sh -c [[echo ${ROCR_VISIBLE_DEVICES-}${HIP_VISIBLE_DEVICES-} > saw]])\n";
    let dir = tree(&(listing.to_owned() + &entry("a", "true", "")));
    let hip = crate::support::fake_hip::FakeHip::new(&dir, &["gfx90a:8G", "gfx90a:8G"]);
    hip.rlit(&["--show-tests", "."]).exits(0);
    assert_eq!(dir.read("saw"), "\n");
    hip.rlit(&["--show-tests", "--device", "hip:1", "."]).exits(0);
    assert_ne!(dir.read("saw"), "\n");
}
