//! The dialogue of `auth` and `pki`, in which each end proves itself to the other.
//!
//! 1. The answering end sends a challenge.
//! 2. The caller sends one of its own, and its proof.
//! 3. The answering end verifies that, and only then sends its proof.
//!
//! A proof covers both challenges, the binding and the prover's side. So it is of no use on
//! another connection, through a relay that ends TLS, or sent back to where it came from.

use super::*;

type Challenge = [u8; 32];

pub trait Credentials: Send + Sync + 'static {
    /// The exit's name.
    const NAME: &str;

    fn prove(&self, transcript: &[u8]) -> Result<Vec<u8>, String>;
    fn verify(&self, transcript: &[u8], proof: &Bytes, site: &ExitContext) -> Result<(), String>;
}

pub fn dialogues(credentials: impl Credentials) -> Configured {
    let credentials = Arc::new(credentials);
    maker(move |site| Dialogue {
        credentials: credentials.clone(),
        site: site.clone(),
        binding: [0; 32],
        state: State::Start,
    })
}

struct Dialogue<C> {
    credentials: Arc<C>,
    site: Arc<ExitContext>,
    binding: [u8; 32],
    state: State,
}

#[derive(Clone, Copy)]
enum State {
    Start,
    /// At the answering end.
    Challenged(Challenge),
    /// At the caller, with the answering end's challenge and its own.
    Proved([Challenge; 2]),
    Satisfied,
}

impl<C: Credentials> Dialogue<C> {
    /// Leads each token, and tells one kind of exit from another.
    fn label() -> String {
        format!("xmitq {} 1", C::NAME)
    }

    fn transcript(&self, by_dialler: bool, challenges: &[Challenge; 2]) -> Vec<u8> {
        let side = if by_dialler { " caller" } else { " answer" };
        [Self::label().as_bytes(), side.as_bytes(), &self.binding, challenges.as_flattened()]
            .concat()
    }

    fn prove(&self, challenges: &[Challenge; 2]) -> Result<Vec<u8>, String> {
        self.credentials.prove(&self.transcript(self.site.dialled, challenges))
    }

    fn verify(&self, challenges: &[Challenge; 2], proof: &[u8]) -> Result<(), String> {
        let transcript = self.transcript(!self.site.dialled, challenges);
        self.credentials.verify(&transcript, &Bytes::copy_from_slice(proof), &self.site)
    }

    /// Returns the next state, and the token to send unless this end accepts.
    fn step(&self, token: &[u8]) -> Result<(State, Option<Vec<u8>>), String> {
        let (partner, name) = (&self.site.partner, C::NAME);
        let foreign = || {
            format!(
                "{partner} did not answer as `{name}` does; its `security_exit` must be {name} too"
            )
        };
        let heard = || token.strip_prefix(Self::label().as_bytes()).ok_or_else(foreign);
        Ok(match self.state {
            State::Start if !self.site.dialled => {
                let ours = crypto::random()?;
                (State::Challenged(ours), Some(ours.to_vec()))
            }
            State::Start => {
                let both = [heard()?.try_into().map_err(|_| foreign())?, crypto::random()?];
                (State::Proved(both), Some([&both[1][..], &self.prove(&both)?].concat()))
            }
            State::Challenged(ours) => {
                let (theirs, proof) = heard()?.split_first_chunk().ok_or_else(foreign)?;
                self.verify(&[ours, *theirs], proof)?;
                (State::Satisfied, Some(self.prove(&[ours, *theirs])?))
            }
            State::Proved(both) => {
                self.verify(&both, heard()?).map(|()| (State::Satisfied, None))?
            }
            State::Satisfied if token.is_empty() => (State::Satisfied, None),
            State::Satisfied => return Err(foreign()),
        })
    }
}

impl<C: Credentials> Exit for Dialogue<C> {
    fn connected(&mut self, partner: &Partner) -> Answered<()> {
        self.binding = partner.binding;
        Ok(())
    }

    fn security(&mut self, _: u32, token: &[u8]) -> Answered<SecurityStep> {
        let reply;
        (self.state, reply) = self.step(token).map_err(Halt::Refuse)?;
        // An empty reply comes to `step`, which says more about it than the channel could.
        Ok(reply.map_or(SecurityStep::Accept, |reply| SecurityStep::Token {
            token: [Self::label().as_bytes(), &reply].concat().into(),
            required: false,
        }))
    }
}
