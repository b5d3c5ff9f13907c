/* A message exit that crashes, hangs or leaves, as the body of a message says. */

#include "xmitq_exit.h"

#include <stdlib.h>
#include <windows.h>

static int says(xmitq_value body, const char *word) {
    return body.len == strlen(word) && memcmp(body.data, word, body.len) == 0;
}

static xmitq_answer on_message(xmitq_instance *self, xmitq_message *message) {
    static int *volatile nowhere;
    xmitq_value body = self->host->get(message, XMITQ_BODY);
    if (says(body, "crash")) *nowhere = 1;
    if (says(body, "hang")) Sleep(INFINITE);
    if (says(body, "leave")) exit(7);
    return XMITQ_PASS;
}

XMITQ_EXIT(.message = on_message)
