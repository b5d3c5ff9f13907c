//! The fixed-length text fields of IBM's structures.

use std::borrow::Cow;
use std::str::FromStr;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// A field of `N` bytes that is padded with blanks. A NUL ends it early.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(transparent)]
pub struct Text<const N: usize>(pub [u8; N]);

impl<const N: usize> Text<N> {
    pub const BLANK: Self = Self([b' '; N]);

    /// Creates a field that contains the text. Text that is too long is cut at a character
    /// boundary.
    pub fn new(text: &str) -> Self {
        let mut field = Self::BLANK;
        let len = text.floor_char_boundary(N);
        field.0[..len].copy_from_slice(&text.as_bytes()[..len]);
        field
    }

    /// Creates a field from the value, or a blank field for `None`.
    pub fn from_option(value: Option<impl ToString>) -> Self {
        value.map_or(Self::BLANK, |value| Self::new(&value.to_string()))
    }

    /// Returns the text without its padding.
    pub fn get(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(self.trimmed())
    }

    pub fn is_blank(&self) -> bool {
        self.trimmed().is_empty()
    }

    pub fn unless_blank(&self) -> Option<String> {
        (!self.is_blank()).then(|| self.get().into())
    }

    /// Parses the text, or returns `None` if the field is blank.
    pub fn parse<T: FromStr>(&self) -> Result<Option<T>, T::Err> {
        self.unless_blank().map(|text| text.parse()).transpose()
    }

    fn trimmed(&self) -> &[u8] {
        self.0.split(|&byte| byte == 0).next().unwrap_or_default().trim_ascii_end()
    }
}

/// Fields are equal if their text is, however they are padded.
impl<const N: usize> PartialEq for Text<N> {
    fn eq(&self, other: &Self) -> bool {
        self.trimmed() == other.trimmed()
    }
}
