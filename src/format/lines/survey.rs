//! Which targets a test in a suite with backends gets an instance on.

use super::facts::asks_target;
use super::gate::Gate;
use super::lines::{expander, preamble};
use super::{Instance, Planner, need};
use crate::discover::{Kind, Test};
use crate::script::{Expr, Line, Quantity, Script, TargetValues};
use std::cell::Cell;
use std::sync::Arc;

/// What a script uses, on any target and in either branch of each `%if`.
#[derive(Default)]
pub(super) struct Survey {
    pub uses_target: bool,
    pub runs: bool,
    pub branches: Vec<Expr>,
    pub fault: Option<crate::script::Error>,
}

struct Recorder(Cell<bool>);

impl TargetValues for Recorder {
    fn value(&self, _: &str) -> String {
        self.0.set(true);
        String::new()
    }
}

impl Planner {
    /// Empty if the selection leaves the test no target.
    pub(super) fn spread(&self, test: &Test) -> Vec<Instance> {
        let plain = Instance::plain(test.clone());
        let config = test.config();
        let script = (matches!(test.kind, Kind::Script) && config.unsupported.is_none()).then(|| plain.read().ok());
        let script = script.flatten().filter(|script| self.survey(&plain, script).uses_target);
        let specs: Vec<_> =
            config.backends.iter().map(|spec| &**spec).filter(|spec| spec.takes(plain.file_name())).collect();
        if script.is_none() || specs.is_empty() {
            return Vec::from_iter(self.machine.selects("host").then_some(plain));
        }
        let targets = self.machine.targets(&specs, &config.env).into_iter().flatten();
        targets
            .map(|target| Instance { target: Some(target), named: true, script: script.clone(), ..plain.clone() })
            .collect()
    }

    pub(super) fn survey(&self, instance: &Instance, script: &Script) -> Survey {
        let test = &instance.test;
        let recorder = Recorder(Cell::new(false));
        let branches = std::cell::RefCell::new(Vec::new());
        let keep_both = |expr| {
            branches.borrow_mut().push(expr);
            None
        };
        let paths = self.paths(test, instance.scratch());
        let target = (!test.config().backends.is_empty()).then_some(&recorder as &dyn TargetValues);
        let lines = expander(test, &paths, target, &keep_both).expand(preamble(test), script);
        let branches = branches.into_inner();
        let mut atoms = script.conditions().map(|condition| &condition.expr).chain(&branches).flat_map(Expr::atoms);
        let uses_target = recorder.0.get() || atoms.any(|atom| asks_target(atom, test.config()));
        Survey { uses_target, runs: lines.iter().flatten().any(Line::runs), branches, fault: lines.err() }
    }

    /// How many GPUs a machine needs for this test, as far as its text tells.
    pub fn gpus_wanted(&self, test: &Test) -> u32 {
        let instance = Instance::plain(test.clone());
        let script: Arc<Script> = instance.read().unwrap_or_default();
        let survey = self.survey(&instance, &script);
        let exprs = script.conditions().map(|condition| &condition.expr).chain(&survey.branches);
        let asks = exprs.flat_map(Expr::atoms).any(|atom| super::facts::asks_hardware(atom, test.config()));
        let most = need::thresholds(Gate::of(&script), &[], Quantity::Count).pop().unwrap_or(0);
        let one = survey.runs || asks || (self.options.pin_all && test.config().backends.is_empty());
        u32::try_from(most).unwrap_or(u32::MAX).max(u32::from(one))
    }
}
