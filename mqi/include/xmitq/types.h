/* The base types and the platform constants. Included by cmqc.h. */
#ifndef XMITQ_TYPES_H
#define XMITQ_TYPES_H

#include <stddef.h>
#include <stdint.h>

#if UINTPTR_MAX != UINT64_MAX
#error "xmitq's MQI supports only 64-bit programs; compile for a 64-bit target"
#endif
#define MQ_64_BIT

#define MQENTRY
#define MQPOINTER *

typedef char MQCHAR, *PMQCHAR, **PPMQCHAR;
typedef unsigned char MQBYTE, *PMQBYTE, **PPMQBYTE;
typedef int MQLONG, *PMQLONG, **PPMQLONG;
typedef unsigned int MQULONG, *PMQULONG, **PPMQULONG;
typedef signed char MQINT8, *PMQINT8, **PPMQINT8;
typedef unsigned char MQUINT8, *PMQUINT8, **PPMQUINT8;
typedef short MQINT16, *PMQINT16, **PPMQINT16;
typedef unsigned short MQUINT16, *PMQUINT16, **PPMQUINT16;
typedef int MQINT32, *PMQINT32, **PPMQINT32;
typedef unsigned int MQUINT32, *PMQUINT32, **PPMQUINT32;
typedef int64_t MQINT64, *PMQINT64, **PPMQINT64;
typedef uint64_t MQUINT64, *PMQUINT64, **PPMQUINT64;
typedef float MQFLOAT32, *PMQFLOAT32, **PPMQFLOAT32;
typedef double MQFLOAT64, *PMQFLOAT64, **PPMQFLOAT64;
typedef MQLONG MQBOOL, *PMQBOOL, **PPMQBOOL;
typedef MQLONG MQHCONN, *PMQHCONN, **PPMQHCONN;
typedef MQLONG MQHOBJ, *PMQHOBJ, **PPMQHOBJ;
typedef MQLONG MQPID, *PMQPID, **PPMQPID;
typedef MQLONG MQTID, *PMQTID, **PPMQTID;
typedef MQINT64 MQHMSG, *PMQHMSG, **PPMQHMSG;
typedef void *MQPTR, **PMQPTR, *PMQVOID, **PPMQVOID;
typedef void (*PMQFUNC)(void);

typedef MQCHAR MQCHAR4[4], (*PMQCHAR4)[4];
typedef MQCHAR MQCHAR8[8], (*PMQCHAR8)[8];
typedef MQCHAR MQCHAR12[12], (*PMQCHAR12)[12];
typedef MQCHAR MQCHAR16[16], (*PMQCHAR16)[16];
typedef MQCHAR MQCHAR20[20], (*PMQCHAR20)[20];
typedef MQCHAR MQCHAR28[28], (*PMQCHAR28)[28];
typedef MQCHAR MQCHAR32[32], (*PMQCHAR32)[32];
typedef MQCHAR MQCHAR48[48], (*PMQCHAR48)[48];
typedef MQCHAR MQCHAR64[64], (*PMQCHAR64)[64];
typedef MQCHAR MQCHAR128[128], (*PMQCHAR128)[128];
typedef MQCHAR MQCHAR256[256], (*PMQCHAR256)[256];
typedef MQCHAR MQCHAR264[264], (*PMQCHAR264)[264];

typedef MQBYTE MQBYTE4[4], (*PMQBYTE4)[4];
typedef MQBYTE MQBYTE8[8], (*PMQBYTE8)[8];
typedef MQBYTE MQBYTE16[16], (*PMQBYTE16)[16];
typedef MQBYTE MQBYTE24[24], (*PMQBYTE24)[24];
typedef MQBYTE MQBYTE32[32], (*PMQBYTE32)[32];
typedef MQBYTE MQBYTE40[40], (*PMQBYTE40)[40];
typedef MQBYTE MQBYTE48[48], (*PMQBYTE48)[48];
typedef MQBYTE MQBYTE128[128], (*PMQBYTE128)[128];

/* cmqec.h defines this structure. */
typedef struct tagMQIEP MQIEP, *PMQIEP, **PPMQIEP;

/* Strings of zero bytes, for the constants that mean "no id", such as MQMI_NONE. */
#define XMITQ_ZEROS_8 "\0\0\0\0\0\0\0\0"
#define XMITQ_ZEROS_16 XMITQ_ZEROS_8 XMITQ_ZEROS_8
#define XMITQ_ZEROS_24 XMITQ_ZEROS_16 XMITQ_ZEROS_8
#define XMITQ_ZEROS_32 XMITQ_ZEROS_16 XMITQ_ZEROS_16
#define XMITQ_ZEROS_40 XMITQ_ZEROS_32 XMITQ_ZEROS_8
#define XMITQ_ZEROS_128 XMITQ_ZEROS_32 XMITQ_ZEROS_32 XMITQ_ZEROS_32 XMITQ_ZEROS_32

