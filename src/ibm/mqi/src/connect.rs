//! Turns the arguments of MQCONN or MQCONNX, and the environment, into a client's settings.

use crate::failure::{Outcome, check_options, failed, require};
use std::ffi::OsString;
use std::sync::Arc;
use std::time::Duration;
use xmitq_client::Settings;
use xmitq_core::config::{Location, Remote};
use xmitq_ibm_structures::*;

const BINDINGS: i32 = MQCNO_FASTPATH_BINDING | MQCNO_SHARED_BINDING | MQCNO_ISOLATED_BINDING;
const LOCATIONS: i32 = MQCNO_LOCAL_BINDING | MQCNO_CLIENT_BINDING;
const SHARING: i32 =
    MQCNO_HANDLE_SHARE_NONE | MQCNO_HANDLE_SHARE_BLOCK | MQCNO_HANDLE_SHARE_NO_BLOCK;
/// These options ask for what xmitq does anyway.
const ALWAYS_SATISFIED: i32 = MQCNO_NO_CONV_SHARING
    | MQCNO_ALL_CONVS_SHARE
    | MQCNO_RECONNECT_DISABLED
    | MQCNO_ACCOUNTING_MQI_DISABLED
    | MQCNO_ACCOUNTING_Q_DISABLED
    | MQCNO_ACTIVITY_TRACE_DISABLED;

/// What a program passes to MQCONN or MQCONNX.
#[derive(Default)]
pub struct ConnectRequest {
    /// A name that is empty or begins with `*` accepts whichever agent the configuration file leads
    /// to.
    pub manager: String,
    pub options: i32,
    pub channel: Option<MQCD>,
    pub tls: Option<MQSCO>,
    /// The user's name and password.
    pub credentials: Option<(String, String)>,
    pub application: Option<String>,
}

/// Everything that decides where a request connects and as whom, except the queue manager's name.
#[derive(PartialEq)]
pub struct ConnectionKey {
    file: OsString,
    /// The channel's name, connection name and user, if the request has an MQCD.
    channel: Option<[String; 3]>,
    user: Option<String>,
}

impl ConnectRequest {
    /// Returns whether the handle belongs to one thread, so that a second MQCONN returns it again.
    pub fn is_thread_bound(&self) -> bool {
        self.options & (MQCNO_HANDLE_SHARE_BLOCK | MQCNO_HANDLE_SHARE_NO_BLOCK) == 0
    }

    pub fn key(&self) -> ConnectionKey {
        let channel = self.channel.as_ref().map(|cd| {
            [cd.ChannelName.get(), cd.ConnectionName.get(), cd.UserIdentifier.get()]
                .map(String::from)
        });
        ConnectionKey {
            file: self.config_file(),
            channel,
            user: self.credentials.clone().map(|(user, _)| user),
        }
    }

    /// Returns whether an agent of this name satisfies the request.
    pub fn accepts(&self, manager: &str) -> bool {
        self.manager.is_empty() || self.manager.starts_with('*') || self.manager == manager
    }

    pub(crate) fn settings(&self) -> Outcome<Settings> {
        check_options(
            self.options,
            BINDINGS | LOCATIONS | SHARING | ALWAYS_SATISFIED,
            &[BINDINGS, LOCATIONS, SHARING],
        )?;
        if let Some(tls) = &self.tls {
            check_tls(tls)?;
        }
        let unknown = |why: xmitq_client::Error| {
            failed(
                MQRC_Q_MGR_NAME_ERROR,
                format!(
                    "cannot load the configuration: {why}; XMITQ_CONFIG must name the \
                     configuration file of an agent or a client, even if MQSERVER is set"
                ),
            )
        };
        let mut settings = Settings::load(self.config_file()).map_err(unknown)?;
        let channel = self.channel.as_ref().filter(|cd| !cd.ConnectionName.is_blank());
        match &mut settings.location {
            Location::Local(_) => {
                let detail = "the program asks for a client connection (with an MQCD or \
                              MQCNO_CLIENT_BINDING), but the configuration file is for an agent; \
                              set XMITQ_CONFIG to a client configuration file";
                let is_local = channel.is_none() && self.options & MQCNO_CLIENT_BINDING == 0;
                require(is_local, MQRC_CHANNEL_CONFIG_ERROR, detail)?;
                let detail = "MQSERVER is set, but the configuration file is for an agent; unset \
                              MQSERVER, or set XMITQ_CONFIG to a client configuration file";
                let mqserver_allows_local =
                    mqserver().is_none() || self.options & MQCNO_LOCAL_BINDING != 0;
                require(mqserver_allows_local, MQRC_CHANNEL_CONFIG_ERROR, detail)?;
            }
            Location::Remote(remote) => {
                let detail = "the program uses MQCNO_LOCAL_BINDING, but the configuration file is \
                              for a client; remove the option, or set XMITQ_CONFIG to the agent's \
                              configuration file";
                require(self.options & MQCNO_LOCAL_BINDING == 0, MQRC_OPTIONS_ERROR, detail)?;
                match channel {
                    Some(cd) => apply_channel_definition(remote, cd)?,
                    None => apply_mqserver(remote)?,
                }
            }
        }
        let mqcd_credentials = channel
            .and_then(|cd| Some((cd.UserIdentifier.unless_blank()?, cd.Password.get().into())));
        if let Some((user, password)) = self.credentials.clone().or(mqcd_credentials) {
            let refused = |why: xmitq_client::Error| failed(MQRC_NOT_AUTHORIZED, why.to_string());
            settings = settings.password(&user, &password).map_err(refused)?;
        }
        if let Some(name) = &self.application {
            settings = settings.application(name);
        }
        Ok(settings)
    }

