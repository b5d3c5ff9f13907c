//! LIKE, in one pass over the value.
//!
//! The `%` cut a pattern into pieces of fixed length. Taking each piece at its first place never
//! loses a match, so nothing is tried twice.

use std::collections::BTreeMap;

/// A piece then needs at most 16 words for each character of the value.
pub const MAX_LEN: usize = 1024;

/// None stands for any one character.
type Piece = Vec<Option<char>>;

#[derive(Debug)]
pub struct Like {
    start: Piece,
    middle: Vec<Finder>,
    /// None if there is no `%`.
    end: Option<Piece>,
}

impl Like {
    pub fn new(pattern: &str, escape: Option<char>) -> Result<Self, String> {
        if pattern.chars().count() > MAX_LEN {
            return Err(format!("a pattern may have {MAX_LEN} characters"));
        }
        let (mut pieces, mut piece, mut rest) = (Vec::new(), Piece::new(), pattern.chars());
        while let Some(next) = rest.next() {
            match next {
                _ if Some(next) == escape => {
                    let lone = "the pattern ends in its escape; double that to match it";
                    piece.push(Some(rest.next().ok_or(lone)?));
                }
                '%' => pieces.push(std::mem::take(&mut piece)),
                _ => piece.push(Some(next).filter(|&next| next != '_')),
            }
        }
        let Some((start, middle)) = pieces.split_first() else {
            return Ok(Self { start: piece, middle: Vec::new(), end: None });
        };
        let middle = middle.iter().filter(|piece| !piece.is_empty()).map(Finder::new).collect();
        Ok(Self { start: start.clone(), middle, end: Some(piece) })
    }

    /// The characters that must be looked for, since they lie between two `%`.
    pub fn sought(&self) -> usize {
        self.middle.iter().map(|finder| finder.len).sum()
    }

    pub fn matches(&self, value: &str) -> bool {
        let mut rest = value.chars();
        let fits = |wanted: &Option<char>, found: Option<char>| {
            found.is_some_and(|found| wanted.is_none_or(|wanted| wanted == found))
        };
        if !self.start.iter().all(|wanted| fits(wanted, rest.next())) {
            return false;
        }
        let Some(end) = &self.end else { return rest.next().is_none() };
        end.iter().rev().all(|wanted| fits(wanted, rest.next_back()))
            && self.middle.iter().all(|finder| finder.pass(&mut rest))
    }
}

/// The Shift-And search: bit `i` of its state says that the last `i + 1` characters begin the piece.
#[derive(Debug)]
struct Finder {
    len: usize,
    /// The places at which each character of the piece may stand, and any other.
    places: BTreeMap<char, Vec<u64>>,
    open_places: Vec<u64>,
}

impl Finder {
    fn new(piece: &Piece) -> Self {
        let places_of = |found: Option<char>| {
            let fits = |wanted: &Option<char>| wanted.is_none() || *wanted == found;
            let word =
                |part: &[_]| part.iter().rev().fold(0, |bits, c| bits << 1 | u64::from(fits(c)));
            piece.chunks(64).map(word).collect()
        };
        let places = piece.iter().flatten().map(|&c| (c, places_of(Some(c)))).collect();
        Self { len: piece.len(), places, open_places: places_of(None) }
    }

    /// Takes characters up to the end of the piece's first place, if it has one.
    fn pass(&self, text: &mut std::str::Chars) -> bool {
        let (mut state, last) = ([0u64; MAX_LEN / 64], self.len - 1);
        text.any(|found| {
            let mut carry = 1;
            let places = self.places.get(&found).unwrap_or(&self.open_places);
            for (word, places) in state.iter_mut().zip(places) {
                (*word, carry) = ((*word << 1 | carry) & places, *word >> 63);
            }
            state[last / 64] >> (last % 64) & 1 == 1
        })
    }
}