/* These must be macros: programs compare them in #if, where any other name counts as 0. */
#define MQPL_MVS 1
#define MQPL_OS390 1
#define MQPL_ZOS 1
#define MQPL_OS2 2
#define MQPL_AIX 3
#define MQPL_UNIX 3
#define MQPL_OS400 4
#define MQPL_WINDOWS 5
#define MQPL_WINDOWS_NT 11
#define MQPL_VMS 12
#define MQPL_NSK 13
#define MQPL_NSS 13
#define MQPL_OPEN_TP1 15
#define MQPL_VM 18
#define MQPL_TPF 23
#define MQPL_VSE 27
#define MQPL_APPLIANCE 28

#define MQAT_UNKNOWN (-1)
#define MQAT_NO_CONTEXT 0
#define MQAT_CICS 1
#define MQAT_MVS 2
#define MQAT_OS390 2
#define MQAT_ZOS 2
#define MQAT_IMS 3
#define MQAT_OS2 4
#define MQAT_DOS 5
#define MQAT_AIX 6
#define MQAT_UNIX 6
#define MQAT_QMGR 7
#define MQAT_OS400 8
#define MQAT_WINDOWS 9
#define MQAT_CICS_VSE 10
#define MQAT_WINDOWS_NT 11
#define MQAT_VMS 12
#define MQAT_GUARDIAN 13
#define MQAT_NSK 13
#define MQAT_VOS 14
#define MQAT_OPEN_TP1 15
#define MQAT_VM 18
#define MQAT_IMS_BRIDGE 19
#define MQAT_XCF 20
#define MQAT_CICS_BRIDGE 21
#define MQAT_NOTES_AGENT 22
#define MQAT_TPF 23
#define MQAT_USER 25
#define MQAT_BROKER 26
#define MQAT_QMGR_PUBLISH 26
#define MQAT_JAVA 28
#define MQAT_DQM 29
#define MQAT_CHANNEL_INITIATOR 30
#define MQAT_WLM 31
#define MQAT_BATCH 32
#define MQAT_RRS_BATCH 33
#define MQAT_SIB 34
#define MQAT_SYSTEM_EXTENSION 35
#define MQAT_MCAST_PUBLISH 36
#define MQAT_AMQP 37
#define MQAT_USER_FIRST 65536
#define MQAT_USER_LAST 999999999

#ifdef _WIN32
#define MQPL_NATIVE MQPL_WINDOWS_NT
#define MQAT_DEFAULT MQAT_WINDOWS_NT
#else
#define MQPL_NATIVE MQPL_UNIX
#define MQAT_DEFAULT MQAT_UNIX
#endif

/* Byte orders and character sets. */
#define MQENC_RESERVED_MASK (-4096)
#define MQENC_AS_PUBLISHED (-1)
#define MQENC_INTEGER_UNDEFINED 0
#define MQENC_DECIMAL_UNDEFINED 0
#define MQENC_FLOAT_UNDEFINED 0
#define MQENC_INTEGER_NORMAL 1
#define MQENC_INTEGER_REVERSED 2
#define MQENC_INTEGER_MASK 0xF
#define MQENC_DECIMAL_NORMAL 0x10
#define MQENC_DECIMAL_REVERSED 0x20
#define MQENC_DECIMAL_MASK 0xF0
#define MQENC_FLOAT_IEEE_NORMAL 0x100
#define MQENC_NORMAL 0x111
#define MQENC_FLOAT_IEEE_REVERSED 0x200
#define MQENC_REVERSED 0x222
#define MQENC_FLOAT_S390 0x300
#define MQENC_S390 0x311
#define MQENC_FLOAT_TNS 0x400
#define MQENC_TNS 0x411
#define MQENC_FLOAT_MASK 0xF00

#define MQCCSI_AS_PUBLISHED (-4)
#define MQCCSI_APPL (-3)
#define MQCCSI_INHERIT (-2)
#define MQCCSI_EMBEDDED (-1)
#define MQCCSI_UNDEFINED 0
#define MQCCSI_DEFAULT 0
#define MQCCSI_Q_MGR 0

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
#define MQENC_NATIVE MQENC_NORMAL
#else
#define MQENC_NATIVE MQENC_REVERSED
#endif

/* A variable-length string. The text is at VSPtr, or else VSOffset bytes from the start of the
 * structure that contains the MQCHARV. */
typedef struct tagMQCHARV {
    MQPTR VSPtr;
    MQLONG VSOffset;
    MQLONG VSBufSize;
    MQLONG VSLength;
    MQLONG VSCCSID;
} MQCHARV, *PMQCHARV, **PPMQCHARV;

#define MQCHARV_DEFAULT NULL, 0, 0, 0, MQCCSI_APPL

#define MQVS_NULL_TERMINATED (-1)

#endif
