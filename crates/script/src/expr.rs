//! Feature expressions: lit's boolean language, with comparisons on device quantities.

use super::MAX_NESTING;
use rlit_base::pyregex;
use rlit_base::units::Bytes;
use std::collections::BTreeSet;
use std::sync::Arc;

#[derive(Debug)]
pub enum Expr {
    Atom(Atom),
    Not(Box<Expr>),
    All(Vec<Expr>),
    Any(Vec<Expr>),
}

#[derive(Debug)]
pub struct Atom {
    /// As written.
    pub text: String,
    form: Form,
}

#[derive(Debug)]
enum Form {
    Name,
    Pattern(Arc<fancy_regex::Regex>),
    Comparison(Comparison),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quantity {
    Memory,
    Count,
    WarpSize,
    HostMemory,
    CpuCount,
}

impl Quantity {
    pub const ALL: [Quantity; 5] =
        [Quantity::Memory, Quantity::Count, Quantity::WarpSize, Quantity::HostMemory, Quantity::CpuCount];

    pub fn is_of_host(self) -> bool {
        matches!(self, Quantity::HostMemory | Quantity::CpuCount)
    }

    pub fn name(self) -> &'static str {
        ["gpu-mem", "gpu-count", "warp-size", "host-mem", "cpu-count"][self as usize]
    }
}

/// Every comparison is "at least `threshold`" or its opposite, so `<N` is exactly `!(>=N)`,
/// also where there is nothing to measure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Comparison {
    pub quantity: Quantity,
    pub threshold: u64,
    pub at_least: bool,
}

impl Comparison {
    pub fn holds(self, value: Option<u64>) -> bool {
        value.is_some_and(|value| value >= self.threshold) == self.at_least
    }
}

impl Atom {
    /// The feature, if this is a plain name.
    pub fn name(&self) -> Option<&str> {
        matches!(self.form, Form::Name).then_some(&self.text)
    }

    pub fn comparison(&self) -> Option<Comparison> {
        match self.form {
            Form::Comparison(comparison) => Some(comparison),
            _ => None,
        }
    }

    /// Whether this names or matches the whole of `feature`.
    pub fn matches(&self, feature: &str) -> bool {
        match &self.form {
            Form::Name => self.text == feature,
            Form::Pattern(regex) => regex.is_match(feature).unwrap_or(false),
            Form::Comparison(_) => false,
        }
    }

    /// Whether it holds given only these features, and `true`, which is always one.
    pub fn is_among(&self, features: &BTreeSet<String>) -> bool {
        match &self.form {
            Form::Name => self.text == "true" || features.contains(&self.text),
            Form::Pattern(_) => self.matches("true") || features.iter().any(|feature| self.matches(feature)),
            Form::Comparison(comparison) => comparison.holds(None),
        }
    }
}

impl Expr {
    /// The error shows the expression, with a caret at the fault.
    pub fn parse(text: &str, gpu_mem_unit: Option<Bytes>) -> Result<Expr, String> {
        let mut parser = Parser { rest: text.trim(), gpu_mem_unit };
        let parsed = parser.any(0).and_then(|expr| match parser.rest {
            "" => Ok(expr),
            _ => Err("expected '&&', '||' or the end of the expression".to_owned()),
        });
        parsed.map_err(|cause| {
            let text = text.trim();
            let before: Vec<_> = text[..text.len() - parser.rest.len()].chars().rev().take(60).collect();
            let shown: String = before.iter().rev().copied().chain(parser.rest.chars().take(40)).collect();
            format!("{cause}\n  {shown}\n  {:1$}^", "", before.len())
        })
    }

