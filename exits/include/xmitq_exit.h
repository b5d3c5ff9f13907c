/*
 * xmitq_exit.h: the interface between xmitq and an exit library, and its manual.
 *
 * An exit is a shared library that links against nothing of xmitq's. This is a
 * whole one:
 *
 *     #include "xmitq_exit.h"
 *
 *     static xmitq_answer on_message(xmitq_instance *self, xmitq_message *message) {
 *         self->host->set_property(message, "seen_by", xmitq_text(self->manager));
 *         return XMITQ_PASS;
 *     }
 *
 *     XMITQ_EXIT(.version = "1.0", .message = on_message)
 *
 * With this header beside it, build it with `cc -shared -fPIC -o seen.so seen.c`. Put the
 * library in the agent's exits_dir, and name it on a channel: message_exits = ["seen"].
 * `xmitq exit test ./seen.so` runs it without an agent, and `xmitq exit new` writes a
 * project to start from.
 *
 * In C++, build with `c++`, give the members of XMITQ_EXIT in the order of xmitq_exit, and
 * catch every exception: one that leaves a hook is a crash.
 *
 * COMPATIBILITY
 *
 *   - A library built against this header works with every later xmitq.
 *   - No number, signature, or rule of ownership or threading here ever changes.
 *   - A struct that starts with `size` may gain members at its end, and neither side
 *     reads beyond the size that the other gave. Before using a member that a later
 *     header added, test XMITQ_HAS. xmitq_value never changes.
 *   - xmitq may pass numbers and words that are newer than your header: value types,
 *     failure reasons, channel types. Have a default for them.
 *   - XMITQ_ABI rises only for a change that these rules cannot carry. xmitq then
 *     speaks the old version too.
 *
 * LIFE OF AN INSTANCE
 *
 * Each place where a channel names the exit gets an instance of its own for each
 * connection. Its hooks are called in this order; all are optional, except that the
 * exit needs the hooks of the place that names it.
 *
 *     init          before this end sends its hello
 *     connected     after the two hellos
 *     security | send and receive | message | retry       any number of times
 *     end           once for each init, even one that failed, unless the process is gone
 *
 * `xmitq check` and `xmitq reload` call init and end with `checking` set.
 *
 * THREADS AND MEMORY
 *
 *   - All calls of one instance are made on one thread and never overlap. Other
 *     instances run at the same time, so keep state in `state` and guard globals.
 *   - A hook may block, for up to the exit's `timeout`. Heartbeats go on meanwhile,
 *     unless the hook is send or receive, through which they pass. Once the connection
 *     has ended, a call has 3 seconds, and that includes `end`.
 *   - Call host functions only from within a hook, on its thread.
 *   - What xmitq passes or returns is lent until the hook returns. The instance's
 *     members and its settings last until `end` returns. What you pass is copied.
 *   - Assume nothing about the process that the library runs in. By default each
 *     instance has one of its own, where a crash or exit() closes only its channel.
 *     With `isolate = false` it is the agent, which then ends. No persistent message
 *     is lost.
 *   - A hook runs outside any transaction. After a broken connection it may see the
 *     same message again.
 *
 * MISTAKES
 *
 * An answer that the hook may not give closes the channel. So does a host function
 * that is used in the wrong hook or with an invalid argument, unless the hook goes on
 * to reject or refuse. You need not check what those functions return.
 */
#ifndef XMITQ_EXIT_H
#define XMITQ_EXIT_H

#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

#define XMITQ_ABI 1

/* Whether a struct from xmitq is new enough to have a member. */
#define XMITQ_HAS(pointer, member) \
    ((pointer)->size > (size_t)((const char *)&(pointer)->member - (const char *)(pointer)))

/* ---- Answers. Zero is none of them, so a forgotten answer is noticed. ---- */

typedef uint32_t xmitq_answer;

enum {
    XMITQ_PASS = 1,    /* init, connected, send, receive, message: go on */
    XMITQ_REPLACE = 2, /* send, receive: use the output in place of the segment */
    XMITQ_REJECT = 3,  /* message: the original becomes a dead letter */
    XMITQ_CLOSE = 4,   /* any hook: close the channel, which then starts again */
    XMITQ_PAUSE = 11,  /* message: hold it and all after it, and ask again in a second */

    XMITQ_ACCEPT = 5,           /* security: this end is content */
    XMITQ_REFUSE = 6,           /* security: close the channel; the partner is not trusted */
    XMITQ_SEND_TOKEN = 7,       /* security: send the output to the partner's exit */
    XMITQ_SEND_AND_REQUIRE = 8, /* security: the same, and refuse if no token comes back */

