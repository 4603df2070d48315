//! TOML configs. Each file is a layer of edits to a [`Draft`]: the main file, the site file, a variant, local files.

mod apply;
mod backends;
mod conditions;
mod environment;
mod expand;
mod file;
mod keys;
mod programs;
mod rules;
mod schema;
mod substitutions;
mod tables;
mod values;

pub use environment::defaults;
pub use file::File;
pub use keys::NativeFormat;
pub use rules::{read_rules, rule_of_keys};
pub use schema::schema;

use super::files::Names;
use super::{Config, Options, real_path};
use anyhow::Result;
use keys::Settings;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// `[folders]` tables by their path in the suite, each with its file.
type Folders = BTreeMap<String, Vec<(Arc<File>, Arc<Settings>)>>;

/// A folder's settings, with all that a further layer needs to build on them.
#[derive(Clone, Default)]
pub struct Draft {
    pub config: Config,
    pub name: String,
    pub source_root: PathBuf,
    /// The folder's path in the suite.
    pub path: String,
    exec_root: Option<PathBuf>,
    pub group_sizes: BTreeMap<String, u32>,
    /// The variables that `[env]` has removed.
    removed: BTreeSet<std::ffi::OsString>,
    params: BTreeMap<String, String>,
    queries: BTreeMap<String, String>,
    substitutions: Option<substitutions::Lists>,
    backends: backends::Declared,
    folders: Arc<Folders>,
}

/// Applies the settings of one file to a draft.
struct Editor<'a> {
    draft: &'a mut Draft,
    file: &'a Arc<File>,
    options: &'a Options,
    /// The settings are for a folder, not for the whole suite.
    local: bool,
}

impl Draft {
    /// A draft that builds on what a Python config gave.
    pub fn over(config: Config, source_root: &Path, exec_root: &Path) -> Draft {
        Draft { config, source_root: source_root.to_owned(), exec_root: Some(exec_root.to_owned()), ..Draft::default() }
    }

    pub fn exec_root(&self) -> &Path {
        self.exec_root.as_ref().unwrap_or(&self.source_root)
    }

    /// Whether the suite's file has a `[folders]` table for this path.
    pub fn describes(&self, path: &str) -> bool {
        self.folders.contains_key(path)
    }

    /// Applies the `[folders]` tables for `path`.
    pub fn enter(&mut self, path: &str, options: &Options) -> Result<()> {
        self.path = path.to_owned();
        for (file, settings) in self.folders.clone().get(path).into_iter().flatten() {
            self.editor(file, options, true).local_layer(settings)?;
        }
        Ok(())
    }

    /// Applies a local file.
    pub fn add(&mut self, file: &Arc<File>, options: &Options) -> Result<()> {
        self.editor(file, options, true).local_layer(&file.settings)
    }

    fn editor<'a>(&'a mut self, file: &'a Arc<File>, options: &'a Options, local: bool) -> Editor<'a> {
        Editor { draft: self, file, options, local }
    }

    /// Brings `config` up to date after the last layer.
    fn settle(&mut self, options: &Options) {
        if let Some(lists) = &mut self.substitutions {
            lists.write_to(&mut self.config);
        }
        self.config.backends = self.backends.enabled(|| {
            let mut env = rlit_os::Env::clone(&self.config.env);
            options.given.add_to(&mut env);
            env
        });
        if let Some(seconds) = options.timeout {
            self.config.timeout = (seconds > 0).then_some(seconds);
        }
    }
}

impl Editor<'_> {
    fn local_layer(&mut self, settings: &Settings) -> Result<()> {
        self.only_at_top(settings)?;
        self.no_condition(settings)?;
        self.identity(settings)?;
        self.params(settings, &BTreeSet::new())?;
        self.apply(settings)?;
        self.draft.settle(self.options);
        Ok(())
    }
}

