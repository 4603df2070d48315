//! pytest suites with rlit's other features and formats.

use super::{not_passed, project, rlit, take_notes};

#[needs("pytest")]
#[test]
fn a_table_is_collected_once_and_its_cases_take_rules_labels_and_names() {
    let cases =
        "@pytest.mark.slow\ndef test_a(): assert 0\nclass TestB:\n    def test_b(self): assert os.environ['WHO']\n";
    let dir = project(&[("py/test_a.py", cases), ("py/deep/test_c.py", "def test_c(): pass\n")]);
    let rule = "[[rule]]\ntests = 'py/test_a.py::test_a'\nxfail = true\n";
    dir.write("lit.cfg.toml", format!("name = 's'\nsuffixes = ['.test']\n[env]\nWHO = 'me'\n{rule}"));
    dir.write("py/lit.local.cfg.toml", "[pytest]\nargs = ['-W', 'ignore']\n").write("a.test", "RUN: true\n");
    let answer = rlit(&dir, ".");
    answer.exits(0).gives("a.test", "PASS").gives("py/deep/test_c.py::test_c", "PASS");
    assert_eq!((not_passed(&answer), answer.verdicts().len()), (vec!["XFAIL test_a".to_owned()], 4));
    assert_eq!(take_notes(&dir, "starts").len(), 1);
    for (line, name) in
        [("--label slow .", "py/test_a.py::test_a"), ("py/test_a.py::TestB", "py/test_a.py::TestB::test_b")]
    {
        assert_eq!(Vec::from_iter(rlit(&dir, line).exits(0).verdicts().into_keys()), [name]);
    }
}

#[needs("pytest", "ctest")]
#[test]
fn one_run_takes_a_lit_suite_a_ctest_tree_and_pytest() {
    let dir = project(&[("test_a.py", "def test_a(): print('said ' + 'aloud')\n")]);
    dir.write("lit/lit.cfg.toml", crate::support::CONFIG).write("lit/a.test", "RUN: true\n");
    dir.write("build/CTestTestfile.cmake", "add_test(entry true)\n");
    let answer = rlit(&dir, "lit build --pytest -s test_a.py");
    answer
        .exits(0)
        .gives("a.test", "PASS")
        .gives("entry", "PASS")
        .gives("test_a.py::test_a", "PASS")
        .says("said aloud");
}

#[needs("pytest")]
#[test]
fn shards_share_the_cases_out_and_keep_a_fixtures_together() {
    let free = "@pytest.mark.parametrize('n', range(6))\ndef test_free(n): pass\n";
    let shared =
        format!("@pytest.fixture(scope='module', autouse=True)\ndef model(): pass\n{}", free.replace("free", "held"));
    let dir = project(&[("test_a.py", free), ("test_b.py", &shared)]);
    let shards = [1, 2].map(|shard| rlit(&dir, &format!("--shard {shard}/2 --pytest")).exits(0).verdicts());
    let held = shards.each_ref().map(|shard| shard.keys().filter(|name| name.contains("held")).count());
    assert!(held == [6, 0] || held == [0, 6], "{shards:?}");
    assert_eq!(shards[0].len() + shards[1].len(), 12);
}

#[needs("pytest")]
#[test]
fn a_replay_puts_the_chosen_cases_in_one_process_again() {
    let cases =
        "state = []\ndef test_a(): pass\ndef test_culprit(): state.append(1)\ndef test_victim(): assert not state\n";
    let dir = project(&[("test_a.py", cases)]);
    assert_eq!(not_passed(rlit(&dir, "-o r.json --pytest").exits(1)), ["FAIL test_victim"]);
    rlit(&dir, "--replay r.json --only-with test_a.py::test_culprit --pytest").exits(1).says("It failed again");
    rlit(&dir, "--replay last --only-with test_a.py::test_a").exits(0).says("It did not fail");
}

#[needs("pytest")]
#[test]
fn a_wrapper_stress_and_isolate_give_new_processes() {
    let cases = "def test_a(): assert os.environ['W']\n@pytest.mark.rlit(isolate=True)\ndef test_b(): pass\n";
    let dir = project(&[("test_a.py", cases)]);
    dir.script("wrap", "#!/bin/sh\nW=1 exec \"$@\"\n");
    rlit(&dir, "--run-under ./wrap --stress 2 --pytest").exits(0);
    let processes =
        std::collections::BTreeSet::from_iter(take_notes(&dir, "runs").into_iter().map(|run| run[1].clone()));
    assert_eq!(processes.len(), 4);
}

#[needs("pytest")]
#[test]
fn listing_runs_no_case() {
    let dir = project(&[("test_a.py", "def test_a(): pass\n")]);
    rlit(&dir, "--show-tests --pytest -n2").exits(0).says("  pytest :: test_a.py::test_a\n");
    rlit(&dir, "--pytest --collect-only -q").exits(0).says("test_a.py::test_a").never_says("rlit: error");
    assert_eq!((take_notes(&dir, "runs").len(), take_notes(&dir, "starts").len()), (0, 2));
}

#[needs("pytest")]
#[test]
fn variables_and_arguments_of_the_command_line_reach_the_collection() {
    let cases =
        "@pytest.mark.parametrize('who', [os.environ['WHO']])\ndef test_a(who): pass\ndef test_left_out(): assert 0\n";
    let dir = project(&[("test_a.py", cases)]);
    rlit(&dir, "--env WHO=me --test-arg=-kme --pytest").exits(0).gives("test_a.py::test_a[me]", "PASS");
    assert_eq!(take_notes(&dir, "starts").len(), 1);
}
