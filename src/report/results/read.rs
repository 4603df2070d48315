//! From a results file, ours or lit's, back to a run.

use super::run::Run;
use super::{Additions, Code, ExcludedTest, File, Test, VERSION};
use anyhow::{Context, bail};
use rlit_base::diag::Location;
use rlit_verdict::{Attempt, CustomCode, Decided, Extra, LeaseRecord, Notes, Reason, TestName, TestResult, Verdict};
use serde::Deserialize;
use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

type Stored = File<Vec<Test<'static>>, Vec<ExcludedTest>>;

impl Run {
    /// Reads what `-o` wrote, ours or lit's.
    pub fn read_file(path: &Path) -> anyhow::Result<Run> {
        let stored = (|| parse(&std::fs::read(path)?))();
        let stored = stored.with_context(|| format!("cannot read the results file {}", path.display()))?;
        Ok(rebuild(stored))
    }
}

pub(super) fn from_bytes(bytes: &[u8]) -> anyhow::Result<Run> {
    parse(bytes).map(rebuild)
}

fn parse(bytes: &[u8]) -> anyhow::Result<Stored> {
    #[derive(Deserialize)]
    struct Versioned {
        rlit: Version,
    }
    #[derive(Deserialize)]
    struct Version {
        version: u32,
    }

    let text = rlit_base::text::decode(bytes);
    let stored = serde_json::from_str::<Stored>(&text);
    // A later format need not parse as this one, and its version is the better message.
    let version = match &stored {
        Ok(stored) => stored.rlit.as_ref().map(|additions| additions.version),
        Err(_) => (serde_json::from_str(&text).ok()).map(|file: Versioned| file.rlit.version),
    };
    if let Some(version) = version.filter(|&version| version > VERSION) {
        bail!("it has format version {version}, and this rlit reads up to {VERSION}: upgrade rlit");
    }
    stored.context("it is damaged, or not what -o writes")
}

fn rebuild(stored: Stored) -> Run {
    let from_lit = stored.rlit.is_none();
    let Additions { version, run: mut info, suites, codes, excluded, expected } = stored.rlit.unwrap_or_default();
    info.expected = expected;
    if from_lit {
        info.from_lit = true;
        info.selected = stored.tests.len();
        info.discovered = stored.tests.len();
    }
    let mut reader = Reader {
        suites: (suites.into_iter()).map(|(name, root)| (name, Path::new(&root).into())).collect(),
        codes,
        words: HashSet::new(),
    };

    let mut results = Vec::with_capacity(stored.tests.len() + excluded.len());
    let mut micro = Vec::new();
    for mut test in stored.tests {
        // Version 1 said this only in words.
        test.built |= version == 1 && test.reason.as_ref().is_some_and(|text| text.starts_with("built, not run"));
        let is_micro = test.micro.is_some();
        let mut result = reader.test(test);
        if is_micro {
            micro.push(result);
            continue;
        }
        if !micro.is_empty() {
            result.last.extra_mut().micro = std::mem::take(&mut micro);
        }
        results.push(result);
    }
    for test in excluded {
        let last = Attempt::new(Verdict::Excluded, "");
        results.push(reader.result(&test.name, test.target, &test.backend, last));
    }
    Run { info, elapsed: duration(stored.elapsed.unwrap_or(0.0)), results }
}

/// A time that is negative or absurd counts as none, so that sums of times cannot overflow.
fn duration(seconds: f64) -> Duration {
    let sane = (0.0..1e10).contains(&seconds);
    Duration::from_secs_f64(if sane { seconds } else { 0.0 })
}

struct Reader {
    suites: BTreeMap<Arc<str>, Arc<Path>>,
    codes: BTreeMap<String, Code>,
    /// Texts that many tests share, held once.
    words: HashSet<Arc<str>>,
}

impl Reader {
    fn shared(&mut self, word: &str) -> Arc<str> {
        self.words.get(word).cloned().unwrap_or_else(|| {
            let word = Arc::<str>::from(word);
            self.words.insert(word.clone());
            word
        })
    }

    fn test(&mut self, mut test: Test<'_>) -> TestResult {
        let mut earlier = std::mem::take(&mut test.attempts);
        earlier.pop();
        let (name, target) = (std::mem::take(&mut test.name), test.target.take());
        let (backend, key) = (test.backend.take(), test.micro.take());
        let allowed_attempts = test.allowed_attempts.unwrap_or(1);
        let notes = Notes {
            labels: test.labels.iter().map(|label| self.shared(label)).collect(),
            rule_reason: test.rule_reason.as_deref().map(|reason| self.shared(reason)),
            job: test.job.as_deref().map(|job| self.shared(job)),
            host: test.host.as_deref().map(|host| self.shared(host)),
            culprits: std::mem::take(&mut test.culprits),
            cached: test.cached,
            quarantined: test.quarantined,
            learned: test.learned.take().map(|learned| *learned),
            remark: test.remark.as_deref().map(|remark| self.shared(remark)),
            waited_in_vain: test.waited_in_vain,
            stopped: test.stopped,
            outside: test.outside,
            part_of: test.part_of.as_deref().map(|start| self.shared(start)),
        };
        let last = self.attempt(test);

        let suffix = key.map(|key| format!(":{key}")).unwrap_or_default();
        let name = name.strip_suffix(&suffix).unwrap_or(&name);
        let mut result = self.result(name, target, backend.as_deref().unwrap_or("host"), last);
        if !suffix.is_empty() {
            result.name.path = format!("{}{suffix}", result.name.path).into();
        }
        result.earlier = earlier.into_iter().map(|test| self.attempt(test)).collect();
        result.allowed_attempts = allowed_attempts;
        result.notes = (notes != Notes::default()).then(|| Box::new(notes));
        result
    }

