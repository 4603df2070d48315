//! A command under which a runtime has devices that the machine lacks.

use super::pin::VISIBILITY_VARIABLES;
use rlit_os::Env;
use std::ffi::OsStr;

/// Set for a probe that runs under an emulator.
pub(super) const PROBE_MARKER: &str = "RLIT_EMULATED_PROBE";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Emulator {
    /// The backend that names it, and so the first part of its devices' labels.
    pub backend: String,
    /// The words that go before a program. Never empty.
    pub words: Vec<String>,
    /// The environment of the backend's tests.
    pub env: Env,
}

impl Emulator {
    /// The label of an emulated device or target, given the one that a real one would have.
    pub fn label(real: &str) -> String {
        format!("{real}-emulated")
    }

    /// The environment of a probe. It is the tests', or the emulator could show the probe one machine and them another.
    /// Only rlit's own settings are added, and the user's lists of cards, from which pins are worked out.
    pub(super) fn probe_env(&self) -> Env {
        let is_rlits = |name: &OsStr| {
            name.to_str().is_some_and(|name| name.starts_with("RLIT_") || VISIBILITY_VARIABLES.contains(&name))
        };
        let mut env = self.env.clone();
        env.retain(|name, _| !VISIBILITY_VARIABLES.iter().any(|list| name == list));
        env.extend(rlit_os::own_variables().filter(|(name, _)| is_rlits(name)));
        env.insert(PROBE_MARKER.into(), "1".into());
        env
    }
}
