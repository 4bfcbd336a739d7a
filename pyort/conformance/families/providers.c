/* The one execution provider that every library has, and its device. */
#include "conformance.h"

MODEL(negate, g(float[1] x) => (float[1] y) { y = Neg(x) })

static const OrtEpDevice* cpu_device(void) {
    const OrtEpDevice* const* devices;
    size_t count = GET(size_t, api->GetEpDevices, shared_env(), &devices);
    for (size_t i = 0; i < count; i++)
        if (strcmp(api->EpDevice_EpName(devices[i]), "CPUExecutionProvider") == 0) return devices[i];
    fail(HERE, "no device is the CPU provider's");
}

static void check_negation(OrtSession* session) { HOLDS(float, run_xy(session, FLOATS(SHAPE(1), 3)), -3); }

ABI(the_cpu_provider_is_available_and_last) {
    char** names;
    int count = GET(int, api->GetAvailableProviders, &names);
    CHECK(count >= 1);
    SAME_TEXT(names[count - 1], "CPUExecutionProvider");
    OK(api->ReleaseAvailableProviders(names, count));
}

ABI(the_cpu_device_is_described) {
    const OrtEpDevice* device = cpu_device();
    CHECK(device == cpu_device() && *api->EpDevice_EpVendor(device));
    CHECK(!api->GetKeyValue(api->EpDevice_EpMetadata(device), "absent"));
    CHECK(!api->GetKeyValue(api->EpDevice_EpOptions(device), "absent"));
    CHECK(!api->EpDevice_MemoryInfo(device, OrtDeviceMemoryType_HOST_ACCESSIBLE));
    const OrtHardwareDevice* hardware = api->EpDevice_Device(device);
    CHECK(api->HardwareDevice_Type(hardware) == OrtHardwareDeviceType_CPU);
    CHECK(api->HardwareDevice_DeviceId(hardware) == 0);
    CHECK(!api->GetKeyValue(api->HardwareDevice_Metadata(hardware), "absent"));
    const char* vendor = api->HardwareDevice_Vendor(hardware);
    uint32_t vendor_id = api->HardwareDevice_VendorId(hardware);
    CHECK(vendor && (vendor_id == 0x8086) == (strcmp(vendor, "Intel") == 0));
    CHECK((vendor_id == 0x1022) == (strcmp(vendor, "AMD") == 0));
}

ABI(a_provider_is_chosen_by_device) {
    OrtSessionOptions* options = new_options();
    const OrtEpDevice* device = cpu_device();
    OK(api->SessionOptionsAppendExecutionProvider_V2(options, shared_env(), &device, 1, NULL, NULL, 0));
    check_negation(open_session(&negate, options));
}

ABI(an_unknown_provider_is_refused) {
    shared_env();
    OrtSessionOptions* options = new_options();
    FAILS(ORT_INVALID_ARGUMENT, api->SessionOptionsAppendExecutionProvider(options, "Abacus", NULL, NULL, 0));
    check_negation(open_session(&negate, options));
}

ABI(the_cpu_device_has_no_streams) {
    OrtSyncStream* stream;
    FAILS(ANY_ERROR, api->CreateSyncStreamForEpDevice(cpu_device(), NULL, &stream));
    OrtRunOptions* options;
    OK(api->CreateRunOptions(&options));
    api->RunOptionsSetSyncStream(options, NULL);
    OrtValue* y = NULL;
    OK(try_xy(open_session(&negate, NULL), options, FLOATS(SHAPE(1), 3), &y));
    HOLDS(float, y, -3);
}

ABI(the_cpu_device_has_no_host_accessible_allocator_to_share) {
    OrtAllocator* allocator;
    OrtDeviceMemoryType memory = OrtDeviceMemoryType_HOST_ACCESSIBLE;
    FAILS(ORT_INVALID_ARGUMENT,
          api->CreateSharedAllocator(shared_env(), cpu_device(), memory, OrtDeviceAllocator, NULL, &allocator));
    FAILS(ORT_INVALID_ARGUMENT, api->ReleaseSharedAllocator(shared_env(), cpu_device(), memory));
}

#if ORT_API_VERSION >= 27
ABI(releasing_a_graph_that_was_never_captured_succeeds) {
    needs_version(27);
    OrtSession* session = open_session(&negate, NULL);
    OK(api->SessionReleaseCapturedGraph(session, 7));
    check_negation(session);
}
#endif

PYORT(a_null_stream_has_no_handle) {
    shared_env();
    CHECK(!api->SyncStream_GetHandle(NULL));
}
