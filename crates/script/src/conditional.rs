//! `%if EXPR %{ a %} %else %{ b %}`.

use super::MAX_NESTING;

/// Keeps the branches that `decide` picks. Where it cannot tell, both stay.
///
/// Conditions inside a dropped branch are decided too, so that a fault in one shows on every machine.
pub fn resolve(text: &str, decide: &mut dyn FnMut(&str) -> Result<Option<bool>, String>) -> Result<String, String> {
    // What has been kept so far, then one entry for each branch that is open.
    let mut kept = String::new();
    let mut open: Vec<Branch> = Vec::new();
    let mut rest = text;
    while let Some(percent) = rest.find('%') {
        kept.push_str(&rest[..percent]);
        rest = &rest[percent..];
        if let Some(after) = rest.strip_prefix("%if ") {
            let (condition, body) = after.split_once("%{").ok_or("'%{' is missing for %if substitution")?;
            if open.len() == MAX_NESTING {
                return Err(format!("%if passes the nesting limit of {MAX_NESTING}"));
            }
            rest = body;
            // lit takes `%if %{` for no conditional at all, and drops those characters.
            if !condition.is_empty() {
                open.push(Branch { start: kept.len(), value: decide(condition)?, is_else: false });
            }
        } else if let Some(branch) = open.pop_if(|_| rest.starts_with("%}")) {
            rest = &rest[2..];
            if branch.value == Some(branch.is_else) {
                kept.truncate(branch.start);
            }
            if let Some(after) = rest.trim_start().strip_prefix("%else").filter(|_| !branch.is_else) {
                rest = after.trim_start().strip_prefix("%{").ok_or("'%{' is missing for %else substitution")?;
                open.push(Branch { start: kept.len(), is_else: true, ..branch });
            }
        } else {
            kept.push('%');
            rest = &rest[1..];
        }
    }
    match open.last() {
        Some(branch) => {
            Err(format!("'%}}' is missing for %{} substitution", if branch.is_else { "else" } else { "if" }))
        }
        None => Ok(kept + rest),
    }
}

struct Branch {
    /// Where its text starts in the result.
    start: usize,
    value: Option<bool>,
    is_else: bool,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolved(text: &str) -> Result<String, String> {
        resolve(text, &mut |condition| Ok(condition.trim().parse().ok()))
    }

    #[test]
    fn blanks_stay_inside_a_branch_and_go_around_else() {
        assert_eq!(resolved("<%if true %{ a %}  %else  %{ b %}>").unwrap(), "< a >");
        assert_eq!(resolved("<%if false %{a%} %else %{%if true %{b%} c%}> %}").unwrap(), "<b c> %}");
        assert_eq!(resolved("%if false %{a%} %iffy").unwrap(), " %iffy");
        assert_eq!(resolved("%if unknown %{a%} %else %{b%}").unwrap(), "ab");
    }

    #[test]
    fn a_missing_brace_is_named() {
        assert_eq!(resolved("%if true a").unwrap_err(), "'%{' is missing for %if substitution");
        assert_eq!(resolved("%if true %{a%} %else %{b").unwrap_err(), "'%}' is missing for %else substitution");
        assert!(resolved(&"%if true %{".repeat(257)).unwrap_err().contains("limit of 256"));
    }
}
