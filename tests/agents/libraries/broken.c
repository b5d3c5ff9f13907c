/* A library with the fault that a -D flag chooses. */
#include "xmitq_exit.h"

#if defined(HELPER)
int helper(void) { return XMITQ_PASS; }
#elif defined(NEEDS_HELPER)
int helper(void);
static xmitq_answer on_message(xmitq_instance *self, xmitq_message *message) {
    (void)self;
    (void)message;
    return (xmitq_answer)helper();
}
XMITQ_EXIT(.message = on_message)
#elif defined(OTHER_VERSION)
static const xmitq_exit described = {.size = sizeof described, .abi = 99};
const xmitq_exit *xmitq_exit_entry(uint32_t newest) { return newest ? &described : NULL; }
#elif defined(TOO_SMALL)
static const xmitq_exit described = {.size = 8, .abi = XMITQ_ABI};
const xmitq_exit *xmitq_exit_entry(uint32_t newest) { return newest ? &described : NULL; }
#elif defined(NO_DESCRIPTION)
const xmitq_exit *xmitq_exit_entry(uint32_t newest) { (void)newest; return NULL; }
#elif defined(NO_HOOK)
XMITQ_EXIT(.version = NULL)
#else
int main(void) { return 0; }
#endif
