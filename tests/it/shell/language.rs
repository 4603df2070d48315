//! The internal shell, case by case. Where lit is installed, it must give the same verdicts.

use super::{PYTHON_CONFIG, Table, rlit_with};
use crate::support::{Dir, need_lit};

/// What every version of lit agrees on, oddities included.
const COMMON: &str = r#"
    PASS        false; true
    FAIL        true; false
    PASS        false && nothing || true
    FAIL        true || nothing && false
    FAIL        false | true
    PASS        seq 100000 | head -n 1
    FAIL        nothing || true
    FAIL        not nothing
    FAIL        A=1 true
    XFAIL       nothing ;; @XFAIL: *
    UNRESOLVED  true & true
    UNRESOLVED  true << X
    UNRESOLVED  true > missing/f
    UNRESOLVED  not true < missing
    UNRESOLVED  true < .
    FAIL        true 1> f
    FAIL        true 1>&2
    PASS        sh -c 'echo e >&2' >&2 ;; grep e 2
    PASS        sh -c 'echo o; echo e >&2' 2>&1 > f | grep -x e ;; grep -x o f
    PASS        sh -c 'echo o; echo e >&2' > f 2>&1 ;; grep -x e f ;; grep -x o f
    PASS        sh -c 'echo e >&2' 2> f ;; sh -c 'echo e >&2' 2>> f ;; grep -c e f | grep -x 2
    PASS        true > a > b ;; test ! -e a -a -e b
    PASS        seq 3 > f | not grep .
    PASS        echo $HOME ~ `x` #c > f ;; grep -xF '$HOME ~ `x` #c' f
    PASS        test "a\"b\\c\d" = 'a"b\c\d' ;; test a\ b = 'a b' ;; test \a = '\a'
    PASS        touch b.c a.c .h.c ;; printf '%%s,' *.c | grep -x '%S/a.c,%S/b.c,'
    PASS        touch a ;; test [a] = '[a]' ;; test *.none = '*.none' ;; test [a]* = %S/a
    PASS        mkdir -p d/e ;; touch d/f ;; test d/*/ = %S/d/e/ ;; test **/f = %S/d/f
    FAIL        touch a1 a2 ;; true > a?
    PASS        mkdir d ;; printf '#!/bin/sh\n' > d/x ;; chmod +x d/x ;; ./d/x
    FAIL        mkdir d ;; printf '#!/bin/sh\n' > d/x ;; chmod +x d/x ;; d/x
    FAIL        echo true > x ;; chmod +x x ;; not ./x
    PASS        export PATH=%S:/bin:/usr/bin ;; not uname --bad ;; ln -s /usr/bin/true uname ;; uname --bad
    PASS        mkdir d ;; cd d ;; touch f ;; cd .. ;; test -f d/f
    PASS        cd missing
    FAIL        cd missing ;; not false
    FAIL        cd missing ;; not cat f
    FAIL        cd missing ;; true | true > f
    FAIL        cd a b
    PASS        mkdir d ;; pushd d ;; popd ;; test -d d
    FAIL        not popd
    PASS        export A=$B ;; export C ;; printenv A | grep -xF '$B' ;; not printenv C
    FAIL        export A=1 B=2
    PASS        export A=1 ;; env -u A B=2 not env C=3 printenv A ;; not printenv B
    FAIL        env A=1 echo hi
    FAIL        mkdir d | true
    FAIL        not --crash echo hi
    PASS        mkdir d > f ;; test ! -e f
    PASS        echo -n -e 'a\tb' > f ;; printf 'a\tb' | cmp - f
    PASS        echo -ne x > f ;; grep -x -e '-ne x' f ;; echo -ne x | grep -x x
    FAIL        echo hi 2>&1
    UNRESOLVED  echo -e '\x'
    PASS        ! false ;; not not true ;; ! true | true || true
    FAIL        ! true | false
    PASS        ! sh -c 'kill -SEGV $$' ;; not not not sh -c 'kill -SEGV $$'
    FAIL        not
    PASS        sh -c 'kill -INT $$'
    FAIL        setsid false
    PASS        mkdir d d -p d/e/f ;; mkdir d ;; not mkdir x/y
    UNRESOLVED  touch f ;; mkdir -p f
    FAIL        not rm -f
    FAIL        not rm -x f
    PASS        rm -f none ;; not rm none ;; touch a1 a2 ;; rm a? ;; test ! -e a1
    PASS        ln -s none l ;; rm -f l ;; test -L l
    PASS        : anything > f ;; test ! -e f
    PASS        echo a > f ;; cat f >> f ;; cat f f | wc -l | grep -w 4
    PASS        printf '\001\t\211\377' > f ;; cat -v f | grep -x '\^A.M-^IM-^?'
    PASS        printf 'a\r\n' > f ;; cat f | cmp - f
    PASS        not cat - ;; not cat -n %s ;; not cat missing
    PASS        printf ' a  b\r\n' > f ;; echo a b > g ;; not diff f g ;; diff -b f g ;; diff -w f - < g ;; not diff -q g g
    PASS        printf 'a\r\n' > f ;; echo a > g ;; diff --strip-trailing-cr f g ;; not diff g missing
    PASS        printf '\377 \n' > f ;; printf '\377\n' > g ;; not diff -w f g | grep -xF '+\xff'
    PASS        seq 9 > f ;; seq 2 10 > g ;; not diff -U1 f g | tail -n +3 | tr '\n' '|' | grep -xF '@@ -1,2 +1 @@|-1| 2|@@ -9 +8,2 @@| 9|+10|'
    PASS        seq 2 > f ;; printf '1\nx\n' > g ;; not diff f g | tail -n +4 | tr '\n' '|' | grep -xF '*** 1,2 ****|  1|! 2|--- 1,2 ----|  1|! x|'
    PASS        mkdir -p a/s b/s ;; diff -r a b ;; not diff a b ;; touch a/s/f ;; not diff -r a b | grep -x 'Only in %S/a/s: f'
    PASS        sh -c '(sleep 0.2; echo late > f) &' ;; grep late f
