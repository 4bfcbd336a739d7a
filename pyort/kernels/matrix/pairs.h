/* What the paired product and the `survey` of its weights share. */
#pragma once

#include "driver.h"
#include "float_panels.h"

/* Of each four steps of depth, the first two are a pair. A group has whole vectors, and as many pairs of each sign. */
enum { GROUP = LANES < 8 ? 8 : LANES };

INLINE float power_of_two_near(float x) { return ((vec)((ivec)splat(x * 1.41421356f) & 0x7F800000))[0]; }

INLINE int64_t whole_panels(int64_t columns) { return parts_of(columns, TILE_WIDTH) * TILE_WIDTH; }

INLINE vec inverses_of(vec units) { return choose(units == 0, units, 1 / units); }
