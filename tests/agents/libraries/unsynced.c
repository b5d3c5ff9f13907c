/* Preloaded: every sync fails once the working directory has a file named `unsynced`. */
#define _GNU_SOURCE
#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

int fsync(int file) {
    if (access("unsynced", F_OK) != 0) return (int)syscall(SYS_fsync, file);
    errno = EIO;
    return -1;
}

int fdatasync(int file) { return fsync(file); }
