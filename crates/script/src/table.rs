//! A config's substitution list, prepared once for all the tests that share it.

use super::MAX_LINE;
use rlit_base::pyregex::{self, Outline};
use std::sync::OnceLock;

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

/// An ordered substitution list. A regex is compiled only once a line holds the text that it needs.
#[derive(Debug, Default)]
pub struct Substitutions {
    entries: Vec<Substitution>,
    matchers: OnceLock<Result<Vec<Matcher>, String>>,
}

#[derive(Debug)]
struct Matcher {
    outline: Outline,
    regex: OnceLock<Result<fancy_regex::Regex, String>>,
}

impl Substitutions {
    pub fn new(entries: Vec<Substitution>) -> Substitutions {
        Substitutions { entries, matchers: OnceLock::new() }
    }

    pub fn entries(&self) -> &[Substitution] {
        &self.entries
    }

    /// Applies one entry, with `redefined` in place of its value if given. `None` if it does not match.
    pub(super) fn apply(&self, index: usize, redefined: Option<&str>, text: &str) -> Result<Option<String>, String> {
        let (entry, matcher) = (&self.entries[index], &self.matchers()?[index]);
        let (Outline::Exactly(needed) | Outline::Containing(needed)) = &matcher.outline;
        if !text.contains(needed.as_str()) {
            return Ok(None);
        }
        let value = redefined.unwrap_or(&entry.value);
        let is_template = entry.captures && redefined.is_none() && value.contains('\\');
        if matches!(matcher.outline, Outline::Exactly(_)) && !is_template {
            return replace(text, needed, value);
        }
        let compile = || pyregex::compile(&if entry.regex { entry.key.clone() } else { regex::escape(&entry.key) });
        let regex = matcher.regex.get_or_init(compile).as_ref().map_err(|cause| blame(entry, cause))?;
        let (mut result, mut copied) = (None::<String>, 0);
        for groups in regex.captures_iter(text) {
            let groups = groups.map_err(|error| blame(entry, &error.to_string()))?;
            let whole = groups.get(0).expect("group 0 is the match");
            let result = result.get_or_insert_default();
            result.push_str(&text[copied..whole.start()]);
            if is_template {
                pyregex::fill_template(value, &groups, result).map_err(|cause| blame(entry, &cause))?;
            } else {
                result.push_str(value);
            }
            check_length(result.len())?;
            copied = whole.end();
        }
        Ok(result.map(|result| result + &text[copied..]))
    }

    /// A key that is no regex spoils every line, matching or not, as it does under lit.
    fn matchers(&self) -> Result<&[Matcher], String> {
        let prepare = |entry: &Substitution| {
            let outline = match entry.regex {
                true => pyregex::outline(&entry.key).map_err(|cause| blame(entry, &cause))?,
                false => Outline::Exactly(entry.key.clone()),
            };
            Ok(Matcher { outline, regex: OnceLock::new() })
        };
        self.matchers.get_or_init(|| self.entries.iter().map(prepare).collect()).as_deref().map_err(String::clone)
    }
}

fn blame(entry: &Substitution, cause: &str) -> String {
    format!("in the config's substitution '{}': {cause}", entry.key)
}

/// Replaces literal text, refusing before it builds a line that is too long. `None` if there is none.
pub(super) fn replace(text: &str, key: &str, value: &str) -> Result<Option<String>, String> {
    if !text.contains(key) {
        return Ok(None);
    }
    let count = text.matches(key).count();
    check_length((text.len() - count * key.len()).saturating_add(count.saturating_mul(value.len())))?;
    Ok(Some(text.replace(key, value)))
}

pub(super) fn check_length(length: usize) -> Result<(), String> {
    if length > MAX_LINE {
        return Err(format!("the expanded line passes the size limit of {} MiB", MAX_LINE >> 20));
    }
    Ok(())
}
