//! Environment variables. On Windows their names ignore case, and the usual spelling of `PATH` is `Path`.

use std::collections::BTreeMap;
use std::ffi::OsString;

/// The whole environment of a program.
pub type Env = BTreeMap<OsString, OsString>;

/// This process's variables. On Windows the names are in capitals, as lit gets them from Python.
pub fn own_variables() -> impl Iterator<Item = (OsString, OsString)> {
    std::env::vars_os().map(|(name, value)| (if cfg!(windows) { name.to_ascii_uppercase() } else { name }, value))
}

/// The key that stands for the variable `name` in `variables`. Use it for each name that a user wrote.
pub fn variable_key<T>(variables: &BTreeMap<OsString, T>, name: impl Into<OsString>) -> OsString {
    let name = name.into();
    let known = cfg!(windows).then(|| variables.keys().find(|key| key.eq_ignore_ascii_case(&name)));
    known.flatten().cloned().unwrap_or(name)
}

/// Sets the variable that a user calls `name`, or with `None` removes it.
pub fn set_variable(env: &mut Env, name: impl Into<OsString>, value: Option<OsString>) {
    let key = variable_key(env, name);
    match value {
        Some(value) => env.insert(key, value),
        None => env.remove(&key),
    };
}
