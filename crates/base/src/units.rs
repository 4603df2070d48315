//! Amounts of memory, as tests and configs write them and as reports print them.

use serde::{Deserialize, Serialize};
use std::fmt;

/// An amount of memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Bytes(pub u64);

const UNITS: [(&str, u32); 4] = [("TiB", 40), ("GiB", 30), ("MiB", 20), ("KiB", 10)];

/// Above this, a number with no unit could as well mean MiB or bytes as GiB.
const LARGEST_BARE: u128 = 1024;

impl Bytes {
    pub const ZERO: Bytes = Bytes(0);

    pub const fn mib(n: u64) -> Bytes {
        Bytes(n << 20)
    }

    pub const fn gib(n: u64) -> Bytes {
        Bytes(n << 30)
    }

    pub fn saturating_sub(self, other: Bytes) -> Bytes {
        Bytes(self.0.saturating_sub(other.0))
    }

    /// The size of one `unit`: `B`, or `K`, `M`, `G`, `T` with or without `B` or `iB`, in any case.
    pub fn unit(unit: &str) -> Result<Bytes, String> {
        let shift = match unit.to_ascii_lowercase().as_str() {
            "b" => 0,
            "k" | "kb" | "kib" => 10,
            "m" | "mb" | "mib" => 20,
            "g" | "gb" | "gib" => 30,
            "t" | "tb" | "tib" => 40,
            _ => {
                return Err(format!("unknown unit '{unit}': use B, KiB, MiB, GiB or TiB"));
            }
        };
        Ok(Bytes(1 << shift))
    }

    /// Parses `8GiB`, `1.5 g` or a bare number, which counts in `bare_unit` (GiB if there is none).
    /// A fraction of a byte is rounded up.
    pub fn parse(text: &str, bare_unit: Option<Bytes>) -> Result<Bytes, String> {
        let text = text.trim();
        let end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
        let (number, unit) = (&text[..end], text[end..].trim_start());
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if number.len() > 24 {
            return Err(format!("'{text}' has too many digits"));
        }
        let digits: u128 = format!("{whole}{fraction}")
            .parse()
            .map_err(|_| format!("'{text}' is not a size: write a number and a unit, as in 8GiB"))?;
        let scale = 10u128.pow(fraction.len() as u32);
        let unit = match (unit, bare_unit) {
            ("", Some(unit)) => unit,
            ("", None) if digits > LARGEST_BARE * scale => {
                return Err(format!("'{text}' is ambiguous: add a unit ({text}MiB, {text}GiB) or set gpu-mem-unit"));
            }
            ("", None) => Bytes::gib(1),
            (unit, _) => Bytes::unit(unit)?,
        };
        u64::try_from((digits * u128::from(unit.0)).div_ceil(scale))
            .map(Bytes)
            .map_err(|_| format!("'{text}' is too large"))
    }

    /// Prints two amounts so that different ones never look alike.
    pub fn contrast(self, other: Bytes) -> (String, String) {
        let (a, b) = (self.to_string(), other.to_string());
        if a == b && self != other {
            (format!("{a} ({} bytes)", self.0), format!("{b} ({} bytes)", other.0))
        } else {
            (a, b)
        }
    }
}

impl std::ops::Add for Bytes {
    type Output = Bytes;

    fn add(self, other: Bytes) -> Bytes {
        Bytes(self.0.saturating_add(other.0))
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match UNITS.iter().find(|(_, shift)| self.0 >> shift > 0) {
            Some((name, shift)) => {
                let number = format!("{:.1}", self.0 as f64 / (1u64 << shift) as f64);
                f.pad(&format!("{} {name}", number.trim_end_matches(".0")))
            }
            None => f.pad(&format!("{} B", self.0)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_is_a_power_of_1024() {
        for text in ["8G", "8gb", "8 GiB", "8192M", "8", "0.0078125T", "8589934592B"] {
            assert_eq!(Bytes::parse(text, None), Ok(Bytes::gib(8)), "{text}");
        }
        assert_eq!(Bytes::parse("1.5", Some(Bytes::mib(1))), Ok(Bytes(3 << 19)));
    }

    #[test]
    fn a_large_bare_number_needs_a_unit() {
        assert_eq!(Bytes::parse("1024", None), Ok(Bytes::gib(1024)));
        assert!(Bytes::parse("1025", None).unwrap_err().contains("add a unit"));
        assert_eq!(Bytes::parse("4096", Some(Bytes::mib(1))), Ok(Bytes::gib(4)));
    }

    #[test]
    fn nonsense_is_refused() {
        for text in ["", "G", "1.2.3G", "-1G", "8X", "99999999999T", "."] {
            assert!(Bytes::parse(text, None).is_err(), "{text}");
        }
    }

    #[test]
    fn close_amounts_print_apart() {
        let (a, b) = Bytes((8 << 30) + 1).contrast(Bytes::gib(8));
        assert_eq!((&*a, &*b), ("8 GiB (8589934593 bytes)", "8 GiB (8589934592 bytes)"));
        assert_eq!(Bytes::mib(1536).to_string(), "1.5 GiB");
    }
}
