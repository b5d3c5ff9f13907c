//! A security exit that accepts one certificate, and no other from the same CA.
//!
//!     security_exit = { name = "pin", certificate = "certs/london.der" }
//!
//! `openssl x509 -in london.pem -outform der -out london.der` creates the file. The partner's name,
//! in lower case, becomes the channel's user, who needs an `[[access]]` entry at a receiving end.

use xmitq_exit::{Context, Exit, Result, SecurityExit, Turn};

struct Pin {
    certificate: Vec<u8>,
}

impl Exit for Pin {
    fn settings() -> &'static [&'static str] {
        &["certificate"]
    }

    fn init(context: &Context) -> Result<Self> {
        let path: String = context.setting("certificate")?.ok_or("`certificate` is missing")?;
        let read = std::fs::read(context.directory().join(path));
        Ok(Self { certificate: read.map_err(|why| format!("cannot read `certificate`: {why}"))? })
    }
}

impl SecurityExit for Pin {
    fn turn(&mut self, context: &Context, _turn: u32, _token: &[u8]) -> Result<Turn> {
        Ok(if context.certificate() == Some(&self.certificate) {
            Turn::AcceptAs(context.partner().to_lowercase())
        } else {
            Turn::Refuse(format!("{} did not present the pinned certificate", context.partner()))
        })
    }
}

xmitq_exit::export!(security: Pin);