"#;

/// lit's `rm` removes what any other refuses, and a suite that was written for lit may count on that.
const RM_OF_LIT: &str = r#"
    PASS        mkdir d ;; not rm d ;; test ! -e d
    PASS        touch f g ;; rm f/ none/../g ;; test ! -e f -a ! -e g
    PASS        mkdir d ;; rm -r d/. ;; test ! -e d
    PASS        touch f ;; not rm %S/f/ ;; rm -f %S/f/ ;; test -e f
    FAIL        mkdir d ;; rm -rf %S/d/.
"#;

/// The system's `rm` gives the same verdicts.
const RM_OF_TOML: &str = r#"
    PASS        mkdir d ;; touch d/f g ;; not rm d ;; not rm -f d g ;; not rm -f %S/d/ ;; test -e d/f -a ! -e g
    PASS        touch f ;; not rm f/ ;; not rm none/../f ;; rm -f f/ none/../f %S/f/ ;; test -e f
    PASS        mkdir -p d/e ;; not rm -rf . ;; not rm -rf d/. ;; not rm -rf d/e/../ ;; not rm -r %S/d/. ;; test -d d/e
    PASS        mkdir -p d/e ;; ln -s none l ;; rm -r ./d/ l ;; test ! -e d -a ! -L l
"#;

/// What lit 23 does and lit 18 does not.
const NEWEST: &str = r#"
    UNRESOLVED  touch f ;; true ;
    UNRESOLVED  > f true
    UNRESOLVED  true |& true
    UNRESOLVED  true 'open
    UNRESOLVED  true a*"*"
    FAIL        not sh -c 'kill -SEGV $$'
    PASS        env -i printenv | not grep .
    PASS        test "\$" = '$'
    PASS        seq 3 | cat | cat | wc -l | grep -w 3
    PASS        echo -n 'a b' > f ;; test %{readfile:f} = 'a b'
    FAIL        not test %{readfile:f}
    PASS        umask 077 ;; touch f ;; ls -l f | grep -e -rw-------
    PASS        ulimit -n 50 ;; sh -c 'test $(ulimit -n) = 50' ;; env A=1 sh -c 'test $(ulimit -n) != 50'
    PASS        ulimit -f 10 ;; not sh -c 'exec seq 100 > f' ;; not cat %s > g
    FAIL        ulimit -c 0
    PASS        printf '# x\na\n' > f ;; echo a > g ;; diff -I '#' f g ;; not diff -I x f g
"#;

const LIT_18: &str = r#"
    PASS        printf 'a\r\n' > f ;; cat f | cmp - f
    UNRESOLVED  true ;
    UNRESOLVED  export A=1 B=2
    FAIL        ln -s %S %t ;; rm %t
    FAIL        mkdir d ;; ln -s %S/d %t ;; rm -r %t
    PASS        mkdir d ;; ln -s %S/d %t ;; rm -rf %t
    PASS        not sh -c 'kill -SEGV $$'
    FAIL        env A=1
    FAIL        env -i true
    PASS        test "\$" = '\$'
    PASS        seq 3 | cat | not grep .
    PASS        seq 3 | cat /dev/stdin | grep 3
    FAIL        umask 077
    PASS        test %{readfile:f} != x
"#;

const LIT_22: &str = r#"
    UNRESOLVED  mkdir -p %T
    PASS        true %%T
    FAIL        export A=1 B=2
    PASS        mkdir d ;; ln -s %S/d %t ;; rm %t
    PASS        printf 'a\r\nb\rc' > f ;; printf 'a\nb\nc' > g ;; cat f | cmp - g ;; cat -v f | cmp - g
    FAIL        printf 'a\r\n' > f ;; cat f | cmp - f
    PASS        printf 'a\r\n' > f ;; cat < f | cmp - f ;; cat /dev/stdin < f | not cmp - f
    PASS        printf 'a\r\n\377' > f ;; cat f | cmp - f
