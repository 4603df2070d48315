//! The builtin `rm`.
//!
//! lit's removes some things that every other `rm` refuses. A suite that was written for lit may count on that, so it
//! keeps lit's behaviour. A TOML suite never loses a file that the system's `rm` would have left.

use super::{complain, file_operands};
use crate::call::Call;
use crate::log::Entry;
use crate::{Abort, Shell, paths};
use rlit_base::dialect::Dialect;
use std::fs;
use std::path::{Path, PathBuf, is_separator};

pub fn rm(shell: &mut Shell, call: &Call<'_>, entry: &mut Entry<'_>) -> Result<(), Abort> {
    let (args, dialect) = (shell.arguments(call), shell.options.dialect);
    let parsed = file_operands(call, &args, "frR")?;
    let is_recursive = parsed.has('r') || parsed.has('R');
    for operand in &parsed.operands {
        // lit works out a relative path by its text, so that `file/`, `missing/../file` and `.` all name something.
        let is_lenient = dialect != Dialect::Toml && operand.is_relative();
        let as_written = shell.options.cwd.join(operand);
        let path = to_remove(operand, &shell.options.cwd);
        let is_missing = !is_lenient && !as_written.is_symlink() && !as_written.exists();
        if parsed.has('f') && (is_missing || !path.exists()) {
            if path.symlink_metadata().is_err() {
                // This changes nothing, but tells `--cache` that the test starts without the file.
                let _ = fs::remove_file(&path);
            }
            continue;
        }
        if let Some(error) = is_missing.then(|| as_written.metadata().err()).flatten() {
            complain(call, entry, &as_written, &error)?;
            continue;
        }
        if (!is_lenient && ends_in_dots(operand)) || (path.has_root() && path.parent().is_none()) {
            entry.fail(&format!("Error: refusing to remove '{}'\n", operand.display()));
            continue;
        }
        // Older versions of lit take a link to a folder for a folder, which they then cannot remove.
        let refuses_link = !dialect.since(22) && (!is_recursive || (operand.is_absolute() && !parsed.has('f')));
        if refuses_link && path.is_symlink() && path.is_dir() {
            entry.fail(&format!("Error: {} is a link to a directory\n", path.display()));
            continue;
        }
        let is_folder = path.symlink_metadata().is_ok_and(|found| found.is_dir());
        if is_folder && !is_recursive {
            entry.fail(&format!("Error: {} is a directory\n", path.display()));
            // lit removes the folder all the same.
            if dialect == Dialect::Toml {
                continue;
            }
        }
        let removed = if is_folder { fs::remove_dir_all(&path) } else { fs::remove_file(&path) };
        if let Err(error) = removed {
            complain(call, entry, &path, &error)?;
        }
    }
    Ok(())
}

/// Whether the last part of the path is `.` or `..`. `Path`'s own methods overlook a `.` there.
fn ends_in_dots(operand: &Path) -> bool {
    matches!(operand.to_string_lossy().trim_end_matches(is_separator).rsplit(is_separator).next(), Some("." | ".."))
}

/// Unlike in lit, a link is never taken for its target, nor an empty word for the current folder.
fn to_remove(operand: &Path, cwd: &Path) -> PathBuf {
    match (operand.parent(), operand.file_name()) {
        _ if operand.as_os_str().is_empty() => PathBuf::new(),
        (Some(folder), Some(name)) => paths::operand(folder, cwd).join(name),
        _ => paths::operand(operand, cwd),
    }
}
