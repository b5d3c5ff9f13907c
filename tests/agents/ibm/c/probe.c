/* An exit of every kind that does as it is told, and adds a line for each call to the file `trace`.
 *
 * ExitData is a letter for its name, and then its orders: one for each call, the last for all
 * later ones. A message exit takes its order from the body instead, after its name and a colon. */
#define _POSIX_C_SOURCE 200809L
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmqec.h>

void MQStart(int unused) { (void)unused; }

typedef struct {
    PMQCXP parms;
    PMQCD definition;
    PMQLONG length, capacity;
    char *buffer;
    PMQPTR own;
} Call;

static void trace(const Call *call, const char *format, ...) {
    FILE *file = fopen("trace", "a");
    va_list arguments;
    if (!file) abort();
    va_start(arguments, format);
    fprintf(file, "%c ", call->parms->ExitData[0]);
    vfprintf(file, format, arguments);
    fputc('\n', file);
    va_end(arguments);
    fclose(file);
}

static int used(const char *field, int length) {
    while (length > 0 && field[length - 1] == ' ') length--;
    return length;
}

#define TEXT(field) used(field, sizeof field), field

/* The user area counts its calls. */
static char next_order(const Call *call) {
    const char *orders = call->parms->ExitData + 1;
    MQBYTE *count = call->parms->ExitUserArea;
    return orders[orders[*count + 1] == ' ' ? *count : (*count)++];
}

static void move_to_own(const Call *call) {
    free(*call->own);
    if (!(*call->own = calloc(1, (size_t)*call->length + 20000))) abort();
    memcpy(*call->own, call->buffer, (size_t)*call->length);
    memset(call->buffer, '#', (size_t)*call->length);
    call->parms->ExitResponse2 |= MQXR2_USE_EXIT_BUFFER;
}

static void call_mqi(const Call *call) {
    MQLONG code, reason, linked_code, linked_reason;
    MQHCONN connection;
    MQCHAR48 name = "";
    call->parms->pEntryPoints->MQINQ_Call(0, 0, 0, NULL, 0, NULL, 0, NULL, &code, &reason);
    MQCONN(name, &connection, &linked_code, &linked_reason);
    trace(call, "mqi %d %d %d %d", code, reason, linked_code, linked_reason);
}

static void obey(const Call *call, char order) {
    PMQCXP parms = call->parms;
    switch (order) {
    case 'x': parms->ExitResponse = MQXCC_SUPPRESS_FUNCTION; break;
    case 'q': parms->ExitResponse = MQXCC_SUPPRESS_EXIT; break;
    case 'c': parms->ExitResponse = MQXCC_CLOSE_CHANNEL; break;
    case 'F': parms->ExitResponse = MQXCC_FAILED; break;
    case 's': parms->ExitResponse = MQXCC_SEND_SEC_MSG; break;
    case 'r': parms->ExitResponse = MQXCC_SEND_AND_REQUEST_SEC_MSG; break;
    case 'k': parms->ExitResponse2 = MQXR2_SUPPRESS_CHAIN; break;
    case 'm': parms->ExitResponse2 = MQXR2_PUT_WITH_MSG_USERID; break;
    case 'e': parms->ExitResponse2 = MQXR2_PUT_WITH_DEF_USERID; break;
    case 'z': parms->ExitResponse2 = MQXR2_USE_EXIT_BUFFER; break;
    case 'n': *call->length = -1; break;
    case 'N': *call->length = *call->capacity + 1; break;
    case 'h': call->buffer[0] = '!'; break;
    case 'b': move_to_own(call); break;
    case 'M': call_mqi(call); break;
    case 'w': parms->ExitReason = parms->Version = MQXCC_CLOSE_CHANNEL; break;
    case '!': abort();
    /* The child comes back from the exit too. */
    case 'f': if (fork() > 0) trace(call, "system %d", wait(NULL) > 0 ? system("exit 3") >> 8 : -1); break;
    default: break;
    }
}

static void security(const Call *call) {
    PMQCD definition = call->definition;
    char order = next_order(call);
    trace(call, "%s %d %.4s", call->parms->ExitReason == MQXR_INIT_SEC ? "INIT_SEC" : "SEC_MSG",
          *call->length, call->buffer);
    if (order == 'u') {
        char *field = (char *)definition + offsetof(MQCD, MCAUserIdentifier);
        strncpy(field, "short", 256);
    } else if (order == 'l') {
        memcpy(definition->MCAUserIdentifier, "short       ", 12);
        definition->LongMCAUserIdPtr = strdup("a.rather.long.user.name");
        definition->LongMCAUserIdLength = 23;
    } else if (order == 'i') {
        trace(call, "%.*s by %.*s", definition->SSLPeerNameLength, (char *)definition->SSLPeerNamePtr,
              call->parms->SSLRemCertIssNameLength, (char *)call->parms->SSLRemCertIssNamePtr);
    }
    *call->length = sprintf(call->buffer, "hi%c", call->parms->ExitData[0]);
    if (order == 'B') {
        move_to_own(call);
        *call->length = 20000;
    }
    obey(call, order == 'B' ? 's' : order);
}

