//! The test properties of CMake's manual, read from ctest's listing.

use super::expression::{self, Search};
use super::listing::{ListedProperty, Version, bytes};
use super::spec::Requirement;
use anyhow::{Context, Result};
use regex_automata::hybrid::dfa::DFA;
use rlit_base::diag;
use serde::Deserialize;
use serde_json::{Map, Value};
use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

/// The newest CMake whose test properties are all known here. What else it lists is the project's own data.
const NEWEST_KNOWN: Version = Version(4, 5);

/// CTest accepts no longer wait between a timeout's signal and the kill.
const LONGEST_GRACE: f64 = 60.0;

/// The fields are CTest's properties of the same names. The items of the environment have the escapes of [`bytes`].
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "SCREAMING_SNAKE_CASE")]
pub struct Properties {
    pub cost: f64,
    /// ctest has added the names that fixtures imply.
    pub depends: Vec<String>,
    pub disabled: bool,
    pub environment: Vec<String>,
    pub environment_modification: Vec<String>,
    pub fixtures_cleanup: Vec<String>,
    pub fixtures_required: Vec<String>,
    pub fixtures_setup: Vec<String>,
    pub labels: Vec<Arc<str>>,
    pub measurement: Vec<Measurement>,
    pub processors: u32,
    pub required_files: Vec<PathBuf>,
    pub resource_groups: Vec<ResourceGroup>,
    pub resource_lock: Vec<String>,
    pub run_serial: bool,
    pub skip_return_code: Option<i32>,
    pub will_fail: bool,
    pub working_directory: PathBuf,
    /// In seconds; 0 is no limit.
    pub timeout: Option<f64>,

    // `Reader` fills in the rest.
    /// That of the ctest whose meaning the properties have.
    #[serde(skip)]
    pub version: Version,
    /// `None` if the entry has no such property, so that its exit status decides.
    #[serde(skip)]
    pub pass_expressions: Option<Vec<Arc<Expression>>>,
    #[serde(skip)]
    pub fail_expressions: Vec<Arc<Expression>>,
    #[serde(skip)]
    pub skip_expressions: Vec<Arc<Expression>>,
    #[serde(skip)]
    pub timeout_after_match: Option<TimeoutAfterMatch>,
    /// The signal's name, and the time that the program has to end after it.
    #[serde(skip)]
    pub timeout_signal: Option<(String, Duration)>,
    #[serde(skip)]
    pub generated_spec_file: Option<PathBuf>,
    /// `RESOURCE_ERROR_ACTION` is `SKIP`.
    #[serde(skip)]
    pub skips_without_resources: bool,
    /// Why CTest would not start the entry, if a property has a bad value.
    #[serde(skip)]
    pub fault: Option<String>,
}

impl Properties {
    fn undo_escapes(&mut self) {
        let paths = self.required_files.iter_mut().chain([&mut self.working_directory]);
        for path in paths.chain(&mut self.generated_spec_file) {
            *path = bytes::for_system(&path.to_string_lossy()).into();
        }
        let measured = self.measurement.iter_mut().flat_map(|it| [&mut it.measurement, &mut it.value]);
        let fixtures = [&mut self.fixtures_cleanup, &mut self.fixtures_required, &mut self.fixtures_setup];
        let names = fixtures.into_iter().chain([&mut self.depends, &mut self.resource_lock]).flatten();
        names.chain(measured).for_each(|text| *text = bytes::shown(text));
        self.labels.iter_mut().for_each(|label| *label = bytes::shown(label).into());
    }
}

#[derive(Deserialize)]
pub struct Measurement {
    pub measurement: String,
    pub value: String,
}

#[derive(Deserialize, PartialEq, Debug)]
pub struct ResourceGroup {
    pub requirements: Vec<Requirement>,
}

pub struct TimeoutAfterMatch {
    pub limit: Option<Duration>,
    pub expressions: Vec<Arc<Expression>>,
}

pub struct Expression {
    pub text: String,
    /// `None` if it is not valid. As in CTest, it then matches nothing.
    automaton: Option<DFA>,
}

impl Expression {
    pub fn search(&self) -> Option<Search<'_>> {
        self.automaton.as_ref().map(Search::new)
    }
}

/// CTest takes zero and less for no limit. One of over a century is none either, and would overflow when lengthened.
pub fn time_limit(seconds: f64) -> Option<Duration> {
    const CENTURY: f64 = 3.2e9;
    Duration::try_from_secs_f64(seconds).ok().filter(|limit| !limit.is_zero() && seconds < CENTURY)
}

/// Reads the properties of all the entries of a tree, compiling each distinct expression once.
pub struct Reader {
    version: Version,
    expressions: HashMap<String, Arc<Expression>>,
    /// For each property that has no effect here: why, and the entries that have it.
    ignored: BTreeMap<String, (&'static str, Vec<String>)>,
}

impl Reader {
    pub fn new(version: Version) -> Reader {
        Reader { version, expressions: HashMap::new(), ignored: BTreeMap::new() }
    }

