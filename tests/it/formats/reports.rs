//! The flags that choose what is printed and written. A merge reports as a run does, and costs far less, so most of
//! them are tried on a merge of the format's results.

use super::Trial;
use super::bench::Bench;
use serde_json::json;

pub const TRIALS: &[Trial] = &[("reports", reports)];

/// The flags that list the tests with a code, that code, its heading, and the test that is given it.
const LISTS: [(&str, &str, &str, &str); 5] = [
    ("show-skipped", "SKIPPED", "Skipped", "delta"),
    ("show-unsupported", "UNSUPPORTED", "Unsupported", "gamma"),
    ("show-flakypass", "FLAKYPASS", "Passed With Retry", "iota"),
    ("show-fixed", "FIXED", "Passed After Update", "kappa"),
    ("show-xfail", "XFAIL", "Expectedly Failed", "omega"),
];

fn reports(it: &Bench) {
    it.does("alpha", "false");
    let run = it.test(
        "--html=r.html --xunit-xml-output=r.xml --resultdb-output=r.db --time-trace-output=r.trace --progress-bar \
         --test-output=failed --time-tests --relative-paths",
    );
    run.shows("output", run.gives("alpha", "FAIL")).shows("html", it.holds("r.html", "this is alpha"));
    run.shows("xunit-xml-output", it.holds("r.xml", "<failure")).shows("resultdb-output", it.holds("r.db", "alpha"));
    run.shows("time-trace-output", it.holds("r.trace", "alpha")).shows("progress-bar", run.says("Testing:  0.."));
    run.shows("test-output", run.says("this is alpha")).shows("time-tests", run.says("Slowest Tests"));
    run.shows(
        "relative-paths",
        run.says("Failed Tests (1):\n  ") && !run.says(&format!("(1):\n  {} ::", it.format.suite())),
    );

    let mut results = run.results.clone();
    it.dir.write("../apart/before.json", results.to_string());
    for result in results["tests"].as_array_mut().unwrap() {
        let listed = LISTS.iter().find(|(.., test)| result["name"].as_str().unwrap().contains(test));
        result["code"] = listed.map_or(result["code"].clone(), |(_, code, ..)| json!(code));
    }
    it.dir.write("../apart/all.json", results.to_string());
    // Away from a tree, where some of these flags are ctest's.
    let merge = |flags: &str| {
        let line = format!("--merge all.json {flags}");
        it.start(&line, it.command(None, None, &line).current_dir(it.dir.path("../apart")))
    };

    let lists = LISTS.map(|(flag, ..)| format!("--{flag}")).join(" ");
    let run = merge(&format!(
        "{lists} --show-pass --show-excluded --filter-out=sigma --verbose --compare=before.json --terse-summary \
         --no-terse-summary --html=r.html --use-unique-output-file-name"
    ));
    LISTS.iter().for_each(|(flag, _, heading, _)| _ = run.shows(flag, run.says(&format!("\n{heading} Tests (1):"))));
    run.shows("show-pass", run.says("\nPassed Tests (1):")).shows("show-excluded", run.says("Excluded Tests (1):"));
    run.shows("merge verbose", run.exits(1) && run.says("this is alpha")).shows("compare", run.says("New skips (2)"));
    run.shows("no-terse-summary", run.says("Testing Time"));
    run.shows(
        "use-unique-output-file-name",
        glob::glob(it.dir.path("../apart/r.*.html").to_str().unwrap()).unwrap().count() == 1,
    );

    let run = merge(
        "--show-all --show-code=XFAIL --terse-summary --report-failures-only -o few.json --retries=1 --diagnostic-level=error",
    );
    run.shows("show-all", run.says("PASS: ") && run.says("this is alpha"))
        .shows("terse-summary", !run.says("Testing Time"));
    run.shows("show-code", run.says("Expectedly Failed Tests (1):")).shows("diagnostic-level", !run.says("warning"));
    run.shows("report-failures-only", it.dir.json("../apart/few.json")["tests"].as_array().unwrap().len() == 1);
    let run = merge("-v --quiet");
    run.shows("quiet", !run.says("this is alpha") && !run.says("Testing Time"));
    let run = merge("-v --print-result-after=off");
    run.shows("print-result-after", !run.says("FAIL: ") && run.says("Failed Tests"));

    let run = it.test("--succinct --no-progress-bar --filter='alpha|beta'");
    run.shows("succinct", run.says("FAIL: ") && !run.says("PASS: "))
        .shows("no-progress-bar", !run.says("Testing:  0.."));
}
