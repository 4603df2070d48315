//! `--init`: a config and a first test that passes on this machine.

use super::machine::{all_at_once, builtins};
use super::model::Search;
use anyhow::{Context, bail};
use std::io::Write;
use std::path::{Path, PathBuf};

/// Plain C++, so that every toolchain builds it.
const COMPILED_TEST: &str = r#"// Runs once on each backend in lit.cfg.toml. Where one has no device, it is built and not run.
//
// RUN: %{build} -o %t.out
// RUN: %{run} %t.out | FileCheck %s
//
// A test that allocates device memory says how much with `gpu-mem>=1GiB` on a REQUIRES line.

#include <stdio.h>

int main() {
  int sum = 0;
  for (int i = 1; i <= 100; ++i)
    sum += i;
  // CHECK: sum = 5050
  printf("sum = %d\n", sum);
  return 0;
}
"#;

const PLAIN_TEST: &str = "RUN: echo hello, world > %t\nRUN: FileCheck %s < %t\nCHECK: hello, world\n";

fn config(folder: &Path, below: Option<&str>, backends: &[&str]) -> String {
    let folder = std::path::absolute(folder).unwrap_or_default();
    let name = folder.file_name().map_or("tests".into(), |name| name.to_string_lossy());
    let mut text = format!(
        "name = {}\n\
         suffixes = [\".c\", \".cpp\", \".hip\", \".cu\", \".test\"]\n\
         excludes = [\"Inputs\"]\n\
         timeout = 300\n",
        toml::Value::from(&*name)
    );
    text.extend(below.map(|below| format!("source-root = \"{below}\"\n")));
    if !backends.is_empty() {
        text += "\n# The toolchains that were found. Each table takes compiler, flags, suffixes and archs.\n";
    }
    text.extend(backends.iter().map(|backend| format!("[backends.{backend}]\n")));
    text
}

/// `--init`: writes a config and one passing test for the toolchains found, and returns the files. Overwrites nothing.
pub fn init(folder: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let env = std::env::vars_os().collect();
    let specs = builtins();
    let found = all_at_once(&specs, |spec| Search::new(spec, &env).toolchain().is_ok());
    let backends: Vec<&str> =
        specs.iter().zip(found).filter(|(_, found)| *found).map(|(spec, _)| &*spec.name).collect();
    let (test, text) = if backends.is_empty() { ("hello.test", PLAIN_TEST) } else { ("hello.cpp", COMPILED_TEST) };
    // In a folder that is in use, the tests get one of their own: its other sources are not tests.
    let mut entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let below = entries.any(|entry| !entry.file_name().to_string_lossy().starts_with('.')).then_some("test");
    let files = [
        (folder.join("lit.cfg.toml"), config(folder, below, &backends)),
        (folder.join(below.unwrap_or_default()).join(test), text.into()),
    ];

    // A TOML config wins over a Python one beside it, so writing one would replace that in effect.
    let python = ["lit.cfg.py", "lit.cfg"].map(|name| folder.join(name));
    for file in files.iter().map(|(file, _)| file).chain(&python) {
        if file.symlink_metadata().is_ok() {
            bail!("{} already exists, and --init overwrites nothing", file.display());
        }
    }
    for (file, text) in files.iter().rev() {
        let write = || {
            std::fs::create_dir_all(file.parent().unwrap_or(folder))?;
            std::fs::File::create_new(file)?.write_all(text.as_bytes())
        };
        write().with_context(|| format!("cannot write {}", file.display()))?;
    }
    Ok(files.map(|(file, _)| file).into())
}
