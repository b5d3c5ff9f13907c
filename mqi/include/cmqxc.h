/* Declarations for channel exits that were written for IBM MQ. docs/reference/ibm-exits.md
 * describes how xmitq calls them.
 *
 * MQStart is not declared, because exits define it with different signatures. xmitq does not need
 * or call MQStart. */
#ifndef MQXC_INCLUDED
#define MQXC_INCLUDED

#include "cmqc.h"

/* MQCD: the channel definition. */
#define MQCD_VERSION_1 1
#define MQCD_VERSION_2 2
#define MQCD_VERSION_3 3
#define MQCD_VERSION_4 4
#define MQCD_VERSION_5 5
#define MQCD_VERSION_6 6
#define MQCD_VERSION_7 7
#define MQCD_VERSION_8 8
#define MQCD_VERSION_9 9
#define MQCD_VERSION_10 10
#define MQCD_VERSION_11 11
#define MQCD_VERSION_12 12
#define MQCD_CURRENT_VERSION 12
#define MQCD_LENGTH_1 984
#define MQCD_LENGTH_2 1312
#define MQCD_LENGTH_3 1480
#define MQCD_LENGTH_4 1568
#define MQCD_LENGTH_5 1584
#define MQCD_LENGTH_6 1688
#define MQCD_LENGTH_7 1792
#define MQCD_LENGTH_8 1888
#define MQCD_LENGTH_9 1912
#define MQCD_LENGTH_10 1920
#define MQCD_LENGTH_11 1984
#define MQCD_LENGTH_12 1992
#define MQCD_CURRENT_LENGTH 1992

#define MQCHT_SENDER 1
#define MQCHT_SERVER 2
#define MQCHT_RECEIVER 3
#define MQCHT_REQUESTER 4
#define MQCHT_ALL 5
#define MQCHT_CLNTCONN 6
#define MQCHT_SVRCONN 7
#define MQCHT_CLUSRCVR 8
#define MQCHT_CLUSSDR 9
#define MQCHT_MQTT 10
#define MQCHT_AMQP 11

#define MQXPT_ALL (-1)
#define MQXPT_LOCAL 0
#define MQXPT_LU62 1
#define MQXPT_TCP 2
#define MQXPT_NETBIOS 3
#define MQXPT_SPX 4
#define MQXPT_DECNET 5
#define MQXPT_UDP 6

#define MQPA_DEFAULT 1
#define MQPA_CONTEXT 2
#define MQPA_ONLY_MCA 3
#define MQPA_ALTERNATE_OR_MCA 4

#define MQCDC_NO_SENDER_CONVERSION 0
#define MQCDC_SENDER_CONVERSION 1

#define MQMCAT_PROCESS 1
#define MQMCAT_THREAD 2

#define MQNPMS_NORMAL 1
#define MQNPMS_FAST 2

#define MQSCA_REQUIRED 0
#define MQSCA_OPTIONAL 1
#define MQSCA_NEVER_REQUIRED 2

#define MQKAI_AUTO (-1)

#define MQCOMPRESS_NOT_AVAILABLE (-1)
#define MQCOMPRESS_NONE 0
#define MQCOMPRESS_RLE 1
#define MQCOMPRESS_ZLIBFAST 2
#define MQCOMPRESS_ZLIBHIGH 4
#define MQCOMPRESS_SYSTEM 8
#define MQCOMPRESS_LZ4FAST 16
#define MQCOMPRESS_LZ4HIGH 32
#define MQCOMPRESS_ANY 268435455

#define MQCAFTY_NONE 0
#define MQCAFTY_PREFERRED 1

#define MQRCN_NO 0
#define MQRCN_YES 1
#define MQRCN_Q_MGR 2
#define MQRCN_DISABLED 3

#define MQSPL_PASSTHRU 0
#define MQSPL_REMOVE 1
#define MQSPL_AS_POLICY 2

