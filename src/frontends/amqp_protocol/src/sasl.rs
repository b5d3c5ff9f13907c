//! The frames with which a client says who it is.

use super::error::Result;
use super::frame::{self, Frame, Layer, Output};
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

/// `acts_as` is empty unless the client names the user that it wants to be.
pub enum Claim {
    Certificate { acts_as: String },
    Password { acts_as: String, user: String, password: Password },
    Nobody,
}

impl Mechanism {
    fn name(self) -> &'static str {
        match self {
            Self::External => "EXTERNAL",
            Self::Plain => "PLAIN",
            Self::Anonymous => "ANONYMOUS",
        }
    }

    /// None if the response is not one of this mechanism.
    pub fn claim(self, response: &[u8]) -> Option<Claim> {
        let parts = || {
            str::from_utf8(response)
                .ok()
                .map(|text| text.splitn(4, '\0').map(String::from).collect::<Vec<_>>())
        };
        Some(match self {
            Self::Anonymous => Claim::Nobody,
            Self::External => {
                let [acts_as] = parts()?.try_into().ok()?;
                Claim::Certificate { acts_as }
            }
            Self::Plain => {
                let [acts_as, user, password] = parts()?.try_into().ok()?;
                Claim::Password { acts_as, user, password: Password(password) }
            }
        })
    }
}

pub fn offer(mechanisms: &[Mechanism], out: &mut Output) {
    let names: Vec<_> = mechanisms.iter().map(|it| it.name().into()).collect();
    out.write(Layer::Sasl, 0, &SaslMechanisms { sasl_server_mechanisms: names.into() }, &[]);
}

/// The mechanism, if it is one of those offered, and the first response, if it has come along.
pub fn read_choice(
    frame: &Frame,
    offered: &[Mechanism],
) -> Result<(Option<Mechanism>, Option<Vec<u8>>)> {
    let (init, _) = frame::decode::<SaslInit>(&frame.body)?;
    let chosen = offered.iter().find(|it| it.name().eq_ignore_ascii_case(init.mechanism.as_str()));
    Ok((chosen.copied(), init.initial_response.map(|it| it.into_vec())))
}

pub fn ask_for_response(out: &mut Output) {
    out.write(Layer::Sasl, 0, &SaslChallenge { challenge: Default::default() }, &[]);
}

pub fn read_response(frame: &Frame) -> Result<Vec<u8>> {
    frame::decode::<SaslResponse>(&frame.body).map(|(it, _)| it.response.into_vec())
}

pub fn conclude(is_known: bool, out: &mut Output) {
    let code = if is_known { SaslCode::Ok } else { SaslCode::Auth };
    out.write(Layer::Sasl, 0, &SaslOutcome { code, additional_data: None }, &[]);
}
