//! Findings for `--lint` that take a test's expanded lines. When in doubt, they stay silent.

use super::Line;
use regex::Regex;
use rlit_shell::{self as shell, CommandOutline};
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

/// Stands for `%{run}`.
const RUN: &str = "env RLIT_TARGET=any";

/// The first line of each FileCheck prefix in `source` that no command uses, with a message.
/// `path` is the test's file, and `lines` are its expanded lines.
pub fn unused_checks(source: &[u8], path: &Path, lines: &[Line]) -> Vec<(u32, String)> {
    static CHECK_LINE: LazyLock<Regex> = LazyLock::new(|| {
        let suffix = r"-(?:NEXT|SAME|EMPTY|NOT|DAG|LABEL|COUNT-\d+)";
        Regex::new(&format!(r"^[^\w'\x22]*([A-Z][\w-]*?)({suffix})?(?:\{{LITERAL\}})?:")).expect("the pattern is valid")
    });
    let source = rlit_base::text::from_bytes(&super::scan::with_lf_line_ends(source));
    let Some(mut known) = used_prefixes(&source, path, lines) else { return Vec::new() };
    let finding = |(text, number): (&str, u32)| {
        let found = CHECK_LINE.captures(text)?;
        let (prefix, label) = (&found[1], found[0].trim_end_matches(':'));
        // Any other word before a colon is just a label, unless it has one of FileCheck's suffixes.
        let is_check = prefix == "CHECK" || prefix.starts_with("CHECK-") || found.get(2).is_some();
        // A prefix may itself end like a suffix, as `CHECK-EMPTY` does.
        let is_used = known.iter().any(|used| label.ends_with(used.as_str()) && used.len() > prefix.len());
        (is_check && !is_used && known.insert(prefix.to_owned()))
            .then(|| (number, format!("no command gives the '{prefix}' lines to FileCheck, so they check nothing")))
    };
    source.lines().zip(1..).filter_map(finding).collect()
}

/// The prefixes that FileCheck may read from the test's file. `None` if there is no telling.
fn used_prefixes(source: &str, path: &Path, lines: &[Line]) -> Option<BTreeSet<String>> {
    static COMPUTED_PREFIX: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"check-prefix(es)?[= ]\S*(\$|%[^i])").expect("the pattern is valid"));
    let path = path.to_string_lossy();
    let mut used = BTreeSet::new();
    for line in lines {
        for CommandOutline { words, is_host_tool, .. } in shell::outline(&line.text(RUN)) {
            let is_filecheck =
                |word: &String| word.rsplit(['/', '\\']).next().is_some_and(|it| it.starts_with("FileCheck"));
            if let Some(start) = words.iter().position(is_filecheck) {
                let arguments = &words[start + 1..];
                // A temporary file may have been made from the test, by `split-file` for example.
                if arguments
                    .iter()
                    .any(|word| *word == path || word.contains(".tmp") || !word.contains(['/', '-', ',']))
                    || !arguments.iter().any(|word| !word.starts_with('-') && Path::new(word).is_absolute())
                {
                    used.extend(rlit_filecheck::check_prefixes(arguments));
                }
            } else if !is_host_tool && !line.compiles() && words.iter().any(|word| word.contains(&*path)) {
                // A script that is given the test may run FileCheck on it.
                return None;
            }
        }
    }
    // On another target, a `%if` or a substitution may name other prefixes.
    if source.contains("%if") {
        let commands = source.lines().filter(|line| line.contains("RUN:") || line.contains("DEFINE:"));
        let words = commands.flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && !"-_".contains(c)));
        used.extend(words.chain(["CHECK"]).map(str::to_owned));
    }
    (!COMPUTED_PREFIX.is_match(source)).then_some(used)
}

/// Each line that starts, without `%{run}`, a program that the test has built from its own file at `path`.
pub fn programs_without_run(path: &Path, lines: &[Line]) -> Vec<(u32, String)> {
    let path = path.to_string_lossy();
    let (mut built, mut findings) = (BTreeSet::new(), Vec::new());
    for line in lines {
        for command in shell::outline(&line.text(RUN)) {
            let program = command.words.first().map(|word| word.trim_start_matches("./"));
            if !command.under_run && program.is_some_and(|program| built.contains(program)) {
                let message = "the test's program runs without %{run}, so it gets no device of its own";
                findings.push((line.number.unwrap_or(1), message.to_owned()));
            }
            let compiles_test = command.words.iter().any(|word| *word == path);
            let output = command.words.iter().skip_while(|word| *word != "-o").nth(1);
            built.extend(output.filter(|_| line.compiles() && compiles_test).cloned());
        }
    }
    findings
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;
    use crate::{Expander, Paths, Script, Substitutions, TargetValues};
    use rlit_base::dialect::Dialect;

    struct Target;

    impl TargetValues for Target {
        fn value(&self, name: &str) -> String {
            if name == "build" { "mycc %s".into() } else { name.into() }
        }
    }

    /// The lines of all the findings.
    fn findings(source: &str) -> Vec<u32> {
        let paths = Paths { source: "/src/a.c".into(), scratch: "/out/a.c".into(), forward_slashes: false };
        let expander = Expander {
            table: &Substitutions::new(Vec::new()),
            paths: &paths,
            dialect: Dialect::Toml,
            recursion_limit: None,
            gpu_mem_unit: None,
            target: Some(&Target),
            decide: &|_| Some(true),
        };
        let lines = expander.expand(&[], &Script::parse(source.as_bytes(), Dialect::Toml, None).unwrap()).unwrap();
        let all =
            [unused_checks(source.as_bytes(), &paths.source, &lines), programs_without_run(&paths.source, &lines)];
        all.concat().into_iter().map(|(line, _)| line).collect()
    }

    #[test]
    fn checks_that_no_command_reads_are_found_once_for_each_prefix() {
        assert_eq!(findings("RUN: echo a\n// CHECK: b\n// CHECK-NEXT: c\nTODO: d"), [2]);
        assert_eq!(findings("RUN: a | FileCheck %s --check-prefix A\nA: a\nCHECK: b\nB-NEXT: c"), [3, 4]);
        assert_eq!(findings("RUN: a | FileCheck %s\nCHECK: a\nCHECK-OLD: b"), [3]);
        assert_eq!(findings("RUN: %{build} -S -o - | FileCheck %S/other.txt\nCHECK: a"), [2]);
    }

    #[test]
    fn checks_that_may_be_read_are_left_alone() {
        for commands in [
            "a | not /llvm/FileCheck-19 -check-prefixes=CHECK,B %s",
            "sh -c 'a | FileCheck %s --check-prefix=B --check-prefix=CHECK'",
            "python3 %S/check.py %s",
            "split-file %s %t && a | FileCheck %t/part --check-prefixes=B,CHECK",
            "a | FileCheck %s --check-prefix=%if gpu %{CHECK%} %else %{B%}",
            "a | FileCheck %s --check-prefix=%{backend}",
        ] {
            assert_eq!(findings(&format!("RUN: {commands}\nCHECK: a\nB-DAG: b")), [0; 0], "{commands}");
        }
    }

    #[test]
    fn the_tests_own_program_must_run_under_run() {
        assert_eq!(findings("RUN: %{build} -o %t\nRUN: not env A=1 %t | count 1"), [2]);
        assert_eq!(findings("RUN: %{build} -o %t && %{run} not %t\nRUN: %{cc} %S/gen.c -o %t.g && %t.g %t"), [0; 0]);
    }
}
