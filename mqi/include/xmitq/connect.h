/* The structures and options for MQCONNX. Included by cmqc.h. */
#ifndef XMITQ_CONNECT_H
#define XMITQ_CONNECT_H

#define MQHC_UNASSOCIATED_HCONN (-3)
#define MQHC_UNUSABLE_HCONN (-1)
#define MQHC_DEF_HCONN 0

/* MQCSP: the security parameters, which contain a user and a password. */
#define MQCSP_STRUC_ID "CSP "
#define MQCSP_STRUC_ID_ARRAY 'C', 'S', 'P', ' '
#define MQCSP_VERSION_1 1
#define MQCSP_VERSION_2 2
#define MQCSP_VERSION_3 3
#define MQCSP_CURRENT_VERSION 3
#define MQCSP_LENGTH_1 56
#define MQCSP_LENGTH_2 80
#define MQCSP_LENGTH_3 104
#define MQCSP_CURRENT_LENGTH 104
#define MQCSP_AUTH_NONE 0
#define MQCSP_AUTH_USER_ID_AND_PWD 1
#define MQCSP_AUTH_ID_TOKEN 2

typedef struct tagMQCSP {
    MQCHAR4 StrucId;
    MQLONG Version;
    MQLONG AuthenticationType;
    MQBYTE4 Reserved1;
    MQPTR CSPUserIdPtr;
    MQLONG CSPUserIdOffset;
    MQLONG CSPUserIdLength;
    MQBYTE8 Reserved2;
    MQPTR CSPPasswordPtr;
    MQLONG CSPPasswordOffset;
    MQLONG CSPPasswordLength;
    MQBYTE8 Reserved3;
    MQPTR InitialKeyPtr;
    MQLONG InitialKeyOffset;
    MQLONG InitialKeyLength;
    MQBYTE8 Reserved4;
    MQPTR TokenPtr;
    MQLONG TokenOffset;
    MQLONG TokenLength;
} MQCSP, *PMQCSP, **PPMQCSP;

#define MQCSP_DEFAULT {MQCSP_STRUC_ID_ARRAY}, MQCSP_VERSION_1, 0, {0}, NULL, 0, 0, {0}, NULL, 0, \
    0, {0}, NULL, 0, 0, {0}, NULL, 0, 0

/* MQSCO: the TLS options. xmitq reads its TLS settings from the client configuration file, so
 * MQCONNX refuses an MQSCO that differs from MQSCO_DEFAULT. */
#define MQSCO_STRUC_ID "SCO "
#define MQSCO_STRUC_ID_ARRAY 'S', 'C', 'O', ' '
#define MQSCO_VERSION_1 1
#define MQSCO_VERSION_2 2
#define MQSCO_VERSION_3 3
#define MQSCO_VERSION_4 4
#define MQSCO_VERSION_5 5
#define MQSCO_VERSION_6 6
#define MQSCO_CURRENT_VERSION 6
#define MQSCO_LENGTH_1 536
#define MQSCO_LENGTH_2 544
#define MQSCO_LENGTH_3 560
#define MQSCO_LENGTH_4 568
#define MQSCO_LENGTH_5 632
#define MQSCO_LENGTH_6 648
#define MQSCO_CURRENT_LENGTH 648
#define MQSCO_RESET_COUNT_DEFAULT 0
#define MQSCO_Q_MGR 1
#define MQSCO_CELL 2

#define MQSSL_FIPS_NO 0
#define MQSSL_FIPS_YES 1

#define MQAIR_STRUC_ID "AIR "
#define MQAIR_STRUC_ID_ARRAY 'A', 'I', 'R', ' '
#define MQAIR_VERSION_1 1
#define MQAIR_VERSION_2 2
#define MQAIR_CURRENT_VERSION 2
#define MQAIR_LENGTH_1 328
#define MQAIR_LENGTH_2 584
#define MQAIR_CURRENT_LENGTH 584

#define MQAIT_ALL 0
#define MQAIT_CRL_LDAP 1
#define MQAIT_OCSP 2
#define MQAIT_IDPW_OS 3
#define MQAIT_IDPW_LDAP 4

typedef struct tagMQAIR {
    MQCHAR4 StrucId;
    MQLONG Version;
    MQLONG AuthInfoType;
    MQCHAR264 AuthInfoConnName;
    PMQCHAR LDAPUserNamePtr;
    MQLONG LDAPUserNameOffset;
    MQLONG LDAPUserNameLength;
    MQCHAR32 LDAPPassword;
    MQCHAR256 OCSPResponderURL;
} MQAIR, *PMQAIR, **PPMQAIR;

#define MQAIR_DEFAULT {MQAIR_STRUC_ID_ARRAY}, MQAIR_VERSION_1, MQAIT_CRL_LDAP, {0}, NULL, 0, 0, \
    {0}, {0}

typedef struct tagMQSCO {
    MQCHAR4 StrucId;
    MQLONG Version;
    MQCHAR256 KeyRepository;
    MQCHAR256 CryptoHardware;
    MQLONG AuthInfoRecCount;
    MQLONG AuthInfoRecOffset;
    PMQAIR AuthInfoRecPtr;
    MQLONG KeyResetCount;
    MQLONG FipsRequired;
    MQLONG EncryptionPolicySuiteB[4];
    MQLONG CertificateValPolicy;
    MQCHAR64 CertificateLabel;
    MQPTR KeyRepoPasswordPtr;
    MQLONG KeyRepoPasswordOffset;
    MQLONG KeyRepoPasswordLength;
} MQSCO, *PMQSCO, **PPMQSCO;

