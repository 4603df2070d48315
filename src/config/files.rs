//! The names of config files, and which one wins in a folder.

use super::Options;
use anyhow::{Context, ensure};
use std::path::{Path, PathBuf};

/// The most that a config file, or one of its strings once expanded, may hold.
pub const SIZE_LIMIT: usize = 16 << 20;

/// What follows the prefix, in order of preference.
const SUITE: [&str; 6] = [".site.cfg.toml", ".cfg.toml", ".site.cfg.py", ".site.cfg", ".cfg.py", ".cfg"];
const LOCAL: [&str; 3] = [".local.cfg.toml", ".local.cfg.py", ".local.cfg"];

/// The config file names under one `--config-prefix`.
pub struct Names {
    prefix: String,
    /// TOML files do not count.
    pub python_only: bool,
}

/// The best config files seen so far in a folder's listing.
#[derive(Clone, Copy, Default)]
pub struct Present {
    suite: Option<usize>,
    local: Option<usize>,
}

impl Names {
    pub fn new(options: &Options) -> Names {
        let prefix = options.prefix.as_deref().filter(|text| !text.is_empty());
        Names { prefix: prefix.unwrap_or("lit").to_owned(), python_only: false }
    }

    /// `lit.cfg.toml`.
    pub fn main_toml(&self) -> String {
        format!("{}{}", self.prefix, SUITE[1])
    }

    /// Takes note of one name in a listing, so that a folder that is listed anyway needs no further look-up.
    pub fn notice(&self, file_name: &str, present: &mut Present) {
        let Some(ending) = file_name.strip_prefix(&self.prefix).filter(|ending| self.counts(ending)) else {
            return;
        };
        let best = |endings: &[&str], so_far: Option<usize>| {
            let rank = endings.iter().position(|known| *known == ending);
            rank.into_iter().chain(so_far).min()
        };
        present.suite = best(&SUITE, present.suite);
        present.local = best(&LOCAL, present.local);
    }

    pub fn listed_suite_file(&self, folder: &Path, present: Present) -> Option<PathBuf> {
        present.suite.map(|rank| self.path(folder, SUITE[rank]))
    }

    pub fn listed_local_file(&self, folder: &Path, present: Present) -> Option<PathBuf> {
        present.local.map(|rank| self.path(folder, LOCAL[rank]))
    }

    pub fn suite_file(&self, folder: &Path) -> Option<PathBuf> {
        self.first(folder, &SUITE)
    }

    pub fn local_file(&self, folder: &Path) -> Option<PathBuf> {
        self.first(folder, &LOCAL)
    }

    fn first(&self, folder: &Path, endings: &[&str]) -> Option<PathBuf> {
        let mut paths = endings.iter().filter(|ending| self.counts(ending)).map(|ending| self.path(folder, ending));
        paths.find(|path| path.symlink_metadata().is_ok())
    }

    fn counts(&self, ending: &str) -> bool {
        !(self.python_only && ending.ends_with(".toml"))
    }

    fn path(&self, folder: &Path, ending: &str) -> PathBuf {
        folder.join(format!("{}{ending}", self.prefix))
    }
}

pub fn is_toml(file: &Path) -> bool {
    file.extension().is_some_and(|ending| ending == "toml")
}

/// Refuses a config that is too large, or that reading would wait on for ever.
pub fn check(file: &Path) -> anyhow::Result<()> {
    let name = file.display();
    let metadata = file.metadata().with_context(|| name.to_string())?;
    ensure!(metadata.is_file(), "{name}: a config must be a regular file");
    ensure!(metadata.len() <= SIZE_LIMIT as u64, "{name}: the file is over the config size limit of 16 MiB");
    Ok(())
}
