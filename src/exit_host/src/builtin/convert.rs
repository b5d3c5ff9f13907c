//! The exit `convert`, which converts text bodies from one character set to another.

use super::declaration::{BuiltIn, factory};
use super::options::{Configured, Options};
use super::rewrite::{Rewriter, Rewritten, reject, rewritten};
use xmitq_core::message::{BodyKind, Charset, Content, Message};
use xmitq_exit_base::{Capability, ExitFactory, Hook};
use xmitq_ibm_structures::descriptor::DataFormat;

pub const EXIT: BuiltIn = BuiltIn {
    name: "convert",
    hooks: &[Hook::Message],
    settings: &["from", "to"],
    capabilities: &[],
    configure,
};

fn configure(options: &mut Options) -> Configured<ExitFactory> {
    let later = [Capability::Compresses, Capability::Encrypts, Capability::Signs];
    options.must_precede(
        &later,
        "`convert` needs the text before it is compressed, encrypted or signed",
    )?;
    let from = read_charset(options, "from")?;
    let Some(to) = read_charset(options, "to")? else {
        let remedy = "add `to = \"UTF-8\"`, or name another character set";
        return Err(options.error("to", "`to` is missing", remedy));
    };
    Ok(factory(move |_| Rewriter(move |message: &mut Message| convert(&message.content, from, to))))
}

fn read_charset(options: &mut Options, key: &'static str) -> Configured<Option<Charset>> {
    let expected = format!("one of {}", Charset::names());
    options.parse_one(key, &expected, "\"IBM037\"", |text| text.parse::<Charset>().ok())
}

/// Converts a body that is text. `default_charset` applies to a message without a character set.
fn convert(content: &Content, default_charset: Option<Charset>, to: Charset) -> Rewritten {
    let mut headers = content.headers();
    // The body of a map, a stream or an object is a structure, and reading it as text destroys it.
    let may_be_text = matches!(headers.body_kind, BodyKind::TEXT | BodyKind::BYTES);
    let has_ibm_header =
        headers.format.as_ref().is_some_and(|format| format.starts_with("MQ") && format != "MQSTR");
    if content.encoding().is_some() || !may_be_text || has_ibm_header {
        return Ok(None);
    }
    let is_amqp_string = headers.body_kind == BodyKind::TEXT
        && headers.amqp.is_some()
        && headers.content_type.is_none();
    let from = match (&headers.charset, default_charset) {
        // Under a CCSID, the byte order of UTF-16 is in the message's descriptor.
        (Some(label), _) => DataFormat::from_headers(&headers).charset().ok_or_else(|| {
            reject(format!("the message's character set, {label}, is not supported"))
        })?,
        (None, _) if is_amqp_string => Charset::UTF_8,
        (None, Some(from)) => from,
        (None, None) if headers.body_kind == BodyKind::TEXT => Charset::UTF_8,
        (None, None) => return Ok(None),
    };
    let text = from.decode_for(content.body(), to).ok_or_else(|| {
        reject(format!("the message body is not valid {from} text, so it cannot be converted"))
    })?;
    let body = to.encode(&text).ok_or_else(|| {
        let (before, culprit) = first_unmapped(&text, to);
        reject(format!(
            "character {} of the body, U+{:04X}, has no mapping in {to}, so the message cannot be \
             converted",
            before + 1,
            u32::from(culprit)
        ))
    })?;
    headers.charset = Some(to.to_string());
    headers.body_kind = BodyKind::TEXT;
    rewritten(&headers, &body)
}

/// Finds the first character that `to` does not have, by binary search. Returns how many characters
/// come before it, and the character.
fn first_unmapped(mut text: &str, to: Charset) -> (usize, char) {
    let mut before = 0;
    loop {
        let mut chars = text.chars();
        let first = chars.next().unwrap_or_default();
        if chars.as_str().is_empty() {
            return (before, first);
        }
        let middle = text.floor_char_boundary(text.len() / 2).max(first.len_utf8());
        let (head, tail) = text.split_at(middle);
        if to.encode(head).is_some() {
            before += head.chars().count();
            text = tail;
        } else {
            text = head;
        }
    }
}
