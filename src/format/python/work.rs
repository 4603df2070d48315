//! What planning leaves for the execution of one test.

use crate::config::python::PythonTest;
use crate::format::skipping::SkippingLines;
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
