/* Several callers share pools that have more threads than the machine has cores. They post short jobs, narrow and
 * nested ones among them, and the workers sleep and are woken. Any race is ThreadSanitizer's to find. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "thread_pool.h"

#include "dispatch.h"

enum { MOST_THREADS = 64, MOST_CALLERS = 70, MOST_TASKS = 151, SECONDS_ALLOWED = 300 };

static struct thread_pool *shared;
static int jobs_per_caller;

static void require(bool holds, const char *claim) {
    if (!holds) fprintf(stderr, "It is not true that %s.\n", claim), _exit(1);
}

/* Nothing here is atomic, so two tasks that have one number or one thread at once are a race. */
struct job {
    int threads;
    int64_t addend, sums[MOST_TASKS], by_thread[MOST_THREADS];
};

static void run_and_check(int64_t number);

static void add(const void *context, int64_t task, int thread) {
    struct job *job = (struct job *)context;
    require(thread < job->threads, "a task's thread is below its pool's size");
    job->sums[task] += job->addend;
    job->by_thread[thread]++;
    if (job->addend % 50 == 0) usleep(20); /* Others then join in, however few the cores. */
    if (job->addend % 100 == 0 && task % 10 == 3) run_and_check(job->addend + 1);
}

static void run_and_check(int64_t number) {
    struct thread_pool *whole = pool_enter(shared), *pool = number % 3 ? whole : pool_for_work(whole, number % 20, 1);
    struct job job = {pool_size(pool), .addend = number};
    const int64_t count = number % MOST_TASKS;
    parallel_for(pool, count, add, &job);
    parallel_for(pool, count, add, &job);
    pool_leave(whole);
    for (int64_t task = 0; task < MOST_TASKS; task++)
        require(job.sums[task] == (task < count ? 2 * number : 0), "each task runs once");
}

static void *call(void *unused) {
    for (int64_t number = 1; number <= jobs_per_caller; number++) {
        run_and_check(number);
        if (number % 100 == 0) usleep(2000);
    }
    return unused;
}

/* No task ends until all have begun, which takes as many threads at once. The alarm ends a pool that has fewer. */
static atomic_int arrivals;
static int expected_arrivals;

static void meet(const void *context, int64_t task, int thread) {
    (void)context, (void)task, (void)thread;
    for (arrivals++; arrivals < expected_arrivals;) usleep(100);
}

static void *call_meeting(void *tasks) {
    struct thread_pool *pool = pool_enter(shared);
    parallel_for(pool, (intptr_t)tasks, meet, NULL);
    pool_leave(pool);
    return NULL;
}

static void with_callers(int count, void *function(void *), intptr_t argument) {
    pthread_t callers[MOST_CALLERS];
    for (int i = 0; i < count; i++) pthread_create(&callers[i], NULL, function, (void *)argument);
    for (int i = 0; i < count; i++) pthread_join(callers[i], NULL);
}

static void hold_meeting(int callers, int tasks_each) {
    arrivals = 0;
    expected_arrivals = callers * tasks_each;
    with_callers(callers, call_meeting, tasks_each);
}

static void stress(int threads, bool spins, int callers, int jobs) {
    shared = pool_create(&(struct pool_settings){.size = threads, .spins = spins});
    jobs_per_caller = jobs;
    with_callers(callers, call, 0);
    usleep(5000);
    hold_meeting(1, threads);
    if (threads >= 16) hold_meeting(2, 4); /* The jobs of two runs get help at once. */
    pool_destroy(shared);
}

int main(void) {
    alarm(SECONDS_ALLOWED);
    for (int spins = 0; spins < 2; spins++) {
        stress(4, spins, 3, 600);
        stress(16, spins, 5, 200);
        stress(MOST_THREADS, spins, 2, 150);
        stress(MOST_THREADS, spins, MOST_CALLERS, 50); /* There are more callers than seats. */
    }
    puts("The thread pool has no race.");
    return 0;
}
