//! Which targets this machine has for a backend, under the command line's selection.

use super::arch::{self, covers};
use super::pool::pools;
use super::setup::{LIBRARY_VARIABLES, Setup};
use super::target::{BuildArch, Target};
use super::{Selection, Spec};
use indexmap::IndexSet;
use parking_lot::Mutex;
use rlit_device::{Device, Filter, Found, HOST_ARCH, Inventory, Lookup, Runtime, UNKNOWN_ARCH, Variables, Variant};
use rlit_os::Env;
use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::sync::{Arc, OnceLock};

pub(super) type Targets = Vec<Arc<Target>>;

/// A backend, with the variables that decide which compiler and which devices it gets.
type Key = (Spec, Vec<Option<OsString>>);

/// This machine under a selection. Each runtime is probed once, on first need, from any thread.
pub struct Machine {
    pub(super) selection: Selection,
    pub(super) inventory: Inventory,
    targets: Mutex<HashMap<Key, Arc<OnceLock<Targets>>>>,
    /// The targets of a suite with no backends, and the pools that it leaves out.
    pub(super) implied: OnceLock<(Targets, Targets)>,
    pub(super) hidden: OnceLock<Variables>,
    /// The backends that the suites declare.
    pub(super) declared: OnceLock<IndexSet<Spec>>,
}

/// Calls `work` on every item, each on a thread of its own, because probes spend their time waiting.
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

pub(super) fn builtins() -> [Spec; Runtime::ALL.len()] {
    Runtime::ALL.map(Spec::builtin)
}

impl Machine {
    pub fn new(selection: Selection) -> Machine {
        Machine {
            selection,
            inventory: Inventory::default(),
            targets: Mutex::default(),
            implied: OnceLock::new(),
            hidden: OnceLock::new(),
            declared: OnceLock::new(),
        }
    }

    pub(super) fn filter(&self) -> Option<&Filter> {
        self.selection.devices.as_ref()
    }

    /// Everything that the backend's runtime has, before the filter. `None` for the host.
    pub(super) fn inventory(&self, setup: &Setup) -> Option<Found> {
        if setup.spec.runtime != Runtime::Host && self.filter().is_some_and(Filter::hides_all) {
            return Some(Err("--device none hides every device".into()));
        }
        let mut source = setup.source()?;
        let names_cpu = setup.spec.archs.iter().chain(&self.selection.archs).any(|arch| arch == HOST_ARCH)
            || self.filter().is_some_and(|filter| filter.asks_for_cpu(&setup.spec.names()));
        if source.runtime == Runtime::OpenMp && names_cpu {
            source.variant = Variant::WithCpu;
        }
        Some(self.inventory.devices(&source))
    }

    /// Whether `--device` was given.
    pub fn has_filter(&self) -> bool {
        self.filter().is_some()
    }

    /// The ids of the cards that a program with these variables would see through the runtime of `device`.
    /// `None` if there is no telling.
    pub fn cards_seen(&self, device: &Device, variables: Lookup) -> Option<Arc<[Arc<str>]>> {
        self.inventory.cards_seen(device, variables)
    }

    pub(super) fn keeps(&self, spec: &Spec, device: Option<&Device>) -> bool {
        self.filter().is_none_or(|filter| filter.keeps(&spec.names(), device))
    }

    /// Whether the selection keeps the backend of this name. Probes nothing. A test with no target counts as `host`.
    pub fn selects(&self, backend: &str) -> bool {
        let declared = self.declared.get().into_iter().flatten().rfind(|spec| spec.name == backend);
        match declared {
            Some(spec) => self.takes(spec.names(), Some(spec.runtime)),
            None => self.takes([backend; 2], Runtime::from_name(backend)),
        }
    }

    fn takes(&self, names @ [backend, _]: [&str; 2], runtime: Option<Runtime>) -> bool {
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
        let mut known = self.targets.lock();
        let names = ["PATH", "HIP_PLATFORM"].iter().chain(LIBRARY_VARIABLES).copied();
        let names = names.chain(rlit_device::ARCH_VARIABLES.iter().map(String::as_str));
        let variables: Vec<_> = names.map(|name| env.get(OsStr::new(name)).cloned()).collect();
        let cell = |&spec: &&Spec| Arc::clone(known.entry((spec.clone(), variables.clone())).or_default());
        let cells: Vec<_> = specs.iter().map(cell).zip(specs).collect();
        drop(known);
        let fill = |(cell, spec): &(Arc<OnceLock<Targets>>, &&Spec)| {
            let make = || self.make_targets(&Setup::new(spec, env)).into_iter().map(Arc::new).collect();
            cell.get_or_init(make).clone()
        };
        let probing = cells.iter().filter(|(cell, spec)| cell.get().is_none() && spec.runtime != Runtime::Host);
        if probing.count() > 1 { all_at_once(&cells, fill) } else { cells.iter().map(fill).collect() }
    }

    /// The words and the variables with which a program of these backends lists its cases, if their only devices are
    /// emulated. A program may need a device to start, or have cases only for the devices that it finds.
    pub fn emulation_for_listing(&self, specs: &[&Spec], env: &Env) -> Option<(Vec<OsString>, Env)> {
        specs.iter().find(|spec| spec.emulator.is_some())?;
        let mut targets = self.targets(specs, env).concat();
        targets.retain(|target| !target.devices.is_empty());
        let target = targets.first().filter(|_| targets.iter().all(|target| target.emulator().is_some()))?;
        let pinning = target.pinning(&target.devices).into_iter().map(|(name, value)| (name.into(), value.into()));
        Some((target.emulator()?.words.iter().map(Into::into).collect(), pinning.collect()))
    }

