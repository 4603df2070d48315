//! Python configs that are plain data, beside real lit.

use super::{PASS, SH_TEST, all_pass, as_lit_does, expands, has_variable, listed, python_suite, rlit_with};
use crate::support::{Answer, Dir, need_lit};

#[needs("lit15", "lit18", "lit23")]
#[test]
fn each_generation_of_lit_gives_its_own_verdicts() {
    let dir = python_suite(
        r#"
from lit.TestingConfig import SubstituteCaptures
print("a banner")
config.suffixes += ["_gpu.c"]
config.target_triple = "x86_64-pc-linux"
config.available_features = ["base"]
config.environment["MINE"] = lit_config.params["value"]
config.custom = "from the root"
config.substitutions += [
    (r"(?<!-)\bword\b", "changed"),
    (r"%twice\((\w+)\)", SubstituteCaptures(r"\1\1")),
    (r"%copy\((\w+)\)", r"\1"),
]
config.test_format = lit.formats.ShTest(False, [("%extra", "word")], ["export FIRST=1"])
"#,
    );
    let local = "config.substitutions.insert(0, ('%custom', config.root.custom))\nconfig.pipefail = False";
    dir.write("regex.test", "RUN: echo %extra x-word %twice(ab) | grep -x 'c.anged x-w.rd abab'\n")
        .write("template.test", expands("%copy(a)", "a"))
        .write("env.test", has_variable("MINE", "a=b") + &has_variable("FIRST", "1"))
        .write("triple.test", format!("REQUIRES: base\nUNSUPPORTED: linux\n{PASS}"))
        .write("ending_gpu.c", PASS)
        .write("sub/lit.local.cfg", local)
        .write("sub/deep/a.test", expands("%custom", "from the root") + "RUN: false | true\n")
        .write("off/lit.local.cfg.py", "config.unsupported = 'yes'\nconfig.substitutions.append(('%x', None))")
        .write("off/a.test", PASS);
    for major in [15, 18, 23] {
        let python = need_lit(major);
        let answer = as_lit_does(&dir, &python, &["-Dvalue=a=b", "."]);
        answer.gives("regex.test", "PASS").gives("sub/deep/a.test", "PASS").gives("env.test", "PASS");
        answer.gives("template.test", if major < 23 { "PASS" } else { "FAIL" });
        answer.gives("triple.test", if major == 15 { "UNSUPPORTED" } else { "PASS" });
        answer.says("marked unsupported by off/lit.local.cfg.py").never_says("Python workers");
        assert!(answer.stderr.contains("a banner") && !answer.stdout.contains("a banner"));
    }
}

/// A source tree with the `lit.llvm` helpers, and a build tree whose site config loads it.
fn llvm_style() -> Dir {
    let site = "
import lit.llvm
config.test_exec_root = os.path.dirname(__file__)
config.llvm_tools_dir = os.path.join(config.test_exec_root, 'bin')
config.python_executable = sys.executable
config.lit_tools_dir = ''
lit.llvm.initialize(lit_config, config)
lit_config.load_config(config, os.path.join(config.test_exec_root, '..', 'src', 'lit.cfg.py'))
";
    let main = "
from lit.llvm import llvm_config
config.test_source_root = os.path.dirname(__file__)
llvm_config.add_tool_substitutions(['my-opt'], [config.llvm_tools_dir])
config.substitutions.append(('%mode', lit_config.params.get('build_mode', 'none')))
";
    let dir = Dir::new();
    dir.write("build/lit.site.cfg.py", site)
        .script("build/bin/my-opt", "#!/bin/sh\n")
        .write("src/lit.cfg.py", format!("{SH_TEST}{main}"))
        .write("src/sub/a.test", "RUN: my-opt\nRUN: echo %mode > %t\n");
    dir
}

#[needs("lit23")]
#[test]
fn a_site_config_maps_the_build_tree_onto_the_sources() {
    let python = need_lit(23);
    let dir = llvm_style();
    // The helper still points at the suite's own config, so this reaches the tests of other folders.
    let local = "from lit.llvm import llvm_config\nllvm_config.with_environment('LATE', '1')";
    dir.write("src/late/lit.local.cfg", local).write("src/b.test", has_variable("LATE", "1"));
    all_pass(&as_lit_does(&dir, &python, &["-v", "build"]), 2);
    all_pass(&rlit_with(&dir, &python, &["build/sub/a.test"]), 1);
}