typedef struct tagMQCD {
    MQCHAR ChannelName[20];
    MQLONG Version;
    MQLONG ChannelType;
    MQLONG TransportType;
    MQCHAR Desc[64];
    MQCHAR QMgrName[48];
    MQCHAR XmitQName[48];
    MQCHAR ShortConnectionName[20];
    MQCHAR MCAName[20];
    MQCHAR ModeName[8];
    MQCHAR TpName[64];
    MQLONG BatchSize;
    MQLONG DiscInterval;
    MQLONG ShortRetryCount;
    MQLONG ShortRetryInterval;
    MQLONG LongRetryCount;
    MQLONG LongRetryInterval;
    MQCHAR SecurityExit[128];
    MQCHAR MsgExit[128];
    MQCHAR SendExit[128];
    MQCHAR ReceiveExit[128];
    MQLONG SeqNumberWrap;
    MQLONG MaxMsgLength;
    MQLONG PutAuthority;
    MQLONG DataConversion;
    MQCHAR SecurityUserData[32];
    MQCHAR MsgUserData[32];
    MQCHAR SendUserData[32];
    MQCHAR ReceiveUserData[32];
    MQCHAR UserIdentifier[12];
    MQCHAR Password[12];
    MQCHAR MCAUserIdentifier[12];
    MQLONG MCAType;
    MQCHAR ConnectionName[264];
    MQCHAR RemoteUserIdentifier[12];
    MQCHAR RemotePassword[12];
    MQCHAR MsgRetryExit[128];
    MQCHAR MsgRetryUserData[32];
    MQLONG MsgRetryCount;
    MQLONG MsgRetryInterval;
    MQLONG HeartbeatInterval;
    MQLONG BatchInterval;
    MQLONG NonPersistentMsgSpeed;
    MQLONG StrucLength;
    MQLONG ExitNameLength;
    MQLONG ExitDataLength;
    MQLONG MsgExitsDefined;
    MQLONG SendExitsDefined;
    MQLONG ReceiveExitsDefined;
    MQPTR MsgExitPtr;
    MQPTR MsgUserDataPtr;
    MQPTR SendExitPtr;
    MQPTR SendUserDataPtr;
    MQPTR ReceiveExitPtr;
    MQPTR ReceiveUserDataPtr;
    MQPTR ClusterPtr;
    MQLONG ClustersDefined;
    MQLONG NetworkPriority;
    MQLONG LongMCAUserIdLength;
    MQLONG LongRemoteUserIdLength;
    MQPTR LongMCAUserIdPtr;
    MQPTR LongRemoteUserIdPtr;
    MQBYTE40 MCASecurityId;
    MQBYTE40 RemoteSecurityId;
    MQCHAR SSLCipherSpec[32];
    MQPTR SSLPeerNamePtr;
    MQLONG SSLPeerNameLength;
    MQLONG SSLClientAuth;
    MQLONG KeepAliveInterval;
    MQCHAR LocalAddress[48];
    MQLONG BatchHeartbeat;
    MQLONG HdrCompList[2];
    MQLONG MsgCompList[16];
    MQLONG CLWLChannelRank;
    MQLONG CLWLChannelPriority;
    MQLONG CLWLChannelWeight;
    MQLONG ChannelMonitoring;
    MQLONG ChannelStatistics;
    MQLONG SharingConversations;
    MQLONG PropertyControl;
    MQLONG MaxInstances;
    MQLONG MaxInstancesPerClient;
    MQLONG ClientChannelWeight;
    MQLONG ConnectionAffinity;
    MQLONG BatchDataLimit;
    MQLONG UseDLQ;
    MQLONG DefReconnect;
    MQCHAR CertificateLabel[64];
    MQLONG SPLProtection;
} MQCD, *PMQCD, **PPMQCD;

