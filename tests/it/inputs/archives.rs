//! `--mode run-only` refuses a build if any file that it used has changed.

use super::{CACHE, sh};
use crate::support::{Dir, RLIT};

/// A suite in `s` whose one test compiles with `flags`, and takes its exit status from `r.h`.
fn suite(flags: &str) -> Dir {
    let dir = Dir::new();
    let config =
        "name = 's'\nsuffixes = ['.c']\nexcludes = ['in', 'link']\nsubstitutions.'%{in}' = '%S/in'\n[backends.host]";
    let flags = flags.replace("BESIDE", &dir.path("beside").to_string_lossy());
    let lines = format!("// RUN: %{{build}} {flags} -o %t\n// RUN: %{{run}} %t > out.txt\n");
    dir.write("s/lit.cfg.toml", config).write("s/a.c", lines + "#include \"r.h\"\nint main(void) { return R; }\n");
    for header in ["s/in/r.h", "s/in/2/r.h", "beside/r.h"] {
        dir.write(header, "#define R 0\n");
    }
    dir.write("s/in/r.c", "int r;\n").write("s/in/1/other.h", "#define R 1\n");
    sh(&dir, "ln -s in s/link");
    dir
}

#[needs("cc")]
#[test]
fn every_file_that_the_build_used_counts() {
    for (flags, edit, refusal) in [
        ("-I%{in} %{in}/r.c", "echo >> s/in/r.c", "in/r.c has changed"),
        ("-I in", "echo >> s/in/r.h", "in/r.h has changed"),
        ("-IBESIDE", "echo >> beside/r.h", "../beside/r.h has changed"),
        ("-I%S/in/1 -I%S/in/2", "cp s/in/1/other.h s/in/1/r.h", "in/1/r.h has appeared"),
        ("-I link", "ln -sfn in/2 s/link", "link has changed"),
        ("-I in %S/in/*.c", "touch s/in/new.c", "in has changed"),
    ] {
        let dir = suite(flags);
        dir.rlit(&["--mode=build-only", "s"]).exits(0);
        for _ in 0..2 {
            dir.rlit(&["--mode=run-only", "s"]).exits(0).gives("a.c [host]", "PASS");
        }
        sh(&dir, edit);
        dir.rlit(&["--mode=run-only", "s"]).exits(2).says(refusal);
    }
}

#[needs("cc")]
#[test]
fn without_observing_every_file_nearby_counts() {
    for edit in ["echo >> s/in/2/r.h", "touch s/r.h", "echo >> beside/r.h"] {
        let dir = suite("-IBESIDE");
        // Inside an observed test, rlit cannot observe.
        let build = format!(
            "RUN: {RLIT} --mode=build-only --archive=../s/a.tgz ../s 2>&1 | grep -c 'cannot observe' | grep -x 1"
        );
        dir.write("outer/lit.cfg.toml", crate::support::CONFIG).write("outer/a.test", build);
        dir.rlit(&[CACHE, "-v", "outer"]).exits(0);
        let run_only = || dir.rlit(&["--mode=run-only", "--archive=s/a.tgz", "-o", "s/results.json", "s"]);
        for _ in 0..2 {
            run_only().exits(0);
        }
        sh(&dir, edit);
        run_only().exits(2).says("has changed since the build");
    }
}
