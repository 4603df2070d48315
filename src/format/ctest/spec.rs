//! A CTest resource spec file, and the search for resources that meet an entry's requirements.

use super::listing::Version;
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Deserializer, de};
use std::collections::{BTreeMap, HashSet};
use std::path::Path;

const SIZE_LIMIT: u64 = 16 << 20;

/// From this ctest on, a spec file is plain JSON. Before, it may have comments, trailing commas and text after its end.
const STRICT_SINCE: Version = Version(3, 27);

/// So many slots of a single resource of one type.
#[derive(Clone, Debug, Deserialize, PartialEq)]
pub struct Requirement {
    #[serde(rename = ".type")]
    pub kind: String,
    #[serde(deserialize_with = "listed_slots")]
    pub slots: u64,
}

#[derive(Clone, Deserialize)]
pub struct Resource {
    pub id: String,
    #[serde(default = "one", deserialize_with = "whole_number")]
    pub slots: u64,
}

fn one() -> u64 {
    1
}

/// ctest takes `2.0` for 2.
fn whole_number<'de, D: Deserializer<'de>>(source: D) -> Result<u64, D::Error> {
    let number = f64::deserialize(source)?;
    match f64::from(number as u32) == number {
        true => Ok(number as u64),
        false => Err(de::Error::custom(format_args!("{number} is not a whole number from 0 to {}", u32::MAX))),
    }
}

/// ctest lists a count of 2^31 or more as a negative one.
fn listed_slots<'de, D: Deserializer<'de>>(source: D) -> Result<u64, D::Error> {
    Ok(u64::from(i64::deserialize(source)? as u32))
}

/// The resources of each type.
pub struct Spec(BTreeMap<String, Vec<Resource>>);

#[derive(Deserialize)]
struct File {
    version: FileVersion,
    local: Vec<BTreeMap<String, serde_json::Value>>,
}

#[derive(Deserialize)]
struct FileVersion {
    #[serde(deserialize_with = "whole_number")]
    major: u64,
    #[serde(deserialize_with = "whole_number")]
    minor: u64,
}

impl Spec {
    /// Reads a file that an entry generated, which only a strict ctest lets it do.
    pub fn read(file: &Path) -> Result<Spec> {
        Spec::read_as(file, STRICT_SINCE)
    }

    /// Takes what that version of ctest takes.
    pub fn read_as(file: &Path, version: Version) -> Result<Spec> {
        let read = || Spec::parse(&rlit_base::text::decode(&rlit_os::read_regular_file(file, SIZE_LIMIT)?), version);
        read().with_context(|| format!("cannot use the resource spec file {}", file.display()))
    }

    fn parse(text: &str, version: Version) -> Result<Spec> {
        // Every ctest takes line ends and other control characters in a string.
        let source = serde_json_lenient::de::SliceRead::new(text.as_bytes(), false, true, true, false, false);
        let mut reader = serde_json_lenient::Deserializer::new(source);
        let is_strict = version >= STRICT_SINCE;
        reader.set_allow_comments(!is_strict);
        reader.set_ignore_trailing_commas(!is_strict);
        let file = match is_strict {
            true => File::deserialize(&mut reader).and_then(|file| reader.end().map(|()| file))?,
            // A `Value` keeps the last of two equal keys.
            false => File::deserialize(serde_json::Value::deserialize(&mut reader)?)?,
        };
        ensure!((file.version.major, file.version.minor) == (1, 0), "its version must be 1.0");
        ensure!(file.local.len() <= 1, "`local` must have one element");
        let is_name =
            |text: &str| !text.is_empty() && text.bytes().all(|it| matches!(it, b'a'..=b'z' | b'0'..=b'9' | b'_'));
        let is_kind = |text: &str| is_name(text) && !text.starts_with(|c: char| c.is_ascii_digit());
        let mut kinds = BTreeMap::new();
        // CTest passes over other members, which serve as comments.
        for (kind, list) in file.local.into_iter().flatten().filter(|(kind, _)| is_kind(kind)) {
            let resources: Vec<Resource> = serde_json::from_value(list).with_context(|| format!("in `{kind}`"))?;
            for Resource { id, .. } in &resources {
                ensure!(is_name(id), "the id '{id}' in `{kind}` may hold only lower-case letters, digits and _");
            }
            kinds.insert(kind, resources);
        }
        Ok(Spec(kinds))
    }

    pub fn resources(&self, kind: &str) -> &[Resource] {
        self.0.get(kind).map_or(&[], Vec::as_slice)
    }
}

/// For each amount in `wanted`, the position in `free` that it can be taken from. Emptier resources are used first.
pub fn place(wanted: &[u64], free: &[u64]) -> Option<Vec<usize>> {
    let mut largest_first: Vec<_> = wanted.iter().copied().enumerate().collect();
    largest_first.sort_by_key(|&(_, slots)| std::cmp::Reverse(slots));
    let mut search = Search { free: free.to_vec(), places: vec![0; wanted.len()], dead_ends: HashSet::new() };
    search.place_all(&largest_first).then_some(search.places)
}

struct Search {
    free: Vec<u64>,
    places: Vec<usize>,
    /// The number of amounts left and the sorted free slots, for each state that led to no answer.
    dead_ends: HashSet<(usize, Vec<u64>)>,
}

impl Search {
    fn place_all(&mut self, wanted: &[(usize, u64)]) -> bool {
        let Some((&(index, slots), rest)) = wanted.split_first() else {
            return true;
        };
        let mut candidates: Vec<_> = (0..self.free.len()).collect();
        candidates.sort_by_key(|&candidate| std::cmp::Reverse(self.free[candidate]));
        let state = (wanted.len(), candidates.iter().map(|&candidate| self.free[candidate]).collect());
        if self.dead_ends.contains(&state) {
            return false;
        }
        candidates.retain(|&candidate| self.free[candidate] >= slots);
        for candidate in candidates {
            self.free[candidate] -= slots;
            self.places[index] = candidate;
            if self.place_all(rest) {
                return true;
            }
            self.free[candidate] += slots;
        }
        self.dead_ends.insert(state);
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_spread_out_and_a_tight_fit_is_found() {
        assert_eq!(place(&[1, 1, 1], &[4, 4]), Some(vec![0, 1, 0]));
        assert_eq!(place(&[2, 3, 2], &[4, 3]), Some(vec![0, 1, 0]));
        assert_eq!(place(&[3, 3], &[5, 2]), None);
        assert_eq!(place(&[2; 33], &[9; 8]), None);
    }
}
