//! A command under which a runtime has devices that the machine lacks.

use super::pin::VISIBILITY_VARIABLES;
use super::view::{Device, Found};
use rlit_os::Env;
use std::ffi::OsStr;
use std::sync::Arc;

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
        env.extend(std::env::vars_os().filter(|(name, _)| is_rlits(name)));
        env.insert(PROBE_MARKER.into(), "1".into());
        env
    }

    /// Of the devices `seen` under the emulator, those that are not among the `real` ones, under names of their own.
    ///
    /// A command that emulates nothing would otherwise pass a real card off as emulated, and use it with no lease.
    pub(super) fn own_devices(&self, seen: Found, real: impl FnOnce() -> Found) -> Found {
        let fault = |why: &str| format!("under the emulator `{}`, {why}", self.words.join(" "));
        let seen = seen.map_err(|why| fault(&why))?;
        let real = real().unwrap_or_default();
        let is_real = |device: &Device| {
            real.iter().any(|it| (&it.card, &it.name, &it.arch) == (&device.card, &device.name, &device.arch))
        };
        let own = Vec::from_iter(seen.iter().filter(|device| !is_real(device)).map(|device| self.adopt(device)));
        match seen.first().filter(|_| own.is_empty()) {
            Some(it) => Err(fault(&format!("there are only the machine's own devices, such as {}", it.name))),
            None => Ok(own),
        }
    }

    /// Emulators make up UUIDs and addresses, so a card's id also tells which command it comes from.
    fn adopt(&self, device: &Device) -> Arc<Device> {
        let command = blake3::hash(self.words.join("\0").as_bytes()).to_hex();
        Arc::new(Device {
            label: Emulator::label(&format!("{}:{}", self.backend, device.index)).into(),
            card: format!("emulated-{}-{}", &command[..8], device.card).into(),
            emulated: true,
            ..device.clone()
        })
    }
}
