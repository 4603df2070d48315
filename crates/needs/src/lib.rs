//! `#[needs(...)]` shows a test as ignored when a tool that it needs is missing. Only `tests/` uses it.

mod tools;

use proc_macro::{Delimiter, Group, TokenStream, TokenTree};

const PROJECT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// Names the tools that a test needs, from the table in `tools.rs`. It goes above `#[test]`:
///
/// ```text
/// #[needs("ctest", "googletest")]
/// #[test]
/// ```
///
/// If one is missing when the tests are built, the test is ignored with that tool's name. With `CI` set it is not
/// ignored, and fails.
#[proc_macro_attribute]
pub fn needs(names: TokenStream, test: TokenStream) -> TokenStream {
    let names = names.into_iter().map(|token| token.to_string()).filter(|token| token != ",");
    let names = Vec::from_iter(names.map(|name| name.trim_matches('"').to_owned()));
    let is_missing = |name: &&str| match tools::FOUND.get(name) {
        Some(path) => path.is_none(),
        None => panic!("{name:?} is not in the table in crates/needs/src/tools.rs"),
    };
    let missing = Vec::from_iter(names.iter().map(String::as_str).filter(is_missing));

    let mut test = Vec::from_iter(test);
    let marks_a_test = |token: &TokenTree| matches!(token, TokenTree::Group(it) if it.stream().to_string() == "test");
    assert!(test.iter().any(marks_a_test), "#[needs] goes above #[test]");
    let Some(TokenTree::Group(body)) = test.pop() else { panic!("#[needs] goes on a function") };
    let mut checks = code(&format!("crate::support::declare_needs(&{names:?});"));
    checks.extend(body.stream());
    let mut checked_body = Group::new(Delimiter::Brace, checks);
    checked_body.set_span(body.span());

    let mut result = TokenStream::new();
    if !missing.is_empty() && std::env::var_os("CI").is_none() {
        result.extend(code(&format!("#[ignore = \"needs {}\"]", missing.join(", "))));
    }
    result.extend(test.into_iter().chain([checked_body.into()]));
    result
}

/// A string with the names of the tools that were missing when the tests were built.
#[proc_macro]
pub fn missing_when_built(_: TokenStream) -> TokenStream {
    code(&format!("{:?}", tools::missing()))
}

fn code(text: &str) -> TokenStream {
    text.parse().unwrap()
}
