/* Loading, describing and running a model. */
#include <pthread.h>

#include "conformance.h"

MODEL(affine, g(float[batch, 2] x) => (float[batch, 2] y) <float[2, 2] w = {2, 0, 0, 2}, float[2] b = {1, 1}> {
    t = MatMul(x, w)
    y = Add(t, b)
})
MODEL(two_ways, g(float[2] a, int64[n] b, float[2] scale) => (float[2] scaled, int64[n] negated)
      <float[2] scale = {10, 100}> {
    scaled = Mul(a, scale)
    negated = Neg(b)
})
MODEL(pass_through, g(float[2] x) => (float[2] x, float[2] y, float[2] w) <float[2] w = {5, 6}> { y = Identity(x) })
MODEL(lookup, g(int64[1] x) => (float[1] y) <float[2] table = {5, 6}> { y = Gather(table, x) })
MODEL(unknown_operator, g(float[1] x) => (float[1] y) { y = NoSuchOperator(x) })
MODEL(texts, g(string[n] x) => (string[m] y) { y = Concat<axis = 0>(x, x) })
MODEL(split, g(float[4] x) => (seq(float[2]) y) <int64 size = {2}> { y = SplitToSequence(x, size) })
MODEL(join, g(seq(float[n]) x) => (float[m] y) { y = ConcatFromSequence<axis = 0>(x) })
MODEL(label, g(float[n, 2] x) => (seq(map(string, float)) y) {
    y = ai.onnx.ml.ZipMap<classlabels_strings = ["yes", "no"]>(x)
})
MODEL(maybe, g(optional(float[1]) x) => (bool y, optional(float[1]) same) {
    y = OptionalHasElement(x)
    same = Identity(x)
})

static void check_affine(OrtSession* session) {
    OrtValue* y = run_xy(session, FLOATS(SHAPE(2, 2), 1, 2, 3, 4));
    HAS_SHAPE(y, SHAPE(2, 2));
    HOLDS(float, y, 3, 5, 7, 9);
}

static OrtValue* wrap(float* data, const int64_t* shape, size_t rank) {
    size_t size = sizeof(float);
    for (size_t axis = 0; axis < rank; axis++) size *= (size_t)shape[axis];
    return GET(OrtValue*, api->CreateTensorWithDataAsOrtValue, cpu_memory(), data, size, shape, rank, ELEMENT(FLOAT));
}

ABI(a_model_loads_from_a_file) {
    OrtSessionOptions* options = new_options();
    OrtSession* session = open_session(&affine, options);
    api->ReleaseSessionOptions(options);
    check_affine(session);
    api->ReleaseSession(session);
}

ABI(a_model_loads_from_bytes_that_are_then_overwritten) {
    size_t size;
    void* bytes = model_bytes(&affine, &size);
    OrtSession* session = GET(OrtSession*, api->CreateSessionFromArray, shared_env(), bytes, size, NULL);
    memset(bytes, 0xFF, size);
    check_affine(session);
}

ABI(a_model_that_cannot_load_says_why) {
    OrtSession* session;
    size_t size;
    void* bytes = model_bytes(&affine, &size);
    FAILS_SAYING(ORT_NO_SUCHFILE, "absent.onnx",
                 api->CreateSession(shared_env(), scratch_path("absent.onnx"), NULL, &session));
    FAILS(ORT_INVALID_PROTOBUF, api->CreateSessionFromArray(shared_env(), "not a model", 11, NULL, &session));
    FAILS(ORT_INVALID_PROTOBUF, api->CreateSessionFromArray(shared_env(), bytes, size / 2, NULL, &session));
    FAILS(ANY_ERROR, api->CreateSessionFromArray(shared_env(), bytes, 0, NULL, &session));
    FAILS_SAYING(ORT_INVALID_GRAPH, "NoSuchOperator",
                 api->CreateSession(shared_env(), model_path(&unknown_operator), NULL, &session));
}

