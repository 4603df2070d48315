//! Which targets this machine has for a backend, under the command line's selection.

use super::arch::processor;
use super::target::{Setup, Target};
use super::{Selection, Spec};
use crate::device::{self, Device, Filter, Found, HOST_ARCH, Inventory, Runtime};
use crate::os::Env;
use crate::text::nearest;
use anyhow::bail;
use indexmap::{IndexMap, IndexSet};
use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::sync::{Arc, Mutex, OnceLock};

type Targets = Vec<Arc<Target>>;

/// A backend, and the `PATH` that its compiler is found on.
type Key = (Spec, Option<OsString>);

/// This machine under a selection. Each runtime is probed once, on first need, from any thread.
pub struct Machine {
    pub(super) selection: Selection,
    inventory: Inventory,
    targets: Mutex<HashMap<Key, Arc<OnceLock<Targets>>>>,
    implied: OnceLock<Targets>,
    /// The runtime of each backend that the suites declare.
    runtimes: OnceLock<HashMap<String, Runtime>>,
}

/// `work` on every item, each on a thread of its own: probes mostly wait.
pub(super) fn all_at_once<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let work = &work;
    std::thread::scope(|scope| {
        let start = |item| std::thread::Builder::new().spawn_scoped(scope, move || work(item)).ok();
        let threads: Vec<_> = items.iter().map(start).collect();
        let finish = |(thread, item): (Option<std::thread::ScopedJoinHandle<R>>, _)| {
            thread.and_then(|thread| thread.join().ok()).unwrap_or_else(|| work(item))
        };
        threads.into_iter().zip(items).map(finish).collect()
    })
}

pub(super) fn builtins() -> [Spec; 6] {
    Runtime::ALL.map(Spec::builtin)
}

/// Groups like devices, and names each group by its arch and as little more as tells it from the others.
fn pools(devices: &[Arc<Device>]) -> Vec<(String, Vec<Arc<Device>>)> {
    let mut groups: IndexMap<_, Vec<Arc<Device>>> = IndexMap::new();
    for device in devices {
        // With no size to go by, the name must tell unlike devices apart.
        let name = device.total.is_none().then_some(&device.name);
        let key = (&device.arch, device.kind.name(), device.total, device.warp_size, name);
        groups.entry(key).or_default().push(device.clone());
    }
    let marks: [fn(&Device) -> String; 4] = [
        |_| String::new(),
        |device| format!("-{}", device.kind.name()),
        |device| format!("-{}", device.total.unwrap_or_default()).replace(' ', ""),
        |device| format!("-{}", device.index),
    ];
    let name = |first: &Device| {
        let rivals: Vec<_> = groups.values().map(|pool| &pool[0]).filter(|other| other.arch == first.arch).collect();
        let mut marks = marks.iter();
        let mark =
            marks.find(|mark| rivals.iter().map(|rival| mark(rival)).collect::<IndexSet<_>>().len() == rivals.len());
        format!("{}{}", first.arch, mark.map(|mark| mark(first)).unwrap_or_default())
    };
    groups.values().map(|pool| (name(&pool[0]), pool.clone())).collect()
}

impl Machine {
    pub fn new(selection: Selection) -> Machine {
        Machine {
            selection,
            inventory: Inventory::default(),
            targets: Mutex::default(),
            implied: OnceLock::new(),
            runtimes: OnceLock::new(),
        }
    }

    fn filter(&self) -> Option<&Filter> {
        self.selection.devices.as_ref()
    }

    /// Everything that the backend's runtime has, before the filter. `None` for the host.
    pub(super) fn inventory(&self, setup: &Setup) -> Option<Found> {
        if setup.spec.runtime != Runtime::Host && self.filter().is_some_and(Filter::hides_all) {
            return Some(Err("--device none hides every device".into()));
        }
        Some(self.inventory.devices(&setup.source()?))
    }

