//! Segments. The nonce is the segment's number, which is never sent, and each direction has its
//! own key. So one that is changed, repeated, dropped or sent back cannot be opened.

use super::crypto::{self, Cipher, TAG};
use super::key::KeyId;
use super::keyring::Keyring;
use super::*;

const LABEL: &[u8] = b"xmitq encrypt segments 1";

pub fn read(options: &mut Options) -> Configured {
    let keys = Arc::new(Keyring::secrets(options)?);
    let place = options.before.iter().filter(|&&name| name == EXIT.name).count() as u8;
    maker(move |site| Segments {
        keys: keys.clone(),
        site: site.clone(),
        place,
        binding: None,
        sending: None,
        receiving: None,
    })
}

struct Segments {
    keys: Arc<Keyring<[u8; 32]>>,
    site: Arc<ExitContext>,
    /// Among the exits of this name in its list, which must not share a key and a nonce.
    place: u8,
    binding: Option<[u8; 32]>,
    /// Each begins with its first segment, which names the key.
    sending: Option<Stream>,
    receiving: Option<Stream>,
}

/// One direction.
struct Stream {
    secret: [u8; 32],
    cipher: Cipher,
    count: u64,
    volume: u64,
}

impl Stream {
    fn cipher(secret: &[u8; 32], count: u64) -> Cipher {
        Cipher::new(&crypto::derive(secret, &[], &[&count.to_be_bytes()]))
    }

    fn advance(&mut self, len: usize) {
        (self.count, self.volume) = (self.count + 1, self.volume + weight(len));
        if self.volume >= VOLUME {
            (self.cipher, self.volume) = (Self::cipher(&self.secret, self.count), 0);
        }
    }
}

impl Segments {
    fn stream(&self, key: &[u8; 32], from_dialler: bool) -> Answered<Stream> {
        let binding = self.binding.ok_or(Halt::Close("the connection has no binding".into()))?;
        let secret = crypto::derive(key, &binding, &[LABEL, &[from_dialler.into(), self.place]]);
        Ok(Stream { cipher: Stream::cipher(&secret, 0), secret, count: 0, volume: 0 })
    }

    fn seal(&mut self, segment: &[u8]) -> Answered<Bytes> {
        let mut out = Vec::with_capacity(size_of::<KeyId>() + segment.len() + TAG);
        let stream = match &mut self.sending {
            Some(stream) => stream,
            None => {
                let (id, key) = &self.keys.first;
                out.extend(id.0);
                self.sending.insert(self.stream(key, self.site.dialled)?)
            }
        };
        let start = out.len();
        out.extend_from_slice(segment);
        let tag = stream.cipher.seal(stream.count, &[], &mut out[start..]);
        out.extend(tag);
        stream.advance(segment.len());
        Ok(out.into())
    }

    fn open(&mut self, mut segment: &[u8]) -> Answered<Bytes> {
        let partner = &self.site.partner;
        let forged = |count: u64| {
            Halt::Close(format!(
                "segment {} from {partner} fails authentication: something on the way has changed, repeated, dropped or reflected one",
                count + 1
            ))
        };
        let stream = match &mut self.receiving {
            Some(stream) => stream,
            None => {
                let id;
                (id, segment) = segment.split_first_chunk().ok_or_else(|| forged(0))?;
                let key = self.keys.find(KeyId(*id), &self.site);
                let key =
                    key.map_err(|key| Halt::Close(format!("{partner} encrypts with {key}")))?;
                self.receiving.insert(self.stream(key, !self.site.dialled)?)
            }
        };
        let (sealed, tag) = segment.split_last_chunk().ok_or_else(|| forged(stream.count))?;
        let mut plain = sealed.to_vec();
        stream
            .cipher
            .open(stream.count, &[], &mut plain, tag)
            .ok_or_else(|| forged(stream.count))?;
        stream.advance(plain.len());
        Ok(plain.into())
    }
}

impl Exit for Segments {
    fn init(&mut self) -> Answered<usize> {
        Ok(size_of::<KeyId>() + TAG)
    }

    fn connected(&mut self, partner: &Partner) -> Answered<()> {
        self.binding = Some(partner.binding);
        Ok(())
    }

    fn segments(&mut self, hook: Hook, batch: Vec<Bytes>) -> Answers<Bytes> {
        each(batch, |segment| {
            let output = if hook == Hook::Send { self.seal(&segment) } else { self.open(&segment) };
            Ok(Verdict::Replace(output?).into())
        })
    }
}
