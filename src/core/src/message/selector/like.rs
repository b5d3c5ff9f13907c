//! Matches a LIKE pattern in one pass over the value.
//!
//! The `%` signs cut a pattern into pieces of fixed length. Matching each piece at its first
//! occurrence never loses a match, so nothing is tried twice.

use std::collections::BTreeMap;

/// The longest pattern. A search then updates at most 16 64-bit words for each character of the
/// value.
pub const MAX_LEN: usize = 1024;

/// A part of a pattern that has no `%`. `None` matches any one character.
type Piece = Vec<Option<char>>;

#[derive(Debug)]
pub struct Like {
    start: Piece,
    middle: Vec<Finder>,
    /// This is `None` if the pattern has no `%`.
    end: Option<Piece>,
}

impl Like {
    pub fn new(pattern: &str, escape: Option<char>) -> Result<Self, String> {
        if pattern.chars().count() > MAX_LEN {
            return Err(format!(
                "the LIKE pattern is longer than the limit of {MAX_LEN} characters"
            ));
        }
        let mut pieces = Vec::new();
        let mut piece = Piece::new();
        let mut rest = pattern.chars();
        while let Some(next) = rest.next() {
            match next {
                _ if Some(next) == escape => {
                    let trailing_escape_error = "the LIKE pattern ends with its escape character; \
                                                 to match that character, double it";
                    piece.push(Some(rest.next().ok_or(trailing_escape_error)?));
                }
                '%' => pieces.push(std::mem::take(&mut piece)),
                '_' => piece.push(None),
                _ => piece.push(Some(next)),
            }
        }
        let Some((start, middle)) = pieces.split_first() else {
            return Ok(Self { start: piece, middle: Vec::new(), end: None });
        };
        let middle = middle.iter().filter(|piece| !piece.is_empty()).map(Finder::new).collect();
        Ok(Self { start: start.clone(), middle, end: Some(piece) })
    }

    /// Returns how many characters must be searched for, because they lie between two `%`.
    pub fn searched_len(&self) -> usize {
        self.middle.iter().map(|finder| finder.len).sum()
    }

    pub fn matches(&self, value: &str) -> bool {
        let mut rest = value.chars();
        let accepts = |expected: &Option<char>, found: Option<char>| {
            found.is_some_and(|found| expected.is_none_or(|expected| expected == found))
        };
        if !self.start.iter().all(|expected| accepts(expected, rest.next())) {
            return false;
        }
        let Some(end) = &self.end else { return rest.next().is_none() };
        end.iter().rev().all(|expected| accepts(expected, rest.next_back()))
            && self.middle.iter().all(|finder| finder.skip_past(&mut rest))
    }
}

/// Finds a piece with the Shift-And search. Bit `i` of the state is set if the last `i + 1`
/// characters of the text match the start of the piece.
#[derive(Debug)]
struct Finder {
    len: usize,
    /// For each character of the piece, a bit for each position at which it matches.
    masks: BTreeMap<char, Vec<u64>>,
    /// The positions at which any other character matches, which are those of `_`.
    other_mask: Vec<u64>,
}

impl Finder {
    fn new(piece: &Piece) -> Self {
        let mask_for = |found: Option<char>| {
            let accepts = |expected: &Option<char>| expected.is_none() || *expected == found;
            let word =
                |part: &[_]| part.iter().rev().fold(0, |bits, c| bits << 1 | u64::from(accepts(c)));
            piece.chunks(64).map(word).collect()
        };
        let masks = piece.iter().flatten().map(|&c| (c, mask_for(Some(c)))).collect();
        Self { len: piece.len(), masks, other_mask: mask_for(None) }
    }

    /// Consumes the text up to the end of the piece's first occurrence. Returns false if there is
    /// none.
    fn skip_past(&self, text: &mut std::str::Chars) -> bool {
        let mut state = [0u64; MAX_LEN / 64];
        let last = self.len - 1;
        text.any(|found| {
            let mask = self.masks.get(&found).unwrap_or(&self.other_mask);
            let mut carry = 1;
            for (word, mask_word) in state.iter_mut().zip(mask) {
                let next_carry = *word >> 63;
                *word = (*word << 1 | carry) & mask_word;
                carry = next_carry;
            }
            state[last / 64] >> (last % 64) & 1 == 1
        })
    }
}
