/* A fused expression and a product, as one call. */
#pragma once

#include "elementwise.h"
#include "matrix.h"

/* The `feeder` reads and writes float32. Its result is contiguous, its first axis is the product's depth, and the
 * others are the product's rows. The kernel sets `product.a` accordingly. Nothing else may read that result, since it
 * may never be written. */
struct fed_product_arguments {
    struct elementwise_arguments feeder;
    struct gemm_arguments product;
};
