//! The three algorithms behind one face. None keeps anything from one call to the next.

use flate2::{Compression, FlushCompress, FlushDecompress, Status};

/// The numbers are those on the wire.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Algorithm {
    Deflate = 1,
    Lz4 = 2,
    Zstd = 3,
}

/// Each context is made when it is first needed, since most ends use one of the four.
pub struct Codec {
    pub algorithm: Algorithm,
    level: u8,
    deflater: Option<flate2::Compress>,
    inflater: Option<flate2::Decompress>,
    packer: Option<zstd::bulk::Compressor<'static>>,
    unpacker: Option<zstd::bulk::Decompressor<'static>>,
}

impl Codec {
    pub fn new(algorithm: Algorithm, level: u8) -> Self {
        Self { algorithm, level, deflater: None, inflater: None, packer: None, unpacker: None }
    }

    /// None unless the result is shorter than the data.
    pub fn compress(&mut self, data: &[u8]) -> Option<Vec<u8>> {
        let packed = match self.algorithm {
            Algorithm::Deflate => {
                let level = Compression::new(self.level.into());
                let deflater =
                    self.deflater.get_or_insert_with(|| flate2::Compress::new(level, false));
                // With no spare capacity, it gives up as soon as it would not gain.
                let mut out = Vec::with_capacity(data.len());
                deflater.reset();
                let status = deflater.compress_vec(data, &mut out, FlushCompress::Finish).ok()?;
                (status == Status::StreamEnd).then_some(out)?
            }
            Algorithm::Lz4 => lz4_flex::block::compress(data),
            Algorithm::Zstd => {
                if self.packer.is_none() {
                    self.packer = zstd::bulk::Compressor::new(self.level.into()).ok();
                }
                self.packer.as_mut()?.compress(data).ok()?
            }
        };
        (packed.len() < data.len()).then_some(packed)
    }

    /// Takes any algorithm, by its number. None if the data is damaged, or would be over `max`
    /// bytes, more than which are never taken.
    pub fn decompress(&mut self, number: u8, data: &[u8], max: usize) -> Option<Vec<u8>> {
        let known = [Algorithm::Deflate, Algorithm::Lz4, Algorithm::Zstd];
        let mut out = vec![0; max];
        let len = match known.into_iter().find(|&known| known as u8 == number)? {
            Algorithm::Deflate => {
                let inflater = self.inflater.get_or_insert_with(|| flate2::Decompress::new(false));
                inflater.reset(false);
                let status = inflater.decompress(data, &mut out, FlushDecompress::Finish).ok()?;
                (status == Status::StreamEnd).then_some(inflater.total_out() as usize)?
            }
            Algorithm::Lz4 => lz4_flex::block::decompress_into(data, &mut out).ok()?,
            Algorithm::Zstd => {
                let unpacker = self.unpacker.get_or_insert_default();
                unpacker.decompress_to_buffer(data, &mut out[..]).ok()?
            }
        };
        out.truncate(len);
        Some(out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    const ALL: [Algorithm; 3] = [Algorithm::Deflate, Algorithm::Lz4, Algorithm::Zstd];

    proptest! {
        #![proptest_config(xmitq_testing::seeded(200))]

        #[test]
        fn anything_that_shrinks_comes_back(
            unit in prop::collection::vec(any::<u8>(), 0..3000),
            repeats in 1..4usize,
        ) {
            let data = unit.repeat(repeats);
            for algorithm in ALL {
                let mut codec = Codec::new(algorithm, 2);
                for _ in 0..2 {
                    let packed = codec.compress(&data);
                    prop_assert!(packed.is_some() || repeats == 1 || unit.len() < 200);
                    let Some(packed) = packed else { continue };
                    prop_assert!(packed.len() < data.len());
                    let back = codec.decompress(algorithm as u8, &packed, data.len());
                    prop_assert_eq!(back.as_ref(), Some(&data));
                }
            }
        }

        #[test]
        fn any_bytes_stay_within_the_cap(number in 0..5u8, data in prop::collection::vec(any::<u8>(), 0..200)) {
            let out = Codec::new(Algorithm::Lz4, 0).decompress(number, &data, 100);
            prop_assert!(out.is_none_or(|out| out.len() <= 100));
        }
    }

    #[test]
    fn inflation_stops_at_the_cap() {
        for algorithm in ALL {
            let mut codec = Codec::new(algorithm, 2);
            let packed = codec.compress(&[7; 100_000]).unwrap();
            let mut back = |packed, max| codec.decompress(algorithm as u8, packed, max);
            assert!(packed.len() < 2000);
            assert_eq!(back(&packed, 99_999), None);
            assert_eq!(back(&packed[..packed.len() - 1], 100_000), None);
            assert_eq!(back(&packed, 100_000), Some(vec![7; 100_000]));
        }
    }
}