    XMITQ_RETRY = 9,    /* retry: put it again after the delay */
    XMITQ_GIVE_UP = 10, /* retry: if one last put fails, make it a dead letter */

    /* Flags, joined to an answer with |. */

    /* send, receive, message: the exits after this one, at this end, do not see this item.
     * Built-in exits are never skipped. The partner's exits still see it too, so never
     * skip one whose work the partner must undo. */
    XMITQ_SKIP_REST = 0x100,
    /* send, receive, message, retry: do not call this hook again on this connection.
     * After a retry exit's last call, the channel's own settings decide. */
    XMITQ_LAST_CALL = 0x200
};

/* ---- Values of fields and properties ---- */

enum {
    XMITQ_ABSENT = 0, /* not there; setting this removes the field or property */
    XMITQ_NULL = 1,
    XMITQ_BOOL = 2, /* from here to XMITQ_U64: in `integer` */
    XMITQ_I8 = 3,
    XMITQ_I16 = 4,
    XMITQ_I32 = 5,
    XMITQ_I64 = 6,
    XMITQ_U8 = 7,
    XMITQ_U16 = 8,
    XMITQ_U32 = 9,
    XMITQ_U64 = 10, /* cast `integer` to and from uint64_t */
    XMITQ_F32 = 11, /* in `real` */
    XMITQ_F64 = 12,
    XMITQ_TEXT = 13,     /* UTF-8 in `data` and `len`; from xmitq, a NUL follows it */
    XMITQ_BYTES = 14,    /* in `data` and `len` */
    XMITQ_UUID = 15,     /* 16 bytes in `data` */
    XMITQ_TIMESTAMP = 16, /* milliseconds since 1970, in `integer` */
    XMITQ_AMQP = 17      /* any other type, in `data` and `len` as AMQP 1.0 encodes it */
};

typedef struct xmitq_value {
    uint32_t type;
    int64_t integer;
    double real;
    const void *data; /* may be NULL if `len` is 0 */
    size_t len;
} xmitq_value;

/* The fields of a message. An id is TEXT, BYTES, UUID or U64. An address is the TEXT
 * "QUEUE@MANAGER" or "QUEUE". A number is read as U64, and set from any integer type. */
enum {
    XMITQ_BODY = 1,           /* BYTES, with no NUL after it; may be set from TEXT */
    XMITQ_DESTINATION = 2,    /* address: where the message will be put */
    XMITQ_ID = 3,             /* id */
    XMITQ_CORRELATION_ID = 4, /* id */
    XMITQ_PRIORITY = 5,       /* number; read only, since order is kept by priority */
    XMITQ_PERSISTENT = 6,     /* BOOL; read only */
    XMITQ_HOPS = 7,           /* number of channels crossed before this one; read only */
    XMITQ_TYPE = 8,           /* TEXT */
    XMITQ_REPLY_TO = 9,       /* address */
    XMITQ_ADDRESSED_TO = 10,  /* address, as the putter wrote it */
    XMITQ_GROUP = 11,         /* id */
    XMITQ_SEQUENCE = 12,      /* number */
    XMITQ_LAST_IN_GROUP = 13, /* BOOL */
    XMITQ_REPORT = 14,        /* number */
    XMITQ_FEEDBACK = 15,      /* number */
    XMITQ_BODY_KIND = 16,     /* number: 0 bytes, 1 text, 2 none, 3 map, 4 stream, 5 object, 6 another
                                 value; 3, 4 and 6 are in the encoding of AMQP 1.0 */
    XMITQ_CONTENT_TYPE = 17,  /* TEXT */
    XMITQ_FORMAT = 18,        /* TEXT */
    XMITQ_CHARSET = 19,       /* TEXT */

    /* The context: who put the message, from where and when. */
    XMITQ_USER = 20,             /* TEXT */
    XMITQ_ACCOUNTING_TOKEN = 21, /* BYTES */
    XMITQ_IDENTITY_DATA = 22,    /* TEXT */
    XMITQ_APPLICATION_TYPE = 23, /* TEXT */
    XMITQ_APPLICATION = 24,      /* TEXT */
    XMITQ_PUT_TIME = 25,         /* TIMESTAMP */
    XMITQ_ORIGIN_DATA = 26,      /* TEXT */

    XMITQ_TOPIC = 27 /* TEXT, of a publication; read only, since subscriptions have matched it */
};

