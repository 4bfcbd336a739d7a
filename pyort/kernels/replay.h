/* What Python calls. cffi reads this file too, so it has no include guard. */

enum instruction_set { PORTABLE, AVX2, AVX512 };
enum { REPLAY_DONE = -1, REPLAY_CANCELED = -2, REPLAY_PAUSED = -3, MAX_ARGUMENT_WORDS = 128 };

struct thread_pool;

bool supports(enum instruction_set instruction_set);
bool supports_vnni(void);
bool supports_bfloat16(void);

/* Whether vector additions run beside multiply-adds at full rate. */
bool has_spare_adders(void);

/* The floats in a vector, and in a row of a packed panel. */
int64_t lanes_of(enum instruction_set instruction_set);
int64_t panel_width_of(enum instruction_set instruction_set);

/* The address of a kernel, or 0. */
int64_t find_kernel(enum instruction_set instruction_set, const char *name);

/* Makes a list of calls. Each is a kernel's address, its number of argument words, its number of patches, the words,
 * and the patches; 0 ends the list. A patch is (word, base, size), and sets that word to bases[base] + sizes[size].
 * Returns the index of a call that failed, or a REPLAY_ value. `canceled` and `seconds` may be NULL.
 * So that Python can handle signals, a long list pauses: REPLAY_PAUSED - n asks for a call with `first` = n. */
int64_t replay(const int64_t *calls, int64_t first, void *const *bases, const int64_t *sizes, struct thread_pool *pool,
               uintptr_t canceled, double *seconds);

enum { MAX_PROCESSORS = 1024 };

/* The hooks are those of `ThreadHooks`, or 0. `processors` is NULL, or has a mask for each thread but the first. */
struct pool_settings {
    int size;
    bool spins, flushes_denormals;
    uintptr_t create_hook, join_hook, hook_options;
    const uint8_t *processors;
};

struct thread_pool *pool_create(const struct pool_settings *settings);
void pool_destroy(struct thread_pool *pool);

/* Shares a caller's tasks. `function` is the address of a `task_function`. */
void share_tasks(struct thread_pool *pool, int64_t count, uintptr_t function, const void *context);
