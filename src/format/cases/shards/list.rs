//! Cuts GoogleTest programs into shards with lit's names.

use crate::config::{self, TestPrograms};
use crate::executable::Framework;
use crate::format::cases::find::{self, ProgramFile, UNLISTED};
use crate::format::cases::googletest::FILTER_VARIABLE;
use crate::format::{Place, cases};
use rayon::prelude::*;
use rlit_base::diag;
use rlit_os as os;
use std::path::Path;
use std::sync::Arc;

/// One GoogleTest executable.
pub struct Program {
    pub file: ProgramFile,
    /// What the names of its cases start with, up to and including the last `/`.
    pub case_prefix: String,
    pub shuffle: bool,
}

/// A part of one program's cases, run as one process.
#[derive(Clone)]
pub struct Shard {
    pub program: Arc<Program>,
    pub part: Part,
}

#[derive(Clone)]
pub enum Part {
    /// Every `count`th case, from `index` on.
    Every {
        index: usize,
        count: usize,
    },
    Whole,
    /// The program could not list its cases, for this reason. The test fails.
    Unlisted(String),
}

impl Shard {
    /// Its path in the suite.
    pub fn path(&self) -> String {
        let name = &self.program.file.name;
        match &self.part {
            Part::Every { index, count } => format!("{name}/{index}/{count}"),
            Part::Whole => name.clone(),
            Part::Unlisted(_) => format!("{name}/{UNLISTED}"),
        }
    }
}

/// The shards of the programs in a folder, or of the one program that was named.
pub fn shards(place: &Place<'_>, settings: &TestPrograms) -> Vec<Shard> {
    let is_sharded = place.options.gtest_sharding;
    let on_repeat = |path: &Path| {
        diag::warn(format_args!("Skip adding '{}' since it has been added to the test pool", path.display()));
    };
    let files = find::programs(place, settings, on_repeat);
    warn_of_idle_filter(&files, place);
    let shards_of = |file: ProgramFile| {
        let parts = parts(&file, place);
        // Without sharding, lit leaves the program out of its cases' names.
        let case_prefix = find::with_slash(if is_sharded { &file.name } else { place.path });
        let program = Arc::new(Program { file, case_prefix, shuffle: place.options.order == config::Order::Random });
        parts.into_iter().map(move |part| Shard { program: program.clone(), part })
    };
    files.into_par_iter().flat_map_iter(shards_of).collect()
}

fn parts(file: &ProgramFile, place: &Place<'_>) -> Vec<Part> {
    let (config, is_sharded) = (&*place.folder.config, place.options.gtest_sharding);
    let flag = "--gtest_list_tests";
    let command = file.listing_command(place).with([flag, "--gtest_filter=-*DISABLED_*"]);
    let listing = match command.list(flag, find::time_to_list(config), |captured| captured.status == 0) {
        Ok(listing) => listing,
        Err(cause) => {
            let message = format!("unable to discover google-tests in '{}': {cause}", file.path.display());
            diag::warn(&message);
            return vec![Part::Unlisted(message)];
        }
    };
    // The number of shards is part of their names, so this counts as lit does: every indented line.
    let cases = listing.split(|&byte| byte == b'\n').filter(|line| line.starts_with(b"  ")).count();
    if cases == 0 {
        diag::warn(format_args!("'{}' lists no cases", file.path.display()));
    }
    let count = find::shard_count(cases, os::usable_cores());
    if is_sharded { (0..count).map(|index| Part::Every { index, count }).collect() } else { vec![Part::Whole] }
}

/// Shards that a misspelt filter leaves empty would all pass.
fn warn_of_idle_filter(files: &[ProgramFile], place: &Place<'_>) {
    let config = &*place.folder.config;
    let Some(filter) = config.env.get(std::ffi::OsStr::new(FILTER_VARIABLE)) else { return };
    let is_idle = |file: &ProgramFile| {
        let listed =
            cases::Program::list(Framework::GoogleTest, &file.listing_command(place), &[], find::time_to_list(config));
        listed.is_ok_and(|program| program.ids().next().is_none())
    };
    if !files.is_empty() && files.iter().all(is_idle) {
        find::warn_of_idle_filter(filter, files);
    }
}
