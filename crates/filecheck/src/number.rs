//! How numbers are spelled: the formats `%u`, `%d`, `%x` and `%X`, and literals in expressions.

use super::source::{Cursor, Fault};
use num_bigint::{BigInt, BigUint, Sign};
use std::fmt;

/// Converting a number costs the square of its length, and cannot be interrupted.
pub const MAX_DIGITS: usize = 100_000;
pub const TOO_LONG: &str = "a number is longer than the limit of 100000 digits";

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Digits {
    #[default]
    Unsigned,
    Signed,
    LowerHex,
    UpperHex,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Format {
    digits: Digits,
    /// The least number of digits.
    precision: usize,
    /// Whether `0x` comes first.
    prefixed: bool,
}

/// What is written before the comma of a numeric block. The letter may be left out.
#[derive(Clone, Copy, Default)]
pub struct Specifier {
    format: Format,
    has_letter: bool,
}

impl Specifier {
    pub fn parse(mut text: &[u8]) -> Result<Specifier, Fault<'_>> {
        const MALFORMED: &str = "invalid matching format specification in expression";
        text.skip_blanks();
        text.drop_trailing_blanks();
        if !text.eat("%") {
            return Err(Fault::new(text, MALFORMED));
        }
        let flag = text;
        let mut format = Format { prefixed: text.eat("#"), ..Format::default() };
        if text.eat(".") {
            let digits = text;
            let precision = text.eat_number().filter(|&n| n <= MAX_DIGITS);
            format.precision = precision.ok_or_else(|| Fault::new(digits, "invalid precision in format specifier"))?;
        }
        let letter = text;
        format.digits = match text.split_off_first() {
            None | Some(b'u') => Digits::Unsigned,
            Some(b'd') => Digits::Signed,
            Some(b'x') => Digits::LowerHex,
            Some(b'X') => Digits::UpperHex,
            _ => return Err(Fault::new(letter, "invalid format specifier in expression")),
        };
        if format.prefixed && format.radix() != 16 {
            return Err(Fault::new(flag, "alternate form only supported for hex values"));
        }
        text.skip_blanks();
        if !text.is_empty() {
            return Err(Fault::new(text, MALFORMED));
        }
        let has_letter = !letter.is_empty();
        Ok(Specifier { format, has_letter })
    }

    pub fn explicit(self) -> Option<Format> {
        self.has_letter.then_some(self.format)
    }

    /// The format when neither a letter nor a variable gives one.
    pub fn fallback(self) -> Format {
        self.format
    }
}

impl Format {
    fn radix(self) -> u32 {
        match self.digits {
            Digits::Unsigned | Digits::Signed => 10,
            Digits::LowerHex | Digits::UpperHex => 16,
        }
    }

    /// A regular expression for any number in this format.
    pub fn wildcard(self) -> String {
        let prefix = if self.prefixed { "0x" } else { "" };
        let (sign, letters) = match self.digits {
            Digits::Unsigned => ("", ""),
            Digits::Signed => ("-?", ""),
            Digits::LowerHex => ("", "a-f"),
            Digits::UpperHex => ("", "A-F"),
        };
        match self.precision {
            0 => [sign, prefix, "[0-9", letters, "]+"].concat(),
            n => format!("{sign}{prefix}([1-9{letters}][0-9{letters}]*)?[0-9{letters}]{{{n}}}"),
        }
    }

    /// Appends `value`, unless this format has no way to show it.
    pub fn write(self, value: &BigInt, text: &mut Vec<u8>) -> Option<()> {
        if value.sign() == Sign::Minus {
            (self.digits == Digits::Signed).then(|| text.push(b'-'))?;
        }
        if self.prefixed {
            text.extend_from_slice(b"0x");
        }
        let mut digits = value.magnitude().to_str_radix(self.radix());
        if self.digits == Digits::UpperHex {
            digits.make_ascii_uppercase();
        }
        text.resize(text.len() + self.precision.saturating_sub(digits.len()), b'0');
        text.extend_from_slice(digits.as_bytes());
        Some(())
    }

    /// The value of text that matched this format, unless it is too long.
    pub fn read(self, mut text: &[u8]) -> Option<BigInt> {
        let negative = text.eat("-");
        let digits = text.get(if self.prefixed { 2 } else { 0 }..);
        signed(negative, digits.unwrap_or_default(), self.radix())
    }
}

impl fmt::Display for Format {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(if self.prefixed { "%#" } else { "%" })?;
        if self.precision > 0 {
            write!(formatter, ".{}", self.precision)?;
        }
        formatter.write_str(match self.digits {
            Digits::Unsigned => "u",
            Digits::Signed => "d",
            Digits::LowerHex => "x",
            Digits::UpperHex => "X",
        })
    }
}

/// Reads a literal. Unless it is `decimal`, `0x`, `0b`, `0o` or a leading zero sets its radix.
pub fn literal(text: &mut &[u8], decimal: bool) -> Option<BigInt> {
    let negative = text.eat("-");
    let (radix, prefix) = match **text {
        _ if decimal => (10, 0),
        [b'0', b'x' | b'X', _, ..] => (16, 2),
        [b'0', b'b' | b'B', _, ..] => (2, 2),
        [b'0', b'o', _, ..] => (8, 2),
        [b'0', b'x' | b'X' | b'b' | b'B' | b'o'] => return None,
        [b'0', b'0'..=b'9', ..] => (8, 1),
        _ => (10, 0),
    };
    *text = &text[prefix..];
    let digits = text.eat_while(|byte| char::from(byte).is_digit(radix));
    (prefix + digits.len() > 0).then(|| signed(negative, digits, radix))?
}

fn signed(negative: bool, digits: &[u8], radix: u32) -> Option<BigInt> {
    if digits.len() > MAX_DIGITS {
        return None;
    }
    let magnitude = BigUint::parse_bytes(digits, radix).unwrap_or_default();
    let sign = if negative { Sign::Minus } else { Sign::Plus };
    Some(BigInt::from_biguint(sign, magnitude))
}
