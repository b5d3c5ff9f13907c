//! Tagged fields: the encoding under messages, frames and store records.
//!
//! A field is a tag and a length, both LEB128, then that many bytes. A reader can
//! therefore skip or keep a field that it does not know.

use bytes::Bytes;
use std::str::FromStr;

/// The reason why some bytes are not a valid encoding.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    #[error("a field is truncated")]
    Truncated,
    #[error("field {0} has an invalid value")]
    Invalid(u64),
    #[error("the {0} is missing")]
    Missing(&'static str),
    #[error("there are more than {1} {0}")]
    TooMany(&'static str, usize),
    #[error("the {0} exceeds its size limit")]
    TooLong(&'static str),
    #[error("frame kind {0} is unknown")]
    UnknownKind(u8),
}

/// Appends fields to a buffer.
pub trait WriteFields {
    fn append(&mut self, bytes: &[u8]);

    /// Writes a number below 2^63 in LEB128.
    fn varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.append(&[value as u8 | 0x80]);
            value >>= 7;
        }
        self.append(&[value as u8]);
    }

    /// Starts a field whose `len` bytes the caller appends.
    fn open_field(&mut self, tag: u64, len: usize) {
        self.varint(tag);
        self.varint(len as u64);
    }

    fn field(&mut self, tag: u64, data: impl AsRef<[u8]>) {
        let data = data.as_ref();
        self.open_field(tag, data.len());
        self.append(data);
    }

    /// Writes a number big-endian, without leading zero bytes.
    fn number(&mut self, tag: u64, value: impl Into<u64>) {
        let value = value.into();
        self.field(tag, &value.to_be_bytes()[value.leading_zeros() as usize / 8..]);
    }

    /// Writes a number unless it is zero, which is what a reader assumes.
    fn nonzero(&mut self, tag: u64, value: impl Into<u64>) {
        let value = value.into();
        if value != 0 {
            self.number(tag, value);
        }
    }

    fn optional(&mut self, tag: u64, data: Option<impl AsRef<[u8]>>) {
        if let Some(data) = data {
            self.field(tag, data);
        }
    }

    fn optional_number(&mut self, tag: u64, value: Option<impl Into<u64>>) {
        if let Some(value) = value {
            self.number(tag, value);
        }
    }

    /// Writes a field that holds other fields.
    fn nested(&mut self, tag: u64, write: impl FnOnce(&mut Vec<u8>)) {
        let mut inner = Vec::with_capacity(64);
        write(&mut inner);
        self.field(tag, inner);
    }
}

impl WriteFields for Vec<u8> {
    #[inline]
    fn append(&mut self, bytes: &[u8]) {
        self.extend_from_slice(bytes);
    }
}

/// A writer that counts the bytes and does not keep them.
pub struct Length(pub usize);

impl WriteFields for Length {
    fn append(&mut self, bytes: &[u8]) {
        self.0 += bytes.len();
    }
}

/// Reads the fields of `source` in order. The first error ends the iteration.
pub fn read(source: &Bytes) -> Fields<'_> {
    Fields { source, rest: source }
}

pub struct Fields<'a> {
    source: &'a Bytes,
    rest: &'a [u8],
}

/// Reads what [`WriteFields::varint`] has written, and moves past it.
#[inline(always)]
pub fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..63).step_by(7) {
        let byte = *bytes.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

impl<'a> Fields<'a> {
    #[inline(always)]
    fn take(&mut self) -> Option<Field<'a>> {
        let tag = take_varint(&mut self.rest)?;
        let len = usize::try_from(take_varint(&mut self.rest)?).ok()?;
        Some(Field { tag, data: self.rest.split_off(..len)?, source: self.source })
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = Result<Field<'a>, Malformed>;

    // Without forced inlining, these calls measurably lower the throughput of small messages.
    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        if self.rest.is_empty() {
            return None;
        }
        let field = self.take();
        if field.is_none() {
            self.rest = &[];
        }
        Some(field.ok_or(Malformed::Truncated))
    }
}

/// One field, borrowed from the bytes that are being read.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub tag: u64,
    pub data: &'a [u8],
    source: &'a Bytes,
}

impl<'a> Field<'a> {
    /// Returns the error which says that this field has an invalid value.
    pub fn invalid(&self) -> Malformed {
        Malformed::Invalid(self.tag)
    }

