/* The kernels that rank elements. The headers in ranking/ are built here for keys of 32 bits, and in wide_ranking.c for
 * keys of 64. */
#include <stdint.h>

typedef int32_t key;
typedef uint32_t unsigned_key;

#include "ranking/best.h"
#include "ranking/top_k.h"
#include "ranking/unique.h"

#define BY_WIDTH(name)                                                                                          \
    KERNEL(wide_##name);                                                                                        \
    KERNEL(name) {                                                                                              \
        const struct name##_arguments *job = arguments;                                                         \
        return job->ranking.item_size == 8 ? IN_THIS_BUILD(wide_##name)(job, pool) : name##_by_keys(job, pool); \
    }

BY_WIDTH(find_best)
BY_WIDTH(top_k)
BY_WIDTH(unique)
