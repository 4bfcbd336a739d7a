/* Statuses live in C, because one may have to say that Python did not start. Like every handle, a status is a number
 * that is never used again, so a stale one is noticed. */
#include <pthread.h>
#include <stdatomic.h>

#include "calls.h"

/* Above the numbers of pyort/abi/handles.py, and like them not an address that can be mapped. */
#define FIRST_NUMBER ((uintptr_t)8 << 48)
#define STEP 16
#define BUCKETS 1024

typedef struct Status {
    struct Status* next;
    uintptr_t number;
    OrtErrorCode code;
    const char* message;
} Status;

static const Status success = {.code = ORT_OK, .message = ""};
static const Status out_of_memory = {.number = FIRST_NUMBER, .code = ORT_FAIL, .message = "out of memory"};
static const Status invalid = {.code = ORT_INVALID_ARGUMENT, .message = "this is not a live OrtStatus"};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Status* buckets[BUCKETS];
static uintptr_t last_number = FIRST_NUMBER;
static _Atomic(const OrtApi*) keeper;

void pyort_share_statuses_with(const OrtApi* first) { keeper = first; }

static void take_lock(void) { pthread_mutex_lock(&lock); }
static void drop_lock(void) { pthread_mutex_unlock(&lock); }

__attribute__((constructor(102))) static void watch_forks(void) { pthread_atfork(take_lock, drop_lock, drop_lock); }

__attribute__((destructor)) static void note_leaks(void) {
    if (!getenv("PYORT_EXEC_LEDGER") || pthread_mutex_trylock(&lock)) return;
    for (int bucket = 0; bucket < BUCKETS; bucket++)
        for (Status* status = buckets[bucket]; status; status = status->next)
            pyort_note_leaked_status((void*)status->number);
    drop_lock();
}

/* The link that holds a status, or the NULL at the end of its chain. Needs the lock. */
static Status** link_to(uintptr_t number) {
    Status** link = &buckets[number / STEP % BUCKETS];
    while (*link && (*link)->number != number) link = &(*link)->next;
    return link;
}

static Status look_up(const OrtStatus* handle) {
    if (!handle) return success;
    if ((uintptr_t)handle == out_of_memory.number) return out_of_memory;
    take_lock();
    const Status* found = *link_to((uintptr_t)handle);
    Status status = found ? *found : invalid;
    drop_lock();
    return status;
}

OrtStatus* NATIVE_SLOT(OrtApi, CreateStatus)(OrtErrorCode code, const char* msg) {
    if (keeper) return keeper->CreateStatus(code, msg);
    const char* message = msg ? msg : "";
    Status* status = malloc(sizeof *status + strlen(message) + 1);
    if (!status) return (OrtStatus*)out_of_memory.number;
    status->code = code;
    status->message = strcpy((char*)(status + 1), message);
    take_lock();
    uintptr_t number = status->number = last_number += STEP;
    Status** bucket = &buckets[number / STEP % BUCKETS];
    status->next = *bucket;
    *bucket = status;
    drop_lock();
    return (OrtStatus*)number;
}

OrtErrorCode NATIVE_SLOT(OrtApi, GetErrorCode)(const OrtStatus* status) {
    return keeper ? keeper->GetErrorCode(status) : look_up(status).code;
}

const char* NATIVE_SLOT(OrtApi, GetErrorMessage)(const OrtStatus* status) {
    return keeper ? keeper->GetErrorMessage(status) : look_up(status).message;
}

void NATIVE_SLOT(OrtApi, ReleaseStatus)(OrtStatus* input) {
    if (keeper) {
        keeper->ReleaseStatus(input);
        return;
    }
    if (!input || (uintptr_t)input == out_of_memory.number) return;
    take_lock();
    Status** link = link_to((uintptr_t)input);
    Status* status = *link;
    if (status) *link = status->next;
    drop_lock();
    if (status) {
        free(status);
        return;
    }
    /* Python reports it, like any other bad release, to the environment's logger. */
    PYORT_ENTER(call, OrtApi_ReleaseStatus);
    if (call.callback) PYORT_CALLBACK_OF(call, OrtApi_ReleaseStatus)(input);
    else pyort_report_unavailable();
}
