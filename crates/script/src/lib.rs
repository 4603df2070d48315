//! The test language: directives, feature expressions and substitutions.

mod conditional;
mod directives;
mod expand;
mod expr;
mod lint;
pub mod near_miss;
mod paths;
#[cfg(test)]
mod properties;
mod quoting;
mod scan;
mod table;

pub use directives::{Condition, Script};
pub use expand::{Expander, Line, TargetValues};
pub use expr::{Atom, Expr, Quantity};
pub use lint::{programs_without_run, unused_checks};
pub use paths::Paths;
pub use rlit_base::pyregex::compile as compile_regex;
pub use table::{Substitution, Substitutions};

use rlit_base::units::Bytes;
use std::collections::BTreeSet;

/// How deep expressions and `%if` may nest.
const MAX_NESTING: usize = 256;

/// How long a line may grow under substitution.
const MAX_LINE: usize = 16 << 20;

/// How long all the lines of a test may be together, after substitution.
const MAX_SCRIPT: usize = 32 << 20;

/// What `%%` is while substitutions apply. Suites can see lit's choice, so it is ours too.
const HIDDEN_PERCENT: &str = "#_MARKER_#";

/// What is wrong with a test.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub line: Option<u32>,
    pub cause: String,
}

impl Error {
    fn at(line: u32, cause: impl Into<String>) -> Error {
        Error { line: Some(line), cause: cause.into() }
    }

    /// The log of the UNRESOLVED test.
    pub fn describe(&self, file: &std::path::Path) -> String {
        match self.line {
            Some(line) => format!("{}:{line}: {}", file.display(), self.cause),
            None => self.cause.clone(),
        }
    }
}

/// Fails, with the cause, if `pattern` is not a regex in Python's syntax.
pub fn check_regex(pattern: &str) -> Result<(), String> {
    compile_regex(pattern).map(drop)
}

/// Fails, with the cause, if `text` is not a feature expression.
pub fn check_expression(text: &str, gpu_mem_unit: Option<Bytes>) -> Result<(), String> {
    Expr::parse(text, gpu_mem_unit).map(drop)
}

/// Evaluates an expression over plain features, with no device.
pub fn evaluate(text: &str, features: &BTreeSet<String>) -> Result<bool, String> {
    let holds = |atom: &Atom| Some(atom.is_among(features));
    Ok(Expr::parse(text, None)?.evaluate(&holds) == Some(true))
}
