/* Publishes the events of one match. */
#include "football.h"

#define PUBLISH MQPS_COMMAND_B MQPS_PUBLISH MQPS_PUBLICATION_OPTIONS_B MQPS_NO_REGISTRATION MQPS_TOPIC_B

static void publish(MQHCONN connection, MQHOBJ stream, const char *command, const char *data) {
    MQMD md = {MQMD_DEFAULT};
    put_command(connection, stream, &md, command, data);
}

int main(void) {
    MQHCONN connection = connect_to_manager();
    MQHOBJ stream = open_queue(connection, STREAM, MQOO_OUTPUT);

    publish(connection, stream, PUBLISH EVENTS "MatchStarted", "Rovers v United");
    publish(connection, stream, PUBLISH EVENTS "ScoreUpdate", "Rovers 1-0 United");
    publish(connection, stream, PUBLISH EVENTS "MatchEnded", "Rovers have won");
    MQCLOSE(connection, &stream, MQCO_NONE, &code, &reason);
    MQDISC(&connection, &code, &reason);
    return 0;
}