#define MQSCO_DEFAULT {MQSCO_STRUC_ID_ARRAY}, MQSCO_VERSION_1, {0}, {0}, 0, 0, NULL, 0, 0, \
    {MQ_SUITE_B_NONE}, 0, {0}, NULL, 0, 0

#define MQCNO_STRUC_ID "CNO "
#define MQCNO_STRUC_ID_ARRAY 'C', 'N', 'O', ' '
#define MQCNO_VERSION_1 1
#define MQCNO_VERSION_2 2
#define MQCNO_VERSION_3 3
#define MQCNO_VERSION_4 4
#define MQCNO_VERSION_5 5
#define MQCNO_VERSION_6 6
#define MQCNO_VERSION_7 7
#define MQCNO_VERSION_8 8
#define MQCNO_CURRENT_VERSION 8
#define MQCNO_LENGTH_1 12
#define MQCNO_LENGTH_2 24
#define MQCNO_LENGTH_3 152
#define MQCNO_LENGTH_4 168
#define MQCNO_LENGTH_5 200
#define MQCNO_LENGTH_6 224
#define MQCNO_LENGTH_7 256
#define MQCNO_LENGTH_8 272
#define MQCNO_CURRENT_LENGTH 272
#define MQCNO_STANDARD_BINDING 0
#define MQCNO_FASTPATH_BINDING 1
#define MQCNO_SERIALIZE_CONN_TAG_Q_MGR 2
#define MQCNO_SERIALIZE_CONN_TAG_QSG 4
#define MQCNO_RESTRICT_CONN_TAG_Q_MGR 8
#define MQCNO_RESTRICT_CONN_TAG_QSG 0x10
#define MQCNO_HANDLE_SHARE_NONE 0x20
#define MQCNO_HANDLE_SHARE_BLOCK 0x40
#define MQCNO_HANDLE_SHARE_NO_BLOCK 0x80
#define MQCNO_SHARED_BINDING 0x100
#define MQCNO_ISOLATED_BINDING 0x200
#define MQCNO_LOCAL_BINDING 0x400
#define MQCNO_CLIENT_BINDING 0x800
#define MQCNO_ACCOUNTING_MQI_ENABLED 0x1000
#define MQCNO_ACCOUNTING_MQI_DISABLED 0x2000
#define MQCNO_ACCOUNTING_Q_ENABLED 0x4000
#define MQCNO_ACCOUNTING_Q_DISABLED 0x8000
#define MQCNO_NO_CONV_SHARING 0x10000
#define MQCNO_ALL_CONVS_SHARE 0x40000
#define MQCNO_CD_FOR_OUTPUT_ONLY 0x80000
#define MQCNO_USE_CD_SELECTION 0x100000
#define MQCNO_GENERATE_CONN_TAG 0x200000
#define MQCNO_RECONNECT_AS_DEF 0
#define MQCNO_RECONNECT 0x1000000
#define MQCNO_RECONNECT_DISABLED 0x2000000
#define MQCNO_RECONNECT_Q_MGR 0x4000000
#define MQCNO_ACTIVITY_TRACE_ENABLED 0x8000000
#define MQCNO_ACTIVITY_TRACE_DISABLED 0x10000000
#define MQCNO_NONE 0

#define MQCT_NONE XMITQ_ZEROS_128
#define MQCT_NONE_ARRAY 0

#define MQCONNID_NONE XMITQ_ZEROS_24
#define MQCONNID_NONE_ARRAY 0

#define MQAN_NONE "                            "
#define MQAN_NONE_ARRAY ' ', ' ', ' ', ' ', ' ', ' ', ' ', ' ', ' ', ' ', ' ', ' ', ' ', ' ', ' ', ' ', ' ', ' ', ' ', ' ', ' ', ' ', ' ', ' ', ' ', ' ', ' ', ' '

typedef struct tagMQCNO {
    MQCHAR4 StrucId;
    MQLONG Version;
    MQLONG Options;
    MQLONG ClientConnOffset;
    MQPTR ClientConnPtr;
    MQBYTE128 ConnTag;
    PMQSCO SSLConfigPtr;
    MQLONG SSLConfigOffset;
    MQBYTE24 ConnectionId;
    MQLONG SecurityParmsOffset;
    PMQCSP SecurityParmsPtr;
    PMQCHAR CCDTUrlPtr;
    MQLONG CCDTUrlOffset;
    MQLONG CCDTUrlLength;
    MQBYTE8 Reserved;
    MQCHAR28 ApplName;
    MQBYTE4 Reserved2;
    MQPTR BalanceParmsPtr;
    MQLONG BalanceParmsOffset;
    MQBYTE4 Reserved3;
} MQCNO, *PMQCNO, **PPMQCNO;

#define MQCNO_DEFAULT {MQCNO_STRUC_ID_ARRAY}, MQCNO_VERSION_1, 0, 0, NULL, {0}, NULL, 0, {0}, 0, \
    NULL, NULL, 0, 0, {0}, {MQAN_NONE_ARRAY}, {0}, NULL, 0, {0}

#endif
