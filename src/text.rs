//! Text as users save it, and names as they mistype them.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::HashSet;
use std::sync::Arc;

/// Drops a byte-order mark, and turns UTF-16 that has one into UTF-8. Other bytes are left alone.
pub fn without_bom(bytes: &[u8]) -> Cow<'_, [u8]> {
    match encoding_rs::Encoding::for_bom(bytes) {
        None => Cow::Borrowed(bytes),
        Some((encoding, length)) if encoding == encoding_rs::UTF_8 => Cow::Borrowed(&bytes[length..]),
        Some((encoding, _)) => Cow::Owned(encoding.decode(bytes).0.into_owned().into_bytes()),
    }
}

/// Decodes a whole file: UTF-8, UTF-16 with a byte-order mark, or a legacy encoding such as Latin-1.
pub fn decode(bytes: &[u8]) -> String {
    let mut detector = chardetng::EncodingDetector::new(chardetng::Iso2022JpDetection::Deny);
    detector.feed(bytes, true);
    // The country only breaks ties, in favour of Latin-1.
    detector.guess(Some(b"fr"), chardetng::Utf8Detection::Allow).decode(bytes).0.into_owned()
}

/// Turns CRLF and CR into LF, as Python does when lit reads a file as text.
pub fn with_lf_line_ends(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// The known name nearest to `name`, if it is at most `slips` edits away.
pub fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>, slips: usize) -> Option<&'a str> {
    known
        .into_iter()
        .filter(|candidate| candidate.len().abs_diff(name.len()) <= slips)
        .map(|candidate| (strsim::osa_distance(name, candidate), candidate))
        .filter(|(distance, _)| *distance <= slips)
        .min()
        .map(|(_, candidate)| candidate)
}

/// One copy of a text that many tests have, such as why they do not run. Each thread keeps its own, to need no lock.
pub fn shared(text: &str) -> Arc<str> {
    const KEPT: usize = 1024;
    thread_local!(static SEEN: RefCell<HashSet<Arc<str>>> = RefCell::default());
    SEEN.with_borrow_mut(|seen| {
        if let Some(known) = seen.get(text) {
            return known.clone();
        }
        if seen.len() == KEPT {
            seen.clear();
        }
        let new = Arc::<str>::from(text);
        seen.insert(new.clone());
        new
    })
}

/// `1 test`, `2 tests`.
pub fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn latin_1_and_utf_8_read_the_same_in_any_place() {
        let words = [
            "café",
            "Größe",
            "naïve señor",
            "Ångström",
            "Ærø",
            "ação",
            "à côté",
            "è",
            "10 µs",
            "£5 €5",
            "© ±2°",
            "“é”",
        ];
        let letters = ('\u{a1}'..='\u{ff}').flat_map(|letter| [format!("{letter}"), format!("a{letter}b")]);
        let misread = |text: &String| {
            decode(&encoding_rs::WINDOWS_1252.encode(text).0) != *text || decode(text.as_bytes()) != *text
        };
        let texts = words.map(String::from).into_iter().chain(letters);
        let texts = texts.flat_map(|word| [format!("name = \"{word}\"\n"), format!("# {word}\n--filter=x\n")]);
        assert_eq!(texts.filter(misread).collect::<Vec<_>>(), [""; 0]);
    }
}
