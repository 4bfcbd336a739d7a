/* Stands for a Python extension module that is a client of the library. */
#include <pthread.h>

#include "client.h"

static Model model;
static OrtAllocator* allocator;
static char* names[2];

/* Under the loader's lock, as C++ clients do it. */
__attribute__((constructor)) static void get_api(void) { api = OrtGetApiBase()->GetApi(ORT_API_VERSION); }

void load(const char* path) {
    model = open_model(path);
    check(api->GetAllocatorWithDefaultOptions(&allocator));
    for (int i = 0; i < 2; i++) check(api->SessionGetInputName(model.session, 0, allocator, &names[i]));
}

void run(void) { run_and_check(model, 3); }

static void* run_often(void* unused) {
    for (int round = 0; round < 20; round++) run();
    return unused;
}

void run_in_threads(void) {
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, run_often, NULL);
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
}

void unload(void) {
    allocator->Free(allocator, names[0]);
    check(api->AllocatorFree(allocator, names[1]));
    close_model(model);
    puts("released");
}

static void unload_after_python(void) {
    size_t count;
    OrtStatus* status = api->SessionGetInputCount(model.session, &count);
    puts(api->GetErrorMessage(status));
    api->ReleaseStatus(status);
    unload();
}

void unload_at_exit(void) { atexit(unload_after_python); }

/* As a module's function that fails: it sets an exception, and then cleans up. */
void fail_and_unload(void (*set_exception)(void*), void* exception_type) {
    set_exception(exception_type);
    unload();
}

/* The message of a first call that must fail. */
const char* refusal(void) {
    OrtEnv* env;
    return api->GetErrorMessage(api->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "", &env));
}
