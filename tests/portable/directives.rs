//! Directives and substitutions, in suites with no backends.

use crate::support::Dir;

#[test]
fn each_directive_gives_its_verdict() {
    let cases = [
        ("RUN: true", "PASS"),
        ("RUN: true\nRUN: false", "FAIL"),
        ("RUN:", "UNSUPPORTED"),
        ("no directive", "UNRESOLVED"),
        ("REQUIRES: fast, !slow\nRUN: true", "PASS"),
        ("REQUIRES: fast && slow\nRUN: false", "UNSUPPORTED"),
        ("UNSUPPORTED: f{{.*}}\nRUN: false", "UNSUPPORTED"),
        ("XFAIL: *\nRUN: false", "XFAIL"),
        ("XFAIL: fast\nRUN: true", "XPASS"),
        ("XFAIL: *\nRUN: echo 'open", "UNRESOLVED"),
        ("REQUIRES: slow\nRUN: %if", "UNSUPPORTED"),
        ("RUN: true\nEND.\nRUN: false", "PASS"),
        ("ALLOW_RETRIES: 1\nRUN: cat %t || not touch %t", "FLAKYPASS"),
        ("DEFINE: %{is} = false\nRUN: not %{is}\nREDEFINE: %{is} = true\nRUN: %{is}", "PASS"),
        ("RUN: %if fast %{ true %} %else %{ false %}", "PASS"),
        ("RUN: act words %(line) | FileCheck %s\nCHECK: [[@LINE-1]]", "PASS"),
    ];
    let dir = Dir::suite("features = [\"fast\"]");
    for (number, (source, _)) in cases.iter().enumerate() {
        dir.write(&format!("{number}.test"), source);
    }
    let answer = dir.rlit(&["-v", "."]);
    for (number, (_, verdict)) in cases.iter().enumerate() {
        answer.exits(1).gives(&format!("{number}.test"), verdict);
    }
}

#[test]
fn a_bad_test_names_its_line_and_the_others_run() {
    let dir = Dir::suite("");
    dir.write("bad.test", "RUN: true\n\nREQUIRES: a &&\n").write("good.test", "RUN: true");
    let answer = dir.rlit(&["-v", "."]);
    answer.exits(1).gives("bad.test", "UNRESOLVED").gives("good.test", "PASS");
    answer.says("bad.test:3: in REQUIRES: expected a feature");
}

#[test]
fn no_line_runs_if_a_later_one_is_malformed() {
    let dir = Dir::suite("");
    dir.write("a.test", "RUN: touch ran\nRUN: echo >");
    dir.rlit(&["."]).gives("a.test", "UNRESOLVED");
    assert!(!dir.path("ran").exists());
}

#[test]
fn a_skip_is_blamed_on_its_line() {
    let dir = Dir::suite("");
    dir.write("a.test", "RUN: false\nexpected = \"UNSUPPORTED: true");
    dir.rlit(&["-a", "."]).gives("a.test", "UNSUPPORTED").says("a.test:2");
}

#[test]
fn however_a_test_is_saved_it_gives_the_same_verdict() {
    let source = "RUN: act words \\\nRUN: x | FileCheck %s\nXFAIL: never\nCHECK: {{^.x.$}}\nRUN: cat %s\n";
    let wide = |bytes: fn(u16) -> [u8; 2]| format!("\u{feff}{source}").encode_utf16().flat_map(bytes).collect();
    let forms: [Vec<u8>; 7] = [
        source.replace('\n', "\r\n").into(),
        source.replace('\n', "\r").into(),
        format!("\u{feff}{source}").into(),
        [b"caf\xe9\n", source.as_bytes()].concat(),
        source.trim_end().into(),
        wide(u16::to_le_bytes),
        wide(u16::to_be_bytes),
    ];
    let dir = Dir::suite("");
    for (number, form) in forms.iter().enumerate() {
        dir.write(&format!("{number}.test"), form);
    }
    dir.rlit(&["-v", "."]).exits(0).says("Passed: 7");
}

#[test]
fn line_ends_and_encodings_hide_no_command() {
    let dir = Dir::suite("");
    dir.write("cr.test", "RUN: true\rRUN: false\r").write("mixed.test", "RUN: true\rRUN: false\n");
    dir.write(
        "lines.test",
        "\rRUN: echo -e '%(line)\\nb' > %t && cat %t | FileCheck %s\rCHECK: [[@LINE-1]]\rCHECK-NEXT: b\r",
    );
    dir.write("wide.test", "RUN: false\n".encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    let answer = dir.rlit(&["-v", "."]);
    answer.gives("cr.test", "FAIL").gives("mixed.test", "FAIL").gives("lines.test", "PASS");
    answer.gives("wide.test", "UNRESOLVED").says("UTF-16");
}

#[test]
fn near_misses_warn_and_keep_lits_verdict() {
    let dir = Dir::suite("features = [\"fast-math\", \"sm_90\"]");
    dir.write("a.test", "RUN: true\nRUN : false\nREQUIRE: x\nUNSUPPORTED: no-devcie, fast_math, sm_80, other");
    let answer = dir.rlit(&["."]);
    answer.exits(0).gives("a.test", "PASS").says("4 warning(s)");
    answer.says("a.test:2: warning: 'RUN :' is not a directive").says("did you mean 'REQUIRES:'?");
    answer.says("a.test:4: warning: nothing defines the feature 'no-devcie'; did you mean 'no-device'?");
}

#[test]
fn a_probe_runs_once_and_only_if_asked() {
    let dir = Dir::suite("[probes]\nyes = \"echo . >> %S/count\"\nno = \"false\"\nunused = \"touch %S/unused\"");
    dir.write("a.test", "REQUIRES: yes\nRUN: true").write("b.test", "RUN: %if yes && !no %{true%} %else %{false%}");
    dir.write("c.test", "REQUIRES: no\nRUN: true").write("filtered.test", "REQUIRES: unused\nRUN: true");
    let answer = dir.rlit(&["-v", "--filter-out=filtered", "."]);
    answer.gives("a.test", "PASS").gives("b.test", "PASS").gives("c.test", "UNSUPPORTED");
    assert_eq!((dir.read("count").as_str(), dir.path("unused").exists()), (".\n", false));
}
