/* The thread pool. Any number of runs may share their jobs with it at once. `pool/state.h` says how it works. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Every function here takes NULL as a pool of one thread. */
struct thread_pool;

/* `thread` is below the pool's size, and no two tasks of a job that run at once have the same. A task must not wait for
 * one that has not begun, since a busy pool may leave a whole job to its caller. */
typedef void task_function(const void *context, int64_t task, int thread);

/* Gives this thread the rounding that kernels rely on, and the pool's treatment of subnormals. Returns the old mode. */
unsigned enter_float_mode(const struct thread_pool *pool);
void leave_float_mode(unsigned before);

/* These enclose a run's jobs. The first gives the pool, or NULL if it has one thread. */
struct thread_pool *pool_enter(struct thread_pool *pool);
void pool_leave(struct thread_pool *pool);

/* It doesn't depend on who else uses the pool, so a kernel's bits may depend on it. */
int pool_size(const struct thread_pool *pool);

/* The pool with as many of its threads as some work pays for, if each must get `least_work`. It is NULL for one. */
struct thread_pool *pool_for_work(struct thread_pool *pool, double work, double least_work);

/* The task at the same place from the other end of its thread's share. */
int64_t mirrored_task(const struct thread_pool *pool, int64_t count, int64_t task);

/* Each thread starts on its own contiguous share of the tasks, and then helps with the others'. A job of few tasks
 * takes as few threads, and one that a task of another job starts may get no help. */
void parallel_for(struct thread_pool *pool, int64_t count, task_function *function, const void *context);
