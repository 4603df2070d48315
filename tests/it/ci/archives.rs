use super::{KERNEL, codes, hip_suite, words};
use crate::support::fake_hip::FakeHip;
use crate::support::{Answer, Dir, need, project};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use std::fs;
use std::io::Read;

const BUILD: &str = "suite --mode build-only --arch gfx90a,gfx1100 --archive a.tar.gz";
const RUN: &str = "suite --mode run-only --archive a.tar.gz -v";

/// Another checkout of the sources, with the archive.
pub fn elsewhere(builder: &Dir) -> Dir {
    let runner = Dir::new();
    let entries = walkdir::WalkDir::new(builder.root()).into_iter();
    for entry in entries.filter_entry(|entry| entry.file_name() != "Output").flatten() {
        if entry.file_type().is_file() {
            let name = entry.path().strip_prefix(builder.root()).unwrap();
            runner.write(name.to_str().unwrap(), fs::read(entry.path()).unwrap());
        }
    }
    runner
}

fn run_only(dir: &Dir, line: &str) -> Answer {
    FakeHip::new(dir, &["gfx90a:8G"]).rlit(&words(line))
}

#[needs("clang-19")]
#[test]
fn real_offload_runs_from_another_folder_with_no_compiler() {
    let clang = need("clang-19");
    let builder = Dir::new();
    let config = "name = \"s\"\nsuffixes = [\".c\"]\n[backends.openmp]\ncompiler = \"clang-19\"\n";
    builder.write("suite/lit.cfg.toml", config).write(
        "suite/a.c",
        "// RUN: %{build} -o %t\n// RUN: %{run} %t | FileCheck %s\n// CHECK: on the host: 0\n\
         #include <omp.h>\n#include <stdio.h>\nint main(void) {\n  int host = 1;\n\
         #pragma omp target map(from: host)\n  host = omp_is_initial_device();\n\
         printf(\"on the host: %d\\n\", host);\n}\n",
    );
    builder.rlit(&words("suite --mode build-only --archive a.tar.gz --min-run 1")).exits(0);
    let runner = elsewhere(&builder);
    drop(builder);
    let mut command = runner.command(&words(&format!("{RUN} --min-run 1 --require-device")));
    let answer = Answer::of(command.env("PATH", runner.path("empty")));
    answer.exits(0).says("PASS").never_says(&clang.to_string_lossy());
}

#[test]
fn the_two_halves_merge_to_the_verdicts_of_one_run() {
    let builder = hip_suite("");
    builder.write("suite/a.hip", KERNEL);
    builder.write("suite/a.hip.hip", format!("REQUIRES: gpu-mem>=12G\n{KERNEL}"));
    builder.write("suite/broken.hip", format!("{KERNEL}#error the cause\n"));
    builder.write("suite/known.hip", format!("XFAIL: *\n{KERNEL}#error known\n"));
    builder.write("suite/known-at-run.hip", "XFAIL: *\nRUN: %{build} -o %t\nRUN: %{run} false\n");
    builder.write("suite/compiles.hip", "RUN: %{build} -o %t\n");
    builder.write("suite/plain.test", "RUN: true\n");
    builder.write(
        "suite/files.hip",
        "RUN: mkdir -p %t.dir/empty && %{build} -o %T/shared && ln -sf %T/shared %t.dir/link\n\
         RUN: %{run} %t.dir/link && %{run} %T/shared && test -d %t.dir/empty\n",
    );
    let cards = ["gfx90a:8G", "gfx1100:16G"];
    builder.rlit(&words(&format!("{BUILD} -o built.json"))).exits(1);
    let runner = elsewhere(&builder);
    FakeHip::new(&builder, &cards).rlit(&words("suite -o whole.json")).exits(1);

    let answer = FakeHip::new(&runner, &cards).rlit(&words(&format!("{RUN} -o ran.json")));
    answer.exits(1).says("#error the cause").gives("files.hip [hip:gfx90a]", "PASS");
    runner.rlit(&words("--merge built.json ran.json -o all.json")).exits(1);
    assert_eq!(codes(&runner, "all.json"), codes(&builder, "whole.json"));
}

#[test]
fn one_build_serves_every_pool_of_its_arch() {
    let dir = hip_suite("");
    dir.write("suite/a.hip", KERNEL);
    dir.rlit(&words(&BUILD.replace("gfx90a", "gfx90a:xnack+"))).exits(0);
    dir.write("suite/b.hip", KERNEL);
    let runner = elsewhere(&dir);
    let hip = FakeHip::new(&runner, &["gfx1100:8G", "gfx1100:16G"]);
    hip.rlit(&words(RUN)).exits(2).says("b.hip [hip:gfx1100-8GiB] was not built");
    hip.rlit(&words("suite/b.hip --mode build-only --arch gfx1100 --archive b.tar.gz")).exits(0);
    for option in ["--min-run=4", "--min-run=4 --each-device"] {
        hip.rlit(&words(&format!("{RUN} --archive b.tar.gz {option}"))).exits(0);
    }
    run_only(&runner, &format!("{RUN} --filter a.hip")).exits(0);
}

