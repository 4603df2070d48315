//! Follows the quotes of a command, so that a path can be put in anywhere and stay one word.

use rlit_shell::{Meaning, Quoting};

/// Where a command stands after the characters fed so far.
#[derive(Default)]
pub struct Quotes {
    quoting: Quoting,
    /// The quotes of the script inside `sh -c '...'`, which a second shell reads again.
    script: Option<Box<Quotes>>,
    /// The last few characters outside quotes, with runs of blanks as one.
    recent: [u8; 6],
}

impl Quotes {
    pub fn feed(&mut self, c: char) {
        let was_open = self.quoting.open.is_some();
        match (self.quoting.feed(c), &mut self.script) {
            (Meaning::Bare, script) => {
                script.take_if(|_| c.is_whitespace());
                self.remember(c);
            }
            (Meaning::Mark, script) if !was_open && self.quoting.open.is_some() => {
                if self.recent == *b"sh -c " {
                    *script = Some(Box::default());
                }
                self.remember(c);
            }
            (Meaning::WithBackslash, Some(script)) => ['\\', c].into_iter().for_each(|c| script.feed(c)),
            (Meaning::InDoubleQuotes | Meaning::Literal, Some(script)) if was_open => script.feed(c),
            _ => {}
        }
    }

    fn remember(&mut self, c: char) {
        if c != ' ' || self.recent[5] != b' ' {
            self.recent.rotate_left(1);
            self.recent[5] = c as u8;
        }
    }

    /// `path`, written so that here it means just its own characters.
    pub fn protect(&self, path: &str) -> String {
        let path = match &self.script {
            Some(script) if self.quoting.open.is_some() => script.protect(path),
            _ => path.to_owned(),
        };
        let in_single_quotes = |text: &str| text.replace('\'', r#"'"'"'"#);
        let is_special = |c: char| c.is_whitespace() || "'\"|&;<>*?()$`[".contains(c) || (c == '\\' && !cfg!(windows));
        match self.quoting.open {
            Some('\'') => in_single_quotes(&path),
            Some(_) if cfg!(windows) && !path.contains(['$', '`']) && !path.contains(r"\\") => path,
            // Shells disagree about a backslash before `$` or a backquote, so those two step outside the quotes.
            Some(_) => path.replace('\\', r"\\").replace('"', "\\\"").replace('$', r#""'$'""#).replace('`', r#""'`'""#),
            None if path.contains(is_special) => format!("'{}'", in_single_quotes(&path)),
            None => path,
        }
    }
}

/// The positions of a command's bare `&&`. None if it also has `||`, `;` or `(`, which make the parts depend on each other.
pub fn conjunctions(command: &str) -> Vec<usize> {
    let mut quoting = Quoting::default();
    let bare: Vec<_> =
        command.char_indices().filter(|&(_, c)| quoting.feed(c) == Meaning::Bare).map(|(at, _)| at).collect();
    let starting = |token: &'static str| bare.iter().copied().filter(move |&at| command[at..].starts_with(token));
    if ["||", ";", "("].into_iter().any(|token| starting(token).next().is_some()) {
        return Vec::new();
    }
    starting("&&").collect()
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_real_shell_reads_the_path_back() {
        let contexts = [
            ("printf '[%s]' ", ""),
            ("printf '[%s]' '", "'"),
            ("printf '[%s]' \"", "\""),
            ("sh -c 'printf [%s] ", "'"),
            ("sh  -c \"printf [%s] \\\"", "\\\"\""),
        ];
        for path in ["/plain", "/a b", "/it's \"x\"", "/$HOME `id` \\n", "/é;&|<>(*)"] {
            for (before, after) in contexts {
                let mut quotes = Quotes::default();
                before.chars().for_each(|c| quotes.feed(c));
                let command = format!("{before}{}{after}", quotes.protect(path));
                let output = std::process::Command::new("sh").args(["-c", &command]).output().unwrap();
                assert_eq!(String::from_utf8_lossy(&output.stdout), format!("[{path}]"), "{command}");
            }
        }
    }

    #[test]
    fn only_a_plain_chain_can_be_cut() {
        assert_eq!(conjunctions("a && b '&&;' && c"), [2, 13]);
        assert_eq!(conjunctions("a && b || c"), [0; 0]);
    }
}
