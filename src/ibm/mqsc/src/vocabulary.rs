//! The object kinds and attributes of MQSC: their valid values, and why each may be lost.
//!
//! An attribute is written `NAME=DEFAULT`. A default with `|` lists every valid keyword, the
//! default first. A leading `#` marks a number, `@` the name of an object, and `!` a secret that is
//! never printed.

use crate::notes::Level::{self, Remark, Security, Task};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Manager,
    Local,
    Model,
    Remote,
    Alias,
    Channel,
    Listener,
    Topic,
    Subscription,
    Namelist,
    AuthInfo,
    ChannelRule,
    Authority,
    /// This kind has no equivalent, so its attributes are not read.
    Other(&'static str),
}

/// The words for each kind. The first is the canonical one.
const KINDS: &[(Kind, &[&str])] = &[
    (Kind::Manager, &["QMGR"]),
    (Kind::Local, &["QLOCAL", "QL"]),
    (Kind::Model, &["QMODEL", "QM"]),
    (Kind::Remote, &["QREMOTE", "QR"]),
    (Kind::Alias, &["QALIAS", "QA"]),
    (Kind::Channel, &["CHANNEL", "CHL"]),
    (Kind::Listener, &["LISTENER", "LSTR"]),
    (Kind::Topic, &["TOPIC"]),
    (Kind::Subscription, &["SUB"]),
    (Kind::Namelist, &["NAMELIST", "NL"]),
    (Kind::AuthInfo, &["AUTHINFO"]),
    (Kind::ChannelRule, &["CHLAUTH"]),
    (Kind::Authority, &["AUTHREC"]),
    (Kind::Other("PROCESS"), &["PROCESS", "PRO"]),
];
const OTHER_KINDS: &str = "ARCHIVE BUFFPOOL CFSTRUCT CHINIT CMDSERV COMMINFO CONN LOG MAXSMSGS POLICY PSID SECURITY \
    SERVICE SMDS SMDSCONN STGCLASS SYSTEM TRACE";

impl Kind {
    pub fn read(word: &str) -> Option<Self> {
        let known = KINDS.iter().find(|(_, words)| words.contains(&word)).map(|(kind, _)| *kind);
        known.or_else(|| OTHER_KINDS.split(' ').find(|other| *other == word).map(Self::Other))
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Other(word) => word,
            _ => KINDS.iter().find(|(kind, _)| *kind == self).map_or("", |(_, words)| words[0]),
        }
    }

    pub fn is_queue(self) -> bool {
        matches!(self, Self::Local | Self::Model | Self::Remote | Self::Alias)
    }

    /// Returns the name of the object from which DEFINE takes its defaults.
    pub fn template(self, subtype: &str) -> &'static str {
        match (self, subtype) {
            (Self::Local, _) => "SYSTEM.DEFAULT.LOCAL.QUEUE",
            (Self::Model, _) => "SYSTEM.DEFAULT.MODEL.QUEUE",
            (Self::Remote, _) => "SYSTEM.DEFAULT.REMOTE.QUEUE",
            (Self::Alias, _) => "SYSTEM.DEFAULT.ALIAS.QUEUE",
            (Self::Listener, _) => "SYSTEM.DEFAULT.LISTENER.TCP",
            (Self::Topic, _) => "SYSTEM.DEFAULT.TOPIC",
            (Self::Subscription, _) => "SYSTEM.DEFAULT.SUB",
            (Self::Namelist, _) => "SYSTEM.DEFAULT.NAMELIST",
            (Self::AuthInfo, "IDPWLDAP") => "SYSTEM.DEFAULT.AUTHINFO.IDPWLDAP",
            (Self::AuthInfo, _) => "SYSTEM.DEFAULT.AUTHINFO.IDPWOS",
            (Self::Channel, "SDR") => "SYSTEM.DEF.SENDER",
            (Self::Channel, "SVR") => "SYSTEM.DEF.SERVER",
            (Self::Channel, "RCVR") => "SYSTEM.DEF.RECEIVER",
            (Self::Channel, "RQSTR") => "SYSTEM.DEF.REQUESTER",
            (Self::Channel, "SVRCONN") => "SYSTEM.DEF.SVRCONN",
            (Self::Channel, "AMQP") => "SYSTEM.DEF.AMQP",
            _ => "",
        }
    }

    /// Looks up an attribute. Returns `None` if this kind does not have it.
    pub fn attribute(self, name: &str) -> Option<AttributeSpec> {
        let mut entries = self.entries();
        let unknown = AttributeSpec { name: "", spec: "!", level: Remark, why: NO_EQUIVALENT };
        // New releases of IBM MQ add attributes to these kinds, so unknown ones are accepted.
        entries
            .find(|spec| spec.name == name)
            .or(matches!(self, Self::Manager | Self::AuthInfo).then_some(unknown))
    }

    pub fn entries(self) -> impl Iterator<Item = AttributeSpec> {
        let groups =
            GROUPS.iter().filter(move |(kinds, ..)| kinds.is_empty() || kinds.contains(&self));
        groups.flat_map(|&(_, level, why, all)| {
            let entries = all.split_whitespace().filter_map(|entry| entry.split_once('='));
            entries.map(move |(name, spec)| AttributeSpec { name, spec, level, why })
        })
    }
}

