//! CTest as a format: the entries of a CMake build tree, run with CTest's meaning under rlit's scheduler.
//!
//! `listing` asks ctest for the entries, and `properties` and `relations` read what they declare. `plan` turns that
//! into a need, and `execute` runs an entry and judges it. Under `--by-case`, `by_case` finds an entry's cases, and
//! `batch` runs them. `parallel` and `links` tell the run how many entries may overlap, and in what order they go.
//! `choice` and `settings` apply ctest's flags, `show` has ctest print its lists, and `record` keeps its files.

mod batch;
mod by_case;
mod cards;
mod choice;
mod entry;
mod execute;
mod expression;
mod identity;
mod junit;
mod launcher;
mod links;
mod listing;
mod output;
mod parallel;
mod plan;
mod properties;
mod record;
mod relations;
mod resources;
mod settings;
mod show;
mod spec;
mod test;

pub use execute::DISABLED;
pub use identity::Identity;
pub use junit::{FAILED_FIXTURE, why_not_started};
pub use links::{Graph, Links, NodeId};
pub use listing::TEST_FILE;
pub use record::{Record, Roster};
pub use show::{Question, usable_presets};

use super::{Instance, Test};
use crate::config::{self, Config, Folder, SetUp, Suite};
use anyhow::{Context, Result, bail, ensure};
use choice::Choice;
use entry::{BuildTree, Entry};
use listing::Listing;
use rlit_base::diag::Location;
use rlit_base::dialect::Dialect;
use rlit_os::Env;
use settings::Settings;
use std::any::Any;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::Path;
use std::sync::Arc;

/// One build tree, as a suite.
pub struct Loaded {
    pub suite: Arc<Suite>,
    /// Every test, each with whether ctest's flags choose it.
    pub tests: Vec<(Test, bool)>,
}

/// Ends what entries left running for later entries, when it is dropped.
pub struct Background(Arc<BuildTree>);

impl Background {
    /// One for each tree that these instances are of.
    pub fn of(instances: &[Instance]) -> Vec<Background> {
        let formats = instances.iter().map(|instance| &*instance.test.format as &dyn Any);
        let trees = formats.filter_map(|format| Some(&format.downcast_ref::<plan::EntryTest>()?.entry.tree));
        let distinct: HashMap<_, _> = trees.map(|tree| (Arc::as_ptr(tree), tree)).collect();
        distinct.into_values().cloned().map(Background).collect()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        for tree in self.0.background.lock().drain(..) {
            tree.end();
        }
    }
}

/// Lists the tree at the absolute path `root` as the suite `name`.
pub fn load(root: &Path, name: &str, options: &config::Options) -> Result<Loaded> {
    let flags = &options.ctest;
    choice::check(&flags.choice)?;
    let (tree, entries, listing) = read(root, options)?;
    let given = flags.resource_spec_file.as_ref().map(|file| flags.input(root, file));
    let spec_file = given.as_ref().or(listing.resource_spec_file.as_ref());
    check_generator(&entries, spec_file.is_some())?;
    if let Some(file) = spec_file {
        tree.resources.set_spec(spec::Spec::read_as(file, listing.version)?);
    }

    let folder = folder(&tree, name, &listing, options)?;
    let at_once = parallel::level(flags, listing.version)?;
    let tests = test::of_entries(&entries, &Choice::of(root, &entries, flags)?, at_once, &folder, options)?;
    Ok(Loaded { suite: folder.suite.clone(), tests })
}

/// Has the ctest of the tree at `root` print one of its lists.
pub fn show(root: &Path, question: &Question, options: &config::Options) -> Result<()> {
    // `-F` does not shorten ctest's lists.
    let mut flags = options.ctest.clone();
    flags.choice.failover = false;
    show::answer(root, question, options, || Choice::of(root, &read(root, options)?.1, &flags))
}

fn read(root: &Path, options: &config::Options) -> Result<(Arc<BuildTree>, Vec<Arc<Entry>>, Listing)> {
    // A time that passes while the tree is listed must not be taken for tomorrow's.
    let stop_at = options.ctest.stop_time.as_ref().map(|time| settings::stop_time(root, time)).transpose()?;
    let mut listing = listing::of_tree(root, options)?;
    let tree = Arc::new(BuildTree {
        root: root.to_owned(),
        build_config: options.ctest.build_config.clone(),
        env: Arc::new(environment(&listing, options)?),
        settings: Arc::new(Settings::of(root, &listing, stop_at, options)?),
        resources: Default::default(),
        background: Default::default(),
    });
    let mut reader = properties::Reader::new(listing.version);
    let read = |mut listed: listing::ListedTest| {
        if !listed.command.is_empty() {
            listed.command.extend_from_slice(&options.given.arguments);
        }
        let properties = reader.read(&listed.name, listed.properties)?;
        Ok(Arc::new(Entry { tree: tree.clone(), name: listed.name, command: listed.command, properties }))
    };
    let entries = std::mem::take(&mut listing.tests).into_iter().map(read).collect::<Result<Vec<_>>>()?;
    reader.finish();
    Ok((tree, entries, listing))
}

