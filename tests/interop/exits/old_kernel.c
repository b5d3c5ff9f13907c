/* Preloaded, it makes the kernel seem to have Landlock in the version VERSION. 0 means none. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>
#include <sys/syscall.h>

enum { ASK_FOR_VERSION = 1, ARGUMENTS = 6 };

long syscall(long number, ...) {
    long (*real)(long, ...);
    long with[ARGUMENTS];
    va_list arguments;
    va_start(arguments, number);
    for (int i = 0; i < ARGUMENTS; i++) with[i] = va_arg(arguments, long);
    va_end(arguments);
    if (number == SYS_landlock_create_ruleset && VERSION == 0) {
        errno = ENOSYS;
        return -1;
    }
    if (number == SYS_landlock_create_ruleset && (int)with[2] == ASK_FOR_VERSION) return VERSION;
    *(void **)&real = dlsym(RTLD_NEXT, "syscall");
    return real(number, with[0], with[1], with[2], with[3], with[4], with[5]);
}
