//! Warm tools: a program that a run starts again and again is started once, stopped just before `main`, and forked for
//! each command. `docs/warm-tools.md` says when.

mod key;
#[cfg_attr(not(all(target_os = "linux", target_arch = "x86_64")), path = "unsupported.rs")]
mod parent;
mod pool;
mod visit;

pub use parent::IS_SUPPORTED;
pub use pool::{Objection, Pool, Settings};
pub use visit::Visit;

use std::borrow::Cow;

/// Why a program got no parent.
#[derive(Clone, Debug)]
enum Refusal {
    /// In words that follow "because".
    Never(Cow<'static, str>),
    /// One of its files has only just been written, so that a further write might go unnoticed.
    #[cfg_attr(not(all(target_os = "linux", target_arch = "x86_64")), allow(dead_code))]
    NotYet,
}

fn never<T>(why: impl Into<Cow<'static, str>>) -> Result<T, Refusal> {
    Err(Refusal::Never(why.into()))
}

impl From<std::io::Error> for Refusal {
    fn from(error: std::io::Error) -> Refusal {
        Refusal::Never(format!("its start-up cannot be observed here ({error})").into())
    }
}
