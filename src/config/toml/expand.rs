//! From written values to real ones: `${env:NAME}` and its kin, then numbers, switches and paths.

use super::Editor;
use super::file::suggest;
use super::tables::Size;
use super::values::{At, Flag, Number, Scalar, Shape, Span, Text, Texts};
use crate::config::files::SIZE_LIMIT;
use anyhow::Result;
use rlit_base::units::Bytes;
use std::path::PathBuf;

const KINDS: [&str; 4] = ["env", "param", "dir", "query"];
const NESTING_LIMIT: usize = 256;

/// The meaning of a switch as CMake and `-D` spell it.
pub fn truth(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "on" | "yes" | "1" => Some(true),
        "false" | "off" | "no" | "0" | "" => Some(false),
        _ => None,
    }
}

/// The text before the `}` that closes a reference, and the text after it.
fn split_at_close(text: &str) -> Option<(&str, &str)> {
    let mut depth = 0;
    let close = text.bytes().position(|byte| {
        depth += i32::from(byte == b'{') - i32::from(byte == b'}');
        depth < 0
    })?;
    Some((&text[..close], &text[close + 1..]))
}

/// Splits what follows `${` into a kind and the rest. `${HOME}` and `${x:-y}` are the shell's and have no kind.
fn reference(text: &str) -> Result<Option<(&str, &str)>, String> {
    let end = text.find(|c: char| !c.is_ascii_lowercase());
    let (kind, rest) = text.split_at(end.unwrap_or(text.len()));
    let names_something = |rest: &&str| rest.starts_with(|c: char| c.is_alphabetic() || c == '_');
    let Some(rest) = rest.strip_prefix(':').filter(names_something) else {
        return Ok(None);
    };
    match rlit_base::text::nearest(kind, KINDS, 1) {
        Some(known) if known == kind => Ok(Some((kind, rest))),
        Some(known) => Err(format!("unknown '${{{kind}:'; did you mean '${{{known}:'?")),
        None => Ok(None),
    }
}

