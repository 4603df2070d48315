//! Recognises the lines in a program's output that only quote the test.
//!
//! A script that rlit cannot see into may run a compiler, FileCheck or `diff`. Their output repeats source lines,
//! CHECK lines and expected files, which are no evidence of anything.

use regex::bytes::RegexSet;
use std::sync::LazyLock;

/// The head of a diagnostic. The next line repeats a line of the test.
const DIAGNOSTIC: usize = 0;
/// The head of a hunk of `diff`, in any of its three formats.
const HUNK: usize = 1;

static QUOTING: LazyLock<RegexSet> = LazyLock::new(|| {
    let patterns = [
        r"(?-u):\d+:\d+: (error|warning|note|remark): ",
        r"(?-u)^(\d+(,\d+)?[acd]\d+(,\d+)?|@@ .* @@.*|\*{15})$",
        // A compiler's excerpt of the source, and a shell's trace.
        r"(?-u)^ *\d+ \| |^\++ ",
        // FileCheck's annotated input.
        r"(?-u)^ {4,}\d+: |^(check|next|same|not|dag|label|empty|count):(imp)?\d+|^FileCheck command line: ",
    ];
    RegexSet::new(patterns).expect("the patterns are valid")
});

/// Follows a stream line by line.
#[derive(Default)]
pub struct Quotations {
    follows_diagnostic: bool,
    in_hunk: bool,
}

impl Quotations {
    /// Whether `line`, which is the next of the stream, quotes the test.
    pub fn is_quoted(&mut self, line: &[u8]) -> bool {
        let kinds = QUOTING.matches(line);
        self.in_hunk = kinds.matched(HUNK) || (self.in_hunk && may_be_in_hunk(line));
        let follows_diagnostic = std::mem::replace(&mut self.follows_diagnostic, kinds.matched(DIAGNOSTIC));
        follows_diagnostic || self.in_hunk || kinds.matched_any()
    }

    /// Takes note of `lines` that hold nothing of interest, so that the lines after them are judged rightly.
    pub fn pass_over(&mut self, lines: &[u8]) {
        // Nothing before the last line that is outside any hunk can matter.
        let tail = lines.rsplit(|byte| *byte == b'\n').take_while(|line| may_be_in_hunk(line)).count() + 1;
        let tail: Vec<_> = lines.rsplit(|byte| *byte == b'\n').take(tail).collect();
        for line in tail.into_iter().rev() {
            self.is_quoted(line);
        }
    }
}

fn may_be_in_hunk(line: &[u8]) -> bool {
    line.first().is_some_and(|first| b"<>+-! *\\".contains(first))
}
