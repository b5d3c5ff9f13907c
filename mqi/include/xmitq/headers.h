/* The headers that can come before a message body. In each header, Format, Encoding and
 * CodedCharSetId describe the data that follows that header. Included by cmqc.h. */
#ifndef XMITQ_HEADERS_H
#define XMITQ_HEADERS_H

/* MQXQH: the transmission header, which gives a message exit the destination and the descriptor. */
#define MQXQH_STRUC_ID "XQH "
#define MQXQH_STRUC_ID_ARRAY 'X', 'Q', 'H', ' '
#define MQXQH_VERSION_1 1
#define MQXQH_CURRENT_VERSION 1
#define MQXQH_LENGTH_1 428
#define MQXQH_CURRENT_LENGTH 428

typedef struct tagMQXQH {
    MQCHAR4 StrucId;
    MQLONG Version;
    MQCHAR48 RemoteQName;
    MQCHAR48 RemoteQMgrName;
    MQMD1 MsgDesc;
} MQXQH, *PMQXQH, **PPMQXQH;

#define MQXQH_DEFAULT {MQXQH_STRUC_ID_ARRAY}, MQXQH_VERSION_1, {0}, {0}, {MQMD1_DEFAULT}

/* MQMDE: the descriptor extension. It follows a version 1 MQMD, and has the version 2 fields. */
#define MQMDE_STRUC_ID "MDE "
#define MQMDE_STRUC_ID_ARRAY 'M', 'D', 'E', ' '
#define MQMDE_VERSION_2 2
#define MQMDE_CURRENT_VERSION 2
#define MQMDE_LENGTH_2 72
#define MQMDE_CURRENT_LENGTH 72

#define MQMDEF_NONE 0

typedef struct tagMQMDE {
    MQCHAR4 StrucId;
    MQLONG Version;
    MQLONG StrucLength;
    MQLONG Encoding;
    MQLONG CodedCharSetId;
    MQCHAR8 Format;
    MQLONG Flags;
    MQBYTE24 GroupId;
    MQLONG MsgSeqNumber;
    MQLONG Offset;
    MQLONG MsgFlags;
    MQLONG OriginalLength;
} MQMDE, *PMQMDE, **PPMQMDE;

#define MQMDE_DEFAULT {MQMDE_STRUC_ID_ARRAY}, MQMDE_VERSION_2, MQMDE_LENGTH_2, MQENC_NATIVE, 0, \
    {MQFMT_NONE_ARRAY}, 0, {0}, 1, 0, 0, MQOL_UNDEFINED

/* MQDLH: the header that comes before the body of a dead letter. */
#define MQDLH_STRUC_ID "DLH "
#define MQDLH_STRUC_ID_ARRAY 'D', 'L', 'H', ' '
#define MQDLH_VERSION_1 1
#define MQDLH_CURRENT_VERSION 1
#define MQDLH_LENGTH_1 172
#define MQDLH_CURRENT_LENGTH 172

typedef struct tagMQDLH {
    MQCHAR4 StrucId;
    MQLONG Version;
    MQLONG Reason;
    MQCHAR48 DestQName;
    MQCHAR48 DestQMgrName;
    MQLONG Encoding;
    MQLONG CodedCharSetId;
    MQCHAR8 Format;
    MQLONG PutApplType;
    MQCHAR28 PutApplName;
    MQCHAR8 PutDate;
    MQCHAR8 PutTime;
} MQDLH, *PMQDLH, **PPMQDLH;

#define MQDLH_DEFAULT {MQDLH_STRUC_ID_ARRAY}, MQDLH_VERSION_1, 0, {0}, {0}, 0, 0, \
    {MQFMT_NONE_ARRAY}, 0, {0}, {0}, {0}

/* MQRFH: a header that is followed by names and values, which StrucLength includes. cmqpsc.h
 * defines the names and values that the broker uses. */
#define MQRFH_STRUC_ID "RFH "
#define MQRFH_STRUC_ID_ARRAY 'R', 'F', 'H', ' '
#define MQRFH_VERSION_1 1
#define MQRFH_VERSION_2 2
#define MQRFH_STRUC_LENGTH_FIXED 32
#define MQRFH_STRUC_LENGTH_FIXED_2 36
#define MQRFH_LENGTH_1 32
#define MQRFH_CURRENT_LENGTH 32
#define MQRFH_NONE 0
#define MQRFH_NO_FLAGS 0
#define MQRFH_FLAGS_RESTRICTED_MASK (-65536)

#define MQRFH2_LENGTH_2 36
#define MQRFH2_CURRENT_LENGTH 36

typedef struct tagMQRFH {
    MQCHAR4 StrucId;
    MQLONG Version;
    MQLONG StrucLength;
    MQLONG Encoding;
    MQLONG CodedCharSetId;
    MQCHAR8 Format;
    MQLONG Flags;
} MQRFH, *PMQRFH, **PPMQRFH;