    /// Three-valued: an atom may be unknown, and then the answer is unknown unless the rest settles it.
    pub fn evaluate(&self, holds: &dyn Fn(&Atom) -> Option<bool>) -> Option<bool> {
        let (parts, decisive) = match self {
            Expr::Atom(atom) => return holds(atom),
            Expr::Not(inner) => return inner.evaluate(holds).map(|value| !value),
            Expr::All(parts) => (parts, false),
            Expr::Any(parts) => (parts, true),
        };
        let mut answer = Some(!decisive);
        for part in parts {
            match part.evaluate(holds) {
                Some(value) if value == decisive => return Some(decisive),
                Some(_) => {}
                None => answer = None,
            }
        }
        answer
    }

    pub fn atoms(&self) -> Vec<&Atom> {
        match self {
            Expr::Atom(atom) => vec![atom],
            Expr::Not(inner) => inner.atoms(),
            Expr::All(parts) | Expr::Any(parts) => parts.iter().flat_map(Expr::atoms).collect(),
        }
    }
}

struct Parser<'a> {
    /// Never starts with a blank.
    rest: &'a str,
    gpu_mem_unit: Option<Bytes>,
}

type Parsed<T> = Result<T, String>;

impl<'a> Parser<'a> {
    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest.trim_start();
        taken
    }

    fn eat(&mut self, token: &str) -> bool {
        self.rest.starts_with(token) && !self.take(token.len()).is_empty()
    }

    fn any(&mut self, depth: usize) -> Parsed<Expr> {
        self.chain("||", Expr::Any, |parser| parser.chain("&&", Expr::All, |parser| parser.unary(depth)))
    }

    fn chain(
        &mut self,
        operator: &str,
        join: fn(Vec<Expr>) -> Expr,
        operand: impl Fn(&mut Self) -> Parsed<Expr>,
    ) -> Parsed<Expr> {
        let first = operand(self)?;
        if !self.rest.starts_with(operator) {
            return Ok(first);
        }
        let mut parts = vec![first];
        while self.eat(operator) {
            parts.push(operand(self)?);
        }
        Ok(join(parts))
    }

    fn unary(&mut self, depth: usize) -> Parsed<Expr> {
        if depth > MAX_NESTING {
            Err(format!("the expression passes the nesting limit of {MAX_NESTING}"))
        } else if self.eat("!") {
            Ok(Expr::Not(Box::new(self.unary(depth + 1)?)))
        } else if self.eat("(") {
            let inner = self.any(depth + 1)?;
            if self.eat(")") { Ok(inner) } else { Err("expected ')'".to_owned()) }
        } else {
            self.atom().map(Expr::Atom)
        }
    }

    fn atom(&mut self) -> Parsed<Atom> {
        let start = self.rest;
        let (length, pattern) = measure_word(start);
        if length == 0 {
            return Err("expected a feature, '!' or '('".to_owned());
        }
        let word = self.take(length);
        let form = if self.rest.starts_with(['<', '>']) {
            self.comparison(word).map(Form::Comparison)
        } else if let Some(pattern) = pattern {
            pyregex::compile_shared(&format!(r"\A{pattern}\Z")).map(Form::Pattern)
        } else {
            Ok(Form::Name)
        };
        let text = start[..start.len() - self.rest.len()].trim_end().to_owned();
        form.map(|form| Atom { text, form }).inspect_err(|_| self.rest = start)
    }

    fn comparison(&mut self, name: &str) -> Parsed<Comparison> {
        let quantity = Quantity::ALL.into_iter().find(|quantity| quantity.name() == name).ok_or_else(|| {
            match rlit_base::text::nearest(&name.to_lowercase(), Quantity::ALL.map(Quantity::name), 3) {
                Some(meant) => format!("'{name}' cannot be compared; did you mean '{meant}'?"),
                None => format!(
                    "'{name}' cannot be compared: only gpu-mem, gpu-count, warp-size, host-mem and cpu-count can"
                ),
            }
        })?;
        let at_least = self.rest.starts_with('>');
        let or_equal = self.rest[1..].starts_with('=');
        self.take(1 + usize::from(or_equal));
        let length = self.rest.find(['&', '|', ')']).unwrap_or(self.rest.len());
        let amount = self.take(length).trim_end();
        let amount = match quantity {
            Quantity::Memory => Bytes::parse(amount, self.gpu_mem_unit)?.0,
            Quantity::HostMemory => Bytes::parse(amount, None)?.0,
            _ => amount.parse().map_err(|_| format!("{name} is compared with a whole number, not '{amount}'"))?,
        };
        Ok(Comparison { quantity, threshold: amount.saturating_add(u64::from(at_least != or_equal)), at_least })
    }
}

