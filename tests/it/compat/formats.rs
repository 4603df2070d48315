//! Suites that are more than a config and RUN lines: a format of their own, a generated site config.

use super::{column, compare};
use crate::support::{Answer, Dir, need, need_lit};

/// Builds once, then repeats each `%{run}` line for every device that the test supports.
const PER_DEVICE_FORMAT: &str = r#"
import lit.formats, lit.Test, lit.TestRunner
from lit.BooleanExpression import BooleanExpression

NO_DEVICE = lit.Test.ResultCode("NODEVICE", "No Device Fits", False)


class PerDevice(lit.formats.ShTest):
    def execute(self, test, lit_config):
        with open(test.getSourcePath()) as source:
            lines = [line.rstrip("\n").split(": ", 1) for line in source]
        needs = [value for key, value in lines if key == "REQUIRES"]
        test.xfails += [value for key, value in lines if key == "XFAIL"]
        devices = [
            device
            for device, features in test.config.devices.items()
            if all(BooleanExpression.evaluate(need, features) for need in needs)
        ]
        if not devices:
            return lit.Test.Result(NO_DEVICE, "no device fits")
        script = []
        for command in (value for key, value in lines if key == "RUN"):
            if "%{run}" in command:
                script += [command.replace("%{run}", "env DEVICE=" + d) for d in devices]
            else:
                script.append(command)
        folder, base = lit.TestRunner.getTempPaths(test)
        substitutions = lit.TestRunner.getDefaultSubstitutions(test, folder, base)
        script = lit.TestRunner.applySubstitutions(script, substitutions)
        result = lit.TestRunner._runShTest(test, lit_config, False, script, base)
        result.addMetric("devices", lit.Test.IntMetricValue(len(devices)))
        return result
"#;

#[needs("lit18", "lit23")]
#[test]
fn a_format_that_expands_run_lines_for_each_device_keeps_its_verdicts() {
    for major in [18, 23] {
        let python = need_lit(major);
        let dir = Dir::new();
        let config = "import os, site
site.addsitedir(os.path.dirname(__file__))
import per_device
config.name = 's'
config.suffixes = ['.test']
config.test_format = per_device.PerDevice()
known = {'gpu0': {'gpu', 'fp64'}, 'cpu0': {'cpu', 'fp64'}}
config.devices = {name: known[name] for name in lit_config.params['devices'].split(';')}";
        let on_gpu = "RUN: %{run} sh -c 'test $DEVICE = gpu0'\n";
        let both = "RUN: rm -f %t\nRUN: %{run} printenv DEVICE >> %t\n\
                    RUN: grep gpu0 %t\nRUN: grep cpu0 %t\n";
        dir.write("lit.cfg.py", config)
            .write("per_device.py", PER_DEVICE_FORMAT)
            .write("both.test", both)
            .write("gpu-only.test", format!("REQUIRES: gpu\n{on_gpu}"))
            .write("second-fails.test", format!("REQUIRES: fp64\n{on_gpu}"))
            .write("expected.test", format!("XFAIL: *\n{on_gpu}"))
            .write("nowhere.test", format!("REQUIRES: fpga\n{on_gpu}"));
        let args = ["--keep", "kept", "--", ".", "-Ddevices=gpu0;cpu0"];
        compare(&dir, &python, &args).exits(0);
        let codes = column(&dir, "kept/rlit.json", "code");
        let codes: Vec<_> = codes.values().collect();
        assert_eq!(codes, ["PASS", "XFAIL", "PASS", "NODEVICE", "FAIL"]);
        let results = dir.json("kept/rlit.json");
        let mut tests = results["tests"].as_array().unwrap().iter();
        let both = tests.find(|test| test["name"] == "s :: both.test").unwrap();
        assert_eq!(both["metrics"]["devices"], 2);
    }
}

#[needs("cmake", "lit23")]
#[test]
fn a_cmake_project_with_a_generated_site_config_keeps_its_verdicts() {
    let (python, cmake) = (need_lit(23), need("cmake"));
    let dir = Dir::new();
    let lists = "cmake_minimum_required(VERSION 3.16)
project(greet C)
option(GREET_LOUDLY \"\" OFF)
add_executable(greet greet.c)
configure_file(test/lit.site.cfg.py.in test/lit.site.cfg.py @ONLY)";
    let site = "config.tools_dir = '@PROJECT_BINARY_DIR@'
config.test_exec_root = '@PROJECT_BINARY_DIR@/test'
config.loud = '@GREET_LOUDLY@' == 'ON'
config.target_triple = config.host_triple = 'x86_64-pc-linux-gnu'
config.lit_tools_dir = ''
import lit.llvm
lit.llvm.initialize(lit_config, config)
lit_config.load_config(config, '@PROJECT_SOURCE_DIR@/test/lit.cfg.py')";
    let config = "import os, lit.formats
from lit.llvm import llvm_config
config.name = 'greet'
config.suffixes = ['.test']
config.test_format = lit.formats.ShTest()
config.test_source_root = os.path.dirname(__file__)
llvm_config.add_tool_substitutions(['greet'], [config.tools_dir])
if config.loud:
    config.available_features.add('loud')";
    let program = "#include <stdio.h>\nint main(void) { puts(\"hello\"); return 0; }\n";
    dir.write("src/CMakeLists.txt", lists)
        .write("src/greet.c", program)
        .write("src/test/lit.site.cfg.py.in", site)
        .write("src/test/lit.cfg.py", config)
        .write("src/test/a.test", "REQUIRES: loud\nRUN: greet > %t\nRUN: grep hello %t\n")
        .write("src/test/b.test", "UNSUPPORTED: loud\nRUN: greet\n")
        .write("src/test/sub/c.test", "RUN: greet | grep goodbye\n");
    for args in [&["-Ssrc", "-Bbuild", "-DGREET_LOUDLY=ON"][..], &["--build", "build"]] {
        Answer::of(dir.program(&cmake).args(args)).exits(0);
    }
    let args = ["--keep=kept", "--reset=rm -rf build/test/Output", "--", "build/test"];
    compare(&dir, &python, &args).exits(0);
    let codes = column(&dir, "kept/rlit.json", "code");
    assert_eq!(codes.values().collect::<Vec<_>>(), ["PASS", "UNSUPPORTED", "FAIL"]);
    assert_eq!(dir.read("build/test/Output/a.test.tmp"), "hello\n");
    assert!(!dir.path("src/test/Output").exists());
}
