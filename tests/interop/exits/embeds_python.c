/* An exit that embeds Python, and imports modules that are shared libraries. */
#include <Python.h>

#include "xmitq_exit.h"

static xmitq_answer on_init(xmitq_instance *self) {
    if (Py_IsInitialized()) return XMITQ_PASS;
    Py_Initialize();
    if (PyRun_SimpleString("import math, _ctypes, _json") != 0) {
        return xmitq_because(self, XMITQ_CLOSE, "the import failed");
    }
    return XMITQ_PASS;
}

static xmitq_answer on_message(xmitq_instance *self, xmitq_message *message) {
    (void)self;
    (void)message;
    return XMITQ_PASS;
}

XMITQ_EXIT(.init = on_init, .message = on_message)
