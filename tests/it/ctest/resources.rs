//! Leases, pinning and resource groups, on the fake runtime.

use super::{configure_with, entry, recent_ctest, tree};
use crate::support::fake_hip::FakeHip;
use crate::support::{Dir, RLIT, need, project};

/// Writes the entry's resource variables, and the cards that it sees, to the file `name`.
fn noting(name: &str, properties: &str) -> String {
    let script = format!("(env | grep ^CTEST_RESOURCE | sort | cut -c22-; hold 1M 0 | cut -d' ' -f4-) | xargs >{name}");
    entry(name, &script, properties)
}

fn spec(resources: &str) -> String {
    format!(r#"{{"version": {{"major": 1, "minor": 0}}, "local": [{{{resources}}}]}}"#)
}

#[test]
fn entries_that_declare_nothing_are_pinned_and_their_memory_is_learned() {
    let text: String = (0..4).map(|number| entry(&format!("t{number}"), "hold 6G 0.3", "")).collect();
    let Some(dir) = tree(&text) else { return };
    let hip = FakeHip::new(&dir, &["gfx90a:8G", "gfx90a:8G"]);
    hip.rlit(&["-j4", "-v", "."]).exits(0);
    let first_run = hip.allocations().len();
    let answer = hip.rlit(&["-j4", "."]);
    assert_eq!(Vec::from_iter(answer.verdicts().into_values()), ["PASS"; 4], "{}", answer.text());
    let second_run = &hip.allocations()[first_run..];
    assert!(second_run.len() == 4 && second_run.iter().all(|allocation| allocation.fitted));
}

#[test]
fn groups_get_live_cards_under_the_ids_that_their_pinning_gives() {
    let text = [
        noting("plain", ""),
        noting("one", "RESOURCE_GROUPS gpus:50"),
        noting("three", "RESOURCE_GROUPS \"2,gpus:1;gpus:7\""),
        noting("other", "RESOURCE_GROUPS gpus:1,chips:1"),
    ];
    let Some(dir) = tree(&text.concat()) else { return };
    let hip = FakeHip::new(&dir, &["gfx90a:8G", "gfx90a:8G", "gfx90a:8G"]);
    hip.rlit(&["-v", "--device", "hip:1,hip:2", "."]).exits(0);
    let without_card = |name| dir.read(name).trim_end_matches(['1', '2', '\n']).to_owned();
    assert_eq!(without_card("plain"), "card ");
    assert_eq!(without_card("other"), "card ");
    assert_eq!(without_card("one"), "0=gpus 0_GPUS=id:0,slots:50 COUNT=1 card ");
    let three = "0=gpus 0_GPUS=id:1,slots:1 1=gpus 1_GPUS=id:1,slots:1 2=gpus 2_GPUS=id:0,slots:7 COUNT=3 card ";
    assert!(
        [format!("{three}1 card 2\n"), format!("{three}2 card 1\n")].contains(&dir.read("three")),
        "{}",
        dir.read("three")
    );
}

#[test]
fn a_spec_file_chooses_the_cards_and_limits_the_slots() {
    let alone =
        |number| entry(&format!("t{number}"), "mkdir busy && sleep 0.05 && rmdir busy", "RESOURCE_GROUPS gpus:3");
    let text = noting("both", "RESOURCE_GROUPS gpus:2,chips:1") + &entry("large", "true", "RESOURCE_GROUPS gpus:5");
    let Some(dir) = tree(&(text + &(0..4).map(alone).collect::<String>())) else { return };
    // Six slots in all, so only the count for each card keeps two of the entries apart.
    dir.write(
        "spec.json",
        spec(r#""gpus": [{"id": "0"}, {"id": "1", "slots": 4}, {"id": "2"}], "chips": [{"id": "x"}]"#),
    );
    let hip = FakeHip::new(&dir, &["gfx90a:8G", "gfx90a:8G", "gfx90a:8G"]);
    let answer = hip.rlit(&["-v", "-j4", "--resource-spec-file", "spec.json", "."]);
    answer.gives("large", "UNRESOLVED").says("it asks for [5] slots of gpus").never_says("FAIL:");
    assert_eq!(dir.read("both"), "0=chips,gpus 0_CHIPS=id:x,slots:1 0_GPUS=id:0,slots:2 COUNT=1 card 1\n");

    dir.write("spec.json", spec(r#""gpus": [{"id": "GPU-1"}]"#));
    hip.rlit(&["--resource-spec-file", "spec.json", "."]).exits(2).says("spec.json").says("'GPU-1'");
}

#[test]
fn an_entry_that_names_cards_by_itself_sees_those() {
    let text = noting("own", "ENVIRONMENT HIP_VISIBLE_DEVICES=1") + &noting("named", "RESOURCE_GROUPS gpus:1");
    let Some(dir) = tree(&format!("set(CTEST_RESOURCE_SPEC_FILE spec.json)\n{text}")) else { return };
    dir.write("spec.json", spec(r#""gpus": [{"id": "left"}]"#));
    FakeHip::new(&dir, &["gfx90a:8G", "gfx90a:8G"]).rlit(&["-v", "."]).exits(0);
    assert_eq!(dir.read("own"), "COUNT=0 card 1\n");
    assert_eq!(dir.read("named"), "0=gpus 0_GPUS=id:left,slots:1 COUNT=1 card 0 card 1\n");
}

#[test]
fn a_generated_spec_file_is_read_once_its_entry_has_seen_every_card() {
    let Some(ctest) = recent_ctest() else { return };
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
    assert!(dir.read("small").starts_with("0=gpus 0_GPUS=id:0,slots:100 COUNT=1 card "));
    hip.rlit(&["--resource-spec-file", "spec.json", "."]).exits(2).says("generates the resource spec file");
    dir.write("spec.json", "{");
    hip.rlit(&["-v", "."]).gives("count", "FAIL").says("made.json").gives("small", "UNRESOLVED");
}

#[test]
fn only_a_failed_entry_is_rerun_for_want_of_memory() {
    let text = entry("talks", "echo run >>runs; echo out of memory", "")
        + &entry("fails", "echo run >>runs; false # out of memory", "");
    let Some(dir) = tree(&text) else { return };
    FakeHip::new(&dir, &["gfx90a:8G"]).rlit(&["-j2", "."]).gives("talks", "PASS").gives("fails", "FAIL");
    assert_eq!(dir.read("runs"), "run\nrun\n");
}

#[test]
fn a_failure_that_was_expected_does_not_pass_on_a_lost_card() {
    let Some(dir) = tree("") else { return };
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    dir.write(
        "CTestTestfile.cmake",
        entry("t", &format!("touch {}; hold 1M 0", hip.file("dead-0").display()), "WILL_FAIL ON"),
    );
    hip.rlit(&["."]).exits(1).never_says("PASS:");
}

#[test]
fn an_entry_that_is_an_rlit_suite_leases_cards_by_itself() {
    let Some(dir) = tree(&format!("add_test(suite [[{RLIT}]] -v inner)")) else { return };
    dir.write("inner/lit.cfg.toml", "name = 'inner'\nsuffixes = ['.test']\n[backends.hip]\n");
    dir.write("inner/two.test", "REQUIRES: gpu-count>=2\nRUN: %{run} hold 1M 0\n");
    let hip = FakeHip::new(&dir, &["gfx90a:8G", "gfx90a:8G"]);
    hip.rlit(&["-v", "."]).exits(0).gives("suite", "PASS");
    assert_eq!(hip.allocations().len(), 2);
}

#[test]
fn the_mpi_example_gives_each_rank_a_card() {
    let (Some(_), Some(_)) = (need(&["cmake"]), need(&["mpiexec"])) else { return };
    let dir = Dir::new();
    super::build(&dir, &project("examples/mpi"), &[]);
    dir.rlit(&["-a", "build"]).exits(0).says("rank 1 of 2 has no card");
    let hip = FakeHip::new(&dir, &["gfx90a:8G", "gfx90a:8G", "gfx90a:8G"]);
    let answer = hip.rlit(&["-a", "build/ring_2"]);
    answer.exits(0).says("rank 0 of 2 uses device 0").says("rank 1 of 2 uses device 1");
    hip.rlit(&["-a", "build/ring_4"]).exits(0).says("rank 2 of 4 uses device 2").says("rank 3 of 4 uses device 0");

    dir.write("plain/CTestTestfile.cmake", "add_test(ranks mpiexec -n 2 hold 1M 0)");
    hip.rlit(&["-v", "plain"]).exits(0);
    let cards: std::collections::BTreeSet<_> = hip.allocations().iter().map(|allocation| allocation.card).collect();
    assert_eq!(cards.len(), 2);
}
