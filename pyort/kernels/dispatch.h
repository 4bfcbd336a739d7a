/* What Python calls. cffi reads this file too, so it has no include guard. */

enum instruction_set { PORTABLE, AVX2, AVX512 };
enum { MAX_ARGUMENT_WORDS = 128 };

struct thread_pool;

/* A kernel returns false if it refuses its data. */
typedef bool kernel(const void *arguments, struct thread_pool *pool);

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

/* Runs one kernel that can't fail, outside any plan. */
void call_kernel(int64_t function, const int64_t *words, struct thread_pool *pool);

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
