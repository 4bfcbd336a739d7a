/* Prints the nanoseconds that it costs to share a job: `job_cost THREADS`. Each thread gets one task of a known length,
 * and the cost is how much longer than that the job takes. It is built together with the pool's sources. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "thread_pool.h"

#include "dispatch.h"

enum { TASK_NANOSECONDS = 5000, JOBS = 200, ROUNDS = 101 };

static int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ll + time.tv_nsec;
}

static void wait_a_while(const void *context, int64_t task, int thread) {
    (void)context, (void)task, (void)thread;
    for (const int64_t end = now() + TASK_NANOSECONDS; now() < end;) {}
}

static int by_size(const void *a, const void *b) {
    return (*(const int *)a > *(const int *)b) - (*(const int *)a < *(const int *)b);
}

static int median_job(struct thread_pool *pool) {
    int times[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        const int64_t start = now();
        for (int job = 0; job < JOBS; job++) parallel_for(pool, pool_size(pool), wait_a_while, NULL);
        times[round] = (int)((now() - start) / JOBS);
    }
    qsort(times, ROUNDS, sizeof *times, by_size);
    return times[ROUNDS / 2];
}

int main(int argc, char **argv) {
    struct thread_pool *pool =
        pool_create(&(struct pool_settings){.size = argc > 1 ? atoi(argv[1]) : 2, .spins = true});
    const int alone = median_job(NULL), shared = median_job(pool_enter(pool));
    pool_leave(pool);
    pool_destroy(pool);
    printf("%d\n", shared - alone);
    return 0;
}
