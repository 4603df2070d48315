//! The environment of a TOML suite's tests: what is passed through, then `pass-env` and `[env]`.

use super::Editor;
use super::keys::Settings;
use super::tables::{Variable, VariableEdit};
use super::values::{Shape, Span, Text, Texts};
use crate::config::{Config, Options};
use anyhow::Result;
use rlit_os::Env;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::sync::Arc;

/// What lit hands on, if it is not empty.
const GENERAL: &str = "HOME TERM TMP TMPDIR TEMP TEMPDIR LIBRARY_PATH LD_LIBRARY_PATH LD_PRELOAD \
    SOURCE_DATE_EPOCH SSH_AUTH_SOCK FILECHECK_OPTS GTEST_FILTER CLANG CLANG_TOOLCHAIN_PROGRAM_TIMEOUT \
    LLDB LLVM_PROFILE_FILE *SAN_SYMBOLIZER_PATH LLVM_SYMBOLIZER_PATH *SAN_OPTIONS \
    SANITIZER_IGNORE_CVE_2016_2143 ADB ADB_SERVER_SOCKET ANDROID_SERIAL AVRLIT_BOARD AVRLIT_PORT \
    DFLTCC QEMU_CPU QEMU_LD_PREFIX SYSTEMROOT VCINSTALLDIR VCToolsinstallDir VSINSTALLDIR \
    WindowsSdkDir WindowsSDKLibVersion";

const WINDOWS: &str = "COMSPEC INCLUDE LIB PATHEXT USERPROFILE";

/// Whether `name` fits `pattern`, in which one `*` stands for any text.
fn fits(pattern: &str, name: &str) -> bool {
    match pattern.split_once('*') {
        Some((start, end)) => (name.strip_prefix(start)).is_some_and(|rest| rest.ends_with(end)),
        None => pattern == name,
    }
}

/// Copies the variables of rlit's own environment that fit one of the patterns.
fn pass(env: &mut Env, patterns: &[&str], even_empty: bool) {
    let spell = |pattern: &&str| if cfg!(windows) { pattern.to_ascii_uppercase() } else { pattern.to_string() };
    let patterns: Vec<String> = patterns.iter().map(spell).collect();
    env.extend(rlit_os::own_variables().filter(|(name, value)| {
        let name = name.to_str().unwrap_or_default();
        (even_empty || !value.is_empty()) && patterns.iter().any(|pattern| fits(pattern, name))
    }));
}

/// A path list with folders put around it.
fn surround(before: &[PathBuf], list: Option<&OsStr>, after: &[PathBuf]) -> OsString {
    let parts = (before.iter().map(|folder| folder.as_os_str()))
        .chain(list.filter(|list| !list.is_empty()))
        .chain(after.iter().map(|folder| folder.as_os_str()));
    let separator = if cfg!(windows) { ";" } else { ":" };
    parts.collect::<Vec<_>>().join(separator.as_ref())
}

/// The settings of a suite whose file is empty.
pub fn defaults(options: &Options) -> Config {
    let mut env = Env::new();
    let words = |list: &'static str| list.split(' ').collect::<Vec<_>>();
    pass(&mut env, &words(GENERAL), false);
    // Empty values count here: an empty device list hides every device.
    env.extend(rlit_os::own_variables().filter(|(name, _)| name.to_str().is_some_and(crate::backend::inherits)));
    if cfg!(windows) {
        pass(&mut env, &words(WINDOWS), false);
        // Or Windows takes a program with `setup` or `patch` in its name for an installer, and asks for privileges.
        env.insert("__COMPAT_LAYER".into(), "RunAsInvoker".into());
    }
    // Tests start in other folders, where a relative --path would mean something else.
    let first: Vec<_> = options.path.iter().flat_map(std::path::absolute).collect();
    let path = surround(&first, std::env::var_os("PATH").as_deref(), &[]);
    env.insert("PATH".into(), path);
    env.insert("LLVM_DISABLE_CRASH_REPORT".into(), "1".into());
    let leak_check = options.valgrind && options.valgrind_leak_check;
    let features = [("valgrind", options.valgrind), ("vg_leak", leak_check)];
    Config {
        env: Arc::new(env),
        features: (features.iter().filter(|(_, on)| *on)).map(|(name, _)| name.to_string()).collect(),
        pipefail: true,
        retries: options.max_retries.unwrap_or(0),
        per_test_coverage: options.per_test_coverage,
        ..Config::default()
    }
}

