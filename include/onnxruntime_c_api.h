/* pyort's declaration of the ONNX Runtime C API, versions 1 to 32.
 *
 *     const OrtApi* api = OrtGetApiBase()->GetApi(ORT_API_VERSION);
 *
 * Unless a comment says otherwise:
 * - A function that returns OrtStatus* gives NULL on success. The caller releases any other status.
 * - A handle written to an `X**` is the caller's, to be ended with ReleaseX. Releasing NULL does nothing.
 * - A `const X*` handle, string or array that a function gives out is borrowed. It ends with the object that it came
 *   from, and is never released.
 * - Strings and arrays passed in are copied. Text is UTF-8; paths are bytes.
 *
 * These headers are the project's one statement of the ABI: the library's tables and argument checks are generated
 * from them. onnxruntime_c_api/macros.h explains the PYORT_* marks. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define ORT_API_VERSION 32

#include "onnxruntime_c_api/macros.h"

#ifdef __cplusplus
extern "C" {
#endif

#include "onnxruntime_c_api/enums.h"
#include "onnxruntime_c_api/types.h"

/* From OrtGetApiBase. */
struct OrtApiBase {
  PYORT_SINCE(1)
  /* One table serves versions 1 to ORT_API_VERSION. Any other version gives NULL. */
  ORT_API_T(const OrtApi*, GetApi, uint32_t version);
  /* The ONNX Runtime release whose ABI this is. */
  ORT_API_T(const char*, GetVersionString, void);
};

/* Members are only ever added at the end. */
struct OrtApi {
#include "onnxruntime_c_api/slots_1_to_16.inc"
#include "onnxruntime_c_api/slots_17_on.inc"
};

#include "onnxruntime_c_api/sub_tables.h"

ORT_API(const OrtApiBase*, OrtGetApiBase, void);

/* Only ONNX Runtime's vendor builds export these. Programs that name them compile, and do not link with pyort. */
ORT_API_STATUS(OrtSessionOptionsAppendExecutionProvider_CUDA, OrtSessionOptions* options, int device_id);
ORT_API_STATUS(OrtSessionOptionsAppendExecutionProvider_ROCM, OrtSessionOptions* options, int device_id);
ORT_API_STATUS(OrtSessionOptionsAppendExecutionProvider_MIGraphX, OrtSessionOptions* options, int device_id);
ORT_API_STATUS(OrtSessionOptionsAppendExecutionProvider_Dnnl, OrtSessionOptions* options, int use_arena);
ORT_API_STATUS(OrtSessionOptionsAppendExecutionProvider_Tensorrt, OrtSessionOptions* options, int device_id);

#ifdef __cplusplus
}
#endif

#include "onnxruntime_ep_c_api.h"
