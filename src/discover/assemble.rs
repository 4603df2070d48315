//! Makes suites and tests out of what the walk found, once no config can change any more.

use super::walk::{Batch, Found};
use crate::config::python::PythonTest;
use crate::config::{Folder, Format, Group, Loader, Options, ScopeId, Suite, python};
use crate::format::{self, Place, Test};
use anyhow::Result;
use rayon::prelude::*;
use rlit_base::diag;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

pub struct Assembler<'a, 'o> {
    loader: &'a Loader<'o>,
    pub suites: Vec<Arc<Suite>>,
    folders: HashMap<ScopeId, Arc<Folder>>,
    groups: HashMap<String, Arc<Group>>,
    /// The suites known to use Python workers.
    announced: HashSet<Arc<str>>,
}

impl<'a, 'o> Assembler<'a, 'o> {
    pub fn new(loader: &'a mut Loader<'o>) -> Result<Self> {
        let sizes = loader.finish()?.into_iter();
        let groups = sizes.map(|(name, size)| (name.clone(), Arc::new(Group { name, size })));
        let suites = loader.roots.iter().map(|root| {
            Arc::new(Suite {
                name: root.name.clone(),
                config_file: root.config_file.clone(),
                source_root: root.source_root.clone(),
                exec_root: root.exec_root.clone(),
                dialect: root.dialect,
                root: Arc::new(loader.config(root.scope).clone()),
            })
        });
        Ok(Assembler {
            suites: suites.collect(),
            groups: groups.collect(),
            folders: HashMap::new(),
            announced: HashSet::new(),
            loader,
        })
    }

    fn folder(&mut self, batch: &Batch) -> Arc<Folder> {
        let folder = self.folders.entry(batch.scope).or_insert_with(|| {
            let suite = self.suites[batch.suite].clone();
            let config = match batch.scope == self.loader.roots[batch.suite].scope {
                true => suite.root.clone(),
                false => Arc::new(self.loader.config(batch.scope).clone()),
            };
            Arc::new(Folder { suite, config })
        });
        folder.clone()
    }

    /// Adds the tests of `batches` to `tests`.
    pub fn add(&mut self, batches: Vec<Batch>, options: &Options, tests: &mut Vec<Test>) -> Result<()> {
        let folders: Vec<_> = batches.iter().map(|batch| self.folder(batch)).collect();
        // Listing starts each program, which is worth threads even for two folders.
        let list = |(batch, folder): (&Batch, &Arc<Folder>)| match &batch.found {
            Found::Programs(path, only) => format::list(&Place { folder, path, only: only.as_deref(), options }),
            _ => Ok(Vec::new()),
        };
        let is_programs = |batch: &&Batch| matches!(batch.found, Found::Programs(..));
        let programs: Result<Vec<_>> = match batches.iter().filter(is_programs).count() {
            0 | 1 => batches.iter().zip(&folders).map(list).collect(),
            _ => batches.par_iter().zip(&folders).map(list).collect(),
        };

        tests.reserve(batches.iter().map(Batch::known_size).sum());
        for ((batch, folder), programs) in batches.into_iter().zip(folders).zip(programs?) {
            let start = tests.len();
            let test = |path, format| Test { folder: folder.clone(), path, group: None, format };
            // A listed test may have a config of its own.
            let mut listed = Vec::new();
            let python = self.loader.python_test(batch.scope);
            match batch.found {
                Found::Files(paths) => {
                    let format =
                        format::of_file(python.clone().filter(|_| matches!(folder.config.format, Format::Python)));
                    tests.extend(paths.into_iter().map(|path| test(path, format.clone())));
                }
                Found::Listed(found) => {
                    tests.extend(found.iter().map(|(path, it)| test(path.clone(), format::of_file(Some(it.clone())))));
                    listed.extend(found.into_iter().map(|(_, it)| it));
                }
                Found::Programs(..) => tests.extend(programs),
            }
            let added = &mut tests[start..];
            let loaded = self.loader.python_config(batch.scope);
            match (&folder.config.group, python) {
                (Some(name), _) => added.iter_mut().for_each(|test| test.group = self.group(name)),
                (None, Some(python)) if !listed.is_empty() || loaded.is_some_and(|it| it.group_per_test) => {
                    self.ask_for_groups(&python, &listed, added)?;
                }
                (None, _) => {}
            }
            if let Some(format) = loaded.and_then(|it| it.own_format.as_ref())
                && !added.is_empty()
                && self.announced.insert(folder.suite.name.clone())
            {
                let (suite, why) = (&folder.suite.name, &format.why);
                diag::note(format_args!("Python workers run the tests of '{suite}', because {why}"));
            }
        }
        Ok(())
    }

    /// A group with no size has no limit.
    fn group(&self, name: &str) -> Option<Arc<Group>> {
        self.groups.get(name).cloned()
    }

    /// `listed` has each test's own Python object, or is empty if they are files under the config of `files`.
    fn ask_for_groups(&self, files: &PythonTest, listed: &[PythonTest], tests: &mut [Test]) -> Result<()> {
        let addresses = tests.iter().enumerate().map(|(at, test)| listed.get(at).unwrap_or(files).address(&test.path));
        let names = python::groups(&files.bridge, addresses.collect())?;
        for (test, name) in tests.iter_mut().zip(names) {
            test.group = name.and_then(|name| self.group(&name));
        }
        Ok(())
    }
}

impl Batch {
    fn known_size(&self) -> usize {
        match &self.found {
            Found::Files(paths) => paths.len(),
            Found::Listed(tests) => tests.len(),
            Found::Programs(..) => 0,
        }
    }
}
