#include "thread_pool.h"

#include <fenv.h>
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "dispatch.h"

enum { CACHE_LINE = 128, SPINS_BETWEEN_CHECKS = 64, SPINS_BEFORE_YIELDING = 4096, STACK_BYTES = 1 << 20 };

/* Waking a thread takes about as long as a small kernel, so it waits for the next job, and briefly for the next run. */
static const int64_t SPIN_IN_RUN_NS = 3000000, SPIN_BETWEEN_RUNS_NS = 400000;

/* `state` is a job's number, whether helpers may still join it, and how many are in it. A thread that wakes late
 * finds the job closed, so no job ever waits for a thread that has no task. */
static const uint64_t JOB = 1ull << 32, OPEN = 1ull << 31, MEMBERS = (1ull << 31) - 1;

struct member {
    _Alignas(CACHE_LINE) atomic_int_fast64_t next;
    int64_t end;
    struct thread_pool *pool;
    pthread_t thread;
    const void *hooked_thread;
};

struct thread_pool {
    _Alignas(CACHE_LINE) atomic_uint_fast64_t state;
    task_function *function;
    const void *context;
    _Alignas(CACHE_LINE) atomic_uint alarm, sleepers;
    _Alignas(CACHE_LINE) atomic_bool held, ending;
    atomic_uint generation;
    int size, started;
    struct pool_settings settings;
    struct member members[];
};

/* Threads don't survive a fork, so a pool from an earlier generation starts afresh. */
static atomic_uint generation;

static void note_fork(void) { generation++; }

__attribute__((constructor)) static void watch_forks(void) { pthread_atfork(NULL, NULL, note_fork); }

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb"); /* Most cores ignore `yield`, and this waits about as long as x86's `pause`. */
#endif
}

static int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ll + time.tv_nsec;
}

static void work(struct thread_pool *pool, int thread) {
    for (int turn = 0; turn < pool->size; turn++) {
        struct member *share = &pool->members[(thread + turn) % pool->size];
        while (atomic_load_explicit(&share->next, memory_order_relaxed) < share->end) {
            int64_t task = atomic_fetch_add_explicit(&share->next, 1, memory_order_relaxed);
            if (task < share->end) pool->function(pool->context, task, thread);
        }
    }
}

static bool has_news(struct thread_pool *pool, uint64_t last_job) {
    return pool->state / JOB != last_job || pool->ending;
}

static void await_news(struct thread_pool *pool, uint64_t last_job) {
    for (int64_t since = now(); pool->settings.spins;) {
        for (int spin = 0; spin < SPINS_BETWEEN_CHECKS; spin++, relax())
            if (pool->state / JOB != last_job) return;
        if (pool->ending || now() - since > (pool->held ? SPIN_IN_RUN_NS : SPIN_BETWEEN_RUNS_NS)) break;
    }
    pool->sleepers++;
    for (unsigned alarm = pool->alarm; !has_news(pool, last_job); alarm = pool->alarm)
        syscall(SYS_futex, &pool->alarm, FUTEX_WAIT_PRIVATE, alarm, NULL, NULL, 0);
    pool->sleepers--;
}

