//! The targets of suites with no `[backends]`, and what a merge makes of halves, matrices and filters.

use super::{KERNEL, codes, hip_suite, shell_line, words};
use crate::cases::programs::{assert_verdicts, googletest};
use crate::formats::suites::{Format, TESTS};
use crate::support::fake_hip::FakeHip;
use crate::support::{Answer, Dir};
use serde_json::{Value, json};

fn tree() -> Dir {
    let dir = Dir::new();
    Format::CTest.write(&dir);
    dir
}

#[needs("ctest")]
#[test]
fn jobs_made_by_hand_on_two_archs_stay_apart_in_a_merge() {
    let dir = tree();
    FakeHip::new(&dir, &["gfx90a:8G"]).rlit(&words(". -o a.json")).exits(0).gives("beta", "PASS");
    dir.rlit(&words(". --mode build-only -o built.json")).exits(0);
    dir.write("does/beta", "false");
    FakeHip::new(&dir, &["gfx1030:8G"]).rlit(&words(". -o b.json")).exits(1);
    assert_eq!(dir.json("a.json")["tests"][0]["target"], "hip:gfx90a");

    dir.rlit(&words("--merge a.json built.json -o one.json")).exits(0);
    assert_eq!(codes(&dir, "one.json"), codes(&dir, "a.json"));
    for files in ["a.json b.json", "b.json built.json a.json", "one.json b.json"] {
        let merged = dir.rlit(&words(&format!("--merge {files} -o all.json")));
        merged.exits(1).says("ctest :: beta [hip:gfx1030]").never_says("duplicate");
        let codes = codes(&dir, "all.json");
        assert_eq!((codes.len(), &*codes["beta [hip:gfx90a]"]), (2 * TESTS.len(), "PASS"));
    }
    dir.rlit(&words("--merge a.json one.json")).says(&format!("duplicate results for {} tests", TESTS.len()));
    dir.rlit(&words("--compare all.json a.json")).exits(0).never_says("Fixed");
    dir.rlit(&words("--compare all.json b.json")).never_says("New failures");
    dir.rlit(&words(". --shard 1/2 --timings all.json")).never_says("none of these tests");
}

#[needs("ctest")]
#[test]
fn an_entry_never_runs_on_a_card_of_another_arch_than_was_asked_for() {
    let dir = tree();
    dir.write("does/alpha", "HOLD_ON=0 hold 1G 0");
    let hip = FakeHip::new(&dir, &["gfx90a:16G", "gfx1030:8G"]);
    let answer = hip.rlit(&words(". -R alpha --arch gfx1030,gfx942"));
    answer.exits(0).gives("alpha [hip:gfx1030]", "PASS").gives("alpha [hip:gfx942]", "UNSUPPORTED");
    answer.says("this machine has no gfx942 device");
    assert_eq!(Vec::from_iter(hip.allocations().iter().map(|it| it.card)), [1]);
    hip.rlit(&words(". --arch gfx942 --require-device")).exits(1);

    // The two instances of an entry write the same files.
    dir.write("does/alpha", "mkdir busy && hold 1G 0.2 && rmdir busy");
    hip.rlit(&words(". -R alpha -j4 --arch gfx1030,gfx90a")).exits(0);

    dir.write("choose.toml", "[[rule]]\ntests = ['*']\nenv = { HIP_VISIBLE_DEVICES = '1' }\n");
    hip.rlit(&words(". -R alpha --rules choose.toml -o r.json")).exits(0);
    assert_eq!(dir.json("r.json")["tests"][0]["target"], "hip:gfx1030");
    hip.rlit(&words(". -R alpha --rules choose.toml --arch gfx90a")).gives("alpha [hip:gfx90a]", "UNSUPPORTED");
}

#[needs("googletest")]
#[test]
fn a_program_with_no_backend_has_a_target_if_it_links_the_runtime() {
    for (kind, target) in [("hip", json!("hip:gfx90a")), ("plain", Value::Null)] {
        let dir = googletest(kind, "", "A.a");
        assert_verdicts(&FakeHip::new(&dir, &["gfx90a:8G"]).rlit(&words(". -o r.json")), "A/a=PASS");
        assert_eq!(dir.json("r.json")["tests"][0]["target"], target);
    }
}

