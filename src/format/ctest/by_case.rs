//! `--by-case`: finds the GoogleTest or Catch2 cases that each entry would run.
//!
//! An entry stays one process unless its verdict is certain to follow from those of its cases.

use super::entry::{self, Entry};
use super::launcher::{self, Opened};
use super::relations::Relations;
use crate::executable::Framework;
use crate::format::cases::{CaseId, Command, Program};
use indexmap::IndexMap;
use rayon::prelude::*;
use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

/// A program that takes longer than this to list its cases is run whole.
const LISTING_LIMIT: Duration = Duration::from_secs(300);

/// The `SKIP_REGULAR_EXPRESSION` that `gtest_discover_tests` gives every entry.
const GOOGLETEST_SKIP: &str = r"\[  SKIPPED \]";

/// A program with the arguments, folder and variables of one or more entries, and the cases that it then has.
pub struct Listed {
    pub framework: Framework,
    pub program: Arc<Program>,
    /// Without the arguments that choose cases.
    pub argv: Vec<OsString>,
    /// Entries with the same key can share a process.
    pub key: Arc<str>,
}

/// How an entry runs under `--by-case`.
pub enum Division {
    /// As one process, for this reason.
    Whole(String),
    /// It names one case, and can share a process with other such entries.
    OneCase(Arc<Listed>, CaseId),
    /// Each of its cases is a test.
    Split(Arc<Listed>, Vec<CaseId>),
}

/// Entries whose queries are equal can share a process.
#[derive(PartialEq, Eq, Hash)]
struct Query {
    framework: Framework,
    argv: Vec<OsString>,
    selectors: Vec<OsString>,
    folder: PathBuf,
    changes: entry::Changes,
    resource_groups: String,
    names_one_case: bool,
    /// [`Opened::takes_a_list`].
    takes_a_list: bool,
}

/// The division of each of `entries`. Only those that are `chosen` are looked into, and those that are `named` are not split.
/// `hiding` keeps the programs, while they list their cases, off the cards that `--device` leaves out.
pub fn divide(
    entries: &[Arc<Entry>],
    relations: &[Relations],
    chosen: &[bool],
    named: &[bool],
    hiding: &[(String, String)],
) -> Vec<Division> {
    let mut frameworks = HashMap::new();
    let mut queries = IndexMap::new();
    let mut ask = |position: usize| {
        if !chosen[position] {
            return Err("it is not selected".to_owned());
        }
        let mut awaited = relations[position].after.keys().map(|other| &entries[other.0].properties);
        match query(&entries[position], &mut frameworks)? {
            (_, None) if named[position] => Err("--xfail, --unsupported or a rule's xfail names it as a whole".into()),
            // A test that the entry waits for could make the data from which the program makes its cases.
            (_, None) if awaited.any(|it| it.generated_spec_file.is_none()) => Err("it waits for another test".into()),
            (query, name) => Ok((queries.insert_full(query, &*entries[position]).0, name)),
        }
    };
    let asked: Vec<_> = (0..entries.len()).map(&mut ask).collect();
    let listings = list(&queries, hiding);
    let divide = |asked: Result<(usize, Option<String>), String>| {
        let (position, name) = asked?;
        let listed = listings[position].clone()?;
        let is_special = |case| listed.program.case(case).name.contains([';', '[', ']', '\\']);
        if queries.keys()[position].takes_a_list && listed.program.ids().any(is_special) {
            return Err("its launcher cannot pass on the names of its cases".to_owned());
        }
        let Some(name) = name else {
            return split(listed, !queries.keys()[position].selectors.is_empty());
        };
        // Catch2 runs a hidden case that is named. GoogleTest does not.
        let runs = |&case: &CaseId| listed.framework == Framework::Catch2 || !listed.program.case(case).hidden;
        let case = listed.program.find(&name).filter(runs).ok_or("its program lists no such case")?;
        Ok(Division::OneCase(listed, case))
    };
    asked.into_iter().map(|asked| divide(asked).unwrap_or_else(Division::Whole)).collect()
}