#[needs("lit18")]
#[test]
fn an_llvm_lit_script_brings_its_map_and_parameters() {
    let python = need_lit(18);
    let dir = llvm_style();
    let (source, site) = (dir.path("src/lit.cfg.py"), dir.path("build/lit.site.cfg.py"));
    let script = format!(
        "#!{}\nparameters = {{'build_mode': 'Debug', 'config_map': {{{source:?}: {site:?}}}}}\n\
         if __name__ == '__main__':\n    from lit.main import main\n    main(parameters)\n",
        python.display()
    );
    dir.script("build/bin/llvm-lit", &script);
    all_pass(&dir.rlit(&["--python", "build/bin/llvm-lit", "src/sub"]), 1);
    assert_eq!(dir.read("build/sub/Output/a.test.tmp"), "Debug\n");

    let path = format!("{}:/usr/bin:/bin", dir.path("build/bin").display());
    all_pass(&Answer::of(dir.command(&["-Dbuild_mode=Mine", "src"]).env("PATH", path)), 1);
    assert_eq!(dir.read("build/sub/Output/a.test.tmp"), "Mine\n");
}

/// Whether rlit runs the interpreter of an `llvm-lit` above the suite. `owner` is the script's, if not this user.
fn runs_llvm_lit_of(owner: Option<u32>) -> bool {
    let dir = Dir::new();
    dir.write("suite/lit.cfg.py", "").script("tools/python3", "#!/bin/sh\necho > \"$0.ran\"\n");
    dir.script("bin/llvm-lit", &format!("#!{}\nimport lit.main\n", dir.path("tools/python3").display()));
    std::os::unix::fs::chown(dir.path("bin/llvm-lit"), owner, None).unwrap();
    Answer::of(dir.command(&["suite"]).env("PATH", dir.path("empty"))).exits(2);
    dir.path("tools/python3.ran").exists()
}

#[test]
fn the_users_own_llvm_lit_above_the_suite_is_run() {
    assert!(runs_llvm_lit_of(None));
}

#[needs("root")]
#[test]
fn another_users_llvm_lit_above_the_suite_is_not_run() {
    assert!(!runs_llvm_lit_of(Some(4711)));
}

#[needs("lit15")]
#[test]
fn the_lit_on_path_is_the_one_that_loads_the_config() {
    let python = need_lit(15);
    let dir = python_suite("import mine\nconfig.name = mine.name + str(lit.__versioninfo__[0])");
    dir.write("modules/mine.py", "name = 'lit'").write("json.py", "raise SystemExit").write("a.test", PASS);
    let mut command = dir.command(&["--show-tests", "."]);
    command.env("PATH", python.parent().unwrap()).env("PYTHONPATH", dir.path("modules"));
    assert_eq!(listed(&Answer::of(&mut command)), ["lit15 :: a.test"]);
}

#[needs("lit23")]
#[test]
fn with_no_lit_it_says_what_it_tried() {
    let dir = python_suite("");
    dir.rlit(&["--python", "/no/such/python", "."]).exits(2).says("tried /no/such/python").says("RLIT_PYTHON");
    dir.rlit(&["--python", "true", "."]).exits(2).says("it gave no answer");
    Answer::of(dir.command(&["."]).env("PATH", dir.root())).exits(2).says("no python3 or python on PATH");

    let python = need_lit(23);
    dir.script("bare", &format!("#!/bin/sh\nexec '{}' -S \"$@\"\n", python.display()));
    dir.rlit(&["--python", "./bare", "."]).exits(2).says("No module named 'lit'");
}

