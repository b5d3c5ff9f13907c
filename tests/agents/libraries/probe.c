/*
 * An exit of every kind that answers as it is told, and logs what it is given.
 *
 * An answer is written "close", "pass+skip", "replace+last" or as a number. The settings
 * init, connected, send and receive hold one; turns and retries hold one for each call.
 * A message holds its own, in the property that has the probe's label as its name.
 * Once the file "healed" is beside the configuration, segments and messages just pass.
 */
#define _POSIX_C_SOURCE 200809L
#include "xmitq_exit.h"

#include <stdlib.h>
#include <time.h>
#include <unistd.h>

struct state {
    size_t turns;
    unsigned sent, received;
};

static const char *setting(xmitq_instance *self, const char *key, const char *otherwise) {
    const char *value = self->host->setting(self, key, 0);
    return value ? value : otherwise;
}

static const char *label(xmitq_instance *self) {
    return setting(self, "label", "probe");
}

static int is_healed(xmitq_instance *self) {
    char path[4096];
    snprintf(path, sizeof path, "%s/healed", self->directory);
    return access(path, F_OK) == 0;
}

__attribute__((format(printf, 2, 3))) static void say(xmitq_instance *self, const char *format, ...) {
    char text[1000];
    int len = snprintf(text, sizeof text, "%s ", label(self));
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text + len, sizeof text - (size_t)len, format, arguments);
    va_end(arguments);
    self->host->log(self, XMITQ_INFO, text);
}

static xmitq_answer answer(xmitq_instance *self, const char *told) {
    static const struct {
        const char *word;
        xmitq_answer bits;
    } words[] = {
        {"pass", XMITQ_PASS},       {"replace", XMITQ_REPLACE},  {"reject", XMITQ_REJECT},
        {"close", XMITQ_CLOSE},     {"accept", XMITQ_ACCEPT},    {"refuse", XMITQ_REFUSE},
        {"token", XMITQ_SEND_TOKEN}, {"require", XMITQ_SEND_AND_REQUIRE},
        {"retry", XMITQ_RETRY},     {"give_up", XMITQ_GIVE_UP},
        {"+skip", XMITQ_SKIP_REST}, {"+last", XMITQ_LAST_CALL},
    };
    const struct timespec moment = {0, 5000000};
    xmitq_answer bits = (xmitq_answer)strtoul(told, NULL, 10);
    while (strstr(told, "block") && !is_healed(self)) nanosleep(&moment, NULL);
    for (size_t i = 0; i < sizeof words / sizeof *words; i++) {
        bits |= strstr(told, words[i].word) ? words[i].bits : 0;
    }
    return xmitq_because(self, bits, "%s was told to %s", label(self), told);
}

static xmitq_answer on_init(xmitq_instance *self) {
    const char *reserve = setting(self, "reserve", NULL);
    self->state = calloc(1, sizeof(struct state));
    say(self, "init kind=%u sends=%u dialled=%u checking=%u address=%s %s %s %s %s %s", self->kind,
        self->sends, self->dialled, self->checking, self->address, self->manager, self->partner,
        self->channel, self->channel_type, self->name);
    if (reserve) {
        self->host->reserve(self, strtoul(reserve, NULL, 10));
    }
    return answer(self, setting(self, "init", "pass"));
}

static xmitq_answer on_connected(xmitq_instance *self) {
    char binding[65];
    uint64_t random[2] = {0, 0};
    for (size_t i = 0; i < 32; i++) {
        snprintf(binding + 2 * i, 3, "%02x", self->binding[i]);
    }
    self->host->random(self, random, sizeof random);
    say(self, "connected der=%d segment=%zu whole=%d random=%d binding=%s",
        self->certificate && self->certificate_len > 100 && self->certificate[0] == 0x30,
        self->segment_size, self->size == sizeof *self && self->host->size == sizeof *self->host &&
        XMITQ_HAS(self, binding), random[0] != random[1], binding);
    return answer(self, setting(self, "connected", "pass"));
}

static void on_end(xmitq_instance *self, const char *why) {
    const struct state *state = self->state;
    say(self, "end sent=%u received=%u: %s", state->sent, state->received, why);
    free(self->state);
}

static xmitq_answer on_turn(xmitq_instance *self, uint32_t turn, const uint8_t *token, size_t len) {
    struct state *state = self->state;
    const char *told = self->host->setting(self, "turns", state->turns++);
    const char *user = setting(self, "user", NULL);
    say(self, "turn %u heard [%.*s]", turn, (int)len, (const char *)token);
    self->host->output(self, label(self), strlen(label(self)));
    if (user) {
        self->host->set_user(self, user);
    }
    return answer(self, told ? told : setting(self, "turns", "accept"));
}

/* Replacing adds the label at the end and inverts every bit, so order matters. */
static xmitq_answer on_segment(xmitq_instance *self, const char *way, const uint8_t *data, size_t len) {
    const char *told = is_healed(self) ? "pass" : setting(self, way, "pass");
    size_t mark = strlen(label(self));
    int sending = strcmp(way, "send") == 0;
    if (strstr(told, "replace")) {
        if (!sending && (len < mark || memcmp(data + len - mark, label(self), mark) != 0)) {
            return xmitq_because(self, XMITQ_CLOSE, "the mark of %s is missing", label(self));
        }
        for (size_t i = 0; i < (sending ? len : len - mark); i++) {
            uint8_t inverted = (uint8_t)~data[i];
            self->host->output(self, &inverted, 1);
        }
        self->host->output(self, label(self), sending ? mark : 0);
    }
    return answer(self, told);
}

