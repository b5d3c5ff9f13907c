//! Reads and writes the types of AMQP 1.0, in which maps and streams are also stored.
//!
//! Reading allocates no memory, so this module can validate untrusted bytes before a decoder that
//! allocates sees them.

mod value;

pub use value::{ENCODED, read_value, write_compound, write_list, write_map, write_value};

/// How deep lists, maps, arrays and described values may be nested.
const MAX_DEPTH: usize = 64;
/// An array's elements may take no bytes, so a count may exceed the length by this much.
const MAX_EMPTY_ELEMENTS: usize = 1024;

/// The format codes that callers refer to by name. The parser needs only the width of the others.
pub mod code {
    pub const DESCRIBED: u8 = 0x00;
    pub const NULL: u8 = 0x40;
    pub const EMPTY_LIST: u8 = 0x45;
    pub const CHAR: u8 = 0x73;
    pub const BINARY: u8 = 0xa0;
    pub const STRING: u8 = 0xa1;
    pub const SYMBOL: u8 = 0xa3;
    pub const LIST: u8 = 0xc0;
    pub const MAP: u8 = 0xc1;
    pub const ARRAY: u8 = 0xe0;
    /// This bit turns any of the six codes above into the form whose length has four bytes, not
    /// one.
    pub const LONG: u8 = 0x10;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Invalid {
    #[error("an encoded length or count does not match the actual data")]
    Length,
    #[error("{0:#04x} is not a valid AMQP type code")]
    Code(u8),
    #[error("a string is not UTF-8")]
    Text,
    #[error("values are nested deeper than the limit of {MAX_DEPTH} levels")]
    Depth,
    #[error("{0}")]
    Structure(&'static str),
}

type Result<T> = std::result::Result<T, Invalid>;

/// One encoded value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Item<'a> {
    pub code: u8,
    /// What follows the code and the length.
    pub data: &'a [u8],
}

fn take_bytes<'a>(input: &mut &'a [u8], len: usize) -> Result<&'a [u8]> {
    input.split_off(..len).ok_or(Invalid::Length)
}

fn take_number(input: &mut &[u8], width: usize) -> Result<usize> {
    Ok(take_bytes(input, width)?.iter().fold(0, |value, &byte| value << 8 | usize::from(byte)))
}

/// Returns how many bytes a value's length takes. A compound value's count takes as many.
fn length_width(code: u8) -> usize {
    match code {
        ..code::BINARY => 0,
        _ if code & code::LONG == 0 => 1,
        _ => 4,
    }
}

/// Takes the data of a value whose code has been read. It must not be a described value.
fn take_data<'a>(code: u8, input: &mut &'a [u8]) -> Result<&'a [u8]> {
    let len = match code {
        0x40..=0x45 => 0,
        0x50..=0x56 => 1,
        0x60 | 0x61 => 2,
        0x70..=0x74 => 4,
        0x80..=0x84 => 8,
        0x94 | 0x98 => 16,
        0xa0 | 0xa1 | 0xa3 | 0xb0 | 0xb1 | 0xb3 | 0xc0 | 0xc1 | 0xd0 | 0xd1 | 0xe0 | 0xf0 => {
            take_number(input, length_width(code))?
        }
        _ => return Err(Invalid::Code(code)),
    };
    take_bytes(input, len)
}

impl<'a> Item<'a> {
    pub const NULL: Self = Self { code: code::NULL, data: &[] };

    /// Takes the next value, without looking inside it.
    pub fn take(input: &mut &'a [u8]) -> Result<Self> {
        let code = take_number(input, 1)? as u8;
        if code != code::DESCRIBED {
            return Ok(Self { code, data: take_data(code, input)? });
        }
        // A described value is a descriptor and a value, and either may be described itself.
        // Counting them avoids recursion, which the input could make as deep as it liked.
        let start = *input;
        let mut values_left = 2usize;
        while values_left > 0 {
            match take_number(input, 1)? as u8 {
                code::DESCRIBED => values_left += 1,
                code => {
                    take_data(code, input)?;
                    values_left -= 1;
                }
            }
        }
        Ok(Self { code, data: &start[..start.len() - input.len()] })
    }

    /// Takes the next value, and checks that all of it is well formed and within the limits.
    pub fn take_checked(input: &mut &'a [u8]) -> Result<Self> {
        let item = Self::take(input)?;
        let mut values_allowed = item.data.len() + MAX_EMPTY_ELEMENTS;
        item.check(0, &mut values_allowed)?;
        Ok(item)
    }

    /// Reads and checks a value that must fill the whole input.
    pub fn only(mut input: &'a [u8]) -> Option<Self> {
        Self::take_checked(&mut input).ok().filter(|_| input.is_empty())
    }

    /// Checks the value and all within it. `values_allowed` is how many more inner values there may
    /// be.
    fn check(self, depth: usize, values_allowed: &mut usize) -> Result<()> {
        if self.is(code::STRING) || self.is(code::SYMBOL) {
            return if self.text().is_some() { Ok(()) } else { Err(Invalid::Text) };
        }
        let Some(mut inner) = self.inner_items()? else { return Ok(()) };
        if depth == MAX_DEPTH {
            return Err(Invalid::Depth);
        }
        if self.is(code::MAP) && inner.remaining % 2 == 1 {
            return Err(Invalid::Structure("a map has a key with no value"));
        }
        *values_allowed = values_allowed.checked_sub(inner.remaining).ok_or(Invalid::Length)?;
        if let Some(descriptor) = inner.descriptor {
            descriptor.check(depth + 1, values_allowed)?;
        }
        while let Some(item) = inner.try_next()? {
            item.check(depth + 1, values_allowed)?;
        }
        if inner.rest.is_empty() { Ok(()) } else { Err(Invalid::Length) }
    }

