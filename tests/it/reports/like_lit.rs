//! The text and the files beside those of real lit, on the same suite.

use super::{add_each_verdict, in_order};
use crate::support::{Answer, Dir, need_lit};
use regex::Regex;
use serde_json::Value;
use std::path::PathBuf;

const SH_TEST: &str = "import lit.formats
config.name = 'my.suite'
config.suffixes = ['.test']
config.test_format = lit.formats.ShTest()
";

/// Each file holds its test's time. One test has a code of its own, metrics and a micro-result.
const OWN_FORMAT: &str = "import lit.formats, lit.Test as T
SWIFT = T.ResultCode('SWIFT', 'Very Fast', False)
SLOW = T.ResultCode('SLOW', 'Too Slow', True)
class Timed(lit.formats.FileBasedTest):
    def execute(self, test, lit_config):
        seconds = float(open(test.getSourcePath()).read())
        if seconds < 9:
            return T.Result(T.PASS if seconds > 0.1 else SWIFT, 'fine', seconds)
        result = T.Result(SLOW, 'took long', seconds)
        for name, value in [('count', 3), ('ratio', 0.25), ('more', {'b': [1], 'a': 'x'})]:
            result.addMetric(name, T.toMetricValue(value))
        micro = T.Result(T.PASS, '', 1.5)
        micro.addMetric('speed', T.toMetricValue(2.0))
        result.addMicroResult('part', micro)
        return result
";

struct Pair {
    dir: Dir,
    python: PathBuf,
}

impl Pair {
    fn new(config: &str) -> Pair {
        let (dir, python) = (Dir::new(), need_lit(23));
        dir.write("lit.cfg.py", config);
        Pair { dir, python }
    }

    fn lit(&self, flags: &[&str]) -> Answer {
        let mut lit = self.dir.program(self.python.with_file_name("lit"));
        self.answer(lit.args(in_order(flags)))
    }

    fn rlit(&self, flags: &[&str]) -> Answer {
        let mut rlit = self.dir.command(&in_order(flags));
        self.answer(rlit.env("RLIT_PYTHON", &self.python))
    }

    /// lit paces its progress line by earlier times, if it finds any.
    fn answer(&self, command: &mut std::process::Command) -> Answer {
        let answer = Answer::of(command);
        let _ = std::fs::remove_file(self.dir.path(".lit_test_times.txt"));
        answer
    }

    #[track_caller]
    fn print_alike(&self, flags: &str) {
        let flags: Vec<_> = flags.split_whitespace().collect();
        let (lit, rlit) = (self.lit(&flags), self.rlit(&flags));
        let (ours, _) = (rlit.stdout.split_once("\nWhy tests did not run:\n")).unwrap_or((&rlit.stdout, ""));
        let (ours, theirs) = (steady(ours), steady(&lit.stdout));
        assert!(ours == theirs, "{flags:?}\nrlit:\n{ours}{}\nlit:\n{theirs}", rlit.stderr);
        assert_eq!(rlit.status, lit.status, "{flags:?}");
    }

    /// The file that each writes for `flag`: rlit's, then lit's.
    fn files(&self, flag: &str, more: &[&str]) -> (String, String) {
        self.rlit(&[&[flag, "ours"], more].concat()).exits(1);
        self.lit(&[&[flag, "theirs"], more].concat()).exits(1);
        (self.dir.read("ours"), self.dir.read("theirs"))
    }
}

