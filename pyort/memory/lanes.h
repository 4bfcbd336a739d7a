/* Lets native objects that every run touches do without the GIL.
 *
 * Without a GIL, such an object keeps its state in lanes, and each thread works in its own, so that threads share no
 * line of the cache. With a GIL there is one lane, whose lock does nothing. Include Python.h first. */
#pragma once

#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>

enum { CACHE_LINE = 128 };

/* Its holder must not call Python. A fork then never finds it held, since Python stops the other threads first. */
typedef atomic_bool lane_lock;

#ifdef Py_GIL_DISABLED
enum { LANE_COUNT = 32 };

/* The slot of a module's definition that keeps the GIL off. */
#define NEEDS_NO_GIL {Py_mod_gil, Py_MOD_GIL_NOT_USED},

static inline int own_lane(void) {
    static atomic_uint threads;
    static _Thread_local unsigned number;
    while (!number) number = ++threads;
    return number % LANE_COUNT;
}

static inline void lock_lane(lane_lock *lock) {
    while (atomic_exchange_explicit(lock, true, memory_order_acquire)) sched_yield();
}

static inline void unlock_lane(lane_lock *lock) { atomic_store_explicit(lock, false, memory_order_release); }
#else
enum { LANE_COUNT = 1 };

#define NEEDS_NO_GIL

static inline int own_lane(void) { return 0; }
static inline void lock_lane(lane_lock *lock) { (void)lock; }
static inline void unlock_lane(lane_lock *lock) { (void)lock; }
#endif
