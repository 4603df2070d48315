//! How each test's own driver would start its programs and wait for them.

use crate::config::Format;
use crate::format::{Context, ctest};
use rlit_base::dialect::Dialect;
use rlit_os::{Conventions, Signals};

pub fn of(context: &Context<'_>) -> Conventions {
    let instance = context.first().instance;
    let suite = instance.test.suite();
    if suite.config_file.ends_with(ctest::TEST_FILE) {
        return Conventions { signals: Signals::Reset, inherits_input: true, ..Conventions::default() };
    }
    if let Format::Native(_) = instance.test.config().format {
        // A shell does not wait for what a test program leaves behind.
        return Conventions { allows_background: true, ..Conventions::default() };
    }
    let survives_as = (suite.dialect != Dialect::Toml).then(|| instance.name().to_string().into());
    Conventions { signals: Signals::AsUnderLit, survives_as, ..Conventions::default() }
}
