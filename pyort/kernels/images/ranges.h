/* Shares a count of items among a pool, for kernels in which each thread has scratch space of its own. */
#pragma once

#include <stdatomic.h>

#include "../blocks.h"

/* Handles the items from `first` up to `end`. Returns false to make the kernel fail. */
typedef bool range_function(const void *arguments, int64_t first, int64_t end, int thread);

struct ranges {
    range_function *function;
    const void *arguments;
    int64_t count, tasks;
    atomic_bool *failed;
};

static inline void run_range(const void *context, int64_t task, int thread) {
    const struct ranges *ranges = context;
    const int64_t first = ranges->count * task / ranges->tasks, end = ranges->count * (task + 1) / ranges->tasks;
    if (!ranges->function(ranges->arguments, first, end, thread)) *ranges->failed = true;
}

/* `cost` is an item's work, as a multiple of copying a float. */
static inline bool for_each_range(struct thread_pool *pool, int64_t count, double cost, range_function *function,
                                  const void *arguments) {
    enum { LEAST_TASK_COST = 16384, TASKS_PER_THREAD = 8 };
    const double affordable = (double)count * cost / LEAST_TASK_COST;
    if (!pool || count < 2 || affordable < 2) return !count || function(arguments, 0, count, 0);
    const int64_t most = smaller(count, pool_size(pool) * TASKS_PER_THREAD);
    int64_t tasks = affordable < (double)most ? (int64_t)affordable : most;
    if (tasks > pool_size(pool)) tasks -= tasks % pool_size(pool);
    atomic_bool failed = false;
    parallel_for(pool, tasks, run_range, &(struct ranges){function, arguments, count, tasks, &failed});
    return !failed;
}
