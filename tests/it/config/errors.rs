//! A bad TOML config stops the run with its file, line and cause.

use super::PASS;
use crate::support::Dir;

#[test]
fn an_unknown_key_gets_a_caret_and_the_nearest_key() {
    let dir = Dir::suite("[backends.hip]\n  compilr = 'hipcc'");
    let expected = "lit.cfg.toml:4:3: unknown key 'compilr'; did you mean 'compiler'?
    compilr = 'hipcc'
    ^^^^^^^";
    dir.rlit(&["."]).exits(2).says(expected);
}

#[test]
fn each_fault_names_its_line_and_cause() {
    let cases = [
        ("test_source_root = '.'", "did you mean 'source-root'?"),
        ("timeout = ", "lit.cfg.toml:3:"),
        ("name = 'again'", "duplicate key"),
        ("excludes = 'Inputs'", "expected a list"),
        ("timeout = -1", "expected a whole number, 0 or more, found '-1'"),
        ("timeout = [1]", "expected a single value"),
        ("variants.a.name = ''", "the name is empty"),
        ("pipefail = 'maybe'", "expected true or false"),
        ("shell = 'zsh'", "\"internal\" or \"external\""),
        ("source-root = 'nowhere'", "is not a folder"),
        ("extends = 'nowhere.toml'", "does not exist"),
        ("extends = 'lit.cfg.toml'", "extend itself"),
        ("features = ['${env:RLIT_UNSET}']", "the variable RLIT_UNSET is not set"),
        ("features = ['${param:x}']", "pass -D x=VALUE"),
        ("features = ['${evn:X}']", "did you mean '${env:'?"),
        ("features = ['${env:X']", "no closing"),
        ("requires = 'a &&'", "not a feature expression"),
        ("unsupported = 'not on this machine'", "not a feature expression"),
        ("unsupported-reason = 'why'", "needs unsupported = true"),
        ("default-gpu-mem = '4096'", "ambiguous"),
        ("gpu-mem-unit = 'GiG'", "unknown unit"),
        ("max-processes-per-device = 0", "1 or more"),
        ("skip-patterns = ['ok', '(']", "unclosed group"),
        ("skip-patterns = ['a*']", "would skip every test"),
        ("parallelism-group = 'gpu'", "[parallelism-groups] has no 'gpu'"),
        ("[backends.hpi]", "did you mean 'hip'?"),
        ("backends.mine.runtime = 'metal'", "metal"),
        ("backends.'a/b'.runtime = 'host'", "only letters"),
        ("substitutions.'' = 'x'", "needs a key"),
        ("substitute = [{ regex = '(', value = '' }]", "lit.cfg.toml:3:25:"),
        ("substitute = [{ value = '' }]", "either 'key' or 'regex'"),
        ("tools.nope = { required = true }", "nope was not found on PATH"),
        ("tools.nope = { requird = true }", "did you mean 'required'?"),
        ("env.'A=B' = 'x'", "cannot be the name of a variable"),
        ("queries.q.command = 'false'", "ended with status 1"),
        ("queries.q = { command = 'sleep 100', timeout = 1 }", "no answer in 1 s"),
        ("folders.nowhere = {}", "no such folder"),
        ("if = 'x'", "belongs in a [[when]]"),
        ("when = [{ features = ['x'] }]", "needs 'if' or 'unless'"),
        ("when = [{ if = 'no-device' }]", "not known while the config loads"),
        ("when = [{ if.platform = 'linx' }]", "did you mean 'linux'?"),
        ("when = [{ unless = 'cmake', error = 'install CMake' }]", ": install CMake"),
    ];
    for (line, cause) in cases {
        let dir = Dir::suite(line);
        let answer = dir.write("a.test", PASS).rlit(&["."]);
        answer.exits(2).says("lit.cfg.toml:3:").says(cause).never_says("PASS");
    }
}

#[test]
fn a_local_file_cannot_move_the_suite() {
    let dir = Dir::suite("");
    dir.write("sub/lit.local.cfg.toml", "\nexec-root = 'out'");
    dir.rlit(&["."]).exits(2).says("lit.local.cfg.toml:2:13: only the suite's own config");
}

#[test]
fn limits_are_refused_by_name() {
    let dir = Dir::suite("");
    let file = std::fs::File::options().append(true).open(dir.path("lit.cfg.toml"));
    file.unwrap().set_len((16 << 20) + 1).unwrap();
    dir.rlit(&["."]).exits(2).says("config size limit of 16 MiB");

    let doubling = (1..40).map(|n| format!("p{n} = '${{param:p{0}}}${{param:p{0}}}'\n", n - 1));
    let dir = Dir::suite(&format!("[params]\np0 = 'x'\n{}", doubling.collect::<String>()));
    dir.rlit(&["."]).exits(2).says("config size limit of 16 MiB");

    let nested = "${param:x:-".repeat(300) + &"}".repeat(300);
    Dir::suite(&format!("features = ['{nested}']")).rlit(&["."]).exits(2).says("nesting limit");

    let deep = "[".repeat(100_000);
    Dir::suite(&format!("features = {deep}")).rlit(&["."]).exits(2).says("lit.cfg.toml:3:");
}
