//! Which entries ctest's flags choose.
//!
//! The project's ctest is asked, since the answer has changed between its versions. It is shown a sketch of the tree
//! that holds only names, labels and fixtures, so the tree's own scripts and programs do not run a second time.

use super::entry::Entry;
use super::expression;
use super::listing::{self, TEST_FILE};
use super::record;
use crate::config::{CTestChoice, CTestOptions};
use anyhow::{Context, Result, anyhow, ensure};
use rlit_base::{diag, text};
use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

const SIZE_LIMIT: u64 = 1 << 30;

/// The flags that keep ctest from adding any fixture.
pub const NO_FIXTURES: [&str; 2] = ["-FA", ".*"];

/// For each entry of a tree, in the listed order.
pub struct Choice {
    /// What ctest calls it. `None` if `-E` without `-R` names it: ctest then forgets it, and counts on without it.
    pub numbers: Vec<Option<usize>>,
    /// Whether it is to run, by the flags or as a fixture.
    pub wanted: Vec<bool>,
}

/// The flags that take an expression, as ctest spells them.
fn expressions(choice: &CTestChoice) -> Vec<(&'static str, &String)> {
    let lists = [
        ("-R", choice.tests_regex.as_slice()),
        ("-E", choice.exclude_regex.as_slice()),
        ("-L", &choice.label_regex),
        ("-LE", &choice.label_exclude),
    ];
    lists.into_iter().flat_map(|(flag, texts)| texts.iter().map(move |text| (flag, text))).collect()
}

/// ctest goes on after an expression that it cannot compile, and then chooses too little or too much.
pub fn check(choice: &CTestChoice) -> Result<()> {
    let of_fixtures = choice.fixture_flags.iter().map(|(flag, text)| (*flag, text));
    for (flag, text) in expressions(choice).into_iter().chain(of_fixtures).filter(|(_, text)| !text.is_empty()) {
        expression::compile(text).map_err(|cause| anyhow!("{flag} '{text}': {cause}"))?;
    }
    Ok(())
}

/// Whether the choice rests on names in files, which rlit reads itself.
pub fn is_by_name(choice: &CTestChoice) -> bool {
    choice.rerun_failed || choice.tests_from_file.is_some() || choice.exclude_from_file.is_some()
}

/// The flags that every version of ctest has for choosing entries, as its arguments.
pub fn filters(root: &Path, options: &CTestOptions) -> Result<Vec<OsString>> {
    let choice = &options.choice;
    let mut args = Vec::from_iter(expressions(choice).into_iter().flat_map(|(flag, text)| [flag.into(), text.into()]));
    if let Some(numbers) = &choice.numbers {
        let file = options.input(root, Path::new(numbers));
        let are_numbers = numbers.bytes().all(|byte| b"0123456789,.- ".contains(&byte));
        ensure!(file.is_file() || are_numbers, "-I {numbers}: expected START,END,STRIDE,NUMBER... or a file");
        args.extend(["-I".into(), if file.is_file() { file.into() } else { numbers.into() }]);
    }
    // Some versions want a word after it, and the others pass over that word.
    args.extend(["-U", "ON"].into_iter().filter(|_| choice.union).map(OsString::from));
    Ok(args)
}

pub fn fixture_flags(choice: &CTestChoice) -> Vec<OsString> {
    choice.fixture_flags.iter().flat_map(|(flag, text)| [flag.into(), text.into()]).collect()
}

/// The expression whose entries ctest forgets.
fn forgotten(choice: &CTestChoice) -> Option<&String> {
    let has_no_names = choice.tests_regex.as_ref().is_none_or(String::is_empty);
    choice.exclude_regex.as_ref().filter(|text| !text.is_empty() && has_no_names)
}

