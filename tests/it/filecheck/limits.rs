//! Large and odd inputs. None is timed: a cost that is not linear would keep these from ending.

use super::filecheck;

#[test]
fn ambiguous_patterns_do_not_blow_up() {
    let input = "a".repeat(10_000);
    for pattern in [
        "{{(a*)*[b]}}",
        "{{(a|aa|a?)+[b]}}",
        "{{.*a.*a.*a.*a.*a.*[b]}}",
        "[[X:(a|aa)*]][[Y:(a+)+]]{{[b]}}",
        "{{a?a?a?a?a?a?a?a?a?a?a?a?a?a?a?a?a?a?a?a?a?a?a?a?a?a?a?a?a?a?a?a?[b]}}",
    ] {
        filecheck(&[], format!("CHECK-NOT: {pattern}"), &input).exits(0);
    }
    filecheck(&[], "CHECK-NOT: [[X:(a*)*]][[X]]{{[b]}}", &input[..100]).exits(0);
}

#[test]
fn long_matches_and_long_sums_need_no_stack() {
    let input = format!("<{}>", "a\n".repeat(100_000));
    filecheck(&[], "CHECK: <{{(a|[[:space:]])*}}>", input).exits(0);
    filecheck(&[], format!("CHECK: <[[#0{}]]>", "+1".repeat(50_000)), "<50000>").exits(0);
}

#[test]
fn nesting_and_size_are_refused_by_name() {
    let nested = |depth, core| format!("{}{core}{}", "(".repeat(depth), ")".repeat(depth));
    filecheck(&[], format!("CHECK: {{{{{}}}}}", nested(256, "a")), "a").exits(0);
    filecheck(&[], format!("CHECK: [[#{}]]", nested(256, "1")), "1").exits(0);
    for checks in [
        format!("CHECK: {{{{{}}}}}", nested(100_000, "a")),
        format!("CHECK: [[#{}]]", nested(100_000, "1")),
        // Within the limit alone, and over it as a variable's group: that must not read as "no match".
        format!("CHECK-NOT: [[V:{}]]", nested(256, "a")),
    ] {
        filecheck(&[], checks, "a").exits(2).says("limit of 256");
    }
    filecheck(&[], "CHECK: {{(((a|b){255}){255}){255}()}}", "a").exits(2).says("limit of 1048576");
}

#[test]
fn numbers_have_a_limit_on_their_length() {
    let digits = "1".repeat(100_001);
    filecheck(&[], "CHECK: [[#N:]]", &digits).exits(2).says("limit of 100000 digits");
    filecheck(&[], format!("CHECK: [[#{digits}]]"), "1").exits(2).says("limit of 100000 digits");
    filecheck(&[], "CHECK: [[#%.100001,1]]", "1").exits(2).says("invalid precision");
    let checks = format!("CHECK: [[#N:]]\nCHECK-NOT: [[#{}]]", (0..9).fold("N".into(), |n, _| format!("mul({n},{n})")));
    filecheck(&[], checks, "9".repeat(1000)).exits(1).says("overflow error");
}

/// Enough searching of enough text for it to be indexed.
#[test]
fn a_large_group_finds_what_is_there_and_nothing_else() {
    let line = |n: usize| format!("%v{n} = add i32 {}", n * 7 % 1000);
    let input: String = (0..8000).map(|n| line(n) + "\n").collect();
    let mut wanted: Vec<usize> = (0..8000).step_by(23).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut wanted);
    let group = |heading: &str| -> String {
        let pattern = |n| match n % 3 {
            0 => line(n),
            1 => format!("{{{{^}}}}%v{n} = [[OP:[a-z]+]] {{{{.*$}}}}"),
            _ => format!("{{{{[[:space:]]}}}}%v{n} ="),
        };
        wanted.iter().map(|&n| format!("{heading} {}\n", pattern(n))).collect()
    };
    let dags = group("CHECK-DAG:");
    filecheck(&[], &dags, &input).exits(0);
    filecheck(&["--ignore-case"], &dags, input.to_uppercase()).exits(0);
    filecheck(&[], format!("{dags}CHECK-DAG: %v23 ="), &input).exits(1).says("CHECK-DAG: %v23 =\n");
    let answer = filecheck(&["--dump-input=never"], group("CHECK-NOT:"), &input);
    assert_eq!(answer.exits(1).stderr.matches("excluded string found").count(), wanted.len());

    let copies = |count| "CHECK-DAG: add {{.*}}\n".repeat(count);
    filecheck(&[], copies(8000), &input).exits(0);
    filecheck(&[], copies(8001), &input).exits(1).says("checks:8001:12: error");
}