/// CTest's conditions on an entry that writes the resource spec file.
fn check_generator(entries: &[Arc<Entry>], has_spec_file: bool) -> Result<()> {
    let mut generators = entries.iter().filter(|entry| entry.properties.generated_spec_file.is_some());
    let Some(Entry { name, properties, .. }) = generators.next().map(Arc::as_ref) else {
        return Ok(());
    };
    if let Some(second) = generators.next() {
        bail!("only one test may have a GENERATED_RESOURCE_SPEC_FILE, but {name} and {} do", second.name);
    }
    ensure!(!has_spec_file, "the test {name} generates the resource spec file, so no other may be given");
    let [fixture] = &properties.fixtures_setup[..] else {
        bail!("the test {name} has a GENERATED_RESOURCE_SPEC_FILE, so it must set up exactly one fixture");
    };
    for Entry { name, properties, .. } in entries.iter().map(Arc::as_ref) {
        ensure!(
            properties.resource_groups.is_empty() || properties.fixtures_required.contains(fixture),
            "the test {name} has RESOURCE_GROUPS, so it must require the fixture {fixture}, which generates the spec file"
        );
    }
    Ok(())
}

fn folder(tree: &BuildTree, name: &str, listing: &Listing, options: &config::Options) -> Result<Arc<Folder>> {
    let root = tree.root.as_path();
    let config = Arc::new(Config {
        env: tree.env.clone(),
        retries: options.max_retries.unwrap_or(0),
        pipefail: true,
        set_ups: Vec::from_iter(custom_commands(root, listing)?),
        ..Config::default()
    });
    let suite = Arc::new(Suite {
        name: name.into(),
        config_file: root.join(TEST_FILE),
        source_root: root.into(),
        exec_root: root.to_owned(),
        dialect: Dialect::Toml,
        root: config.clone(),
    });
    Ok(Arc::new(Folder { suite, config }))
}

/// The caller's whole environment, with what a preset, ctest and the tree's own files change in it.
fn environment(listing: &Listing, options: &config::Options) -> Result<Env> {
    let mut env: Env = rlit_os::own_variables().collect();
    options.ctest.variables.iter().for_each(|(name, value)| rlit_os::set_variable(&mut env, name, Some(value.into())));
    if options.ctest.is_interactive == Some(false) {
        env.insert("DART_TEST_FROM_DART".into(), "1".into());
        env.insert("DASHBOARD_TEST_FROM_CTEST".into(), listing.full_version.as_str().into());
    } else {
        env.insert("CTEST_INTERACTIVE_DEBUG_MODE".into(), "1".into());
    }
    env.extend(options.ctest.build_config.iter().map(|config| ("CMAKE_CONFIG_TYPE".into(), config.into())));
    for (name, value) in &listing.variables {
        rlit_os::set_variable(&mut env, name, value.as_ref().map(Into::into));
    }
    if !options.path.is_empty() {
        let inherited = env.remove(OsStr::new("PATH")).unwrap_or_default();
        let folders = options.path.iter().flat_map(std::path::absolute).chain(std::env::split_paths(&inherited));
        env.insert("PATH".into(), std::env::join_paths(folders).context("--path")?);
    }
    options.given.add_to(&mut env);
    Ok(env)
}

/// `CTEST_CUSTOM_PRE_TEST` and `CTEST_CUSTOM_POST_TEST`. CTest splits each into words, and runs it with no shell.
fn custom_commands(root: &Path, listing: &Listing) -> Result<Option<Arc<SetUp>>> {
    if listing.before.is_empty() && listing.after.is_empty() {
        return Ok(None);
    }
    let at = Location { file: root.join("CTestCustom.cmake"), line: 1 };
    let as_line = |command: &String| {
        let words = shlex::split(command);
        let words = words.with_context(|| format!("{}: a quote is not closed in: {command}", at.file.display()))?;
        let words: Vec<_> = words.iter().map(|word| rlit_shell::quote(word)).collect();
        Ok(format!("cd {} && {}", rlit_shell::quote(&root.to_string_lossy()), words.join(" ")).replace('%', "%%"))
    };
    let setup = listing.before.iter().map(as_line).collect::<Result<_>>()?;
    let teardown = listing.after.iter().map(as_line).collect::<Result<_>>()?;
    Ok(Some(Arc::new(SetUp { at, setup, teardown })))
}
