//! The keys that choose a folder's test format.

use super::Editor;
use super::keys::{self, Settings};
use super::values::At;
use crate::config::{Format, GoogleTest};
use anyhow::Result;
use std::sync::Arc;

impl Editor<'_> {
    pub fn format(&mut self, settings: &Settings) -> Result<()> {
        if let Some(table) = &settings.googletest {
            if settings.shell.is_some() || settings.preamble.is_some() {
                return self.fail(table.span(), "GoogleTest programs have no shell or preamble");
            }
            self.draft.config.format = Format::GoogleTest(Arc::new(self.googletest(table)?));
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

    fn googletest(&self, table: &At<keys::GoogleTest>) -> Result<GoogleTest> {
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
        Ok(GoogleTest {
            subdirs: subdirs.transpose()?.unwrap_or(vec![".".into()]),
            suffixes: endings.iter().flat_map(with_extension).collect(),
            prefix: self.optional(table.prefix.as_ref())?,
            run_under: run_under.transpose()?.unwrap_or_default(),
            python: "python3".into(),
            listed: Default::default(),
        })
    }
}
