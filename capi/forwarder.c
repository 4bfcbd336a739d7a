/* libonnxruntime.so.1, the name that linked programs ask for. A wheel cannot hold a symbolic link, and a copy would
 * have state of its own, so this library passes its two exports on to the real libonnxruntime.so. The build gives
 * the way there as REAL_LIBRARY, since the alias package has a forwarder too. */
#include <stdio.h>

#include "cpu_provider_factory.h"
#include "own_path.h"

#define PYORT_EXPORT __attribute__((visibility("default")))

static void* real_function(const char* name) {
    char path[PATH_MAX + sizeof REAL_LIBRARY];
    const char* slash = strrchr(own_path, '/');
    snprintf(path, sizeof path, "%.*s" REAL_LIBRARY, slash ? (int)(slash + 1 - own_path) : 0, own_path);
    void* library = dlopen(path, RTLD_NOW);
    void* function = library ? dlsym(library, name) : NULL;
    /* A link from libonnxruntime.so to this file would send us round in circles. */
    if (function == (void*)OrtGetApiBase || function == (void*)OrtSessionOptionsAppendExecutionProvider_CPU)
        function = NULL;
    if (!function)
        fprintf(stderr, "pyort: %s needs the real library at %s. Link to $(pyort config --lib) instead\n",
                own_path, path);
    return function;
}

PYORT_EXPORT const OrtApiBase* OrtGetApiBase(void) {
    static _Atomic(const OrtApiBase*) base;
    if (!base) {
        __typeof__(&OrtGetApiBase) real = real_function("OrtGetApiBase");
        if (real) base = real();
    }
    return base;
}

PYORT_EXPORT OrtStatus* OrtSessionOptionsAppendExecutionProvider_CPU(OrtSessionOptions* options, int use_arena) {
    __typeof__(&OrtSessionOptionsAppendExecutionProvider_CPU) real = real_function(__func__);
    return real ? real(options, use_arena) : NULL;
}
