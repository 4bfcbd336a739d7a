/* Shares a walk over a many-axis tensor among a pool. */
#pragma once

#include "arguments/common.h"
#include "thread_pool.h"

/* Handles `rows` runs of `width` elements from `position` on. Returns false to make the kernel fail. */
typedef bool block_function(const void *arguments, const int64_t position[MAX_AXES], int64_t width, int64_t rows);

/* Cuts the two innermost axes into blocks. `cost` is an element's work, as a multiple of copying a float. */
bool for_each_block(struct thread_pool *pool, const int64_t sizes[MAX_AXES], int64_t width, int64_t rows, int64_t cost,
                    block_function *function, const void *arguments);

static inline int64_t offset_of(const int64_t position[MAX_AXES], const int64_t strides[MAX_AXES]) {
    int64_t offset = 0;
    for (int axis = 0; axis < MAX_AXES; axis++) offset += position[axis] * strides[axis];
    return offset;
}

static inline int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t larger(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t parts_of(int64_t total, int64_t part) { return (total + part - 1) / part; }

/* The size of the fewest nearly equal parts that are at most `limit`. */
static inline int64_t even_part(int64_t total, int64_t limit) { return parts_of(total, parts_of(total, limit)); }