impl Choice {
    pub fn of(root: &Path, entries: &[Arc<Entry>], options: &CTestOptions) -> Result<Choice> {
        let flags = &options.choice;
        let forgotten = forgotten(flags).and_then(|text| expression::compile(text).ok());
        let is_kept = |entry: &Entry| forgotten.as_ref().is_none_or(|regex| !regex.is_match(entry.name.as_bytes()));
        let mut counter = 1..;
        let numbers = Vec::from_iter(entries.iter().map(|entry| if is_kept(entry) { counter.next() } else { None }));
        let mut choice = Choice { wanted: numbers.iter().map(Option::is_some).collect(), numbers };

        let filters = filters(root, options)?;
        if flags.rerun_failed {
            choice.keep_failures(root, entries);
        } else if is_by_name(flags) {
            if !filters.is_empty() {
                choice.wanted =
                    ask(root, entries, flags, |_| Ok([filters, NO_FIXTURES.map(Into::into).into()].concat()))?;
            }
            choice.keep_named(root, entries, options)?;
        } else if !filters.is_empty() {
            choice.wanted = ask(root, entries, flags, |_| Ok([filters, fixture_flags(flags)].concat()))?;
        }
        if is_by_name(flags) && entries.iter().any(|entry| !entry.properties.fixtures_required.is_empty()) {
            let args = |folder: &Path| Ok([choice.as_filters(flags, folder)?, fixture_flags(flags)].concat());
            choice.wanted = ask(root, entries, flags, args)?;
        }
        if flags.failover {
            let done = record::checkpoint(root);
            let is_left = Vec::from_iter(choice.numbers.iter().map(|it| it.is_some_and(|it| !done.contains(&it))));
            choice.keep(|position| is_left[position]);
        }
        Ok(choice)
    }

    fn keep(&mut self, keeps: impl Fn(usize) -> bool) {
        self.wanted.iter_mut().enumerate().for_each(|(position, is_wanted)| *is_wanted &= keeps(position));
    }

    /// `--tests-from-file` and `--exclude-from-file`.
    fn keep_named(&mut self, root: &Path, entries: &[Arc<Entry>], options: &CTestOptions) -> Result<()> {
        let choice = &options.choice;
        let files =
            [("--tests-from-file", &choice.tests_from_file), ("--exclude-from-file", &choice.exclude_from_file)];
        for ((flag, file), keeps_listed) in files.into_iter().zip([true, false]) {
            let Some(file) = file.as_ref().map(|file| options.input(root, file)) else { continue };
            let mut bytes = Vec::new();
            // It may be a pipe, as from a shell's `<(...)`.
            std::fs::File::open(&file)
                .and_then(|it| it.take(SIZE_LIMIT).read_to_end(&mut bytes))
                .with_context(|| format!("{flag}: cannot read {}", file.display()))?;
            let text = text::decode(&bytes);
            let names: HashSet<_> = text.split(['\n', '\r']).collect();
            self.keep(|position| names.contains(entries[position].name.as_str()) == keeps_listed);
        }
        Ok(())
    }

    /// `--rerun-failed`. ctest goes by the numbers in its log alone, and so misses a failure once entries have moved.
    /// Here the name decides, and the number only tells entries of one name apart.
    fn keep_failures(&mut self, root: &Path, entries: &[Arc<Entry>]) {
        let mut by_name: HashMap<&str, Vec<usize>> = HashMap::new();
        entries.iter().enumerate().for_each(|(position, entry)| {
            // The log has a name's later lines too, but they cannot be told from other text.
            by_name.entry(entry.name.lines().next().unwrap_or_default()).or_default().push(position)
        });
        let (failures, mut failed) = (record::last_failures(root), HashSet::<usize>::new());
        if failures.is_empty() {
            return diag::note("no failure is on record in the tree, so rlit runs every entry");
        }
        for (number, name) in &failures {
            let Some(named) = by_name.get(name.as_str()) else {
                return diag::note(format!("'{name}' failed but is not found, so rlit runs every entry"));
            };
            match named.iter().find(|&&position| self.numbers[position] == Some(*number)) {
                Some(position) => failed.extend([position]),
                None => failed.extend(named),
            }
        }
        self.keep(|position| failed.contains(&position));
    }

