//! Workers: their number and order, what ends one, and the reports that cover them all.

use super::{not_passed, project, rlit, take_notes, with_pytest};
use std::collections::BTreeSet;

const MANY: &str = "@pytest.mark.parametrize('n', range(20))\ndef test_many(n): pass\n";

#[needs("pytest")]
#[test]
fn one_process_collects_and_runs_every_case_in_pytests_order() {
    let cases = "def test_z(): pass\n@pytest.mark.rlit(timeout=500)\ndef test_y(): assert 0\ndef test_x(): pass\n";
    let dir = project(&[("test_a.py", cases)]);
    for _ in 0..2 {
        rlit(&dir, "--pytest").exits(1).gives("test_a.py::test_y", "FAIL").says("FAIL: pytest :: ").says("assert 0");
        assert_eq!(take_notes(&dir, "starts").len(), 1);
        let runs = Vec::from_iter(take_notes(&dir, "runs").into_iter().map(|run| format!("{} {}", run[0], run[2])));
        assert_eq!(runs, ["test_z master", "test_y master", "test_x master"]);
    }
}

#[needs("pytest")]
#[test]
fn groups_and_fixtures_keep_cases_in_one_worker_with_or_without_xdist() {
    let grouped = format!("pytestmark = pytest.mark.xdist_group('g')\n{}", MANY.replace("many", "grouped"));
    let shared = "@pytest.fixture(scope='module')\ndef model(): pass\n\
        @pytest.mark.parametrize('n', range(20))\ndef test_shared(n, model, tmp_path_factory):\n    \
        assert tmp_path_factory.getbasetemp().name == 'popen-' + os.environ['PYTEST_XDIST_WORKER']\n";
    let dir = project(&[("test_a.py", &grouped), ("test_b.py", shared), ("test_c.py", &grouped), ("test_d.py", MANY)]);
    for line in ["--pytest -n 3", "--pytest -p no:xdist -n3 --strict-markers"] {
        assert_eq!(rlit(&dir, line).exits(0).verdicts().len(), 80);
        let runs = take_notes(&dir, "runs");
        let workers =
            |name: &str| BTreeSet::from_iter(runs.iter().filter(|it| it[0].starts_with(name)).map(|it| &*it[2]));
        assert_eq!((workers("test_grouped").len(), workers("test_shared").len(), runs.len()), (1, 1, 80));
        assert!(workers("").len() > 1 && workers("").is_subset(&["gw0", "gw1", "gw2"].into()), "{runs:?}");
        assert_eq!(take_notes(&dir, "starts").len(), 3);
    }
}