ABI(inputs_outputs_and_overridable_initializers_are_listed_apart) {
    OrtSession* session = open_session(&two_ways, NULL);
    OrtAllocator* allocator = default_allocator();
    CHECK(GET(size_t, api->SessionGetInputCount, session) == 2);
    CHECK(GET(size_t, api->SessionGetOutputCount, session) == 2);
    CHECK(GET(size_t, api->SessionGetOverridableInitializerCount, session) == 1);
    SAME_TEXT(GET(char*, api->SessionGetInputName, session, 1, allocator), "b");
    SAME_TEXT(GET(char*, api->SessionGetOutputName, session, 0, allocator), "scaled");
    SAME_TEXT(GET(char*, api->SessionGetOverridableInitializerName, session, 0, allocator), "scale");
    OrtTypeInfo* types[] = {GET(OrtTypeInfo*, api->SessionGetInputTypeInfo, session, 1),
                            GET(OrtTypeInfo*, api->SessionGetOutputTypeInfo, session, 1),
                            GET(OrtTypeInfo*, api->SessionGetOverridableInitializerTypeInfo, session, 0)};
    for (int i = 0; i < 3; i++) {
        const OrtTensorTypeAndShapeInfo* info =
            GET(const OrtTensorTypeAndShapeInfo*, api->CastTypeInfoToTensorInfo, types[i]);
        CHECK(GET(ONNXTensorElementDataType, api->GetTensorElementType, info) ==
              (i < 2 ? ELEMENT(INT64) : ELEMENT(FLOAT)));
    }
    char* name;
    FAILS(ANY_ERROR, api->SessionGetInputName(session, 2, allocator, &name));
    FAILS(ANY_ERROR, api->SessionGetOutputTypeInfo(session, 2, types));
}

ABI(a_name_comes_from_the_callers_allocator) {
    CountingAllocator allocator = counting_allocator();
    char* name = GET(char*, api->SessionGetInputName, open_session(&affine, NULL), 0, &allocator.base);
    SAME_TEXT(name, "x");
    CHECK(name == allocator.last && allocator.allocations == 1 && allocator.frees == 0);
}

ABI(feeds_and_outputs_go_by_name_in_any_order) {
    OrtSession* session = open_session(&two_ways, NULL);
    const OrtValue* feeds[] = {INT64S(SHAPE(3), 1, 2, INT64_MAX), FLOATS(SHAPE(2), 1, 2), FLOATS(SHAPE(2), 3, 4)};
    OrtValue *both[2] = {0}, *overridden = NULL, *again = NULL;
    OK(api->Run(session, NULL, NAMES("b", "a"), feeds, 2, NAMES("negated", "scaled"), 2, both));
    OK(api->Run(session, NULL, NAMES("b", "a", "scale"), feeds, 3, NAMES("scaled"), 1, &overridden));
    OK(api->Run(session, NULL, NAMES("b", "a"), feeds, 2, NAMES("scaled"), 1, &again));
    HOLDS(int64_t, both[0], -1, -2, -INT64_MAX);
    HOLDS(float, both[1], 10, 200);
    HOLDS(float, overridden, 3, 8);
    HOLDS(float, again, 10, 200);
}

ABI(shapes_may_change_from_run_to_run) {
    OrtSession* session = open_session(&affine, NULL);
    HOLDS(float, run_xy(session, FLOATS(SHAPE(1, 2), 1, 2)), 3, 5);
    HAS_SHAPE(run_xy(session, FLOATS(SHAPE(0, 2), 0)), SHAPE(0, 2));
    check_affine(session);
}

ABI(a_supplied_output_is_filled_in_place) {
    OrtSession* session = open_session(&affine, NULL);
    float input[] = {1, 2}, output[] = {0, 0, 99};
    OrtValue *x = wrap(input, SHAPE(1, 2)), *supplied = wrap(output, SHAPE(1, 2)), *y = supplied;
    OK(try_xy(session, NULL, x, &y));
    CHECK(y == supplied && output[0] == 3 && output[1] == 5);
    input[1] = 10; /* the tensor sees it, since it is no copy */
    OK(try_xy(session, NULL, x, &y));
    CHECK(output[1] == 21 && output[2] == 99 && input[0] == 1);
}