/// One attribute of the table below, with the note to give if no converter takes it.
#[derive(Clone, Copy, Debug)]
pub struct AttributeSpec {
    pub name: &'static str,
    spec: &'static str,
    pub level: Level,
    pub why: &'static str,
}

impl AttributeSpec {
    pub fn default(&self) -> &'static str {
        self.spec.trim_start_matches(['#', '@', '!']).split('|').next().unwrap_or_default()
    }

    pub fn keywords(&self) -> Option<impl Iterator<Item = &'static str> + Clone + use<>> {
        self.spec.contains('|').then(|| self.spec.split('|'))
    }

    pub fn is_number(&self) -> bool {
        self.spec.starts_with('#')
    }

    pub fn is_name(&self) -> bool {
        self.spec.starts_with('@')
    }

    pub fn is_secret(&self) -> bool {
        self.spec.starts_with('!')
    }
}

const NO_EQUIVALENT: &str = "xmitq has no equivalent";
const NOT_APPLICABLE: &str = "the attribute does not apply to this object";
const CLUSTERS: &str = "IBM MQ clusters cannot be converted; for xmitq's own clusters, see \
                        docs/guides/cluster.md";
const MONITORING: &str = "xmitq has no event or statistics messages; use `xmitq status`, metrics \
                          and alerts instead";

const QUEUES: &[Kind] = &[Kind::Local, Kind::Model, Kind::Remote, Kind::Alias];
const LOCAL_OR_MODEL: &[Kind] = &[Kind::Local, Kind::Model];
const CHANNEL: &[Kind] = &[Kind::Channel];
const MANAGER: &[Kind] = &[Kind::Manager];

