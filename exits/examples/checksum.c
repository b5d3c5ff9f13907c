/*
 * A send and receive exit that adds a CRC-32 to each segment and checks it at the other
 * end. On a channel without TLS it catches damage that TCP's own checksum lets through.
 *
 *     send_receive_exits = ["checksum"]      (at both ends)
 *
 * A damaged segment closes the channel, and the next connection sends it again.
 */
#include "xmitq_exit.h"

#include <stdlib.h>

enum { CRC_LEN = 4 };

static xmitq_answer on_init(xmitq_instance *self) {
    uint32_t *table = malloc(256 * sizeof *table);
    if (!table) {
        return xmitq_because(self, XMITQ_CLOSE, "out of memory");
    }
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int bit = 0; bit < 8; bit++) {
            crc = (crc >> 1) ^ (crc & 1 ? 0xedb88320U : 0);
        }
        table[byte] = crc;
    }
    self->state = table;
    /* Without this, a full segment would have no room for its checksum. */
    self->host->reserve(self, CRC_LEN);
    return XMITQ_PASS;
}

static void on_end(xmitq_instance *self, const char *why) {
    (void)why;
    free(self->state);
}

static void compute(const uint32_t *table, const uint8_t *data, size_t len, uint8_t *out) {
    uint32_t crc = 0xffffffffU;
    for (size_t i = 0; i < len; i++) {
        crc = table[(crc ^ data[i]) & 0xff] ^ (crc >> 8);
    }
    for (int i = 0; i < CRC_LEN; i++) {
        out[i] = (uint8_t)(~crc >> (8 * i));
    }
}

static xmitq_answer on_send(xmitq_instance *self, const uint8_t *data, size_t len) {
    uint8_t crc[CRC_LEN];
    compute(self->state, data, len, crc);
    self->host->output(self, data, len);
    self->host->output(self, crc, CRC_LEN);
    return XMITQ_REPLACE;
}

static xmitq_answer on_receive(xmitq_instance *self, const uint8_t *data, size_t len) {
    uint8_t crc[CRC_LEN];
    if (len < CRC_LEN) {
        return xmitq_because(self, XMITQ_CLOSE, "a received segment has no checksum");
    }
    len -= CRC_LEN;
    compute(self->state, data, len, crc);
    if (memcmp(crc, data + len, CRC_LEN) != 0) {
        return xmitq_because(self, XMITQ_CLOSE, "a segment from %s is damaged", self->partner);
    }
    self->host->output(self, data, len);
    return XMITQ_REPLACE;
}

XMITQ_EXIT(.version = "1.0", .init = on_init, .end = on_end, .send = on_send, .receive = on_receive)
