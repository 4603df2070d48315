//! Sends tests that ask for much to particular runners, by the keys of `runners` that compare `gpu-count` or `gpu-mem`.
//!
//! The machine that emits the matrix and each job work this out for themselves, and must agree. So a route depends
//! only on a test's conditions, its config and the job's `--arch`, and never on a card.

use crate::backend::Spec;
use crate::ci::spec_of;
use crate::format::Instance;
use crate::plan::{Conditions, need};
use rlit_device::Runtime;
use rlit_script::{Atom, Expr, Quantity};
use std::collections::HashMap;

/// The route of the tests that no key of that kind takes.
pub const USUAL: &str = "*";

/// The least hardware on which a test can run.
#[derive(Clone, Copy)]
struct Least {
    count: u64,
    memory: u64,
}

impl Least {
    /// Of the least memory on the fewest cards. `arch` is empty if the job has none.
    fn of(instance: &Instance, arch: &str) -> Least {
        let script = instance.script().unwrap_or_default();
        let conditions = Conditions::of(&script, &instance.rules);
        let gate = conditions.gate();
        let amounts = |quantity| [1].into_iter().chain(need::thresholds(gate, &[], quantity));
        let mut choices = amounts(Quantity::Count)
            .flat_map(|count| amounts(Quantity::Memory).map(move |memory| Least { count, memory }));
        let would_run = |least: &Least| {
            let of_arch = |atom: &Atom| {
                (atom.text.starts_with("arch-") && !arch.is_empty())
                    .then(|| atom.matches(&format!("arch-{}", processor(arch))))
            };
            let holds = |atom: &Atom| least.answer(atom).or_else(|| of_arch(atom));
            gate.conditions().all(|(condition, wanted)| condition.expr.evaluate(&holds) != Some(!wanted))
        };
        choices.find(would_run).unwrap_or(Least { count: 1, memory: 1 })
    }

    fn answer(self, atom: &Atom) -> Option<bool> {
        let comparison = atom.comparison()?;
        match comparison.quantity {
            Quantity::Count => Some(comparison.holds(Some(self.count))),
            Quantity::Memory => Some(comparison.holds(Some(self.memory))),
            _ => None,
        }
    }
}

/// `gfx90a` for `gfx90a:xnack+`.
fn processor(arch: &str) -> &str {
    arch.split(':').next().unwrap_or(arch)
}

/// Parses each backend's keys once.
#[derive(Default)]
pub struct Router<'a>(HashMap<*const Spec, Vec<(&'a str, Expr)>>);

impl<'a> Router<'a> {
    /// The key of `runners` that takes the instance in a job for `arch`, or [`USUAL`].
    pub fn route(&mut self, instance: &'a Instance, arch: &str) -> anyhow::Result<&'a str> {
        let Some(spec) = spec_of(instance).filter(|spec| spec.runtime != Runtime::Host) else {
            return Ok(USUAL);
        };
        let keys = match self.0.entry(spec) {
            std::collections::hash_map::Entry::Occupied(known) => known.into_mut(),
            std::collections::hash_map::Entry::Vacant(new) => new.insert(keys(spec, instance)?),
        };
        if keys.is_empty() {
            return Ok(USUAL);
        }
        let least = Least::of(instance, arch);
        let holds = |atom: &Atom| least.answer(atom).or(Some(atom.matches(processor(arch))));
        Ok(keys.iter().find(|(_, expr)| expr.evaluate(&holds) == Some(true)).map_or(USUAL, |(key, _)| key))
    }
}

/// The backend's keys that name a need, the most demanding first.
fn keys<'a>(spec: &'a Spec, instance: &Instance) -> anyhow::Result<Vec<(&'a str, Expr)>> {
    let mut keys = Vec::new();
    for (key, _) in spec.runners.iter().filter(|(key, _)| key.contains(['<', '>', '=']) || key.contains("gpu-")) {
        let fault = |cause: &str| {
            let file = instance.test.suite().config_file.display();
            anyhow::anyhow!("{file}: in the runners of [backends.{}], \"{key}\": {cause}", spec.name)
        };
        let expr = Expr::parse(key, instance.test.config().gpu_mem_unit).map_err(|cause| fault(&cause))?;
        let is_need = |atom: &Atom| Least { count: 1, memory: 1 }.answer(atom).is_some();
        let is_arch =
            |atom: &Atom| atom.comparison().is_none() && spec.archs.iter().any(|arch| atom.matches(processor(arch)));
        if let Some(atom) = expr.atoms().into_iter().find(|atom| !is_need(atom) && !is_arch(atom)) {
            return Err(fault(&format!(
                "'{}' is neither a declared arch nor a gpu-count or gpu-mem comparison",
                atom.text
            )));
        }
        keys.push((key.as_str(), expr));
    }
    keys.sort_by_cached_key(|(_, expr)| {
        let comparisons = || expr.atoms().into_iter().filter_map(Atom::comparison);
        let most =
            |quantity| comparisons().filter(|it| it.quantity == quantity && it.at_least).map(|it| it.threshold).max();
        std::cmp::Reverse((most(Quantity::Count), most(Quantity::Memory), expr.atoms().len()))
    });
    Ok(keys)
}
