//! `--init`: a config for a folder of test programs, or else a config and a first test that passes on this machine.

use super::machine::{all_at_once, builtins};
use super::model::Search;
use crate::executable::{Framework, Linkage};
use anyhow::{Context, bail};
use rlit_os::{self as os, Env};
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

const CONFIG_FILE: &str = "lit.cfg.toml";

/// A shorter ending that all the programs' names share is more likely chance than a convention.
const SHORTEST_SUFFIX: usize = 3;

/// The first lines of any config.
fn heading(folder: &Path) -> String {
    let folder = std::path::absolute(folder).unwrap_or_default();
    let name = folder.file_name().map_or("tests".into(), |name| name.to_string_lossy());
    format!("name = {}\ntimeout = 300\n", toml::Value::from(&*name))
}

fn backend_tables(comment: &str, backends: &[&str]) -> String {
    let tables: String = backends.iter().map(|backend| format!("[backends.{backend}]\n")).collect();
    if backends.is_empty() { tables } else { format!("\n# {comment}\n{tables}") }
}

/// The config of a folder that holds GoogleTest or Catch2 programs. `None` if it holds none.
fn config_for_programs(folder: &Path, names: &[String], env: &Env) -> Option<String> {
    let framework_of = |name: &String| {
        let path = folder.join(name);
        let is_library = name.ends_with(".so") || name.ends_with(".dll") || name.contains(".so.");
        (!is_library && path.metadata().is_ok_and(|it| os::is_executable(&it)))
            .then(|| Framework::of_program(&path, env))?
    };
    let (programs, frameworks): (Vec<&str>, Vec<_>) =
        names.iter().filter_map(|name| Some((name.as_str(), framework_of(name)?))).unzip();

    // One ending also takes the programs that are added later, but it must take no other file.
    let first = programs.first()?;
    let shortest = SHORTEST_SUFFIX + std::env::consts::EXE_SUFFIX.len();
    let mut endings = first.char_indices().map(|(at, _)| &first[at..]).filter(|it| it.len() >= shortest);
    let shared = endings.find(|ending| programs.iter().all(|name| name.ends_with(ending)));
    let shared = shared.filter(|ending| names.iter().filter(|name| name.ends_with(ending)).count() == programs.len());
    let suffixes = toml::Value::from(shared.map_or(programs.clone(), |ending| vec![ending]));

    let mut text = heading(folder);
    text += &format!(
        "\n# The test programs are the files whose names end so. Each of their cases is a test.\nsuffixes = {suffixes}\n"
    );
    for framework in [Framework::GoogleTest, Framework::Catch2].into_iter().filter(|it| frameworks.contains(it)) {
        text += &format!("[{}]\n", framework.key());
    }
    let linkages: Vec<_> = programs.iter().map(|name| Linkage::of(&folder.join(name), env)).collect();
    let specs = builtins();
    let used = specs.iter().filter(|spec| linkages.iter().any(|linkage| linkage.uses(spec.runtime)));
    Some(
        text + &backend_tables(
            "The runtimes that the programs use.",
            &used.map(|spec| &*spec.name).collect::<Vec<_>>(),
        ),
    )
}

/// A config for the toolchains found, and one passing test.
fn starter_suite(folder: &Path, is_in_use: bool, env: &Env) -> Vec<(PathBuf, String)> {
    let specs = builtins();
    let found = all_at_once(&specs, |spec| Search::new(spec, env).toolchain().is_ok());
    let backends: Vec<&str> =
        specs.iter().zip(found).filter(|(_, found)| *found).map(|(spec, _)| &*spec.name).collect();
    let (test, text) = if backends.is_empty() { ("hello.test", PLAIN_TEST) } else { ("hello.cpp", COMPILED_TEST) };
    let mut config = heading(folder);
    config += "suffixes = [\".c\", \".cpp\", \".hip\", \".cu\", \".test\"]\nexcludes = [\"Inputs\"]\n";
    // In a folder that is in use, the tests get one of their own: its other sources are not tests.
    let below = is_in_use.then_some("test");
    config.extend(below.map(|below| format!("source-root = \"{below}\"\n")));
    let comment = "The toolchains that were found. Each table takes compiler, flags, suffixes and archs.";
    config += &backend_tables(comment, &backends);
    vec![(folder.join(CONFIG_FILE), config), (folder.join(below.unwrap_or_default()).join(test), text.into())]
}

/// Writes the files that make `folder` a suite, and returns them. Overwrites nothing.
pub fn init(folder: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let env = os::own_variables().collect();
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<String> = entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
    names.retain(|name| !name.starts_with('.'));
    names.sort();
    let files = match config_for_programs(folder, &names, &env) {
        Some(config) => vec![(folder.join(CONFIG_FILE), config)],
        None => starter_suite(folder, !names.is_empty(), &env),
    };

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
    Ok(files.into_iter().map(|(file, _)| file).collect())
}
