//! Reads one program's output, as it comes, for a reason to skip its test and for symptoms.

use super::evidence::{Findings, SKIP_STATUS, Site};
use super::programs::Role;
use super::quotation::Quotations;
use memchr::memmem;
use regex::bytes::{Regex, RegexSet, RegexSetBuilder};
use rlit_base::symptom::Symptoms;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::{Arc, LazyLock};

/// Output is held until there is this much, so that the usual short output is searched in one go.
/// A line that is longer than this is searched in pieces.
const BATCH: usize = 1 << 16;

/// How much of a line becomes the reason for a skip.
const LONGEST_MESSAGE: usize = 300;

/// A config's patterns. They are multi-line regexes.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(into = "PatternTexts", try_from = "PatternTexts")]
pub struct Patterns {
    pub skip: Option<Arc<RegexSet>>,
    pub out_of_memory: Option<Arc<RegexSet>>,
}

/// `Patterns` as they are handed to another process.
type PatternTexts = [Option<Vec<String>>; 2];

impl From<Patterns> for PatternTexts {
    fn from(patterns: Patterns) -> PatternTexts {
        [patterns.skip, patterns.out_of_memory].map(|set| set.map(|set| set.patterns().to_vec()))
    }
}

impl TryFrom<PatternTexts> for Patterns {
    type Error = regex::Error;

    fn try_from(texts: PatternTexts) -> Result<Patterns, regex::Error> {
        let compile = |texts| RegexSetBuilder::new(texts).multi_line(true).build().map(Arc::new);
        let [skip, out_of_memory] = texts.map(|texts| texts.map(compile).transpose());
        Ok(Patterns { skip: skip?, out_of_memory: out_of_memory? })
    }
}

impl Patterns {
    pub fn skips(&self, text: &[u8]) -> bool {
        self.skip.as_ref().is_some_and(|it| it.is_match(text))
    }

    fn symptoms(&self, text: &[u8]) -> Symptoms {
        Symptoms::in_output(text, self.out_of_memory.as_deref())
    }
}

/// What to look for in the output of one command.
pub struct Search {
    pub site: Site,
    pub patterns: Patterns,
    /// The test's folder and the command's absolute paths. A program may print them, and they prove nothing.
    pub paths: Vec<String>,
}

impl Search {
    /// Whether anything in the output can matter. Under `%{run}`, its last line may be the reason for a skip.
    pub fn needs_output(&self) -> bool {
        self.site.may_skip || (self.is_own_output() && (self.site.on_device || self.patterns.skip.is_some()))
    }

    /// Whether the output is the program's own report, and not the contents of files.
    fn is_own_output(&self) -> bool {
        matches!(self.site.role, Role::Program | Role::Printer)
    }

    /// `line` without the names of files and folders that would be taken for a message.
    fn without_paths(&self, line: &[u8]) -> Vec<u8> {
        let names = self.paths.iter().flat_map(|path| path.split(std::path::is_separator));
        let misleads =
            |name: &&str| self.patterns.skips(name.as_bytes()) || self.patterns.symptoms(name.as_bytes()).any();
        names.filter(misleads).fold(line.to_vec(), |line, name| {
            // With no dot or slash, the name may just as well be the message itself.
            let name = if name.contains('.') { name.to_owned() } else { format!("/{name}") };
            String::from_utf8_lossy(&line).replace(&name, "").into_bytes()
        })
    }

