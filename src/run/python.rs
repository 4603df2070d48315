//! Runs one test in a Python worker, through the suite's own format.

use super::execute::Whole;
use crate::discover::PythonTest;
use crate::outcome::Attempt;

/// The verdict is the format's, with the XFAIL lines that it read already applied.
pub fn run(test: &PythonTest, whole: &Whole<'_>) -> Attempt {
    todo!()
}
