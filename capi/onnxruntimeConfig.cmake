# find_package(onnxruntime) gives the target onnxruntime::onnxruntime, as ONNX Runtime's own package does.
if(NOT TARGET onnxruntime::onnxruntime)
  get_filename_component(_pyort_package "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  add_library(onnxruntime::onnxruntime SHARED IMPORTED)
  set_target_properties(onnxruntime::onnxruntime PROPERTIES
    IMPORTED_LOCATION "${_pyort_package}/lib/libonnxruntime.so"
    IMPORTED_SONAME libonnxruntime.so.1
    INTERFACE_INCLUDE_DIRECTORIES "${_pyort_package}/include")
  unset(_pyort_package)
endif()
