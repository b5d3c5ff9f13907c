//! Reads and writes MQRFH, the header of name-value pairs that comes before a body.

use crate::Text;
use crate::constants::*;
use crate::descriptor::{DataFormat, UTF_8, clamped};
use crate::structures::{MQRFH, Structure};
use zerocopy::IntoBytes;

pub const FORMAT: &str = "MQHRF";
/// The most bytes that the names and values may have together.
const MAX_TEXT: usize = 64 << 10;

pub type Pairs = Vec<(String, String)>;

#[derive(Debug, PartialEq)]
pub struct Header {
    pub pairs: Pairs,
    /// Describes the data that follows the header.
    pub data_format: DataFormat,
}

/// IBM's reason code for an invalid header, and an explanation.
#[derive(Debug, PartialEq)]
pub struct BadHeader(pub i32, pub &'static str);

impl Header {
    /// Returns the header and the data after it. `data_format` is the format of `data`, as given by
    /// the descriptor or header before it.
    pub fn read(data_format: DataFormat, data: &[u8]) -> Result<(Self, &[u8]), BadHeader> {
        let invalid = |why| BadHeader(MQRC_RFH_ERROR, why);
        if data_format.format.get() != FORMAT {
            return Err(invalid(
                "the message's Format must be MQHRF; the broker does not support MQRFH2 or PCF",
            ));
        }
        let charset = data_format
            .charset()
            .ok_or(invalid("the CodedCharSetId of the MQRFH is not supported"))?;
        let decode = |bytes| {
            charset.decode(bytes).ok_or(invalid(
                "the text of the MQRFH is not valid in the character set that CodedCharSetId names",
            ))
        };
        let is_swapped = (data_format.encoding ^ MQENC_NATIVE) & MQENC_INTEGER_MASK != 0;
        let number = |value: i32| if is_swapped { value.swap_bytes() } else { value };
        let fixed = MQRFH::from_prefix(data);
        if decode(&fixed.StrucId.0)? != "RFH " || number(fixed.Version) != 1 {
            return Err(invalid("the message does not begin with a version 1 MQRFH"));
        }
        let len = usize::try_from(number(fixed.StrucLength)).unwrap_or(0);
        let text = data.get(size_of::<MQRFH>()..len).filter(|text| text.len() <= MAX_TEXT);
        let text = text.ok_or(invalid(
            "StrucLength in the MQRFH is not valid; the header must not be longer than the \
             message, and its NameValueString must not be longer than 64 KiB",
        ))?;
        let text = decode(text.split(|&byte| byte == 0).next().unwrap_or_default())?;
        let ccsid = match number(fixed.CodedCharSetId) {
            MQCCSI_Q_MGR | MQCCSI_INHERIT => data_format.ccsid,
            ccsid => ccsid,
        };
        let format = Text::new(&decode(&fixed.Format.0)?);
        let data_format = DataFormat { encoding: number(fixed.Encoding), ccsid, format };
        Ok((Self { pairs: parse(&text)?, data_format }, &data[len..]))
    }

    /// Encodes the header in the native encoding and UTF-8, followed by `data`.
    pub fn write(&self, data: &[u8]) -> Vec<u8> {
        let text = text(&self.pairs);
        // IBM's samples look for a NUL or a blank after the last value.
        let len = size_of::<MQRFH>() + (text.len() + 1).next_multiple_of(4);
        let fixed = MQRFH {
            StrucId: Text::new("RFH"),
            Version: 1,
            StrucLength: clamped(len),
            Encoding: self.data_format.encoding,
            CodedCharSetId: self.data_format.ccsid,
            Format: self.data_format.format,
            Flags: 0,
        };
        let mut out = [fixed.as_bytes(), text.as_bytes()].concat();
        out.resize(len, b' ');
        out.extend_from_slice(data);
        out
    }

    /// Creates a header that has no data after it.
    pub fn without_data(pairs: Pairs) -> Self {
        Self {
            pairs,
            data_format: DataFormat { encoding: MQENC_NATIVE, ccsid: UTF_8, format: Text::BLANK },
        }
    }
}

/// Parses a NameValueString.
pub fn parse(text: &str) -> Result<Pairs, BadHeader> {
    let mut rest = text;
    let mut pairs = Vec::new();
    while let Some(name) = next_token(&mut rest)? {
        let no_value = BadHeader(
            MQRC_RFH_STRING_ERROR,
            "the last name in the MQRFH's NameValueString has no value after it",
        );
        pairs.push((name, next_token(&mut rest)?.ok_or(no_value)?));
    }
    Ok(pairs)
}

/// Formats pairs as a NameValueString.
pub fn text(pairs: &[(String, String)]) -> String {
    let quoted = |token: &String| {
        if token.is_empty() || token.contains([' ', '"']) {
            format!("\"{}\"", token.replace('"', "\"\""))
        } else {
            token.clone()
        }
    };
    let tokens: Vec<_> = pairs.iter().flat_map(|(name, value)| [name, value]).map(quoted).collect();
    tokens.join(" ")
}

fn next_token(rest: &mut &str) -> Result<Option<String>, BadHeader> {
    *rest = rest.trim_start_matches(' ');
    if !rest.starts_with('"') {
        let word;
        (word, *rest) = rest.split_once(' ').unwrap_or((rest, ""));
        return Ok((!word.is_empty()).then(|| word.into()));
    }
    let mut parts = Vec::new();
    let invalid = |why| BadHeader(MQRC_RFH_STRING_ERROR, why);
    while let Some(inner) = rest.strip_prefix('"') {
        let part;
        (part, *rest) =
            inner.split_once('"').ok_or(invalid("a quote in the MQRFH is not closed"))?;
        parts.push(part);
    }
    match rest.chars().next() {
        None | Some(' ') => Ok(Some(parts.join("\""))),
        Some(_) => Err(invalid(
            "a closing quote in the MQRFH is not followed by a space; add a space after the quote",
        )),
    }
}
