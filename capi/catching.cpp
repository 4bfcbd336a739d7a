// Plugins and custom operators throw C++ exceptions at their host, and neither a C nor a Python frame can stop one.
#include <cxxabi.h>

#include <cstdint>
#include <cstdio>
#include <exception>

namespace {

// Every callback of the ABI takes at most this many integers or pointers, and spare ones do no harm.
using Function = uintptr_t(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t);

void describe_current_exception(char* text, size_t size) {
    try {
        throw;
#ifdef __GLIBCXX__  // libc++ has no such type.
    } catch (abi::__forced_unwind&) {  // the thread is being cancelled
        throw;
#endif
    } catch (const std::exception& error) {
        snprintf(text, size, "%s", *error.what() ? error.what() : "a C++ exception with no message");
    } catch (...) {
        snprintf(text, size, "an unknown C++ exception");
    }
}

}  // namespace

extern "C" {

#include "catching.h"

uintptr_t call_catching(uintptr_t function, const uintptr_t* a, struct thrown* thrown) {
    try {
        return reinterpret_cast<Function*>(function)(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7]);
    } catch (...) {
        describe_current_exception(thrown->text, sizeof thrown->text);
        return 0;
    }
}

void run_batch_catching(struct batches* job, int64_t batch, int) {
    size_t size = job->total / job->count, longer = job->total % job->count, place = batch;
    size_t first = place * size + (place < longer ? place : longer), end = first + size + (place < longer);
    try {
        for (size_t index = first; index < end; index++)
            reinterpret_cast<void (*)(uintptr_t, size_t)>(job->function)(job->argument, index);
    } catch (...) {
        if (!__atomic_exchange_n(&job->has_thrown, true, __ATOMIC_RELAXED))
            describe_current_exception(job->thrown.text, sizeof job->thrown.text);
    }
}
}
