/* Calls that always fail with MQRC_FUNCTION_NOT_SUPPORTED, and their structures. They are declared
 * so that a program still builds if it refers to them but can run without them. Included by
 * cmqc.h. */
#ifndef XMITQ_UNSUPPORTED_H
#define XMITQ_UNSUPPORTED_H

#define MQBO_STRUC_ID "BO  "
#define MQBO_STRUC_ID_ARRAY 'B', 'O', ' ', ' '
#define MQBO_VERSION_1 1
#define MQBO_CURRENT_VERSION 1
#define MQBO_LENGTH_1 12
#define MQBO_CURRENT_LENGTH 12
#define MQBO_NONE 0

typedef struct tagMQBO {
    MQCHAR4 StrucId;
    MQLONG Version;
    MQLONG Options;
} MQBO, *PMQBO, **PPMQBO;

#define MQBO_DEFAULT {MQBO_STRUC_ID_ARRAY}, MQBO_VERSION_1, 0

#define MQSRO_STRUC_ID "SRO "
#define MQSRO_STRUC_ID_ARRAY 'S', 'R', 'O', ' '
#define MQSRO_VERSION_1 1
#define MQSRO_CURRENT_VERSION 1
#define MQSRO_LENGTH_1 16
#define MQSRO_CURRENT_LENGTH 16
#define MQSRO_NONE 0
#define MQSRO_FAIL_IF_QUIESCING 8192

#define MQSR_ACTION_PUBLICATION 1

typedef struct tagMQSRO {
    MQCHAR4 StrucId;
    MQLONG Version;
    MQLONG Options;
    MQLONG NumPubs;
} MQSRO, *PMQSRO, **PPMQSRO;

#define MQSRO_DEFAULT {MQSRO_STRUC_ID_ARRAY}, MQSRO_VERSION_1, 0, 0

#define MQSTS_STRUC_ID "STAT"
#define MQSTS_STRUC_ID_ARRAY 'S', 'T', 'A', 'T'
#define MQSTS_VERSION_1 1
#define MQSTS_VERSION_2 2
#define MQSTS_CURRENT_VERSION 2
#define MQSTS_LENGTH_1 224
#define MQSTS_LENGTH_2 280
#define MQSTS_CURRENT_LENGTH 280

#define MQSTAT_TYPE_ASYNC_ERROR 0
#define MQSTAT_TYPE_RECONNECTION 1
#define MQSTAT_TYPE_RECONNECTION_ERROR 2

typedef struct tagMQSTS {
    MQCHAR4 StrucId;
    MQLONG Version;
    MQLONG CompCode;
    MQLONG Reason;
    MQLONG PutSuccessCount;
    MQLONG PutWarningCount;
    MQLONG PutFailureCount;
    MQLONG ObjectType;
    MQCHAR48 ObjectName;
    MQCHAR48 ObjectQMgrName;
    MQCHAR48 ResolvedObjectName;
    MQCHAR48 ResolvedQMgrName;
    MQCHARV ObjectString;
    MQCHARV SubName;
    MQLONG OpenOptions;
    MQLONG SubOptions;
} MQSTS, *PMQSTS, **PPMQSTS;

#define MQSTS_DEFAULT {MQSTS_STRUC_ID_ARRAY}, MQSTS_VERSION_1, 0, 0, 0, 0, 0, MQOT_Q, {0}, {0}, \
    {0}, {0}, {MQCHARV_DEFAULT}, {MQCHARV_DEFAULT}, 0, 0

/* Message handles. */
#define MQTYPE_AS_SET 0
#define MQTYPE_NULL 2
#define MQTYPE_BOOLEAN 4
#define MQTYPE_BYTE_STRING 8
#define MQTYPE_INT8 16
#define MQTYPE_INT16 32
#define MQTYPE_INT32 64
#define MQTYPE_LONG 64
#define MQTYPE_INT64 128
#define MQTYPE_FLOAT32 256
#define MQTYPE_FLOAT64 512
#define MQTYPE_STRING 1024

#define MQVL_NULL_TERMINATED (-1)
#define MQVL_EMPTY_STRING 0

#define MQCMHO_STRUC_ID "CMHO"
#define MQCMHO_STRUC_ID_ARRAY 'C', 'M', 'H', 'O'
#define MQCMHO_VERSION_1 1
#define MQCMHO_CURRENT_VERSION 1
#define MQCMHO_LENGTH_1 12
#define MQCMHO_CURRENT_LENGTH 12
#define MQCMHO_DEFAULT_VALIDATION 0
#define MQCMHO_NO_VALIDATION 1
#define MQCMHO_VALIDATE 2
#define MQCMHO_NONE 0

