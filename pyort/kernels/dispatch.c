/* Finds out what the processor runs, and finds the kernels that were built for it. */
#include <string.h>

#ifdef __x86_64__
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

#include "blocks.h"
#include "kernel_list.h" /* generated from the files in arguments/ */
#include "dispatch.h"

#define DECLARE(name, set) kernel name##_##set;
#define ENTRY(name, set) {#name, name##_##set},
#define FITS(name, set) _Static_assert(sizeof(struct name##_arguments) <= MAX_ARGUMENT_WORDS * 8, #name);
#define BUILD(set) {&vector_lanes_##set, &panel_width_##set, descriptors_##set, {EACH_KERNEL(ENTRY, set)}}
#define DECLARE_BUILD(set)                                      \
    EACH_KERNEL(DECLARE, set)                                   \
    extern const int64_t vector_lanes_##set, panel_width_##set; \
    extern const struct micro_kernel_descriptor *const descriptors_##set[];

EACH_KERNEL(FITS, )
DECLARE_BUILD(portable)
#ifdef BUILDS_avx2
DECLARE_BUILD(avx2)
#endif
#ifdef BUILDS_avx512
DECLARE_BUILD(avx512)
#endif

static const struct {
    const int64_t *lanes, *panel_width;
    const struct micro_kernel_descriptor *const *descriptors;
    struct {
        const char *name;
        kernel *function;
    } kernels[KERNEL_COUNT];
} builds[AVX512 + 1] = {
    [PORTABLE] = BUILD(portable),
#ifdef BUILDS_avx2
    [AVX2] = BUILD(avx2),
#endif
#ifdef BUILDS_avx512
    [AVX512] = BUILD(avx512),
#endif
};

#ifdef __x86_64__
#define HAS(feature) __builtin_cpu_supports(feature)
#else
#define HAS(feature) false
#endif

bool supports(enum instruction_set set) {
    const bool has_avx2 = HAS("avx2") && HAS("fma") && HAS("f16c");
    const bool has_avx512 = has_avx2 && HAS("avx512f") && HAS("avx512bw") && HAS("avx512dq") && HAS("avx512vl");
    return builds[set].lanes && (set == AVX512 ? has_avx512 : set != AVX2 || has_avx2);
}

int64_t processor_features(void) {
#ifdef __aarch64__
    /* These are Linux's HWCAP_ASIMD, HWCAP_ASIMDDP and HWCAP2_I8MM, which the headers of older C libraries lack. */
    enum { NEON = 1 << 1, DOTPROD = 1 << 20, I8MM = 1 << 13 };
    const unsigned long first = getauxval(AT_HWCAP), second = getauxval(AT_HWCAP2);
    return (first & NEON ? FEATURE_NEON : 0) | (first & DOTPROD ? FEATURE_DOTPROD : 0) |
           (second & I8MM ? FEATURE_I8MM : 0);
#else
    return (HAS("avxvnni") ? FEATURE_AVX_VNNI : 0) | (HAS("avx512vnni") ? FEATURE_AVX512_VNNI : 0) |
           (HAS("avx512bf16") ? FEATURE_AVX512_BF16 : 0);
#endif
}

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

const struct micro_kernel_descriptor *describe_micro_kernel(enum instruction_set set, int64_t number) {
    return number < MICRO_KERNEL_COUNT ? builds[set].descriptors[number] : NULL;
}

void call_kernel(int64_t function, const int64_t *words, struct thread_pool *pool) {
    unsigned float_mode = enter_float_mode(pool);
    pool = pool_enter(pool);
    ((kernel *)function)(words, pool);
    pool_leave(pool);
    leave_float_mode(float_mode);
}

void share_tasks(struct thread_pool *pool, int64_t count, uintptr_t function, const void *context) {
    pool = pool_enter(pool);
    parallel_for(pool, count, (task_function *)function, context);
    pool_leave(pool);
}
