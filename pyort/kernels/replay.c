#include <string.h>
#include <time.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "blocks.h"
#include "kernel_list.h" /* generated from arguments.h */
#include "replay.h"

typedef bool kernel(const void *arguments, struct thread_pool *pool);

#define DECLARE(name, set) kernel name##_##set;
#define ENTRY(name, set) {#name, name##_##set},
#define FITS(name, set) _Static_assert(sizeof(struct name##_arguments) <= MAX_ARGUMENT_WORDS * 8, #name);
#define BUILD(set) {&vector_lanes_##set, &panel_width_##set, {EACH_KERNEL(ENTRY, set)}}
#define DECLARE_BUILD(set) EACH_KERNEL(DECLARE, set) extern const int64_t vector_lanes_##set, panel_width_##set;

EACH_KERNEL(FITS, )
DECLARE_BUILD(portable)
#ifdef __x86_64__
DECLARE_BUILD(avx2)
DECLARE_BUILD(avx512)
#endif

static const struct {
    const int64_t *lanes, *panel_width;
    struct {
        const char *name;
        kernel *function;
    } kernels[KERNEL_COUNT];
} builds[] = {
    [PORTABLE] = BUILD(portable),
#ifdef __x86_64__
    [AVX2] = BUILD(avx2),
    [AVX512] = BUILD(avx512),
#endif
};

#ifdef __x86_64__
#define HAS(feature) __builtin_cpu_supports(feature)
#else
#define HAS(feature) false
#endif

bool supports(enum instruction_set set) {
    if (set == AVX512) return supports(AVX2) && HAS("avx512f") && HAS("avx512bw") && HAS("avx512dq") && HAS("avx512vl");
    return set == AVX2 ? HAS("avx2") && HAS("fma") : set == PORTABLE;
}

bool supports_vnni(void) { return HAS("avx512vnni"); }

bool supports_bfloat16(void) { return HAS("avx512bf16"); }

/* No feature flag tells this. It holds from AMD's Zen 3 on. */
bool has_spare_adders(void) {
#ifdef __x86_64__
    enum { ZEN_3_FAMILY = 25 };
    unsigned signature, unused;
    if (__builtin_cpu_is("amd") && __get_cpuid(1, &signature, &unused, &unused, &unused))
        return (signature >> 8 & 15) + (signature >> 20 & 255) >= ZEN_3_FAMILY;
#endif
    return false;
}

int64_t lanes_of(enum instruction_set set) { return *builds[set].lanes; }

int64_t panel_width_of(enum instruction_set set) { return *builds[set].panel_width; }

int64_t find_kernel(enum instruction_set set, const char *name) {
    for (int index = 0; supports(set) && index < KERNEL_COUNT; index++)
        if (!strcmp(builds[set].kernels[index].name, name)) return (int64_t)builds[set].kernels[index].function;
    return 0;
}

static const double SECONDS_BETWEEN_PAUSES = 0.2;

static double seconds_on(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

int64_t replay(const int64_t *calls, int64_t first, void *const *bases, const int64_t *sizes, struct thread_pool *pool,
               uintptr_t canceled, double *seconds) {
    for (int64_t index = 0; index < first; index++) calls += 3 + calls[1] + 3 * calls[2];
    double pause = seconds_on(CLOCK_MONOTONIC_COARSE) + SECONDS_BETWEEN_PAUSES;
    int64_t outcome = REPLAY_DONE, words[MAX_ARGUMENT_WORDS];
    unsigned float_mode = enter_float_mode(pool);
    pool = pool_enter(pool);
    for (int64_t index = first; *calls && outcome == REPLAY_DONE; index++) {
        kernel *function = (kernel *)calls[0];
        int64_t word_count = calls[1], patch_count = calls[2];
        memcpy(words, calls + 3, (size_t)word_count * sizeof *words);
        for (calls += 3 + word_count; patch_count--; calls += 3)
            words[calls[0]] = (int64_t)bases[calls[1]] + sizes[calls[2]];
        double started = seconds ? seconds_on(CLOCK_MONOTONIC) : 0;
        if (canceled && __atomic_load_n((const int *)canceled, __ATOMIC_RELAXED)) outcome = REPLAY_CANCELED;
        else if (!function(words, pool)) outcome = index;
        else if (*calls && seconds_on(CLOCK_MONOTONIC_COARSE) > pause) outcome = REPLAY_PAUSED - (index + 1);
        if (seconds) seconds[index] = seconds_on(CLOCK_MONOTONIC) - started;
    }
    pool_leave(pool);
    leave_float_mode(float_mode);
    return outcome;
}

void share_tasks(struct thread_pool *pool, int64_t count, uintptr_t function, const void *context) {
    pool = pool_enter(pool);
    parallel_for(pool, count, (task_function *)function, context);
    pool_leave(pool);
}