    fn config_file(&self) -> OsString {
        let name =
            self.manager.trim_start_matches('*').replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let path_from = |variable: &str| std::env::var_os(variable).filter(|path| !path.is_empty());
        path_from(&format!("XMITQ_CONFIG_{name}"))
            .or_else(|| path_from("XMITQ_CONFIG"))
            .unwrap_or("xmitq.toml".into())
    }
}

fn check_tls(options: &MQSCO) -> Outcome {
    let are_blank = [
        options.KeyRepository.is_blank(),
        options.CryptoHardware.is_blank(),
        options.CertificateLabel.is_blank(),
    ];
    let must_be_zero = [
        options.AuthInfoRecCount,
        options.KeyResetCount,
        options.FipsRequired,
        options.CertificateValPolicy,
    ];
    let is_default = are_blank == [true; 3]
        && must_be_zero == [0; 4]
        && options.EncryptionPolicySuiteB[0] <= MQ_SUITE_B_NONE;
    require(
        is_default,
        MQRC_SCO_ERROR,
        "TLS options in MQSCO are not supported; leave MQSCO as MQSCO_DEFAULT, and set up TLS in \
         the client configuration file",
    )
}

fn apply_channel_definition(remote: &mut Remote, cd: &MQCD) -> Outcome {
    let has_exit =
        [cd.SecurityExit, cd.SendExit, cd.ReceiveExit].iter().any(|exit| !exit.is_blank())
            || cd.SendExitsDefined != 0
            || cd.ReceiveExitsDefined != 0;
    require(
        !has_exit,
        MQRC_CD_ERROR,
        "exits in MQCD are not supported; name the exits in the client configuration file",
    )?;
    let has_unsupported_fields =
        cd.SSLPeerNameLength != 0 || !cd.CertificateLabel.is_blank() || !cd.LocalAddress.is_blank();
    require(
        !has_unsupported_fields,
        MQRC_CD_ERROR,
        "the MQCD fields SSLPeerNamePtr, CertificateLabel and LocalAddress are not supported",
    )?;
    let compresses =
        cd.HdrCompList.iter().chain(&cd.MsgCompList).any(|&method| method > MQCOMPRESS_NONE);
    require(
        !compresses,
        MQRC_CD_ERROR,
        "compression in MQCD (HdrCompList, MsgCompList) is not supported; add the exit `compress` \
         to the client configuration file instead",
    )?;
    let is_below_default = (1..4 << 20).contains(&cd.MaxMsgLength);
    require(
        !is_below_default,
        MQRC_CD_ERROR,
        "MaxMsgLength in MQCD cannot be below the default of 4 MiB; for a lower limit, set \
         `max_message_size` on the queue instead",
    )?;
    require(
        cd.TransportType == MQXPT_TCP,
        MQRC_CD_ERROR,
        "TransportType in MQCD must be MQXPT_TCP",
    )?;
    let detail = "MQCD sets SSLCipherSpec, but the client configuration file has `tls = false`; \
                  enable TLS in that file, or leave SSLCipherSpec blank";
    require(
        cd.SSLCipherSpec.is_blank() || remote.tls.is_some(),
        MQRC_SSL_INITIALIZATION_ERROR,
        detail,
    )?;
    // MQCD_CLIENT_CONN_DEFAULT sets 1, which therefore does not count as a choice.
    if let Ok(seconds @ 2..) = u64::try_from(cd.HeartbeatInterval) {
        Arc::make_mut(&mut remote.def).heartbeat = Duration::from_secs(seconds.min(86_400));
    }
    set_channel_and_addresses(remote, &cd.ChannelName.get(), &cd.ConnectionName.get())
}

fn mqserver() -> Option<String> {
    std::env::var("MQSERVER").ok().filter(|server| !server.is_empty())
}

fn apply_mqserver(remote: &mut Remote) -> Outcome {
    let Some(server) = mqserver() else {
        return Ok(());
    };
    match server.rsplitn(3, '/').collect::<Vec<_>>()[..] {
        [address, transport, channel] if transport.eq_ignore_ascii_case("TCP") => {
            set_channel_and_addresses(remote, channel, address)
        }
        _ => Err(failed(
            MQRC_CHANNEL_CONFIG_ERROR,
            "MQSERVER must have the form CHANNEL/TCP/HOST(PORT)",
        )),
    }
}

fn set_channel_and_addresses(remote: &mut Remote, channel: &str, addresses: &str) -> Outcome {
    let def = Arc::make_mut(&mut remote.def);
    let invalid = |why| failed(MQRC_CHANNEL_CONFIG_ERROR, why);
    def.name = channel
        .parse()
        .map_err(|_| invalid("the channel name in MQCD or MQSERVER is not valid"))?;
    def.connect = connection_name::endpoints(addresses)
        .ok_or(invalid("the connection name in MQCD or MQSERVER must have the form HOST(PORT)"))?;
    Ok(())
}