typedef struct tagMQCMHO {
    MQCHAR4 StrucId;
    MQLONG Version;
    MQLONG Options;
} MQCMHO, *PMQCMHO, **PPMQCMHO;

#define MQCMHO_DEFAULT {MQCMHO_STRUC_ID_ARRAY}, MQCMHO_VERSION_1, 0

#define MQDMHO_STRUC_ID "DMHO"
#define MQDMHO_STRUC_ID_ARRAY 'D', 'M', 'H', 'O'
#define MQDMHO_VERSION_1 1
#define MQDMHO_CURRENT_VERSION 1
#define MQDMHO_LENGTH_1 12
#define MQDMHO_CURRENT_LENGTH 12
#define MQDMHO_NONE 0

typedef struct tagMQDMHO {
    MQCHAR4 StrucId;
    MQLONG Version;
    MQLONG Options;
} MQDMHO, *PMQDMHO, **PPMQDMHO;

#define MQDMHO_DEFAULT {MQDMHO_STRUC_ID_ARRAY}, MQDMHO_VERSION_1, 0

#define MQCOPY_NONE 0
#define MQCOPY_ALL 1
#define MQCOPY_FORWARD 2
#define MQCOPY_PUBLISH 4
#define MQCOPY_REPLY 8
#define MQCOPY_REPORT 0x10
#define MQCOPY_DEFAULT 0x16

#define MQPD_STRUC_ID "PD  "
#define MQPD_STRUC_ID_ARRAY 'P', 'D', ' ', ' '
#define MQPD_VERSION_1 1
#define MQPD_CURRENT_VERSION 1
#define MQPD_LENGTH_1 24
#define MQPD_CURRENT_LENGTH 24
#define MQPD_NONE 0
#define MQPD_SUPPORT_OPTIONAL 1
#define MQPD_SUPPORT_REQUIRED 1048576
#define MQPD_SUPPORT_REQUIRED_IF_LOCAL 1024
#define MQPD_REJECT_UNSUP_MASK (-1048576)
#define MQPD_ACCEPT_UNSUP_IF_XMIT_MASK 1047552
#define MQPD_ACCEPT_UNSUP_MASK 1023
#define MQPD_NO_CONTEXT 0
#define MQPD_USER_CONTEXT 1

typedef struct tagMQPD {
    MQCHAR4 StrucId;
    MQLONG Version;
    MQLONG Options;
    MQLONG Support;
    MQLONG Context;
    MQLONG CopyOptions;
} MQPD, *PMQPD, **PPMQPD;

#define MQPD_DEFAULT {MQPD_STRUC_ID_ARRAY}, MQPD_VERSION_1, 0, MQPD_SUPPORT_OPTIONAL, 0, \
    MQCOPY_DEFAULT

#define MQSMPO_STRUC_ID "SMPO"
#define MQSMPO_STRUC_ID_ARRAY 'S', 'M', 'P', 'O'
#define MQSMPO_VERSION_1 1
#define MQSMPO_CURRENT_VERSION 1
#define MQSMPO_LENGTH_1 20
#define MQSMPO_CURRENT_LENGTH 20
#define MQSMPO_SET_FIRST 0
#define MQSMPO_SET_PROP_UNDER_CURSOR 1
#define MQSMPO_SET_PROP_AFTER_CURSOR 2
#define MQSMPO_APPEND_PROPERTY 4
#define MQSMPO_SET_PROP_BEFORE_CURSOR 8
#define MQSMPO_NONE 0

typedef struct tagMQSMPO {
    MQCHAR4 StrucId;
    MQLONG Version;
    MQLONG Options;
    MQLONG ValueEncoding;
    MQLONG ValueCCSID;
} MQSMPO, *PMQSMPO, **PPMQSMPO;

#define MQSMPO_DEFAULT {MQSMPO_STRUC_ID_ARRAY}, MQSMPO_VERSION_1, 0, MQENC_NATIVE, MQCCSI_APPL

#define MQIMPO_STRUC_ID "IMPO"
#define MQIMPO_STRUC_ID_ARRAY 'I', 'M', 'P', 'O'
#define MQIMPO_VERSION_1 1
#define MQIMPO_CURRENT_VERSION 1
#define MQIMPO_LENGTH_1 64
#define MQIMPO_CURRENT_LENGTH 64
#define MQIMPO_CONVERT_TYPE 2
#define MQIMPO_QUERY_LENGTH 4
#define MQIMPO_INQ_FIRST 0
#define MQIMPO_INQ_NEXT 8
#define MQIMPO_INQ_PROP_UNDER_CURSOR 16
#define MQIMPO_CONVERT_VALUE 32
#define MQPROP_INQUIRE_ALL (MQPTR)(char *)"%", 0, 0, 1, MQCCSI_APPL
#define MQPROP_INQUIRE_ALL_USR (MQPTR)(char *)"usr.%", 0, 0, 5, MQCCSI_APPL
#define MQIMPO_NONE 0