/// The length of the leading run of name characters and `{{regex}}` pieces, and its regex if it has such a piece.
fn measure_word(text: &str) -> (usize, Option<String>) {
    let is_name_char = |c: char| c.is_ascii_alphanumeric() || "-+=._".contains(c);
    let (mut rest, mut pattern) = (text, None::<String>);
    loop {
        let (name, after) = rest.split_at(rest.find(|c| !is_name_char(c)).unwrap_or(rest.len()));
        // A piece is never empty, so its first character cannot be part of the closing braces.
        let piece = after.strip_prefix("{{").and_then(|inside| {
            let first = inside.chars().next()?.len_utf8();
            Some(&inside[..first + inside[first..].find("}}")?])
        });
        let Some(piece) = piece else {
            return (text.len() - after.len(), pattern.map(|pattern| pattern + &regex::escape(name)));
        };
        pattern.get_or_insert_default().extend([&regex::escape(name), "(?:", piece, ")"]);
        rest = &after[piece.len() + 4..];
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `a` and `x86-64` hold, `maybe` is unknown, and the card has 8 GiB.
    fn value(text: &str) -> Option<bool> {
        let features = BTreeSet::from(["a".to_owned(), "x86-64".to_owned()]);
        Expr::parse(text, None).unwrap().evaluate(&|atom| match atom.comparison() {
            Some(comparison) => Some(comparison.holds(Some(8 << 30))),
            None => (atom.text != "maybe").then(|| atom.is_among(&features)),
        })
    }

    #[test]
    fn operators_bind_as_in_c() {
        for text in ["a || b && c", "!b && a", "!(a && b)", "!!a", "true", " ( a ) "] {
            assert_eq!(value(text), Some(true), "{text}");
        }
        assert_eq!(value("(a || b) && c"), Some(false));
    }

    #[test]
    fn a_pattern_matches_a_whole_feature() {
        assert_eq!(["x86{{.*}}", "{{a|b}}", "{{t.+}}"].map(value), [Some(true); 3]);
        assert_eq!(["x86", "{{86}}", "x86.{{64}}", "{{x|y}}86"].map(value), [Some(false); 4]);
    }

    #[test]
    fn comparisons_are_exact_to_the_byte() {
        let holding = ["gpu-mem>=8", "gpu-mem <= 8 GiB", "gpu-mem>8589934591B", "(gpu-mem<8589934593b)&&a"];
        assert_eq!(holding.map(value), [Some(true); 4]);
        assert_eq!(["gpu-mem>8G", "gpu-mem<8G", "gpu-mem>=8589934593B"].map(value), [Some(false); 3]);
    }

    #[test]
    fn the_unknown_matters_only_where_nothing_else_decides() {
        assert_eq!(["maybe || a", "maybe && b", "!maybe && a"].map(value), [Some(true), Some(false), None]);
    }

    #[test]
    fn a_fault_is_shown_with_a_caret() {
        let fault = |text: &str| Expr::parse(text, None).unwrap_err();
        assert_eq!(fault("a && (b c)"), "expected ')'\n  a && (b c)\n          ^");
        assert!(fault("gpu_mem>=1G").contains("did you mean 'gpu-mem'?"));
        assert!(fault("gpu-mem>=4096").contains("add a unit"));
        assert!(fault("gpu-count>=1.5").contains("whole number"));
        assert!(fault("{{(}}").contains("regex"));
        assert!(fault(&"(".repeat(100_000)).contains("nesting limit of 256"));
    }
}
