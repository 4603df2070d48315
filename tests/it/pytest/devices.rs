//! pytest cases on the fake HIP runtime, through a stand-in for PyTorch.

use super::{not_passed, project, take_notes, with_pytest};
use crate::support::fake_hip::FakeHip;
use crate::support::{Answer, Dir};

fn suite(cases: &str) -> Dir {
    let dir = project(&[("test_a.py", &format!("import conftest, torch\n{cases}"))]);
    dir.write("torch.py", include_str!("torch.py"));
    dir
}

fn rlit(hip: &FakeHip<'_>, line: &str) -> Answer {
    with_pytest("pytest", hip.command(&Vec::from_iter(line.split(' '))))
}

#[needs("pytest", "cc")]
#[test]
fn memory_is_learned_so_that_the_second_run_never_lacks_it() {
    // In the first run, the two hold their memory until both have asked for it.
    let cases = r#"
@pytest.mark.parametrize("n", range(2))
def test_large(n):
    try:
        held = torch.Tensor(5000)
    finally:
        open(f"asked{n}", "w").close()
    while not os.path.exists(f"asked{1 - n}"):
        time.sleep(0.01)
"#;
    let dir = suite(cases);
    let hip = FakeHip::new(&dir, &["gfx90a:8G:cost=200M"]);
    let first = not_passed(rlit(&hip, "--pytest -n2").exits(0));
    assert!(first.len() == 1 && first[0].starts_with("FLAKYPASS"), "{first:?}");
    assert_eq!(not_passed(rlit(&hip, "--pytest -n2").exits(0)), [""; 0]);
    assert_eq!(hip.allocations().iter().filter(|it| !it.fitted).count(), 1);
}

#[needs("pytest", "cc")]
#[test]
fn a_pool_is_given_back_and_is_not_charged_to_the_next_case() {
    let cases = "def test_large():\n    held = torch.Tensor(5000)\n    assert 0\n\
        def test_small(): assert torch.cuda.memory_reserved(0) == 0\n";
    let dir = suite(cases);
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    assert_eq!(not_passed(&rlit(&hip, "--pytest")), ["FAIL test_large"]);
    let history = dir.json(".rlit_history.json");
    let peak = history["tests"]["pytest :: test_a.py::test_large [hip:gfx90a]"]["peaks"][0].as_u64();
    assert!(peak >= Some(5000 << 20), "{history}");
}

#[needs("pytest", "cc")]
#[test]
fn an_idle_worker_is_ended_for_a_test_that_needs_its_memory() {
    // The lit test waits for the lease of the first case, whose worker then keeps 6 GiB that it cannot give back.
    let dir = suite("@pytest.mark.rlit(requires='gpu-mem>=6GiB')\ndef test_keeps(): torch.allocate(6000)\n");
    dir.write("lit/lit.cfg.toml", format!("{}[backends.hip]\n", crate::support::CONFIG));
    dir.write("lit/a.test", "REQUIRES: gpu-mem>=6GiB\nRUN: %{run} hold 6G 0\n");
    for hides_processes in [false, true] {
        let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
        hides_processes.then(|| hip.set("pid-offset", "5000000"));
        let answer = rlit(&hip, "-j1 --order lexical --device-wait 60 lit --pytest test_a.py");
        assert_eq!((not_passed(answer.exits(0)), answer.verdicts().len()), (vec![], 2));
        assert_eq!(
            Vec::from_iter(hip.allocations().iter().map(|it| (it.fitted, it.bytes >> 20))),
            [(true, 6000), (true, 6144)]
        );
    }
}

#[needs("pytest", "cc")]
#[test]
fn a_shortage_beside_an_idle_worker_is_tried_again_without_it() {
    // Each is too long for the other's worker to take, since each waits for the other to begin.
    let cases = r#"
def wait_for(file):
    while not os.path.exists(file):
        time.sleep(0.01)
def test_keeps():
    wait_for("began")
    torch.allocate(5000)
    open("kept", "w").close()
def test_needs():
    open("began", "w").close()
    wait_for("kept")
    torch.allocate(5000)
"#;
    let dir = suite(cases);
    let hip = FakeHip::new(&dir, &["gfx90a:8G"]);
    assert_eq!(not_passed(rlit(&hip, "--pytest -n2").exits(0)), ["FLAKYPASS test_needs"]);
}

#[needs("pytest", "cc")]
#[test]
fn a_spoiled_context_fails_the_case_that_spoiled_it_and_no_other() {
    let cases = "def test_a(): torch.allocate(1)\ndef test_quiet(): torch.hip.fakeHipPoisonProcess()\n\
        def test_b(): torch.allocate(1)\ndef test_loud():\n    torch.hip.fakeHipPoisonProcess()\n    torch.allocate(1)\n\
        def test_only_names_it(): assert 0, 'wrong' or 'CUDA out of memory'\ndef test_c(): torch.allocate(1)\n";
    let dir = suite(cases);
    let answer = rlit(&FakeHip::new(&dir, &["gfx90a:8G"]), "--pytest");
    assert_eq!(not_passed(answer.exits(1)), ["FAIL test_loud", "FAIL test_only_names_it", "FAIL test_quiet"]);
    answer.says("left its device context spoiled: an illegal memory access").never_says("ran out of memory");
    assert_eq!(take_notes(&dir, "starts").len(), 3);
}

#[needs("pytest", "cc")]
#[test]
fn workers_have_their_cards_before_any_import() {
    let cases = r#"
torch.hip.hipSetDevice(0)
CARD = torch.hip.fakeHipCardNumber(0)
@pytest.mark.parametrize("n", range(2))
def test_card(n):
    conftest.note("cards", CARD)
    while len(open("cards").readlines()) < 2:
        time.sleep(0.01)
@pytest.mark.rlit(requires="gpu-mem>=20GiB")
def test_too_large(): pass
"#;
    let dir = suite(cases);
    let answer = rlit(&FakeHip::new(&dir, &["gfx90a:8G"; 2]), "--pytest -n2");
    assert_eq!(not_passed(answer.exits(0)), ["UNSUPPORTED test_too_large"]);
    let mut cards = take_notes(&dir, "cards").concat();
    cards.sort();
    assert_eq!((cards, take_notes(&dir, "starts").len()), (vec!["0".to_owned(), "1".to_owned()], 2));
}