    /// What the command has shown, given its program's `status` and a watch on each stream that it wrote.
    pub fn findings(&self, status: i32, watches: Vec<Watch>) -> Findings {
        let streams: Vec<Seen> = watches.into_iter().map(Watch::finish).collect();
        let mut skip = streams.iter().find_map(|seen| seen.skip_line.clone());
        if self.site.may_skip && status == SKIP_STATUS {
            // A runtime's own noise may be the last thing on one of the streams.
            let lines = streams.iter().filter_map(|seen| seen.last_line.clone());
            let best = lines.min_by_key(|line| !line.to_lowercase().contains("skip"));
            skip = skip.or(best).or_else(|| Some(format!("the program exited with status {SKIP_STATUS}")));
        } else if status == 0 {
            skip = skip.or_else(|| streams.iter().find_map(|seen| seen.cases.reason_if_all_skipped()));
        }
        let own = (self.site.on_device && status != 0).then(Symptoms::default);
        let mut symptoms = own.map(|none| streams.iter().fold(none, |sum, seen| sum | seen.symptoms));
        if let Some(message) = &skip {
            let message = String::from_utf8_lossy(&self.without_paths(message.as_bytes())).into_owned();
            *symptoms.get_or_insert_default() |=
                Symptoms::in_skip_message(&message, self.patterns.out_of_memory.as_deref());
        }
        let succeeded_short_of_memory = status == 0 && streams.iter().any(|seen| seen.symptoms.out_of_memory);
        Findings { skip, symptoms, succeeded_short_of_memory, ..Findings::default() }
    }
}

/// What was found in one stream.
#[derive(Default)]
struct Seen {
    /// The first line that a skip pattern matched.
    skip_line: Option<String>,
    /// The last line that is not blank.
    last_line: Option<String>,
    symptoms: Symptoms,
    cases: GoogleTestCases,
}

/// What GoogleTest's console output says about its cases.
#[derive(Default)]
struct GoogleTestCases {
    some_passed: bool,
    some_skipped: bool,
    /// The message of the first `GTEST_SKIP`.
    message: Option<String>,
}

impl GoogleTestCases {
    fn read(&mut self, lines: &[u8]) {
        static REPORT: LazyLock<Regex> = LazyLock::new(|| {
            let total = r"\[  (?<kind>PASSED |SKIPPED) \] (?:\x1b\[m)?[1-9]\d* tests?[.,]";
            let skip = r":\d+: Skipped\r?\n(?<message>[^\[\x1b\r\n].*)";
            Regex::new(&format!("(?-u){total}|{skip}")).expect("the pattern is valid")
        });
        if ["[  PASSED  ]", "[  SKIPPED ]"].iter().all(|tag| memmem::find(lines, tag.as_bytes()).is_none()) {
            return;
        }
        for found in REPORT.captures_iter(lines) {
            match found.name("kind").map(|kind| kind.as_bytes()) {
                Some(b"SKIPPED") => self.some_skipped = true,
                Some(_) => self.some_passed = true,
                None => _ = self.message.get_or_insert_with(|| message(&found["message"])),
            }
        }
    }

    fn reason_if_all_skipped(&self) -> Option<String> {
        let reason = || self.message.clone().unwrap_or("every GoogleTest case was skipped".into());
        (self.some_skipped && !self.some_passed).then(reason)
    }
}

/// Searches one stream.
pub struct Watch {
    search: Arc<Search>,
    /// Output that has not been searched yet.
    pending: Vec<u8>,
    quotations: Quotations,
    seen: Seen,
}

impl Watch {
    pub fn new(search: &Arc<Search>) -> Watch {
        Watch { search: search.clone(), pending: Vec::new(), quotations: Quotations::default(), seen: Seen::default() }
    }

    pub fn feed(&mut self, chunk: &[u8]) {
        self.pending.extend_from_slice(chunk);
        if self.pending.len() <= BATCH {
            return;
        }
        let mut pending = std::mem::take(&mut self.pending);
        let (end, keep_from) = match memchr::memrchr(b'\n', &pending) {
            Some(newline) => (newline, newline + 1),
            None => (pending.len(), pending.len() - LONGEST_MESSAGE),
        };
        self.scan(&pending[..end], true);
        pending.drain(..keep_from);
        self.pending = pending;
    }

