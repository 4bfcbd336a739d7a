/* I/O bindings. */
#include "conformance.h"

MODEL(pair, g(float[n] x) => (float[n] y, float[n] twice) { y = Neg(x) twice = Add(x, x) })

static OrtSession* session;

static OrtIoBinding* bound_to(const OrtValue* x) {
    session = open_session(&pair, NULL);
    OrtIoBinding* binding = GET(OrtIoBinding*, api->CreateIoBinding, session);
    OK(api->BindInput(binding, "x", x));
    return binding;
}

static OrtStatus* try_run(const OrtIoBinding* binding) { return api->RunWithBinding(session, NULL, binding); }

static OrtValue* output_of(const OrtIoBinding* binding, size_t place) {
    OrtValue** values;
    CHECK(place < GET(size_t, api->GetBoundOutputValues, binding, default_allocator(), &values));
    return values[place];
}

static OrtValue* over(float* elements, int64_t count) {
    return GET(OrtValue*, api->CreateTensorWithDataAsOrtValue, cpu_memory(), elements, count * sizeof(float),
               SHAPE(count), ELEMENT(FLOAT));
}

ABI(each_run_reads_the_input_and_fills_the_callers_buffer) {
    float x[] = {1, 2}, y[] = {0, 0};
    OrtIoBinding* binding = bound_to(over(x, 2));
    OK(api->BindOutput(binding, "y", over(y, 2)));
    OK(api->SynchronizeBoundInputs(binding));
    OK(try_run(binding));
    OK(api->SynchronizeBoundOutputs(binding));
    CHECK(y[0] == -1 && y[1] == -2 && data_of(output_of(binding, 0)) == y);
    x[1] = 5;
    OK(try_run(binding));
    CHECK(y[1] == -5);
    api->ReleaseIoBinding(binding);
}

ABI(an_output_bound_to_a_device_stays_in_place_and_outlives_the_binding) {
    float x[] = {1, 2};
    OrtIoBinding* binding = bound_to(over(x, 2));
    OK(api->BindOutputToDevice(binding, "y", cpu_memory()));
    CHECK(!GET(int, api->HasValue, output_of(binding, 0)));
    OK(try_run(binding));
    OrtValue* y = output_of(binding, 0);
    HOLDS(float, y, -1, -2);
    x[0] = 7;
    OK(try_run(binding));
    api->ReleaseIoBinding(binding);
    HOLDS(float, y, -7, -2);
}

ABI(names_and_values_come_in_the_order_of_binding_from_the_callers_allocator) {
    OrtIoBinding* binding = bound_to(FLOATS(SHAPE(1), 3));
    OK(api->BindOutputToDevice(binding, "twice", cpu_memory()));
    OK(api->BindOutputToDevice(binding, "y", cpu_memory()));
    OK(api->BindOutputToDevice(binding, "twice", cpu_memory()));
    OK(try_run(binding));
    CountingAllocator allocator = counting_allocator();
    char* names;
    size_t* lengths;
    OrtValue** values;
    CHECK(GET(size_t, api->GetBoundOutputNames, binding, &allocator.base, &names, &lengths) == 2);
    CHECK(lengths[0] == 5 && lengths[1] == 1 && memcmp(names, "twicey", 6) == 0);
    CHECK(GET(size_t, api->GetBoundOutputValues, binding, &allocator.base, &values) == 2);
    HOLDS(float, values[0], 6);
    HOLDS(float, values[1], -3);
    CHECK(allocator.allocations == 3 && allocator.frees == 0);
}

ABI(clearing) {
    OrtIoBinding* binding = bound_to(FLOATS(SHAPE(1), 3));
    OK(api->BindOutputToDevice(binding, "y", cpu_memory()));
    api->ClearBoundInputs(binding);
    FAILS_SAYING(ANY_ERROR, "Missing Input: x", try_run(binding));
    api->ClearBoundOutputs(binding);
    FAILS(ORT_INVALID_ARGUMENT, try_run(binding));
    char* names;
    size_t* lengths;
    OrtValue** values;
    CHECK(GET(size_t, api->GetBoundOutputNames, binding, default_allocator(), &names, &lengths) == 0);
    CHECK(GET(size_t, api->GetBoundOutputValues, binding, default_allocator(), &values) == 0);
    CHECK(!names && !lengths && !values);
}

