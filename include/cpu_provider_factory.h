#pragma once

#include "onnxruntime_c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The CPU provider is always there, so this only turns its arena on or off. */
ORT_API_STATUS(OrtSessionOptionsAppendExecutionProvider_CPU, OrtSessionOptions* options, int use_arena);

#ifdef __cplusplus
}
#endif
