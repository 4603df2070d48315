//! Loads each config file once, TOML or Python, and keeps the settings of every folder that has its own.

use super::files::{Names, is_toml};
use super::python::{Bridge, Loaded, Python, PythonTest};
use super::toml::{self, Draft};
use super::{Config, Format, Options, real_path};
use anyhow::{Result, bail};
use rlit_base::diag;
use rlit_base::dialect::Dialect;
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

#[derive(Clone, Default)]
struct Scope {
    draft: Draft,
    /// In a Python suite, the config object in force, and the local TOML files that apply on top of it.
    python: Option<usize>,
    overlays: Vec<Arc<toml::File>>,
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
    /// Started for the first Python config.
    python: Option<Python>,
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
            python: None,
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
        if is_toml(file) {
            for draft in toml::load(file, &self.names, self.options)? {
                let scope = Scope { draft, ..Scope::default() };
                self.add_root(file, Dialect::Toml, scope);
            }
        } else {
            let python = match &mut self.python {
                Some(python) => python,
                none => none.insert(Python::start(file, self.options)?),
            };
            let mut scope = Scope { python: Some(python.load_suite(file, self.options)?), ..Scope::default() };
            scope.rebuild(python, self.options)?;
            let dialect = Dialect::Lit(python.version);
            self.add_root(file, dialect, scope);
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
    pub fn enter(&mut self, suite: usize, parent: ScopeId, path: &str, file: Option<&Path>) -> Result<ScopeId> {
        let inherited = &self.scopes[parent.0];
        let described = inherited.draft.describes(path);
        if file.is_none() && !described {
            return Ok(parent);
        }
        let key = (suite, path.to_owned());
        if let Some(known) = self.locals.get(&key) {
            return Ok(*known);
        }
        let mut scope = inherited.clone();
        scope.draft.enter(path, self.options)?;
        if let Some(file) = file {
            self.trace("local", file);
            if is_toml(file) {
                let file = Arc::new(toml::File::read(file)?);
                scope.draft.add(&file, self.options)?;
                scope.overlays.extend(scope.python.map(|_| file));
            } else if let (Some(python), Some(config)) = (&mut self.python, scope.python) {
                scope.python = Some(python.load_local(config, file, self.options)?);
                scope.rebuild(python, self.options)?;
            } else if !described {
                diag::warn(format_args!(
                    "{} is not read, because its suite has a TOML config: move its settings to a .toml file beside it",
                    file.display()
                ));
            }
        }
        let id = ScopeId(self.scopes.len());
        self.scopes.push(scope);
        self.locals.insert(key, id);
        Ok(id)
    }

    pub fn config(&self, scope: ScopeId) -> &Config {
        &self.scopes[scope.0].draft.config
    }

    /// The Python config in force, in a Python suite.
    pub fn python_config(&self, scope: ScopeId) -> Option<&Loaded> {
        Some(&self.python.as_ref()?.configs[self.scopes[scope.0].python?])
    }

    /// Stands for the files that are tests under `scope`, in a Python suite.
    pub fn python_test(&self, scope: ScopeId) -> Option<PythonTest> {
        Some(self.python.as_ref()?.test(self.scopes[scope.0].python?))
    }

    pub fn bridge(&self) -> Option<Arc<Bridge>> {
        self.python.as_ref().map(|python| python.bridge.clone())
    }

    /// The folders of a suite that have settings of their own.
    pub fn locals(&self, suite: usize) -> BTreeMap<&str, ScopeId> {
        let own = self.locals.iter().filter(|((owner, _), _)| *owner == suite);
        own.map(|((_, path), scope)| (path.as_str(), *scope)).collect()
    }

    /// Ends the loading, and returns the size of each parallelism group. Of two sizes for one name, the smaller holds.
    pub fn finish(&mut self) -> Result<BTreeMap<String, u32>> {
        let mut sizes = BTreeMap::new();
        if let Some(python) = &mut self.python {
            sizes = python.finish(self.options)?;
            for scope in &mut self.scopes {
                scope.rebuild(python, self.options)?;
                scope.check_overlays(python)?;
            }
        }
        for (name, &size) in self.scopes.iter().flat_map(|scope| &scope.draft.group_sizes) {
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

impl Scope {
    /// Starts again from the Python config, if there is one.
    fn rebuild(&mut self, python: &Python, options: &Options) -> Result<()> {
        let Some(index) = self.python else {
            return Ok(());
        };
        let (config, roots) = (python.configs[index].config.clone(), python.roots(index));
        let path = std::mem::take(&mut self.draft.path);
        self.draft = Draft::over(config, &roots.source_root, &roots.exec_root);
        self.draft.path = path;
        self.draft.name = roots.name.clone();
        self.overlays.iter().try_for_each(|file| self.draft.add(file, options))
    }

    /// A worker knows only the Python config, so a TOML file may change only what rlit itself enforces.
    fn check_overlays(&self, python: &Python) -> Result<()> {
        let (Some(index), Some(file)) = (self.python, self.overlays.last()) else {
            return Ok(());
        };
        let loaded = &python.configs[index];
        let (before, after) = (&loaded.config, &self.draft.config);
        let seen_by_format = |config: &Config| {
            let files = (config.suffixes.clone(), config.excludes.clone());
            let features = (config.features.clone(), config.limit_to_features.clone());
            let lists = (Arc::as_ptr(&config.env), Arc::as_ptr(&config.substitutions));
            let additions = (config.probes.len(), config.backends.len());
            let shell = (config.pipefail, config.retries, config.recursion_limit);
            (files, features, lists, additions, shell, matches!(config.format, Format::Python))
        };
        match &loaded.own_format {
            Some(format) if seen_by_format(before) != seen_by_format(after) => bail!(
                "{}: Python workers run these tests ({}), so this file may set only requires, \
                 unsupported, timeout, parallelism groups and device memory",
                file.path.display(),
                format.why
            ),
            _ => Ok(()),
        }
    }
}
