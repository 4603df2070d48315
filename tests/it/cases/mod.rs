//! GoogleTest and Catch2 programs whose cases are tests, with the real frameworks.

mod blame;
mod catch2;
mod devices;
mod programs;
mod selection;
