//! Sets of bytes, and the bracket expressions that spell them.

use super::Invalid;

#[derive(Clone, Copy, Default)]
pub struct ByteSet([u64; 4]);

impl ByteSet {
    /// What `.` matches.
    pub const ALL_BUT_NEWLINE: ByteSet = ByteSet([!(1 << b'\n'), !0, !0, !0]);

    pub fn of(byte: u8) -> ByteSet {
        let mut set = ByteSet::default();
        set.insert(byte);
        set
    }

    #[inline]
    pub fn contains(&self, byte: u8) -> bool {
        self.0[usize::from(byte >> 6)] >> (byte & 63) & 1 != 0
    }

    pub fn insert(&mut self, byte: u8) {
        self.0[usize::from(byte >> 6)] |= 1 << (byte & 63);
    }

    pub fn merge(&mut self, other: &ByteSet) {
        for (word, more) in self.0.iter_mut().zip(other.0) {
            *word |= more;
        }
    }

    /// How many bytes at the start of `text` are members.
    #[inline]
    pub fn span(&self, text: &[u8]) -> usize {
        text.iter().take_while(|&&byte| self.contains(byte)).count()
    }

    fn insert_range(&mut self, first: u8, last: u8) {
        (first..=last).for_each(|byte| self.insert(byte));
    }

    fn add_other_case(&mut self) {
        const UPPER: u64 = ((1 << 26) - 1) << (b'A' - 64);
        let letters = (self.0[1] | self.0[1] >> 32) & UPPER;
        self.0[1] |= letters | letters << 32;
    }

    /// A negated set never holds the newline.
    fn negate(&mut self) {
        for (word, allowed) in self.0.iter_mut().zip(ByteSet::ALL_BUT_NEWLINE.0) {
            *word = !*word & allowed;
        }
    }
}

const UNBALANCED: Invalid = "brackets ([ ]) not balanced";
const BAD_RANGE: Invalid = "invalid character range";
const BAD_CLASS: Invalid = "invalid character class";
const BAD_ELEMENT: Invalid = "invalid collating element";

/// Reads a bracket expression, from just after its `[` to just after its `]`.
pub fn bracket(rest: &mut &[u8], ignore_case: bool) -> Result<ByteSet, Invalid> {
    let mut set = ByteSet::default();
    let negated = rest.starts_with(b"^");
    *rest = &rest[usize::from(negated)..];
    if let [first @ (b']' | b'-'), tail @ ..] = *rest {
        set.insert(*first);
        *rest = tail;
    }
    loop {
        match *rest {
            [] => return Err(UNBALANCED),
            [b']', tail @ ..] => break *rest = tail,
            [b'-', b']', ..] => {
                set.insert(b'-');
                *rest = &rest[1..];
            }
            [b'-', ..] => return Err(BAD_RANGE),
            [b'[', b':', tail @ ..] => *rest = class(tail, &mut set)?,
            [b'[', b'=', b'-' | b']', ..] => return Err(BAD_ELEMENT),
            [b'[', b'=', tail @ ..] => {
                *rest = tail;
                set.insert(named_element(rest, b"=]")?);
            }
            _ => range(rest, &mut set)?,
        }
    }
    if ignore_case {
        set.add_other_case();
    }
    if negated {
        set.negate();
    }
    Ok(set)
}

/// Reads `a` or `a-z`.
fn range(rest: &mut &[u8], set: &mut ByteSet) -> Result<(), Invalid> {
    let first = element(rest)?;
    let mut last = first;
    if matches!(*rest, [b'-', next, ..] if *next != b']') {
        *rest = &rest[1..];
        last = element(rest)?;
    }
    // FileCheck orders bytes as signed characters.
    let (first, last) = (first.cast_signed(), last.cast_signed());
    if first > last {
        return Err(BAD_RANGE);
    }
    (first..=last).for_each(|byte| set.insert(byte.cast_unsigned()));
    Ok(())
}

fn element(rest: &mut &[u8]) -> Result<u8, Invalid> {
    if let Some(tail) = rest.strip_prefix(b"[.") {
        *rest = tail;
        return named_element(rest, b".]");
    }
    rest.split_off_first().copied().ok_or(UNBALANCED)
}

/// Reads the inside of `[.x.]` or `[=x=]`: one byte, or its name in POSIX's portable character set.
fn named_element(rest: &mut &[u8], close: &[u8]) -> Result<u8, Invalid> {
    // Consecutive bytes from the given one; `/` separates the names of one byte.
    const NAMES: [(u8, &str); 4] = [
        (
            0,
            "NUL SOH STX ETX EOT ENQ ACK BEL/alert BS/backspace HT/tab LF/newline \
             VT/vertical-tab FF/form-feed CR/carriage-return SO SI DLE DC1 DC2 DC3 DC4 NAK SYN \
             ETB CAN EM SUB ESC IS4/FS IS3/GS IS2/RS IS1/US space exclamation-mark \
             quotation-mark number-sign dollar-sign percent-sign ampersand apostrophe \
             left-parenthesis right-parenthesis asterisk plus-sign comma hyphen/hyphen-minus \
             period/full-stop slash/solidus zero one two three four five six seven eight nine",
        ),
        (
            b':',
            "colon semicolon less-than-sign equals-sign greater-than-sign question-mark \
             commercial-at",
        ),
        (
            b'[',
            "left-square-bracket backslash/reverse-solidus right-square-bracket \
             circumflex/circumflex-accent underscore/low-line grave-accent",
        ),
        (b'{', "left-brace/left-curly-bracket vertical-line right-brace/right-curly-bracket tilde DEL"),
    ];
    let end = memchr::memmem::find(rest, close).ok_or(UNBALANCED)?;
    let name = &rest[..end];
    *rest = &rest[end + close.len()..];
    if let [byte] = name {
        return Ok(*byte);
    }
    NAMES
        .iter()
        .flat_map(|(first, names)| names.split(' ').zip(*first..))
        .find(|(names, _)| names.split('/').any(|known| known.as_bytes() == name))
        .map(|(_, byte)| byte)
        .ok_or(BAD_ELEMENT)
}

/// Reads `alpha:]` and returns what follows it.
fn class<'a>(text: &'a [u8], set: &mut ByteSet) -> Result<&'a [u8], Invalid> {
    let length = text.iter().take_while(|c| c.is_ascii_alphabetic()).count();
    let (name, rest) = text.split_at(length);
    let ranges: &[u8] = match name {
        b"alnum" => b"09AZaz",
        b"alpha" => b"AZaz",
        b"blank" => b"\t\t  ",
        b"cntrl" => b"\x01\x1f\x7f\x7f",
        b"digit" => b"09",
        b"graph" => b"!~",
        b"lower" => b"az",
        b"print" => b" ~",
        b"punct" => b"!/:@[`{~",
        b"space" => b"\t\r  ",
        b"upper" => b"AZ",
        b"xdigit" => b"09AFaf",
        _ if text.is_empty() => return Err(UNBALANCED),
        _ => return Err(BAD_CLASS),
    };
    for pair in ranges.chunks(2) {
        set.insert_range(pair[0], pair[1]);
    }
    match rest {
        [] => Err(UNBALANCED),
        _ => rest.strip_prefix(b":]").ok_or(BAD_CLASS),
    }
}
