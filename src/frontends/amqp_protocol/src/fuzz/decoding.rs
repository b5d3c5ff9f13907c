//! Decodes any bytes as an AMQP or SASL frame, as the body of a frame, and as a message.

use super::script;
use crate::Performative;
use crate::frame::{self, Frame, HEADER_SIZE, Layer, MAX_FRAME_SIZE};
use crate::message::{self, DecodedMessage, Sections};
use crate::sasl::{self, Mechanism};
use bytes::Bytes;
use xmitq_core::message::amqp::{Invalid, Item};
use xmitq_core::message::{Envelope, Message};

pub fn check(input: &[u8]) {
    check_message(input);
    for layer in [Layer::Amqp, Layer::Sasl] {
        if let Ok(Some(frame)) = frame::read(&mut input.into(), layer, MAX_FRAME_SIZE) {
            check_frame(&frame);
        }
    }
    check_frame(&Frame { channel: 0, body: Bytes::copy_from_slice(input) });
}

pub fn specimens() -> Vec<Vec<u8>> {
    let sasl_init = "005341 c00e02 a305504c41494e a00400750070";
    let arrays = "c01504 e00200a3 e00401a30161 e00501c0020140 a00100";
    let open = "005310 c01c0a a10163 40 7000000200 40404040 e00401a30161 40 c10502a3016b41";
    let mut specimens = Vec::from([sasl_init, arrays, open].map(script::from_hex));
    specimens.extend(script::MESSAGES.map(script::from_hex));
    for step in script::steps(script::SAMPLE) {
        specimens.push(step.bytes[HEADER_SIZE..].to_vec());
        specimens.push(step.bytes);
    }
    specimens
}

/// A message that is accepted must be sent on with the same bare message and footer.
fn check_message(input: &[u8]) {
    let Ok(decoded) = DecodedMessage::decode(input) else { return };
    let Ok(content) = decoded.into_content() else { return };
    let encoded = message::encode(&Message { envelope: Envelope::default(), content }, None, 0);
    assert_eq!(bare_message_and_footer(&encoded), bare_message_and_footer(input));
}

fn bare_message_and_footer(message: &[u8]) -> Result<&[u8], Invalid> {
    Ok(&message[Sections::split(message)?.bare_message_offset()..])
}

fn check_frame(frame: &Frame) {
    // These may fail, but must not panic.
    let _ = sasl::read_init(frame, &[Mechanism::Plain]);
    let _ = sasl::read_response(frame);
    let _ = Mechanism::Plain.parse_response(&frame.body);
    let _ = frame::decode::<Performative>(&frame.body);

    // Checking the bytes is of use only if `serde_amqp` then finds the same values in them.
    let Ok(item) = Item::take_checked(&mut &frame.body[..]) else { return };
    let normalized = frame::normalize_arrays(item);
    let mut rest = &normalized[..];
    assert!(serde_amqp::from_reader::<serde_amqp::Value>(&mut rest).is_err() || rest.is_empty());
}

#[test]
fn survives_mutations() {
    xmitq_testing::mutate(&specimens(), check);
}
