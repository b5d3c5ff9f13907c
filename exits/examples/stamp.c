/*
 * A message exit that marks each message with where it has been.
 *
 *     message_exits = ["stamp"]
 *     message_exits = [{ name = "stamp", note = "night run" }]
 *
 * It sets the property sent_by at the sending end and received_by at the receiving
 * end, each to "AGENT/CHANNEL", and the property note if that setting is given.
 */
#include "xmitq_exit.h"

static xmitq_answer on_message(xmitq_instance *self, xmitq_message *message) {
    const xmitq_host *host = self->host;
    const char *note = host->setting(self, "note", 0);
    char stamp[128];

    snprintf(stamp, sizeof stamp, "%s/%s", self->manager, self->channel);
    host->set_property(message, self->sends ? "sent_by" : "received_by", xmitq_text(stamp));
    if (note) {
        host->set_property(message, "note", xmitq_text(note));
    }
    return XMITQ_PASS;
}

static const char *const settings[] = {"note", NULL};

XMITQ_EXIT(.version = "1.0", .settings = settings, .message = on_message)
