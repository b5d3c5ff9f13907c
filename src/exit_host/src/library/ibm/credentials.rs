//! A client's user and password as an MQCSP, for MQXR_SEC_PARMS.

use super::lent::{Lent, Texts, text_at};
use crate::{Answered, Halt};
use std::ptr::with_exposed_provenance;
use xmitq_core::exit_call::Credentials;
use xmitq_ibm_structures::*;

/// Lasts until the exit ends, since it may keep a pointer.
pub struct Shown {
    parameters: Lent<MQCSP>,
    _texts: Texts,
    is_empty: bool,
}

impl Shown {
    pub fn new(Credentials { user, password }: &Credentials) -> Self {
        let (mut csp, mut texts) = (MQCSP::from_prefix(b"CSP "), Texts::default());
        (csp.Version, csp.AuthenticationType) = (MQCSP_CURRENT_VERSION, MQCSP_AUTH_USER_ID_AND_PWD);
        (csp.CSPUserIdPtr, csp.CSPUserIdLength) =
            texts.lend(user.clone().unwrap_or_default().into());
        (csp.CSPPasswordPtr, csp.CSPPasswordLength) =
            texts.lend(password.clone().unwrap_or_default().into());
        Self { parameters: Lent::new(csp), _texts: texts, is_empty: password.is_none() }
    }

    /// Null if the client has given no password.
    pub fn address(&self) -> Pointer {
        if self.is_empty { 0 } else { self.parameters.as_ptr().expose_provenance() as Pointer }
    }
}

/// What the exit has left in SecurityParms. None if that has no password.
pub fn read(address: Pointer) -> Answered<Option<Credentials>> {
    if address == 0 {
        return Ok(None);
    }
    // SAFETY: it is the agent's own, or the exit's, and every version has so many bytes.
    let first = unsafe {
        std::slice::from_raw_parts(
            with_exposed_provenance(address as usize),
            MQCSP_LENGTH_1 as usize,
        )
    };
    let csp = MQCSP::from_prefix(first);
    let text = |pointer, offset: i32, len| {
        let at = if pointer == 0 && offset != 0 {
            address.wrapping_add_signed(offset.into())
        } else {
            pointer
        };
        // SAFETY: the exit has said that so many bytes are there.
        unsafe { text_at(at, len, "user or password") }
    };
    match csp.AuthenticationType {
        MQCSP_AUTH_NONE => Ok(None),
        MQCSP_AUTH_USER_ID_AND_PWD => Ok(Some(Credentials {
            user: Some(text(csp.CSPUserIdPtr, csp.CSPUserIdOffset, csp.CSPUserIdLength)?),
            password: Some(text(csp.CSPPasswordPtr, csp.CSPPasswordOffset, csp.CSPPasswordLength)?),
        })),
        _ => Err(Halt::Close(
            "its MQCSP has no user and password, and tokens are not supported".into(),
        )),
    }
}
