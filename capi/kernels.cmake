# pyort.kernels._native: the thread pool, replay, and the kernels once for each instruction set.
set(kernels ${PROJECT_SOURCE_DIR}/pyort/kernels)
set(kernels_generated ${PROJECT_BINARY_DIR}/kernels)
file(GLOB kernel_families CONFIGURE_DEPENDS ${kernels}/arguments/*.h)
file(GLOB micro_kernels CONFIGURE_DEPENDS ${kernels}/matrix/micro/*.c)

add_custom_command(
  OUTPUT ${kernels_generated}/kernel_list.h ${kernels_generated}/micro_kernel_list.h
    ${kernels_generated}/kernels_module.c
  COMMAND Python::Interpreter -B -m generator.kernels ${kernels_generated}
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tools
  DEPENDS ${kernel_families} ${kernels}/dispatch.h ${kernels}/replay/opcodes.h tools/generator/kernels.py
    ${kernels}/pool/recording.h ${micro_kernels}
  COMMENT "Generating the kernels' bindings"
  VERBATIM)
add_custom_target(kernel_lists DEPENDS ${kernels_generated}/kernel_list.h)

# A compiled model's cache serves only the build that made it, so any change of the engine changes this digest.
file(GLOB_RECURSE engine_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/pyort/*.py ${kernels}/*.c ${kernels}/*.h)
add_custom_command(
  OUTPUT ${kernels_generated}/build_digest.c
  COMMAND Python::Interpreter -B -m generator.digest ${kernels_generated}/build_digest.c
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tools
  DEPENDS ${engine_sources} tools/generator/digest.py
  COMMENT "Taking the digest of the sources"
  VERBATIM)

file(GLOB pool_sources CONFIGURE_DEPENDS ${kernels}/pool/*.c)
Python_add_library(kernels MODULE ${stable_abi} WITH_SOABI
  ${kernels_generated}/build_digest.c
  ${kernels_generated}/kernels_module.c ${kernels}/blocks.c ${kernels}/dispatch.c ${pool_sources}
  ${kernels}/replay/frame.c ${kernels}/replay/interpreter.c ${kernels}/replay/module.c
  ${kernels}/replay/anchor.c ${kernels}/replay/idle_frames.c ${kernels}/replay/runner.c)
set_target_properties(kernels PROPERTIES OUTPUT_NAME _native)
set_source_files_properties(${kernels_generated}/kernels_module.c PROPERTIES COMPILE_OPTIONS -w)
target_include_directories(kernels PRIVATE ${kernels} ${kernels_generated})
target_include_directories(kernels SYSTEM PRIVATE ${numpy_headers})
target_compile_definitions(kernels PRIVATE _GNU_SOURCE=1)
target_link_libraries(kernels PRIVATE m Threads::Threads)

file(GLOB object_loops CONFIGURE_DEPENDS ${kernels}/object_loops/*.c)
target_sources(kernels PRIVATE ${object_loops})

set(instruction_sets portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND instruction_sets ${PYORT_X86_BUILDS})
  set(avx2_flags -mavx2 -mfma -mf16c)
  set(avx512_flags ${avx2_flags} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64" AND CMAKE_C_COMPILER_ID STREQUAL GNU)
  # Scheduling before registers are given out moves a tile's loads so far up that its sums spill.
  set(portable_flags -fno-schedule-insns)
endif()

file(GLOB simd_sources CONFIGURE_DEPENDS ${kernels}/simd/*.c ${kernels}/simd/*/*.c
  ${kernels}/images/*.c ${kernels}/matrix/*.c)
foreach(set ${instruction_sets})
  add_library(simd_${set} OBJECT ${simd_sources} ${micro_kernels})
  add_dependencies(simd_${set} kernel_lists)
  target_include_directories(simd_${set} PRIVATE ${kernels_generated})
  set_target_properties(simd_${set} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_compile_definitions(simd_${set} PRIVATE INSTRUCTION_SET=${set})
  # Loops are unrolled by hand, which leaves -O3 little but a longer build. Arguments arrive as words, hence the aliasing.
  # At -O1, GCC would not otherwise fuse multiplications with additions, on which equal bits depend. The portable build
  # for x86 has none to fuse, so its checked form takes the level that compiles quickest.
  set(checked_level -O1 -fexpensive-optimizations)
  if(set STREQUAL portable AND DEFINED avx2_flags)
    set(checked_level -Og)
  endif()
  target_compile_options(simd_${set} PRIVATE ${${set}_flags}
    "$<IF:$<BOOL:${PYORT_SANITIZE}>,${checked_level},-O2>"
    -ftree-vectorize -ffp-contract=fast -fno-math-errno -fno-strict-aliasing)
  target_link_libraries(kernels PRIVATE simd_${set})
  target_compile_definitions(kernels PRIVATE BUILDS_${set})
endforeach()

install(TARGETS kernels DESTINATION pyort/kernels)
