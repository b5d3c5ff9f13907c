//! The structures of `mqi/include`, in their latest versions.
//!
//! They keep IBM's names, so that IBM's manuals explain them. A test compares their layouts with
//! the C headers. MQXQH omits the descriptor that is embedded at its end.

#![allow(non_snake_case, clippy::upper_case_acronyms)]

use crate::Text;
use std::mem::offset_of;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// A C pointer. The layouts are those of 64-bit systems.
pub type Pointer = u64;

/// A C structure for which any bytes are valid, and whose padding is declared as fields.
pub trait Structure: FromBytes + IntoBytes + Immutable + Copy {
    /// The name and offset of each field.
    const FIELDS: &[(&str, usize)];

    /// Reads any version of the structure. An earlier version is a prefix of the latest, and the
    /// fields that it does not have become zero.
    fn from_prefix(bytes: &[u8]) -> Self {
        let mut whole = Self::new_zeroed();
        let len = bytes.len().min(size_of::<Self>());
        whole.as_mut_bytes()[..len].copy_from_slice(&bytes[..len]);
        whole
    }

    /// Returns the names of the fields whose bytes differ.
    fn changed_fields(&self, other: &Self) -> Vec<&'static str> {
        let ends =
            Self::FIELDS.iter().skip(1).map(|&(_, offset)| offset).chain([size_of::<Self>()]);
        let mut changed = Vec::new();
        for (&(name, start), end) in Self::FIELDS.iter().zip(ends) {
            if self.as_bytes()[start..end] != other.as_bytes()[start..end] {
                changed.push(name);
            }
        }
        changed
    }
}

macro_rules! structures {
    ($($name:ident { $($field:ident: $type:ty,)* })*) => {
        $(
            #[derive(Clone, Copy, PartialEq, FromBytes, IntoBytes, Immutable)]
            #[repr(C)]
            pub struct $name { $(pub $field: $type,)* }

            impl Structure for $name {
                const FIELDS: &[(&str, usize)] = &[$((stringify!($field), offset_of!($name, $field)),)*];
            }
        )*

        #[cfg(test)]
        pub(super) const LAYOUTS: &[(&str, usize, &[(&str, usize)])] =
            &[$((stringify!($name), size_of::<$name>(), $name::FIELDS),)*];
    };
}

