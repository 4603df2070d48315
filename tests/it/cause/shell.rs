//! `--shell`.

use super::*;
use crate::support::fake_hip::FakeHip;

/// Types `text` into the shell that `rlit` opens.
fn type_into(dir: &Dir, mut rlit: std::process::Command, text: &str) -> Answer {
    dir.write("../typed", text);
    Answer::of(rlit.env("SHELL", "/bin/sh").stdin(std::fs::File::open(dir.path("../typed")).unwrap()))
}

#[test]
fn the_shell_has_the_tests_folder_variables_card_and_commands() {
    let dir = Dir::suite("timeout = 1\nsetup = [\"touch ready\"]\n[env]\nCOLOUR = \"red\"\n[backends.hip]");
    dir.write(
        "sub/a.test",
        "REQUIRES: gpu-mem>=3GiB\nRUN: %{run} hold 1G 0 | FileCheck %s\nRUN: touch %t\nCHECK: card 1\n",
    );
    let hip = FakeHip::new(&dir, &["gfx90a:8G"; 2]);
    let leases = dir.root().with_file_name("leases").display().to_string();
    let typed = format!(
        "echo \"$COLOUR in $PWD\"; ls ..; hold 1M 0; grep -rq a.test {leases} && echo held; sh -e $RLIT_COMMANDS; sleep 1.2; exit 7"
    );
    let answer = type_into(&dir, hip.command(&["sub/a.test", "--shell", "--device=hip:1"]), &typed);
    answer.exits(7).says(&format!("red in {}\n", dir.path("sub").display())).says("ready").says("1M on card 1\nheld\n");
    answer.says("holding its lease on hip:1").says("hold 1G 0 | FileCheck");
    assert!(dir.path("sub/Output/hip-gfx90a/a.test.tmp").exists());
    assert!(!dir.path(".rlit_history.json").exists() && !dir.path(".lit_test_times.txt").exists());
}

#[needs("ctest", "googletest")]
#[test]
fn the_commands_of_every_format_run_in_it() {
    for kind in KINDS {
        let dir = suite(kind, false, &[("a", "touch $STATE/a"), ("b", "touch $STATE/b")]);
        dir.rlit(&[".", "--shell"]).exits(2).says("--shell takes one test, and 2 are selected");
        let rlit = dir.command(&[".", "--shell", "--filter", r"[ /]b(\.test)?$"]);
        type_into(&dir, rlit, "sh $RLIT_COMMANDS").exits(0);
        assert_eq!(["a", "b"].map(|it| dir.path(&format!("../state/{it}")).exists()), [false, true], "{kind:?}");
    }
}

#[needs("ctest")]
#[test]
fn a_ctest_entry_gives_its_own_folder_and_variables() {
    let dir = suite(Kind::Entries, false, &[("a", "true")]);
    let properties = format!("ENVIRONMENT COLOUR=red WORKING_DIRECTORY {}", dir.path("sub").display());
    dir.write("sub/marker", "");
    dir.write(
        "CTestTestfile.cmake",
        dir.read("CTestTestfile.cmake") + &format!("set_tests_properties(a PROPERTIES {properties})"),
    );
    type_into(&dir, dir.command(&[".", "--shell"]), "echo $COLOUR *").says("red marker\n");
}

#[test]
fn a_test_that_cannot_run_here_gets_no_shell() {
    let dir = Dir::suite("");
    dir.write("a.test", "REQUIRES: moon\nRUN: true\n");
    dir.rlit(&[".", "--shell"]).exits(2).says("is UNSUPPORTED here").says("moon");
}
