//! Text from tests, made fit for places that give some characters a meaning or have little room.

use rlit_base::diag::{self, visible};
use rlit_verdict::TestName;
use std::borrow::Cow;

/// A test's name for a terminal or a log. A name with no control characters is unchanged.
pub fn name(name: &TestName) -> String {
    plain(&name.to_string()).into_owned()
}

/// `text` with each control character but the tab as its symbol.
pub fn plain(text: &str) -> Cow<'_, str> {
    diag::with_symbols(text, &['\t'])
}

/// Text on one line, with nothing that a terminal would act on.
pub fn one_line(text: &str) -> String {
    let chars = text.trim_end().chars();
    chars.map(|c| if c.is_whitespace() { ' ' } else { visible(c) }).collect()
}

/// Text for an XML or HTML element or a double-quoted attribute. It holds no line break.
pub fn escape(text: &str) -> String {
    let text = String::from_iter(text.chars().map(|c| if "\t\n\r".contains(c) { c } else { visible(c) }));
    quick_xml::escape::partial_escape(text).replace('"', "&quot;").replace('\t', "&#9;").replace('\n', "&#10;")
}

/// A CDATA section, without the characters that XML forbids everywhere.
pub fn cdata(text: &str) -> String {
    let allowed = |c: &char| matches!(c, '\t' | '\n' | '\r' | ' '..='\u{fffd}' | '\u{10000}'..);
    // Filtered first: dropping a character can bring the terminator's parts together.
    let text: String = text.chars().filter(allowed).collect();
    format!("<![CDATA[{}]]>", text.replace("]]>", "]]]]><![CDATA[>"))
}

/// The longest start of `text` that has at most `limit` bytes.
pub fn head(text: &str, limit: usize) -> &str {
    let mut ends = (0..=limit.min(text.len())).rev();
    &text[..ends.find(|&end| text.is_char_boundary(end)).unwrap_or(0)]
}

/// About `limit` bytes of `text`: its start and its end, and how much lay between.
pub fn excerpt(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return text.into();
    }
    let start = head(text, limit / 2);
    let resume = head(text, text.len() - limit / 2).len();
    let cut = resume - start.len();
    format!("{start}\n[... {cut} bytes left out ...]\n{}", &text[resume..]).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dropped_character_cannot_close_the_section() {
        assert_eq!(cdata("]]\x01>"), "<![CDATA[]]]]><![CDATA[>]]>");
    }

    #[test]
    fn an_excerpt_cuts_between_characters() {
        let text = "é".repeat(10);
        assert_eq!(excerpt(&text, 7), "é\n[... 14 bytes left out ...]\néé");
        assert_eq!(excerpt(&text, 20), text);
    }
}
