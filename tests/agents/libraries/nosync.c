/* Preloaded, it makes a program that never syncs, which a power cut must show up. */
int fsync(int file) { return (void)file, 0; }

int fdatasync(int file) { return (void)file, 0; }