    /// Feeds what a command added to the file at `path`, which had `start` bytes before.
    pub fn feed_file(mut self, path: &Path, start: u64) -> io::Result<Watch> {
        let mut file = File::open(path)?;
        // A leaked process may still be writing.
        let length = file.metadata()?.len().saturating_sub(start);
        file.seek(SeekFrom::Start(start))?;
        io::copy(&mut file.take(length), &mut self)?;
        Ok(self)
    }

    /// Searches whole lines. `has_more` says that the stream goes on.
    fn scan(&mut self, lines: &[u8], has_more: bool) {
        let Search { site, patterns, .. } = &*self.search;
        let last = lines.trim_ascii_end().rsplit(|byte| *byte == b'\n').next();
        if let Some(line) = last.filter(|line| !line.is_empty()) {
            self.seen.last_line = Some(message(line));
        }
        if !self.search.is_own_output() {
            return;
        }
        if site.on_device {
            self.seen.cases.read(lines);
        }
        // One search of all the lines rules out most output.
        let mut may_skip = self.seen.skip_line.is_none() && patterns.skips(lines);
        let has_symptoms = site.on_device && patterns.symptoms(lines).any();
        if !may_skip && !has_symptoms {
            if has_more {
                self.quotations.pass_over(lines);
            }
            return;
        }
        let mut own = Vec::new();
        for line in lines.split(|byte| *byte == b'\n').filter(|line| !self.quotations.is_quoted(line)) {
            if may_skip && patterns.skips(line) && patterns.skips(&self.search.without_paths(line)) {
                self.seen.skip_line = Some(message(line));
                may_skip = false;
            }
            own.push(b'\n');
            own.extend_from_slice(line);
        }
        if has_symptoms {
            self.seen.symptoms |= patterns.symptoms(&self.search.without_paths(&own));
        }
    }

    fn finish(mut self) -> Seen {
        let pending = std::mem::take(&mut self.pending);
        if !pending.is_empty() {
            self.scan(pending.strip_suffix(b"\n").unwrap_or(&pending), false);
        }
        self.seen
    }
}

impl Write for Watch {
    fn write(&mut self, chunk: &[u8]) -> io::Result<usize> {
        self.feed(chunk);
        Ok(chunk.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Passes a stream on to `sink`, and shows it to the watch on the way.
pub struct Tap<W> {
    pub sink: W,
    pub watch: Option<Watch>,
}

impl<W: Write> Write for Tap<W> {
    fn write(&mut self, chunk: &[u8]) -> io::Result<usize> {
        if let Some(watch) = &mut self.watch {
            watch.feed(chunk);
        }
        self.sink.write_all(chunk).map(|()| chunk.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.sink.flush()
    }
}

fn message(line: &[u8]) -> String {
    let line = line.trim_ascii();
    let text = String::from_utf8_lossy(&line[..line.len().min(LONGEST_MESSAGE)]);
    text.replace(char::is_control, " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_is_found_however_the_output_is_split() {
        let skip = RegexSetBuilder::new(["no peer$"]).multi_line(true).build().unwrap();
        let search = Arc::new(Search {
            site: Site { on_device: true, ..Site::default() },
            patterns: Patterns { skip: Some(skip.into()), out_of_memory: None },
            paths: vec!["/suite/no peer".into()],
        });
        let text = b"a.c:1:2: error: CHECK: not found\n// CHECK: no peer\n  7 | no peer\n+ echo no peer\n\
            in /suite/no peer\nno peer left\nhip: no peer\nhipErrorIllegalAddress\nbye\n\n";
        for before_batch_ends in 0..text.len() {
            let mut watch = Watch::new(&search);
            watch.feed(&vec![b'\n'; BATCH - before_batch_ends]);
            text.chunks(3).for_each(|chunk| watch.feed(chunk));
            let findings = search.findings(1, vec![watch]);
            assert_eq!(findings.skip.as_deref(), Some("hip: no peer"), "{before_batch_ends}");
            assert!(findings.symptoms.unwrap().device_fault, "{before_batch_ends}");
        }
    }
}
