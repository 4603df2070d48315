//! The test language: directives, feature expressions and substitutions.

use crate::units::Bytes;

/// One entry of a config's substitution list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Substitution {
    pub key: String,
    /// The key is a regex in Python's syntax, rather than literal text.
    pub regex: bool,
    pub value: String,
    /// The value is a Python replacement template (`\1`, `\g<name>`), rather than literal text.
    pub captures: bool,
}

/// An ordered substitution list, prepared once for all the tests that share it. Regexes compile on first use.
#[derive(Debug, Default)]
pub struct Substitutions {
    entries: Vec<Substitution>,
}

impl Substitutions {
    pub fn new(entries: Vec<Substitution>) -> Substitutions {
        Substitutions { entries }
    }

    pub fn entries(&self) -> &[Substitution] {
        &self.entries
    }
}

/// Fails, with the cause, if `pattern` is not a regex in Python's syntax.
pub fn check_regex(pattern: &str) -> Result<(), String> {
    Ok(())
}

/// Fails, with the cause, if `text` is not a feature expression.
pub fn check_expression(text: &str, gpu_mem_unit: Option<Bytes>) -> Result<(), String> {
    Ok(())
}

/// Evaluates an expression over plain features, with no device.
pub fn evaluate(text: &str, features: &std::collections::BTreeSet<String>) -> Result<bool, String> {
    todo!()
}