ABI(unknown_names) {
    OrtIoBinding* binding = bound_to(FLOATS(SHAPE(1), 3));
    FAILS_SAYING(ANY_ERROR, "absent", api->BindInput(binding, "absent", FLOATS(SHAPE(1), 3)));
    OK(api->BindOutputToDevice(binding, "absent", cpu_memory()));
    FAILS_SAYING(ORT_INVALID_ARGUMENT, "absent", try_run(binding));
}

ABI(values_may_be_released_once_they_are_bound) {
    OrtValue *x = FLOATS(SHAPE(2), 1, 2), *y = FLOATS(SHAPE(2), 0, 0);
    OrtIoBinding* binding = bound_to(x);
    OK(api->BindOutput(binding, "y", y));
    api->ReleaseValue(x);
    api->ReleaseValue(y);
    for (int i = 0; i < 20; i++) FLOATS(SHAPE(2), 9, 9);
    OK(try_run(binding));
    HOLDS(float, output_of(binding, 0), -1, -2);
}

ABI(run_options_count) {
    OrtIoBinding* binding = bound_to(FLOATS(SHAPE(1), 3));
    OK(api->BindOutputToDevice(binding, "y", cpu_memory()));
    OrtRunOptions* options;
    OK(api->CreateRunOptions(&options));
    OK(api->RunOptionsSetTerminate(options));
    FAILS_SAYING(ORT_FAIL, "terminate", api->RunWithBinding(session, options, binding));
}

PYORT(an_output_bound_to_a_device_follows_the_shape) {
    OrtIoBinding* binding = bound_to(FLOATS(SHAPE(1), 3));
    OK(api->BindOutputToDevice(binding, "y", cpu_memory()));
    OK(try_run(binding));
    OrtValue* first = output_of(binding, 0);
    OK(api->BindInput(binding, "x", FLOATS(SHAPE(3), 4, 5, 6)));
    OK(try_run(binding));
    HOLDS(float, output_of(binding, 0), -4, -5, -6);
    HOLDS(float, first, -3);
}

PYORT(an_output_bound_to_aligned_memory_is_aligned) {
    OrtIoBinding* binding = bound_to(FLOATS(SHAPE(1), 3));
    OrtMemoryInfo* info =
        GET(OrtMemoryInfo*, api->CreateMemoryInfo, "CpuAligned4K", OrtDeviceAllocator, 0, OrtMemTypeDefault);
    OK(api->BindOutputToDevice(binding, "y", info));
    OK(try_run(binding));
    HOLDS(float, output_of(binding, 0), -3);
    CHECK((uintptr_t)data_of(output_of(binding, 0)) % 4096 == 0);
}

PYORT(a_buffer_of_the_wrong_shape_is_not_overrun) {
    float y[] = {7, 7, 7};
    OrtIoBinding* binding = bound_to(FLOATS(SHAPE(3), 4, 5, 6));
    OK(api->BindOutput(binding, "y", over(y, 2)));
    FAILS_SAYING(ORT_INVALID_ARGUMENT, "shape [2], and the data is a tensor(float) of shape [3]", try_run(binding));
    CHECK(y[2] == 7);
}

PYORT(a_binding_belongs_to_one_session_and_may_outlive_it) {
    OrtIoBinding* binding = bound_to(FLOATS(SHAPE(1), 3));
    OK(api->BindOutputToDevice(binding, "y", cpu_memory()));
    FAILS(ORT_INVALID_ARGUMENT, api->RunWithBinding(open_session(&pair, NULL), NULL, binding));
    OK(try_run(binding));
    api->ReleaseSession(session);
    HOLDS(float, output_of(binding, 0), -3);
    api->ReleaseIoBinding(binding);
    FAILS(ORT_INVALID_ARGUMENT, api->BindOutputToDevice(binding, "y", cpu_memory()));
}
