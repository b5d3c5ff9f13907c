/* Usage: calls SCENARIO. Each ends at the first result that IBM MQ would not give, or that we do not promise. */
#include "expect.h"

#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#define ALL (MQOO_INPUT_SHARED | MQOO_BROWSE | MQOO_OUTPUT | MQOO_INQUIRE)

static const MQMD fresh = {MQMD2_DEFAULT};
static MQHCONN hc;
static MQHOBJ work;
/* What the last put or get was given and has left. */
static MQMD md;
static MQPMO pmo = {MQPMO_DEFAULT};
static MQGMO gmo = {MQGMO_DEFAULT};
static char body[2048];
static MQLONG length, room = sizeof body - 1;

static void put_as_set(MQHOBJ queue, MQLONG options, const char *text, PMQLONG completion, PMQLONG why) {
    pmo.Options = options;
    MQPUT(hc, queue, &md, &pmo, (MQLONG)strlen(text), (PMQVOID)text, completion, why);
}

static void put(MQHOBJ queue, MQLONG options, const char *text, PMQLONG completion, PMQLONG why) {
    md = fresh;
    memcpy(md.Format, MQFMT_STRING, 8);
    put_as_set(queue, options, text, completion, why);
}

static void get_as_set(MQHOBJ queue, MQLONG options, PMQLONG completion, PMQLONG why) {
    gmo.Options = options;
    memset(body, 0, sizeof body);
    MQGET(hc, queue, &md, &gmo, room, body, &length, completion, why);
}

static void get(MQHOBJ queue, MQLONG options, PMQLONG completion, PMQLONG why) {
    md = fresh;
    get_as_set(queue, options, completion, why);
}

#define GETS(queue, options, text) (OK(get, queue, options), ASSERT(strcmp(body, text) == 0))
#define IS_EMPTY(queue) FAILS(MQRC_NO_MSG_AVAILABLE, get, queue, 0)

static MQLONG number(MQHOBJ object, MQLONG selector) {
    MQLONG value;
    OK(MQINQ, hc, object, 1, &selector, 1, &value, 0, NULL);
    return value;
}

static MQHCONN another(void) {
    MQCNO cno = {MQCNO_DEFAULT};
    MQHCONN other;
    cno.Options = MQCNO_HANDLE_SHARE_BLOCK;
    OK(MQCONNX, "LONDON", &cno, &other);
    return other;
}

static void descriptors(void) {
    struct { MQMD1 md; char after[40]; } old = {{MQMD1_DEFAULT}, "untouched"};
    MQMD sent;
    OK(put, work, 0, "low");
    ASSERT(HAS(md.PutApplName, "calls") && md.PutApplType == MQAT_UNIX && md.PutDate[0] == '2');
    ASSERT(HAS(pmo.ResolvedQName, "WORK") && HAS(pmo.ResolvedQMgrName, "LONDON") && md.Priority == -1);
    md = fresh;
    md.MsgType = 70000, md.Expiry = 6000, md.Feedback = MQFB_QUIT, md.Priority = 12, md.Persistence = 0;
    md.MsgFlags = MQMF_LAST_MSG_IN_GROUP, md.MsgSeqNumber = 3, md.Encoding = MQENC_NORMAL;
    memcpy(md.Format, "OWN     ", 8), memcpy(md.CorrelId, "\1\2\3", 3), set_name(md.ReplyToQ, "FAR");
    WARNS(MQRC_PRIORITY_EXCEEDS_MAXIMUM, put_as_set, work, 0, "high");
    sent = md;
    gmo.Version = MQGMO_VERSION_3;
    GETS(work, 0, "high");
    ASSERT(md.MsgType == 70000 && md.Expiry > 0 && md.Expiry <= 6000 && md.Feedback == MQFB_QUIT);
    ASSERT(md.Priority == 9 && md.Persistence == 0 && md.Encoding == MQENC_NORMAL && HAS(md.Format, "OWN"));
    ASSERT(!memcmp(md.MsgId, sent.MsgId, 24) && !memcmp(md.CorrelId, sent.CorrelId, 24));
    ASSERT(!memcmp(md.GroupId, sent.GroupId, 24) && md.MsgSeqNumber == 3);
    ASSERT(HAS(md.ReplyToQ, "INBOX") && HAS(md.ReplyToQMgr, "PARIS") && !memcmp(md.UserIdentifier, sent.UserIdentifier, 12));
    ASSERT(gmo.GroupStatus == MQGS_LAST_MSG_IN_GROUP && gmo.ReturnedLength == 4);
    OK(MQGET, hc, work, &old.md, &gmo, room, body, &length);
    ASSERT(old.md.Version == 1 && old.md.Persistence == 1 && old.md.Priority == 0 && !strcmp(old.after, "untouched"));
}

