//! A test's directives, joined across continuation lines and checked.

use super::near_miss::{self, NearMiss};
use super::scan::{self, Content, Keyword};
use super::{Error, Expr};
use rlit_base::dialect::Dialect;
use rlit_base::units::Bytes;

/// One item of a `REQUIRES:`, `UNSUPPORTED:` or `XFAIL:` list.
#[derive(Debug)]
pub struct Condition {
    pub text: String,
    /// `None` if it comes from the config.
    pub line: Option<u32>,
    pub expr: Expr,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Step {
    Run { line: u32, command: String },
    Define { line: u32, again: bool, name: String, value: String },
}

#[derive(Debug, Default)]
pub struct Script {
    pub(super) steps: Vec<Step>,
    pub requires: Vec<Condition>,
    pub unsupported: Vec<Condition>,
    pub xfail: Vec<Condition>,
    pub allow_retries: Option<u32>,
    pub near_misses: Vec<NearMiss>,
}

/// A directive's text, from the line on which it starts.
struct Piece {
    keyword: Keyword,
    line: u32,
    text: String,
}

impl Piece {
    fn is_open(&self) -> bool {
        self.text.ends_with('\\')
    }

    fn closed(self) -> Result<Piece, Error> {
        if !self.is_open() {
            return Ok(self);
        }
        let name = self.keyword.name();
        let cause = format!("Test has unterminated '{name}:' directive (with '\\') at line {}", self.line);
        Err(Error::at(self.line, cause))
    }
}

impl Script {
    /// Takes a source from which [`rlit_base::text::read_without_bom`] has removed any byte-order mark.
    /// A script may have no `RUN:` line: whether that is an error depends on the format.
    pub fn parse(source: &[u8], dialect: Dialect, gpu_mem_unit: Option<Bytes>) -> Result<Script, Error> {
        let keywords = if dialect.since(16) { &Keyword::ALL[..] } else { &Keyword::ALL[..5] };
        let source = &*scan::with_lf_line_ends(source);
        let mut script = Script::default();
        let mut steps = Vec::new();
        let mut lists: [Vec<Piece>; 3] = Default::default();
        for scan::Found { line, content } in scan::scan(source, keywords) {
            let (keyword, text) = match content {
                Content::Directive(keyword, text) => (keyword, text),
                Content::Label(label) => {
                    script.near_misses.extend(near_miss::of_label(label, line));
                    continue;
                }
            };
            let mut text = rlit_base::text::from_bytes(text);
            text.truncate(text.trim_end().len());
            let piece = Piece { keyword, line, text };
            match keyword {
                Keyword::Run | Keyword::Define | Keyword::Redefine => add_step(&mut steps, piece)?,
                Keyword::Requires => add_items(&mut lists[0], piece)?,
                Keyword::Unsupported => add_items(&mut lists[1], piece)?,
                Keyword::Xfail => add_items(&mut lists[2], piece)?,
                Keyword::AllowRetries => script.set_retries(&piece)?,
            }
        }
        if steps.is_empty() && memchr::memmem::find(source, b"R\0U\0N\0:").is_some() {
            return Err(Error::at(1, "the file is UTF-16 with no byte-order mark: save it as UTF-8"));
        }
        script.steps = steps.into_iter().map(step).collect::<Result<_, _>>()?;
        let [requires, unsupported, xfail] =
            lists.map(|list| list.into_iter().map(|item| condition(item, gpu_mem_unit)).collect::<Result<_, _>>());
        (script.requires, script.unsupported, script.xfail) = (requires?, unsupported?, xfail?);
        script.near_misses = near_miss::without_prefixes(std::mem::take(&mut script.near_misses), script.texts());
        Ok(script)
    }

    pub fn has_command(&self) -> bool {
        self.steps.iter().any(|step| matches!(step, Step::Run { .. }))
    }

    /// The text of each command and definition.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.steps.iter().map(|(Step::Run { command: text, .. } | Step::Define { value: text, .. })| text.as_str())
    }

