//! What planning leaves for the execution of one test.

use crate::config::python::PythonTest;
use serde::Serialize;
use std::sync::Arc;

pub struct PlannedTest {
    pub test: Arc<PythonTest>,
    pub for_format: FormatConditions,
    pub may_skip: SkippingLines,
    /// A device test in the format's build-only stage. It has no lease, so its programs must see no card.
    pub hides_cards: bool,
}

/// The conditions of rules that name features which only the format may know, such as those of one SYCL device.
#[derive(Default, Serialize)]
pub struct FormatConditions {
    pub requires: Vec<String>,
    pub unsupported: Vec<String>,
    pub xfail: Vec<String>,
}

/// The RUN lines whose programs can skip the test with exit status 77.
pub enum SkippingLines {
    /// By their numbers in the test's file.
    These(Vec<u32>),
    All,
}

impl SkippingLines {
    /// `line` is `None` for a command whose format has not said where it came from.
    pub fn contain(&self, line: Option<u32>) -> bool {
        match self {
            SkippingLines::These(lines) => line.map_or(!lines.is_empty(), |line| lines.contains(&line)),
            SkippingLines::All => true,
        }
    }
}
