/*
 * xmitq_exit.h: the C interface between xmitq and an exit library. The comments in this
 * file are the manual of that interface.
 *
 * An exit is a shared library whose functions ("hooks") a channel calls at fixed points.
 * It does not link against any xmitq library. This is a complete exit:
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
 * To use it:
 *
 *   1. Save it as seen.c, in the same folder as this header.
 *   2. Build it: cc -shared -fPIC -o seen.so seen.c
 *   3. Test it without an agent: xmitq exit test ./seen.so
 *   4. Copy seen.so into the agent's exits_dir.
 *   5. Add it to a channel, with message_exits = ["seen"], and run `xmitq reload`.
 *
 * `xmitq exit new` creates a project to start from.
 *
 * In C++, build with `c++`, and list the members of XMITQ_EXIT in the order in which
 * struct xmitq_exit declares them. Catch every exception, because an exception that
 * escapes from a hook is a crash.
 *
 * COMPATIBILITY
 *
 *   - A library built with this header works with every later version of xmitq.
 *   - The numbers, the signatures, and the rules for ownership and threads in this header
 *     never change.
 *   - A struct that starts with `size` may gain members at its end. Neither xmitq nor the
 *     exit may read beyond the size that the other has given. Before you use a member
 *     that a later header added, test for it with XMITQ_HAS. xmitq_value never changes.
 *   - xmitq may pass value types, failure reasons and channel types that are newer than
 *     your header. Handle unknown values with a default case.
 *   - XMITQ_ABI increases only for a change that is impossible under these rules. xmitq
 *     then supports the old version too.
 *
 * LIFE CYCLE OF AN INSTANCE
 *
 * For each connection, xmitq creates one instance for each mention of the exit in the
 * channel's configuration. It calls the hooks of an instance in this order:
 *
 *     init          before this end sends its hello, the first frame of the handshake
 *     connected     after both ends have sent their hellos
 *     security | send and receive | message | retry       any number of times
 *     end           once for each init, even if init failed, unless the process has ended
 *
 * An exit needs the hooks for the kind of exit that it is configured as. For example, an
 * exit in message_exits needs the message hook. All other hooks are optional.
 *
 * `xmitq check` and `xmitq reload` call only init and end, with `checking` set to 1.
 *
 * THREADS AND MEMORY
 *
 *   - All calls to one instance are made on one thread, and never overlap. Other
 *     instances run at the same time, so keep your state in `state`, and protect global
 *     variables.
 *   - A hook may block for up to the exit's `timeout`, but init, connected, security and
 *     end get at most 20 seconds. After the connection has ended, each call, including
 *     end, gets 3 seconds. With `isolate = false`, these limits are not enforced.
 *   - Heartbeats continue while a hook blocks, unless the hook is send or receive, because
 *     heartbeats pass through those hooks.
 *   - Call host functions only from within a hook, on that hook's thread.
 *   - Data that xmitq passes or returns is valid only until the hook returns. The
 *     exceptions are the instance's members and its settings, which are valid until `end`
 *     returns. xmitq copies any data that you pass to it.
 *   - Assume nothing about the process that the library runs in. By default each
 *     instance has its own process, so a crash or a call to exit() closes only its
 *     channel. With `isolate = false` the library runs in the agent's process, so a crash
 *     or exit() ends the agent. In both cases, no persistent message is lost.
 *   - If `isolate` is a table, the process is in a sandbox. It can then open only the
 *     files, and use only the network and the environment, that the table grants.
 *   - A hook runs outside any transaction. After a broken connection or a pause, it may
 *     see the same message again.
 *
 * ERRORS
 *
 * If a hook returns an answer that is not allowed for that hook, xmitq closes the channel.
 * xmitq also closes the channel if a hook calls a host function that is not allowed in
 * that hook, or passes an invalid argument, unless the hook then rejects the message or
 * refuses the partner. So you do not need to check what the host functions return.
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

/* True if a struct from xmitq is new enough to have the member. */
#define XMITQ_HAS(pointer, member) \
    ((pointer)->size > (size_t)((const char *)&(pointer)->member - (const char *)(pointer)))

/* ---- Answers: the values that hooks return ---- */

/* The comment on each answer starts with the hooks that may return it. Zero is not a valid
 * answer, so that xmitq detects an answer that was never set. */
typedef uint32_t xmitq_answer;

enum {
    XMITQ_PASS = 1,    /* init, connected, send, receive, message: continue */
    XMITQ_REPLACE = 2, /* send, receive: replace the segment with the output */
    XMITQ_REJECT = 3,  /* message: the original message becomes a dead letter */
    XMITQ_CLOSE = 4,   /* any hook: close the channel, which then reconnects */
    XMITQ_PAUSE = 11,  /* message: pause the channel, and retry this message in a second */