    /// Each RUN line's number and text.
    pub fn run_lines(&self) -> impl Iterator<Item = (u32, &str)> {
        self.steps.iter().filter_map(|step| match step {
            Step::Run { line, command } => Some((*line, command.as_str())),
            Step::Define { .. } => None,
        })
    }

    pub fn conditions(&self) -> impl Iterator<Item = &Condition> {
        self.requires.iter().chain(&self.unsupported).chain(&self.xfail)
    }

    fn set_retries(&mut self, piece: &Piece) -> Result<(), Error> {
        let text = piece.text.trim();
        let count: u64 = text
            .parse()
            .map_err(|_| Error::at(piece.line, format!("ALLOW_RETRIES: needs a count from 0 up, not '{text}'")))?;
        match self.allow_retries.replace(count.min(u64::from(u32::MAX - 1)) as u32) {
            Some(_) => Err(Error::at(piece.line, "Test has more than one ALLOW_RETRIES lines")),
            None => Ok(()),
        }
    }
}

fn add_step(steps: &mut Vec<Piece>, mut piece: Piece) -> Result<(), Error> {
    if piece.text.contains("%(line") {
        piece.text = with_line_numbers(&piece.text, piece.line);
    }
    let Some(open) = steps.last_mut().filter(|last| last.keyword == piece.keyword && last.is_open()) else {
        steps.push(piece);
        return Ok(());
    };
    open.text.pop();
    if piece.keyword == Keyword::Run {
        open.text.push_str(&piece.text);
    } else if piece.text.is_empty() {
        return Err(Error::at(piece.line, "Substitution's continuation is empty"));
    } else {
        open.text.truncate(open.text.trim_end().len());
        open.text.extend([" ", piece.text.trim_start()]);
    }
    Ok(())
}

/// Expands `%(line)`, `%(line+N)` and `%(line-N)`.
fn with_line_numbers(text: &str, line: u32) -> String {
    let offset = |inside: &str| -> Option<i128> {
        if inside.is_empty() {
            return Some(0);
        }
        let (sign, digits) = inside.trim_start_matches(' ').split_at_checked(1)?;
        let digits = digits.trim_start_matches(' ');
        let size = i128::from(digits.parse::<u64>().ok().filter(|_| !digits.starts_with('+'))?);
        [("+", size), ("-", -size)].into_iter().find(|(known, _)| *known == sign).map(|(_, value)| value)
    };
    let mut parts = text.split("%(line");
    let mut result = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        match part.split_once(')').and_then(|(inside, rest)| Some((offset(inside)?, rest))) {
            Some((offset, rest)) => result.extend([&(i128::from(line) + offset).to_string(), rest]),
            None => result.extend(["%(line", part]),
        }
    }
    result
}

fn step(piece: Piece) -> Result<Step, Error> {
    let Piece { keyword, line, text } = piece.closed()?;
    if keyword == Keyword::Run {
        return Ok(Step::Run { line, command: text });
    }
    let (name, value) =
        text.split_once('=').ok_or_else(|| Error::at(line, "Substitution's definition does not contain '='"))?;
    let name = name.trim();
    let well_formed = name.strip_prefix("%{").and_then(|rest| rest.strip_suffix('}')).is_some_and(|word| {
        word.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_:".contains(c))
    });
    if !well_formed {
        let form = "write %{name}, with a letter or '_' first and then letters, digits, '-', '_' or ':'";
        return Err(Error::at(line, format!("Substitution name '{name}' is malformed: {form}")));
    }
    let again = keyword == Keyword::Redefine;
    Ok(Step::Define { line, again, name: name.to_owned(), value: value.trim().to_owned() })
}

fn add_items(list: &mut Vec<Piece>, piece: Piece) -> Result<(), Error> {
    let mut items = piece.text.split(',').map(str::trim).filter(|item| !item.is_empty());
    if let Some(open) = list.last_mut().filter(|last| last.is_open()) {
        let name = piece.keyword.name();
        let first = items.next().ok_or_else(|| Error::at(piece.line, format!("the {name}: continuation is empty")))?;
        open.text.pop();
        open.text.push_str(first);
    }
    list.extend(items.map(|item| Piece { text: item.to_owned(), ..piece }));
    Ok(())
}