    pub fn read(&mut self, entry: &str, listed: Vec<ListedProperty>) -> Result<Properties> {
        // ctest lists `nan` as null.
        let listed = listed.into_iter().filter(|property| !property.value.is_null());
        let listed: Map<_, _> = listed.map(|property| (property.name, property.value)).collect();
        for name in listed.keys() {
            if let Some(why) = self.why_ignored(name) {
                self.ignored.entry(name.clone()).or_insert((why, Vec::new())).1.push(entry.to_owned());
            }
        }
        let version = self.version;
        let mut expressions = |texts: Option<&Value>| {
            let texts = texts?.as_array()?.iter().filter_map(Value::as_str);
            Some(texts.map(|text| self.expression(entry, text)).collect::<Vec<_>>())
        };
        let mut properties = Properties {
            version,
            pass_expressions: expressions(listed.get("PASS_REGULAR_EXPRESSION")),
            fail_expressions: expressions(listed.get("FAIL_REGULAR_EXPRESSION")).unwrap_or_default(),
            skip_expressions: expressions(listed.get("SKIP_REGULAR_EXPRESSION")).unwrap_or_default(),
            timeout_after_match: listed.get("TIMEOUT_AFTER_MATCH").map(|value| TimeoutAfterMatch {
                limit: value["timeout"].as_f64().and_then(time_limit),
                expressions: expressions(value.get("regex")).unwrap_or_default(),
            }),
            ..Properties::deserialize(&listed)
                .with_context(|| format!("cannot read the properties of the test {entry}"))?
        };
        let repeated = properties.measurement.extract_if(.., |it| it.measurement.starts_with("rlit:"));
        let repeated = repeated.map(|it| (it.measurement["rlit:".len()..].to_owned(), it.value)).collect();
        self.add_unlisted(&mut properties, repeated);
        properties.undo_escapes();
        Ok(properties)
    }

    /// Takes the properties that `tree.cmake` repeated. As under CTest, those newer than the project's ctest do nothing.
    fn add_unlisted(&self, properties: &mut Properties, mut values: HashMap<String, String>) {
        let mut value = |name: &str, since| values.remove(name).filter(|_| self.version >= since);
        properties.timeout = properties.timeout.or(value("TIMEOUT", Version(3, 0)).map(|_| 0.0));
        let grace =
            value("TIMEOUT_SIGNAL_GRACE_PERIOD", Version(3, 27)).map_or(1.0, |text| text.trim().parse().unwrap_or(0.0));
        let grace = time_limit(grace).filter(|_| grace <= LONGEST_GRACE);
        match (value("TIMEOUT_SIGNAL_NAME", Version(3, 27)), grace) {
            (_, None) => properties.fault = Some("TIMEOUT_SIGNAL_GRACE_PERIOD must be over 0 and at most 60".into()),
            (Some(name), Some(grace)) => properties.timeout_signal = Some((name, grace)),
            (None, _) => {}
        }
        properties.generated_spec_file = value("GENERATED_RESOURCE_SPEC_FILE", Version(3, 28)).map(PathBuf::from);
        properties.skips_without_resources =
            value("RESOURCE_ERROR_ACTION", Version(4, 5)).is_some_and(|it| it == "SKIP");
    }

    fn expression(&mut self, entry: &str, text: &str) -> Arc<Expression> {
        let compile = || {
            let (regex, text) = (expression::compile_for_search(&bytes::exact(text)), bytes::shown(text));
            let regex = regex.inspect_err(|cause| {
                diag::warn(format_args!(
                    "the expression '{text}' of the test {entry} matches nothing, because {cause}"
                ));
            });
            Arc::new(Expression { text, automaton: regex.ok() })
        };
        self.expressions.entry(text.to_owned()).or_insert_with(compile).clone()
    }

    fn why_ignored(&self, property: &str) -> Option<&'static str> {
        const HONOURED: &str = "COST DEPENDS DISABLED ENVIRONMENT ENVIRONMENT_MODIFICATION FAIL_REGULAR_EXPRESSION \
            FIXTURES_CLEANUP FIXTURES_REQUIRED FIXTURES_SETUP GENERATED_RESOURCE_SPEC_FILE LABELS MEASUREMENT \
            PASS_REGULAR_EXPRESSION PROCESSORS REQUIRED_FILES RESOURCE_ERROR_ACTION RESOURCE_GROUPS RESOURCE_LOCK \
            RUN_SERIAL SKIP_REGULAR_EXPRESSION SKIP_RETURN_CODE TIMEOUT TIMEOUT_AFTER_MATCH TIMEOUT_SIGNAL_GRACE_PERIOD \
            TIMEOUT_SIGNAL_NAME WILL_FAIL WORKING_DIRECTORY DEF_SOURCE_LINE";
        match property {
            "ATTACHED_FILES" | "ATTACHED_FILES_ON_FAIL" => Some("rlit submits nothing to a dashboard"),
            "PROCESSOR_AFFINITY" => Some("rlit reserves cores, but does not bind a test to them"),
            "FIXTURE_REPEAT_MODE" => Some("rlit repeats each test on its own"),
            _ if self.version <= NEWEST_KNOWN || HONOURED.split(' ').any(|name| name == property) => None,
            _ => Some("rlit does not know it, and this ctest is newer than those that rlit knows"),
        }
    }

    /// Warns once of each property that has no effect.
    pub fn finish(self) {
        for (property, (why, entries)) in self.ignored {
            let count = rlit_base::text::count(entries.len(), "test");
            diag::warn(format_args!("{property} has no effect: {why} ({count}, first {})", entries[0]));
        }
    }
}
