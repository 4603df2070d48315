//! The basics of scheduling, on each named machine of the fake runtime.

use super::{cards_used, listed, peaks};
use crate::support::fake_hip::{FakeHip, Machine};
use crate::support::{Answer, Dir};
use std::process::Stdio;
use std::time::{Duration, Instant};

/// A suite on a named machine, narrowed to the machine's last device.
struct Bench<'a> {
    dir: &'a Dir,
    hip: FakeHip<'a>,
    /// `--device=hip:N`.
    last_device: String,
    /// A tenth of that device's memory, in bytes.
    tenth: u64,
}

fn suite() -> Dir {
    Dir::suite("gpu-process-cost = '0'\ndefault-gpu-mem = '1M'\n[backends.hip]")
}

impl<'a> Bench<'a> {
    fn new(dir: &'a Dir, machine: Machine) -> Bench<'a> {
        let hip = FakeHip::machine(dir, machine);
        let last = listed(&mut hip.command(&["."])).pop().unwrap();
        let tenth = last["total_bytes"].as_u64().unwrap() / 10;
        Bench { dir, hip, last_device: format!("--device=hip:{}", last["index"]), tenth }
    }

    /// Writes tests that hold some tenths of the device until the file `go` exists.
    fn write(&self, folder: &str, count: usize, tenths: u64) {
        let (size, go) = (self.tenth * tenths, self.dir.path("go"));
        for number in 0..count {
            let text = format!("REQUIRES: gpu-mem>={size}B\nRUN: %{{run}} hold {size} @{}\n", go.display());
            self.dir.write(&format!("{folder}/{number}.test"), text);
        }
    }

    /// Runs each folder in an rlit of its own, and lets the tests end once `holders` of them are on the device.
    fn run(&self, folders: &[&str], holders: usize) -> Vec<Answer> {
        let _ = std::fs::remove_file(self.dir.path("go"));
        let _ = std::fs::remove_file(self.hip.file("log"));
        let start = |folder| {
            let mut command = self.hip.command(&["-j4", "-v", &self.last_device, folder]);
            command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
        };
        let runs: Vec<_> = folders.iter().copied().map(start).collect();
        let began = Instant::now();
        while self.most_holders() < holders && began.elapsed().as_secs() < 100 {
            std::thread::sleep(Duration::from_millis(10));
        }
        self.dir.write("go", "");
        runs.into_iter().map(|run| run.wait_with_output().unwrap().into()).collect()
    }

    fn most_holders(&self) -> usize {
        self.hip.allocations().iter().map(|allocation| allocation.holders).max().unwrap_or(0)
    }

    /// Every test ran once, passed and found room, and the device held `holders` of them at once but never more.
    #[track_caller]
    fn assert_packed(&self, answers: &[Answer], tests: usize, holders: usize) {
        let passed = |answer: &Answer| answer.exits(0).verdicts().values().filter(|code| *code == "PASS").count();
        let fitted: Vec<bool> = self.hip.allocations().iter().map(|allocation| allocation.fitted).collect();
        let seen = (answers.iter().map(passed).sum(), fitted, self.most_holders());
        assert_eq!(
            seen,
            (tests, vec![true; tests], holders),
            "{}",
            String::from_iter(answers.iter().map(Answer::text))
        );
    }
}

fn packs_and_never_overfills(machine: Machine) {
    let dir = suite();
    let bench = Bench::new(&dir, machine);
    bench.write("a", 6, 3);
    bench.assert_packed(&bench.run(&["a"], 3), 6, 3);
}

fn two_runs_share_a_device(machine: Machine) {
    let dir = suite();
    let bench = Bench::new(&dir, machine);
    bench.write("a", 3, 4);
    bench.write("b", 3, 4);
    bench.assert_packed(&bench.run(&["a", "b"], 2), 6, 2);
}

/// The first run finds out by running out of memory, and the second does not.
fn learns_what_tests_do_not_declare(machine: Machine) {
    let dir = suite();
    let bench = Bench::new(&dir, machine);
    let size = bench.tenth * 6;
    // A test keeps its memory until the other has been refused, and in any case for long enough to be measured.
    let refused = format!(
        "sh -c 'hold {size} @{0} && hold {size} measured || {{ touch {0}; exit 1; }}'",
        dir.path("go").display()
    );
    for name in ["a.test", "b.test"] {
        dir.write(name, format!("RUN: %{{run}} {refused}\n"));
    }
    let refusals = || bench.hip.allocations().iter().filter(|allocation| !allocation.fitted).count();
    bench.hip.rlit(&["-j2", "-v", &bench.last_device, "."]).exits(0);
    let at_first = refusals();
    let answer = bench.hip.rlit(&["-j2", "-v", &bench.last_device, "."]);
    assert_eq!(answer.exits(0).verdicts().into_values().collect::<Vec<_>>(), ["PASS"; 2]);
    assert!(at_first > 0 && refusals() == at_first, "{:?}", bench.hip.allocations());
}

/// `hold` takes memory on every card that it sees.
fn pins_each_test(machine: Machine, cards: &[usize]) {
    let dir = suite();
    dir.write("a.test", "RUN: %{run} hold 1M 0\n");
    let hip = FakeHip::machine(&dir, machine);
    hip.rlit(&["--each-device", "."]).exits(0).never_says("warning");
    assert_eq!(cards_used(&hip), cards);
}

macro_rules! on_machine {
    ($name:ident, $machine:expr, $cards:expr) => {
        mod $name {
            use super::Machine;

            #[test]
            fn packs_and_never_overfills() {
                super::packs_and_never_overfills($machine);
            }

            #[test]
            fn two_runs_share_a_device() {
                super::two_runs_share_a_device($machine);
            }

            #[test]
            fn learns_what_tests_do_not_declare() {
                super::learns_what_tests_do_not_declare($machine);
            }

            #[test]
            fn pins_each_test() {
                super::pins_each_test($machine, &$cards);
            }
        }
    };
}

on_machine!(desktop, Machine::Desktop, [0, 1]);
on_machine!(mi250, Machine::Mi250, [0, 1]);
on_machine!(mi300x_partitions, Machine::Mi300xPartitions, [0, 1, 2, 3, 4, 5, 6, 7]);
on_machine!(four_mi300a, Machine::FourMi300a, [0, 1, 2, 3]);
on_machine!(carve_out_apu, Machine::CarveOutApu, [0]);
on_machine!(container, Machine::Container, [1, 2]);
#[cfg(not(feature = "hip-sys"))]
on_machine!(pip_install, Machine::PipInstall, [0]);

/// The two tests share a partition, so only the driver's list of its processes can tell what each of them used.
#[test]
fn a_partition_is_charged_with_its_own_processes() {
    let dir = suite();
    let hip = FakeHip::machine(&dir, Machine::Mi300xPartitions);
    let _other = hip.outsider(0, "10G");
    dir.write("a.test", "RUN: %{run} hold 3G measured\n").write("b.test", "RUN: %{run} hold 5G measured\n");
    hip.rlit(&["-j2", "--device=hip:3", "-o", "results.json", "."]).exits(0);
    assert_eq!(peaks(&dir), [Some(3 << 30), Some(5 << 30)]);
}
