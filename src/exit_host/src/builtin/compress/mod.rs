//! The exit `compress`, which compresses each segment, or the body of each message, by itself.

mod codec;

use super::declaration::{BuiltIn, factory};
use super::mark;
use super::options::{Configured, Options};
use super::rewrite::{RewriteError, Rewriter, Rewritten, reject, rewritten};
use bytes::Bytes;
use codec::{Algorithm, Codec};
use xmitq_core::exit_call::Partner;
use xmitq_core::message::fields::WriteFields;
use xmitq_core::message::text::size;
use xmitq_core::message::{BodyKind, Content, Message, Reason};
use xmitq_exit_base::{
    BatchAnswers, Capability, Exit, ExitFactory, ExitResult, Halt, Hook, Verdict, answer_each,
};

pub const EXIT: BuiltIn = BuiltIn {
    name: "compress",
    hooks: &[Hook::Send, Hook::Receive, Hook::Message],
    settings: &["algorithm", "level"],
    capabilities: &[Capability::Compresses],
    configure,
};

/// This stands in place of an algorithm's number when the data is not compressed.
const STORED: u8 = 0;
/// The mark adds about this many bytes to a message, so a smaller gain is not worth having.
const MARK_SIZE: usize = 40;

fn configure(options: &mut Options) -> Configured<ExitFactory> {
    options.must_precede(&[Capability::Encrypts], "encrypted data cannot be compressed")?;
    if !options.is_for_outgoing() {
        for key in EXIT.settings {
            options.refuse_if_given(
                key,
                "on incoming data, because the exit detects how that data was compressed",
            )?;
        }
    }
    let algorithms =
        [("deflate", Algorithm::Deflate), ("lz4", Algorithm::Lz4), ("zstd", Algorithm::Zstd)];
    let algorithm = options.keyword("algorithm", &algorithms)?;
    // The defaults are low, because higher levels take several times as long for a few per cent.
    let level = match algorithm {
        Algorithm::Deflate => read_level(options, 9)?.unwrap_or(2),
        Algorithm::Zstd => read_level(options, 19)?.unwrap_or(1),
        Algorithm::Lz4 => {
            options.refuse_if_given("level", "with lz4")?;
            0
        }
    };
    if !options.is_for_messages() {
        return Ok(factory(move |_| SegmentCompressor {
            codec: Codec::new(algorithm, level),
            segment_size: 0,
        }));
    }
    Ok(factory(move |context| {
        let mut codec = Codec::new(algorithm, level);
        let context = context.clone();
        Rewriter(move |message: &mut Message| {
            if context.sends {
                compress_body(&mut codec, &message.content)
            } else {
                decompress_body(&mut codec, &message.content, context.max_message_size)
            }
        })
    }))
}

fn read_level(options: &mut Options, max: u8) -> Configured<Option<u8>> {
    options.parse_one("level", &format!("a number from 1 to {max}"), "6", |text| {
        text.parse().ok().filter(|level| (1..=max).contains(level))
    })
}

/// The instance for segments. Each segment that it sends begins with one byte: the algorithm's
/// number, or [`STORED`].
struct SegmentCompressor {
    codec: Codec,
    segment_size: usize,
}

impl SegmentCompressor {
    fn compress(&mut self, segment: &[u8]) -> Bytes {
        match self.codec.compress(segment) {
            Some(compressed) => [&[self.codec.algorithm as u8], &compressed[..]].concat().into(),
            None => [&[STORED], segment].concat().into(),
        }
    }

    fn decompress(&mut self, segment: &Bytes) -> Option<Bytes> {
        let (&algorithm, data) = segment.split_first()?;
        if algorithm == STORED {
            return Some(segment.slice(1..));
        }
        self.codec.decompress(algorithm, data, self.segment_size).map(Bytes::from)
    }
}

impl Exit for SegmentCompressor {
    fn init(&mut self) -> ExitResult<usize> {
        Ok(1)
    }

    fn connected(&mut self, partner: &Partner) -> ExitResult<()> {
        self.segment_size = partner.segment_size;
        Ok(())
    }

    fn segments(&mut self, hook: Hook, batch: Vec<Bytes>) -> BatchAnswers<Bytes> {
        let damaged = || {
            Halt::Close(
                "cannot decompress a received segment: the segment is damaged, is too long, or was \
                 not produced by the `compress` exit"
                    .into(),
            )
        };
        answer_each(batch, |segment| {
            let output = if hook == Hook::Send {
                self.compress(&segment)
            } else {
                self.decompress(&segment).ok_or_else(damaged)?
            };
            Ok(Verdict::Replace(output).into())
        })
    }
}

fn compress_body(codec: &mut Codec, content: &Content) -> Rewritten {
    let mut headers = content.headers();
    let body = content.body();
    let compressed = codec.compress(body).filter(|data| data.len() + MARK_SIZE < body.len());
    let (algorithm, data) = match &compressed {
        Some(data) => (codec.algorithm as u8, &data[..]),
        // The message was already compressed earlier. Without a new mark, the other end would
        // mistake the existing mark for this exit's, and undo the earlier compression.
        None if headers.property(mark::COMPRESSED).is_some() => (STORED, body),
        None => return Ok(None),
    };
    let body_kind = std::mem::replace(&mut headers.body_kind, BodyKind::BYTES);
    mark::push(&mut headers, mark::COMPRESSED, |mark| {
        mark.number(1, algorithm);
        mark.number(2, body.len() as u64);
        mark.number(3, body_kind.0);
    });
    rewritten(&headers, data)
}

fn decompress_body(codec: &mut Codec, content: &Content, max_len: usize) -> Rewritten {
    let mut headers = content.headers();
    let mark = mark::pop(&mut headers, mark::COMPRESSED, |mark| {
        Ok((mark.number::<u8>(1)?, mark.number::<usize>(2)?, BodyKind(mark.number(3)?)))
    })?;
    let Some((algorithm, len, body_kind)) = mark else { return Ok(None) };
    if len > max_len {
        return Err(RewriteError::Reject(Reason::TooBig.because(format!(
            "the decompressed body would be {len} bytes, but the channel's `max_message_size` is \
             {}",
            size(max_len)
        ))));
    }
    let body = if algorithm == STORED {
        Some(content.body().to_vec())
    } else {
        codec.decompress(algorithm, content.body(), len)
    };
    let Some(body) = body.filter(|body| body.len() == len) else {
        return Err(reject("the message's compressed body is damaged"));
    };
    headers.body_kind = body_kind;
    rewritten(&headers, &body)
}
