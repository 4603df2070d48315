//! Leases, the cards that an entry sees, and resource groups, on the fake runtime.

use super::{configure_with, entry, recent_ctest, tree, wait_for};
use crate::support::fake_hip::FakeHip;
use crate::support::{Answer, Dir, RLIT, project};

/// Writes the entry's resource variables, and the cards that it sees, to the file `name`.
fn noting(name: &str, properties: &str) -> String {
    let script = format!("(env | grep ^CTEST_RESOURCE | sort | cut -c22-; hold 1M 0 | cut -d' ' -f4-) | xargs >{name}");
    entry(name, &script, properties)
}

fn spec(resources: &str) -> String {
    format!(r#"{{"version": {{"major": 1, "minor": 0}}, "local": [{{{resources}}}]}}"#)
}

#[needs("ctest")]
#[test]
fn entries_that_declare_nothing_are_spread_and_their_memory_is_learned() {
    let text: String = (0..4).map(|number| entry(&format!("t{number}"), "HOLD_ON=0 hold 6G measured", "")).collect();
    let dir = tree(&text);
    let hip = FakeHip::new(&dir, &["gfx90a:8G", "gfx90a:8G"]);
    hip.rlit(&["-j4", "-v", "."]).exits(0);
    let first_run = hip.allocations().len();
    let answer = hip.rlit(&["-j4", "."]);
    assert_eq!(Vec::from_iter(answer.verdicts().into_values()), ["PASS"; 4], "{}", answer.text());
    let second_run = &hip.allocations()[first_run..];
    assert!(second_run.len() == 4 && second_run.iter().all(|allocation| allocation.fitted));
}

#[needs("ctest")]
#[test]
fn with_no_spec_file_groups_get_the_real_numbers_of_their_cards() {
    let text = [
        noting("plain", ""),
        noting("one", "RESOURCE_GROUPS gpus:50"),
        noting("three", "RESOURCE_GROUPS \"2,gpus:1;gpus:7\""),
        noting("other", "RESOURCE_GROUPS gpus:1,chips:1"),
    ];
    let dir = tree(&text.concat());
    let hip = FakeHip::new(&dir, &["gfx90a:8G"; 3]);
    hip.rlit(&["-v", "-j1", "--device", "hip:1,hip:2", "."]).exits(0);
    assert_eq!([dir.read("plain"), dir.read("other")], ["card 1 card 2\n"; 2]);
    assert_eq!(dir.read("one"), "0=gpus 0_GPUS=id:1,slots:50 COUNT=1 card 0 card 1 card 2\n");
    let three = "0=gpus 0_GPUS=id:2,slots:1 1=gpus 1_GPUS=id:2,slots:1 2=gpus 2_GPUS=id:1,slots:7 COUNT=3 card 0";
    assert!(dir.read("three").starts_with(three), "{}", dir.read("three"));
}

#[needs("ctest")]
#[test]
fn an_entry_sees_every_allowed_card_with_its_own_first() {
    let two = entry("two", "test $(hold 1M 0 | wc -l) -ge 2 || exit 77; false", "SKIP_RETURN_CODE 77");
    let hides = entry("hides", "! CUDA_VISIBLE_DEVICES=-1 hold 1M 0", "");
    let dir = tree(&[two, hides, noting("order", "")].concat());
    let hip = FakeHip::new(&dir, &["gfx90a:8G"; 4]);
    hip.rlit(&["-j1", "."]).exits(1).gives("two", "FAIL").gives("hides", "PASS");
    assert_eq!(dir.read("order"), "card 0 card 1 card 2 card 3\n");

    let _outsiders = [0, 3].map(|card| hip.outsider(card, "8G"));
    dir.write("CTestTestfile.cmake", entry("light", "HOLD_ON=0,1 hold 0 0 | cut -d' ' -f4- | xargs >order", ""));
    for (variable, list, args, order) in [
        ("UNUSED", "", &["."][..], "card 1 card 0\n"),
        ("HIP_VISIBLE_DEVICES", "3,2", &["."], "card 2 card 3\n"),
        ("CUDA_VISIBLE_DEVICES", "3,0,2", &["--device=!hip:0", "."], "card 2 card 0\n"),
        ("ROCR_VISIBLE_DEVICES", "0,2", &["--device=hip:1", "."], "card 2\n"),
    ] {
        Answer::of(hip.command(args).env(variable, list)).exits(0);
        assert_eq!(dir.read("order"), order, "{variable}");
    }
}

#[needs("ctest")]
#[test]
fn each_device_gives_a_result_from_each_card() {
    let text = entry("first", "HOLD_ON=0 hold 1M 0 | grep 'card 0'", "")
        + &entry("own", "hold 1M 0", "ENVIRONMENT HIP_VISIBLE_DEVICES=1")
        + &entry("group", "echo $CTEST_RESOURCE_GROUP_0_GPUS | grep id:0", "RESOURCE_GROUPS gpus:1");
    let dir = tree(&text);
    let answer = FakeHip::new(&dir, &["gfx90a:8G"; 2]).rlit(&["--each-device", "-j1", "."]);
    answer.gives("first [hip:0]", "PASS").gives("first [hip:1]", "FAIL");
    answer.gives("own [hip:0]", "UNSUPPORTED").gives("own [hip:1]", "PASS");
    answer.gives("group [hip:0]", "PASS").gives("group [hip:1]", "FAIL");
}

#[needs("ctest")]
#[test]
fn a_launcher_that_copies_its_id_into_a_list_lands_on_the_leased_card() {
    // Neither entry ends until both have begun, so that they are leased different cards.
    let launcher = |name: &str| {
        let id = "id=${CTEST_RESOURCE_GROUP_0_GPUS#id:}; export $LIST=${id%,*}";
        let script = format!("{id}; hold 1M 0 | cut -d' ' -f5 >{name}; {}; {}", wait_for("a"), wait_for("b"));
        entry(name, &script, "RESOURCE_GROUPS gpus:1")
    };
    let dir = tree(&(launcher("a") + &launcher("b")));
    dir.write("all.json", spec(r#""gpus": [{"id": "0"}, {"id": "1"}, {"id": "2"}, {"id": "3"}]"#));
    dir.write("listed.json", spec(r#""gpus": [{"id": "2"}, {"id": "3"}]"#));
    let hip = FakeHip::new(&dir, &["gfx90a:8G"; 4]);
    let (hip_list, cuda_list) = ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES");
    for (args, callers, launchers, cards) in [
        (&[][..], None, cuda_list, [0, 1]),
        (&["--device=hip:2,hip:3"], None, cuda_list, [2, 3]),
        (&["--device=hip:1,hip:3", "--resource-spec-file=all.json"], None, hip_list, [1, 3]),
        (&[], Some(hip_list), cuda_list, [2, 3]),
        (&[], Some("ROCR_VISIBLE_DEVICES"), hip_list, [2, 3]),
        (&["--resource-spec-file=listed.json"], Some(cuda_list), cuda_list, [2, 3]),
    ] {
        let mut command = hip.command(args);
        command.args(["-j2", "-v", "."]).env("LIST", launchers).envs(callers.map(|name| (name, "2,3")));
        Answer::of(&mut command).exits(0);
        let mut found = ["a", "b"].map(|name| dir.read(name).trim().parse::<u32>().unwrap());
        found.sort();
        assert_eq!(found, cards, "{args:?} {callers:?}");
        ["a", "b"].into_iter().for_each(|name| std::fs::remove_file(dir.path(name)).unwrap());
    }
    let answer = hip.rlit(&["-v", "--device=hip:0", "--resource-spec-file=listed.json", "."]);
    answer.exits(1).gives("a", "UNRESOLVED").says("on the cards that --device leaves");
}

#[needs("ctest")]
#[test]
fn an_entry_that_uses_a_second_card_crowds_others_once_and_then_reserves_there() {
    // In the first run, `late` allocates only once `early` holds its memory, and `early` waits for it to have tried.
    let early = |on| format!("HOLD_ON={on} hold 6G @tried >held && HOLD_ON={on} hold 6G measured");
    let late = |on| {
        format!(
            "until [ -e tried -o -s held ]; do sleep 0.02; done; HOLD_ON={on} hold 6G measured; s=$?; HOLD_ON=none hold 0 measured; >tried; exit $s"
        )
    };
    for (early_on, late_on) in [("0,1", "0"), ("0", "0,1")] {
        let text = entry("early", &early(early_on), "") + &entry("late", &late(late_on), "");
        let dir = tree(&text);
        let hip = FakeHip::new(&dir, &["gfx90a:8G"; 2]);
        hip.rlit(&["-j2", "-v", "."]).exits(0).gives("early", "PASS").gives("late", "FLAKYPASS");
        let first_run = hip.allocations().len();
        hip.rlit(&["-j2", "-v", "."]).gives("early", "PASS").gives("late", "PASS");
        assert!(hip.allocations()[first_run..].iter().all(|allocation| allocation.fitted));
    }
}

#[needs("ctest")]
#[test]
fn a_peak_on_one_card_is_no_reason_to_skip_an_entry_that_takes_little_of_another() {
    let dir = tree(&entry("t", "HOLD_ON=1 hold 1M measured & HOLD_ON=0 hold 6G measured && wait $!", ""));
    let hip = FakeHip::new(&dir, &["gfx90a:8G"; 2]);
    hip.rlit(&["."]).exits(0);
    assert_eq!(dir.json(".rlit_history.json")["tests"]["ctest :: t [hip:gfx90a]"]["cards"][0], 2);
    let _outsider = hip.outsider(1, "4G");
    hip.rlit(&["--device-wait=0", "."]).gives("t", "PASS");
}

#[needs("ctest")]
#[test]
fn rules_see_the_features_of_the_card() {
    let names = ["arch", "others", "wrong", "unsupported", "xfail"];
    let dir = tree(&names.map(|name| entry(name, &format!("test {name} != xfail"), "")).concat());
    let rules = [
        "requires = 'arch-gfx90a'",
        "requires = 'hip && gpu && vendor-amd && {{arch-gfx9.*}} && !cuda'",
        "requires = 'arch-gfx1100'",
        "unsupported = 'vendor-amd'",
        "xfail = 'arch-gfx90a'",
    ];
    let text = names.iter().zip(rules).map(|(name, rule)| format!("[[rule]]\ntests = ['{name}']\n{rule}\n"));
    dir.write("rules.toml", text.collect::<String>());
    for (cards, codes) in [
        (&["gfx90a:8G"][..], ["PASS", "PASS", "UNSUPPORTED", "UNSUPPORTED", "XFAIL"]),
        (&[], ["UNSUPPORTED", "UNSUPPORTED", "UNSUPPORTED", "PASS", "FAIL"]),
    ] {
        let answer = FakeHip::new(&dir, cards).rlit(&["--rules=rules.toml", "."]);
        names.iter().zip(codes).for_each(|(name, code)| _ = answer.gives(name, code));
    }
}

#[needs("ctest")]
#[test]
fn a_spec_file_chooses_the_cards_and_limits_the_slots() {
    let alone =
        |number| entry(&format!("t{number}"), "mkdir busy && sleep 0.05 && rmdir busy", "RESOURCE_GROUPS gpus:3");
    let text = noting("both", "RESOURCE_GROUPS gpus:2,chips:1") + &entry("large", "true", "RESOURCE_GROUPS gpus:5");
    let dir = tree(&(text + &(0..4).map(alone).collect::<String>()));
    // Six slots in all, so only the count for each card keeps two of the entries apart.
    dir.write(
        "spec.json",
        spec(r#""gpus": [{"id": "0"}, {"id": "1", "slots": 4}, {"id": "2"}], "chips": [{"id": "x"}]"#),
    );
    let hip = FakeHip::new(&dir, &["gfx90a:8G", "gfx90a:8G", "gfx90a:8G"]);
    let answer = hip.rlit(&["-v", "-j4", "--resource-spec-file", "spec.json", "."]);
    answer.gives("large", "UNRESOLVED").says("it asks for [5] slots of gpus").never_says("FAIL:");
    assert_eq!(
        dir.read("both"),
        "0=chips,gpus 0_CHIPS=id:x,slots:1 0_GPUS=id:1,slots:2 COUNT=1 card 0 card 1 card 2\n"
    );

    dir.write("spec.json", spec(r#""gpus": [{"id": "GPU-1"}]"#));
    hip.rlit(&["--resource-spec-file", "spec.json", "."]).exits(2).says("spec.json").says("'GPU-1'");
}

#[needs("ctest")]
#[test]
fn an_entry_that_names_cards_by_itself_sees_those() {
    let text = noting("own", "ENVIRONMENT HIP_VISIBLE_DEVICES=1") + &noting("named", "RESOURCE_GROUPS gpus:1");
    let dir = tree(&format!("set(CTEST_RESOURCE_SPEC_FILE spec.json)\n{text}"));
    dir.write("spec.json", spec(r#""gpus": [{"id": "left"}]"#));
    FakeHip::new(&dir, &["gfx90a:8G", "gfx90a:8G"]).rlit(&["-v", "."]).exits(0);
    assert_eq!(dir.read("own"), "COUNT=0 card 1\n");
    assert_eq!(dir.read("named"), "0=gpus 0_GPUS=id:left,slots:1 COUNT=1 card 0 card 1\n");
}

#[needs("ctest-4")]
#[test]
fn a_generated_spec_file_is_read_once_its_entry_has_seen_every_card() {
    let ctest = recent_ctest();
    let dir = Dir::new();
    let generates = format!("FIXTURES_SETUP spec GENERATED_RESOURCE_SPEC_FILE {}", dir.path("made.json").display());
    let text = [
        entry("count", "hold 1M 0 | grep -c card >cards; cp spec.json made.json", &generates),
        noting("small", "FIXTURES_REQUIRED spec RESOURCE_GROUPS gpus:100"),
        noting("large", "FIXTURES_REQUIRED spec RESOURCE_GROUPS gpus:101"),
    ];
    configure_with(dir.write("CTestTestfile.cmake", text.concat()), &ctest);
    dir.write("spec.json", spec(r#""gpus": [{"id": "0", "slots": 100}, {"id": "1", "slots": 100}]"#));
    let hip = FakeHip::new(&dir, &["gfx90a:8G", "gfx90a:8G"]);
    hip.rlit(&["."]).gives("small", "PASS").gives("large", "UNRESOLVED");
    assert_eq!(dir.read("cards"), "2\n");
    assert!(dir.read("small").ends_with(",slots:100 COUNT=1 card 0 card 1\n"));
    hip.rlit(&["--resource-spec-file", "spec.json", "."]).exits(2).says("generates the resource spec file");
    dir.write("spec.json", "{");
    hip.rlit(&["-v", "."]).gives("count", "FAIL").says("made.json").gives("small", "UNRESOLVED");
}

#[needs("ctest")]
#[test]
fn words_about_memory_earn_no_rerun_on_a_card_that_was_not_shared() {
    let text = entry("talks", "echo run >>runs; echo out of memory", "")
        + &entry("fails", "echo run >>runs; false # out of memory", "");
    let dir = tree(&text);
    FakeHip::new(&dir, &["gfx90a:8G"]).rlit(&["-j1", "."]).gives("talks", "PASS").gives("fails", "FAIL");
    assert_eq!(dir.read("runs"), "run\nrun\n");
}

#[needs("ctest")]
#[test]
fn a_failure_that_was_expected_does_not_pass_on_a_lost_card() {
    let dir = tree("");
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    dir.write(
        "CTestTestfile.cmake",
        entry("t", &format!("touch {}; hold 1M 0", hip.file("dead-0").display()), "WILL_FAIL ON"),
    );
    hip.rlit(&["."]).exits(1).never_says("PASS:");
}

#[needs("ctest")]
#[test]
fn an_entry_that_is_an_rlit_suite_leases_cards_by_itself() {
    let dir = tree(&format!("add_test(suite [[{RLIT}]] -v inner)"));
    dir.write("inner/lit.cfg.toml", "name = 'inner'\nsuffixes = ['.test']\n[backends.hip]\n");
    dir.write("inner/two.test", "REQUIRES: gpu-count>=2\nRUN: %{run} hold 1M 0\n");
    let hip = FakeHip::new(&dir, &["gfx90a:8G", "gfx90a:8G"]);
    hip.rlit(&["-v", "."]).exits(0).gives("suite", "PASS");
    assert_eq!(hip.allocations().len(), 2);
}

#[needs("cmake", "mpiexec")]
#[test]
fn the_mpi_example_gives_each_rank_a_card() {
    let dir = Dir::new();
    super::build(&dir, &project("examples/mpi"), &[]);
    dir.rlit(&["-a", "build"]).exits(0).says("rank 1 of 2 has no card");
    let hip = FakeHip::new(&dir, &["gfx90a:8G", "gfx90a:8G", "gfx90a:8G"]);
    let answer = hip.rlit(&["-a", "build/ring_2"]);
    answer.exits(0).says("rank 0 of 2 uses device 0").says("rank 1 of 2 uses device 1");
    hip.rlit(&["-a", "build/ring_4"]).exits(0).says("rank 2 of 4 uses device 2").says("rank 3 of 4 uses device 0");

    dir.write("plain/CTestTestfile.cmake", "add_test(ranks mpiexec -n 2 true)");
    hip.rlit(&["--explain", "plain"]).says("lease: 2 devices");
}

#[needs("ctest")]
#[test]
fn a_server_that_an_entry_leaves_on_the_card_keeps_no_later_entry_waiting() {
    let server = "hold 8000M @never >held 2>&1 & until [ -s held ]; do sleep 0.02; done";
    let text = entry("server", server, "")
        + &entry("client", "HOLD_ON=none hold 0 measured", "")
        + &entry("last", "hold 1M 0", "");
    let dir = tree(&text);
    let answer = FakeHip::new(&dir, &["gfx90a:8G"]).rlit(&["-j1", "--device-wait=0", "."]);
    answer.exits(0).gives("client", "PASS").gives("last", "PASS");
}

#[needs("ctest")]
#[test]
fn a_rule_can_ask_for_a_card_that_the_tree_would_leave_out() {
    let dir = tree(&(noting("small", "") + &noting("plain", "")));
    dir.write("rules.toml", "[[rule]]\ntests = ['small']\nrequires = 'arch-gfx90a'");
    FakeHip::new(&dir, &["gfx1100:24G", "gfx90a:8G"]).rlit(&["--rules=rules.toml", "."]).gives("small", "PASS");
    assert_eq!([dir.read("small"), dir.read("plain")], ["card 1 card 0\n", "card 0 card 1\n"]);
}
