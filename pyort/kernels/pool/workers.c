/* The life of a pool's threads: they start, spin, sleep, start again after a fork, and end. */
#include <limits.h>
#include <linux/futex.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "state.h"

enum { SPINS_BETWEEN_CHECKS = 64, STACK_BYTES = 1 << 20 };

/* Waking a thread takes about as long as a small kernel, so it waits for the next job, and briefly for the next run. */
static const int64_t SPIN_IN_RUN_NS = 3000000, SPIN_BETWEEN_RUNS_NS = 400000;

static atomic_uint generation;

static void note_fork(void) { generation++; }

__attribute__((constructor)) static void watch_forks(void) { pthread_atfork(NULL, NULL, note_fork); }

void wake_worker(struct worker *worker) {
    if (worker->is_asleep && atomic_exchange(&worker->is_asleep, false))
        syscall(SYS_futex, &worker->is_asleep, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}

static void sleep_until_invited(struct crew *crew, int number, int64_t seen[SEAT_COUNT]) {
    struct worker *self = &crew->workers[number];
    self->is_asleep = true;
    if (crew->is_ending || answer_invitations(crew, number, seen, false)) self->is_asleep = false;
    while (self->is_asleep) syscall(SYS_futex, &self->is_asleep, FUTEX_WAIT_PRIVATE, true, NULL, NULL, 0);
}

/* Returns once no job has come for a while, or the callers need this worker's processor. */
static void work_while_invited(struct crew *crew, int number, int64_t seen[SEAT_COUNT]) {
    if (!crew->settings.spins) {
        while (answer_invitations(crew, number, seen, true)) {}
        return;
    }
    for (int64_t idle_since = 0; !crew->is_ending;) {
        for (int spin = 0; spin < SPINS_BETWEEN_CHECKS; spin++, relax())
            if (answer_invitations(crew, number, seen, true)) idle_since = spin = 0;
        const int64_t time = now(), patience = crew->taken_seats ? SPIN_IN_RUN_NS : SPIN_BETWEEN_RUNS_NS;
        if (!idle_since) idle_since = time;
        if (time - idle_since > patience || number >= helpers_of(crew)) return;
        if (crew->settings.size > crew->processor_count) sched_yield();
    }
}

static void serve(void *argument) {
    struct worker *self = argument;
    struct crew *crew = self->crew;
    const int number = (int)(self - crew->workers);
    if (crew->settings.processors) {
        cpu_set_t processors;
        memcpy(&processors, crew->settings.processors + number * (MAX_PROCESSORS / 8), MAX_PROCESSORS / 8);
        sched_setaffinity(0, sizeof processors, &processors);
    }
    const unsigned float_mode = enter_float_mode(crew->narrowed);
    for (int64_t seen[SEAT_COUNT] = {0}; !crew->is_ending; sleep_until_invited(crew, number, seen))
        work_while_invited(crew, number, seen);
    leave_float_mode(float_mode);
}

static void *serve_as_own_thread(void *argument) {
    pthread_setname_np(pthread_self(), "pyort");
    serve(argument);
    return NULL;
}

/* The workers may use the processors of the thread that makes the pool, which is how a program puts a session on one
 * socket. If those are too few, that thread is only a pinned caller, and they may use the main thread's too. */
static void choose_processors(struct crew *crew) {
    cpu_set_t of_process;
    if (sched_getaffinity(0, sizeof crew->processors, &crew->processors)) CPU_ZERO(&crew->processors);
    if (CPU_COUNT(&crew->processors) < crew->settings.size &&
        !sched_getaffinity(getpid(), sizeof of_process, &of_process))
        CPU_OR(&crew->processors, &crew->processors, &of_process);
    /* The calls fail on a machine with more processors than a set holds. */
    crew->processor_count = CPU_COUNT(&crew->processors) ? CPU_COUNT(&crew->processors) : CPU_SETSIZE;
}

typedef const void *create_hook(uintptr_t options, void (*function)(void *), void *argument);
typedef void join_hook(const void *thread);

static bool create_thread(struct worker *worker, bool has_small_stack) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    if (has_small_stack) pthread_attr_setstacksize(&attributes, STACK_BYTES);
    const bool is_created = !pthread_create(&worker->thread, &attributes, serve_as_own_thread, worker);
    pthread_attr_destroy(&attributes);
    return is_created;
}

/* A host with much thread-local data needs the default stack. */
static bool start_worker(struct worker *worker) {
    const struct pool_settings *settings = &worker->crew->settings;
    if (settings->create_hook)
        return (worker->hooked_thread = ((create_hook *)settings->create_hook)(settings->hook_options, serve, worker));
    if (!create_thread(worker, true) && !create_thread(worker, false)) return false;
    /* musl has no attribute for this. If the process has lost those processors since, the worker keeps its
     * creator's. */
    if (!settings->processors) pthread_setaffinity_np(worker->thread, sizeof(cpu_set_t), &worker->crew->processors);
    return true;
}

/* If the system refuses a thread, the others take over its share. */
void start_workers(struct crew *crew) {
    if (crew->has_begun_to_start || atomic_exchange(&crew->has_begun_to_start, true)) return;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before); /* Signals are for the host's own threads. */
    while (crew->started < crew->settings.size - 1 && start_worker(&crew->workers[crew->started])) crew->started++;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void free_seats(struct crew *crew) {
    for (int number = 0; number < SEAT_COUNT; number++) free(atomic_exchange(&crew->seats[number], NULL));
}

/* A child may have been given its own processors, as the workers of a server often are. */
static void begin_afresh(struct crew *crew) {
    free_seats(crew);
    crew->taken_seats = crew->started = crew->has_begun_to_start = 0;
    for (int number = 0; number < crew->settings.size - 1; number++)
        crew->workers[number] = (struct worker){.crew = crew};
    choose_processors(crew);
    crew->generation = generation;
}

bool is_ready(struct crew *crew) {
    static const unsigned RESETTING = UINT_MAX;
    unsigned born = crew->generation;
    if (born == generation) return true;
    if (born == RESETTING || !atomic_compare_exchange_strong(&crew->generation, &born, RESETTING)) return false;
    begin_afresh(crew);
    return true;
}

struct thread_pool *pool_create(const struct pool_settings *settings) {
    const size_t size = (size_t)settings->size;
    const size_t lines = (size * sizeof(struct thread_pool) + CACHE_LINE - 1) / CACHE_LINE;
    struct crew *crew =
        aligned_alloc(CACHE_LINE, sizeof *crew + (size - 1) * sizeof(struct worker) + lines * CACHE_LINE);
    if (!crew) return NULL;
    *crew = (struct crew){.settings = *settings, .workers = (struct worker *)(crew + 1)};
    crew->narrowed = (struct thread_pool *)(crew->workers + size - 1);
    for (int count = 1; count <= settings->size; count++) crew->narrowed[count - 1] = (struct thread_pool){crew, count};
    begin_afresh(crew);
    if (settings->create_hook) start_workers(crew); /* Callers count on having seen their threads by now. */
    return &crew->narrowed[size - 1];
}

void pool_destroy(struct thread_pool *pool) {
    if (!pool) return;
    struct crew *crew = pool->crew;
    const int living = crew->generation == generation ? crew->started : 0;
    crew->is_ending = true;
    for (int number = 0; number < living; number++) wake_worker(&crew->workers[number]);
    for (int number = 0; number < living; number++) {
        const struct worker *worker = &crew->workers[number];
        if (worker->hooked_thread) ((join_hook *)crew->settings.join_hook)(worker->hooked_thread);
        else pthread_join(worker->thread, NULL);
    }
    free_seats(crew);
    free(crew);
}