#[test]
fn a_changed_source_or_flag_is_refused_with_or_without_an_archive() {
    let edits = [
        ("suite/a.hip", "\n", "a.hip has changed"),
        ("suite/Inputs/near.h", "\n", "Inputs/near.h has changed"),
        ("include/far.h", "\n", "../include/far.h has changed"),
        ("suite/compile.sh", "\n", "compile.sh has changed"),
        ("suite/lit.cfg.toml", "link-flags = [\"-lm\"]\n", "flags have changed"),
    ];
    for archive in [" --archive a.tar.gz", ""] {
        let dir = hip_suite("flags = [\"-I%S/../include\"]");
        dir.write("suite/a.hip", format!("RUN: cc -E -I%S/../include %S/Inputs/near.h\n{KERNEL}"));
        dir.write("suite/Inputs/near.h", "#include <far.h>\n");
        dir.write("include/far.h", "");
        dir.rlit(&words(&format!("suite --mode build-only{archive}"))).exits(0);
        let run = || run_only(&dir, &format!("suite --mode run-only{archive}"));
        for (file, addition, message) in edits {
            let before = dir.read(file);
            dir.write(file, format!("{before}{addition}"));
            run().exits(2).says(message).never_says("PASS");
            dir.write(file, before);
        }
        dir.write("suite/Inputs/unrelated.h", "\n");
        run().exits(0).gives("a.hip [hip:gfx90a]", "PASS");
    }
}

#[test]
fn files_that_merely_lie_in_the_exec_root_are_never_run() {
    let dir = hip_suite("");
    dir.write("suite/a.hip", KERNEL);
    run_only(&dir, "suite").exits(0);
    let line = "suite --mode run-only";
    run_only(&dir, line).exits(2).says("no --archive was given");
    dir.rlit(&words("suite --mode build-only")).exits(0);
    run_only(&dir, line).exits(0);

    // A compiler that writes nothing must not inherit the earlier program.
    dir.write("suite/compile.sh", "");
    dir.rlit(&words("suite --mode build-only")).exits(0);
    run_only(&dir, line).exits(1).gives("a.hip [hip:gfx90a]", "FAIL");
}

#[test]
fn a_missing_arch_is_named() {
    let dir = hip_suite("");
    dir.write("suite/a.hip", KERNEL);
    dir.rlit(&words(BUILD)).exits(0);
    let answer = FakeHip::new(&dir, &["gfx942:8G"]).rlit(&words(RUN));
    answer.exits(2).says("arch gfx942, only for gfx1100, gfx90a");
}

type Members = Vec<(tar::Header, Vec<u8>)>;

fn members(bytes: &[u8]) -> Members {
    let mut archive = tar::Archive::new(GzDecoder::new(bytes));
    let member = |mut entry: tar::Entry<'_, _>| {
        let mut content = Vec::new();
        entry.read_to_end(&mut content).unwrap();
        (entry.header().clone(), content)
    };
    archive.entries().unwrap().flatten().map(member).collect()
}

fn packed(members: Members) -> Vec<u8> {
    let mut builder = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for (mut header, content) in members {
        header.set_size(content.len() as u64);
        header.set_cksum();
        builder.append(&header, &content[..]).unwrap();
    }
    builder.into_inner().unwrap().finish().unwrap()
}

#[test]
fn a_damaged_or_hostile_archive_is_refused_and_writes_nothing() {
    let builder = hip_suite("");
    builder.write("suite/a.hip", KERNEL);
    builder.rlit(&words(BUILD)).exits(0);
    let runner = elsewhere(&builder);
    let good = fs::read(runner.path("a.tar.gz")).unwrap();
    let edited = |edit: &dyn Fn(&mut Members)| {
        let mut members = members(&good);
        edit(&mut members);
        packed(members)
    };
    let in_manifest = |from: &str, to: &str| {
        edited(&|members| members[0].1 = String::from_utf8_lossy(&members[0].1).replace(from, to).into())
    };
    let outside = runner.path("escaped").display().to_string();
    let cases = [
        (Vec::new(), "damaged"),
        (good[..good.len() / 2].to_vec(), "damaged"),
        (good[..good.len() - 1].to_vec(), "damaged"),
        (edited(&|members| members[1].1.push(0)), "checksum"),
        (edited(&|members| drop(members.pop())), "lacks"),
        (edited(&|members| members[1].0.set_entry_type(tar::EntryType::Symlink)), "a link"),
        (edited(&|members| members[1].0.as_old_mut().name[..6].copy_from_slice(b"../../")), "does not list"),
        (in_manifest("a.hip.tmp.out\"", "../../../escaped\""), "leads outside"),
        (in_manifest("a.hip.tmp.out\"", &format!("{outside}\"")), "leads outside"),
        (in_manifest("\"version\": 2", "\"version\": 3"), "format version 3"),
    ];
    for (bytes, message) in cases {
        runner.write("a.tar.gz", bytes);
        run_only(&runner, RUN).exits(2).says("a.tar.gz").says(message);
        assert!(!runner.path("suite/Output").exists() && !runner.path("escaped").exists());
    }

    // Nor does a link that lies in the way lead a file out.
    runner.write("a.tar.gz", good).write("escaped", "mine");
    runner.write("suite/Output/hip-gfx90a/other", "");
    let link = runner.path("suite/Output/hip-gfx90a/a.hip.tmp.out");
    std::os::unix::fs::symlink(&outside, link).unwrap();
    run_only(&runner, RUN).exits(0);
    assert_eq!(runner.read("escaped"), "mine");
}

#[test]
fn an_archive_of_each_version_still_runs() {
    for version in ["v1", "v2"] {
        let dir = Dir::new();
        for name in ["suite/lit.cfg.toml", "suite/a.hip", "a.tar.gz"] {
            dir.write(name, fs::read(project("tests/fixtures/archive").join(version).join(name)).unwrap());
        }
        let answer = run_only(&dir, RUN);
        answer.exits(0).gives("a.hip [hip:gfx90a]", "PASS");
        assert_eq!(answer.text().contains("It cannot prove"), version == "v1");
        dir.write("suite/lit.cfg.toml", dir.read("suite/lit.cfg.toml").replace("install", "install -p"));
        run_only(&dir, RUN).exits(2).says("flags have changed");
    }
}
