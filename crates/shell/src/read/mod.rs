//! Reads shell lines. Only `lexer` knows quotes, escapes and where a word ends. The other files group its words:
//!
//! - `syntax` into the pipelines that the internal shell runs;
//! - `posix` into the commands of a script that a real shell runs, at any depth;
//! - `sections` into the parts of a line that can be left out or repeated on their own.

mod lexer;
pub mod posix;
mod sections;
pub mod syntax;

pub use lexer::{Meaning, Quoting, is_space};
pub use sections::{Section, Separator, sections};