    pub(super) fn keeps(&self, spec: &Spec, device: Option<&Device>) -> bool {
        self.filter().is_none_or(|filter| filter.keeps(&spec.names(), device))
    }

    /// Fails if `--backend` or `--device` names something that neither these suites nor this machine have.
    pub fn check_selection(&self, specs: &[&Spec]) -> anyhow::Result<()> {
        let runtimes = specs.iter().map(|spec| (spec.name.clone(), spec.runtime));
        self.runtimes.get_or_init(|| runtimes.collect());
        let builtins = builtins();
        let known: IndexSet<&str> = specs.iter().copied().chain(&builtins).map(|spec| &*spec.name).collect();
        let by_flag = self.selection.backends.iter().flatten().map(|name| ("--backend", name.as_str()));
        let by_filter = self.filter().into_iter().flat_map(Filter::backends).map(|name| ("--device", name));
        for (flag, name) in by_flag.chain(by_filter) {
            if !known.iter().any(|known| known.eq_ignore_ascii_case(name)) {
                let hint = nearest(name, known.iter().copied(), 2).map(|near| format!(" (did you mean '{near}'?)"));
                let all = Vec::from_iter(known).join(", ");
                bail!("{flag}: there is no backend '{name}'{}; there are: {all}", hint.unwrap_or_default());
            }
        }

        // A suite with no backends, and a test with no target, answer to the built-in ones.
        let stand_ins = builtins.iter().filter(|spec| specs.is_empty() || spec.runtime == Runtime::Host);
        let specs: IndexSet<&Spec> = specs.iter().copied().chain(stand_ins).collect();
        for name in self.selection.backends.iter().flatten() {
            if !specs.iter().any(|spec| spec.name.eq_ignore_ascii_case(name)) {
                crate::diag::warn(format!("--backend: the config of these tests has no [backends.{name}]"));
            }
        }
        for arch in &self.selection.archs {
            if !specs.iter().any(|spec| self.selects(&spec.name) && spec.fits(arch)) {
                bail!("--arch: no selected backend compiles for '{arch}'; if one does, add it to that backend's archs");
            }
        }
        match self.filter() {
            Some(filter) if !filter.hides_all() && !self.selection.build_only => {
                self.check_filter(filter, &Vec::from_iter(specs))
            }
            _ => Ok(()),
        }
    }

    fn check_filter(&self, filter: &Filter, specs: &[&Spec]) -> anyhow::Result<()> {
        let env = std::env::vars_os().collect();
        let look = |spec: &&Spec| self.inventory(&Setup::new(spec, &env));
        let selected: Vec<&Spec> = specs.iter().copied().filter(|spec| self.selects(&spec.name)).collect();
        let mut unmatched = IndexSet::new();
        let mut any_match = false;
        for (spec, found) in selected.iter().zip(all_at_once(&selected, look)) {
            let matched = match found {
                None => self.keeps(spec, None),
                Some(found) => found.iter().flatten().any(|device| self.keeps(spec, Some(device))),
            };
            any_match |= matched;
            if !matched && filter.asks_for(&spec.names()) {
                unmatched.insert(&spec.name);
            }
        }
        if any_match {
            for name in unmatched {
                crate::diag::warn(format!("--device {filter} matches no {name} device"));
            }
            return Ok(());
        }
        let mut lines = IndexSet::new();
        for (spec, found) in specs.iter().zip(all_at_once(specs, look)) {
            match found {
                None => lines.extend([spec.name.clone()]),
                Some(Err(why)) => lines.extend([format!("{}: no device: {why}", spec.name)]),
                Some(Ok(devices)) => lines.extend(devices.iter().map(|device| {
                    format!("{} ({}, {}, {})", device.label, device.kind.name(), device.arch, device.name)
                })),
            }
        }
        bail!(
            "--device {filter} matches no device; the backends in use have:\n  {}",
            Vec::from_iter(lines).join("\n  ")
        )
    }

