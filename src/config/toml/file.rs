//! Reads one TOML file, and words errors about places in it.

use super::keys::{RulesFile, Settings};
use super::values::Span;
use crate::config::files;
use anyhow::{Context, anyhow};
use rlit_base::diag::Location;
use rlit_base::text;
use std::fmt::Display;
use std::path::{Path, PathBuf};

/// How many characters on each side of a fault an error shows.
const CONTEXT: usize = 100;

pub struct File {
    pub path: PathBuf,
    text: String,
    line_ends: Vec<usize>,
    pub settings: Settings,
}

impl File {
    pub fn read(path: &Path) -> anyhow::Result<File> {
        File::parse(path, |text| ::toml::from_str(text))
    }

    /// Reads a file that may hold only `[[rule]]` tables.
    pub fn read_rules(path: &Path) -> anyhow::Result<File> {
        File::parse(path, |text| {
            ::toml::from_str(text).map(|RulesFile { rule }| Settings { rule, ..Settings::default() })
        })
    }

    /// A file that has only the rule with these keys, which were written in `path` in another language.
    pub fn of_rule(path: &Path, keys: ::toml::Table) -> Result<File, String> {
        let text = ::toml::to_string(&::toml::Table::from_iter([("rule".into(), vec![keys].into())]));
        let text = text.map_err(|error| error.to_string())?;
        let RulesFile { rule } = ::toml::from_str(&text).map_err(|error| reword(error.message()))?;
        Ok(File {
            path: path.to_owned(),
            text,
            line_ends: Vec::new(),
            settings: Settings { rule, ..Settings::default() },
        })
    }

    fn parse(path: &Path, parse: impl Fn(&str) -> Result<Settings, ::toml::de::Error>) -> anyhow::Result<File> {
        files::check(path)?;
        let bytes = std::fs::read(path).with_context(|| path.display().to_string())?;
        // TOML allows a carriage return only before LF, so one that stands alone can only end a line.
        let text = text::with_lf_line_ends(&text::decode(&bytes));
        let line_ends = memchr::memchr_iter(b'\n', text.as_bytes()).collect();
        let mut file = File { path: path.to_owned(), text, line_ends, settings: Settings::default() };
        file.settings =
            parse(&file.text).map_err(|error| file.error(error.span().unwrap_or(0..0), reword(error.message())))?;
        Ok(file)
    }

    pub fn location(&self, span: Span) -> Location {
        Location { file: self.path.clone(), line: self.line_ends.partition_point(|&end| end < span.start) as u32 + 1 }
    }

    /// Where relative paths start.
    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new("."))
    }

    /// `FILE:LINE:COLUMN: message`, then the line with carets under `span`.
    pub fn error(&self, span: Span, message: impl Display) -> anyhow::Error {
        let (before, after) = self.text.split_at_checked(span.start).unwrap_or((&self.text, ""));
        let line = self.location(span.clone()).line;
        let before = before.rsplit('\n').next().unwrap_or_default();
        let after = after.lines().next().unwrap_or_default();
        let column = before.chars().count();
        let marked = after.get(..span.len()).unwrap_or(after).chars().count();
        let shown: String = (before.chars().skip(column.saturating_sub(CONTEXT)))
            .chain(after.chars().take(CONTEXT))
            .map(|c| if c.is_control() { ' ' } else { c })
            .collect();
        anyhow!(
            "{}:{line}:{}: {message}\n  {shown}\n  {}{}",
            self.path.display(),
            column + 1,
            " ".repeat(column.min(CONTEXT)),
            "^".repeat(marked.clamp(1, CONTEXT)),
        )
    }
}

/// Serde lists every key that it knows; the user wants the one that was meant.
fn reword(message: &str) -> String {
    let unknown = message.strip_prefix("unknown field `").and_then(|rest| rest.rsplit_once("`, expected "));
    let Some((key, known)) = unknown else {
        return message.replace("a sequence", "a list").replace("missing field", "missing key");
    };
    let known: Vec<_> = known.split('`').skip(1).step_by(2).collect();
    let key: String = key.chars().take(CONTEXT).collect();
    format!("unknown key '{key}'; {}", suggest(&key, &known))
}

/// `did you mean 'x'?`, or the nearest name and where to find the rest.
pub fn suggest(name: &str, known: &[&str]) -> String {
    let name = name.to_lowercase().replace('_', "-");
    // lit's own spellings mostly hold ours: test_source_root, available_features.
    let related = known
        .iter()
        .copied()
        .filter(|other| other.len().min(name.len()) > 2)
        .filter(|other| name.contains(other) || other.contains(&name));
    let close = text::nearest(&name, known.iter().copied(), 2).or_else(|| text::nearest(&name, related, usize::MAX));
    match (close, text::nearest(&name, known.iter().copied(), usize::MAX)) {
        (Some(close), _) => format!("did you mean '{close}'?"),
        (None, Some(far)) if known.len() > 12 => format!("the nearest known one is '{far}'"),
        (None, Some(_)) => format!("the known ones here are {}", known.join(", ")),
        (None, None) => "none is defined".to_owned(),
    }
}
