//! Finds the simple commands in the text of a POSIX shell: a line for the external shell, or the script of `sh -c`.
//!
//! It knows quotes, operators and keywords, which is enough to say where each command begins. It checks nothing:
//! a syntax error is for the real shell to report.

use super::lexer::{Grammar, Lexeme, Lexer};

/// How deep `$(...)` may nest. The rest of a text that goes deeper is not looked at.
const MAX_NESTING: usize = 32;

/// Words that may stand before a command.
const KEYWORDS: [&str; 10] = ["if", "then", "elif", "else", "while", "until", "do", "{", "time", "exec"];

#[derive(Debug, Default)]
pub struct Command {
    /// From the command's name on: without keywords, assignments and redirections. A variable keeps its `$`.
    pub words: Vec<Lexeme>,
    /// The number of its pipeline, and its position in that pipeline.
    pub place: (usize, usize),
    /// A `!` stands before its pipeline.
    pub negated: bool,
    /// Its standard output goes into a pipe, a file or a `$(...)`.
    pub is_redirected: bool,
    /// The script may go on to another command after this one fails.
    pub may_go_on: bool,
}

impl Command {
    pub fn texts(&self) -> Vec<&str> {
        self.words.iter().map(|word| word.text.as_str()).collect()
    }
}

/// The commands of `text`, in no special order. `pipefail` says whether the shell has that option on.
pub fn commands(text: &str, pipefail: bool) -> Vec<Command> {
    let lexer = Lexer::new(text, Grammar::Posix);
    let mut scanner = Scanner { lexer, depth: 0, pipelines: 0, pipefail, substituted: Vec::new() };
    let mut commands = scanner.list(None);
    commands.append(&mut scanner.substituted);
    commands
}

/// The position of the script, if `words` are `sh -c SCRIPT ...` or the like.
pub fn script_position(words: &[&str]) -> Option<usize> {
    let name = crate::prefixes::base_name(words.first()?);
    let is_flag = |word: &&str| word.starts_with('-') && !word.starts_with("--") && word.ends_with('c');
    let flag = words.iter().position(is_flag).filter(|_| matches!(name, "sh" | "bash" | "dash" | "ksh" | "zsh"))?;
    let only_options = words[1..flag].iter().all(|word| word.starts_with('-') || *word == "pipefail");
    (only_options && flag + 1 < words.len()).then_some(flag + 1)
}

struct Scanner<'a> {
    lexer: Lexer<'a>,
    depth: usize,
    pipelines: usize,
    pipefail: bool,
    /// The commands inside `$(...)`, `<(...)` and backquotes.
    substituted: Vec<Command>,
}

/// The commands at one level of nesting, while they are being read.
#[derive(Default)]
struct List {
    commands: Vec<Command>,
    current: Command,
    /// The first this many commands are followed by `;`, `||` or the like, and then by another command.
    superseded: usize,
    /// What `superseded` becomes if another command follows.
    separated: usize,
    open_parentheses: usize,
    /// The words so far are a pattern of `case`, and no command.
    in_pattern: bool,
}

impl List {
    fn add_word(&mut self, word: Lexeme, raw: &str) {
        if self.current.words.is_empty() {
            let is_name = |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_+".contains(&byte));
            let is_assignment = raw.split_once('=').is_some_and(|(name, _)| is_name(name));
            if !matches!(raw, "}" | "fi" | "esac") {
                self.superseded = self.separated;
            }
            self.current.negated ^= raw == "!";
            self.in_pattern = (self.in_pattern && raw != "esac") || raw == "case";
            if is_assignment || raw == "!" || KEYWORDS.contains(&raw) {
                return;
            }
        }
        self.current.words.push(word);
    }

    /// Ends the current command. The next one is at `place`.
    fn end_command(&mut self, place: (usize, usize)) {
        let negated = self.current.negated && place.1 > 0;
        let command = std::mem::replace(&mut self.current, Command { place, negated, ..Command::default() });
        if !command.words.is_empty() && !self.in_pattern {
            self.commands.push(command);
        }
    }
}

