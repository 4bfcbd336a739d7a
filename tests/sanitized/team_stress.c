/* Several callers compete for one team, which runs short jobs, sleeps and is woken. Any race is ThreadSanitizer's. */
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "team.h"

#include "replay.h"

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
        struct team *team = team_enter(shared);
        parallel_for(team, count, add, &job);
        parallel_for(team, count, add, &job);
        team_leave(team);
        for (int64_t task = 0; task < MOST_TASKS; task++)
            if (job.sums[task] != (task < count ? 2 * number : 0)) _exit(1);
        if (number % 100 == 0) usleep(2000);
    }
    return NULL;
}

int main(void) {
    for (int round = 0; round < 4; round++) {
        struct team *team = team_create(&(struct team_settings){.size = THREADS, .spins = round % 2});
        pthread_t callers[CALLERS];
        for (int i = 0; i < CALLERS; i++) pthread_create(&callers[i], NULL, call, team);
        for (int i = 0; i < CALLERS; i++) pthread_join(callers[i], NULL);
        team_destroy(team);
    }
    puts("The thread pool has no race.");
    return 0;
}