/// The answer to each query, which comes with one of its entries.
///
/// Entries of one case each share their program's listing, whatever their folders and variables. If the listing is
/// wrong for one of them, its case does not pass in the batch, and it runs as ctest would run it.
fn list(queries: &IndexMap<Query, &Entry>, hiding: &[(String, String)]) -> Vec<Result<Arc<Listed>, String>> {
    let (mut distinct, mut sources) = (IndexMap::new(), Vec::new());
    for (position, asked @ (query, _)) in queries.iter().enumerate() {
        let source = distinct.entry((&query.argv, (!query.names_one_case).then_some(position)));
        sources.push(source.index());
        source.or_insert(asked);
    }
    let list = |(query, entry): (&Query, &&Entry)| {
        let mut changes =
            entry::Changes::from_iter(hiding.iter().map(|(name, value)| (name.into(), Some(value.into()))));
        changes.extend(query.changes.clone());
        let env = entry::apply(&changes, &entry.tree.env);
        let command = Command { argv: query.argv.clone(), env, cwd: Some(query.folder.clone()) };
        let program = Program::list(query.framework, &command, &query.selectors, Some(LISTING_LIMIT));
        program.map(Arc::new).map_err(|error| format!("its cases cannot be listed: {error}"))
    };
    let programs: Vec<_> = Vec::from_iter(distinct.into_values()).into_par_iter().map(list).collect();
    let answer = |(position, (query, entry)): (usize, (&Query, &&Entry))| {
        let (program, key) =
            (programs[sources[position]].clone()?, format!("{} #{position}", entry.tree.root.display()));
        Ok(Arc::new(Listed { framework: query.framework, program, argv: query.argv.clone(), key: key.into() }))
    };
    queries.iter().enumerate().map(answer).collect()
}

fn split(listed: Arc<Listed>, has_selectors: bool) -> Result<Division, String> {
    let runs_hidden = listed.framework == Framework::Catch2 && has_selectors;
    let cases: Vec<_> = listed.program.ids().filter(|&case| runs_hidden || !listed.program.case(case).hidden).collect();
    if cases.len() < 2 { Err("it has fewer than two cases".into()) } else { Ok(Division::Split(listed, cases)) }
}

/// What to list for an entry, and the one case that it names, if it names one. The error says why it stays whole.
fn query(
    entry: &Entry,
    frameworks: &mut HashMap<PathBuf, Option<Framework>>,
) -> Result<(Query, Option<String>), String> {
    if let Some(property) = property_of_whole_process(entry) {
        return Err(format!("it has the property {property}"));
    }
    if entry.has_raw_argument() {
        return Err("it has an argument that is not UTF-8".into());
    }
    let (first, changes, folder) = (entry.argv()?.swap_remove(0), entry.environment_changes()?, entry.folder());
    let env = std::cell::LazyCell::new(|| entry::apply(&changes, &entry.tree.env));
    let locate = |word: &str| match word {
        _ if word == entry.command[0] => Some(PathBuf::from(&first)),
        _ if word.contains('/') => Some(folder.join(word)),
        _ => which::which_in(word, env.get(std::ffi::OsStr::new("PATH")), &folder).ok(),
    };
    let mut framework_of =
        |file: &Path| *frameworks.entry(file.to_owned()).or_insert_with(|| Framework::of_program(file, &env));
    let Opened { mut start, program, arguments, takes_a_list } =
        launcher::open(&entry.command, &folder, &locate, &mut |file| framework_of(file).is_some())?;
    if !takes_a_list {
        start[0] = first;
    }
    // Catch2 lists its cases on standard output, where CMake may print too.
    let framework = framework_of(&program).filter(|&it| it == Framework::GoogleTest || !takes_a_list);
    let framework = framework.ok_or("it starts a Catch2 program through cmake -P")?;
    let variable_is_set = |name: &str| {
        let name = std::ffi::OsStr::new(name);
        changes.get(name).map_or(entry.tree.env.contains_key(name), Option::is_some)
    };
    let unusual = ["GTEST_OUTPUT", "XML_OUTPUT_FILE", "GTEST_REPEAT", "GTEST_FLAGFILE", "GTEST_SHUFFLE"];
    if let Some(name) = unusual.into_iter().find(|name| variable_is_set(name)) {
        return Err(format!("{name} is set"));
    }
    let Arguments { kept, selectors, case } = match framework {
        Framework::GoogleTest => googletest_arguments(&arguments),
        Framework::Catch2 => catch2_arguments(&arguments),
    }
    .map_err(|argument| format!("it has the argument {argument}"))?;
    // With these variables, the program's whole listing does not show what a filter would run.
    let case = case.filter(|_| !["GTEST_FILTER", "GTEST_TOTAL_SHARDS"].into_iter().any(variable_is_set));
    let query = Query {
        framework,
        argv: start.into_iter().chain(kept.into_iter().map(OsString::from)).collect(),
        selectors: selectors.into_iter().filter(|_| case.is_none()).map(OsString::from).collect(),
        folder,
        changes,
        resource_groups: format!("{:?}", entry.properties.resource_groups),
        names_one_case: case.is_some(),
        takes_a_list,
    };
    Ok((query, case))
}

