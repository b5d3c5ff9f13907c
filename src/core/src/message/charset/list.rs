//! The list of character sets, with their names and the way that each is converted.

use super::table::TableFile;

pub(super) struct Definition {
    pub name: &'static str,
    /// IBM's numbers for the set, with the usual one first.
    pub ccsids: &'static [i32],
    /// Its other names, in the form that `normalize` gives.
    pub aliases: &'static [&'static str],
    pub codec: Codec,
}

pub(super) enum Codec {
    Utf8,
    Utf16Be,
    Utf16Le,
    /// A set that has the letters, digits and line ends of ASCII at the same bytes.
    Ascii(TableFile),
    Ebcdic(TableFile),
    /// EBCDIC with stretches of double-byte codes.
    ShiftedEbcdic(TableFile),
}

macro_rules! with_table {
    ($codec:ident, $name:literal, $ccsids:expr) => {
        with_table!($codec, $name, $ccsids, [])
    };
    ($codec:ident, $name:literal, $ccsids:expr, $aliases:expr) => {
        Definition {
            name: $name,
            ccsids: &$ccsids,
            aliases: &$aliases,
            codec: Codec::$codec(TableFile::new(include_str!(concat!("tables/", $name, ".txt")))),
        }
    };
}

/// The constants of `Charset` rely on the order of the first three. To add a set, run
/// `generate.py NAME` and add a line here.
pub(super) static CHARSETS: [Definition; 76] = [
    Definition { name: "UTF-8", ccsids: &[1208], aliases: &[], codec: Codec::Utf8 },
    Definition {
        name: "UTF-16BE",
        ccsids: &[1200, 13488, 17584],
        aliases: &[],
        codec: Codec::Utf16Be,
    },
    Definition { name: "UTF-16LE", ccsids: &[1200], aliases: &[], codec: Codec::Utf16Le },
    with_table!(Ascii, "US-ASCII", [367], ["ascii"]),
    with_table!(Ascii, "ISO-8859-1", [819], ["latin1"]),
    with_table!(Ascii, "ISO-8859-2", [912], ["latin2"]),
    with_table!(Ascii, "ISO-8859-5", [915]),
    with_table!(Ascii, "ISO-8859-7", [813]),
    with_table!(Ascii, "ISO-8859-8", [916]),
    with_table!(Ascii, "ISO-8859-9", [920], ["latin5"]),
    with_table!(Ascii, "ISO-8859-15", [923], ["latin9"]),
    with_table!(Ascii, "windows-1250", [1250, 5346]),
    with_table!(Ascii, "windows-1251", [1251, 5347]),
    with_table!(Ascii, "windows-1252", [1252, 5348]),
    with_table!(Ascii, "windows-1253", [1253, 5349]),
    with_table!(Ascii, "windows-1254", [1254, 5350]),
    with_table!(Ascii, "windows-1255", [1255, 5351]),
    with_table!(Ascii, "windows-1256", [1256, 5352]),
    with_table!(Ascii, "windows-1257", [1257, 5353]),
    with_table!(Ascii, "IBM437", [437]),
    with_table!(Ascii, "IBM850", [850]),
    with_table!(Ascii, "IBM852", [852]),
    with_table!(Ascii, "IBM855", [855]),
    with_table!(Ascii, "IBM857", [857]),
    with_table!(Ascii, "IBM858", [858]),
    with_table!(Ascii, "IBM866", [866]),
    with_table!(Ascii, "GBK", [1386, 936]),
    with_table!(Ascii, "GB18030", [1392, 5488]),
    with_table!(Ascii, "Big5", [950]),
    with_table!(Ascii, "Shift_JIS", [943, 932], ["sjis", "31j"]),
    with_table!(Ascii, "EUC-JP", [954]),
    with_table!(Ascii, "EUC-KR", [970]),
    with_table!(Ebcdic, "IBM037", [37]),
    with_table!(Ebcdic, "IBM273", [273]),
    with_table!(Ebcdic, "IBM277", [277]),
    with_table!(Ebcdic, "IBM278", [278]),
    with_table!(Ebcdic, "IBM280", [280]),
    with_table!(Ebcdic, "IBM284", [284]),
    with_table!(Ebcdic, "IBM285", [285]),
    with_table!(Ebcdic, "IBM297", [297]),
    with_table!(Ebcdic, "IBM420", [420]),
    with_table!(Ebcdic, "IBM424", [424]),
    with_table!(Ebcdic, "IBM500", [500]),
    with_table!(Ebcdic, "IBM870", [870]),
    with_table!(Ebcdic, "IBM871", [871]),
    with_table!(Ebcdic, "IBM875", [875]),
    with_table!(ShiftedEbcdic, "IBM930", [930]),
    with_table!(ShiftedEbcdic, "IBM933", [933]),
    with_table!(ShiftedEbcdic, "IBM935", [935]),
    with_table!(ShiftedEbcdic, "IBM937", [937]),
    with_table!(ShiftedEbcdic, "IBM939", [939]),
    with_table!(Ebcdic, "IBM1025", [1025]),
    with_table!(Ebcdic, "IBM1026", [1026]),
    with_table!(Ebcdic, "IBM1047", [1047]),
    with_table!(Ebcdic, "IBM1112", [1112]),
    with_table!(Ebcdic, "IBM1122", [1122]),
    with_table!(Ebcdic, "IBM1123", [1123]),
    with_table!(Ebcdic, "IBM1140", [1140]),
    with_table!(Ebcdic, "IBM1141", [1141]),
    with_table!(Ebcdic, "IBM1142", [1142]),
    with_table!(Ebcdic, "IBM1143", [1143]),
    with_table!(Ebcdic, "IBM1144", [1144]),
    with_table!(Ebcdic, "IBM1145", [1145]),
    with_table!(Ebcdic, "IBM1146", [1146]),
    with_table!(Ebcdic, "IBM1147", [1147]),
    with_table!(Ebcdic, "IBM1148", [1148]),
    with_table!(Ebcdic, "IBM1149", [1149]),
    with_table!(Ebcdic, "IBM1153", [1153]),
    with_table!(Ebcdic, "IBM1154", [1154]),
    with_table!(Ebcdic, "IBM1155", [1155]),
    with_table!(Ebcdic, "IBM1156", [1156]),
    with_table!(Ebcdic, "IBM1157", [1157]),
    with_table!(Ebcdic, "IBM1158", [1158]),
    with_table!(ShiftedEbcdic, "IBM1388", [1388]),
    with_table!(ShiftedEbcdic, "IBM1390", [1390]),
    with_table!(ShiftedEbcdic, "IBM1399", [1399]),
];
