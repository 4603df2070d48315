//! Feature names that nothing defines and that are one slip away from a known one.

use super::features::{self, EXCLUSIVE, NO_DEVICE};
use crate::config::Config;
use parking_lot::Mutex;
use rlit_base::diag::{self, Level, Location};
use rlit_script::{Quantity, Script};
use std::collections::HashSet;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

pub struct Misspelling {
    pub line: Option<u32>,
    written: String,
    meant: String,
}

impl fmt::Display for Misspelling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "nothing defines the feature '{}'; did you mean '{}'?", self.written, self.meant)
    }
}

impl Misspelling {
    pub fn all(config: &Config, script: &Script) -> Vec<Misspelling> {
        Misspelling::among(config, script, |_| true)
    }

    fn among(config: &Config, script: &Script, mut wanted: impl FnMut(&str) -> bool) -> Vec<Misspelling> {
        let atoms = script.conditions().flat_map(|item| item.expr.atoms().into_iter().map(|atom| (item.line, atom)));
        let check = |(line, atom): (_, &rlit_script::Atom)| {
            let written = atom.name().filter(|name| !config.features.contains(*name) && wanted(name))?;
            Some(Misspelling { line, written: written.to_owned(), meant: correction(written, config)? })
        };
        atoms.filter_map(check).collect()
    }
}

fn correction(name: &str, config: &Config) -> Option<String> {
    let declared = config.features.iter().chain(&config.absent_features).chain(config.probes.keys());
    let of_targets = features::target_words(config).filter(|_| !config.backends.is_empty());
    let known: Vec<&str> =
        declared.map(String::as_str).chain(of_targets).chain([NO_DEVICE, EXCLUSIVE, "true"]).collect();
    if known.contains(&name) {
        return None;
    }
    let plain = name.to_lowercase().replace('_', "-");
    let stem = plain.split('=').next().unwrap_or_default();
    if let Some(quantity) = rlit_base::text::nearest(stem, Quantity::ALL.map(Quantity::name), 1) {
        return Some(format!("{quantity}>=N"));
    }
    // Names that differ in a number (`sm_80`, `sm_90`) or are very short (`hip`, `hsa`) are usually both meant.
    let letters = |name: &str| name.replace(|c: char| c.is_ascii_digit(), "");
    let candidates = known.into_iter().filter(|known| letters(known) != letters(name));
    let slips = usize::from(name.len() > 3);
    let same = candidates.clone().find(|known| known.to_lowercase().replace('_', "-") == plain);
    same.or_else(|| rlit_base::text::nearest(name, candidates, slips)).map(str::to_owned)
}

/// Warns of each slip once in a run.
#[derive(Default)]
pub struct Checker {
    /// Names already looked at, by the address of the config that they were looked up in.
    names: Mutex<HashSet<(usize, String)>>,
    places: Mutex<HashSet<(PathBuf, u32)>>,
}

impl Checker {
    pub fn warn(&self, config: &Arc<Config>, file: impl Fn() -> PathBuf, script: &Script) {
        let address = Arc::as_ptr(config) as usize;
        let is_new = |name: &str| self.names.lock().insert((address, name.to_owned()));
        for slip in Misspelling::among(config, script, is_new) {
            let at = slip.line.map(|line| Location { file: file(), line });
            diag::emit(Level::Warning, at.as_ref(), slip);
        }
        for miss in &script.near_misses {
            if self.places.lock().insert((file(), miss.line)) {
                diag::emit(Level::Warning, Some(&Location { file: file(), line: miss.line }), miss);
            }
        }
    }
}
