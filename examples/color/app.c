/* Names a color, with the model of make_model.py. Nothing here is specific to pyort.
 *
 *     cc app.c $(pyort config --cflags --libs)
 *     ./a.out color.onnx 255 120 0
 */
#include <onnxruntime_c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const OrtApi* api;

/* A call returns NULL, or a status that says what went wrong. */
static void check(OrtStatus* status) {
    if (!status) return;
    fprintf(stderr, "%s\n", api->GetErrorMessage(status));
    exit(1);
}

int main(int argc, char** argv) {
    if (argc != 5) {
        fprintf(stderr, "usage: %s MODEL RED GREEN BLUE\n", argv[0]);
        return 2;
    }
    api = OrtGetApiBase()->GetApi(ORT_API_VERSION);

    /* Load the model. */
    OrtEnv* env;
    OrtSession* session;
    check(api->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "color", &env));
    check(api->CreateSession(env, argv[1], NULL, &session));

    /* Wrap our own array as the input. It is not copied. */
    float rgb[] = {strtof(argv[2], NULL), strtof(argv[3], NULL), strtof(argv[4], NULL)};
    int64_t shape[] = {1, 3};
    OrtMemoryInfo* cpu;
    OrtValue* input;
    check(api->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &cpu));
    check(api->CreateTensorWithDataAsOrtValue(cpu, rgb, sizeof rgb, shape, 2, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT,
                                              &input));

    /* Run. An output that starts as NULL is allocated for us. */
    const char *input_names[] = {"rgb"}, *output_names[] = {"probabilities"};
    const OrtValue* inputs[] = {input};
    OrtValue* output = NULL;
    float* probabilities;
    check(api->Run(session, NULL, input_names, inputs, 1, output_names, 1, &output));
    check(api->GetTensorMutableData(output, (void**)&probabilities));

    /* The model's metadata names the columns. */
    OrtAllocator* allocator;
    OrtModelMetadata* metadata;
    char* colors;
    check(api->GetAllocatorWithDefaultOptions(&allocator));
    check(api->SessionGetModelMetadata(session, &metadata));
    check(api->ModelMetadataLookupCustomMetadataMap(metadata, allocator, "colors", &colors));
    for (char* color = colors ? strtok(colors, ",") : NULL; color; color = strtok(NULL, ","))
        printf("%f %s\n", *probabilities++, color);

    allocator->Free(allocator, colors);
    api->ReleaseModelMetadata(metadata);
    api->ReleaseValue(output);
    api->ReleaseValue(input);
    api->ReleaseMemoryInfo(cpu);
    api->ReleaseSession(session);
    api->ReleaseEnv(env);
    return 0;
}