typedef struct tagMQIMPO {
    MQCHAR4 StrucId;
    MQLONG Version;
    MQLONG Options;
    MQLONG RequestedEncoding;
    MQLONG RequestedCCSID;
    MQLONG ReturnedEncoding;
    MQLONG ReturnedCCSID;
    MQLONG Reserved1;
    MQCHARV ReturnedName;
    MQCHAR8 TypeString;
} MQIMPO, *PMQIMPO, **PPMQIMPO;

#define MQIMPO_DEFAULT {MQIMPO_STRUC_ID_ARRAY}, MQIMPO_VERSION_1, 0, MQENC_NATIVE, MQCCSI_APPL, \
    MQENC_NATIVE, 0, 0, {MQCHARV_DEFAULT}, {0}

#ifdef __cplusplus
extern "C" {
#endif

void MQENTRY MQBEGIN(MQHCONN Hconn, PMQVOID pBeginOptions, PMQLONG pCompCode, PMQLONG pReason);
void MQENTRY MQSET(MQHCONN Hconn, MQHOBJ Hobj, MQLONG SelectorCount, PMQLONG pSelectors,
    MQLONG IntAttrCount, PMQLONG pIntAttrs, MQLONG CharAttrLength, PMQCHAR pCharAttrs,
    PMQLONG pCompCode, PMQLONG pReason);
void MQENTRY MQSUBRQ(MQHCONN Hconn, MQHOBJ Hsub, MQLONG Action, PMQVOID pSubRqOpts,
    PMQLONG pCompCode, PMQLONG pReason);
void MQENTRY MQSTAT(MQHCONN Hconn, MQLONG Type, PMQVOID pStatus, PMQLONG pCompCode,
    PMQLONG pReason);
void MQENTRY MQCB(MQHCONN Hconn, MQLONG Operation, PMQVOID pCallbackDesc, MQHOBJ Hobj,
    PMQVOID pMsgDesc, PMQVOID pGetMsgOpts, PMQLONG pCompCode, PMQLONG pReason);
void MQENTRY MQCTL(MQHCONN Hconn, MQLONG Operation, PMQVOID pControlOpts, PMQLONG pCompCode,
    PMQLONG pReason);
void MQENTRY MQCRTMH(MQHCONN Hconn, PMQVOID pCrtMsgHOpts, PMQHMSG pHmsg, PMQLONG pCompCode,
    PMQLONG pReason);
void MQENTRY MQDLTMH(MQHCONN Hconn, PMQHMSG pHmsg, PMQVOID pDltMsgHOpts, PMQLONG pCompCode,
    PMQLONG pReason);
void MQENTRY MQSETMP(MQHCONN Hconn, MQHMSG Hmsg, PMQVOID pSetPropOpts, PMQVOID pName,
    PMQVOID pPropDesc, MQLONG Type, MQLONG ValueLength, PMQVOID pValue, PMQLONG pCompCode,
    PMQLONG pReason);
void MQENTRY MQINQMP(MQHCONN Hconn, MQHMSG Hmsg, PMQVOID pInqPropOpts, PMQVOID pName,
    PMQVOID pPropDesc, PMQLONG pType, MQLONG ValueLength, PMQVOID pValue, PMQLONG pDataLength,
    PMQLONG pCompCode, PMQLONG pReason);
void MQENTRY MQDLTMP(MQHCONN Hconn, MQHMSG Hmsg, PMQVOID pDltPropOpts, PMQVOID pName,
    PMQLONG pCompCode, PMQLONG pReason);
void MQENTRY MQBUFMH(MQHCONN Hconn, MQHMSG Hmsg, PMQVOID pBufMsgHOpts, PMQVOID pMsgDesc,
    MQLONG BufferLength, PMQVOID pBuffer, PMQLONG pDataLength, PMQLONG pCompCode, PMQLONG pReason);
void MQENTRY MQMHBUF(MQHCONN Hconn, MQHMSG Hmsg, PMQVOID pMsgHBufOpts, PMQVOID pName,
    PMQVOID pMsgDesc, MQLONG BufferLength, PMQVOID pBuffer, PMQLONG pDataLength,
    PMQLONG pCompCode, PMQLONG pReason);

#ifdef __cplusplus
}
#endif

#endif