/// The suites that the config at `path` describes: one, or one for each variant.
pub fn load(path: &Path, names: &Names, options: &Options) -> Result<Vec<Draft>> {
    let files = chain(path, names, options)?;
    let layers: Vec<_> = files.iter().map(|file| (file, &file.settings)).collect();
    let mut variants = indexmap::IndexMap::<_, Vec<_>>::new();
    for file in &files {
        for (name, settings) in &file.settings.variants.0 {
            let mut draft = Draft::default();
            let editor = draft.editor(file, options, false);
            editor.check_name(name)?;
            editor.only_at_top(settings)?;
            variants.entry(name.as_str()).or_default().push((file, settings));
        }
    }
    if variants.is_empty() {
        return Ok(vec![build(&layers, None, options)?]);
    }
    let drafts = variants.iter().map(|(name, own)| {
        let variant = Some((*name, layers.len()));
        build(&[&layers[..], own].concat(), variant, options)
    });
    drafts.collect()
}

/// The file at `path` and those that it extends, the most basic first.
fn chain(path: &Path, names: &Names, options: &Options) -> Result<Vec<Arc<File>>> {
    let mut files = vec![Arc::new(File::read(path)?)];
    let mut draft = Draft::default();
    loop {
        let file = files[0].clone();
        let mut editor = draft.editor(&file, options, false);
        let settings = &file.settings;
        let is_site = files.len() == 1 && !path.ends_with(names.main_toml());
        if !is_site && settings.extends.is_none() {
            return Ok(files);
        }
        // A parameter that needs a more basic file cannot be known yet. Building the suite reports real faults.
        let _ = editor.params(settings, &BTreeSet::new());
        let base = if let Some(extends) = &settings.extends {
            let mut base = real_path(&editor.path(extends)?);
            if base.is_dir() {
                base.push(names.main_toml());
            }
            if !base.exists() {
                return editor.fail(extends.span(), format!("{} does not exist", base.display()));
            }
            if files.iter().any(|file| real_path(&file.path) == base) {
                return editor.fail(extends.span(), "this config would extend itself");
            }
            base
        } else {
            let beside = file.folder().join(names.main_toml());
            match &settings.source_root {
                _ if beside.exists() => beside,
                Some(root) => real_path(&editor.path(root)?).join(names.main_toml()),
                None => beside,
            }
        };
        if !base.exists() {
            return Ok(files);
        }
        files.insert(0, Arc::new(File::read(&base)?));
    }
}

/// `variant` is its name and the position of its first layer.
fn build(layers: &[(&Arc<File>, &Settings)], variant: Option<(&str, usize)>, options: &Options) -> Result<Draft> {
    let (suite_layers, variant_layers) = layers.split_at(variant.map_or(layers.len(), |v| v.1));
    let home = layers[0].0.folder();
    let mut draft = Draft {
        config: environment::defaults(options),
        name: (home.file_name().unwrap_or("tests".as_ref()).to_string_lossy()).into_owned(),
        source_root: real_path(home),
        ..Draft::default()
    };

    // The main file must see the parameters, roots and features of the files that extend it, so those come first.
    let mut decided = BTreeSet::new();
    for (file, settings) in layers.iter().rev() {
        draft.editor(file, options, false).params(settings, &decided)?;
        decided.extend(settings.params.0.keys().map(|name| name.as_str()));
    }
    for (index, (file, settings)) in suite_layers.iter().enumerate() {
        let is_site = file.path.to_string_lossy().ends_with(".site.cfg.toml");
        if is_site && (index == 0 || real_path(file.folder()) != real_path(home)) {
            draft.exec_root = Some(real_path(file.folder()));
        }
        draft.editor(file, options, false).identity(settings)?;
    }
    if let Some((name, _)) = variant {
        draft.name = format!("{} :: {name}", draft.name);
        // Among the sources, only a folder named Output is safe from being taken for tests.
        let in_sources = draft.exec_root() == draft.source_root;
        let parent = draft.exec_root().join(if in_sources { "Output" } else { "" });
        draft.exec_root = Some(parent.join(name));
    }
    for (file, settings) in variant_layers {
        draft.editor(file, options, false).identity(settings)?;
    }
    for (file, settings) in &layers[1..] {
        // A feature made from a query waits for its file's turn.
        let _ = draft.editor(file, options, false).features(settings);
    }

    for (file, settings) in layers {
        let mut editor = draft.editor(file, options, false);
        editor.no_condition(settings)?;
        editor.apply(settings)?;
    }
    draft.settle(options);
    Ok(draft)
}
