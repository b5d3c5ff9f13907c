/* Helpers for the example programs. A program exits at the first MQI call that does not succeed. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmqc.h>

static MQLONG code, reason;

static inline void check(const char *what) {
    if (code != MQCC_OK) {
        fprintf(stderr, "%s ended with reason code %d\n", what, reason);
        exit(1);
    }
}

/* Connects with the configuration file that XMITQ_CONFIG names, or else with ./xmitq.toml. */
static inline MQHCONN connect_to_manager(void) {
    MQCHAR48 any = "";
    MQHCONN connection;
    MQCONN(any, &connection, &code, &reason);
    check("MQCONN");
    return connection;
}

static inline void set_name(MQCHAR48 field, const char *name) {
    size_t length = strlen(name);
    memset(field, ' ', MQ_Q_NAME_LENGTH);
    memcpy(field, name, length < MQ_Q_NAME_LENGTH ? length : MQ_Q_NAME_LENGTH);
}

static inline MQHOBJ open_queue(MQHCONN connection, const char *name, MQLONG options) {
    MQOD od = {MQOD_DEFAULT};
    MQHOBJ queue;
    set_name(od.ObjectName, name);
    MQOPEN(connection, &od, options | MQOO_FAIL_IF_QUIESCING, &queue, &code, &reason);
    check("MQOPEN");
    return queue;
}
