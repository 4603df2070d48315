//! Reads `CMakePresets.json` and the files around it, and gives a preset what it inherits.

use super::items;
use super::macros::{self, Macros};
use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;
use serde_json::{Map, Value};
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

const USUAL_FILES: [&str; 2] = ["CMakePresets.json", "CMakeUserPresets.json"];
const SIZE_LIMIT: u64 = 64 << 20;
/// Presets inherit through no more than this many others.
const MOST_NESTING: usize = 1000;

/// From this version of the format on, `include` has macros.
const MACROS_IN_INCLUDE: u64 = 7;
/// From this version on, `${fileDir}` is the folder of the file that has the macro, whichever preset inherits it.
const OWN_FILE_DIR: u64 = 12;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    Configure,
    Test,
}

#[derive(Clone)]
pub struct Definition {
    /// A JSON object.
    pub fields: Value,
    pub file: PathBuf,
}

#[derive(Default)]
pub struct Presets {
    by_name: IndexMap<(Kind, String), Definition>,
    /// The files that were not included by others, as messages name them.
    origin: String,
}

impl Kind {
    fn name(self) -> &'static str {
        if self == Kind::Test { "test" } else { "configure" }
    }
}

impl Presets {
    /// Those of `file`, or else of the usual files in `source`.
    pub fn read(source: &Path, file: Option<&Path>) -> Result<Presets> {
        let usual = || Vec::from_iter(USUAL_FILES.iter().map(|name| source.join(name)).filter(|file| file.exists()));
        let mut pending = file.map_or_else(usual, |file| vec![rlit_os::without_dots(&source.join(file))]);
        ensure!(!pending.is_empty(), "--preset: {} has no {}", source.display(), USUAL_FILES.join(" or "));
        let origin = Vec::from_iter(pending.iter().map(|file| file.display().to_string())).join(" or ");
        let (mut presets, mut seen) = (Presets { origin, ..Presets::default() }, HashSet::new());
        while let Some(file) = pending.pop() {
            if seen.insert(rlit_os::real_path(&file)) {
                pending.extend(presets.add(&file, source).with_context(|| file.display().to_string())?);
            }
        }
        Ok(presets)
    }

    /// Returns the files that `file` includes.
    fn add(&mut self, file: &Path, source: &Path) -> Result<Vec<PathBuf>> {
        let text = rlit_base::text::decode(&rlit_os::read_regular_file(file, SIZE_LIMIT)?);
        let mut root: Value = serde_json_lenient::from_str(&text)?;
        let (version, folder) = (root["version"].as_u64().unwrap_or(0), file.parent().unwrap_or(source));
        if version >= OWN_FILE_DIR {
            macros::fix_file_dir(&mut root, folder);
        }
        for kind in [Kind::Configure, Kind::Test] {
            for fields in items(&root[format!("{}Presets", kind.name())]) {
                let name = fields["name"].as_str().with_context(|| format!("a {} preset has no name", kind.name()))?;
                let definition = Definition { fields: fields.clone(), file: file.to_owned() };
                self.by_name.insert((kind, name.to_owned()), definition);
            }
        }
        let path = |name: &str| {
            let name = if version < MACROS_IN_INCLUDE {
                name.into()
            } else {
                Macros::of(source, &Value::Null, file).expand(name)?
            };
            Ok(rlit_os::without_dots(&folder.join(name)))
        };
        items(&root["include"]).iter().filter_map(Value::as_str).map(path).collect()
    }

    /// The preset with all that it inherits.
    pub fn resolve(&self, kind: Kind, name: &str) -> Result<Definition> {
        self.resolve_below(kind, name, &mut Vec::new(), &mut HashMap::new())
    }

    fn resolve_below(
        &self,
        kind: Kind,
        name: &str,
        heirs: &mut Vec<String>,
        known: &mut HashMap<String, Definition>,
    ) -> Result<Definition> {
        if let Some(resolved) = known.get(name) {
            return Ok(resolved.clone());
        }
        let Some(own) = self.by_name.get(&(kind, name.to_owned())) else {
            let visible = self.by_name.iter().filter(|((of, _), it)| *of == kind && it.fields["hidden"] != true);
            let names = Vec::from_iter(visible.map(|((_, name), _)| name.as_str()));
            let names = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
            bail!("there is no {} preset '{name}' in {}; there are: {names}", kind.name(), self.origin);
        };
        let file = own.file.display();
        ensure!(!heirs.iter().any(|heir| heir == name), "{file}: the preset '{name}' inherits from itself");
        ensure!(heirs.len() < MOST_NESTING, "{file}: presets pass the nesting limit of {MOST_NESTING}");
        heirs.push(name.to_owned());
        let mut resolved = own.clone();
        for parent in items(&own.fields["inherits"]).iter().filter_map(Value::as_str) {
            inherit(&mut resolved.fields, &self.resolve_below(kind, parent, heirs, known)?.fields);
        }
        heirs.pop();
        known.insert(name.to_owned(), resolved.clone());
        Ok(resolved)
    }
}

impl Definition {
    pub fn macros<'a>(&'a self, source: &'a Path) -> Macros<'a> {
        Macros::of(source, &self.fields, &self.file)
    }

    /// Adds the variables of `other` that this preset does not name.
    pub fn add_environment_of(&mut self, other: &Definition) {
        let only_environment = Map::from_iter([("environment".to_owned(), other.fields["environment"].clone())]);
        inherit(&mut self.fields, &only_environment.into());
    }
}

/// Gives `heir` the fields that it lacks. An empty text or list counts as lacking, but for `jobs` and a variable.
fn inherit(heir: &mut Value, parent: &Value) {
    let (Some(heir), Some(parent)) = (heir.as_object_mut(), parent.as_object()) else { return };
    for (key, inherited) in parent {
        match (key.as_str(), heir.entry(key).or_insert(Value::Null)) {
            // ctest passes `useUnion` on only as a part of a whole `include`.
            ("hidden" | "inherits" | "useUnion", _) => {}
            (_, own @ Value::Null) => *own = inherited.clone(),
            ("output" | "execution" | "filter" | "include" | "exclude", own) => inherit(own, inherited),
            ("environment", Value::Object(own)) => {
                for (name, value) in inherited.as_object().into_iter().flatten() {
                    own.entry(name).or_insert_with(|| value.clone());
                }
            }
            (key, own) if (key != "jobs" && own == "") || own.as_array().is_some_and(Vec::is_empty) => {
                *own = inherited.clone();
            }
            _ => {}
        }
    }
}
