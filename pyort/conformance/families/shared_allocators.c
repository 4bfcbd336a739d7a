/* Arenas, the environment's allocators, and where a session's inputs and outputs live. */
#include <unistd.h>

#include "conformance.h"

MODEL(negate, g(float[n] x) => (float[n] y) { y = Neg(x) })
MODEL(located, g(float[2] x, float[2] unused, float[2] through) => (float[2] y, float[2] through, float[2] k)
      <float[2] k = {1, 2}> { y = Neg(x) })

#define KB 1024
#define MB (1024 * 1024)
#define CPU_PROVIDER "CPUExecutionProvider"

static OrtMemoryInfo* memory(const char* name, OrtAllocatorType type) {
    OrtMemType mem_type = strstr(name, "Pinned") ? OrtMemTypeCPUOutput : OrtMemTypeDefault;
    return GET(OrtMemoryInfo*, api->CreateMemoryInfo, name, type, 0, mem_type);
}

static bool same_memory(const OrtMemoryInfo* first, const OrtMemoryInfo* second) {
    return GET(int, api->CompareMemoryInfo, first, second) == 0;
}

static OrtSession* sharing_session(void) {
    OrtSessionOptions* options = new_options();
    OK(api->AddSessionConfigEntry(options, "session.use_env_allocators", "1"));
    return open_session(&negate, options);
}

static OrtAllocator* allocator_of(OrtSession* session, const OrtMemoryInfo* info) {
    return GET(OrtAllocator*, api->CreateAllocator, session, info);
}

static OrtAllocator* arena_with(const char* key, size_t value) {
    OrtArenaCfg* config = GET(OrtArenaCfg*, api->CreateArenaCfgV2, &key, &value, 1);
    OK(api->CreateAndRegisterAllocator(shared_env(), memory("Cpu", OrtArenaAllocator), config));
    api->ReleaseArenaCfg(config);
    return allocator_of(sharing_session(), cpu_memory());
}

static void* take(OrtAllocator* allocator, size_t size) { return GET(void*, api->AllocatorAlloc, allocator, size); }

static void run_zeros(OrtSession* session, int64_t count, const char* shrink) {
    OrtRunOptions* options;
    OK(api->CreateRunOptions(&options));
    if (shrink) OK(api->AddRunConfigEntry(options, "memory.enable_memory_arena_shrinkage", shrink));
    OrtValue* y = NULL;
    OK(try_xy(session, options, new_tensor(ELEMENT(FLOAT), &count, 1, calloc(count, sizeof(float))), &y));
    api->ReleaseValue(y);
}

ABI(bad_arena_settings_are_refused) {
    OrtArenaCfg* config;
    FAILS_SAYING(ORT_INVALID_ARGUMENT, "colour", api->CreateArenaCfgV2(NAMES("colour"), (size_t[]){1}, 1, &config));
    FAILS(ORT_INVALID_ARGUMENT, api->CreateArenaCfg(0, 7, -1, -1, &config));
    OK(api->CreateArenaCfg(0, -1, -1, -1, &config));
}

ABI(an_arena_counts_in_units_of_256_bytes) {
    OrtAllocator* arena = arena_with("initial_chunk_size_bytes", 64 * KB);
    void* block = take(arena, 1000);
    CHECK(figure(arena, "InUse") == 1024 && figure(arena, "TotalAllocated") == 64 * KB);
    OK(api->AllocatorFree(arena, block));
    CHECK(take(arena, 1000) == block && figure(arena, "NumAllocs") == 2 && figure(arena, "NumArenaExtensions") == 1);
    CHECK(arena->Reserve(arena, 100) && figure(arena, "NumReserves") == 1 && figure(arena, "MaxInUse") == 1124);
}

ABI(an_arena_can_grow_by_what_is_requested) {
    OrtAllocator* arena = arena_with("arena_extend_strategy", 1);
    take(arena, 3 * MB);
    CHECK(figure(arena, "TotalAllocated") == 3 * MB);
}

ABI(an_arena_keeps_to_its_limit) {
    OrtAllocator* arena = arena_with("max_mem", 2 * MB);
    void* block;
    FAILS(ANY_ERROR, api->AllocatorAlloc(arena, 3 * MB, &block));
    CHECK(take(arena, MB) && figure(arena, "Limit") == 2 * MB);
}

