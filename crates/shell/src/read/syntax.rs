//! The grammar of the internal shell.
//!
//! ```text
//! line     = pipeline {("&&" | "||" | ";" | "&") pipeline}
//! pipeline = command {"|" command}
//! command  = word {word | redirection}
//! ```
//! The operators have equal rank and group to the left, so a line is a flat list.

use super::lexer::{Grammar, Lexer, Meaning, Quoting, is_space};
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
    let mut lexer = Lexer::new(text, Grammar::Internal(dialect));
    let (mut line, mut joint) = (Vec::new(), Joint::Then);
    let (mut pipeline, mut command) = (Vec::new(), Simple::default());
    while let Some(token) = next_token(&mut lexer)? {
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
                let target = match next_token(&mut lexer)? {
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

const OPERATORS: [&str; 12] = ["&&", "||", "&>", ">&", ">>", "<&", "<>", ";", "&", "|", ">", "<"];
const WILDCARDS: [char; 2] = ['*', '?'];

fn operator(lexer: &mut Lexer<'_>, descriptor: Option<u32>) -> Option<Token> {
    Some(match lexer.take_any(&OPERATORS)? {
        "&&" => Token::Joint(Joint::And),
        "||" => Token::Joint(Joint::Or),
        ";" => Token::Joint(Joint::Then),
        "&" => Token::Joint(Joint::Background),
        "|" => Token::Pipe,
        spelling => Token::Redirect(descriptor, spelling),
    })
}

fn next_token(lexer: &mut Lexer<'_>) -> Result<Option<Token>, String> {
    lexer.take_while(is_space);
    if lexer.peek().is_none_or(|next| lexer.grammar.ends_word(next)) {
        return Ok(operator(lexer, None));
    }
    let mut word = lexer.begin_word();
    // As in lit, a leading backslash is kept.
    word.text.extend(lexer.take("\\").then_some('\\'));
    lexer.extend(&mut word);
    if let Some(quote) = word.quoting.open {
        return Err(format!("a {quote} quote is not closed"));
    } else if word.quoting.escaped {
        return Err("the line ends in a backslash".into());
    }
    let (text, raw) = (word.text, lexer.since(word.start));
    if matches!(lexer.peek(), Some('<' | '>')) && !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit()) {
        return Ok(operator(lexer, Some(text.parse().unwrap_or(u32::MAX))));
    }
    let is_plain = text == raw && !raw.contains('\\') && lexer.peek().is_none_or(is_space);
    let is_glob = match text.contains(WILDCARDS) {
        true if !is_plain => is_mixed_glob(raw, lexer.grammar)
            .ok_or_else(|| format!("the word {text} has wildcards both inside and outside quotes"))?,
        has_wildcard => has_wildcard,
    };
    Ok(Some(Token::Word(Word { text, is_glob })))
}

/// Whether a word that has quotes or backslashes, or that touches an operator, is a glob. As in lit, its first character
/// or quotation does not count. `None` if the rest has wildcards both inside and outside quotes.
fn is_mixed_glob(raw: &str, grammar: Grammar) -> Option<bool> {
    let (mut quoting, mut has_bare, mut has_quoted) = (Quoting::new(grammar), false, false);
    let mut counts = !raw.starts_with(['\'', '"']);
    for c in raw.chars().skip(counts.into()) {
        let meaning = quoting.feed(c);
        if counts && WILDCARDS.contains(&c) {
            has_bare |= meaning == Meaning::Bare;
            has_quoted |= quoting.open.is_some();
        }
        counts |= quoting.open.is_none();
    }
    (!(has_bare && has_quoted)).then_some(has_bare)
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
