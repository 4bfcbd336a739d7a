/* For `pyort doctor`: a plain C program that opens a library and creates an environment. */
#include <dlfcn.h>
#include <stdio.h>

#include "onnxruntime_c_api.h"

int main(int argc, char** argv) {
    void* library = argc == 2 ? dlopen(argv[1], RTLD_NOW) : NULL;
    const OrtApiBase* (*get_api_base)(void) = library ? dlsym(library, "OrtGetApiBase") : NULL;
    if (!get_api_base) return fprintf(stderr, "%s\n", dlerror() ?: "usage: pyort_probe LIBRARY"), 1;
    const OrtApi* api = get_api_base()->GetApi(ORT_API_VERSION);
    OrtEnv* env;
    OrtStatus* status = api->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "doctor", &env);
    if (status) return fprintf(stderr, "%s\n", api->GetErrorMessage(status)), 1;
    api->ReleaseEnv(env);
    return 0;
}
