//! What each plain key does to a draft, and the order in which a file's keys take effect.

use super::Editor;
use super::file::suggest;
use super::keys::{self, Settings};
use super::values::{Shape, Span, Text};
use crate::config::{Format, Probe, SetUp, real_path};
use anyhow::Result;
use rlit_base::units::Bytes;
use rlit_script as script;
use std::collections::BTreeSet;
use std::sync::Arc;

/// Adds names to a set, and takes out those written as `!name`.
fn edit(set: &mut BTreeSet<String>, names: Vec<String>) {
    for name in names {
        match name.strip_prefix('!') {
            Some(name) => set.remove(name),
            None => set.insert(name),
        };
    }
}

impl Editor<'_> {
    /// Applies every key but those of [`Editor::identity`] and [`Editor::params`].
    pub fn apply(&mut self, settings: &Settings) -> Result<()> {
        if let Some(message) = &settings.error {
            return self.fail(message.span(), self.text(message)?);
        }
        // Queries need the tests' PATH, and other variables may need the queries.
        self.environment(settings, false)?;
        self.queries(&settings.queries)?;
        self.environment(settings, true)?;
        if !self.flag(settings.inherit_substitutions.as_ref(), true)? {
            self.lists().clear();
        }
        self.tools(&settings.tools)?;
        self.features(settings)?;
        self.files(settings)?;
        self.format(settings)?;
        self.limits(settings)?;
        self.devices(settings)?;
        self.gates(settings)?;
        self.substitutions(settings)?;
        self.backends(settings)?;
        self.set_up(settings)?;
        if !settings.rule.is_empty() {
            self.draft.config.rules = self.draft.config.rules.with(self.rules(&settings.rule)?);
        }
        self.folders(settings)?;
        for block in &settings.when {
            self.only_at_top(block)?;
            if self.holds(block)? {
                self.params(block, &BTreeSet::new())?;
                self.identity(block)?;
                self.apply(block)?;
            }
        }
        Ok(())
    }

    /// Refuses the keys that make sense only at the top of a suite's own file.
    pub fn only_at_top(&self, settings: &Settings) -> Result<()> {
        let variant = settings.variants.0.keys().next();
        match settings.extends.as_ref().or(variant) {
            Some(key) => self.fail(key.span(), "'extends' and 'variants' belong at the top of the suite's own config"),
            None => Ok(()),
        }
    }

    pub fn no_condition(&self, settings: &Settings) -> Result<()> {
        match settings.r#if.as_ref().or(settings.unless.as_ref()) {
            Some(test) => self.fail(test.span(), "a condition belongs in a [[when]] table"),
            None => Ok(()),
        }
    }

    /// Names of tools, probes, backends and variants become features and parts of file names.
    pub fn check_name(&self, name: &Text) -> Result<()> {
        let allowed = |c: char| c.is_ascii_alphanumeric() || "-+=._".contains(c);
        if name.contains(|c| c != '.') && name.chars().all(allowed) {
            return Ok(());
        }
        self.fail(name.span(), "a name may hold only letters, digits and - + = . _")
    }

    /// Sets the parameters that are not `decided` already.
    pub fn params(&mut self, settings: &Settings, decided: &BTreeSet<&str>) -> Result<()> {
        for (name, value) in &settings.params.0 {
            if !decided.contains(name.as_str()) && !self.options.params.contains_key(&**name) {
                let value = self.scalar(value)?;
                self.draft.params.insert(name.to_string(), value);
            }
        }
        Ok(())
    }

    /// The suite's name and roots.
    pub fn identity(&mut self, settings: &Settings) -> Result<()> {
        let keys = [&settings.name, &settings.source_root, &settings.exec_root];
        if let Some(key) = keys.into_iter().flatten().find(|_| self.local) {
            let message = "only the suite's own config can set its name and roots";
            return self.fail(key.span(), message);
        }
        if let Some(name) = &settings.name {
            let text = self.optional(Some(name))?;
            self.draft.name = self.at(name.span(), text.ok_or("the name is empty"))?;
        }
        if let Some(root) = &settings.source_root {
            let path = real_path(&self.path(root)?);
            if !path.is_dir() {
                let message = format!("the source-root {} is not a folder", path.display());
                return self.fail(root.span(), message);
            }
            self.draft.source_root = path;
        }
        if let Some(root) = &settings.exec_root {
            self.draft.exec_root = Some(real_path(&self.path(root)?));
        }
        Ok(())
    }

    pub fn features(&mut self, settings: &Settings) -> Result<()> {
        let names = self.list(&settings.features)?;
        let config = &mut self.draft.config;
        let removed = names.iter().filter_map(|name| name.strip_prefix('!'));
        config.absent_features.extend(removed.map(str::to_owned));
        edit(&mut config.features, names);
        for (name, command) in &settings.probes.0 {
            self.check_name(name)?;
            let probe = Arc::new(Probe { command: self.text(command)?, file: self.file.path.clone() });
            self.draft.config.probes.insert(name.to_string(), probe);
        }
        Ok(())
    }

    fn files(&mut self, settings: &Settings) -> Result<()> {
        if let Some(suffixes) = &settings.suffixes {
            self.draft.config.suffixes = self.list(suffixes)?;
        }
        let extra = self.list(&settings.extra_suffixes)?;
        let excludes = self.list(&settings.excludes)?;
        let standalone = settings.standalone_tests.as_ref();
        let standalone = self.flag(standalone, self.draft.config.standalone_tests)?;
        let config = &mut self.draft.config;
        config.suffixes.extend(extra);
        edit(&mut config.excludes, excludes);
        config.standalone_tests = standalone;
        Ok(())
    }

    fn format(&mut self, settings: &Settings) -> Result<()> {
        let has_run_lines = settings.shell.is_some() || settings.preamble.is_some();
        if let Some((format, table)) = self.native_format(settings)? {
            if has_run_lines {
                return self.fail(table, "the tests that this table chooses have no shell or preamble");
            }
            self.draft.config.format = Format::Native(format);
            self.pass_whole_environment();
        } else if has_run_lines {
            let (mut external, mut preamble) = match &self.draft.config.format {
                Format::Shell { external, preamble } => (*external, preamble.clone()),
                _ => (false, Vec::new()),
            };
            if let Some(shell) = &settings.shell {
                external = match self.text(shell)?.as_str() {
                    "internal" => false,
                    "external" => true,
                    _ => return self.fail(shell.span(), r#"expected "internal" or "external""#),
                };
            }
            if let Some(commands) = &settings.preamble {
                preamble = self.list(commands)?;
            }
            self.draft.config.format = Format::Shell { external, preamble };
        }
        self.draft.config.starts_anew = !self.flag(settings.warm.as_ref(), !self.draft.config.starts_anew)?;
        self.draft.config.pipefail = self.flag(settings.pipefail.as_ref(), self.draft.config.pipefail)?;
        Ok(())
    }

    fn limits(&mut self, settings: &Settings) -> Result<()> {
        if let Some(seconds) = &settings.timeout {
            let seconds = self.number(seconds, 0)?;
            self.draft.config.timeout = (seconds > 0).then_some(seconds.into());
        }
        if let Some(retries) = &settings.retries {
            self.draft.config.retries = self.number(retries, 0)?;
        }
        if let Some(limit) = &settings.recursion_limit {
            self.draft.config.recursion_limit = Some(self.number(limit, 0)?);
        }
        for (name, size) in &settings.parallelism_groups.0 {
            let size = self.number(size, 1)?;
            self.draft.group_sizes.insert(name.to_string(), size);
        }
        if let Some(key) = &settings.parallelism_group {
            let group = self.optional(Some(key))?;
            let sizes = &self.draft.group_sizes;
            if let Some(name) = group.as_ref().filter(|name| !sizes.contains_key(*name)) {
                let known: Vec<_> = sizes.keys().map(String::as_str).collect();
                let hint = suggest(name, &known);
                return self.fail(key.span(), format!("[parallelism-groups] has no '{name}'; {hint}"));
            }
            self.draft.config.group = group;
        }
        Ok(())
    }

    fn devices(&mut self, settings: &Settings) -> Result<()> {
        if let Some(unit) = &settings.gpu_mem_unit {
            let unit = self.at(unit.span(), Bytes::unit(&self.text(unit)?))?;
            self.draft.config.gpu_mem_unit = Some(unit);
        }
        if let Some(size) = &settings.default_gpu_mem {
            self.draft.config.default_gpu_mem = self.size(size)?;
        }
        if let Some(size) = &settings.gpu_process_cost {
            self.draft.config.gpu_process_cost = Some(self.size(size)?);
        }
        if let Some(count) = &settings.max_processes_per_device {
            self.draft.config.max_processes_per_device = Some(self.number(count, 1)?);
        }
        if let Some(items) = &settings.skip_patterns {
            self.draft.config.skip_patterns = self.patterns(items)?;
        }
        if let Some(items) = &settings.out_of_memory_patterns {
            self.draft.config.out_of_memory_patterns = self.patterns(items)?;
        }
        let tools = self.list(&settings.host_tools)?;
        self.draft.config.host_tools.extend(tools);
        Ok(())
    }

    fn set_up(&mut self, settings: &Settings) -> Result<()> {
        let (setup, teardown) = (self.list(&settings.setup)?, self.list(&settings.teardown)?);
        if let Some(first) = settings.setup.first().or(settings.teardown.first()) {
            let set_up = SetUp { at: self.file.location(first.span()), setup, teardown };
            self.draft.config.set_ups.push(Arc::new(set_up));
        }
        Ok(())
    }

    fn patterns(&self, items: &[Text]) -> Result<Option<Arc<regex::bytes::RegexSet>>> {
        let compile = |items: &[Text]| {
            let span = items.first().map_or(0..0, Text::span);
            self.at(span, crate::config::skip_patterns(&self.list(items)?))
        };
        // One by one only to find the pattern at fault.
        compile(items).map_err(|whole| items.chunks(1).find_map(|one| compile(one).err()).unwrap_or(whole))
    }

    fn gates(&mut self, settings: &Settings) -> Result<()> {
        if let Some(features) = &settings.limit_to_features {
            self.draft.config.limit_to_features = self.list(features)?.into_iter().collect();
        }
        if let Some(value) = &settings.requires {
            let expressions = self.expressions(self.items(value)?, value.span())?;
            self.draft.config.requires.extend(expressions);
        }
        let mut switch = None;
        if let Some(value) = &settings.unsupported {
            let items;
            (switch, items) = self.switch_or_items(value)?;
            let expressions = self.expressions(items, value.span())?;
            self.draft.config.unsupported_if.extend(expressions);
        }
        match (switch, &settings.unsupported_reason) {
            (Some(true), reason) => {
                let reason = self
                    .optional(reason.as_ref())?
                    .unwrap_or_else(|| crate::config::switched_off_by(&self.file.path, &self.draft.source_root));
                self.draft.config.unsupported = Some(reason);
            }
            (_, Some(reason)) => return self.fail(reason.span(), "this needs unsupported = true"),
            (Some(false), None) => {
                self.draft.config.unsupported = None;
                self.draft.config.unsupported_if.clear();
            }
            (None, None) => {}
        }
        Ok(())
    }

    /// A bare `true` or `false`, or else the texts.
    pub fn switch_or_items(&self, value: &keys::Unsupported) -> Result<(Option<bool>, Vec<String>)> {
        Ok(match &**value {
            Shape::One(one) if one.switch.is_some() => (one.switch, Vec::new()),
            Shape::One(one) => (None, vec![self.expand(&one.text, value.span())?]),
            Shape::List(items) => (None, self.list(items)?),
            Shape::Table(never) => match *never {},
        })
    }

    /// As in a directive, commas separate expressions.
    fn expressions(&self, items: Vec<String>, span: Span) -> Result<Vec<String>> {
        let parts = items.iter().flat_map(|item| item.split(',')).map(str::trim);
        let checked = parts.filter(|part| !part.is_empty()).map(|part| {
            script::check_expression(part, self.draft.config.gpu_mem_unit)
                .map_err(|cause| format!("'{part}' is not a feature expression: {cause}"))?;
            Ok::<_, String>(part.to_owned())
        });
        self.at(span, checked.collect())
    }

    fn folders(&mut self, settings: &Settings) -> Result<()> {
        for (key, section) in &settings.folders.0 {
            if self.local {
                return self.fail(key.span(), "[folders] belongs in the suite's own config");
            }
            let parts: Vec<_> = key.split('/').filter(|part| !["", "."].contains(part)).collect();
            let path = parts.join("/");
            if parts.contains(&"..") || !self.draft.source_root.join(&path).is_dir() {
                let root = self.draft.source_root.display();
                return self.fail(key.span(), format!("there is no such folder under {root}"));
            }
            let sections = Arc::make_mut(&mut self.draft.folders).entry(path);
            sections.or_default().push((self.file.clone(), section.clone()));
        }
        Ok(())
    }
}
