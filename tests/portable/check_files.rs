//! Files as editors save them, and the other ways in which options and input arrive.

use crate::support::filecheck::{command, filecheck, files};
use crate::support::{Answer, Dir};
use std::fs::File;

const CHECKS: &str = "CHECK: caf\u{e9} [[N:[0-9]+]]{{$}}\nCHECK-NEXT: [[N]] [[@LINE]]\nCHECK-EMPTY:\n";
const GOOD: &str = "caf\u{e9} 7\n7 2\n\n";
const BAD: &str = "caf\u{e9} 7\n8 2\n\n";

fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(to_bytes).collect()
}

#[test]
fn a_check_file_means_the_same_however_it_was_saved() {
    let saved = [
        CHECKS.replace('\n', "\r\n").into_bytes(),
        format!("\u{feff}{CHECKS}").into_bytes(),
        CHECKS.trim_end().into(),
        utf16(CHECKS, u16::to_le_bytes),
        utf16(&CHECKS.replace('\n', "\r\n"), u16::to_be_bytes),
    ];
    let clean = filecheck(&[], CHECKS, BAD);
    clean.exits(1).says("checks:2:13: error");
    for checks in saved {
        filecheck(&[], &checks, GOOD).exits(0);
        filecheck(&[], &checks, GOOD.replace('\n', "\r\n")).exits(0);
        assert_eq!(filecheck(&[], &checks, BAD).exits(1).stderr, clean.stderr);
    }
}

#[test]
fn other_encodings_are_matched_as_bytes() {
    filecheck(&[], b"\xe9 CHECK: caf\xe9", b"caf\xe9").exits(0);
    filecheck(&[], b"CHECK: caf\xe9", "caf\u{e9}").exits(1);
    filecheck(&[], b"CHECK: a\0{{.}}b", b"a\0\xffb").exits(0);
}

#[test]
fn input_keeps_its_byte_order_mark() {
    filecheck(&[], "CHECK: {{^}}a", "\u{feff}a").exits(1);
    filecheck(&[], "CHECK: abc", utf16("abc", u16::to_le_bytes)).exits(1).says("in is UTF-16");
}

#[test]
fn a_utf16_file_can_be_its_own_input() {
    let test = utf16("text\nCHECK: {{^}}text\n", u16::to_le_bytes);
    filecheck(&[], &test, &test).exits(0);
}

#[test]
fn input_comes_from_stdin_and_names_may_hold_anything() {
    let dir = Dir::new();
    let name = "it's \u{e9} file";
    dir.write(name, "CHECK: b").write("in", "a");
    let mut command = dir.command(&["--tool", "FileCheck", name]);
    Answer::of(command.stdin(File::open(dir.path("in")).unwrap()))
        .exits(1)
        .says(&format!("{name}:1:8: error"))
        .says("<stdin>:1:1: note");
    dir.rlit(&["--tool", "FileCheck", name]).exits(2).says("'<stdin>' is empty");
    dir.rlit(&["--tool", "FileCheck", "absent"]).exits(2).says("Could not open check file 'absent'");
}

#[test]
fn options_come_from_the_environment_and_from_response_files() {
    let dir = files("A: [[V]]", "x y");
    let options = "--check-prefix A\n'-DV=x y'";
    Answer::of(&mut command(&dir, &[])).exits(2);
    Answer::of(command(&dir, &[]).env("FILECHECK_OPTS", options)).exits(0);
    dir.write("options", options).write("loop", "@loop");
    Answer::of(&mut command(&dir, &["@options"])).exits(0);
    Answer::of(&mut command(&dir, &["@loop"])).exits(1).says("recursive");
}
