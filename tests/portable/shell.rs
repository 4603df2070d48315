//! The internal shell and its built-in tools: statuses, pipes, quoting, paths and variables.

use crate::support::table::{Table, test_file};
use crate::support::{Answer, Dir};

#[test]
fn only_a_crash_is_a_crash() {
    let table = r#"
        PASS        false || true && not false
        FAIL        false | true
        FAIL        act exit -1
        PASS        not act exit -1 ;; not act exit 3
        FAIL        not --crash act exit -1
        FAIL        not --crash false
        FAIL        act crash
        FAIL        not act crash
        PASS        not --crash act crash ;; not --crash act abort
        FAIL        not nothing
        FAIL        echo no program > x.out ;; not ./x.out
    "#;
    Table::new(table).run("", &[]).says("Could not create process").says(match cfg!(windows) {
        true => "exit status: 0xc0000005",
        false => "killed by SIGSEGV",
    });
}

#[test]
fn data_passes_through_pipes_and_files() {
    let table = r#"
        PASS        act lines 50000 | act copy | cat | act copy | count 50000
        PASS        act lines 50000 | true
        PASS        act lines 3 > f ;; act lines 2 >> f ;; echo x >> f ;; count 6 < f
        PASS        act complain 2>&1 | FileCheck %s ;; act complain 2> f ;; FileCheck %s < f ;; @CHECK: {{^}}complaint{{$}}
        PASS        act lines 2 | FileCheck --match-full-lines %s ;; @CHECK: 1 ;; @CHECK-NEXT: 2
        FAIL        act lines 2 | FileCheck %s ;; @CHECK: 3
        PASS        act lines 3 > /dev/null ;; act copy < /dev/null | count 0 ;; echo x > /dev/null
        PASS        act lines 3 | act copy /dev/null ;; touch f ;; diff f /dev/null ;; not diff %s /dev/null
        PASS        echo a > f ;; echo -e 'a\r' > g ;; not diff f g ;; diff --strip-trailing-cr f g ;; cat g | diff - g
        PASS        split-file %s d ;; count 1 < d/a ;; count 2 < d/e/b ;; @//--- a ;; @x ;; @//--- e/b ;; @y ;; @z
        UNRESOLVED  true > missing/f
        UNRESOLVED  true < .
    "#;
    Table::new(table).run("", &[]);
}

#[test]
fn an_input_too_large_for_rlits_own_process_reaches_filecheck() {
    let dir = Dir::suite("");
    dir.write("large", format!("{}\nlast\n", "x".repeat(17 << 20)));
    dir.write("a.test", "RUN: cat large | FileCheck %s\nCHECK: last\n");
    dir.rlit(&["-v", "."]).exits(0);
}

#[test]
fn a_program_gets_each_word_as_it_was_written() {
    let table = r#"
        PASS  act words '' 'a b' '"' 'a"b c' '\' 'a b\' '\"' '[x];\\' | FileCheck %s ;; @CHECK: [][a b]["][a"b c][\][a b\][\"]{{\[}}[x];\\]
        PASS  act words '*.none' '%%PATH%%' '^&' | FileCheck %s ;; @CHECK: [*.none][%PATH%][^&]
        PASS  touch b.c ;; touch a.c ;; act words *.c | FileCheck -DS=%S%{fs-sep} %s ;; @CHECK: [[S]]a.c]{{.}}[[S]]b.c]
    "#;
    Table::new(table).run("", &[]);
}

