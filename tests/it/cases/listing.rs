//! Which programs are asked for their cases, and how their answers are read.

use super::programs::{assert_verdicts, googletest, take_starts};
use crate::support::fake_hip::FakeHip;
use crate::support::{Answer, Dir};

#[needs("googletest")]
#[test]
fn text_with_no_line_ending_loses_no_suite() {
    for text in ["Using device 0: ", "device0"] {
        let dir = googletest("plain", "", &format!("!prints {text}; A.a fail; A.b; B.c"));
        assert_verdicts(dir.rlit(&[".", "-j2"]).exits(1), "A/a=FAIL A/b=PASS B/c=PASS");
    }
}

#[needs("googletest")]
#[test]
fn a_name_need_not_be_ascii() {
    let dir = googletest("plain", "", "Größe.a; Größe.b fail");
    assert_verdicts(&dir.rlit(&[".", "--filter", "/b"]), "Größe/b=FAIL");
    dir.write("DemoTests.cases", b"A.\xB5s\nA.b fail\n");
    assert_verdicts(&dir.rlit(&[".", "--filter-out", "/b"]), "A/\u{FFFD}s=PASS");
}

#[needs("googletest")]
#[test]
fn a_listing_sees_only_the_cards_that_its_cases_may_use() {
    let dir = googletest("hip", "[backends.amd]\nruntime = 'hip'", "!notes-listing; A.a");
    let hip = FakeHip::new(&dir, &["gfx90a:8G", "gfx90a:8G"]);
    for device in ["amd:1", "none"] {
        hip.rlit(&[".", "--device", device]).exits(0);
        let [_, _, cards] = take_starts(&dir).remove(0);
        assert_ne!(cards, "all");
        assert_eq!(dir.read("DemoTests.listed"), cards);
    }
}

#[needs("googletest")]
#[test]
fn a_program_with_no_cases_can_still_fail() {
    let dir = googletest("plain", "", "!leaks");
    assert_verdicts(dir.rlit(&["."]).exits(1), "./DemoTests=FAIL");
}

#[needs("googletest")]
#[test]
fn a_shuffled_failure_shows_its_seed() {
    let dir = googletest("plain", "[env]\nGTEST_SHUFFLE = '1'", "!quiet; A.a show-seed");
    let check = |answer: Answer| {
        let text = answer.text();
        let seed = text.split_once("its seed is ").unwrap().1.split_once('.').unwrap().0;
        answer.says(&format!("--gtest_shuffle --gtest_random_seed={seed} --gtest_filter=A.a"));
        seed.to_owned()
    };
    let seed = check(dir.rlit(&[".", "-v", "-o", "out.json"]));
    assert_eq!(check(dir.rlit(&[".", "-v", "--replay", "out.json"])), seed);
    dir.write("lit.cfg.toml", "[googletest]\nsuffix = 'Tests'").write("DemoTests.cases", "!shuffles\nA.a show-seed");
    check(dir.rlit(&[".", "-v"]));
}

#[needs("cc", "ctest")]
#[test]
fn a_program_of_another_framework_is_not_run_for_a_listing() {
    for texts in ["--list-reporters", "also_run_disabled_tests", "doctest version is, list all/matching test cases"] {
        let dir = Dir::new();
        let source =
            format!("#include <stdio.h>\nint main() {{ return fputs(\"{texts}\", fopen(\"ran\", \"w\")) < 0; }}");
        Answer::of(dir.write("main.c", source).program("cc").args(["main.c", "-o", "program"])).exits(0);
        dir.write("CTestTestfile.cmake", format!("add_test(whole \"{}\")\n", dir.path("program").display()));
        dir.rlit(&[".", "--by-case", "--show-tests"]).exits(0).says("whole");
        assert!(!dir.path("ran").exists(), "{texts}");
    }
}
