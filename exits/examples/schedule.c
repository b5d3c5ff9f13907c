/*
 * A retry exit that follows a schedule.
 *
 *     retry_exit = { name = "schedule", delays_ms = [1000, 5000, 60000] }
 *
 * A put that fails for lack of room is tried again after each delay in turn, and then
 * becomes a dead letter. Waiting fixes no other failure, so those give up at once.
 */
#include "xmitq_exit.h"

#include <stdlib.h>

static const uint64_t DAY_MS = 86400000;

static int parse_delay(const char *text, uint64_t *delay) {
    char *rest;
    *delay = strtoull(text, &rest, 10);
    return rest != text && *rest == '\0' && *delay <= DAY_MS;
}

/* A mistake that is found here is found by `xmitq check`, and not at the first full queue. */
static xmitq_answer on_init(xmitq_instance *self) {
    const char *text;
    uint64_t delay;
    size_t index = 0;
    for (; (text = self->host->setting(self, "delays_ms", index)); index++) {
        if (!parse_delay(text, &delay)) {
            return xmitq_because(self, XMITQ_CLOSE,
                                 "entry %zu of delays_ms must be milliseconds, up to a day",
                                 index + 1);
        }
    }
    if (index == 0) {
        return xmitq_because(self, XMITQ_CLOSE, "it needs delays_ms, such as [1000, 5000]");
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
