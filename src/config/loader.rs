//! Loads each config file once, TOML or Python, and keeps the settings of every folder that has its own.

use super::files::{Names, is_toml};
use super::toml::{self, Draft};
use super::{Config, Options, real_path};
use crate::diag;
use crate::dialect::Dialect;
use anyhow::Result;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Names the settings of a suite, or of a folder with a local config.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ScopeId(usize);

/// A suite as far as it is known while folders are still being searched.
pub struct Root {
    pub name: Arc<str>,
    pub config_file: PathBuf,
    pub source_root: Arc<Path>,
    pub exec_root: PathBuf,
    pub dialect: Dialect,
    pub scope: ScopeId,
}

struct Scope {
    draft: Draft,
}

pub struct Loader<'a> {
    options: &'a Options,
    pub names: Names,
    pub roots: Vec<Root>,
    scopes: Vec<Scope>,
    /// By the real path of the config's folder.
    suites: HashMap<PathBuf, Range<usize>>,
    /// By suite and folder.
    locals: HashMap<(usize, String), ScopeId>,
}

impl<'a> Loader<'a> {
    pub fn new(options: &'a Options) -> Loader<'a> {
        Loader {
            options,
            names: Names::new(options),
            roots: Vec::new(),
            scopes: Vec::new(),
            suites: HashMap::new(),
            locals: HashMap::new(),
        }
    }

    /// The positions in `roots` of the suites that `file` describes; a TOML file with variants has several.
    pub fn suites(&mut self, file: &Path) -> Result<Range<usize>> {
        let folder = real_path(file.parent().unwrap_or(file));
        if let Some(known) = self.suites.get(&folder) {
            return Ok(known.clone());
        }
        self.trace("suite", file);
        let start = self.roots.len();
        anyhow::ensure!(is_toml(file), "Python configs are not supported yet");
        for draft in toml::load(file, &self.names, self.options)? {
            self.add_root(file, Dialect::Toml, Scope { draft });
        }
        self.suites.insert(folder, start..self.roots.len());
        Ok(start..self.roots.len())
    }

    fn add_root(&mut self, file: &Path, dialect: Dialect, scope: Scope) {
        self.roots.push(Root {
            name: scope.draft.name.as_str().into(),
            config_file: file.to_owned(),
            source_root: scope.draft.source_root.as_path().into(),
            exec_root: scope.draft.exec_root().to_owned(),
            dialect,
            scope: ScopeId(self.scopes.len()),
        });
        self.scopes.push(scope);
    }

    /// The settings of the folder `path` in a suite, given those of its parent and its local file.
    pub fn enter(
        &mut self,
        suite: usize,
        parent: ScopeId,
        path: &str,
        file: Option<&Path>,
    ) -> Result<ScopeId> {
        let inherited = &self.scopes[parent.0];
        let described = inherited.draft.describes(path);
        if file.is_none() && !described {
            return Ok(parent);
        }
        let key = (suite, path.to_owned());
        if let Some(known) = self.locals.get(&key) {
            return Ok(*known);
        }
        let mut draft = inherited.draft.clone();
        draft.enter(path, self.options)?;
        match file {
            Some(file) if is_toml(file) => {
                self.trace("local", file);
                draft.add(&Arc::new(toml::File::read(file)?), self.options)?;
            }
            Some(file) if !described => diag::warn(format_args!(
                "{} is not read, because its suite has a TOML config: move its settings to a .toml file beside it",
                file.display()
            )),
            _ => {}
        }
        let id = ScopeId(self.scopes.len());
        self.scopes.push(Scope { draft });
        self.locals.insert(key, id);
        Ok(id)
    }

    pub fn config(&self, scope: ScopeId) -> &Config {
        &self.scopes[scope.0].draft.config
    }

    /// Ends the loading, and returns the size of each parallelism group. Of two sizes for one name, the smaller holds.
    pub fn finish(&mut self) -> Result<BTreeMap<String, u32>> {
        let mut sizes = BTreeMap::new();
        for (name, &size) in self
            .scopes
            .iter()
            .flat_map(|scope| &scope.draft.group_sizes)
        {
            let smallest = sizes.entry(name.clone()).or_insert(size);
            *smallest = size.min(*smallest);
        }
        Ok(sizes)
    }

    fn trace(&self, kind: &str, file: &Path) {
        if self.options.debug {
            diag::note(format_args!("loading {kind} config '{}'", file.display()));
        }
    }
}
