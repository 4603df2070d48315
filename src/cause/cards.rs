//! Gives each card of the recorded run a card of this machine, so that tests that shared one do so again.

use crate::plan::DeviceNeed;
use crate::report::DeviceInfo;
use indexmap::IndexMap;
use rlit_device::Device;
use rlit_verdict::LeaseRecord;
use std::sync::Arc;

pub struct CardMap<'a> {
    recorded: &'a [DeviceInfo],
    /// This machine's device for each recorded label.
    chosen: IndexMap<Arc<str>, Arc<Device>>,
}

impl<'a> CardMap<'a> {
    pub fn new(recorded: &'a [DeviceInfo]) -> CardMap<'a> {
        CardMap { recorded, chosen: IndexMap::new() }
    }

    fn info(&self, label: &str) -> Option<&'a DeviceInfo> {
        self.recorded.iter().find(|info| *info.label == *label)
    }

    /// Chooses cards for those of `lease` that have none yet: of the same kind first, then one that is still free.
    pub fn add(&mut self, lease: &LeaseRecord, need: &DeviceNeed) {
        for label in &lease.devices {
            if self.chosen.contains_key(label) {
                continue;
            }
            let info = self.info(label);
            let shortcomings = |device: &&Arc<Device>| {
                let kind = info.map(|info| (info.arch != device.arch, info.name != device.name));
                (kind, self.chosen.values().any(|taken| taken.label == device.label), device.label != *label)
            };
            if let Some(device) = need.pool.iter().min_by_key(shortcomings) {
                self.chosen.insert(label.clone(), device.clone());
            }
        }
    }

    /// Leaves `need` only the cards that stand for those of `lease`, if they suit it.
    pub fn pin(&self, lease: &LeaseRecord, need: &mut DeviceNeed) {
        let is_chosen = |device: &&Arc<Device>| {
            lease.devices.iter().filter_map(|label| self.chosen.get(label)).any(|chosen| chosen.card == device.card)
        };
        let pool: Arc<[_]> = need.pool.iter().filter(is_chosen).cloned().collect();
        if pool.len() >= need.count.max(1) as usize {
            need.pool = pool;
        }
    }

    /// What is not as it was.
    pub fn differences(&self) -> Vec<String> {
        let kind = |name: &str, arch: &str, total: Option<rlit_base::units::Bytes>| {
            format!("{name} ({arch}{})", total.map(|total| format!(", {total}")).unwrap_or_default())
        };
        let mut differences = Vec::new();
        for (place, (label, device)) in self.chosen.iter().enumerate() {
            let here = kind(&device.name, &device.arch, device.total);
            let then = self.info(label).map(|info| kind(&info.name, &info.arch, info.total));
            if let Some(then) = then.filter(|then| *then != here) {
                differences.push(format!("{label} was {then}; its tests run on {}, which is {here}", device.label));
            }
            if let Some((other, _)) = self.chosen.iter().take(place).find(|(_, it)| it.label == device.label) {
                differences
                    .push(format!("{other} and {label} were two cards; the tests of both run on {}", device.label));
            }
        }
        differences
    }
}
