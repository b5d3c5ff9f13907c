//! From what a program gives MQCONN or MQCONNX, and its environment, to a client's settings.

use super::failure::{Outcome, check_options, failed, require};
use std::sync::Arc;
use std::time::Duration;
use xmitq_client::Settings;
use xmitq_core::config::{Location, Remote};
use xmitq_ibm_structures::*;

const BINDINGS: i32 = MQCNO_FASTPATH_BINDING | MQCNO_SHARED_BINDING | MQCNO_ISOLATED_BINDING;
const PLACES: i32 = MQCNO_LOCAL_BINDING | MQCNO_CLIENT_BINDING;
const SHARING: i32 =
    MQCNO_HANDLE_SHARE_NONE | MQCNO_HANDLE_SHARE_BLOCK | MQCNO_HANDLE_SHARE_NO_BLOCK;
/// Each asks for what is so in any case.
const GRANTED: i32 = MQCNO_NO_CONV_SHARING
    | MQCNO_ALL_CONVS_SHARE
    | MQCNO_RECONNECT_DISABLED
    | MQCNO_ACCOUNTING_MQI_DISABLED
    | MQCNO_ACCOUNTING_Q_DISABLED
    | MQCNO_ACTIVITY_TRACE_DISABLED;

#[derive(Default)]
pub struct Request {
    /// Empty, or with a first `*`, for whichever the file leads to.
    pub manager: String,
    pub options: i32,
    pub channel: Option<MQCD>,
    pub tls: Option<MQSCO>,
    /// A user and its password.
    pub credentials: Option<(String, String)>,
    pub application: Option<String>,
}

#[derive(PartialEq)]
pub struct Way {
    file: std::ffi::OsString,
    channel: Option<[String; 3]>,
    user: Option<String>,
}

impl Request {
    /// Whether its handle is the thread's own, which a second MQCONN returns again.
    pub fn is_for_thread(&self) -> bool {
        self.options & (MQCNO_HANDLE_SHARE_BLOCK | MQCNO_HANDLE_SHARE_NO_BLOCK) == 0
    }

    /// All that decides where it leads and as whom, but for the manager's name.
    pub fn way(&self) -> Way {
        let channel = self.channel.as_ref().map(|cd| {
            [cd.ChannelName.get(), cd.ConnectionName.get(), cd.UserIdentifier.get()]
                .map(String::from)
        });
        Way { file: self.file(), channel, user: self.credentials.clone().map(|(user, _)| user) }
    }

    pub fn takes(&self, manager: &str) -> bool {
        self.manager.is_empty() || self.manager.starts_with('*') || self.manager == manager
    }

    pub(super) fn settings(&self) -> Outcome<Settings> {
        check_options(
            self.options,
            BINDINGS | PLACES | SHARING | GRANTED,
            &[BINDINGS, PLACES, SHARING],
        )?;
        self.tls.iter().try_for_each(check_tls)?;
        let unknown = |why: xmitq_client::Error| {
            failed(
                MQRC_Q_MGR_NAME_ERROR,
                format!(
                    "XMITQ_CONFIG must name an agent's file or a client's, even with MQSERVER: {why}"
                ),
            )
        };
        let mut settings = Settings::load(self.file()).map_err(unknown)?;
        let channel = self.channel.as_ref().filter(|cd| !cd.ConnectionName.is_blank());
        match &mut settings.location {
            Location::Local(_) => {
                let detail =
                    "it asks for a client channel, and the file is an agent's; name a client's";
                let is_local = channel.is_none() && self.options & MQCNO_CLIENT_BINDING == 0;
                require(is_local, MQRC_CHANNEL_CONFIG_ERROR, detail)?;
                let detail =
                    "MQSERVER is set, and the file is an agent's; unset it, or name a client's";
                let is_meant = server().is_none() || self.options & MQCNO_LOCAL_BINDING != 0;
                require(is_meant, MQRC_CHANNEL_CONFIG_ERROR, detail)?;
            }
            Location::Remote(remote) => {
                let detail = "it has MQCNO_LOCAL_BINDING, and the file is a client's";
                require(self.options & MQCNO_LOCAL_BINDING == 0, MQRC_OPTIONS_ERROR, detail)?;
                match channel {
                    Some(cd) => take_definition(remote, cd)?,
                    None => take_variable(remote)?,
                }
            }
        }
        let in_definition = channel
            .and_then(|cd| Some((cd.UserIdentifier.unless_blank()?, cd.Password.get().into())));
        if let Some((user, password)) = self.credentials.clone().or(in_definition) {
            let refused = |why: xmitq_client::Error| failed(MQRC_NOT_AUTHORIZED, why.to_string());
            settings = settings.password(&user, &password).map_err(refused)?;
        }
        Ok(self.application.iter().fold(settings, |settings, name| settings.application(name)))
    }

