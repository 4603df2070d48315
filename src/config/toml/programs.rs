//! Programs that a config looks for (`[tools]`) or asks (`[queries]`) while it loads.

use super::Editor;
use super::tables::{Query, Tool, ToolSearch};
use super::values::{Shape, Table, Text};
use crate::config::files::SIZE_LIMIT;
use anyhow::Result;
use rlit_base::text;
use rlit_os as os;
use rlit_script::Substitution;
use rlit_shell as shell;
use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::Duration;

const QUERY_SECONDS: u32 = 60;

impl Editor<'_> {
    /// Looks in `folders`, then on the tests' `PATH`.
    fn find(&self, name: &str, folders: &[PathBuf]) -> Option<PathBuf> {
        let path = self.draft.config.env.get(OsStr::new("PATH"));
        let on_path = path.into_iter().flat_map(std::env::split_paths);
        let search = std::env::join_paths(folders.iter().cloned().chain(on_path)).ok();
        which::which_in(self.program(name), search, self.file.folder()).ok()
    }

    pub fn tools(&mut self, tools: &Table<Tool>) -> Result<()> {
        tools.0.iter().try_for_each(|(name, tool)| self.tool(name, tool))
    }

    fn tool(&mut self, name: &Text, tool: &Tool) -> Result<()> {
        self.check_name(name)?;
        let plain = ToolSearch::default();
        let (names, search) = match &**tool {
            Shape::Table(search) => match &search.names {
                Some(names) => (self.list(names)?, search),
                None => (vec![name.to_string()], search),
            },
            _ => (self.items(tool)?, &plain),
        };
        let folders = self.list(&search.dirs)?;
        let folders: Vec<_> = folders.iter().map(|folder| self.beside(folder)).collect();
        let found = names.iter().find_map(|name| self.find(name, &folders));
        if found.is_none() && self.flag(search.required.as_ref(), false)? {
            let places = folders.iter().map(|folder| format!("in {} or ", folder.display()));
            let (names, places) = (names.join(" or "), places.collect::<String>());
            return self.fail(name.span(), format!("{names} was not found {places}on PATH"));
        }

        // With none found the first name stands, so that a test which uses it anyway says what is missing.
        let program = match &found {
            Some(path) => path.to_string_lossy().into_owned(),
            None => names.first().unwrap_or(name).clone(),
        };
        let words = [vec![program], self.list(&search.args)?].concat();
        let quoted: Vec<_> = words.iter().map(|word| shell::quote(word)).collect();
        let value = quoted.join(" ").replace('%', "%%");
        let as_word = self.flag(search.word.as_ref(), false)?;
        let key = if as_word {
            // One pattern for both spellings: a second would find the name again in the quoted path.
            let name = regex::escape(name);
            format!(r"%\{{{name}\}}|(?<![-+./\w%{{<]){name}(?![-+./\w}}])")
        } else {
            format!("%{{{}}}", **name)
        };
        let entry = Substitution { key, regex: as_word, value, captures: false };
        self.lists().set_tool(name, entry);

        let config = &mut self.draft.config;
        if found.is_some() {
            config.features.insert(name.to_string());
        } else {
            config.features.remove(name.as_str());
            config.absent_features.insert(name.to_string());
        }
        Ok(())
    }

    pub fn queries(&mut self, queries: &Table<Query>) -> Result<()> {
        for (name, query) in &queries.0 {
            let value = match (self.ask(query)?, &query.default) {
                (Ok(value), _) => value,
                (Err(_), Some(default)) => self.scalar(default)?,
                (Err(cause), None) => {
                    let message = format!("{cause}; give the query a 'default' if that may happen");
                    return self.fail(query.command.span(), message);
                }
            };
            self.draft.queries.insert(name.to_string(), value);
        }
        Ok(())
    }

    /// The outer error is a fault in the config; the inner one says why the command gave no answer.
    fn ask(&mut self, query: &Query) -> Result<Result<String, String>> {
        let words = self.words(&query.command)?;
        let seconds = query.timeout.as_ref().map(|seconds| self.number(seconds, 1));
        let seconds = seconds.transpose()?.unwrap_or(QUERY_SECONDS);
        let feature = self.optional(query.feature.as_ref())?;
        let regex = query.regex.as_ref().map(|pattern| {
            let mut builder = regex::RegexBuilder::new(&self.text(pattern)?);
            self.at(pattern.span(), builder.multi_line(true).build())
        });
        let regex = regex.transpose()?;
        let (stdout, stderr) = match self.output(&words, seconds) {
            Ok(streams) => streams,
            Err(cause) => {
                self.draft.config.absent_features.extend(feature);
                return Ok(Err(cause));
            }
        };
        let Some(regex) = regex else {
            self.draft.config.features.extend(feature);
            return Ok(Ok(stdout.trim().to_owned()));
        };
        let mut first = None;
        for found in regex.captures_iter(&stdout).chain(regex.captures_iter(&stderr)) {
            first.get_or_insert_with(|| found.get(1).map_or(&found[0], |one| one.as_str()).to_owned());
            if let Some(template) = &feature {
                let mut name = String::new();
                found.expand(template, &mut name);
                self.draft.config.features.insert(name);
            }
        }
        Ok(first.ok_or(format!("the output of {} has no match for the regex", words[0])))
    }

    fn output(&self, words: &[String], seconds: u32) -> Result<(String, String), String> {
        let (name, arguments) = words.split_first().ok_or("the command is empty")?;
        let program = self.find(name, &[]).ok_or(format!("{name} was not found"))?;
        let argv: Vec<OsString> = std::iter::once(program.into()).chain(arguments.iter().map(Into::into)).collect();
        let (env, limit) = (&self.draft.config.env, Duration::from_secs(seconds.into()));
        let captured = os::run_with_limit(&argv, env, Some(self.file.folder()), limit, SIZE_LIMIT);
        let captured = captured.map_err(|error| match error.kind() {
            ErrorKind::TimedOut => format!("{name} gave no answer in {seconds} s"),
            _ => format!("cannot run {name}: {error}"),
        })?;
        let stream = |bytes| text::decode(bytes).replace("\r\n", "\n");
        let (stdout, stderr) = (stream(&captured.stdout), stream(&captured.stderr));
        match (captured.status, stderr.lines().last()) {
            (0, _) => Ok((stdout, stderr)),
            (status, Some(line)) => Err(format!("{name} ended with status {status} ({line})")),
            (status, None) => Err(format!("{name} ended with status {status}")),
        }
    }
}
