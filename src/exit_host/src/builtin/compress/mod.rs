//! `compress`: each segment, or each message's body, by itself.

mod codec;

use super::*;
use codec::{Algorithm, Codec};
use xmitq_core::message::BodyKind;
use xmitq_core::message::fields::WriteFields;
use xmitq_core::message::text::size;

pub const EXIT: Builtin = Builtin {
    name: "compress",
    hooks: &[Hook::Send, Hook::Receive, Hook::Message],
    settings: &["algorithm", "level"],
    read,
};

/// In place of an algorithm's number: the data is as it was.
const STORED: u8 = 0;
/// About what the mark adds to a message.
const MARK: usize = 40;

fn read(options: &mut Options) -> Configured {
    options.must_precede(&["encrypt"], "what is encrypted does not compress")?;
    for key in EXIT.settings.iter().filter(|_| !options.is_for_leaving()) {
        options.refuse(key, "on what arrives, which is read however it was compressed")?;
    }
    let algorithms =
        [("deflate", Algorithm::Deflate), ("lz4", Algorithm::Lz4), ("zstd", Algorithm::Zstd)];
    let algorithm = options.keyword("algorithm", &algorithms)?;
    if matches!(algorithm, Algorithm::Lz4) {
        options.refuse("level", "with lz4")?;
    }
    let mut level = |max| {
        options.one("level", (&format!("a number from 1 to {max}"), "6"), |text| {
            text.parse().ok().filter(|level| (1..=max).contains(level))
        })
    };
    // Higher levels take several times as long for a few per cent.
    let level = match algorithm {
        Algorithm::Deflate => level(9)?.unwrap_or(2),
        Algorithm::Zstd => level(19)?.unwrap_or(1),
        Algorithm::Lz4 => 0,
    };
    if !options.is_for_messages() {
        return maker(move |_| Segments { codec: Codec::new(algorithm, level), size: 0 });
    }
    maker(move |site| {
        let (mut codec, site) = (Codec::new(algorithm, level), site.clone());
        Rewriter(move |Message { content, .. }: &mut Message| {
            if site.sends {
                shrink(&mut codec, content)
            } else {
                expand(&mut codec, content, &site)
            }
        })
    })
}

struct Segments {
    codec: Codec,
    size: usize,
}

impl Segments {
    fn shrink(&mut self, segment: &[u8]) -> Bytes {
        match self.codec.compress(segment) {
            Some(packed) => [&[self.codec.algorithm as u8], &packed[..]].concat().into(),
            None => [&[STORED], segment].concat().into(),
        }
    }

    fn expand(&mut self, segment: &Bytes) -> Option<Bytes> {
        match segment.split_first()? {
            (&STORED, _) => Some(segment.slice(1..)),
            (&number, packed) => self.codec.decompress(number, packed, self.size).map(Bytes::from),
        }
    }
}

impl Exit for Segments {
    fn init(&mut self) -> Answered<usize> {
        Ok(1)
    }

    fn connected(&mut self, partner: &Partner) -> Answered<()> {
        self.size = partner.segment_size;
        Ok(())
    }

    fn segments(&mut self, hook: Hook, batch: Vec<Bytes>) -> Answers<Bytes> {
        let damaged = || Halt::Close("a segment is damaged, too long, or not from compress".into());
        each(batch, |segment| {
            let output = if hook == Hook::Send {
                self.shrink(&segment)
            } else {
                self.expand(&segment).ok_or_else(damaged)?
            };
            Ok(Verdict::Replace(output).into())
        })
    }
}

fn shrink(codec: &mut Codec, content: &Content) -> Rewritten {
    let (mut headers, body) = (content.headers(), content.body());
    let packed = codec.compress(body).filter(|packed| packed.len() + MARK < body.len());
    let (number, packed) = match &packed {
        Some(packed) => (codec.algorithm as u8, &packed[..]),
        // The far end would take the mark that is there for this exit's.
        None if headers.property(mark::COMPRESSED).is_some() => (STORED, body),
        None => return Ok(None),
    };
    let kind = std::mem::replace(&mut headers.body_kind, BodyKind::BYTES);
    mark::push(&mut headers, mark::COMPRESSED, |mark| {
        mark.number(1, number);
        mark.number(2, body.len() as u64);
        mark.number(3, kind.0);
    });
    rewritten(&headers, packed)
}

fn expand(codec: &mut Codec, content: &Content, site: &ExitContext) -> Rewritten {
    let (mut headers, packed) = (content.headers(), content.body());
    let mark = mark::pop(&mut headers, mark::COMPRESSED, |mark| {
        Ok((mark.number::<u8>(1)?, mark.number::<usize>(2)?, BodyKind(mark.number(3)?)))
    });
    let Some((number, len, kind)) = mark? else { return Ok(None) };
    if len > site.max_message_size {
        return Err(Objection::Reject(Reason::TooBig.because(format!(
            "the body would inflate to {len} bytes, and the channel's `max_message_size` is {}",
            size(site.max_message_size)
        ))));
    }
    let body = if number == STORED {
        Some(packed.to_vec())
    } else {
        codec.decompress(number, packed, len)
    };
    let body = body
        .filter(|body| body.len() == len)
        .ok_or_else(|| reject("its compressed body is damaged"))?;
    headers.body_kind = kind;
    rewritten(&headers, &body)
}
