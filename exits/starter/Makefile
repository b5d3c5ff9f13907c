CFLAGS ?= -O2 -g -Wall -Wextra

EXIT_NAME.SUFFIX: EXIT_NAME.c xmitq_exit.h
	$(CC) $(CFLAGS) -shared -fPIC -o $@ EXIT_NAME.c $(LDLIBS)
