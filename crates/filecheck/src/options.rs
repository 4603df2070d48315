//! The command line, in the syntax of LLVM's tools: one dash or two, and a value after `=` or in the next word.

use super::source::{is_word_byte, shown};
use super::{FAILED, UNUSABLE, number};
use std::borrow::Cow;

/// Of several, the greatest counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Dump {
    Never,
    Fail,
    Always,
    Help,
}

/// The input lines that a dump is about. Of several, the greatest counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Filter {
    Error,
    Annotation,
    AnnotationFull,
    All,
}

#[derive(Default)]
pub struct Options {
    pub check_file: Option<Vec<u8>>,
    pub input_file: Option<Vec<u8>>,
    check_prefixes: Vec<String>,
    comment_prefixes: Vec<String>,
    pub defines: Vec<Vec<u8>>,
    pub implicit_nots: Vec<Vec<u8>>,
    pub allow_dag_overlap: bool,
    pub allow_empty: bool,
    pub allow_unused_prefixes: bool,
    pub scoped_variables: bool,
    pub full_lines: bool,
    pub ignore_case: bool,
    pub strict_whitespace: bool,
    verbose: bool,
    pub very_verbose: bool,
    pub colour: Option<bool>,
    dump: Option<Dump>,
    filter: Option<Filter>,
    context: Option<usize>,
}

/// What happens instead of a check.
pub enum Instead {
    /// Print this on stdout, and succeed.
    Explain(&'static str),
    /// Print this on stderr, and exit with this status.
    Refuse(String, i32),
}

const NAMES: [&str; 20] = [
    "allow-deprecated-dag-overlap",
    "allow-empty",
    "allow-unused-prefixes",
    "check-prefix",
    "check-prefixes",
    "color",
    "comment-prefixes",
    "dump-input",
    "dump-input-context",
    "dump-input-filter",
    "enable-var-scope",
    "help",
    "ignore-case",
    "implicit-check-not",
    "input-file",
    "match-full-lines",
    "strict-whitespace",
    "v",
    "version",
    "vv",
];

const VERSION: &str =
    concat!("FileCheck of rlit ", env!("CARGO_PKG_VERSION"), ", compatible with LLVM version 19.1.7\n");

/// The prefixes that FileCheck looks for when given `args`. Words that it would refuse are passed over.
pub fn check_prefixes(args: &[String]) -> Vec<String> {
    let (mut options, mut words) = (Options::default(), args.iter().map(String::as_bytes));
    while let Some(word) = words.next() {
        if let [b'-', b'-', flag @ ..] | [b'-', flag @ ..] = word {
            _ = options.flag(word, flag, &mut words);
        }
    }
    options.check_prefixes().map(str::to_owned).collect()
}

impl Options {
    pub fn parse(words: &[Cow<'_, [u8]>]) -> Result<Options, Instead> {
        let mut options = Options::default();
        let mut words = words.iter().map(|word| &**word);
        let mut files = Vec::new();
        while let Some(word) = words.next() {
            match word {
                b"--" => files.extend(words.by_ref()),
                [b'-', b'-', flag @ ..] | [b'-', flag @ ..] if !flag.is_empty() => {
                    options.flag(word, flag, &mut words)?;
                }
                _ => files.push(word),
            }
        }
        if files.len() > 1 {
            return Err(usage(
                "Too many positional arguments specified!\n\
                 Can specify at most 1 positional arguments: See: FileCheck --help",
            ));
        }
        if options.dump() == Dump::Help {
            return Err(Instead::Explain(include_str!("help/dump.txt")));
        }
        options.check_file = files.pop().filter(|name| !name.is_empty()).map(<[u8]>::to_vec);
        match options.problem() {
            Some(problem) => Err(Instead::Refuse(problem, UNUSABLE)),
            None => Ok(options),
        }
    }

    /// `flag` is `word` without its dashes.
    fn flag<'a>(
        &mut self,
        word: &[u8],
        flag: &'a [u8],
        later: &mut impl Iterator<Item = &'a [u8]>,
    ) -> Result<(), Instead> {
        if let [b'D', definition @ ..] = flag {
            if definition.is_empty() {
                return Err(usage("for the -D option: requires a value!"));
            }
            self.defines.push(definition.to_vec());
            return Ok(());
        }
        let mut halves = flag.splitn(2, |&byte| byte == b'=');
        let name = shown(halves.next().unwrap_or(flag));
        let attached = halves.next();
        let bad = |why: String| {
            let dashes = if name.len() == 1 { "-" } else { "--" };
            usage(&format!("for the {dashes}{name} option: {why}"))
        };
        let mut value = || {
            let value = attached.or_else(|| later.next());
            value.ok_or_else(|| bad("requires a value!".to_owned()))
        };
        let switch = || match attached {
            None | Some(b"" | b"1" | b"true" | b"True" | b"TRUE") => Ok(true),
            Some(b"0" | b"false" | b"False" | b"FALSE") => Ok(false),
            Some(other) => Err(bad(format!("'{}' is invalid value for boolean argument! Try 0 or 1", shown(other)))),
        };
        let unknown = |value: &[u8]| bad(format!("Cannot find option named '{}'!", shown(value)));
        let list = |value: &[u8]| shown(value).split(',').map(str::to_owned).collect::<Vec<_>>();
        match &*name {
            "allow-deprecated-dag-overlap" => self.allow_dag_overlap = switch()?,
            "allow-empty" => self.allow_empty = switch()?,
            "allow-unused-prefixes" => self.allow_unused_prefixes = switch()?,
            "enable-var-scope" => self.scoped_variables = switch()?,
            "ignore-case" => self.ignore_case = switch()?,
            "match-full-lines" => self.full_lines = switch()?,
            "strict-whitespace" => self.strict_whitespace = switch()?,
            "vv" => self.very_verbose = switch()?,
            // LLVM reads `-vvv` as `-v` three times.
            _ if !name.is_empty() && name.bytes().all(|c| c == b'v') => self.verbose = switch()?,
            "color" => self.colour = Some(switch()?),
            "check-prefix" => self.check_prefixes.push(shown(value()?).into_owned()),
            "check-prefixes" => self.check_prefixes.extend(list(value()?)),
            "comment-prefixes" => self.comment_prefixes.extend(list(value()?)),
            "implicit-check-not" => self.implicit_nots.push(value()?.to_vec()),
            "input-file" => self.input_file = Some(value()?.to_vec()),
            "dump-input" => {
                self.dump = self.dump.max(Some(match value()? {
                    b"never" => Dump::Never,
                    b"fail" => Dump::Fail,
                    b"always" => Dump::Always,
                    b"help" => Dump::Help,
                    other => return Err(unknown(other)),
                }));
            }
            "dump-input-filter" => {
                self.filter = self.filter.max(Some(match value()? {
                    b"error" => Filter::Error,
                    b"annotation" => Filter::Annotation,
                    b"annotation-full" => Filter::AnnotationFull,
                    b"all" => Filter::All,
                    other => return Err(unknown(other)),
                }));
            }
            "dump-input-context" => {
                let text = value()?;
                let mut rest = text;
                let lines = number::literal(&mut rest, false).and_then(|n| u32::try_from(n).ok());
                let invalid = || bad(format!("'{}' value invalid for uint argument!", shown(text)));
                let lines = lines.filter(|_| rest.is_empty()).ok_or_else(invalid)?;
                self.context = self.context.max(Some(lines as usize));
            }
            "h" | "help" | "help-hidden" | "help-list" | "help-list-hidden" => {
                return Err(Instead::Explain(include_str!("help/usage.txt")));
            }
            "version" => return Err(Instead::Explain(VERSION)),
            _ => {
                let word = shown(word);
                let mut message = format!("Unknown command line argument '{word}'.  Try: 'FileCheck --help'");
                if let Some(near) = rlit_base::text::nearest(&name, NAMES, 3) {
                    message += &format!("\nFileCheck: Did you mean '--{near}'?");
                }
                return Err(usage(&message));
            }
        }
        Ok(())
    }

