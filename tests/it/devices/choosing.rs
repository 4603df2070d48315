//! Cards that a config chooses, and cards whose numbers differ between the layers of a runtime.

use super::cards_used;
use crate::support::fake_hip::FakeHip;
use crate::support::{Answer, CONFIG, Dir};

#[test]
fn a_test_runs_on_the_card_that_its_config_or_rule_names() {
    for backends in ["", "[backends.hip]"] {
        for setting in
            ["[env]\nHIP_VISIBLE_DEVICES = '1'", "[[rule]]\ntests = ['*']\nenv = { ROCR_VISIBLE_DEVICES = '1' }"]
        {
            let dir = Dir::suite(&format!("{setting}\n{backends}"));
            let run = if backends.is_empty() { "" } else { "%{run}" };
            dir.write("a.test", format!("REQUIRES: gpu-mem>=4G\nRUN: {run} hold 4G 0\n"));
            let hip = FakeHip::new(&dir, &["gfx90a:8G"; 3]);
            hip.rlit(&["."]).exits(0).says("PASS:");
            hip.rlit(&["--device=hip:2", "."]).says("UNSUPPORTED:").says("_VISIBLE_DEVICES=1, which");
            assert_eq!(cards_used(&hip), [1], "{setting} {backends}");

            // The lease is for that card too, so the test does not start while another program fills it.
            let _outsider = hip.outsider(1, "7G");
            hip.rlit(&["--device-wait=0", "."]).says("hip:1 has 1 GiB free");
        }
    }
}

#[test]
fn a_card_is_found_when_hip_leaves_out_an_earlier_one() {
    for (card, list) in [("gfx90a:8G", "0,1"), ("gfx90a:8G", "0,1,2"), ("gfx1030:8G:anonymous:bus=", "0,1")] {
        let dir = Dir::suite("[backends.hip]");
        dir.write("a.test", "RUN: %{run} hold 1G 0\n");
        let cards = [3, 4, 5].map(|bus| card.replace("bus=", &format!("bus={bus}")));
        let hip = FakeHip::new(&dir, &cards.each_ref().map(String::as_str));
        hip.set("dead-0", "");
        Answer::of(hip.command(&["-v", "."]).env("ROCR_VISIBLE_DEVICES", list)).exits(0).never_says("lost");
        assert_eq!(cards_used(&hip), [1], "{card}");
    }
}

#[test]
fn a_test_whose_rule_asks_for_an_arch_is_left_to_the_machine_with_the_card() {
    let dir = Dir::suite("[[rule]]\ntests = ['*']\nrequires = 'arch-gfx90a'");
    dir.write("a.test", "RUN: hold 1G 0\n");
    FakeHip::new(&dir, &[]).rlit(&["--mode=build-only", "."]).says("left to --mode run-only");
    FakeHip::new(&dir, &["gfx90a:8G"]).rlit(&["--mode=run-only", "."]).gives("a.test", "PASS");
}

#[test]
fn a_runtime_that_only_the_config_leads_to_is_found() {
    let dir = Dir::new();
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    let env = format!("[env]\nLD_LIBRARY_PATH = '{}'", hip.file("").display());
    dir.write("lit.cfg.toml", format!("{CONFIG}{env}\n[backends.hip]")).write("a.test", "RUN: %{run} hold 1G 0.2\n");
    let answer = Answer::of(hip.command(&["."]).env_remove("LD_LIBRARY_PATH"));
    answer.gives("a.test [hip:gfx90a]", "PASS").never_says("warning");
}

#[needs("libomptarget")]
#[test]
fn openmp_keeps_the_cpu_devices_that_its_config_names_beside_a_gpu() {
    let arch = std::env::consts::ARCH;
    let dir = Dir::suite(&format!("[backends.openmp]\narchs = ['{arch}']"));
    dir.write("a.test", "RUN: %{run} %if cpu %{ not %} hold 1M 0\n");
    let answer = FakeHip::new(&dir, &["gfx90a:8G"]).rlit(&["-v", "."]);
    answer.gives(&format!("a.test [openmp:{arch}]"), "PASS").gives("a.test [openmp:gfx90a]", "PASS");
}
