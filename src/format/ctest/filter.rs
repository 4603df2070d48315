//! CTest's own flags for choosing entries, which take CMake's expressions.

use super::entry::Entry;
use super::expression;
use crate::config::CTestOptions;
use anyhow::{Result, anyhow};
use regex::bytes::Regex;

pub struct Filter {
    names: Vec<Regex>,
    excluded_names: Vec<Regex>,
    labels: Vec<Regex>,
    excluded_labels: Vec<Regex>,
}

impl Filter {
    pub fn new(options: &CTestOptions) -> Result<Filter> {
        let compile = |flag: &str, texts: &[String]| -> Result<Vec<_>> {
            let given = texts.iter().filter(|text| !text.is_empty());
            given.map(|text| expression::compile(text).map_err(|cause| anyhow!("{flag} '{text}': {cause}"))).collect()
        };
        Ok(Filter {
            names: compile("-R", options.tests_regex.as_slice())?,
            excluded_names: compile("-E", options.exclude_regex.as_slice())?,
            labels: compile("-L", &options.label_regex)?,
            excluded_labels: compile("-LE", &options.label_exclude)?,
        })
    }

    /// Whether the entry is left out even where it is a chosen entry's fixture. ctest does that for `-E` without `-R`.
    pub fn removes(&self, entry: &Entry) -> bool {
        self.names.is_empty() && self.excluded_names.iter().any(|regex| regex.is_match(entry.name.as_bytes()))
    }

    /// Where a flag for labels is repeated, each of its expressions must match some label.
    pub fn chooses(&self, entry: &Entry) -> bool {
        let in_name = |regex: &Regex| regex.is_match(entry.name.as_bytes());
        let in_labels = |regex: &Regex| entry.properties.labels.iter().any(|it| regex.is_match(it.as_bytes()));
        let is_excluded = self.excluded_names.iter().any(in_name)
            || (!self.excluded_labels.is_empty() && self.excluded_labels.iter().all(in_labels));
        self.names.iter().all(in_name) && self.labels.iter().all(in_labels) && !is_excluded
    }
}