    /// What makes a well-formed command line unusable.
    fn problem(&self) -> Option<String> {
        if self.check_file.is_none() {
            return Some("<check-file> not specified\n".to_owned());
        }
        let missing = self.defines.iter().filter_map(|definition| {
            let what = match memchr::memchr(b'=', definition) {
                None => "equal sign",
                Some(0) => "variable name",
                Some(_) => return None,
            };
            Some(format!("Missing {what} in command-line definition '-D{}'\n", shown(definition)))
        });
        let missing: String = missing.collect();
        if !missing.is_empty() {
            return Some(missing);
        }
        // Defaults come first, so that a clash with one is blamed on the prefix that the user gave.
        let mut seen: Vec<&str> = Vec::new();
        seen.extend(self.check_prefixes().filter(|_| self.check_prefixes.is_empty()));
        seen.extend(self.comment_prefixes().filter(|_| self.comment_prefixes.is_empty()));
        for (kind, prefixes) in [("check", &self.check_prefixes), ("comment", &self.comment_prefixes)] {
            for prefix in prefixes {
                let rule = if prefix.is_empty() {
                    "not be the empty string".to_owned()
                } else if !prefix.bytes().all(is_word_byte) {
                    format!(
                        "start with a letter and contain only alphanumeric characters, hyphens, \
                         and underscores: '{prefix}'"
                    )
                } else if seen.contains(&prefix.as_str()) {
                    format!("be unique among check and comment prefixes: '{prefix}'")
                } else {
                    seen.push(prefix);
                    continue;
                };
                return Some(format!("error: supplied {kind} prefix must {rule}\n"));
            }
        }
        None
    }

    pub fn has_default_prefix(&self) -> bool {
        self.check_prefixes.is_empty()
    }

    pub fn check_prefixes(&self) -> impl Iterator<Item = &str> {
        given_or(&self.check_prefixes, &["CHECK"])
    }

    pub fn comment_prefixes(&self) -> impl Iterator<Item = &str> {
        given_or(&self.comment_prefixes, &["COM", "RUN"])
    }

    /// Whether the blanks around a pattern are part of it.
    pub fn keeps_margins(&self) -> bool {
        self.strict_whitespace && self.full_lines
    }

    pub fn verbose(&self) -> bool {
        self.verbose || self.very_verbose
    }

    pub fn dump(&self) -> Dump {
        self.dump.unwrap_or(Dump::Fail)
    }

    pub fn filter(&self) -> Filter {
        self.filter.unwrap_or(match self.dump() {
            Dump::Always => Filter::All,
            _ => Filter::Error,
        })
    }

    pub fn context(&self) -> usize {
        self.context.unwrap_or(5)
    }
}

fn given_or<'a>(given: &'a [String], defaults: &'a [&'a str]) -> impl Iterator<Item = &'a str> {
    let defaults = if given.is_empty() { defaults } else { &[] };
    given.iter().map(String::as_str).chain(defaults.iter().copied())
}

pub fn usage(message: &str) -> Instead {
    Instead::Refuse(format!("FileCheck: {message}\n"), FAILED)
}
