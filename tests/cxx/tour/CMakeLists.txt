cmake_minimum_required(VERSION 3.16)
project(tour CXX)
set(CMAKE_CXX_STANDARD 17)
find_package(onnxruntime REQUIRED)
find_package(Threads REQUIRED)

add_executable(tour main.cc)
target_compile_options(tour PRIVATE -Wall -Wextra -Werror)
target_link_libraries(tour onnxruntime::onnxruntime Threads::Threads)

# conda's package keeps the headers in a subfolder of the one that its target names.
get_target_property(headers onnxruntime::onnxruntime INTERFACE_INCLUDE_DIRECTORIES)
target_include_directories(tour SYSTEM PRIVATE ${headers}/core/session)
# Its library needs a newer libstdc++ than the system may have, and finds that beside itself when it is loaded.
target_link_options(tour PRIVATE LINKER:--allow-shlib-undefined)