impl Editor<'_> {
    pub fn fail<T>(&self, span: Span, message: impl std::fmt::Display) -> Result<T> {
        Err(self.file.error(span, message))
    }

    /// Places an error that has only a cause.
    pub fn at<T>(&self, span: Span, result: Result<T, impl std::fmt::Display>) -> Result<T> {
        result.or_else(|cause| self.fail(span, cause))
    }

    pub fn expand(&self, text: &str, span: Span) -> Result<String> {
        self.at(span, self.interpolate(text, 0))
    }

    fn interpolate(&self, mut text: &str, depth: usize) -> Result<String, String> {
        if depth > NESTING_LIMIT {
            return Err(format!("over the nesting limit of {NESTING_LIMIT}"));
        }
        let mut result = String::new();
        while let Some((before, after)) = text.split_once("${") {
            let escaped = before.strip_suffix('$');
            result += escaped.unwrap_or(before);
            let found = if escaped.is_some() { None } else { reference(after)? };
            let Some((kind, rest)) = found else {
                result += "${";
                text = after;
                continue;
            };
            let (inside, rest) = split_at_close(rest).ok_or_else(|| format!("'${{{kind}:' has no closing '}}'"))?;
            result += &match inside.split_once(":-") {
                None => self.look_up(kind, inside)?,
                Some((name, default)) => match self.look_up(kind, name) {
                    Ok(value) if !value.is_empty() => value,
                    _ => self.interpolate(default, depth + 1)?,
                },
            };
            if result.len() > SIZE_LIMIT {
                return Err("this expands to more than the config size limit of 16 MiB".into());
            }
            text = rest;
        }
        Ok(result + text)
    }

    fn look_up(&self, kind: &str, name: &str) -> Result<String, String> {
        let or_default = || format!("or write ${{{kind}:{name}:-DEFAULT}}");
        match kind {
            "env" => std::env::var(name).map_err(|error| match error {
                std::env::VarError::NotPresent => {
                    format!("the variable {name} is not set: set it, {}", or_default())
                }
                std::env::VarError::NotUnicode(_) => format!("the variable {name} is not UTF-8"),
            }),
            "param" => (self.options.params.get(name)).or(self.draft.params.get(name)).cloned().ok_or_else(|| {
                let hint = format!("pass -D {name}=VALUE, {}", or_default());
                format!("the parameter {name} is not set: {hint}")
            }),
            "query" => self.draft.queries.get(name).cloned().ok_or_else(|| {
                let known: Vec<_> = self.draft.queries.keys().map(String::as_str).collect();
                format!("no query named '{name}' has run; {}", suggest(name, &known))
            }),
            _ => {
                let folder = match name {
                    "config" => self.file.folder(),
                    "source" => &self.draft.source_root,
                    "exec" => self.draft.exec_root(),
                    _ => return Err("${dir:NAME} takes config, source or exec".into()),
                };
                Ok(folder.to_string_lossy().into_owned())
            }
        }
    }

    pub fn text(&self, text: &Text) -> Result<String> {
        self.expand(text, text.span())
    }

    /// `None` for a missing or empty string.
    pub fn optional(&self, text: Option<&Text>) -> Result<Option<String>> {
        let text = text.map(|text| self.text(text)).transpose()?;
        Ok(text.filter(|text| !text.is_empty()))
    }

    /// Items that expand to nothing are left out, so that `"${param:x:-}"` is an optional item.
    pub fn list(&self, items: &[Text]) -> Result<Vec<String>> {
        let expanded = items.iter().map(|item| self.optional(Some(item)));
        expanded.filter_map(Result::transpose).collect()
    }

    /// The items of a value that is one string or a list.
    pub fn items<T>(&self, value: &At<Shape<String, Vec<Text>, T>>) -> Result<Vec<String>> {
        match &**value {
            Shape::One(text) => {
                let text = self.expand(text, value.span())?;
                Ok(Vec::from_iter((!text.is_empty()).then_some(text)))
            }
            Shape::List(items) => self.list(items),
            Shape::Table(_) => self.fail(value.span(), "expected a string or a list"),
        }
    }

    /// A command: a list of words, or one string that is split as a shell would.
    pub fn words(&self, value: &Texts) -> Result<Vec<String>> {
        let Shape::One(text) = &**value else {
            return self.items(value);
        };
        let words = shlex::split(&self.expand(text, value.span())?);
        self.at(value.span(), words.ok_or("a quote is not closed"))
    }

    pub fn scalar<T>(&self, value: &At<Scalar<T>>) -> Result<String> {
        self.expand(&value.text, value.span())
    }

    pub fn flag(&self, value: Option<&Flag>, default: bool) -> Result<bool> {
        let Some(value) = value else {
            return Ok(default);
        };
        let text = self.scalar(value)?;
        let cause = || format!("expected true or false, found '{text}'");
        self.at(value.span(), truth(&text).ok_or_else(cause))
    }

    pub fn number(&self, value: &Number, least: u32) -> Result<u32> {
        let text = self.scalar(value)?;
        let number = text.trim().parse().ok().filter(|number| *number >= least);
        let cause = || format!("expected a whole number, {least} or more, found '{text}'");
        self.at(value.span(), number.ok_or_else(cause))
    }

    pub fn size(&self, value: &Size) -> Result<Bytes> {
        let size = Bytes::parse(&self.scalar(value)?, self.draft.config.gpu_mem_unit);
        self.at(value.span(), size)
    }

    /// A relative path starts from the file's folder.
    pub fn path(&self, text: &Text) -> Result<PathBuf> {
        Ok(self.beside(&self.text(text)?))
    }

    pub fn beside(&self, path: &str) -> PathBuf {
        self.file.folder().join(path).components().collect()
    }

    /// A program's name as it is, or its path made absolute.
    pub fn program(&self, name: &str) -> PathBuf {
        if name.contains(std::path::is_separator) { self.beside(name) } else { name.into() }
    }
}
