//! Writes keys, strings and lists so that a TOML config reads them back as they were.

use super::Writer;
use std::collections::BTreeSet;
use toml::Value;

/// A longer list gets a line for each item.
const SHORT_LIST: usize = 70;

pub fn key_name(name: &str) -> String {
    let bare = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
    match !name.is_empty() && name.chars().all(bare) {
        true => name.to_owned(),
        // JSON's escapes are all TOML's, and never span lines as a key must not.
        false => serde_json::Value::from(name).to_string(),
    }
}

/// Whether `c` can be part of a file's name, next to the text of a path.
fn joins_a_name(c: char) -> bool {
    c.is_alphanumeric() || "._-+$".contains(c)
}

pub fn list(items: Vec<String>) -> String {
    match items.join(", ") {
        line if line.len() < SHORT_LIST => format!("[{line}]"),
        _ => format!("[\n    {},\n]", items.join(",\n    ")),
    }
}

impl Writer {
    pub fn key(&mut self, key: &str, value: impl std::fmt::Display) {
        self.text += &format!("{key} = {value}\n");
    }

    pub fn changed<T: PartialEq>(&mut self, key: &str, old: T, new: T, show: impl Fn(&Self, T) -> String) {
        if old != new {
            self.key(key, show(self, new));
        }
    }

    pub fn table(&mut self, name: &str, entries: Vec<(&str, String)>) {
        for (key, value) in entries {
            self.key(&format!("{name}.{}", key_name(key)), value);
        }
    }

    pub fn string(&self, text: &str) -> String {
        let text = text.replace("${", "$${");
        let (mut result, mut rest) = (String::new(), text.as_str());
        while let Some((before, after)) = rest.split_once(&self.home).filter(|_| self.home.len() > 1) {
            result += before;
            let whole = !result.ends_with(joins_a_name) && !after.starts_with(joins_a_name);
            result += if whole { "${dir:config}" } else { &self.home };
            rest = after;
        }
        Value::from(result + rest).to_string()
    }

    pub fn strings<S: AsRef<str>>(&self, items: impl IntoIterator<Item = S>) -> String {
        list(items.into_iter().map(|item| self.string(item.as_ref())).collect())
    }

    /// Names to add, and `!names` to take away.
    pub fn set(&mut self, key: &str, old: &BTreeSet<String>, new: &BTreeSet<String>) {
        let removed = old.difference(new).map(|name| format!("!{name}"));
        let edits: Vec<_> = new.difference(old).cloned().chain(removed).collect();
        if !edits.is_empty() {
            self.key(key, self.strings(edits));
        }
    }
}
