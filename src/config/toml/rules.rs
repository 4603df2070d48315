//! `[[rule]]` tables, in a config or in a file given to `--rules`.

use super::keys;
use super::values::{At, Texts};
use super::{Draft, Editor, File};
use crate::config::{Config, Options, Rule};
use anyhow::Result;
use regex::bytes::{Regex, RegexBuilder};
use rlit_base::diag::{self, Level, Location};
use rlit_script::{Condition, Expr};
use std::path::Path;
use std::sync::Arc;

/// The most globs with `*` or `?` in one file's rules. Plain names are not limited.
const MOST_WILDCARDS: usize = 10_000;

/// The rules of a `--rules` file.
pub fn read_rules(path: &Path, options: &Options) -> Result<Vec<Arc<Rule>>> {
    let file = Arc::new(File::read_rules(path)?);
    if file.settings.rule.is_empty() {
        diag::warn(format_args!("{} has no [[rule]]", path.display()));
    }
    Draft::default().editor(&file, options, false).rules(&file.settings.rule)
}

/// The rule that a test gives itself `at` some line. `json` is an object of its keys, which may have `_` for `-`.
pub fn rule_of_keys(at: &Location, json: &str, config: &Config, options: &Options) -> Result<Arc<Rule>, String> {
    let given: indexmap::IndexMap<String, Option<::toml::Value>> =
        serde_json::from_str(json).map_err(|error| error.to_string())?;
    let mut keys =
        ::toml::Table::from_iter(given.into_iter().filter_map(|(key, it)| Some((key.replace('_', "-"), it?))));
    if let Some(key) = ["tests", "except"].into_iter().find(|key| keys.contains_key(*key)) {
        return Err(format!("'{key}' has no meaning here, since the rule is for the cases that have the marker"));
    }
    keys.insert("tests".into(), "*".into());
    let file = Arc::new(File::of_rule(&at.file, keys)?);
    let mut draft = Draft::default();
    draft.config.gpu_mem_unit = config.gpu_mem_unit;
    let rule = draft.editor(&file, options, false).rule_of(&file.settings.rule[0]).map_err(|error| {
        // The place that the error starts with is in the text that was made of the keys.
        let (text, place) = (error.to_string(), format!("{}:", at.file.display()));
        let first = text.lines().next().unwrap_or_default();
        first.strip_prefix(&place).and_then(|rest| rest.split_once(": ")).map_or(first, |(_, cause)| cause).to_owned()
    })?;
    Ok(Arc::new(Rule { at: at.clone(), ..rule }))
}

impl Editor<'_> {
    pub fn rules(&self, tables: &[At<keys::Rule>]) -> Result<Vec<Arc<Rule>>> {
        let (mut rules, mut wildcards) = (Vec::new(), 0);
        for table in tables {
            let rule = self.rule_of(table)?;
            wildcards +=
                rule.tests.iter().chain(&rule.except).map(|glob| glob.matches(['*', '?']).count()).sum::<usize>();
            if wildcards > MOST_WILDCARDS {
                return self.fail(table.span(), format!("the rules pass the limit of {MOST_WILDCARDS} wildcards"));
            }
            rules.push(Arc::new(rule));
        }
        Ok(rules)
    }

    fn rule_of(&self, table: &At<keys::Rule>) -> Result<Rule> {
        let items = |value: &Option<Texts>| value.as_ref().map_or(Ok(Vec::new()), |value| self.items(value));
        let number = |value: &Option<_>| value.as_ref().map(|value| self.number(value, 0)).transpose();
        let flag = |value: &Option<_>| value.as_ref().map(|value| self.flag(Some(value), false)).transpose();
        let variables = table.env.as_ref().map(|env| {
            env.0.iter().map(|(name, value)| Ok((name.to_string(), self.scalar(value)?))).collect::<Result<_>>()
        });
        let rule = Rule {
            at: self.file.location(table.span()),
            tests: self.items(&table.tests)?,
            except: items(&table.except)?,
            requires: self.conditions(table.requires.as_ref())?,
            unsupported: self.conditions(table.unsupported.as_ref())?,
            xfail: self.conditions(table.xfail.as_ref())?,
            fails_with: self.fails_with(table)?,
            quarantine: flag(&table.quarantine)?,
            locks: items(&table.lock)?.into_iter().map(Into::into).collect(),
            timeout: number(&table.timeout)?,
            retries: number(&table.retries)?,
            env: variables.transpose()?,
            isolate: flag(&table.isolate)?,
            cache: flag(&table.cache)?,
            warm: flag(&table.warm)?,
            labels: items(&table.labels)?.into_iter().map(Into::into).collect(),
            reason: self.optional(table.reason.as_ref())?.map(Into::into),
            matched: Default::default(),
        };
        let has_conditions = [&table.requires, &table.unsupported, &table.xfail].iter().any(|key| key.is_some());
        let has_settings = rule.timeout.or(rule.retries).is_some()
            || rule.isolate.or(rule.cache).or(rule.quarantine).or(rule.warm).is_some()
            || !rule.locks.is_empty();
        if !has_conditions && !has_settings && rule.env.is_none() && rule.labels.is_empty() && rule.reason.is_none() {
            diag::emit(Level::Warning, Some(&rule.at), "this rule sets nothing");
        }
        Ok(rule)
    }

    fn fails_with(&self, table: &keys::Rule) -> Result<Option<Regex>> {
        let Some((key, text)) = table.fails_with.as_ref().zip(self.optional(table.fails_with.as_ref())?) else {
            return Ok(None);
        };
        match RegexBuilder::new(&text).multi_line(true).build() {
            _ if table.xfail.is_none() => self.fail(key.span(), "fails-with narrows the rule's xfail, and it has none"),
            Ok(pattern) if pattern.is_match(b"") => {
                self.fail(key.span(), "this matches an empty log, so it narrows nothing")
            }
            built => self.at(key.span(), built.map(Some).map_err(|error| error.to_string())),
        }
    }

    /// `true`, `false`, or expressions with commas between them. As in `XFAIL:`, `*` means always.
    fn conditions(&self, value: Option<&keys::Unsupported>) -> Result<Vec<Condition>> {
        let Some(value) = value else { return Ok(Vec::new()) };
        let items = match self.switch_or_items(value)? {
            (Some(true), _) => vec!["true".to_owned()],
            (_, items) => items,
        };
        let condition = |text: &str| {
            let expr = Expr::parse(if text == "*" { "true" } else { text }, self.draft.config.gpu_mem_unit);
            let expr = expr.map_err(|cause| format!("'{text}' is not a feature expression: {cause}"));
            Ok(Condition { text: text.to_owned(), line: None, expr: self.at(value.span(), expr)? })
        };
        items
            .iter()
            .flat_map(|item| item.split(','))
            .map(str::trim)
            .filter(|it| !it.is_empty())
            .map(condition)
            .collect()
    }
}
