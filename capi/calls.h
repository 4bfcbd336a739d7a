/* The way from a slot's trampoline into Python. */
#pragma once

#include <stdbool.h>

#include "tables.h"

#define PYORT_EXPORT __attribute__((visibility("default")))

/* Names a slot that is written in C because it must work without Python. The generator looks for this macro. */
#define NATIVE_SLOT(TABLE, NAME) TABLE##_##NAME

typedef struct {
    void* callback;   /* the slot's Python function, or NULL if Python failed to start or has ended */
    void* raised[3];  /* an exception that the calling Python thread had pending, put aside for the call */
    bool has_turn;    /* The call has taken a turn, and with it the GIL. */
    int gil_state;
} Call;

/* Starts Python and binds the slot if this is its first call. */
Call pyort_enter(Slot slot);
void pyort_leave(Call* call);

#define PYORT_ENTER(CALL, SYMBOL) __attribute__((cleanup(pyort_leave))) Call CALL = pyort_enter(SLOT_##SYMBOL)
#define PYORT_CALLBACK_OF(CALL, SYMBOL) ((__typeof__(&SYMBOL))CALL.callback)

/* For a call without a callback. Cleaning up after Python has ended counts as success: callers' destructors do it. */
OrtStatus* pyort_unavailable_status(bool only_cleans_up);
void pyort_report_unavailable(void);

/* For `pyort exec --check`, what pyort/abi/ledger.py can't see: a release after Python has ended, and statuses. */
void pyort_note_late_release(const void* handle);
void pyort_note_leaked_status(const void* handle);

/* A process may load two copies of this library. The statuses of both are then kept by the first to reach Python. */
void pyort_share_statuses_with(const OrtApi* first);
