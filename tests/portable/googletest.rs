//! A real GoogleTest program.
#![cfg(not(feature = "hip-sys"))]

use crate::cards::rlit_on;
use crate::support::{Answer, Dir, built};
use std::env::consts::EXE_SUFFIX;

#[needs("googletest-sources")]
#[test]
fn init_finds_the_program_and_its_runtime_and_each_case_gets_its_verdict() {
    let (dir, program) = (Dir::new(), format!("cases_test{EXE_SUFFIX}"));
    std::fs::copy(built::cases(), dir.path(&program)).unwrap();
    dir.rlit(&["--init"]).exits(0);
    let config = dir.read("lit.cfg.toml");
    assert!(config.contains("[googletest]") && config.contains("[backends.hip]"), "{config}");

    let loader = if cfg!(windows) { "Path" } else { "LD_LIBRARY_PATH" };
    let libraries = toml::Value::from(built::rocm(6).join("bin").display().to_string());
    dir.write("lit.cfg.toml", format!("pass-env = ['FAKE_CARDS']\n{config}[env]\n{loader}.prepend = {libraries}\n"));
    let answer = Answer::of(&mut rlit_on(&dir, 6, "gfx1100:8 gfx1100:8", &["-a", "."]));
    answer.exits(1).says("planted").says("not today");
    let verdicts = [
        ("Ends/Passes", "PASS"),
        ("Ends/Fails", "FAIL"),
        ("Ends/Skips", "SKIPPED"),
        ("Ends/Crashes", "FAIL"),
        ("Ends/Aborts", "FAIL"),
        ("Ends/ExitsEarly", "FAIL"),
        ("Ends/PassesAfterThose", "PASS"),
        ("Card/IsTheOnlyOneInSight", "PASS"),
    ];
    for (case, verdict) in verdicts {
        answer.gives(&format!("./{program}/{case} [hip:gfx1100]"), verdict);
    }
}
