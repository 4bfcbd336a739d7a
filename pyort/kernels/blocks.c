#include "blocks.h"

#include <stdatomic.h>

/* Less work than this is done sooner than another thread can be told of it. */
enum { LEAST_TASK_COST = 16384, TASKS_PER_THREAD = 8 };

struct walk {
    const int64_t *sizes;
    int64_t steps[MAX_AXES], blocks, tasks;
    block_function *function;
    const void *arguments;
    atomic_bool *failed;
};

static void walk_share(const void *context, int64_t task, int thread) {
    (void)thread;
    const struct walk *walk = context;
    const int64_t *sizes = walk->sizes, *steps = walk->steps;
    int64_t first = walk->blocks * task / walk->tasks, end = walk->blocks * (task + 1) / walk->tasks;
    int64_t position[MAX_AXES] = {0};
    for (int64_t axis = 0, rest = first; rest; axis++) {
        int64_t count = parts_of(sizes[axis], steps[axis]);
        position[axis] = rest % count * steps[axis];
        rest /= count;
    }
    for (int64_t block = first; block < end; block++) {
        int64_t width = smaller(steps[0], sizes[0] - position[0]), rows = smaller(steps[1], sizes[1] - position[1]);
        if (!walk->function(walk->arguments, position, width, rows)) *walk->failed = true;
        for (int axis = 0; axis < MAX_AXES && (position[axis] += steps[axis]) >= sizes[axis]; axis++)
            position[axis] = 0;
    }
}

bool for_each_block(struct thread_pool *pool, const int64_t sizes[MAX_AXES], int64_t width, int64_t rows, int64_t cost,
                    block_function *function, const void *arguments) {
    atomic_bool failed = false;
    struct walk walk = {sizes, {width, rows, 1, 1, 1, 1}, 1, 1, function, arguments, &failed};
    double work = (double)cost;
    for (int axis = 0; axis < MAX_AXES; axis++) {
        if (!sizes[axis]) return true;
        work *= (double)sizes[axis];
        if (sizes[axis] > walk.steps[axis]) walk.blocks *= parts_of(sizes[axis], walk.steps[axis]);
    }
    if (pool && work >= 2 * LEAST_TASK_COST) {
        int64_t most = smaller(walk.blocks, pool_size(pool) * TASKS_PER_THREAD);
        walk.tasks = work >= (double)most * LEAST_TASK_COST ? most : (int64_t)(work / LEAST_TASK_COST);
        if (walk.tasks > pool_size(pool)) walk.tasks -= walk.tasks % pool_size(pool);
    }
    parallel_for(pool, walk.tasks, walk_share, &walk);
    return !failed;
}
