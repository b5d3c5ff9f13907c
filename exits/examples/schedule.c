/*
 * A retry exit that follows a schedule.
 *
 *     retry_exit = { name = "schedule", delays_ms = [1000, 5000, 60000] }
 *
 * If a put fails because the queue or the disk is full, it is retried after each delay in
 * turn, and then the message becomes a dead letter. For any other failure, the exit gives
 * up immediately.
 */
#include "xmitq_exit.h"

#include <stdlib.h>

static const uint64_t DAY_MS = 86400000;

static int parse_delay(const char *text, uint64_t *delay) {
    char *rest;
    *delay = strtoull(text, &rest, 10);
    return rest != text && *rest == '\0' && *delay <= DAY_MS;
}

/* Checking the settings here lets `xmitq check` report a mistake before a queue is full. */
static xmitq_answer on_init(xmitq_instance *self) {
    const char *text;
    uint64_t delay;
    size_t index = 0;
    for (; (text = self->host->setting(self, "delays_ms", index)); index++) {
        if (!parse_delay(text, &delay)) {
            return xmitq_because(self, XMITQ_CLOSE,
                                 "entry %zu of delays_ms must be milliseconds, up to 1 day",
                                 index + 1);
        }
    }
    if (index == 0) {
        return xmitq_because(self, XMITQ_CLOSE, "set delays_ms, for example to [1000, 5000]");
    }
    return XMITQ_PASS;
}

static xmitq_answer on_retry(xmitq_instance *self, const xmitq_message *message,
                             const xmitq_failure *failure) {
    const char *text = self->host->setting(self, "delays_ms", failure->attempts - 1);
    int lacks_room =
        strcmp(failure->reason, "queue_full") == 0 || strcmp(failure->reason, "disk_full") == 0;
    uint64_t delay;
    (void)message;

    if (!lacks_room || !text || !parse_delay(text, &delay)) {
        return XMITQ_GIVE_UP;
    }
    self->host->set_delay(self, delay);
    return XMITQ_RETRY;
}

static const char *const settings[] = {"delays_ms", NULL};

XMITQ_EXIT(.version = "1.0", .settings = settings, .init = on_init, .retry = on_retry)
