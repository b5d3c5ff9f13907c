//! The character sets that a body may be labelled with and converted between.

use std::fmt;
use std::str::FromStr;

/// One of a fixed list, so that a partner's label cannot choose what the system's converter runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Charset(&'static str);

/// Each name, its number in an MQMD, and the other names that it goes by.
const KNOWN: [(&str, i32, &[&str]); 25] = [
    ("UTF-8", 1208, &["1208"]),
    // 1200 is big-endian to IBM and little-endian to Windows, so neither goes by a number.
    ("UTF-16BE", 1200, &[]),
    ("UTF-16LE", 1200, &[]),
    ("US-ASCII", 367, &["367", "ascii"]),
    ("ISO-8859-1", 819, &["819", "latin1"]),
    ("ISO-8859-2", 912, &["912", "latin2"]),
    ("ISO-8859-15", 923, &["923", "latin9"]),
    ("windows-1250", 1250, &[]),
    ("windows-1251", 1251, &[]),
    ("windows-1252", 1252, &[]),
    ("IBM437", 437, &[]),
    ("IBM850", 850, &[]),
    ("IBM037", 37, &[]),
    ("IBM273", 273, &[]),
    ("IBM285", 285, &[]),
    ("IBM297", 297, &[]),
    ("IBM500", 500, &[]),
    ("IBM1047", 1047, &[]),
    ("IBM1140", 1140, &[]),
    ("IBM1148", 1148, &[]),
    ("GBK", 1386, &["1386", "936"]),
    ("GB18030", 1392, &[]),
    ("Big5", 950, &["950"]),
    ("Shift_JIS", 943, &["sjis", "932", "943", "31j"]),
    ("EUC-KR", 970, &["970"]),
];

#[derive(Debug, thiserror::Error)]
#[error("the character sets are {}", Charset::names())]
pub struct UnknownCharset;

impl Charset {
    pub const UTF_8: Self = Self(KNOWN[0].0);
    pub const UTF_16_BE: Self = Self(KNOWN[1].0);
    pub const UTF_16_LE: Self = Self(KNOWN[2].0);

    pub fn of_ccsid(ccsid: i32) -> Option<Self> {
        KNOWN.iter().find(|known| known.1 == ccsid).map(|known| Self(known.0))
    }

    pub fn ccsid(self) -> i32 {
        KNOWN.iter().find(|known| known.0 == self.0).unwrap_or(&KNOWN[0]).1
    }

    /// A byte-order mark is left out. The converter passes code points beyond Unicode, and the
    /// crate's own `decode` would make a `String` of them unchecked.
    pub fn decode(self, bytes: &[u8]) -> Option<String> {
        let text = String::from_utf8(iconv_native::convert(bytes, self.converter(), "UTF-8").ok()?)
            .ok()?;
        Some(text.strip_prefix('\u{feff}').map(String::from).unwrap_or(text))
    }

    /// Converters drop or approximate a few characters without a word, so the result must convert back.
    pub fn encode(self, text: &str) -> Option<Vec<u8>> {
        let bytes = iconv_native::convert(text, "UTF-8", self.converter()).ok()?;
        (iconv_native::convert(&bytes, self.converter(), "UTF-8").ok()? == text.as_bytes())
            .then_some(bytes)
    }

    /// Its name for `iconv`, whose strict Shift_JIS has ¥ and ‾ in place of \ and ~.
    fn converter(self) -> &'static str {
        if self.0 == "Shift_JIS" { "CP932" } else { self.0 }
    }

    /// Whether letters, digits and line ends are the bytes that they are in ASCII.
    pub fn extends_ascii(self) -> bool {
        matches!(self.0, "IBM437" | "IBM850")
            || !(self.0.starts_with("IBM") || self.0.starts_with("UTF-16"))
    }

    pub fn names() -> String {
        KNOWN.map(|(name, ..)| name).join(", ")
    }
}

/// Makes "IBM-037", "cp037", "EBCDIC 037" and "37" the same.
fn essence(name: &str) -> String {
    let mut name = name.to_ascii_lowercase();
    name.retain(|c| !matches!(c, '-' | '_' | ' '));
    let prefixes = ["ebcdic", "ccsid", "ibm", "cp", "windows"];
    let bare =
        prefixes.iter().fold(&*name, |name, prefix| name.strip_prefix(prefix).unwrap_or(name));
    bare.trim_start_matches('0').into()
}

impl FromStr for Charset {
    type Err = UnknownCharset;

    fn from_str(text: &str) -> Result<Self, UnknownCharset> {
        let exact = KNOWN.iter().find(|(name, ..)| *name == text);
        let known = exact.or_else(|| {
            let text = essence(text);
            KNOWN.iter().find(|(name, _, others)| essence(name) == text || others.contains(&&*text))
        });
        known.map(|(name, ..)| Self(name)).ok_or(UnknownCharset)
    }
}

impl fmt::Display for Charset {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.0)
    }
}
