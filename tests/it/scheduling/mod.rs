//! Scheduling, through the real binary and the fake HIP runtime.

mod attempts;
mod health;
mod learning;
mod mix;
mod packing;
mod sharing;
mod stopping;

use crate::support::{Answer, Dir};
use std::fs::File;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

/// A suite on the fake runtime. Its processes cost nothing on a card, and nothing is reserved for them.
fn hip_suite(config: &str) -> Dir {
    Dir::suite(&format!("gpu-process-cost = \"0\"\n{config}\n[backends.hip]"))
}

/// Writes `00.test`, `01.test` and so on.
fn write_many(dir: &Dir, count: usize, text: &str) {
    for number in 0..count {
        dir.write(&format!("{number:02}.test"), text);
    }
}

/// The name of a test on the usual fake card.
fn on_card(test: &str) -> String {
    format!("{test}.test [hip:gfx90a]")
}

#[track_caller]
fn assert_counts(answer: &Answer, expected: &[(&str, usize)]) {
    let mut counts = std::collections::BTreeMap::new();
    for code in answer.verdicts().into_values() {
        *counts.entry(code).or_insert(0) += 1;
    }
    let expected = expected.iter().map(|&(code, n)| (code.to_owned(), n));
    assert_eq!(counts, expected.collect(), "\n{}", answer.text());
}

#[track_caller]
fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed().as_secs() < 100, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A run in the background, whose output can be read as it goes.
struct Running {
    child: Child,
    output: Dir,
}

impl Running {
    fn start(mut command: Command) -> Running {
        let output = Dir::new();
        let file = |name| File::create(output.path(name)).unwrap();
        let child = command.stdout(file("out")).stderr(file("err")).spawn().unwrap();
        Running { child, output }
    }

    #[track_caller]
    fn wait_for(&self, text: &str) {
        let said = || self.output.read("out") + &self.output.read("err");
        wait_until(&format!("rlit says {text:?}"), || said().contains(text));
    }

    fn signal(&self, name: &str) {
        let script = format!("kill -s {name} {}", self.child.id());
        Answer::of(Command::new("sh").args(["-c", &script])).exits(0);
    }

    #[track_caller]
    fn finish(mut self) -> Answer {
        wait_until("rlit ends", || self.child.try_wait().unwrap().is_some());
        Answer {
            status: self.child.wait().unwrap().code(),
            stdout: self.output.read("out"),
            stderr: self.output.read("err"),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// A RUN line's command that keeps `size` of its card until `release` is called with the same name.
fn hold_until(dir: &Dir, size: &str, name: &str) -> String {
    format!("%{{run}} hold {size} @{}", dir.path(name).display())
}

fn release(dir: &Dir, name: &str) {
    dir.write(name, "");
}