    /// Arguments with which ctest chooses the wanted entries. The numbers go into a file in `folder`, since they can be
    /// too many for a command line.
    pub fn as_filters(&self, flags: &CTestChoice, folder: &Path) -> Result<Vec<OsString>> {
        let wanted =
            self.numbers.iter().zip(&self.wanted).filter_map(|(number, &is_wanted)| number.filter(|_| is_wanted));
        let file = folder.join("numbers");
        std::fs::write(&file, format!("0,0,0,0{}\n", String::from_iter(wanted.map(|number| format!(",{number}")))))?;
        let excluded = forgotten(flags).into_iter().flat_map(|text| ["-E".into(), text.into()]);
        Ok(excluded.chain(["-I".into(), file.into()]).collect())
    }
}

/// Which entries ctest would run with the arguments that `args` gives. It gets a folder for any file that they name.
fn ask(
    root: &Path,
    entries: &[Arc<Entry>],
    flags: &CTestChoice,
    args: impl FnOnce(&Path) -> Result<Vec<OsString>>,
) -> Result<Vec<bool>> {
    let has_labels = !flags.label_regex.is_empty() || !flags.label_exclude.is_empty();
    let listed = listing::of_sketch(root, |folder, program| {
        sketch(folder, program, entries, has_labels)?;
        args(folder)
    })?;
    let mut chosen = vec![false; entries.len()];
    for test in listed {
        let position = test.command.last().and_then(|word| word.parse::<usize>().ok());
        *position.and_then(|it| chosen.get_mut(it)).context("ctest chose an entry that it had not listed")? = true;
    }
    Ok(chosen)
}

/// Writes a tree of the entries' names, fixtures and perhaps labels. Each runs `program` with its position.
fn sketch(folder: &Path, program: &Path, entries: &[Arc<Entry>], has_labels: bool) -> Result<()> {
    let mut text = format!("set(program {})\n", listing::quoted(&program.to_string_lossy()));
    let mut names = HashSet::new();
    for (position, entry) in entries.iter().enumerate() {
        let (name, own) = (listing::quoted(&entry.name), &entry.properties);
        let mut labels = property("LABELS", own.labels.iter().map(|label| &**label).filter(|_| has_labels));
        let mut commands = format!("add_test({name} \"${{program}}\" {position})\n");
        // Setting a property by name would set it on the earlier entries of that name too.
        if !names.insert(&entry.name) && !labels.is_empty() {
            let below = folder.join(position.to_string());
            std::fs::create_dir(&below)?;
            std::fs::write(below.join(TEST_FILE), format!("{commands}set_directory_properties(PROPERTIES{labels})\n"))?;
            (commands, labels) = (format!("subdirs({position})\n"), String::new());
        }
        let fixtures = [
            ("FIXTURES_SETUP", &own.fixtures_setup),
            ("FIXTURES_CLEANUP", &own.fixtures_cleanup),
            ("FIXTURES_REQUIRED", &own.fixtures_required),
        ];
        let fixtures = fixtures.map(|(name, fixtures)| property(name, fixtures.iter().map(String::as_str))).concat();
        let properties = labels + &fixtures + if own.disabled { " DISABLED ON" } else { "" };
        text.push_str(&commands);
        if !properties.is_empty() {
            text.push_str(&format!("set_tests_properties({name} PROPERTIES{properties})\n"));
        }
    }
    Ok(std::fs::write(folder.join(TEST_FILE), text)?)
}

/// The words that set a property to a list. There are none for an empty list.
fn property<'a>(name: &str, items: impl Iterator<Item = &'a str>) -> String {
    let list = Vec::from_iter(items.map(|item| item.replace(';', "\\;"))).join(";");
    if list.is_empty() { list } else { format!(" {name} {}", listing::quoted(&list)) }
}
