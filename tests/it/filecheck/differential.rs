//! Generated cases, compared with LLVM's FileCheck 19 and 22. `RLIT_CASES` and `RLIT_SEED` set a longer run.

use super::generator::{self, Case};
use super::{built_in, reference};
use crate::support::{Answer, Dir, setting};

/// Seeds on which LLVM's match is not the leftmost (docs/filecheck.md has the rule), so that its messages differ.
const LATE_MATCHES: [u64; 2] = [8_508, 1_005_861];

/// Whether the messages should be the same too, and not only the exit status.
fn compares_text(case: &Case, theirs: &Answer) -> bool {
    // A bad check file gets fuller messages from us, and after a lone CR LLVM's marks are out of line.
    theirs.status != Some(2) && !case.input.replace("\r\n", "").contains('\r')
}

/// The lines of the messages. FileCheck 22 escapes a variable's value in another way, so there it is cut off.
fn lines(answer: &Answer, version: u32) -> Vec<&str> {
    let lines = answer.stderr.lines().filter(|line| !line.is_empty());
    lines
        .map(|line| line.split_once("\" equal to \"").filter(|_| version >= 22).map_or(line, |parts| parts.0))
        .collect()
}

#[needs("FileCheck-19")]
#[test]
fn generated_cases_agree_with_llvm_19() {
    agree_with(19);
}

#[needs("FileCheck-22")]
#[test]
fn generated_cases_agree_with_llvm_22() {
    agree_with(22);
}

fn agree_with(version: u32) {
    let (first, cases) = (setting("RLIT_SEED", 0), setting("RLIT_CASES", 400));
    let dir = Dir::new();
    let (mut by_status, mut crashes, mut disagreements) = ([0; 3], 0, Vec::new());
    for seed in first..first + cases {
        let case = generator::case(seed);
        let args: Vec<&str> = case.args.iter().map(String::as_str).collect();
        dir.write("checks", &case.checks).write("in", &case.input);
        let theirs = reference(version, &dir, &args);
        let ours = built_in(version, &dir, &args);
        let agrees = match theirs.status {
            Some(status) => {
                by_status[status as usize] += 1;
                let by_text = compares_text(&case, &theirs) && !LATE_MATCHES.contains(&seed);
                ours.status == theirs.status && (!by_text || lines(&ours, version) == lines(&theirs, version))
            }
            None => {
                crashes += 1;
                matches!(ours.status, Some(0 | 1))
            }
        };
        if !agrees {
            disagreements.push(format!(
                "RLIT_SEED={seed} RLIT_CASES=1: {case:#?}\nLLVM: {:?}\n{}rlit: {:?}\n{}",
                theirs.status, theirs.stderr, ours.status, ours.stderr
            ));
        }
    }
    println!("{cases} cases: LLVM exited 0, 1, 2 on {by_status:?} and crashed on {crashes}");
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));
    if cases >= 400 {
        let varied = by_status.iter().all(|&count| count > cases / 12);
        assert!(varied, "the generator is lopsided: {by_status:?}");
    }
}
