//! Reads the parameters in a request's path and query.
//!
//! A parameter that the handler does not ask for is an error, so that a misspelled `dry_run` or
//! `selector` cannot make a request do more than was meant.

use crate::problem::{ApiResult, Problem};
use axum::extract::{FromRequestParts, Query, RawPathParams};
use axum::http::header::{CONTENT_LENGTH, TRANSFER_ENCODING};
use axum::http::request::Parts;
use std::convert::Infallible;
use std::fmt::{self, Display};
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;
use xmitq_core::message::text::{duration, joined};
use xmitq_core::message::{Filter, Lane, user_input};
use xmitq_core::wire::admin::Selection;

pub struct Params {
    path: RawPathParams,
    /// The query parameters that the handler has not read yet.
    unread: Vec<(String, String)>,
    /// The names that the handler has asked for. The error for an unknown parameter lists them.
    known: Vec<&'static str>,
    has_body: bool,
}

impl Params {
    pub async fn from_request(parts: &mut Parts) -> ApiResult<Self> {
        let path = RawPathParams::from_request_parts(parts, &()).await.map_err(|_| {
            Problem::bad_request(
                "the URL path is not valid UTF-8 after percent-decoding; if a name in the path \
                 contains a percent sign, write the sign as %25",
            )
        })?;
        let Query(unread) = Query::try_from_uri(&parts.uri)
            .map_err(|rejection| Problem::bad_request(rejection.body_text()))?;
        let has_body = parts.headers.contains_key(TRANSFER_ENCODING)
            || parts.headers.get(CONTENT_LENGTH).is_some_and(|length| length != "0");
        Ok(Self { path, unread, known: Vec::new(), has_body })
    }

    /// Parses the part of the path that the route calls `name`.
    pub fn path<T, E: Display>(
        &self,
        name: &str,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> ApiResult<T> {
        let found = self.path.iter().find(|(key, _)| *key == name);
        let (_, text) = found.ok_or_else(Problem::unknown_path)?;
        parse(text).map_err(|why| {
            Problem::bad_request(format!("the {name} in the URL path is not valid: {why}"))
        })
    }

    /// Looks up the `{action}` part of the path. An unknown action is an unknown path.
    pub fn action<T: Copy>(&self, actions: &[(&str, T)]) -> ApiResult<T> {
        self.path("action", |text| parse_choice(text, actions)).map_err(|_| Problem::unknown_path())
    }

    /// Reads a query parameter that may be given any number of times.
    pub fn repeated<T, E: Display>(
        &mut self,
        name: &'static str,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> ApiResult<Vec<T>> {
        self.known.push(name);
        let invalid =
            |why| Problem::bad_request(format!("the parameter `{name}` is not valid: {why}"));
        let given = self.unread.extract_if(.., |(key, _)| key == name);
        given.map(|(_, text)| parse(&text).map_err(invalid)).collect()
    }

    /// Reads a query parameter that may be given at most once.
    pub fn optional<T, E: Display>(
        &mut self,
        name: &'static str,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> ApiResult<Option<T>> {
        let mut values = self.repeated(name, parse)?;
        if values.len() > 1 {
            return Err(Problem::bad_request(format!(
                "the parameter `{name}` must not be given more than once"
            )));
        }
        Ok(values.pop())
    }

    /// Reads a boolean that is false by default.
    pub fn flag(&mut self, name: &'static str) -> ApiResult<bool> {
        Ok(self.optional(name, parse_bool)?.unwrap_or(false))
    }

    pub fn number(
        &mut self,
        name: &'static str,
        range: RangeInclusive<usize>,
    ) -> ApiResult<Option<usize>> {
        self.optional(name, |text| match text.parse() {
            Ok(number) if range.contains(&number) => Ok(number),
            _ => Err(format!("expected a whole number from {} to {}", range.start(), range.end())),
        })
    }

    pub fn duration(
        &mut self,
        name: &'static str,
        range: RangeInclusive<Duration>,
    ) -> ApiResult<Option<Duration>> {
        self.optional(name, |text| match humantime::parse_duration(text) {
            Ok(value) if range.contains(&value) => Ok(value),
            _ => Err(format!(
                "expected a duration from {} to {}, such as 30s",
                duration(*range.start()),
                duration(*range.end())
            )),
        })
    }

    /// Reads the parameters that choose which messages to browse or get.
    pub fn filter(&mut self) -> ApiResult<Filter> {
        Ok(Filter {
            id: self.optional("id", parse_text)?,
            correlation_id: self.optional("correlation_id", parse_text)?,
            selector: self.optional("selector", user_input::selector)?,
            topic: None,
        })
    }

    /// Reads the parameters that choose dead letters by their reason and their destination.
    pub fn dead_letter_group(&mut self) -> ApiResult<Selection> {
        Ok(Selection {
            reasons: self.repeated("reason", user_input::reason)?,
            destinations: self.repeated("destination", |text| Ok::<_, Infallible>(text.into()))?,
            ..Selection::default()
        })
    }

    /// Fails if the request has a body, or a parameter that the handler has not read.
    pub fn finish(&self) -> ApiResult<()> {
        if self.has_body {
            let detail = "this request must not have a body; put its parameters in the URL";
            return Err(Problem::bad_request(detail));
        }
        self.finish_allowing_body()
    }

    /// Fails if the request has a parameter that the handler has not read.
    pub fn finish_allowing_body(&self) -> ApiResult<()> {
        let Some((name, _)) = self.unread.first() else { return Ok(()) };
        let known = if self.known.is_empty() {
            "no parameters".into()
        } else {
            format!("only these parameters: {}", self.known.join(", "))
        };
        let detail = format!("unknown parameter `{name:.100}`; this request accepts {known}");
        Err(Problem::bad_request(detail))
    }
}

/// Where a message is on its queue. Clients treat the text as a whole.
#[derive(Clone, Copy)]
pub struct Position {
    pub lane: Lane,
    pub n: u64,
}

impl Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}-{}", self.lane.index(), self.n)
    }
}

impl FromStr for Position {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let (lane, n) = text.split_once('-')?;
            Some(Self { lane: lane.parse::<u64>().ok()?.try_into().ok()?, n: n.parse().ok()? })
        };
        parse().ok_or("expected the `position` of a browsed message")
    }
}

/// Returns the value whose name is `text`, in any letter case.
pub fn parse_choice<T: Copy>(text: &str, choices: &[(&str, T)]) -> Result<T, String> {
    match choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)) {
        Some((_, value)) => Ok(*value),
        None => Err(format!("expected {}", joined(choices.iter().map(|(name, _)| name), " or "))),
    }
}

pub fn parse_bool(text: &str) -> Result<bool, String> {
    parse_choice(text, &[("true", true), ("false", false)])
}

/// Accepts any text that is not empty.
pub fn parse_text(text: &str) -> Result<String, &'static str> {
    if text.is_empty() {
        Err("the value is empty; give a value, or omit the parameter")
    } else {
        Ok(text.into())
    }
}
