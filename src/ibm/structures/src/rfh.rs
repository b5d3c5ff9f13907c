//! MQRFH: names and values before a body.

use super::descriptor::{Form, UTF_8};
use super::*;
use zerocopy::IntoBytes;

pub const FORMAT: &str = "MQHRF";
/// Of the names and values together.
const MAX_TEXT: usize = 64 << 10;

pub type Pairs = Vec<(String, String)>;

#[derive(Debug, PartialEq)]
pub struct Header {
    pub pairs: Pairs,
    /// Of the data that follows.
    pub form: Form,
}

/// With IBM's reason.
#[derive(Debug, PartialEq)]
pub struct BadHeader(pub i32, pub &'static str);

impl Header {
    /// `form` is what the descriptor says of `data`. Also returns what follows the header.
    pub fn read(form: Form, data: &[u8]) -> Result<(Self, &[u8]), BadHeader> {
        let wrong = |why| BadHeader(MQRC_RFH_ERROR, why);
        if form.format.get() != FORMAT {
            return Err(wrong("its Format is not MQHRF; the broker does not read MQRFH2 or PCF"));
        }
        let charset = form.charset().ok_or(wrong("its CodedCharSetId cannot be converted"))?;
        let decode =
            |bytes| charset.decode(bytes).ok_or(wrong("its text is not in its CodedCharSetId"));
        let is_swapped = (form.encoding ^ MQENC_NATIVE) & MQENC_INTEGER_MASK != 0;
        let number = |it: i32| if is_swapped { it.swap_bytes() } else { it };
        let fixed = MQRFH::from_prefix(data);
        if decode(&fixed.StrucId.0)? != "RFH " || number(fixed.Version) != 1 {
            return Err(wrong("it does not begin with an MQRFH of version 1"));
        }
        let len = usize::try_from(number(fixed.StrucLength)).unwrap_or(0);
        let text = data.get(size_of::<MQRFH>()..len).filter(|text| text.len() <= MAX_TEXT);
        let text = text.ok_or(wrong("its StrucLength is not within the message and 64 KiB"))?;
        let text = decode(text.split(|&byte| byte == 0).next().unwrap_or_default())?;
        let ccsid = match number(fixed.CodedCharSetId) {
            MQCCSI_Q_MGR | MQCCSI_INHERIT => form.ccsid,
            ccsid => ccsid,
        };
        let format = Text::of(&decode(&fixed.Format.0)?);
        let form = Form { encoding: number(fixed.Encoding), ccsid, format };
        Ok((Self { pairs: parse(&text)?, form }, &data[len..]))
    }

    /// In [`Form::native`], with `data` after it.
    pub fn write(&self, data: &[u8]) -> Vec<u8> {
        let text = text(&self.pairs);
        // IBM's samples look for a NUL or a blank after the last value.
        let len = size_of::<MQRFH>() + (text.len() + 1).next_multiple_of(4);
        let fixed = MQRFH {
            StrucId: Text::of("RFH"),
            Version: 1,
            StrucLength: descriptor::clamped(len),
            Encoding: self.form.encoding,
            CodedCharSetId: self.form.ccsid,
            Format: self.form.format,
            Flags: 0,
        };
        let mut out = [fixed.as_bytes(), text.as_bytes()].concat();
        out.resize(len, b' ');
        out.extend_from_slice(data);
        out
    }

    /// With no data after it.
    pub fn alone(pairs: Pairs) -> Self {
        Self { pairs, form: Form { encoding: MQENC_NATIVE, ccsid: UTF_8, format: Text::BLANK } }
    }
}

pub fn parse(text: &str) -> Result<Pairs, BadHeader> {
    let (mut rest, mut pairs) = (text, Vec::new());
    while let Some(name) = token(&mut rest)? {
        let lacking = BadHeader(MQRC_RFH_STRING_ERROR, "a name has no value");
        pairs.push((name, token(&mut rest)?.ok_or(lacking)?));
    }
    Ok(pairs)
}

pub fn text(pairs: &[(String, String)]) -> String {
    let quoted = |token: &String| match token.is_empty() || token.contains([' ', '"']) {
        true => format!("\"{}\"", token.replace('"', "\"\"")),
        false => token.clone(),
    };
    let tokens: Vec<_> = pairs.iter().flat_map(|(name, value)| [name, value]).map(quoted).collect();
    tokens.join(" ")
}

fn token(rest: &mut &str) -> Result<Option<String>, BadHeader> {
    *rest = rest.trim_start_matches(' ');
    if !rest.starts_with('"') {
        let word;
        (word, *rest) = rest.split_once(' ').unwrap_or((rest, ""));
        return Ok((!word.is_empty()).then(|| word.into()));
    }
    let (mut parts, wrong) = (Vec::new(), |why| BadHeader(MQRC_RFH_STRING_ERROR, why));
    while let Some(inner) = rest.strip_prefix('"') {
        let part;
        (part, *rest) = inner.split_once('"').ok_or(wrong("a quote is not closed"))?;
        parts.push(part);
    }
    match rest.chars().next() {
        None | Some(' ') => Ok(Some(parts.join("\""))),
        Some(_) => Err(wrong("a closing quote has no blank after it")),
    }
}
