//! Local files, site files, variants, and the backends that each leaves.

use super::{PASS, all_pass, expands, listed};
use crate::support::{CONFIG, Dir};

#[test]
fn a_local_file_covers_its_subtree_only() {
    let dir = Dir::suite("features = ['a', 'b']\nexcludes = ['Inputs']");
    let local = "features = ['c', '!b']\nsuffixes = ['.txt']\nexcludes = ['x.txt']";
    let wants = |features| format!("REQUIRES: {features}\n{PASS}");
    dir.write("sub/lit.local.cfg.toml", local)
        .write("sub/deep/a.txt", wants("a && c && !b"))
        .write("sub/x.txt", "")
        .write("sub/no.test", "")
        .write("sub/Inputs/no.txt", "")
        .write("more/lit.local.cfg.toml", "extra-suffixes = ['.txt']")
        .write("more/a.txt", PASS)
        .write("more/a.test", wants("a && b && !c"));
    all_pass(&dir.rlit(&["."]), 3);
    all_pass(&dir.rlit(&["sub/deep/a.txt"]), 1);
}

#[test]
fn a_folder_can_be_gated() {
    let dir = Dir::suite("features = ['here']\n[folders.inline]\nrequires = 'elsewhere'");
    let cases = [
        ("off", "unsupported = true\nunsupported-reason = 'needs a licence'", "UNSUPPORTED"),
        ("off/on", "unsupported = false", "PASS"),
        ("expression", "unsupported = ['elsewhere', 'here']", "UNSUPPORTED"),
        ("met", "requires = 'here'\nunsupported = 'elsewhere'", "PASS"),
        ("inline", "", "UNSUPPORTED"),
    ];
    for (name, config, _) in cases {
        dir.write(&format!("{name}/lit.local.cfg.toml"), config).write(&format!("{name}/a.test"), PASS);
    }
    let answer = dir.rlit(&["."]);
    for (name, _, code) in cases {
        answer.gives(&format!("{name}/a.test"), code);
    }
    answer.says("needs a licence");
}

#[test]
fn a_site_file_feeds_the_main_one_and_takes_the_output() {
    let main = "params.cc = 'gcc'\nsubstitutions.'%cc' = '${param:cc}'\n[[when]]\nif = 'built'\nfeatures = ['seen']";
    for link in ["extends = '../src/lit.cfg.toml'", "source-root = '../src'"] {
        let dir = Dir::new();
        dir.write("src/lit.cfg.toml", format!("{CONFIG}{main}"))
            .write("build/lit.site.cfg.toml", format!("{link}\nfeatures = ['built']\nparams.cc = 'clang'"))
            .write("src/sub/a.test", format!("REQUIRES: seen\nRUN: touch %t\n{}", expands("%cc", "clang")));
        all_pass(&dir.rlit(&["-v", "build"]), 1);
        all_pass(&dir.rlit(&["-v", "build/sub/a.test"]), 1);
        assert!(dir.path("build/sub/Output/a.test.tmp").exists());
        assert!(!dir.path("src/sub/Output").exists());
        dir.rlit(&["-Dcc=icx", "build"]).gives("sub/a.test", "FAIL");
    }
}

#[test]
fn a_site_file_beside_the_main_one_extends_it() {
    let dir = Dir::suite("substitutions.'%a' = 'main'\nsubstitutions.'%b' = 'main'");
    dir.write("lit.site.cfg.toml", "substitutions.'%b' = 'site'").write("a.test", expands("%a %b", "main site"));
    all_pass(&dir.rlit(&["-v", "."]), 1);
}

#[test]
fn variants_run_one_tree_as_several_suites() {
    let dir = Dir::suite(
        "substitutions.'%level' = '${param:level}'
        variants.debug = { params.level = 0 }
        variants.fast = { params.level = 3, features = ['optimised'] }",
    );
    dir.write("a.test", "XFAIL: optimised\nRUN: echo %level > %t\nRUN: grep 0 %t\n");
    let answer = dir.rlit(&["a.test"]);
    answer.exits(0).says("PASS: s :: debug :: a.test").says("XFAIL: s :: fast :: a.test");
    assert_eq!(dir.read("Output/fast/Output/a.test.tmp"), "3\n");
    assert_eq!(listed(&dir.rlit(&["--show-tests", "."])).len(), 2);
}

#[test]
fn a_folder_narrows_and_changes_backends() {
    let dir = Dir::suite(
        "[backends.one]\nruntime = 'host'\nbuild = 'echo one'\nsuffixes = ['.test']
        [backends.two]\nruntime = 'host'\nbuild = 'echo two'\nsuffixes = ['.test']",
    );
    let test = "RUN: %{build} | grep %{backend}\n";
    dir.write("a.test", test)
        .write("narrow/lit.local.cfg.toml", "backends = ['two']")
        .write("narrow/a.test", test)
        .write("change/lit.local.cfg.toml", "backends.one.build = 'echo 1'\nbackends.two.enabled = false")
        .write("change/a.test", test);
    let answer = dir.rlit(&["."]);
    let verdicts: Vec<_> = answer.verdicts().into_iter().map(|(name, code)| format!("{name} {code}")).collect();
    let expected = ["a.test [one] PASS", "a.test [two] PASS", "change/a.test [one] FAIL", "narrow/a.test [two] PASS"];
    assert_eq!(verdicts, expected, "\n{}", answer.text());
}

#[test]
fn toml_wins_over_python_and_says_what_it_does_not_read() {
    let dir = Dir::suite("");
    dir.write("lit.site.cfg.py", "raise SystemExit(9)")
        .write("sub/lit.local.cfg", "config.unsupported = True")
        .write("sub/a.test", PASS);
    dir.rlit(&["."]).gives("sub/a.test", "PASS").says("lit.local.cfg is not read");
}

#[test]
fn the_prefix_renames_every_file() {
    let dir = Dir::suite("unsupported = true");
    dir.write("my.cfg.toml", CONFIG)
        .write("sub/my.local.cfg.toml", "features = ['mine']")
        .write("sub/lit.local.cfg.toml", "unsupported = true")
        .write("sub/a.test", format!("REQUIRES: mine\n{PASS}"));
    all_pass(&dir.rlit(&["--config-prefix=my", "."]), 1);
}
