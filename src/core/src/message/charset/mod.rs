//! The character sets that a body may be labelled with and converted between.
//!
//! Every set but the Unicode ones is converted with a table in this crate, so all hosts give the
//! same bytes. `encoding_rs` would not do: it follows the web, which has no EBCDIC and maps each of
//! the East Asian sets differently from `iconv`.

mod list;
mod table;

use list::{CHARSETS, Codec, Definition};
use std::fmt;
use std::str::FromStr;

const BYTE_ORDER_MARK: char = '\u{feff}';
/// The character for EBCDIC's NL.
const NEXT_LINE: char = '\u{85}';

/// One of the character sets that xmitq can convert.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Charset {
    /// Its position in `CHARSETS`.
    index: usize,
}

#[derive(Debug, thiserror::Error)]
#[error("unknown character set; the supported character sets are {}", Charset::names())]
pub struct UnknownCharset;

impl Charset {
    pub const UTF_8: Self = Self { index: 0 };
    pub const UTF_16_BE: Self = Self { index: 1 };
    pub const UTF_16_LE: Self = Self { index: 2 };

    fn find(predicate: impl Fn(&Definition) -> bool) -> Option<Self> {
        CHARSETS.iter().position(predicate).map(|index| Self { index })
    }

    fn definition(self) -> &'static Definition {
        &CHARSETS[self.index]
    }

    /// Finds a set by IBM's number for it.
    pub fn from_ccsid(ccsid: i32) -> Option<Self> {
        Self::find(|set| set.ccsids.contains(&ccsid))
    }

    /// Returns IBM's usual number for the set.
    pub fn ccsid(self) -> i32 {
        self.definition().ccsids[0]
    }

    /// Decodes a body that is about to be encoded as `to`. Lines of EBCDIC end with NL, which other
    /// systems do not treat as a line end. So NL becomes LF unless `to` is EBCDIC too, as in IBM
    /// MQ.
    pub fn decode_for(self, bytes: &[u8], to: Self) -> Option<String> {
        let text = self.decode(bytes)?;
        Some(if self.is_ebcdic() && !to.is_ebcdic() { text.replace(NEXT_LINE, "\n") } else { text })
    }

    /// Returns the text without its byte-order mark, or `None` if the bytes are not valid.
    pub fn decode(self, bytes: &[u8]) -> Option<String> {
        let mut text = match &self.definition().codec {
            Codec::Utf8 => str::from_utf8(bytes).ok()?.to_owned(),
            // A CCSID does not give the byte order of UTF-16, so a mark in the text overrides it.
            Codec::Utf16Be => decode_utf16(bytes, !bytes.starts_with(&[0xff, 0xfe]))?,
            Codec::Utf16Le => decode_utf16(bytes, bytes.starts_with(&[0xfe, 0xff]))?,
            Codec::Ascii(file) | Codec::Ebcdic(file) => file.table().decode(bytes)?,
            Codec::ShiftedEbcdic(file) => file.table().decode_shifted(bytes)?,
        };
        if text.starts_with(BYTE_ORDER_MARK) {
            text.remove(0);
        }
        Some(text)
    }

    /// Returns `None` if the set does not have one of the characters. No character is dropped or
    /// approximated.
    pub fn encode(self, text: &str) -> Option<Vec<u8>> {
        match &self.definition().codec {
            Codec::Utf8 => Some(text.into()),
            Codec::Utf16Be => Some(text.encode_utf16().flat_map(u16::to_be_bytes).collect()),
            Codec::Utf16Le => Some(text.encode_utf16().flat_map(u16::to_le_bytes).collect()),
            Codec::Ascii(file) | Codec::Ebcdic(file) => file.table().encode(text),
            Codec::ShiftedEbcdic(file) => file.table().encode_shifted(text),
        }
    }

    /// Whether letters, digits and line ends are the bytes that they are in ASCII.
    pub fn extends_ascii(self) -> bool {
        matches!(self.definition().codec, Codec::Utf8 | Codec::Ascii(_))
    }

    fn is_ebcdic(self) -> bool {
        matches!(self.definition().codec, Codec::Ebcdic(_) | Codec::ShiftedEbcdic(_))
    }

    /// Lists the names of all the sets, for an error message.
    pub fn names() -> String {
        super::text::joined(CHARSETS.iter().map(|set| set.name), ", ")
    }
}

fn decode_utf16(bytes: &[u8], is_big_endian: bool) -> Option<String> {
    let (pairs, []) = bytes.as_chunks() else { return None };
    let to_unit = if is_big_endian { u16::from_be_bytes } else { u16::from_le_bytes };
    char::decode_utf16(pairs.iter().copied().map(to_unit)).map(Result::ok).collect()
}

