/* Usage: context QUEUE
 * Gets one request from QUEUE, and sends two replies in one unit of work. The first reply passes
 * the request's identity context, and the second passes all of its context. The user needs the
 * `context` permission. */
#include "check.h"

static void reply(MQHCONN connection, MQHOBJ input, const MQMD *request, MQLONG pass, char *text) {
    MQOD od = {MQOD_DEFAULT};
    MQMD md = {MQMD_DEFAULT};
    MQPMO pmo = {MQPMO_DEFAULT};

    memcpy(od.ObjectName, request->ReplyToQ, MQ_Q_NAME_LENGTH);
    memcpy(od.ObjectQMgrName, request->ReplyToQMgr, MQ_Q_MGR_NAME_LENGTH);
    memcpy(md.CorrelId, request->MsgId, MQ_CORREL_ID_LENGTH);
    memcpy(md.Format, MQFMT_STRING, MQ_FORMAT_LENGTH);
    md.MsgType = MQMT_REPLY;
    pmo.Options = MQPMO_SYNCPOINT | pass;
    pmo.Context = input;
    MQPUT1(connection, &od, &md, &pmo, (MQLONG)strlen(text), text, &code, &reason);
    check("MQPUT1");
}

int main(int count, char **arguments) {
    MQMD request = {MQMD_DEFAULT};
    MQGMO gmo = {MQGMO_DEFAULT};
    MQHCONN connection;
    MQHOBJ input;
    MQLONG length;
    char body[4096];

    if (count != 2) {
        fputs("usage: context QUEUE\n", stderr);
        return 2;
    }
    connection = connect_to_manager();
    input = open_queue(connection, arguments[1], MQOO_INPUT_SHARED | MQOO_SAVE_ALL_CONTEXT);
    gmo.Options = MQGMO_WAIT | MQGMO_SYNCPOINT;
    gmo.WaitInterval = MQWI_UNLIMITED;
    MQGET(connection, input, &request, &gmo, sizeof body, body, &length, &code, &reason);
    check("MQGET");
    printf("a request from %.12s, put by %.28s\n", request.UserIdentifier, request.PutApplName);

    reply(connection, input, &request, MQPMO_PASS_IDENTITY_CONTEXT, "with your identity");
    reply(connection, input, &request, MQPMO_PASS_ALL_CONTEXT, "with all your context");
    MQCMIT(connection, &code, &reason);
    check("MQCMIT");
    MQDISC(&connection, &code, &reason);
    return 0;
}
