cmake_minimum_required(VERSION 3.26)
project(pyort VERSION ${SKBUILD_PROJECT_VERSION} LANGUAGES C CXX)

option(PYORT_WERROR "Treat compiler warnings as errors, as tools/build and CI do" OFF)
option(PYORT_SANITIZE "Build with AddressSanitizer and UBSan, as tools/sanitize does" OFF)
set(PYORT_X86_BUILDS avx2 avx512 CACHE STRING "The builds of the kernels that x86-64 gets beside the portable one")
set(PYORT_SYSROOT "" CACHE PATH "The root of an older glibc to build for, as tools/wheel gives it")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_INSTALL_MESSAGE NEVER)

add_compile_options(-Wall -Wextra $<$<BOOL:${PYORT_WERROR}>:-Werror>)

if(PYORT_SANITIZE)
  # Checks as calls keep the kernels quick to compile.
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all
    --param=asan-instrumentation-with-call-threshold=0)
  add_link_options(-fsanitize=address,undefined)
endif()

# A free-threaded Python has no stable ABI, which scikit-build-core tells by leaving this component empty.
if(DEFINED SKBUILD_SABI_COMPONENT AND NOT SKBUILD_SABI_COMPONENT)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
else()
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.SABIModule)
  set(stable_abi USE_SABI 3.11)
endif()
execute_process(COMMAND ${Python_EXECUTABLE} -c "import sys; print('t' * ('t' in sys.abiflags), end='')"
  OUTPUT_VARIABLE python_abi_flags COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND ${Python_EXECUTABLE} -c "import numpy; print(numpy.get_include(), end='')"
  OUTPUT_VARIABLE numpy_headers COMMAND_ERROR_IS_FATAL ANY)

# Destinations are relative to site-packages.
include(capi/shim.cmake)
include(capi/kernels.cmake)

Python_add_library(arrays MODULE ${stable_abi} WITH_SOABI pyort/memory/arrays.c pyort/memory/recycler.c)
set_target_properties(arrays PROPERTIES OUTPUT_NAME _arrays)
target_include_directories(arrays SYSTEM PRIVATE ${numpy_headers})
target_sources(arrays PRIVATE pyort/graph/runs.c)
install(TARGETS arrays DESTINATION pyort/memory)

# CMAKE_SYSROOT would also hide Python and the compiler's C++ headers. The kernels' objects call only standard C, so they
# keep their flags, and a compiler cache serves them to every build.
if(PYORT_SYSROOT)
  get_directory_property(targets BUILDSYSTEM_TARGETS)
  foreach(target ${targets})
    get_target_property(type ${target} TYPE)
    if(type MATCHES "MODULE_LIBRARY|EXECUTABLE")
      target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:C>:-isystem${PYORT_SYSROOT}/usr/include>)
      target_link_options(${target} PRIVATE --sysroot=${PYORT_SYSROOT} -B${PYORT_SYSROOT}/usr/lib64)
      target_link_directories(${target} PRIVATE ${PYORT_SYSROOT}/usr/lib64)
      target_link_libraries(${target} PRIVATE pthread) # Before glibc 2.34, this is a library of its own.
    endif()
  endforeach()
  set(CMAKE_SKIP_RPATH ON)
endif()
