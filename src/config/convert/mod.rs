//! `--convert`: writes the TOML that gives the same settings as a Python suite did when it was evaluated.
//! The suite's keys are its differences from an empty TOML file, and each folder's those from its parent.

mod syntax;

use super::{Config, Format, Loader, Options, ScopeId, SetUp, real_path, toml};
use ::toml::Value;
use regex::bytes::RegexSet;
use rlit_base::diag;
use rlit_base::dialect::Dialect;
use rlit_script::Substitution;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::path::Path;
use std::sync::Arc;
use syntax::{key_name, list};

struct Writer {
    text: String,
    /// What TOML cannot say.
    lost: BTreeSet<String>,
    /// The config's folder, which is written as `${dir:config}` so that the suite can move.
    home: String,
    /// The parallelism groups that have a limit.
    groups: BTreeSet<String>,
}

/// The TOML for one suite of `loader`, all of whose folders have been searched.
pub fn convert(loader: &Loader<'_>, suite: usize, groups: &BTreeMap<String, u32>, options: &Options) -> String {
    let root = &loader.roots[suite];
    let home = real_path(root.config_file.parent().unwrap_or(Path::new(".")));
    let mut writer = Writer {
        text: String::new(),
        lost: BTreeSet::new(),
        home: home.to_string_lossy().into_owned(),
        groups: groups.keys().cloned().collect(),
    };
    writer.key("name", writer.string(&root.name));
    for (key, path, default) in
        [("source-root", &*root.source_root, &*home), ("exec-root", &*root.exec_root, &*root.source_root)]
    {
        if path != default {
            let below = path.strip_prefix(&home).unwrap_or(path).to_string_lossy();
            writer.key(key, writer.string(if below.is_empty() { "." } else { &below }));
        }
    }
    let sizes = groups.iter().map(|(name, size)| (name.as_str(), size.to_string()));
    writer.table("parallelism-groups", sizes.collect());

    let mut locals = loader.locals(suite);
    let top = locals.remove("").unwrap_or(root.scope);
    writer.scope(loader, top, &toml::defaults(options), "");
    if top != root.scope {
        writer.text += "\n# The local config of the source root is part of the above.\n[folders.\".\"]\n";
    }
    for (path, &scope) in &locals {
        let mut above = path.rmatch_indices('/').map(|(slash, _)| &path[..slash]);
        let parent = above.find_map(|path| locals.get(path)).unwrap_or(&top);
        writer.text += &format!("\n[folders.{}]\n", key_name(path));
        writer.scope(loader, scope, loader.config(*parent), path);
    }

    let others = loader.roots.iter().filter(|other| other.scope != root.scope);
    let nested = |file: &Path| format!("{} is a suite of its own; convert it separately", file.display());
    writer.lost.extend(others.map(|other| nested(&other.config_file)));
    let file = root.config_file.file_name().unwrap_or_default().to_string_lossy();
    let mut heading = format!(
        "# A snapshot of {file}: what it gave on one machine, with one set of parameters.\n\
         # Save it beside that file, as {}.\n",
        loader.names.main_toml()
    );
    if let Dialect::Lit(version) = root.dialect
        && version < Dialect::REFERENCE[0]
    {
        let reference = Dialect::REFERENCE[0];
        heading += &format!("# It was loaded by lit {version}; a TOML suite's RUN lines follow lit {reference}.\n");
    }
    for note in &writer.lost {
        diag::warn(format_args!("not converted: {note}"));
        heading += &format!("# Not converted: {}\n", note.replace(char::is_control, " "));
    }
    format!("{heading}\n{}", writer.text)
}

/// Whether a Python regex matches only its own text.
fn is_literal(regex: &str) -> bool {
    let mut after_braces = regex.split('{').skip(1);
    !regex.is_empty()
        && !regex.contains(|c| r"\.^$*+?()[]|".contains(c))
        && !after_braces.any(|rest| rest.starts_with(|c: char| c.is_ascii_digit() || c == ','))
}

