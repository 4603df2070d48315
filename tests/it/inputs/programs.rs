//! Compilers, static programs, debuggers and sanitizers work while they are observed.

use super::{cached, sh};
use crate::support::{Dir, need};

const READER: &str = "#include <stdio.h>\n#include <stdlib.h>\n\
    int main(int count, char **words) {\n\
      if (count > 2) *(void *volatile *)malloc(64) = 0;\n\
      FILE *file = fopen(words[1], \"r\");\n\
      return !file || getc(file) != 'g';\n\
    }\n";

#[needs("cc", "gdb")]
#[test]
fn static_programs_debuggers_and_sanitizers_are_followed() {
    let dir = Dir::suite("");
    dir.write("reader.c", READER);
    sh(&dir, "cc -static reader.c -o static; cc -fsanitize=address reader.c -o sanitized");
    dir.write("static.test", "RUN: %S/static %S/static.txt");
    dir.write(
        "leak.test",
        "RUN: %S/sanitized %S/leak.txt\nRUN: not %S/sanitized %s x 2>&1 | grep LeakSanitizer:.detected",
    );
    dir.write("gdb.test", "RUN: gdb -nx -batch -ex 'b main' -ex run -ex c --args %S/static %S/gdb.txt | grep normally");
    let names = ["gdb", "leak", "static"];
    for name in names {
        dir.write(&format!("{name}.txt"), "good");
    }
    cached(&dir, &[]).ran(&["gdb.test", "leak.test", "static.test"]).exits(0);
    cached(&dir, &[]).ran(&[]);
    for name in names {
        let (test, data) = (format!("{name}.test"), format!("{name}.txt"));
        // A static program may look at the times of what it opens, so the very file is put back.
        sh(&dir, &format!("mv {data} ../before"));
        cached(dir.write(&data, "evil"), &[]).ran(&[&test]).gives(&test, "FAIL");
        sh(&dir, &format!("mv ../before {data}"));
    }
}

#[needs("clang-19")]
#[test]
fn offloaded_programs_are_cached_until_their_header_changes() {
    let compiler = need("clang-19");
    let table = format!("compiler = '{}'", compiler.display());
    let dir = Dir::suite(&format!("extra-suffixes = ['.c']\n[backends.openmp]\n{table}"));
    let main = "int main(void) {\n  int x = 1;\n#pragma omp target map(x)\n  x = STATUS;\n  return x;\n}\n";
    dir.write("a.c", format!("// RUN: %{{build}} -o %t\n// RUN: %{{run}} %t\n#include \"status.h\"\n{main}"));
    let with_status = |status: u32| cached(dir.write("status.h", format!("#define STATUS {status}\n")), &[]);
    assert_eq!(with_status(0).codes.values().collect::<Vec<_>>(), ["PASS"]);
    // The runtime leaves a file in /tmp, whose name may by chance not look random.
    with_status(0);
    with_status(0).ran(&[]);
    with_status(1).answer.exits(1);
}

#[needs("ccache")]
#[test]
fn a_build_through_ccache_is_cached_and_sees_its_headers() {
    let env = "[env]\nCCACHE_DIR = '${dir:config}/../ccache'";
    let dir = Dir::suite(&format!("extra-suffixes = ['.c']\ncompiler-launcher = 'ccache'\n{env}\n[backends.host]"));
    dir.write(
        "a.c",
        "// RUN: %{build} -o %t\n// RUN: %{run} %t\n#include \"status.h\"\nint main(void) { return STATUS; }",
    );
    let with_status = |status: u32| cached(dir.write("status.h", format!("#define STATUS {status}\n")), &[]);
    with_status(0).ran(&["a.c [host]"]).exits(0);
    with_status(0).ran(&[]);
    with_status(1).answer.exits(1);
}
