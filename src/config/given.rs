//! What the command line gives to every test.

/// `--env` and `--test-arg`.
#[derive(Debug, Default)]
pub struct Given {
    /// In order, so that a later value wins.
    pub env: Vec<(String, String)>,
    pub arguments: Vec<String>,
}

impl Given {
    pub fn is_empty(&self) -> bool {
        self.env.is_empty() && self.arguments.is_empty()
    }

    /// For a program that is asked for its cases, which has no rules yet.
    pub fn add_to(&self, env: &mut rlit_os::Env) {
        self.env.iter().for_each(|(name, value)| rlit_os::set_variable(env, name, Some(value.into())));
    }
}