    XMITQ_ACCEPT = 5,           /* security: this end accepts the partner */
    XMITQ_REFUSE = 6,           /* security: refuse the partner, and close the channel */
    XMITQ_SEND_TOKEN = 7,       /* security: send the output to the partner's exit */
    XMITQ_SEND_AND_REQUIRE = 8, /* security: send the output, and require a token in reply */

    XMITQ_RETRY = 9,    /* retry: try the put again after the delay */
    XMITQ_GIVE_UP = 10, /* retry: try one last put; if it fails, the message is a dead letter */

    /* Flags. Combine them with an answer using |. */

    /* send, receive, message: skip the remaining exits at this end for this segment or
     * message. Built-in exits are never skipped. The partner's exits still run, so never
     * skip an exit whose work the partner must undo. */
    XMITQ_SKIP_REST = 0x100,
    /* send, receive, message, retry: do not call this hook again on this connection.
     * After a retry exit's last call, the channel's own retry settings apply. */
    XMITQ_LAST_CALL = 0x200
};

/* ---- Values of fields and properties ---- */

enum {
    XMITQ_ABSENT = 0, /* not present; setting this removes the field or property */
    XMITQ_NULL = 1,
    XMITQ_BOOL = 2, /* XMITQ_BOOL to XMITQ_U64 are stored in `integer` */
    XMITQ_I8 = 3,
    XMITQ_I16 = 4,
    XMITQ_I32 = 5,
    XMITQ_I64 = 6,
    XMITQ_U8 = 7,
    XMITQ_U16 = 8,
    XMITQ_U32 = 9,
    XMITQ_U64 = 10, /* cast `integer` to and from uint64_t */
    XMITQ_F32 = 11, /* XMITQ_F32 and XMITQ_F64 are stored in `real` */
    XMITQ_F64 = 12,
    XMITQ_TEXT = 13,     /* UTF-8 in `data` and `len`; text from xmitq is NUL-terminated */
    XMITQ_BYTES = 14,    /* in `data` and `len` */
    XMITQ_UUID = 15,     /* 16 bytes in `data` */
    XMITQ_TIMESTAMP = 16, /* milliseconds since 1970, in `integer` */
    XMITQ_AMQP = 17      /* any other type, in `data` and `len` in AMQP 1.0 encoding */
};

typedef struct xmitq_value {
    uint32_t type;
    int64_t integer;
    double real;
    const void *data; /* may be NULL if `len` is 0 */
    size_t len;
} xmitq_value;

/* The fields of a message. The comment on each field gives its type:
 *
 *     id        TEXT, BYTES, UUID or U64
 *     address   TEXT of the form "QUEUE@AGENT" or "QUEUE"
 *     number    read as U64, and set from any integer type
 */
enum {
    XMITQ_BODY = 1,           /* BYTES, not NUL-terminated; may be set from TEXT */
    XMITQ_DESTINATION = 2,    /* address: where the message will be put */
    XMITQ_ID = 3,             /* id */
    XMITQ_CORRELATION_ID = 4, /* id */
    XMITQ_PRIORITY = 5,       /* number; read-only, because message order depends on it */
    XMITQ_PERSISTENT = 6,     /* BOOL; read-only */
    XMITQ_HOPS = 7,           /* number of channels crossed before this one; read-only */
    XMITQ_TYPE = 8,           /* TEXT */
    XMITQ_REPLY_TO = 9,       /* address */
    XMITQ_ADDRESSED_TO = 10,  /* address, as the producer wrote it */
    XMITQ_GROUP = 11,         /* id */
    XMITQ_SEQUENCE = 12,      /* number */
    XMITQ_LAST_IN_GROUP = 13, /* BOOL */
    XMITQ_REPORT = 14,        /* number */
    XMITQ_FEEDBACK = 15,      /* number */
    XMITQ_BODY_KIND = 16,     /* number: 0 bytes, 1 text, 2 none, 3 map, 4 stream, 5 object,
                                 6 another value; 3, 4 and 6 are in AMQP 1.0 encoding */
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

    XMITQ_TOPIC = 27 /* TEXT, on a publication; read-only, because it is already matched */
};

/* ---- What xmitq gives an exit ---- */

typedef struct xmitq_message xmitq_message;
typedef struct xmitq_host xmitq_host;

