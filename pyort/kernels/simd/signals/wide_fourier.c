/* Fourier transforms of float64. */
#include "../wide.h"

typedef double real;
typedef dvec reals;

#include "transform.h"

bool IN_THIS_BUILD(transform_doubles)(const struct fourier_arguments *job, struct thread_pool *pool) {
    return transform_all(job, pool);
}
