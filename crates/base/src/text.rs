//! Text as users save it, and names as they mistype them.

use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};
use encoding_rs_io::DecodeReaderBytesBuilder;
use std::cell::RefCell;
use std::collections::HashSet;
use std::io::{self, BufRead, Write};
use std::sync::Arc;

/// Reads to the end, dropping a byte-order mark and turning UTF-16 that has one into UTF-8. Other bytes are left alone.
pub fn read_without_bom(source: impl BufRead) -> io::Result<Vec<u8>> {
    let mut decoder =
        DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build_with_buffer(source, [0; 1024])?;
    let mut text = Vec::new();
    // `read_to_end` fills the vector's spare room with zeros, which costs a third more memory on a large file. `copy` would
    // call it too if it could see that the writer is a vector.
    io::copy(&mut decoder, &mut text as &mut dyn Write)?;
    Ok(text)
}

/// [`read_without_bom`] for bytes that are in memory already.
pub fn without_bom(bytes: &[u8]) -> Vec<u8> {
    read_without_bom(bytes).expect("reading from memory cannot fail")
}

/// Whether the bytes start with a byte-order mark of UTF-16.
pub fn is_utf16(bytes: &[u8]) -> bool {
    Encoding::for_bom(bytes).is_some_and(|(encoding, _)| encoding != UTF_8)
}

/// Decodes a whole file: [`from_bytes`], or UTF-16 if it has that byte-order mark.
pub fn decode(bytes: &[u8]) -> String {
    from_bytes(&without_bom(bytes))
}

/// Reads UTF-8, in which each byte that is no part of a character stands for itself in Latin-1 (Windows-1252).
pub fn from_bytes(bytes: &[u8]) -> String {
    let pieces =
        bytes.utf8_chunks().map(|it| [it.valid().into(), WINDOWS_1252.decode_without_bom_handling(it.invalid()).0]);
    pieces.flatten().collect()
}

/// Whether the lines end in a carriage return alone, as on old Macs.
pub fn has_cr_line_ends(bytes: &[u8]) -> bool {
    !bytes.contains(&b'\n') && bytes.contains(&b'\r')
}

/// Turns each carriage return that is no part of a CRLF into LF.
pub fn lone_crs_to_lf(bytes: &mut [u8]) {
    let mut before_lf = false;
    for byte in bytes.iter_mut().rev() {
        match *byte {
            b'\r' if !before_lf => *byte = b'\n',
            b'\r' => {}
            other => before_lf = other == b'\n',
        }
    }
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
    fn only_a_mark_changes_how_bytes_are_read() {
        let utf16 = |text: &str, order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect::<Vec<_>>();
        // The long texts fill the decoder's buffer many times, with characters split across its end.
        let long = (0..8).map(|extra| format!("{}{}", "é😀語".repeat(3000), "語".repeat(extra)));
        for text in ["", "a", "語", "RUN: true\r\n"].map(String::from).into_iter().chain(long) {
            let marked = format!("\u{feff}{text}");
            for bytes in [utf16(&marked, u16::to_le_bytes), utf16(&marked, u16::to_be_bytes)] {
                assert!(is_utf16(&bytes));
                assert_eq!(without_bom(&bytes), text.as_bytes());
            }
            assert!(!is_utf16(marked.as_bytes()));
            assert_eq!(without_bom(marked.as_bytes()), text.as_bytes());
        }
        assert_eq!(without_bom(b"\xef\xbb\xbfcaf\xe9"), b"caf\xe9");
        for bytes in [&b""[..], b"\xff", b"\xef\xbb", b"caf\xe9", b"R\0U\0N\0"] {
            assert_eq!(without_bom(bytes), bytes);
        }
    }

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
            "µµ",
            "£5 €5",
            "© ±2°",
            "“é”",
        ];
        let letters = ('\u{a1}'..='\u{ff}').flat_map(|letter| [format!("{letter}"), format!("a{letter}b")]);
        let misread = |text: &String| decode(&WINDOWS_1252.encode(text).0) != *text || decode(text.as_bytes()) != *text;
        let texts = words.map(String::from).into_iter().chain(letters);
        let texts = texts.flat_map(|word| [format!("name = \"{word}\"\n"), format!("# {word}\n--filter=x\n")]);
        assert_eq!(texts.filter(misread).collect::<Vec<_>>(), [""; 0]);
    }
}
