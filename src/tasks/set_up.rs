//! A config's `setup` and `teardown` commands, which run once around the tests that need them.

use crate::config::SetUp;
use crate::format::lines::Folders;
use crate::format::{self, Instance};
use crate::plan::expand::expander;
use indexmap::IndexMap;
use parking_lot::Mutex;
use rlit_base::diag;
use rlit_os::{self as os, Tree};
use rlit_script::{Expr, Paths, Script};
use rlit_shell::{self as shell, Ending, Shell};
use rlit_verdict::{Attempt, Verdict};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

/// How long a teardown may take, where the config sets no timeout. It runs even after Ctrl-C, so it must end.
const TEARDOWN_LIMIT: u64 = 600;

/// A config file and line within one suite. The variants of a suite each have their own set-up.
type Key<'a> = (usize, &'a std::path::Path, u32);

struct Needed<'a> {
    commands: &'a SetUp,
    /// Of the tests that need it, one nearest to the suite's root. The commands get its folder's settings.
    nearest: &'a Instance,
    /// The set-up of an enclosing folder, which must run first.
    outer: Option<usize>,
    /// What `setup` left running. It is there from the start of `setup` until the teardown.
    processes: Mutex<Option<Tree>>,
    failure: OnceLock<String>,
}

/// The set-ups that some selected test needs, outer ones before those inside them.
pub struct SetUps<'a>(IndexMap<Key<'a>, Needed<'a>>);

fn key<'a>(instance: &Instance, set_up: &'a SetUp) -> Key<'a> {
    (Arc::as_ptr(&instance.test.folder.suite) as usize, &set_up.at.file, set_up.at.line)
}

