//! Options of the builtins, in GNU's manner: bundled, anywhere among the operands, and ended by `--`.

use lexopt::Arg;
use std::ffi::OsString;
use std::path::PathBuf;

#[derive(Default)]
pub struct Parsed {
    /// Each option's letter and value, in order.
    options: Vec<(char, String)>,
    pub operands: Vec<PathBuf>,
}

impl Parsed {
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
pub fn parse(args: &[OsString], letters: &str, long: Option<(&str, char)>) -> Result<Parsed, String> {
    let (mut parsed, mut parser) = (Parsed::default(), lexopt::Parser::from_args(args));
    parser.set_short_equals(false);
    while let Some(arg) = parser.next().map_err(|error| error.to_string())? {
        match arg {
            Arg::Value(operand) => parsed.operands.push(operand.into()),
            Arg::Long(name) => {
                let known = long.filter(|(full, _)| full.starts_with(name));
                let (_, letter) = known.ok_or_else(|| format!("option --{name} not recognized"))?;
                parsed.options.push((letter, String::new()));
            }
            Arg::Short(letter) => {
                let known = letters.split_once(letter).filter(|_| letter != ':');
                let (_, after) = known.ok_or_else(|| format!("option -{letter} not recognized"))?;
                let value = if after.starts_with(':') { parser.value() } else { Ok(OsString::new()) };
                let value = value.map_err(|_| format!("option -{letter} requires argument"))?;
                parsed.options.push((letter, value.to_string_lossy().into_owned()));
            }
        }
    }
    Ok(parsed)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(line: &str) -> Result<Parsed, String> {
        parse(&Vec::from_iter(line.split(' ').map(OsString::from)), "uI:", Some(("strip", 's')))
    }

    #[test]
    fn options_are_read_as_gnu_reads_them() {
        let all = parsed("a -uI=x - --str -- -u").unwrap();
        assert!(all.has('u') && all.has('s'));
        assert_eq!(all.value('I'), Some("=x"));
        assert_eq!(all.operands, ["a", "-", "-u"].map(PathBuf::from));
        assert_eq!(parsed("-I a -I -u").unwrap().value('I'), Some("-u"));
        assert_eq!(parsed("-u=").err().unwrap(), "option -= not recognized");
        assert_eq!(parsed("--other").err().unwrap(), "option --other not recognized");
        assert_eq!(parsed("-uI").err().unwrap(), "option -I requires argument");
        assert!(parsed("--strip=x").is_err());
    }
}
