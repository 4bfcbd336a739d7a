/* The slots that only hand out constants. Clients call them under the loader's lock, where starting Python would
 * deadlock. */
#include <stdio.h>

#include "calls.h"

#define TEXT_OF(TOKEN) #TOKEN
#define TEXT(MACRO) TEXT_OF(MACRO)

/* Plugins parse this and ask GetApi for its middle number, so it is not pyort's own version. */
#define RELEASE "1." TEXT(ORT_API_VERSION) ".0"

PYORT_EXPORT const OrtApiBase* OrtGetApiBase(void) { return &pyort_OrtApiBase; }

const char* NATIVE_SLOT(OrtApiBase, GetVersionString)(void) { return RELEASE; }

const OrtApi* NATIVE_SLOT(OrtApiBase, GetApi)(uint32_t version) {
    if (version >= 1 && version <= ORT_API_VERSION) return &pyort_OrtApi;
    fprintf(stderr, "pyort: API version %u was requested, but this library has versions 1 to %d (ONNX Runtime %s)\n",
            version, ORT_API_VERSION, RELEASE);
    return NULL;
}

const char* NATIVE_SLOT(OrtApi, GetBuildInfoString)(void) {
    return "ORT Build Info: pyort " PYORT_VERSION ", with the C API of ONNX Runtime " RELEASE;
}

const OrtTrainingApi* NATIVE_SLOT(OrtApi, GetTrainingApi)(uint32_t version) {
    (void)version;
    return NULL;
}

const OrtModelEditorApi* NATIVE_SLOT(OrtApi, GetModelEditorApi)(void) { return &pyort_OrtModelEditorApi; }
const OrtCompileApi* NATIVE_SLOT(OrtApi, GetCompileApi)(void) { return &pyort_OrtCompileApi; }
const OrtEpApi* NATIVE_SLOT(OrtApi, GetEpApi)(void) { return &pyort_OrtEpApi; }
const OrtInteropApi* NATIVE_SLOT(OrtApi, GetInteropApi)(void) { return &pyort_OrtInteropApi; }
const OrtModelPackageApi* NATIVE_SLOT(OrtApi, GetModelPackageApi)(void) { return &pyort_OrtModelPackageApi; }

OrtExperimentalFnPtr NATIVE_SLOT(OrtApi, GetExperimentalFunction)(const char* name) {
    for (const ExperimentalFunction* entry = pyort_experimental_functions; name && entry->name; entry++)
        if (strcmp(entry->name, name) == 0) return entry->function;
    return NULL;
}