impl<'a> SetUps<'a> {
    pub fn of(instances: impl Iterator<Item = &'a Instance>) -> SetUps<'a> {
        let depth = |instance: &Instance| instance.test.path.matches('/').count();
        let mut all = IndexMap::new();
        for instance in instances {
            let mut outer = None;
            for commands in &instance.test.config().set_ups {
                let entry = all.entry(key(instance, commands));
                let position = entry.index();
                let (processes, failure) = Default::default();
                let needed = entry.or_insert(Needed { commands, nearest: instance, outer, processes, failure });
                if depth(instance) < depth(needed.nearest) {
                    needed.nearest = instance;
                }
                outer = Some(position);
            }
        }
        SetUps(all)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// The positions of the set-ups that must pass before this instance runs.
    pub fn needed_by(&self, instance: &'a Instance) -> impl Iterator<Item = usize> {
        instance.test.config().set_ups.iter().filter_map(|set_up| self.0.get_index_of(&key(instance, set_up)))
    }

    /// The position of each set-up that lies inside another, with that of the other.
    pub fn nesting(&self) -> impl Iterator<Item = (usize, usize)> {
        self.0.values().enumerate().filter_map(|(position, needed)| Some((position, needed.outer?)))
    }

    /// The log of the first failed set-up that this instance needs.
    pub fn failure_for(&self, instance: &'a Instance) -> Option<&str> {
        self.needed_by(instance).find_map(|position| self.0[position].failure.get()).map(String::as_str)
    }

    /// Runs one `setup` in `tree`, unless the one around it has failed.
    pub fn set_up(&self, position: usize, tree: &Tree, options: &format::Options) {
        let needed = &self.0[position];
        let outcome = match needed.outer.and_then(|outer| self.0[outer].failure.get()) {
            Some(log) => Err(log.clone()),
            None => {
                *needed.processes.lock() = Some(tree.clone());
                let limit = needed.nearest.test.config().timeout;
                needed.run("setup", &needed.commands.setup, limit, tree, options)
            }
        };
        if let Err(log) = outcome {
            needed.failure.get_or_init(|| log);
        }
    }

    /// Runs the `teardown` of each `setup` that began, innermost first, and ends what they and the tests left running.
    /// `failed` hears of each teardown that fails, with a test of its suite and a name for it.
    pub fn tear_down(&self, options: &format::Options, failed: impl Fn(&Instance, &str, Attempt)) {
        for (test, left) in os::end_survivors() {
            for (pid, command) in left.leaked {
                diag::warn(format_args!(
                    "{test}: process {pid} ({command}) outlived the test and was ended with the run"
                ));
            }
            left.unkillable.iter().for_each(|pid| diag::warn(format_args!("{test}: process {pid} cannot be killed")));
        }
        for needed in self.0.values().rev() {
            let Some(left_by_setup) = needed.processes.lock().take() else { continue };
            let (tree, limit) = (Tree::default(), needed.nearest.test.config().timeout.or(Some(TEARDOWN_LIMIT)));
            if let Err(log) = needed.run("teardown", &needed.commands.teardown, limit, &tree, options) {
                let at = &needed.commands.at;
                let file = at.file.strip_prefix(&needed.nearest.test.suite().source_root).unwrap_or(&at.file);
                failed(
                    needed.nearest,
                    &format!("{}:{} (teardown)", file.display(), at.line),
                    Attempt::new(Verdict::Fail, log),
                );
            }
            tree.end();
            left_by_setup.end();
        }
    }
}

impl Needed<'_> {
    /// `%S` is the folder of the config file, and the commands start in its twin under the exec root.
    /// The error is the log.
    fn run(
        &self,
        what: &str,
        commands: &[String],
        seconds: Option<u64>,
        tree: &Tree,
        options: &format::Options,
    ) -> Result<(), String> {
        if commands.is_empty() {
            return Ok(());
        }
        let (folder, at) = (&self.nearest.test.folder, &self.commands.at);
        let failure = |log: &str| format!("The {what} at {at} failed.\n{log}");
        let in_suite = at.file.parent().and_then(|it| it.strip_prefix(&folder.suite.source_root).ok());
        let cwd = folder.suite.exec_root.join(in_suite.unwrap_or("".as_ref()));
        let scratch = cwd.join("Output").join(format!("setup-{}", at.line));
        let Folders { cwd, scratch, .. } =
            Folders::create(cwd, scratch, &folder.suite.exec_root, &options.temporary).map_err(|log| failure(&log))?;
        let paths = Paths { source: at.file.clone(), scratch: scratch.clone(), forward_slashes: false };
        let decide = |expr: Expr| expr.evaluate(&|atom| Some(atom.is_among(&folder.config.features)));
        let lines = expander(folder, &paths, None, &decide).expand(commands, &Script::default());
        let mut shell = Shell::new(shell::Options {
            cwd,
            env: folder.config.env.clone(),
            pipefail: folder.config.pipefail,
            dialect: folder.suite.dialect,
            builtin_tools: options.builtin_tools,
            output_limit: options.output_limit,
            scratch,
            timeout: seconds,
            skip_patterns: None,
            update_test: None,
            tree: tree.clone(),
        });
        options.hiding.iter().for_each(|(name, value)| shell.set_variable(name, value));
        options.temporary.variables().for_each(|(name, value)| shell.set_variable(&name, &value));
        let given = self.nearest.rules.given().into_iter().flat_map(|given| &given.env);
        given.for_each(|(name, value)| shell.set_variable(name, value));
        tree.allow_background();
        tree.set_time_limit(seconds.map(Duration::from_secs));
        let lines = lines.map_err(|error| failure(&error.cause))?;
        let mut endings =
            lines.iter().map(|line| shell.run(&shell::Command { origin: what.to_owned(), text: line.text("") }));
        let ending = endings.find(|ending| *ending != Ending::Success);
        tree.set_time_limit(None);
        // The tree is kept until the teardown, and each process that rlit holds makes every test's end cost more.
        tree.park();
        ending.map_or(Ok(()), |ending| Err(failure(&String::from_utf8_lossy(&shell.into_log(&ending)))))
    }
}
