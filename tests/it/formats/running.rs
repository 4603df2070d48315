//! The flags and keys that choose tests, say how they run, and judge them.

use super::Trial;
use super::bench::{Bench, FLAKY, HANG};
use super::suites::Format::*;
use super::suites::TESTS;
use crate::cause::wrappers::STAND_IN;
use crate::support::fake_hip::FakeHip;
use serde_json::json;

pub const TRIALS: &[Trial] = &[
    ("choosing", choosing),
    ("expectations", expectations),
    ("limits", limits),
    ("company", company),
    ("stopping", stopping),
    ("shards", shards),
    ("cards", cards),
    ("cache", cache),
    ("wrappers", wrappers),
    ("arguments", arguments),
];

fn choosing(it: &Bench) {
    it.rules(&[
        ("a", "except = ['*omega*']; labels = ['keep']"),
        ("kappa", "labels = ['big']"),
        ("beta", "env = { OF_RULE = 'yes' }"),
    ]);
    it.dir.script(
        "../python",
        &format!("#!/bin/sh\ntouch \"$0.used\"; exec '{}' \"$@\"\n", it.format.python().display()),
    );
    let run = it.test(
        "--rules=r.toml --filter='^(?!.*sigma)(?=.* :: )' --filter-out=alpha --label=keep --label-out=big --path=/more \
         --python=../python --per-test-coverage --no-gtest-sharding --gtest-sharding --skip-test-time-recording --incremental \
         --env=OF_FLAG=yes --live",
    );
    let is_left_out = |test| run.starts(test) == 0 && run.starts("beta") == 1;
    run.shows("filter", is_left_out("sigma")).shows("filter-out", is_left_out("alpha"));
    run.shows("rules label rule.tests rule.except rule.labels", is_left_out("omega"))
        .shows("label-out", is_left_out("kappa"));
    run.shows("rule.env", (run.had("beta", "OF_RULE"), run.had("delta", "OF_RULE")) == (Some("yes"), None));
    run.shows("env", run.had("delta", "OF_FLAG") == Some("yes")).shows("live", run.says("this is beta"));
    run.shows("path", run.had("beta", "PATH").is_some_and(|path| path.starts_with("/more:")));
    run.shows_if(
        it.format.has_python_config() || it.format == Pytest,
        "python",
        it.dir.path("../python.used").exists(),
    );
    run.shows_if(it.format.has_run_lines(), "per-test-coverage", run.had("beta", "LLVM_PROFILE_FILE").is_some());
    run.shows_if(it.format.has_programs(), "gtest-sharding", run.says(&it.format.path("beta")));
    run.shows("skip-test-time-recording", !it.dir.path(".lit_test_times.txt").exists());
    run.shows("incremental", run.says("--incremental is deprecated"));

    it.rules(&[("alpha", "xfail = true")]).does("alpha", "false");
    // A `count` that is not LLVM's is replaced only on request.
    it.dir
        .script("../bin/count", "#!/bin/sh\nfalse\n")
        .write("beta.test", "RUN: echo | count 1\nRUN: sh %S/act.sh beta\n");
    let run = it.test("--rules=r.toml --max-tests=2 --exclude-xfail --order=lexical --builtin-tools=always");
    run.shows_if(it.format.has_run_lines(), "builtin-tools", run.gives("beta", "PASS"));
    run.shows("max-tests", run.starts("beta") == 1 && run.starts("delta") == 0);
    run.shows_if(it.format != LitGoogleTest, "exclude-xfail", run.starts("alpha") == 0);
    assert!(it.dir.path(".lit_test_times.txt").exists());
}

