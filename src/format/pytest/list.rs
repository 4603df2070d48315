//! Makes a test of every case that pytest has collected, and of every file that it could not collect.

use super::collect::{Collection, collect};
use super::plan::{Case, CaseTraits, Uncollected};
use super::protocol::{Marker, Traits, file_of};
use crate::config::{self, Config, Folder, PytestSuite, Rule, Suite, real_path};
use crate::format::crew::Crew;
use crate::format::{Format, Place, Test};
use anyhow::{Result, anyhow, ensure};
use rlit_base::diag::{self, Level};
use rlit_base::dialect::Dialect;
use rlit_base::text;
use rlit_verdict::Verdict;
use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

const SUITE_NAME: &str = "pytest";

/// A test that is yet to be given its folder: pytest's id for it, and its format.
type Found = (Arc<str>, Arc<dyn Format>);

/// A table's tests by the path of their folder in the suite, each under its own path there.
type ByFolder = HashMap<String, Vec<Found>>;

/// The suite of `--pytest`. Its root is pytest's `rootdir`, so a test's path is its node id.
pub fn of_command_line(arguments: &[String], options: &config::Options) -> Result<(Arc<Suite>, Vec<Test>)> {
    let folder = std::env::current_dir()?;
    let table =
        PytestSuite { command: Vec::new(), arguments: arguments.to_vec(), folder, collected: Default::default() };
    let config = Arc::new(table.into_config(options));
    let config::Format::Native(config::NativeFormat::Pytest(table)) = &config.format else { unreachable!() };
    let collection = collect(table, &config, options)?;
    let (root, config_file) = (collection.details.root.clone(), collection.details.ini.clone());
    let is_empty = collection.workers.roster.ids.is_empty() && !collection.problems.iter().any(|it| it.is_error);
    let found = tests_of(collection, &config, options)?;
    ensure!(!is_empty, "pytest collected no case that its arguments select");
    let (name, source_root) = (SUITE_NAME.into(), root.as_path().into());
    let suite = Suite { name, config_file, source_root, exec_root: root, dialect: Dialect::Toml, root: config.clone() };
    let folder = Arc::new(Folder { suite: Arc::new(suite), config });
    let test = |(path, format)| Test { folder: folder.clone(), path, group: None, format };
    Ok((folder.suite.clone(), found.into_iter().map(test).collect()))
}

/// The tests of a `[pytest]` table that lie in one folder, or in the one file that was named.
pub fn list(place: &Place<'_>, table: &PytestSuite) -> Result<Vec<Test>> {
    let suite = &place.folder.suite;
    let collect_all = || -> Result<ByFolder> {
        let config = if table.folder == *suite.source_root { &suite.root } else { &place.folder.config };
        let collection = collect(table, config, place.options)?;
        let root = real_path(&collection.details.root);
        Ok(by_folder(tests_of(collection, config, place.options)?, &root, &table.folder, &suite.source_root))
    };
    let collected = table.collected.get_or_init(|| Ok(Arc::new(collect_all().map_err(|error| format!("{error:#}"))?)));
    let all: Option<&ByFolder> = collected.as_ref().map_err(|error| anyhow!("{error}"))?.downcast_ref();
    let here = all.and_then(|all| all.get(place.path)).into_iter().flatten();
    let wanted = here.filter(|(path, _)| place.only.is_none_or(|only| file_of(path) == only));
    let test = |(path, format): &Found| Test {
        folder: place.folder.clone(),
        path: path.clone(),
        group: None,
        format: format.clone(),
    };
    Ok(wanted.map(test).collect())
}

