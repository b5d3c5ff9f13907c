/* Preloaded, it makes a disk that fails each read of the database. */
#include <errno.h>
#include <stddef.h>

long pread64(int file, void *buffer, size_t length, long long offset) {
    (void)file, (void)buffer, (void)length, (void)offset;
    errno = EIO;
    return -1;
}