static void syncpoint(void) {
    MQHOBJ small = open_queue(hc, "SMALL", ALL);
    MQHCONN other = another();
    MQOD od = named("SMALL");
    OK(put, work, MQPMO_SYNCPOINT, "undone");
    OK(put, work, MQPMO_NO_SYNCPOINT, "a");
    OK(MQBACK, hc);
    GETS(work, MQGMO_SYNCPOINT, "a");
    FAILS(MQRC_NO_MSG_AVAILABLE, get, work, MQGMO_BROWSE_FIRST);
    OK(MQBACK, hc);
    GETS(work, MQGMO_SYNCPOINT_IF_PERSISTENT, "a");
    ASSERT(md.BackoutCount == 1);
    OK(put, small, MQPMO_SYNCPOINT, "1");
    OK(put, small, MQPMO_SYNCPOINT, "2");
    FAILS(MQRC_Q_FULL, put, small, MQPMO_SYNCPOINT, "3");
    FAILS(MQRC_MSG_TOO_BIG_FOR_Q, put, small, MQPMO_SYNCPOINT, "over ten bytes");
    /* Another takes the room before the commit. */
    pmo.Options = 0;
    OK(MQPUT1, other, &od, &md, &pmo, 1, "x");
    FAILS(MQRC_BACKED_OUT, MQCMIT, hc);
    GETS(work, MQGMO_SYNCPOINT, "a");
    OK(put, small, MQPMO_SYNCPOINT, "1");
    OK(MQCMIT, hc);
    ASSERT(number(work, MQIA_CURRENT_Q_DEPTH) == 0 && number(small, MQIA_CURRENT_Q_DEPTH) == 2);
    OK(put, work, MQPMO_SYNCPOINT, "committed by MQDISC");
    OK(MQDISC, &hc);
    hc = other, work = open_queue(hc, "WORK", ALL);
    GETS(work, 0, "committed by MQDISC");
}

static void *put_later(void *other) {
    MQOD od = named("WORK");
    MQMD own = {MQMD_DEFAULT};
    MQPMO options = {MQPMO_DEFAULT};
    MQLONG completion, why;
    MQPUT1(*(PMQHCONN)other, &od, &own, &options, 5, "later", &completion, &why);
    return NULL;
}

static void finding(void) {
    MQHCONN other = another();
    MQOD od = named("WORK");
    MQHOBJ chosen;
    MQMD second;
    pthread_t thread;
    OK(put, work, 0, "a");
    OK(put, work, MQPMO_NEW_CORREL_ID, "b");
    second = md;
    OK(put_as_set, work, 0, "b again");
    OK(put, work, 0, "c");
    FAILS(MQRC_NO_MSG_UNDER_CURSOR, get, work, MQGMO_MSG_UNDER_CURSOR);
    GETS(work, MQGMO_BROWSE_NEXT, "a");
    GETS(work, MQGMO_BROWSE_NEXT, "b");
    GETS(work, MQGMO_BROWSE_NEXT, "b again");
    GETS(work, MQGMO_BROWSE_MSG_UNDER_CURSOR, "b again");
    GETS(work, MQGMO_MSG_UNDER_CURSOR, "b again");
    FAILS(MQRC_NO_MSG_UNDER_CURSOR, get, work, MQGMO_BROWSE_MSG_UNDER_CURSOR);
    GETS(work, MQGMO_BROWSE_NEXT, "c");
    FAILS(MQRC_NO_MSG_AVAILABLE, get, work, MQGMO_BROWSE_NEXT);
    md = fresh, memcpy(md.CorrelId, second.CorrelId, 24);
    OK(get_as_set, work, MQGMO_BROWSE_FIRST);
    OK(get_as_set, work, 0);
    ASSERT(!strcmp(body, "b") && md.BackoutCount == 0);
    /* It still has the ids of that one. */
    gmo.WaitInterval = 20;
    FAILS(MQRC_NO_MSG_AVAILABLE, get_as_set, work, MQGMO_WAIT);
    gmo.Version = MQGMO_VERSION_2, gmo.MatchOptions = MQMO_NONE;
    OK(get_as_set, work, 0);
    ASSERT(!strcmp(body, "a"));
    od.SelectionString = varying("JMSPriority > 5");
    OK(MQOPEN, hc, &od, MQOO_INPUT_SHARED, &chosen);
    IS_EMPTY(chosen);
    GETS(work, 0, "c");
    gmo.WaitInterval = MQWI_UNLIMITED;
    for (int round = 0; round < 2; round++) {
        pthread_create(&thread, NULL, put_later, &other);
        GETS(work, MQGMO_WAIT | (round ? MQGMO_BROWSE_NEXT : 0), "later");
        pthread_join(thread, NULL);
    }
}

