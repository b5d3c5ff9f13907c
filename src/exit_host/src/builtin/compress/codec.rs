//! One interface to the three algorithms. No call depends on the data of an earlier call.

use flate2::{Compression, FlushCompress, FlushDecompress, Status};

/// The numbers are sent to the other end, so they never change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Algorithm {
    Deflate = 1,
    Lz4 = 2,
    Zstd = 3,
}

const ALGORITHMS: [Algorithm; 3] = [Algorithm::Deflate, Algorithm::Lz4, Algorithm::Zstd];

/// Each of the four contexts is created when it is first needed, since most ends use only one.
pub struct Codec {
    pub algorithm: Algorithm,
    level: u8,
    deflater: Option<flate2::Compress>,
    inflater: Option<flate2::Decompress>,
    zstd_compressor: Option<zstd::bulk::Compressor<'static>>,
    zstd_decompressor: Option<zstd::bulk::Decompressor<'static>>,
}

impl Codec {
    pub fn new(algorithm: Algorithm, level: u8) -> Self {
        Self {
            algorithm,
            level,
            deflater: None,
            inflater: None,
            zstd_compressor: None,
            zstd_decompressor: None,
        }
    }

    /// Returns `None` unless the result is shorter than the data.
    pub fn compress(&mut self, data: &[u8]) -> Option<Vec<u8>> {
        let compressed = match self.algorithm {
            Algorithm::Deflate => {
                let level = Compression::new(self.level.into());
                let deflater =
                    self.deflater.get_or_insert_with(|| flate2::Compress::new(level, false));
                // With no spare capacity, the deflater gives up as soon as it cannot gain.
                let mut out = Vec::with_capacity(data.len());
                deflater.reset();
                let status = deflater.compress_vec(data, &mut out, FlushCompress::Finish).ok()?;
                (status == Status::StreamEnd).then_some(out)?
            }
            Algorithm::Lz4 => lz4_flex::block::compress(data),
            Algorithm::Zstd => {
                if self.zstd_compressor.is_none() {
                    self.zstd_compressor = zstd::bulk::Compressor::new(self.level.into()).ok();
                }
                self.zstd_compressor.as_mut()?.compress(data).ok()?
            }
        };
        (compressed.len() < data.len()).then_some(compressed)
    }

    /// Decompresses with the algorithm that has `number`. Returns `None` if the data is damaged or
    /// would be over `max` bytes. It never allocates more than `max` bytes for the result.
    pub fn decompress(&mut self, number: u8, data: &[u8], max: usize) -> Option<Vec<u8>> {
        let algorithm = ALGORITHMS.into_iter().find(|&algorithm| algorithm as u8 == number)?;
        let mut out = vec![0; max];
        let len = match algorithm {
            Algorithm::Deflate => {
                let inflater = self.inflater.get_or_insert_with(|| flate2::Decompress::new(false));
                inflater.reset(false);
                let status = inflater.decompress(data, &mut out, FlushDecompress::Finish).ok()?;
                (status == Status::StreamEnd).then_some(inflater.total_out() as usize)?
            }
            Algorithm::Lz4 => lz4_flex::block::decompress_into(data, &mut out).ok()?,
            Algorithm::Zstd => {
                let zstd_decompressor = self.zstd_decompressor.get_or_insert_default();
                zstd_decompressor.decompress_to_buffer(data, &mut out[..]).ok()?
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

    proptest! {
        #![proptest_config(xmitq_testing::seeded(200))]

        #[test]
        fn anything_that_shrinks_comes_back(
            unit in prop::collection::vec(any::<u8>(), 0..3000),
            repeats in 1..4usize,
        ) {
            let data = unit.repeat(repeats);
            for algorithm in ALGORITHMS {
                let mut codec = Codec::new(algorithm, 2);
                for _ in 0..2 {
                    let compressed = codec.compress(&data);
                    prop_assert!(compressed.is_some() || repeats == 1 || unit.len() < 200);
                    let Some(compressed) = compressed else { continue };
                    prop_assert!(compressed.len() < data.len());
                    let restored = codec.decompress(algorithm as u8, &compressed, data.len());
                    prop_assert_eq!(restored.as_ref(), Some(&data));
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
        for algorithm in ALGORITHMS {
            let mut codec = Codec::new(algorithm, 2);
            let compressed = codec.compress(&[7; 100_000]).unwrap();
            let mut decompress =
                |compressed, max| codec.decompress(algorithm as u8, compressed, max);
            assert!(compressed.len() < 2000);
            assert_eq!(decompress(&compressed, 99_999), None);
            assert_eq!(decompress(&compressed[..compressed.len() - 1], 100_000), None);
            assert_eq!(decompress(&compressed, 100_000), Some(vec![7; 100_000]));
        }
    }
}
