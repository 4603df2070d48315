//! The flags that give something to every test.

use crate::config::Given;
use rlit_base::diag;

#[derive(clap::Args, Debug)]
pub struct GivenFlags {
    /// Give every test this variable, over its config and rules. With no value, pass on rlit's own
    #[arg(long, value_name = "NAME[=VALUE]", value_parser = variable)]
    env: Vec<String>,

    /// Add this argument to every test program: each %{run} command, program with cases and CTest entry
    #[arg(long, value_name = "ARG", allow_hyphen_values = true)]
    test_arg: Vec<String>,
}

fn variable(text: &str) -> Result<String, &'static str> {
    let has_name = !text.is_empty() && !text.starts_with('=');
    has_name.then(|| text.to_owned()).ok_or("expected the name of a variable")
}

impl GivenFlags {
    /// `makes_jobs` says that the tests run elsewhere, where other variables are set.
    pub fn resolve(&self, makes_jobs: bool) -> Given {
        let setting = |text: &String| match text.split_once('=') {
            Some((name, value)) => Some((name.to_owned(), value.to_owned())),
            None if makes_jobs => Some((text.clone(), std::env::var(text).ok()?)),
            None => {
                let own = std::env::var(text)
                    .inspect_err(|why| diag::warn(format_args!("--env {text} has no effect: {why}")));
                Some((text.clone(), own.ok()?))
            }
        };
        Given { env: self.env.iter().filter_map(setting).collect(), arguments: self.test_arg.clone() }
    }
}
