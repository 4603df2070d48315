//! What a test's lines use on any target, and so which targets it gets an instance on.

use super::{paths, preamble};
use crate::format::{Instance, planning};
use crate::plan::expand::expander;
use crate::plan::features::asks_target;
use crate::plan::{Conditions, Planner};
use rlit_script::{self as script, Expr, Line, Script, TargetValues};
use std::cell::{Cell, RefCell};

/// What a script uses, on any target and in either branch of each `%if`.
pub struct Survey {
    /// It has a target's substitution, or asks about a target's feature.
    pub uses_target: bool,
    /// It has a `%{run}`.
    pub runs: bool,
    /// The conditions of its `%if`s.
    pub branches: Vec<Expr>,
    pub lines: Result<Vec<Line>, script::Error>,
}

/// Stands in for a target, and notes whether any of its substitutions is asked for.
struct Recorder(Cell<bool>);

impl TargetValues for Recorder {
    fn value(&self, _: &str) -> String {
        self.0.set(true);
        String::new()
    }
}

pub fn survey(instance: &Instance, script: &Script, planner: &Planner) -> Survey {
    let test = &instance.test;
    let (recorder, branches) = (Recorder(Cell::new(false)), RefCell::new(Vec::new()));
    let keep_both = |expr| {
        branches.borrow_mut().push(expr);
        None
    };
    let paths = paths(instance, planner);
    let target = (!test.config().backends.is_empty()).then_some(&recorder as &dyn TargetValues);
    let lines = expander(&test.folder, &paths, target, &keep_both).expand(preamble(test), script);
    let (branches, conditions) = (branches.into_inner(), Conditions::of(script, &instance.rules));
    let mut atoms = conditions.all().map(|condition| &condition.expr).chain(&branches).flat_map(Expr::atoms);
    let uses_target = recorder.0.get() || atoms.any(|atom| asks_target(atom, test.config()));
    drop(atoms);
    Survey { uses_target, runs: lines.iter().flatten().any(Line::runs), branches, lines }
}

/// One instance for each target of the backends that take the file, or the plain one if it uses no target.
pub fn instances(mut plain: Instance, planner: &Planner) -> Vec<Instance> {
    plain.script = plain.test.config().unsupported.is_none().then(|| plain.script().ok()).flatten();
    let config = plain.test.config();
    let uses_target = plain.script.as_ref().is_some_and(|script| survey(&plain, script, planner).uses_target);
    let specs: Vec<_> =
        config.backends.iter().map(|spec| &**spec).filter(|spec| spec.takes(plain.file_name())).collect();
    if !uses_target || specs.is_empty() {
        return planning::on_host(plain, planner);
    }
    planner.machine.targets(&specs, &config.env).into_iter().flatten().map(|target| plain.on(target)).collect()
}