fn condition(item: Piece, gpu_mem_unit: Option<Bytes>) -> Result<Condition, Error> {
    let Piece { keyword, line, text } = item.closed()?;
    let expr = match text.as_str() {
        "*" if keyword == Keyword::Xfail => Ok(Expr::All(Vec::new())),
        "*" => Err("'*' is allowed only in XFAIL: write 'true' for always".to_owned()),
        text => Expr::parse(text, gpu_mem_unit),
    };
    let expr = expr.map_err(|cause| Error::at(line, format!("in {}: {cause}", keyword.name())))?;
    Ok(Condition { text, line: Some(line), expr })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(source: impl AsRef<[u8]>) -> Result<Script, Error> {
        Script::parse(source.as_ref(), Dialect::Toml, None)
    }

    fn texts(source: &str) -> Vec<String> {
        parse(source).unwrap().texts().map(str::to_owned).collect()
    }

    #[test]
    fn the_leftmost_keyword_takes_the_line() {
        assert_eq!(texts("DRYRUN: a RUN: b\r\nx: RUN:c"), [" a RUN: b", "c"]);
        assert_eq!(texts("END. RUN: hidden\nRUN: END.\nRUN: b\nTHE END. \r\nRUN: c"), [" END.", " b"]);
    }

    #[test]
    fn a_carriage_return_is_text_only_where_it_cannot_end_a_line() {
        assert_eq!(texts("RUN: a\rtext\r"), [" a"]);
        assert_eq!(texts("RUN: a\rRUN: b\r\nRUN: c\n"), [" a", " b", " c"]);
        assert_eq!(texts("title\rRUN: a\rtext\n"), [" a"]);
        assert_eq!(texts("RUN: a\rb\r\r\n"), [" a\rb"]);
    }

    #[test]
    fn continuations_join_as_their_keyword_says() {
        assert_eq!(texts("RUN: a\\  \nprose\nREQUIRES: x\nRUN:b \\\nRUN:  c"), [" ab   c"]);
        assert_eq!(texts("DEFINE: %{a} = x  \\\nDEFINE:   y=z"), ["x y=z"]);
        let script = parse("REQUIRES: a,, b && \\\nREQUIRES: c, d").unwrap();
        let items: Vec<_> = script.requires.iter().map(|item| (item.text.as_str(), item.line)).collect();
        assert_eq!(items, [("a", Some(1)), ("b && c", Some(1)), ("d", Some(2))]);
    }

    #[test]
    fn each_physical_line_has_its_own_number() {
        let source = "\nRUN:%(line) %(line + 2) \\\nRUN:%(line-5) %%(line) %(line ) %(line++1)";
        assert_eq!(texts(source), ["2 4 -2 %3 %(line ) %(line++1)"]);
    }

    #[test]
    fn faults_name_their_line() {
        for (source, line, cause) in [
            (&b"\nRUN: a \\\nDEFINE: %{a} = b\nRUN: c"[..], 2, "unterminated 'RUN:'"),
            (b"XFAIL: a \\", 1, "unterminated 'XFAIL:'"),
            (b"\n\nUNSUPPORTED: *", 3, "only in XFAIL"),
            (b"ALLOW_RETRIES: 1\nALLOW_RETRIES: 1", 2, "more than one"),
            (b"ALLOW_RETRIES: -1", 1, "needs a count"),
            (b"DEFINE: %{1} = x", 1, "malformed"),
            (b"DEFINE: %{a}", 1, "does not contain '='"),
            (b"caf\xe9:\r\rALLOW_RETRIES: \xb5", 3, "not 'µ'"),
        ] {
            let error = parse(source).unwrap_err();
            assert_eq!(error.line, Some(line), "{error:?}");
            assert!(error.cause.contains(cause), "{error:?}");
        }
    }

    #[test]
    fn lit_15_has_no_define() {
        let script = Script::parse(b"DEFINE: nonsense", Dialect::Lit(15), None).unwrap();
        assert_eq!(script.steps, []);
    }
}
