//! Describes a message as JSON with the size of its body, and shortens a body that is too long.

use super::MessageJson;
use crate::message::{Charset, Content, Headers, Message, media};
use serde::{Serialize, Serializer};

/// A message, with the size of its body.
#[derive(Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = Message))]
pub struct SizedMessageJson<'a> {
    #[serde(flatten)]
    fields: MessageJson<'a>,
    /// The size of the whole body, in bytes.
    size: usize,
    /// Whether the body was truncated to `max_body` bytes.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    truncated: bool,
}

/// A message that becomes a [`SizedMessageJson`] only while it is serialized.
///
/// The JSON form takes many times the memory of the stored one, so a list converts its messages one
/// at a time.
pub struct SizedMessage {
    message: Message,
    in_doubt: Option<bool>,
    full_size: usize,
}

impl SizedMessage {
    /// Cuts the body to at most `max_body` bytes. Text is cut between characters. `in_doubt` is as
    /// for [`MessageJson::new`].
    pub fn new(mut message: Message, in_doubt: Option<bool>, max_body: usize) -> Self {
        let content = &mut message.content;
        let body = content.body();
        let full_size = body.len();
        if full_size > max_body {
            let end = match str::from_utf8(&body[..max_body]) {
                Err(error) if error.error_len().is_none() => error.valid_up_to(),
                _ => max_body,
            };
            if let Ok(truncated) = Content::new(&content.headers(), &body[..end]) {
                *content = truncated;
            }
        }
        Self { message, in_doubt, full_size }
    }

    /// Returns the body as text, if it is in a character set other than UTF-8.
    pub fn converted_text(&self) -> Option<String> {
        let content = &self.message.content;
        let Headers { charset, content_type, .. } = content.headers();
        let name = charset.or_else(|| media::charset(&content_type?))?;
        let charset = name.parse::<Charset>().ok().filter(|&charset| charset != Charset::UTF_8)?;
        let body = Some(content.body()).filter(|_| content.encoding().is_none())?;
        // A cut may have split a character, which takes at most four bytes.
        let max_split = if body.len() < self.full_size { body.len().min(3) } else { 0 };
        (0..=max_split)
            .find_map(|split| charset.decode_for(&body[..body.len() - split], Charset::UTF_8))
    }

    /// Returns the bytes that the message takes in its stored form, after any cut.
    pub fn stored_size(&self) -> usize {
        self.message.content.encoded().len()
    }
}

impl Serialize for SizedMessage {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let json = SizedMessageJson {
            fields: MessageJson::new(&self.message, self.in_doubt),
            size: self.full_size,
            truncated: self.message.content.body().len() < self.full_size,
        };
        json.serialize(serializer)
    }
}
