//! `--pytest`, after which every word is pytest's.
//!
//! Those words become the flag's one value before anything else reads the line. They then pass unchanged through
//! response files, `LIT_OPTS` and the command lines that rlit writes for other runs.

use anyhow::{Context, Result};
use std::ffi::OsString;

/// pytest's short flags that take no value, and so may stand before an `s` in one word.
const SWITCHES: &str = "vqxlf";

pub fn pack(mut args: Vec<OsString>) -> Result<Vec<OsString>> {
    let Some(at) = args.iter().take_while(|arg| *arg != "--").position(|arg| arg == "--pytest") else {
        return Ok(args);
    };
    let theirs = args.split_off(at);
    let words = theirs[1..].iter().map(|word| word.to_str().context("pytest's arguments must be UTF-8"));
    let words = words.collect::<Result<Vec<_>>>()?;
    args.extend(shows_output(&words).then(|| "--live".into()));
    args.push(format!("--pytest={}", shlex::try_join(words)?).into());
    Ok(args)
}

pub fn unpack(value: &str) -> Result<Vec<String>, String> {
    shlex::split(value).ok_or_else(|| "a quote is not closed".to_owned())
}

/// Whether the words have `-s`, in any of its spellings.
fn shows_output(words: &[&str]) -> bool {
    let has_s = |cluster: &str| cluster.trim_start_matches(|flag| SWITCHES.contains(flag)).starts_with('s');
    words.iter().any(|word| *word == "--capture=no" || word.strip_prefix('-').is_some_and(has_s))
        || words.windows(2).any(|pair| pair == ["--capture", "no"])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_s_counts_only_as_a_flag() {
        assert!([&["-s"][..], &["-xvs"], &["-sk", "a"], &["--capture", "no"]].iter().all(|words| shows_output(words)));
        assert!(![&["-rs"][..], &["-kslow"], &["--strict"], &["s"]].iter().any(|words| shows_output(words)));
    }
}
