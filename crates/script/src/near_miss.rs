//! Lines that look like directives, but that lit passes over without a word.

use super::scan::Keyword;
use std::fmt;

/// Other test drivers have this directive, and lit does not.
const TIMEOUT: &str = "TIMEOUT";

#[derive(Debug, PartialEq, Eq)]
pub struct NearMiss {
    pub line: u32,
    pub written: String,
    pub meant: String,
}

impl fmt::Display for NearMiss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.meant == TIMEOUT {
            return write!(
                f,
                "'{}' is not a directive and has no effect; set timeout in the config or in a [[rule]]",
                self.written
            );
        }
        write!(f, "'{}' is not a directive and has no effect; did you mean '{}:'?", self.written, self.meant)
    }
}

/// Splits off a comment leader: anything before the first letter or digit.
fn after_leader(line: &[u8]) -> Option<(&[u8], &[u8])> {
    line.iter().position(u8::is_ascii_alphanumeric).map(|start| line.split_at(start))
}

/// Looks at the text before a line's first colon.
pub(super) fn of_label(label: &[u8], line: u32) -> Option<NearMiss> {
    let (leader, rest) = after_leader(label)?;
    let word = std::str::from_utf8(rest.trim_ascii_end()).ok().filter(|word| (3..=14).contains(&word.len()))?;
    let shouted = !word.bytes().any(|byte| byte.is_ascii_lowercase());
    // `run:` with no comment leader is a label, or a key in YAML.
    let is_code = !leader.iter().any(|byte| b"/#;!*".contains(byte)) && word.starts_with(char::is_lowercase);
    let keyword = Keyword::ALL
        .into_iter()
        .map(Keyword::name)
        .find(|keyword| (word.eq_ignore_ascii_case(keyword) && !is_code) || (shouted && is_slip_of(word, keyword)))
        .or((word == TIMEOUT).then_some(TIMEOUT))?;
    Some(NearMiss { line, written: format!("{}:", String::from_utf8_lossy(rest)), meant: keyword.to_owned() })
}

fn is_slip_of(word: &str, keyword: &str) -> bool {
    // One slip leaves an end of the word alone. Looking there first spares every CHECK line the costly comparison.
    let ends = |text: &str| [text.bytes().next(), text.bytes().last()];
    let shares_an_end = std::iter::zip(ends(word), ends(keyword)).any(|(ours, theirs)| ours == theirs);
    match keyword {
        // Most words one letter away from so short a keyword mean something else.
        "RUN" => ["RUNS", "RUNN", "RUUN", "RNU", "URN"].contains(&word),
        _ => {
            shares_an_end && word != "FAIL" && word != keyword && rlit_base::text::nearest(word, [keyword], 1).is_some()
        }
    }
}

/// A word that the commands mention is a FileCheck prefix, not a slip.
pub(super) fn without_prefixes<'a>(
    mut misses: Vec<NearMiss>,
    commands: impl Iterator<Item = &'a str>,
) -> Vec<NearMiss> {
    if !misses.is_empty() {
        let words: std::collections::HashSet<_> = commands.flat_map(|text| text.split([' ', '=', ','])).collect();
        misses.retain(|miss| {
            let word = miss.written.trim_end_matches(':');
            word.starts_with(char::is_lowercase) || !words.contains(word)
        });
    }
    misses
}

/// The slower search of `--lint`: directives and CHECK lines that lack their colon or misspell their suffix.
pub fn thorough(source: &[u8]) -> Vec<NearMiss> {
    const SUFFIXES: [&str; 7] = ["NEXT", "SAME", "EMPTY", "NOT", "DAG", "LABEL", "COUNT"];
    let source = &*super::scan::with_lf_line_ends(source);
    let of_line = |(text, line): (&[u8], u32)| {
        let rest = after_leader(text)?.1;
        let length = rest.iter().position(|&byte| !(byte.is_ascii_alphanumeric() || b"-_".contains(&byte)));
        let (word, rest) = rest.split_at(length.unwrap_or(rest.len()));
        let word = std::str::from_utf8(word).ok()?;
        let suffix = word.strip_prefix("CHECK-");
        let is_check = word == "CHECK" || suffix.is_some_and(|suffix| SUFFIXES.contains(&suffix));
        if rest.starts_with(b":") {
            let meant = rlit_base::text::nearest(suffix.filter(|_| !is_check)?, SUFFIXES, 1)?;
            // A prefix such as CHECK-NEON is named again, in the command that uses it.
            let is_prefix = memchr::memmem::find_iter(source, word).any(|at| b"=,".contains(&source[at.max(1) - 1]));
            return (!is_prefix).then(|| NearMiss {
                line,
                written: format!("{word}:"),
                meant: format!("CHECK-{meant}"),
            });
        }
        // A keyword with a blank before its colon is found by `of_label`.
        let is_keyword = Keyword::ALL.iter().any(|known| known.name() == word) && !rest.trim_ascii().starts_with(b":");
        let has_text = rest.starts_with(b" ") || rest.starts_with(b";");
        ((is_check || is_keyword) && has_text).then(|| NearMiss { line, written: word.into(), meant: word.into() })
    };
    source.split(|&byte| byte == b'\n').zip(1..).filter_map(of_line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Script;
    use rlit_base::dialect::Dialect;

    fn meant(source: &str) -> Vec<String> {
        let script = Script::parse(source.as_bytes(), Dialect::Toml, None).unwrap();
        script.near_misses.into_iter().map(|miss| miss.meant).collect()
    }

    #[test]
    fn slips_are_found() {
        let source = "// RUN : a\n# REQUIRE: b\nRequires: c\n; xfail: *\n// UNSUPORTED: d\n// ALLOW-RETRIES: 1";
        assert_eq!(meant(source), ["RUN", "REQUIRES", "REQUIRES", "XFAIL", "UNSUPPORTED", "ALLOW_RETRIES"]);
        let at_an_end = "// EQUIRES: a\n// ERQUIRES: b\n// XFALI: c\n// XFAIK: d\n// XFAILL: e";
        assert_eq!(meant(at_an_end), ["REQUIRES", "REQUIRES", "XFAIL", "XFAIL", "XFAIL"]);
    }

    #[test]
    fn labels_prose_and_prefixes_are_left_alone() {
        let source =
            "  run:\n// To run: make\n// FAIL: x\n// FUN: y\n// DEFINED: z\n// RUN: FileCheck --check-prefix=DEFINED";
        assert_eq!(meant(source), [""; 0]);
    }

    #[test]
    fn lint_finds_missing_colons_and_bad_suffixes() {
        let source = b"// RUN echo\n// CHECK-NEXT b\n// CHECK-NXT: c\n// CHECK : d\n// CHECK-NOP: e\nprefix=CHECK-NOP\n// CHECK: ok";
        let found: Vec<_> = thorough(source).into_iter().map(|miss| (miss.line, miss.meant)).collect();
        let expected = [(1, "RUN"), (2, "CHECK-NEXT"), (3, "CHECK-NEXT"), (4, "CHECK")];
        assert_eq!(found, expected.map(|(line, meant)| (line, meant.to_owned())));
    }
}