#[needs("googletest")]
#[test]
fn a_plain_program_starts_through_the_hosts_launcher() {
    let dir = googletest("plain", "[backends.host]\nrun = 'sh launcher.sh'", "A.a");
    dir.write("launcher.sh", "touch launched; exec \"$@\"\n");
    assert_verdicts(&dir.rlit(&["."]), "A/a [host]=PASS");
    assert!(dir.path("launched").exists());
}

#[test]
fn the_build_half_alone_is_red_unless_it_is_asked_for() {
    let dir = hip_suite("archs = ['gfx90a']");
    dir.write("suite/a.hip", KERNEL).write("suite/b.test", "RUN: true\n");
    dir.rlit(&words("suite --mode build-only -o built.json")).exits(0);
    dir.rlit(&words("suite --backend host -o host.json")).exits(0);
    for files in ["built.json", "built.json host.json --ignore-fail"] {
        dir.rlit(&words(&format!("--merge {files}"))).exits(1).says("only the build half");
    }
    dir.rlit(&words("--merge built.json --mode build-only")).exits(0).never_says("warning");
    dir.rlit(&words("--compare built.json built.json")).exits(0);
}

#[test]
fn a_job_of_another_matrix_does_not_stand_in_for_a_missing_one() {
    let dir = hip_suite("");
    dir.write("suite/a.hip", KERNEL).write("suite/b.test", "RUN: true\n").write("suite/c.test", "RUN: true\n");
    for (name, flag) in [("whole", "-v"), ("part", "--filter-out=c.test")] {
        let matrix: Value = serde_json::from_str(&dir.rlit(&["suite", "--emit-matrix=github", flag]).stdout).unwrap();
        for job in matrix["include"].as_array().unwrap() {
            let line =
                format!("rlit -o {name}-{}.json {}", job["name"].as_str().unwrap(), job["args"].as_str().unwrap());
            Answer::of(&mut shell_line(dir.program("sh"), &line)).exits(0);
        }
    }
    dir.rlit(&words("--merge whole-hip.json part-host.json")).exits(1).says("of a matrix with other options");
    dir.rlit(&words("--merge whole-hip.json whole-host.json part-hip.json part-host.json")).exits(0);
}

#[test]
fn a_merge_obeys_the_filters_but_still_needs_every_job() {
    let dir = Dir::suite("teardown = ['test ! -e %S/spoilt']\n[[rule]]\ntests = ['b*']\nlabels = ['big']");
    dir.write("a.test", "RUN: true\n").write("b.test", "RUN: false\n");
    dir.rlit(&words(". --shard 1/2 -o 1.json"));
    dir.rlit(&words(". --shard 2/2 -o 2.json"));
    let merge = |flags: &str| dir.rlit(&words(&format!("--merge 1.json 2.json -o all.json {flags}")));
    for (flags, status, kept) in [
        ("--filter A.test$", 0, "a"),
        ("--filter-out a.test", 1, "b"),
        ("--label big", 1, "b"),
        ("--label-out big", 0, "a"),
    ] {
        merge(flags).exits(status).says("Excluded").never_says("warning").never_says("every job excluded");
        assert_eq!(Vec::from_iter(codes(&dir, "all.json").into_keys()), [format!("{kept}.test")]);
    }
    merge("--filter none").exits(2).says("leave none");
    merge("--filter none --allow-empty-runs").exits(0);
    dir.rlit(&words("--merge 1.json --filter a.test --allow-empty-runs")).exits(1).says("is missing");
    Answer::of(dir.command(&words("--merge 1.json 2.json")).env("LIT_FILTER", "a.test")).exits(1);

    dir.write("spoilt", "").rlit(&words(". -o spoilt.json"));
    dir.rlit(&words("--merge spoilt.json --filter a.test")).exits(1).says("teardown");
}
