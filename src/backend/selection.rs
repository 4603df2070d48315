//! What `--backend`, `--device` and `--arch` mean for a run as a whole: whether they match anything, which cards they
//! hide from every test, and which devices a suite with no backends gets.

use super::Spec;
use super::machine::{Machine, Targets, all_at_once, builtins};
use super::setup::Setup;
use super::target::Target;
use anyhow::bail;
use indexmap::IndexSet;
use rlit_base::text::nearest;
use rlit_device::{self as device, Device, Filter, Runtime, Variables};
use std::sync::Arc;

impl Machine {
    /// Fails if `--backend` or `--device` names something that neither these suites nor this machine have.
    pub fn check_selection(&self, specs: &[&Spec]) -> anyhow::Result<()> {
        self.declared.get_or_init(|| specs.iter().map(|&spec| spec.clone()).collect());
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
                rlit_base::diag::warn(format!("--backend: the config of these tests has no [backends.{name}]"));
            }
        }
        let env = rlit_os::own_variables().collect();
        for arch in &self.selection.archs {
            if !specs.iter().any(|spec| self.selects(&spec.name) && Setup::new(spec, &env).fits(arch)) {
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
        let env = rlit_os::own_variables().collect();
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
                rlit_base::diag::warn(format!("--device {filter} matches no {name} device"));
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

    /// The targets that answer for a suite with no backends. Never empty: with no device it is one deviceless target.
    ///
    /// Such a suite's tests have no target in their names, so they must all run on like devices: the pool of the
    /// largest discrete card. Only `--each-device` gives several targets, one for each device.
    pub fn implied_targets(&self) -> Vec<Arc<Target>> {
        self.implied.get_or_init(|| self.imply()).0.clone()
    }

    /// The pools of unlike cards that [`Machine::implied_targets`] leaves out.
    pub fn other_pools(&self) -> Vec<Arc<Target>> {
        self.implied.get_or_init(|| self.imply()).1.clone()
    }

    /// The targets that `--arch` gives a suite with no backends: one for each pool of those archs, and one with no device
    /// for each arch that this machine lacks. Unless the command line names backends, an arch goes to the first that has it.
    pub fn targets_of_archs(&self) -> Vec<Arc<Target>> {
        let env = rlit_os::own_variables().collect();
        let mut specs = self.named_builtins();
        let is_implied = specs.is_empty();
        if is_implied {
            let candidates = [Runtime::Hip, Runtime::Cuda, Runtime::Sycl].map(Spec::builtin);
            let first_for = |arch: &String| candidates.iter().find(|spec| Setup::new(spec, &env).fits(arch));
            specs.extend(self.selection.archs.iter().filter_map(first_for).cloned().collect::<IndexSet<_>>());
            specs.sort_by_key(|spec| spec.runtime == Runtime::Sycl);
        }
        specs.retain(|spec| spec.runtime != Runtime::Host && !self.selection.archs.is_empty());
        let mut all: Targets = Vec::new();
        for mut targets in self.targets(&Vec::from_iter(&specs), &env) {
            targets.retain(|target| !is_implied || all.iter().all(|earlier| earlier.arch != target.arch));
            all.extend(targets);
        }
        all
    }

    /// The built-in backends that the command line names.
    fn named_builtins(&self) -> Vec<Spec> {
        let is_named = |spec: &Spec| {
            self.selection.backends.is_some() || self.filter().is_some_and(|filter| filter.asks_for(&spec.names()))
        };
        builtins().into_iter().filter(|spec| is_named(spec) && self.selects(&spec.name)).collect()
    }

    fn imply(&self) -> (Targets, Targets) {
        let env = rlit_os::own_variables().collect();
        let (named, hip) = (self.named_builtins(), Spec::builtin(Runtime::Hip));
        let is_discrete = |target: &Arc<Target>| target.devices.first().is_some_and(|device| !device.integrated);
        let mut all = self.targets(&Vec::from_iter(&named), &env).concat();
        if named.is_empty() {
            all = self.targets(&[&hip], &env).concat();
            if !all.iter().any(is_discrete) {
                all.extend(self.targets(&[&Spec::builtin(Runtime::Cuda)], &env).concat());
            }
        }
        let pools: Targets = all.iter().filter(|target| !target.devices.is_empty()).cloned().collect();
        let rank =
            |pool: &&Arc<Target>| (pool.devices[0].total.is_some(), is_discrete(pool), pool.devices[0].nominal_size());
        // The list is reversed because `max_by_key` takes the last of equals.
        match pools.iter().rev().max_by_key(rank) {
            Some(_) if self.selection.each_device => (pools, Vec::new()),
            Some(best) => {
                note_left_out(best, &pools);
                (vec![best.clone()], pools.iter().filter(|pool| !Arc::ptr_eq(pool, best)).cloned().collect())
            }
            None if all.len() == 1 => (all, Vec::new()),
            None => {
                let whys: IndexSet<_> = all.iter().filter_map(|target| target.no_device.as_deref()).collect();
                let why = if whys.is_empty() {
                    "the selection leaves no GPU".into()
                } else {
                    Vec::from_iter(whys).join("; ")
                };
                (vec![Arc::new(Target::absent(&Setup::new(named.first().unwrap_or(&hip), &env), why))], Vec::new())
            }
        }
    }

    /// Variables that every line of every test gets, and that hide the devices which `--device` excludes.
    /// A target's pinning is set on top of them.
    pub fn hiding(&self) -> Vec<(String, String)> {
        self.hidden.get_or_init(|| self.hiding_for(&Vec::from_iter(self.declared.get().into_iter().flatten()))).clone()
    }

    /// [`Machine::hiding`] for a program that runs before all suites are known, such as one that lists its cases.
    /// `declared` are the backends of its own suite.
    pub fn hiding_for(&self, declared: &[&Spec]) -> Variables {
        match self.filter() {
            Some(filter) if filter.hides_all() => device::hiding(&Runtime::ALL),
            Some(filter) if !self.selection.build_only => self.hide(filter, declared),
            _ => Vec::new(),
        }
    }

    /// A card stays visible if some backend keeps it, and no `!` term names it through any backend.
    fn hide(&self, filter: &Filter, declared: &[&Spec]) -> Variables {
        const VENDORS: [Runtime; 2] = [Runtime::Hip, Runtime::Cuda];
        let env = rlit_os::own_variables().collect();
        let declared = declared.iter().copied().filter(|spec| spec.needs_hardware());
        let mut specs: Vec<Spec> = declared.cloned().collect();
        // A declared backend stands for its runtime, because its compiler may be what leads to the library.
        for builtin in self.named_builtins().into_iter().chain(VENDORS.map(Spec::builtin)) {
            if builtin.runtime != Runtime::Host && specs.iter().all(|spec| spec.runtime != builtin.runtime) {
                specs.push(builtin);
            }
        }
        if !specs.iter().any(|spec| filter.may_keep(&spec.names())) {
            return device::hiding(&Vec::from_iter(specs.iter().map(|spec| spec.runtime)));
        }
        let found = all_at_once(&specs, |spec| {
            self.inventory(&Setup::new(spec, &env)).and_then(Result::ok).unwrap_or_default()
        });
        let is_visible = |device: &&Arc<Device>| {
            let views =
                specs.iter().zip(&found).flat_map(|(spec, devices)| devices.iter().map(move |view| (spec, view)));
            let mut views = views.filter(|(_, view)| view.card == device.card);
            views.clone().any(|(spec, view)| filter.keeps(&spec.names(), Some(view)))
                && !views.any(|(spec, view)| filter.excludes(&spec.names(), Some(view)))
        };
        let narrow = |runtime, all: &[Arc<Device>]| {
            let kept: Vec<_> = all.iter().filter(is_visible).cloned().collect();
            (kept.len() < all.len(), if all.is_empty() { Vec::new() } else { device::narrowing(runtime, all, &kept) })
        };

        // HIP obeys CUDA's variable when its own is unset, so the two vendors' lists are set together.
        let vendors = VENDORS.map(|runtime| {
            let listed = specs.iter().zip(&found).find(|(spec, all)| spec.runtime == runtime && !all.is_empty());
            listed.map(|(_, all)| narrow(runtime, all)).unwrap_or_default()
        });
        let mut variables = indexmap::IndexMap::new();
        if vendors.iter().any(|(hides_some, _)| *hides_some) {
            variables.extend(vendors.into_iter().flat_map(|(_, variables)| variables));
        }
        for (spec, all) in specs.iter().zip(&found).filter(|(spec, _)| !VENDORS.contains(&spec.runtime)) {
            if let (true, narrowing) = narrow(spec.runtime, all) {
                variables.extend(narrowing);
            }
        }
        variables.into_iter().collect()
    }
}

fn note_left_out(used: &Target, pools: &[Arc<Target>]) {
    let mut seen: IndexSet<&str> = used.devices.iter().map(|device| &*device.card).collect();
    let others = pools.iter().flat_map(|pool| &pool.devices).filter(|device| seen.insert(&device.card));
    let others: Vec<_> = others.map(|device| format!("{} ({}, {})", device.label, device.arch, device.name)).collect();
    if !others.is_empty() {
        rlit_base::diag::note(format!(
            "a suite with no [backends] runs on one kind of device, here {}; left out: {}. \
             --device chooses another, and --each-device takes them all",
            used.label,
            others.join(", ")
        ));
    }
}
