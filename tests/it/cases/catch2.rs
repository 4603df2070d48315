//! Catch2, versions 2 and 3.

use super::programs::{add_catch2, assert_verdicts};
use crate::support::Dir;

const ODD_NAMES: [&str; 7] = [
    "a, b [c] \"d\" \\e <f> ~g/../h",
    "star*",
    "stars",
    "*",
    "#hash",
    "-dash",
    "a name that is far too long for one line of the listing of version two, so that it is wrapped there",
];

fn in_both_versions(check: impl Fn(&Dir, u32)) {
    for version in [2, 3] {
        let dir = Dir::new();
        let rule = "[[rule]]\ntests = ['hangs']\ntimeout = 1";
        let config =
            format!("name = 's'\n[catch2]\nsuffix = 'Tests'\n[env]\nRAN = '{}'\n{rule}", dir.path("ran").display());
        add_catch2(dir.write("lit.cfg.toml", config), version, "DemoTests");
        check(&dir, version);
    }
}

#[needs("catch2-2", "catch2-3")]
#[test]
fn every_visible_case_runs_once_and_gets_its_verdict() {
    in_both_versions(|dir, version| {
        let mut expected = vec![
            ("passes", "PASS"),
            ("fails", "FAIL"),
            ("crashes", "FAIL"),
            ("exits", "FAIL"),
            ("may fail", "XFAIL"),
            ("may fail but passes", "PASS"),
            ("should fail", "XFAIL"),
            ("should fail but passes", "XPASS"),
        ];
        expected.extend(ODD_NAMES.map(|name| (name, "PASS")));
        expected.extend((version == 3).then_some(("skips", "SKIPPED")));
        expected.sort_unstable();
        let answer = dir.rlit(&[".", "-v", "-j1", "--show-skipped"]);
        assert_verdicts(
            &answer,
            &Vec::from_iter(expected.iter().map(|(name, code)| format!("{name}={code}"))).join(" "),
        );
        answer.exits(1).says("in 'inner': FAILED: CHECK\n  1 + 1 < 2\nwith expansion:\n  2 < 2").says("a note");
        answer.says("said <by> the case").says("killed by SIGSEGV");
        assert_eq!(answer.text().contains("needs two cards"), version == 3);
        let mut ran: Vec<String> = dir.read("ran").lines().map(str::to_owned).collect();
        ran.sort();
        // A case that ends its process is run again for the output that Catch2 was holding back.
        // So is one whose name, which Catch2 can only take as a pattern, was matched out of turn.
        ran.dedup_by(|a, b| a == b && ["crashes", "exits", "star*"].contains(&a.as_str()));
        assert_eq!(ran, Vec::from_iter(expected.iter().map(|(name, _)| *name)));
    });
}

#[needs("catch2-2", "catch2-3")]
#[test]
fn a_name_with_special_characters_selects_its_own_case() {
    in_both_versions(|dir, _| {
        for name in ODD_NAMES {
            let answer = dir.write("ran", "").rlit(&[&format!("s :: ./DemoTests/{name}")]);
            assert_verdicts(answer.exits(0), &format!("{name}=PASS"));
            // No spec matches the name `*` alone, so others may run beside it. They get no verdict.
            assert!(name == "*" || dir.read("ran") == format!("{name}\n"), "{}", dir.read("ran"));
        }
    });
}

#[needs("catch2-2", "catch2-3")]
#[test]
fn tags_are_labels() {
    in_both_versions(|dir, _| {
        assert_verdicts(&dir.rlit(&[".", "--label", "^fast$"]), "fails=FAIL passes=PASS");
        assert_verdicts(&dir.rlit(&[".", "--label", "^two words$"]), "passes=PASS");
        let answer = dir.rlit(&[".", "--label", "^the last tag on this line wraps$"]);
        assert_verdicts(&answer, &format!("{}=PASS", ODD_NAMES[6]));
    });
}

#[needs("catch2-2", "catch2-3")]
#[test]
fn a_hidden_case_runs_when_it_is_named() {
    in_both_versions(|dir, version| {
        assert_verdicts(&dir.rlit(&["DemoTests/hangs", "DemoTests/is hidden", "-j1"]), "hangs=TIMEOUT is hidden=PASS");
        // Version 3 exits with a failing status when every case skips itself.
        if version == 3 {
            assert_verdicts(dir.rlit(&["DemoTests/skips"]).exits(0), "skips=SKIPPED");
        }
    });
}
