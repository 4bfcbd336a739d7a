/* Prints one core's float32 GFLOP/s in multiply-adds on vectors of BYTES bytes. */
#include <stdio.h>
#include <time.h>

typedef float vec __attribute__((vector_size(BYTES)));
enum { SUMS = 12, STEPS = 5000000, TRIES = 40 };

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

int main(void) {
    static volatile vec source;
    double least = 1e9;
    for (int attempt = 0; attempt < TRIES; attempt++) {
        vec sums[SUMS], factor = source + 0.5f, term = source + 1;
        for (int i = 0; i < SUMS; i++) sums[i] = source;
        double started = now();
        for (int step = 0; step < STEPS; step++)
#pragma GCC unroll 12
            for (int i = 0; i < SUMS; i++) sums[i] = sums[i] * factor + term;
        for (int i = 0; i < SUMS; i++) source = sums[i] * 0;
        double seconds = now() - started;
        least = seconds < least ? seconds : least;
    }
    printf("%f\n", 2.0 * SUMS * STEPS * (BYTES / 4) / least * 1e-9);
    return 0;
}
