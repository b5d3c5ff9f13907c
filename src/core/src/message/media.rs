//! What a content type, such as `text/plain; charset=utf-8`, says of a body.

use super::Charset;

/// Without its parameters, in lower case.
pub fn essence(content_type: &str) -> String {
    content_type.split(';').next().unwrap_or_default().trim().to_lowercase()
}

pub fn is_text(content_type: &str) -> bool {
    let media = essence(content_type);
    media.starts_with("text/") || media.ends_with("json") || media.ends_with("xml")
}

/// By its usual name, if it is one that xmitq knows.
pub fn charset(content_type: &str) -> Option<String> {
    let mut parameters = content_type.split(';').filter_map(|part| part.split_once('='));
    let (_, value) = parameters.find(|(name, _)| name.trim().eq_ignore_ascii_case("charset"))?;
    let name = value.trim().trim_matches('"');
    Some(name.parse::<Charset>().map_or(name.into(), |it| it.to_string()))
}