#[needs("pytest", "pytest-7")]
#[test]
fn a_crash_an_exit_and_a_hang_in_a_native_call_each_fail_one_case() {
    let cases = "def test_a(): pass\ndef test_crash():\n    os.write(1, b'last words')\n    ctypes.string_at(0)\n\
        def test_exit(): os._exit(0)\n@pytest.mark.rlit(timeout=1)\ndef test_hang(): ctypes.PyDLL(None).pause()\n\
        @pytest.mark.timeout(0.1)\ndef test_locked():\n    lock = ctypes.create_string_buffer(64)\n    \
        [ctypes.PyDLL(None).pthread_mutex_lock(lock) for _ in range(2)]\ndef test_z(): pass\n";
    let dir = project(&[("test_a.py", cases)]);
    for (tool, workers) in [("pytest", "-j1"), ("pytest-7", "-j2")] {
        let answer = with_pytest(tool, dir.command(&[workers, "--pytest", "--junitxml=j.xml"]));
        answer.exits(1).says("SIGSEGV").says("line 8 in test_hang");
        assert_eq!(answer.stdout.contains("last words"), cfg!(target_os = "linux"));
        assert_eq!(
            not_passed(&answer),
            ["FAIL test_crash", "FAIL test_exit", "TIMEOUT test_hang", "TIMEOUT test_locked"]
        );
        assert!(
            dir.read("j.xml").contains(r#"errors="0" failures="4" skipped="0" tests="6""#),
            "{}",
            dir.read("j.xml")
        );
    }
}

#[needs("pytest")]
#[test]
fn junit_coverage_and_the_last_failures_cover_every_worker() {
    let cases = "import library\n@pytest.mark.parametrize('n', range(4))\ndef test_n(n, record_property):\n    \
        record_property('n', n)\n    assert getattr(library, f'f{n}')() != 3\n";
    let dir = project(&[("test_a.py", cases)]);
    dir.write("library.py", String::from_iter((0..4).map(|n| format!("def f{n}():\n    return {n}\n"))));
    let answer = rlit(&dir, "--pytest -n2 --junitxml=j.xml --cov=library --cov-fail-under=100");
    assert_eq!(not_passed(answer.exits(1).says("Total coverage: 100.00%")), ["FAIL test_n[3]"]);
    assert_eq!(dir.read("j.xml").matches(r#"<property name="n""#).count(), 4);
    assert_eq!(rlit(&dir, "--pytest --lf").verdicts().len(), 1);
    let answer = rlit(&dir, "--pytest --cov=library --cov-fail-under=100 -k n[0]");
    answer.exits(1).gives("test_a.py::test_n[0]", "PASS").says("FAIL: pytest :: (the pytest session)");
}

#[needs("pytest")]
#[test]
fn a_retry_has_a_new_process_and_only_its_report_is_kept() {
    let cases = "def test_a(): pass\n@pytest.mark.rlit(retries=1)\ndef test_flaky():\n    \
        was_tried = os.path.exists('tried')\n    open('tried', 'w').close()\n    assert was_tried\n";
    let dir = project(&[("test_a.py", cases)]);
    rlit(&dir, "--pytest --junitxml=j.xml").exits(0).gives("test_a.py::test_flaky", "FLAKYPASS");
    assert!(dir.read("j.xml").contains(r#"failures="0" skipped="0" tests="2""#), "{}", dir.read("j.xml"));
    let runs = take_notes(&dir, "runs");
    assert!(runs[0][1] == runs[1][1] && runs[1][1] != runs[2][1], "{runs:?}");
}

#[needs("pytest")]
#[test]
fn stopping_early_tears_down_and_skips_the_rest() {
    let cases = "@pytest.fixture(scope='session')\ndef server():\n    yield\n    open('stopped', 'w').close()\n\
        def test_a(server): assert 0\ndef test_b(): pytest.exit('enough', int(os.path.exists('stopped')))\ndef test_c(): pass\n";
    let dir = project(&[("test_a.py", cases)]);
    rlit(&dir, "--pytest -k b").exits(0).says("pytest stopped the run: Exit: enough");
    take_notes(&dir, "runs");
    rlit(&dir, "--pytest -x").exits(1);
    assert!(dir.path("stopped").exists() && take_notes(&dir, "runs").len() == 1);
    assert_eq!(not_passed(rlit(&dir, "--pytest").exits(1)), ["FAIL test_a", "FAIL test_b", "SKIPPED test_c"]);
}

#[needs("pytest")]
#[test]
fn bad_input_is_an_error_that_says_what_is_wrong() {
    let dir = project(&[("test_a.py", "@pytest.mark.parametrize('n', [os.getpid()])\ndef test_n(n): pass\n")]);
    rlit(&dir, "--pytest -n2")
        .exits(2)
        .says("workers collected different cases")
        .says("only in a later one: test_a.py::");
    rlit(&dir, "--pytest -k nothing").exits(2).says("pytest collected no case");
    rlit(&dir, "--pytest --pdb").exits(2).says("--pdb is not supported");
    dir.write("test_b.py", "import pytest\n\n@pytest.mark.rlit(require='gpu')\ndef test_b(): pass\n");
    rlit(&dir, "--pytest")
        .exits(2)
        .says("test_b.py:3: pytest.mark.rlit: unknown key 'require'; did you mean 'requires'?");
    dir.write("test_b.py", "def test_b(:\n");
    rlit(&dir, "--filter test_n --pytest").exits(2).says("1 error in collection, first in 'test_b.py'");
    for (conftest, cause) in [("import no_such_module\n", "no_such_module"), ("import os\nos._exit(0)\n", "status 0")] {
        dir.write("conftest.py", conftest);
        rlit(&dir, "--pytest").exits(2).says("did not collect its cases").says(cause);
    }
    dir.script("python", "#!/bin/sh\nexec python3 -S \"$@\"\n");
    rlit(&dir, "--python ./python --pytest").exits(2).says("No module named pytest").says("Install pytest");
    crate::support::Answer::of(dir.command(&["--pytest"]).env("PATH", dir.path("empty")))
        .exits(2)
        .says("there is no pytest");
}
