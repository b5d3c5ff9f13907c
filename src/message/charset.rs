//! The character sets that a body may be labelled with and converted between.

use std::fmt;
use std::str::FromStr;

/// One of a fixed list, so that a partner's label cannot choose what the system's converter runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Charset(&'static str);

/// Each name, and the others that it goes by, IBM's number among them.
const KNOWN: [(&str, &[&str]); 25] = [
    ("UTF-8", &["1208"]),
    // 1200 is big-endian to IBM and little-endian to Windows, so neither has a number.
    ("UTF-16BE", &[]),
    ("UTF-16LE", &[]),
    ("US-ASCII", &["367", "ascii"]),
    ("ISO-8859-1", &["819", "latin1"]),
    ("ISO-8859-2", &["912", "latin2"]),
    ("ISO-8859-15", &["923", "latin9"]),
    ("windows-1250", &[]),
    ("windows-1251", &[]),
    ("windows-1252", &[]),
    ("IBM437", &[]),
    ("IBM850", &[]),
    ("IBM037", &[]),
    ("IBM273", &[]),
    ("IBM285", &[]),
    ("IBM297", &[]),
    ("IBM500", &[]),
    ("IBM1047", &[]),
    ("IBM1140", &[]),
    ("IBM1148", &[]),
    ("GBK", &["1386", "936"]),
    ("GB18030", &[]),
    ("Big5", &["950"]),
    ("Shift_JIS", &["sjis", "932", "943", "31j"]),
    ("EUC-KR", &["970"]),
];

#[derive(Debug, thiserror::Error)]
#[error("the character sets are {}", Charset::names())]
pub struct UnknownCharset;

impl Charset {
    pub const UTF_8: Self = Self(KNOWN[0].0);

    /// Its name for `iconv`, whose strict Shift_JIS has ¥ and ‾ in place of \ and ~.
    pub fn converter(self) -> &'static str {
        if self.0 == "Shift_JIS" { "CP932" } else { self.0 }
    }

    /// Whether letters, digits and line ends are the bytes that they are in ASCII.
    pub fn extends_ascii(self) -> bool {
        matches!(self.0, "IBM437" | "IBM850")
            || !(self.0.starts_with("IBM") || self.0.starts_with("UTF-16"))
    }

    pub fn names() -> String {
        KNOWN.map(|(name, _)| name).join(", ")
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
        let exact = KNOWN.iter().find(|(name, _)| *name == text);
        let known = exact.or_else(|| {
            let text = essence(text);
            KNOWN.iter().find(|(name, others)| essence(name) == text || others.contains(&&*text))
        });
        known.map(|(name, _)| Self(name)).ok_or(UnknownCharset)
    }
}

impl fmt::Display for Charset {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.0)
    }
}
