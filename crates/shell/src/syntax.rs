//! The grammar of the internal shell.
//!
//! ```text
//! line     = pipeline {("&&" | "||" | ";" | "&") pipeline}
//! pipeline = command {"|" command}
//! command  = word {word | redirection}
//! ```
//! The operators have equal rank and group to the left, so a line is a flat list.

use rlit_base::dialect::Dialect;

/// What joins a pipeline to those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Joint {
    Then,
    And,
    Or,
    Background,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Word {
    pub text: String,
    pub is_glob: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Redirection {
    /// The digits before the operator.
    pub descriptor: Option<u32>,
    pub operator: &'static str,
    /// `None` where another operator stands in its place, which is an error only if the file is needed.
    pub target: Option<Word>,
}

/// One command of a pipeline. It has at least one word.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Simple {
    pub words: Vec<Word>,
    pub redirections: Vec<Redirection>,
}

impl Simple {
    pub fn texts(&self) -> Vec<&str> {
        self.words.iter().map(|word| word.text.as_str()).collect()
    }
}

pub type Line = Vec<(Joint, Vec<Simple>)>;

enum Token {
    Word(Word),
    Joint(Joint),
    Pipe,
    Redirect(Option<u32>, &'static str),
}

/// Parses a line, or gives the cause of its syntax error.
pub fn parse(text: &str, dialect: Dialect) -> Result<Line, String> {
    let mut lexer = Lexer { rest: text, chunk_end: text.len(), special: None, dialect };
    let (mut line, mut joint) = (Vec::new(), Joint::Then);
    let (mut pipeline, mut command) = (Vec::new(), Simple::default());
    while let Some(token) = lexer.token()? {
        match token {
            Token::Word(word) if command.words.is_empty() && word.text.is_empty() => {
                return Err("the name of a command is empty".into());
            }
            Token::Word(word) => command.words.push(word),
            Token::Redirect(..) if command.words.is_empty() => {
                return Err("a command cannot begin with a redirection".into());
            }
            _ if command.words.is_empty() => {
                return Err("an operator has no command before it".into());
            }
            Token::Redirect(descriptor, operator) => {
                let target = match lexer.token()? {
                    Some(Token::Word(word)) if !word.text.is_empty() => Some(word),
                    Some(Token::Word(_)) | None => {
                        return Err(format!("'{operator}' has no file after it"));
                    }
                    Some(_) => None,
                };
                command.redirections.push(Redirection { descriptor, operator, target });
            }
            Token::Pipe => pipeline.push(std::mem::take(&mut command)),
            Token::Joint(next) => {
                pipeline.push(std::mem::take(&mut command));
                line.push((std::mem::replace(&mut joint, next), std::mem::take(&mut pipeline)));
            }
        }
    }
    if !command.words.is_empty() {
        pipeline.push(command);
        line.push((joint, pipeline));
    } else if !line.is_empty() || !pipeline.is_empty() {
        return Err("the line ends in an operator".into());
    }
    Ok(line)
}

/// White space as Python, and so lit, sees it.
pub fn is_space(c: char) -> bool {
    c.is_whitespace() || ('\x1c'..='\x1f').contains(&c)
}

const WILDCARDS: [char; 2] = ['*', '?'];

struct Lexer<'a> {
    rest: &'a str,
    /// How much text follows the current run of non-blanks, and how much follows the run's last
    /// special character. Remembering them keeps a long line without blanks linear.
    chunk_end: usize,
    special: Option<usize>,
    dialect: Dialect,
}

