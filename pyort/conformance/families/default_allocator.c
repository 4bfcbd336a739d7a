/* The default allocator, a session's, and the slots that call any allocator. */
#include "conformance.h"

MODEL(negate, g(float[1] x) => (float[1] y) { y = Neg(x) })

ABI(it_is_one_object_for_cpu_memory) {
    OrtAllocator *allocator = default_allocator(), *again;
    OK(api->GetAllocatorWithDefaultOptions(&again));
    CHECK(allocator == again);
    const OrtMemoryInfo* info = GET(const OrtMemoryInfo*, api->AllocatorGetInfo, allocator);
    CHECK(GET(int, api->CompareMemoryInfo, info, cpu_memory()) == 0);
    CHECK(GET(int, api->CompareMemoryInfo, allocator->Info(allocator), cpu_memory()) == 0);
}

ABI(blocks_pass_between_the_table_and_the_struct) {
    OrtAllocator* allocator = default_allocator();
    char* blocks[] = {GET(void*, api->AllocatorAlloc, allocator, 100), allocator->Alloc(allocator, 100),
                      allocator->Reserve(allocator, 100)};
    for (int i = 0; i < 3; i++) memset(blocks[i], i, 100);
    for (int i = 0; i < 3; i++) CHECK((uintptr_t)blocks[i] % 16 == 0 && blocks[i][0] == i && blocks[i][99] == i);
    allocator->Free(allocator, blocks[0]);
    OK(api->AllocatorFree(allocator, blocks[1]));
    OK(api->AllocatorFree(allocator, blocks[2]));
}

/* Many programs do this, though the blocks are the allocator's to free. */
ABI(its_blocks_may_be_given_to_plain_free) {
    OrtSession* session = open_session(&negate, NULL);
    for (size_t size = 1; size < 10000000; size *= 3) {
        free(GET(char*, api->SessionGetInputName, session, 0, default_allocator()));
        free(GET(void*, api->AllocatorAlloc, default_allocator(), size));
        OK(api->AllocatorFree(default_allocator(), GET(void*, api->AllocatorAlloc, default_allocator(), size)));
        HOLDS(float, run_xy(session, FLOATS(SHAPE(1), 1)), -1);
    }
}

ABI(nothing_is_null) {
    OrtAllocator* allocator = default_allocator();
    CHECK(!GET(void*, api->AllocatorAlloc, allocator, 0));
    OK(api->AllocatorFree(allocator, NULL));
    allocator->Free(allocator, NULL);
}

ABI(an_absurd_size_is_a_status) {
    void* block;
    FAILS(ANY_ERROR, api->AllocatorAlloc(default_allocator(), SIZE_MAX / 2, &block));
}

ABI(the_table_calls_a_callers_own_allocator) {
    CountingAllocator own = counting_allocator();
    void* block = GET(void*, api->AllocatorAlloc, &own.base, 10);
    CHECK(block == own.last && GET(const OrtMemoryInfo*, api->AllocatorGetInfo, &own.base) == cpu_memory());
    OK(api->AllocatorFree(&own.base, block));
    CHECK(own.allocations == 1 && own.frees == 1);
}

ABI(a_sessions_allocator_counts_its_outputs) {
    OrtSession* session = open_session(&negate, NULL);
    OrtAllocator* allocator = GET(OrtAllocator*, api->CreateAllocator, session, cpu_memory());
    OrtValue* y = run_xy(session, FLOATS(SHAPE(1), 1));
    long long with_output = figure(allocator, "InUse");
    api->ReleaseValue(y);
    CHECK(figure(allocator, "InUse") < with_output && figure(allocator, "MaxInUse") >= with_output);
    api->ReleaseAllocator(allocator);
}

ABI(a_session_has_no_allocator_for_another_device) {
    OrtMemoryInfo* gpu = GET(OrtMemoryInfo*, api->CreateMemoryInfo, "Cuda", OrtDeviceAllocator, 0, OrtMemTypeDefault);
    OrtAllocator* allocator;
    FAILS(ORT_INVALID_ARGUMENT, api->CreateAllocator(open_session(&negate, NULL), gpu, &allocator));
}

PYORT(the_default_allocator_keeps_statistics) {
    OrtAllocator* allocator = default_allocator();
    long long before = figure(allocator, "InUse"), count = figure(allocator, "NumAllocs");
    void* block = allocator->AllocOnStream(allocator, 1000, NULL);
    CHECK((uintptr_t)block % 64 == 0);
    CHECK(figure(allocator, "InUse") >= before + 1000 && figure(allocator, "NumAllocs") == count + 1);
    allocator->Free(allocator, block);
    OrtKeyValuePairs* figures = GET(OrtKeyValuePairs*, allocator->GetStats, allocator);
    CHECK(atoll(api->GetKeyValue(figures, "InUse")) == before);
#if ORT_API_VERSION >= 25
    OK(allocator->Shrink(allocator));
#endif
    CHECK(atoll(api->GetKeyValue(GET(OrtKeyValuePairs*, allocator->GetStats, allocator), "InUse")) == before);
}