/* The values of `kind`: the kind of exit that the instance is configured as. */
enum {
    XMITQ_SECURITY_EXIT = 1,
    XMITQ_SEGMENT_EXIT = 2,
    XMITQ_MESSAGE_EXIT = 3,
    XMITQ_RETRY_EXIT = 4
};

/* One instance of the exit. Write only to `state`. The strings are never NULL. */
typedef struct xmitq_instance {
    uint32_t size;
    uint32_t kind;
    const xmitq_host *host;
    void *state; /* for the exit's own use; initially NULL */

    uint32_t sends;           /* 1 if messages leave this end, 0 if they arrive */
    uint32_t dialled;         /* 1 if this end opened the connection */
    uint32_t checking;        /* 1 during `check` and `reload`, which have no connection */
    uint32_t port;            /* the partner's TCP port */
    const char *address;      /* the partner's IP address; "" when checking */
    const char *partner;      /* the partner's name; only TLS or a security exit verifies it */
    const char *manager;      /* this agent's name */
    const char *channel;      /* the channel's name */
    const char *channel_type; /* "sender", "receiver", "server", "requester" or "client" */
    const char *name;         /* the exit's name in the configuration */
    const char *directory;    /* the configuration's folder; paths are relative to it */

    /* The remaining members are set just before the `connected` hook is called. */
    const uint8_t *certificate; /* the partner's certificate, in DER; NULL without TLS */
    size_t certificate_len;
    size_t segment_size; /* the most bytes that send or receive may output */
    /* A hash of both hellos and of the TLS session. It is the same at both ends, and
     * different for each connection. So a token that depends on it cannot be reused on
     * another connection. */
    uint8_t binding[32];
} xmitq_instance;

/* A put that failed at the receiving end. */
typedef struct xmitq_failure {
    uint32_t size;
    uint32_t attempts;  /* failed puts of this message on this connection, counted from 1 */
    const char *reason; /* a stable reason code, such as "queue_full" or "unknown_queue" */
    const char *detail; /* an explanation for people to read */
} xmitq_failure;

/* The levels for `log`. */
enum { XMITQ_INFO = 1, XMITQ_WARN = 2, XMITQ_ERROR = 3 };

/* The host functions, which an exit calls through self->host. If a comment starts with the
 * names of hooks, only those hooks may call the function. A function that returns int32_t
 * returns 0 on success, and -1 on an error. */
struct xmitq_host {
    uint32_t size;

    /* Writes one line to the agent's log. After 1,000 lines in 10 seconds, further lines
     * are counted but not written. */
    void (*log)(xmitq_instance *self, uint32_t level, const char *text);
    /* Sets the reason for closing, refusing, rejecting or pausing. The reason appears in the
     * log, the status and the dead letter, and is sent to the partner, so it must not
     * contain secrets. */
    void (*explain)(xmitq_instance *self, const char *text);
    /* Returns a setting as text, or NULL if it is not set. `index` selects an entry of a
     * list, starting from 0. Use 0 for a single value. */
    const char *(*setting)(xmitq_instance *self, const char *key, size_t index);
    /* Returns the user that the security exit has set, or else the channel's `user`, or
     * else NULL. */
    const char *(*user)(xmitq_instance *self);
    /* Fills the buffer with random bytes that are suitable for keys. */
    int32_t (*random)(xmitq_instance *self, void *buffer, size_t len);

    /* init of a segment exit: declares the most bytes that `send` adds to a segment. */
    int32_t (*reserve)(xmitq_instance *self, size_t bytes);
    /* security, send, receive: appends to the output. A token can be up to 32 KiB. */
    int32_t (*output)(xmitq_instance *self, const void *data, size_t len);
    /* security: sets the channel's user, which other exits and the status then see. At a
     * receiving end, that user's [[access]] entry decides which queues the partner may put
     * to. */
    int32_t (*set_user)(xmitq_instance *self, const char *user);
    /* retry: sets the delay before the next attempt, up to one day. The default is the
     * channel's put_retry_interval. */
    int32_t (*set_delay)(xmitq_instance *self, uint64_t milliseconds);

    /* message, retry: return a field or a property. The type is XMITQ_ABSENT if the message
     * does not have it. */
    xmitq_value (*get)(const xmitq_message *message, uint32_t field);
    xmitq_value (*property)(const xmitq_message *message, const char *name);
    /* message, retry: returns the name of the property at `index`, starting from 0, or NULL
     * after the last property. */
    const char *(*property_name)(const xmitq_message *message, size_t index);

