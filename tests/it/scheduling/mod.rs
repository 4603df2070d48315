//! Scheduling, through the real binary and the fake HIP runtime.

mod attempts;
mod blocking;
mod health;
mod host;
mod learning;
mod mix;
mod packing;
mod set_up;
mod sharing;
mod stopping;

use crate::support::{Answer, Dir, Running, wait_until};
use serde_json::Value;
use std::process::Command;

/// A suite on the fake runtime. Its processes cost nothing on a card, and nothing is reserved for them.
pub fn hip_suite(config: &str) -> Dir {
    Dir::suite(&format!("gpu-process-cost = \"0\"\n{config}\n[backends.hip]"))
}

/// Writes `00.test`, `01.test` and so on.
pub fn write_many(dir: &Dir, count: usize, text: &str) {
    for number in 0..count {
        dir.write(&format!("{number:02}.test"), text);
    }
}

/// The name of a test on the usual fake card.
pub fn on_card(test: &str) -> String {
    format!("{test}.test [hip:gfx90a]")
}

#[track_caller]
pub fn assert_counts(answer: &Answer, expected: &[(&str, usize)]) {
    let mut counts = std::collections::BTreeMap::new();
    for code in answer.verdicts().into_values() {
        *counts.entry(code).or_insert(0) += 1;
    }
    let expected = expected.iter().map(|&(code, n)| (code.to_owned(), n));
    assert_eq!(counts, expected.collect(), "\n{}", answer.text());
}

/// A RUN line's command that keeps `size` of its card until `release` is called with the same name.
pub fn hold_until(dir: &Dir, size: &str, name: &str) -> String {
    format!("%{{run}} hold {size} @{}", dir.path(name).display())
}

pub fn release(dir: &Dir, name: &str) {
    dir.write(name, "");
}

/// A shell command that ends when the file exists.
pub fn await_file(dir: &Dir, name: &str) -> String {
    format!("sh -c 'until test -e {}; do sleep 0.02; done'", dir.path(name).display())
}

/// The pages on which the runs in this folder show their leases to each other.
pub fn lease_pages(dir: &Dir) -> Vec<Value> {
    let files = std::fs::read_dir(dir.root().with_file_name("leases")).into_iter().flatten().flatten();
    let files = files.filter(|file| file.path().extension().is_some_and(|extension| extension == "json"));
    files.filter_map(|file| serde_json::from_slice(&std::fs::read(file.path()).ok()?).ok()).collect()
}

/// Returns once the one run in this folder has read its cards again. Its heartbeat moves on only after a reading.
fn wait_for_a_reading(dir: &Dir) {
    let mut beats = std::collections::BTreeSet::new();
    wait_until("the cards are read again", || {
        beats.extend(lease_pages(dir).iter().filter_map(|page| page["heartbeat"].as_u64()));
        beats.len() > 2
    });
}

/// Writes `measured.sh SIZE FILE`, which holds memory until rlit has listed its process and so has measured it.
fn write_measured_hold(dir: &Dir) {
    let script = format!(
        "hold $1 @$2.$$ & pid=$!\n\
         until grep -qs \"[[,]$pid[],]\" {}/*.json || ! kill -0 $pid 2>/dev/null; do sleep 0.02; done\n\
         touch $2.$$; wait $pid\n",
        dir.root().with_file_name("leases").display()
    );
    dir.write("measured.sh", script);
}
