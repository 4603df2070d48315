//! Against a real Slurm on loopback, whose two stand-in GPUs are the fake runtime's cards.

use super::{KERNEL, ODD, codes, hip_suite, words};
use crate::support::fake_hip::FakeHip;
use crate::support::{Answer, Dir, need, project, wait_until};
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

/// It ends when its input closes, and so with this process at the latest.
struct Cluster {
    keeper: Child,
    config: String,
}

impl Cluster {
    fn start() -> Cluster {
        need("slurmctld");
        let mut keeper = Command::new("bash")
            .arg(project(".ci/with-slurm"))
            .args(["sh", "-c", "echo $SLURM_CONF; cat"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let line = BufReader::new(keeper.stdout.take().unwrap()).lines().next();
        let config = line.expect("Slurm did not start").unwrap();
        Cluster { keeper, config }
    }

    /// Starts rlit, or one of Slurm's commands, against this cluster and no other.
    fn spawn(&self, mut command: Command) -> Child {
        for (name, _) in std::env::vars_os() {
            if ["SLURM_", "SBATCH_"].iter().any(|start| name.to_string_lossy().starts_with(start)) {
                command.env_remove(name);
            }
        }
        command.env("SLURM_CONF", &self.config);
        command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    fn run(&self, command: Command) -> Answer {
        finish(self.spawn(command))
    }

    fn ask(&self, line: &str) -> String {
        let mut command = Command::new(words(line)[0]);
        command.args(&words(line)[1..]);
        self.run(command).exits(0).stdout.clone()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let _ = self.keeper.wait();
    }
}

fn finish(child: Child) -> Answer {
    child.wait_with_output().unwrap().into()
}

/// A test that hangs the first time, once it has made the file `job`.
fn hanging_once(dir: &Dir, name: &str) {
    let script = "[ -e job ] || { touch job; exec sleep 300; }";
    dir.write("hang.sh", script).write(name, "RUN: sh hang.sh\n");
}

#[needs("slurmctld")]
#[test]
fn shards_run_on_their_own_cards_and_merge() {
    let slurm = Cluster::start();
    let dir = hip_suite("[env]\nWORD = \"${param:word}\"");
    // Each holds its card until the other has one, so the two jobs get different cards.
    for (name, other) in [("a", "b"), ("b", "a")] {
        let meet = format!("RUN: touch %S/{name}.here && %{{run}} hold 1G @%S/{other}.here\n");
        dir.write(&format!("suite/{name}.hip"), format!("REQUIRES: gpu-mem>=1G\n{KERNEL}{meet}"));
    }
    dir.write("suite/word", format!("{ODD}\n"));
    dir.write("suite/odd.test", "RUN: printenv WORD | diff - %S/word\n");
    dir.write("suite/fails.test", "RUN: sh -c 'echo the cause; exit 1'\n");
    std::fs::create_dir(dir.path(ODD)).unwrap();

    let hip = FakeHip::new(&dir, &["gfx90a:8G", "gfx90a:8G"]);
    let mut command = hip.command(&words("../suite --slurm --shards 2 -v -o ../all.json --timeout 100"));
    command.arg(format!("-Dword={ODD}")).arg("--sbatch=--comment 'two words' --time=7");
    command.current_dir(dir.path(ODD)).env("HIP_VISIBLE_DEVICES", "-1");
    slurm.run(command).exits(1).says("shard 2/2: done").says("the cause");

    let verdicts = Vec::from_iter(codes(&dir, "all.json").into_values());
    assert_eq!(verdicts, ["PASS", "PASS", "FAIL", "PASS"]);
    let cards = Vec::from_iter(hip.allocations().iter().map(|allocation| allocation.card));
    assert!(cards == [0, 1] || cards == [1, 0], "{cards:?}");
    assert_eq!(slurm.ask("squeue -h -r -t all -o %k,%l,%b"), "two words,7:00,gres:gpu:1\n".repeat(2));
    assert_eq!(std::fs::read_dir(dir.path(ODD)).unwrap().count(), 0);
}

#[needs("slurmctld")]
#[test]
fn jobs_ask_for_the_most_cards_that_a_test_wants_and_a_node_has() {
    let slurm = Cluster::start();
    let dir = hip_suite("");
    for count in [2, 64] {
        dir.write(&format!("suite/{count}.hip"), format!("REQUIRES: gpu-count>={count}\n{KERNEL}"));
    }
    let hip = FakeHip::new(&dir, &["gfx90a:8G", "gfx90a:8G", "gfx90a:8G"]);
    let line = "suite --slurm --shards 1 -o all.json";
    slurm.run(hip.command(&words(line))).exits(0).says("asking for 2");
    assert_eq!(Vec::from_iter(codes(&dir, "all.json").into_values()), ["PASS", "UNSUPPORTED"]);

    let refused = slurm.run(hip.command(&words("suite --slurm --sbatch=--partition=none")));
    refused.exits(2).says("invalid partition");
}

#[needs("slurmctld")]
#[test]
fn a_cancelled_task_is_submitted_again() {
    let slurm = Cluster::start();
    let dir = Dir::suite("");
    dir.write("a.test", "RUN: echo once >> count\n");
    hanging_once(&dir, "b.test");
    let rlit = slurm.spawn(dir.command(&words(". --slurm --min-run 2")));
    wait_until("the job runs", || dir.path("job").exists() && dir.path("count").exists());
    let array = slurm.ask("squeue -h -t all -o %F");
    slurm.ask(&format!("scancel {}_2", array.lines().next().unwrap()));
    finish(rlit).exits(0).says("shard 2/2 ended with no results; resubmitting").says("Passed: 2");
    assert_eq!(dir.read("count"), "once\n");
}

#[needs("slurmctld")]
#[test]
fn an_interrupt_cancels_the_jobs() {
    let slurm = Cluster::start();
    let dir = Dir::suite("");
    hanging_once(&dir, "a.test");
    // With this variable, sbatch would not return until the job had ended.
    let mut command = dir.program("env");
    command.args(["SBATCH_WAIT=1", crate::support::RLIT, ".", "--slurm"]);
    let rlit = slurm.spawn(command);
    wait_until("the job runs", || dir.path("job").exists());
    slurm.ask(&format!("kill -INT {}", rlit.id()));
    finish(rlit).exits(1).says("interrupted");
    wait_until("the job is cancelled", || slurm.ask("squeue -h -t all -o %T") == "CANCELLED\n");
}

#[needs("googletest", "slurmctld")]
#[test]
fn the_cases_of_one_program_run_as_shards_on_cards() {
    let (dir, slurm) = (super::programs::program_suite(), Cluster::start());
    let hip = FakeHip::new(&dir, &["gfx90a:8G", "gfx90a:8G"]);
    slurm.run(hip.command(&words(". --slurm --shards 2 -v --min-run 4"))).exits(0).says("shard 2/2: done, 2 tests");
}

#[needs("ctest", "slurmctld")]
#[test]
fn a_ctest_tree_runs_as_shards_on_cards() {
    let (dir, slurm) = (super::programs::ctest_tree(), Cluster::start());
    let hip = FakeHip::new(&dir, &["gfx90a:8G", "gfx90a:8G"]);
    slurm.run(hip.command(&words(". --slurm --shards 2 -v --min-run 5"))).exits(0).says("shard 2/2: done");
}

/// No cluster is needed: this `sbatch` keeps what it is given, and refuses it.
#[test]
fn another_resource_does_not_take_the_place_of_the_gpus() {
    let dir = hip_suite("");
    dir.write("suite/a.hip", KERNEL).write("suite/b.test", "RUN: true\n");
    dir.script("bin/sinfo", "#!/bin/sh\necho gpu:2,lscratch:100\n");
    dir.script("bin/sbatch", "#!/bin/sh\necho \"$@\" > asked; for last; do :; done; cp \"$last\" script; exit 1\n");
    let path = format!("{}:{}", dir.path("bin").display(), std::env::var("PATH").unwrap());
    for (tests, gres) in [("suite", "--gres=gpu:1,lscratch:10"), ("suite/b.test", "--gres=lscratch:10")] {
        Answer::of(dir.command(&[tests, "--slurm", "--sbatch=--gres=lscratch:10"]).env("PATH", &path)).exits(2);
        assert_eq!(dir.read("asked").split(' ').rfind(|word| word.starts_with("--gres")), Some(gres));
        assert!(dir.read("script").contains("export CUDA_VISIBLE_DEVICES= "));
    }
}
