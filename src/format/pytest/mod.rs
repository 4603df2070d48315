//! pytest suites, each of whose cases is a test.
//!
//! `launch` starts the project's own pytest with the plugin in `rlit_pytest/`, which makes it a `worker` that speaks
//! the `protocol`. The first worker collects the cases, and `list` makes tests of them. The `crew` keeps the workers
//! between batches. `plan` gives each case its job, `execute` runs a batch, and `attempt` says what became of a case.

mod attempt;
mod collect;
mod crew;
mod execute;
mod launch;
mod list;
mod plan;
mod protocol;
mod worker;

pub use collect::Shown;
pub use list::{list, of_command_line};
