//! Which of the discovered instances run, and in what order. It acts on names alone, before anything is planned.

pub mod idle;
pub mod order;
pub mod rerun;
pub mod times;
pub mod unused;