    /// Whether the selection keeps the backend of this name. Probes nothing. A test with no target counts as `host`.
    pub fn selects(&self, backend: &str) -> bool {
        let declared = self.runtimes.get().and_then(|runtimes| runtimes.get(backend).copied());
        let runtime = declared.or_else(|| Runtime::from_name(backend));
        let names = [backend, runtime.map_or(backend, |runtime| runtime.name())];
        let listed = |list: &Vec<String>| list.iter().any(|name| name.eq_ignore_ascii_case(backend));
        self.selection.backends.as_ref().is_none_or(listed)
            && self.filter().is_none_or(|filter| match runtime {
                Some(Runtime::Host) => filter.keeps(&names, None),
                _ => filter.may_keep(&names),
            })
    }

    /// The selected targets of each of these backends, whose runtimes are probed at the same time.
    /// Compilers are looked for on the `PATH` of `env`. Equal specs give the same targets.
    pub fn targets(&self, specs: &[&Spec], env: &Env) -> Vec<Vec<Arc<Target>>> {
        let mut known = self.targets.lock().unwrap_or_else(|poison| poison.into_inner());
        let path = env.get(OsStr::new("PATH"));
        let cell = |&spec: &&Spec| Arc::clone(known.entry((spec.clone(), path.cloned())).or_default());
        let cells: Vec<_> = specs.iter().map(cell).zip(specs).collect();
        drop(known);
        let fill = |(cell, spec): &(Arc<OnceLock<Targets>>, &&Spec)| {
            let make = || self.make_targets(&Setup::new(spec, env)).into_iter().map(Arc::new).collect();
            cell.get_or_init(make).clone()
        };
        let probing = cells.iter().filter(|(cell, spec)| cell.get().is_none() && spec.runtime != Runtime::Host);
        if probing.count() > 1 { all_at_once(&cells, fill) } else { cells.iter().map(fill).collect() }
    }

    fn make_targets(&self, setup: &Arc<Setup>) -> Vec<Target> {
        let (spec, asked) = (&setup.spec, &self.selection.archs);
        if !self.selects(&spec.name) {
            return Vec::new();
        }
        let mut archs: Vec<&str> = asked.iter().map(String::as_str).filter(|arch| spec.fits(arch)).collect();
        if asked.is_empty() && (self.selection.build_only || spec.runtime == Runtime::Host) {
            archs.push(spec.default_arch());
            archs.extend(spec.archs.iter().map(String::as_str));
        }
        let mut seen = IndexSet::new();
        archs.retain(|arch| seen.insert(processor(arch)));

        if spec.runtime == Runtime::Host {
            // Only a backend that cross-compiles for several archs needs them in its labels.
            return match &spec.archs[..] {
                [] | [_] if spec.default_arch() == HOST_ARCH => vec![Target::host(setup, None)],
                _ => archs.into_iter().map(|arch| Target::host(setup, Some(arch))).collect(),
            };
        }
        if self.selection.build_only {
            let target = |arch| Target::elsewhere(setup, arch, "this run only builds".into());
            return archs.into_iter().map(target).collect();
        }
        if archs.is_empty() && !asked.is_empty() {
            return Vec::new();
        }

        let found = self.inventory(setup).unwrap_or(Ok(Vec::new()));
        let mut targets = self.pool_targets(setup, found.as_deref().unwrap_or_default(), &archs);
        let filter = self.filter().filter(|filter| !filter.hides_all());
        // `*:gpu` passes over a backend that has none; one that is asked for by name says so for each of its tests.
        if filter.is_some_and(|filter| !filter.only_excludes() && !filter.asks_for(&spec.names())) {
            return targets;
        }
        let why = |what: &str| match (&found, filter) {
            (Err(why), _) => why.clone(),
            (_, Some(filter)) => format!("--device {filter} leaves no {what} device"),
            _ => format!("this machine has no {what} device"),
        };
        for arch in archs {
            if !targets.iter().any(|target| processor(&target.arch) == processor(arch)) {
                targets.push(Target::elsewhere(setup, arch, why(arch)));
            }
        }
        if targets.is_empty() {
            targets.push(Target::absent(setup, why(&spec.name)));
        }
        targets
    }

