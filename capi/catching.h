/* Calls to a caller's functions, with their C++ exceptions turned into text. cffi reads this file too. */

struct thrown {
    char text[2048]; /* stays empty if nothing is thrown */
};

uintptr_t call_catching(uintptr_t function, const uintptr_t* eight_arguments, struct thrown* thrown);

/* function(argument, index) for each index below `total`, in `count` batches. */
struct batches {
    uintptr_t function, argument;
    size_t total, count;
    bool has_thrown;
    struct thrown thrown;
};

/* A task of the thread pool. */
void run_batch_catching(struct batches* job, int64_t batch, int thread);
