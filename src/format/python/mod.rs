//! Tests that the suite's own Python format runs, in a worker process.
//!
//! The format reads the test and prepares its commands. The worker then hands those to rlit's shell (`script`), so
//! that the lease can begin at the first device command. `execute` serves the worker, and `plan` decides beforehand
//! what rlit can decide without the format.

mod evidence;
mod execute;
mod plan;
mod protocol;
mod script;
mod work;
mod worker;

use super::{Format, Instance};
use crate::config::python::PythonTest;
use crate::plan::Planner;
use std::sync::Arc;

pub struct PythonFormat(Arc<PythonTest>);

impl PythonFormat {
    pub fn new(test: PythonTest) -> PythonFormat {
        PythonFormat(Arc::new(test))
    }
}

impl Format for PythonFormat {
    fn has_directives(&self) -> bool {
        self.0.has_directives
    }

    fn plan(&self, instance: &mut Instance, planner: &Planner) -> anyhow::Result<()> {
        plan::plan(&self.0, instance, planner)
    }
}