    /// Starts reading the values within this one. Returns `None` for a simple value.
    fn inner_items(self) -> Result<Option<Items<'a>>> {
        let mut inner = Items { rest: self.data, ..Items::default() };
        inner.remaining = match self.code {
            code::DESCRIBED => 2,
            code::LIST.. => take_number(&mut inner.rest, length_width(self.code))?,
            _ => return Ok(None),
        };
        // Some clients write an empty array with no type.
        if self.is(code::ARRAY) && (inner.remaining > 0 || !inner.rest.is_empty()) {
            if let Some(rest) = inner.rest.strip_prefix(&[code::DESCRIBED]) {
                inner.rest = rest;
                inner.descriptor = Some(Self::take(&mut inner.rest)?);
            }
            inner.code = Some(take_number(&mut inner.rest, 1)? as u8);
        }
        Ok(Some(inner))
    }

    /// Returns the elements of a list or an array, a map's keys and values in turn, or a descriptor
    /// and its value. If the value is malformed and has not been checked, the iterator ends early.
    pub fn items(self) -> Items<'a> {
        self.inner_items().ok().flatten().unwrap_or_default()
    }

    /// Returns the keys and values of a map.
    pub fn pairs(self) -> impl Iterator<Item = (Self, Self)> {
        let mut items = self.items();
        std::iter::from_fn(move || items.next().zip(items.next()))
    }

    /// Whether the value has this code, in its short or its long form.
    pub fn is(self, short_code: u8) -> bool {
        self.code & !code::LONG == short_code
            || (short_code, self.code) == (code::LIST, code::EMPTY_LIST)
    }

    /// Whether the value is an array of this type, with no descriptor.
    pub fn is_array_of(self, short_code: u8) -> bool {
        let Items { code, descriptor, .. } = self.items();
        descriptor.is_none() && code.is_some_and(|code| code & !code::LONG == short_code)
    }

    /// Returns the text of a string or a symbol.
    pub fn text(self) -> Option<&'a str> {
        if self.is(code::STRING) || self.is(code::SYMBOL) {
            str::from_utf8(self.data).ok()
        } else {
            None
        }
    }

    /// Writes the value exactly as it was read.
    pub fn write(self, out: &mut Vec<u8>) {
        write_code(self.code, self.data.len(), out);
        out.extend_from_slice(self.data);
    }
}

/// An iterator over the values within a compound or described value.
#[derive(Default)]
pub struct Items<'a> {
    rest: &'a [u8],
    remaining: usize,
    /// In an array, the code that all elements share.
    code: Option<u8>,
    /// In an array, the descriptor that all elements share.
    descriptor: Option<Item<'a>>,
}

impl<'a> Items<'a> {
    fn try_next(&mut self) -> Result<Option<Item<'a>>> {
        if self.remaining == 0 {
            return Ok(None);
        }
        self.remaining -= 1;
        Ok(Some(match self.code {
            Some(code) => Item { code, data: take_data(code, &mut self.rest)? },
            None => Item::take(&mut self.rest)?,
        }))
    }
}

impl<'a> Iterator for Items<'a> {
    type Item = Item<'a>;

    fn next(&mut self) -> Option<Item<'a>> {
        self.try_next().ok().flatten()
    }
}

fn write_code(code: u8, len: usize, out: &mut Vec<u8>) {
    out.push(code);
    out.extend_from_slice(&(len as u32).to_be_bytes()[4 - length_width(code)..]);
}

/// Starts a binary, a string or a symbol, whose `len` bytes the caller appends.
fn write_sized_header(short_code: u8, len: usize, out: &mut Vec<u8>) {
    write_code(if len > 0xff { short_code | code::LONG } else { short_code }, len, out);
}

/// Writes a binary, a string or a symbol, given the short form of its code.
pub fn write_sized(short_code: u8, data: impl AsRef<[u8]>, out: &mut Vec<u8>) {
    write_sized_header(short_code, data.as_ref().len(), out);
    out.extend_from_slice(data.as_ref());
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(hex: &str) -> Result<()> {
        Item::take_checked(&mut &hex::decode(hex.replace(' ', "")).unwrap()[..]).map(drop)
    }

    #[test]
    fn what_would_harm_a_decoder_is_refused() {
        for (hex, why) in [
            ("b0 ffffffff", Invalid::Length),
            ("d0 00000004 ffffffff", Invalid::Length),
            ("f0 00000005 ffffffff 40", Invalid::Length),
            ("c0 00", Invalid::Length),
            ("c0 03 01 40 40", Invalid::Length),
            ("c0 04 01 a1 01 ff", Invalid::Text),
            ("c1 02 01 40", Invalid::Structure("a map has a key with no value")),
            ("e0 02 01 00", Invalid::Length),
            ("57 00", Invalid::Code(0x57)),
            (&format!("{} {}", "00".repeat(100_000), "40".repeat(100_001)), Invalid::Depth),
        ] {
            assert_eq!(check(hex), Err(why), "{hex:.40}");
        }
        for hex in ["45", "e0 01 00", "e0 02 09 41", "e0 07 02 00 5301 50 0102", "00 a30161 c10100"]
        {
            assert_eq!(check(hex), Ok(()), "{hex}");
        }
    }

    #[test]
    fn nesting_is_taken_up_to_its_limit() {
        let mut nested = vec![code::NULL];
        for depth in 1..=MAX_DEPTH + 1 {
            let inner = std::mem::take(&mut nested);
            write_compound(code::LIST, 1, &inner, &mut nested);
            assert_eq!(Item::only(&nested).is_some(), depth <= MAX_DEPTH);
        }
    }
}
