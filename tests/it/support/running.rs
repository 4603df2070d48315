//! Waiting for events, and runs in the background.

use super::{Answer, Dir};
use std::fs::File;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed().as_secs() < 100, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A run in the background, whose output can be read as it goes.
pub struct Running {
    pub child: Child,
    output: Dir,
}

impl Running {
    pub fn start(mut command: Command) -> Running {
        let output = Dir::new();
        let file = |name| File::create(output.path(name)).unwrap();
        let child = command.stdout(file("out")).stderr(file("err")).spawn().unwrap();
        Running { child, output }
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) {
        let said = || self.output.read("out") + &self.output.read("err");
        wait_until(&format!("rlit says {text:?}"), || said().contains(text));
    }

    pub fn signal(&self, name: &str) {
        let script = format!("kill -s {name} {}", self.child.id());
        Answer::of(Command::new("sh").args(["-c", &script])).exits(0);
    }

    #[track_caller]
    pub fn finish(mut self) -> Answer {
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
