//! Stands in for `parent/` where a start-up cannot be observed.

use crate::key::Key;
use crate::{Refusal, never};
use rlit_os::{Launch, Placement};
use std::path::Path;
use std::time::Duration;

pub const IS_SUPPORTED: bool = false;

pub struct Parent {
    pub start_cost: Duration,
    pub memory: u64,
}

impl Parent {
    pub fn start(_program: &Path, _key: &Key, _compares: bool) -> Result<Parent, Refusal> {
        never("warm tools need Linux on x86-64")
    }

    pub fn is_busy(&self) -> bool {
        false
    }

    pub fn is_current(&self, _cwd: Option<&Path>) -> bool {
        false
    }

    pub fn fork(&self, _launch: &Launch<'_>, _placement: Placement) -> Option<u32> {
        None
    }

    pub fn end(&self) {}
}