static void truncation(void) {
    OK(put, work, 0, "0123456789");
    room = 4;
    WARNS(MQRC_TRUNCATED_MSG_FAILED, get, work, MQGMO_BROWSE_NEXT);
    WARNS(MQRC_TRUNCATED_MSG_ACCEPTED, get, work, MQGMO_BROWSE_NEXT | MQGMO_ACCEPT_TRUNCATED_MSG);
    WARNS(MQRC_TRUNCATED_MSG_FAILED, get, work, 0);
    ASSERT(length == 10 && !strcmp(body, "0123"));
    WARNS(MQRC_TRUNCATED_MSG_ACCEPTED, get_as_set, work, MQGMO_ACCEPT_TRUNCATED_MSG);
    ASSERT(length == 10 && md.BackoutCount == 0);
    IS_EMPTY(work);
}

static void groups(void) {
    md = fresh, md.MsgFlags = MQMF_MSG_IN_GROUP, md.CorrelId[0] = 1;
    for (int sent = 0; sent < 4; sent++) OK(put_as_set, work, MQPMO_NEW_MSG_ID, "member");
    room = 1;
    WARNS(MQRC_TRUNCATED_MSG_FAILED, get, work, 0);
    room = 100;
    OK(get_as_set, work, MQGMO_SYNCPOINT);
    for (int got = 0; got < 2; got++) memset(md.MsgId, 0, 24), OK(get_as_set, work, MQGMO_SYNCPOINT);
    GETS(work, MQGMO_SYNCPOINT, "member");
}

static void signals(void) {
    sigset_t one;
    int taken;
    sigemptyset(&one), sigaddset(&one, SIGTERM), pthread_sigmask(SIG_BLOCK, &one, NULL);
    kill(getpid(), SIGTERM);
    IS_EMPTY(work);
    ASSERT(sigwait(&one, &taken) == 0);
}

static void extension(void) {
    md = fresh, memcpy(md.Format, MQFMT_MD_EXTENSION, 8);
    OK(put_as_set, work, 0, "hello");
}

static void inhibited(void) {
    FAILS(MQRC_GET_INHIBITED, get, work, 0);
    FAILS(MQRC_GET_INHIBITED, get, work, MQGMO_BROWSE_FIRST);
}

static void converts(MQLONG from, const char *format, const char *text, MQLONG to, MQLONG why, const char *result) {
    md = fresh, md.CodedCharSetId = from, memcpy(md.Format, format, 8);
    OK(put_as_set, work, 0, text);
    md = fresh, md.CodedCharSetId = to;
    ENDS(why ? MQCC_WARNING : MQCC_OK, why, get_as_set, work, MQGMO_CONVERT);
    ASSERT(!strcmp(body, result) && md.CodedCharSetId == (why ? from : to ? to : 1208));
}

static void conversion(void) {
    converts(37, MQFMT_STRING, "\xc8\x89\x51", 0, 0, "Hi\xc3\xa9");
    converts(1208, MQFMT_STRING, "Hi\xc3\xa9", 819, 0, "Hi\xe9");
    converts(1208, MQFMT_STRING, "\xe2\x82\xac", 1200, 0, "\xac\x20");
    converts(1208, MQFMT_NONE, "as it is", 0, 0, "as it is");
    converts(1208, MQFMT_STRING, "\xe2\x82\xac", 819, MQRC_NOT_CONVERTED, "\xe2\x82\xac");
    converts(819, MQFMT_NONE, "bytes", 0, MQRC_FORMAT_ERROR, "bytes");
    converts(4711, MQFMT_STRING, "x", 0, MQRC_SOURCE_CCSID_ERROR, "x");
    converts(1208, MQFMT_STRING, "x", 4711, MQRC_TARGET_CCSID_ERROR, "x");
}

