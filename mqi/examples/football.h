/* Shared by the football publisher and subscriber: the name of their stream, and a function that
 * puts broker commands. */
#include "check.h"

#include <cmqpsc.h>

#define STREAM "SAMPLE.BROKER.RESULTS.STREAM"
#define EVENTS "Sport/Soccer/Event/"

typedef struct {
    MQRFH header;
    char rest[1024];
} Message;

/* Puts a broker command in an MQRFH, followed by `data`. `md` may ask the broker for a response. */
static inline void put_command(MQHCONN connection, MQHOBJ queue, MQMD *md, const char *command,
                               const char *data) {
    Message message = {{MQRFH_DEFAULT}, ""};
    MQPMO pmo = {MQPMO_DEFAULT};
    /* The text is padded, so that the data begins on a 4-byte boundary. */
    int padded = (int)(strlen(command) + 3) / 4 * 4;
    int length = snprintf(message.rest, sizeof message.rest, "%-*s%s", padded, command, data);

    if (length >= (int)sizeof message.rest) {
        fputs("the command is too long\n", stderr);
        exit(1);
    }
    message.header.StrucLength = MQRFH_STRUC_LENGTH_FIXED + padded;
    message.header.CodedCharSetId = MQCCSI_INHERIT;
    memcpy(message.header.Format, MQFMT_STRING, MQ_FORMAT_LENGTH);
    memcpy(md->Format, MQFMT_RF_HEADER, MQ_FORMAT_LENGTH);
    pmo.Options = MQPMO_NEW_MSG_ID;
    MQPUT(connection, queue, md, &pmo, MQRFH_STRUC_LENGTH_FIXED + length, &message, &code, &reason);
    check("MQPUT");
}
