//! A program of very many brief cases gets one process on an NVIDIA card, where processes would only slow each other.

use crate::ctest::by_case::program;
use crate::support::{Answer, Dir, project};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::LazyLock;

/// Each process adds the number of cases that it ran to the file `RAN`. `NAP` is how long the first hundred take.
const SOURCE: &str = r#"
#include <gtest/gtest.h>
#include <fstream>
#include <unistd.h>
static int ran;
struct Case : testing::Test {
  int number;
  Case(int number) : number(number) {}
  void TestBody() override { ran++; if (number < 100 && getenv("NAP")) usleep(atoi(getenv("NAP"))); }
};
int main(int argc, char **argv) {
  testing::InitGoogleTest(&argc, argv);
  for (int n = 0; n < 2500; n++)
    testing::RegisterTest("S", ("c" + std::to_string(10000 + n)).c_str(), 0, 0, "", 0, [=]() -> Case * { return new Case(n); });
  int status = RUN_ALL_TESTS();
  if (ran) std::ofstream(getenv("RAN"), std::ios::app) << ran << '\n';
  return status;
}
"#;

fn suite(variables: &str) -> Dir {
    let dir = Dir::new();
    let rule = "[[rule]]\ntests = [\"*\", \"**\"]\nrequires = \"gpu-mem>=1MiB\"";
    let env = format!("[env]\nRAN = '{}'\n{variables}", dir.path("ran").display());
    dir.write(
        "lit.cfg.toml",
        format!("name = \"s\"\n[googletest]\nsuffix = \"Tests\"\n[backends.cuda]\n{env}\n{rule}\n"),
    );
    static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| program("Brief", SOURCE, &["-lgtest", "-pthread"]));
    std::fs::copy(&*PROGRAM, dir.path("ManyTests")).unwrap();
    let mut cc = dir.program("cc");
    Answer::of(cc.args(["-shared", "-fPIC", "-o", "libcuda.so.1"]).arg(project("tests/it/devices/fake_cuda.c")))
        .exits(0);
    std::os::unix::fs::symlink("libcuda.so.1", dir.path("libnvidia-ml.so.1")).unwrap();
    dir
}

/// How many cases each process of a run had, fewest first.
fn processes(dir: &Dir) -> Vec<usize> {
    let mut command = dir.write("ran", "").command(&["-j8", "."]);
    let answer = Answer::of(command.env("LD_LIBRARY_PATH", dir.root()).env("CUDA_VISIBLE_DEVICES", "0"));
    let verdicts: BTreeMap<_, _> = answer.exits(0).verdicts();
    assert!(verdicts.len() == 2500 && verdicts.values().all(|code| code == "PASS"), "{}", answer.stderr);
    let mut sizes = Vec::from_iter(dir.read("ran").lines().map(|line| line.parse().unwrap()));
    sizes.sort_unstable();
    sizes
}

#[needs("cc", "c++", "googletest")]
#[test]
fn brief_cases_share_one_process_and_slow_ones_get_their_own() {
    let dir = suite("");
    assert_eq!(processes(&dir), [64, 2436]);
    let times = dir.read(".lit_test_times.txt");
    let with_times = |time: &dyn Fn(&str) -> f64| {
        let names = times.lines().map(|line| line.split_once(' ').unwrap().1);
        dir.write(".lit_test_times.txt", names.map(|name| format!("{} {name}\n", time(name))).collect::<String>());
        processes(&dir)
    };
    assert_eq!(with_times(&|_| 0.0004), [2500]);
    assert_eq!(with_times(&|name| if name.contains("c1000") { 100.0 } else { 0.0004 }).last(), Some(&2490));
    assert_eq!(with_times(&|_| 100.0).len(), 8);
}

#[needs("cc", "c++", "googletest")]
#[test]
fn a_pilot_of_slower_cases_leaves_the_batches_as_they_are() {
    let sizes = processes(&suite("NAP = '3000'"));
    assert!(sizes.contains(&64) && sizes.len() > 2, "{sizes:?}");
}
