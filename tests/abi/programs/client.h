/* What the programs here share. Their model computes y = 2x + 1 for x of shape [batch, 4]. */
#pragma once

#include <onnxruntime_c_api.h>
#include <stdio.h>
#include <unistd.h>

static const OrtApi* api;

#define REQUIRE(CONDITION) ((CONDITION) ? (void)0 : give_up(#CONDITION))

static inline void give_up(const char* reason) {
    fprintf(stderr, "%s\n", reason);
    _exit(1);
}

static inline void check(OrtStatus* status) {
    if (status) give_up(api->GetErrorMessage(status));
}

typedef struct {
    OrtEnv* env;
    OrtSession* session;
} Model;

static inline Model open_model(const char* path) {
    Model model;
    check(api->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "test", &model.env));
    check(api->CreateSession(model.env, path, NULL, &model.session));
    return model;
}

static inline void close_model(Model model) {
    api->ReleaseEnv(model.env);
    api->ReleaseSession(model.session);
}

static inline void run_and_check(Model model, int64_t batch) {
    int64_t shape[] = {batch, 4};
    OrtAllocator* allocator;
    OrtValue *x, *y = NULL;
    float *input, *output;
    check(api->GetAllocatorWithDefaultOptions(&allocator));
    check(api->CreateTensorAsOrtValue(allocator, shape, 2, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &x));
    check(api->GetTensorMutableData(x, (void**)&input));
    for (int64_t i = 0; i < batch * 4; i++) input[i] = (float)(i + batch);
    check(api->Run(model.session, NULL, (const char*[]){"x"}, (const OrtValue*[]){x}, 1, (const char*[]){"y"}, 1, &y));
    check(api->GetTensorMutableData(y, (void**)&output));
    for (int64_t i = 0; i < batch * 4; i++) REQUIRE(output[i] == 2 * input[i] + 1);
    api->ReleaseValue(x);
    api->ReleaseValue(y);
}