impl Scanner<'_> {
    fn new_pipeline(&mut self) -> (usize, usize) {
        self.pipelines += 1;
        (self.pipelines, 0)
    }

    /// Reads commands up to `closer`, or to the end of the text.
    fn list(&mut self, closer: Option<char>) -> Vec<Command> {
        let mut list = List::default();
        list.current.place = self.new_pipeline();
        while let Some(next) = self.lexer.peek() {
            let closes_something_else = next == ')' && (list.open_parentheses > 0 || list.in_pattern);
            if Some(next) == closer && !closes_something_else {
                self.lexer.at += 1;
                break;
            }
            if self.lexer.take_any(&[" ", "\t", "\\\n"]).is_some() || self.redirection(&mut list, closer) {
                continue;
            }
            if next == '#' {
                self.lexer.take_while(|c| c != '\n');
            } else if list.current.words.is_empty() && self.lexer.take("[[ ") {
                list.superseded = list.separated;
                self.lexer.until("]]");
            } else if !self.operator(&mut list) {
                let word = self.word(closer);
                let raw = self.lexer.since(word.start);
                list.add_word(word, raw);
            }
        }
        list.end_command((0, 0));
        list.commands[..list.superseded].iter_mut().for_each(|command| command.may_go_on = true);
        list.commands
    }

    /// Reads an operator, if one comes next.
    fn operator(&mut self, list: &mut List) -> bool {
        let operators = ["&&", "||", "|&", "|", ";;", ";", "&", "\n", "((", "(", ")"];
        let Some(operator) = self.lexer.take_any(&operators) else {
            return false;
        };
        let (pipeline, position) = list.current.place;
        match operator {
            "|" | "|&" => {
                list.current.is_redirected = true;
                list.end_command((pipeline, position + 1));
            }
            "((" => {
                list.superseded = list.separated;
                self.lexer.until("))");
            }
            "(" => {
                // A word before it is the name of a function that is being defined.
                list.current.words.clear();
                list.open_parentheses += usize::from(!list.in_pattern);
            }
            ")" => {
                list.end_command((pipeline, position));
                if !std::mem::take(&mut list.in_pattern) {
                    list.open_parentheses = list.open_parentheses.saturating_sub(1);
                }
            }
            _ => {
                list.end_command(self.new_pipeline());
                // Without pipefail, only the last command of a pipeline can stop an `&&`.
                if operator != "&&" || (position > 0 && !self.pipefail) {
                    list.separated = list.commands.len();
                }
                list.in_pattern |= operator == ";;";
            }
        }
        true
    }

    /// Reads a redirection with its target, if one comes next.
    fn redirection(&mut self, list: &mut List, closer: Option<char>) -> bool {
        let start = self.lexer.at;
        let descriptor = self.lexer.take_while(|c| c.is_ascii_digit());
        let operators = ["<(", ">(", "<<<", "<<", "&>>", "&>", ">>", ">&", ">|", "<&", "<>", ">", "<"];
        let Some(operator) = self.lexer.take_any(&operators) else {
            self.lexer.at = start;
            return false;
        };
        match operator {
            "<(" | ">(" => self.substitution(')'),
            "<<" => {
                // The text of a here-document is not commands, and where it ends is not worth finding.
                list.superseded = list.commands.len();
                list.current.may_go_on = true;
                self.lexer.skip_rest();
            }
            _ => {
                self.lexer.take_while(|c| c == ' ');
                let target = self.word(closer).text;
                let to_errors = (operator == ">&" && target == "2") || target == "/dev/stderr";
                list.current.is_redirected |= operator.contains('>') && matches!(descriptor, "" | "1") && !to_errors;
            }
        }
        true
    }

    fn word(&mut self, closer: Option<char>) -> Lexeme {
        let mut word = self.lexer.begin_word();
        loop {
            self.lexer.extend(&mut word);
            if word.quoting.open.is_none() && self.lexer.peek() == closer {
                return word;
            }
            if word.text.ends_with('=') && self.lexer.take("(") {
                // The elements of an array.
                self.lexer.until(")");
                continue;
            }
            let Some(expansion) = self.lexer.take_any(&["`", "$((", "$(", "${", "$"]) else { return word };
            word.text.push('$');
            match expansion {
                "`" => self.substitution('`'),
                "$((" => _ = self.lexer.until("))"),
                "$(" => self.substitution(')'),
                "${" => word.text += self.lexer.until("}"),
                _ => {}
            }
        }
    }

    fn substitution(&mut self, closer: char) {
        if self.depth == MAX_NESTING {
            self.lexer.skip_rest();
            return;
        }
        self.depth += 1;
        let commands = self.list(Some(closer));
        self.depth -= 1;
        let captured = |command| Command { is_redirected: true, may_go_on: true, ..command };
        self.substituted.extend(commands.into_iter().map(captured));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The name of each command, with `?` if the script may go on after it fails.
    fn names(text: &str) -> String {
        let name = |it: &Command| format!("{}{}", it.words[0].text, if it.may_go_on { "?" } else { "" });
        commands(text, true).iter().map(name).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn commands_are_found_among_quotes_keywords_and_redirections() {
        assert_eq!(names("A=1 a 'x; y' 2>&1 | b \"|\" > f && c # d; e"), "a b c");
        assert_eq!(names("a || b; c"), "a? b? c");
        assert_eq!(names("if a; then b; fi"), "a? b fi");
        assert_eq!(names("for i in 1 2; do a $i; done"), "for? a? done");
        assert_eq!(names("x=$(a \"$(b)\") y=(p q); c `d` $((1 + 2))"), "c b? a? d?");
        assert_eq!(names("case $x in p|q) a;; (r) b;; esac"), "a? b esac");
        assert_eq!(names("f() { a; }; [[ p && q ]] && (b | c)"), "a? }? b c");
    }

    #[test]
    fn any_text_is_scanned_to_its_end() {
        let mut random = fastrand::Rng::with_seed(3);
        let pieces =
            ["a", "é", " ", "'", "\"", "\\", "$", "(", ")", "`", "|", "&", ";", "<", ">", "=", "case ", "#", "2"];
        for _ in 0..20_000 {
            let text: String = (0..random.usize(..14)).filter_map(|_| random.choice(pieces)).collect();
            let found = commands(&text, false);
            assert!(found.iter().flat_map(|it| &it.words).all(|word| text.is_char_boundary(word.start)), "{text}");
        }
    }
}