#[test]
fn folders_are_made_entered_and_removed() {
    let table = r#"
        PASS  mkdir -p d/e ;; cd d/e ;; touch f ;; cd ../.. ;; cat d/e/f ;; rm -r d ;; not cat d/e/f
        PASS  mkdir d ;; pushd d ;; echo x > ./e.txt ;; cat ../d/e.txt | count 1 ;; popd ;; rm d/*.txt ;; not rm d/e.txt
        PASS  rm -rf %t ;; mkdir %t ;; cd %t ;; touch f ;; cat %t/f %/t/f %{t:real}/f
        PASS  mkdir d ;; cd d ;; cat %{act} > p.out ;; %if unix %{ chmod +x p.out %} ;; not ./p.out ;; env A=1 not not --crash ./p.out
        FAIL  cd missing ;; not false
    "#;
    let act = crate::support::built::actor().join(format!("act{}", std::env::consts::EXE_SUFFIX));
    let features = if cfg!(unix) { "features = ['unix']" } else { "" };
    Table::new(table)
        .run(&format!("{features}\n[substitutions]\n'%{{act}}' = \"'{}'\"", act.display()).replace('\\', "/"), &[]);
}

#[test]
fn a_path_stays_one_word_and_has_the_platforms_form() {
    let dir = Dir::suite("");
    let forms = "act words %s %/s %{s:real} %{fs-sep} '%{pathsep}' %:s > %{fs-src-root}%:S/seen";
    let forms = if cfg!(windows) { forms.replace("%{fs-src-root}%:S", "%S") } else { forms.into() };
    for folder in ["a b", "it's", "é ü", "%s %t", "$(x);&[1]"] {
        dir.write(&format!("{folder}/a b.test"), test_file("cat %s > %t ;; diff \"%s\" '%t' ;; act copy %t.2 < %s"));
    }
    dir.write("d/e/forms.test", test_file(&forms)).rlit(&["-v", "."]).exits(0).says("Passed: 6");
    let path = dir.root().join("d").join("e").join("forms.test").display().to_string();
    let forward = path.replace('\\', "/");
    let expected = match cfg!(windows) {
        true => format!("[{path}][{forward}][{path}][\\][;][{}]", forward.replace(':', "")),
        false => format!("[{path}][{path}][{path}][/][:][{}]", &path[1..]),
    };
    assert_eq!(dir.read("d/e/seen").trim_end(), expected);
}

#[test]
fn variables_come_from_the_config_and_the_line() {
    let dir = Dir::suite("pass-env = ['Passed']\n[env]\nSet = 'by the config'");
    let commands = "printenv Passed ;; printenv Set ;; not printenv Other ;; export A=1 ;; env -u A not printenv A";
    dir.write("a.test", test_file(commands));
    Answer::of(dir.command(&["-v", "."]).env("Passed", "1").env("Other", "1")).exits(0);
}

#[cfg(windows)]
mod as_lit_on_windows {
    use super::*;

    #[test]
    fn backslashes_separate_folders_and_names_ignore_case() {
        let table = r#"
            PASS  mkdir -p d\e ;; touch d\e\F.TXT ;; cat d\e\*.txt ;; act words a\ b "a\\b" | FileCheck %s ;; @CHECK: [a\][b][a\b]
            PASS  export Mixed=1 ;; env MIXED=2 printenv mixed | FileCheck %s ;; env -u mIXED not printenv Mixed ;; @CHECK: 2
            FAIL  env Path=%S true
            PASS  act line a 'b;c' '[d' 'e f' | FileCheck %s ;; @CHECK: line a "b;c" "[d" "e f"
            PASS  echo '@echo %%1' > a.bat ;; ./a.bat word | FileCheck %s ;; env PATH=%S a word | FileCheck %s ;; @CHECK: word
            PASS  act.exe lines 1 | FileCheck.exe %s ;; @CHECK: 1
            PASS  printenv SystemRoot ;; printenv __COMPAT_LAYER ;; printenv PATHEXT
        "#;
        Table::new(table).run("", &[]);
    }

    #[test]
    fn the_external_shell_asks_for_bash() {
        let dir = Dir::suite("shell = 'external'");
        // They all make the same copies of the built-in tools first, and at once.
        (0..4).for_each(|number| _ = dir.write(&format!("{number}.test"), "RUN: true"));
        let path = std::env::var_os("PATH").unwrap();
        let path = std::env::join_paths(std::env::split_paths(&path).filter(|it| !it.join("bash.exe").exists()));
        let answer = Answer::of(dir.command(&["-v", "-j4", "."]).env("Path", path.unwrap()));
        assert_eq!(answer.says("Unresolved: 4").stdout.matches("needs bash").count(), 4, "{}", answer.text());
    }

    #[test]
    fn limits_are_refused_by_name() {
        let answer = Table::new("FAIL ulimit -n 50\nFAIL umask 077").run("", &[]);
        answer.says("'ulimit' not supported on this system").says("'umask' not supported on this system");
    }
}
