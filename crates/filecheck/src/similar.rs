//! Guesses which text a pattern that failed was meant to match.

/// How far into the input to look.
const REACH: usize = 4096;
/// Text this many edits away is no longer alike. Each line further down counts as a hundredth of an edit.
const UNLIKE: usize = 50;

/// The offset in `text` of what is most like `example`, unless that is where the search began anyway.
pub fn find(example: &[u8], text: &[u8]) -> Option<usize> {
    let (mut best, mut best_score) = (0, UNLIKE * 100);
    let mut lines = 0;
    let mut row = Vec::new();
    for (at, &byte) in text.iter().enumerate().take(REACH) {
        lines += usize::from(byte == b'\n');
        if lines >= best_score {
            break;
        }
        if super::source::is_blank(byte) {
            continue;
        }
        let candidate = &text[at..text.len().min(at + example.len())];
        let candidate = &candidate[..memchr::memchr(b'\n', candidate).unwrap_or(candidate.len())];
        let allowed = (best_score - lines - 1) / 100;
        if let Some(edits) = edits_within(candidate, example, allowed, &mut row) {
            (best, best_score) = (at, edits * 100 + lines);
        }
    }
    (best > 0).then_some(best)
}

/// The edit distance, if at most `allowed`. Only cells that near the diagonal are computed, so a long
/// pattern does not cost its square. `short` is not longer than `long`.
fn edits_within(short: &[u8], long: &[u8], allowed: usize, row: &mut Vec<usize>) -> Option<usize> {
    if long.len() - short.len() > allowed {
        return None;
    }
    row.clear();
    row.extend(0..=long.len().min(allowed));
    for (done, &byte) in short.iter().enumerate() {
        let (first, last) = (done.saturating_sub(allowed), long.len().min(done + 1 + allowed));
        row.resize(last + 1, allowed + 1);
        let mut diagonal = std::mem::replace(&mut row[first], done + 1);
        let (mut left, mut least) = (done + 1, done + 1);
        for (cell, &other) in row[first + 1..].iter_mut().zip(&long[first..]) {
            left = (diagonal + usize::from(byte != other)).min(left.min(*cell) + 1);
            diagonal = std::mem::replace(cell, left);
            least = least.min(left);
        }
        if least > allowed {
            return None;
        }
    }
    Some(row[long.len()]).filter(|&edits| edits <= allowed)
}