ABI(a_supplied_output_of_another_shape_or_type_is_refused) {
    OrtSession* session = open_session(&affine, NULL);
    OrtValue *small = FLOATS(SHAPE(1, 2), 0, 0), *integers = INT64S(SHAPE(2, 2), 0, 0, 0, 0);
    OrtValue* x = FLOATS(SHAPE(2, 2), 1, 2, 3, 4);
    FAILS(ANY_ERROR, try_xy(session, NULL, x, &small));
    FAILS(ORT_INVALID_ARGUMENT, try_xy(session, NULL, x, &integers));
    HOLDS(float, small, 0, 0);
}

ABI(an_output_outlives_later_runs_its_input_and_its_session) {
    OrtSession* session = open_session(&affine, NULL);
    OrtValue *x = FLOATS(SHAPE(1, 2), 10, 20), *y = run_xy(session, x);
    HOLDS(float, run_xy(session, y), 43, 83);
    api->ReleaseValue(x);
    api->ReleaseSession(session);
    HOLDS(float, y, 21, 41);
}

ABI(an_output_may_be_an_input_or_a_weight) {
    OrtValue* outputs[3] = {0};
    OK(api->Run(open_session(&pass_through, NULL), NULL, NAMES("x"), VALUES(FLOATS(SHAPE(2), 1, 2)), 1,
                NAMES("x", "y", "w"), 3, outputs));
    HOLDS(float, outputs[0], 1, 2);
    HOLDS(float, outputs[1], 1, 2);
    HOLDS(float, outputs[2], 5, 6);
}

ABI(wrong_feeds_are_named_and_leave_the_session_usable) {
    OrtSession* session = open_session(&affine, NULL);
    OrtValue *x = FLOATS(SHAPE(1, 2), 1, 2), *y = NULL;
    FAILS_SAYING(ORT_INVALID_ARGUMENT, "tensor(float)", try_xy(session, NULL, INT64S(SHAPE(1, 2), 1, 2), &y));
    FAILS_SAYING(ORT_INVALID_ARGUMENT, "rank for input: x", try_xy(session, NULL, FLOATS(SHAPE(2), 1, 2), &y));
    FAILS_SAYING(ORT_INVALID_ARGUMENT, "for input: x", try_xy(session, NULL, FLOATS(SHAPE(2, 1), 1, 2), &y));
    FAILS_SAYING(ORT_INVALID_ARGUMENT, "typo", api->Run(session, NULL, NAMES("typo"), VALUES(x), 1, NAMES("y"), 1, &y));
    FAILS_SAYING(ORT_INVALID_ARGUMENT, "typo", api->Run(session, NULL, NAMES("x"), VALUES(x), 1, NAMES("typo"), 1, &y));
    FAILS_SAYING(ANY_ERROR, "Missing Input: x", api->Run(session, NULL, NULL, NULL, 0, NAMES("y"), 1, &y));
    FAILS(ORT_INVALID_ARGUMENT, api->Run(session, NULL, NAMES("x"), VALUES(x), 1, NULL, 0, &y));
    FAILS(ORT_INVALID_ARGUMENT, try_xy(session, NULL, NULL, &y));
    CHECK(!y);
    check_affine(session);
}

ABI(an_operator_that_fails_is_named) {
    OrtSession* session = open_session(&lookup, NULL);
    OrtValue* y = NULL;
    FAILS_SAYING(ORT_INVALID_ARGUMENT, "Gather", try_xy(session, NULL, INT64S(SHAPE(1), 2), &y));
    HOLDS(float, run_xy(session, INT64S(SHAPE(1), -1)), 6);
}

