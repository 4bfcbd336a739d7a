/* Several callers compete for one pool, which runs short jobs, sleeps and is woken. Any race is ThreadSanitizer's. */
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "thread_pool.h"

#include "dispatch.h"

enum { CALLERS = 3, THREADS = 4, JOBS = 1500, MOST_TASKS = 37 };

struct job {
    int64_t addend, sums[MOST_TASKS], by_thread[THREADS];
};

static void add(const void *context, int64_t task, int thread) {
    struct job *job = (struct job *)context;
    job->sums[task] += job->addend;
    job->by_thread[thread]++;
    if (job->addend % 50 == 0) usleep(20); /* so that others join in, however few the cores */
}

static void *call(void *shared) {
    for (int64_t number = 1; number <= JOBS; number++) {
        struct job job = {.addend = number};
        int64_t count = number % MOST_TASKS;
        struct thread_pool *pool = pool_enter(shared);
        parallel_for(pool, count, add, &job);
        parallel_for(pool, count, add, &job);
        pool_leave(pool);
        for (int64_t task = 0; task < MOST_TASKS; task++)
            if (job.sums[task] != (task < count ? 2 * number : 0)) _exit(1);
        if (number % 100 == 0) usleep(2000);
    }
    return NULL;
}

int main(void) {
    for (int round = 0; round < 4; round++) {
        struct thread_pool *pool = pool_create(&(struct pool_settings){.size = THREADS, .spins = round % 2});
        pthread_t callers[CALLERS];
        for (int i = 0; i < CALLERS; i++) pthread_create(&callers[i], NULL, call, pool);
        for (int i = 0; i < CALLERS; i++) pthread_join(callers[i], NULL);
        pool_destroy(pool);
    }
    puts("The thread pool has no race.");
    return 0;
}
