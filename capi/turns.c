#include "turns.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* All times are in nanoseconds. A holder has gone quiet once it has stayed away for longer than the gap between two
 * calls of one inference, or once its call has outlasted the `patience`, so that it probably computes without the
 * GIL. */
enum { LONG_GAP = 8000, LEAST_PATIENCE = 8000, MOST_PATIENCE = 500000 };

/* The thread that is next in line spins at first, and then naps for as long as it has waited.
 * Handing a turn on takes a few hundredths of one. */
enum { GLANCE = 2000, SPINNING = 40000, LONGEST_TURN = 3000000 };

/* After so many calls without a rival, a holder stops reading the clock. */
enum { MOST_CALLS_ALONE = 1000 };

static _Alignas(128) _Atomic pthread_t holder;
static _Atomic int64_t quiet_from; /* It is 0 while only one thread calls. */
static _Atomic int calls_alone, waiting_threads;
static _Atomic pthread_t in_call;  /* This is the last thread to have begun a call, until that ends. */

/* It grows when a slow call turns out to have kept the GIL, and shrinks otherwise. */
static _Atomic int64_t patience = LEAST_PATIENCE;

/* Only the thread that has this watches the holder. All other waiting threads sleep. */
static _Alignas(128) pthread_mutex_t next_in_line = PTHREAD_MUTEX_INITIALIZER;

#define GET(cell) atomic_load_explicit(&(cell), memory_order_relaxed)
#define SET(cell, value) atomic_store_explicit(&(cell), value, memory_order_relaxed)

static int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ll + time.tv_nsec;
}

static void spin_for(int64_t nanoseconds) {
    for (const int64_t end = now() + nanoseconds; now() < end;) {}
}

/* The C library's function would let the thread be canceled while it is next in line. */
static void nap_for(int64_t nanoseconds) {
    syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, &(struct timespec){.tv_nsec = nanoseconds}, NULL);
}

static void set_patience(int64_t wanted) {
    SET(patience, wanted < LEAST_PATIENCE ? LEAST_PATIENCE : wanted > MOST_PATIENCE ? MOST_PATIENCE : wanted);
}

static bool takes_over_if_quiet(void) {
    int64_t quiet = GET(quiet_from);
    const int64_t time = now();
    if (time < quiet || !atomic_compare_exchange_strong(&quiet_from, &quiet, time + LONGEST_TURN)) return false;
    SET(holder, pthread_self());
    return true;
}

/* The holder ends its call meanwhile, so that this thread doesn't begin by sleeping for the GIL. */
static void take_over_by_force(void) {
    SET(holder, pthread_self());
    SET(quiet_from, now() + LONGEST_TURN);
    for (const int64_t end = now() + SPINNING; GET(in_call) && now() < end;) {}
    set_patience(GET(patience) * 7 / 8);
}

static void wait_for_turn(void) {
    waiting_threads++;
    pthread_mutex_lock(&next_in_line);
    for (const int64_t start = now(); !takes_over_if_quiet();) {
        const int64_t waited = now() - start;
        if (waited >= LONGEST_TURN) {
            take_over_by_force();
            break;
        }
        if (waited < SPINNING) spin_for(GLANCE);
        else nap_for(waited < LONGEST_TURN / 2 ? waited : LONGEST_TURN - waited);
    }
    pthread_mutex_unlock(&next_in_line);
    waiting_threads--;
}

bool turn_begin_call(const Python* python, int* gil_state) {
    const pthread_t self = pthread_self();
    if (!GET(holder)) SET(holder, self);
    const bool is_new = GET(holder) != self;
    if (!is_new && !GET(quiet_from)) return false;
    if (is_new && !takes_over_if_quiet()) wait_for_turn();
    const pthread_t overtaken = is_new ? GET(in_call) : 0;
    const int64_t end_of_gap = GET(quiet_from);
    /* Whoever took the turn while this thread waits for the GIL would only have to wait for that too. */
    SET(quiet_from, INT64_MAX);
    *gil_state = python->PyGILState_Ensure();
    if (overtaken) set_patience(GET(in_call) == overtaken ? 0 : 4 * GET(patience));
    if (is_new) SET(calls_alone, 0);
    SET(in_call, self);
    /* A holder whom somebody watches comes back within the gap, which is near enough to spare it the clock. */
    const bool is_watched = !is_new && GET(waiting_threads) && end_of_gap != INT64_MAX;
    SET(quiet_from, (is_watched ? end_of_gap : now()) + GET(patience));
    return true;
}

void turn_end_call(const Python* python, int gil_state) {
    const pthread_t self = pthread_self();
    if (GET(in_call) == self) SET(in_call, 0);
    python->PyGILState_Release(gil_state);
    if (GET(holder) != self) return;
    SET(calls_alone, GET(waiting_threads) ? 0 : GET(calls_alone) + 1);
    SET(quiet_from, GET(calls_alone) < MOST_CALLS_ALONE ? now() + LONG_GAP : 0);
}

void turn_give_up(void) {
    if (GET(holder) == pthread_self() && GET(quiet_from)) SET(quiet_from, 1);
}

void turn_reset_in_child(void) {
    next_in_line = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    waiting_threads = 0;
    in_call = 0;
}
