//! Splits input into lines, each of which becomes one message.

use std::io::{self, BufRead, BufReader, Read};
use xmitq_core::message::MAX_BODY;
use xmitq_core::message::text::size;

const BOM: &[u8] = "\u{feff}".as_bytes();
/// The byte-order marks of UTF-16 and UTF-32.
const WIDE_BOMS: [&[u8]; 3] = [b"\xff\xfe", b"\xfe\xff", b"\0\0\xfe\xff"];
/// The bytes that a byte-order mark and a line end may add to a body.
const MAX_OVERHEAD: usize = 5;

pub struct Lines<R> {
    input: BufReader<R>,
    line: Vec<u8>,
    number: u64,
    max_len: usize,
}

#[derive(Debug, thiserror::Error)]
pub enum BadLine {
    #[error("cannot read the input: {0}")]
    Io(#[from] io::Error),
    #[error("line {0} is longer than {max}, the maximum size of a message", max = size(*.1))]
    TooLong(u64, usize),
    #[error("the input is UTF-16 or UTF-32, which xmitq cannot split into lines; save it as UTF-8")]
    Wide,
    #[error("the input's lines end in CR with no LF; use LF or CRLF line endings")]
    CarriageReturns,
}

impl<R: Read> Lines<R> {
    pub fn new(input: R) -> Self {
        Self::with_limit(input, MAX_BODY)
    }

    pub fn with_limit(input: R, max_len: usize) -> Self {
        Self {
            input: BufReader::with_capacity(1 << 20, input),
            line: Vec::new(),
            number: 0,
            max_len,
        }
    }

    /// Returns whether reading the next line may have to wait for more input.
    pub fn may_block(&self) -> bool {
        !self.input.buffer().contains(&b'\n')
    }

    /// Returns the next line, without its line end or a byte-order mark.
    pub fn next(&mut self) -> Result<Option<&[u8]>, BadLine> {
        self.line.clear();
        self.number += 1;
        let mut limited = (&mut self.input).take((self.max_len + MAX_OVERHEAD + 1) as u64);
        if limited.read_until(b'\n', &mut self.line)? == 0 {
            return Ok(None);
        }
        let mut line = &self.line[..];
        if self.number == 1 {
            if WIDE_BOMS.iter().any(|mark| line.starts_with(mark)) {
                return Err(BadLine::Wide);
            }
            line = line.strip_prefix(BOM).unwrap_or(line);
        }
        let without_newline = line.strip_suffix(b"\n");
        line = without_newline.unwrap_or(line);
        line = line.strip_suffix(b"\r").unwrap_or(line);
        if line.len() > self.max_len {
            return Err(BadLine::TooLong(self.number, self.max_len));
        }
        // If the whole input is one line with a CR in it, its lines end in CR only.
        if self.number == 1 && without_newline.is_none() && line.contains(&b'\r') {
            return Err(BadLine::CarriageReturns);
        }
        Ok(Some(line))
    }
}
