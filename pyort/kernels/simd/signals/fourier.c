/* Fourier transforms of float32, and the kernel for both types. */
#include "../vector.h"

typedef float real;
typedef vec reals;

#include "transform.h"

bool IN_THIS_BUILD(transform_doubles)(const struct fourier_arguments *job, struct thread_pool *pool);

KERNEL(fourier) {
    const struct fourier_arguments *job = arguments;
    return (job->element == ELEMENT_FLOAT32 ? transform_all : IN_THIS_BUILD(transform_doubles))(job, pool);
}
