//! The devices of each runtime, probed once and on first need. A card keeps one identity through all runtimes.

use super::card::{Card, Failure, Report};
use super::child;
use super::emulator::Emulator;
use super::pin::{Lookup, VISIBILITY_VARIABLES, Variables};
use super::runtime::{self, Runtime, Search, Source};
use super::view::{Device, Found};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

/// The ids of the cards that a program sees. `None` if its runtime gave no answer.
type Seen = Option<Arc<[Arc<str>]>>;

#[derive(Default)]
pub struct Inventory {
    found: Mutex<HashMap<Source, Arc<OnceLock<Found>>>>,
    seen: Mutex<HashMap<Source, Arc<OnceLock<Seen>>>>,
    unreachable: Mutex<indexmap::IndexSet<String>>,
}

impl Inventory {
    /// Probes on first use. A runtime that is installed but fails gets one warning, unless it is under an emulator:
    /// there any lack of devices is a fault, for the caller to report.
    pub fn devices(&self, source: &Source) -> Found {
        let (seen, real) = (self.as_probed(source), || self.as_probed(&Source { emulator: None, ..source.clone() }));
        match &source.emulator {
            Some(emulator) => own_devices(emulator, seen, real),
            None => seen,
        }
    }

    fn as_probed(&self, source: &Source) -> Found {
        let cell = Arc::clone(self.found.lock().entry(source.clone()).or_default());
        let found = cell.get_or_init(|| match self.search(source) {
            Ok(devices) => Ok(devices.into_iter().map(Arc::new).collect()),
            Err(failure) if source.emulator.is_some() => Err(failure.text().into()),
            Err(Failure::Absent(why)) => Err(why),
            Err(Failure::Broken(why) | Failure::Resetting(why)) => {
                rlit_base::diag::warn(format!("{why}; going on with no such device"));
                Err(why)
            }
        });
        found.clone()
    }

    fn search(&self, source: &Source) -> Result<Vec<Device>, Failure> {
        let search = Search {
            source,
            inventory: &|source| self.as_probed(source),
            note_unreachable: &|why| _ = self.unreachable.lock().insert(why),
        };
        runtime::of(source.runtime).devices(&search).or_else(|failure| {
            if source.fallback.is_empty() || source.emulator.is_some() {
                return Err(failure);
            }
            let settings = [&source.settings[..], &source.fallback].concat();
            self.search(&Source { settings, fallback: Vec::new(), ..source.clone() }).map_err(|_| failure)
        })
    }

    /// Asks the runtime of `device` which cards a program with these variables would see.
    pub fn cards_seen(&self, device: &Device, variables: Lookup) -> Seen {
        let origin = device.access.origin.as_ref().filter(|it| matches!(it.runtime, Runtime::Hip | Runtime::Cuda))?;
        let setting = |name: &str| Some((name.to_owned(), variables(name)?));
        let settings = VISIBILITY_VARIABLES.into_iter().filter_map(setting).chain(origin.settings.clone()).collect();
        // Under an emulator the cards have ids that a probe does not give.
        let source = Some(Source::of_origin(origin, settings)).filter(|source| source.emulator.is_none())?;
        let cell = Arc::clone(self.seen.lock().entry(source.clone()).or_default());
        let probe = || match child::probe(
            source.runtime,
            source.path.as_deref(),
            None,
            &source.settings,
            &VISIBILITY_VARIABLES,
        ) {
            Ok(Report { cards, .. }) => {
                let id = |card: &Card| Device::new(source.runtime, card, &cards, card.ordinal).card;
                // A card with neither of these cannot be recognised under other variables.
                let is_known = |card: &Card| card.id.is_some() || card.uuid.is_some();
                cards.iter().map(|card| is_known(card).then(|| id(card))).collect()
            }
            Err(Failure::Absent(_)) => Some(Arc::default()),
            Err(_) => None,
        };
        cell.get_or_init(probe).clone()
    }

    /// For each card that the kernel has and that the runtimes probed so far cannot reach, the reason.
    pub fn unreachable(&self) -> Vec<String> {
        self.unreachable.lock().iter().cloned().collect()
    }

    /// The variables under which `device` runs code that was built with an arch feature such as `xnack+`.
    /// The error says why it cannot.
    pub fn enable(&self, device: &Device, feature: &str) -> Result<Variables, String> {
        let Some(origin) = &device.access.origin else {
            return Ok(Vec::new());
        };
        let settings = runtime::of(origin.runtime).settings_for(feature);
        let has_feature =
            |device: &Device| device.probed().is_some_and(|card| card.arch_features.iter().any(|it| it == feature));
        // A driver can refuse a mode without a word, so the runtime is asked what it really gives.
        let has_it_with_settings = || {
            let source = Source::of_origin(origin, [&origin.settings[..], &settings].concat());
            self.devices(&source).iter().flatten().any(|other| other.card == device.card && has_feature(other))
        };
        if has_feature(device) || (!settings.is_empty() && has_it_with_settings()) {
            return Ok(settings);
        }
        let target_id = [std::slice::from_ref(&device.arch), &origin.card.arch_features].concat().join(":");
        let tried = settings.iter().map(|(name, value)| format!(", even with {name}={value}"));
        Err(format!("{} is {target_id} and cannot run {feature} code{}", device.label, String::from_iter(tried)))
    }
}

/// Of the devices `seen` under the emulator, those that are not among the `real` ones, under names of their own.
///
/// A command that emulates nothing would otherwise pass a real card off as emulated, and use it with no lease.
fn own_devices(emulator: &Emulator, seen: Found, real: impl FnOnce() -> Found) -> Found {
    let fault = |why: &str| format!("under the emulator `{}`, {why}", emulator.words.join(" "));
    let seen = seen.map_err(|why| fault(&why))?;
    let real = real().unwrap_or_default();
    let is_real = |device: &Device| {
        real.iter().any(|it| (&it.card, &it.name, &it.arch) == (&device.card, &device.name, &device.arch))
    };
    let own = Vec::from_iter(seen.iter().filter(|device| !is_real(device)).map(|device| as_emulated(emulator, device)));
    match seen.first().filter(|_| own.is_empty()) {
        Some(it) => Err(fault(&format!("there are only the machine's own devices, such as {}", it.name))),
        None => Ok(own),
    }
}

/// Emulators make up UUIDs and addresses, so a card's id also tells which command it comes from.
fn as_emulated(emulator: &Emulator, device: &Device) -> Arc<Device> {
    let command = blake3::hash(emulator.words.join("\0").as_bytes()).to_hex();
    Arc::new(Device {
        label: Emulator::label(&format!("{}:{}", emulator.backend, device.index)).into(),
        card: format!("emulated-{}-{}", &command[..8], device.card).into(),
        emulated: true,
        ..device.clone()
    })
}