impl Writer {
    fn scope(&mut self, loader: &Loader<'_>, scope: ScopeId, old: &Config, path: &str) {
        let new = loader.config(scope);
        let mut lose = |what: &str| {
            let place = if path.is_empty() { String::new() } else { format!("in {path}, ") };
            self.lost.insert(format!("{place}{what}"));
        };
        let loaded = loader.python_config(scope);
        let own_format = loaded.and_then(|loaded| loaded.own_format.as_ref());
        if loaded.is_some_and(|loaded| loaded.group_per_test) {
            lose("config.parallelism_group is a function, so the tests have no group");
        }
        if new.target_triple.is_some() && old.target_triple.is_none() {
            lose("parts of config.target_triple count as features only under lit 15");
        }
        if new.per_test_coverage && !old.per_test_coverage {
            lose("lit_config.per_test_coverage; pass --per-test-coverage");
        }
        if new.recursion_limit.is_none() && old.recursion_limit.is_some() {
            lose("config.recursiveExpansionLimit is switched off again");
        }
        if new.suffix_is_extension && new.suffixes.contains(&String::new()) {
            lose("the empty suffix, which selects files with no extension");
        }
        if let Some(format) = own_format {
            // Running them as plain RUN lines could pass what the format would fail.
            lose(&format!("{}, so the tests are marked unsupported", format.why));
            self.key("unsupported", true);
            self.key("unsupported-reason", self.string(&format!("needs Python: {}", format.why)));
        } else if matches!(old.format, Format::Python) || old.unsupported.is_some() != new.unsupported.is_some() {
            self.key("unsupported", new.unsupported.is_some());
        }
        self.settings(old, new);
        self.set_up(&new.set_ups[old.set_ups.len().min(new.set_ups.len())..], path);
        self.format(&old.format, &new.format);
        self.environment(old, new, path.is_empty());
        self.substitutions(old.substitutions.entries(), new.substitutions.entries());
    }

    fn settings(&mut self, old: &Config, new: &Config) {
        // Under older lit, a suffix that is not an extension never matches.
        let suffixes = |config: &Config| -> Vec<String> {
            let works = |suffix: &&String| !config.suffix_is_extension || suffix.rfind('.') == Some(0);
            config.suffixes.iter().filter(works).cloned().collect()
        };
        let patterns = |set: &Option<Arc<RegexSet>>| set.as_ref().map_or(Vec::new(), |set| set.patterns().to_vec());
        let switch = |_: &Self, on: bool| on.to_string();
        let number = |_: &Self, number: Option<u64>| number.unwrap_or(0).to_string();
        let size = |_: &Self, size: Option<rlit_base::units::Bytes>| format!("\"{}B\"", size.unwrap_or_default().0);
        self.changed("suffixes", suffixes(old), suffixes(new), Self::strings);
        self.set("excludes", &old.excludes, &new.excludes);
        self.set("features", &old.features, &new.features);
        self.changed("limit-to-features", &old.limit_to_features, &new.limit_to_features, Self::strings);
        self.changed("standalone-tests", old.standalone_tests, new.standalone_tests, switch);
        self.changed("warm", !old.starts_anew, !new.starts_anew, switch);
        self.changed("pipefail", old.pipefail, new.pipefail, switch);
        self.changed("timeout", old.timeout, new.timeout, number);
        self.changed("retries", Some(old.retries.into()), Some(new.retries.into()), number);
        for (key, old, new) in [
            ("recursion-limit", old.recursion_limit, new.recursion_limit),
            ("max-processes-per-device", old.max_processes_per_device, new.max_processes_per_device),
        ] {
            self.changed(key, old.map(u64::from), new.or(old).map(u64::from), number);
        }
        self.changed("gpu-mem-unit", old.gpu_mem_unit, new.gpu_mem_unit, |writer, unit| {
            let one = unit.unwrap_or(rlit_base::units::Bytes::gib(1)).to_string();
            writer.string(one.trim_start_matches("1 "))
        });
        self.changed("default-gpu-mem", Some(old.default_gpu_mem), Some(new.default_gpu_mem), size);
        self.changed("gpu-process-cost", old.gpu_process_cost, new.gpu_process_cost, size);
        self.changed("skip-patterns", patterns(&old.skip_patterns), patterns(&new.skip_patterns), Self::strings);
        let (before, after) = (patterns(&old.out_of_memory_patterns), patterns(&new.out_of_memory_patterns));
        self.changed("out-of-memory-patterns", before, after, Self::strings);
        let added_tools: Vec<_> = new.host_tools.iter().filter(|tool| !old.host_tools.contains(tool)).collect();
        self.changed("host-tools", Vec::new(), added_tools, Self::strings);
        if old.group != new.group {
            let limited = new.group.as_deref().filter(|name| self.groups.contains(*name));
            self.key("parallelism-group", self.string(limited.unwrap_or("")));
        }
    }

    /// In the TOML file, `%S` and the starting folder are the suite's, so the commands are told their own.
    fn set_up(&mut self, set_ups: &[Arc<SetUp>], path: &str) {
        let in_place = |set_up: &SetUp, command: &String| {
            let folder = set_up.at.file.with_file_name("");
            let folder = folder.components().as_path().to_string_lossy();
            let parts = command.split("%%").map(|part| part.replace("%S", &folder).replace("%p", &folder));
            Vec::from_iter(parts).join("%%")
        };
        let setup = set_ups.iter().flat_map(|it| it.setup.iter().map(|command| in_place(it, command)));
        let teardown = set_ups.iter().rev().flat_map(|it| it.teardown.iter().map(|command| in_place(it, command)));
        for (key, mut commands) in [("setup", Vec::from_iter(setup)), ("teardown", Vec::from_iter(teardown))] {
            if !commands.is_empty() && !path.is_empty() {
                commands.insert(0, format!("mkdir -p {0} && cd {0}", rlit_shell::quote(path)));
            }
            self.changed(key, Vec::new(), commands, Self::strings);
        }
    }

