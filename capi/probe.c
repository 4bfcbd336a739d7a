/* For `pyort doctor` and `bundle`: a plain C program that opens a library, and loads a model if it is given one. */
#include <dlfcn.h>
#include <stdio.h>

#include "onnxruntime_c_api.h"

int main(int argc, char** argv) {
    void* library = argc >= 2 ? dlopen(argv[1], RTLD_NOW) : NULL;
    const OrtApiBase* (*get_api_base)(void) = library ? dlsym(library, "OrtGetApiBase") : NULL;
    if (!get_api_base) return fprintf(stderr, "%s\n", dlerror() ?: "usage: pyort_probe LIBRARY [MODEL]"), 1;
    const OrtApi* api = get_api_base()->GetApi(ORT_API_VERSION);
    OrtEnv* env;
    OrtStatus* status = api->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "doctor", &env);
    OrtSession* session = NULL;
    if (!status && argc > 2) status = api->CreateSession(env, argv[2], NULL, &session);
    if (status) return fprintf(stderr, "%s\n", api->GetErrorMessage(status)), 1;
    api->ReleaseSession(session);
    api->ReleaseEnv(env);
    return 0;
}