    fn result(&mut self, name: &str, target: Option<Arc<str>>, backend: &str, last: Attempt) -> TestResult {
        let bare = (target.as_ref()).and_then(|target| name.strip_suffix(&format!(" [{target}]")));
        let implied_target = target.as_ref().filter(|_| bare.is_none()).map(|target| self.shared(target));
        let (name, target) = (bare.unwrap_or(name), bare.and(target));
        // The divider occurs in names of suites (`libomptarget :: amdgcn`), and more rarely in paths.
        let mut splits = (name.rmatch_indices(" :: ")).map(|(at, divider)| (&name[..at], &name[at + divider.len()..]));
        let known = splits.clone().find(|(suite, _)| self.suites.contains_key(*suite));
        let (suite, path) = known.or(splits.next()).unwrap_or(("", name));
        let suite = self.shared(suite);
        let root = self.suites.entry(suite.clone());
        TestResult {
            source_root: root.or_insert_with(|| Path::new("").into()).clone(),
            name: TestName { suite, path: path.into(), target: target.map(|target| self.shared(&target)) },
            backend: self.shared(backend),
            implied_target,
            last: Decided::stored(last),
            earlier: Vec::new(),
            allowed_attempts: 1,
            notes: None,
        }
    }

    fn attempt(&mut self, test: Test<'_>) -> Attempt {
        let output = test.output.unwrap_or_default().into_owned();
        // lit gives its reason as the log.
        let text = test.reason.as_deref().or_else(|| {
            let has_one = ["UNSUPPORTED", "SKIPPED"].contains(&&*test.code);
            output.lines().next().filter(|_| has_one)
        });
        let reason = Reason { text: self.shared(text.unwrap_or("no reason was recorded")), line: test.reason_line };
        let extra = Extra {
            metrics: test.metrics,
            built: test.built,
            seed: test.seed,
            kept_in: test.kept_in,
            failed_at: test.failed_at.map(|at| Location { file: at.file.into(), line: at.line }),
            lease: test.lease.map(|lease| LeaseRecord {
                devices: lease.devices,
                from: duration(lease.from),
                until: duration(lease.until),
                reserved: lease.reserved_bytes,
                free_at_start: lease.free_at_start_bytes,
                peak: lease.peak_bytes,
            }),
            ..Extra::default()
        };
        let verdict = Verdict::from_code(&test.code, reason);
        let mut attempt = Attempt::new(verdict.unwrap_or_else(|| self.custom(&test.code)), output).with_extra(extra);
        (attempt.started, attempt.worker) = (duration(test.started), test.worker);
        attempt.elapsed = duration(test.elapsed.unwrap_or(0.0));
        attempt
    }

    /// lit does not record what a code means. One that is not known to be harmless is a failure.
    fn custom(&self, name: &str) -> Verdict {
        let code = self.codes.get(name);
        Verdict::Custom(Arc::new(CustomCode {
            name: name.to_owned(),
            label: code.map_or(name, |code| &code.label).to_owned(),
            is_failure: code.is_none_or(|code| code.is_failure),
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::{logs::Logs, view::View};

    fn sample(version: u32) -> String {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/results/v{version}.json"));
        std::fs::read_to_string(path).unwrap()
    }

    fn read(text: &str) -> Run {
        rebuild(parse(text.as_bytes()).unwrap())
    }

    fn written(run: &Run) -> String {
        let mut bytes = Vec::new();
        super::super::write(&View::new(run, &Logs::default(), false), &mut bytes).unwrap();
        String::from_utf8(bytes).unwrap()
    }

    #[test]
    fn version_1_is_read_whole() {
        let run = read(&sample(1));
        let name = &run.results[0].name;
        let parts = (&*name.suite, &*name.path, name.target.as_deref());
        assert_eq!(parts, ("demo :: gpu", "add.hip", Some("hip:gfx90a")));
        assert_eq!(written(&run), sample(1).replace("\"version\": 1", "\"version\": 2"));
    }

    #[test]
    fn version_2_is_read_whole() {
        let run = read(&sample(2));
        let notes = run.results[0].notes.as_deref().unwrap();
        assert!(notes.cached && notes.learned.as_ref().is_some_and(|learned| learned.peaks.len() == 2));
        assert_eq!((run.info.seed, run.info.expected.as_ref().map(|names| names.len())), (Some(7), Some(3)));
        assert_eq!(written(&run), sample(2));
    }

    #[test]
    fn an_editors_encoding_changes_nothing() {
        let saved = format!("\u{feff}{}", sample(1).replace('\n', "\r\n"));
        assert_eq!(read(&saved), read(&sample(1)));
    }

    #[test]
    fn lits_own_file_is_read() {
        let run = read(
            r#"{"__version__": [15, 0, 7], "elapsed": 2, "tests": [
                {"code": "UNSUPPORTED", "elapsed": null, "name": "a :: b :: c.c", "output": "Test is unsupported"},
                {"code": "NOEXE", "elapsed": -1, "name": "a :: d.c", "output": ""}]}"#,
        );
        assert!(run.info.from_lit);
        assert_eq!(&*run.results[0].name.suite, "a :: b");
        let unsupported = Verdict::Unsupported("Test is unsupported".into());
        assert_eq!(*run.results[0].verdict(), unsupported);
        assert!(run.results[1].verdict().is_failure());
    }
}