#define MQCD_DEFAULT {0}, MQCD_VERSION_6, MQCHT_SENDER, MQXPT_LU62, {0}, {0}, {0}, {0}, {0}, {0}, \
    {0}, 50, 6000, 10, 60, 999999999, 1200, {0}, {0}, {0}, {0}, 999999999, 4194304, MQPA_DEFAULT, \
    0, {0}, {0}, {0}, {0}, {0}, {0}, {0}, MQMCAT_PROCESS, {0}, {0}, {0}, {0}, {0}, 10, 1000, 300, \
    0, MQNPMS_FAST, MQCD_LENGTH_6, MQ_EXIT_NAME_LENGTH, MQ_EXIT_DATA_LENGTH, 0, 0, 0, NULL, NULL, \
    NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0, NULL, NULL, {0}, {0}, {0}, NULL, 0, 0, MQKAI_AUTO, \
    {0}, 0, {0, -1}, {0, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1}, 0, 0, 50, 0, \
    0, 10, 0, 999999999, 999999999, 0, MQCAFTY_PREFERRED, 5000, MQUSEDLQ_YES, 0, {0}, 0

/* The initial values of an MQCD that a client passes to MQCONNX. */
#define MQCD_CLIENT_CONN_DEFAULT {0}, MQCD_VERSION_6, MQCHT_CLNTCONN, MQXPT_TCP, {0}, {0}, {0}, \
    {0}, {0}, {0}, {0}, 50, 6000, 10, 60, 999999999, 1200, {0}, {0}, {0}, {0}, 999999999, 4194304, \
    MQPA_DEFAULT, 0, {0}, {0}, {0}, {0}, {0}, {0}, {0}, MQMCAT_PROCESS, {0}, {0}, {0}, {0}, {0}, \
    10, 1000, 1, 0, MQNPMS_FAST, MQCD_LENGTH_6, MQ_EXIT_NAME_LENGTH, MQ_EXIT_DATA_LENGTH, 0, 0, 0, \
    NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, 0, 0, 0, NULL, NULL, {0}, {0}, {0}, NULL, 0, 0, \
    MQKAI_AUTO, {0}, 0, {0, -1}, {0, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1}, \
    0, 0, 50, 0, 0, 10, 0, 999999999, 999999999, 0, MQCAFTY_PREFERRED, 5000, MQUSEDLQ_YES, 0, {0}, \
    0

/* MQCXP: the exit parameters, which include the reason for the call and the exit's response. */
#define MQCXP_STRUC_ID "CXP "
#define MQCXP_STRUC_ID_ARRAY 'C', 'X', 'P', ' '
#define MQCXP_VERSION_1 1
#define MQCXP_VERSION_2 2
#define MQCXP_VERSION_3 3
#define MQCXP_VERSION_4 4
#define MQCXP_VERSION_5 5
#define MQCXP_VERSION_6 6
#define MQCXP_VERSION_7 7
#define MQCXP_VERSION_8 8
#define MQCXP_VERSION_9 9
#define MQCXP_CURRENT_VERSION 9
#define MQCXP_LENGTH_3 156
#define MQCXP_LENGTH_4 156
#define MQCXP_LENGTH_5 160
#define MQCXP_LENGTH_6 200
#define MQCXP_LENGTH_7 208
#define MQCXP_LENGTH_8 224
#define MQCXP_LENGTH_9 240
#define MQCXP_CURRENT_LENGTH 240

#define MQXT_API_CROSSING_EXIT 1
#define MQXT_API_EXIT 2
#define MQXT_CHANNEL_SEC_EXIT 11
#define MQXT_CHANNEL_MSG_EXIT 12
#define MQXT_CHANNEL_SEND_EXIT 13
#define MQXT_CHANNEL_RCV_EXIT 14
#define MQXT_CHANNEL_MSG_RETRY_EXIT 15
#define MQXT_CHANNEL_AUTO_DEF_EXIT 16
#define MQXT_CLUSTER_WORKLOAD_EXIT 20
#define MQXT_PUBSUB_ROUTING_EXIT 21
#define MQXT_PUBLISH_EXIT 22
#define MQXT_PRECONNECT_EXIT 23

