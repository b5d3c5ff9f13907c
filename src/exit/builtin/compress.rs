//! `compress`: deflates each segment by itself.
//!
//! The output is a method byte and then the data. A segment that deflate cannot
//! shorten goes as it is, so none grows by more than that byte.

use crate::exit::*;
use flate2::{Compression, FlushCompress, FlushDecompress, Status};

const STORED: u8 = 0;
const DEFLATE: u8 = 1;

/// Higher levels take several times as long for a few per cent.
const DEFAULT_LEVEL: u32 = 2;

pub struct Compress;

impl Module for Compress {
    fn describe(&self) -> String {
        "built in".into()
    }

    fn offers(&self, hook: Hook) -> bool {
        matches!(hook, Hook::Send | Hook::Receive)
    }

    fn settings(&self) -> Vec<String> {
        vec!["level".into()]
    }

    fn instance(&self, setup: &Setup, _: &Arc<Site>) -> Box<dyn Exit> {
        let level = match setup.settings.get("level") {
            [] => Some(DEFAULT_LEVEL),
            [level] => level.parse().ok().filter(|level| (1..=9).contains(level)),
            _ => None,
        };
        Box::new(Codec::new(level))
    }
}

struct Codec {
    /// None if the level is not valid.
    deflater: Option<flate2::Compress>,
    inflater: flate2::Decompress,
    segment_size: usize,
}

impl Codec {
    fn new(level: Option<u32>) -> Self {
        let deflater = level.map(|level| flate2::Compress::new(Compression::new(level), false));
        Self { deflater, inflater: flate2::Decompress::new(false), segment_size: 0 }
    }

    fn deflate(&mut self, segment: &[u8]) -> Bytes {
        // With no spare capacity, deflate gives up as soon as it would not gain.
        let mut out = Vec::with_capacity(1 + segment.len());
        out.push(DEFLATE);
        let status = self.deflater.as_mut().and_then(|deflater| {
            deflater.reset();
            deflater.compress_vec(segment, &mut out, FlushCompress::Finish).ok()
        });
        if status != Some(Status::StreamEnd) {
            out.clear();
            out.push(STORED);
            out.extend_from_slice(segment);
        }
        out.into()
    }

    fn inflate(&mut self, segment: Bytes) -> Option<Bytes> {
        match *segment.first()? {
            STORED => Some(segment.slice(1..)),
            DEFLATE => {
                let mut out = Vec::with_capacity(self.segment_size);
                self.inflater.reset(false);
                let status = self
                    .inflater
                    .decompress_vec(&segment[1..], &mut out, FlushDecompress::Finish)
                    .ok()?;

                (status == Status::StreamEnd).then(|| out.into())
            }
            _ => None,
        }
    }
}

impl Exit for Codec {
    fn init(&mut self) -> Answered<usize> {
        match self.deflater {
            Some(_) => Ok(1),
            None => Err(Halt::Close("`level` must be a number from 1 to 9".into())),
        }
    }

    fn connected(&mut self, partner: &Partner) -> Answered<()> {
        self.segment_size = partner.segment_size;
        Ok(())
    }

    fn segments(&mut self, hook: Hook, batch: Vec<Bytes>) -> Answers<Bytes> {
        let damaged = || Halt::Close("a segment is damaged, too long, or not from compress".into());
        each(batch, |segment| {
            let output = if hook == Hook::Send {
                self.deflate(&segment)
            } else {
                self.inflate(segment).ok_or_else(damaged)?
            };
            Ok(Verdict::Replace(output).into())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn codec(segment_size: usize) -> Codec {
        Codec { segment_size, ..Codec::new(Some(DEFAULT_LEVEL)) }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(200))]

        #[test]
        fn any_segment_comes_back_and_grows_by_one_byte_at_most(
            unit in prop::collection::vec(any::<u8>(), 0..3000),
            repeats in 1..4usize,
        ) {
            let segment = unit.repeat(repeats);
            let mut codec = codec(segment.len());
            for _ in 0..2 {
                let packed = codec.deflate(&segment);
                prop_assert!(packed.len() <= segment.len() + 1);
                prop_assert_eq!(codec.inflate(packed), Some(segment.clone().into()));
            }
        }
    }

    #[test]
    fn inflation_stops_at_the_segment_size() {
        let packed = codec(0).deflate(&[7; 100_000]);
        assert!(packed.len() < 2000);
        assert_eq!(codec(99_999).inflate(packed.clone()), None);
        assert_eq!(codec(100_000).inflate(packed.slice(..packed.len() - 1)), None);
        assert_eq!(codec(100_000).inflate(packed).map(|segment| segment.len()), Some(100_000));
    }
}
