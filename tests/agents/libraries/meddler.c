/* A message exit that asks for the rest to be skipped. With -DREDIRECT it changes the destination. */
#include "xmitq_exit.h"

static xmitq_answer on_message(xmitq_instance *self, xmitq_message *message) {
#if defined(REDIRECT)
    self->host->set(message, XMITQ_DESTINATION, xmitq_text("DLQ@PARIS"));
#else
    (void)self, (void)message;
#endif
    return XMITQ_PASS | XMITQ_SKIP_REST;
}

XMITQ_EXIT(.message = on_message)
