//! An HTTP client that sends exactly what it is given.

use crate::support::*;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value as Json;
use std::io::{Read, Write};
use std::net::TcpStream;

#[derive(Clone)]
pub struct Http {
    port: u16,
    host: String,
    headers: String,
}

pub struct Response {
    pub status: u16,
    /// The status line and the headers, in lower case.
    pub head: String,
    pub text: String,
}

impl Http {
    pub fn new(port: u16) -> Self {
        Self { port, host: format!("127.0.0.1:{port}"), headers: String::new() }
    }

    pub fn host(&self) -> &str {
        &self.host
    }

    pub fn with_host(&self, host: &str) -> Self {
        Self { host: host.into(), ..self.clone() }
    }

    pub fn with_header(&self, header: &str) -> Self {
        Self { headers: format!("{}{header}\r\n", self.headers), ..self.clone() }
    }

    pub fn with_password(&self, user: &str, password: &str) -> Self {
        let pair = BASE64_STANDARD.encode(format!("{user}:{password}"));
        self.with_header(&format!("Authorization: Basic {pair}"))
    }

    pub fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        stream.set_read_timeout(Some(TIMEOUT)).unwrap();
        stream
    }

    /// Sends the head of a request whose body will have `len` bytes.
    pub fn send_head(&self, line: &str, len: usize) -> TcpStream {
        let mut stream = self.connect();
        let Self { host, headers, .. } = self;
        let head =
            format!("Host: {host}\r\nConnection: close\r\nContent-Length: {len}\r\n{headers}");
        stream.write_all(format!("{line} HTTP/1.1\r\n{head}\r\n").as_bytes()).unwrap();
        stream
    }

    pub fn get(&self, path: &str) -> Response {
        Response::read_from(self.send_head(&format!("GET {path}"), 0))
    }

    pub fn post(&self, path: &str) -> Response {
        self.post_body(path, "")
    }

    pub fn post_body(&self, path: &str, body: impl AsRef<[u8]>) -> Response {
        let mut stream = self.send_head(&format!("POST {path}"), body.as_ref().len());
        stream.write_all(body.as_ref()).unwrap();
        Response::read_from(stream)
    }

    /// Returns the value of the one series whose line begins with `start`.
    #[track_caller]
    pub fn metric(&self, start: &str) -> f64 {
        let text = self.get("/metrics").text;
        let lines: Vec<_> = text.lines().filter(|line| line.starts_with(start)).collect();
        assert_eq!(lines.len(), 1, "{start} in:\n{text}");
        lines[0].rsplit(' ').next().unwrap().parse().unwrap()
    }
}

impl Response {
    pub fn read_from(mut stream: TcpStream) -> Self {
        let mut all = String::new();
        stream.read_to_string(&mut all).unwrap();
        let (head, text) = all.split_once("\r\n\r\n").expect("a response");
        Self { status: head[9..12].parse().unwrap(), head: head.to_lowercase(), text: text.into() }
    }

    /// Asserts the status, and returns the body as JSON, or null if there is no body.
    #[track_caller]
    pub fn assert_status(self, status: u16) -> Json {
        assert_eq!(self.status, status, "{}", self.text);
        if self.text.is_empty() { Json::Null } else { serde_json::from_str(&self.text).unwrap() }
    }

    #[track_caller]
    pub fn messages(self) -> Vec<Json> {
        self.assert_status(200)["messages"].as_array().unwrap().clone()
    }

    /// Asserts the status and the reason of an error, and that its detail contains `words`.
    #[track_caller]
    pub fn assert_refused(self, status: u16, reason: &str, words: &str) {
        assert_has(&self.head, &["content-type: application/json"]);
        let problem = self.assert_status(status);
        assert_eq!(problem["reason"], reason, "{problem}");
        assert_has(problem["detail"].as_str().unwrap(), &[words]);
    }
}
