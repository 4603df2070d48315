//! `[backends]`: declaring them, changing their keys, and narrowing the choice in a folder.

use super::Editor;
use super::file::suggest;
use super::keys::Settings;
use super::tables::Backend;
use super::values::{Shape, Span, Text, Texts};
use crate::backend::Spec;
use anyhow::Result;
use indexmap::IndexMap;
use rlit_device::{Emulator, Runtime};
use rlit_os::Env;
use std::sync::Arc;

/// Every backend named so far, also those that a folder has switched off.
#[derive(Clone, Default)]
pub struct Declared {
    entries: IndexMap<String, Entry>,
    /// For the backends that name none of their own.
    launcher: Vec<String>,
}

#[derive(Clone)]
struct Entry {
    spec: Spec,
    launcher: Option<Vec<String>>,
    emulator: Vec<String>,
    enabled: bool,
}

impl Declared {
    /// `env` gives the environment of the tests.
    pub fn enabled(&self, env: impl Fn() -> Env) -> Vec<Arc<Spec>> {
        let resolve = |entry: &Entry| {
            let launcher = entry.launcher.as_ref().unwrap_or(&self.launcher).clone();
            let emulator = Some(entry.emulator.clone()).filter(|words| !words.is_empty());
            let emulator =
                emulator.map(|words| Arc::new(Emulator { backend: entry.spec.name.clone(), words, env: env() }));
            Arc::new(Spec { launcher, emulator, ..entry.spec.clone() })
        };
        let entries = self.entries.values();
        entries.filter(|entry| entry.enabled).map(resolve).collect()
    }
}

impl Editor<'_> {
    pub fn backends(&mut self, settings: &Settings) -> Result<()> {
        if let Some(launcher) = &settings.compiler_launcher {
            self.draft.backends.launcher = self.words(launcher)?;
        }
        match &settings.backends {
            None => {}
            Some(Shape::One(never)) => match *never {},
            Some(Shape::List(names)) => {
                let entries = self.draft.backends.entries.values_mut();
                entries.for_each(|entry| entry.enabled = false);
                for item in names {
                    if let Some(name) = self.optional(Some(item))? {
                        let mut entry = self.entry(&name, None, item.span())?;
                        entry.enabled = true;
                        self.draft.backends.entries.insert(name, entry);
                    }
                }
            }
            Some(Shape::Table(tables)) => {
                for (name, table) in &tables.0 {
                    self.check_name(name)?;
                    let mut entry = self.entry(name, table.runtime, name.span())?;
                    self.change(&mut entry, table)?;
                    if entry.spec.runtime == Runtime::Host && !entry.emulator.is_empty() {
                        let span = table.emulator.as_ref().map_or(name.span(), |emulator| emulator.span());
                        return self
                            .fail(span, "the runtime 'host' has no device to emulate; give the command as 'run'");
                    }
                    self.draft.backends.entries.insert(name.to_string(), entry);
                }
            }
        }
        Ok(())
    }

    /// The backend of this name as it stands, or a new one.
    fn entry(&self, name: &str, runtime: Option<Runtime>, span: Span) -> Result<Entry> {
        let declared = &self.draft.backends.entries;
        if let Some(entry) = declared.get(name) {
            return Ok(entry.clone());
        }
        let Some(runtime) = runtime.or(Runtime::from_name(name)) else {
            let own = declared.keys().filter(|name| Runtime::from_name(name).is_none());
            let built_in = Runtime::ALL.map(Runtime::name);
            let known: Vec<_> = own.map(String::as_str).chain(built_in).collect();
            let hint = suggest(name, &known);
            let message = format!("unknown backend '{name}' (one of your own needs 'runtime'); {hint}");
            return self.fail(span, message);
        };
        let spec = Spec { name: name.to_owned(), ..Spec::builtin(runtime) };
        Ok(Entry { spec, launcher: None, emulator: Vec::new(), enabled: true })
    }

    fn change(&self, entry: &mut Entry, table: &Backend) -> Result<()> {
        let spec = &mut entry.spec;
        spec.runtime = table.runtime.unwrap_or(spec.runtime);
        entry.enabled = self.flag(table.enabled.as_ref(), entry.enabled)?;
        if let Some(compiler) = &table.compiler {
            spec.compiler = self.compiler(compiler)?;
        }
        for (text, field) in [(&table.build, &mut spec.build), (&table.run, &mut spec.run)] {
            if text.is_some() {
                *field = self.optional(text.as_ref())?;
            }
        }
        for (items, field) in [
            (&table.flags, &mut spec.flags),
            (&table.link_flags, &mut spec.link_flags),
            (&table.archs, &mut spec.archs),
        ] {
            if let Some(items) = items {
                *field = self.list(items)?;
            }
        }
        spec.flags.extend(self.list(&table.extra_flags)?);
        spec.link_flags.extend(self.list(&table.extra_link_flags)?);
        if let Some(suffixes) = &table.suffixes {
            spec.suffixes = Some(self.list(suffixes)?);
        }
        if let Some(launcher) = &table.compiler_launcher {
            entry.launcher = Some(self.words(launcher)?);
        }
        if let Some(emulator) = &table.emulator {
            entry.emulator = self.emulator(emulator)?;
        }
        if let Some(runners) = &table.runners {
            spec.runners = match &**runners {
                Shape::Table(by_arch) => (by_arch.0.iter())
                    .map(|(arch, labels)| Ok((arch.to_string(), self.items(labels)?)))
                    .collect::<Result<_>>()?,
                _ => vec![("*".to_owned(), self.items(runners)?)],
            };
        }
        Ok(())
    }

    /// The emulator's words. If its program is a relative path, that starts from the config's folder.
    fn emulator(&self, command: &Texts) -> Result<Vec<String>> {
        let mut words = self.words(command)?;
        if let Some(program) = words.first_mut() {
            *program = self.program(program).to_string_lossy().into_owned();
            if program.contains('=') {
                // The `env` of `%{run}` would take it for a variable, and start the program with no emulator.
                let cause =
                    format!("the emulator's program '{program}' has a '='; to set a variable, begin with 'env'");
                return self.fail(command.span(), cause);
            }
        }
        Ok(words)
    }

    /// A relative path starts from the config's folder. Anything else, such as a name with arguments, stays as it is.
    fn compiler(&self, text: &Text) -> Result<Option<String>> {
        Ok(self.optional(Some(text))?.map(|name| match self.program(&name) {
            path if path.is_absolute() && (path.exists() || !name.contains(' ')) => path.to_string_lossy().into_owned(),
            _ => name,
        }))
    }
}
