//! Build here, run there: `--mode build-only` packs what it compiled, and `--mode run-only` unpacks it.
//!
//! A run-only test never uses files that merely lie in the exec root. Without `--archive`, each build
//! is packed into a small archive beside its files, and the same checks apply to that.

mod format;
mod identity;
mod outputs;
mod pack;
mod portable;
mod restore;
mod sources;

pub use pack::prepare;
pub use restore::restore;
