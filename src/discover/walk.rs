//! Searches a suite's folders, one level at a time: the level is read in parallel, and its configs then load
//! in a fixed order, because a Python config may depend on those before it.

use super::listing::{self, Listing, why_no_test};
use super::locate::Place;
use crate::config::python::PythonTest;
use crate::config::{Format, Loader, ScopeId, real_path};
use anyhow::Result;
use rayon::prelude::*;
use rlit_base::diag::{self, Level};
use rlit_base::dialect::Dialect;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Fewer folders than this are read sooner than a thread pool starts.
const WORTH_THREADS: usize = 8;

/// The tests of one folder, before the settings are final.
pub struct Batch {
    pub suite: usize,
    pub scope: ScopeId,
    pub found: Found,
}

pub enum Found {
    Files(Vec<Arc<str>>),
    /// A folder whose format finds its own tests, and the only one wanted if one was named.
    Programs(String, Option<String>),
    /// What a Python format found by itself.
    Listed(Vec<(Arc<str>, PythonTest)>),
}

/// A folder that waits to be read.
struct Pending {
    /// Relative to the suite.
    path: String,
    source: PathBuf,
    /// Its twin under a separate exec root, if the twin's parent exists.
    exec: Option<PathBuf>,
    /// The parent's settings.
    scope: ScopeId,
    /// Real paths: the folders in which a link was followed on the way here, and last this folder.
    trail: Vec<PathBuf>,
}

pub struct Walker<'a, 'o> {
    pub loader: &'a mut Loader<'o>,
    pub batches: Vec<Batch>,
    /// The suites being searched, outermost first.
    open: Vec<usize>,
}

impl<'a, 'o> Walker<'a, 'o> {
    pub fn new(loader: &'a mut Loader<'o>) -> Self {
        Walker { loader, batches: Vec::new(), open: Vec::new() }
    }