ABI(a_run_shrinks_the_arena_on_request) {
    OrtSession* session = open_session(&negate, NULL);
    OrtAllocator* arena = allocator_of(session, cpu_memory());
    run_zeros(session, 1, NULL);
    run_zeros(session, 2 * MB, NULL);
    CHECK(figure(arena, "TotalAllocated") >= 8 * MB);
    run_zeros(session, 1, "cpu:0");
    CHECK(figure(arena, "TotalAllocated") < 4 * MB && figure(arena, "NumArenaShrinkages") > 0);
}

#if ORT_API_VERSION >= 25
PYORT(the_struct_shrinks_an_arena) {
    OrtAllocator* arena = arena_with("max_mem", 0);
    arena->Free(arena, take(arena, 5 * MB));
    OK(arena->Shrink(arena));
    CHECK(figure(arena, "TotalAllocated") == 0);
}
#endif

PYORT(a_one_off_peak_is_not_kept) {
    OrtSession* session = open_session(&negate, NULL);
    run_zeros(session, 4 * MB, NULL);
    for (int i = 0; i < 20; i++) run_zeros(session, 1, NULL);
    CHECK(figure(allocator_of(session, cpu_memory()), "TotalAllocated") < 3 * MB);
}

static long long resident_bytes(void) {
    long long size, resident;
    FILE* file = fopen("/proc/self/statm", "r");
    CHECK(file && fscanf(file, "%lld %lld", &size, &resident) == 2);
    fclose(file);
    return resident * sysconf(_SC_PAGESIZE);
}

PYORT(an_arenas_memory_goes_back_to_the_system_with_its_last_user) {
    OrtSession* session = open_session(&negate, NULL);
    OrtAllocator* arena = allocator_of(session, cpu_memory());
    OrtValue* survivor = run_xy(session, FLOATS(SHAPE(1), 5));
    void* blocks[400];
    for (int i = 0; i < 400; i++) blocks[i] = memset(take(arena, 100 * KB), 1, 100 * KB);
    for (int i = 0; i < 400; i++) arena->Free(arena, blocks[i]);
    long long before = resident_bytes();
    api->ReleaseSession(session);
    api->ReleaseAllocator(arena);
    CHECK(before - resident_bytes() > 35 * MB);
    HOLDS(float, survivor, -5);
}

ABI(sessions_that_ask_share_the_environments_arena) {
    OrtAllocator* arena = arena_with("max_mem", 8 * MB);
    run_xy(sharing_session(), FLOATS(SHAPE(1), 1));
    long long allocations = figure(arena, "NumAllocs");
    run_xy(open_session(&negate, NULL), FLOATS(SHAPE(1), 1));
    CHECK(allocations > 0 && figure(arena, "NumAllocs") == allocations);
}

ABI(identity_leaves_out_the_allocator_type) {
    OK(api->CreateAndRegisterAllocator(shared_env(), memory("Cpu", OrtArenaAllocator), NULL));
    OK(api->CreateAndRegisterAllocator(shared_env(), memory("Cpu", OrtDeviceAllocator), NULL));
    OrtAllocator* allocator = allocator_of(sharing_session(), cpu_memory());
    CHECK(same_memory(allocator->Info(allocator), memory("Cpu", OrtDeviceAllocator)));
    OK(api->UnregisterAllocator(shared_env(), memory("Cpu", OrtArenaAllocator)));
    FAILS(ORT_INVALID_ARGUMENT, api->UnregisterAllocator(shared_env(), cpu_memory()));
}

ABI(other_providers_and_unreachable_memory_are_refused) {
    OrtEnv* env = shared_env();
    FAILS(ORT_INVALID_ARGUMENT, api->CreateAndRegisterAllocatorV2(env, "Other", cpu_memory(), NULL, NULL, NULL, 0));
    FAILS(ORT_INVALID_ARGUMENT, api->CreateAndRegisterAllocator(env, memory("Cuda", OrtDeviceAllocator), NULL));
    FAILS(ORT_INVALID_ARGUMENT,
          api->CreateAndRegisterAllocatorV2(env, CPU_PROVIDER, cpu_memory(), NULL, NAMES("key"), NAMES(""), 1));
}