/// Each group has its kinds, the level and text of its note, and its attributes. A group with no
/// kinds applies to all kinds.
const GROUPS: &[(&[Kind], Level, &str, &str)] = &[
    (&[], Remark, NO_EQUIVALENT, "DESCR= CUSTOM= CMDSCOPE= QSGDISP=QMGR"),
    (QUEUES, Remark, NOT_APPLICABLE, "PUT=ENABLED|DISABLED"),
    (QUEUES, Remark, CLUSTERS, "CLUSTER= CLUSNL= CLWLPRTY=#0 CLWLRANK=#0 DEFBIND=OPEN"),
    (
        QUEUES,
        Remark,
        "in xmitq, a message is persistent unless its producer asks for a nonpersistent message",
        "DEFPSIST=YES|NO",
    ),
    (
        QUEUES,
        Remark,
        "in xmitq, a message has priority 0 unless its producer sets a priority",
        "DEFPRTY=#0",
    ),
    (
        QUEUES,
        Remark,
        NO_EQUIVALENT,
        "DEFPRESP=SYNC SCOPE=QMGR OTELTRAC=QMGR OTELPCTL=QMGR CAPEXPRY=NOLIMIT",
    ),
    (&[Kind::Local, Kind::Model, Kind::Alias], Remark, NOT_APPLICABLE, "GET=ENABLED|DISABLED"),
    (&[Kind::Local, Kind::Model, Kind::Alias], Remark, NO_EQUIVALENT, "DEFREADA=NO PROPCTL=COMPAT"),
    (
        LOCAL_OR_MODEL,
        Remark,
        NOT_APPLICABLE,
        "USAGE=NORMAL|XMITQ MAXDEPTH=#5000 MAXMSGL=#4194304 BOTHRESH=#0 BOQNAME=@",
    ),
    (LOCAL_OR_MODEL, Remark, CLUSTERS, "CLWLUSEQ=QMGR CLCHNAME="),
    (
        LOCAL_OR_MODEL,
        Remark,
        "xmitq does not trigger programs; run `xmitq get QUEUE --wait 1h --exec COMMAND`, or keep \
         the program running and waiting for messages",
        "TRIGGER=NO|YES TRIGTYPE=FIRST TRIGDPTH=#1 TRIGMPRI=#0 TRIGDATA= INITQ= PROCESS=",
    ),
    (
        LOCAL_OR_MODEL,
        Remark,
        "in xmitq, any number of programs may get from the queue, unless a program opens it for \
         exclusive input",
        "SHARE=YES|NO DEFSOPT=SHARED",
    ),
    (
        LOCAL_OR_MODEL,
        Remark,
        "xmitq always delivers messages in priority order",
        "MSGDLVSQ=PRIORITY|FIFO",
    ),
    (
        LOCAL_OR_MODEL,
        Remark,
        "to copy messages to a second queue, use an alias with a list of targets",
        "STREAMQ= STRMQOS=BESTEF",
    ),
    (
        LOCAL_OR_MODEL,
        Remark,
        MONITORING,
        "ACCTQ=QMGR MONQ=QMGR STATQ=QMGR QDEPTHHI=#80 QDEPTHLO=#20 QDPHIEV=DISABLED QDPLOEV=DISABLED \
         QDPMAXEV=ENABLED QSVCIEV=NONE QSVCINT=#999999999",
    ),
    (
        LOCAL_OR_MODEL,
        Remark,
        "in xmitq, only persistent messages survive a restart",
        "NPMCLASS=NORMAL",
    ),
    (
        LOCAL_OR_MODEL,
        Remark,
        NO_EQUIVALENT,
        "HARDENBO=YES|NO DISTL=NO RETINTVL=#999999999 IMGRCOVQ=QMGR MAXFSIZE=DEFAULT CFSTRUCT= INDXTYPE=NONE \
         STGCLASS=DEFAULT",
    ),
    (
        &[Kind::Model],
        Remark,
        "xmitq always deletes a dynamic queue when the connection that created it ends",
        "DEFTYPE=TEMPDYN",
    ),
    (&[Kind::Remote], Remark, NOT_APPLICABLE, "RNAME=@ RQMNAME=@ XMITQ=@"),
    (&[Kind::Alias], Remark, NOT_APPLICABLE, "TARGET=@ TARGTYPE=QUEUE|TOPIC"),
    (
        CHANNEL,
        Remark,
        NOT_APPLICABLE,
        "CHLTYPE=|SDR|SVR|RCVR|RQSTR|SVRCONN|CLNTCONN|CLUSSDR|CLUSRCVR|AMQP|MQTT CONNAME= XMITQ=@ BATCHSZ=#50 \
         DISCINT=#6000 HBINT=#300 SHORTTMR=#60 LONGTMR=#1200 MRRTY=#10 MRTMR=#1000 MAXMSGL=#4194304 \
         MAXINST=#999999999 PORT=#5672 QMNAME= MSGEXIT= MSGDATA=! SENDEXIT= SENDDATA=! RCVEXIT= RCVDATA=! \
         MREXIT= MRDATA=!",
    ),
    (
        CHANNEL,
        Security,
        NOT_APPLICABLE,
        "SSLCIPH= SSLCAUTH=REQUIRED|OPTIONAL SSLPEER= MCAUSER= PUTAUT=DEF|CTX|ONLYMCA|ALTMCA SCYEXIT= SCYDATA=!",
    ),
    (
        CHANNEL,
        Security,
        "to use a separate certificate for this channel, give the channel its own `tls` table",
        "CERTLABL=",
    ),
    (
        CHANNEL,
        Security,
        NO_EQUIVALENT,
        "USERID= PASSWORD=! MAXINSTC=#999999999 SPLPROT=PASSTHRU USECLTID=NO TPROOT=SYSTEM.BASE.TOPIC \
         JAASCFG= SSLKEYP=! SSLKEYR=",
    ),
    (CHANNEL, Remark, "xmitq channels always use TCP", "TRPTYPE=TCP MODENAME= TPNAME="),
    (
        CHANNEL,
        Remark,
        "an xmitq channel retries a failed connection forever",
        "SHORTRTY=#10 LONGRTY=#999999999",
    ),
    (
        CHANNEL,
        Remark,
        "to compress traffic, add \"compress\" to `send_receive_exits` at both ends of the channel",
        "COMPMSG=NONE COMPHDR=NONE",
    ),
    (
        CHANNEL,
        Remark,
        "to convert the character set of text messages, add the built-in exit `convert`",
        "CONVERT=NO|YES",
    ),
    (
        CHANNEL,
        Remark,
        "in xmitq, a nonpersistent message may be lost if the connection breaks",
        "NPMSPEED=FAST|NORMAL",
    ),
    (
        CHANNEL,
        Remark,
        "xmitq cannot turn off dead letters for only one channel; `dead_letter_queue = false` \
         turns off dead letters for all channels",
        "USEDLQ=YES|NO",
    ),
    (
        CHANNEL,
        Remark,
        "xmitq does not need this setting, because its channels send messages continuously and \
         resynchronise automatically",
        "BATCHINT=#0 BATCHLIM=#5000 BATCHHB=#0 SEQWRAP=#999999999",
    ),
    (CHANNEL, Remark, CLUSTERS, "CLUSTER= CLUSNL= CLWLPRTY=#0 CLWLRANK=#0 CLWLWGHT=#50 NETPRTY=#0"),
    (CHANNEL, Remark, MONITORING, "MONCHL=QMGR STATCHL=QMGR"),
    (
        CHANNEL,
        Remark,
        NO_EQUIVALENT,
        "LOCLADDR= KAINT=AUTO MCANAME= MCATYPE=PROCESS PROPCTL=COMPAT SHARECNV=#10 AFFINITY=PREFERRED CLNTWGHT=#0 \
         DEFRECON=NO AMQPKA=AUTO TMPMODEL=SYSTEM.DEFAULT.MODEL.QUEUE TMPQPRFX=AMQP.* DEFCDISP=PRIVATE BACKLOG=#4096 \
         PROTOCOL=",
    ),
    (
        &[Kind::Listener],
        Remark,
        "the agent listens on TCP whenever it is running",
        "TRPTYPE=TCP PORT=#0 IPADDR= CONTROL=QMGR",
    ),
    (
        &[Kind::Listener],
        Remark,
        NO_EQUIVALENT,
        "BACKLOG=#0 ADAPTER= COMMANDS= LOCLNAME= NTBNAMES= SESSIONS= SOCKET= TPNAME=",
    ),
    (
        &[Kind::Topic],
        Security,
        "in xmitq, only [[access]] entries control who may publish and subscribe",
        "PUB=ASPARENT SUB=ASPARENT DURSUB=ASPARENT WILDCARD=PASSTHRU",
    ),
    (
        &[Kind::Topic],
        Remark,
        "xmitq has one setting for all topics instead; `when_full` in [topics] decides what \
         happens when a subscription cannot accept a publication",
        "NPMSGDLV=ASPARENT PMSGDLV=ASPARENT USEDLQ=ASPARENT",
    ),
    (
        &[Kind::Topic],
        Remark,
        CLUSTERS,
        "CLUSTER= CLROUTE=DIRECT PROXYSUB=FIRSTUSE PUBSCOPE=ASPARENT SUBSCOPE=ASPARENT",
    ),
    (
        &[Kind::Topic],
        Remark,
        NO_EQUIVALENT,
        "TOPICSTR= TYPE=LOCAL DEFPRESP=ASPARENT DEFPRTY=ASPARENT DEFPSIST=ASPARENT MDURMDL= MNDURMDL= MCAST=ASPARENT \
         COMMINFO= CAPEXPRY=ASPARENT OTELTRAC=ASPARENT",
    ),
    (
        &[Kind::Subscription],
        Remark,
        NO_EQUIVALENT,
        "TOPICSTR= TOPICOBJ=@ DEST=@ DESTQMGR=@ DESTCLAS=PROVIDED|MANAGED SELECTOR= REQONLY=NO|YES WSCHEMA=TOPIC|CHAR \
         EXPIRY=UNLIMITED PSPROP=MSGPROP PUBACCT= PUBAPPID= PUBPRTY=ASPUB SUBLEVEL=#1 SUBSCOPE=ALL \
         SUBUSER= USERDATA=! VARUSER=ANY DISTYPE=RESOLVED",
    ),
    (
        &[Kind::Subscription],
        Task,
        "in xmitq, each publication keeps its own correlation id, so consumers must not select \
         messages by the DESTCORL value",
        "DESTCORL=",
    ),
    (&[Kind::Namelist], Remark, NO_EQUIVALENT, "NAMES= NLTYPE="),
    (&[Kind::AuthInfo], Security, NO_EQUIVALENT, "CHCKCLNT=REQDADM|REQUIRED|OPTIONAL|NONE"),
    (MANAGER, Remark, NOT_APPLICABLE, "DEADQ=@ DEFXMITQ=@ PSMODE=ENABLED|DISABLED|COMPAT"),
    (
        MANAGER,
        Security,
        NOT_APPLICABLE,
        "CHLAUTH=ENABLED|DISABLED CONNAUTH=SYSTEM.DEFAULT.AUTHINFO.IDPWOS",
    ),
    (
        MANAGER,
        Remark,
        "set `max_message_size` on each queue and channel instead",
        "MAXMSGL=#4194304",
    ),
    (MANAGER, Remark, "the agent's character set is always UTF-8", "CCSID=#1208"),
    (
        MANAGER,
        Remark,
        CLUSTERS,
        "REPOS= REPOSNL= CLWLUSEQ=LOCAL CLWLEXIT= CLWLDATA=! CLWLLEN=#100 CLWLMRUC=#999999999 DEFCLXQ=SCTQ PSCLUS=ENABLED",
    ),
    (
        MANAGER,
        Security,
        "xmitq always uses TLS 1.3, with the PEM files that [tls] names; to use a revocation list, \
         set `crl` in [tls]",
        "SSLKEYR= CERTLABL= KEYRPWD=! INITKEY=! SSLCRYP=! SSLCRLNL= SSLFIPS=NO SSLRKEYC=#0 SUITEB=NONE CERTVPOL=ANY",
    ),
    (
        MANAGER,
        Remark,
        "xmitq does not define channels automatically; to accept several partners on one receiver \
         channel, set its `partner` to a list of names, or to \"*\" for any partner",
        "CHAD=DISABLED CHADEXIT=",
    ),
    (
        MANAGER,
        Remark,
        MONITORING,
        "ACCTCONO=DISABLED ACCTINT=#1800 ACCTMQI=OFF ACCTQ=OFF ACTIVREC=MSG ACTVCONO=DISABLED ACTVTRC=OFF \
         AUTHOREV=DISABLED CHADEV=DISABLED CHLEV=DISABLED CMDEV=DISABLED CONFIGEV=DISABLED INHIBTEV=DISABLED \
         LOCALEV=DISABLED LOGGEREV=DISABLED MONACLS=QMGR MONCHL=OFF MONQ=OFF PERFMEV=DISABLED REMOTEEV=DISABLED \
         ROUTEREC=MSG SSLEV=DISABLED STATACLS=QMGR STATCHL=OFF STATINT=#1800 STATMQI=OFF STATQ=OFF STRSTPEV=ENABLED",
    ),
    (
        MANAGER,
        Remark,
        NO_EQUIVALENT,
        "IMGINTVL=60 IMGLOGLN=OFF IMGRCOVO=YES IMGRCOVQ=YES IMGSCHED=MANUAL IPADDRV=IPV4 MARKINT=5000 MAXHANDS=#256 \
         MAXPROPL=NOLIMIT MAXUMSGS=#10000 PARENT= PSNPMSG=DISCARD PSNPRES=NORMAL PSRTYCNT=#5 PSSYNCPT=IFPER \
         REVDNS=ENABLED SCHINIT=QMGR SCMDSERV=QMGR TREELIFE=#1800 TRIGINT=#999999999",
    ),
    (
        &[Kind::ChannelRule],
        Security,
        NO_EQUIVALENT,
        "TYPE=|BLOCKADDR|BLOCKUSER|SSLPEERMAP|QMGRMAP|USERMAP|ADDRESSMAP ACTION=ADD|REPLACE|REMOVE|REMOVEALL \
         USERSRC=MAP|NOACCESS|CHANNEL WARN=NO|YES CHCKCLNT=ASQMGR|REQUIRED|REQDADM ADDRESS= ADDRLIST= USERLIST= \
         CLNTUSER= QMNAME= SSLPEER= SSLCERTI= MCAUSER=",
    ),
    (
        &[Kind::Authority],
        Security,
        NO_EQUIVALENT,
        "OBJTYPE=|AUTHINFO|CHANNEL|CLNTCONN|COMMINFO|LISTENER|NAMELIST|PROCESS|QUEUE|QMGR|RQMNAME|SERVICE|TOPIC \
         PROFILE= PRINCIPAL= GROUP= AUTHADD= AUTHRMV= SERVCOMP=",
    ),
];