#[needs("lit23")]
#[test]
fn messages_keep_their_place_and_their_weight() {
    let python = need_lit(23);
    for (line, status, text) in [
        ("lit_config.note('hello')", 0, "lit.cfg.py:5: note: hello"),
        ("lit_config.warning('hmm')", 0, "lit.cfg.py:5: warning: hmm"),
        ("lit_config.error('bad')", 2, "lit.cfg.py:5: error: bad"),
        ("lit_config.fatal('worse')", 2, "lit.cfg.py:5: fatal: worse"),
        ("1 / 0", 2, "ZeroDivisionError"),
        ("sys.exit(7)", 7, "sys.exit(7)"),
        ("sys.exit()", 0, "PASS"),
        ("os._exit(0)", 2, "lit.cfg.py: Python ended without an answer"),
        ("config.test_retry_attempts = 'x'", 2, "config.test_retry_attempts must be a whole number"),
        ("config.default_gpu_mem = 'lots'", 2, "lit.cfg.py: config.default_gpu_mem"),
        ("lit.discovery.getTests = None", 2, "replaces lit.discovery.getTests"),
    ] {
        let dir = python_suite(line);
        rlit_with(dir.write("a.test", PASS), &python, &["."]).exits(status).says(text);
    }
}

#[needs("lit23")]
#[test]
fn a_config_runs_once_and_its_exit_hooks_run_last() {
    let python = need_lit(23);
    let dir = python_suite(
        "import atexit
def log(text, path=os.path.join(os.path.dirname(__file__), 'log')):
    with open(path, 'a') as file:
        print(text, file=file)
log('load')
atexit.register(log, 'exit')",
    );
    dir.write("a.test", "RUN: echo test >> %S/log\n").write("sub/b.test", PASS);
    all_pass(&rlit_with(&dir, &python, &["a.test", "sub"]), 2);
    assert_eq!(dir.read("log"), "load\ntest\nexit\n");
}

#[needs("lit18", "lit23")]
#[test]
fn the_time_limit_comes_from_wherever_that_lit_keeps_it() {
    for (major, holder) in [(18, "lit_config"), (23, "config")] {
        let python = need_lit(major);
        let dir = python_suite(&format!("{holder}.maxIndividualTestTime = int(lit_config.params['limit'])"));
        dir.write("a.test", "RUN: sleep 100\n");
        rlit_with(&dir, &python, &["-Dlimit=1", "."]).gives("a.test", "TIMEOUT");
        let answer = rlit_with(&dir, &python, &["-v", "-Dlimit=500", "--timeout=1", "."]);
        answer.says("Reached timeout of 1 seconds");
    }
}

#[needs("lit23")]
#[test]
fn a_group_may_be_a_function_of_the_test() {
    let python = need_lit(23);
    let dir = python_suite("config.parallelism_group = lambda test: test.path_in_suite[-1][0]");
    // The size comes from a config that loads later.
    dir.write("sub/lit.local.cfg", "lit_config.parallelism_groups.update(a=1, b=None)");
    for index in 0..6 {
        let test = "RUN: sh -c 'mkdir %S/lock && sleep 0.02 && rmdir %S/lock'\n";
        dir.write(&format!("a{index}.test"), test);
    }
    // These two end only if they run at the same time.
    let meet = |own, other| format!("RUN: sh -c 'touch %S/{own}; until test -e %S/{other}; do sleep 0.01; done'\n");
    dir.write("b1.test", meet("x", "y")).write("b2.test", meet("y", "x"));
    all_pass(&rlit_with(&dir, &python, &["-v", "-j8", "--timeout=60", "."]), 8);
}

#[needs("lit23")]
#[test]
fn a_local_toml_file_applies_on_top_of_python() {
    let python = need_lit(23);
    let dir = python_suite("config.substitutions += [('%a', 'python'), ('%b', 'python')]");
    dir.write("sub/lit.local.cfg.toml", "substitutions.'%b' = 'toml'")
        .write("sub/deep/lit.local.cfg", "config.substitutions += [('%c', 'deep')]")
        .write("sub/deep/a.test", expands("%a %b %c", "python toml deep"));
    all_pass(&rlit_with(&dir, &python, &["-v", "."]), 1);
}

#[needs("lit23")]
#[test]
fn any_ordinary_encoding_gives_the_same_suite() {
    let python = need_lit(23);
    let text = format!("{SH_TEST}config.name = open.__name__ + '\u{e9}'").replace('\n', "\r\n");
    for bytes in super::encodings(&text) {
        let dir = Dir::new();
        dir.write("a b/lit.cfg", bytes).write("a b/a.test", PASS);
        rlit_with(&dir, &python, &["a b"]).says("PASS: open\u{e9} :: a.test");
    }
}
