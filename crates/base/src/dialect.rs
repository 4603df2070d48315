//! Which generation of lit a suite was written for.

/// A Python suite follows the lit that it loaded. A TOML suite gets the newest rules,
/// and keeps `%T` and the external shell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Toml,
    /// The major version of the `lit` package.
    Lit(u32),
}

impl Dialect {
    /// The lit version that rlit's own behaviour is checked against.
    pub const REFERENCE: [u32; 3] = [23, 1, 8];

    /// Whether a behaviour that lit gained in `major` applies.
    pub fn since(self, major: u32) -> bool {
        match self {
            Dialect::Toml => true,
            Dialect::Lit(version) => version >= major,
        }
    }
}
