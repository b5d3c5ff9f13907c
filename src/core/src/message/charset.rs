//! The character sets that a body may be labelled with and converted between.

use std::fmt;
use std::str::FromStr;

/// One of a fixed list, so that a partner's label cannot choose what the system's converter runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Charset(&'static str);

/// Each name, its CCSIDs with the usual one first, and the other names that it goes by.
const KNOWN: &[(&str, &[i32], &[&str])] = &[
    ("UTF-8", &[1208], &[]),
    ("UTF-16BE", &[1200, 13488, 17584], &[]),
    ("UTF-16LE", &[1200], &[]),
    ("US-ASCII", &[367], &["ascii"]),
    ("ISO-8859-1", &[819], &["latin1"]),
    ("ISO-8859-2", &[912], &["latin2"]),
    ("ISO-8859-5", &[915], &[]),
    ("ISO-8859-7", &[813], &[]),
    ("ISO-8859-8", &[916], &[]),
    ("ISO-8859-9", &[920], &["latin5"]),
    ("ISO-8859-15", &[923], &["latin9"]),
    ("windows-1250", &[1250, 5346], &[]),
    ("windows-1251", &[1251, 5347], &[]),
    ("windows-1252", &[1252, 5348], &[]),
    ("windows-1253", &[1253, 5349], &[]),
    ("windows-1254", &[1254, 5350], &[]),
    ("windows-1255", &[1255, 5351], &[]),
    ("windows-1256", &[1256, 5352], &[]),
    ("windows-1257", &[1257, 5353], &[]),
    ("IBM437", &[437], &[]),
    ("IBM850", &[850], &[]),
    ("IBM852", &[852], &[]),
    ("IBM855", &[855], &[]),
    ("IBM857", &[857], &[]),
    ("IBM858", &[858], &[]),
    ("IBM866", &[866], &[]),
    ("GBK", &[1386, 936], &[]),
    ("GB18030", &[1392, 5488], &[]),
    ("Big5", &[950], &[]),
    ("Shift_JIS", &[943, 932], &["sjis", "31j"]),
    ("EUC-JP", &[954], &[]),
    ("EUC-KR", &[970], &[]),
    ("IBM037", &[37], &[]),
    ("IBM273", &[273], &[]),
    ("IBM277", &[277], &[]),
    ("IBM278", &[278], &[]),
    ("IBM280", &[280], &[]),
    ("IBM284", &[284], &[]),
    ("IBM285", &[285], &[]),
    ("IBM297", &[297], &[]),
    ("IBM420", &[420], &[]),
    ("IBM424", &[424], &[]),
    ("IBM500", &[500], &[]),
    ("IBM870", &[870], &[]),
    ("IBM871", &[871], &[]),
    ("IBM875", &[875], &[]),
    ("IBM930", &[930], &[]),
    ("IBM933", &[933], &[]),
    ("IBM935", &[935], &[]),
    ("IBM937", &[937], &[]),
    ("IBM939", &[939], &[]),
    ("IBM1025", &[1025], &[]),
    ("IBM1026", &[1026], &[]),
    ("IBM1047", &[1047], &[]),
    ("IBM1112", &[1112], &[]),
    ("IBM1122", &[1122], &[]),
    ("IBM1123", &[1123], &[]),
    ("IBM1140", &[1140], &[]),
    ("IBM1141", &[1141], &[]),
    ("IBM1142", &[1142], &[]),
    ("IBM1143", &[1143], &[]),
    ("IBM1144", &[1144], &[]),
    ("IBM1145", &[1145], &[]),
    ("IBM1146", &[1146], &[]),
    ("IBM1147", &[1147], &[]),
    ("IBM1148", &[1148], &[]),
    ("IBM1149", &[1149], &[]),
    ("IBM1153", &[1153], &[]),
    ("IBM1154", &[1154], &[]),
    ("IBM1155", &[1155], &[]),
    ("IBM1156", &[1156], &[]),
    ("IBM1157", &[1157], &[]),
    ("IBM1158", &[1158], &[]),
    ("IBM1388", &[1388], &[]),
    ("IBM1390", &[1390], &[]),
    ("IBM1399", &[1399], &[]),
];

/// The sets of the PC. Every other set whose name begins with IBM is EBCDIC.
const PC_CODE_PAGES: [i32; 7] = [437, 850, 852, 855, 857, 858, 866];

#[derive(Debug, thiserror::Error)]
#[error("the character sets are {}", Charset::names())]
pub struct UnknownCharset;

impl Charset {
    pub const UTF_8: Self = Self(KNOWN[0].0);
    pub const UTF_16_BE: Self = Self(KNOWN[1].0);
    pub const UTF_16_LE: Self = Self(KNOWN[2].0);

    pub fn of_ccsid(ccsid: i32) -> Option<Self> {
        KNOWN.iter().find(|known| known.1.contains(&ccsid)).map(|known| Self(known.0))
    }

    pub fn ccsid(self) -> i32 {
        KNOWN.iter().find(|known| known.0 == self.0).unwrap_or(&KNOWN[0]).1[0]
    }

    /// The text of a body that is about to be encoded as `to`. Lines of EBCDIC end with NL, which
    /// other systems do not take for a line end, so it becomes LF on the way to them, as in IBM MQ.
    pub fn decode_for(self, bytes: &[u8], to: Self) -> Option<String> {
        let text = self.decode(bytes)?;
        Some(if self.is_ebcdic() && !to.is_ebcdic() { text.replace('\u{85}', "\n") } else { text })
    }

    /// A byte-order mark is left out. The converter passes code points beyond Unicode, and the
    /// crate's own `decode` would make a `String` of them unchecked.
    pub fn decode(self, bytes: &[u8]) -> Option<String> {
        // A CCSID does not give the byte order of UTF-16, so a mark in the text has the last word.
        let charset = match (self, bytes) {
            (Self::UTF_16_BE, [0xff, 0xfe, ..]) => Self::UTF_16_LE,
            (Self::UTF_16_LE, [0xfe, 0xff, ..]) => Self::UTF_16_BE,
            _ => self,
        };
        let text =
            String::from_utf8(iconv_native::convert(bytes, charset.converter(), "UTF-8").ok()?)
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
        !self.is_ebcdic() && !self.0.starts_with("UTF-16")
    }

    fn is_ebcdic(self) -> bool {
        self.0.starts_with("IBM") && !PC_CODE_PAGES.contains(&self.ccsid())
    }

    pub fn names() -> String {
        super::text::joined(KNOWN.iter().map(|(name, ..)| name), ", ")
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
            let bare = essence(text);
            // 1200 is big-endian to IBM and little-endian to Windows, so its spellings are refused.
            let is_of_windows =
                ["cp", "windows"].iter().any(|it| text.to_lowercase().starts_with(it));
            let ccsid = bare.parse().ok().filter(|&ccsid| ccsid != 1200 || !is_of_windows);
            KNOWN.iter().find(|(name, ccsids, others)| {
                essence(name) == bare
                    || others.contains(&&*bare)
                    || ccsid.is_some_and(|ccsid| ccsids.contains(&ccsid))
            })
        });
        known.map(|(name, ..)| Self(name)).ok_or(UnknownCharset)
    }
}

impl fmt::Display for Charset {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.0)
    }
}