/* A client's exit gives its orders as a password. An agent's lets `sesame` in, as `app` or as nobody. */
static void credentials(const Call *call) {
    static MQCSP own = {MQCSP_DEFAULT};
    PMQCSP given = call->parms->SecurityParms;
    if (call->definition->ChannelType == MQCHT_CLNTCONN) {
        own.AuthenticationType = MQCSP_AUTH_USER_ID_AND_PWD;
        own.CSPUserIdPtr = "ann", own.CSPUserIdLength = 3;
        own.CSPPasswordPtr = call->parms->ExitData + 2, own.CSPPasswordLength = 6;
        call->parms->SecurityParms = &own;
    } else if (!given || memcmp(given->CSPPasswordPtr, "sesame", 7) != 0) {
        call->parms->ExitResponse = MQXCC_SUPPRESS_FUNCTION;
    } else if (call->parms->ExitData[2] == 'a') {
        trace(call, "PARMS %.*s %.*s", given->CSPUserIdLength, (char *)given->CSPUserIdPtr,
              TEXT(call->definition->RemoteUserIdentifier));
        memcpy(call->definition->MCAUserIdentifier, "app", 3);
    }
}

static void message(const Call *call) {
    PMQXQH header = (PMQXQH)call->buffer;
    char wanted[] = {call->parms->ExitData[0], ':', 0}, order;
    const char *found = strstr(call->buffer + call->parms->HeaderLength, wanted);

    order = found ? found[2] : 'o';
    trace(call, "MSG %d %.*s %.*s %d", call->parms->HeaderLength, TEXT(header->RemoteQName),
          TEXT(header->MsgDesc.Format), header->MsgDesc.MsgType);
    call->buffer[(*call->length)++] = wanted[0];
    switch (order) {
    case 'd': memcpy(header->RemoteQName, "OTHER", 6); break;
    case 'i': memcpy(header->MsgDesc.CorrelId, header->MsgDesc.MsgId, 24); break;
    case 'p': header->MsgDesc.Priority = 9; break;
    case 't': header->MsgDesc.Expiry = 36000; break;
    case 'X': call->parms->ExitResponse2 = MQXR2_CONTINUE_CHAIN; /* fall through */
    case 'y': call->parms->Feedback = 65600; order = 'x'; break;
    default: break;
    }
    obey(call, order);
}

/* With the order +, it reserves 100 bytes, and fills all the room that it has. */
static void transmission(const Call *call) {
    char order = next_order(call);
    MQLONG *length = call->length;
    if (call->buffer[8] == 0 && call->parms->ExitNumber == 1 && call->parms->ExitId == MQXT_CHANNEL_SEND_EXIT) abort();
    if (order == '+' && call->parms->ExitId == MQXT_CHANNEL_SEND_EXIT) {
        if (*length + 100 > *call->capacity) abort();
        if (*length + 100 == *call->capacity) trace(call, "full %d of %d", *call->capacity, call->parms->MaxSegmentLength);
        memset(call->buffer + *length, call->parms->ExitData[0], 100);
        *length += 100;
    } else if (order == '+') {
        if (call->buffer[*length - 1] != call->parms->ExitData[0]) abort();
        *length -= 100;
    } else {
        trace(call, "XMIT %c", order);
        obey(call, order);
    }
}

static void start(const Call *call) {
    PMQCD it = call->definition;
    PMQCXP parms = call->parms;
    trace(call, "INIT %d #%d %.*s %d %.*s %.*s %.*s %d", parms->ExitId, parms->ExitNumber,
          TEXT(it->ChannelName), it->ChannelType, TEXT(it->QMgrName), TEXT(parms->PartnerName),
          TEXT(it->MsgExit), it->MsgExitsDefined);
    switch (parms->ExitData[1]) {
    case '+': parms->ExitSpace = 100; break;
    case '-': parms->ExitSpace = -1; break;
    case '=': parms->ExitSpace = 32000; break;
    case 'Q': parms->ExitResponse = MQXCC_SUPPRESS_EXIT; break;
    case 'D': it->BatchSize = 7; break;
    default: break;
    }
}

void MQENTRY Probe(PMQVOID parms, PMQVOID definition, PMQLONG length, PMQLONG capacity,
                   PMQVOID buffer, PMQLONG own_length, PMQPTR own) {
    Call call = {parms, definition, length, capacity, buffer, own};
    PMQCXP given = parms;

    (void)own_length;
    if (given->Version != MQCXP_VERSION_9 || given->ExitResponse || given->ExitResponse2) abort();
    switch (given->ExitReason) {
    case MQXR_INIT: start(&call); break;
    case MQXR_INIT_SEC:
    case MQXR_SEC_MSG: security(&call); break;
    case MQXR_SEC_PARMS: credentials(&call); break;
    case MQXR_MSG: message(&call); break;
    case MQXR_XMIT: transmission(&call); break;
    case MQXR_RETRY:
        trace(&call, "RETRY %d %d %d", given->MsgRetryCount, given->MsgRetryInterval, given->MsgRetryReason);
        given->MsgRetryInterval += 1;
        obey(&call, next_order(&call));
        break;
    case MQXR_TERM:
        trace(&call, "TERM %d", given->ExitId);
        if (call.definition->LongMCAUserIdLength == 23) free(call.definition->LongMCAUserIdPtr);
        free(*own);
        break;
    default: abort();
    }
}
