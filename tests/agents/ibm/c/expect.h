/* What the programs that test the MQI share. */
#define _POSIX_C_SOURCE 200809L
#include "../../../../mqi/examples/check.h"

#include <cmqxc.h>

#define ASSERT(holds) ((holds) ? (void)0 : give_up(__LINE__, #holds))
/* Makes a call, and expects these codes of it. */
#define ENDS(completion, why, call, ...) \
    (call(__VA_ARGS__, &code, &reason), ASSERT(code == (completion) && reason == (why)))
#define OK(...) ENDS(MQCC_OK, MQRC_NONE, __VA_ARGS__)
#define WARNS(why, ...) ENDS(MQCC_WARNING, why, __VA_ARGS__)
#define FAILS(why, ...) ENDS(MQCC_FAILED, why, __VA_ARGS__)
#define HAS(field, text) (is_padded(field, sizeof field, text))

static inline void give_up(int line, const char *what) {
    fprintf(stderr, "line %d: %s; the last call ended with %d, %d\n", line, what, code, reason);
    exit(1);
}

static inline int is_padded(const char *field, size_t length, const char *text) {
    char padded[300];
    snprintf(padded, sizeof padded, "%-*s", (int)length, text);
    return memcmp(field, padded, length) == 0;
}

static inline MQOD named(const char *name) {
    MQOD od = {MQOD_DEFAULT};
    od.Version = MQOD_VERSION_4;
    set_name(od.ObjectName, name);
    return od;
}

static inline MQCHARV varying(const char *text) {
    MQCHARV field = {MQCHARV_DEFAULT};
    field.VSPtr = (MQPTR)text;
    field.VSLength = MQVS_NULL_TERMINATED;
    return field;
}
