//! `-N`, `--show-only`, `--print-labels` and `--list-presets`. Scripts parse these lists, so ctest itself prints them.

use super::choice::{self, Choice};
use super::listing::{self, TEST_FILE};
use crate::config;
use anyhow::{Context, Result, ensure};
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

/// What ctest is to print.
pub struct Question {
    /// ctest's arguments, but for those that name the tree and choose entries.
    pub args: Vec<OsString>,
    /// It is about the presets of the current folder, and not about a tree.
    pub is_of_presets: bool,
}

/// Has ctest answer for the tree at `root`, on rlit's own standard output. `choose` lists the tree, so it is called only
/// for the flags that rlit applies itself.
pub fn answer(
    root: &Path,
    question: &Question,
    options: &config::Options,
    choose: impl FnOnce() -> Result<Choice>,
) -> Result<()> {
    let (flags, program) = (&options.ctest, listing::find_ctest(root)?);
    let mut command = Command::new(&program);
    let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
    if !question.is_of_presets {
        choice::check(&flags.choice)?;
        // Some versions of ctest remark on `--test-dir`, so it is given where the user gave it.
        match flags.test_dir.as_ref().filter(|folder| !flags.is_dir_of_preset && config::real_path(folder) == root) {
            Some(folder) => command.arg("--test-dir").arg(folder),
            None => command.current_dir(root),
        };
        command.args(flags.build_config.iter().flat_map(|config| ["-C", config]));
        command.envs(flags.variables.iter().cloned()).envs(options.hiding(&[]));
        if choice::is_by_name(&flags.choice) && root.join(TEST_FILE).is_file() {
            command.args(choose()?.as_filters(&flags.choice, scratch.path())?);
            command.args(choice::NO_FIXTURES);
        } else {
            command.args(choice::filters(root, flags)?).args(choice::fixture_flags(&flags.choice));
        }
    }
    let status = command.args(&question.args).status().with_context(|| format!("cannot run {}", program.display()))?;
    // A reader that left, such as `head`, has all that it wants.
    let lost_reader = cfg!(unix) && rlit_os::signal_name(-rlit_os::status_number(status)) == "SIGPIPE";
    ensure!(status.success() || lost_reader, "{} could not print the list", program.display());
    Ok(())
}

/// What the ctest of `tree` prints for `--list-presets`. The error has its complaints about the files.
pub fn usable_presets(tree: &Path, file: Option<&Path>) -> Result<String> {
    let program = listing::find_ctest(&config::real_path(tree))?;
    let mut command = Command::new(&program);
    command.arg("--list-presets").args(file.into_iter().flat_map(|file| [Path::new("--presets-file"), file]));
    let output = command.output().with_context(|| format!("cannot run {}", program.display()))?;
    let [said, complaints] = [output.stdout, output.stderr].map(|bytes| rlit_base::text::from_bytes(&bytes));
    ensure!(output.status.success(), "{} cannot read the presets:\n{}", program.display(), complaints.trim_end());
    Ok(said)
}
