//! One ordered list out of `[[substitute]]`, `[substitutions]` and `[tools]`, which apply in that order.

use super::Editor;
use super::keys::Settings;
use super::tables::{Position, Substitute};
use super::values::At;
use crate::config::Config;
use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
use anyhow::Result;
use indexmap::IndexMap;
use rlit_script::{self as script, Substitution, Substitutions};
use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};
use std::sync::Arc;

#[derive(Clone, Default)]
pub struct Lists {
    ordered: VecDeque<Substitution>,
    /// The keys of `ordered`, so that a long list is not searched for each new entry.
    ordered_keys: HashSet<String>,
    table: BTreeMap<String, String>,
    tools: IndexMap<String, Substitution>,
    /// A folder that changes nothing shares its parent's list, and so its compiled regexes.
    changed: bool,
}

impl Lists {
    pub fn clear(&mut self) {
        *self = Lists { changed: true, ..Lists::default() };
    }

    pub fn set_tool(&mut self, name: &str, entry: Substitution) {
        self.table.remove(&format!("%{{{name}}}"));
        self.tools.insert(name.to_owned(), entry);
    }

    /// Puts `entry` in the place of the first ordered one with its key, or hands it back.
    fn replace(&mut self, entry: Substitution) -> Option<Substitution> {
        if !self.ordered_keys.contains(&entry.key) {
            return Some(entry);
        }
        let old = self.ordered.iter_mut().find(|old| old.key == entry.key)?;
        *old = entry;
        None
    }

    fn insert(&mut self, entry: Substitution, position: Position) {
        self.ordered_keys.insert(entry.key.clone());
        match position {
            Position::First => self.ordered.push_front(entry),
            Position::Last => self.ordered.push_back(entry),
        }
    }

    pub fn write_to(&mut self, config: &mut Config) {
        if std::mem::take(&mut self.changed) {
            let entries =
                (self.ordered.iter().cloned()).chain(in_order(&self.table)).chain(self.tools.values().cloned());
            config.substitutions = Arc::new(Substitutions::new(entries.collect()));
        }
    }
}

fn literal(key: &str, value: &str) -> Substitution {
    Substitution { key: key.to_owned(), regex: false, value: value.to_owned(), captures: false }
}

/// Longest key first, except that an entry goes before the `%` keys that its value uses: the list is applied once.
fn in_order(table: &BTreeMap<String, String>) -> Vec<Substitution> {
    let mut entries: Vec<_> = table.iter().map(|(key, value)| (&**key, &**value)).collect();
    entries.sort_by_key(|(key, _)| std::cmp::Reverse(key.len()));
    let later = followers(&entries).unwrap_or_else(|| vec![BTreeSet::new(); entries.len()]);
    let mut blockers = vec![0; entries.len()];
    later.iter().flatten().for_each(|&index| blockers[index] += 1);
    // The head is the longest entry that nothing blocks; in a cycle, the longest of all.
    let mut queue: BTreeSet<_> = (0..entries.len()).map(|i| (blockers[i] > 0, i)).collect();
    let mut order = Vec::new();
    while let Some((_, index)) = queue.pop_first() {
        order.push(literal(entries[index].0, entries[index].1));
        for &next in &later[index] {
            blockers[next] -= 1;
            if blockers[next] == 0 && queue.remove(&(true, next)) {
                queue.insert((false, next));
            }
        }
    }
    order
}

/// For each entry, those that must come after it: keys inside its key, and `%` keys in its value.
fn followers(entries: &[(&str, &str)]) -> Option<Vec<BTreeSet<usize>>> {
    entries.iter().find(|(_, value)| value.contains('%'))?;
    let searcher = |kind| {
        let mut builder = AhoCorasick::builder();
        builder.kind(Some(AhoCorasickKind::NoncontiguousNFA)).match_kind(kind);
        builder.build(entries.iter().map(|(key, _)| key)).ok()
    };
    let (all, longest) = (searcher(MatchKind::Standard)?, searcher(MatchKind::LeftmostLongest)?);
    let of_entry = |(index, (key, value)): (usize, &(&str, &str))| {
        let used = longest.find_iter(value).filter(|found| value.as_bytes()[found.start()] == b'%');
        let found = all.find_overlapping_iter(key).chain(used);
        let others = found.map(|found| found.pattern().as_usize());
        others.filter(|other| *other != index).collect()
    };
    Some(entries.iter().enumerate().map(of_entry).collect())
}

impl Editor<'_> {
    /// The lists, for changing. Under a Python config they start as that config's.
    pub fn lists(&mut self) -> &mut Lists {
        let lists = self.draft.substitutions.get_or_insert_with(|| {
            let mut lists = Lists::default();
            for entry in self.draft.config.substitutions.entries() {
                lists.insert(entry.clone(), Position::Last);
            }
            lists
        });
        lists.changed = true;
        lists
    }

    pub fn substitutions(&mut self, settings: &Settings) -> Result<()> {
        let mut first = Vec::new();
        for rule in &settings.substitute {
            let entry = self.rule(rule)?;
            let lists = self.lists();
            match rule.position {
                Some(Position::First) => first.push(entry),
                Some(Position::Last) => lists.insert(entry, Position::Last),
                None => {
                    if let Some(entry) = lists.replace(entry) {
                        lists.insert(entry, Position::Last);
                    }
                }
            }
        }
        for entry in first.into_iter().rev() {
            self.lists().insert(entry, Position::First);
        }
        for (key, value) in &settings.substitutions.0 {
            if key.is_empty() {
                return self.fail(key.span(), "a substitution needs a key");
            }
            let entry = literal(key, &self.text(value)?);
            let lists = self.lists();
            if let Some(entry) = lists.replace(entry) {
                lists.table.insert(entry.key, entry.value);
            }
        }
        Ok(())
    }

    fn rule(&self, rule: &At<Substitute>) -> Result<Substitution> {
        let (key, regex) = match (&rule.key, &rule.regex) {
            (Some(key), None) if !key.is_empty() => (key, false),
            (None, Some(pattern)) => {
                self.at(pattern.span(), script::check_regex(pattern))?;
                (pattern, true)
            }
            _ => return self.fail(rule.span(), "a substitution needs either 'key' or 'regex'"),
        };
        Ok(Substitution { key: key.to_string(), regex, value: self.text(&rule.value)?, captures: regex })
    }
}

#[cfg(test)]
mod tests {
    fn keys(table: &[(&str, &str)]) -> Vec<String> {
        let table = table.iter().map(|(key, value)| (key.to_string(), value.to_string()));
        let order = super::in_order(&table.collect());
        order.into_iter().map(|entry| entry.key).collect()
    }

    #[test]
    fn a_key_comes_before_the_keys_inside_it() {
        assert_eq!(keys(&[("%a", "1"), ("%abc", "2"), ("%ab", "3")]), ["%abc", "%ab", "%a"]);
        assert_eq!(keys(&[("%a", "%ab"), ("%ab", "x")]), ["%ab", "%a"]);
    }

    #[test]
    fn an_entry_comes_before_those_that_it_uses() {
        let table = [("%x", "%longer"), ("%longer", "%longest"), ("%longest", "1"), ("%xy", "2")];
        assert_eq!(keys(&table), ["%xy", "%x", "%longer", "%longest"]);
    }

    #[test]
    fn a_bare_word_in_a_value_is_not_a_use() {
        assert_eq!(keys(&[("cc", "/bin/clang %s"), ("clang", "x")]), ["clang", "cc"]);
    }
}