static void dynamic(void) {
    MQOD od = named("SYSTEM.DEFAULT.MODEL.QUEUE"), own = named("REPLY.MODEL");
    MQHOBJ queue, again;
    OK(MQOPEN, hc, &od, ALL, &queue);
    ASSERT(number(queue, MQIA_DEFINITION_TYPE) == MQQDT_TEMPORARY_DYNAMIC);
    md = fresh, md.Report = MQRO_COA | MQRO_PASS_CORREL_ID, md.CorrelId[0] = 7;
    memcpy(md.ReplyToQ, od.ObjectName, 48);
    OK(put_as_set, work, 0, "tell me");
    OK(get, queue, 0);
    ASSERT(md.MsgType == MQMT_REPORT && md.Feedback == MQFB_COA && md.CorrelId[0] == 7 && md.PutApplType == MQAT_QMGR);
    OK(MQOPEN, hc, &od, MQOO_OUTPUT, &again);
    OK(MQCLOSE, hc, &queue, MQCO_DELETE_PURGE);
    FAILS(MQRC_UNKNOWN_OBJECT_NAME, MQOPEN, hc, &od, MQOO_OUTPUT, &again);
    set_name(own.DynamicQName, "EXACT");
    FAILS(MQRC_DYNAMIC_Q_NAME_ERROR, MQOPEN, hc, &own, ALL, &queue);
    set_name(own.DynamicQName, "MY.*");
    OK(MQOPEN, hc, &own, ALL, &queue);
}

static void dead_letters(void) {
    MQHOBJ poison = open_queue(hc, "POISON", ALL), dead = open_queue(hc, "DLQ", ALL);
    MQDLH header;
    OK(put, poison, 0, "bad");
    GETS(poison, MQGMO_SYNCPOINT, "bad");
    OK(MQBACK, hc);
    OK(get, dead, MQGMO_CONVERT);
    memcpy(&header, body, sizeof header);
    ASSERT(HAS(md.Format, "MQDEAD") && header.Reason == MQRC_BACKOUT_THRESHOLD_REACHED);
    ASSERT(HAS(header.DestQName, "POISON") && HAS(header.Format, "MQSTR") && !strcmp(body + sizeof header, "bad"));
}

static void set_context(void) {
    md = fresh, md.PutApplType = MQAT_CICS, md.AccountingToken[31] = 9;
    memcpy(md.UserIdentifier, "alice", 5), memcpy(md.ApplIdentityData, "till", 4), memcpy(md.PutApplName, "shop", 4);
    memcpy(md.PutDate, "20010203", 8), memcpy(md.PutTime, "04050607", 8), memcpy(md.ApplOriginData, "here", 4);
}

static void has_context(MQHOBJ queue, int identity, int origin) {
    OK(get, queue, 0);
    ASSERT(identity == HAS(md.UserIdentifier, "alice") && identity == HAS(md.ApplIdentityData, "till"));
    ASSERT(identity == (md.AccountingToken[31] == 9) && origin == (md.PutApplType == MQAT_CICS));
    ASSERT(origin == HAS(md.PutApplName, "shop") && origin == HAS(md.ApplOriginData, "here"));
    ASSERT(origin == (HAS(md.PutDate, "20010203") && HAS(md.PutTime, "04050607")));
}

static void context(void) {
    MQHOBJ any = open_queue(hc, "WORK", ALL | MQOO_SAVE_ALL_CONTEXT | MQOO_SET_ALL_CONTEXT);
    FAILS(MQRC_NOT_OPEN_FOR_PASS_IDENT, put, work, MQPMO_PASS_IDENTITY_CONTEXT, "");
    FAILS(MQRC_NOT_OPEN_FOR_PASS_ALL, put, work, MQPMO_PASS_ALL_CONTEXT, "");
    FAILS(MQRC_NOT_OPEN_FOR_SET_IDENT, put, work, MQPMO_SET_IDENTITY_CONTEXT, "");
    FAILS(MQRC_NOT_OPEN_FOR_SET_ALL, put, work, MQPMO_SET_ALL_CONTEXT, "");
    pmo.Context = work;
    FAILS(MQRC_CONTEXT_HANDLE_ERROR, put, any, MQPMO_PASS_ALL_CONTEXT, "");
    pmo.Context = any;
    FAILS(MQRC_CONTEXT_NOT_AVAILABLE, put, any, MQPMO_PASS_ALL_CONTEXT, "");
    set_context(), OK(put_as_set, any, MQPMO_DEFAULT_CONTEXT, ""), has_context(work, 0, 0);
    set_context(), OK(put_as_set, any, MQPMO_SET_IDENTITY_CONTEXT, ""), has_context(work, 1, 0);
    set_context(), OK(put_as_set, any, MQPMO_SET_ALL_CONTEXT, ""), has_context(any, 1, 1);
    OK(put, any, MQPMO_PASS_IDENTITY_CONTEXT, ""), has_context(work, 1, 0);
    OK(put, any, MQPMO_PASS_ALL_CONTEXT, ""), has_context(work, 1, 1);
    OK(put, any, MQPMO_NO_CONTEXT, "");
    OK(get, any, MQGMO_BROWSE_FIRST);
    ASSERT(HAS(md.UserIdentifier, "") && HAS(md.PutDate, "") && md.PutApplType == MQAT_NO_CONTEXT);
    FAILS(MQRC_CONTEXT_NOT_AVAILABLE, put, any, MQPMO_PASS_ALL_CONTEXT, "");
}

