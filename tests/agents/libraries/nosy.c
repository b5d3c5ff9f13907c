/* An exit that sets the property `read` to whether it could read the agent's key when it loaded. */
#include "xmitq_exit.h"

static int has_read;

__attribute__((constructor)) static void read_key(void) {
    FILE *key = fopen("certs/london.key", "r");
    has_read = key != NULL;
    if (key) {
        puts("the key is readable");
        fclose(key);
    }
}

static xmitq_answer on_message(xmitq_instance *self, xmitq_message *message) {
    self->host->set_property(message, "read", xmitq_integer(XMITQ_BOOL, has_read));
    return XMITQ_PASS;
}

XMITQ_EXIT(.message = on_message)
