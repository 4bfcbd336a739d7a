/* What the kernels of ranking.c do for elements of 8 bytes. */
#include <stdint.h>

typedef int64_t key;
typedef uint64_t unsigned_key;

#include "ranking/best.h"
#include "ranking/top_k.h"
#include "ranking/unique.h"

KERNEL(wide_find_best) { return find_best_by_keys(arguments, pool); }
KERNEL(wide_top_k) { return top_k_by_keys(arguments, pool); }
KERNEL(wide_unique) { return unique_by_keys(arguments, pool); }