/// Ids start from pytest's `root`, and paths from `source_root`. A case outside `home`, where the table is, is given
/// to that folder, since no other would ask for it.
fn by_folder(found: Vec<Found>, root: &Path, home: &Path, source_root: &Path) -> ByFolder {
    let in_suite = |path: &Path| {
        let parts = path.strip_prefix(source_root).ok()?.iter().map(|part| part.to_string_lossy());
        Some(Vec::from_iter(parts).join("/"))
    };
    let (mut all, mut files) = (ByFolder::new(), HashMap::new());
    for (id, format) in found {
        let (folder, file) = files.entry(file_of(&id).to_owned()).or_insert_with_key(|file: &String| {
            let path = rlit_os::without_dots(&root.join(file));
            // The search for tests never enters a folder named Output.
            let is_searched = |it: &&Path| it.strip_prefix(home).is_ok_and(|it| it.iter().all(|part| part != "Output"));
            let folder = path.parent().filter(|_| path.is_file()).filter(is_searched).unwrap_or(home);
            (in_suite(folder).unwrap_or_default(), in_suite(&path).filter(|it| !it.is_empty()).unwrap_or(file.clone()))
        });
        let path = format!("{file}{}", &id[file_of(&id).len()..]);
        all.entry(folder.clone()).or_default().push((path.into(), format));
    }
    all
}

fn tests_of(collection: Collection, config: &Config, options: &config::Options) -> Result<Vec<Found>> {
    let Collection { workers, details, problems } = collection;
    let errors = Vec::from_iter(problems.iter().filter(|problem| problem.is_error).map(|problem| &*problem.id));
    // As under pytest, no case runs then. The error keeps the run red even if a filter leaves those files out.
    let is_interrupted = !errors.is_empty() && !details.goes_on;
    if is_interrupted {
        let (count, first) = (text::count(errors.len(), "error"), errors[0]);
        let advice = "--continue-on-collection-errors runs the other cases";
        diag::emit(Level::Error, None, format_args!("pytest had {count} in collection, first in '{first}'; {advice}"));
    }
    if is_interrupted || workers.roster.ids.is_empty() {
        workers.close();
    } else if !options.pytest.runs_tests {
        workers.dismiss(&|_| true);
    }

    let mut rules = HashMap::new();
    let mut convert = |Traits { labels, unit, is_bound, rules: markers }| {
        let rules = markers.iter().map(|marker| rule_of(marker, &mut rules, config, options)).collect::<Result<_>>()?;
        Ok(Arc::new(CaseTraits { labels, unit, is_bound, rules }))
    };
    let traits = details.traits.into_iter().map(&mut convert).collect::<Result<Vec<_>>>()?;
    let case = |(position, (id, &kind)): (usize, (&Arc<str>, &usize))| -> Found {
        let (workers, traits) = (workers.clone(), traits[kind].clone());
        (id.clone(), Arc::new(Case { workers, position: position as u32, traits, is_interrupted }))
    };
    let mut found = Vec::from_iter(workers.roster.ids.iter().zip(&details.traits_of).enumerate().map(case));
    let mut named = std::collections::HashSet::new();
    for problem in problems.into_iter().filter(|problem| named.insert((problem.id.clone(), problem.is_error))) {
        let (verdict, log) = match problem.is_error {
            true => (Verdict::Unresolved, format!("pytest could not collect it:\n{}\n", problem.text)),
            false => (Verdict::Skipped(problem.text.lines().next().unwrap_or("skipped").into()), problem.text + "\n"),
        };
        let id = if problem.id.is_empty() { "." } else { &problem.id };
        found.push((id.into(), Arc::new(Uncollected { verdict, log: log.into() })));
    }
    Ok(found)
}

/// `known` has the rules that were read already, since a marker covers every case that its function makes.
fn rule_of(
    marker: &Marker,
    known: &mut HashMap<String, Arc<Rule>>,
    config: &Config,
    options: &config::Options,
) -> Result<Arc<Rule>> {
    let Marker { at, has_arguments, keys } = marker;
    ensure!(!has_arguments, r#"{at}: pytest.mark.rlit takes only a rule's keys, as in requires="gpu-mem>=20GiB""#);
    let name = format!("{at} {keys}");
    if !known.contains_key(&name) {
        let rule = config::rule_of_keys(at, keys, config, options);
        known.insert(name.clone(), rule.map_err(|cause| anyhow!("{at}: pytest.mark.rlit: {cause}"))?);
    }
    Ok(known[&name].clone())
}
