//! The values that flags take from a fixed list.

use crate::ci::matrix::Service;
use crate::config::Order;
use crate::plan::Mode;
use crate::report::Show;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use rlit_base::diag;
use rlit_shell::BuiltinTools;

/// `--generate`.
#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Document {
    Man,
    Bash,
    Zsh,
    Fish,
    Powershell,
    Schema,
    Cmake,
}

/// `--builtin-tools`.
#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub enum ToolChoice {
    /// A bare name uses the built-in; a path runs that program
    #[default]
    Auto,
    /// Go by the base name, even of a path
    Always,
    /// Always start a program
    Never,
}

impl From<ToolChoice> for BuiltinTools {
    fn from(choice: ToolChoice) -> BuiltinTools {
        match choice {
            ToolChoice::Auto => BuiltinTools::Auto,
            ToolChoice::Always => BuiltinTools::Always,
            ToolChoice::Never => BuiltinTools::Never,
        }
    }
}

impl clap::ValueEnum for Order {
    fn value_variants<'a>() -> &'a [Order] {
        &[Order::Lexical, Order::Random, Order::Smart]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(match self {
            Order::Lexical => PossibleValue::new("lexical").help("By full name"),
            Order::Random => PossibleValue::new("random"),
            Order::Smart => PossibleValue::new("smart").help("Earlier failures first, then the longest first"),
        })
    }
}

impl clap::ValueEnum for Mode {
    fn value_variants<'a>() -> &'a [Mode] {
        &[Mode::Full, Mode::BuildOnly, Mode::RunOnly]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(match self {
            Mode::Full => PossibleValue::new("full").help("Build and run"),
            Mode::BuildOnly => PossibleValue::new("build-only").help("Compile, with no device"),
            Mode::RunOnly => PossibleValue::new("run-only").help("Run what a build-only run compiled"),
        })
    }
}

impl clap::ValueEnum for Show {
    fn value_variants<'a>() -> &'a [Show] {
        &[Show::Off, Show::Failed, Show::FailedOrFlaky, Show::All]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(match self {
            Show::Off => "off",
            Show::Failed => "failed",
            Show::FailedOrFlaky => "failed-or-flaky",
            Show::All => "all",
        }))
    }
}

pub fn level() -> impl TypedValueParser<Value = diag::Level> {
    let named = |name: String| diag::Level::ALL.into_iter().find(|level| level.name() == name).ok_or("no such level");
    PossibleValuesParser::new(diag::Level::ALL.map(diag::Level::name)).try_map(named)
}

impl clap::ValueEnum for Service {
    fn value_variants<'a>() -> &'a [Service] {
        &[Service::Github, Service::Gitlab]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(match self {
            Service::Github => PossibleValue::new("github").help("JSON for `strategy.matrix`"),
            Service::Gitlab => PossibleValue::new("gitlab").help("A child pipeline in YAML"),
        })
    }
}
