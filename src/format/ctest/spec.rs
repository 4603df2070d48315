//! A CTest resource spec file, and the search for resources that meet an entry's requirements.

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use std::collections::{BTreeMap, HashSet};
use std::path::Path;

const SIZE_LIMIT: u64 = 16 << 20;

/// So many slots of a single resource of one type.
#[derive(Clone, Debug, Deserialize, PartialEq)]
pub struct Requirement {
    #[serde(rename = ".type")]
    pub kind: String,
    pub slots: u64,
}

#[derive(Clone, Deserialize)]
pub struct Resource {
    pub id: String,
    #[serde(default = "one")]
    pub slots: u64,
}

fn one() -> u64 {
    1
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
    major: u32,
    minor: u32,
}

impl Spec {
    pub fn read(file: &Path) -> Result<Spec> {
        let read = || Spec::parse(&crate::text::decode(&crate::os::read_regular_file(file, SIZE_LIMIT)?));
        read().with_context(|| format!("cannot use the resource spec file {}", file.display()))
    }

    fn parse(text: &str) -> Result<Spec> {
        let file: File = serde_json::from_str(text)?;
        ensure!((file.version.major, file.version.minor) == (1, 0), "its version must be 1.0");
        ensure!(file.local.len() <= 1, "`local` must have one element");
        let is_name =
            |text: &str| !text.is_empty() && text.bytes().all(|it| matches!(it, b'a'..=b'z' | b'0'..=b'9' | b'_'));
        let mut kinds = BTreeMap::new();
        // CTest passes over other members, which serve as comments.
        for (kind, list) in file.local.into_iter().flatten().filter(|(kind, _)| is_name(kind)) {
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
