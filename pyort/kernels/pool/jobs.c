/* Posts jobs, and shares their tasks out. */
#include <stdlib.h>
#include <string.h>

#include "state.h"

enum { SPINS_BEFORE_YIELDING = 4096, WAKES_PER_THREAD = 4 };

#define GET(cell) atomic_load_explicit(&(cell), memory_order_acquire)
#define SET(cell, value) atomic_store_explicit(&(cell), value, memory_order_release)

/* A thread's own copy of a posted job. Of the first `helpers` workers, `invited` take part, from `first_worker` on and
 * round. They have the ranks from 1 on, and the caller has rank 0. */
struct job {
    struct seat *seat;
    int64_t first_ticket, count;
    task_function *function;
    const void *context;
    int width, helpers, invited, first_worker;
};

static _Thread_local struct seat *held_seat;

/* Runs begin at workers that are far apart, so that their narrow jobs get different ones. */
static void choose_workers(struct job *job, int seat_number) {
    int reversed = 0;
    for (int bit = 1; bit < SEAT_COUNT; bit *= 2) reversed = 2 * reversed + !!(seat_number & bit);
    job->first_worker = reversed * job->helpers / SEAT_COUNT;
    job->invited = job->width - 1 < job->helpers ? job->width - 1 : job->helpers;
}

static void wake_below(struct crew *crew, const struct job *job, int rank) {
    const int first = rank * WAKES_PER_THREAD + 1;
    for (int child = first; child < first + WAKES_PER_THREAD && child <= job->invited; child++)
        wake_worker(&crew->workers[(job->first_worker + child - 1) % job->helpers]);
}

static int64_t first_ticket_of(const struct job *job, int share) {
    return job->first_ticket + share_start(job->count, job->width, share);
}

/* While it has a ticket that it has not counted as finished, a thread knows that the job's context is still there. */
static void work_on_share(const struct job *job, int number, int rank) {
    struct share *share = &job->seat->shares[number];
    const int64_t first = first_ticket_of(job, number), end = first_ticket_of(job, number + 1);
    int64_t next = atomic_load_explicit(&share->next_ticket, memory_order_relaxed), finished = 0;
    while (next < end) {
        const int64_t ticket = next > first ? next : first;
        if (!atomic_compare_exchange_weak_explicit(&share->next_ticket, &next, ticket + 1, memory_order_relaxed,
                                                   memory_order_relaxed))
            continue;
        job->function(job->context, ticket - job->first_ticket, rank);
        finished++;
        next = atomic_load_explicit(&share->next_ticket, memory_order_relaxed);
    }
    if (finished) atomic_fetch_add_explicit(&share->finished, finished, memory_order_release);
}

static int home_of(const struct job *job, int rank) { return rank * job->width / (job->invited + 1); }

static void work(const struct job *job, int rank) {
    for (int turn = 0, share = home_of(job, rank); turn < job->width; turn++) {
        if (GET(job->seat->first_ticket) != job->first_ticket) return;
        work_on_share(job, share, rank);
        if (++share == job->width) share = 0;
    }
}

/* The worker's rank in the seat's job, or 0 if it is not invited or the job has been replaced meanwhile. */
static int read_job(struct job *job, int seat_number, int worker) {
    struct seat *seat = job->seat;
    job->count = GET(seat->count), job->function = GET(seat->function), job->context = GET(seat->context);
    job->width = GET(seat->width), job->helpers = GET(seat->helpers);
    if (GET(seat->first_ticket) != job->first_ticket || worker >= job->helpers) return 0;
    choose_workers(job, seat_number);
    const int rank = worker - job->first_worker + (worker < job->first_worker ? job->helpers : 0) + 1;
    return rank <= job->invited ? rank : 0;
}

bool answer_invitations(struct crew *crew, int worker, int64_t seen[SEAT_COUNT], bool works) {
    bool is_invited = false;
    for (uint64_t taken = crew->taken_seats; taken; taken &= taken - 1) {
        const int number = __builtin_ctzll(taken);
        struct seat *seat = crew->seats[number];
        const int64_t first_ticket = seat ? seat->first_ticket : 0;
        if (!first_ticket || first_ticket == seen[number]) continue;
        struct job job = {.seat = seat, .first_ticket = first_ticket};
        const int rank = read_job(&job, number, worker);
        if (rank && !works) return true;
        seen[number] = first_ticket;
        if (!rank) continue;
        is_invited = true;
        wake_below(crew, &job, rank);
        work(&job, rank);
        /* Others have looked into this share. Writing to it now makes the first claim of the next job a local one. */
        atomic_fetch_add_explicit(&seat->shares[home_of(&job, rank)].next_ticket, 0, memory_order_relaxed);
    }
    return is_invited;
}

