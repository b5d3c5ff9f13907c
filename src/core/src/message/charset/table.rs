//! Converts text with one of the files in `tables/`, which `generate.py` writes.
//!
//! A code is the byte or bytes that stand for one character. Each line of a file gives a code, a
//! sign, and then the characters of that code and of the codes after it, all in hexadecimal:
//!
//! ```text
//! 42 = E2 E4 E0-E1    the codes 42 to 45 stand for U+E2, U+E4, U+E0 and U+E1
//! ED40 > 7E8A         this code is only decoded, because the character has another code too
//! ECB5 = 304B+309A    this code stands for two characters
//! ```

use std::ops::RangeInclusive;
use std::sync::OnceLock;

/// Starts a stretch of double-byte codes in EBCDIC.
const SHIFT_OUT: u8 = 0x0e;
/// Ends that stretch.
const SHIFT_IN: u8 = 0x0f;

/// The four-byte codes of GB18030 are numbered from here, above all shorter codes.
const FIRST_FOUR_BYTE: u32 = 1 << 24;
/// The values that each byte of a four-byte code may have.
const FOUR_BYTE_SHAPE: [RangeInclusive<u8>; 4] =
    [0x81..=0xfe, 0x30..=0x39, 0x81..=0xfe, 0x30..=0x39];

const TABLES_ARE_WELL_FORMED: &str = "generate.py writes only well-formed tables";

/// The text of a table, which is parsed when it is first used.
pub(super) struct TableFile {
    text: &'static str,
    parsed: OnceLock<Table>,
}

impl TableFile {
    pub const fn new(text: &'static str) -> Self {
        Self { text, parsed: OnceLock::new() }
    }

    pub fn table(&self) -> &Table {
        self.parsed.get_or_init(|| Table::parse(self.text))
    }
}

/// Both directions of one character set. Codes are held as numbers; see [`code_number`].
pub(super) struct Table {
    /// The character of each code, for decoding.
    characters: NumberMap,
    /// The code of each character, for encoding.
    codes: NumberMap,
    /// The few codes that stand for two characters.
    pairs: Vec<(u32, [char; 2])>,
    /// For each byte, the length of the longest code that begins with it.
    longest_code: [usize; 256],
}

impl Table {
    fn parse(text: &str) -> Self {
        let mut table = Self {
            characters: NumberMap::default(),
            codes: NumberMap::default(),
            pairs: Vec::new(),
            longest_code: [1; 256],
        };
        for line in text.lines().filter(|line| !line.starts_with('#')) {
            table.add_line(line);
        }
        table.characters.sort();
        table.codes.sort();
        table
    }

    fn add_line(&mut self, line: &str) {
        let number = |digits| u32::from_str_radix(digits, 16).expect(TABLES_ARE_WELL_FORMED);
        let character = |digits| char::from_u32(number(digits)).expect(TABLES_ARE_WELL_FORMED);
        let mut words = line.split(' ');
        let bytes =
            hex::decode(words.next().expect(TABLES_ARE_WELL_FORMED)).expect(TABLES_ARE_WELL_FORMED);
        let can_encode = words.next() == Some("=");
        let mut code = code_number(&bytes).expect(TABLES_ARE_WELL_FORMED);
        for word in words {
            if let Some((first, second)) = word.split_once('+') {
                self.pairs.push((code, [character(first), character(second)]));
                code += 1;
                continue;
            }
            let (first, last) = word.split_once('-').unwrap_or((word, word));
            let count = number(last) - number(first) + 1;
            self.characters.insert(Run { key: code, value: number(first), count });
            if can_encode {
                self.codes.insert(Run { key: number(first), value: code, count });
            }
            code += count;
        }
        let mut last_bytes = Vec::new();
        write_code(code - 1, &mut last_bytes);
        for lead in bytes[0]..=last_bytes[0] {
            let longest = &mut self.longest_code[usize::from(lead)];
            *longest = bytes.len().max(*longest);
        }
    }

    /// Decodes a set in which the bytes of a code tell its length. The longest code wins.
    pub fn decode(&self, mut bytes: &[u8]) -> Option<String> {
        let mut text = String::with_capacity(bytes.len());
        while let Some(&lead) = bytes.first() {
            let mut len = self.longest_code[usize::from(lead)].min(bytes.len());
            while !self.decode_one(&bytes[..len], &mut text) {
                len -= 1;
                if len == 0 {
                    return None;
                }
            }
            bytes = &bytes[len..];
        }
        Some(text)
    }

    /// Decodes EBCDIC in which shift bytes enclose the double-byte codes.
    pub fn decode_shifted(&self, mut bytes: &[u8]) -> Option<String> {
        let mut text = String::with_capacity(bytes.len());
        let mut code_len = 1;
        while let Some((&lead, rest)) = bytes.split_first() {
            if lead == SHIFT_OUT || lead == SHIFT_IN {
                code_len = if lead == SHIFT_OUT { 2 } else { 1 };
                bytes = rest;
            } else if !self.decode_one(bytes.split_off(..code_len)?, &mut text) {
                return None;
            }
        }
        Some(text)
    }

