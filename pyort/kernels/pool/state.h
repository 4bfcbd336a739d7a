/* What the files of the thread pool share.
 *
 * A run takes a seat with its first job, and posts each job there. A job has a share of its tasks for each thread, and
 * invites as many workers. Workers watch the seats that are taken. An invitation is only an offer: the caller works
 * too, and takes whatever nobody else has, so a job never waits for a thread that has no task.
 *
 * No word is written by all threads. Each claims and counts tasks in the line of the cache that belongs to their
 * share, and sleepers are woken along a tree. */
#pragma once

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <time.h>

#include "../thread_pool.h"

#include "../dispatch.h"

enum { CACHE_LINE = 128, SEAT_COUNT = 64 };

/* A seat numbers the tasks of all its jobs in one sequence of tickets. So a share needs no resetting, and a worker that
 * comes late finds every ticket of its job taken. */
struct share {
    _Alignas(CACHE_LINE) _Atomic int64_t next_ticket;
    _Alignas(CACHE_LINE) _Atomic int64_t finished; /* It counts the tasks of all jobs. */
};

struct seat {
    /* The posted job. `first_ticket` is 0 while the rest is being written. */
    _Alignas(CACHE_LINE) _Atomic int64_t first_ticket;
    _Atomic int64_t count;
    task_function *_Atomic function;
    const void *_Atomic context;
    atomic_int width, helpers;

    /* Only the seat's holder uses these. */
    _Alignas(CACHE_LINE) struct crew *crew;
    int number;
    bool is_in_job;
    int64_t last_ticket;
    int64_t *due; /* For each share, this is what `finished` must reach. */

    struct share shares[];
};

struct worker {
    _Alignas(CACHE_LINE) atomic_uint is_asleep;
    struct crew *crew;
    pthread_t thread;
    const void *hooked_thread;
};

/* The threads of a pool. */
struct crew {
    _Alignas(CACHE_LINE) _Atomic uint64_t taken_seats;
    atomic_bool is_ending, has_begun_to_start;
    atomic_uint generation;
    int started, processor_count;
    cpu_set_t processors;
    struct pool_settings settings;
    struct recording *recording;
    struct worker *workers; /* There is one fewer than the size, since a caller works too. */
    struct thread_pool *narrowed; /* These have the sizes from 1 on. */
    struct seat *_Atomic seats[SEAT_COUNT];
};

/* A crew, and how many of its threads a job may take. */
struct thread_pool {
    struct crew *crew;
    int size;
};

/* Threads don't survive a fork, so a crew from an earlier generation starts afresh. It is false while that goes on. */
bool is_ready(struct crew *crew);

/* Only the first call does anything. */
void start_workers(struct crew *crew);

void wake_worker(struct worker *worker);

/* Joins each new job that invites the worker, and tells whether any did. `seen` has the last first ticket of each seat.
 * Without `works`, it only looks. */
bool answer_invitations(struct crew *crew, int worker, int64_t seen[SEAT_COUNT], bool works);

/* How many workers may help, so that they and the callers don't outnumber the processors. */
static inline int helpers_of(const struct crew *crew) {
    const int size = crew->settings.size, room = size > crew->processor_count ? size : crew->processor_count;
    const int spare = room - __builtin_popcountll(atomic_load_explicit(&crew->taken_seats, memory_order_relaxed));
    return spare < size - 1 ? spare : size - 1;
}

static inline int width_of(const struct thread_pool *pool, int64_t count) {
    return count < pool_size(pool) ? (int)count : pool_size(pool);
}

static inline int64_t share_start(int64_t count, int width, int64_t share) {
    return (count * share + width - 1) / width;
}

static inline int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ll + time.tv_nsec;
}

static inline void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb"); /* Most cores ignore `yield`, and this waits about as long as x86's `pause`. */
#endif
}

/* Does a job on the calling thread alone, and adds its times to the crew's recording. */
void record_job(const struct thread_pool *pool, int64_t count, task_function *function, const void *context);