static struct seat *new_seat(struct crew *crew, int number) {
    const size_t size = (size_t)crew->settings.size, shared = sizeof(struct seat) + size * sizeof(struct share);
    const size_t bytes = shared + (size * sizeof(int64_t) + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
    struct seat *seat = aligned_alloc(CACHE_LINE, bytes);
    if (!seat) return NULL;
    memset(seat, 0, bytes);
    seat->crew = crew, seat->number = number, seat->due = (int64_t *)((char *)seat + shared);
    return crew->seats[number] = seat;
}

static void leave_seat(struct crew *crew, int number) { crew->taken_seats &= ~(1ull << number); }

static struct seat *take_seat(struct crew *crew) {
    if (!is_ready(crew)) return NULL;
    start_workers(crew);
    uint64_t taken = crew->taken_seats;
    while (~taken && !atomic_compare_exchange_weak(&crew->taken_seats, &taken, taken | (taken + 1))) {}
    if (!~taken) return NULL;
    const int number = __builtin_ctzll(~taken);
    struct seat *seat = crew->seats[number] ? crew->seats[number] : new_seat(crew, number);
    if (!seat) leave_seat(crew, number);
    return seat;
}

static void post(const struct job *job) {
    struct seat *seat = job->seat;
    SET(seat->first_ticket, 0);
    SET(seat->count, job->count), SET(seat->function, job->function), SET(seat->context, job->context);
    SET(seat->width, job->width), SET(seat->helpers, job->helpers);
    SET(seat->first_ticket, job->first_ticket);
    /* A worker that falls asleep now either sees the job, or is seen asleep. */
    atomic_thread_fence(memory_order_seq_cst);
}

static void await_shares(const struct job *job) {
    struct seat *seat = job->seat;
    for (int share = 0, spins = 0; share < job->width; share++) {
        seat->due[share] += first_ticket_of(job, share + 1) - first_ticket_of(job, share);
        while (GET(seat->shares[share].finished) != seat->due[share])
            if (spins < SPINS_BEFORE_YIELDING) spins++, relax();
            else sched_yield();
    }
}

/* The seat from which this thread may post a job. A job within a task of its own gets none. */
static struct seat *seat_for(struct crew *crew) {
    struct seat *seat = held_seat ? held_seat : (held_seat = take_seat(crew));
    return seat && seat->crew == crew && !seat->is_in_job ? seat : NULL;
}

void parallel_for(struct thread_pool *pool, int64_t count, task_function *function, const void *context) {
    const bool is_shared = pool && count >= 2;
    if (is_shared && pool->crew->recording) return record_job(pool, count, function, context);
    struct seat *seat = is_shared ? seat_for(pool->crew) : NULL;
    const int helpers = seat ? helpers_of(pool->crew) : 0;
    if (helpers <= 0) {
        for (int64_t task = 0; task < count; task++) function(context, task, 0);
        return;
    }
    struct job job = {seat, seat->last_ticket + 1, count, function, context, width_of(pool, count), .helpers = helpers};
    choose_workers(&job, seat->number);
    seat->last_ticket += count;
    seat->is_in_job = true;
    post(&job);
    wake_below(pool->crew, &job, 0);
    work(&job, 0);
    await_shares(&job);
    seat->is_in_job = false;
}

/* The seat is taken only with the first job, so that small runs in many threads write to nothing that they share. */
struct thread_pool *pool_enter(struct thread_pool *pool) { return pool_size(pool) > 1 ? pool : NULL; }

void pool_leave(struct thread_pool *pool) {
    struct seat *seat = pool ? held_seat : NULL;
    if (seat && seat->crew == pool->crew && !seat->is_in_job) {
        held_seat = NULL;
        leave_seat(pool->crew, seat->number);
    }
}

int pool_size(const struct thread_pool *pool) { return pool ? pool->size : 1; }

struct thread_pool *pool_for_work(struct thread_pool *pool, double work, double least_work) {
    if (!pool || !(work >= 2 * least_work)) return NULL;
    return work >= pool->size * least_work ? pool : &pool->crew->narrowed[(int)(work / least_work) - 1];
}

int64_t mirrored_task(const struct thread_pool *pool, int64_t count, int64_t task) {
    const int width = width_of(pool, count);
    const int64_t share = task * width / count;
    return share_start(count, width, share) + share_start(count, width, share + 1) - 1 - task;
}