    /// Appends what one code stands for. Returns false if the set has no such code.
    fn decode_one(&self, bytes: &[u8], text: &mut String) -> bool {
        let Some(code) = code_number(bytes) else { return false };
        if let Some(character) = self.characters.get(code) {
            text.push(char::from_u32(character).expect(TABLES_ARE_WELL_FORMED));
        } else if let Some((_, pair)) = self.pairs.iter().find(|(known, _)| *known == code) {
            text.extend(pair);
        } else {
            return false;
        }
        true
    }

    pub fn encode(&self, mut text: &str) -> Option<Vec<u8>> {
        let mut bytes = Vec::with_capacity(text.len());
        while !text.is_empty() {
            write_code(self.take_code(&mut text)?, &mut bytes);
        }
        Some(bytes)
    }

    /// Encodes EBCDIC in which shift bytes enclose the double-byte codes.
    pub fn encode_shifted(&self, mut text: &str) -> Option<Vec<u8>> {
        let mut bytes = Vec::with_capacity(text.len());
        let mut is_shifted_out = false;
        while !text.is_empty() {
            let code = self.take_code(&mut text)?;
            let is_double = code > 0xff;
            if is_double != is_shifted_out {
                bytes.push(if is_double { SHIFT_OUT } else { SHIFT_IN });
                is_shifted_out = is_double;
            }
            write_code(code, &mut bytes);
        }
        if is_shifted_out {
            bytes.push(SHIFT_IN);
        }
        Some(bytes)
    }

    /// Removes the first character of `text`, or the first two if they share a code, and returns
    /// the code.
    fn take_code(&self, text: &mut &str) -> Option<u32> {
        let mut rest = text.chars();
        let first = rest.next()?;
        let starts_text = |pair: [char; 2]| pair[0] == first && rest.as_str().starts_with(pair[1]);
        let code = match self.pairs.iter().find(|(_, pair)| starts_text(*pair)) {
            Some(&(code, _)) => {
                rest.next();
                code
            }
            None => self.codes.get(first.into())?,
        };
        *text = rest.as_str();
        Some(code)
    }
}

/// Numbers a code so that consecutive codes have consecutive numbers. A code of up to three bytes
/// is read as a big-endian number. Returns `None` for bytes that cannot be a code.
fn code_number(bytes: &[u8]) -> Option<u32> {
    match bytes {
        // A leading zero would give it the number of a shorter code.
        [0, _, ..] => None,
        [_, _, _, _] => {
            let mut index = 0;
            for (byte, range) in bytes.iter().zip(&FOUR_BYTE_SHAPE) {
                if !range.contains(byte) {
                    return None;
                }
                index = index * range.len() as u32 + u32::from(byte - range.start());
            }
            Some(FIRST_FOUR_BYTE + index)
        }
        _ => Some(bytes.iter().fold(0, |number, &byte| number << 8 | u32::from(byte))),
    }
}

/// Appends the bytes of the code that [`code_number`] gave this number.
fn write_code(code: u32, out: &mut Vec<u8>) {
    if let Ok(byte) = u8::try_from(code) {
        out.push(byte);
    } else if let Some(mut index) = code.checked_sub(FIRST_FOUR_BYTE) {
        let mut bytes = [0; 4];
        for (byte, range) in bytes.iter_mut().zip(&FOUR_BYTE_SHAPE).rev() {
            *byte = range.start() + (index % range.len() as u32) as u8;
            index /= range.len() as u32;
        }
        out.extend_from_slice(&bytes);
    } else {
        out.extend_from_slice(&code.to_be_bytes()[code.leading_zeros() as usize / 8..]);
    }
}

/// Consecutive keys that have consecutive values.
struct Run {
    key: u32,
    value: u32,
    count: u32,
}

/// A map between numbers. Keys of 16 bits, which are nearly all that real text has, index an array.
/// Larger keys stay in runs, because GB18030 has a million of them.
#[derive(Default)]
struct NumberMap {
    small: Vec<Option<u32>>,
    large: Vec<Run>,
}

impl NumberMap {
    const MAX_SMALL: u32 = 0xffff;

    fn insert(&mut self, run: Run) {
        let end = run.key + run.count;
        for key in run.key..end.min(Self::MAX_SMALL + 1) {
            let index = key as usize;
            if self.small.len() <= index {
                self.small.resize(index + 1, None);
            }
            self.small[index] = Some(run.value + (key - run.key));
        }
        if end > Self::MAX_SMALL + 1 {
            self.large.push(run);
        }
    }

    /// Must be called between the last `insert` and the first `get`.
    fn sort(&mut self) {
        self.large.sort_by_key(|run| run.key);
    }

    fn get(&self, key: u32) -> Option<u32> {
        if key <= Self::MAX_SMALL {
            return *self.small.get(key as usize)?;
        }
        let following = self.large.partition_point(|run| run.key <= key);
        let run = self.large[..following].last()?;
        let offset = key - run.key;
        (offset < run.count).then_some(run.value + offset)
    }
}
