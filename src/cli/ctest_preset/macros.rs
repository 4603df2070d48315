//! The macros of CMake's presets, such as `${sourceDir}` and `$env{PATH}`.

use anyhow::{Context, Result, bail, ensure};
use regex::Regex;
use serde_json::Value;
use std::collections::HashMap;
use std::path::Path;
use std::sync::LazyLock;

/// Variables that each use the next twice would otherwise fill the memory.
const LONGEST_TEXT: usize = 16 << 20;
/// A variable is defined through no more than this many others.
const MOST_NESTING: usize = 1000;

static START: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\$(env|penv|vendor|)\{").expect("it is valid"));

/// What macros mean in one preset.
pub struct Macros<'a> {
    source: &'a Path,
    /// The preset's fields, and the file that defines it.
    fields: &'a Value,
    file: &'a Path,
    /// The preset's variables that were asked for. `None` marks one that is being expanded.
    variables: HashMap<String, Option<String>>,
    depth: usize,
}

/// A path as CMake writes it.
fn with_slashes(path: &Path) -> String {
    path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
}

/// Puts `folder` in place of each `${fileDir}` in `value`.
pub fn fix_file_dir(value: &mut Value, folder: &Path) {
    match value {
        Value::String(text) => *text = text.replace("${fileDir}", &with_slashes(folder).replace('$', "${dollar}")),
        Value::Array(items) => items.iter_mut().for_each(|item| fix_file_dir(item, folder)),
        Value::Object(fields) => fields.values_mut().for_each(|field| fix_file_dir(field, folder)),
        _ => {}
    }
}

impl<'a> Macros<'a> {
    pub fn of(source: &'a Path, fields: &'a Value, file: &'a Path) -> Macros<'a> {
        Macros { source, fields, file, variables: HashMap::new(), depth: 0 }
    }

    pub fn expand(&mut self, text: &str) -> Result<String> {
        let (mut expanded, mut rest) = (String::new(), text);
        while let Some(start) = START.find(rest) {
            let unclosed = || format!("a macro is not closed in '{text}'");
            let (name, after) = rest[start.end()..].split_once('}').with_context(unclosed)?;
            expanded.push_str(&rest[..start.start()]);
            expanded.push_str(&match start.as_str() {
                "${" => self.built_in(name)?,
                "$env{" => self.variable(name)?.unwrap_or_else(|| inherited(name)),
                "$penv{" => inherited(name),
                _ => bail!("ctest cannot use $vendor{{{name}}}"),
            });
            ensure!(expanded.len() <= LONGEST_TEXT, "'{text}' expands to over {} MiB", LONGEST_TEXT >> 20);
            rest = after;
        }
        Ok(expanded + rest)
    }

    /// The variables that the preset sets. One that is null stays as the caller has it.
    pub fn environment(&mut self) -> Result<Vec<(String, String)>> {
        let mut set = Vec::new();
        for name in self.fields["environment"].as_object().into_iter().flat_map(|all| all.keys()) {
            set.extend(self.variable(name)?.filter(|_| name != "$comment").map(|value| (name.clone(), value)));
        }
        Ok(set)
    }

    fn variable(&mut self, name: &str) -> Result<Option<String>> {
        let Some(written) = self.fields["environment"][name].as_str() else { return Ok(None) };
        if let Some(known) = self.variables.get(name) {
            return known.clone().map(Some).with_context(|| format!("$env{{{name}}} is defined through itself"));
        }
        ensure!(self.depth < MOST_NESTING, "variables pass the nesting limit of {MOST_NESTING}");
        self.variables.insert(name.to_owned(), None);
        self.depth += 1;
        let value = Some(self.expand(written)?);
        self.depth -= 1;
        self.variables.insert(name.to_owned(), value.clone());
        Ok(value)
    }

    fn built_in(&self, name: &str) -> Result<String> {
        let (source, fields) = (self.source, self.fields);
        Ok(match name {
            "sourceDir" => with_slashes(source),
            "sourceParentDir" => with_slashes(source.parent().unwrap_or(source)),
            "sourceDirName" => source.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            "presetName" => fields["name"].as_str().unwrap_or_default().to_owned(),
            "generator" => fields["generator"].as_str().unwrap_or_default().to_owned(),
            "fileDir" => with_slashes(self.file.parent().unwrap_or(source)),
            "hostSystemName" => host_system().to_owned(),
            "dollar" => "$".to_owned(),
            "pathListSep" => if cfg!(windows) { ";" } else { ":" }.to_owned(),
            _ => bail!("there is no macro ${{{name}}}"),
        })
    }
}

fn inherited(name: &str) -> String {
    std::env::var_os(name).unwrap_or_default().to_string_lossy().into_owned()
}

fn host_system() -> &'static str {
    match std::env::consts::OS {
        "linux" => "Linux",
        "macos" => "Darwin",
        "windows" => "Windows",
        "freebsd" => "FreeBSD",
        other => other,
    }
}
