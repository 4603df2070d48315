//! Cuts a line for either shell at its outermost separators, for callers that judge a test before any shell has seen it.

use super::lexer::{Grammar, Lexer};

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
pub struct Section<'a> {
    pub text: &'a str,
    /// Without their quotes. Each of `<`, `>`, `(`, `)` and the backtick is a word of its own.
    /// Archives store these words, so they must not be cut in any other way.
    pub words: Vec<String>,
    pub then: Separator,
}

impl Section<'_> {
    /// The files that its output is redirected to.
    pub fn redirected_to(&self) -> impl Iterator<Item = &str> {
        let targets = self.words.windows(2).filter(|pair| pair[0] == ">").map(|pair| pair[1].as_str());
        targets.filter(|target| !matches!(*target, ">" | "&") && !target.starts_with("/dev/"))
    }
}

pub fn sections(line: &str) -> Vec<Section<'_>> {
    let mut lexer = Lexer::new(line, Grammar::Either);
    let (mut sections, mut words) = (Vec::new(), Vec::new());
    let (mut start, mut depth, mut in_backticks) = (0, 0_usize, false);
    while let Some(next) = lexer.peek() {
        let text = lexer.since(start);
        let in_redirection = next == '&' && (lexer.rest().starts_with("&>") || text.ends_with(['>', '<']));
        if !lexer.grammar.ends_word(next) {
            let mut word = lexer.begin_word();
            lexer.extend(&mut word);
            words.push(word.text);
        } else if depth == 0
            && !in_backticks
            && !in_redirection
            && let Some(then) = separator(&mut lexer)
        {
            sections.push(Section { text: text.trim(), words: std::mem::take(&mut words), then });
            start = lexer.at;
        } else {
            depth = (depth + usize::from(next == '(')).saturating_sub(usize::from(next == ')'));
            in_backticks ^= next == '`';
            words.extend((!next.is_whitespace()).then(|| next.to_string()));
            lexer.at += next.len_utf8();
        }
    }
    sections.push(Section { text: line[start..].trim(), words, then: Separator::End });
    sections.retain(|section| !section.words.is_empty());
    sections
}

fn separator(lexer: &mut Lexer<'_>) -> Option<Separator> {
    Some(match lexer.take_any(&["&&", "&", "||", "|&", "|", ";"])? {
        "&&" => Separator::And,
        "&" => Separator::Background,
        "||" => Separator::Or,
        "|&" | "|" => Separator::Pipe,
        _ => Separator::End,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_cut_only_at_the_shells_own_separators() {
        let cut = |line| Vec::from_iter(sections(line).iter().map(|it| format!("{}{}", it.text, it.then.text())));
        assert_eq!(cut("a 'b;c' 2>&1 |& d && e || f & g"), ["a 'b;c' 2>&1|", "d&&", "e||", "f&", "g;"]);
        assert_eq!(cut("x=$(a; b) ; (c && d) &> \"e|f\";"), ["x=$(a; b);", "(c && d) &> \"e|f\";"]);
        assert_eq!(sections("cc -D'A=\"b c\"' '' >>log")[0].words, ["cc", "-DA=\"b c\"", "", ">", ">", "log"]);
        assert_eq!(Vec::from_iter(sections("a >>x 2>&1 >/dev/null &>y")[0].redirected_to()), ["x", "y"]);
    }
}
