/* Usage: command QUEUE TEXT DATA REPLY_QUEUE [SETTING...]
 * Puts a command for the broker, as a request unless a setting says otherwise. */
#include "../../../../mqi/examples/football.h"

int main(int count, char **arguments) {
    MQHCONN connection = connect_to_manager();
    MQMD md = {MQMD_DEFAULT};
    MQOD od = {MQOD_DEFAULT};
    MQHOBJ queue;
    char *manager = strchr(arguments[1], '@');

    if (manager) {
        *manager = 0;
        set_name(od.ObjectQMgrName, manager + 1);
    }
    set_name(od.ObjectName, arguments[1]);
    MQOPEN(connection, &od, MQOO_OUTPUT, &queue, &code, &reason);
    check("MQOPEN");
    set_name(md.ReplyToQ, arguments[4]);
    md.MsgType = MQMT_REQUEST;
    /* That of other clients, so that neither overtakes the other. */
    md.Priority = 4;
    for (int at = 5; at < count; at++) {
        if (sscanf(arguments[at], "report=%d", &md.Report) == 1) md.MsgType = MQMT_DATAGRAM;
        sscanf(arguments[at], "expiry=%d", &md.Expiry);
        sscanf(arguments[at], "correlation=%23s", (char *)md.CorrelId);
    }
    put_command(connection, queue, &md, arguments[2], arguments[3]);
    return 0;
}