ABI(strings_go_in_and_come_out) {
    OrtValue* y = run_xy(open_session(&texts, NULL), STRINGS(SHAPE(2), "\xe6\x97\xa5", "\xff!"));
    char content[11] = {0};
    size_t offsets[4];
    OK(api->GetStringTensorContent(y, content, 10, offsets, 4));
    SAME_TEXT(content, "\xe6\x97\xa5\xff!\xe6\x97\xa5\xff!");
    CHECK(offsets[3] == 8);
}

ABI(sequences_go_in_and_come_out) {
    OrtValue* parts = run_xy(open_session(&split, NULL), FLOATS(SHAPE(4), 1, 2, 3, 4));
    CHECK(GET(size_t, api->GetValueCount, parts) == 2);
    HOLDS(float, GET(OrtValue*, api->GetValue, parts, 1, default_allocator()), 3, 4);
    HOLDS(float, run_xy(open_session(&join, NULL), parts), 1, 2, 3, 4);
}

ABI(a_classifiers_maps_come_out_ordered_by_key) {
    OrtValue* rows = run_xy(open_session(&label, NULL), FLOATS(SHAPE(2, 2), 1, 2, 3, 4));
    CHECK(GET(size_t, api->GetValueCount, rows) == 2);
    OrtValue* row = GET(OrtValue*, api->GetValue, rows, 1, default_allocator());
    OrtValue* keys = GET(OrtValue*, api->GetValue, row, 0, default_allocator());
    CHECK(GET(size_t, api->GetStringTensorElementLength, keys, 0) == strlen("no"));
    HOLDS(float, GET(OrtValue*, api->GetValue, row, 1, default_allocator()), 4, 3);
}

ABI(an_optional_input_may_be_left_out) {
    OrtSession* session = open_session(&maybe, NULL);
    OrtValue* outputs[2] = {0};
    HOLDS(bool, run_xy(session, FLOATS(SHAPE(1), 1)), true);
    OK(api->Run(session, NULL, NULL, NULL, 0, NAMES("y", "same"), 2, outputs));
    HOLDS(bool, outputs[0], false);
    CHECK(GET(int, api->HasValue, outputs[0]) && !GET(int, api->HasValue, outputs[1]));
}

static void* run_many_times(void* session) {
    for (float i = 0; i < 50; i++) {
        float own = (float)((uintptr_t)&i / 4096 % 1000); /* differs from thread to thread */
        OrtValue *x = FLOATS(SHAPE(1, 2), i, own), *y = run_xy(session, x);
        HOLDS(float, y, 2 * i + 1, 2 * own + 1);
        api->ReleaseValue(x);
        api->ReleaseValue(y);
    }
    return NULL;
}

ABI(threads_share_a_session) {
    OrtSession* session = open_session(&affine, NULL);
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) CHECK(pthread_create(&threads[i], NULL, run_many_times, session) == 0);
    for (int i = 0; i < 4; i++) CHECK(pthread_join(threads[i], NULL) == 0);
}

PYORT(writing_to_an_output_changes_neither_an_input_nor_a_weight) {
    OrtSession* session = open_session(&pass_through, NULL);
    OrtValue* x = FLOATS(SHAPE(2), 1, 2);
    for (int round = 0; round < 2; round++) {
        OrtValue* outputs[3] = {0};
        OK(api->Run(session, NULL, NAMES("x"), VALUES(x), 1, NAMES("x", "y", "w"), 3, outputs));
        HOLDS(float, outputs[2], 5, 6);
        for (int i = 0; i < 3; i++) memset(data_of(outputs[i]), 0, 2 * sizeof(float));
        HOLDS(float, x, 1, 2);
    }
}

PYORT(an_input_may_be_its_own_output) {
    OrtValue* x = FLOATS(SHAPE(2, 2), 1, 2, 3, 4);
    OK(try_xy(open_session(&affine, NULL), NULL, x, &x));
    HOLDS(float, x, 3, 5, 7, 9);
}
