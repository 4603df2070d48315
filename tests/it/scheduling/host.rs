//! `host-mem` and `cpu-count`, as gates and as reservations.

use super::*;

/// Fails if another test is between the same two lines.
const ALONE: &str = "RUN: mkdir %S/inside\nRUN: sh -c 'sleep 0.05; rmdir %S/inside'\n";

#[test]
fn a_test_that_needs_more_than_the_host_has_is_unsupported_with_both_figures() {
    let dir = Dir::suite("");
    dir.write("memory.test", "REQUIRES: host-mem>=900T\nRUN: false\n");
    dir.write("cores.test", "REQUIRES: cpu-count>=100000\nRUN: false\n");
    dir.write(
        "fits.test",
        "REQUIRES: host-mem>=1M, cpu-count>=1\nRUN: %if cpu-count>=1 %{ true %} %else %{ false %}\n",
    );
    dir.rlit(&["."])
        .gives("memory.test", "UNSUPPORTED")
        .gives("cores.test", "UNSUPPORTED")
        .gives("fits.test", "PASS")
        .says("needs 900 TiB; the host has ")
        .says("needs 100000 cores; the host has ")
        .never_says("no device");
    dir.rlit(&["--lint", "."]).exits(0);
}

#[test]
fn tests_that_each_reserve_most_of_the_host_run_one_at_a_time() {
    let dir = Dir::suite("");
    dir.write("probe.test", "REQUIRES: host-mem>=900T\nRUN: true\n");
    let said = dir.rlit(&["probe.test"]).text();
    let has = regex::Regex::new(r"the host has ([\d.]+) (\w+)").unwrap().captures(&said).unwrap();
    let most = format!("host-mem>={:.3}{}", has[1].parse::<f64>().unwrap() * 0.6, &has[2]);
    let cores = std::thread::available_parallelism().unwrap().get();
    for need in [most].into_iter().chain((cores > 1).then(|| format!("cpu-count>={cores}"))) {
        write_many(&dir, 6, &format!("REQUIRES: {need}\n{ALONE}"));
        assert_counts(&dir.rlit(&["-j64", "."]), &[("PASS", 6), ("UNSUPPORTED", 1)]);
    }
}
