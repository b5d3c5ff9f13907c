//! Encrypts the segments of one connection.
//!
//! The nonce is the segment's number, which is never sent, and each direction has its own key. So
//! decryption fails if a segment is changed, repeated, dropped or sent back.

use super::usage::KeyUsage;
use crate::builtin::crypto::{self, Cipher, TAG_LEN};
use crate::builtin::declaration::factory;
use crate::builtin::key::KeyId;
use crate::builtin::keyring::Keyring;
use crate::builtin::options::{Configured, Options};
use bytes::Bytes;
use std::sync::Arc;
use xmitq_core::exit_call::Partner;
use xmitq_exit_base::{
    BatchAnswers, Exit, ExitContext, ExitFactory, ExitResult, Halt, Hook, Verdict, answer_each,
};

const LABEL: &[u8] = b"xmitq encrypt segments 1";

pub fn configure(options: &mut Options) -> Configured<ExitFactory> {
    let keys = Arc::new(Keyring::read_secrets(options)?);
    let layer = options.earlier_use_count() as u8;
    Ok(factory(move |context| SegmentCipher {
        keys: keys.clone(),
        context: context.clone(),
        layer,
        binding: None,
        sending: None,
        receiving: None,
    }))
}

struct SegmentCipher {
    keys: Arc<Keyring<[u8; 32]>>,
    context: Arc<ExitContext>,
    /// How many `encrypt` exits are ahead in the list. This goes into the derived key, so that no
    /// two of them use the same key and nonce.
    layer: u8,
    binding: Option<[u8; 32]>,
    /// Each stream is created for its first segment, which begins with the id of the key.
    sending: Option<Stream>,
    receiving: Option<Stream>,
}

/// The state of one direction.
struct Stream {
    secret: [u8; 32],
    cipher: Cipher,
    usage: KeyUsage,
    /// The number of the next segment.
    next_number: u64,
}

impl Stream {
    /// Returns a stream that continues at segment number `next_number`, with a new key.
    fn new(secret: [u8; 32], next_number: u64) -> Self {
        let cipher = Cipher::new(&crypto::derive(&secret, &[], &[&next_number.to_be_bytes()]));
        Self { secret, cipher, usage: KeyUsage::default(), next_number }
    }

    /// Counts a segment. Both ends count alike, so they change the key at the same segment.
    fn advance(&mut self, len: usize) {
        self.next_number += 1;
        self.usage.add(len);
        if self.usage.is_exhausted() {
            *self = Self::new(self.secret, self.next_number);
        }
    }
}

impl SegmentCipher {
    fn new_stream(&self, key: &[u8; 32], from_dialler: bool) -> ExitResult<Stream> {
        let binding = self.binding.ok_or(Halt::Close(
            "internal error: the exit was called before the handshake had finished".into(),
        ))?;
        let secret = crypto::derive(key, &binding, &[LABEL, &[from_dialler.into(), self.layer]]);
        Ok(Stream::new(secret, 0))
    }

    fn encrypt(&mut self, segment: &[u8]) -> ExitResult<Bytes> {
        let mut out = Vec::with_capacity(size_of::<KeyId>() + segment.len() + TAG_LEN);
        let stream = match &mut self.sending {
            Some(stream) => stream,
            None => {
                let (id, key) = &self.keys.first;
                out.extend(id.0);
                self.sending.insert(self.new_stream(key, self.context.dialled)?)
            }
        };
        let start = out.len();
        out.extend_from_slice(segment);
        let tag = stream.cipher.seal(stream.next_number, &[], &mut out[start..]);
        out.extend(tag);
        stream.advance(segment.len());
        Ok(out.into())
    }

    fn decrypt(&mut self, mut segment: &[u8]) -> ExitResult<Bytes> {
        let partner = &self.context.partner;
        let forgery_halt = |next_number: u64| {
            Halt::Close(format!(
                "segment {} from {partner} failed authentication: something on the network \
                 changed, repeated or dropped a segment, or sent one back to its sender",
                next_number + 1
            ))
        };
        let stream = match &mut self.receiving {
            Some(stream) => stream,
            None => {
                let (id, rest) = segment.split_first_chunk().ok_or_else(|| forgery_halt(0))?;
                segment = rest;
                let key = self.keys.find(KeyId(*id), &self.context);
                let key = key
                    .map_err(|unknown| Halt::Close(format!("{partner} encrypts with {unknown}")))?;
                self.receiving.insert(self.new_stream(key, !self.context.dialled)?)
            }
        };
        let (ciphertext, tag) =
            segment.split_last_chunk().ok_or_else(|| forgery_halt(stream.next_number))?;
        let mut data = ciphertext.to_vec();
        if stream.cipher.open(stream.next_number, &[], &mut data, tag).is_none() {
            return Err(forgery_halt(stream.next_number));
        }
        stream.advance(data.len());
        Ok(data.into())
    }
}

impl Exit for SegmentCipher {
    fn init(&mut self) -> ExitResult<usize> {
        Ok(size_of::<KeyId>() + TAG_LEN)
    }

    fn connected(&mut self, partner: &Partner) -> ExitResult<()> {
        self.binding = Some(partner.binding);
        Ok(())
    }

    fn segments(&mut self, hook: Hook, batch: Vec<Bytes>) -> BatchAnswers<Bytes> {
        answer_each(batch, |segment| {
            let output =
                if hook == Hook::Send { self.encrypt(&segment)? } else { self.decrypt(&segment)? };
            Ok(Verdict::Replace(output).into())
        })
    }
}
