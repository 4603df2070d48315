//! Cases on the fake HIP runtime: targets, leases, memory and machines with no card.

use super::programs::{add_googletest, assert_verdicts, googletest, take_names, take_starts};
use crate::support::fake_hip::FakeHip;
use std::collections::BTreeSet;

const HIP: &str = "[backends.hip]";

fn small_cases(count: usize) -> String {
    (0..count).map(|n| format!("Small.c{n:04} take 1")).collect::<Vec<_>>().join(";")
}

#[needs("googletest")]
#[test]
fn every_case_runs_once_on_each_target_and_sees_one_card() {
    let dir = googletest("hip", HIP, &small_cases(400));
    let (one, eight) = (["gfx90a:8G"], [["gfx90a:8G"; 4], ["gfx1100:8G"; 4]].concat());
    for (cards, targets) in [(&one[..], 1), (&eight[..], 2)] {
        let answer = FakeHip::new(&dir, cards).rlit(&[".", "-j8"]);
        answer.exits(0).gives("./DemoTests/Small/c0007 [hip:gfx90a]", "PASS");
        let starts = take_starts(&dir);
        let distinct: BTreeSet<_> = starts.iter().map(|[name, _, cards]| (name, cards)).collect();
        assert_eq!([answer.verdicts().len(), starts.len(), distinct.len()], [400 * targets; 3]);
        assert!(starts.iter().all(|[_, _, cards]| cards != "all" && !cards.contains(',')), "{starts:?}");
    }
}

#[needs("googletest")]
#[test]
fn with_no_card_host_cases_pass_and_the_rest_have_a_reason() {
    let rules = "[[rule]]\ntests = ['Large.*']\nrequires = 'gpu-mem>=20GiB'\n\
                 [[rule]]\ntests = ['Fallback.*']\nrequires = 'no-device'";
    for option in ["!loud", "!quiet"] {
        let cases = format!("{option}; Host.ok; Small.a take 1; Host.wrong fail; Large.b take 1; Fallback.c take 1");
        let dir = googletest("hip", &format!("{HIP}\n{rules}"), &cases);
        let answer = FakeHip::new(&dir, &[]).rlit(&[".", "--show-unsupported"]);
        let expected = "Fallback/c=FAIL Host/ok=PASS Host/wrong=FAIL Large/b=UNSUPPORTED Small/a=UNSUPPORTED";
        assert_verdicts(answer.says("needs a device; no hip device"), &expected.replace('=', " [hip:none]="));
        assert_eq!(take_names(&dir), ["Fallback.c", "Host.ok", "Host.wrong", "Small.a"]);
    }
}

#[needs("googletest")]
#[test]
fn a_program_that_finds_no_device_is_excused_only_where_there_is_none() {
    for option in ["!cannot-list", "!dies-at-start", "!global-fail"] {
        let dir = googletest("hip", HIP, &format!("{option} hipErrorNoDevice; A.a"));
        FakeHip::new(&dir, &[]).rlit(&["."]).exits(0).says("UNSUPPORTED");
        FakeHip::new(&dir, &["gfx90a:8G"]).rlit(&["."]).exits(1);
    }
}

#[needs("googletest")]
#[test]
fn a_program_belongs_to_a_backend_by_its_libraries_or_by_a_rule() {
    let dir = googletest("plain", "[backends.hip]\n[backends.host]", "A.a; A.b");
    add_googletest(&dir, "hip", "GpuTests", "G.g");
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    assert_verdicts(&hip.rlit(&["."]), "./GpuTests/G/g [hip:gfx90a]=PASS A/a=PASS A/b=PASS");
    assert_verdicts(&hip.rlit(&[".", "--backend", "hip"]), "./GpuTests/G/g [hip:gfx90a]=PASS");
    hip.rlit(&["DemoTests/A/a", "--explain"])
        .says("neither links nor embeds the runtime of hip")
        .says("--gtest_filter=A.a");
    dir.write("more.toml", "[[rule]]\ntests = ['A.b']\nrequires = 'gpu-mem>=9GiB'\n");
    let answer = hip.rlit(&["DemoTests", "--rules", "more.toml"]);
    assert_verdicts(&answer, "A/a [hip:gfx90a]=PASS A/b [hip:gfx90a]=UNSUPPORTED");
}

#[needs("googletest")]
#[test]
fn a_printed_name_with_a_target_runs_on_that_target_alone() {
    let dir = googletest("hip", HIP, "A.a; A.b");
    let hip = FakeHip::new(&dir, &["gfx90a:8G", "gfx1100:8G"]);
    assert_verdicts(&hip.rlit(&["s :: ./DemoTests/A/b [hip:gfx1100]"]), "A/b [hip:gfx1100]=PASS");
    hip.rlit(&["s :: ./DemoTests/A/b [hip:gfx942]"]).exits(2).says("hip:gfx942");
}

