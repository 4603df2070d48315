//! A test's build commands in a form that a machine with no compiler can work out too, and compare.

use super::{paths, preamble, split};
use crate::backend::Spec;
use crate::format::planning::Candidate;
use crate::plan::expand::expander;
use rlit_script::TargetValues;
use rlit_shell::{quote, sections};

/// The target's substitutions as the config gives them, with no compiler looked up.
/// The arch is left out: it is part of the name under which a build is kept.
struct AsDeclared<'a>(&'a Spec);

impl TargetValues for AsDeclared<'_> {
    fn value(&self, name: &str) -> String {
        let spec = self.0;
        let compiler = spec.compiler.clone().unwrap_or_else(|| format!("{}-compiler", spec.runtime.name()));
        let quoted = |flags: &[String]| Vec::from_iter(flags.iter().map(|flag| quote(flag))).join(" ");
        let (flags, link_flags) = (quoted(&spec.flags), quoted(&spec.link_flags));
        match (name, &spec.build) {
            ("build", Some(build)) => format!("{build} {flags} {link_flags}"),
            ("build", None) => format!("%{{cc}} {flags} %s {link_flags}"),
            ("cc", _) => compiler.replace('%', "%%"),
            ("cxx", _) => format!("{} --as-c++", compiler.replace('%', "%%")),
            ("arch", _) => "ARCH".into(),
            ("backend", _) => spec.name.clone(),
            _ => String::new(),
        }
    }
}

/// The words of each line that builds or sets up a build, with every substitution and `%if` worked out.
pub fn recipe(candidate: &Candidate<'_>) -> Vec<Vec<String>> {
    let Candidate { instance, script, features, .. } = *candidate;
    let backend = features.target.map(|target| &*target.backend);
    let spec = instance.test.config().backends.iter().find(|spec| Some(&*spec.name) == backend);
    let values = spec.map(|spec| AsDeclared(spec));
    let (paths, decide) = (paths(instance, features.planner), |expr| features.value(&expr));
    let target = values.as_ref().map(|values| values as &dyn TargetValues);
    let lines = expander(&instance.test.folder, &paths, target, &decide).expand(preamble(&instance.test), script);
    let lines = lines.unwrap_or_default();

    let builds = split::builds(&lines);
    let last_build = builds.iter().rposition(|&builds| builds).unwrap_or(0);
    let counts = |position: usize| builds[position] || (position < last_build && lines[position].only_sets_up());
    let words_of = |position: usize| {
        let text = lines[position].text("");
        let commands = sections(&text).into_iter();
        let mut words: Vec<_> = commands.flat_map(|it| it.words.into_iter().chain([it.then.text().into()])).collect();
        words.pop_if(|last| last == ";");
        words
    };
    (0..lines.len()).filter(|&position| counts(position)).map(words_of).collect()
}
