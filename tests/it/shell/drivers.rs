//! What a test's processes find and leave is what they would under the suite's own driver.

use super::{PYTHON_CONFIG, Table, lit, rlit_with, test_file};
use crate::support::{Answer, Dir, RLIT, need, need_lit};

/// Each background process writes after 3 s.
const LATE_OUTPUT: &str = r#"
    FAIL  sh -c 'echo ok; (sleep 3; echo bad) &' | FileCheck %s ;; @CHECK: ok ;; @CHECK-NOT: bad
    FAIL  env RLIT_TARGET=host sh -c 'echo ok; (sleep 3; echo bad) &' | FileCheck %s ;; @CHECK: ok ;; @CHECK-NOT: bad
    FAIL  sh -c '(sleep 3; echo bad >&2) &' 2>&1 | cat | not grep bad
    PASS  env RLIT_TARGET=host sh -c '(sleep 3; echo late) &' | grep late
    PASS  env RLIT_TARGET=host sh -c '(sleep 3; echo late) &' > f 2>&1 ;; sh -c 'until grep late f; do sleep 0.1; done'
"#;

/// bash goes on to the next line at once.
const LATE_BEFORE_NEXT_LINE: &str = r#"
    PASS  sh -c '(sleep 3; echo late; touch f) &' ;; test -e f
    PASS  sh -c '(sleep 3; touch f) &' > out ;; test -e f
    PASS  sh -c '(sleep 3; echo late; touch f) 2> err &' | true ;; test -e f
    PASS  sh -c '(until test -e f; do sleep 0.1; done; echo late >&2; touch g) > out &' | count 0 ;; touch f ;; sh -c 'until test -e g; do sleep 0.1; done'
"#;

#[needs("FileCheck-19", "lit23")]
#[test]
fn output_is_read_to_its_end_as_under_lit() {
    let python = need_lit(23);
    let table = Table::new(&[LATE_OUTPUT, LATE_BEFORE_NEXT_LINE].concat());
    let filecheck = need("FileCheck-19").canonicalize().unwrap();
    for driver in [lit, rlit_with] {
        let dir = Dir::new();
        table.write(dir.write("lit.cfg", PYTHON_CONFIG));
        let path = filecheck.parent().unwrap().to_str().unwrap();
        table.agrees_with(&driver(&dir, &python, &["-a", "-j9", "--path", path, "."]));
    }
}

#[test]
fn the_external_shell_loses_no_late_output() {
    let to_log = "PASS env RLIT_TARGET=host sh -c '(sleep 3; echo late-$((1+1)) >&2) &'";
    Table::new(&[LATE_OUTPUT, to_log].concat()).run("shell = 'external'", &["-j6"]).says("late-2");
}

#[test]
fn only_the_time_limit_ends_the_wait_for_output() {
    for shell in ["internal", "external"] {
        let table = Table::new("TIMEOUT sh -c 'sleep 300 &'\nTIMEOUT sh -c 'setsid sleep 300 &' | count 0");
        table.run(&format!("shell = '{shell}'"), &["--timeout=1"]);
    }
}

#[test]
fn a_signal_for_a_watched_program_reaches_it() {
    let server = "env RLIT_TARGET=host sh -c 'trap \"exit 3\" TERM; touch up; while :; do sleep 0.05; done' & PID=$!";
    let stop = "until test -e up; do sleep 0.05; done ;; kill $PID ;; wait $PID || test $? = 3";
    Table::new(&format!("PASS {server} ;; {stop}")).run("shell = 'external'", &[]);
}

#[needs("lit23")]
#[test]
fn under_a_python_config_a_later_test_finds_what_an_earlier_one_left_running() {
    let python = need_lit(23);
    let dir = Dir::new();
    dir.write("lit.cfg", PYTHON_CONFIG);
    dir.write("a.test", test_file("sh -c 'sleep 300 > /dev/null 2>&1 & echo $! > pid'"));
    dir.write("b.test", test_file("sh -c 'kill -0 $(cat pid)'"));
    let answer = rlit_with(&dir, &python, &["-j1", "--order=lexical", "."]);
    let pid = dir.read("pid").trim().to_owned();
    answer.exits(0).says(&format!("a.test: process {pid} (sleep 300) outlived the test"));
    assert!(!std::path::Path::new("/proc").join(pid).exists());
}

#[needs("ctest", "lit23")]
#[test]
fn signals_are_ignored_and_blocked_as_under_each_driver() {
    let (python, ctest) = (need_lit(23), need("ctest"));
    let show = "grep -E ^Sig(Blk|Ign) /proc/self/status";
    let (suite, tree) = (Dir::new(), Dir::new());
    suite.write("lit.cfg", PYTHON_CONFIG).write("a.test", test_file(&show.replace("(Blk|Ign)", "[BI]")));
    tree.write("CTestTestfile.cmake", format!("add_test(a \"{}\")", show.replace(' ', "\" \"")));
    let callers = [&["--default-signal"][..], &["--ignore-signal=HUP,INT,QUIT,TERM,USR1,XFSZ", "--block-signal=USR2"]];
    for (dir, driver, flag) in [(&suite, python.with_file_name("lit"), "-a"), (&tree, ctest, "-V")] {
        for caller in callers {
            // With no terminal, as in CI.
            let masks = |program: &std::path::Path, flags: &[&str]| {
                let mut command = dir.program("setsid");
                command.args(["-w", "env"]).args(caller).arg(program).args(flags).env("RLIT_PYTHON", &python);
                let text = Answer::of(&mut command).exits(0).text();
                // The higher digits hold the C library's own signals.
                let mask = |name| text.split_once(name).expect(&text).1[10..17].to_owned();
                ["SigBlk:", "SigIgn:"].map(mask)
            };
            assert_eq!(masks(RLIT.as_ref(), &["-a", "."]), masks(&driver, &[flag, "."]), "{driver:?} {caller:?}");
        }
    }
}

#[needs("ctest")]
#[test]
fn an_entry_is_treated_as_under_ctest() {
    let dir = Dir::new();
    let entries = r#"
        add_test(interrupted sh -c "kill -INT $$; exit 0")
        add_test(late sh -c "(sleep 3; echo bad) &")
        set_tests_properties(late PROPERTIES FAIL_REGULAR_EXPRESSION bad)
        add_test(reads grep answer)
    "#;
    dir.write("CTestTestfile.cmake", entries).write("input", "answer\n");
    let answer = Answer::of(dir.command(&["."]).stdin(std::fs::File::open(dir.path("input")).unwrap()));
    answer.gives("interrupted", "FAIL").gives("late", "FAIL").gives("reads", "PASS");
}
