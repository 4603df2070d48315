//! Every flag and every key of a rule, against every test format.
//!
//! The rows of the table are the flags in `--help` and the keys in the schema, and its columns are [`suites::COLUMNS`].
//! A trial runs one command or a few on a fresh suite of each format, and fills cells: with `shows` if a flag has its
//! effect, and with `refuses` if rlit turns it down by name. A new flag needs one such line, best in a run that is there.
//! `RLIT_TRIAL=TEXT` runs only the trials whose `name/Format` holds TEXT.

mod bench;
mod modes;
mod reports;
mod running;
pub mod suites;
mod trees;

use crate::support::{Dir, project};
use bench::Bench;
use regex::Regex;
use std::collections::BTreeSet;
use std::panic::AssertUnwindSafe;
use suites::{COLUMNS, Format};

type Trial = (&'static str, fn(&Bench));

/// The long names of the flags, and the keys of a rule as `rule.KEY`.
fn rows() -> BTreeSet<String> {
    let (dir, flag) = (Dir::new(), Regex::new(r"(?m)^  (?:-., |    )--([\w-]+)").unwrap());
    let schema: serde_json::Value = serde_json::from_str(&dir.rlit(&["--generate=schema"]).stdout).unwrap();
    let keys = schema["definitions"]["Rule"]["properties"].as_object().unwrap().keys().map(|key| format!("rule.{key}"));
    flag.captures_iter(&dir.rlit(&["--help"]).stdout).map(|found| found[1].to_owned()).chain(keys).collect()
}

/// The formats and frameworks in the source.
fn formats_in_the_source() -> BTreeSet<String> {
    let format = Regex::new(r"(?m)^impl (?:\w+::)*Format for (\w+)|^pub enum Framework \{([^}]*)").unwrap();
    let files = walkdir::WalkDir::new(project("src")).into_iter().flatten();
    let source = String::from_iter(files.filter_map(|file| std::fs::read_to_string(file.path()).ok()));
    let lists = format.captures_iter(&source).map(|found| found.get(1).or(found.get(2)).unwrap().as_str());
    lists.flat_map(|list| list.split(',')).map(|name| name.trim().to_owned()).filter(|name| !name.is_empty()).collect()
}

/// What is wrong with a column. `only` leaves some trials out, and then an empty cell is no fault.
fn faults_of(format: Format, rows: &BTreeSet<String>, only: Option<&str>) -> Vec<String> {
    let (mut filled, mut faults) = (BTreeSet::new(), Vec::new());
    for (name, trial) in [running::TRIALS, reports::TRIALS, modes::TRIALS, trees::TRIALS].concat() {
        if only.is_none_or(|text| format!("{name}/{format:?}").contains(text)) {
            let bench = Bench::new(format);
            let has_panicked = std::panic::catch_unwind(AssertUnwindSafe(|| trial(&bench))).is_err();
            faults.extend(has_panicked.then(|| format!("{name}/{format:?}: panicked, as shown above")));
            filled.extend(bench.filled.take());
            faults.extend(bench.faults.take().iter().map(|fault| format!("{name}/{format:?}: {fault}")));
        }
    }
    let empty = Vec::from_iter(rows.difference(&filled).filter(|_| only.is_none()));
    faults.extend((!empty.is_empty()).then(|| format!("{format:?}: no trial fills the cells of {empty:?}")));
    faults.extend(filled.difference(rows).map(|row| format!("{format:?}: there is no row {row}")));
    faults
}

#[needs("lit23", "googletest", "catch2-3", "ctest-4", "pytest", "script")]
#[test]
fn every_flag_and_rule_key_has_its_effect_on_every_format_or_is_refused_by_name() {
    let in_columns = COLUMNS.iter().flat_map(|(_, names)| names.split(' ')).map(str::to_owned);
    assert_eq!(BTreeSet::from_iter(in_columns), formats_in_the_source(), "each format needs a column");

    let (rows, only) = (&rows(), std::env::var("RLIT_TRIAL").ok());
    let only = only.as_deref();
    let faults = std::thread::scope(|scope| {
        let columns =
            Vec::from_iter(COLUMNS.iter().map(|&(format, _)| scope.spawn(move || faults_of(format, rows, only))));
        Vec::from_iter(columns.into_iter().flat_map(|column| column.join().unwrap()))
    });
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}
