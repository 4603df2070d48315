//! The flags that take the place of a plain run.

use super::Trial;
use super::bench::Bench;
use super::suites::Format::*;
use crate::support::fake_hip::FakeHip;
use crate::support::{Running, need_lit};
use serde_json::Value;

pub const TRIALS: &[Trial] =
    &[("looking", looking), ("setting-up", setting_up), ("causes", causes), ("jobs", jobs), ("watching", watching)];

fn looking(it: &Bench) {
    let run = it.rlit("--show-tests --show-suites .");
    run.shows("show-tests", run.says(&it.format.path("sigma"))).shows("show-suites", run.says("- 8 tests"));
    it.rules(&[("alpha", "labels = ['big']"), ("gone", "xfail = 'vendor-adm'")]);
    let run = it.rlit("--show-tests --json --rules=r.toml --label=big .");
    let listed: Value = serde_json::from_str(&run.answer.stdout).unwrap_or_default();
    run.shows("json", listed["tests"][0]["path"] == it.format.path("alpha") && listed["tests"][1].is_null());
    let run = it.rlit("--lint --rules=r.toml .");
    run.shows("lint", run.exits(1) && run.says("matches no test") && run.says("'vendor-adm'"));
    let run = it.rlit("--explain --filter=alpha --no-warm .");
    run.shows("explain", run.says(&it.format.path("alpha")) && run.started() == "");
    run.shows("no-warm", run.says("warm: no, because of --no-warm"));
    let run = it.rules(&[("alpha", "warm = false")]).rlit("--explain --filter=alpha --rules=r.toml .");
    // The other formats never have warm tools, and say so.
    let reason = if matches!(it.format, Lines | ShTest | CTest) { "it has warm = false" } else { "" };
    run.shows("rule.warm", run.says(&format!("warm: no, because {reason}")));

    it.dir.write("more.test", "REQUIRES: rare\nRUN: true\n");
    let run = it.rlit("--show-used-features .");
    run.shows_if(it.format.has_run_lines(), "show-used-features", run.answer.stdout == "rare\n");
}

fn setting_up(it: &Bench) {
    let run = it.rlit("--convert .");
    run.shows_if(it.format.has_python_config(), "convert", run.says("name = \"s\""));

    // A tree gives way to a lit config beside it, unless that has another prefix.
    let config = it.format.config_file();
    match it.format {
        CTest => _ = it.dir.write("lit.cfg.toml", "name = 'another'"),
        _ => std::fs::rename(it.dir.path(config), it.dir.path(&config.replace("lit", "own"))).unwrap(),
    }
    let run = it.test("--config-prefix=own --filter=alpha --debug");
    run.shows("config-prefix", run.started() == "alpha");
    run.shows("debug", run.says(if it.format == CTest { "this is alpha" } else { "own.cfg" }));

    // It adds pytest's suite to those of the paths.
    it.dir.write("../more/test_more.py", "def test_more():\n    pass\n");
    let line = "--config-prefix=own --show-tests . --pytest ../more";
    // A Python config finds the lit on `PATH`, and pytest is there too.
    let mut rlit = it.command(None, None, line);
    std::fs::create_dir_all(it.dir.path("../bin")).unwrap();
    std::os::unix::fs::symlink(need_lit(23).with_file_name("lit"), it.dir.path("../bin/lit")).unwrap();
    let run = it.start(line, rlit.env_remove("RLIT_PYTHON"));
    run.shows("pytest", run.says("test_more.py::test_more") && run.says(&it.format.path("alpha")));

    // These read no test.
    let hip = FakeHip::new(&it.dir, &["gfx90a:8G"]);
    let line = "--show-devices --backend=hip";
    let run = it.start(line, &mut it.command(Some(&hip), None, line));
    run.shows("show-devices", run.says("gfx90a"));
    for (row, rest, answer) in [
        ("check-devices", "--device=none", "no device"),
        ("init", "../new --backend=host", "wrote"),
        ("generate", "cmake", "add_rlit_testsuite"),
        ("tool", "count 1", "Expected 1 line"),
        ("help", "", "Usage"),
        ("version", "", "rlit 0"),
    ] {
        let run = it.rlit(&format!("--{row} {rest}"));
        run.shows(row, run.says(answer));
    }
}

fn causes(it: &Bench) {
    // Catch2 has an order of its own, so whichever test is third fails.
    for test in ["alpha", "beta", "delta"] {
        it.does(test, r#"test "$(wc -l < "$here/starts/order")" -lt 3"#);
    }
    let order = it.test("--filter='alpha|beta|delta' -j1").started();
    let [first, second, third] = Vec::from_iter(order.split(' '))[..] else { panic!("{order}") };
    it.does(third, "false");
    std::fs::rename(it.dir.path("out.json"), it.dir.path("red.json")).unwrap();
    let run = it.rlit(&format!("--replay=red.json --only-with=@{second} ."));
    let has_own_results = it.format != LitGoogleTest;
    run.shows_if(has_own_results, "replay only-with", run.exits(1) && run.starts(third) > 0 && run.starts(first) == 0);
    let run = it.rlit("--bisect=red.json .");
    run.shows_if(has_own_results, "bisect", run.exits(1) && run.says("alone"));

    it.dir.script("../bin/own-shell", "#!/bin/sh\nexit \"$STATUS\"\n");
    it.rules(&[("beta", "env = { STATUS = '7' }")]);
    let line = "--shell --filter=beta --rules=r.toml .";
    let run = it.start(line, it.command(None, None, line).env("SHELL", it.dir.path("../bin/own-shell")));
    run.shows("shell", run.exits(7));
}

fn jobs(it: &Bench) {
    let run = it.rlit("--emit-matrix=github --shards=2 --arch=gfx90a,gfx1030 .");
    run.shows(
        "emit-matrix shards",
        run.answer.stdout.matches("\"runner\"").count() == 4 && run.says("hip-gfx1030-2-of-2"),
    );

    // RUN lines get a build once they have a backend.
    if it.format == Lines {
        it.dir.write("lit.cfg.toml", it.dir.read("lit.cfg.toml") + "[backends.hip]").write("a.test", "RUN: %{build}");
    }
    let run = it.rlit("--emit-matrix=gitlab --two-stage --arch=gfx90a .");
    run.shows_if(it.format == Lines, "two-stage", run.says("- build-hip-gfx90a.tar.gz"));

    it.dir
        .script("../bin/sbatch", "#!/bin/sh\necho \"asked for $*\" >&2; false\n")
        .script("../bin/sinfo", "#!/bin/sh\n");
    it.dir.script("../bin/squeue", "#!/bin/sh\n").script("../bin/scancel", "#!/bin/sh\n");
    let run = it.rlit("--slurm --sbatch=--time=30 .");
    run.shows("slurm", run.says("--array=")).shows("sbatch", run.says("--time=30"));
}

fn watching(it: &Bench) {
    it.does("alpha", "true");
    let line = "--watch --filter='alpha|beta' .";
    let run = it.observe(line, || {
        let rlit = Running::start(it.command(None, None, line));
        rlit.wait_for("Watching");
        it.does("alpha", "false");
        rlit.wait_for("FAIL: ");
        rlit.signal("TERM");
        rlit.finish()
    });
    run.shows("watch", run.starts("alpha") >= 2);
}
