//! `--device`: a comma list of `BACKEND[:gpu|cpu|INDEX|ARCH]`, with `*` for any and `!` to exclude, or `none`.

use super::names::{HOST_ARCH, Kind};
use super::view::Device;
use std::fmt;

const FORM: &str = "write BACKEND[:gpu|cpu|INDEX|ARCH], as in hip:gpu, hip:1, cuda:sm_90 or !hip:0";

#[derive(Clone, Debug, PartialEq, Eq)]
enum Which {
    Any,
    Kind(Kind),
    Index(u32),
    Arch(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Term {
    excludes: bool,
    /// `None` for `*`.
    backend: Option<String>,
    which: Which,
}

impl Term {
    fn parse(text: &str) -> Result<Term, String> {
        let body = text.strip_prefix('!').unwrap_or(text);
        let (backend, which) = body.split_once(':').unwrap_or((body, "*"));
        let (backend, which) = (backend.trim(), which.trim().to_ascii_lowercase());
        let is_word = |word: &str| {
            word == "*" || !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "_-+.".contains(c))
        };
        if !is_word(backend) || !is_word(&which) {
            return Err(format!("'{text}' is not a device: {FORM}"));
        }
        if backend.eq_ignore_ascii_case("none") {
            return Err("'none' hides every device, and stands alone".into());
        }
        Ok(Term {
            excludes: body.len() < text.len(),
            backend: (backend != "*").then(|| backend.to_owned()),
            which: match which.as_str() {
                "*" => Which::Any,
                "gpu" => Which::Kind(Kind::Gpu),
                "cpu" => Which::Kind(Kind::Cpu),
                other => other.parse().map_or(Which::Arch(which.clone()), Which::Index),
            },
        })
    }

    fn covers(&self, names: &[&str]) -> bool {
        let named = |backend: &String| names.iter().any(|name| name.eq_ignore_ascii_case(backend));
        self.backend.as_ref().is_none_or(named)
    }

    /// A `device` of `None` stands for the host's own CPU.
    fn matches(&self, names: &[&str], device: Option<&Device>) -> bool {
        self.covers(names)
            && match &self.which {
                Which::Any => true,
                Which::Kind(kind) => *kind == device.map_or(Kind::Cpu, |device| device.kind),
                Which::Index(index) => device.is_some_and(|device| device.index == *index),
                Which::Arch(arch) => device.is_some_and(|device| device.arch.eq_ignore_ascii_case(arch)),
            }
    }
}

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.excludes { "!" } else { "" };
        write!(f, "{sign}{}", self.backend.as_deref().unwrap_or("*"))?;
        match &self.which {
            Which::Any => Ok(()),
            Which::Kind(kind) => write!(f, ":{}", kind.name()),
            Which::Index(index) => write!(f, ":{index}"),
            Which::Arch(arch) => write!(f, ":{arch}"),
        }
    }
}

/// `--device`. Its methods take the `names` that a backend answers to: its own and its runtime's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Filter {
    /// Empty for `none`.
    terms: Vec<Term>,
}

impl std::str::FromStr for Filter {
    type Err = String;

    fn from_str(text: &str) -> Result<Filter, String> {
        if text.trim().eq_ignore_ascii_case("none") {
            return Ok(Filter { terms: Vec::new() });
        }
        let terms = text.split(',').map(|term| Term::parse(term.trim()));
        Ok(Filter { terms: terms.collect::<Result<_, _>>()? })
    }
}

impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let terms: Vec<_> = self.terms.iter().map(Term::to_string).collect();
        f.write_str(&if terms.is_empty() { "none".into() } else { terms.join(",") })
    }
}

impl Filter {
    /// Whether the filter is `none`.
    pub fn hides_all(&self) -> bool {
        self.terms.is_empty()
    }

    fn including(&self) -> impl Iterator<Item = &Term> {
        self.terms.iter().filter(|term| !term.excludes)
    }

    /// Whether every term excludes, in which case all other devices are kept.
    pub fn only_excludes(&self) -> bool {
        self.including().next().is_none()
    }

    /// The backends that the filter names.
    pub fn backends(&self) -> impl Iterator<Item = &str> {
        self.terms.iter().filter_map(|term| term.backend.as_deref())
    }

    /// Whether the filter asks for devices of this backend by name.
    pub fn asks_for(&self, names: &[&str]) -> bool {
        self.including().any(|term| term.backend.is_some() && term.covers(names))
    }