fn expectations(it: &Bench) {
    it.does("alpha", "false").does("omega", FLAKY).does("sigma", "false").rules(&[
        ("beta", "xfail = true"),
        ("gamma", "unsupported = true"),
        ("iota", "unsupported = true; reason = 'bug 4711'"),
        ("kappa", "requires = 'absent'"),
        ("omega", "retries = 1"),
        ("sigma", "xfail = true"),
    ]);
    let run = it.test(
        "--rules=r.toml --xfail=@alpha --xfail-not=@beta --unsupported=@delta --unsupported-not=@gamma --param=word=given",
    );
    run.shows("xfail", run.gives("alpha", "XFAIL")).shows("xfail-not", run.gives("beta", "PASS") && run.exits(0));
    run.shows_if(it.format != LitGoogleTest, "unsupported", run.gives("delta", "UNSUPPORTED"));
    run.shows("unsupported-not", run.gives("gamma", "PASS"))
        .shows("rule.unsupported", run.gives("iota", "UNSUPPORTED"));
    run.shows("rule.reason", run.says("bug 4711")).shows("rule.requires", run.gives("kappa", "UNSUPPORTED"));
    run.shows("rule.retries", run.starts("omega") == 2).shows("rule.xfail", run.gives("sigma", "XFAIL"));
    match it.format {
        CTest => _ = it.test("--param=word=given").refuses("param"),
        _ => _ = run.shows("param", run.had("beta", "WORD") == Some("given")),
    }

    it.rules(&[
        ("alpha", "xfail = true; fails-with = 'is alpha'"),
        ("sigma", "xfail = true; fails-with = 'rounding'; quarantine = true"),
    ]);
    let run = it.test("--rules=r.toml --filter='alpha|sigma'");
    run.shows("rule.fails-with", run.gives("alpha", "XFAIL") && run.gives("sigma", "FAIL"));
    run.shows("rule.quarantine", run.exits(0));
}

fn arguments(it: &Bench) {
    // RUN lines say which command is the program only with `%{run}`.
    if it.format == Lines {
        it.dir.write("lit.cfg.toml", it.dir.read("lit.cfg.toml") + "[backends.host]");
        it.dir.write("alpha.test", "RUN: %{run} sh %S/act.sh alpha\n");
    }
    let run = it.test("--filter=alpha --test-arg=--invisibles");
    let is_given = run.had("alpha", "arguments").is_some_and(|arguments| arguments.contains("--invisibles"));
    run.shows_if(!matches!(it.format, ShTest | PythonWorker), "test-arg", is_given);
}

fn limits(it: &Bench) {
    it.does("alpha", HANG).does("beta", FLAKY).rules(&[("", "except = ['*alpha*']; timeout = 0")]);
    let run = it.test("--rules=r.toml --filter='alpha|beta' --timeout=1 --retries=1 --ignore-fail");
    run.shows("timeout", run.gives("alpha", "TIMEOUT")).shows("retries", run.starts("beta") == 2);
    run.shows("ignore-fail", run.exits(0));

    it.does("delta", FLAKY).does("gamma", FLAKY).rules(&[("alpha", "timeout = 1"), ("gamma", "retries = 1")]);
    let run =
        it.test("--rules=r.toml --filter='alpha|delta|gamma' --max-retries-per-test=1 --fail-on-flaky --min-run=4");
    run.shows("rule.timeout", run.gives("alpha", "TIMEOUT")).shows("min-run", run.says("--min-run asks for 4"));
    run.shows_if(it.format != LitGoogleTest, "max-retries-per-test", run.gives("delta", "FLAKYPASS"));
    run.shows("fail-on-flaky", run.says("--fail-on-flaky is given"));
}

