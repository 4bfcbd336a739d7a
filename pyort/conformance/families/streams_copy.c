/* Copies between tensors. ONNX Runtime has no copy from the CPU to the CPU. */
#include "conformance.h"

#define TARGETS(...) ((OrtValue*[]){__VA_ARGS__})

ABI(a_copy_of_nothing_is_refused) {
    OrtValue* x = FLOATS(SHAPE(1), 1);
    FAILS(ORT_INVALID_ARGUMENT, api->CopyTensors(shared_env(), VALUES(x), TARGETS(x), NULL, 0));
    FAILS(ORT_INVALID_ARGUMENT, api->CopyTensors(shared_env(), NULL, TARGETS(x), NULL, 1));
}

ABI(a_device_without_a_transfer) {
    float elements[1];
    OrtMemoryInfo* info = GET(OrtMemoryInfo*, api->CreateMemoryInfo, "DML", OrtDeviceAllocator, 0, OrtMemTypeDefault);
    OrtValue* there =
        GET(OrtValue*, api->CreateTensorWithDataAsOrtValue, info, elements, sizeof elements, SHAPE(1), ELEMENT(FLOAT));
    FAILS(ORT_NOT_IMPLEMENTED, api->CopyTensors(shared_env(), VALUES(FLOATS(SHAPE(1), 1)), TARGETS(there), NULL, 1));
}

PYORT(several_tensors_on_the_cpu) {
    OrtValue *floats = FLOATS(SHAPE(2, 1), 0, 0), *integer = INT64S(SHAPE(1), 0), *text = STRINGS(SHAPE(1), "");
    const OrtValue** sources = VALUES(FLOATS(SHAPE(2), 1, 2), INT64S(SHAPE(1), 3), STRINGS(SHAPE(1), "four"));
    OK(api->CopyTensors(shared_env(), sources, TARGETS(floats, integer, text), NULL, 3));
    HOLDS(float, floats, 1, 2);
    HOLDS(int64_t, integer, 3);
    CHECK(GET(size_t, api->GetStringTensorDataLength, text) == 4);
}

PYORT(nothing_is_copied_unless_every_pair_fits) {
    OrtValue *x = FLOATS(SHAPE(2), 1, 2), *first = FLOATS(SHAPE(2), 0, 0);
    FAILS_SAYING(ORT_INVALID_ARGUMENT, "pair 1",
                 api->CopyTensors(shared_env(), VALUES(x, x), TARGETS(first, FLOATS(SHAPE(1), 0)), NULL, 2));
    FAILS(ORT_INVALID_ARGUMENT, api->CopyTensors(shared_env(), VALUES(x, x), TARGETS(first, NULL), NULL, 2));
    FAILS(ORT_INVALID_ARGUMENT, api->CopyTensors(shared_env(), VALUES(x), TARGETS(first), (OrtSyncStream*)x, 1));
    HOLDS(float, first, 0, 0);
}