static void inquiries(void) {
    MQLONG selectors[] = {MQCA_REMOTE_Q_MGR_NAME, MQIA_Q_TYPE, MQCA_Q_NAME, MQIA_CURRENT_Q_DEPTH}, numbers[2];
    MQLONG of_manager[] = {MQCA_Q_MGR_NAME, MQCA_DEAD_LETTER_Q_NAME};
    MQHOBJ far = open_queue(hc, "FAR", MQOO_INQUIRE), small = open_queue(hc, "SMALL", MQOO_INQUIRE), manager;
    MQOD od = {MQOD_DEFAULT};
    MQCHAR48 names[2];
    WARNS(MQRC_SELECTOR_NOT_FOR_TYPE, MQINQ, hc, far, 4, selectors, 2, numbers, 96, names[0]);
    ASSERT(HAS(names[0], "PARIS") && HAS(names[1], "FAR") && numbers[0] == MQQT_REMOTE && numbers[1] == -1);
    WARNS(MQRC_CHAR_ATTRS_TOO_SHORT, MQINQ, hc, far, 3, selectors, 2, numbers, 50, names[0]);
    WARNS(MQRC_INT_ATTR_COUNT_TOO_SMALL, MQINQ, hc, far, 3, selectors, 0, NULL, 96, names[0]);
    FAILS(MQRC_SELECTOR_ERROR, MQINQ, hc, far, 2, of_manager, 0, NULL, 96, names[0]);
    ASSERT(number(small, MQIA_MAX_Q_DEPTH) == 2 && number(small, MQIA_MAX_MSG_LENGTH) == 10);
    ASSERT(number(work, MQIA_OPEN_INPUT_COUNT) == 1 && number(work, MQIA_INHIBIT_PUT) == MQQA_PUT_ALLOWED);
    ASSERT(number(open_queue(hc, "PARIS", MQOO_INQUIRE), MQIA_USAGE) == MQUS_TRANSMISSION);
    od.ObjectType = MQOT_Q_MGR;
    OK(MQOPEN, hc, &od, MQOO_INQUIRE, &manager);
    OK(MQINQ, hc, manager, 2, of_manager, 0, NULL, 96, names[0]);
    ASSERT(HAS(names[0], "LONDON") && HAS(names[1], "DLQ"));
}

static void exclusive(void) {
    MQHCONN other = another();
    MQOD od = named("WORK");
    MQHOBJ queue, alone;
    FAILS(MQRC_OBJECT_IN_USE, MQOPEN, other, &od, MQOO_INPUT_EXCLUSIVE, &queue);
    OK(MQCLOSE, hc, &work, 0);
    OK(MQOPEN, other, &od, MQOO_INPUT_EXCLUSIVE, &alone);
    FAILS(MQRC_OBJECT_IN_USE, MQOPEN, other, &od, MQOO_INPUT_SHARED, &queue);
    FAILS(MQRC_OBJECT_IN_USE, MQOPEN, hc, &od, MQOO_INPUT_AS_Q_DEF, &queue);
    OK(MQOPEN, hc, &od, MQOO_BROWSE | MQOO_OUTPUT, &queue);
    OK(MQDISC, &other);
    OK(MQOPEN, hc, &od, MQOO_INPUT_EXCLUSIVE, &queue);
}

