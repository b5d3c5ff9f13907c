/* Preloaded, it gives the name two.test the addresses 127.0.0.2 and 127.0.0.1, in that order. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <netdb.h>
#include <string.h>

typedef int Lookup(const char *, const char *, const struct addrinfo *, struct addrinfo **);

int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                struct addrinfo **result) {
    Lookup *next;
    void *symbol = dlsym(RTLD_NEXT, "getaddrinfo");
    memcpy(&next, &symbol, sizeof next);
    if (name == NULL || strcmp(name, "two.test") != 0) return next(name, service, hints, result);

    int error = next("127.0.0.2", service, hints, result);
    if (error != 0) return error;
    struct addrinfo *last = *result;
    while (last->ai_next != NULL) last = last->ai_next;
    return next("127.0.0.1", service, hints, &last->ai_next);
}
