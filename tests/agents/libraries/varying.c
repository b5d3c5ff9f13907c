/* A message exit that gives a large message a different body each time that it runs. */
#define _POSIX_C_SOURCE 200809L
#include "xmitq_exit.h"

#include <stdlib.h>
#include <time.h>

static xmitq_answer on_message(xmitq_instance *self, xmitq_message *message) {
    xmitq_value body = self->host->get(message, XMITQ_BODY);
    struct timespec now;
    char *changed;

    if (body.len < 1000) return XMITQ_PASS;
    changed = malloc(body.len);
    if (!changed) abort();
    clock_gettime(CLOCK_MONOTONIC, &now);
    memcpy(changed, body.data, body.len);
    memcpy(changed, &now, sizeof now);
    self->host->set(message, XMITQ_BODY, xmitq_bytes(changed, body.len));
    free(changed);
    return XMITQ_PASS;
}

XMITQ_EXIT(.message = on_message)
