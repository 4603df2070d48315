//! The conditions of `[[when]]` tables.

use super::Editor;
use super::expand::truth;
use super::keys::Settings;
use super::tables::{Condition, Test};
use super::values::{At, Shape, Span};
use anyhow::Result;
use rlit_device::Runtime;
use rlit_script as script;
use std::env::consts;

const PLATFORMS: [&str; 12] = [
    "linux",
    "macos",
    "windows",
    "freebsd",
    "unix",
    "x86",
    "x86_64",
    "arm",
    "aarch64",
    "powerpc64",
    "riscv64",
    "s390x",
];

/// The first run of dotted numbers in `text`, without trailing zeros, so that 12 equals 12.0.
fn version(text: &str) -> Result<Vec<u64>, String> {
    let digits = text.trim_start_matches(|c: char| !c.is_ascii_digit());
    let end = digits.find(|c: char| !c.is_ascii_digit() && c != '.');
    let parts = digits[..end.unwrap_or(digits.len())].split('.');
    let mut numbers: Vec<u64> = parts.map_while(|part| part.parse().ok()).collect();
    if numbers.is_empty() {
        return Err(format!("'{text}' is not a version"));
    }
    while numbers.pop_if(|last| *last == 0).is_some() {}
    Ok(numbers)
}

impl Editor<'_> {
    /// Whether a `[[when]]` table applies.
    pub fn holds(&mut self, block: &At<Settings>) -> Result<bool> {
        if block.r#if.is_none() && block.unless.is_none() {
            return self.fail(block.span(), "a [[when]] table needs 'if' or 'unless'");
        }
        for (test, wanted) in [(&block.r#if, true), (&block.unless, false)] {
            if let Some(test) = test
                && self.passes(test)? != wanted
            {
                let unmet = self.list(&block.features).unwrap_or_default();
                self.draft.config.absent_features.extend(unmet);
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn passes(&self, test: &Test) -> Result<bool> {
        match &**test {
            Shape::One(text) => self.expression(&self.expand(text, test.span())?, test.span()),
            Shape::List(never) => match *never {},
            Shape::Table(condition) => self.condition(condition, test.span()),
        }
    }

    fn condition(&self, condition: &Condition, span: Span) -> Result<bool> {
        let mut answers = Vec::new();
        if let Some(text) = &condition.features {
            answers.push(self.expression(&self.text(text)?, text.span())?);
        }
        if let Some(key) = &condition.platform {
            let name = self.text(key)?;
            let here = [consts::OS, consts::FAMILY, consts::ARCH].contains(&name.as_str());
            if !here && !PLATFORMS.contains(&name.as_str()) {
                let hint = super::file::suggest(&name, &PLATFORMS);
                return self.fail(key.span(), format!("unknown platform '{name}'; {hint}"));
            }
            answers.push(here);
        }
        if let Some(path) = &condition.exists {
            answers.push(!self.text(path)?.is_empty() && self.path(path)?.exists());
        }
        answers.extend(self.comparisons(condition, span.clone())?);
        if answers.is_empty() {
            return self.fail(span, "this condition is empty");
        }
        Ok(!answers.contains(&false))
    }

    fn comparisons(&self, condition: &Condition, span: Span) -> Result<Vec<bool>> {
        let value = || match &condition.value {
            Some(value) => self.text(value),
            None => self.fail(span.clone(), "a comparison needs a 'value' to look at"),
        };
        let mut answers = Vec::new();
        if let Some(other) = &condition.equals {
            answers.push(value()? == self.scalar(other)?);
        }
        if let Some(pattern) = &condition.matches {
            let regex = self.at(pattern.span(), regex::Regex::new(&self.text(pattern)?))?;
            answers.push(regex.is_match(&value()?));
        }
        for (bound, wanted) in [(&condition.at_least, true), (&condition.below, false)] {
            if let Some(bound) = bound {
                let least = self.at(bound.span(), version(&self.text(bound)?))?;
                let actual = self.at(span.clone(), version(&value()?))?;
                answers.push((actual >= least) == wanted);
            }
        }
        if answers.is_empty() && condition.value.is_some() {
            answers.push(truth(&value()?).unwrap_or(true));
        }
        Ok(answers)
    }

    /// A name that only a probe or a target can answer is refused: here it would silently be false.
    fn expression(&self, text: &str, span: Span) -> Result<bool> {
        let config = &self.draft.config;
        let is_late = |name: &&str| {
            let of_target = Runtime::from_name(name).is_some()
                || ["gpu", "cpu", "emulated", "no-device", "gpu-mem", "gpu-count", "warp-size"].contains(name)
                || name.starts_with("arch-")
                || name.starts_with("vendor-");
            let own = config.features.contains(*name) || config.absent_features.contains(*name);
            !own && (of_target || config.probes.contains_key(*name))
        };
        let mut names = text.split(|c: char| c.is_whitespace() || "&|!()<>".contains(c));
        if let Some(name) = names.find(is_late) {
            let message = format!(
                "'{name}' is not known while the config loads, since probes and devices are asked \
                 for each test: use 'requires', 'unsupported', a [backends] table, [queries], or %if in the test"
            );
            return self.fail(span, message);
        }
        self.at(span, script::evaluate(text, &config.features))
    }
}

#[cfg(test)]
mod tests {
    use super::version;

    #[test]
    fn versions_compare_by_number() {
        assert!(version("12.10") > version("12.9"));
        assert!(version("6.0.1") > version("6"));
        assert_eq!(version("release 12.0, V12"), version("12"));
        assert!(version("trunk").is_err());
    }
}