    fn format(&mut self, old: &Format, new: &Format) {
        let keys = |format: &Format| match format {
            Format::Shell { external, preamble } => vec![
                ("shell", self.string(if *external { "external" } else { "internal" })),
                ("preamble", self.strings(preamble)),
            ],
            Format::GoogleTest(format) => {
                let program = format.suffixes.iter().find(|suffix| !suffix.ends_with(".py"));
                let suffix = program.map_or("", |it| it.trim_end_matches(std::env::consts::EXE_SUFFIX));
                let (suffix, prefix) = (self.string(suffix), self.string(format.prefix.as_deref().unwrap_or("")));
                let (subdirs, run_under) = (self.strings(&format.subdirs), self.strings(&format.run_under));
                let table =
                    format!("{{ suffix = {suffix}, prefix = {prefix}, subdirs = {subdirs}, run-under = {run_under} }}");
                vec![("googletest", table)]
            }
            // A Python config cannot choose a native format.
            Format::Python | Format::Native(_) => Vec::new(),
        };
        let (old, new) = (keys(old), keys(new));
        for (key, value) in new.iter().filter(|entry| !old.contains(entry)) {
            self.key(key, value);
        }
    }

    fn environment(&mut self, old: &Config, new: &Config, is_top: bool) {
        let (mut passed, mut entries) = (Vec::new(), Vec::new());
        for (name, value) in new.env.iter().filter(|(name, value)| old.env.get(*name) != Some(value)) {
            let Some(name) = name.to_str() else { continue };
            if name != "PATH" && std::env::var_os(name).as_ref() == Some(value) {
                passed.push(name);
                continue;
            }
            let inherited = old.env.get(OsStr::new(name)).map(|list| std::env::split_paths(list).collect::<Vec<_>>());
            let folders: Vec<_> = std::env::split_paths(value).collect();
            let added = inherited.and_then(|inherited| folders.strip_suffix(&inherited[..]));
            entries.push((
                name,
                match added.filter(|added| added.iter().all(|folder| folder.is_absolute())) {
                    Some(added) => {
                        let added = added.iter().map(|folder| folder.to_string_lossy());
                        format!("{{ prepend = {} }}", self.strings(added))
                    }
                    None => self.string(&value.to_string_lossy()),
                },
            ));
        }
        // A TOML suite is given more than lit gives; only what the config itself removed stays removed.
        let removed = old.env.keys().filter(|name| !new.env.contains_key(*name));
        let removed =
            removed.filter_map(|name| name.to_str()).filter(|name| !is_top || !crate::backend::inherits(name));
        entries.extend(removed.map(|name| (name, "false".to_owned())));
        if !passed.is_empty() {
            self.key("pass-env", self.strings(passed));
        }
        self.table("env", entries);
    }

    fn substitutions(&mut self, old: &[Substitution], new: &[Substitution]) {
        let kept_at = match old.len() {
            0 => Some(0),
            length => new.windows(length).position(|part| part == old),
        };
        let (first, last) = match kept_at {
            Some(start) => (&new[..start], &new[start + old.len()..]),
            None => {
                self.key("inherit-substitutions", false);
                (&new[..0], new)
            }
        };
        let mut rules: Vec<_> = first.iter().map(|entry| self.rule(entry, Some("first"))).collect();
        let mut keys: BTreeSet<_> = new[..new.len() - last.len()].iter().map(|entry| &entry.key).collect();
        // With no position, a repeated key would replace the earlier entry.
        rules.extend(last.iter().map(|entry| self.rule(entry, (!keys.insert(&entry.key)).then_some("last"))));
        if !rules.is_empty() {
            self.key("substitute", list(rules));
        }
    }

    fn rule(&self, entry: &Substitution, position: Option<&str>) -> String {
        let (kind, value) = match (entry.captures, is_literal(&entry.key)) {
            (true, _) => ("regex", entry.value.clone()),
            (false, true) => ("key", entry.value.clone()),
            (false, false) => ("regex", entry.value.replace('\\', r"\\")),
        };
        let position = position.map(|position| format!(", position = \"{position}\""));
        let (key, value) = (Value::from(entry.key.as_str()), self.string(&value));
        format!("{{ {kind} = {key}, value = {value}{} }}", position.unwrap_or_default())
    }
}
