//! Options of the builtins, in GNU's manner: bundled, anywhere among the operands, and ended by `--`.

use std::ffi::OsString;
use std::path::Path;

#[derive(Default)]
pub struct Parsed<'a> {
    /// Each option's letter and value, in order.
    options: Vec<(char, String)>,
    pub operands: Vec<&'a Path>,
}

impl Parsed<'_> {
    pub fn has(&self, letter: char) -> bool {
        self.value(letter).is_some()
    }

    /// The last value given.
    pub fn value(&self, letter: char) -> Option<&str> {
        let found = self.options.iter().rfind(|(given, _)| *given == letter);
        found.map(|(_, value)| value.as_str())
    }
}

/// A letter of `letters` that a colon follows takes a value. `long` may be shortened, and counts as its letter.
pub fn parse<'a>(args: &'a [OsString], letters: &str, long: Option<(&str, char)>) -> Result<Parsed<'a>, String> {
    let mut parsed = Parsed::default();
    let mut args = args.iter();
    while let Some(arg) = args.next() {
        let text = arg.to_string_lossy();
        if text == "--" {
            parsed.operands.extend(args.by_ref().map(Path::new));
        } else if let Some(name) = text.strip_prefix("--") {
            let known = long.filter(|(full, _)| full.starts_with(name));
            let (_, letter) = known.ok_or_else(|| format!("option {text} not recognized"))?;
            parsed.options.push((letter, String::new()));
        } else if let Some(bundle) = text.strip_prefix('-').filter(|it| !it.is_empty()) {
            let mut bundle = bundle.chars();
            while let Some(letter) = bundle.next() {
                let known = letters.split_once(letter).filter(|_| letter != ':');
                let (_, after) = known.ok_or_else(|| format!("option -{letter} not recognized"))?;
                let value = match (after.starts_with(':'), bundle.as_str()) {
                    (false, _) => Some(String::new()),
                    (true, "") => args.next().map(|it| it.to_string_lossy().into_owned()),
                    (true, _) => Some(bundle.by_ref().collect()),
                };
                let value = value.ok_or_else(|| format!("option -{letter} requires argument"))?;
                parsed.options.push((letter, value));
            }
        } else {
            parsed.operands.push(Path::new(arg));
        }
    }
    Ok(parsed)
}
