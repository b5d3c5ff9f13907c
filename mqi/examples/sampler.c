/* One channel exit of each kind, written for IBM's exit interface. They only demonstrate the
 * interface, and provide no real security. To build them:
 *
 *     cc -shared -fPIC -I mqi/include -o exits/sampler.so mqi/examples/sampler.c */
#include <stdlib.h>
#include <string.h>

#include <cmqec.h>

/* The first 8 bytes of each transmission are reserved for the agent, and must not be changed. */
#define PREFIX 8

void MQStart(void) {}

/* The end that accepts the connection asks the connecting end for the secret word in ExitData. If
 * the word matches, the channel runs as the user `partner`, who needs an [[access]] entry. */
void MQENTRY SecExit(PMQCXP parms, PMQCD definition, PMQLONG length, PMQLONG capacity,
                     PMQBYTE buffer, PMQLONG own_length, PMQPTR own) {
    MQBYTE *has_asked = parms->ExitUserArea;

    (void)capacity, (void)own_length, (void)own;
    if (parms->ExitReason == MQXR_INIT_SEC) {
        *has_asked = 1;
        *length = 4;
        memcpy(buffer, "WHO?", 4);
        parms->ExitResponse = MQXCC_SEND_AND_REQUEST_SEC_MSG;
    } else if (parms->ExitReason == MQXR_SEC_MSG && !*has_asked && *length > 0) {
        *length = MQ_EXIT_DATA_LENGTH;
        memcpy(buffer, parms->ExitData, MQ_EXIT_DATA_LENGTH);
        parms->ExitResponse = MQXCC_SEND_SEC_MSG;
    } else if (parms->ExitReason == MQXR_SEC_MSG) {
        if (*length == MQ_EXIT_DATA_LENGTH && !memcmp(buffer, parms->ExitData, MQ_EXIT_DATA_LENGTH)) {
            memcpy(definition->MCAUserIdentifier, "partner     ", MQ_USER_ID_LENGTH);
        } else {
            parms->ExitResponse = MQXCC_SUPPRESS_FUNCTION;
        }
    }
}

/* Copies ExitData to each message's ApplIdentityData. A message with no body becomes a dead
 * letter. */
void MQENTRY MsgExit(PMQCXP parms, PMQCD definition, PMQLONG length, PMQLONG capacity,
                     PMQXQH header, PMQLONG own_length, PMQPTR own) {
    (void)definition, (void)capacity, (void)own_length, (void)own;
    if (parms->ExitReason != MQXR_MSG) {
        return;
    }
    memcpy(header->MsgDesc.ApplIdentityData, parms->ExitData, MQ_APPL_IDENTITY_DATA_LENGTH);
    if (*length == parms->HeaderLength) {
        parms->ExitResponse = MQXCC_SUPPRESS_FUNCTION;
        parms->Feedback = MQFB_APPL_FIRST;
    }
}

static MQBYTE sum(const MQBYTE *bytes, MQLONG length) {
    MQBYTE total = 0;
    while (length-- > 0) {
        total = (MQBYTE)(total * 31 + *bytes++);
    }
    return total;
}

/* Appends a checksum byte to each transmission, in space that the exit reserves at MQXR_INIT. */
void MQENTRY SendExit(PMQCXP parms, PMQCD definition, PMQLONG length, PMQLONG capacity,
                      PMQBYTE buffer, PMQLONG own_length, PMQPTR own) {
    (void)definition, (void)own_length, (void)own;
    if (parms->ExitReason == MQXR_INIT) {
        parms->ExitSpace = 1;
    } else if (parms->ExitReason == MQXR_XMIT && *length < *capacity) {
        buffer[*length] = sum(buffer + PREFIX, *length - PREFIX);
        *length += 1;
    } else if (parms->ExitReason == MQXR_XMIT) {
        parms->ExitResponse = MQXCC_CLOSE_CHANNEL;
    }
}

/* Verifies the checksum byte from SendExit, and returns the rest in the exit's own buffer. */
void MQENTRY RcvExit(PMQCXP parms, PMQCD definition, PMQLONG length, PMQLONG capacity,
                     PMQBYTE buffer, PMQLONG own_length, PMQPTR own) {
    (void)definition, (void)capacity;
    if (parms->ExitReason == MQXR_TERM) {
        free(*own);
    } else if (parms->ExitReason == MQXR_XMIT) {
        if (*own == NULL) {
            *own_length = parms->MaxSegmentLength;
            *own = malloc((size_t)*own_length);
        }
        *length -= 1;
        if (*own == NULL || *length < PREFIX || buffer[*length] != sum(buffer + PREFIX, *length - PREFIX)) {
            parms->ExitResponse = MQXCC_CLOSE_CHANNEL;
            return;
        }
        memcpy(*own, buffer, (size_t)*length);
        parms->ExitResponse2 = MQXR2_USE_EXIT_BUFFER;
    }
}

/* Retries a put to a full queue up to three times, and doubles the delay before each retry. */
void MQENTRY RetryExit(PMQCXP parms, PMQCD definition, PMQLONG length, PMQLONG capacity,
                       PMQVOID buffer, PMQLONG own_length, PMQPTR own) {
    (void)definition, (void)length, (void)capacity, (void)buffer, (void)own_length, (void)own;
    if (parms->ExitReason != MQXR_RETRY) {
        return;
    }
    if (parms->MsgRetryReason == MQRC_Q_FULL && parms->MsgRetryCount < 3) {
        parms->MsgRetryInterval *= 2;
    } else {
        parms->ExitResponse = MQXCC_SUPPRESS_FUNCTION;
    }
}