"#;

const LIT_15: &str = r#"
    FAIL        true ;
    FAIL        not true 'open
    PASS        not sh -c 'kill -SEGV $$'
"#;

/// Where lit is at fault, and rlit does what was meant.
const MENDED: &str = r#"
    PASS        echo what? > f ;; grep -xF 'what?' f
    PASS        mkdir dir ;; cd d?r ;; test -d ../dir
    PASS        export A=* ;; env B=? sh -c 'test "$A$B" = "*?"'
    PASS        touch f ;; ln -s f l ;; rm l ;; test -e f -a ! -L l
    PASS        mkdir d ;; touch d/f ;; ln -s d l ;; rm -rf l/ ;; test -e d/f -a ! -L l
    PASS        rm -rf '' ;; test -e %s
    PASS        diff -r %s %s
    PASS        cat %s > f ;; not printenv PYTHONPATH
    PASS        mkdir 'a[1]' ;; touch 'a[1]/f' ;; ls a[1]/* ;; cd 'a[1]' ;; ls *
    PASS        yes | head -n 1 ;; cat /dev/zero | head -c 1
    PASS        export -i ;; sh -c true
    PASS        seq 3 | sh -c 'sleep 0.2; sort' > f | true ;; count 3 < f
    FAIL        true > f 2> f ;; false > f 2> f
"#;

#[test]
fn lines_mean_what_they_mean_to_lit() {
    Table::new(&[COMMON, NEWEST].concat()).run("", &[]);
}

#[test]
fn env_with_no_command_feeds_its_pipeline() {
    let table = r#"
        FAIL  env A=1 | false
        FAIL  false | env
        FAIL  env A=1 | FileCheck %s ;; @CHECK: never printed
        PASS  env A=1 | FileCheck %s ;; @CHECK: {{^}}A=1
        PASS  env -i A=1 > f ;; count 1 < f ;; env | true
    "#;
    Table::new(table).run("", &[]);
}

#[needs("lit23")]
#[test]
fn under_a_python_config_env_with_no_command_gets_lits_verdict_and_a_warning() {
    let python = need_lit(23);
    Table::new("PASS env A=1 | false").run_beside_lit(&python);
    let dir = Dir::new();
    dir.write("lit.cfg", PYTHON_CONFIG).write("a.test", "RUN: env A=1 | false").write("b.test", "RUN: env");
    rlit_with(&dir, &python, &["."]).exits(0).says("warning: a.test: 'env A=1' has no command").never_says("b.test:");
}

#[test]
fn rm_in_a_toml_suite_refuses_what_the_systems_refuses() {
    Table::new(RM_OF_TOML).run("", &[]).says("/0/d is a directory").says("refusing to remove 'd/.'");
    Table::new(RM_OF_TOML).run("shell = 'external'", &[]);
}

#[needs("lit23")]
#[test]
fn rm_under_a_python_config_is_lits() {
    let python = need_lit(23);
    Table::new(RM_OF_LIT).run_beside_lit(&python);
}

#[test]
fn lits_own_faults_are_mended() {
    Table::new(MENDED).run("", &[]);
}

#[test]
fn pipefail_can_be_turned_off() {
    Table::new("PASS false | true\nFAIL true | false").run("pipefail = false", &[]);
}

#[needs("lit23")]
#[test]
fn lit_23_agrees() {
    let python = need_lit(23);
    Table::new(&[COMMON, NEWEST].concat()).run_beside_lit(&python);
}

#[needs("lit15", "lit18", "lit22")]
#[test]
fn a_suite_that_loads_an_older_lit_gets_its_rules() {
    for (version, table) in [(22, LIT_22), (18, LIT_18), (15, LIT_15)] {
        let python = need_lit(version);
        Table::new(table).run_beside_lit(&python);
    }
}

#[test]
fn tests_that_run_together_share_no_state() {
    let row = |n: u32| {
        let mask = n % 8;
        format!(
            "PASS mkdir d{n} ;; cd d{n} ;; export N={n} ;; umask 02{mask} ;; ulimit -n 1{n:02} ;; \
             sh -c 'test $N.$(umask).$(ulimit -n).$(basename $PWD) = {n}.002{mask}.1{n:02}.d{n}'\n"
        )
    };
    Table::new(&(0..40).map(row).collect::<String>()).run("", &["-j16"]);
}

#[test]
fn the_expanded_lines_of_a_test_stop_at_32_mib_in_all() {
    let defines = format!("DEFINE: %{{a}} = {}\nDEFINE: %{{b}} = {}\n", "x".repeat(8192), "%{a}".repeat(1024));
    let dir = Dir::suite("");
    dir.write("a.test", defines + &"RUN: : %{b}\n".repeat(10));
    dir.rlit(&["-v", "."])
        .gives("a.test", "UNRESOLVED")
        .says("a.test:6: the expanded lines pass the size limit of 32 MiB");
}
