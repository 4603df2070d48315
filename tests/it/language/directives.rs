//! The tests of directives and substitutions that need the tools of Unix. The others are in `tests/portable`.

use crate::support::Dir;

#[test]
fn a_test_with_latin_1_in_a_command_gives_the_verdict_of_the_clean_file() {
    let tests = [
        ("bytes", "RUN: printf µ | wc -c | grep -x 2\n", "PASS"),
        ("check", "RUN: echo 10 µs | FileCheck %s\nCHECK: 10 µs\n", "PASS"),
        ("other", "RUN: echo 10 µs | FileCheck %s\nCHECK: 10 és\n", "FAIL"),
        ("not", "RUN: echo 10 µs | FileCheck %s\nCHECK-NOT: µs\n", "FAIL"),
        ("itself", "RUN: FileCheck -DX=µ %s < %s\nCHECK: {{^}}[[X]]é\nµé\n", "PASS"),
    ];
    let dir = Dir::suite("");
    for (name, source, _) in tests {
        dir.write(&format!("clean/{name}.test"), source);
        dir.write(&format!("latin/{name}.test"), Vec::from_iter(source.chars().map(|c| c as u8)));
    }
    let answer = dir.rlit(&["-v", "."]);
    for (name, _, code) in tests {
        answer.gives(&format!("clean/{name}.test"), code).gives(&format!("latin/{name}.test"), code);
    }
}

#[test]
fn a_path_stays_one_word_whether_or_not_it_is_quoted() {
    let source = "RUN: cp %s %t\nRUN: diff \"%s\" '%t'\nRUN: sh -c 'cmp %s \"%t\"'\nRUN: cat %S/*.test > %t.all\n\
        RUN: FileCheck --input-file=%t.all %s\nCHECK: cmp\n";
    for shell in ["", "shell = \"external\""] {
        let dir = Dir::suite(shell);
        for folder in ["a b", "it's", "\"q\"", "é ü", "%s %t", "$(x);&|"] {
            dir.write(&format!("{folder}/a b.test"), source);
        }
        dir.rlit(&["-v", "."]).exits(0).says("Passed: 6");
    }
}

#[test]
fn the_runs_temporary_folder_is_removed() {
    let dir = Dir::suite("");
    dir.write("a.test", "RUN: sh -c 'touch $TMPDIR/x && printf %%s $TMPDIR' > seen");
    dir.rlit(&["-v", "."]).exits(0);
    let folder = dir.read("seen");
    assert!(folder.contains("lit-tmp-") && !std::path::Path::new(&folder).exists(), "{folder}");
}
