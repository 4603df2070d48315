//! From a script's steps to the lines that the shell runs.

use super::directives::Step;
use super::table::{self, Substitutions};
use super::{Error, Expr, HIDDEN_PERCENT, MAX_SCRIPT, Paths, Script, conditional, quoting};
use rlit_base::dialect::Dialect;
use rlit_base::units::Bytes;
use std::collections::HashMap;

/// Stands for `%{run}` until a device is leased. It is a Unicode noncharacter, so no test's text has it.
const RUN: &str = "\u{FDD0}";

/// Marks each use of a compiler. It is a noncharacter too.
const COMPILE: &str = "\u{FDD1}";

/// The values of the target substitutions, asked for only where a line uses them.
pub trait TargetValues {
    /// `name` is `build`, `cc`, `cxx`, `arch` or `backend`. For `run` the answer is not used.
    fn value(&self, name: &str) -> String;
}

/// One line of a test, after substitution.
#[derive(Clone, Debug)]
pub struct Line {
    /// `RUN: at line 3`, or `preamble command line`.
    pub origin: String,
    pub number: Option<u32>,
    text: String,
    /// It holds both branches of a `%if` whose condition is unknown.
    pub undecided: bool,
}

impl Line {
    /// Whether it uses `%{run}`.
    pub fn runs(&self) -> bool {
        self.text.contains(RUN)
    }

    /// Whether it uses `%{build}`, `%{cc}` or `%{cxx}`.
    pub fn compiles(&self) -> bool {
        self.text.contains(COMPILE)
    }

    /// Whether it does nothing but change the shell's own state.
    pub fn only_sets_up(&self) -> bool {
        let word = self.text.split_whitespace().next().unwrap_or_default();
        let changes_state = ["cd", "pushd", "popd", "export", "ulimit", "umask"].contains(&word);
        changes_state && !self.runs() && !self.compiles()
    }

    /// The command, with `run` for `%{run}`.
    pub fn text(&self, run: &str) -> String {
        let text = self.text.replace(COMPILE, "");
        if !self.runs() {
            return text;
        }
        let mut pieces = text.split(RUN);
        let first = pieces.next().unwrap_or_default().to_owned();
        pieces.fold(first, |done, rest| done + &rlit_shell::join_run(run, rest))
    }

    /// Cuts `%{build} ... && %{run} ...` in two, so that it can be built with no device and holds none meanwhile.
    fn in_stages(mut self) -> impl Iterator<Item = Line> {
        let between = self.text.find(COMPILE).zip(self.text.find(RUN)).map(|(compile, run)| compile..run);
        let cut =
            between.and_then(|between| quoting::conjunctions(&self.text).into_iter().rfind(|at| between.contains(at)));
        let second = cut.map(|at| {
            let second = Line { text: self.text[at + 2..].trim_start().to_owned(), ..self.clone() };
            self.text.truncate(self.text[..at].trim_end().len());
            second
        });
        std::iter::once(self).chain(second)
    }
}

/// Everything that a line's text depends on.
pub struct Expander<'a> {
    pub table: &'a Substitutions,
    pub paths: &'a Paths,
    pub dialect: Dialect,
    pub recursion_limit: Option<u32>,
    pub gpu_mem_unit: Option<Bytes>,
    /// `None` in a suite with no backends, where `%{run}` and the others are plain text.
    pub target: Option<&'a dyn TargetValues>,
    /// Answers each `%if`.
    pub decide: &'a dyn Fn(Expr) -> Option<bool>,
}

/// What a test's `DEFINE:` and `REDEFINE:` lines have done so far.
#[derive(Default)]
struct Definitions<'a> {
    /// In the reverse of the order in which they apply.
    own: Vec<(&'a str, &'a str)>,
    own_positions: HashMap<&'a str, usize>,
    /// By position in the config's list.
    of_config: HashMap<usize, &'a str>,
    of_paths: HashMap<&'a str, &'a str>,
}

