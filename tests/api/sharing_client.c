/* A library that a Python program loads, and trades sessions and values with. Its model is y = 2x + 1. */
#include "client.h"

__attribute__((constructor)) static void connect_api(void) { api = OrtGetApiBase()->GetApi(ORT_API_VERSION); }

const OrtApiBase* api_base(void) { return OrtGetApiBase(); }

OrtSession* load(const char* path) {
    Model model = open_model(path);
    api->ReleaseEnv(model.env);
    return model.session;
}

/* `y` is a tensor to fill, or NULL. */
OrtValue* predict(OrtSession* session, const OrtValue* x, OrtValue* y) {
    check(api->Run(session, NULL, (const char*[]){"x"}, &x, 1, (const char*[]){"y"}, 1, &y));
    return y;
}

void* data_of(OrtValue* tensor) {
    void* data;
    check(api->GetTensorMutableData(tensor, &data));
    return data;
}

int frees;

static void count_free(OrtAllocator* self, void* block) {
    (void)self;
    frees++;
    free(block);
}

static OrtAllocator* default_allocator(void) {
    OrtAllocator* allocator;
    check(api->GetAllocatorWithDefaultOptions(&allocator));
    return allocator;
}

static const OrtMemoryInfo* cpu_info(const OrtAllocator* self) {
    (void)self;
    return default_allocator()->Info(default_allocator());
}

/* [[0, 1, 2, 3]], in memory from malloc. */
OrtValue* own_tensor(void) {
    static OrtAllocator deleter = {.version = ORT_API_VERSION, .Free = count_free, .Info = cpu_info};
    float* data = malloc(4 * sizeof(float));
    for (int i = 0; i < 4; i++) data[i] = (float)i;
    OrtValue* tensor;
    check(api->CreateTensorWithDataAndDeleterAsOrtValue(&deleter, data, 4 * sizeof(float), (int64_t[]){1, 4}, 2,
                                                        ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &tensor));
    return tensor;
}

OrtValue* allocated_tensor(int64_t length) {
    OrtValue* tensor;
    check(api->CreateTensorAsOrtValue(default_allocator(), &length, 1, ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8, &tensor));
    return tensor;
}

/* Of the session's allocator, or of the default one. */
int64_t statistic(const OrtSession* session, const char* name) {
    OrtAllocator* allocator = default_allocator();
    OrtKeyValuePairs* figures;
    if (session) check(api->CreateAllocator(session, cpu_info(NULL), &allocator));
    check(api->AllocatorGetStats(allocator, &figures));
    int64_t figure = atoll(api->GetKeyValue(figures, name));
    api->ReleaseKeyValuePairs(figures);
    if (session) api->ReleaseAllocator(allocator);
    return figure;
}

void release_session(OrtSession* session) { api->ReleaseSession(session); }

void release_value(OrtValue* value) { api->ReleaseValue(value); }
