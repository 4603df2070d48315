//! Which of a test's lines build and which run, for `--mode` and for machines with no device.

use crate::format::Part;
use crate::plan::Mode;
use crate::script::Line;

/// For each line, whether a job of this part runs it.
///
/// Building is every line before the first `%{run}`, and each later one that only compiles.
/// A line that only sets up the shell belongs to both halves.
pub fn lines_in(part: Part, mode: Mode, lines: &[Line]) -> Vec<bool> {
    let first_run = lines.iter().position(Line::runs).unwrap_or(lines.len());
    let last_build = lines.iter().rposition(|line| line.compiles() && !line.runs()).unwrap_or(0);
    let is_in = |(position, line): (usize, &Line)| {
        let builds = position < first_run || (line.compiles() && !line.runs());
        match (part, mode) {
            (Part::Whole, _) => true,
            (Part::Build, Mode::BuildOnly) => builds || (position < last_build && line.only_sets_up()),
            (Part::Build, _) => position < first_run,
            (Part::Run, _) => !builds || line.only_sets_up(),
        }
    };
    lines.iter().enumerate().map(is_in).collect()
}