static void wake(struct thread_pool *pool) {
    if (pool->sleepers) {
        pool->alarm++;
        syscall(SYS_futex, &pool->alarm, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
    }
}

#if defined(__x86_64__)
unsigned enter_float_mode(const struct thread_pool *pool) {
    enum { FLAGS = 0x3F, DEFAULT = 0x1F80, FLUSHING = 0x8040 };
    unsigned before = __builtin_ia32_stmxcsr();
    unsigned wanted = pool && pool->settings.flushes_denormals ? DEFAULT | FLUSHING : DEFAULT;
    if ((before & ~FLAGS) != wanted) __builtin_ia32_ldmxcsr(wanted);
    return before;
}

void leave_float_mode(unsigned before) {
    if (__builtin_ia32_stmxcsr() != before) __builtin_ia32_ldmxcsr(before);
}
#elif defined(__aarch64__)
static unsigned float_control(void) {
    uint64_t control;
    __asm__ volatile("mrs %0, fpcr" : "=r"(control));
    return (unsigned)control;
}

/* Writing the register may drain the pipeline, so it is done only for a change. */
static void set_float_control(unsigned wanted) {
    if (float_control() != wanted) __asm__ volatile("msr fpcr, %0" : : "r"((uint64_t)wanted) : "memory");
}

/* With every bit clear, results round to the nearest, nothing traps, and subnormals and IEEE's float16 are kept. */
unsigned enter_float_mode(const struct thread_pool *pool) {
    enum { FLUSHING = 1 << 24 };
    unsigned before = float_control();
    set_float_control(pool && pool->settings.flushes_denormals ? FLUSHING : 0);
    return before;
}

void leave_float_mode(unsigned before) { set_float_control(before); }
#else
unsigned enter_float_mode(const struct thread_pool *pool) {
    (void)pool;
    int before = fegetround();
    fesetround(FE_TONEAREST);
    return (unsigned)before;
}

void leave_float_mode(unsigned before) { fesetround((int)before); }
#endif

static void serve(void *argument) {
    struct member *self = argument;
    struct thread_pool *pool = self->pool;
    const uint8_t *masks = pool->settings.processors;
    if (masks) {
        cpu_set_t processors;
        memcpy(&processors, masks + (self - pool->members - 1) * (MAX_PROCESSORS / 8), MAX_PROCESSORS / 8);
        sched_setaffinity(0, sizeof processors, &processors);
    }
    unsigned float_mode = enter_float_mode(pool);
    for (uint64_t last_job = 0; !pool->ending; await_news(pool, last_job)) {
        uint_fast64_t state = pool->state;
        while (state & OPEN && !atomic_compare_exchange_weak(&pool->state, &state, state + 1)) {}
        last_job = state / JOB;
        if (state & OPEN) {
            work(pool, (int)(self - pool->members));
            pool->state--;
        }
    }
    leave_float_mode(float_mode);
}

static void *serve_as_own_thread(void *argument) {
    pthread_setname_np(pthread_self(), "pyort");
    serve(argument);
    return NULL;
}

typedef const void *create_hook(uintptr_t options, void (*function)(void *), void *argument);
typedef void join_hook(const void *thread);

/* If the system refuses a thread, the others take over its share. */
static void start(struct thread_pool *pool) {
    sigset_t all, before;
    pthread_attr_t attributes;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before); /* signals are for the host's own threads */
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    for (pool->started = 1; pool->started < pool->size; pool->started++) {
        struct member *member = &pool->members[pool->started];
        member->pool = pool;
        if (pool->settings.create_hook) {
            create_hook *create = (create_hook *)pool->settings.create_hook;
            if (!(member->hooked_thread = create(pool->settings.hook_options, serve, member))) break;
        } else if (pthread_create(&member->thread, &attributes, serve_as_own_thread, member) &&
                   pthread_create(&member->thread, NULL, serve_as_own_thread, member)) {
            break; /* the second try is for a host with much thread-local data, which needs the default stack */
        }
    }
    pthread_attr_destroy(&attributes);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

struct thread_pool *pool_create(const struct pool_settings *settings) {
    size_t bytes = sizeof(struct thread_pool) + (size_t)settings->size * sizeof(struct member);
    struct thread_pool *pool = aligned_alloc(CACHE_LINE, bytes);
    if (pool) {
        memset(pool, 0, bytes);
        pool->size = settings->size;
        pool->settings = *settings;
        pool->generation = generation;
        if (settings->create_hook) start(pool); /* callers count on having seen their threads by now */
    }
    return pool;
}

void pool_destroy(struct thread_pool *pool) {
    if (pool && pool->generation == generation) {
        pool->ending = true;
        wake(pool);
        for (int thread = 1; thread < pool->started; thread++) {
            struct member *member = &pool->members[thread];
            if (member->hooked_thread) ((join_hook *)pool->settings.join_hook)(member->hooked_thread);
            else pthread_join(member->thread, NULL);
        }
    }
    free(pool);
}

struct thread_pool *pool_enter(struct thread_pool *pool) {
    static const unsigned RESETTING = UINT_MAX;
    if (!pool || pool->size == 1) return NULL;
    unsigned born = pool->generation;
    if (born != generation) {
        if (born == RESETTING || !atomic_compare_exchange_strong(&pool->generation, &born, RESETTING)) return NULL;
        pool->state = pool->sleepers = pool->started = 0;
        pool->held = false;
        pool->generation = generation;
    }
    return atomic_exchange(&pool->held, true) ? NULL : pool;
}

void pool_leave(struct thread_pool *pool) {
    if (pool) atomic_store_explicit(&pool->held, false, memory_order_release);
}

int pool_size(const struct thread_pool *pool) { return pool ? pool->size : 1; }

static int64_t share_start(const struct thread_pool *pool, int64_t count, int64_t thread) {
    return (count * thread + pool_size(pool) - 1) / pool_size(pool);
}

int64_t mirrored_task(const struct thread_pool *pool, int64_t count, int64_t task) {
    const int64_t thread = task * pool_size(pool) / count;
    return share_start(pool, count, thread) + share_start(pool, count, thread + 1) - 1 - task;
}

void parallel_for(struct thread_pool *pool, int64_t count, task_function *function, const void *context) {
    if (!pool || count < 2) {
        for (int64_t task = 0; task < count; task++) function(context, task, 0);
        return;
    }
    if (!pool->started) start(pool);
    for (int thread = 0; thread < pool->size; thread++) {
        struct member *share = &pool->members[thread];
        atomic_store_explicit(&share->next, share_start(pool, count, thread), memory_order_relaxed);
        share->end = share_start(pool, count, thread + 1);
    }
    pool->function = function;
    pool->context = context;
    pool->state += JOB + OPEN;
    wake(pool);
    work(pool, 0);
    pool->state -= OPEN;
    for (int64_t spin = 0; pool->state & MEMBERS; spin++) spin < SPINS_BEFORE_YIELDING ? relax() : (void)sched_yield();
}
