//! `--backend`, `--device`, `--arch` and which files a backend takes.

use super::{cards_used, names};
use crate::support::fake_hip::FakeHip;
use crate::support::{Answer, Dir};

const CARDS: [&str; 2] = ["gfx90a:8G", "gfx1100:8G"];

fn suite() -> Dir {
    let dir = Dir::suite("[backends.hip]\n[backends.host]");
    dir.write("a.test", "RUN: %{run} true\n");
    dir
}

#[test]
fn each_selection_gives_its_targets() {
    let dir = suite();
    let hip = FakeHip::new(&dir, &CARDS);
    for (flags, targets) in [
        ("--backend hip", "hip:gfx1100 hip:gfx90a"),
        ("--backend host", "host"),
        ("--device hip:gpu,host", "hip:gfx1100 hip:gfx90a host"),
        ("--device hip:1", "hip:gfx1100"),
        ("--device hip:gfx90a", "hip:gfx90a"),
        ("--device *:gpu,!hip:0", "hip:gfx1100"),
        ("--device *:cpu", "host"),
        ("--device !hip", "host"),
        ("--device !hip:gpu", "hip:none host"),
        ("--device none", "hip:none host"),
        ("--device hip:1 --each-device", "hip:1"),
        ("--backend hip --arch gfx90a,gfx942", "hip:gfx90a hip:gfx942"),
    ] {
        let answer = Answer::of(hip.command(&["."]).args(flags.split(' ')));
        assert_eq!(names(answer.exits(0)).replace("a.test ", "").replace(['[', ']'], ""), targets, "{flags}");
    }
}

#[test]
fn a_selection_of_nothing_is_an_error_that_lists_what_exists() {
    let dir = suite();
    let hip = FakeHip::new(&dir, &CARDS);
    hip.rlit(&["--device", "hip:7", "."]).exits(2).says("hip:0 (gpu, gfx90a").says("hip:1 (gpu, gfx1100");
    hip.rlit(&["--device", "cuda", "."]).exits(2).says("hip:0 (gpu, gfx90a");
    hip.rlit(&["--device", "hpi:0", "."]).exits(2).says("did you mean 'hip'");
    hip.rlit(&["--device", "hip:", "."]).exits(2).says("BACKEND[:gpu|cpu|INDEX|ARCH]");
    hip.rlit(&["--backend", "hots", "."]).exits(2).says("did you mean 'host'");
    hip.rlit(&["--backend", "cuda", "."]).exits(2).says("[backends.cuda]");
    hip.rlit(&["--arch", "sm_90", "."]).exits(2).says("no selected backend compiles for 'sm_90'");
}

#[test]
fn a_backend_that_the_filter_asks_for_in_vain_is_not_dropped_in_silence() {
    let dir = suite();
    let answer = FakeHip::new(&dir, &CARDS).rlit(&["--device", "hip:7,host", "."]);
    answer.says("matches no hip device").gives("a.test [hip:none]", "UNSUPPORTED").gives("a.test [host]", "PASS");
}

#[test]
fn device_none_hides_the_cards_from_every_line() {
    for config in ["", "[backends.hip]"] {
        let dir = Dir::suite(config);
        dir.write("a.test", "RUN: not hold 1M 0\n");
        let hip = FakeHip::new(&dir, &CARDS);
        hip.rlit(&["."]).gives("a.test", "FAIL");
        Answer::of(hip.command(&["."]).env("RLIT_DEVICE", "none")).gives("a.test", "PASS");
    }
}

/// `hold` takes memory on every card that it sees.
#[test]
fn a_card_that_the_filter_excludes_is_hidden_from_lines_with_no_run() {
    for (backends, filter, visible, expected) in [
        ("[backends.hip]", "hip:1,host", None, &[1][..]),
        ("[backends.hip]", "!hip:0", None, &[1, 2]),
        ("[backends.hip]", "hip:gfx1100,host", None, &[2]),
        ("[backends.hip]", "hip:0,host", Some("2,1"), &[2]),
        ("[backends.hip]", "hip,host", None, &[0, 1, 2]),
        ("[backends.hip]", "host", None, &[]),
        ("[backends.hip]", "!hip", None, &[]),
        ("[backends.hip]\n[backends.openmp]", "!hip:1", None, &[0, 2]),
        ("[backends.hip]\n[backends.openmp]", "openmp:1,host", None, &[1]),
    ] {
        let dir = Dir::suite(backends);
        dir.write("a.test", "RUN: hold 1M 0 || true\n");
        let hip = FakeHip::new(&dir, &["gfx90a:8G", "gfx90a:8G", "gfx1100:8G"]);
        let mut command = hip.command(&["--device", filter, "."]);
        Answer::of(command.envs(visible.map(|list| ("HIP_VISIBLE_DEVICES", list)))).gives("a.test", "PASS");
        assert_eq!(cards_used(&hip), expected, "{filter}");
    }
}

#[test]
fn run_still_pins_one_card_among_those_that_the_filter_leaves() {
    for card in ["gfx90a:8G", "gfx90a:8G:anonymous"] {
        let dir = Dir::suite("[backends.hip]");
        dir.write("a.test", "RUN: %{run} hold 1M 0\n");
        let hip = FakeHip::new(&dir, &[card; 4]);
        hip.rlit(&["--each-device", "--device=hip:1,hip:3", "."]).exits(0);
        assert_eq!(cards_used(&hip), [1, 3]);
    }
}

#[test]
fn a_program_run_on_the_host_holds_no_lease_and_so_sees_no_card() {
    let dir = Dir::suite("[backends.host]");
    dir.write("a.test", "RUN: %{run} not hold 1M 0\n");
    FakeHip::new(&dir, &CARDS).rlit(&["."]).gives("a.test [host]", "PASS");
}

#[test]
fn hip_and_cuda_sources_go_to_their_own_backends() {
    let backends =
        "[backends.hip]\n[backends.cuda]\n[backends.host]\n[backends.own]\nruntime = 'host'\nsuffixes = ['.cu']";
    let dir = Dir::suite(&format!("extra-suffixes = ['.hip', '.cu']\n{backends}"));
    for name in ["a.hip", "b.cu", "c.test"] {
        dir.write(name, "RUN: echo %{backend}\n");
    }
    let expected = "a.hip [hip:none] b.cu [cuda:none] b.cu [own] c.test [cuda:none] c.test [hip:none] c.test [host]";
    assert_eq!(names(&dir.rlit(&["--device", "none", "."])), expected);
}

#[test]
fn show_devices_prints_the_cards_and_the_backends() {
    let dir = Dir::suite("[backends.hip]\ncompiler = 'no-such-hipcc'\n[backends.host]");
    let answer = FakeHip::new(&dir, &CARDS).rlit(&["--show-devices", "."]);
    answer.exits(0).says("hip:1   gpu   gfx1100  8 GiB   8 GiB  Fake gfx1100");
    answer.says("the compiler 'no-such-hipcc' was not found").says("runs on the CPU");
}