#define MQXR_BEFORE 1
#define MQXR_AFTER 2
#define MQXR_CONNECTION 3
#define MQXR_BEFORE_CONVERT 4
#define MQXR_INIT 11
#define MQXR_TERM 12
#define MQXR_MSG 13
#define MQXR_XMIT 14
#define MQXR_SEC_MSG 15
#define MQXR_INIT_SEC 16
#define MQXR_RETRY 17
#define MQXR_AUTO_CLUSSDR 18
#define MQXR_AUTO_RECEIVER 19
#define MQXR_CLWL_OPEN 20
#define MQXR_CLWL_PUT 21
#define MQXR_CLWL_MOVE 22
#define MQXR_CLWL_REPOS 23
#define MQXR_CLWL_REPOS_MOVE 24
#define MQXR_END_BATCH 25
#define MQXR_ACK_RECEIVED 26
#define MQXR_AUTO_SVRCONN 27
#define MQXR_AUTO_CLUSRCVR 28
#define MQXR_SEC_PARMS 29
#define MQXR_PUBLICATION 30
#define MQXR_PRECONNECT 31

#define MQXCC_FAILED (-8)
#define MQXCC_REQUEST_ACK (-7)
#define MQXCC_CLOSE_CHANNEL (-6)
#define MQXCC_SUPPRESS_EXIT (-5)
#define MQXCC_SEND_SEC_MSG (-4)
#define MQXCC_SEND_AND_REQUEST_SEC_MSG (-3)
#define MQXCC_SKIP_FUNCTION (-2)
#define MQXCC_SUPPRESS_FUNCTION (-1)
#define MQXCC_OK 0

#define MQXR2_PUT_WITH_DEF_ACTION 0
#define MQXR2_USE_AGENT_BUFFER 0
#define MQXR2_DEFAULT_CONTINUATION 0
#define MQXR2_STATIC_CACHE 0
#define MQXR2_PUT_WITH_DEF_USERID 1
#define MQXR2_PUT_WITH_MSG_USERID 2
#define MQXR2_USE_EXIT_BUFFER 4
#define MQXR2_CONTINUE_CHAIN 8
#define MQXR2_SUPPRESS_CHAIN 0x10
#define MQXR2_DYNAMIC_CACHE 0x20

#define MQCF_NONE 0
#define MQCF_DIST_LISTS 1

#define MQXUA_NONE XMITQ_ZEROS_16
#define MQXUA_NONE_ARRAY 0

typedef struct tagMQCXP {
    MQCHAR4 StrucId;
    MQLONG Version;
    MQLONG ExitId;
    MQLONG ExitReason;
    MQLONG ExitResponse;
    MQLONG ExitResponse2;
    MQLONG Feedback;
    MQLONG MaxSegmentLength;
    MQBYTE16 ExitUserArea;
    MQCHAR32 ExitData;
    MQLONG MsgRetryCount;
    MQLONG MsgRetryInterval;
    MQLONG MsgRetryReason;
    MQLONG HeaderLength;
    MQCHAR48 PartnerName;
    MQLONG FAPLevel;
    MQLONG CapabilityFlags;
    MQLONG ExitNumber;
    MQLONG ExitSpace;
    MQCHAR12 SSLCertUserid;
    MQLONG SSLRemCertIssNameLength;
    MQPTR SSLRemCertIssNamePtr;
    PMQCSP SecurityParms;
    MQLONG CurHdrCompression;
    MQLONG CurMsgCompression;
    MQHCONN Hconn;
    MQBOOL SharingConversations;
    MQLONG MCAUserSource;
    PMQIEP pEntryPoints;
    MQCHAR4 RemoteProduct;
    MQCHAR8 RemoteVersion;
} MQCXP, *PMQCXP, **PPMQCXP;

typedef void MQENTRY MQ_CHANNEL_EXIT(PMQVOID pChannelExitParms, PMQVOID pChannelDefinition,
    PMQLONG pDataLength, PMQLONG pAgentBufferLength, PMQVOID pAgentBuffer,
    PMQLONG pExitBufferLength, PMQPTR pExitBufferAddr);
typedef MQ_CHANNEL_EXIT *PMQ_CHANNEL_EXIT;

#endif
