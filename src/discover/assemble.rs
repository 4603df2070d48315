//! Makes suites and tests out of what the walk found, once no config can change any more.

use super::walk::{Batch, Found};
use super::{Folder, Kind, Test, gtest};
use crate::config::{Format, Group, Loader, Options, ScopeId, Suite};
use anyhow::Result;
use rayon::prelude::*;
use std::collections::HashMap;
use std::sync::Arc;

pub struct Assembler<'a, 'o> {
    loader: &'a Loader<'o>,
    pub suites: Vec<Arc<Suite>>,
    folders: HashMap<ScopeId, Arc<Folder>>,
    groups: HashMap<String, Arc<Group>>,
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
    pub fn add(
        &mut self,
        batches: Vec<Batch>,
        options: &Options,
        tests: &mut Vec<Test>,
    ) -> Result<()> {
        let mut programs = Vec::new();
        tests.reserve(batches.iter().map(Batch::known_size).sum());
        for batch in batches {
            let folder = self.folder(&batch);
            let group = (folder.config.group.as_ref()).and_then(|name| self.groups.get(name));
            match batch.found {
                Found::Files(paths) => tests.extend(paths.into_iter().map(|path| Test {
                    folder: folder.clone(),
                    path,
                    group: group.cloned(),
                    kind: Kind::Script,
                })),
                Found::Programs(path, only) => {
                    programs.push((folder.clone(), path, only, group.cloned()))
                }
            }
        }
        // Listing starts each program, which is worth threads even for two folders.
        let list = |(folder, path, only, group): (
            Arc<Folder>,
            String,
            Option<String>,
            Option<Arc<Group>>,
        )| {
            let mut tests = programs_in(&folder, &path, only.as_deref(), options);
            tests.iter_mut().for_each(|test| test.group = group.clone());
            tests
        };
        match programs.len() {
            0 | 1 => tests.extend(programs.into_iter().flat_map(list)),
            _ => tests.par_extend(programs.into_par_iter().flat_map_iter(list)),
        }
        Ok(())
    }
}

impl Batch {
    fn known_size(&self) -> usize {
        match &self.found {
            Found::Files(paths) => paths.len(),
            Found::Programs(..) => 0,
        }
    }
}

/// The GoogleTest tests of the folder `path`, or those of the one program `only` in it.
fn programs_in(
    folder: &Arc<Folder>,
    path: &str,
    only: Option<&str>,
    options: &Options,
) -> Vec<Test> {
    let Format::GoogleTest(format) = &folder.config.format else {
        return Vec::new();
    };
    let Some(program) = only else {
        return gtest::list(folder, format, path, options);
    };
    let name = program.rsplit('/').next().unwrap_or(program);
    if !format.suffixes.iter().any(|suffix| name.ends_with(suffix)) {
        return Vec::new();
    }
    let narrowed = crate::config::GoogleTest {
        subdirs: vec![".".into()],
        suffixes: vec![name.into()],
        prefix: Some(name.into()),
        run_under: format.run_under.clone(),
        python: format.python.clone(),
        listed: Default::default(),
    };
    gtest::list(folder, &narrowed, path, options)
}
