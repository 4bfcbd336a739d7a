/* `fixed_costs MODEL`, for the tiny model: prints the seconds of a GetDimensions call, the seconds of creating,
 * running and releasing a session, and the bytes by which 10,000 of those grow the process. */
#include <unistd.h>

#include "client.h"

enum { CALLS = 1000000, LIVES = 10000, WARMING_LIVES = 100 };

static long resident_bytes(void) {
    long pages;
    FILE* file = fopen("/proc/self/statm", "r");
    if (!file || fscanf(file, "%*d %ld", &pages) != 1) exit(1);
    fclose(file);
    return pages * sysconf(_SC_PAGESIZE);
}

static void live(OrtEnv* env, const char* path, const OrtSessionOptions* options, const OrtValue* x) {
    const char *input = "x", *output = "y";
    OrtSession* session;
    OrtValue* y = NULL;
    CHECK(api->CreateSession(env, path, options, &session));
    CHECK(api->Run(session, NULL, &input, &x, 1, &output, 1, &y));
    api->ReleaseValue(y);
    api->ReleaseSession(session);
}

int main(int count, char** arguments) {
    const char* path = arguments[count - 1];
    OrtEnv* env;
    OrtSessionOptions* options;
    OrtSession* session;
    OrtTypeInfo* type;
    const OrtTensorTypeAndShapeInfo* info;
    OrtMemoryInfo* cpu;
    OrtValue* x;
    int64_t shape[2];
    api = OrtGetApiBase()->GetApi(23);
    CHECK(api->CreateEnv(ORT_LOGGING_LEVEL_ERROR, "fixed_costs", &env));
    CHECK(api->CreateSessionOptions(&options));
    CHECK(api->SetIntraOpNumThreads(options, 2));
    CHECK(api->CreateSession(env, path, options, &session));
    CHECK(api->SessionGetInputTypeInfo(session, 0, &type));
    CHECK(api->CastTypeInfoToTensorInfo(type, &info));

    double started = now();
    for (int i = 0; i < CALLS; i++) CHECK(api->GetDimensions(info, shape, 2));
    printf("%g\n", (now() - started) / CALLS);

    shape[0] = 1;
    CHECK(api->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &cpu));
    CHECK(api->CreateTensorWithDataAsOrtValue(cpu, calloc(shape[1], sizeof(float)), shape[1] * sizeof(float), shape, 2,
                                              ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &x));
    for (int i = 0; i < WARMING_LIVES; i++) live(env, path, options, x);
    long before = resident_bytes();
    started = now();
    for (int i = 0; i < LIVES; i++) live(env, path, options, x);
    printf("%g\n%ld\n", (now() - started) / LIVES, resident_bytes() - before);
    return 0;
}