/* ---- What xmitq gives an exit ---- */

typedef struct xmitq_message xmitq_message;
typedef struct xmitq_host xmitq_host;

/* The place that names the exit. */
enum {
    XMITQ_SECURITY_EXIT = 1,
    XMITQ_SEGMENT_EXIT = 2,
    XMITQ_MESSAGE_EXIT = 3,
    XMITQ_RETRY_EXIT = 4
};

/* Write to `state` only. Strings are never NULL. */
typedef struct xmitq_instance {
    uint32_t size;
    uint32_t kind;
    const xmitq_host *host;
    void *state; /* yours; NULL at first */

    uint32_t sends;           /* 1 if messages leave this end, 0 if they arrive */
    uint32_t dialled;         /* 1 if this end made the connection */
    uint32_t checking;        /* 1 under `check` and `reload`, with no connection */
    uint32_t port;            /* the partner's */
    const char *address;      /* the partner's IP address; "" when checking */
    const char *partner;      /* the partner's name; only TLS or a security exit proves it */
    const char *manager;      /* this agent's name */
    const char *channel;      /* the channel's name */
    const char *channel_type; /* "sender", "receiver", "server", "requester" or "client" */
    const char *name;         /* the exit's name in the configuration */
    const char *directory;    /* the configuration's folder, to which paths are relative */

    /* Set from `connected` on. */
    const uint8_t *certificate; /* the partner's, in DER; NULL without TLS */
    size_t certificate_len;
    size_t segment_size; /* the most that send or receive may output */
    /* A hash of both hellos and of the TLS session: equal at both ends, and new for each
     * connection. A token that depends on it is useless on any other connection. */
    uint8_t binding[32];
} xmitq_instance;

/* A put that failed at the receiving end. */
typedef struct xmitq_failure {
    uint32_t size;
    uint32_t attempts;  /* failed puts of this message on this connection, from 1 */
    const char *reason; /* a stable word, such as "queue_full" or "unknown_queue" */
    const char *detail; /* a sentence */
} xmitq_failure;

enum { XMITQ_INFO = 1, XMITQ_WARN = 2, XMITQ_ERROR = 3 };

/* Those that return int32_t return 0, or -1 for a mistake. */
struct xmitq_host {
    uint32_t size;

    /* Writes one line to the agent's log. Past 1,000 in 10 seconds they are only counted. */
    void (*log)(xmitq_instance *self, uint32_t level, const char *text);
    /* Gives the reason for a close, refusal or rejection. It goes into the log, the
     * status and the dead letter, and the partner is told it: keep secrets out. */
    void (*explain)(xmitq_instance *self, const char *text);
    /* A setting as text, or NULL. `index` counts through a list from 0. */
    const char *(*setting)(xmitq_instance *self, const char *key, size_t index);
    /* The user that the security exit has set, else the channel's `user`, else NULL. */
    const char *(*user)(xmitq_instance *self);
    /* Fills the buffer with bytes that are fit for keys. */
    int32_t (*random)(xmitq_instance *self, void *buffer, size_t len);

    /* init of a segment exit: the most by which `send` makes a segment longer. */
    int32_t (*reserve)(xmitq_instance *self, size_t bytes);
    /* security, send, receive: appends to the output. A token has up to 32 KiB. */
    int32_t (*output)(xmitq_instance *self, const void *data, size_t len);
    /* security: names the channel's user, whom other exits and the status then see. At a
     * receiving end, that user's [[access]] entry decides where the partner may put. */
    int32_t (*set_user)(xmitq_instance *self, const char *user);
    /* retry: how long to wait, up to a day. The default is put_retry_interval. */
    int32_t (*set_delay)(xmitq_instance *self, uint64_t milliseconds);

    /* message, retry: read a field or a property. */
    xmitq_value (*get)(const xmitq_message *message, uint32_t field);
    xmitq_value (*property)(const xmitq_message *message, const char *name);
    /* The names of the properties, in order from 0, then NULL. */
    const char *(*property_name)(const xmitq_message *message, size_t index);

    /* message: changes take effect with XMITQ_PASS. A message that has grown too large
     * to be sent becomes a dead letter as it was before. One whose put fails at the
     * receiving end becomes a dead letter as it is after. */
    int32_t (*set)(xmitq_message *message, uint32_t field, xmitq_value value);
    int32_t (*set_property)(xmitq_message *message, const char *name, xmitq_value value);
};