    /* message: change a field or a property. The changes take effect when the hook returns
     * XMITQ_PASS. If they make the message too large to send, it becomes a dead letter
     * without the changes. If its put fails at the receiving end, it becomes a dead letter
     * with the changes. */
    int32_t (*set)(xmitq_message *message, uint32_t field, xmitq_value value);
    int32_t (*set_property)(xmitq_message *message, const char *name, xmitq_value value);
};

/* ---- What an exit gives xmitq ---- */

typedef struct xmitq_exit {
    uint32_t size;
    uint32_t abi;
    const char *version; /* the exit's own version, for the log; may be NULL */
    /* The names of the settings that the exit accepts, followed by NULL. Any other setting
     * in the configuration is an error. This member is NULL if the exit has no settings. */
    const char *const *settings;

    /* init and connected return XMITQ_PASS or XMITQ_CLOSE. `why` says why the instance is
     * ending. */
    xmitq_answer (*init)(xmitq_instance *self);
    xmitq_answer (*connected)(xmitq_instance *self);
    void (*end)(xmitq_instance *self, const char *why);

    /* Called for each of this end's turns in the security exchange. Turns are numbered from
     * 1, and the end that accepted the connection has the odd turns.
     *
     * `token` is what the partner sent in the previous turn. It is empty in turn 1, and also
     * if the partner accepted or has no security exit. So never treat an empty token as
     * proof of identity.
     *
     * The exchange succeeds when both ends accept in a row. So an exit that has accepted is
     * called again if the partner sends another token. The exchange fails after 32 turns,
     * or if the partner sends no token in reply to XMITQ_SEND_AND_REQUIRE. */
    xmitq_answer (*security)(xmitq_instance *self, uint32_t turn, const uint8_t *token, size_t len);

    /* Called at both ends for every segment after the security exchange. Segments carry
     * messages, confirmations and heartbeats. A segment may contain many messages, or part
     * of one message.
     *
     * `send` hooks run in the order of the channel's list of exits, and `receive` hooks run
     * in reverse order. `receive` must restore exactly the bytes that `send` was given. A
     * segment that no exit has changed never starts with a zero byte. */
    xmitq_answer (*send)(xmitq_instance *self, const uint8_t *data, size_t len);
    xmitq_answer (*receive)(xmitq_instance *self, const uint8_t *data, size_t len);

    /* Called for every message. The hooks run in the order of the channel's list of exits at
     * the sending end, and in reverse order at the receiving end. After XMITQ_CLOSE or
     * XMITQ_PAUSE, the message stays on the transmission queue, and later messages wait. */
    xmitq_answer (*message)(xmitq_instance *self, xmitq_message *message);

    /* Called for every failed put at the receiving end, whatever the reason for the failure.
     * Later messages wait while the put is retried. */
    xmitq_answer (*retry)(xmitq_instance *self, const xmitq_message *message,
                          const xmitq_failure *failure);
} xmitq_exit;

#ifdef _WIN32
#define XMITQ_EXPORT __declspec(dllexport)
#else
#define XMITQ_EXPORT __attribute__((visibility("default")))
#endif

/* The entry point, which is the only symbol that xmitq looks for. `newest_abi` is the newest
 * version of this interface that xmitq supports. The function returns a description for that
 * version or an older one. The description must stay valid forever. */
XMITQ_EXPORT const xmitq_exit *xmitq_exit_entry(uint32_t newest_abi);

#if defined(__cplusplus) && defined(__GNUC__)
#define XMITQ_MEMBERS_ARE_OPTIONAL _Pragma("GCC diagnostic ignored \"-Wmissing-field-initializers\"")
#else
#define XMITQ_MEMBERS_ARE_OPTIONAL
#endif

/* Defines the entry point. The arguments initialise members of xmitq_exit. */
#define XMITQ_EXIT(...)                                                 \
    XMITQ_MEMBERS_ARE_OPTIONAL                                          \
    const xmitq_exit *xmitq_exit_entry(uint32_t newest_abi) {           \
        static const xmitq_exit described = {                           \
            .size = sizeof(xmitq_exit), .abi = XMITQ_ABI, __VA_ARGS__}; \
        (void)newest_abi;                                               \
        return &described;                                              \
    }

/* ---- Helper functions ---- */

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

/* Returns the absent value if `text` is NULL. */
static inline xmitq_value xmitq_text(const char *text) {
    xmitq_value value = {XMITQ_TEXT, 0, 0, text, text ? strlen(text) : 0};
    return text ? value : xmitq_absent();
}

/* Sets the reason, formatted as by printf, and returns `answer`. For example:
 *
 *     return xmitq_because(self, XMITQ_REJECT, "property %s is missing", name);
 */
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
