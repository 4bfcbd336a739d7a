/* Sends four floats through pinned and device memory, and runs the model on the device's copy. */
#include <string.h>

#include "../../abi/programs/client.h"

extern int live_device_blocks, live_pinned_blocks; /* of the driver's double */

static OrtValue* tensor_in(OrtSession* session, const OrtMemoryInfo* info) {
    OrtAllocator* allocator;
    OrtValue* tensor;
    int order;
    check(api->CreateAllocator(session, info, &allocator));
    check(api->CompareMemoryInfo(allocator->Info(allocator), info, &order));
    REQUIRE(order == 0);
    check(api->CreateTensorAsOrtValue(allocator, (int64_t[]){1, 4}, 2, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &tensor));
    api->ReleaseAllocator(allocator);
    return tensor;
}

static float* floats(OrtValue* tensor) {
    float* data;
    check(api->GetTensorMutableData(tensor, (void**)&data));
    return data;
}

int main(int argc, char** argv) {
    REQUIRE(argc == 2);
    api = OrtGetApiBase()->GetApi(ORT_API_VERSION);
    OrtEnv* env;
    OrtMemoryInfo *pinned, *device;
    OrtSessionOptions* options;
    OrtSession* session;
    check(api->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "test", &env));
    check(api->CreateMemoryInfo("CudaPinned", OrtDeviceAllocator, 0, OrtMemTypeCPUOutput, &pinned));
    check(api->CreateMemoryInfo("Cuda", OrtArenaAllocator, 1, OrtMemTypeDefault, &device));
    check(api->CreateAndRegisterAllocatorV2(env, "CUDAExecutionProvider", pinned, NULL, NULL, NULL, 0));
    check(api->CreateAndRegisterAllocatorV2(env, "CUDAExecutionProvider", device, NULL, NULL, NULL, 0));
    check(api->CreateSessionOptions(&options));
    check(api->AddSessionConfigEntry(options, "session.use_env_allocators", "1"));
    check(api->CreateSession(env, argv[1], options, &session));

    OrtValue* chain[] = {tensor_in(session, pinned), tensor_in(session, device), tensor_in(session, device),
                         tensor_in(session, pinned), NULL};
    REQUIRE(live_pinned_blocks == 2 && live_device_blocks == 1);
    memcpy(floats(chain[0]), (float[]){1, 2, 3, 4}, 16);
    for (int i = 0; i < 3; i++) check(api->CopyTensors(env, (const OrtValue**)&chain[i], &chain[i + 1], NULL, 1));
    REQUIRE(memcmp(floats(chain[0]), floats(chain[3]), 16) == 0);
    check(api->Run(session, NULL, (const char*[]){"x"}, (const OrtValue**)&chain[2], 1, (const char*[]){"y"}, 1,
                   &chain[4]));
    REQUIRE(floats(chain[4])[3] == 9);

    for (int i = 0; i < 5; i++) api->ReleaseValue(chain[i]);
    api->ReleaseSession(session);
    api->ReleaseEnv(env);
    REQUIRE(live_pinned_blocks == 0 && live_device_blocks == 0);
    return 0;
}
