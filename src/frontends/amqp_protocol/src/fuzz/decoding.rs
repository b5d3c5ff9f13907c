//! Any bytes, as a frame of AMQP or of SASL, as the body of one, and as a message.

use super::script;
use crate::frame::{self, Frame, Layer, MAX_FRAME};
use crate::message::{self, Draft};
use crate::{Performative, sasl};
use bytes::Bytes;
use xmitq_core::message::Message;
use xmitq_core::message::amqp::Item;

pub fn check(input: &[u8]) {
    check_message(input);
    let framed = [Layer::Amqp, Layer::Sasl]
        .map(|layer| frame::read(&mut input.into(), layer, MAX_FRAME).ok().flatten());
    for frame in framed
        .into_iter()
        .flatten()
        .chain([Frame { channel: 0, body: Bytes::copy_from_slice(input) }])
    {
        drop((sasl::read_choice(&frame, &[sasl::Mechanism::Plain]), sasl::read_response(&frame)));
        drop(sasl::Mechanism::Plain.claim(&frame.body));
        check_decoder(&frame.body);
    }
}

pub fn specimens() -> Vec<Vec<u8>> {
    let init = "005341 c00e02 a305504c41494e a00400750070";
    let arrays = "c01504 e00200a3 e00401a30161 e00501c0020140 a00100";
    let open = "005310 c01c0a a10163 40 7000000200 40404040 e00401a30161 40 c10502a3016b41";
    let frames = script::frames(script::TOUR).flat_map(|(frame, _)| [frame[8..].to_vec(), frame]);
    [init, arrays, open]
        .into_iter()
        .chain(script::MESSAGES)
        .map(script::bytes)
        .chain(frames)
        .collect()
}

/// What is taken must come out with the same bare message and footer, which end it.
fn check_message(input: &[u8]) {
    let Ok(Ok(content)) = Draft::read(input).map(Draft::finish) else { return };
    let written = message::write(&Message { envelope: Default::default(), content }, None, 0);
    let bare = |bytes| {
        message::Sections::split(bytes)
            .map(|sections| sections.annotated_len())
            .map(|len| &bytes[len..])
    };
    assert_eq!(bare(&written), bare(input));
}

/// Checking is of use only if `serde_amqp` then finds the same values.
fn check_decoder(input: &Bytes) {
    drop(frame::decode::<Performative>(input));
    let Ok(item) = Item::take_checked(&mut &input[..]) else { return };
    let plain = frame::plain(item);
    let mut rest = &plain[..];
    assert!(serde_amqp::from_reader::<serde_amqp::Value>(&mut rest).is_err() || rest.is_empty());
}

#[test]
fn survives_mutations() {
    xmitq_testing::mutate(&specimens(), check);
}