    /// Pools are named before the filter applies, so that a card's tests have one name whichever cards are selected.
    fn pool_targets(&self, setup: &Arc<Setup>, devices: &[Arc<Device>], archs: &[&str]) -> Vec<Target> {
        let mut pools = if self.selection.each_device {
            devices.iter().map(|device| (device.index.to_string(), vec![device.clone()])).collect()
        } else {
            pools(devices)
        };
        for (_, pool) in &mut pools {
            pool.retain(|device| {
                let wanted = archs.is_empty() || archs.iter().any(|arch| processor(arch) == device.arch);
                wanted && self.keeps(&setup.spec, Some(device))
            });
        }
        let pools = pools.into_iter().filter(|(_, pool)| !pool.is_empty());
        pools.map(|(name, pool)| Target::pool(setup, &name, pool, &self.selection.archs)).collect()
    }

    /// The pools that answer for a suite with no backends: HIP's, else CUDA's, or those that the selection names.
    /// Never empty: with no device it is one deviceless target.
    pub fn implied_targets(&self) -> Vec<Arc<Target>> {
        self.implied.get_or_init(|| self.imply()).clone()
    }

    fn imply(&self) -> Targets {
        let env = std::env::vars_os().collect();
        let builtins = builtins();
        let asked_for = |spec: &&Spec| {
            let named =
                self.selection.backends.is_some() || self.filter().is_some_and(|filter| filter.asks_for(&spec.names()));
            named && self.selects(&spec.name)
        };
        let named: Vec<&Spec> = builtins.iter().filter(asked_for).collect();
        let has_devices = |target: &Arc<Target>| !target.devices.is_empty();
        let mut all = self.targets(&named, &env).concat();
        if named.is_empty() {
            all = self.targets(&[&builtins[Runtime::Hip as usize]], &env).concat();
            if !all.iter().any(has_devices) {
                all.extend(self.targets(&[&builtins[Runtime::Cuda as usize]], &env).concat());
            }
        }
        if all.iter().any(has_devices) {
            all.retain(has_devices);
        } else if all.len() != 1 {
            let whys: IndexSet<_> = all.iter().filter_map(|target| target.no_device.as_deref()).collect();
            let why = match Vec::from_iter(whys).join("; ") {
                none if none.is_empty() => "the selection leaves no GPU".into(),
                whys => whys,
            };
            let spec = named.first().copied().unwrap_or(&builtins[Runtime::Hip as usize]);
            all = vec![Arc::new(Target::absent(&Setup::new(spec, &env), why))];
        }
        all
    }

    /// Variables that every test gets, pinned or not: those of `--device none`. Probes nothing.
    pub fn hiding(&self) -> Vec<(String, String)> {
        if self.filter().is_some_and(Filter::hides_all) { device::hiding(&Runtime::ALL) } else { Vec::new() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::units::Bytes;

    #[test]
    fn unlike_cards_of_one_arch_get_the_shortest_distinct_names() {
        let names = |sizes: &[u64]| {
            let devices: Vec<_> = (0..).zip(sizes).map(|(i, &size)| Arc::new(Device::sample(i, Bytes(size)))).collect();
            pools(&devices).iter().map(|(name, pool)| format!("{name}*{}", pool.len())).collect::<Vec<_>>()
        };
        const G: u64 = 1 << 30;
        assert_eq!(names(&[8 * G, 8 * G]), ["gfx90a*2"]);
        assert_eq!(names(&[8 * G, 16 * G, 8 * G]), ["gfx90a-8GiB*2", "gfx90a-16GiB*1"]);
        assert_eq!(names(&[8 * G, 8 * G + 1]), ["gfx90a-0*1", "gfx90a-1*1"]);
    }
}
