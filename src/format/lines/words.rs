//! A rough reading of a command line, good for either shell: its commands, their words, and the paths that they name.
//!
//! `--mode` uses it to judge a test before any shell has seen it. Where the reading is unsure, it names too much.

use std::path::{Path, PathBuf};

/// What follows a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Separator {
    And,
    Or,
    Pipe,
    Background,
    /// `;`, or the end of the line.
    End,
}

impl Separator {
    pub fn text(self) -> &'static str {
        match self {
            Separator::And => "&&",
            Separator::Or => "||",
            Separator::Pipe => "|",
            Separator::Background => "&",
            Separator::End => ";",
        }
    }
}

/// One command of a line. What stands in parentheses or backticks is part of the command around it.
#[derive(Debug)]
pub struct Simple<'a> {
    pub text: &'a str,
    /// Without their quotes. Each of `<`, `>`, `(`, `)` and the backtick is a word of its own.
    pub words: Vec<String>,
    pub then: Separator,
}

impl Simple<'_> {
    /// The files that its output is redirected to.
    pub fn redirected_to(&self) -> impl Iterator<Item = &str> {
        let targets = self.words.windows(2).filter(|pair| pair[0] == ">").map(|pair| pair[1].as_str());
        targets.filter(|target| !matches!(*target, ">" | "&") && !target.starts_with("/dev/"))
    }
}

pub fn commands(line: &str) -> Vec<Simple<'_>> {
    let (mut commands, mut words, mut word) = (Vec::new(), Vec::new(), None::<String>);
    let (mut quote, mut depth, mut in_backticks, mut start) = (None, 0_usize, false, 0);
    let mut characters = line.char_indices().peekable();
    while let Some((at, c)) = characters.next() {
        let next = characters.peek().map(|&(_, next)| next);
        let is_escape = c == '\\' && !cfg!(windows) && quote != Some('\'');
        match (quote, c) {
            _ if is_escape && (quote.is_none() || next.is_some_and(|next| "\"\\$`".contains(next))) => {
                word.get_or_insert_default().extend(characters.next().map(|(_, escaped)| escaped));
            }
            (Some(open), _) if c == open => quote = None,
            (Some(_), _) => word.get_or_insert_default().push(c),
            (None, '\'' | '"') => {
                quote = Some(c);
                word.get_or_insert_default();
            }
            (None, _) if c.is_whitespace() => words.extend(word.take()),
            (None, '&' | '|' | ';' | '<' | '>' | '(' | ')' | '`') => {
                words.extend(word.take());
                let in_redirection = c == '&' && (next == Some('>') || line[..at].ends_with(['>', '<']));
                if "&|;".contains(c) && !in_redirection && depth == 0 && !in_backticks {
                    let second = characters.next_if(|&(_, next)| c != ';' && (next == c || next == '&'));
                    let then = match (c, second) {
                        ('&', Some(_)) => Separator::And,
                        ('&', None) => Separator::Background,
                        ('|', Some((_, '|'))) => Separator::Or,
                        ('|', _) => Separator::Pipe,
                        _ => Separator::End,
                    };
                    commands.push(Simple { text: line[start..at].trim(), words: std::mem::take(&mut words), then });
                    start = second.map_or(at, |(at, _)| at) + 1;
                    continue;
                }
                depth = (depth + usize::from(c == '(')).saturating_sub(usize::from(c == ')'));
                in_backticks ^= c == '`';
                words.push(c.to_string());
            }
            (None, _) => word.get_or_insert_default().push(c),
        }
    }
    words.extend(word);
    commands.push(Simple { text: line[start..].trim(), words, then: Separator::End });
    commands.retain(|command| !command.words.is_empty());
    commands
}

/// The paths that a word may stand for, as written: itself, an option's value, or the words of a script for `sh -c`.
/// `folder` is kept whole wherever it occurs, whatever characters it holds.
pub fn paths_in(word: &str, folder: &Path) -> Vec<PathBuf> {
    const FOLDER: &str = "\u{FDEE}";
    let folder = folder.to_string_lossy();
    let word = word.replace(&*folder, FOLDER);
    let pieces = word.split(|c: char| c.is_whitespace() || "=,;:&|<>()`'\"@".contains(c));
    let as_path = |piece: &str| {
        let path = match piece.find(FOLDER) {
            Some(at) => &piece[at..],
            None if piece.starts_with('-') => {
                ["-o", "-I", "-L"].iter().find_map(|option| piece.strip_prefix(option))?
            }
            None => piece,
        };
        path.contains(|c: char| c.is_alphanumeric() || c == '.' || FOLDER.contains(c))
            .then(|| PathBuf::from(path.replace(FOLDER, &folder)))
    };
    let mut paths: Vec<_> = std::iter::once(&*word).chain(pieces).filter_map(as_path).collect();
    paths.dedup();
    paths
}

/// `path` from `cwd`, with `.` and `..` worked out from the text alone.
pub fn resolve(cwd: &Path, path: &Path) -> PathBuf {
    rlit_os::without_dots(&cwd.join(path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_cut_only_at_the_shells_own_separators() {
        let cut = |line| Vec::from_iter(commands(line).iter().map(|it| format!("{}{}", it.text, it.then.text())));
        assert_eq!(cut("a 'b;c' 2>&1 |& d && e || f & g"), ["a 'b;c' 2>&1|", "d&&", "e||", "f&", "g;"]);
        assert_eq!(cut("x=$(a; b) ; (c && d) &> \"e|f\";"), ["x=$(a; b);", "(c && d) &> \"e|f\";"]);
        assert_eq!(commands("cc -D'A=\"b c\"' '' >>log")[0].words, ["cc", "-DA=\"b c\"", "", ">", ">", "log"]);
        assert_eq!(Vec::from_iter(commands("a >>x 2>&1 >/dev/null &>y")[0].redirected_to()), ["x", "y"]);
    }

    #[test]
    fn paths_are_found_inside_options_and_scripts() {
        let has = |word, path| paths_in(word, Path::new("/a b:c")).contains(&PathBuf::from(path));
        assert!(has("-Wl,-rpath,/a b:c/lib,-z", "/a b:c/lib") && has("-DH=\"/a b:c/x.h\"", "/a b:c/x.h"));
        assert!(has("-oout", "out") && has("--output=out", "out") && has("cc x.c >log; true", "log"));
        assert!(has("my file", "my file") && !has("-O2", "-O2"));
    }
}