/// Without what depends on the clock: times, and how far the progress line got before a result broke it off.
fn steady(text: &str) -> String {
    let time = Regex::new(r#"(Testing Time: |time=")[\d.]+"#).unwrap();
    let progress = Regex::new(r"(?m)^Testing: [ .\d]*\n([A-Z]+:)").unwrap();
    let text = time.replace_all(text, "$1");
    progress.replace_all(&text, "Testing:\n$1").into_owned()
}

fn sh_test() -> Pair {
    let pair = Pair::new(SH_TEST);
    add_each_verdict(&pair.dir);
    pair
}

fn own_format() -> Pair {
    let config = format!("{SH_TEST}import sys\nsys.path.insert(0, os.path.dirname(__file__))\n");
    let pair = Pair::new(&format!("{config}import timed\nconfig.test_format = timed.Timed()\n"));
    pair.dir.write("timed.py", OWN_FORMAT);
    for (n, seconds) in ["0.004", "0.31", "0.32", "2.5", "12.25"].iter().enumerate() {
        pair.dir.write(&format!("{n}.test"), seconds);
    }
    pair
}

#[needs("lit23")]
#[test]
fn each_output_flag_prints_what_lit_prints() {
    let pair = sh_test();
    for flags in [
        "",
        "-vv",
        "-a --filter-out=xpass --show-excluded",
        "-q",
        "-sv",
        "--test-output=failed-or-flaky --print-result-after=failed-or-flaky",
        "--print-result-after=off",
        "--terse-summary -r --show-pass --show-xfail --show-unsupported --show-flakypass",
    ] {
        pair.print_alike(flags);
    }
}

#[needs("lit23")]
#[test]
fn the_last_output_flag_wins_as_in_lit() {
    let pair = sh_test();
    for flags in [
        "-v -q",
        "-q -v --no-terse-summary",
        "-a -s --no-progress-bar",
        "-s --test-output=all --test-output=off",
        "-a --print-result-after=off --progress-bar",
    ] {
        pair.print_alike(flags);
    }
}

#[needs("lit23")]
#[test]
fn metrics_and_custom_codes_print_as_in_lit() {
    let pair = own_format();
    pair.print_alike("");
    pair.print_alike("-a");
    pair.rlit(&["--show-code=swift"]).says("Very Fast Tests (1):");
}

/// Every key of lit's is in ours with the same value, times apart.
#[track_caller]
fn assert_extends(ours: &str, theirs: &str, list: &str, times: &[&str]) {
    let [ours, theirs] = [ours, theirs].map(|text| serde_json::from_str::<Value>(text).unwrap());
    assert_eq!(ours["__version__"], theirs["__version__"]);
    let [ours, theirs] = [&ours, &theirs].map(|file| file[list].as_array().unwrap());
    assert_eq!(ours.len(), theirs.len(), "{ours:#?}");
    for (ours, theirs) in ours.iter().zip(theirs) {
        for (key, value) in theirs.as_object().unwrap() {
            if times.contains(&&**key) {
                assert_eq!(ours[key].is_string(), value.is_string(), "{key} in {ours}");
                assert!(!ours[key].is_null(), "{key} in {ours}");
            } else {
                assert_eq!(&ours[key], value, "{key} in {ours}");
            }
        }
    }
}

#[needs("lit23")]
#[test]
fn the_json_files_hold_all_that_lits_do() {
    let (pair, own) = (sh_test(), own_format());
    for pair in [&pair, &own] {
        let (ours, theirs) = pair.files("-o", &["--filter-out=xpass"]);
        assert_extends(&ours, &theirs, "tests", &["elapsed"]);
    }
    // The other two formats give each attempt an entry, which lit does not.
    std::fs::remove_file(pair.dir.path("flaky.test")).unwrap();
    let (ours, theirs) = pair.files("--resultdb-output", &[]);
    assert_extends(&ours, &theirs, "tests", &["duration", "start_time"]);
    let (ours, theirs) = pair.files("--time-trace-output", &[]);
    assert_extends(&ours, &theirs, "traceEvents", &["dur", "ts", "pid"]);
}

#[needs("lit23")]
#[test]
fn the_xunit_file_is_lits_with_a_count_of_errors() {
    let pair = sh_test();
    std::fs::remove_file(pair.dir.path("flaky.test")).unwrap();
    for more in [&["--filter-out=xpass"][..], &["--report-failures-only"], &["--num-shards=2", "--run-shard=2"]] {
        let (ours, theirs) = pair.files("--xunit-xml-output", more);
        let theirs = theirs.replace("\">\n<testcase", "\" errors=\"0\">\n<testcase");
        assert_eq!(steady(&ours), steady(&theirs), "{more:?}");
    }
}

#[needs("lit23")]
#[test]
fn the_histogram_is_lits() {
    let pair = sh_test();
    // lit times each test itself, so its printer is given the times that rlit is given.
    let print = "import sys, lit.util
lit.util.printHistogram([('s :: t%d' % n, float(t)) for n, t in enumerate(sys.argv[1:])], 3, title='Tests')";
    let many: Vec<_> = (1..=120).map(|n| f64::from(n * n) / 7.0).collect();
    for times in [&[0.0042][..], &[0.3, 0.31, 1.0], &[0.004, 2.5, 12.25, 7.0, 99.5], &many] {
        let test = |(n, time)| serde_json::json!({ "name": format!("s :: t{n}"), "code": "PASS", "elapsed": time });
        let tests: Vec<_> = times.iter().enumerate().map(test).collect();
        let file = serde_json::json!({ "elapsed": 1, "tests": tests });
        pair.dir.write("times.json", file.to_string());
        let mut python = pair.dir.program(&pair.python);
        let lit = Answer::of(python.args(["-c", print]).args(times.iter().map(f64::to_string)));
        lit.says("Slowest Tests");
        let rlit = pair.dir.rlit(&["--time-tests=3", "--merge", "times.json"]);
        rlit.exits(0).says(&lit.stdout);
    }
}
