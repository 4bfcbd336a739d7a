// pyort's C++ API: the classes that programs written for ONNX Runtime use, header-only over the C API.
//
//     Ort::Env env;
//     Ort::Session session(env, "model.onnx", Ort::SessionOptions{});
//     std::vector<Ort::Value> y = session.Run(Ort::RunOptions{}, input_names, &x, 1, output_names, 1);
//
// - A class X owns one handle of the C API, and can be moved but not copied. X{nullptr} is empty. ConstX and UnownedX
//   are views of a handle that something else owns. Each converts to its handle, so C and C++ calls mix.
// - An error is thrown as Ort::Exception, except by the functions that return Ort::Status.
// - With ORT_NO_EXCEPTIONS, an error is printed and aborts, unless the program defines ORT_CXX_API_THROW itself.
// - With ORT_API_MANUAL_INIT, nothing refers to the library's symbols, and Ort::InitApi must be called first.
#pragma once

#include "onnxruntime_cxx_api/compiling.h"
#include "onnxruntime_cxx_api/custom_ops.h"
#include "onnxruntime_cxx_api/packages.h"
#include "onnxruntime_cxx_api/plugins.h"
#include "onnxruntime_cxx_api/sessions.h"

// The members that only call a slot are defined last, when every class that they return is complete.
#include "onnxruntime_cxx_inline.h"
