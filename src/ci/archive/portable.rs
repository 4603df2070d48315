//! What a build depends on besides its files, written so that it reads the same in another checkout.

use super::format::{Build, Roots, sha256};
use super::{identity, outputs};
use crate::ci::{arguments, spec_of};
use crate::format::Instance;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

/// Variables that say where a machine has its tools. A runner may have them elsewhere, or not at all.
const TOOL_LOCATIONS: [&str; 7] =
    ["PATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "ROCM_PATH", "HIP_PATH", "CUDA_PATH", "CUDA_HOME"];

/// Replaces `folder` wherever it is not merely the start of a longer name.
fn replace_folder(text: &str, folder: &str, replacement: &str) -> String {
    let (mut result, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once(folder).filter(|_| !folder.is_empty()) {
        let name_goes_on = after.starts_with(|c: char| c.is_alphanumeric() || "-_.+".contains(c));
        result.extend([before, if name_goes_on { folder } else { replacement }]);
        rest = after;
    }
    result + rest
}

/// One instance's folders, each with the name that stands for it.
struct Folders {
    /// The longest first, since one may lie inside another.
    named: Vec<(String, &'static str)>,
    search_path: Vec<PathBuf>,
}

impl Folders {
    fn of(instance: &Instance) -> Folders {
        let (suite, output) = (instance.test.suite(), outputs::folder(instance));
        let config = suite.config_file.parent().unwrap_or(&suite.source_root);
        let named =
            [(&*output, "%T"), (&suite.source_root, "%{source}"), (&suite.exec_root, "%{exec}"), (config, "%{config}")];
        let mut named = named.map(|(folder, name)| (folder.to_string_lossy().into_owned(), name)).to_vec();
        named.sort_by_key(|(folder, _)| std::cmp::Reverse(folder.len()));
        let path = instance.test.config().env.get(OsStr::new("PATH"));
        Folders { named, search_path: path.into_iter().flat_map(std::env::split_paths).collect() }
    }

    /// A program on `PATH` loses its folder, as it has none on a machine where `[tools]` does not find it.
    fn portable(&self, word: &str) -> String {
        let moved = self.named.iter().fold(word.to_owned(), |word, (folder, name)| replace_folder(&word, folder, name));
        let path = Path::new(&moved);
        match path.parent().filter(|_| path.is_absolute()).zip(path.file_name()) {
            Some((folder, name)) if self.search_path.iter().any(|on_path| on_path == folder) => {
                name.to_string_lossy().into_owned()
            }
            _ => moved,
        }
    }
}

/// The instance's build commands, one to a line. Empty if it has none, as when it is UNSUPPORTED.
pub fn commands(instance: &Instance) -> Vec<String> {
    let folders = Folders::of(instance);
    let line = |words: &Vec<String>| arguments::quote(&Vec::from_iter(words.iter().map(|word| folders.portable(word))));
    outputs::split_of(instance).iter().flat_map(|split| &split.recipe).map(line).collect()
}

/// The variables that the instance's config and rules set, as opposed to those that it inherits.
/// Each value is hashed, since it may be a secret.
pub fn variables(instance: &Instance) -> BTreeMap<String, String> {
    let of_config =
        instance.test.config().env.iter().filter(|(name, value)| std::env::var_os(name).as_ref() != Some(value));
    let names = of_config.map(|(name, _)| name.to_string_lossy().into_owned());
    let of_rules = instance.rules.env().iter().filter(|(name, value)| std::env::var(name).as_ref() != Ok(value));
    let names = names.chain(of_rules.map(|(name, _)| name.clone()));
    let folders = Folders::of(instance);
    let counted = names.filter(|name| !TOOL_LOCATIONS.contains(&&**name) && name != "LLVM_DISABLE_CRASH_REPORT");
    counted.filter_map(|name| hash_of(instance, &folders, &name).map(|hash| (name, hash))).collect()
}

fn hash_of(instance: &Instance, folders: &Folders, variable: &str) -> Option<String> {
    let of_rule = instance.rules.env().iter().rev().find(|(name, _)| name == variable).map(|(_, value)| value.into());
    let value: std::borrow::Cow<'_, str> =
        of_rule.or_else(|| Some(instance.test.config().env.get(OsStr::new(variable))?.to_string_lossy()))?;
    sha256(folders.portable(&value).as_bytes()).ok()
}

/// Says what has changed, if the instance would now be built with other commands or variables.
pub fn check(instance: &Instance, build: &Build) -> Result<(), String> {
    let Some(roots) = &build.roots else {
        return check_flags(instance, build);
    };
    // The builder gave its verdict before it had any commands.
    let Some(then) = &build.commands else {
        return Ok(());
    };
    let (now, own) = (commands(instance), identity::roots(instance));
    for position in 0..then.len().max(now.len()) {
        let [was, is] = [then, &now].map(|lines| lines.get(position).map_or("nothing", String::as_str));
        if was != is && !differ_only_by_checkout(was, roots, is, &own) {
            return Err(format!("its commands or flags have changed since the build, from\n    {was}\n  to\n    {is}"));
        }
    }
    let (folders, set_now) = (Folders::of(instance), variables(instance));
    let names: BTreeSet<_> = build.variables.keys().chain(set_now.keys()).collect();
    match names.into_iter().find(|name| build.variables.get(*name) != hash_of(instance, &folders, name).as_ref()) {
        Some(name) => Err(format!("the variable {name} has changed since the build")),
        None => Ok(()),
    }
}

/// A path beside the suite, such as the project's `include/`, moves with the checkout though it is under no root.
fn differ_only_by_checkout(was: &str, then: &Roots, is: &str, now: &Roots) -> bool {
    let pairs = [(&then.source, &now.source), (&then.exec, &now.exec)];
    let above = pairs.iter().flat_map(|(then, now)| Path::new(then).ancestors().zip(Path::new(now).ancestors()));
    let above: Vec<_> = above.filter(|(then, now)| then.parent().is_some() && now.parent().is_some()).collect();
    let moved = |word: &str, (then, now): &(&Path, &Path)| {
        replace_folder(word, &then.to_string_lossy(), &now.to_string_lossy())
    };
    let alike = |(was, is): (&String, &String)| was == is || above.iter().any(|pair| moved(was, pair) == *is);
    shlex::split(was)
        .zip(shlex::split(is))
        .is_some_and(|(was, is)| was.len() == is.len() && was.iter().zip(&is).all(alike))
}

/// Version 1 recorded only the backend's flags, less those that hold a path.
fn check_flags(instance: &Instance, build: &Build) -> Result<(), String> {
    let settings =
        spec_of(instance).into_iter().flat_map(|spec| spec.flags.iter().chain(&spec.link_flags).chain(&spec.build));
    let words = settings.flat_map(|flag| flag.split_whitespace());
    let flags: Vec<_> = words.filter(|word| !word.contains(['/', '\\'])).collect();
    if flags == build.flags {
        return Ok(());
    }
    Err(format!("its flags have changed since the build, from '{}' to '{}'", build.flags.join(" "), flags.join(" ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_folder_names_are_replaced() {
        assert_eq!(replace_folder("-I/w/s -I/w/s2 /w/s/x:/w/s", "/w/s", "R"), "-IR -I/w/s2 R/x:R");
    }
}
