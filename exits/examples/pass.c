/* The smallest possible message exit. `xmitq bench exits` measures what it costs. */
#include "xmitq_exit.h"

static xmitq_answer on_message(xmitq_instance *self, xmitq_message *message) {
    (void)self;
    (void)message;
    return XMITQ_PASS;
}

XMITQ_EXIT(.message = on_message)