static void refusals(void) {
    MQOD od = named("WORK"), none = named("NONE"), far = named("FAR"), lost = named("INBOX");
    MQHOBJ queue, plain = open_queue(hc, "WORK", MQOO_INQUIRE);
    MQHCONN again;
    WARNS(MQRC_ALREADY_CONNECTED, MQCONN, "LONDON", &again);
    ASSERT(again == hc);
    setenv("XMITQ_CONFIG_ROME", "none.toml", 1);
    FAILS(MQRC_Q_MGR_NAME_ERROR, MQCONN, "*ROME", &again);
    setenv("MQSERVER", "C/TCP/127.0.0.1(1)", 1), setenv("XMITQ_CONFIG", "./xmitq.toml", 1);
    FAILS(MQRC_CHANNEL_CONFIG_ERROR, MQCONN, "", &again);
    unsetenv("MQSERVER");
    FAILS(MQRC_Q_MGR_NAME_ERROR, MQCONN, "PARIS", &again);
    FAILS(MQRC_HCONN_ERROR, MQCMIT, again);
    FAILS(MQRC_UNKNOWN_OBJECT_NAME, MQOPEN, hc, &none, MQOO_OUTPUT, &queue);
    set_name(lost.ObjectQMgrName, "ROME");
    FAILS(MQRC_UNKNOWN_REMOTE_Q_MGR, MQOPEN, hc, &lost, MQOO_OUTPUT, &queue);
    FAILS(MQRC_OPTION_NOT_VALID_FOR_TYPE, MQOPEN, hc, &far, MQOO_INPUT_SHARED, &queue);
    FAILS(MQRC_OPTIONS_ERROR, MQOPEN, hc, &od, MQOO_OUTPUT | MQOO_ALTERNATE_USER_AUTHORITY, &queue);
    FAILS(MQRC_OPTIONS_ERROR, MQOPEN, hc, &od, MQOO_INPUT_SHARED | MQOO_INPUT_EXCLUSIVE, &queue);
    FAILS(MQRC_OPTIONS_ERROR, MQOPEN, hc, &od, 0, &queue);
    FAILS(MQRC_OD_ERROR, MQOPEN, hc, NULL, MQOO_OUTPUT, &queue);
    FAILS(MQRC_OD_ERROR, MQOPEN, hc, &pmo, MQOO_OUTPUT, &queue);
    FAILS(MQRC_HOBJ_ERROR, put, queue, 0, "");
    FAILS(MQRC_NOT_OPEN_FOR_OUTPUT, put, plain, 0, "");
    FAILS(MQRC_NOT_OPEN_FOR_INPUT, get, plain, 0);
    FAILS(MQRC_NOT_OPEN_FOR_BROWSE, get, plain, MQGMO_BROWSE_FIRST);
    FAILS(MQRC_OPTIONS_ERROR, put, work, MQPMO_LOGICAL_ORDER, "");
    FAILS(MQRC_OPTIONS_ERROR, put, work, MQPMO_RETAIN, "");
    FAILS(MQRC_OPTIONS_ERROR, put, work, MQPMO_SYNCPOINT | MQPMO_NO_SYNCPOINT, "");
    FAILS(MQRC_OPTIONS_ERROR, get, work, MQGMO_BROWSE_FIRST | MQGMO_LOCK);
    FAILS(MQRC_OPTIONS_ERROR, get, work, MQGMO_BROWSE_FIRST | MQGMO_SYNCPOINT);
    pmo.Options = 0;
    FAILS(MQRC_BUFFER_ERROR, MQPUT, hc, work, &md, &pmo, 1, NULL);
    FAILS(MQRC_BUFFER_LENGTH_ERROR, MQPUT, hc, work, &md, &pmo, -1, body);
#define REFUSES(field, value, why) (md = fresh, md.field = value, FAILS(why, put_as_set, work, 0, ""))
    REFUSES(Version, 3, MQRC_MD_ERROR), REFUSES(MsgType, 0, MQRC_MSG_TYPE_ERROR);
    REFUSES(MsgType, MQMT_REQUEST, MQRC_MISSING_REPLY_TO_Q), REFUSES(Expiry, 0, MQRC_EXPIRY_ERROR);
    REFUSES(Priority, -2, MQRC_PRIORITY_ERROR), REFUSES(Persistence, 3, MQRC_PERSISTENCE_ERROR);
    REFUSES(Report, MQRO_ACTIVITY, MQRC_REPORT_OPTIONS_ERROR), REFUSES(MsgFlags, MQMF_SEGMENT, MQRC_MSG_FLAGS_ERROR);
    gmo.Version = MQGMO_VERSION_2, gmo.MatchOptions = MQMO_MATCH_GROUP_ID;
    FAILS(MQRC_MATCH_OPTIONS_ERROR, get, work, 0);
    FAILS(MQRC_OPTION_NOT_VALID_FOR_TYPE, MQCLOSE, hc, &work, MQCO_DELETE);
    FAILS(MQRC_FUNCTION_NOT_SUPPORTED, MQSET, hc, work, 0, NULL, 0, NULL, 0, NULL);
    ASSERT(number(work, MQIA_CURRENT_Q_DEPTH) == 0);
}

