//! What a `[pytest]` table or the command line says about a pytest suite.

use super::{Config, Format, NativeFormat, Options, toml};
use std::any::Any;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

#[derive(Clone, Default)]
pub struct PytestOptions {
    /// What follows `--pytest`, if that is given.
    pub arguments: Option<Vec<String>>,
    /// `-j`, if it is above 1.
    pub workers: Option<usize>,
    /// `--live`.
    pub is_live: bool,
    /// The task runs tests, so the process that collects them stays as the first worker.
    pub runs_tests: bool,
    /// The other workers are worth starting while the first collects.
    pub starts_ahead: bool,
}

/// One pytest command line.
pub struct PytestSuite {
    /// The words that start pytest. Empty if rlit is to find it.
    pub command: Vec<String>,
    pub arguments: Vec<String>,
    /// Where pytest starts.
    pub folder: PathBuf,
    /// What the format has collected. It does so once, for all the folders that inherit the table.
    pub collected: OnceLock<Result<Arc<dyn Any + Send + Sync>, String>>,
}

impl PytestSuite {
    /// The settings of a suite that has no config file. Its tests get the whole environment, as under a shell.
    pub fn into_config(self, options: &Options) -> Config {
        let defaults = toml::defaults(options);
        let mut env: rlit_os::Env = rlit_os::own_variables().collect();
        env.extend(defaults.env.get_key_value(std::ffi::OsStr::new("PATH")).map(|it| (it.0.clone(), it.1.clone())));
        let (format, timeout) = (Format::Native(NativeFormat::Pytest(Arc::new(self))), options.timeout);
        Config { env: Arc::new(env), format, timeout: timeout.filter(|&seconds| seconds > 0), ..defaults }
    }
}