    /// Whether the filter asks for CPU devices of this backend, by their kind or their arch.
    pub fn asks_for_cpu(&self, names: &[&str]) -> bool {
        let is_cpu = |which: &Which| *which == Which::Kind(Kind::Cpu) || *which == Which::Arch(HOST_ARCH.into());
        self.including().any(|term| term.covers(names) && is_cpu(&term.which))
    }

    /// Whether the filter could keep a device of this backend, whatever devices that has.
    pub fn may_keep(&self, names: &[&str]) -> bool {
        let drops_all = |term: &Term| term.excludes && term.which == Which::Any && term.covers(names);
        (self.only_excludes() || self.including().any(|term| term.covers(names))) && !self.terms.iter().any(drops_all)
    }

    /// Whether the filter keeps this device. `None` stands for the host.
    pub fn keeps(&self, names: &[&str], device: Option<&Device>) -> bool {
        if self.hides_all() {
            return device.is_none();
        }
        let matches = |term: &Term| term.matches(names, device);
        (self.only_excludes() || self.including().any(matches)) && !self.excludes(names, device)
    }

    /// Whether a `!` term names this device.
    pub fn excludes(&self, names: &[&str], device: Option<&Device>) -> bool {
        self.terms.iter().any(|term| term.excludes && term.matches(names, device))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rlit_base::units::Bytes;

    fn machine() -> Vec<(&'static str, Option<Device>)> {
        let card =
            |index, arch: &str, kind| Some(Device { arch: arch.into(), kind, ..Device::sample(index, Bytes::gib(8)) });
        vec![
            ("hip", card(0, "gfx90a", Kind::Gpu)),
            ("hip", card(1, "gfx1100", Kind::Gpu)),
            ("cuda", card(0, "sm_90", Kind::Gpu)),
            ("sycl", card(0, "spir64", Kind::Cpu)),
            ("host", None),
        ]
    }

    /// One letter for each of the machine's entries: `x` if it is kept.
    fn kept(text: &str) -> String {
        let filter: Filter = text.parse().unwrap();
        let mark = |(name, device): &(&str, Option<Device>)| {
            if filter.keeps(&[name], device.as_ref()) { 'x' } else { '.' }
        };
        machine().iter().map(mark).collect()
    }

    #[test]
    fn each_kind_of_term_keeps_what_it_names() {
        for (text, expected) in [
            ("hip:gpu,host", "xx..x"),
            ("hip:1", ".x..."),
            ("CUDA : SM_90", "..x.."),
            ("*:gpu,!hip:0", ".xx.."),
            ("!hip:0,*:gpu", ".xx.."),
            ("!hip", "..xxx"),
            ("*:cpu", "...xx"),
            ("*", "xxxxx"),
            ("none", "....x"),
        ] {
            assert_eq!(kept(text), expected, "{text}");
        }
    }

    #[test]
    fn nonsense_is_refused() {
        for text in ["", "hip,", "hip:", ":gpu", "!", "!!hip", "hip:gpu:0", "none,hip", "!none", "hip;cuda"] {
            assert!(text.parse::<Filter>().is_err(), "{text}");
        }
    }

    #[test]
    fn random_filters_print_back_and_exclusion_only_takes_away() {
        let mut rng = fastrand::Rng::with_seed(3);
        let backends = ["hip", "cuda", "host", "*", "é", "", "none"];
        let tails = ["", "", ":gpu", ":cpu", ":0", ":1", ":gfx90a", ":*", ":99999999999", ": ", "::"];
        let mut term =
            || format!("{}{}{}", ["", "!"][rng.usize(..2)], rng.choice(backends).unwrap(), rng.choice(tails).unwrap());
        for _ in 0..5000 {
            let (text, extra) = (format!("{},{}", term(), term()), term());
            let Ok(filter) = text.parse::<Filter>() else {
                continue;
            };
            assert_eq!(filter.to_string().parse(), Ok(filter.clone()));
            let narrower = format!("{text},!{}", extra.trim_start_matches('!')).parse::<Filter>();
            for (name, device) in machine() {
                let keeps = filter.keeps(&[name], device.as_ref());
                assert!(!keeps || filter.may_keep(&[name]), "{text}");
                assert!(keeps || !narrower.as_ref().is_ok_and(|f| f.keeps(&[name], device.as_ref())), "{text} {extra}");
            }
        }
    }
}
