//! Messages in an answer.

use axum::Json;
use axum::response::{IntoResponse, Response};
use serde::{Serialize, Serializer};
use serde_json::Value;
use xmitq_core::message::Content;
use xmitq_core::wire::command::Delivery;
use xmitq_core::wire::json;
use xmitq_runtime::LARGE_BODY;

pub struct Shown {
    delivery: Delivery,
    /// Of the whole body.
    size: usize,
}

impl Shown {
    /// Text is cut between characters.
    pub fn of(mut delivery: Delivery, max_body: usize) -> Self {
        let content = &mut delivery.message.content;
        let (body, size) = (content.body(), content.body().len());
        if size > max_body {
            let end = match str::from_utf8(&body[..max_body]) {
                Err(error) if error.error_len().is_none() => error.valid_up_to(),
                _ => max_body,
            };
            if let Ok(start) = Content::new(&content.headers(), &body[..end]) {
                *content = start;
            }
        }
        Self { delivery, size }
    }
}

/// One at a time, since a tree of JSON takes many times the room of its text.
impl Serialize for Shown {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let mut object = json::message(&self.delivery);
        object["size"] = self.size.into();
        if self.delivery.message.content.body().len() < self.size {
            object["truncated"] = true.into();
        }
        object.serialize(out)
    }
}

pub fn bytes(all: &[Shown]) -> usize {
    all.iter().map(|shown| shown.delivery.message.content.encoded().len()).sum()
}

/// Answers with the fields of `about`, and the messages.
pub fn with_messages(about: Value, messages: Vec<Shown>) -> Response {
    #[derive(Serialize)]
    struct Page {
        #[serde(flatten)]
        about: Value,
        messages: Vec<Shown>,
    }
    let is_long = bytes(&messages) > LARGE_BODY / 16;
    let respond = || Json(Page { about, messages }).into_response();
    if is_long { tokio::task::block_in_place(respond) } else { respond() }
}