structures! {
    MQMD {
        StrucId: Text<4>, Version: i32, Report: i32, MsgType: i32, Expiry: i32, Feedback: i32,
        Encoding: i32, CodedCharSetId: i32, Format: Text<8>, Priority: i32, Persistence: i32,
        MsgId: [u8; 24], CorrelId: [u8; 24], BackoutCount: i32, ReplyToQ: Text<48>,
        ReplyToQMgr: Text<48>, UserIdentifier: Text<12>, AccountingToken: [u8; 32],
        ApplIdentityData: Text<32>, PutApplType: i32, PutApplName: Text<28>, PutDate: Text<8>,
        PutTime: Text<8>, ApplOriginData: Text<4>, GroupId: [u8; 24], MsgSeqNumber: i32,
        Offset: i32, MsgFlags: i32, OriginalLength: i32,
    }

    MQXQH {
        StrucId: Text<4>, Version: i32, RemoteQName: Text<48>, RemoteQMgrName: Text<48>,
    }

    MQMDE {
        StrucId: Text<4>, Version: i32, StrucLength: i32, Encoding: i32, CodedCharSetId: i32,
        Format: Text<8>, Flags: i32, GroupId: [u8; 24], MsgSeqNumber: i32, Offset: i32,
        MsgFlags: i32, OriginalLength: i32,
    }

    MQDLH {
        StrucId: Text<4>, Version: i32, Reason: i32, DestQName: Text<48>, DestQMgrName: Text<48>,
        Encoding: i32, CodedCharSetId: i32, Format: Text<8>, PutApplType: i32,
        PutApplName: Text<28>, PutDate: Text<8>, PutTime: Text<8>,
    }

    MQRFH {
        StrucId: Text<4>, Version: i32, StrucLength: i32, Encoding: i32, CodedCharSetId: i32,
        Format: Text<8>, Flags: i32,
    }

    MQCXP {
        StrucId: Text<4>, Version: i32, ExitId: i32, ExitReason: i32, ExitResponse: i32,
        ExitResponse2: i32, Feedback: i32, MaxSegmentLength: i32, ExitUserArea: [u8; 16],
        ExitData: Text<32>, MsgRetryCount: i32, MsgRetryInterval: i32, MsgRetryReason: i32,
        HeaderLength: i32, PartnerName: Text<48>, FAPLevel: i32, CapabilityFlags: i32,
        ExitNumber: i32, ExitSpace: i32, SSLCertUserid: Text<12>, SSLRemCertIssNameLength: i32,
        SSLRemCertIssNamePtr: Pointer, SecurityParms: Pointer, CurHdrCompression: i32,
        CurMsgCompression: i32, Hconn: i32, SharingConversations: i32, MCAUserSource: i32,
        _1: [u8; 4], pEntryPoints: Pointer, RemoteProduct: Text<4>, RemoteVersion: Text<8>,
        _2: [u8; 4],
    }

    MQCD {
        ChannelName: Text<20>, Version: i32, ChannelType: i32, TransportType: i32, Desc: Text<64>,
        QMgrName: Text<48>, XmitQName: Text<48>, ShortConnectionName: Text<20>, MCAName: Text<20>,
        ModeName: Text<8>, TpName: Text<64>, BatchSize: i32, DiscInterval: i32,
        ShortRetryCount: i32, ShortRetryInterval: i32, LongRetryCount: i32, LongRetryInterval: i32,
        SecurityExit: Text<128>, MsgExit: Text<128>, SendExit: Text<128>, ReceiveExit: Text<128>,
        SeqNumberWrap: i32, MaxMsgLength: i32, PutAuthority: i32, DataConversion: i32,
        SecurityUserData: Text<32>, MsgUserData: Text<32>, SendUserData: Text<32>,
        ReceiveUserData: Text<32>, UserIdentifier: Text<12>, Password: Text<12>,
        MCAUserIdentifier: Text<12>, MCAType: i32, ConnectionName: Text<264>,
        RemoteUserIdentifier: Text<12>, RemotePassword: Text<12>, MsgRetryExit: Text<128>,
        MsgRetryUserData: Text<32>, MsgRetryCount: i32, MsgRetryInterval: i32,
        HeartbeatInterval: i32, BatchInterval: i32, NonPersistentMsgSpeed: i32, StrucLength: i32,
        ExitNameLength: i32, ExitDataLength: i32, MsgExitsDefined: i32, SendExitsDefined: i32,
        ReceiveExitsDefined: i32, _1: [u8; 4], MsgExitPtr: Pointer, MsgUserDataPtr: Pointer,
        SendExitPtr: Pointer, SendUserDataPtr: Pointer, ReceiveExitPtr: Pointer,
        ReceiveUserDataPtr: Pointer, ClusterPtr: Pointer, ClustersDefined: i32,
        NetworkPriority: i32, LongMCAUserIdLength: i32, LongRemoteUserIdLength: i32,
        LongMCAUserIdPtr: Pointer, LongRemoteUserIdPtr: Pointer, MCASecurityId: [u8; 40],
        RemoteSecurityId: [u8; 40], SSLCipherSpec: Text<32>, SSLPeerNamePtr: Pointer,
        SSLPeerNameLength: i32, SSLClientAuth: i32, KeepAliveInterval: i32, LocalAddress: Text<48>,
        BatchHeartbeat: i32, HdrCompList: [i32; 2], MsgCompList: [i32; 16], CLWLChannelRank: i32,
        CLWLChannelPriority: i32, CLWLChannelWeight: i32, ChannelMonitoring: i32,
        ChannelStatistics: i32, SharingConversations: i32, PropertyControl: i32, MaxInstances: i32,
        MaxInstancesPerClient: i32, ClientChannelWeight: i32, ConnectionAffinity: i32,
        BatchDataLimit: i32, UseDLQ: i32, DefReconnect: i32, CertificateLabel: Text<64>,
        SPLProtection: i32, _2: [u8; 4],
    }

    MQCHARV {
        VSPtr: Pointer, VSOffset: i32, VSBufSize: i32, VSLength: i32, VSCCSID: i32,
    }

    MQCNO {
        StrucId: Text<4>, Version: i32, Options: i32, ClientConnOffset: i32, ClientConnPtr: Pointer,
        ConnTag: [u8; 128], SSLConfigPtr: Pointer, SSLConfigOffset: i32, ConnectionId: [u8; 24],
        SecurityParmsOffset: i32, SecurityParmsPtr: Pointer, CCDTUrlPtr: Pointer,
        CCDTUrlOffset: i32, CCDTUrlLength: i32, Reserved: [u8; 8], ApplName: Text<28>,
        Reserved2: [u8; 4], BalanceParmsPtr: Pointer, BalanceParmsOffset: i32, Reserved3: [u8; 4],
    }

    MQCSP {
        StrucId: Text<4>, Version: i32, AuthenticationType: i32, Reserved1: [u8; 4],
        CSPUserIdPtr: Pointer, CSPUserIdOffset: i32, CSPUserIdLength: i32, Reserved2: [u8; 8],
        CSPPasswordPtr: Pointer, CSPPasswordOffset: i32, CSPPasswordLength: i32, Reserved3: [u8; 8],
        InitialKeyPtr: Pointer, InitialKeyOffset: i32, InitialKeyLength: i32, Reserved4: [u8; 8],
        TokenPtr: Pointer, TokenOffset: i32, TokenLength: i32,
    }

    MQSCO {
        StrucId: Text<4>, Version: i32, KeyRepository: Text<256>, CryptoHardware: Text<256>,
        AuthInfoRecCount: i32, AuthInfoRecOffset: i32, AuthInfoRecPtr: Pointer, KeyResetCount: i32,
        FipsRequired: i32, EncryptionPolicySuiteB: [i32; 4], CertificateValPolicy: i32,
        CertificateLabel: Text<64>, _1: [u8; 4], KeyRepoPasswordPtr: Pointer,
        KeyRepoPasswordOffset: i32, KeyRepoPasswordLength: i32,
    }

    MQOD {
        StrucId: Text<4>, Version: i32, ObjectType: i32, ObjectName: Text<48>,
        ObjectQMgrName: Text<48>, DynamicQName: Text<48>, AlternateUserId: Text<12>,
        RecsPresent: i32, KnownDestCount: i32, UnknownDestCount: i32, InvalidDestCount: i32,
        ObjectRecOffset: i32, ResponseRecOffset: i32, ObjectRecPtr: Pointer,
        ResponseRecPtr: Pointer, AlternateSecurityId: [u8; 40], ResolvedQName: Text<48>,
        ResolvedQMgrName: Text<48>, ObjectString: MQCHARV, SelectionString: MQCHARV,
        ResObjectString: MQCHARV, ResolvedType: i32, _1: [u8; 4],
    }

    MQPMO {
        StrucId: Text<4>, Version: i32, Options: i32, Timeout: i32, Context: i32,
        KnownDestCount: i32, UnknownDestCount: i32, InvalidDestCount: i32, ResolvedQName: Text<48>,
        ResolvedQMgrName: Text<48>, RecsPresent: i32, PutMsgRecFields: i32, PutMsgRecOffset: i32,
        ResponseRecOffset: i32, PutMsgRecPtr: Pointer, ResponseRecPtr: Pointer,
        OriginalMsgHandle: i64, NewMsgHandle: i64, Action: i32, PubLevel: i32,
    }

    MQGMO {
        StrucId: Text<4>, Version: i32, Options: i32, WaitInterval: i32, Signal1: i32, Signal2: i32,
        ResolvedQName: Text<48>, MatchOptions: i32, GroupStatus: u8, SegmentStatus: u8,
        Segmentation: u8, Reserved1: u8, MsgToken: [u8; 16], ReturnedLength: i32, Reserved2: i32,
        MsgHandle: i64,
    }

    MQSD {
        StrucId: Text<4>, Version: i32, Options: i32, ObjectName: Text<48>,
        AlternateUserId: Text<12>, AlternateSecurityId: [u8; 40], SubExpiry: i32, _1: [u8; 4],
        ObjectString: MQCHARV, SubName: MQCHARV, SubUserData: MQCHARV, SubCorrelId: [u8; 24],
        PubPriority: i32, PubAccountingToken: [u8; 32], PubApplIdentityData: Text<32>, _2: [u8; 4],
        SelectionString: MQCHARV, SubLevel: i32, _3: [u8; 4], ResObjectString: MQCHARV,
    }
}
