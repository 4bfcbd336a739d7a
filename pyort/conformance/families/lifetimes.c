/* Releases in every order, an allocator that runs out, and a run that would never end. */
#include <pthread.h>
#include <unistd.h>

#include "conformance.h"

MODEL(layers, g(float[N, 2] x) => (float[N, 2] y) <float[2, 2] w = {1, 2, 3, 4}, float[2] b = {1, -1}> {
    t = MatMul(x, w)
    u = Add(t, b)
    axis = Constant<value_int = 1>()
    v = CumSum(u, axis)
    y = MatMul(v, w)
})
MODEL(endless, g(float[1] x) => (float[1] y) <bool yes = {1}> {
    y = Loop("", yes, x) <body = b(int64 i, bool go, float[1] now) => (bool on, float[1] next) {
        on = Identity(go)
        next = Neg(now)
    }>
})

enum { ENV, OPTIONS, SESSION, BINDING, ALLOCATOR, INPUT, OBJECTS };

static void use_and_release(const int* order) {
    OrtEnv* env = GET(OrtEnv*, api->CreateEnv, ORT_LOGGING_LEVEL_FATAL, "");
    OrtSessionOptions* options = new_options();
    OrtSession* session = GET(OrtSession*, api->CreateSession, env, model_path(&layers), options);
    OrtIoBinding* binding = GET(OrtIoBinding*, api->CreateIoBinding, session);
    OrtAllocator* allocator = GET(OrtAllocator*, api->CreateAllocator, session, cpu_memory());
    OrtValue *x = GET(OrtValue*, api->CreateTensorAsOrtValue, allocator, SHAPE(1, 2), ELEMENT(FLOAT)), *y = NULL;
    memcpy(data_of(x), (float[]){1, 1}, 2 * sizeof(float));
    OK(api->BindInput(binding, "x", x));
    OK(api->BindOutputToDevice(binding, "y", cpu_memory()));
    OK(try_xy(session, NULL, x, &y));
    for (int step = 0; step < OBJECTS; step++) {
        if (order[step] == ENV) api->ReleaseEnv(env);
        if (order[step] == OPTIONS) api->ReleaseSessionOptions(options);
        if (order[step] == SESSION) api->ReleaseSession(session), session = NULL;
        if (order[step] == BINDING) api->ReleaseIoBinding(binding), binding = NULL;
        if (order[step] == ALLOCATOR) api->ReleaseAllocator(allocator);
        if (order[step] == INPUT) api->ReleaseValue(x), x = NULL;
        if (session && binding) OK(api->RunWithBinding(session, NULL, binding));
        if (x) HOLDS(float, x, 1, 1);
        HOLDS(float, y, 35, 50);
    }
    api->ReleaseValue(y);
}

static void in_every_order(int* order, int fixed) {
    if (fixed == OBJECTS) use_and_release(order);
    for (int at = fixed; at < OBJECTS; at++) {
        int first = order[fixed];
        order[fixed] = order[at], order[at] = first;
        in_every_order(order, fixed + 1);
        order[at] = order[fixed], order[fixed] = first;
    }
}

PYORT(objects_may_be_released_in_any_order) {
    in_every_order((int[]){ENV, OPTIONS, SESSION, BINDING, ALLOCATOR, INPUT}, 0);
}

static int until_failure;

static void* ORT_API_CALL fail_once(OrtAllocator* self, size_t size) {
    return until_failure-- ? counting_allocator().base.Alloc(self, size) : NULL;
}

PYORT(an_allocator_may_return_null_at_any_point) {
    CountingAllocator own = counting_allocator();
    own.base.Alloc = fail_once;
    OK(api->RegisterAllocator(shared_env(), &own.base));
    OrtSessionOptions* options = new_options();
    OK(api->AddSessionConfigEntry(options, "session.use_env_allocators", "1"));
    OrtValue* x = FLOATS(SHAPE(1, 2), 1, 1);
    int failed_loads = 0, failed_runs = 0;
    for (int point = 0; !point || until_failure < 0; point++) {
        OrtSession* session;
        OrtValue* y = NULL;
        until_failure = point;
        OrtStatus* status = api->CreateSession(shared_env(), model_path(&layers), options, &session);
        if (status) {
            failed_loads++;
        } else if ((status = try_xy(session, NULL, x, &y))) {
            failed_runs++;
            y = run_xy(session, x);
        }
        if (status) FAILS_SAYING(ORT_FAIL, "NULL", status);
        if (y) HOLDS(float, y, 35, 50);
        api->ReleaseValue(y);
        api->ReleaseSession(session);
        CHECK(own.allocations == own.frees);
    }
    CHECK(failed_loads > 0 && failed_runs > 1);
}

static void* terminate_soon(void* options) {
    usleep(100000);
    OK(api->RunOptionsSetTerminate(options));
    return NULL;
}

ABI(terminate_stops_an_endless_loop) {
    OrtSession* session = open_session(&endless, NULL);
    OrtRunOptions* options;
    OrtValue* y = NULL;
    pthread_t thread;
    OK(api->CreateRunOptions(&options));
    CHECK(!pthread_create(&thread, NULL, terminate_soon, options));
    FAILS_SAYING(ORT_FAIL, "terminate", try_xy(session, options, FLOATS(SHAPE(1), 1), &y));
    pthread_join(thread, NULL);
}