/* ---- What an exit gives xmitq ---- */

typedef struct xmitq_exit {
    uint32_t size;
    uint32_t abi;
    const char *version; /* yours, for the log; may be NULL */
    /* The keys that it understands, ending with NULL. Any other key in the
     * configuration is an error. NULL if it has none. */
    const char *const *settings;

    /* PASS or CLOSE. */
    xmitq_answer (*init)(xmitq_instance *self);
    xmitq_answer (*connected)(xmitq_instance *self);
    void (*end)(xmitq_instance *self, const char *why);

    /* The two ends take turns, counted from 1, and the end that answered the call has
     * the odd ones. `token` is what the partner sent in the turn before. It is empty in
     * turn 1, and when the partner accepted or has no security exit: never take an
     * empty token as proof. The exchange succeeds when both ends accept in a row, so an
     * exit that has accepted is called again if the partner sends another token. It
     * fails after 32 turns. */
    xmitq_answer (*security)(xmitq_instance *self, uint32_t turn, const uint8_t *token, size_t len);

    /* Every segment after the security exchange, at both ends: messages, confirmations
     * and heartbeats alike. A segment may hold many messages, or a part of one. `send`
     * runs in the order of the list and `receive` backwards, and together they must give
     * back the same bytes. Before any exit, a segment never starts with a zero byte. */
    xmitq_answer (*send)(xmitq_instance *self, const uint8_t *data, size_t len);
    xmitq_answer (*receive)(xmitq_instance *self, const uint8_t *data, size_t len);

    /* Every message: in the order of the list where it leaves, backwards where it
     * arrives. After CLOSE or PAUSE, the message stays on the transmission queue. */
    xmitq_answer (*message)(xmitq_instance *self, xmitq_message *message);

    /* Every failed put at the receiving end, whatever the reason. Later messages wait. */
    xmitq_answer (*retry)(xmitq_instance *self, const xmitq_message *message,
                          const xmitq_failure *failure);
} xmitq_exit;

#ifdef _WIN32
#define XMITQ_EXPORT __declspec(dllexport)
#else
#define XMITQ_EXPORT __attribute__((visibility("default")))
#endif

/* The one symbol that xmitq looks for. It is told the newest version that xmitq speaks,
 * and returns a description, which lasts for ever, for that version or an older one. */
XMITQ_EXPORT const xmitq_exit *xmitq_exit_entry(uint32_t newest_abi);

#if defined(__cplusplus) && defined(__GNUC__)
#define XMITQ_MEMBERS_ARE_OPTIONAL _Pragma("GCC diagnostic ignored \"-Wmissing-field-initializers\"")
#else
#define XMITQ_MEMBERS_ARE_OPTIONAL
#endif

/* Defines the entry from members of xmitq_exit. */
#define XMITQ_EXIT(...)                                                 \
    XMITQ_MEMBERS_ARE_OPTIONAL                                          \
    const xmitq_exit *xmitq_exit_entry(uint32_t newest_abi) {           \
        static const xmitq_exit described = {                           \
            .size = sizeof(xmitq_exit), .abi = XMITQ_ABI, __VA_ARGS__}; \
        (void)newest_abi;                                               \
        return &described;                                              \
    }

/* ---- Conveniences ---- */

static inline xmitq_value xmitq_absent(void) {
    xmitq_value value = {XMITQ_ABSENT, 0, 0, NULL, 0};
    return value;
}

/* `type` is XMITQ_BOOL, an integer type or XMITQ_TIMESTAMP. */
static inline xmitq_value xmitq_integer(uint32_t type, int64_t integer) {
    xmitq_value value = {type, integer, 0, NULL, 0};
    return value;
}

static inline xmitq_value xmitq_bytes(const void *data, size_t len) {
    xmitq_value value = {XMITQ_BYTES, 0, 0, data, len};
    return value;
}

/* NULL is absent. */
static inline xmitq_value xmitq_text(const char *text) {
    xmitq_value value = {XMITQ_TEXT, 0, 0, text, text ? strlen(text) : 0};
    return text ? value : xmitq_absent();
}

/* Explains and answers in one: return xmitq_because(self, XMITQ_REJECT, "no %s", name); */
#ifdef __GNUC__
__attribute__((format(printf, 3, 4)))
#endif
static inline xmitq_answer
xmitq_because(xmitq_instance *self, xmitq_answer answer, const char *format, ...) {
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    self->host->explain(self, text);
    return answer;
}

#ifdef __cplusplus
}
#endif
#endif