/// A property that judges or uses the process as a whole.
fn property_of_whole_process(entry: &Entry) -> Option<&'static str> {
    let properties = &entry.properties;
    let found = [
        ("DISABLED", properties.disabled),
        ("WILL_FAIL", properties.will_fail),
        ("PASS_REGULAR_EXPRESSION", properties.pass_expressions.is_some()),
        ("FAIL_REGULAR_EXPRESSION", !properties.fail_expressions.is_empty()),
        ("SKIP_REGULAR_EXPRESSION", properties.skip_expressions.iter().any(|it| it.text != GOOGLETEST_SKIP)),
        ("SKIP_RETURN_CODE", properties.skip_return_code.is_some_and(|code| code <= 1)),
        ("TIMEOUT_AFTER_MATCH", properties.timeout_after_match.is_some()),
        ("TIMEOUT_SIGNAL_NAME", properties.timeout_signal.is_some()),
        ("FIXTURES_SETUP", !properties.fixtures_setup.is_empty()),
        ("FIXTURES_CLEANUP", !properties.fixtures_cleanup.is_empty()),
    ];
    found.into_iter().find_map(|(name, is_set)| is_set.then_some(name))
}

/// An entry's arguments, sorted by what they do.
#[derive(Default)]
struct Arguments<'a> {
    /// Those that every process of the entry gets.
    kept: Vec<&'a str>,
    /// Those that choose cases.
    selectors: Vec<&'a str>,
    /// Set if the selectors are just the name of one case.
    case: Option<String>,
}

/// The error is an argument that changes how the framework runs or reports its cases.
fn googletest_arguments(words: &[String]) -> Result<Arguments<'_>, &str> {
    let mut arguments = Arguments::default();
    for word in words {
        let (flag, value) = word.split_once('=').unwrap_or((word, ""));
        match flag {
            "--gtest_filter" => {
                arguments.selectors = vec![word];
                arguments.case = Some(value.to_owned()).filter(|name| !name.contains(['*', '?', ':', '-']));
            }
            "--gtest_color" | "--gtest_brief" | "--gtest_print_time" => {}
            "--gtest_also_run_disabled_tests" | "--gtest_death_test_style" | "--gtest_catch_exceptions" => {
                arguments.kept.push(word);
            }
            "--help" | "-h" | "--" => return Err(word),
            _ if flag.trim_start_matches(['-', '/']).starts_with("gtest") => return Err(word),
            _ => arguments.kept.push(word),
        }
    }
    Ok(arguments)
}

/// Only flags that are known to be harmless are accepted: a test spec cannot be told from an unknown flag's value.
fn catch2_arguments(words: &[String]) -> Result<Arguments<'_>, &str> {
    let mut arguments = Arguments::default();
    let mut words = words.iter().map(String::as_str);
    while let Some(word) = words.next() {
        match word {
            "--order" | "--rng-seed" | "--benchmark-samples" => {
                arguments.kept.extend([word, words.next().ok_or(word)?])
            }
            "--skip-benchmarks" | "--allow-running-no-tests" | "--nothrow" | "-e" => arguments.kept.push(word),
            "--colour-mode" | "--use-colour" | "--durations" | "-d" => drop(words.next()),
            _ if word.starts_with('-') => return Err(word),
            _ => arguments.selectors.push(word),
        }
    }
    if let [spec] = arguments.selectors[..] {
        arguments.case = plain_name(spec);
    }
    Ok(arguments)
}

/// The name that a Catch2 test spec spells out. `None` if it has a tag, a wildcard or several parts.
fn plain_name(spec: &str) -> Option<String> {
    let (mut name, mut chars) = (String::new(), spec.chars());
    while let Some(c) = chars.next() {
        match c {
            '\\' => name.push(chars.next()?),
            '[' | ',' => return None,
            _ => name.push(c),
        }
    }
    let is_special = spec.starts_with(['*', '~', '"']) || spec.ends_with('*') || spec.starts_with("exclude:");
    (!is_special).then_some(name)
}

/// The path of a case of the entry at `entry_path`. GoogleTest's `Suite.Case` becomes `Suite/Case`, as in other suites.
pub fn case_path(entry_path: &str, listed: &Listed, case: CaseId) -> String {
    let name = &listed.program.case(case).name;
    match listed.framework {
        Framework::GoogleTest => format!("{entry_path}/{}", name.replacen('.', "/", 1)),
        Framework::Catch2 => format!("{entry_path}/{name}"),
    }
}