    fn make_targets(&self, setup: &Arc<Setup>) -> Vec<Target> {
        let (spec, asked) = (&setup.spec, &self.selection.archs);
        if !self.takes(spec.names(), Some(spec.runtime)) {
            return Vec::new();
        }
        let mut archs: Vec<&str> = asked.iter().map(String::as_str).filter(|arch| setup.fits(arch)).collect();
        if asked.is_empty() && (self.selection.build_only || spec.runtime == Runtime::Host) {
            archs.push(setup.default_arch());
            archs.extend(spec.archs.iter().map(String::as_str));
        }
        let mut seen = IndexSet::new();
        archs.retain(|arch| seen.insert(*arch));

        if spec.runtime == Runtime::Host {
            // Only a backend that cross-compiles for several archs needs them in its labels.
            return match &spec.archs[..] {
                [] | [_] if setup.default_arch() == HOST_ARCH => vec![Target::host(setup, None)],
                _ => archs.into_iter().map(|arch| Target::host(setup, Some(arch))).collect(),
            };
        }
        if self.selection.build_only {
            return archs.into_iter().map(|arch| self.elsewhere(setup, arch, "this run only builds".into())).collect();
        }
        if archs.is_empty() && !asked.is_empty() {
            return Vec::new();
        }

        let found = self.inventory(setup).unwrap_or(Ok(Vec::new()));
        if let (Err(why), Some(_), false) = (&found, &spec.emulator, self.filter().is_some_and(Filter::hides_all)) {
            return vec![Target::broken(setup, why.clone())];
        }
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
            if !targets.iter().any(|target| target.arch == arch) {
                targets.push(self.elsewhere(setup, arch, why(arch)));
            }
        }
        if targets.is_empty() {
            targets.push(Target::absent(setup, why(&spec.name)));
        }
        targets
    }

    fn build_arch(&self, setup: &Setup, arch: &str) -> BuildArch {
        BuildArch { full: arch.into(), short: arch::short_name(arch, &[&self.selection.archs, &setup.spec.archs]) }
    }

    fn elsewhere(&self, setup: &Arc<Setup>, arch: &str, why: String) -> Target {
        let arch = self.build_arch(setup, arch);
        Target::elsewhere(setup, &arch.short, &arch, why)
    }

    /// A target for each selected pool and each arch that is named for it. `asked` are the archs of `--arch`.
    ///
    /// Pools are named before the filter applies, so that a card's tests have one name whichever cards are selected.
    fn pool_targets(&self, setup: &Arc<Setup>, devices: &[Arc<Device>], asked: &[&str]) -> Vec<Target> {
        let pools = if self.selection.each_device {
            devices.iter().map(|device| (device.index.to_string(), vec![device.clone()])).collect()
        } else {
            pools(devices)
        };
        let declared = || setup.spec.archs.iter().map(String::as_str).collect();
        let named: IndexSet<&str> = if asked.is_empty() { declared() } else { asked.iter().copied().collect() };
        let mut targets = Vec::new();
        for (name, mut pool) in pools {
            pool.retain(|device| self.keeps(&setup.spec, Some(device)));
            let Some(first) = pool.first() else { continue };
            let visible: Arc<[_]> = devices.iter().filter(|device| device.shares_driver_with(first)).cloned().collect();
            let others = visible.iter().filter(|device| pool.iter().all(|own| own.index != device.index));
            let others = others.filter(|device| self.keeps(&setup.spec, Some(device)));
            let allowed: Arc<[_]> = pool.iter().chain(others).cloned().collect();
            let mut archs: Vec<&str> = named.iter().copied().filter(|arch| covers(arch, &first.arch)).collect();
            if archs.is_empty() && asked.is_empty() {
                archs.push(if first.arch == UNKNOWN_ARCH { setup.default_arch() } else { &first.arch });
            }
            for arch in &archs {
                let arch = self.build_arch(setup, arch);
                // The pool's name is enough unless it has, or in another run can have, a second target.
                let name = match arch.short.strip_prefix(&first.arch) {
                    Some(form) => format!("{name}{form}"),
                    None if archs.len() > 1 => format!("{name}-{}", arch.short),
                    None => name.clone(),
                };
                targets.push(match self.settings_for(&pool, &arch.full) {
                    Ok(settings) => {
                        Target::pool(setup, &name, &arch, pool.clone(), settings).beside(&visible, &allowed)
                    }
                    Err(why) => Target::elsewhere(setup, &name, &arch, why),
                });
            }
        }
        targets
    }

    /// The variables under which all of a pool can run code for `arch`. The error says why it cannot.
    fn settings_for(&self, pool: &[Arc<Device>], arch: &str) -> Result<Variables, String> {
        let mut settings = IndexSet::new();
        for feature in arch::features(arch) {
            for device in pool {
                settings.extend(self.inventory.enable(device, feature)?);
            }
        }
        Ok(Vec::from_iter(settings))
    }
}
