/* What Python calls. cffi reads this file too, so it has no include guard. */

enum instruction_set { PORTABLE, AVX2, AVX512 };
enum { MAX_ARGUMENT_WORDS = 384 };

struct thread_pool;

/* A kernel returns false if it refuses its data. */
typedef bool kernel(const void *arguments, struct thread_pool *pool);

bool supports(enum instruction_set instruction_set);

/* What a processor may have beyond its instruction set. The micro-kernel with higher features is faster. */
enum feature {
    FEATURE_AVX_VNNI = 1, FEATURE_AVX512_VNNI = 2, FEATURE_AVX512_BF16 = 4,
    FEATURE_NEON = 256, FEATURE_DOTPROD = 512, FEATURE_I8MM = 1024
};

int64_t processor_features(void);

/* Whether vector additions run beside multiply-adds at full rate. */
bool has_spare_adders(void);

/* The floats in a vector, and in a row of a packed panel. */
int64_t lanes_of(enum instruction_set instruction_set);
int64_t panel_width_of(enum instruction_set instruction_set);

/* The address of a kernel, or 0. */
int64_t find_kernel(enum instruction_set instruction_set, const char *name);

/* What the planner must know of a micro-kernel. Its `format` names the types of the factors, and is NULL in a build
 * that lacks it. A panel has `panel_width` columns, and the last is padded to a multiple of `column_step`. Each run of
 * depth is padded to a multiple of `step_depth`. `weight_bits` is 0 where each product gives it. */
struct micro_kernel_descriptor {
    const char *format;
    int64_t features, tile_rows, panel_width, column_step, step_depth, weight_bits, weight_element;
    bool has_schedules;
};

/* The descriptor of the micro-kernel with this number, or NULL after the last. */
const struct micro_kernel_descriptor *describe_micro_kernel(enum instruction_set instruction_set, int64_t number);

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
