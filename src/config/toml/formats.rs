//! The keys that choose a folder's test format.

use super::Editor;
use super::keys::{self, Settings};
use super::values::At;
use crate::config::{Format, TestPrograms};
use crate::executable::Framework;
use anyhow::Result;
use std::sync::Arc;

/// The formats that only a TOML config can choose, with their settings. Each finds its own tests.
#[derive(Clone)]
pub enum NativeFormat {
    /// `[googletest]` and `[catch2]`, whose tests are cases.
    Cases(Vec<(Framework, Arc<TestPrograms>)>),
}

impl Editor<'_> {
    pub fn format(&mut self, settings: &Settings) -> Result<()> {
        let mut kinds = Vec::new();
        for (framework, table) in [(Framework::GoogleTest, &settings.googletest), (Framework::Catch2, &settings.catch2)]
        {
            let Some(table) = table else { continue };
            if settings.shell.is_some() || settings.preamble.is_some() {
                return self.fail(table.span(), format!("{framework:?} programs have no shell or preamble"));
            }
            kinds.push((framework, Arc::new(self.test_programs(table)?)));
        }
        if !kinds.is_empty() {
            self.draft.config.format = Format::Native(NativeFormat::Cases(kinds));
            self.pass_whole_environment();
        }
        if settings.shell.is_some() || settings.preamble.is_some() {
            let (mut external, mut preamble) = match &self.draft.config.format {
                Format::Shell { external, preamble } => (*external, preamble.clone()),
                _ => (false, Vec::new()),
            };
            if let Some(shell) = &settings.shell {
                external = match self.text(shell)?.as_str() {
                    "internal" => false,
                    "external" => true,
                    _ => return self.fail(shell.span(), r#"expected "internal" or "external""#),
                };
            }
            if let Some(commands) = &settings.preamble {
                preamble = self.list(commands)?;
            }
            self.draft.config.format = Format::Shell { external, preamble };
        }
        let pipefail = self.flag(settings.pipefail.as_ref(), self.draft.config.pipefail)?;
        self.draft.config.pipefail = pipefail;
        Ok(())
    }

    fn test_programs(&self, table: &At<keys::TestPrograms>) -> Result<TestPrograms> {
        let endings = match &table.suffix {
            Some(suffix) => vec![self.text(suffix)?],
            None => self.draft.config.suffixes.clone(),
        };
        if endings.is_empty() {
            let message = r#"say how the programs' names end, as in suffix = "Tests""#;
            return self.fail(table.span(), message);
        }
        let with_extension =
            |ending: &String| [std::env::consts::EXE_SUFFIX, ".py"].map(|extension| format!("{ending}{extension}"));
        let subdirs = table.subdirs.as_ref().map(|subdirs| self.list(subdirs));
        let run_under = table.run_under.as_ref().map(|command| self.words(command));
        Ok(TestPrograms {
            subdirs: subdirs.transpose()?.unwrap_or(vec![".".into()]),
            suffixes: endings.iter().flat_map(with_extension).collect(),
            prefix: self.optional(table.prefix.as_ref())?,
            run_under: run_under.transpose()?.unwrap_or_default(),
            python: "python3".into(),
            listed: Default::default(),
        })
    }
}
