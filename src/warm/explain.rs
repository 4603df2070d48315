//! What `--explain` says of warm tools. Each program is started as far as `main`, as a run would start it.

use super::{Rules, objection};
use crate::config::Format;
use crate::format::{Instance, Member};
use crate::tasks::Options;
use indexmap::IndexSet;
use rlit_os::Env;
use rlit_shell as shell;
use rlit_warm::Pool;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::PathBuf;

/// Commands that a shell carries out itself, or that only prepare a test's folder.
const NO_PROGRAMS: [&str; 13] =
    [":", "cat", "cd", "diff", "echo", "export", "mkdir", "popd", "pushd", "rm", "ulimit", "umask", "@echo"];
const BUILT_IN: [&str; 3] = ["FileCheck", "count", "split-file"];

pub struct Explainer<'a> {
    rules: Rules<'a>,
    options: &'a Options,
    /// What was found of each program.
    found: HashMap<PathBuf, String>,
}

impl<'a> Explainer<'a> {
    pub fn new(instances: &'a [Instance], options: &'a Options) -> Explainer<'a> {
        Explainer { rules: Rules::new(instances, options), options, found: HashMap::new() }
    }

    /// One line for the whole test, or one for each of its programs.
    pub fn of(&mut self, instance: &Instance) -> Vec<String> {
        let Some(job) = instance.job() else { return Vec::new() };
        if let Some(why) = self.rules.against(instance) {
            return vec![format!("no, because {why}")];
        }
        let (config, commands) = (instance.test.config(), job.work.commands(Member { instance, job }, &[]));
        let lines = || commands.lines().filter(|line| !line.starts_with('#'));
        // The first line of a test with RUN lines is rlit's own, and enters its folder.
        if matches!(config.format, Format::Shell { external: true, .. }) && !lines().skip(1).all(shell::is_plain) {
            return vec!["no, because its script needs bash for more than pipes and redirections".into()];
        }
        let names: IndexSet<String> =
            lines().flat_map(shell::outline).filter_map(|it| it.words.into_iter().next()).collect();
        let names = names.into_iter().filter(|name| !NO_PROGRAMS.contains(&&**name));
        let runs_real_not = self.options.execute.builtin_tools != shell::BuiltinTools::Always;
        let describe = |name: String| {
            let follows_not = ["/not", "/not --crash"].iter().any(|not| commands.contains(&format!("{not} {name} ")));
            let exception = if runs_real_not && follows_not { " (but the program `not` starts it anew)" } else { "" };
            format!("{name}: {}{exception}", self.of_program(&name, &config.env))
        };
        names.map(describe).collect()
    }

    fn of_program(&mut self, name: &str, env: &Env) -> String {
        let is_built_in = match self.options.execute.builtin_tools {
            shell::BuiltinTools::Auto => BUILT_IN.contains(&name),
            shell::BuiltinTools::Always => BUILT_IN.contains(&name.rsplit('/').next().unwrap_or(name)),
            shell::BuiltinTools::Never => false,
        };
        if is_built_in {
            return "no, because it is built in".into();
        }
        let Ok(program) = which::which_in(name, env.get(OsStr::new("PATH")), "/") else {
            return "no, because it is not there before the test runs".into();
        };
        let proviso =
            if Pool::may_pay(self.rules.tests) { "once a few tests have used it" } else { "in a run of more tests" };
        let examine = |program: &PathBuf| match Pool::examine(program, env, objection) {
            Ok(_) => format!("yes, {proviso}"),
            Err(why) => format!("no, because {why}"),
        };
        self.found.entry(program).or_insert_with_key(examine).clone()
    }
}
