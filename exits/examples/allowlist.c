/*
 * A security exit that accepts a partner only from listed addresses, and only with the
 * right token. Name it at both ends:
 *
 *     security_exit = { name = "allowlist", addresses = ["192.0.2.1"], token = { env = "TOKEN" } }
 *
 *     turn 1   the accepting end checks the address and asks for the token
 *     turn 2   the connecting end checks the address and sends the token
 *     turn 3   the accepting end compares the token, and accepts or refuses
 *     turn 4   the connecting end accepts
 *
 * The partner becomes the channel's user, so it needs an [[access]] entry at a receiving end.
 *
 * The exit does not encrypt the token, so it requires TLS. TLS also proves to the
 * connecting end who will receive the token.
 */
#include "xmitq_exit.h"

static const char QUESTION[] = "token?";

static xmitq_answer on_init(xmitq_instance *self) {
    const char *token = self->host->setting(self, "token", 0);
    if (!token || !*token || !self->host->setting(self, "addresses", 0)) {
        return xmitq_because(self, XMITQ_CLOSE, "`addresses` and `token` must be set");
    }
    return XMITQ_PASS;
}

static int is_listed(xmitq_instance *self) {
    const char *address;
    for (size_t index = 0; (address = self->host->setting(self, "addresses", index)); index++) {
        if (strcmp(address, self->address) == 0) {
            return 1;
        }
    }
    return 0;
}

/* Takes the same time wherever the first difference is, so that timing reveals nothing. */
static int is_token(const char *token, const uint8_t *given, size_t len) {
    unsigned difference = 0;
    if (len != strlen(token)) {
        return 0;
    }
    for (size_t i = 0; i < len; i++) {
        difference |= (unsigned)(given[i] ^ (uint8_t)token[i]);
    }
    return difference == 0;
}

static xmitq_answer on_turn(xmitq_instance *self, uint32_t turn, const uint8_t *given, size_t len) {
    const xmitq_host *host = self->host;
    const char *token = host->setting(self, "token", 0);

    if (!self->certificate) {
        return xmitq_because(self, XMITQ_REFUSE, "this exit requires TLS");
    }
    if (!is_listed(self)) {
        return xmitq_because(self, XMITQ_REFUSE, "%s is not in `addresses`", self->address);
    }
    switch (turn) {
    case 1:
        host->output(self, QUESTION, strlen(QUESTION));
        return XMITQ_SEND_AND_REQUIRE;
    case 2:
        if (!is_token(QUESTION, given, len)) {
            return xmitq_because(self, XMITQ_REFUSE,
                                 "both ends need this exit, but %s does not have it",
                                 self->partner);
        }
        host->output(self, token, strlen(token));
        return XMITQ_SEND_TOKEN;
    case 3:
        if (!is_token(token, given, len)) {
            return xmitq_because(self, XMITQ_REFUSE, "%s sent the wrong token", self->partner);
        }
        host->set_user(self, self->partner);
        return XMITQ_ACCEPT;
    default:
        return XMITQ_ACCEPT;
    }
}

static const char *const settings[] = {"addresses", "token", NULL};

XMITQ_EXIT(.version = "1.0", .settings = settings, .init = on_init, .security = on_turn)
