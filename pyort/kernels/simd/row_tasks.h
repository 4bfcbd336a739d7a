/* Shares independent rows among a pool, in runs that are long enough to repay it. */
#pragma once

#include "vector.h"

typedef void row_function(const void *job, int64_t first, int64_t end, int thread);

struct row_tasks {
    row_function *function;
    const void *job;
    int64_t rows, task_rows;
};

static void run_row_task(const void *context, int64_t task, int thread) {
    const struct row_tasks *tasks = context;
    const int64_t first = task * tasks->task_rows;
    tasks->function(tasks->job, first, smaller(first + tasks->task_rows, tasks->rows), thread);
}

/* `cycles` estimates the work of one row. */
static inline void for_each_row(struct thread_pool *pool, int64_t rows, int64_t cycles, row_function *function,
                                const void *job) {
    enum { TASK_CYCLES = 8192 };
    const struct row_tasks tasks = {function, job, rows, parts_of(TASK_CYCLES, cycles + 1)};
    if (rows < 2 * tasks.task_rows) function(job, 0, rows, 0);
    else parallel_for(pool, parts_of(rows, tasks.task_rows), run_row_task, &tasks);
}