impl Lexer<'_> {
    fn take(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let first = chars.next();
        self.rest = chars.as_str();
        first
    }

    fn operator(&mut self, descriptor: Option<u32>) -> Option<Token> {
        let spellings = ["&&", "||", "&>", ">&", ">>", "<&", "<>", ";", "&", "|", ">", "<"];
        let spelling = spellings.into_iter().find(|it| self.rest.starts_with(it))?;
        self.rest = &self.rest[spelling.len()..];
        Some(match spelling {
            "&&" => Token::Joint(Joint::And),
            "||" => Token::Joint(Joint::Or),
            ";" => Token::Joint(Joint::Then),
            "&" => Token::Joint(Joint::Background),
            "|" => Token::Pipe,
            _ => Token::Redirect(descriptor, spelling),
        })
    }

    fn token(&mut self) -> Result<Option<Token>, String> {
        self.rest = self.rest.trim_start_matches(is_space);
        if self.rest.is_empty() {
            return Ok(None);
        }
        match self.plain_word().or_else(|| self.operator(None)) {
            Some(token) => Ok(Some(token)),
            None => self.mixed_word(),
        }
    }

    /// A word that runs to the next blank and holds no quote, backslash or operator.
    fn plain_word(&mut self) -> Option<Token> {
        let left = self.rest.len();
        if left <= self.chunk_end {
            let length = self.rest.find(is_space).unwrap_or(left);
            let special = self.rest[..length].rfind(['|', '&', '<', '>', ';', '\'', '"', '\\']);
            (self.chunk_end, self.special) = (left - length, special.map(|at| left - at));
        }
        if self.special.is_some_and(|special| special <= left) {
            return None;
        }
        let (text, rest) = self.rest.split_at(left - self.chunk_end);
        self.rest = rest;
        Some(Token::Word(Word { text: text.into(), is_glob: text.contains(WILDCARDS) }))
    }

    /// As in lit, what such a word begins with is taken as it stands: a leading backslash is kept,
    /// and a leading wildcard does not make a glob.
    fn mixed_word(&mut self) -> Result<Option<Token>, String> {
        let mut text = String::new();
        match self.take() {
            Some(quote @ ('\'' | '"')) => self.quoted(quote, &mut text)?,
            first => text.extend(first),
        }
        let (mut is_glob, mut has_quoted_wildcard) = (false, false);
        while let Some(next) = self.rest.chars().next() {
            let is_number = || !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
            if matches!(next, '<' | '>') && is_number() {
                return Ok(self.operator(Some(text.parse().unwrap_or(u32::MAX))));
            }
            if is_space(next) || matches!(next, '|' | '&' | ';' | '<' | '>') {
                break;
            }
            self.take();
            match next {
                '\'' | '"' => {
                    let start = text.len();
                    self.quoted(next, &mut text)?;
                    has_quoted_wildcard |= text[start..].contains(WILDCARDS);
                }
                // On Windows it separates folders.
                '\\' if !cfg!(windows) => text.push(self.take().ok_or("the line ends in a backslash")?),
                _ => {
                    is_glob |= WILDCARDS.contains(&next);
                    text.push(next);
                }
            }
        }
        if is_glob && has_quoted_wildcard {
            return Err(format!("the word {text} has wildcards both inside and outside quotes"));
        }
        Ok(Some(Token::Word(Word { text, is_glob })))
    }

    fn quoted(&mut self, quote: char, text: &mut String) -> Result<(), String> {
        let unclosed = || format!("a {quote} quote is not closed");
        loop {
            match self.take().ok_or_else(unclosed)? {
                c if c == quote => return Ok(()),
                '\\' if quote == '"' => match self.take().ok_or_else(unclosed)? {
                    c @ ('"' | '\\') => text.push(c),
                    '$' if self.dialect.since(22) => text.push('$'),
                    c => text.extend(['\\', c]),
                },
                c => text.push(c),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::quote;

    const ALPHABET: [char; 22] = [
        'a', '2', ' ', ' ', '\t', '\n', '\'', '"', '\\', '|', '&', ';', '<', '>', '*', '?', '$', '`', 'é', '\u{a0}',
        '=', '!',
    ];

    fn text(random: &mut fastrand::Rng) -> String {
        (0..random.usize(..12)).filter_map(|_| random.choice(ALPHABET)).collect()
    }

    fn words(line: &str) -> Vec<(String, bool)> {
        let words = parse(line, Dialect::Toml).unwrap().remove(0).1.remove(0).words;
        words.into_iter().map(|word| (word.text, word.is_glob)).collect()
    }

    #[test]
    fn a_quoted_word_comes_back_unchanged_here_and_in_a_posix_shell() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..5000 {
            let texts = ["x".to_owned(), text(&mut random), text(&mut random)];
            let line = texts.each_ref().map(|text| quote(text)).join(" ");
            assert_eq!(shlex::split(&line).unwrap(), texts, "{line}");
            assert_eq!(words(&line), texts.map(|text| (text, false)), "{line}");
        }
    }

    #[test]
    fn joined_lines_parse_as_their_parts() {
        let mut random = fastrand::Rng::with_seed(8);
        let mut compared = 0;
        for _ in 0..50_000 {
            let texts = [text(&mut random), text(&mut random)];
            let [Ok(mut first), Ok(second)] = texts.each_ref().map(|it| parse(it, Dialect::Toml)) else {
                continue;
            };
            if !first.is_empty() && !second.is_empty() {
                first.extend(second);
                assert!(first.iter().flat_map(|it| &it.1).all(|it| !it.words.is_empty()));
                assert_eq!(parse(&texts.join(" ; "), Dialect::Toml), Ok(first), "{texts:?}");
                compared += 1;
            }
        }
        assert!(compared > 1000, "{compared}");
    }

    #[test]
    fn only_an_unquoted_star_or_question_mark_makes_a_glob() {
        let found = words(r#"x a* "a*" a\* [ab] ? 'd e'/*.c"#);
        let globs: Vec<_> = found.iter().filter(|it| it.1).map(|it| &it.0).collect();
        assert_eq!(globs, ["a*", "?", "d e/*.c"]);
    }

    #[test]
    fn a_long_line_with_no_blank_is_parsed() {
        let line = "a;".repeat(200_000) + "a";
        assert_eq!(parse(&line, Dialect::Toml).unwrap().len(), 200_001);
    }
}