    fn file(&self) -> std::ffi::OsString {
        let name =
            self.manager.trim_start_matches('*').replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let set = |variable: &str| std::env::var_os(variable).filter(|path| !path.is_empty());
        set(&format!("XMITQ_CONFIG_{name}"))
            .or_else(|| set("XMITQ_CONFIG"))
            .unwrap_or("xmitq.toml".into())
    }
}

fn check_tls(options: &MQSCO) -> Outcome {
    let texts = [
        options.KeyRepository.is_blank(),
        options.CryptoHardware.is_blank(),
        options.CertificateLabel.is_blank(),
    ];
    let numbers = [
        options.AuthInfoRecCount,
        options.KeyResetCount,
        options.FipsRequired,
        options.CertificateValPolicy,
    ];
    let is_plain = texts == [true; 3]
        && numbers == [0; 4]
        && options.EncryptionPolicySuiteB[0] <= MQ_SUITE_B_NONE;
    require(
        is_plain,
        MQRC_SCO_ERROR,
        "TLS is set in the client's file; leave MQSCO as MQSCO_DEFAULT",
    )
}

fn take_definition(remote: &mut Remote, cd: &MQCD) -> Outcome {
    let has_exit =
        [cd.SecurityExit, cd.SendExit, cd.ReceiveExit].iter().any(|exit| !exit.is_blank())
            || cd.SendExitsDefined != 0
            || cd.ReceiveExitsDefined != 0;
    require(!has_exit, MQRC_CD_ERROR, "exits are named in the client's file, and not in MQCD")?;
    let has_more =
        cd.SSLPeerNameLength != 0 || !cd.CertificateLabel.is_blank() || !cd.LocalAddress.is_blank();
    require(
        !has_more,
        MQRC_CD_ERROR,
        "SSLPeerNamePtr, CertificateLabel and LocalAddress are not supported",
    )?;
    let compresses = cd.HdrCompList.iter().chain(&cd.MsgCompList).any(|&it| it > MQCOMPRESS_NONE);
    require(
        !compresses,
        MQRC_CD_ERROR,
        "to compress, name the exit `compress` in the client's file",
    )?;
    let is_tight = (1..4 << 20).contains(&cd.MaxMsgLength);
    require(
        !is_tight,
        MQRC_CD_ERROR,
        "MaxMsgLength cannot be lowered; give the queue a max_message_size",
    )?;
    require(cd.TransportType == MQXPT_TCP, MQRC_CD_ERROR, "TransportType is not MQXPT_TCP")?;
    let detail = "MQCD has an SSLCipherSpec, and the client's file has tls = false";
    require(
        cd.SSLCipherSpec.is_blank() || remote.tls.is_some(),
        MQRC_SSL_INITIALIZATION_ERROR,
        detail,
    )?;
    // MQCD_CLIENT_CONN_DEFAULT has 1.
    if let Ok(seconds @ 2..) = u64::try_from(cd.HeartbeatInterval) {
        Arc::make_mut(&mut remote.def).heartbeat = Duration::from_secs(seconds.min(86_400));
    }
    redirect(remote, &cd.ChannelName.get(), &cd.ConnectionName.get())
}

fn server() -> Option<String> {
    std::env::var("MQSERVER").ok().filter(|it| !it.is_empty())
}

fn take_variable(remote: &mut Remote) -> Outcome {
    let Some(server) = server() else {
        return Ok(());
    };
    match server.rsplitn(3, '/').collect::<Vec<_>>()[..] {
        [address, transport, channel] if transport.eq_ignore_ascii_case("TCP") => {
            redirect(remote, channel, address)
        }
        _ => Err(failed(MQRC_CHANNEL_CONFIG_ERROR, "MQSERVER is not CHANNEL/TCP/HOST(PORT)")),
    }
}

fn redirect(remote: &mut Remote, channel: &str, addresses: &str) -> Outcome {
    let (def, wrong) =
        (Arc::make_mut(&mut remote.def), |why| failed(MQRC_CHANNEL_CONFIG_ERROR, why));
    def.name = channel.parse().map_err(|_| wrong("the channel's name is not valid"))?;
    def.connect = connection_name::endpoints(addresses)
        .ok_or(wrong("the connection name is not HOST(PORT)"))?;
    Ok(())
}
