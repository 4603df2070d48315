//! Which backends a test program belongs to.

use crate::backend::Spec;
use crate::config::Config;
use crate::executable::Linkage;
use rlit_device::Runtime;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

/// The backends of one program, worked out when they are first asked for.
pub struct Membership {
    program: PathBuf,
    backends: OnceLock<Vec<Arc<Spec>>>,
    linkage: OnceLock<Linkage>,
}

impl Membership {
    pub fn new(program: PathBuf) -> Membership {
        Membership { program, backends: OnceLock::new(), linkage: OnceLock::new() }
    }

    /// Whether the program links or embeds this runtime.
    pub fn uses(&self, runtime: Runtime, config: &Config) -> bool {
        self.linkage.get_or_init(|| Linkage::of(&self.program, &config.env)).uses(runtime)
    }

    /// The config's backends whose runtime the program links or embeds.
    /// If there is none, and the config gives one of its cases a device feature, all that have devices.
    /// Otherwise it belongs to the host's backends, if one of them has a launcher for its programs.
    pub fn backends(&self, config: &Config, has_device_feature: impl FnOnce() -> bool) -> &[Arc<Spec>] {
        self.backends.get_or_init(|| {
            let those = |wanted: &dyn Fn(Runtime) -> bool| {
                Vec::from_iter(config.backends.iter().filter(|spec| wanted(spec.runtime)).cloned())
            };
            let linked = those(&|runtime| self.uses(runtime, config));
            if !linked.is_empty() {
                return linked;
            }
            if !has_device_feature() {
                let of_host = those(&|runtime| runtime == Runtime::Host);
                return if of_host.iter().any(|spec| spec.run.is_some()) { of_host } else { Vec::new() };
            }
            let with_devices = those(&|runtime| runtime != Runtime::Host);
            if with_devices.is_empty() { config.backends.clone() } else { with_devices }
        })
    }
}

/// What `--explain` says of a program that belongs to none of the config's backends.
pub fn why_no_backend(config: &Config) -> String {
    if config.backends.is_empty() {
        return "The program belongs to no backend: the config has no [backends].".to_owned();
    }
    let names: Vec<&str> = config.backends.iter().map(|spec| spec.name.as_str()).collect();
    format!(
        "The program belongs to no backend: it neither links nor embeds the runtime of {}, \
         and the config gives none of its cases a device feature.",
        names.join(" or ")
    )
}
