#include "state.h"

#include "recording.h"

static void add_word(struct recording *recording, int64_t word) {
    if (recording->count < recording->capacity) recording->words[recording->count] = word;
    recording->count++;
}

void record_jobs(struct thread_pool *pool, struct recording *recording) { pool->crew->recording = recording; }

void record_end_of_call(struct thread_pool *pool) {
    if (pool && pool->crew->recording) add_word(pool->crew->recording, END_OF_CALL);
}

/* Each task is told the thread of its share, so that what every thread must prepare for itself is counted each time. */
void record_job(const struct thread_pool *pool, int64_t count, task_function *function, const void *context) {
    struct recording *recording = pool->crew->recording;
    const int width = width_of(pool, count);
    add_word(recording, count), add_word(recording, width);
    for (int64_t task = 0, start = now(); task < count; task++) {
        function(context, task, (int)(task * width / count));
        const int64_t end = now();
        add_word(recording, end - start);
        start = end;
    }
}