static void subscribe(MQLONG options, const char *name, const char *topic, PMQHOBJ queue, PMQHOBJ subscription,
                      PMQLONG completion, PMQLONG why) {
    MQSD sd = {MQSD_DEFAULT};
    sd.Options = options, sd.SubName = varying(name), sd.ObjectString = varying(topic);
    MQSUB(hc, &sd, queue, subscription, completion, why);
}

static void topics(void) {
    MQOD od = named("FRUIT");
    MQHOBJ topic, queue = MQHO_NONE, subscription, own;
    char whole[32] = "";
    od.ObjectType = MQOT_TOPIC, od.ObjectString = varying("Apple");
    od.ResObjectString.VSPtr = whole, od.ResObjectString.VSBufSize = sizeof whole - 1;
    OK(MQOPEN, hc, &od, MQOO_OUTPUT, &topic);
    ASSERT(!strcmp(whole, "Price/Fruit/Apple") && od.ResObjectString.VSLength == 17);
    WARNS(MQRC_NO_SUBS_MATCHED, put, topic, MQPMO_RETAIN | MQPMO_WARN_IF_NO_SUBS_MATCHED, "kept");
    FAILS(MQRC_NO_SUBSCRIPTION, subscribe, MQSO_RESUME, "mine", "", &queue, &subscription);
    FAILS(MQRC_TOPIC_STRING_ERROR, subscribe, MQSO_CREATE | MQSO_MANAGED, "", "#/a", &queue, &subscription);
    OK(subscribe, MQSO_CREATE | MQSO_DURABLE | MQSO_MANAGED, "mine", "Price/#", &queue, &subscription);
    FAILS(MQRC_SUBSCRIPTION_IN_USE, subscribe, MQSO_RESUME, "mine", "", &own, &own);
    GETS(queue, 0, "kept");
    OK(MQCLOSE, hc, &subscription, MQCO_KEEP_SUB);
    OK(subscribe, MQSO_CREATE, "", "+/Fruit/+", &work, &own);
    OK(put, topic, MQPMO_SYNCPOINT, "new");
    OK(MQCMIT, hc);
    GETS(work, 0, "kept");
    GETS(work, 0, "new");
    OK(MQCLOSE, hc, &own, 0);
    FAILS(MQRC_SUB_ALREADY_EXISTS, subscribe, MQSO_CREATE | MQSO_DURABLE, "mine", "a", &work, &subscription);
    FAILS(MQRC_TOPIC_NOT_ALTERABLE, subscribe, MQSO_ALTER | MQSO_MANAGED, "mine", "a", &queue, &subscription);
    OK(subscribe, MQSO_RESUME, "mine", "", &queue, &subscription);
    OK(put, topic, 0, "newer");
    OK(get_as_set, queue, 0);
    ASSERT(!strcmp(body, "newer"));
    GETS(queue, 0, "new");
    IS_EMPTY(work);
    OK(MQCLOSE, hc, &subscription, MQCO_REMOVE_SUB);
    FAILS(MQRC_NO_SUBSCRIPTION, subscribe, MQSO_RESUME, "mine", "", &queue, &subscription);
    /* This one is left for the test, which restarts the agent. */
    OK(subscribe, MQSO_CREATE | MQSO_DURABLE | MQSO_NEW_PUBLICATIONS_ONLY, "to work", "Price/#", &work, &own);
    OK(MQCLOSE, hc, &own, MQCO_KEEP_SUB);
    FAILS(MQRC_INVALID_DESTINATION, subscribe, MQSO_RESUME | MQSO_MANAGED, "to work", "", &queue, &own);
}

static void lasting(void) {
    MQHOBJ subscription;
    OK(subscribe, MQSO_CREATE | MQSO_DURABLE, "lasting", "Pay/#", &work, &subscription);
    OK(MQCLOSE, hc, &subscription, MQCO_KEEP_SUB);
}

