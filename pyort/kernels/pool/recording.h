/* Times each task of a pool's jobs on one processor, from which the benchmark projects a larger machine. cffi reads
 * this file too, so it has no include guard. */

/* A job adds its number of tasks, its number of threads and the nanoseconds of each task. A profiled call of a kernel
 * ends with `END_OF_CALL`. `count` goes on past `capacity`, which shows that words are missing. */
struct recording {
    int64_t *words, capacity, count;
};

enum { END_OF_CALL = -1 };

/* From now on, or until it is given NULL, the pool's one caller does all the work and records it. */
void record_jobs(struct thread_pool *pool, struct recording *recording);

void record_end_of_call(struct thread_pool *pool);
