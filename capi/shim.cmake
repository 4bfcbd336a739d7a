# libonnxruntime.so, the cffi module behind it, the headers, and the files that tell other builds where they are.
set(generated ${PROJECT_BINARY_DIR}/abi)
set(shim_sources capi/calls.c capi/entry_points.c capi/installation.c capi/ledger.c capi/python.c capi/statuses.c
                 capi/thread_gate.c capi/turns.c)
file(GLOB_RECURSE generator_inputs CONFIGURE_DEPENDS include/* tools/generator/*.py capi/catching.h
                                                      capi/string_arrays.h capi/cxx/*)

add_custom_command(
  OUTPUT ${generated}/tables.h ${generated}/tables.c ${generated}/versions.map
         ${generated}/cffi_module.c ${generated}/_declarations.py
  COMMAND Python::Interpreter -B -m generator ${generated}
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tools
  DEPENDS ${generator_inputs} ${shim_sources}
  COMMENT "Generating the ABI's tables from include/"
  VERBATIM)
add_custom_target(abi_tables DEPENDS ${generated}/tables.h)

find_package(Threads REQUIRED)
add_library(shim MODULE ${shim_sources} ${generated}/tables.c)
add_library(forwarder MODULE capi/forwarder.c)
add_library(alias_forwarder MODULE capi/forwarder.c)
target_compile_definitions(forwarder PRIVATE REAL_LIBRARY="libonnxruntime.so")
target_compile_definitions(alias_forwarder PRIVATE REAL_LIBRARY="../../../libonnxruntime.so")
set_target_properties(shim PROPERTIES OUTPUT_NAME onnxruntime)
set_target_properties(alias_forwarder PROPERTIES OUTPUT_NAME onnxruntime LIBRARY_OUTPUT_DIRECTORY alias)
set_target_properties(forwarder PROPERTIES OUTPUT_NAME onnxruntime SUFFIX .so.1)
foreach(library shim forwarder alias_forwarder)
  add_dependencies(${library} abi_tables)
  target_include_directories(${library} PRIVATE include capi ${generated})
  target_compile_definitions(${library} PRIVATE _GNU_SOURCE PYORT_VERSION="${PROJECT_VERSION}"
    PYTHON_ABI_FLAGS="${python_abi_flags}")
  target_link_libraries(${library} PRIVATE ${CMAKE_DL_LIBS} Threads::Threads)
  # Never unloaded, since Python cannot be; and bound to itself, whatever other libonnxruntime the process has.
  target_link_options(${library} PRIVATE
    LINKER:-soname,libonnxruntime.so.1 LINKER:-z,nodelete LINKER:-z,defs LINKER:-Bsymbolic
    -Xlinker "--version-script=${generated}/versions.map")
  set_property(TARGET ${library} PROPERTY LINK_DEPENDS ${generated}/versions.map)
endforeach()

Python_add_library(abi_cffi MODULE ${stable_abi} WITH_SOABI ${generated}/cffi_module.c capi/catching.cpp
                   capi/string_arrays.cpp)
add_dependencies(abi_cffi abi_tables)
set_target_properties(abi_cffi PROPERTIES OUTPUT_NAME _cffi)
set_source_files_properties(${generated}/cffi_module.c PROPERTIES COMPILE_OPTIONS "-O1;-w")

# Other builds ask for a release of ONNX Runtime, not of pyort.
file(STRINGS include/onnxruntime_c_api.h api_version REGEX "#define ORT_API_VERSION")
string(REGEX REPLACE ".* ([0-9]+)" "1.\\1.0" release "${api_version}")
configure_file(capi/libonnxruntime.pc.in ${generated}/libonnxruntime.pc @ONLY)
include(CMakePackageConfigHelpers)
write_basic_package_version_file(${generated}/onnxruntimeConfigVersion.cmake
  VERSION ${release} COMPATIBILITY SameMajorVersion)

# What `pyort exec` puts into a program: the loader's audit library, and the Python package `onnxruntime`.
include(CheckSymbolExists)
check_symbol_exists(__GLIBC__ stdlib.h has_glibc)
if(has_glibc) # musl's loader takes no audit libraries.
  add_library(pyort_redirect MODULE capi/redirect.c)
  target_compile_definitions(pyort_redirect PRIVATE _GNU_SOURCE)
  target_link_libraries(pyort_redirect PRIVATE ${CMAKE_DL_LIBS})
  install(TARGETS pyort_redirect DESTINATION pyort/lib)
endif()
configure_file(capi/alias/METADATA.in ${generated}/METADATA @ONLY)
install(DIRECTORY capi/alias/onnxruntime DESTINATION pyort/lib/alias FILES_MATCHING PATTERN *.py)
install(TARGETS alias_forwarder DESTINATION pyort/lib/alias/onnxruntime/capi)
install(FILES ${generated}/METADATA DESTINATION pyort/lib/alias/onnxruntime-${release}.dist-info)

add_executable(pyort_probe capi/probe.c)
target_include_directories(pyort_probe PRIVATE include)
target_link_libraries(pyort_probe PRIVATE ${CMAKE_DL_LIBS})

install(TARGETS shim forwarder pyort_probe DESTINATION pyort/lib)
install(TARGETS abi_cffi DESTINATION pyort/abi)
install(FILES ${generated}/_declarations.py DESTINATION pyort/abi)
install(DIRECTORY include ${generated}/include DESTINATION pyort)
install(FILES ${generated}/libonnxruntime.pc DESTINATION pyort/lib/pkgconfig)
install(FILES capi/onnxruntimeConfig.cmake ${generated}/onnxruntimeConfigVersion.cmake
  DESTINATION pyort/lib/cmake/onnxruntime)
