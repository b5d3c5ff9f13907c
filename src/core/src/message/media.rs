//! Reads what a content type, such as `text/plain; charset=utf-8`, says about a body.

use super::Charset;
use mime::Mime;

/// Returns the type without its parameters, in lower case. It is empty if it cannot be read.
pub fn essence(content_type: &str) -> String {
    parse(content_type).map(|media| media.essence_str().to_owned()).unwrap_or_default()
}

/// Whether the type is `text/*` or any kind of JSON or XML, such as `application/x-ndjson`.
pub fn is_text(content_type: &str) -> bool {
    let essence = essence(content_type);
    essence.starts_with("text/") || essence.ends_with("json") || essence.ends_with("xml")
}

/// Returns the `charset` parameter. A set that xmitq knows is given its usual name.
pub fn charset(content_type: &str) -> Option<String> {
    let media = parse(content_type)?;
    let name = media.get_param(mime::CHARSET)?.as_str();
    if let Ok(charset) = name.parse::<Charset>() {
        return Some(charset.to_string());
    }
    // `mime` has put the name in lower case, but an unknown name is kept as its sender spelled it.
    let start = content_type.to_ascii_lowercase().rfind(name)?;
    Some(content_type[start..start + name.len()].to_owned())
}

fn parse(content_type: &str) -> Option<Mime> {
    content_type.parse().or_else(|_| repair(content_type).parse()).ok()
}

/// Rewrites what programs send but `mime` refuses: stray spaces and semicolons, a repeated type,
/// a bare `json`, and values that need quotes. Of the parameters, only `charset` is kept.
fn repair(content_type: &str) -> String {
    let media = content_type.trim().split([';', ',', ' ', '\t']).next().unwrap_or_default();
    let mut repaired =
        if media.contains('/') { media.to_owned() } else { format!("application/{media}") };
    for (name, value) in content_type.split(';').filter_map(|part| part.split_once('=')) {
        let value = value.trim().trim_matches('"');
        if name.trim() == mime::CHARSET && !value.is_empty() {
            repaired += &format!("; charset=\"{value}\"");
        }
    }
    repaired
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_content_type_is_read_as_programs_write_it() {
        for (content_type, text, expected_charset) in [
            ("text/plain", true, None),
            ("TEXT/Plain;Charset=\"utf8\"", true, Some("UTF-8")),
            (" text/plain ;\tCharset = latin1 ;; ", true, Some("ISO-8859-1")),
            ("text/plain; charset=KOI8-R", true, Some("KOI8-R")),
            ("text/plain; charset=\"\"", true, None),
            ("text/csv; header; charset=EBCDIC 037", true, Some("IBM037")),
            ("application/soap+xml; action=urn:a/b; charset=utf-8", true, Some("UTF-8")),
            ("application/xml; title=\"a;charset=b\"", true, None),
            ("application/json, application/json", true, None),
            ("application/x-ndjson", true, None),
            ("json", true, None),
            ("application/octet-stream", false, None),
            ("text", false, None),
            ("", false, None),
        ] {
            assert_eq!(is_text(content_type), text, "{content_type}");
            assert_eq!(charset(content_type).as_deref(), expected_charset, "{content_type}");
        }
        assert_eq!(essence(" Image/SVG+XML ; a=b"), "image/svg+xml");
    }
}
