//! A panic in a format, as an attempt.

use rlit_verdict::{Attempt, Verdict};

pub fn panicked(panic: &(dyn std::any::Any + Send)) -> Attempt {
    let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    Attempt::new(Verdict::Unresolved, format!("internal error in rlit: {}\n", text.unwrap_or("a panic")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::panic::catch_unwind;

    #[test]
    fn a_panic_is_unresolved_with_its_message() {
        let attempt = panicked(&*catch_unwind(|| panic!("{} went wrong", "this".to_owned())).unwrap_err());
        assert_eq!(*attempt.verdict(), Verdict::Unresolved);
        assert!(attempt.output.ends_with(b"this went wrong\n"));
    }
}
