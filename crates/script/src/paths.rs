//! The substitutions that every suite has: `%s`, `%t` and their relatives.

use super::HIDDEN_PERCENT;
use super::quoting::Quotes;
use super::table::check_length;
use rlit_base::dialect::Dialect;
use rlit_os::{real_path, with_ending};
use std::path::{MAIN_SEPARATOR_STR, Path, PathBuf};

/// The places of one instance.
pub struct Paths {
    pub source: PathBuf,
    /// `%t` without `.tmp`.
    pub scratch: PathBuf,
    /// Write every path with `/`.
    pub forward_slashes: bool,
}

impl Paths {
    /// Expands them all in one pass, so that a `%` in a path is never taken for a substitution.
    pub(super) fn expand(&self, text: &str, dialect: Dialect) -> Result<String, String> {
        let mut result = String::with_capacity(text.len() + 128);
        let mut quotes = Quotes::default();
        let mut rest = text;
        let after_last_percent = text.len() - text.rfind('%').map_or(0, |at| at + 1);
        while let Some(c) = rest.chars().next().filter(|_| rest.len() > after_last_percent) {
            if let Some((length, value)) = (c == '%').then(|| self.look_up(rest, dialect)).flatten() {
                result.push_str(&value.insert(&quotes));
                check_length(result.len())?;
                rest = &rest[length..];
            } else if dialect == Dialect::Lit(22) && rest.starts_with("%T") {
                return Err("lit 22 refuses %T; make a folder from %t instead".into());
            } else {
                quotes.feed(c);
                result.push(c);
                rest = &rest[c.len_utf8()..];
            }
        }
        Ok(result + rest)
    }

    pub(super) fn defines(&self, name: &str, dialect: Dialect) -> bool {
        self.look_up(name, dialect).is_some_and(|(length, _)| length == name.len())
    }

    /// The substitution that `text` starts with: its length and its value.
    fn look_up(&self, text: &str, dialect: Dialect) -> Option<(usize, Value)> {
        let name = |path: &Path| Value::Path(path.file_name().unwrap_or_default().to_string_lossy().into_owned());
        let root = |path: &Path| Value::Text(self.spell(path.ancestors().last().unwrap_or(path)));
        let separator = if self.forward_slashes { "/" } else { MAIN_SEPARATOR_STR };
        let fixed: [(&str, u32, &dyn Fn() -> Value); 9] = [
            ("%{pathsep}", 0, &|| Value::Text(if cfg!(windows) { ";" } else { ":" }.into())),
            ("%basename_t", 0, &|| name(&self.scratch)),
            ("%{s:basename}", 20, &|| name(&self.source)),
            ("%{s:stem}", 23, &|| name(&self.source.with_extension(""))),
            ("%{t:stem}", 20, &|| name(&self.scratch)),
            ("%{fs-src-root}", 0, &|| root(&self.source)),
            ("%{fs-tmp-root}", 0, &|| root(&self.scratch)),
            ("%{fs-sep}", 0, &|| Value::Text(separator.into())),
            ("%/et", 16, &|| Value::Path(self.spell(&self.temporary()).replace('\\', &"\\".repeat(8)))),
        ];
        if let Some((key, _, value)) =
            fixed.iter().find(|(key, since, _)| text.starts_with(key) && dialect.since(*since))
        {
            return Some((key.len(), value()));
        }
        let forward = |path: &Path| self.spell(path).replace('\\', if cfg!(windows) { "/" } else { "\\" });
        /// What stands before and after the letter, the first lit that has it, and how it spells a path.
        type Form<'a> = (&'a str, &'a str, u32, &'a dyn Fn(&Path) -> String);
        let forms: [Form<'_>; 6] = [
            ("%", "", 0, &|path| self.spell(path)),
            ("%/", "", 0, &forward),
            ("%{", ":real}", 18, &|path| self.spell(&real_path(path))),
            ("%{/", ":real}", 18, &|path| forward(&real_path(path))),
            ("%{/", ":regex_replacement}", 0, &|path| forward(path).replace('@', r"\@").replace('&', r"\&")),
            ("%:", "", 0, &|path| match cfg!(windows) {
                true => forward(path).replacen(':', "", 1),
                false => forward(path).replacen('/', "", 1),
            }),
        ];
        forms.iter().filter(|form| dialect.since(form.2)).find_map(|(before, after, _, spell)| {
            let (letter, rest) = text.strip_prefix(before)?.split_at_checked(1)?;
            let path = rest.starts_with(after).then(|| self.lettered(letter, dialect))??;
            Some((before.len() + 1 + after.len(), Value::Path(spell(&path))))
        })
    }

    fn lettered(&self, letter: &str, dialect: Dialect) -> Option<PathBuf> {
        match letter {
            "s" => Some(self.source.clone()),
            "S" | "p" => self.source.parent().map(Path::to_owned),
            "t" => Some(self.temporary()),
            "T" if dialect == Dialect::Toml || !dialect.since(22) => self.scratch.parent().map(Path::to_owned),
            _ => None,
        }
    }

    fn temporary(&self) -> PathBuf {
        with_ending(&self.scratch, ".tmp")
    }

    fn spell(&self, path: &Path) -> String {
        let text = path.to_string_lossy();
        match self.forward_slashes {
            true => text.replace(MAIN_SEPARATOR_STR, "/"),
            // A test's path within its suite has `/` on every system.
            false if cfg!(windows) => text.replace('/', MAIN_SEPARATOR_STR),
            false => text.into_owned(),
        }
    }
}

enum Value {
    Text(String),
    /// Stays one word.
    Path(String),
}

impl Value {
    fn insert(self, quotes: &Quotes) -> String {
        match self {
            Value::Text(text) => text,
            Value::Path(path) => quotes.protect(&path).replace('%', HIDDEN_PERCENT),
        }
    }
}
