//! Reading input as one message for each line.

use std::io::{self, BufRead, BufReader, Read};
use xmitq_core::message::MAX_BODY;
use xmitq_core::message::text::size;

const BOM: &[u8] = "\u{feff}".as_bytes();
/// A byte-order mark and a line end.
const SLACK: usize = 5;

pub struct Lines<R> {
    input: BufReader<R>,
    line: Vec<u8>,
    number: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum BadLine {
    #[error("cannot read the input: {0}")]
    Io(#[from] io::Error),
    #[error("line {0} is over {max}, which no message can be", max = size(MAX_BODY))]
    TooLong(u64),
    #[error(
        "the input is UTF-16 or UTF-32, whose lines cannot be told apart here; save it as UTF-8"
    )]
    Wide,
    #[error(
        "the input's lines end in CR alone; end them with LF or CRLF, or put it without --lines"
    )]
    CarriageReturns,
}

impl<R: Read> Lines<R> {
    pub fn new(input: R) -> Self {
        Self { input: BufReader::with_capacity(1 << 20, input), line: Vec::new(), number: 0 }
    }

    /// Whether the next line might be some time coming.
    pub fn may_block(&self) -> bool {
        !self.input.buffer().contains(&b'\n')
    }

    /// Without its line end, and without the mark that some editors put first.
    pub fn next(&mut self) -> Result<Option<&[u8]>, BadLine> {
        self.line.clear();
        self.number += 1;
        if (&mut self.input)
            .take((MAX_BODY + SLACK + 1) as u64)
            .read_until(b'\n', &mut self.line)?
            == 0
        {
            return Ok(None);
        }
        let mut line = &self.line[..];
        if self.number == 1 {
            if [&b"\xff\xfe"[..], b"\xfe\xff", b"\0\0\xfe\xff"]
                .iter()
                .any(|mark| line.starts_with(mark))
            {
                return Err(BadLine::Wide);
            }
            line = line.strip_prefix(BOM).unwrap_or(line);
        }
        let ended = line.strip_suffix(b"\n");
        line = ended.unwrap_or(line);
        line = line.strip_suffix(b"\r").unwrap_or(line);
        match line {
            _ if line.len() > MAX_BODY => Err(BadLine::TooLong(self.number)),
            // All of the input is one line: a file whose lines end in CR alone.
            _ if self.number == 1 && ended.is_none() && line.contains(&b'\r') => {
                Err(BadLine::CarriageReturns)
            }
            _ => Ok(Some(line)),
        }
    }
}
