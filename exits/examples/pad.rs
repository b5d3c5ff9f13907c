//! A segment exit that pads each segment, so that its length reveals less about compressed data.
//!
//!     send_receive_exits = ["compress", "pad"]

use xmitq_exit::{Context, Exit, Result, SegmentExit};

const BLOCK: usize = 512;
/// This byte separates the segment from the zeros that follow it.
const MARK: u8 = 0x80;

struct Pad;

impl Exit for Pad {
    fn init(_: &Context) -> Result<Self> {
        Ok(Self)
    }
}

impl SegmentExit for Pad {
    fn growth(&self) -> usize {
        BLOCK
    }

    fn send(&mut self, _: &Context, segment: &[u8]) -> Result<Option<Vec<u8>>> {
        let mut padded = [segment, &[MARK]].concat();
        padded.resize(padded.len().next_multiple_of(BLOCK), 0);
        Ok(Some(padded))
    }

    fn receive(&mut self, _: &Context, padded: &[u8]) -> Result<Option<Vec<u8>>> {
        match padded.iter().rposition(|&byte| byte != 0) {
            Some(end) if padded[end] == MARK => Ok(Some(padded[..end].to_vec())),
            _ => Err("a received segment is not padded".into()),
        }
    }
}

xmitq_exit::export!(segment: Pad);
