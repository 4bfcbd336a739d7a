/* Programs include this for OrtErrorCode, which pyort declares with the rest of the C API. */
#pragma once

#include "onnxruntime_c_api.h"
