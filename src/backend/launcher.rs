//! `compiler-launcher`.

/// The words that go before the compiler.
pub fn prefix(launcher: &[String]) -> Vec<String> {
    launcher
        .iter()
        .map(|word| super::command::literal(word))
        .collect()
}

/// If these arguments (without the program name) ask for a helper of `%{build}`, is that helper and returns its status.
pub fn child_main(args: &[std::ffi::OsString]) -> Option<i32> {
    None
}
