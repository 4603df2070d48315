//! What every other crate of rlit may use. It starts no process and opens no file.

pub mod diag;
pub mod dialect;
pub mod pyregex;
pub mod symptom;
pub mod text;
pub mod units;
