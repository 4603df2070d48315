//! Each limit is refused by name, within a cap on memory and processor time.

use crate::support::{Answer, Dir, RLIT};

fn capped(source: &str) -> Answer {
    let dir = Dir::suite("");
    dir.write("a.test", source);
    Answer::of(dir.program("sh").args(["-c", "ulimit -d 500000; ulimit -t 60; exec \"$0\" -v .", RLIT]))
}

#[test]
fn nesting_stops_at_256() {
    let parentheses = |depth: usize| format!("REQUIRES: {}true{}\nRUN: true", "(".repeat(depth), ")".repeat(depth));
    let branches = |depth: usize| format!("RUN: {}true{}", "%if true %{".repeat(depth), "%}".repeat(depth));
    for nested in [&parentheses as &dyn Fn(usize) -> String, &branches] {
        capped(&nested(256)).gives("a.test", "PASS");
        for depth in [257, 100_000] {
            capped(&nested(depth)).gives("a.test", "UNRESOLVED").says("a.test:1:").says("nesting limit of 256");
        }
    }
}

#[test]
fn a_line_stops_growing_at_16_mib() {
    let tenfold = |level: usize| format!("DEFINE: %{{a{level}}} = {}\n", format!("%{{a{}}}", level - 1).repeat(100));
    let source = format!("DEFINE: %{{a0}} = x\n{}RUN: echo %{{a9}}", (1..10).map(tenfold).collect::<String>());
    capped(&source).gives("a.test", "UNRESOLVED").says("a.test:11: the expanded line passes the size limit of 16 MiB");
}

#[test]
fn long_flat_input_is_no_limit() {
    let defines: String =
        (0..20_000).map(|number| format!("DEFINE: %{{a{number}}} = :\nRUN: %{{a{number}}}\n")).collect();
    capped(&format!("REQUIRES: true{}\n{defines}", " && true".repeat(50_000))).gives("a.test", "PASS");
}