    /// Returns the data without copying it, which keeps the whole source alive.
    pub fn bytes(&self) -> Bytes {
        self.source.slice_ref(self.data)
    }

    pub fn number<T: TryFrom<u64>>(&self) -> Result<T, Malformed> {
        if self.data.len() > 8 {
            return Err(self.invalid());
        }
        let value = self.data.iter().fold(0, |value, &byte| value << 8 | u64::from(byte));
        T::try_from(value).map_err(|_| self.invalid())
    }

    pub fn flag(&self) -> Result<bool, Malformed> {
        Ok(self.number::<u64>()? != 0)
    }

    pub fn array<const N: usize>(&self) -> Result<[u8; N], Malformed> {
        self.data.try_into().map_err(|_| self.invalid())
    }

    /// Reads UTF-8 text, as a `String` or as any type that is parsed from one.
    pub fn text<T: FromStr>(&self) -> Result<T, Malformed> {
        str::from_utf8(self.data).ok().and_then(|text| text.parse().ok()).ok_or(self.invalid())
    }

    pub fn nested(&self) -> Fields<'a> {
        Fields { source: self.source, rest: self.data }
    }
}

/// Gives access to fields by tag, for small structures where one scan for each field costs nothing.
/// If a tag is repeated, the last one counts.
pub struct Record<'a>(Vec<Field<'a>>);

impl<'a> Record<'a> {
    /// This is more fields than any structure has. The limit keeps a long run of empty fields from
    /// using much memory.
    const MAX_FIELDS: usize = 1 << 17;

    pub fn new(fields: Fields<'a>) -> Result<Self, Malformed> {
        let fields = fields.take(Self::MAX_FIELDS + 1).collect::<Result<Vec<_>, _>>()?;
        if fields.len() > Self::MAX_FIELDS {
            return Err(Malformed::TooMany("fields", Self::MAX_FIELDS));
        }
        Ok(Self(fields))
    }

    pub fn all(&self, tag: u64) -> impl DoubleEndedIterator<Item = &Field<'a>> {
        self.0.iter().filter(move |field| field.tag == tag)
    }

    pub fn get(&self, tag: u64) -> Option<&Field<'a>> {
        self.all(tag).next_back()
    }

    /// Returns a field that must be there. `what` names it in the error.
    pub fn required(&self, tag: u64, what: &'static str) -> Result<&Field<'a>, Malformed> {
        self.get(tag).ok_or(Malformed::Missing(what))
    }

    /// Reads a number that is zero if it is absent.
    pub fn number<T: TryFrom<u64> + Default>(&self, tag: u64) -> Result<T, Malformed> {
        self.get(tag).map_or(Ok(T::default()), Field::number)
    }

    /// Reads a number that may be absent.
    pub fn optional_number<T: TryFrom<u64>>(&self, tag: u64) -> Result<Option<T>, Malformed> {
        self.get(tag).map(Field::number).transpose()
    }

    /// Reads a field of fixed length that may be absent.
    pub(crate) fn optional_array<const N: usize>(
        &self,
        tag: u64,
    ) -> Result<Option<[u8; N]>, Malformed> {
        self.get(tag).map(Field::array).transpose()
    }

    pub fn flag(&self, tag: u64) -> Result<bool, Malformed> {
        Ok(self.number::<u64>(tag)? != 0)
    }

    pub fn text<T: FromStr>(&self, tag: u64) -> Result<Option<T>, Malformed> {
        self.get(tag).map(Field::text).transpose()
    }

    /// Decodes each field with this tag as a nested structure.
    pub fn list<T>(
        &self,
        tag: u64,
        decode: impl Fn(&Record<'a>) -> Result<T, Malformed>,
    ) -> Result<Vec<T>, Malformed> {
        self.all(tag).map(|field| decode(&Record::new(field.nested())?)).collect()
    }
}

/// Fields written by a later version, kept so that they survive this hop.
///
/// Usually there are none, and that is `None` and not an empty vector. An empty vector has a
/// dangling pointer, which makes `memcmp` and `memcpy` very slow on processors with AVX-512.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Unknown(Option<Vec<u8>>);

impl Unknown {
    pub fn keep(&mut self, field: &Field) {
        self.0.get_or_insert_default().field(field.tag, field.data);
    }

    pub fn write(&self, out: &mut impl WriteFields) {
        if let Some(fields) = &self.0 {
            out.append(fields);
        }
    }
}