PYORT(cpu_and_pinned_allocators_stay_distinct) {
    for (OrtAllocatorType type = OrtDeviceAllocator; type <= OrtArenaAllocator; type++) {
        const OrtMemoryInfo* infos[] = {memory("Cpu", type), memory("CudaPinned", type)};
        for (int i = 0; i < 2; i++)
            OK(api->CreateAndRegisterAllocatorV2(shared_env(), CPU_PROVIDER, infos[i], NULL, NULL, NULL, 0));
        OrtSession* session = sharing_session();
        OrtAllocator *cpu = allocator_of(session, infos[0]), *pinned = allocator_of(session, infos[1]);
        CHECK(same_memory(cpu->Info(cpu), infos[0]) && same_memory(pinned->Info(pinned), infos[1]));
        memset(take(pinned, 512), 1, 512);
        CHECK(figure(pinned, "InUse") == 512 && figure(cpu, "InUse") == 0);
        CHECK(figure(pinned, "NumArenaExtensions") == (type == OrtArenaAllocator));
    }
}

PYORT(a_4k_allocator_is_never_behind_an_arena) {
    OrtMemoryInfo* info = memory("CpuAligned4K", OrtArenaAllocator);
    OK(api->CreateAndRegisterAllocator(shared_env(), info, NULL));
    OrtAllocator* allocator = allocator_of(sharing_session(), info);
    for (int i = 0; i < 3; i++) CHECK((uintptr_t)take(allocator, 100) % 4096 == 0);
    CHECK(same_memory(allocator->Info(allocator), info) && figure(allocator, "NumArenaExtensions") == 0);
}

ABI(a_callers_allocator_serves_sessions_and_gets_everything_back) {
    CountingAllocator own = counting_allocator();
    OK(api->RegisterAllocator(shared_env(), &own.base));
    CHECK(GET(OrtAllocator*, api->GetSharedAllocator, shared_env(), cpu_memory()) == &own.base);
    OrtSession* session = sharing_session();
    OrtValue* y = run_xy(session, FLOATS(SHAPE(2), 1, 2));
    HOLDS(float, y, -1, -2);
    CHECK(own.allocations > own.frees);
    api->ReleaseValue(y);
    api->ReleaseSession(session);
    OK(api->UnregisterAllocator(shared_env(), cpu_memory()));
    CHECK(own.allocations == own.frees);
}

ABI(the_last_release_of_the_environment_forgets_a_callers_allocator) {
    CountingAllocator own = counting_allocator();
    OrtEnv* env = GET(OrtEnv*, api->CreateEnv, ORT_LOGGING_LEVEL_FATAL, "first");
    OK(api->RegisterAllocator(env, &own.base));
    api->ReleaseEnv(env);
    run_xy(sharing_session(), FLOATS(SHAPE(1), 1));
    CHECK(own.allocations == 0);
}

ABI(only_the_cpu_has_a_shared_allocator_at_first) {
    CHECK(GET(OrtAllocator*, api->GetSharedAllocator, shared_env(), cpu_memory()));
    CHECK(!GET(OrtAllocator*, api->GetSharedAllocator, shared_env(), memory("Cuda", OrtDeviceAllocator)));
}

ABI(inputs_and_outputs_of_every_kind_have_a_memory_info) {
    OrtSession* session = open_session(&located, NULL);
    const OrtMemoryInfo *inputs[4], *outputs[4];
    FAILS(ORT_INVALID_ARGUMENT, api->SessionGetMemoryInfoForInputs(session, inputs, 2));
    OK(api->SessionGetMemoryInfoForInputs(session, inputs, 4));
    OK(api->SessionGetMemoryInfoForOutputs(session, outputs, 4));
    OrtMemoryInfo* arena = memory("Cpu", OrtArenaAllocator);
    for (int i = 0; i < 3; i++) CHECK(same_memory(inputs[i], arena) && same_memory(outputs[i], arena));
    CHECK(!inputs[3] && !outputs[3]);
}

static const OrtEpDevice* cpu_device(void) {
    const OrtEpDevice* const* devices;
    CHECK(GET(size_t, api->GetEpDevices, shared_env(), &devices) >= 1);
    SAME_TEXT(api->EpDevice_EpName(devices[0]), CPU_PROVIDER);
    CHECK(api->HardwareDevice_Type(api->EpDevice_Device(devices[0])) == OrtHardwareDeviceType_CPU);
    return devices[0];
}

ABI(only_an_input_that_is_read_has_a_provider_device) {
    const OrtEpDevice* devices[3];
    OK(api->SessionGetEpDeviceForInputs(open_session(&located, NULL), devices, 3));
    CHECK(devices[0] == cpu_device() && !devices[1] && !devices[2]);
}

PYORT(every_output_has_a_provider_device) {
    const OrtEpDevice* devices[3];
    OK(api->SessionGetEpDeviceForOutputs(open_session(&located, NULL), devices, 3));
    for (int i = 0; i < 3; i++) CHECK(devices[i] == cpu_device());
}