/// Makes "IBM-037", "cp037", "EBCDIC 037" and "37" the same.
fn normalize(name: &str) -> String {
    let mut name = name.to_ascii_lowercase();
    name.retain(|c| !matches!(c, '-' | '_' | ' '));
    let mut bare = name.as_str();
    for prefix in ["ebcdic", "ccsid", "ibm", "cp", "windows"] {
        bare = bare.strip_prefix(prefix).unwrap_or(bare);
    }
    bare.trim_start_matches('0').into()
}

impl FromStr for Charset {
    type Err = UnknownCharset;

    fn from_str(text: &str) -> Result<Self, UnknownCharset> {
        if let Some(charset) = Self::find(|set| set.name == text) {
            return Ok(charset);
        }
        let name = normalize(text);
        // 1200 is big-endian to IBM and little-endian to Windows, so `cp1200` is refused.
        let lower_case = text.to_lowercase();
        let is_windows_spelling = lower_case.starts_with("cp") || lower_case.starts_with("windows");
        let ccsid = name.parse().ok().filter(|&ccsid| ccsid != 1200 || !is_windows_spelling);
        let has_name = |set: &Definition| {
            normalize(set.name) == name
                || set.aliases.contains(&name.as_str())
                || ccsid.is_some_and(|ccsid| set.ccsids.contains(&ccsid))
        };
        Self::find(has_name).ok_or(UnknownCharset)
    }
}

impl fmt::Display for Charset {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.definition().name)
    }
}

impl fmt::Debug for Charset {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Charset").field(&self.definition().name).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn charset(name: &str) -> Charset {
        name.parse().unwrap()
    }

    #[test]
    fn every_set_converts_plain_text_both_ways() {
        for name in CHARSETS.iter().map(|set| set.name) {
            let bytes = charset(name).encode("Order 12\n").expect(name);
            assert_eq!(charset(name).decode(&bytes).as_deref(), Some("Order 12\n"), "{name}");
            assert_eq!(charset(name).extends_ascii(), bytes == b"Order 12\n", "{name}");
        }
        let constants = [Charset::UTF_8, Charset::UTF_16_BE, Charset::UTF_16_LE];
        assert_eq!(constants, ["UTF-8", "UTF-16BE", "UTF-16LE"].map(charset));
    }

    #[test]
    fn each_kind_of_code_has_the_bytes_that_iconv_gives() {
        for (name, text, bytes) in [
            ("ISO-8859-1", "\u{80}é", "80e9"),
            ("UTF-16LE", "a🎾", "61003cd8bedf"),
            ("windows-1255", "\u{fb31}\u{5d1}\u{fb2c}", "e1cce1f9ccd1"),
            ("EUC-JP", "ｱ丂あ", "8eb18fb0a1a4a2"),
            ("GB18030", "订\u{80}\u{10ffff}", "b6a981308130e3329a35"),
            ("IBM930", "a漢a漢", "620e4f580f620e4f580f"),
            ("IBM1390", "かか\u{309a}", "0e4486ecb50f"),
        ] {
            assert_eq!(charset(name).encode(text).map(hex::encode).as_deref(), Some(bytes));
            assert_eq!(charset(name).decode(&hex::decode(bytes).unwrap()).as_deref(), Some(text));
        }
    }

    #[test]
    fn a_character_with_two_codes_is_encoded_as_the_usual_one() {
        assert_eq!(charset("Shift_JIS").decode(b"\xed\x40").as_deref(), Some("纊"));
        assert_eq!(charset("Shift_JIS").encode("纊").unwrap(), b"\xfa\x5c");
    }

    #[test]
    fn invalid_bytes_and_missing_characters_are_refused() {
        for (name, bytes) in [
            ("US-ASCII", "80"),
            ("windows-1252", "81"),
            ("UTF-16BE", "00"),
            ("UTF-16BE", "d83c"),
            ("GB18030", "813081"),
            ("GB18030", "e3329a36"),
            ("IBM930", "0e4f"),
            ("IBM930", "0e00c1"),
        ] {
            assert_eq!(charset(name).decode(&hex::decode(bytes).unwrap()), None, "{name} {bytes}");
        }
        assert_eq!(charset("ISO-8859-1").encode("€"), None);
        assert_eq!(charset("IBM930").encode("\u{e}"), None);
    }

    #[test]
    fn ebcdic_nl_becomes_lf_only_outside_ebcdic() {
        let decode_for = |to| charset("IBM037").decode_for(b"\x15", charset(to)).unwrap();
        assert_eq!([decode_for("UTF-8"), decode_for("IBM500")], ["\n", "\u{85}"]);
    }
}