impl Definitions<'_> {
    /// The newest of the first `count` definitions that `text` uses. Going by the text keeps a test with
    /// thousands of definitions from trying each on every line.
    fn newest_in(&self, text: &str, count: usize) -> Option<usize> {
        let names = text.match_indices('%').take_while(|_| count > 0).filter_map(|(start, _)| {
            let end = start + 1 + text[start + 1..].find(['}', '%'])?;
            self.own_positions.get(&text[start..=end]).copied()
        });
        names.filter(|&position| position < count).max()
    }
}

impl Expander<'_> {
    pub fn expand(&self, preamble: &[String], script: &Script) -> Result<Vec<Line>, Error> {
        let mut definitions = Definitions::default();
        let mut lines = Vec::new();
        for command in preamble {
            let line = self.line(None, command, &definitions).map_err(|cause| Error { line: None, cause })?;
            lines.extend(line.in_stages());
        }
        let mut size = 0;
        for step in &script.steps {
            match step {
                Step::Run { line, command } => {
                    let expanded = self.line(Some(*line), command, &definitions);
                    let expanded = expanded.map_err(|cause| Error::at(*line, cause))?;
                    size += expanded.text.len();
                    if size > MAX_SCRIPT {
                        let cause =
                            format!("the expanded lines pass the size limit of {} MiB in all", MAX_SCRIPT >> 20);
                        return Err(Error::at(*line, cause));
                    }
                    lines.extend(expanded.in_stages());
                }
                Step::Define { line, again, name, value } => {
                    self.define(&mut definitions, *again, name, value).map_err(|cause| Error::at(*line, cause))?;
                }
            }
        }
        Ok(lines)
    }

    fn define<'s>(
        &self,
        known: &mut Definitions<'s>,
        again: bool,
        name: &'s str,
        value: &'s str,
    ) -> Result<(), String> {
        let entries = self.table.entries().iter().enumerate();
        let of_config: Vec<_> = entries.filter(|(_, entry)| entry.key.contains(name)).collect();
        let own = known.own_positions.get(name).copied();
        let of_paths = self.paths.defines(name, self.dialect);
        let count = of_config.len() + usize::from(own.is_some()) + usize::from(of_paths);
        match (again, count, own, of_config.first()) {
            (false, 0, ..) => {
                known.own_positions.insert(name, known.own.len());
                known.own.push((name, value));
            }
            (false, ..) => {
                return Err(format!("DEFINE: '{name}' is already defined; REDEFINE: changes it"));
            }
            (true, 0, ..) => {
                return Err(format!("REDEFINE: '{name}' is not defined; DEFINE: makes it"));
            }
            (true, 1, Some(position), _) => known.own[position].1 = value,
            (true, 1, _, Some((index, entry))) if entry.key == name => _ = known.of_config.insert(*index, value),
            (true, 1, _, None) => _ = known.of_paths.insert(name, value),
            (true, ..) => {
                let patterns: Vec<_> = of_config.iter().map(|(_, entry)| entry.key.as_str()).collect();
                let patterns = patterns.join("', '");
                return Err(format!(
                    "REDEFINE: '{name}' must be the whole of just one pattern, but is in '{patterns}'"
                ));
            }
        }
        Ok(())
    }

    fn line(&self, number: Option<u32>, command: &str, definitions: &Definitions<'_>) -> Result<Line, String> {
        let origin = number.map_or("preamble command line".to_owned(), |number| format!("RUN: at line {number}"));
        // Under a Python config, patterns see lit's own label ahead of the command, and some suites rewrite it.
        let is_labelled = self.dialect != Dialect::Toml;
        let mut before = if is_labelled {
            format!("%dbg({origin}) {command}").trim_end().to_owned()
        } else {
            command.trim_start().to_owned()
        };
        let mut undecided = false;
        let mut text = self.round(before.clone(), definitions, &mut undecided)?;
        if let Some(limit) = self.recursion_limit {
            for _ in 0..limit {
                if text == before {
                    break;
                }
                before.clone_from(&text);
                text = self.round(text, definitions, &mut undecided)?;
            }
            if text != before {
                let command = command.trim();
                return Err(format!(
                    "Recursive substitution of '{command}' did not complete in the recursion limit ({limit})"
                ));
            }
        }
        let text = text.replace(HIDDEN_PERCENT, "%");
        let (origin, text) = if is_labelled { split_label(&text) } else { (&*origin, &*text) };
        Ok(Line { origin: origin.to_owned(), number, text: text.trim_start().to_owned(), undecided })
    }

    /// Applies every substitution once, each to the result of the one before.
    fn round(&self, text: String, definitions: &Definitions<'_>, undecided: &mut bool) -> Result<String, String> {
        table::check_length(text.len())?;
        let mut text = Text::new(text);
        if text.0.contains("%if ") {
            text = Text::new(conditional::resolve(&text.0, &mut |condition| {
                let expr = Expr::parse(condition, self.gpu_mem_unit).map_err(|cause| format!("in %if: {cause}"))?;
                let value = (self.decide)(expr);
                *undecided |= value.is_none();
                Ok(value)
            })?);
        }
        let mut applied = definitions.own.len();
        while let Some(position) = definitions.newest_in(&text.0, applied) {
            let (name, value) = definitions.own[position];
            text.replace(name, value)?;
            applied = position;
        }
        // A backend's own build command may use the config's substitutions, and those may use `%{build}`.
        if !self.table.entries().iter().any(|entry| entry.key == "%{build}") {
            self.substitute_target(&mut text, &["build"])?;
        }
        for index in 0..self.table.entries().len() {
            let changed = self.table.apply(index, definitions.of_config.get(&index).copied(), &text.0)?;
            text.update(changed);
        }
        self.substitute_target(&mut text, &["build", "cc", "cxx", "arch", "backend", "run"])?;
        for (name, value) in &definitions.of_paths {
            text.replace(name, value)?;
        }
        self.paths.expand(text.0.trim(), self.dialect)
    }

    fn substitute_target(&self, text: &mut Text, names: &[&str]) -> Result<(), String> {
        let Some(target) = self.target else {
            return Ok(());
        };
        for &name in names {
            let key = format!("%{{{name}}}");
            if text.0.contains(&key) {
                let value = target.value(name);
                match name {
                    "run" => text.replace(&key, RUN)?,
                    "build" | "cc" | "cxx" => text.replace(&key, &format!("{COMPILE}{value}"))?,
                    _ => text.replace(&key, &value)?,
                }
            }
        }
        Ok(())
    }
}

