//! The parameters of a request. One that no handler asks for is an error, so that a slip in
//! `dry_run` or `selector` does not widen what is done.

use super::problem::{Answered, Problem};
use axum::extract::{FromRequestParts, Query, RawPathParams};
use axum::http::header::{CONTENT_LENGTH, TRANSFER_ENCODING};
use axum::http::request::Parts;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::time::Duration;
use xmitq_core::message::text::duration;

pub struct Params {
    path: RawPathParams,
    query: Vec<(String, String)>,
    known: Vec<&'static str>,
    has_body: bool,
}

impl Params {
    pub async fn of(parts: &mut Parts) -> Answered<Self> {
        let path = RawPathParams::from_request_parts(parts, &()).await;
        let path = path.map_err(|_| Problem::bad("the path is not UTF-8; a % is written %25"))?;
        let Query(query) =
            Query::try_from_uri(&parts.uri).map_err(|it| Problem::bad(it.body_text()))?;
        let has_body = parts.headers.contains_key(TRANSFER_ENCODING)
            || parts.headers.get(CONTENT_LENGTH).is_some_and(|length| length != "0");
        Ok(Self { path, query, known: Vec::new(), has_body })
    }

    pub fn in_path<T, E: Display>(
        &self,
        name: &str,
        read: impl Fn(&str) -> Result<T, E>,
    ) -> Answered<T> {
        let text = self.path.iter().find(|(key, _)| *key == name).ok_or_else(Problem::no_route)?.1;
        read(text)
            .map_err(|why| Problem::bad(format!("the {name} in the path is not valid: {why}")))
    }

    /// The part of the path that says what is to be done.
    pub fn action<T: Copy>(&self, actions: &[(&str, T)]) -> Answered<T> {
        self.in_path("action", |text| word(text, actions)).map_err(|_| Problem::no_route())
    }

    pub fn all<T, E: Display>(
        &mut self,
        name: &'static str,
        read: impl Fn(&str) -> Result<T, E>,
    ) -> Answered<Vec<T>> {
        self.known.push(name);
        let wrong = |why| Problem::bad(format!("the parameter {name} is not valid: {why}"));
        let given = self.query.extract_if(.., |(key, _)| key == name);
        given.map(|(_, text)| read(&text).map_err(wrong)).collect()
    }

    pub fn one<T, E: Display>(
        &mut self,
        name: &'static str,
        read: impl Fn(&str) -> Result<T, E>,
    ) -> Answered<Option<T>> {
        match self.all(name, read)? {
            all if all.len() > 1 => {
                Err(Problem::bad(format!("the parameter {name} is given twice")))
            }
            mut all => Ok(all.pop()),
        }
    }

    pub fn flag(&mut self, name: &'static str) -> Answered<bool> {
        Ok(self.one(name, boolean)?.unwrap_or(false))
    }

    pub fn number(
        &mut self,
        name: &'static str,
        range: RangeInclusive<usize>,
    ) -> Answered<Option<usize>> {
        let wrong = || format!("write a whole number from {} to {}", range.start(), range.end());
        self.one(name, |text| text.parse().ok().filter(|n| range.contains(n)).ok_or_else(wrong))
    }

    pub fn duration(
        &mut self,
        name: &'static str,
        range: RangeInclusive<Duration>,
    ) -> Answered<Option<Duration>> {
        let (least, most) = (duration(*range.start()), duration(*range.end()));
        let wrong = || format!("write a duration from {least} to {most}, such as 30s");
        let read =
            |text: &str| humantime::parse_duration(text).ok().filter(|it| range.contains(it));
        self.one(name, |text| read(text).ok_or_else(wrong))
    }

    /// For a request whose body is a message.
    pub fn finish_with_body(&self) -> Answered<()> {
        let Some((name, _)) = self.query.first() else { return Ok(()) };
        let known = if self.known.is_empty() { "none".into() } else { self.known.join(", ") };
        Err(Problem::bad(format!("this request has no parameter {name:.100}; it takes {known}")))
    }

    pub fn finish(&self) -> Answered<()> {
        if self.has_body {
            return Err(Problem::bad("this request takes no body; its parameters go in the URL"));
        }
        self.finish_with_body()
    }
}

pub fn word<T: Copy>(text: &str, words: &[(&str, T)]) -> Result<T, String> {
    let found = words.iter().find(|(word, _)| word.eq_ignore_ascii_case(text));
    let all = || words.iter().map(|(word, _)| *word).collect::<Vec<_>>().join(" or ");
    found.map(|(_, value)| *value).ok_or_else(|| format!("write {}", all()))
}

pub fn boolean(text: &str) -> Result<bool, String> {
    word(text, &[("true", true), ("false", false)])
}

pub fn text(text: &str) -> Result<String, &'static str> {
    if text.is_empty() {
        Err("it is empty; leave it out, or give it a value")
    } else {
        Ok(text.into())
    }
}
