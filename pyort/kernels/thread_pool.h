/* The thread pool. One run at a time holds a pool; any other run on it meanwhile works alone. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct thread_pool;

/* `thread` is below the pool's size, and no two tasks that run at once have the same. */
typedef void task_function(const void *context, int64_t task, int thread);

/* Gives this thread the rounding that kernels rely on, and the pool's treatment of subnormals. Returns the old mode. */
unsigned enter_float_mode(const struct thread_pool *pool);
void leave_float_mode(unsigned before);

/* The pool, or NULL if it has one thread or another run holds it. Every function here takes NULL as a pool of one. */
struct thread_pool *pool_enter(struct thread_pool *pool);
void pool_leave(struct thread_pool *pool);

int pool_size(const struct thread_pool *pool);

/* The task at the same place from the other end of its thread's share. */
int64_t mirrored_task(const struct thread_pool *pool, int64_t count, int64_t task);

/* Each thread starts on its own contiguous share of the tasks, and then helps with the others'. */
void parallel_for(struct thread_pool *pool, int64_t count, task_function *function, const void *context);
