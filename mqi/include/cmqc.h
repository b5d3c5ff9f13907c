/* The MQI of xmitq, for C source that was written for IBM MQ. Link with -lmqm.
 *
 * Names, numbers and layouts are those of 64-bit Linux. Not everything that is declared here is
 * supported: docs/reference/mqi.md lists what is supported, and an MQI call fails if it uses
 * anything else.
 *
 * Text fields are padded with blanks, and have no terminator. A NUL ends a field early. Each
 * structure X has an initialiser: X x = {X_DEFAULT}; */
#ifndef MQC_INCLUDED
#define MQC_INCLUDED

#include "xmitq/types.h"

#include "xmitq/attributes.h"
#include "xmitq/lengths.h"
#include "xmitq/reasons.h"

#include "xmitq/descriptor.h"
#include "xmitq/headers.h"
#include "xmitq/connect.h"
#include "xmitq/objects.h"
#include "xmitq/unsupported.h"

#ifdef __cplusplus
extern "C" {
#endif

void MQENTRY MQCONN(PMQCHAR pQMgrName, PMQHCONN pHconn, PMQLONG pCompCode, PMQLONG pReason);
void MQENTRY MQCONNX(PMQCHAR pQMgrName, PMQCNO pConnectOpts, PMQHCONN pHconn, PMQLONG pCompCode,
    PMQLONG pReason);
void MQENTRY MQDISC(PMQHCONN pHconn, PMQLONG pCompCode, PMQLONG pReason);
void MQENTRY MQOPEN(MQHCONN Hconn, PMQVOID pObjDesc, MQLONG Options, PMQHOBJ pHobj,
    PMQLONG pCompCode, PMQLONG pReason);
void MQENTRY MQCLOSE(MQHCONN Hconn, PMQHOBJ pHobj, MQLONG Options, PMQLONG pCompCode,
    PMQLONG pReason);
void MQENTRY MQPUT(MQHCONN Hconn, MQHOBJ Hobj, PMQVOID pMsgDesc, PMQVOID pPutMsgOpts,
    MQLONG BufferLength, PMQVOID pBuffer, PMQLONG pCompCode, PMQLONG pReason);
void MQENTRY MQPUT1(MQHCONN Hconn, PMQVOID pObjDesc, PMQVOID pMsgDesc, PMQVOID pPutMsgOpts,
    MQLONG BufferLength, PMQVOID pBuffer, PMQLONG pCompCode, PMQLONG pReason);
void MQENTRY MQGET(MQHCONN Hconn, MQHOBJ Hobj, PMQVOID pMsgDesc, PMQVOID pGetMsgOpts,
    MQLONG BufferLength, PMQVOID pBuffer, PMQLONG pDataLength, PMQLONG pCompCode, PMQLONG pReason);
void MQENTRY MQINQ(MQHCONN Hconn, MQHOBJ Hobj, MQLONG SelectorCount, PMQLONG pSelectors,
    MQLONG IntAttrCount, PMQLONG pIntAttrs, MQLONG CharAttrLength, PMQCHAR pCharAttrs,
    PMQLONG pCompCode, PMQLONG pReason);
void MQENTRY MQSUB(MQHCONN Hconn, PMQVOID pSubDesc, PMQHOBJ pHobj, PMQHOBJ pHsub,
    PMQLONG pCompCode, PMQLONG pReason);
void MQENTRY MQCMIT(MQHCONN Hconn, PMQLONG pCompCode, PMQLONG pReason);
void MQENTRY MQBACK(MQHCONN Hconn, PMQLONG pCompCode, PMQLONG pReason);

#ifdef __cplusplus
}
#endif

#endif