fn uses_query(variable: &Variable) -> bool {
    let in_text = |text: &str| text.contains("${query:");
    let in_list = |list: &Texts| match &**list {
        Shape::One(text) => in_text(text),
        Shape::List(items) => items.iter().any(|item| in_text(item)),
        Shape::Table(never) => match *never {},
    };
    match &**variable {
        Shape::One(value) => in_text(&value.text),
        Shape::List(never) => match *never {},
        Shape::Table(edit) => {
            edit.default.iter().any(|value| in_text(&value.text))
                || edit.prepend.iter().chain(&edit.append).any(in_list)
        }
    }
}

impl Editor<'_> {
    /// Sets the variables that use a query's value, or else the rest.
    pub fn environment(&mut self, settings: &Settings, after_queries: bool) -> Result<()> {
        if !after_queries && !settings.pass_env.is_empty() {
            let patterns = self.list(&settings.pass_env)?;
            let patterns: Vec<_> = patterns.iter().map(String::as_str).collect();
            let env = Arc::make_mut(&mut self.draft.config.env);
            // It is always passed, and holds --path besides.
            let path = env.remove_entry(OsStr::new("PATH"));
            pass(env, &patterns, true);
            env.extend(path);
        }
        for (name, variable) in &settings.env.0 {
            if uses_query(variable) == after_queries {
                let value = self.variable(name, variable)?;
                let env = Arc::make_mut(&mut self.draft.config.env);
                if value.is_none() {
                    self.draft.removed.insert(name.as_str().into());
                }
                rlit_os::set_variable(env, name.as_str(), value);
            }
        }
        Ok(())
    }

    /// Hands on each variable that the config has neither set nor removed, as a shell does to a program run by hand.
    pub fn pass_whole_environment(&mut self) {
        let env = Arc::make_mut(&mut self.draft.config.env);
        let is_same = |a: &OsString, b: &OsString| a == b || (cfg!(windows) && a.eq_ignore_ascii_case(b));
        let is_removed = |name: &OsString| self.draft.removed.iter().any(|removed| is_same(removed, name));
        for (name, value) in rlit_os::own_variables().filter(|(name, _)| !is_removed(name)) {
            env.entry(rlit_os::variable_key(env, name)).or_insert(value);
        }
    }

    fn variable(&self, name: &Text, variable: &Variable) -> Result<Option<OsString>> {
        if name.is_empty() || name.contains(['=', '\0']) {
            return self.fail(name.span(), "this cannot be the name of a variable");
        }
        let value = match &**variable {
            Shape::One(value) if value.switch == Some(false) => return Ok(None),
            Shape::One(value) if value.switch == Some(true) => {
                let message = r#"write "true" in quotes, or list the variable in pass-env"#;
                return self.fail(variable.span(), message);
            }
            Shape::One(value) => self.expand(&value.text, variable.span())?.into(),
            Shape::List(never) => match *never {},
            Shape::Table(edit) => self.edited(name, edit, variable.span())?,
        };
        if value.as_encoded_bytes().contains(&0) {
            return self.fail(variable.span(), "a variable cannot hold a NUL character");
        }
        Ok(Some(value))
    }

    fn edited(&self, name: &str, edit: &VariableEdit, span: Span) -> Result<OsString> {
        if edit.default.is_none() && edit.prepend.is_none() && edit.append.is_none() {
            return self.fail(span, "expected 'default', 'prepend' or 'append'");
        }
        let env = &self.draft.config.env;
        let inherited = env.get(&rlit_os::variable_key(env, name)).cloned();
        let value = match (inherited.or_else(|| std::env::var_os(name)), &edit.default) {
            (None, Some(default)) => Some(self.scalar(default)?.into()),
            (value, _) => value,
        };
        let folders = |list: &Option<Texts>| -> Result<Vec<PathBuf>> {
            let items = list.as_ref().map(|list| self.items(list)).transpose()?;
            Ok(items.iter().flatten().map(|item| self.beside(item)).collect())
        };
        let (before, after) = (folders(&edit.prepend)?, folders(&edit.append)?);
        Ok(surround(&before, value.as_deref(), &after))
    }
}
