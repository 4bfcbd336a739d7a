/* What the C programs of the benchmark share. */
#pragma once

#include <onnxruntime_c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define CHECK(call)                                                \
    do {                                                           \
        OrtStatus* status = (call);                                \
        if (!status) break;                                        \
        fprintf(stderr, "%s\n", api->GetErrorMessage(status));     \
        exit(1);                                                   \
    } while (0)

static const OrtApi* api;

static inline double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}
