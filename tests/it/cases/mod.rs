//! GoogleTest and Catch2 programs whose cases are tests, with the real frameworks.

mod blame;
mod brief;
mod catch2;
mod catch2_odd;
mod devices;
mod listing;
pub mod programs;
mod selection;
mod spoiling;