#[needs("googletest")]
#[test]
fn the_config_s_conditions_apply_to_its_cases() {
    let dir = googletest("hip", &format!("unsupported = 'arch-gfx1100'\n{HIP}"), "A.a");
    let answer = FakeHip::new(&dir, &["gfx90a:8G", "gfx1100:8G"]).rlit(&["."]);
    assert_verdicts(&answer, "A/a [hip:gfx1100]=UNSUPPORTED A/a [hip:gfx90a]=PASS");
}

#[needs("googletest")]
#[test]
fn large_cases_need_no_rules_whether_they_fail_or_skip_for_want_of_memory() {
    for action in ["take", "take-or-skip"] {
        let large = |n| format!("L{n}.large {action} 5000; L{n}.small take 1");
        let dir = googletest("hip", HIP, &(0..4).map(large).collect::<Vec<_>>().join(";"));
        let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
        let first = hip.rlit(&[".", "-j4"]);
        assert!(first.exits(0).verdicts().values().all(|code| code.ends_with("PASS")), "{}", first.text());
        take_names(&dir);
        let second = hip.rlit(&[".", "-j4"]);
        assert!(second.verdicts().values().all(|code| code == "PASS"), "{}", second.text());
        assert_eq!(take_names(&dir).len(), 8);
    }
}

#[needs("googletest")]
#[test]
fn a_case_that_passes_for_want_of_memory_is_run_again_to_do_its_work() {
    let cases = Vec::from_iter((0..4).map(|n| format!("L{n}.large take-or-pass 5000")));
    let dir = googletest("hip", HIP, &cases.join(";"));
    dir.write("lit.cfg.toml", dir.read("lit.cfg.toml") + "[[rule]]\ntests = ['*']\nisolate = true\n");
    let answer = FakeHip::new(&dir, &["gfx90a:8G"]).rlit(&[".", "-j4"]);
    answer.exits(0);
    assert!((0..4).all(|n| dir.path(&format!("DemoTests.L{n}.large")).exists()), "{}", answer.text());
}

#[needs("googletest")]
#[test]
fn small_cases_do_not_reserve_for_a_large_one() {
    let config = format!("{HIP}\n[[rule]]\ntests = ['Large.*']\nrequires = 'gpu-mem>=6GiB'");
    let dir = googletest("hip", &config, &format!("Large.a take 1; {}", small_cases(50)));
    FakeHip::new(&dir, &["gfx90a:8G"]).rlit(&[".", "-j2"]).exits(0);
    let starts = take_starts(&dir);
    let large = starts.iter().find(|[name, ..]| name == "Large.a").unwrap();
    assert_eq!(starts.iter().filter(|[_, process, _]| *process == large[1]).count(), 1);
}

#[needs("googletest")]
#[test]
fn a_case_that_is_short_of_memory_excuses_no_other() {
    let dir = googletest("hip", HIP, "A.big take 5000; A.wrong fail; A.ok");
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    let _other = hip.outsider(0, "5G");
    let answer = hip.rlit(&[".", "-j1", "--device-wait", "1"]);
    assert_verdicts(answer.exits(1), &"A/big=SKIPPED A/ok=PASS A/wrong=FAIL".replace('=', " [hip:gfx90a]="));
}

#[needs("googletest")]
#[test]
fn eight_shards_split_one_program_evenly_and_lose_nothing() {
    let dir = googletest("hip", HIP, &small_cases(2000));
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    let size = |shard| hip.rlit(&[".", "--shard", &format!("{shard}/8")]).exits(0).verdicts().len();
    let largest = (1..=8).map(size).max().unwrap();
    assert!(largest <= 2000 / 8 * 105 / 100, "{largest}");
    assert_eq!(take_names(&dir), Vec::from_iter((0..2000).map(|n| format!("Small.c{n:04}"))));
}

#[needs("googletest")]
#[test]
fn the_matrix_sends_each_shard_to_a_runner_with_the_card() {
    let config = "[backends.hip]\narchs = ['gfx90a']\nrunners = { gfx90a = ['mi250'] }";
    let dir = googletest("hip", config, &small_cases(40));
    let answer = FakeHip::new(&dir, &[]).rlit(&[".", "--emit-matrix", "github", "--shards", "4"]);
    let matrix: serde_json::Value = serde_json::from_str(&answer.exits(0).stdout).unwrap();
    let on_card = matrix["include"].as_array().unwrap().iter().filter(|job| job.to_string().contains("mi250"));
    assert_eq!(on_card.count(), 4, "{matrix}");
}