    /// Adds the tests at `place`. Returns why there are none, where a plain reason is known.
    pub fn search(&mut self, place: &Place) -> Result<Option<&'static str>> {
        if place.path.is_absolute() {
            return Ok(Some("it is outside the suite's source-root"));
        }
        let suite = place.suite;
        let root = &self.loader.roots[suite];
        let source: PathBuf = root.source_root.join(&place.path).components().collect();
        let Ok(metadata) = source.metadata() else {
            return Ok(Some("it does not exist"));
        };
        let exec = (root.exec_root != *root.source_root).then(|| root.exec_root.join(&place.path));
        let (mut scope, mut folder) = (root.scope, root.source_root.to_path_buf());
        let (mut parent, mut path) = (String::new(), String::new());
        for part in &place.path {
            let file = self.loader.names.local_file(&folder);
            scope = self.loader.enter(suite, scope, &path, file.as_deref())?;
            folder.push(part);
            parent = path;
            path = super::join(&parent, &part.to_string_lossy());
        }
        if !metadata.is_dir() {
            if place.path.to_str().is_none() {
                return Ok(Some(listing::NOT_UTF8));
            } else if !metadata.is_file() {
                return Ok(Some(listing::NOT_REGULAR));
            }
            return self.named_file(suite, scope, parent, path);
        }
        let top = Pending { path, trail: vec![real_path(&source)], source, exec, scope };
        self.open.push(suite);
        for file in self.tree(suite, top)? {
            self.nested(suite, &file)?;
        }
        self.open.pop();
        let config = self.loader.config(scope);
        let no_suffixes = matches!(config.format, Format::Shell { .. }) && config.suffixes.is_empty();
        Ok(match config.standalone_tests {
            true => Some("the suite has standalone tests, which must be named one by one"),
            false => no_suffixes.then_some("the suite's config sets no suffixes"),
        })
    }

    fn named_file(
        &mut self,
        suite: usize,
        scope: ScopeId,
        folder: String,
        path: String,
    ) -> Result<Option<&'static str>> {
        let config = self.loader.config(scope);
        let found = if config.format.lists_itself() {
            Found::Programs(folder, Some(path))
        } else if let Some(lister) = self.lister(scope) {
            Found::Listed(lister.list(&path, true)?)
        } else if let Some(why) = why_no_test(config, &path).filter(|_| !config.standalone_tests) {
            return Ok(Some(why));
        } else {
            Found::Files(vec![path.into()])
        };
        self.batches.push(Batch { suite, scope, found });
        Ok(None)
    }

    /// Whom to ask for tests, if the format has its own way of finding them.
    fn lister(&self, scope: ScopeId) -> Option<PythonTest> {
        let format = self.loader.python_config(scope)?.own_format.as_ref()?;
        self.loader.python_test(scope).filter(|_| format.lists_itself)
    }

    /// Searches `top` and all below it. Returns the config files of the suites nested there.
    fn tree(&mut self, suite: usize, top: Pending) -> Result<Vec<PathBuf>> {
        let (mut level, mut nested) = (vec![top], Vec::new());
        let mut is_top = true;
        while !level.is_empty() {
            let names = &self.loader.names;
            let read = |mut folder: Pending| {
                folder.exec.take_if(|exec| !exec.is_dir());
                let listing = listing::read(&folder.source, &folder.path, names);
                let in_exec = || names.suite_file(folder.exec.as_ref()?);
                let in_source = || names.listed_suite_file(&folder.source, listing.configs);
                let own_suite = (!is_top).then(|| in_exec().or_else(in_source)).flatten();
                (folder, listing, own_suite)
            };
            let listed: Vec<_> = match level.len() < WORTH_THREADS {
                true => level.into_iter().map(read).collect(),
                false => level.into_par_iter().map(read).collect(),
            };
            (level, is_top) = (Vec::new(), false);
            for (folder, listing, own_suite) in listed {
                match own_suite {
                    Some(file) => nested.push(file),
                    None => self.folder(suite, folder, listing, &mut level)?,
                }
            }
        }
        Ok(nested)
    }

    /// Takes the tests of one folder, and adds its subfolders to `next`.
    fn folder(&mut self, suite: usize, folder: Pending, mut listing: Listing, next: &mut Vec<Pending>) -> Result<()> {
        if let Some(cause) = &listing.error {
            let text = format_args!("cannot search {}: {cause}", folder.source.display());
            diag::emit(Level::Error, None, text);
        }
        let file = (self.loader.names).listed_local_file(&folder.source, listing.configs);
        let scope = (self.loader).enter(suite, folder.scope, &folder.path, file.as_deref())?;
        let (config, root) = (self.loader.config(scope), &self.loader.roots[suite]);
        if config.standalone_tests {
            if !config.suffixes.is_empty() || !config.excludes.is_empty() {
                diag::warn("standalone_tests set in LIT config but suffixes or excludes are also set");
            }
            return Ok(());
        }

        for (name, is_link) in &listing.folders {
            let text = name.to_string_lossy();
            let source = folder.source.join(name);
            let is_output = root.dialect == Dialect::Toml && source == root.exec_root;
            if ["Output", ".git", ".svn"].contains(&&*text) || config.excludes.contains(&*text) || is_output {
                continue;
            }
            let Some(trail) = follow(&folder.trail, &source, *is_link) else {
                let text = "is a link back to a folder that holds it, and is not searched";
                diag::warn(format_args!("{} {text}", source.display()));
                continue;
            };
            next.push(Pending {
                path: super::join(&folder.path, &text),
                source,
                exec: folder.exec.as_ref().map(|exec| exec.join(name)),
                scope,
                trail,
            });
        }

        let found = if config.format.lists_itself() {
            Found::Programs(folder.path, None)
        } else if let Some(lister) = self.lister(scope) {
            match lister.list(&folder.path, false)? {
                tests if tests.is_empty() => return Ok(()),
                tests => Found::Listed(tests),
            }
        } else {
            listing.files.retain(|path| why_no_test(config, path).is_none());
            for (path, cause) in &listing.unusable {
                if why_no_test(config, path).is_none() {
                    let text = format_args!("cannot run {} :: {path}: {cause}", root.name);
                    diag::emit(Level::Error, None, text);
                    listing.files.retain(|other| !Arc::ptr_eq(other, path));
                }
            }
            if listing.files.is_empty() {
                return Ok(());
            }
            listing.files.shrink_to_fit();
            Found::Files(listing.files)
        };
        self.batches.push(Batch { suite, scope, found });
        Ok(())
    }

    /// Searches the suites of a config that lies inside `outer`.
    fn nested(&mut self, outer: usize, file: &Path) -> Result<()> {
        for suite in self.loader.suites(file)? {
            let (inner, outer) = (&self.loader.roots[suite], &self.loader.roots[outer]);
            // A build folder among the sources would run them all a second time.
            let is_build = outer.dialect == Dialect::Toml && inner.source_root == outer.source_root;
            if is_build || self.open.contains(&suite) {
                continue;
            }
            let before = self.batches.len();
            let path = PathBuf::new();
            self.search(&Place { suite, path })?;
            if self.batches.len() == before {
                let name = &self.loader.roots[suite].name;
                diag::warn(format_args!("test suite '{name}' contained no tests"));
            }
        }
        Ok(())
    }
}

/// The trail of the subfolder `source`, or `None` if it is a link that leads in a circle.
fn follow(trail: &[PathBuf], source: &Path, is_link: bool) -> Option<Vec<PathBuf>> {
    let mut trail = trail.to_vec();
    if is_link {
        let target = real_path(source);
        if trail.iter().any(|passed| passed.starts_with(&target)) {
            return None;
        }
        trail.push(target);
    } else {
        trail.last_mut()?.push(source.file_name()?);
    }
    Some(trail)
}
