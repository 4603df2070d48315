//! `compiler-launcher`, with the real ccache.

use crate::support::{Answer, Dir, need};

/// A suite whose compiler is a wrapper, as hipcc is, round `inner`, which is another.
fn suite() -> Dir {
    need("ccache");
    let table = "compiler = 'bin/wrapper'\nflags = ['-I%S/first', '-I%S/second', '-DFLAG=${param:flag:-1}']";
    let dir = Dir::suite(&format!("extra-suffixes = ['.c']\ncompiler-launcher = 'ccache'\n[backends.host]\n{table}"));
    dir.script("bin/wrapper", "#!/bin/sh\nexec \"${0%/*}/inner\" \"$@\"\n");
    dir.script("bin/inner", "#!/bin/sh\nexec cc -DINNER=1 \"$@\"\n");
    dir.write("first/other.h", "").write("second/value.h", "#define HEADER 1\n");
    write_test(&dir, 1);
    dir
}

fn write_test(dir: &Dir, source: u32) {
    dir.write(
        "a.c",
        format!(
            "// RUN: %{{build}} -lm -o %t\n// RUN: %{{run}} %t > %S/.printed\n#include <stdio.h>\n#include <value.h>\n\
             int main(void) {{ return printf(\"%d %d %d %d\", {source}, HEADER, FLAG, INNER) < 0; }}\n"
        ),
    );
}

fn rlit(dir: &Dir, args: &[&str]) -> Answer {
    Answer::of(dir.command(&["-v", "."]).args(args).env("CCACHE_DIR", dir.path(".cache")))
}

fn hits(dir: &Dir) -> u32 {
    let stats = Answer::of(dir.program("ccache").arg("--print-stats").env("CCACHE_DIR", dir.path(".cache")));
    let counts = stats.stdout.lines().filter_map(|line| line.split_once("_cache_hit\t"));
    counts.map(|(_, count)| count.parse::<u32>().unwrap()).sum()
}

#[needs("ccache")]
#[test]
fn an_unchanged_build_is_a_hit_and_any_change_rebuilds() {
    let dir = suite();
    let prints = |args: &[&str], text: &str, expected_hits| {
        rlit(&dir, args).gives("a.c [host]", "PASS");
        assert_eq!((dir.read(".printed").as_str(), hits(&dir)), (text, expected_hits));
    };
    prints(&[], "1 1 1 1", 0);
    prints(&[], "1 1 1 1", 1);
    std::fs::remove_dir_all(dir.path("Output")).unwrap();
    prints(&[], "1 1 1 1", 2);
    write_test(&dir, 2);
    prints(&[], "2 1 1 1", 2);
    dir.write("second/value.h", "#define HEADER 2\n");
    prints(&[], "2 2 1 1", 2);
    dir.write("first/value.h", "#define HEADER 3\n");
    prints(&[], "2 3 1 1", 2);
    prints(&["-Dflag=2"], "2 3 2 1", 2);
    dir.script("bin/inner", "#!/bin/sh\nexec cc -DINNER=2 \"$@\"\n");
    prints(&["-Dflag=2"], "2 3 2 2", 2);
}

#[needs("ccache")]
#[test]
fn a_new_header_in_a_subfolder_that_shadows_the_old_one_rebuilds() {
    let dir = suite();
    dir.write("first/lib/other.h", "").write("second/lib/status.h", "#define STATUS 0\n");
    let source = "#include <lib/status.h>\nint main(void) { return STATUS; }\n";
    dir.write("a.c", format!("// RUN: %{{build}} -o %t\n// RUN: %{{run}} %t\n{source}"));
    for _ in 0..2 {
        rlit(&dir, &[]).gives("a.c [host]", "PASS");
    }
    assert_eq!(hits(&dir), 1);
    dir.write("first/lib/status.h", "#define STATUS 1\n");
    rlit(&dir, &[]).gives("a.c [host]", "FAIL");
}

#[needs("ccache")]
#[test]
fn errors_warnings_and_other_outputs_are_as_without_it() {
    let dir = suite();
    let lines = "// RUN: not %{build} -DBAD -o %t 2>&1 | grep -c 'error: #error refused\\|error: refused' | grep -x 1\n\
                 // RUN: %{build} -o %t 2>&1 | grep -c 'warning: .*careful' | grep -x 1\n\
                 // RUN: %{build} -S -o - | grep main\n\
                 // RUN: %{build} -c -o %t.o && %{cc} %t.o -o %t && %t\n";
    dir.write(
        "a.c",
        format!("{lines}#warning careful\n#ifdef BAD\n#error refused\n#endif\nint main(void) {{ return 0; }}\n"),
    );
    for _ in 0..2 {
        rlit(&dir, &[]).gives("a.c [host]", "PASS");
    }
}

#[test]
fn a_launcher_that_is_missing_changes_no_verdict() {
    let dir = Dir::suite("extra-suffixes = ['.c']\ncompiler-launcher = 'no-such-cache'\n[backends.host]");
    dir.write("a.c", "// RUN: not %{build} -o %t\nint main(void) { return 0; }\n");
    rlit(&dir, &[]).gives("a.c [host]", "FAIL").says("'no-such-cache' was not found");
}

/// ccache alone sees only the host pass of an OpenMP compile, and would give back the old object.
#[needs("ccache", "clang-19", "hipcc")]
#[test]
fn a_header_that_only_the_device_pass_reads_rebuilds() {
    let cases = [
        ("hip", "hipcc", "__HIP_DEVICE_COMPILE__", "__attribute__((device, used)) const char mark[] = MARK;", ""),
        (
            "openmp",
            "clang-19",
            "__AMDGCN__",
            "#pragma omp declare target\nchar mark[] = MARK;\n#pragma omp end declare target",
            "-nogpulib",
        ),
    ];
    for (backend, compiler, device_macro, code, flag) in cases {
        let compiler = need(compiler);
        let table = format!("compiler = '{}'\narchs = ['gfx90a']", compiler.display());
        let dir = Dir::suite(&format!(
            "extra-suffixes = ['.cpp']\ncompiler-launcher = 'ccache'\n[backends.{backend}]\n{table}"
        ));
        dir.write(
            "a.cpp",
            format!(
                "// RUN: %{{build}} {flag} -c -o %t.o\n// RUN: cp %t.o %S/.object\n\
                 #ifdef {device_macro}\n#include \"device.h\"\n#else\n#define MARK \"host-mark\"\n#endif\n{code}\n"
            ),
        );
        let build = |mark: &str| {
            dir.write("device.h", format!("#define MARK \"{mark}\"\n"));
            rlit(&dir, &["--device", "none"]).exits(0);
            (std::fs::read(dir.path(".object")).unwrap(), hits(&dir))
        };
        let (first, again, changed) = (build("first-one"), build("first-one"), build("other-one"));
        assert!(first.0 == again.0 && first.0 != changed.0, "{backend}");
        assert_eq!([first.1, again.1, changed.1], [0, 1, 1], "{backend}");
    }
}
