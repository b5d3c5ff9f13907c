//! The SASL frames, with which a client says who it is.

use crate::error::Result;
use crate::frame::{self, Frame, Layer};
use crate::output::Output;
use fe2o3_amqp_types::sasl::{
    SaslChallenge, SaslCode, SaslInit, SaslMechanisms, SaslOutcome, SaslResponse,
};
use xmitq_core::wire::command::Password;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mechanism {
    External,
    Plain,
    Anonymous,
}

/// What a client presents to prove who it is. The `authorization_id` is the user that it asks to
/// act as, and is empty if it names none.
pub enum Credentials {
    Certificate { authorization_id: String },
    Password { authorization_id: String, user: String, password: Password },
    Anonymous,
}

/// The content of a client's `sasl-init`.
pub struct Init {
    /// This is `None` if the client chose a mechanism that was not offered.
    pub mechanism: Option<Mechanism>,
    pub initial_response: Option<Vec<u8>>,
}

impl Mechanism {
    fn name(self) -> &'static str {
        match self {
            Self::External => "EXTERNAL",
            Self::Plain => "PLAIN",
            Self::Anonymous => "ANONYMOUS",
        }
    }

    /// Returns the credentials in a response, or `None` if it is not valid for this mechanism.
    pub fn parse_response(self, response: &[u8]) -> Option<Credentials> {
        match self {
            Self::Anonymous => Some(Credentials::Anonymous),
            Self::External => {
                let [authorization_id] = split_at_nul(response)?;
                Some(Credentials::Certificate { authorization_id })
            }
            Self::Plain => {
                let [authorization_id, user, password] = split_at_nul(response)?;
                Some(Credentials::Password { authorization_id, user, password: Password(password) })
            }
        }
    }
}

/// Returns the parts of a response, if it is text with exactly `N` of them.
fn split_at_nul<const N: usize>(response: &[u8]) -> Option<[String; N]> {
    let text = str::from_utf8(response).ok()?;
    let parts: Vec<_> = text.splitn(N + 1, '\0').map(String::from).collect();
    parts.try_into().ok()
}

pub fn write_mechanisms(mechanisms: &[Mechanism], output: &mut Output) {
    let names: Vec<_> = mechanisms.iter().map(|mechanism| mechanism.name().into()).collect();
    output.write(Layer::Sasl, 0, &SaslMechanisms { sasl_server_mechanisms: names.into() }, &[]);
}

pub fn read_init(frame: &Frame, offered: &[Mechanism]) -> Result<Init> {
    let (init, _) = frame::decode::<SaslInit>(&frame.body)?;
    let chosen = init.mechanism.as_str();
    let mechanism = offered.iter().find(|mechanism| mechanism.name().eq_ignore_ascii_case(chosen));
    let initial_response = init.initial_response.map(|response| response.into_vec());
    Ok(Init { mechanism: mechanism.copied(), initial_response })
}

/// Writes an empty challenge, which asks for the response that the `sasl-init` omitted.
pub fn write_challenge(output: &mut Output) {
    output.write(Layer::Sasl, 0, &SaslChallenge { challenge: Default::default() }, &[]);
}

pub fn read_response(frame: &Frame) -> Result<Vec<u8>> {
    let (SaslResponse { response }, _) = frame::decode(&frame.body)?;
    Ok(response.into_vec())
}

pub fn write_outcome(is_authenticated: bool, output: &mut Output) {
    let code = if is_authenticated { SaslCode::Ok } else { SaslCode::Auth };
    output.write(Layer::Sasl, 0, &SaslOutcome { code, additional_data: None }, &[]);
}
