/*
 * An exit of every kind with the fault that a -D flag chooses. It strikes in the hook that the
 * setting `in` names, or else at a message whose body is "poison".
 */
#define _POSIX_C_SOURCE 200809L
#include "xmitq_exit.h"

#include <stdlib.h>
#include <unistd.h>

static xmitq_answer strike(void) {
    puts("last words");
    fflush(stdout);
#if defined(SEGFAULT)
    static int *volatile nowhere;
    *nowhere = 1;
#elif defined(ABORT)
    abort();
#elif defined(EXIT)
    exit(0);
#elif defined(FLOOD)
    for (int i = 1; i < 5000; i++) puts("and more");
    abort();
#elif defined(HANG)
    for (;;) pause();
#endif
    return 0x7777;
}

#if defined(AT_LOAD)
__attribute__((constructor)) static void on_load(void) { strike(); }
#endif

static xmitq_answer in(xmitq_instance *self, const char *hook, xmitq_answer otherwise) {
    const char *named = self->host->setting(self, "in", 0);
    return named && strcmp(named, hook) == 0 ? strike() : otherwise;
}

static xmitq_answer on_init(xmitq_instance *self) { return in(self, "init", XMITQ_PASS); }

static xmitq_answer on_connected(xmitq_instance *self) { return in(self, "connected", XMITQ_PASS); }

static void on_end(xmitq_instance *self, const char *why) {
    (void)why;
    in(self, "end", XMITQ_PASS);
}

static xmitq_answer on_turn(xmitq_instance *self, uint32_t turn, const uint8_t *token, size_t len) {
    (void)turn, (void)token, (void)len;
    return in(self, "security", XMITQ_ACCEPT);
}

static xmitq_answer on_send(xmitq_instance *self, const uint8_t *data, size_t len) {
    (void)data, (void)len;
    return in(self, "send", XMITQ_PASS);
}

static xmitq_answer on_receive(xmitq_instance *self, const uint8_t *data, size_t len) {
    (void)data, (void)len;
    return in(self, "receive", XMITQ_PASS);
}

static xmitq_answer on_message(xmitq_instance *self, xmitq_message *message) {
    xmitq_value body = self->host->get(message, XMITQ_BODY);
    return body.len == 6 && memcmp(body.data, "poison", 6) == 0 ? strike() : XMITQ_PASS;
}

static xmitq_answer on_retry(xmitq_instance *self, const xmitq_message *message,
                             const xmitq_failure *failure) {
    (void)message, (void)failure;
    return in(self, "retry", XMITQ_GIVE_UP);
}

static const char *const settings[] = {"in", NULL};

XMITQ_EXIT(.settings = settings, .init = on_init, .connected = on_connected, .end = on_end,
           .security = on_turn, .send = on_send, .receive = on_receive, .message = on_message,
           .retry = on_retry)
