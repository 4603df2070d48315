//! Shards, merges, the job matrix, archives, guards, Slurm and CMake.

mod archives;
mod cmake;
mod compare;
mod guards;
mod halves;
mod matrix;
mod merge;
mod pipelines;
mod programs;
mod services;
mod shards;
mod slurm;
mod targets;

use crate::support::{Dir, RLIT};
use std::collections::BTreeMap;
use std::process::Command;

/// A name that a shell, YAML or Slurm would act on if it were not kept as text.
const ODD: &str = "it's \"a\" $(touch hit) `touch hit` %j #: é\u{2028}";

/// A HIP backend whose compiler is a script: the "program" prints its arch.
fn hip_suite(backend: &str) -> Dir {
    let dir = Dir::new();
    dir.write(
        "suite/lit.cfg.toml",
        format!(
            "name = \"s\"\nsuffixes = [\".test\", \".hip\"]\n[backends.hip]\nsuffixes = [\".hip\"]\n\
             build = \"sh %S/compile.sh %{{arch}} %s\"\n{backend}\n"
        ),
    );
    dir.write(
        "suite/compile.sh",
        "! grep '^#error' \"$2\" >&2 || exit 1\n\
         printf '#!/bin/sh\\necho built for %s\\n' \"$1\" >\"$4.draft\"\ninstall \"$4.draft\" \"$4\"\n",
    );
    dir
}

/// A test for [`hip_suite`] that passes only on the arch that it was built for.
const KERNEL: &str = "RUN: %{build} -o %t.out\nRUN: %{run} %t.out | grep 'built for %{arch}'\n";

/// The code of each test in a results file, by its name without the suite. No name may be there twice.
fn codes(dir: &Dir, file: &str) -> BTreeMap<String, String> {
    let mut codes = BTreeMap::new();
    for test in dir.json(file)["tests"].as_array().unwrap() {
        let (_, name) = test["name"].as_str().unwrap().split_once(" :: ").unwrap();
        let code = test["code"].as_str().unwrap();
        assert_eq!(codes.insert(name.into(), code.into()), None, "{name}");
    }
    codes
}

/// Makes `command` a shell that runs `line`, with the rlit under test first on its `PATH`.
fn shell_line(mut command: Command, line: &str) -> Command {
    let folder = std::path::Path::new(RLIT).parent().unwrap();
    command.args(["-ec", &format!("PATH=\"$0:$PATH\"\n{line}")]).arg(folder);
    command
}

fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}
