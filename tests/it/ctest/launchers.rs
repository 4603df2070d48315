//! Entries that start their programs through `cmake -E env`, `cmake -P`, a script or an emulator.

use super::by_case::{googletest_tree, runs};
use super::tree;
use crate::support::fake_hip::FakeHip;
use crate::support::{Dir, need};

/// Copies its card's id from its resource group, as the launchers of some GPU libraries do.
const FATAL: &str = r#"# Starts a test.
cmake_minimum_required(VERSION 3.20)
if(DEFINED ENV{CTEST_RESOURCE_GROUP_0_GPUS})
  string(REGEX MATCH "[0-9]+" id "$ENV{CTEST_RESOURCE_GROUP_0_GPUS}")
  set(ENV{HIP_VISIBLE_DEVICES} ${id})
endif()
set(ENV{MODE} own)
execute_process(COMMAND ${program} ${words} COMMAND_ECHO STDOUT
                COMMAND_ERROR_IS_FATAL ANY)
"#;

const CHECKED: &str = "set(ENV{MODE} own)\r\nexecute_process(COMMAND ${program} RESULT_VARIABLE status)\r\n\
                       if(NOT status EQUAL 0)\r\n  message(FATAL_ERROR \"it failed\")\r\nendif()\r\n";

fn with_launchers(dir: Dir) -> Dir {
    need("cmake");
    dir.write("fatal.cmake", FATAL).write("checked.cmake", CHECKED);
    dir.script("pass on.sh", "#!/bin/sh\nset -eu\n# The mode.\nexport MODE=\"${UNSET:-own}\"\nexec \"$@\"\n");
    dir.script("qemu-none", "#!/bin/sh\nshift 2\nMODE=own exec \"$@\"\n");
    dir
}

#[needs("ctest", "cmake", "c++", "googletest")]
#[test]
fn cases_are_found_behind_transparent_launchers() {
    let program = super::by_case::googletest_program().display();
    let filter = "--gtest_filter=Own.*:Bad.*";
    for command in [
        format!("cmake -E env --unset=HOME MODE=own @PROGRAM@ {filter} mine"),
        format!("env -u HOME X=1 cmake -E env MODE=own nice -n 1 @PROGRAM@ mine {filter}"),
        format!("[[./pass on.sh]] @PROGRAM@ {filter} mine"),
        format!("sh [[pass on.sh]] @PROGRAM@ {filter} mine"),
        format!("./qemu-none -cpu max @PROGRAM@ {filter} mine"),
        format!("cmake [[-Dprogram={program}]] [[-Dwords={filter};mine]] -P=fatal.cmake"),
        format!("cmake -D [[program:STRING={program};mine;{filter}]] -P checked.cmake"),
    ] {
        let dir = with_launchers(googletest_tree(&format!("add_test(all {command})\n")));
        let answer = dir.rlit(&["--by-case", "."]);
        answer.exits(1).gives("all/Own/argument", "PASS").gives("all/Own/variable", "PASS");
        answer.gives("all/Bad/fails", "FAIL").gives("all/Bad/crashes", "FAIL");
        assert_eq!(answer.verdicts().len(), 4, "{command}\n{}", answer.text());
    }
}

#[needs("ctest", "cmake", "c++", "googletest")]
#[test]
fn entries_of_one_case_share_a_process_only_if_their_launchers_agree() {
    let entry = |(case, mode)| format!("add_test({case} cmake -E env MODE={mode} @PROGRAM@ --gtest_filter={case})\n");
    let entries = [("Some/Many.passes/0", "a"), ("Some/Many.passes/1", "a"), ("Own.variable", "own")];
    let dir = googletest_tree(&entries.map(entry).concat());
    dir.rlit(&["--by-case", "."]).exits(0);
    let runs = runs(&dir, "ran");
    assert!(
        runs["Some/Many.passes/0"] == runs["Some/Many.passes/1"] && runs["Own.variable"] != runs["Some/Many.passes/0"]
    );
}

