//! Exit statuses, rule by rule. Each case also runs through LLVM's FileCheck, so a wrong expectation shows.

use super::{VERSIONS, built_in, filecheck, files, reference};
use crate::support::{Answer, Dir};

/// Options, check file, input and exit status.
type Case<'a> = (&'a str, &'a str, &'a str, i32);

/// The built-in FileCheck or LLVM's.
type Checker = fn(u32, &Dir, &[&str]) -> Answer;

#[track_caller]
fn hold(checker: Checker, cases: &[Case<'_>]) {
    VERSIONS.into_iter().for_each(|version| hold_in(checker, version, cases));
}

#[track_caller]
fn hold_in(checker: Checker, version: u32, cases: &[Case<'_>]) {
    for case @ &(options, checks, input, status) in cases {
        let answer = checker(version, &files(checks, input), &Vec::from_iter(options.split_whitespace()));
        assert_eq!(answer.status, Some(status), "version {version}: {case:?}\n{}", answer.stderr);
    }
}

/// Makes two tests of each function, so that the built-in FileCheck is tested where LLVM's is missing.
macro_rules! with_each_checker {
    ($($name:ident),*) => {$(
        mod $name {
            #[test]
            fn built_in() {
                super::$name(super::built_in);
            }

            #[needs("FileCheck-19", "FileCheck-22")]
            #[test]
            fn llvm() {
                super::$name(super::reference);
            }
        }
    )*};
}

with_each_checker!(
    ordered_directives,
    unordered_directives,
    patterns_of_a_large_group_stay_apart,
    prefixes_and_comments,
    options,
    regular_expressions_are_posix,
    string_variables,
    numeric_variables,
    every_label_forgets_numbers_from_version_22_on,
    the_newest_version_refers_back_to_twenty_groups
);

fn ordered_directives(checker: Checker) {
    hold(
        checker,
        &[
            ("", "CHECK: a\nCHECK: b", "a b", 0),
            ("", "CHECK: b\nCHECK: a", "a b", 1),
            ("", "CHECK: a\nCHECK: {{^}}b", "ab", 0),
            ("", "CHECK: a\nCHECK-NEXT: b", "a\nb", 0),
            ("", "CHECK: a\nCHECK-NEXT: b", "a b\nb", 1),
            ("", "CHECK: a\nCHECK-NEXT: b", "a\n\nb", 1),
            ("", "CHECK: a\nCHECK-NEXT: b", "a\rb", 0),
            ("", "CHECK: a\nCHECK-SAME: b", "a\nb", 1),
            ("", "CHECK: a\nCHECK-EMPTY:\nCHECK-NEXT: b", "a\n\nb", 0),
            ("", "CHECK: a\nCHECK-EMPTY:\n", "a\n \nb", 1),
            ("", "CHECK-COUNT-2: a", "aaa", 0),
            ("", "CHECK-COUNT-4: a", "aaa", 1),
            ("", "CHECK-DAG: a\nCHECK-NEXT: b", "a\nb", 2),
            ("", "CHECK-LABEL: f\nCHECK: x\nCHECK-LABEL: g", "f\ng\nx", 1),
            ("", "CHECK-LABEL: [[V:f]]", "f", 2),
        ],
    );
}

fn unordered_directives(checker: Checker) {
    hold(
        checker,
        &[
            ("", "CHECK: a\nCHECK-NOT: x\nCHECK: b", "x a b x", 0),
            ("", "CHECK: a\nCHECK-NOT: x", "a x", 1),
            ("", "CHECK-NOT: [[V]]\nCHECK: =[[V:.]]", "x =x", 1),
            ("", "CHECK-DAG: b\nCHECK-DAG: a", "a b", 0),
            ("", "CHECK-DAG: a\nCHECK-DAG: a", "a", 1),
            ("--allow-deprecated-dag-overlap", "CHECK-DAG: a\nCHECK-DAG: a", "a", 0),
            ("", "CHECK-DAG: a\nCHECK-DAG: ab", "ab a", 1),
            ("", "CHECK-DAG: b\nCHECK-NOT: x\nCHECK-DAG: a", "a b", 1),
            ("--implicit-check-not=x", "CHECK: a\nCHECK: b", "a x b", 1),
            ("--implicit-check-not=x", "CHECK-DAG: a\nCHECK-DAG: b", "a x b", 0),
            ("--implicit-check-not=x", "nothing", "a", 0),
        ],
    );
}

/// A large group remembers how far each pattern got, and must not confuse two of them.
fn patterns_of_a_large_group_stay_apart(checker: Checker) {
    let patterns = ["{{3}}", "x[[@LINE]]", "[[@LINE]]", "{{2}}"].into_iter();
    let checks: String = patterns.chain(["z"; 14]).map(|pattern| format!("CHECK-DAG: {pattern}\n")).collect();
    hold(checker, &[("", &checks, &format!("2 3 3 x2 {}", "z".repeat(14)), 0)]);
}

fn prefixes_and_comments(checker: Checker) {
    hold(
        checker,
        &[
            ("", "CHECK: a\nXCHECK: b\nCHECK-NXT: b\nCHECK : b", "a", 0),
            ("", "CHECK_NEXT: a", "a", 2),
            ("", "CHECK-DAG-NOT: a", "a", 2),
            ("", "CHECK-COUNT-0: a", "a", 2),
            ("", "CHECK: a\nCOM: CHECK: b\nRUN: CHECK: b", "a", 0),
            ("--comment-prefixes=X", "CHECK: a\nCOM: CHECK: b", "a", 1),
            ("--check-prefixes=A,B", "A: a", "a", 2),
            ("--check-prefixes A,B -allow-unused-prefixes", "A: a", "a", 0),
            ("--check-prefixes=A,A-NOT", "A: a\nA-NOT: b", "a b", 0),
            ("--check-prefix=RUN", "RUN: a", "a", 2),
        ],
    );
}

fn options(checker: Checker) {
    hold(
        checker,
        &[
            ("", "CHECK: a  b", "a\tb", 0),
            ("--strict-whitespace", "CHECK: a  b", "a\tb", 1),
            ("--strict-whitespace --strict-whitespace=0", "CHECK: a  b", "a\tb", 0),
            ("--match-full-lines", "CHECK: a", " a \n", 0),
            ("--match-full-lines", "CHECK: a", "ab\n", 1),
            ("--match-full-lines --strict-whitespace", "CHECK: a", "a\n", 1),
            ("--match-full-lines", "CHECK{LITERAL}: a", "ab\n", 0),
            ("--ignore-case", "CHECK: A{{B+[C-D]}}", "abBc", 0),
            ("--ignore-case", "CHECK: {{[^a]}}", "A", 1),
            ("--ignore-case", "CHECK: [[V:a]][[V]]", "aA", 1),
            ("", "CHECK-NOT: a", "", 2),
            ("--allow-empty", "CHECK-NOT: a", "", 0),
            ("--no-such-option", "CHECK: a", "a", 1),
            ("--allow-empty=perhaps", "CHECK: a", "a", 1),
            ("--dump-input-context=-1", "CHECK: a", "a", 1),
            ("another-file", "CHECK: a", "a", 1),
            ("--implicit-check-not @main", "CHECK: a", "a @main", 1),
            ("--input-file=absent", "CHECK: a", "a", 2),
        ],
    );
}

fn regular_expressions_are_posix(checker: Checker) {
    hold(
        checker,
        &[
            ("", "CHECK: {{a|ab}}\nCHECK-NOT: b", "ab", 0),
            ("", "CHECK: [[X:a|ab]][[Y:c|bc]]\nCHECK-NEXT: <[[X]]>", "abc\n<ab>", 0),
            ("", "CHECK: [[X:a|ab]][[Y:c|bcd]]\nCHECK-NEXT: <[[X]]>", "abcd\n<a>", 0),
            ("", "CHECK: [[X:(a|ab)(bcd|c)]]{{d*}}\nCHECK-NEXT: <[[X]]>", "abcd\n<abc>", 0),
            ("", r"CHECK: {{\d}}", "1", 1),
            ("", r"CHECK: {{[\t]+$}}", r"t\", 0),
            ("", "CHECK: a{{.}}b", "a\nb", 1),
            ("", "CHECK: a{{[^x]}}b", "a\nb", 1),
            ("", "CHECK: a{{[[:space:]]}}b", "a\nb", 0),
            ("", "CHECK: {{[[:<:]]b}}", "ab", 1),
            ("", "CHECK: {{a[[.hyphen.]][[=b=]]}}", "a-b", 0),
            ("", r"CHECK: {{([ab])\1}}", "abb", 0),
            ("", r"CHECK: {{([ab])\1}}", "aba", 1),
            ("", r"CHECK: {{(a|b)\2}}", "abb", 2),
            ("", r"CHECK: {{(a|b)\1}}", "abb", 1),
            ("", "CHECK: {{a*?}}", "a", 2),
            ("", "CHECK: {{(?:a)}}", "a", 2),
            ("", "CHECK: {{a|}}", "a", 2),
            ("", "CHECK: {{a)}}", "a)", 2),
            ("", "CHECK: {{a{256}()}}", "a", 2),
            ("", "CHECK: {{a{3}}}", "aaa", 2),
            ("", "CHECK{LITERAL}: {{a}} [[b]]", "{{a}} [[b]]", 0),
        ],
    );
}

fn string_variables(checker: Checker) {
    let eight = "{{()()()()()()()()}}";
    let scoped = "CHECK: [[L:.]][[$G:.]]\nCHECK-LABEL: f\nCHECK:";
    hold(
        checker,
        &[
            ("", "CHECK: [[V:.+]]\nCHECK: [[V]]", "a.\nab", 1),
            ("", "CHECK: [[V:[a-z]+]] [[V]]", "ab b", 0),
            ("-DV=1", "CHECK: [[[V]]]", "[1]", 0),
            ("", "CHECK: [[V]]", "a", 1),
            ("", "CHECK: [[V:a]b]]", "a]b", 1),
            ("-DV=a -DV=b", "CHECK: [[V]]", "a", 0),
            ("-DV=", "CHECK: [[V]]", "a", 1),
            ("", &format!("CHECK: {eight}{{{{a}}}}[[V:b]][[V]]"), "abb", 0),
            ("", &format!("CHECK: {eight}[[V:b|c]][[V]]"), "bb", 2),
            ("", &format!("{scoped} [[L]]"), "ab f a", 0),
            ("--enable-var-scope", &format!("{scoped} [[L]]"), "ab f a", 1),
            ("--enable-var-scope", &format!("{scoped} [[$G]]"), "ab f b", 0),
        ],
    );
}

fn numeric_variables(checker: Checker) {
    hold(
        checker,
        &[
            ("", "CHECK: [[#N:]]\nCHECK: r[[#N+1]]", "9 r10", 0),
            ("", "CHECK: [[#%#.4X,N:]]\nCHECK: [[#N+1]]", "0x00FF 0x0100", 0),
            ("", "CHECK: <[[#%d,div(-7,2)]]>", "<-3>", 0),
            ("", "CHECK: [[#mul(0x8000000000000000,4)]]", "36893488147419103232", 0),
            ("", "CHECK: <[[#010]]>", "<8>", 0),
            ("", "CHECK: [[#10]]", "110", 0),
            ("", "CHECK-NOT: [[#1-2]]", "a", 1),
            ("", "CHECK-NOT: [[#div(1,0)]]", "a", 1),
            ("", "CHECK: [[#N:]] [[#N]]", "1 1", 2),
            ("-D#N=1 -D#%x,M=2", "CHECK: [[#N+M]]", "3", 2),
            ("-D#N=1", "CHECK: [[N]]", "1", 1),
            ("-D#N=1 -D#N=N+1", "CHECK: [[#N]]", "2", 0),
            ("", "\nCHECK: [[@LINE+1]] [[# @LINE - 1]]", "3 1", 0),
            ("", "CHECK: [[@LINE + 1]]", "2", 2),
            ("--enable-var-scope -D#N=1", "CHECK-LABEL: f\nCHECK: [[#N]]", "f 1", 1),
        ],
    );
}

/// LLVM's FileCheck crashes on the first two, and misreads the others.
#[test]
fn where_llvm_is_at_fault_the_pattern_means_what_it_says() {
    filecheck(&[], "CHECK: <[[X:(.*)*a?]][[X]]>", "<bbca> <baba>").exits(0);
    filecheck(&["-D#N="], "CHECK: a", "a").exits(2).says("missing operand");
    filecheck(&[], "CHECK: {{[[:<:]][[:<:]]}}a", "a").exits(0);
    filecheck(&[], "CHECK: [[X:a*|c]]b\nCHECK: <[[X]]>", "cb <c>").exits(0);
    filecheck(&[], "CHECK: a\nCHECK-EMPTY:", "a\n\n").exits(0);
    filecheck(&[], "CHECK-NOT:", "a").exits(2);
    filecheck(&["--ignore-case"], "CHECK: [[#%#x,N:]]\nCHECK: <[[#%u,N]]>", "0X3 <3>").exits(0);
}

fn every_label_forgets_numbers_from_version_22_on(checker: Checker) {
    let checks = "CHECK-LABEL: f\nCHECK: [[#N:]]\nCHECK-LABEL: g\nCHECK: [[#N]]";
    hold_in(checker, 19, &[("--enable-var-scope", checks, "f 1 g 1", 0)]);
    hold_in(checker, 22, &[("--enable-var-scope", checks, "f 1 g 1", 1)]);
    filecheck(&["--enable-var-scope"], checks, "f 1 g 1").exits(1);
}

fn the_newest_version_refers_back_to_twenty_groups(checker: Checker) {
    let checks = |count: u32| (1..=count).fold("CHECK:".to_owned(), |line, n| format!("{line} [[V{n}:.]]"));
    let (twenty, input) = (checks(20) + " = [[V20]][[V10]]0", "a b c d e f g h i j k l m n o p q r s t = tj0");
    filecheck(&[], &twenty, input).exits(0);
    filecheck(&[], &twenty, input.replace("tj", "ta")).exits(1);
    filecheck(&[], checks(21) + " [[V21]]", input).exits(2).says("more than 20 variables");
    hold(checker, &[("", &twenty, input, 2)]);
}
