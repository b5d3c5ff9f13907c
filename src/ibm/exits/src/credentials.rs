//! A client's user and password as an MQCSP, for the call with MQXR_SEC_PARMS.

use crate::lent::{Lent, LentTexts, text_at};
use std::ptr::with_exposed_provenance;
use xmitq_core::exit_call::Credentials;
use xmitq_exit_base::{ExitResult, Halt};
use xmitq_ibm_structures::*;

/// The MQCSP that an exit is given. It must last until the exit ends, because the exit may keep a
/// pointer to it.
pub struct LentCredentials {
    mqcsp: Lent<MQCSP>,
    _texts: LentTexts,
    has_password: bool,
}

impl LentCredentials {
    pub fn new(Credentials { user, password }: &Credentials) -> Self {
        let mut texts = LentTexts::default();
        let mut csp = MQCSP::from_prefix(b"CSP ");
        csp.Version = MQCSP_CURRENT_VERSION;
        csp.AuthenticationType = MQCSP_AUTH_USER_ID_AND_PWD;
        (csp.CSPUserIdPtr, csp.CSPUserIdLength) =
            texts.lend(user.clone().unwrap_or_default().into());
        (csp.CSPPasswordPtr, csp.CSPPasswordLength) =
            texts.lend(password.clone().unwrap_or_default().into());
        Self { mqcsp: Lent::new(csp), _texts: texts, has_password: password.is_some() }
    }

    /// Returns the value for `SecurityParms`, which is null if the client gave no password.
    pub fn address(&self) -> Pointer {
        if self.has_password { self.mqcsp.as_ptr().expose_provenance() as Pointer } else { 0 }
    }
}

/// Reads the MQCSP that the exit has left in `SecurityParms`. Returns `None` if there is no MQCSP,
/// or if it asks for no authentication.
pub fn read(address: Pointer) -> ExitResult<Option<Credentials>> {
    if address == 0 {
        return Ok(None);
    }
    // SAFETY: the MQCSP is the agent's own or the exit's, and every version has at least
    // `MQCSP_LENGTH_1` bytes.
    let first_version = unsafe {
        std::slice::from_raw_parts(
            with_exposed_provenance(address as usize),
            MQCSP_LENGTH_1 as usize,
        )
    };
    let csp = MQCSP::from_prefix(first_version);
    // Each text is given either by a pointer, or by an offset from the start of the MQCSP.
    let text = |pointer, offset: i32, len| {
        let start = if pointer == 0 && offset != 0 {
            address.wrapping_add_signed(offset.into())
        } else {
            pointer
        };
        // SAFETY: the exit has promised that `start` points to `len` bytes.
        unsafe { text_at(start, len, "MQCSP user or password") }
    };
    match csp.AuthenticationType {
        MQCSP_AUTH_NONE => Ok(None),
        MQCSP_AUTH_USER_ID_AND_PWD => Ok(Some(Credentials {
            user: Some(text(csp.CSPUserIdPtr, csp.CSPUserIdOffset, csp.CSPUserIdLength)?),
            password: Some(text(csp.CSPPasswordPtr, csp.CSPPasswordOffset, csp.CSPPasswordLength)?),
        })),
        _ => Err(Halt::Close(
            "the exit returned an MQCSP with an unsupported AuthenticationType; use a user and \
             password, because tokens are not supported"
                .into(),
        )),
    }
}
