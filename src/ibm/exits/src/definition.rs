//! The MQCD that an instance is given, and that a security exit changes to name the user.

use crate::channel_info::ChannelInfo;
use crate::lent::{Lent, LentText, LentTexts, text_at};
use x509_parser::objects::{oid_registry, oid2abbrev};
use x509_parser::prelude::{AttributeTypeAndValue, FromDer, X509Certificate, X509Name};
use xmitq_core::exit_call::Credentials;
use xmitq_core::message::text::joined;
use xmitq_exit_base::{ExitContext, ExitResult, Hook};
use xmitq_ibm_structures::descriptor::clamped;
use xmitq_ibm_structures::{MQCD, Pointer, Text};

/// One MQCD serves every call, because an exit stores pointers there and frees them later.
pub struct Definition {
    mqcd: Lent<MQCD>,
    /// The texts that the MQCD points to.
    texts: LentTexts,
    /// The user that was last seen in `MCAUserIdentifier`.
    short_user: Text<12>,
    /// The user that was last seen at `LongMCAUserIdPtr`.
    long_user: String,
}

impl Definition {
    pub fn new(info: &ChannelInfo, context: &ExitContext) -> Self {
        let mut cd = info.mqcd();
        let mut texts = LentTexts::default();
        let long_user = context.user().unwrap_or_default();
        let short_user = Text::new(&long_user);
        cd.QMgrName = Text::new(&context.manager);
        if !context.dialled {
            cd.ConnectionName = Text::from_option(context.address.map(|address| address.ip()));
        }
        cd.ShortConnectionName = Text::new(&cd.ConnectionName.get());
        cd.MCAUserIdentifier = short_user;
        (cd.LongMCAUserIdPtr, cd.LongMCAUserIdLength) = texts.lend(long_user.clone().into());
        (cd.SecurityExit, cd.SecurityUserData) = info.first_exit(Hook::Security);
        (cd.MsgRetryExit, cd.MsgRetryUserData) = info.first_exit(Hook::Retry);
        (cd.MsgExit, cd.MsgUserData) = info.first_exit(Hook::Message);
        (cd.SendExit, cd.SendUserData) = info.first_exit(Hook::Send);
        (cd.ReceiveExit, cd.ReceiveUserData) = info.first_exit(Hook::Receive);
        (cd.MsgExitsDefined, cd.MsgExitPtr, cd.MsgUserDataPtr) =
            lend_exit_list(info, Hook::Message, &mut texts);
        (cd.SendExitsDefined, cd.SendExitPtr, cd.SendUserDataPtr) =
            lend_exit_list(info, Hook::Send, &mut texts);
        (cd.ReceiveExitsDefined, cd.ReceiveExitPtr, cd.ReceiveUserDataPtr) =
            lend_exit_list(info, Hook::Receive, &mut texts);
        Self { mqcd: Lent::new(cd), texts, short_user, long_user }
    }

    pub fn as_ptr(&mut self) -> *mut MQCD {
        self.mqcd.as_ptr()
    }

    pub fn read(&self) -> MQCD {
        self.mqcd.read()
    }

    /// Puts the subject of the partner's certificate in the MQCD. Returns the issuer, which
    /// belongs in the MQCXP, or a null pointer if there is no certificate.
    pub fn set_certificate(&mut self, der: Option<&[u8]>) -> LentText {
        let Some(Ok((_, certificate))) = der.map(X509Certificate::from_der) else { return (0, 0) };
        let mut cd = self.read();
        (cd.SSLPeerNamePtr, cd.SSLPeerNameLength) =
            self.texts.lend(distinguished_name(certificate.subject()));
        self.mqcd.write(cd);
        self.texts.lend(distinguished_name(certificate.issuer()))
    }

    /// Puts a client's credentials in the MQCD, where exits that predate the MQCSP look for them.
    pub fn set_credentials(&mut self, Credentials { user, password }: &Credentials) {
        let mut cd = self.read();
        cd.RemoteUserIdentifier = Text::from_option(user.as_ref());
        cd.RemotePassword = Text::from_option(password.as_ref());
        (cd.LongRemoteUserIdPtr, cd.LongRemoteUserIdLength) =
            self.texts.lend(user.clone().unwrap_or_default().into());
        self.mqcd.write(cd);
    }

    /// Returns the user that the exit has named since the last call of this method. If the exit
    /// has changed both fields, the long field wins.
    pub fn take_changed_user(&mut self) -> ExitResult<Option<String>> {
        let cd = self.read();
        // SAFETY: the pointer is to the agent's own text, or the exit has promised that it is valid
        // for `LongMCAUserIdLength` bytes.
        let long =
            unsafe { text_at(cd.LongMCAUserIdPtr, cd.LongMCAUserIdLength, "LongMCAUserId") }?;
        let long = long.trim_end();
        let short = cd.MCAUserIdentifier;
        let changed = if long != self.long_user && !long.is_empty() {
            Some(long.to_owned())
        } else if short != self.short_user {
            short.unless_blank()
        } else {
            None
        };
        self.short_user = short;
        self.long_user = long.to_owned();
        Ok(changed)
    }
}

/// Returns the number of a hook's exits, and the addresses of their names and of their data.
fn lend_exit_list(
    info: &ChannelInfo,
    hook: Hook,
    texts: &mut LentTexts,
) -> (i32, Pointer, Pointer) {
    let count = info.exits_of(hook).count();
    if count == 0 {
        return (0, 0, 0);
    }
    let names = info.exits_of(hook).flat_map(|exit| Text::<128>::new(&exit.name).0).collect();
    let data = info.exits_of(hook).flat_map(|exit| Text::<32>::new(&exit.data).0).collect();
    (clamped(count), texts.lend(names).0, texts.lend(data).0)
}

/// Writes a name as IBM does, with the most specific attribute first. Values are escaped, so that
/// one attribute cannot pass for two.
fn distinguished_name(name: &X509Name) -> Vec<u8> {
    let write = |attribute: &AttributeTypeAndValue| {
        let key = oid2abbrev(attribute.attr_type(), oid_registry()).ok()?;
        let value = attribute.as_str().ok()?.replace('\\', "\\\\").replace(',', "\\,");
        Some(format!("{key}={}", value.replace('=', "\\=").replace('\0', "\\00")))
    };
    let attributes: Vec<_> = name.iter_attributes().filter_map(write).collect();
    joined(attributes.iter().rev(), ",").into()
}
