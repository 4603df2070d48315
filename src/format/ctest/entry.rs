//! One `add_test` of a build tree, and the program, folder and variables that CTest would start it with.

use super::launcher;
use super::listing::{Version, bytes};
use super::properties::Properties;
use super::resources::{COUNT_VARIABLE, Resources};
use super::settings::Settings;
use parking_lot::Mutex;
use rlit_os::{Env, Tree, variable_key};
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The folders in which CTest looks for a program when no configuration is chosen.
const USUAL_CONFIGS: [&str; 6] = ["Release", "Debug", "MinSizeRel", "RelWithDebInfo", "Deployment", "Development"];

/// From this ctest on, `ENVIRONMENT_MODIFICATION` extends nothing after an `unset`. Before, it extends the earlier value.
const UNSET_FORGETS: Version = Version(4, 4);

/// The program of an entry that has no command in the chosen configuration.
const NOT_AVAILABLE: &str = "NOT_AVAILABLE";

/// What the entries of one build tree share.
pub struct BuildTree {
    pub root: PathBuf,
    pub build_config: Option<String>,
    /// What every entry inherits.
    pub env: Arc<Env>,
    pub settings: Arc<Settings>,
    pub resources: Resources,
    /// What entries have left running for later entries, such as a fixture's server.
    pub background: Mutex<Vec<Tree>>,
}

pub struct Entry {
    pub tree: Arc<BuildTree>,
    pub name: String,
    /// As it was written, with the escapes of [`bytes`].
    pub command: Vec<String>,
    pub properties: Properties,
}

/// The variables to set, and with `None` those to remove.
pub type Changes = BTreeMap<OsString, Option<OsString>>;

pub fn apply(changes: &Changes, env: &Env) -> Env {
    let mut env = env.clone();
    for (name, value) in changes {
        match value {
            Some(value) => env.insert(name.clone(), value.clone()),
            None => env.remove(name),
        };
    }
    env
}

impl Entry {
    pub fn folder(&self) -> PathBuf {
        self.tree.root.join(&self.properties.working_directory)
    }

    fn existing_folder(&self) -> Result<PathBuf, String> {
        let folder = self.folder();
        if folder.is_dir() {
            Ok(folder)
        } else {
            Err(format!("its working directory {} does not exist", folder.display()))
        }
    }

    /// CTest fails even a disabled entry if it lacks its resources or its folder.
    pub fn check_if_disabled(&self) -> Result<(), String> {
        self.tree.resources.preview(&self.properties.resource_groups, &[])?;
        self.existing_folder().map(drop)
    }

    /// Whether the tree was made for several configurations, and this entry has no command in the chosen one.
    pub fn is_unavailable(&self) -> bool {
        self.command.first().is_none_or(|program| program == NOT_AVAILABLE)
    }

    /// The command with its program looked up, or why CTest would report the entry as not run.
    /// The answer can change during a run, since an earlier entry may make the files.
    pub fn argv(&self) -> Result<Vec<OsString>, String> {
        if let Some(fault) = &self.properties.fault {
            return Err(fault.clone());
        }
        if self.is_unavailable() {
            return Err(match &self.tree.build_config {
                Some(config) => format!("the test is not available in the configuration {config}"),
                None => "the test is not available without a configuration: choose one, as in -C Release".into(),
            });
        }
        let folder = self.existing_folder()?;
        if let Some(file) = self.properties.required_files.iter().map(|file| folder.join(file)).find(|it| !it.exists())
        {
            return Err(format!("its required file {} does not exist", file.display()));
        }
        let program = self
            .find_program(&folder)
            .ok_or_else(|| format!("cannot find its program {}", bytes::shown(&self.command[0])))?;
        Ok([program.into()].into_iter().chain(self.command[1..].iter().map(|word| bytes::for_system(word))).collect())
    }

    /// Whether an argument is not UTF-8, so that only [`Entry::argv`] has it right.
    pub fn has_raw_argument(&self) -> bool {
        self.command.iter().skip(1).any(|word| bytes::has_escape(word))
    }

    /// Looks in the working directory and in folders named after configurations, and last on the `PATH` that the entry inherits.
    fn find_program(&self, folder: &Path) -> Option<PathBuf> {
        let written = PathBuf::from(bytes::for_system(&self.command[0]));
        let (parent, name) = (written.parent()?, written.file_name()?);
        let mut folders = vec![parent.to_owned()];
        match &self.tree.build_config {
            Some(config) => folders.extend([parent.join(config), Path::new(config).join(parent)]),
            None => folders.extend(USUAL_CONFIGS.map(|config| parent.join(config))),
        }
        let mut with_extension = name.to_owned();
        with_extension.push(std::env::consts::EXE_SUFFIX);
        let mut files = folders.iter().flat_map(|it| [name, &with_extension].map(|name| folder.join(it).join(name)));
        let found = files.find(|file| file.is_file()).map(|file| file.components().collect());
        let path = self.tree.env.get(OsStr::new("PATH")).filter(|_| parent.as_os_str().is_empty());
        found.or_else(|| which::which_in(name, Some(path?), folder).ok())
    }

