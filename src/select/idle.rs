//! Flags that only some formats obey. lit ignores them elsewhere, so they are no error, but a warning names them.

use crate::config::{Format, NativeFormat};
use crate::format::Test;
use rlit_base::diag;
use rlit_base::dialect::Dialect;
use std::sync::Once;

/// Flags by their long names, the tests that obey them in words, and whether a test is one of those.
type Row = (&'static str, &'static str, fn(&Test) -> bool);

const ROWS: &[Row] = &[
    ("update-tests per-test-coverage builtin-tools show-used-features", "tests with RUN lines", |test| {
        test.format.has_directives() || matches!(test.config().format, Format::Python)
    }),
    ("gtest-sharding no-gtest-sharding", "a suite's GoogleTest and Catch2 programs", |test| {
        match test.config().format {
            Format::GoogleTest(_) | Format::Native(NativeFormat::Cases(_)) => true,
            Format::Python => !test.format.has_directives(),
            _ => false,
        }
    }),
    ("max-retries-per-test", "formats other than lit's GoogleTest; --retries is for all", |test| {
        !matches!(test.config().format, Format::GoogleTest(_))
    }),
    ("vg-arg", "test programs and the external shell", |test| {
        !test.format.has_directives() || !matches!(test.config().format, Format::Shell { external: false, .. })
    }),
    ("python", "Python configs and pytest", |test| {
        test.suite().dialect != Dialect::Toml || matches!(test.config().format, Format::Native(NativeFormat::Pytest(_)))
    }),
    ("cache cache-size", "formats other than pytest", |test| {
        !matches!(test.config().format, Format::Native(NativeFormat::Pytest(_)))
    }),
    ("param", "configs and --rules files", |test| test.format.links().is_none()),
];

/// The long names of all such flags.
pub fn flags() -> impl Iterator<Item = &'static str> {
    ROWS.iter().flat_map(|(flags, ..)| flags.split(' '))
}

/// Warns of each of the `given` flags that none of the tests obeys. A run may look for its tests twice, and warns once.
pub fn warn(given: &[&str], tests: &[Test]) {
    static WARNINGS: Once = Once::new();
    WARNINGS.call_once(|| {
        for (flags, whom, obeys) in ROWS {
            for flag in flags.split(' ').filter(|flag| given.contains(flag) && !tests.iter().any(obeys)) {
                diag::warn(format_args!("--{flag} has no effect on these tests: it is for {whom}"));
            }
        }
    });
}
