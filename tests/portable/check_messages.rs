//! What FileCheck says. The generated cases compare much more of it with LLVM's.

use crate::support::filecheck::filecheck;

#[test]
fn a_failure_shows_the_check_the_place_the_variables_and_the_input() {
    let answer = filecheck(&[], "CHECK: [[R:%.]] = load\nCHECK: ret [[R]]\n", "%a = load\nret %b\n");
    let expected = [
        "checks:2:8: error: CHECK: expected string not found in input",
        "CHECK: ret [[R]]",
        "       ^",
        "in:1:10: note: scanning from here",
        "%a = load",
        "         ^",
        "in:1:10: note: with \"R\" equal to \"%a\"",
        "%a = load",
        "         ^",
        "in:2:1: note: possible intended match here",
        "ret %b",
        "^",
        "",
        "Input file: in",
        "Check file: checks",
        "",
        "-dump-input=help explains the following input dump.",
        "",
        "Input was:",
        "<<<<<<",
        "           1: %a = load ",
        "check:2'0              X error: no match found",
        "check:2'1                with \"R\" equal to \"%a\"",
        "           2: ret %b ",
        "check:2'0     ~~~~~~~",
        "check:2'2     ?       possible intended match",
        ">>>>>>",
    ];
    assert_eq!(Vec::from_iter(answer.exits(1).stderr.lines()), expected);
    assert_eq!(answer.stdout, "");
}

#[test]
fn success_is_silent_unless_asked() {
    assert_eq!(filecheck(&[], "CHECK: a", "a").exits(0).text(), "");
    filecheck(&["-v", "--dump-input=never"], "CHECK: a", "a").exits(0).says("remark: CHECK: expected string found");
}

#[test]
fn every_failing_block_is_reported() {
    filecheck(&[], "CHECK-LABEL: f\nCHECK: x\nCHECK-LABEL: g\nCHECK-NOT: y", "f\ng\ny\n")
        .exits(1)
        .says("checks:2:8: error: CHECK: expected")
        .says("checks:4:12: error: CHECK-NOT: excluded");
}

#[test]
fn a_bad_check_file_or_option_gets_its_place_and_cause() {
    let conflict = "'N' (%#x) and 'M' (%.2u)";
    for (args, checks, message) in [
        (&[][..], "\nCHECK: a {{(}}", "checks:2:12: error: invalid regex: parentheses not balanced"),
        (&[], "CHECK: [[#N*2]]", "checks:1:12: error: unsupported operation '*'"),
        (&["-D#%#x,N=1", "-D#%.2,M=1"], "CHECK: [[#N+M]]", conflict),
        (&["-D#N=M"], "CHECK: a", "Global defines:1:41: error: undefined variable: M"),
        (&["--check-prefixes=B,A"], "CHECK: a", "no check strings found with prefixes 'A:', 'B:'"),
    ] {
        filecheck(args, checks, "a").exits(2).says(message);
    }
    filecheck(&["--ignore-caes"], "CHECK: a", "a").exits(1).says("Did you mean '--ignore-case'?");
}

#[test]
fn colour_adds_sequences_and_nothing_else() {
    let run = |colour| filecheck(&["-v", colour], "CHECK: b\nCHECK: x", "a b c\n").stderr;
    let (plain, coloured) = (run("--color=0"), run("--color"));
    assert!(coloured.contains("\x1b[0;1;31merror: "), "{coloured}");
    assert!(coloured.contains("\x1b[0;1;46ma \x1b[0mb\x1b[0;1;46m c "), "{coloured}");
    let sequence = regex::Regex::new("\x1b\\[[0-9;]*m").unwrap();
    assert_eq!(sequence.replace_all(&coloured, ""), plain);
}

#[test]
fn help_goes_to_stdout() {
    for (option, words) in [("--help", "--implicit-check-not"), ("--dump-input=help", "^~~"), ("--version", "19.1.7")] {
        assert!(filecheck(&[option], "", "").exits(0).stdout.contains(words));
    }
}