    /// What `ENVIRONMENT` and `ENVIRONMENT_MODIFICATION` do to the tree's environment. The error names a bad item.
    pub fn environment_changes(&self) -> Result<Changes, String> {
        let inherited = &self.tree.env;
        let mut changes = Changes::new();
        if inherited.contains_key(OsStr::new(COUNT_VARIABLE)) {
            changes.insert(COUNT_VARIABLE.into(), None);
        }
        let key = |changes: &Changes, name| variable_key(changes, variable_key(inherited, bytes::for_system(name)));
        for item in &self.properties.environment {
            let (name, value) = item.split_once('=').map_or((item.as_str(), None), |(name, value)| (name, Some(value)));
            changes.insert(key(&changes, name), value.map(bytes::for_system));
        }
        let unmodified = changes.clone();
        for item in &self.properties.environment_modification {
            let bad = || format!("cannot understand '{}' in its ENVIRONMENT_MODIFICATION", bytes::shown(item));
            let (name, action) = item.split_once('=').ok_or_else(bad)?;
            let (operation, operand) = action.split_once(':').ok_or_else(bad)?;
            let (name, operand) = (key(&changes, name), bytes::for_system(operand));
            let value_under =
                |changes: &Changes| changes.get(&name).cloned().unwrap_or_else(|| inherited.get(&name).cloned());
            let before_unset = || value_under(&unmodified).filter(|_| self.properties.version < UNSET_FORGETS);
            let value = match operation {
                "reset" => value_under(&unmodified),
                "set" => Some(operand),
                "unset" => None,
                _ => {
                    let old = value_under(&changes).or_else(before_unset).unwrap_or_default();
                    Some(extend(old, operation, &operand).ok_or_else(bad)?)
                }
            };
            changes.insert(name, value);
        }
        // The launcher will set these again. They are here so that the cards which they name are leased.
        let of_launcher = launcher::card_settings(&self.command).into_iter();
        changes.extend(of_launcher.map(|(name, value)| (name.into(), value.map(bytes::for_system))));
        Ok(changes)
    }

    /// Whether the entry runs rlit, which leases cards for its own tests.
    pub fn runs_rlit(&self) -> bool {
        let is = |word: &String, name: &str| Path::new(word).file_stem().is_some_and(|stem| stem == name);
        let is_wrapped = self.command.iter().take(3).any(|word| is(word, "env"));
        let mut words = self.command.iter().take(if is_wrapped { usize::MAX } else { 1 });
        words.any(|word| is(word, "rlit") && !word.contains('=') && !Path::new(word).is_dir())
    }

    /// How many processes an MPI launcher in the command starts; 0 if there is none.
    pub fn mpi_ranks(&self) -> usize {
        let is_launcher = |word: &String| {
            let stem = Path::new(word).file_stem().unwrap_or_default();
            ["mpiexec", "mpirun", "orterun", "srun", "jsrun", "aprun"].iter().any(|name| stem == *name)
        };
        let words = launcher::all_words(&self.command);
        let Some(start) = words.iter().position(is_launcher) else {
            return 0;
        };
        let ranks_of_program = |words: &[String]| {
            let mut parts = words.iter().flat_map(|word| word.splitn(2, '='));
            parts.find(|part| ["-n", "-np", "--n", "--np", "--ntasks"].contains(part))?;
            parts.next()?.parse::<usize>().ok()
        };
        // A launcher may start several programs, with `:` between them.
        words[start..].split(|word| word == ":").filter_map(ranks_of_program).fold(0, usize::saturating_add)
    }
}

/// `old` with `operand` added by one of the `_append` and `_prepend` operations. `None` for any other operation.
fn extend(old: OsString, operation: &str, operand: &OsStr) -> Option<OsString> {
    let (kind, side) = operation.rsplit_once('_')?;
    let separator = match kind {
        "string" => "",
        "path_list" if !cfg!(windows) => ":",
        "path_list" | "cmake_list" => ";",
        _ => return None,
    };
    let separator = OsStr::new(if old.is_empty() { "" } else { separator });
    match side {
        "append" => Some([&*old, operand].join(separator)),
        "prepend" => Some([operand, &*old].join(separator)),
        _ => None,
    }
}
