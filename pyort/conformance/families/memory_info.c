/* Memory infos. */
#include "conformance.h"

static OrtMemoryInfo* named(const char* name, OrtAllocatorType type, int id, OrtMemType mem_type) {
    return GET(OrtMemoryInfo*, api->CreateMemoryInfo, name, type, id, mem_type);
}

static bool same(const OrtMemoryInfo* first, const OrtMemoryInfo* second) {
    return GET(int, api->CompareMemoryInfo, first, second) == 0;
}

static OrtMemoryInfoDeviceType device_type_of(const OrtMemoryInfo* info) {
    OrtMemoryInfoDeviceType type = 99;
    api->MemoryInfoGetDeviceType(info, &type);
    return type;
}

ABI(cpu_memory_is_described) {
    OrtMemoryInfo* info = GET(OrtMemoryInfo*, api->CreateCpuMemoryInfo, OrtArenaAllocator, OrtMemTypeCPUInput);
    SAME_TEXT(GET(const char*, api->MemoryInfoGetName, info), "Cpu");
    CHECK(GET(int, api->MemoryInfoGetId, info) == 0);
    CHECK(GET(OrtAllocatorType, api->MemoryInfoGetType, info) == OrtArenaAllocator);
    CHECK(GET(OrtMemType, api->MemoryInfoGetMemType, info) == OrtMemTypeCPUInput);
    CHECK(device_type_of(info) == OrtMemoryInfoDeviceType_CPU && api->MemoryInfoGetVendorId(info) == 0);
    CHECK(api->MemoryInfoGetDeviceMemType(info) == OrtDeviceMemoryType_DEFAULT);
    api->ReleaseMemoryInfo(info);
}

ABI(every_part_counts_in_equality) {
    CHECK(same(cpu_memory(), named("Cpu", OrtDeviceAllocator, 0, OrtMemTypeDefault)));
    CHECK(same(cpu_memory(), named("Cpu", OrtDeviceAllocator, 3, OrtMemTypeDefault))); /* the CPU has no id */
    CHECK(!same(cpu_memory(), named("Cpu", OrtArenaAllocator, 0, OrtMemTypeDefault)));
    CHECK(!same(cpu_memory(), named("Cpu", OrtDeviceAllocator, 0, OrtMemTypeCPUOutput)));
    CHECK(!same(cpu_memory(), named("CpuAligned4K", OrtDeviceAllocator, 0, OrtMemTypeDefault)));
    CHECK(!same(named("Cuda", OrtDeviceAllocator, 0, OrtMemTypeDefault),
                named("Cuda", OrtDeviceAllocator, 1, OrtMemTypeDefault)));
}

ABI(a_known_name_picks_a_device_that_need_not_be_there) {
    OrtMemoryInfo *pinned = named("CudaPinned", OrtDeviceAllocator, 1, OrtMemTypeCPUOutput), *unknown;
    CHECK(device_type_of(pinned) == OrtMemoryInfoDeviceType_GPU && GET(int, api->MemoryInfoGetId, pinned) == 1);
    CHECK(api->MemoryInfoGetDeviceMemType(pinned) == OrtDeviceMemoryType_HOST_ACCESSIBLE);
    CHECK(api->MemoryInfoGetVendorId(pinned) == 0x10DE);
    FAILS(ORT_INVALID_ARGUMENT, api->CreateMemoryInfo("Abacus", OrtDeviceAllocator, 0, OrtMemTypeDefault, &unknown));
}

#if ORT_API_VERSION >= 31
ABI(webgpu_memory_has_the_name_that_node_uses) {
    needs_version(31);
    CHECK(device_type_of(named("WebGPU_Buf", OrtDeviceAllocator, 0, OrtMemTypeDefault)) == OrtMemoryInfoDeviceType_GPU);
}
#endif

ABI(any_device_can_be_described) {
    char name[] = "Abacus";
    OrtMemoryInfo* info = GET(OrtMemoryInfo*, api->CreateMemoryInfo_V2, name, OrtMemoryInfoDeviceType_NPU, 0x1234, 2,
                              OrtDeviceMemoryType_HOST_ACCESSIBLE, 4096, OrtDeviceAllocator);
    name[0] = 'x';
    SAME_TEXT(GET(const char*, api->MemoryInfoGetName, info), "Abacus");
    CHECK(device_type_of(info) == OrtMemoryInfoDeviceType_NPU && api->MemoryInfoGetVendorId(info) == 0x1234);
    CHECK(GET(int, api->MemoryInfoGetId, info) == 2);
    CHECK(GET(OrtMemType, api->MemoryInfoGetMemType, info) == OrtMemTypeCPU);
}

ABI(a_tensor_keeps_its_own_copy_of_the_info) {
    float data;
    OrtMemoryInfo* info = named("Cuda", OrtArenaAllocator, 1, OrtMemTypeDefault);
    OrtValue* tensor = GET(OrtValue*, api->CreateTensorWithDataAsOrtValue, info, &data, 4, SCALAR, ELEMENT(FLOAT));
    api->ReleaseMemoryInfo(info);
    CHECK(same(GET(const OrtMemoryInfo*, api->GetTensorMemoryInfo, tensor),
               named("Cuda", OrtArenaAllocator, 1, OrtMemTypeDefault)));
}
