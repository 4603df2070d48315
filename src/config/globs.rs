//! Matches a name against many globs, at about the cost of one. Only `*` and `?` are special, since the names of cases
//! hold brackets and braces.

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use glob::Pattern;
use indexmap::IndexMap;
use std::collections::HashMap;

const WILDCARDS: [char; 2] = ['*', '?'];

/// Globs are known by their positions in the list that this was made from.
pub struct Globs {
    plain: HashMap<String, Vec<usize>>,
    /// Finds pieces of text in a name. Each glob with a wildcard is tried only if the name has its rarest piece.
    pieces: AhoCorasick,
    by_piece: Vec<Vec<(usize, Pattern)>>,
    /// The globs that are nothing but wildcards.
    always_tried: Vec<(usize, Pattern)>,
}

impl Globs {
    pub fn new(globs: &[&str]) -> Globs {
        let mut uses = HashMap::<&str, usize>::new();
        for glob in globs.iter().filter(|glob| glob.contains(WILDCARDS)) {
            glob.split(WILDCARDS).for_each(|piece| *uses.entry(piece).or_default() += 1);
        }
        let mut plain = HashMap::<_, Vec<_>>::new();
        let mut by_piece = IndexMap::<_, Vec<_>>::new();
        let mut always_tried = Vec::new();
        for (position, &glob) in globs.iter().enumerate() {
            if !glob.contains(WILDCARDS) {
                plain.entry(glob.to_owned()).or_default().push(position);
                continue;
            }
            let pieces = glob.split(WILDCARDS).filter(|piece| !piece.is_empty());
            match pieces.min_by_key(|piece| (uses[piece], std::cmp::Reverse(piece.len()))) {
                Some(piece) => by_piece.entry(piece).or_default().push((position, pattern(glob))),
                None => always_tried.push((position, pattern(glob))),
            }
        }
        let pieces = AhoCorasick::builder().kind(Some(AhoCorasickKind::NoncontiguousNFA)).build(by_piece.keys());
        let pieces = pieces.expect("a config is far smaller than the limit of 2^31 states");
        Globs { plain, pieces, by_piece: by_piece.into_values().collect(), always_tried }
    }

    /// The globs that match the whole of `name`.
    pub fn matching(&self, name: &str) -> Vec<usize> {
        let mut found: Vec<_> = self.pieces.find_overlapping_iter(name).map(|it| it.pattern().as_usize()).collect();
        found.sort_unstable();
        found.dedup();
        let tried = found.into_iter().flat_map(|piece| &self.by_piece[piece]).chain(&self.always_tried);
        let matching = tried.filter(|(_, pattern)| pattern.matches(name)).map(|(position, _)| position);
        matching.chain(self.plain.get(name).into_iter().flatten()).copied().collect()
    }
}

fn pattern(glob: &str) -> Pattern {
    let mut escaped = String::new();
    for c in glob.chars() {
        match c {
            '*' if escaped.ends_with('*') => {}
            '[' | ']' => escaped.extend(['[', c, ']']),
            _ => escaped.push(c),
        }
    }
    Pattern::new(&escaped).expect("every special character is escaped")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_index_finds_what_a_regex_for_each_glob_finds() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut texts = |letters: &str, count| -> Vec<String> {
            let letters: Vec<char> = letters.chars().collect();
            (0..count).map(|_| (0..rng.usize(..6)).map(|_| letters[rng.usize(..letters.len())]).collect()).collect()
        };
        let (globs, names) = (texts("ab/[]é**?", 300), texts("aab/[]é\n", 500));
        let index = Globs::new(&Vec::from_iter(globs.iter().map(String::as_str)));
        let as_regex = |glob: &String| regex::escape(glob).replace(r"\*", ".*").replace(r"\?", ".");
        let regexes = regex::RegexSet::new(globs.iter().map(|glob| format!("(?s)^{}$", as_regex(glob)))).unwrap();
        for name in &names {
            let mut found = index.matching(name);
            found.sort_unstable();
            assert_eq!(found, Vec::from_iter(regexes.matches(name)), "{name:?}");
        }
    }
}
