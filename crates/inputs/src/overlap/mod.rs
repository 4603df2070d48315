//! Lets tests that were written to run one after another overlap, so that none of them can tell.
//!
//! Each test has a place in a line. The first that has not ended *leads*, and the others run ahead of their turn. Every
//! call is seen before it takes effect. If it would let a test see or disturb another out of order, the later of the
//! two is ended and its changes are undone first, and it must run again. What cannot be undone, only the leader may do.
//!
//! `claims` reads from a call what it uses, `book` finds the conflicts, `undo` puts files back, `turn` joins these to
//! the observer, and `records` is what later runs are told.

mod book;
mod claims;
mod records;
mod things;
mod turn;
mod undo;

pub use book::{Entrant, Setback};
pub use claims::Surroundings;
pub use records::{Conduct, Records};
pub use things::{Mode, Users};
pub use turn::{Line, Turn};