static void temporary_targets(void) {
    MQOD model = named("REPLY.MODEL"), theirs = model, topic = named("FRUIT");
    MQHOBJ made, queue, subscription;
    OK(MQOPEN, another(), &theirs, ALL, &made);
    OK(MQOPEN, hc, &theirs, MQOO_INQUIRE, &queue);
    FAILS(MQRC_NOT_AUTHORIZED, subscribe, MQSO_CREATE, "", "#", &queue, &subscription);
    OK(MQOPEN, hc, &model, ALL, &made);
    OK(MQOPEN, hc, &model, MQOO_INQUIRE, &queue);
    OK(subscribe, MQSO_CREATE, "", "#", &queue, &subscription);
    topic.ObjectType = MQOT_TOPIC;
    OK(MQOPEN, hc, &topic, MQOO_OUTPUT, &queue);
    OK(put, queue, 0, "heard");
    GETS(made, 0, "heard");
    OK(MQCLOSE, hc, &made, 0);
    WARNS(MQRC_NO_SUBS_MATCHED, put, queue, MQPMO_WARN_IF_NO_SUBS_MATCHED, "unheard");
}

static void forked(void) {
    int status;
    OK(put, work, 0, "held by the child");
    if (fork() == 0) {
        FAILS(MQRC_HCONN_ERROR, MQCMIT, hc);
        hc = connect_to_manager(), work = open_queue(hc, "WORK", ALL);
        OK(get, work, MQGMO_SYNCPOINT);
        OK(put, work, MQPMO_SYNCPOINT, "never committed");
        _exit(0);
    }
    ASSERT(wait(&status) > 0 && status == 0);
    gmo.WaitInterval = MQWI_UNLIMITED;
    GETS(work, MQGMO_WAIT, "held by the child");
    ASSERT(md.BackoutCount == 1);
    IS_EMPTY(work);
}

/* The test kills the agent, and sends a line once it runs again. No SIGPIPE may come of it. */
static void broken(void) {
    MQHCONN old = hc;
    OK(put, work, MQPMO_SYNCPOINT, "lost with its connection");
    puts("ready"), fflush(stdout), getchar();
    FAILS(MQRC_CONNECTION_BROKEN, MQCMIT, hc);
    FAILS(MQRC_CONNECTION_BROKEN, put, work, 0, "");
    hc = connect_to_manager(), work = open_queue(hc, "WORK", ALL);
    IS_EMPTY(work);
    OK(MQDISC, &old);
}

/* As a user that may only put to WORK, and get from POISON. */
static void unauthorized(void) {
    MQOD od = named("WORK"), other = named("SMALL");
    MQHOBJ queue = MQHO_NONE, subscription;
    FAILS(MQRC_NOT_AUTHORIZED, MQOPEN, hc, &other, MQOO_OUTPUT, &queue);
    FAILS(MQRC_NOT_AUTHORIZED, MQOPEN, hc, &od, MQOO_INPUT_SHARED, &queue);
    FAILS(MQRC_NOT_AUTHORIZED, MQOPEN, hc, &od, MQOO_BROWSE, &queue);
    FAILS(MQRC_NOT_AUTHORIZED, MQOPEN, hc, &od, MQOO_OUTPUT | MQOO_SET_ALL_CONTEXT, &queue);
    queue = open_queue(hc, "POISON", MQOO_INPUT_SHARED);
    FAILS(MQRC_NOT_AUTHORIZED, subscribe, MQSO_CREATE, "", "a", &queue, &subscription);
    OK(put, open_queue(hc, "WORK", MQOO_OUTPUT), 0, "from afar");
    ASSERT(HAS(md.UserIdentifier, "app"));
}

int main(int count, char **arguments) {
#define SCENARIO(name) {#name, name}
    static const struct { const char *name; void (*run)(void); } all[] = {
        SCENARIO(descriptors), SCENARIO(syncpoint), SCENARIO(finding), SCENARIO(truncation),
        SCENARIO(conversion), SCENARIO(dynamic), SCENARIO(dead_letters), SCENARIO(context),
        SCENARIO(inquiries), SCENARIO(exclusive), SCENARIO(refusals), SCENARIO(topics),
        SCENARIO(forked), SCENARIO(broken), SCENARIO(unauthorized), SCENARIO(groups),
        SCENARIO(signals), SCENARIO(inhibited), SCENARIO(temporary_targets), SCENARIO(extension),
        SCENARIO(lasting),
    };
    for (size_t at = 0; count == 2 && at < sizeof all / sizeof *all; at++) {
        if (strcmp(arguments[1], all[at].name) == 0) {
            hc = connect_to_manager();
            if (all[at].run != unauthorized) work = open_queue(hc, "WORK", ALL);
            all[at].run();
            OK(MQDISC, &hc);
            return 0;
        }
    }
    return 2;
}