#define MQRFH_DEFAULT {MQRFH_STRUC_ID_ARRAY}, MQRFH_VERSION_1, MQRFH_STRUC_LENGTH_FIXED, \
    MQENC_NATIVE, 0, {MQFMT_NONE_ARRAY}, 0

/* xmitq treats the structures below as part of the message body, and does not read them. */
typedef struct tagMQRFH2 {
    MQCHAR4 StrucId;
    MQLONG Version;
    MQLONG StrucLength;
    MQLONG Encoding;
    MQLONG CodedCharSetId;
    MQCHAR8 Format;
    MQLONG Flags;
    MQLONG NameValueCCSID;
} MQRFH2, *PMQRFH2, **PPMQRFH2;

#define MQRFH2_DEFAULT {MQRFH_STRUC_ID_ARRAY}, MQRFH_VERSION_2, MQRFH_STRUC_LENGTH_FIXED_2, \
    MQENC_NATIVE, MQCCSI_INHERIT, {MQFMT_NONE_ARRAY}, 0, 1208

#define MQRMH_STRUC_ID "RMH "
#define MQRMH_STRUC_ID_ARRAY 'R', 'M', 'H', ' '
#define MQRMH_VERSION_1 1
#define MQRMH_CURRENT_VERSION 1
#define MQRMH_LENGTH_1 108
#define MQRMH_CURRENT_LENGTH 108

#define MQRMHF_NOT_LAST 0
#define MQRMHF_LAST 1

#define MQOII_NONE XMITQ_ZEROS_24
#define MQOII_NONE_ARRAY 0

typedef struct tagMQRMH {
    MQCHAR4 StrucId;
    MQLONG Version;
    MQLONG StrucLength;
    MQLONG Encoding;
    MQLONG CodedCharSetId;
    MQCHAR8 Format;
    MQLONG Flags;
    MQCHAR8 ObjectType;
    MQBYTE24 ObjectInstanceId;
    MQLONG SrcEnvLength;
    MQLONG SrcEnvOffset;
    MQLONG SrcNameLength;
    MQLONG SrcNameOffset;
    MQLONG DestEnvLength;
    MQLONG DestEnvOffset;
    MQLONG DestNameLength;
    MQLONG DestNameOffset;
    MQLONG DataLogicalLength;
    MQLONG DataLogicalOffset;
    MQLONG DataLogicalOffset2;
} MQRMH, *PMQRMH, **PPMQRMH;

#define MQRMH_DEFAULT {MQRMH_STRUC_ID_ARRAY}, MQRMH_VERSION_1, 0, MQENC_NATIVE, 0, \
    {MQFMT_NONE_ARRAY}, 0, {0}, {0}, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0

#define MQTM_STRUC_ID "TM  "
#define MQTM_STRUC_ID_ARRAY 'T', 'M', ' ', ' '
#define MQTM_VERSION_1 1
#define MQTM_CURRENT_VERSION 1
#define MQTM_LENGTH_1 684
#define MQTM_CURRENT_LENGTH 684

#define MQTMC_STRUC_ID "TMC "
#define MQTMC_STRUC_ID_ARRAY 'T', 'M', 'C', ' '
#define MQTMC_VERSION_1 "   1"
#define MQTMC_VERSION_1_ARRAY ' ', ' ', ' ', '1'
#define MQTMC_VERSION_2 "   2"
#define MQTMC_VERSION_2_ARRAY ' ', ' ', ' ', '2'
#define MQTMC_CURRENT_VERSION "   2"
#define MQTMC_CURRENT_VERSION_ARRAY ' ', ' ', ' ', '2'

#define MQTMC2_LENGTH_1 684
#define MQTMC2_LENGTH_2 732
#define MQTMC2_CURRENT_LENGTH 732

typedef struct tagMQTM {
    MQCHAR4 StrucId;
    MQLONG Version;
    MQCHAR48 QName;
    MQCHAR48 ProcessName;
    MQCHAR64 TriggerData;
    MQLONG ApplType;
    MQCHAR256 ApplId;
    MQCHAR128 EnvData;
    MQCHAR128 UserData;
} MQTM, *PMQTM, **PPMQTM;

#define MQTM_DEFAULT {MQTM_STRUC_ID_ARRAY}, MQTM_VERSION_1, {0}, {0}, {0}, 0, {0}, {0}, {0}

typedef struct tagMQTMC2 {
    MQCHAR4 StrucId;
    MQCHAR4 Version;
    MQCHAR48 QName;
    MQCHAR48 ProcessName;
    MQCHAR64 TriggerData;
    MQCHAR4 ApplType;
    MQCHAR256 ApplId;
    MQCHAR128 EnvData;
    MQCHAR128 UserData;
    MQCHAR48 QMgrName;
} MQTMC2, *PMQTMC2, **PPMQTMC2;

#define MQTMC2_DEFAULT {MQTMC_STRUC_ID_ARRAY}, {MQTMC_VERSION_2_ARRAY}, {0}, {0}, {0}, {0}, {0}, \
    {0}, {0}, {0}

#endif
