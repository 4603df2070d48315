//! Building on one machine and running on another gives the verdict of a full run, or is refused.
//!
//! The "compiler" is a script. Its program exits with the status that its options, or the files that they name, give.

use super::archives::elsewhere;
use super::words;
use crate::support::fake_hip::FakeHip;
use crate::support::{Answer, Dir};

const COMPILER: &str = r#"status=${STATUS-0} out=a.out
for word; do
    case $word in
    -DR=*) status=${word#-DR=} ;;
    -I*) status=$(cat "${word#-I}/r.h") || exit 1 ;;
    -include=*) status=$(cat "${word#-include=}") || exit 1 ;;
    -o*) out=${word#-o} ;;
    esac
done
printf '#!/bin/sh\nexit $((%s))\n' "$status" >"$out.draft" && install "$out.draft" "$out" && rm "$out.draft"
"#;

const BUILD: &str = "--mode build-only --archive a.tar.gz -v suite";
const RUN: &str = "--mode run-only --archive a.tar.gz -v suite";
const SHELLS: [&str; 2] = ["shell = \"internal\"", "shell = \"external\""];

/// `flags` follow the compiler on each build line.
fn config(settings: &str, flags: &str) -> String {
    let backend = format!("[backends.host]\nbuild = \"sh %S/cc.sh {flags}\"");
    format!("name = \"s\"\nsuffixes = [\".t\"]\n{settings}\n{backend}\n")
}

/// A suite whose only test has these lines.
fn suite(settings: &str, flags: &str, lines: &[&str]) -> Dir {
    let dir = Dir::new();
    dir.write("suite/lit.cfg.toml", config(settings, flags)).write("suite/cc.sh", COMPILER);
    dir.write("suite/a.t", String::from_iter(lines.iter().map(|line| format!("RUN: {line}\n"))));
    dir
}

fn verdict(answer: &Answer) -> String {
    answer.verdicts().into_values().next().unwrap_or_else(|| panic!("{}", answer.text()))
}

#[test]
fn what_can_be_split_gets_the_verdict_of_a_full_run_in_another_folder() {
    let tests: [&[&str]; 7] = [
        &["%{build} -o%t.1", "%{run} %t.1", "%{build} -DR=STATUS -o%t.2", "%{run} %t.2"],
        &["%{build} -o%t.1 && %{run} %t.1 > %t.log", "test -f %t.log", "%{build} -DR=STATUS -o%t.2 && %{run} %t.2"],
        &["rm -rf %t && mkdir %t && cd %t", "%{build} -DR=STATUS", "%{run} ./a.out"],
        &["cd %T && %{build} -DR=STATUS -oown", "%{run} ./own"],
        &["%{build} -DR=STATUS -o%{shared}", "%{run} %{shared}"],
        &["%{build} -o%t && export X=STATUS", "%{run} %t && sh -c 'exit $X'"],
        &["echo STATUS > %t.h", "%{build} -o%t.1", "%{run} %t.1", "%{build} -include=%t.h -o%t.2", "%{run} %t.2"],
    ];
    for (shell, lines) in SHELLS.iter().flat_map(|shell| tests.map(|lines| (shell, lines))) {
        for (status, expected) in [("0", "PASS"), ("1", "FAIL")] {
            let lines = Vec::from_iter(lines.iter().map(|line| line.replace("STATUS", status)));
            let settings = format!("{shell}\nsubstitutions.\"%{{shared}}\" = \"%T/shared\"");
            let builder = suite(&settings, "", &Vec::from_iter(lines.iter().map(String::as_str)));
            builder.rlit(&words(BUILD)).exits(0);
            elsewhere(&builder).rlit(&words(RUN)).gives("a.t [host]", expected);
            builder.rlit(&["-v", "suite"]).gives("a.t [host]", expected);
        }
    }
}

#[test]
fn what_cannot_be_split_is_unresolved_in_both_halves() {
    let tests: [(&[&str], &str); 14] = [
        (&["%{run} %t", "%{build} -o%t"], "an earlier %{run} line may need"),
        (&["%{build} -DR=1 -o%t", "%{run} %t", "%{build} -o%t", "%{run} %t"], "builds over"),
        (&["%{build} -DR=1 -o%T/x", "%{run} %T/x", "%{build} -o%T/x", "%{run} %T/x"], "builds over"),
        (&["mkdir -p %t && cd %t", "%{build} -DR=1", "%{run} ./a.out", "%{build}", "%{run} ./a.out"], "builds over"),
        (&["%{run} true", "%{build} -DR=1 -o%t", "%{run} %t", "%{build} -o%t", "%{run} %t"], "builds over"),
        (&["echo 0 > %t.h", "%{run} true", "echo 1 > %t.h", "%{build} -include=%t.h -o%t", "%{run} %t"], "may change"),
        (&["echo 0 > %T/r.h", "%{run} echo 1 > %T/r.h", "%{build} -I%T -o%t", "%{run} %t"], "may change"),
        (&["%{run} cp %S/one %t.h", "%{build} -include=%t.h -o%t", "%{run} %t"], "may change"),
        (&["%{run} true", "sh %S/prepare.sh", "%{build} -o%t", "%{run} %t"], "may prepare a later build"),
        (&["%{run} echo 1 > r.h", "%{build} -I. -o%t", "%{run} %t"], "may prepare a later build"),
        (&["%{build} -oprogram", "%{run} ./program"], "only %t and %T are packed"),
        (&["%{build}", "%{run} %S/a.out"], "only %t and %T are packed"),
        (&["%{build} -o%t && cp %t %S/../copy", "%{run} %S/../copy"], "only %t and %T are packed"),
        (&["%{build} -o%t && ln -s %S %t.link", "%{run} %t.link/program"], "cannot pack"),
    ];
    for (shell, (lines, message)) in SHELLS.iter().flat_map(|shell| tests.map(|test| (shell, test))) {
        let builder = suite(shell, "", lines);
        builder.rlit(&words(BUILD)).exits(1).says(message);
        let answer = elsewhere(&builder).rlit(&words(RUN));
        assert_eq!(verdict(answer.exits(1).says(message)), "UNRESOLVED", "{lines:?}");
    }
}

#[test]
fn two_tests_that_build_one_file_are_refused() {
    let dir = suite("", "", &["%{build} -DR=1 -o%T/x", "%{run} %T/x"]);
    dir.write("suite/b.t", "RUN: %{build} -o%T/x\nRUN: %{run} %T/x\n");
    dir.rlit(&words(&format!("{BUILD} -j1"))).exits(1).says("another test builds with");
    dir.rlit(&words(RUN)).exits(1).gives("a.t [host]", "UNRESOLVED");

    for name in ["a", "b"] {
        dir.rlit(&words(&format!("--mode build-only --archive {name}.tar.gz suite/{name}.t"))).exits(0);
    }
    dir.rlit(&words(&format!("{RUN} --archive b.tar.gz"))).exits(2).says("two builds differ");
}

#[test]
fn any_change_to_the_build_commands_is_refused() {
    let changes = [
        (("", "-I%S/v1"), ("", "-I%S/v2")),
        (("", "-I${dir:config}/v1"), ("", "-I${dir:config}/v2")),
        (("", "-DR=0/1"), ("", "-DR=1/1")),
        (("substitutions.\"%{defs}\" = \"-DR=0\"", "%{defs}"), ("substitutions.\"%{defs}\" = \"-DR=1\"", "%{defs}")),
        (("", ""), ("features = [\"fp16\"]", "")),
        (("", ""), ("preamble = [\"export STATUS=1\"]", "")),
        (("env.STATUS = \"0\"", ""), ("env.STATUS = \"1\"", "")),
        (("", ""), ("env.STATUS = \"1\"", "")),
    ];
    for (before, after) in changes {
        let builder = suite(before.0, before.1, &["%{build} %if fp16 %{ -DR=1 %} -o%t", "%{run} %t"]);
        builder.write("suite/v1/r.h", "0").write("suite/v2/r.h", "1");
        builder.rlit(&words(BUILD)).exits(0);
        let runner = elsewhere(&builder);
        runner.rlit(&words(RUN)).exits(0).gives("a.t [host]", "PASS");
        runner.write("suite/lit.cfg.toml", config(after.0, after.1));
        runner.rlit(&words(RUN)).exits(2).says("changed since the build");
        runner.rlit(&["suite"]).gives("a.t [host]", "FAIL");
    }
}

#[test]
fn paths_that_move_with_the_checkout_and_tools_that_the_runner_lacks_are_no_change() {
    let builder =
        suite("[tools]\nmaker = [\"maker\"]", "-I${param:top}/include", &["%{maker} %s", "%{build} -o%t", "%{run} %t"]);
    builder.write("include/r.h", "0").script("bin/maker", "#!/bin/sh\n");
    builder.rlit(&words(&format!("{BUILD} --path bin -Dtop={}", builder.root().display()))).exits(0);

    let (copy, runner) = (elsewhere(&builder), Dir::new());
    let top = runner.path("a deeper/it's here");
    std::fs::create_dir(top.parent().unwrap()).unwrap();
    std::fs::rename(copy.root(), &top).unwrap();
    std::os::unix::fs::symlink(&top, runner.path("link")).unwrap();
    let mut command = runner.command(&words(RUN));
    command.current_dir(&top).arg(format!("-Dtop='{}'", top.display().to_string().replace('\'', "'\\''")));
    Answer::of(&mut command).exits(0).gives("a.t [host]", "PASS");
}

#[test]
fn two_suites_of_one_name_each_run_their_own_build() {
    let dir = Dir::new();
    for (folder, status) in [("x", "0"), ("y", "1")] {
        // Nothing that is recorded of the two builds differs.
        dir.write(&format!("{folder}/test/lit.cfg.toml"), config("", "-I."))
            .write(&format!("{folder}/test/r.h"), status);
        dir.write(&format!("{folder}/test/cc.sh"), COMPILER);
        dir.write(&format!("{folder}/test/a.t"), "RUN: %{build} -o%t\nRUN: %{run} %t\n");
    }
    dir.rlit(&words("--mode build-only --archive a.tar.gz x/test y/test")).exits(0);
    dir.rlit(&words("--mode build-only --archive x.tar.gz x/test")).exits(0);
    let runner = elsewhere(&dir);
    runner.rlit(&words("--mode run-only --archive a.tar.gz x/test")).exits(0);
    runner.rlit(&words("--mode run-only --archive a.tar.gz y/test")).exits(1);
    runner.rlit(&words("--mode run-only --archive a.tar.gz x/test y/test")).exits(1).says("Passed: 1");
    runner.rlit(&words("--mode run-only --archive x.tar.gz x/test y/test")).exits(2).never_says("PASS");
}

#[test]
fn backends_whose_names_differ_only_in_a_sign_share_nothing() {
    let dir = suite("", "", &["%{build} -o%t", "%{run} %t"]);
    let backend =
        |name, status| format!("[backends.\"{name}\"]\nruntime = \"host\"\nbuild = \"sh %S/cc.sh -DR={status}\"\n");
    dir.write("suite/lit.cfg.toml", format!("suffixes = [\".t\"]\n{}{}", backend("xnack+", 1), backend("xnack-", 0)));
    for archive in [" --archive a.tar.gz", ""] {
        dir.rlit(&words(&format!("suite --mode build-only{archive}"))).exits(0);
        for line in [format!("suite --mode run-only{archive}"), "suite".into()] {
            dir.rlit(&words(&line)).gives("a.t [xnack+]", "FAIL").gives("a.t [xnack-]", "PASS");
        }
    }
}

#[test]
fn a_build_for_another_variant_of_the_arch_is_not_run() {
    let dir = super::hip_suite("");
    dir.write("suite/a.hip", super::KERNEL);
    dir.rlit(&words(&format!("{BUILD} --arch gfx90a:xnack+"))).exits(0);
    let answer = FakeHip::new(&dir, &["gfx90a:8G"]).rlit(&words(&format!("{RUN} --arch gfx90a:xnack-")));
    answer.exits(2).says("was not built for gfx90a:xnack-");
}
