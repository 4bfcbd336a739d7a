/* The checks and objects that conformance.h declares. */
#include "conformance.h"

void check_status(const char* where, OrtStatus* status, int code, const char* text) {
    if (!status && code == ORT_OK) return;
    if (!status) fail(where, "the call succeeded, and should have failed");
    int actual = api->GetErrorCode(status);
    const char* message = api->GetErrorMessage(status);
    if (code == ORT_OK || (code != ANY_ERROR && code != actual))
        fail(where, "expected the code %d, and got %d: %s", code, actual, message);
    if (!*message || !strstr(message, text)) fail(where, "the message should say \"%s\", and is: %s", text, message);
    api->ReleaseStatus(status);
}

void check_text(const char* where, const char* actual, const char* expected) {
    if (!actual) fail(where, "expected \"%s\", and got NULL", expected);
    if (strcmp(actual, expected) != 0) fail(where, "expected \"%s\", and got \"%s\"", expected, actual);
}

void check_bytes(const char* where, const OrtValue* tensor, const void* expected, size_t size) {
    size_t actual = GET(size_t, api->GetTensorSizeInBytes, tensor);
    if (actual != size) fail(where, "expected a tensor of %zu bytes, and got %zu", size, actual);
    if (memcmp(data_of(tensor), expected, size) != 0) fail(where, "the tensor holds other elements");
}

void check_shape(const char* where, const OrtValue* tensor, const int64_t* shape, size_t rank) {
    OrtTensorTypeAndShapeInfo* info = GET(OrtTensorTypeAndShapeInfo*, api->GetTensorTypeAndShape, tensor);
    size_t actual_rank = GET(size_t, api->GetDimensionsCount, info);
    if (actual_rank != rank) fail(where, "expected the rank %zu, and got %zu", rank, actual_rank);
    int64_t actual[rank + 1];
    OK(api->GetDimensions(info, actual, rank));
    for (size_t axis = 0; axis < rank; axis++)
        if (actual[axis] != shape[axis])
            fail(where, "expected %lld on axis %zu, and got %lld", (long long)shape[axis], axis,
                 (long long)actual[axis]);
    api->ReleaseTensorTypeAndShapeInfo(info);
}

void* model_bytes(const Model* model, size_t* size) {
    FILE* file = fopen(model_path(model), "rb");
    CHECK(file && fseek(file, 0, SEEK_END) == 0);
    *size = (size_t)ftell(file);
    rewind(file);
    void* bytes = malloc(*size);
    CHECK(bytes && fread(bytes, 1, *size, file) == *size);
    fclose(file);
    return bytes;
}

OrtEnv* shared_env(void) {
    static OrtEnv* env;
    if (!env) OK(api->CreateEnv(ORT_LOGGING_LEVEL_FATAL, "conformance", &env));
    return env;
}

OrtAllocator* default_allocator(void) {
    OrtAllocator* allocator;
    OK(api->GetAllocatorWithDefaultOptions(&allocator));
    return allocator;
}

const OrtMemoryInfo* cpu_memory(void) {
    static OrtMemoryInfo* info;
    if (!info) OK(api->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &info));
    return info;
}

OrtSessionOptions* new_options(void) {
    OrtSessionOptions* options;
    OK(api->CreateSessionOptions(&options));
    return options;
}

OrtSession* open_session(const Model* model, const OrtSessionOptions* options) {
    return GET(OrtSession*, api->CreateSession, shared_env(), model_path(model), options);
}

OrtValue* new_tensor(ONNXTensorElementDataType type, const int64_t* shape, size_t rank, const void* elements) {
    OrtValue* tensor = GET(OrtValue*, api->CreateTensorAsOrtValue, default_allocator(), shape, rank, type);
    size_t count = 1;
    for (size_t axis = 0; axis < rank; axis++) count *= (size_t)shape[axis];
    if (type == ELEMENT(STRING))
        OK(api->FillStringTensor(tensor, elements, count));
    else if (count)
        memcpy(data_of(tensor), elements, GET(size_t, api->GetTensorSizeInBytes, tensor));
    return tensor;
}

void* data_of(const OrtValue* tensor) { return GET(void*, api->GetTensorMutableData, (OrtValue*)tensor); }

OrtStatus* try_xy(OrtSession* session, const OrtRunOptions* options, const OrtValue* x, OrtValue** y) {
    return api->Run(session, options, NAMES("x"), &x, 1, NAMES("y"), 1, y);
}

OrtValue* run_xy(OrtSession* session, const OrtValue* x) {
    OrtValue* y = NULL;
    OK(try_xy(session, NULL, x, &y));
    return y;
}

long long figure(const OrtAllocator* allocator, const char* name) {
    OrtKeyValuePairs* figures = GET(OrtKeyValuePairs*, api->AllocatorGetStats, allocator);
    const char* text = api->GetKeyValue(figures, name);
    CHECK(text);
    long long value = atoll(text);
    api->ReleaseKeyValuePairs(figures);
    return value;
}

static void* ORT_API_CALL count_allocation(OrtAllocator* base, size_t size) {
    CountingAllocator* self = (CountingAllocator*)base;
    __atomic_add_fetch(&self->allocations, 1, __ATOMIC_RELAXED);
    return self->last = aligned_alloc(64, (size / 64 + 1) * 64);
}

static void ORT_API_CALL count_free(OrtAllocator* base, void* block) {
    if (block) __atomic_add_fetch(&((CountingAllocator*)base)->frees, 1, __ATOMIC_RELAXED);
    free(block);
}

static const OrtMemoryInfo* ORT_API_CALL counting_info(const OrtAllocator* base) {
    (void)base;
    return cpu_memory();
}

CountingAllocator counting_allocator(void) {
    return (CountingAllocator){
        .base = {.version = ORT_API_VERSION, .Alloc = count_allocation, .Free = count_free, .Info = counting_info}};
}

void ORT_API_CALL record_line(void* parameter, OrtLoggingLevel severity, const char* category, const char* log_id,
                              const char* location, const char* message) {
    Log* log = parameter;
    CHECK(category && log_id && location && message);
    size_t used = strlen(log->text);
    snprintf(log->text + used, sizeof log->text - used, "%s: %s\n", log_id, message);
    log->last_severity = severity;
    log->lines++;
}
