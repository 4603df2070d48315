//! What a parent and the commands that it serves must have in common, besides their program.

use rlit_os::{Env, Launch, Limits, Signals};
use std::ffi::{OsStr, OsString};

/// The variables that drivers and shells set anew for each test or folder. A parent starts with their values
/// unreadable, so a start-up that depends on one is found out.
const PER_COMMAND: [&str; 6] = ["LIT_CURRENT_TESTCASE", "OLDPWD", "PATH", "PWD", "RLIT_FILECHECK_LIMIT_FLAG", "_"];

pub fn is_per_command(name: &OsStr) -> bool {
    PER_COMMAND.iter().any(|it| name == *it)
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    /// `argv[0]`.
    pub name: OsString,
    /// The values of the variables that are [per command](is_per_command) are empty.
    pub env: Env,
    pub limits: Limits,
    pub signals: Signals,
}

impl Key {
    pub fn new(name: &OsStr, env: &Env, limits: &Limits, signals: Signals) -> Key {
        let shared = |(name, value): (&OsString, &OsString)| {
            (name.clone(), if is_per_command(name) { OsString::new() } else { value.clone() })
        };
        Key { name: name.to_owned(), env: env.iter().map(shared).collect(), limits: limits.clone(), signals }
    }

    pub fn fits(&self, launch: &Launch<'_>, signals: Signals) -> bool {
        let agree = |(own, other): ((&OsString, &OsString), (&OsString, &OsString))| {
            own.0 == other.0 && (own.1 == other.1 || is_per_command(own.0))
        };
        launch.argv.first() == Some(&self.name)
            && (&self.limits, self.signals, self.env.len()) == (launch.limits, signals, launch.env.len())
            && self.env.iter().zip(launch.env).all(agree)
    }
}
