/* Usage: football_subscriber QUEUE
 * Subscribes to all topics under Sport/Soccer, and prints each event that arrives on QUEUE until a
 * match ends. */
#include "football.h"

#define WANTED MQPS_STREAM_NAME_B STREAM MQPS_TOPIC_B "Sport/Soccer/*"

static MQHCONN connection;
static MQHOBJ control, inbox;

/* Waits for a message. Copies the names and values of its MQRFH to `text`, and returns the data
 * that follows the MQRFH. */
static const char *get(Message *message, MQMD *md, char text[sizeof message->rest]) {
    MQGMO gmo = {MQGMO_DEFAULT};
    MQLONG length, text_length;

    gmo.Options = MQGMO_WAIT | MQGMO_CONVERT;
    gmo.WaitInterval = MQWI_UNLIMITED;
    memset(message, 0, sizeof *message);
    MQGET(connection, inbox, md, &gmo, sizeof *message - 1, message, &length, &code, &reason);
    check("MQGET");
    text_length = message->header.StrucLength - MQRFH_STRUC_LENGTH_FIXED;
    if (memcmp(md->Format, MQFMT_RF_HEADER, MQ_FORMAT_LENGTH) != 0 || text_length < 0 ||
        message->header.StrucLength > length) {
        fputs("received a message without a valid MQRFH\n", stderr);
        exit(1);
    }
    snprintf(text, sizeof message->rest, "%.*s", text_length, message->rest);
    return message->rest + text_length;
}

/* Puts a command as a request, and waits for the broker's response. */
static void ask(const char *queue, const char *command) {
    MQMD md = {MQMD_DEFAULT}, response = {MQMD_DEFAULT};
    Message message;
    char text[sizeof message.rest];

    md.MsgType = MQMT_REQUEST;
    set_name(md.ReplyToQ, queue);
    put_command(connection, control, &md, command, "");
    memcpy(response.CorrelId, md.MsgId, MQ_CORREL_ID_LENGTH);
    get(&message, &response, text);
    if (!strstr(text, MQPS_COMP_CODE " 0")) {
        fprintf(stderr, "the broker reported a problem with the command: %s\n", text);
        exit(1);
    }
}

int main(int count, char **arguments) {
    char event[64] = "";

    if (count != 2) {
        fputs("usage: football_subscriber QUEUE\n", stderr);
        return 2;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    connection = connect_to_manager();
    control = open_queue(connection, "SYSTEM.BROKER.CONTROL.QUEUE", MQOO_OUTPUT);
    inbox = open_queue(connection, arguments[1], MQOO_INPUT_EXCLUSIVE);
    ask(arguments[1], MQPS_COMMAND_B MQPS_REGISTER_SUBSCRIBER WANTED);
    puts("registered");

    while (strcmp(event, "MatchEnded") != 0) {
        MQMD md = {MQMD_DEFAULT};
        Message message;
        char text[sizeof message.rest];
        const char *data = get(&message, &md, text), *topic = strstr(text, MQPS_TOPIC_B);

        if (topic && sscanf(topic, MQPS_TOPIC_B EVENTS "%63s", event) == 1) {
            printf("%s: %s\n", event, data);
        }
    }
    ask(arguments[1], MQPS_COMMAND_B MQPS_DEREGISTER_SUBSCRIBER WANTED);
    MQDISC(&connection, &code, &reason);
    return 0;
}