#[needs("ctest", "cmake", "c++", "googletest")]
#[test]
fn a_launcher_that_may_change_the_verdict_keeps_its_entry_whole() {
    let program = super::by_case::googletest_program().display();
    let of_shell =
        ["! \"$@\"", "\"$@\" | grep OK", "\"$@\"\ntrue", "cd ..\n\"$@\"", "X=$(date)\n\"$@\"", "X=$2 \"$@\""];
    let of_cmake = [
        "execute_process(COMMAND ${program})",
        &CHECKED.replace("NOT status", "NOT other"),
        &FATAL.replace("set(ENV{MODE} own)", "file(REMOVE out)"),
        &FATAL.replace("set(ENV{MODE} own)", "list(APPEND words --gtest_repeat=2)"),
        &FATAL.replace("ENV{MODE}", "ENV{GTEST_FILTER}"),
    ];
    let (dir, mut text) = (googletest_tree(""), format!("add_test(e cmake -E env GTEST_REPEAT=2 [[{program}]])\n"));
    for (number, script) in of_shell.iter().enumerate() {
        dir.write(&format!("{number}.sh"), script);
        text += &format!("add_test(s{number} sh {number}.sh [[{program}]])\n");
    }
    for (number, script) in of_cmake.iter().enumerate() {
        dir.write(&format!("{number}.cmake"), script);
        text += &format!("add_test(c{number} cmake [[-Dprogram={program}]] -P {number}.cmake)\n");
    }
    let answer = dir.write("CTestTestfile.cmake", text).rlit(&["--by-case", "--explain", "."]);
    answer.exits(0).says("because its launcher sets GTEST_REPEAT");
    assert_eq!(answer.stdout.matches("may do more than start a program").count(), 11, "{}", answer.text());
}

#[needs("ctest", "cmake")]
#[test]
fn a_program_behind_a_launcher_is_leased_measured_and_pinned() {
    let commands = [
        "cmake -E env X=1 hold 1G 0.3",
        "cmake -Dprogram=hold [[-Dwords=1G;0.3]] -P fatal.cmake",
        "sh [[pass on.sh]] hold 1G 0.3",
        "./qemu-none -cpu max hold 1G 0.3",
    ];
    let entries = commands.iter().enumerate().map(|(number, command)| format!("add_test(t{number} {command})\n"));
    let dir = with_launchers(tree(&entries.collect::<String>()));
    let hip = FakeHip::new(&dir, &["gfx90a:8G", "gfx90a:8G"]);
    hip.rlit(&["--device=hip:1", "-v", "."]).exits(0);
    assert_eq!(Vec::from_iter(hip.allocations().iter().map(|it| it.card)), [1; 4]);
    let history = dir.json(".rlit_history.json");
    let measured = history["tests"].as_object().unwrap().values().filter(|it| it["peaks"][0].as_u64() >= Some(1 << 30));
    assert_eq!(measured.count(), 4, "{history}");
}

#[needs("ctest", "cmake")]
#[test]
fn the_cards_and_ranks_that_a_launcher_is_given_are_leased() {
    let dir = tree(
        "add_test(chooses cmake -E env A=1 env HIP_VISIBLE_DEVICES=2 true)\n\
         add_test(list cmake -Dprogram=mpiexec [[-Dwords=-n;2;true]] -P fatal.cmake)\n\
         add_test(line sh -c [[mpirun -np 3 true]])\n",
    );
    let answer = FakeHip::new(&dir, &["gfx90a:8G"; 4]).rlit(&["--explain", "."]);
    let leases =
        answer.exits(0).stdout.lines().filter_map(|line| line.strip_prefix("  lease: ")?.split([';', ',']).next());
    assert_eq!(Vec::from_iter(leases), ["1 device of hip:2", "3 devices of hip:0", "2 devices of hip:0"]);
}
