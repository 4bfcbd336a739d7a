cmake_minimum_required(VERSION 3.26)
project(pyort VERSION ${SKBUILD_PROJECT_VERSION} LANGUAGES C CXX)

option(PYORT_WERROR "Treat compiler warnings as errors, as tools/build and CI do" OFF)
option(PYORT_SANITIZE "Build with AddressSanitizer and UBSan, as tools/sanitize does" OFF)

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

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.SABIModule)

# Destinations are relative to site-packages.
include(capi/shim.cmake)
include(capi/kernels.cmake)