/// The label, as the substitutions have left it, and the command.
fn split_label(text: &str) -> (&str, &str) {
    let parts = text.strip_prefix("%dbg(").and_then(|rest| rest.split_once(')'));
    parts.filter(|(label, _)| !label.contains(['\'', '"'])).unwrap_or(("command line", text))
}

/// A line in which every `%%` is hidden, including any that a substitution has just brought in.
struct Text(String);

impl Text {
    fn new(text: String) -> Text {
        Text(if text.contains("%%") { text.replace("%%", HIDDEN_PERCENT) } else { text })
    }

    fn update(&mut self, changed: Option<String>) {
        if let Some(text) = changed {
            *self = Text::new(text);
        }
    }

    fn replace(&mut self, key: &str, value: &str) -> Result<(), String> {
        self.update(table::replace(&self.0, key, value)?);
        Ok(())
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;
    use crate::Substitution;

    struct Target;

    impl TargetValues for Target {
        fn value(&self, name: &str) -> String {
            if name == "build" { "%{cc} %flags %s".into() } else { name.to_uppercase() }
        }
    }

    fn expand_in(
        dialect: Dialect,
        table: &[(&str, &str)],
        limit: Option<u32>,
        source: &str,
    ) -> Result<Vec<Line>, Error> {
        let entry = |&(key, value): &(&str, &str)| Substitution {
            key: key.into(),
            regex: true,
            value: value.into(),
            captures: key.contains('('),
        };
        let expander = Expander {
            table: &Substitutions::new(table.iter().map(entry).collect()),
            paths: &Paths { source: "/src/a.b.c".into(), scratch: "/out/%s/a.b.c".into(), forward_slashes: false },
            dialect,
            recursion_limit: limit,
            gpu_mem_unit: None,
            target: Some(&Target),
            decide: &|expr| expr.evaluate(&|atom| Some(atom.text == "yes")),
        };
        expander.expand(&[], &Script::parse(source.as_bytes(), dialect, None)?)
    }

    fn expand(table: &[(&str, &str)], source: &str) -> Vec<String> {
        expand_in(Dialect::Toml, table, None, source).unwrap().iter().map(|line| line.text("RUN")).collect()
    }

    #[test]
    fn paths_have_all_their_forms() {
        let source = "RUN: %s %S %p %t %T %:s %/s %{s:stem} %{s:basename} %basename_t %{fs-src-root} %stuff %%s %x";
        let expected = "/src/a.b.c /src /src /out/%s/a.b.c.tmp /out/%s src/a.b.c /src/a.b.c a.b a.b.c a.b.c / /src/a.b.ctuff %s %x";
        assert_eq!(expand(&[], source), [expected]);
        assert_eq!(expand_in(Dialect::Lit(23), &[], None, "RUN: %T").unwrap()[0].text(""), "%T");
    }

    #[test]
    fn entries_apply_once_in_order() {
        let table = [("%a", "%b %%b"), ("%b", "%a"), (r"<(\w)>", r"\1\1"), ("%greet", "hello")];
        assert_eq!(expand(&table, "RUN: %a <x> %greeting"), ["%a %b xx helloing"]);
    }

    #[test]
    fn only_a_python_suite_sees_lits_label() {
        let table = [("line", "row"), ("^a", "b")];
        let seen = |dialect| {
            let line = expand_in(dialect, &table, None, "RUN: a").unwrap().remove(0);
            format!("{}: {}", line.origin, line.text(""))
        };
        assert_eq!(seen(Dialect::Toml), "RUN: at line 1: b");
        assert_eq!(seen(Dialect::Lit(23)), "RUN: at row 1: a");
    }

    #[test]
    fn a_definition_sees_only_earlier_ones() {
        let source = "DEFINE: %{a} = 1%{b}\nDEFINE: %{b} = 2%{a}\nRUN: %{b}\nREDEFINE: %{a} = 3\nREDEFINE: %{c} = 4\nRUN: %{b}%{c}";
        assert_eq!(expand(&[("%{c}", "0")], source), ["21%{b}", "234"]);
        for source in ["DEFINE: %{c} = 1", "DEFINE: %{pathsep} = 1", "REDEFINE: %{d} = 1", "REDEFINE: %{c} = 1"] {
            assert_eq!(expand_in(Dialect::Toml, &[("x%{c}", "")], None, source).unwrap_err().line, Some(1), "{source}");
        }
    }

    #[test]
    fn recursion_stops_at_its_limit() {
        assert!(expand_in(Dialect::Lit(23), &[], Some(0), "RUN:").is_ok());
        let table = [("%a", "%if yes %{done%}"), ("%b", "%a")];
        assert_eq!(expand_in(Dialect::Toml, &table, Some(3), "RUN: %b %%b").unwrap()[0].text(""), "done %b");
        assert!(
            expand_in(Dialect::Toml, &table, Some(2), "RUN: %b").unwrap_err().cause.contains("recursion limit (2)")
        );
        let error = expand_in(Dialect::Toml, &[("%a", &"%a ".repeat(9999))], Some(99), "RUN: %a").unwrap_err();
        assert!(error.cause.contains("size limit of 16 MiB"));
    }

    #[test]
    fn building_and_running_are_told_apart_through_any_substitution() {
        let table = [("%go", "%{run} %{arch}"), ("%flags", "-O2")];
        let lines = expand_in(Dialect::Toml, &table, None, "RUN: %{build} && cd x && %go && y\nRUN: %%{run}").unwrap();
        let seen: Vec<_> = lines.iter().map(|line| (line.text("RUN"), line.compiles(), line.runs())).collect();
        let expected =
            [("CC -O2 /src/a.b.c && cd x", true, false), ("RUN ARCH && y", false, true), ("%{run}", false, false)];
        assert_eq!(seen, expected.map(|(text, compiles, runs)| (text.to_owned(), compiles, runs)));
    }
}
