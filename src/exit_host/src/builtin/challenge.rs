//! The dialogue of `auth` and `pki`, in which each end proves its identity to the other.
//!
//! 1. The accepting end sends a challenge.
//! 2. The connecting end sends a challenge of its own, and its proof.
//! 3. The accepting end verifies that proof, and only then sends its own proof.
//!
//! A proof covers both challenges, the connection's binding and the side that made the proof. So
//! it is of no use on another connection, through a relay that ends TLS, or when it is sent back.

use super::crypto;
use super::declaration::factory;
use bytes::Bytes;
use std::sync::Arc;
use xmitq_core::exit_call::{Partner, SecurityStep};
use xmitq_exit_base::{Exit, ExitContext, ExitFactory, ExitResult, Halt};

type Challenge = [u8; 32];
/// The challenge of the accepting end, and then that of the connecting end.
type Challenges = [Challenge; 2];

/// A way of making and checking proofs.
pub trait Authenticator: Send + Sync + 'static {
    /// The exit's name.
    const NAME: &str;

    fn prove(&self, transcript: &[u8]) -> Result<Vec<u8>, String>;

    fn verify(&self, transcript: &[u8], proof: &Bytes, context: &ExitContext)
    -> Result<(), String>;
}

pub fn dialogue_factory(authenticator: impl Authenticator) -> ExitFactory {
    let authenticator = Arc::new(authenticator);
    factory(move |context| Dialogue {
        authenticator: authenticator.clone(),
        context: context.clone(),
        binding: [0; 32],
        state: State::Start,
    })
}

struct Dialogue<A> {
    authenticator: Arc<A>,
    context: Arc<ExitContext>,
    binding: [u8; 32],
    state: State,
}

#[derive(Clone, Copy)]
enum State {
    Start,
    /// The accepting end has sent its challenge.
    SentChallenge(Challenge),
    /// The connecting end has sent its challenge and its proof.
    SentProof(Challenges),
    /// The partner's proof is verified.
    Verified,
}

impl<A: Authenticator> Dialogue<A> {
    /// Returns the text that begins each token, which tells one kind of exit from another.
    fn label() -> String {
        format!("xmitq {} 1", A::NAME)
    }

    /// Returns the bytes that one end's proof covers.
    fn transcript(&self, by_dialler: bool, challenges: &Challenges) -> Vec<u8> {
        let side = if by_dialler { " caller" } else { " answer" };
        [Self::label().as_bytes(), side.as_bytes(), &self.binding, challenges.as_flattened()]
            .concat()
    }

    fn prove(&self, challenges: &Challenges) -> Result<Vec<u8>, String> {
        self.authenticator.prove(&self.transcript(self.context.dialled, challenges))
    }

    fn verify(&self, challenges: &Challenges, proof: &[u8]) -> Result<(), String> {
        let transcript = self.transcript(!self.context.dialled, challenges);
        self.authenticator.verify(&transcript, &Bytes::copy_from_slice(proof), &self.context)
    }

    fn wrong_exit_error(&self) -> String {
        let partner = &self.context.partner;
        let name = A::NAME;
        format!(
            "{partner} did not respond as the `{name}` exit expects; set `security_exit` to \
             `{name}` on {partner} too"
        )
    }

    /// Returns the next state, and the reply to send. There is no reply once this end has accepted
    /// the partner and has nothing left to send.
    fn step(&self, token: &[u8]) -> Result<(State, Option<Vec<u8>>), String> {
        let payload =
            || token.strip_prefix(Self::label().as_bytes()).ok_or_else(|| self.wrong_exit_error());
        match self.state {
            State::Start if !self.context.dialled => {
                let ours = crypto::random()?;
                Ok((State::SentChallenge(ours), Some(ours.to_vec())))
            }
            State::Start => {
                let theirs = payload()?.try_into().map_err(|_| self.wrong_exit_error())?;
                let ours = crypto::random()?;
                let challenges = [theirs, ours];
                let reply = [&ours[..], &self.prove(&challenges)?].concat();
                Ok((State::SentProof(challenges), Some(reply)))
            }
            State::SentChallenge(ours) => {
                let (theirs, proof) =
                    payload()?.split_first_chunk().ok_or_else(|| self.wrong_exit_error())?;
                let challenges = [ours, *theirs];
                self.verify(&challenges, proof)?;
                Ok((State::Verified, Some(self.prove(&challenges)?)))
            }
            State::SentProof(challenges) => {
                self.verify(&challenges, payload()?)?;
                Ok((State::Verified, None))
            }
            State::Verified if token.is_empty() => Ok((State::Verified, None)),
            State::Verified => Err(self.wrong_exit_error()),
        }
    }
}

impl<A: Authenticator> Exit for Dialogue<A> {
    fn connected(&mut self, partner: &Partner) -> ExitResult<()> {
        self.binding = partner.binding;
        Ok(())
    }

    fn security(&mut self, _turn: u32, token: &[u8]) -> ExitResult<SecurityStep> {
        let (state, reply) = self.step(token).map_err(Halt::Refuse)?;
        self.state = state;
        let Some(reply) = reply else { return Ok(SecurityStep::Accept) };
        let token = [Self::label().as_bytes(), &reply].concat().into();
        // No reply is required, so a missing reply reaches `step` as an empty token. `step` then
        // gives a more helpful error than the channel would.
        Ok(SecurityStep::Token { token, required: false })
    }
}