fn company(it: &Bench) {
    // Neither can end unless both are under way.
    let meet = |other: &str| format!("until grep -q {other} \"$here/starts/order\"; do sleep 0.05; done");
    it.does("alpha", &meet("beta")).does("beta", &meet("alpha")).rules(&[
        ("", "isolate = true"),
        ("delta", "lock = 'one'"),
        ("gamma", "lock = 'one'"),
    ]);
    ["delta", "gamma"]
        .iter()
        .for_each(|test| _ = it.does(test, r#"mkdir "$here/busy" && sleep 0.3 && rmdir "$here/busy""#));
    let run = it.test("--rules=r.toml --threads=4 --filter='alpha|beta|delta|gamma' --timeout=60");
    run.shows("threads", run.gives("alpha", "PASS") && run.gives("beta", "PASS"));
    run.shows("rule.lock", run.gives("delta", "PASS") && run.gives("gamma", "PASS"));
    let run = it.test("--rules=r.toml --order=random --seed=7 -j1 --filter-out=alpha|beta");
    run.shows_if(
        it.format != LitGoogleTest,
        "rule.isolate",
        run.had("delta", "process") != run.had("gamma", "process"),
    );
    run.shows("order", run.exits(0) && run.started() != TESTS[2..].join(" "));
    run.shows("seed", run.results["rlit"]["run"]["seed"] == 7);
}

fn stopping(it: &Bench) {
    // Catch2 has an order of its own, so whichever test is first fails.
    let script = format!(r#"test "$(head -1 "$here/starts/order")" != $name && {HANG}"#);
    TESTS.iter().for_each(|test| _ = it.does(test, &script));
    let run = it.test("--max-failures=1 --max-skipped=0 -j1");
    let first = run.started().split(' ').next().unwrap().to_owned();
    run.shows("max-failures", run.says("Skipped: 7")).shows("max-skipped", run.says("--max-skipped allows 0"));
    let run = it.test("--rerun-failed --stress=3");
    run.shows("rerun-failed stress", run.started() == [&*first; 3].join(" "));
    let run = it.test("--filter-failed --run-under='env WRAPPED=yes'");
    run.shows("filter-failed", run.started() == first).shows("run-under", run.had(&first, "WRAPPED") == Some("yes"));

    // On a terminal, the status of a test that takes seconds is drawn again and again.
    it.does("beta", HANG);
    let line = "--filter=beta --max-time=2 --min-output-interval=999 --output=out.json .";
    let script = format!("-qec 'stty cols 99 rows 30; \"$RLIT\" {line}' /dev/null");
    let run = it
        .start(line, it.command(None, Some("script"), &script).env("RLIT", crate::support::RLIT).env("TERM", "xterm"));
    run.shows("max-time", run.gives("beta", "SKIPPED"));
    run.shows("min-output-interval", run.answer.stdout.matches("% [").count() == 1);
}

fn shards(it: &Bench) {
    let run = it.test("--num-shards=4 --run-shard=2 --shuffle");
    run.shows("num-shards run-shard", ["beta kappa", "kappa beta"].contains(&&*run.started()));
    run.shows("shuffle", run.results["rlit"]["run"]["seed"].is_u64());

    let time = |test| {
        json!({ "name": format!("{} :: {}", it.format.suite(), it.format.path(test)), "code": "PASS",
        "elapsed": if test == "alpha" { 99 } else { 1 } })
    };
    it.dir.write("times.json", json!({ "tests": TESTS.map(time) }).to_string());
    let run = it.test("--no-execute --shard=1/2 --timings=times.json --matrix-job=a --matrix-jobs=a,b --matrix-id=m");
    run.shows("shard timings", run.results_of("").len() == 1)
        .shows("no-execute", run.gives("alpha", "PASS") && run.started() == "");
    run.shows("matrix-job matrix-jobs", run.results["rlit"]["run"]["job"] == json!(["a", ["a", "b"]]));
    run.shows("matrix-id", run.results["rlit"]["run"]["matrix"] == "m");

    let run = it.test("--matrix-job=a --matrix-route=gpu-count>=2 --allow-empty-runs");
    run.shows("matrix-route", run.started() == "").shows("allow-empty-runs", run.exits(0));

    it.rules(&[("", "requires = 'gpu-mem>=1GiB'")]);
    let run = it.test("--rules=r.toml --mode=build-only --archive=a.tgz");
    run.shows("mode", run.started() == "" && run.says(" --mode ")).shows("archive", it.dir.path("a.tgz").exists());
}

fn cards(it: &Bench) {
    let hip = FakeHip::new(&it.dir, &["gfx90a:16G", "gfx1030:8G", "gfx90a:16G"]);
    it.does("alpha", "HOLD_ON=0 hold 1M 0").rules(&[("beta", "requires = 'gpu-mem>=7GiB'")]);
    let _outsider = hip.outsider(1, "2G");
    let cards_since =
        |count: usize| Vec::from_iter(hip.allocations()[count..].iter().map(|allocation| allocation.card));
    let run = it.test_on(&hip, "--rules=r.toml --filter='alpha|beta' --arch=gfx1030 --device-wait=0.25");
    run.shows("arch", cards_since(1) == [1] && run.result("alpha")["target"] == "hip:gfx1030");
    run.shows(
        "device-wait",
        run.result("beta")["waited_in_vain"] == true && run.results["elapsed"].as_f64() < Some(60.0),
    );

    let count = hip.allocations().len();
    let run = it.test_on(&hip, "--filter=alpha --each-device --device=hip:0,hip:2 -j1");
    run.shows("each-device device", [[0, 2], [2, 0]].iter().any(|cards| cards_since(count) == cards));
    let run = it.test_on(&hip, "--backend=cuda --require-device");
    run.shows("backend require-device", run.exits(1) && run.says("no device for\n  cuda"));
}

fn cache(it: &Bench) {
    // A test that takes notes changes what it reads.
    it.dir.write("act.sh", "true");
    it.rules(&[("", "isolate = true"), ("beta", "cache = false")]);
    let flags = "--rules=r.toml --filter='alpha|beta' --cache=../kept";
    let entries =
        || walkdir::WalkDir::new(it.dir.path("../kept")).into_iter().flatten().filter(|it| it.path().is_file()).count();
    it.test(flags);
    let before = entries();
    let run = it.test(&format!("{flags} --cache-size=1B --filter='alpha|beta|delta'"));
    run.shows_if(it.format != Pytest, "cache", run.result("alpha")["cached"] == true);
    run.shows("rule.cache", run.gives("beta", "PASS") && run.result("beta")["cached"].is_null());
    run.shows_if(it.format != Pytest, "cache-size", entries() < before);
}

fn wrappers(it: &Bench) {
    it.dir.script("../bin/compute-sanitizer", STAND_IN);
    let run = it.test("--filter=alpha --sanitize=memcheck");
    run.shows("sanitize", run.exits(0) && run.had("alpha", "FINDINGS").is_some());

    if it.format.has_run_lines() {
        it.dir
            .write("iota.expected", "old\n")
            .write("iota.test", "RUN: echo new > %t\nRUN: diff %t %S/iota.expected\n");
    }
    let run = it.test("--filter='gamma|iota' --update-tests --no-gtest-sharding -j2");
    run.shows_if(it.format.has_run_lines(), "update-tests", it.holds("iota.expected", "new"));
    let is_whole =
        !run.says("/0/1") && (it.format == LitGoogleTest || run.had("gamma", "process") == run.had("iota", "process"));
    run.shows_if(it.format.has_programs(), "no-gtest-sharding", run.exits(0) && is_whole);

    let valgrind =
        "#!/bin/sh\nwhile case $1 in -*) true;; *) false;; esac; do VG=\"$VG $1\"; shift; done\nVG=$VG exec \"$@\"\n";
    it.dir.script("../bin/valgrind", valgrind);
    let config = it.dir.read(it.format.config_file());
    match it.format {
        Lines => _ = it.dir.write("lit.cfg.toml", format!("shell = 'external'\n{config}")),
        ShTest | PythonWorker => {
            _ = it.dir.write("lit.cfg.py", format!("{config}config.test_format.execute_external = True\n"))
        }
        _ => {}
    }
    let run = it.test("--filter=alpha --vg --vg-leak --vg-arg=--mine");
    run.shows(
        "vg vg-leak vg-arg",
        run.had("alpha", "VG").is_some_and(|flags| flags.ends_with("--leak-check=full --mine")),
    );
}
