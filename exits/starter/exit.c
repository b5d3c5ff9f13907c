/*
 * A message exit. It rejects a message whose body is larger than `limit` bytes. On every
 * other message, it sets the property `checked_by` to the name of the agent.
 *
 * xmitq_exit.h documents the interface, and examples/ has the other kinds of exit.
 */
#include "xmitq_exit.h"

#include <stdlib.h>

static xmitq_answer on_message(xmitq_instance *self, xmitq_message *message) {
    const xmitq_host *host = self->host;
    const char *limit = host->setting(self, "limit", 0);
    xmitq_value body = host->get(message, XMITQ_BODY);

    if (limit && body.len > strtoull(limit, NULL, 10)) {
        return xmitq_because(self, XMITQ_REJECT, "the body is larger than %s bytes", limit);
    }
    host->set_property(message, "checked_by", xmitq_text(self->manager));
    return XMITQ_PASS;
}

/* `xmitq check` calls this too, so validate the exit's settings here. */
static xmitq_answer on_init(xmitq_instance *self) {
    const char *limit = self->host->setting(self, "limit", 0);

    if (limit && (!*limit || limit[strspn(limit, "0123456789")])) {
        return xmitq_because(self, XMITQ_CLOSE, "`limit` must be a number of bytes");
    }
    return XMITQ_PASS;
}

static const char *const settings[] = {"limit", NULL};

XMITQ_EXIT(.version = "0.1.0", .settings = settings, .init = on_init, .message = on_message)
