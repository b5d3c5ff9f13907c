/* Preloaded: a sync waits while the working directory has a file named `stalled`. It makes `waiting` then. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

int fsync(int file) {
    while (access("stalled", F_OK) == 0) {
        close(creat("waiting", 0600));
        usleep(10000);
    }
    return (int)syscall(SYS_fsync, file);
}

int fdatasync(int file) { return fsync(file); }
