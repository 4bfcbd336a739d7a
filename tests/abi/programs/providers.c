/* Called from Python, which has registered the providers. The model is in tests/abi/test_providers.py. */
#include <onnxruntime_experimental_c_api.h>
#include <string.h>

#include "client.h"

static OrtEnv* env;

static const OrtEpDevice* device_named(const char* name) {
    const OrtEpDevice* const* devices;
    size_t count;
    api = OrtGetApiBase()->GetApi(ORT_API_VERSION);
    check(api->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "test", &env));
    check(api->GetEpDevices(env, &devices, &count));
    for (size_t i = 0; i < count; i++)
        if (strcmp(api->EpDevice_EpName(devices[i]), name) == 0) return devices[i];
    give_up("no such provider");
    return NULL;
}

static OrtSession* open_on(const OrtEpDevice* device, const char* path, const char* switched_on) {
    OrtSessionOptions* options;
    OrtSession* session;
    check(api->CreateSessionOptions(&options));
    if (switched_on) check(api->AddSessionConfigEntry(options, switched_on, "1"));
    check(api->SessionOptionsAppendExecutionProvider_V2(options, env, &device, 1, NULL, NULL, 0));
    check(api->CreateSession(env, path, options, &session));
    api->ReleaseSessionOptions(options);
    return session;
}

/* y = |x| + k, with k = 10, 20, 30, 40. */
static void run_once(OrtSession* session) {
    float input[] = {-1, 2, -3, 4}, *output;
    OrtMemoryInfo* cpu;
    OrtValue *x, *y = NULL;
    check(api->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &cpu));
    check(api->CreateTensorWithDataAsOrtValue(cpu, input, sizeof input, (int64_t[]){4}, 1,
                                              ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &x));
    check(api->Run(session, NULL, (const char*[]){"x"}, (const OrtValue*[]){x}, 1, (const char*[]){"y"}, 1, &y));
    check(api->GetTensorMutableData(y, (void**)&output));
    REQUIRE(memcmp(output, (float[]){11, 22, 33, 44}, sizeof input) == 0);
    api->ReleaseValue(x);
    api->ReleaseValue(y);
    api->ReleaseMemoryInfo(cpu);
}

static bool is_named(const OrtMemoryInfo* info, const char* expected) {
    const char* name;
    check(api->MemoryInfoGetName(info, &name));
    return strcmp(name, expected) == 0;
}

static long figure(const OrtAllocator* allocator, const char* name) {
    OrtKeyValuePairs* figures;
    check(api->AllocatorGetStats(allocator, &figures));
    long value = atol(api->GetKeyValue(figures, name));
    api->ReleaseKeyValuePairs(figures);
    return value;
}

/* Runs the model, and gives the bytes that the provider's ordinary allocator holds afterwards. */
long run_on(const char* provider, const char* path, const char* switched_on) {
    const OrtEpDevice* device = device_named(provider);
    const OrtMemoryInfo* info = api->EpDevice_MemoryInfo(device, OrtDeviceMemoryType_DEFAULT);
    OrtSession* session = open_on(device, path, switched_on);
    OrtAllocator* allocator;
    run_once(session);
    check(api->CreateAllocator(
        session, info ? info : api->EpDevice_MemoryInfo(device, OrtDeviceMemoryType_HOST_ACCESSIBLE), &allocator));
    long in_use = figure(allocator, "InUse");
    api->ReleaseAllocator(allocator);
    api->ReleaseSession(session);
    api->ReleaseEnv(env);
    return in_use;
}

void check_locations(const char* provider, const char* path) {
    const OrtEpDevice *device = device_named(provider), *devices[1];
    const OrtMemoryInfo* infos[1];
    OrtSession* session = open_on(device, path, NULL);
    check(api->SessionGetMemoryInfoForInputs(session, infos, 1));
    check(api->SessionGetEpDeviceForInputs(session, devices, 1));
    REQUIRE(is_named(infos[0], "Cpu") && strcmp(api->EpDevice_EpName(devices[0]), "CPUExecutionProvider") == 0);
    check(api->SessionGetMemoryInfoForOutputs(session, infos, 1));
    check(api->SessionGetEpDeviceForOutputs(session, devices, 1));
    REQUIRE(is_named(infos[0], "Remote") && devices[0] == device);

    const OrtHardwareDevice* hardware = api->EpDevice_Device(device);
    REQUIRE(api->HardwareDevice_Type(hardware) == OrtHardwareDeviceType_NPU &&
            api->HardwareDevice_DeviceId(hardware) == 7);
    REQUIRE(api->HardwareDevice_VendorId(hardware) == 0xBEEF &&
            strcmp(api->HardwareDevice_Vendor(hardware), "Tests") == 0);
    REQUIRE(strcmp(api->GetKeyValue(api->HardwareDevice_Metadata(hardware), "slot"), "1") == 0);
    REQUIRE(strcmp(api->GetKeyValue(api->EpDevice_EpMetadata(device), "version"), "1") == 0);
    api->ReleaseSession(session);
    api->ReleaseEnv(env);
}

void check_shared_allocators(const char* provider) {
    const OrtDeviceMemoryType host = OrtDeviceMemoryType_HOST_ACCESSIBLE;
    const OrtEpDevice* device = device_named(provider);
    const OrtMemoryInfo* info = api->EpDevice_MemoryInfo(device, host);
    OrtAllocator *first, *created, *found;
    check(api->GetSharedAllocator(env, info, &first));
    check(api->CreateSharedAllocator(env, device, host, OrtDeviceAllocator, NULL, &created));
    check(api->GetSharedAllocator(env, info, &found));
    REQUIRE(first && created != first && found == created && is_named(found->Info(found), "Shared"));

    OrtExperimental_OrtApi_FindAllocation_SinceV32_Fn find = (OrtExperimental_OrtApi_FindAllocation_SinceV32_Fn)
        api->GetExperimentalFunction(kOrtExperimental_OrtApi_FindAllocation_SinceV32_FnName);
    char* block = memset(found->Alloc(found, 1000), 0xFF, 1000);
    void* start;
    size_t size, offset;
    check(find(block + 123, &start, &size, &offset));
    REQUIRE(start == block && size == 1000 && offset == 123);
    found->Free(found, block);
    check(find(block, &start, &size, &offset));
    REQUIRE(!start);

    check(api->ReleaseSharedAllocator(env, device, host));
    check(api->GetSharedAllocator(env, info, &found));
    REQUIRE(!found);
    api->ReleaseEnv(env);
}
