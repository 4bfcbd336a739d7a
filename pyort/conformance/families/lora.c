/* LoRA adapters. */
#include <pthread.h>
#include <semaphore.h>

#include "conformance.h"

MODEL(shifted, g(float[2] x, float[2] bias) => (float[2] y) <float[2] bias = {0, 0}> { y = Add(x, bias) })

/* A whole adapter file with one parameter of two floats, laid out by hand. */
typedef struct {
    uint32_t root;
    char identifier[4];
    uint16_t adapter_fields[6];
    int32_t to_adapter_fields, format_version, to_parameters, parameter_count, to_parameter;
    uint16_t parameter_fields[6];
    int32_t to_parameter_fields, to_name, to_dims, data_type, to_data, padding, rank;
    int64_t dim;
    int32_t name_length;
    char name[8];
    int32_t data_size;
    float data[2];
} Image;

static Image image_of(float first, float second) {
    return (Image){20, {'T', 'O', 'R', 'T'}, {12, 12, 4, 0, 0, 8}, 12, 1, 4, 1, 16, {12, 20, 4, 8, 12, 16},
                   12, 32, 16, 1, 32, 0, 1, 2, 4, "bias", 8, {first, second}};
}

static OrtStatus* try_load(Image image, size_t size, OrtAllocator* allocator) {
    shared_env();
    OrtLoraAdapter* adapter;
    return api->CreateLoraAdapterFromArray(&image, size, allocator, &adapter);
}

/* The bytes are gone when this returns. */
static OrtLoraAdapter* load(Image image) {
    OrtLoraAdapter* adapter = GET(OrtLoraAdapter*, api->CreateLoraAdapterFromArray, &image, sizeof image, NULL);
    explicit_bzero(&image, sizeof image);
    return adapter;
}

static OrtLoraAdapter* load_through_file(const char* path, Image image) {
    FILE* file = fopen(path, "wb");
    CHECK(file && fwrite(&image, sizeof image, 1, file) == 1 && fclose(file) == 0);
    return GET(OrtLoraAdapter*, api->CreateLoraAdapter, path, NULL);
}

static OrtRunOptions* activating(const OrtLoraAdapter* adapter) {
    OrtRunOptions* options;
    OK(api->CreateRunOptions(&options));
    OK(api->RunOptionsAddActiveLoraAdapter(options, adapter));
    return options;
}

static OrtValue* run_with(OrtSession* session, const OrtRunOptions* options) {
    OrtValue* y = NULL;
    OK(try_xy(session, options, FLOATS(SHAPE(2), 1, 2), &y));
    return y;
}

ABI(from_bytes_and_from_a_file) {
    OrtSession* session = open_session(&shifted, NULL);
    OrtLoraAdapter* adapter = load_through_file(scratch_path("onnx_adapter"), image_of(30, 40));
    HOLDS(float, run_with(session, activating(load(image_of(10, 20)))), 11, 22);
    HOLDS(float, run_with(session, activating(adapter)), 31, 42);
    HOLDS(float, run_with(session, NULL), 1, 2);
    api->ReleaseLoraAdapter(adapter);
}

ABI(the_later_adapter_wins_even_over_a_feed) {
    OrtSession* session = open_session(&shifted, NULL);
    OrtRunOptions* options = activating(load(image_of(10, 20)));
    OK(api->RunOptionsAddActiveLoraAdapter(options, load(image_of(30, 40))));
    OrtValue *x = FLOATS(SHAPE(2), 1, 2), *y = NULL;
    OK(api->Run(session, options, NAMES("x", "bias"), VALUES(x, x), 2, NAMES("y"), 1, &y));
    HOLDS(float, y, 31, 42);
}

ABI(what_is_refused) {
    Image foreign = image_of(0, 0), newer = foreign, of_strings = foreign, short_of_data = foreign, empty = foreign;
    foreign.identifier[0] = 'X';
    newer.format_version = 2;
    of_strings.data_type = ELEMENT(STRING);
    short_of_data.dim = 3;
    empty.adapter_fields[5] = 0;
    Image damaged[] = {foreign, newer, of_strings, short_of_data, empty};
    for (size_t i = 0; i < sizeof damaged / sizeof *damaged; i++)
        FAILS(ORT_FAIL, try_load(damaged[i], sizeof(Image), NULL));
    FAILS(ORT_FAIL, try_load(image_of(0, 0), sizeof(Image) - 1, NULL));
    FAILS(ORT_FAIL, try_load(image_of(0, 0), sizeof(Image), default_allocator()));
    OrtLoraAdapter* adapter;
    FAILS(ORT_INVALID_ARGUMENT, api->CreateLoraAdapter(scratch_path("absent"), NULL, &adapter));
}

ABI(a_parameter_that_the_model_has_no_input_for) {
    OrtSession* session = open_session(&shifted, NULL);
    Image image = image_of(0, 0);
    strcpy(image.name, "gain");
    OrtValue* y = NULL;
    FAILS_SAYING(ORT_INVALID_ARGUMENT, "gain", try_xy(session, activating(load(image)), FLOATS(SHAPE(2), 1, 2), &y));
}

static OrtSession* shared_session;

static void* run_often(void* number) {
    float shift = (float)(intptr_t)number;
    OrtRunOptions* options = activating(load(image_of(shift, -shift)));
    for (int i = 0; i < 50; i++) HOLDS(float, run_with(shared_session, options), 1 + shift, 2 - shift);
    return NULL;
}

ABI(concurrent_runs_use_different_adapters) {
    shared_session = open_session(&shifted, NULL);
    default_allocator();
    pthread_t threads[4];
    for (intptr_t i = 0; i < 4; i++) CHECK(pthread_create(&threads[i], NULL, run_often, (void*)i) == 0);
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
}

PYORT(neither_the_file_nor_the_handle_is_needed_afterwards) {
    const char* path = scratch_path("onnx_adapter");
    OrtLoraAdapter* adapter = load_through_file(path, image_of(10, 20));
    OrtRunOptions* options = activating(adapter);
    CHECK(fclose(fopen(path, "wb")) == 0);
    api->ReleaseLoraAdapter(adapter);
    HOLDS(float, run_with(open_session(&shifted, NULL), options), 11, 22);
}

PYORT(with_a_binding) {
    OrtSession* session = open_session(&shifted, NULL);
    OrtIoBinding* binding = GET(OrtIoBinding*, api->CreateIoBinding, session);
    OrtValue* y = FLOATS(SHAPE(2), 0, 0);
    OK(api->BindInput(binding, "x", FLOATS(SHAPE(2), 1, 2)));
    OK(api->BindOutput(binding, "y", y));
    OK(api->RunWithBinding(session, activating(load(image_of(10, 20))), binding));
    HOLDS(float, y, 11, 22);
}

static void ORT_API_CALL post(void* done, OrtValue** outputs, size_t count, OrtStatus* status) {
    OK(status);
    CHECK(outputs && count == 1);
    sem_post(done);
}

PYORT(with_run_async) {
    sem_t done;
    sem_init(&done, 0, 0);
    OrtValue* y = NULL;
    OK(api->RunAsync(open_session(&shifted, NULL), activating(load(image_of(10, 20))), NAMES("x"),
                     VALUES(FLOATS(SHAPE(2), 1, 2)), 1, NAMES("y"), 1, &y, post, &done));
    sem_wait(&done);
    HOLDS(float, y, 11, 22);
}
