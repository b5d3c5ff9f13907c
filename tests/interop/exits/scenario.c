/* The exit of test_exits.py, which says what each instruction means. It exists in five languages. */
#include "xmitq_exit.h"

#include <stdlib.h>

static int pauses;

static const char *setting(xmitq_instance *self, const char *key, const char *otherwise) {
    const char *value = self->host->setting(self, key, 0);
    return value ? value : otherwise;
}

static xmitq_answer on_init(xmitq_instance *self) {
    if (strcmp(setting(self, "label", ""), "bad") == 0) {
        return xmitq_because(self, XMITQ_CLOSE, "the label is bad");
    }
    if (self->kind == XMITQ_SEGMENT_EXIT) self->host->reserve(self, 1);
    return XMITQ_PASS;
}

static xmitq_answer on_connected(xmitq_instance *self) {
    const uint8_t *binding = self->binding;
    char line[200];
    snprintf(line, sizeof line, "connected %s %d %02x%02x%02x%02x", self->partner,
             self->certificate[0] == 0x30, binding[0], binding[1], binding[2], binding[3]);
    self->host->log(self, XMITQ_INFO, line);
    return XMITQ_PASS;
}

static void on_end(xmitq_instance *self, const char *why) {
    char line[1200];
    snprintf(line, sizeof line, "ended: %s", why);
    self->host->log(self, XMITQ_INFO, line);
}

static int equals(const uint8_t *token, size_t len, const char *text) {
    return len == strlen(text) && memcmp(token, text, len) == 0;
}

static xmitq_answer send_token(xmitq_instance *self, xmitq_answer answer, const char *token) {
    self->host->output(self, token, strlen(token));
    return answer;
}

static xmitq_answer on_turn(xmitq_instance *self, uint32_t turn, const uint8_t *token, size_t len) {
    const char *secret = setting(self, "secret", "");
    if (self->dialled) {
        return equals(token, len, "who?") ? send_token(self, XMITQ_SEND_TOKEN, secret) : XMITQ_ACCEPT;
    }
    if (turn == 1) return send_token(self, XMITQ_SEND_AND_REQUIRE, "who?");
    if (!equals(token, len, secret)) return xmitq_because(self, XMITQ_REFUSE, "the secret is wrong");
    self->host->set_user(self, "teller");
    return XMITQ_ACCEPT;
}

static void output_flipped(xmitq_instance *self, const uint8_t *data, size_t len) {
    for (size_t i = 0; i < len; i++) {
        uint8_t flipped = data[i] ^ 0x55;
        self->host->output(self, &flipped, 1);
    }
}

static xmitq_answer on_send(xmitq_instance *self, const uint8_t *data, size_t len) {
    output_flipped(self, data, len);
    self->host->output(self, "!", 1);
    return XMITQ_REPLACE;
}

static xmitq_answer on_receive(xmitq_instance *self, const uint8_t *data, size_t len) {
    if (data[len - 1] != '!') return xmitq_because(self, XMITQ_CLOSE, "the mark is missing");
    output_flipped(self, data, len - 1);
    return XMITQ_REPLACE;
}

static xmitq_answer on_retry(xmitq_instance *self, const xmitq_message *message,
                             const xmitq_failure *failure) {
    xmitq_value body = self->host->get(message, XMITQ_BODY);
    char line[200];
    snprintf(line, sizeof line, "retry %u %s %.*s", failure->attempts, failure->reason,
             (int)body.len, (const char *)body.data);
    self->host->log(self, XMITQ_INFO, line);
    self->host->set_delay(self, 1);
    return failure->attempts < 3 ? XMITQ_RETRY : XMITQ_GIVE_UP;
}

static void tell(xmitq_instance *self, xmitq_message *message) {
    const xmitq_host *host = self->host;
    char text[500];
    snprintf(text, sizeof text, "%s+%s %s %s %s %s %s %s", host->setting(self, "words", 0),
             host->setting(self, "words", 1), setting(self, "secret", ""), host->user(self),
             self->manager, self->channel, self->channel_type, self->address);
    host->set_property(message, "told", xmitq_text(text));
}

static void rewrite(const xmitq_host *host, xmitq_message *message) {
    const xmitq_value half = {XMITQ_F64, 0, 0.5, NULL, 0};
    xmitq_value body = host->get(message, XMITQ_BODY);
    int64_t priority = host->get(message, XMITQ_PRIORITY).integer;
    int64_t small = host->property(message, "small").integer;
    char text[500];
    snprintf(text, sizeof text, "<%.*s>", (int)body.len, (const char *)body.data);
    host->set(message, XMITQ_BODY, xmitq_text(text));
    host->set(message, XMITQ_CORRELATION_ID, host->get(message, XMITQ_ID));
    host->set(message, XMITQ_SEQUENCE, xmitq_integer(XMITQ_I64, priority + 1));
    host->set(message, XMITQ_USER, xmitq_text("clerk"));
    host->set(message, XMITQ_TYPE, xmitq_absent());
    host->set_property(message, "doomed", xmitq_absent());
    host->set_property(message, "count", xmitq_integer(XMITQ_I64, small + 1));
    host->set_property(message, "half", half);
    host->set_property(message, "yes", xmitq_integer(XMITQ_BOOL, 1));
    host->set_property(message, "raw", xmitq_bytes("\0\xff", 2));
}

static xmitq_answer on_message(xmitq_instance *self, xmitq_message *message) {
    static const char large[300000];
    const xmitq_host *host = self->host;
    const char *before = host->property(message, "trail").data;
    const char *told = host->property(message, "do").data;
    char trail[100];
    snprintf(trail, sizeof trail, "%s%s", before ? before : "", setting(self, "label", "X"));
    host->set_property(message, "trail", xmitq_text(trail));
    if (!told || setting(self, "healed", NULL)) return XMITQ_PASS;

    if (strcmp(told, "tell") == 0) tell(self, message);
    if (strcmp(told, "rewrite") == 0) rewrite(host, message);
    if (strcmp(told, "redirect") == 0) host->set(message, XMITQ_DESTINATION, xmitq_text("OTHER@PARIS"));
    if (strcmp(told, "reject") == 0) return xmitq_because(self, XMITQ_REJECT, "it was told to reject");
    if (strcmp(told, "pause") == 0 && ++pauses <= 2) {
        return xmitq_because(self, XMITQ_PAUSE, "it was told to pause");
    }
    if (strcmp(told, "skip") == 0) return XMITQ_PASS | XMITQ_SKIP_REST;
    if (strcmp(told, "last") == 0) return XMITQ_PASS | XMITQ_LAST_CALL;
    if (strcmp(told, "bloat") == 0) host->set_property(message, "large", xmitq_bytes(large, sizeof large));
    if (strcmp(told, "log") == 0) {
        host->log(self, XMITQ_WARN, "a warning");
        puts("a printed line");
    }
    if (strcmp(told, "close") == 0) return xmitq_because(self, XMITQ_CLOSE, "it was told to close");
    if (strcmp(told, "promote") == 0) host->set(message, XMITQ_PRIORITY, xmitq_integer(XMITQ_U8, 9));
    if (strcmp(told, "quit") == 0) exit(3);
    while (strcmp(told, "loop") == 0) {
    }
    return XMITQ_PASS;
}

static const char *const settings[] = {"label", "words", "secret", "healed", NULL};

XMITQ_EXIT(.version = "1.2", .settings = settings, .init = on_init, .connected = on_connected,
           .end = on_end, .security = on_turn, .send = on_send, .receive = on_receive,
           .message = on_message, .retry = on_retry)