static xmitq_answer on_send(xmitq_instance *self, const uint8_t *data, size_t len) {
    ((struct state *)self->state)->sent++;
    return on_segment(self, "send", data, len);
}

static xmitq_answer on_receive(xmitq_instance *self, const uint8_t *data, size_t len) {
    ((struct state *)self->state)->received++;
    return on_segment(self, "receive", data, len);
}

static void say_value(xmitq_instance *self, const char *name, xmitq_value value) {
    say(self, "saw %s: %u %lld %g [%.*s]", name, value.type, (long long)value.integer, value.real,
        (int)value.len, value.data ? (const char *)value.data : "");
}

static void dump(xmitq_instance *self, const xmitq_message *message) {
    const char *name;
    for (uint32_t field = XMITQ_BODY; field <= XMITQ_ORIGIN_DATA + 1; field++) {
        char number[16];
        snprintf(number, sizeof number, "%u", field);
        say_value(self, number, self->host->get(message, field));
    }
    for (size_t i = 0; (name = self->host->property_name(message, i)); i++) {
        say_value(self, name, self->host->property(message, name));
    }
}

static void fill(const xmitq_host *host, xmitq_message *message) {
    static const uint32_t texts[] = {
        XMITQ_ID, XMITQ_CORRELATION_ID, XMITQ_TYPE, XMITQ_REPLY_TO, XMITQ_ADDRESSED_TO, XMITQ_GROUP,
        XMITQ_CONTENT_TYPE, XMITQ_FORMAT, XMITQ_CHARSET, XMITQ_USER, XMITQ_IDENTITY_DATA,
        XMITQ_APPLICATION_TYPE, XMITQ_APPLICATION, XMITQ_ORIGIN_DATA};
    static const uint32_t numbers[] = {XMITQ_SEQUENCE, XMITQ_REPORT, XMITQ_FEEDBACK, XMITQ_BODY_KIND};
    char text[16];
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) {
        snprintf(text, sizeof text, "f%u", texts[i]);
        host->set(message, texts[i], xmitq_text(text));
    }
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        host->set(message, numbers[i], xmitq_integer(XMITQ_I32, 100 + numbers[i]));
    }
    host->set(message, XMITQ_BODY, xmitq_text("rewritten"));
    host->set(message, XMITQ_DESTINATION, xmitq_text("OTHER@PARIS"));
    host->set(message, XMITQ_LAST_IN_GROUP, xmitq_integer(XMITQ_BOOL, 1));
    host->set(message, XMITQ_ACCOUNTING_TOKEN, xmitq_bytes("abc", 3));
    host->set(message, XMITQ_PUT_TIME, xmitq_integer(XMITQ_TIMESTAMP, 1000));
    host->set_property(message, "doomed", xmitq_absent());
    for (uint32_t type = XMITQ_NULL; type <= XMITQ_TIMESTAMP; type++) {
        xmitq_value value = {type, 1, 0.5, "0123456789abcdef", 16};
        snprintf(text, sizeof text, "p%u", type);
        host->set_property(message, text, value);
    }
}

static void act(xmitq_instance *self, xmitq_message *message, const char *told) {
    static const char large[300000];
    const xmitq_host *host = self->host;
    if (strstr(told, "dump")) dump(self, message);
    if (strstr(told, "fill")) fill(host, message);
    if (strstr(told, "bloat")) host->set_property(message, "large", xmitq_bytes(large, sizeof large));
    if (strstr(told, "lengthen")) host->set(message, XMITQ_BODY, xmitq_bytes(large, sizeof large));
    if (strstr(told, "promote")) host->set(message, XMITQ_PRIORITY, xmitq_integer(XMITQ_U8, 9));
    if (strstr(told, "garble")) host->set_property(message, "text", xmitq_text("\xff"));
    if (strstr(told, "stray")) host->output(self, "x", 1);
    if (strstr(told, "shout")) host->log(self, XMITQ_ERROR, "one\ntwo \x1b[2J");
}

/* Adds its label to the property trail. */
static xmitq_answer on_message(xmitq_instance *self, xmitq_message *message) {
    const xmitq_host *host = self->host;
    xmitq_value told = host->property(message, label(self));
    xmitq_value before = host->property(message, "trail");
    char trail[256];
    snprintf(trail, sizeof trail, "%s%s", before.data ? (const char *)before.data : "", label(self));
    host->set_property(message, "trail", xmitq_text(trail));
    host->set_property(message, "channel_user", xmitq_text(host->user(self)));
    if (told.type != XMITQ_TEXT || is_healed(self)) {
        return XMITQ_PASS;
    }
    act(self, message, told.data);
    return answer(self, told.data);
}

static xmitq_answer on_retry(xmitq_instance *self, const xmitq_message *message,
                             const xmitq_failure *failure) {
    xmitq_value body = self->host->get(message, XMITQ_BODY);
    const char *told = self->host->setting(self, "retries", failure->attempts - 1);
    say(self, "retry %u of [%.*s] %s: %s", failure->attempts, (int)body.len, (const char *)body.data,
        failure->reason, failure->detail);
    self->host->set_delay(self, strtoull(setting(self, "delay_ms", "1"), NULL, 10));
    return answer(self, told ? told : setting(self, "retries", "give_up"));
}

static const char *const settings[] = {"label", "init", "connected", "reserve", "turns", "user",
                                       "send", "receive", "retries", "delay_ms", NULL};

XMITQ_EXIT(.version = "7.7", .settings = settings, .init = on_init, .connected = on_connected,
           .end = on_end, .security = on_turn, .send = on_send, .receive = on_receive,
           .message = on_message, .retry = on_retry)
